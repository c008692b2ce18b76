//! What `.slt` files can't show of the catalog: several processes, killed ones, listings, notes and hints.

use std::io::{BufRead, BufReader, Write};

use chrono::NaiveDate;
use rand::prelude::*;
use serde_json::json;

use crate::harness::{Finished, Owlake, S3Server, batch, parquet};

const CREATE: &str =
    "CREATE EXTERNAL TABLE IF NOT EXISTS t (id bigint) PARTITIONED BY (k int, s string) STORED AS PARQUET";

fn one_row() -> Vec<u8> {
    parquet(&batch(&[("id", "Int64")], json!([[1]])))
}

#[test]
fn processes_that_race_on_a_new_home_lose_no_change() {
    let owlake = Owlake::new();
    let script = |worker| {
        let changes = (0..5).map(|step| {
            format!(
                "ALTER TABLE t ADD COLUMNS (c_{worker}_{step} int);
                 ALTER TABLE t ADD IF NOT EXISTS PARTITION (k = {step}, s = '{worker}') PARTITION (k = {step}, s = 'all');
                 CREATE OR REPLACE VIEW v AS SELECT {worker} AS n;"
            )
        });
        format!("{CREATE} LOCATION 't'; {}", changes.collect::<String>())
    };
    let children: Vec<_> = (0..6).map(|worker| owlake.command(&["sql", &script(worker)]).spawn().unwrap()).collect();
    for child in children {
        Finished::wait_for(child).succeeded();
    }
    assert_eq!(owlake.rows("SELECT count(*) FROM system.queries"), [(6 * 16).to_string()]);
    assert_eq!(owlake.rows("SHOW COLUMNS IN t").len(), 3 + 6 * 5);
    assert_eq!(owlake.rows("SHOW PARTITIONS t").len(), 7 * 5);
}

