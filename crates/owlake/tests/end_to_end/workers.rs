//! Queries that run on workers: what they cost, and what happens when a worker is lost or refuses.

use std::fs;
use std::io::Read;
use std::process::Command;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use itertools::Itertools;
use parquet::file::properties::WriterProperties;
use serde_json::json;

use crate::harness::{Fault, Finished, Method, Owlake, S3Server, Server, Worker, parquet_with, sample_lake};

const TOTALS: &str = "SELECT count(*), sum(n) FROM t";
const ANSWER: &str = "4000 7998000";

/// A table `t` of 40 files, with the numbers below 4,000.
fn lake() -> (Owlake, S3Server) {
    let s3 = S3Server::start();
    (0..40).for_each(|file| s3.put(&format!("t/{file}"), (file * 100..file * 100 + 100).join("\n")));
    let owlake = Owlake::new().with_s3(&s3).with_env("OWLAKE_CACHE_SIZE", "0").with_env("OWLAKE_THREADS", "2");
    owlake.rows("CREATE EXTERNAL TABLE t (n bigint) LOCATION 's3://lake/t/'");
    (owlake, s3)
}

fn cluster() -> (Owlake, S3Server, [Worker; 2]) {
    let (owlake, s3) = lake();
    let workers = [(); 2].map(|()| Worker::start(&owlake, &[]));
    (owlake.with_workers(&workers), s3, workers)
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

#[test]
fn the_figures_cover_every_worker_and_agree_with_the_store() {
    let (owlake, s3, workers) = cluster();
    let owlake = owlake.without_cache();
    s3.inject(Method::Get, Fault::SlowDown, 2);
    s3.inject(Method::Get, Fault::CutShort, 1);
    let stats = owlake.stats(TOTALS);
    assert_eq!(json!([stats["requests"], stats["files_read"], stats["bytes_scanned"]]), json!([44, 40, 18_850]));
    assert_eq!(s3.take_requests().total(), 44);
    let fetched = workers.each_ref().map(|worker| stats["workers"][&worker.url].as_u64().unwrap());
    assert!((18_850..20_000).contains(&(fetched[0] + fetched[1])), "{stats}");
    assert!(fetched[0].min(fetched[1]) > 0, "{stats}");
    assert_eq!(owlake.rows("SELECT rows_scanned, threads FROM system.scans"), ["4000 4"]);
}

#[test]
fn joins_prune_partitions_before_they_are_listed() {
    let (alone, s3) = lake();
    sample_lake().iter().for_each(|(key, content)| s3.put(key, content));
    s3.put("wanted/a", "2026-01-03\n2026-01-07\n");
    let alone = alone.without_cache();
    alone.rows(
        "CREATE EXTERNAL TABLE orders (id bigint) PARTITIONED BY (day date) STORED AS PARQUET LOCATION 's3://lake/orders/';
         MSCK REPAIR TABLE orders; CREATE EXTERNAL TABLE wanted (day date) LOCATION 's3://lake/wanted/'",
    );
    alone
        .run(&["sql", "--dialect", "redshift", "CREATE TABLE near AS SELECT * FROM awsdatacatalog.\"default\".wanted"])
        .succeeded();
    let queries =
        ["wanted", "public.near"].map(|days| format!("SELECT count(*), sum(id) FROM orders JOIN {days} USING (day)"));
    let measure = |owlake: &Owlake| queries.each_ref().map(|sql| (owlake.rows(sql), owlake.stats(sql)));
    let (before, workers) = (measure(&alone), [(); 2].map(|()| Worker::start(&alone, &[])));
    for ((rows, stats), (rows_alone, stats_alone)) in measure(&alone.with_workers(&workers)).iter().zip(&before) {
        assert_eq!((rows, &stats["partitions_read"]), (rows_alone, &json!(2)));
        assert_eq!(stats["tier1_requests"], stats_alone["tier1_requests"]);
    }
}

#[test]
fn explain_shows_the_stages() {
    let (owlake, _s3, _workers) = cluster();
    let plan = owlake
        .without_cache()
        .rows("EXPLAIN ANALYZE SELECT a.n % 7, count(*) FROM t a JOIN t b ON a.n = b.n GROUP BY 1 ORDER BY 2")
        .join("\n");
    let parts = [
        "broadcast from stage 1, on 2 workers",
        "shuffled from stage 2",
        "gathered from stage 3",
        "actual 4000 rows",
        "read 40 of 40 files",
    ];
    assert_holds(&plan, &parts);
}

#[test]
fn one_large_file_is_shared_out() {
    let (owlake, s3, workers) = cluster();
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..9_000_000));
    let layout = WriterProperties::builder().set_dictionary_enabled(false).set_max_row_group_row_count(Some(700_000));
    s3.put_once("large/a", &parquet_with(&RecordBatch::try_from_iter([("n", numbers)]).unwrap(), layout.build()));
    s3.put_once("text/a", format!("1,{}\n", "x".repeat(997)).repeat(70_000).as_bytes());
    let owlake = owlake.without_cache();
    owlake.rows(
        "CREATE EXTERNAL TABLE large (n bigint) STORED AS PARQUET LOCATION 's3://lake/large/';
         CREATE EXTERNAL TABLE text (n bigint) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' LOCATION 's3://lake/text/'",
    );
    for (table, answer) in [("large", "9000000 40499995500000"), ("text", "70000 70000")] {
        let sql = format!("SELECT count(*), sum(n) FROM {table}");
        assert_eq!(owlake.rows(&sql), [answer]);
        let stats = owlake.stats(&sql);
        assert!(workers.iter().all(|worker| stats["workers"][&worker.url].as_u64().unwrap() > 8_000_000), "{stats}");
    }
}

