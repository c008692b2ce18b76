use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use owlake_base::Dialect;

use super::*;
use crate::harness::{Finished, Method, Server};

const USED: &str = "SELECT name, CAST(used AS bigint), breached FROM system.usage_limits";

#[test]
fn a_logging_limit_counts_exactly_and_logs_once() {
    let (owlake, _s3) = lake();
    owlake.rows("CREATE USAGE LIMIT bytes 15000 BYTES; CREATE USAGE LIMIT calls 100 REQUESTS WEEKLY");
    let warnings =
        [(); 3].map(|()| owlake.run(&["sql", SUM]).succeeded().stderr.contains("'bytes' of 14.6 KiB has been passed"));
    assert_eq!(warnings, [false, true, false]);
    assert_eq!(owlake.rows(USED), ["bytes 30000 true", "calls 33 false"]);
    assert_eq!(owlake.rows("SELECT sum(bytes_scanned), sum(requests) FROM system.daily_spend"), ["30000 33"]);
    let logged = "SELECT feature_type, usage_limit FROM stl_usage_control JOIN sys_query_history ON query = query_id";
    assert_eq!(owlake.in_dialect(Dialect::Redshift).rows(logged), ["SPECTRUM bytes"]);
}

#[test]
fn a_disabling_limit_holds_until_its_period_ends() {
    for (period, start, last_second, next) in [
        ("DAILY", "2028-02-28T00:00:00Z", "2028-02-28T23:59:00Z", "2028-02-29"),
        ("WEEKLY", "2026-12-27T00:00:00Z", "2027-01-02T23:59:00Z", "2027-01-03"),
        ("MONTHLY", "2028-02-01T00:00:00Z", "2028-02-29T23:59:00Z", "2028-03-01"),
    ] {
        let (owlake, s3) = lake();
        owlake.rows(&format!("CREATE USAGE LIMIT cap 15000 BYTES {period} ON BREACH DISABLE"));
        let at = |time: &str| owlake.run(&["sql", "--now", time, SUM]);
        at(start).succeeded();
        assert_holds(&at(start).stderr, &["EXCEEDED_USAGE_LIMIT", "'cap' of 14.6 KiB", &format!("until {next}")]);
        s3.take_requests();
        assert_eq!((at(last_second).status, s3.take_requests().total()), (Some(1), 0));
        at(&format!("{next}T00:00:00Z")).succeeded();
    }
}

#[test]
fn local_tables_go_on_and_a_raised_limit_lifts_the_breach() {
    let (owlake, _s3) = lake();
    owlake.rows("CREATE USAGE LIMIT cap 0.000001 DOLLARS ON BREACH DISABLE");
    assert_holds(&owlake.error(SUM), &["EXCEEDED_USAGE_LIMIT", "$0.000001"]);
    owlake.run(&["sql", "--dialect", "redshift", "CREATE TABLE hot AS SELECT 1 AS a; SELECT * FROM hot"]).succeeded();
    assert_eq!(owlake.rows(&format!("ALTER USAGE LIMIT cap 1 DOLLARS; {SUM}")), ["5000"]);
}

#[test]
fn processes_cannot_pass_a_limit_together() {
    let (owlake, s3) = lake();
    owlake.rows("CREATE USAGE LIMIT cap 50 REQUESTS ON BREACH DISABLE");
    let children = Vec::from_iter((0..10).map(|_| owlake.command(&["sql", SUM]).spawn().unwrap()));
    let failures = children.into_iter().map(Finished::wait_for).filter(|ended| ended.status == Some(1)).count();
    let requests = s3.take_requests().total();
    assert!(failures >= 6 && (30..=50).contains(&requests), "{failures} failures, {requests} requests");
    assert_eq!(owlake.rows("SELECT count(*) FROM system.usage_breaches"), ["1"]);
}