#[test]
fn a_killed_process_leaves_each_statement_whole_or_absent() {
    const PARTITIONS_A_STATEMENT: usize = 300;
    let owlake = Owlake::new();
    owlake.rows(&format!("{CREATE} LOCATION 't'"));
    for round in 0..5 {
        let add = |step| {
            let specs = (0..PARTITIONS_A_STATEMENT).map(|k| format!("PARTITION (k = {k}, s = '{round}-{step}') "));
            format!("ALTER TABLE t ADD {}; SELECT 1;", specs.collect::<String>())
        };
        let mut child = owlake.command(&["sql", "--format", "jsonl"]).spawn().unwrap();
        child.stdin.take().unwrap().write_all((0..30).map(add).collect::<String>().as_bytes()).unwrap();
        let mut acknowledgements = BufReader::new(child.stdout.take().unwrap()).lines();
        acknowledgements.nth(round).unwrap().unwrap();
        // Any moment must be safe; the pause only spreads the kills over a statement's work.
        std::thread::sleep(std::time::Duration::from_millis(4 * round as u64));
        child.kill().unwrap();
        child.wait().unwrap();

        let sizes = owlake.rows(&format!(r#"SELECT count(*) FROM "t$partitions" WHERE s LIKE '{round}-%' GROUP BY s"#));
        assert!(sizes.len() > round, "an acknowledged statement was lost");
        assert_eq!(sizes, vec![PARTITIONS_A_STATEMENT.to_string(); sizes.len()]);
    }
    let indexed = owlake.rows("SHOW PARTITIONS t PARTITION (k = 7)").len();
    assert_eq!(owlake.rows("SHOW PARTITIONS t").len(), indexed * PARTITIONS_A_STATEMENT);
}

#[test]
fn repair_lists_once_and_says_what_it_skipped() {
    let s3 = S3Server::start();
    let owlake = Owlake::new().with_s3(&s3);
    let partitions = ["K=03/s=10%3A00/a", "K=03/s=10%3A00/deeper/b", "k=4/s=__HIVE_DEFAULT_PARTITION__/a"];
    let strays = ["k=4/too-shallow", "k=four/s=x/a", "s=x/k=4/a"];
    let hidden = ["_SUCCESS", "_temporary/k=5/s=x/a", "K=03/s=10%3A00/.a.crc"];
    for path in partitions.iter().chain(&strays).chain(&hidden) {
        s3.put(&format!("t/{path}"), one_row());
    }
    s3.put("t2/k=6/s=x/a", one_row());
    owlake.rows(&format!("{CREATE} LOCATION 's3://lake/t'; ALTER TABLE t ADD PARTITION (k = 9, s = 'gone')"));

    let notes = owlake.run(&["sql", "MSCK REPAIR TABLE t"]).succeeded().stderr;
    assert_eq!(s3.take_requests().total(), 1);
    for note in [
        "Added 2 partitions to default.t.",
        "Skipped 3 files outside folders named k=<int>/s=<string>/, such as s3://lake/t/k=4/too-shallow",
        "Kept 1 registered partition with no files, such as s3://lake/t/k=9/s=gone/",
    ] {
        assert!(notes.contains(note), "{notes}");
    }
    assert_eq!(owlake.rows("SELECT k, s, count(*) FROM t GROUP BY k, s ORDER BY k"), ["3 10:00 2", "4 NULL 1"]);

    let overlap = "ALTER TABLE t PARTITION (k = 9, s = 'gone') SET LOCATION 's3://lake/t/k=7/s=x'; MSCK REPAIR TABLE t";
    s3.put("t/k=7/s=x/a", one_row());
    assert!(owlake.run(&["sql", overlap]).succeeded().stderr.contains("Queries will read 1 folder twice"));

    s3.put("t/K=03/s=10%3A00/c", one_row());
    let details = owlake.rows("MSCK REPAIR TABLE t; DESCRIBE FORMATTED t PARTITION (k = 3, s = '10:00')").join("\n");
    assert!(details.contains(&format!("numFiles 3\n(empty) totalSize {}", 3 * one_row().len())), "{details}");
}

#[test]
fn a_relative_location_means_the_same_from_any_folder() {
    let owlake = Owlake::new();
    owlake.write("data/k=1/s=a/file", one_row());
    owlake.rows(&format!("{CREATE} LOCATION 'data'"));
    let mut command = owlake.command(&["sql", "--format", "jsonl", "MSCK REPAIR TABLE t; SELECT id FROM t"]);
    let finished = Finished::wait_for(command.current_dir(owlake.path("home")).spawn().unwrap()).succeeded();
    assert_eq!(finished.stdout.trim(), r#"{"id":1}"#);
}

#[test]
fn show_create_table_makes_the_same_table_again() {
    let owlake = Owlake::new();
    let show = || owlake.rows("SHOW CREATE TABLE t").join("\n");
    owlake.rows(
        r#"CREATE EXTERNAL TABLE t (`a``b` struct<`x y`:map<int,char(2)>> COMMENT 'it\'s\n; -- \\', c int) COMMENT "\""
           PARTITIONED BY (k date) CLUSTERED BY (c) SORTED BY (c) INTO 2 BUCKETS
           ROW FORMAT SERDE 'x.Y' WITH SERDEPROPERTIES ('d' = '\001') STORED AS ORC
           LOCATION "s3://lake/it's/" TBLPROPERTIES ('k' = '')"#,
    );
    let (statement, description) = (show(), owlake.rows("DESCRIBE t"));
    owlake.rows(&format!("DROP TABLE t; {statement}"));
    assert_eq!((show(), owlake.rows("DESCRIBE t")), (statement, description));
}

#[test]
fn a_view_too_deep_to_read_back_is_not_stored() {
    let owlake = Owlake::new();
    let view = |depth| {
        let ty = format!("{}int{}", "struct<a:".repeat(depth), ">".repeat(depth));
        format!(
            "CREATE EXTERNAL TABLE t{depth} (a {ty}) STORED AS PARQUET LOCATION 't';
             CREATE VIEW v{depth} AS SELECT a FROM t{depth}"
        )
    };
    owlake.rows(&view(40));
    assert!(owlake.error(&view(50)).contains("nest too deeply"));
    assert_eq!(owlake.rows("SHOW TABLES"), ["t40", "t50", "v40"]);
}

#[test]
fn misspellings_get_hints() {
    let owlake = Owlake::new();
    owlake.rows("CREATE EXTERNAL TABLE orders (amount int) PARTITIONED BY (region string) LOCATION 'orders'");
    for (sql, meant) in [
        ("USE defualt", "default"),
        ("DESCRIBE ordrs", "orders"),
        ("SHOW TABELS", "tables"),
        ("ALTER TABLE orders DROP COLUMN amuont", "amount"),
        ("ALTER TABLE orders ADD PARTITION (regoin = 'x')", "region"),
        ("ALTER TABLE orders ADD COLUMNS (a strng)", "string"),
        ("SELECT * FROM system.querys", "queries"),
    ] {
        let error = owlake.error(sql);
        assert!(error.contains(&format!("Did you mean '{meant}'")), "{error}");
    }
}

#[test]
fn a_foreign_file_in_the_home_is_named_and_left_alone() {
    let owlake = Owlake::new();
    let content = "not a database ".repeat(100);
    owlake.write("home/history.db", &content);
    let finished = owlake.run(&["sql", "SELECT 1"]).succeeded();
    assert!(finished.stderr.contains("history.db"), "{}", finished.stderr);

    owlake.write("home/catalog.db", &content);
    assert!(owlake.error("SELECT 1").starts_with("HIVE_METASTORE_ERROR: Can't use"));
    assert_eq!(std::fs::read_to_string(owlake.path("home/catalog.db")).unwrap(), content);
}

#[test]
fn conditions_that_no_index_answers_keep_the_same_of_many_partitions() {
    let owlake = Owlake::new();
    owlake.write("one/data", "1\n");
    owlake.rows("CREATE EXTERNAL TABLE t (n int) PARTITIONED BY (a string, b int) LOCATION 't'");
    for a in ["x1", "x2", "7", "__HIVE_DEFAULT_PARTITION__"] {
        let partitions = String::from_iter((0..2500).map(|b| format!(" PARTITION (a='{a}', b={b}) LOCATION 'one'")));
        owlake.run_with_input(&["sql"], format!("ALTER TABLE t ADD {partitions}")).succeeded();
    }
    for (condition, expected) in [
        ("a LIKE 'x%' AND b % 1000 = 1", "6"),
        ("coalesce(a, 'none') = 'none' AND b < 5", "5"),
        ("b * 2 = 3", "0"),
        ("a < 'x' AND CAST(a AS integer) = 7 AND b + length(a) = 3", "1"),
        ("(a = 'x1' AND b = 1) OR (a IS NULL AND b = 2)", "2"),
        ("a || CAST(b AS varchar) = 'x3'", "0"),
    ] {
        assert_eq!(owlake.rows(&format!("SELECT count(*) FROM t WHERE {condition}")), [expected], "{condition}");
    }
}

#[test]
fn conditions_that_tie_keys_together_keep_the_same_of_many_partitions() {
    let (owlake, mut random) = (Owlake::new(), StdRng::seed_from_u64(1));
    owlake.write("one/data", "1\n");
    owlake.rows("CREATE EXTERNAL TABLE t (n int) PARTITIONED BY (y int, m int, d int) LOCATION 't'");
    let days = Vec::from_iter(NaiveDate::from_ymd_opt(2000, 1, 1).unwrap().iter_days().take(10_000));
    let partitions = days.iter().map(|day| day.format(" PARTITION (y=%Y, m=%-m, d=%-d) LOCATION 'one'").to_string());
    owlake.run_with_input(&["sql"], format!("ALTER TABLE t ADD {}", String::from_iter(partitions))).succeeded();

    let as_date = "date(format('%d-%02d-%02d', y, m, d))";
    let select = |condition: &str| format!("SELECT count(*), min({as_date}), max({as_date}) FROM t WHERE {condition}");
    for _ in 0..5 {
        let chosen = &days[random.random_range(0..9900)..][..random.random_range(1..100)];
        let (first, last) = (chosen[0], chosen[chosen.len() - 1]);
        for condition in [
            format!("{as_date} BETWEEN DATE '{first}' AND DATE '{last}'"),
            format!("y * 10000 + m * 100 + d BETWEEN {} AND {}", first.format("%Y%m%d"), last.format("%Y%m%d")),
        ] {
            assert_eq!(owlake.rows(&select(&condition)), [format!("{} {first} {last}", chosen.len())], "{condition}");
        }
    }

    // The days that no calendar has were no error until one of them became a partition.
    owlake.rows("ALTER TABLE t ADD PARTITION (y=2001, m=2, d=30) LOCATION 'one'");
    let error = owlake.error(&select(&format!("{as_date} = DATE '2020-05-05'")));
    assert!(error.contains("2001-02-30"), "{error}");
}