#[test]
fn workers_read_only_the_new_files_of_a_repeated_query() {
    let (owlake, s3, _workers) = cluster();
    let events = |hour: u32| (0..60).map(|minute| format!("2026-01-01 {hour:02}:{minute:02}:00,{minute}\n")).join("");
    (0..20).for_each(|hour| s3.put(&format!("events/{hour}"), events(hour) + "never,1\n"));
    owlake.rows("CREATE EXTERNAL TABLE events (at timestamp, n int) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' LOCATION 's3://lake/events/'");
    let since = |time: &str| {
        format!(
            "SELECT n % 3, count(*), sum(n) FROM events WHERE at >= TIMESTAMP '2026-01-01 {time}' GROUP BY 1 ORDER BY 1"
        )
    };
    assert_eq!(owlake.stats(&since("02:00:00"))["files_read"], 20);
    s3.put("events/20", events(20));
    let stats = owlake.stats(&since("03:00:00"));
    assert_eq!(json!([stats["files_read"], stats["files_reused"]]), json!([1, 20]));
    assert_eq!(
        stats["workers"].as_object().unwrap().values().filter_map(|it| it.as_u64()).sum::<u64>(),
        events(20).len() as u64
    );
    for time in ["03:00:00", "05:30:00"] {
        let [saved, fresh] = [&["sql"][..], &["sql", "--no-cache", "--workers="]]
            .map(|flags| owlake.run_with_input(flags, since(time)).succeeded());
        assert_eq!(saved.stdout, fresh.stdout);
        assert_holds(&saved.stderr, &["20 values in column 'at'"]);
    }
}

#[test]
fn small_queries_stay_on_the_coordinator() {
    let (owlake, _s3, workers) = cluster();
    drop(workers);
    assert_holds(&owlake.error(TOTALS), &["NO_NODES_AVAILABLE", "Connection refused"]);
    assert_eq!(owlake.with_env("OWLAKE_DISTRIBUTE", "auto").stats(TOTALS)["workers"], json!({}));
}

#[test]
fn errors_keep_their_names_and_failed_reads_never_give_fewer_rows() {
    let (owlake, s3, _workers) = cluster();
    assert_holds(&owlake.error("SELECT n, count(*) FROM t WHERE 1 / (n - 2500) > 0 GROUP BY n"), &["DIVISION_BY_ZERO"]);
    s3.inject(Method::Get, Fault::Denied, 1);
    assert_holds(&owlake.error(TOTALS), &["PERMISSION_DENIED", "s3://lake/t/"]);
}

#[test]
fn limits_and_cancelling_reach_the_workers() {
    let (owlake, s3, mut workers) = cluster();
    let owlake = owlake.without_cache();
    assert_holds(&owlake.run(&["sql", "--max-requests", "9", TOTALS]).stderr, &["EXCEEDED_COST_LIMIT"]);
    assert!(s3.take_requests().total() <= 9);
    let rule = json!({"rule_name": "pairs", "action": "abort", "predicate": [{"metric_name": "join_row_count", "operator": ">", "value": 1e6}]});
    owlake.rows(&format!("ALTER SYSTEM SET wlm_json_configuration = '{}'", json!([{"rules": [rule]}])));
    let endless = "SELECT sum(a.n + b.n + c.n) FROM t a, t b, t c";
    assert_holds(&owlake.error(endless), &["Rule 'pairs'"]);

    owlake.rows("ALTER SYSTEM RESET wlm_json_configuration");
    let (server, held) = (Server::start(&owlake, &[]), s3.hold(Method::Get));
    let id = server.submit(endless);
    held.wait_for_request();
    drop(held);
    server.athena("StopQueryExecution", json!({"QueryExecutionId": id}));
    assert_eq!(server.outcome(&id)["Status"]["State"], "CANCELLED");
    // A worker ends only once it has no work left.
    workers.iter().for_each(|worker| worker.signal("TERM"));
    assert_eq!(workers.each_mut().map(Worker::exit_code), [Some(0); 2]);
}