#[test]
fn cancelled_and_killed_queries_count() {
    let (owlake, s3) = lake();
    owlake.rows("CREATE USAGE LIMIT calls 1000 REQUESTS");
    let held = s3.hold(Method::Get);
    assert_eq!(owlake.run(&["sql", "--max-seconds", "2", SUM]).status, Some(1));
    assert_eq!(owlake.rows(USED), [format!("calls {} false", s3.take_requests().total())]);
    drop(held);

    let held = s3.hold(Method::Get);
    let mut child = owlake.command(&["sql", SUM]).spawn().unwrap();
    held.wait_for_request();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(owlake.rows("SELECT used >= 11 + 2 FROM system.usage_limits"), ["true"]);
}

#[test]
fn a_stalled_webhook_delays_no_query_and_prometheus_sees_the_breach() {
    let ((owlake, _s3), webhook) = (lake(), TcpListener::bind("127.0.0.1:0").unwrap());
    owlake.rows(r#"CREATE USAGE LIMIT "a ""<b>" 1 KB ON BREACH ALERT"#);
    let server =
        Server::start(&owlake, &["--alert-webhook", &format!("http://{}/hook", webhook.local_addr().unwrap())]);
    assert_eq!(server.run(SUM)["Status"]["State"], "SUCCEEDED");
    let (mut stream, mut request) = (webhook.accept().unwrap().0, Vec::new());
    BufReader::new(&stream).read_until(b'}', &mut request).unwrap();
    assert_holds(
        &String::from_utf8(request).unwrap(),
        &["POST /hook", r#"'a \"&lt;b&gt;' of 1.0 KiB has been passed"#, r#""usage_limit":"a \"<b>""#],
    );

    assert_eq!(server.run(SUM)["Status"]["State"], "SUCCEEDED");
    let metrics = server.get("/metrics").1;
    let breached = metrics.lines().find(|line| line.starts_with(r#"owlake_usage_limit_breached{name="a _<b>""#));
    assert!(breached.unwrap().ends_with(" 1.0"), "{metrics}");
    stream.write_all(b"HTTP/1.1 500 Broken\r\ncontent-length: 0\r\n\r\n").unwrap();
    assert_holds(&server.wait_for("An alert was not sent"), &["HTTP 500"]);
}

#[test]
fn a_bad_limit_is_refused_and_the_old_one_stays() {
    let owlake = Owlake::new();
    owlake.rows("CREATE USAGE LIMIT cap 1.5 GB");
    for (sql, complaint) in [
        ("CREATE USAGE LIMIT cap 1 GB", "ALREADY_EXISTS"),
        ("CREATE USAGE LIMIT other 1 GB HOURLY", "DAILY"),
        ("ALTER USAGE LIMIT cap 0 GB", "The amount of usage limit 'cap'"),
        ("ALTER USAGE LIMIT cap 5 DOLLARS", "its unit cannot change"),
        ("DROP USAGE LIMIT cab", "'cap'"),
    ] {
        assert_holds(&owlake.error(sql), &[complaint]);
    }
    assert_eq!(
        owlake.rows("SELECT CAST(amount AS bigint), period, on_breach FROM system.usage_limits"),
        ["1610612736 monthly log"]
    );
    assert!(owlake.rows("DROP USAGE LIMIT cap; DROP USAGE LIMIT IF EXISTS cap; SHOW USAGE LIMITS").is_empty());
}

#[test]
fn only_a_superuser_changes_limits() {
    let owlake = Owlake::new();
    owlake.write("owlake.toml", "[[users]]\nname = 'ana'\npassword = 'secret'\ngroups = ['bi']\n");
    let server = Server::start(&owlake, &["--config", "owlake.toml"]);
    let mut ana = server.connect_as("user=ana password=secret").unwrap();
    for sql in ["CREATE USAGE LIMIT cap 1 GB", "ALTER SYSTEM RESET wlm_json_configuration", "SHOW ADVICE"] {
        assert_eq!(ana.batch_execute(sql).unwrap_err().code().unwrap().code(), "42501");
    }
}