#[test]
fn a_lost_worker_loses_and_doubles_nothing() {
    let statements = [
        ("athena", TOTALS, None),
        ("athena", "CREATE TABLE copy WITH (external_location = 's3://lake/copy/') AS SELECT n FROM t", Some("copy")),
        ("athena", "INSERT INTO empty SELECT n FROM t", Some("empty")),
        ("redshift", "CREATE TABLE near AS SELECT n FROM awsdatacatalog.\"default\".t", Some("public.near")),
    ];
    for (dialect, sql, written) in statements {
        let (owlake, s3, workers) = cluster();
        owlake.rows("CREATE EXTERNAL TABLE empty (n bigint) LOCATION 's3://lake/empty/'");
        s3.inject(Method::Get, Fault::Spared, 35);
        let held = s3.hold(Method::Get);
        let child = owlake.command(&["sql", "--format", "csv", "--dialect", dialect, sql]).spawn().unwrap();
        held.wait_for_request();
        std::thread::sleep(std::time::Duration::from_millis(500));
        workers[0].signal("KILL");
        drop(held);
        let ended = Finished::wait_for(child).succeeded();
        assert_holds(&ended.stderr, &["The statement was run again", "A worker was left out"]);
        match written {
            Some(table) => assert_eq!(owlake.rows(&TOTALS.replace(" t", &format!(" {table}"))), [ANSWER]),
            None => assert_eq!(ended.stdout.lines().skip(1).collect_vec(), [r#""4000","7998000""#]),
        }
    }
}

#[test]
fn a_worker_that_is_lost_after_rows_have_gone_out_fails_the_query() {
    let (owlake, s3, workers) = cluster();
    let held = s3.hold(Method::Get);
    let mut child = owlake.command(&["sql", "--format", "csv", "SELECT n FROM t"]).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0; 20]).unwrap();
    workers[1].signal("KILL");
    drop(held);
    let ended = Finished::wait_for(child);
    assert_eq!(ended.status, Some(1));
    assert_holds(&ended.stderr, &["REMOTE_TASK_ERROR", "Some rows had been sent"]);
}

#[test]
fn a_worker_that_does_not_answer_is_left_out() {
    let (owlake, _s3, workers) = cluster();
    workers[0].signal("STOP");
    let ended = owlake.run(&["sql", TOTALS]).succeeded();
    assert_holds(&(ended.stdout + &ended.stderr), &["7998000", "no answer came in 5 seconds", "1 worker"]);
}

#[test]
fn a_worker_refuses_another_version_a_wrong_secret_and_paths_of_its_own() {
    let (owlake, _s3) = lake();
    let workers = [Worker::start(&owlake, &["--worker-secret", "right"])];
    owlake.write("disk/a", "1\n");
    let owlake = owlake.with_workers(&workers);
    assert_holds(&owlake.error(TOTALS), &["NO_NODES_AVAILABLE", "the secret is missing or wrong"]);
    assert_holds(&owlake.run(&["sql", "--worker-secret", "wrong", TOTALS]).stderr, &["the secret is missing or wrong"]);
    let open = owlake.run(&["worker", "--listen", "0.0.0.0:0"]);
    assert_eq!((open.status, open.stderr.contains("needs --worker-secret")), (Some(2), true));

    let owlake = owlake.with_env("OWLAKE_WORKER_SECRET", "right");
    assert_eq!(owlake.rows(TOTALS), [ANSWER]);
    assert_holds(
        &owlake.error("CREATE EXTERNAL TABLE disk (n int) LOCATION 'disk/'; SELECT * FROM disk"),
        &["PERMISSION_DENIED"],
    );
    assert_holds(&owlake.with_env("OWLAKE_TEST_VERSION", "9.9").error(TOTALS), &["and the coordinator's 9.9"]);
}

#[test]
fn workers_speak_tls_to_the_coordinator_and_to_each_other() {
    let (owlake, _s3) = lake();
    let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out crt \
        -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
    assert!(
        Command::new("openssl")
            .args(request.split_whitespace())
            .current_dir(owlake.folder())
            .output()
            .unwrap()
            .status
            .success()
    );
    let mut workers = [(); 2]
        .map(|()| Worker::start(&owlake, &["--tls-certificate", "crt", "--tls-key", "key", "--worker-ca", "crt"]));
    workers.iter_mut().for_each(|worker| worker.url = worker.url.replace("127.0.0.1", "localhost"));
    let (owlake, sql) =
        (owlake.with_workers(&workers).without_cache(), "SELECT count(*) FROM (SELECT DISTINCT n % 10 FROM t)");
    assert_holds(&owlake.error(sql), &["NO_NODES_AVAILABLE"]);
    assert_eq!(owlake.with_env("OWLAKE_WORKER_CA", "crt").rows(sql), ["10"]);
}

#[test]
fn a_worker_keeps_no_data() {
    let ((owlake, s3), machine) = (lake(), Owlake::new());
    let machine = machine.with_s3(&s3);
    let workers = [Worker::start(&machine, &[])];
    assert_eq!(owlake.with_workers(&workers).rows(TOTALS), [ANSWER]);
    assert_eq!(fs::read_dir(machine.folder()).unwrap().count(), 0);
}
