use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use parquet::file::properties::WriterProperties;
use serde_json::json;

use super::*;
use crate::harness::{Method, Server, parquet_with};

const MEGABYTE: u64 = 1_000_000;

/// Tables of 200 MB each: large text files, small ones, and Parquet.
fn large_tables(owlake: &Owlake, s3: &S3Server) -> [&'static str; 3] {
    let text = |bytes: usize| format!("1,{}\n", "x".repeat(997)).repeat(bytes / 1000);
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..1_250_000));
    let layout = WriterProperties::builder().set_dictionary_enabled(false).set_max_row_group_row_count(Some(250_000));
    let columnar = parquet_with(&RecordBatch::try_from_iter([("n", numbers)]).unwrap(), layout.build());
    let rows = "ROW FORMAT DELIMITED FIELDS TERMINATED BY ','";
    let tables = [
        ("large", text(20_000_000).into_bytes(), rows),
        ("small", text(500_000).into_bytes(), rows),
        ("columnar", columnar, "STORED AS PARQUET"),
    ];
    tables.map(|(name, content, format)| {
        (0..(200 * MEGABYTE).div_ceil(content.len() as u64))
            .for_each(|number| s3.put_once(&format!("{name}/{number}"), &content));
        owlake.rows(&format!("CREATE EXTERNAL TABLE {name} (n bigint) {format} LOCATION 's3://lake/{name}/'"));
        name
    })
}

#[test]
fn a_scan_of_200_mb_under_a_cutoff_of_10_fetches_under_20_even_among_ten() {
    let (owlake, s3) = lake();
    let (tables, server) = (large_tables(&owlake, &s3), Server::start(&owlake, &["--threads", "16"]));
    let configuration = json!({"BytesScannedCutoffPerQuery": 10 * MEGABYTE, "ResultConfiguration": {"OutputLocation": "s3://lake/results/"}});
    assert_eq!(server.athena("CreateWorkGroup", json!({"Name": "thrifty", "Configuration": configuration})), json!({}));
    let submit = |sql: &str| {
        server.athena("StartQueryExecution", json!({"QueryString": sql, "WorkGroup": "thrifty"}))["QueryExecutionId"]
            .take()
    };
    for (table, queries) in itertools::iproduct!(tables, [1, 10]) {
        let ids = Vec::from_iter((0..queries).map(|_| submit(&format!("SELECT sum(n) FROM {table}"))));
        for id in &ids {
            let status = server.outcome(id)["Status"].take();
            assert_eq!(status["State"], "CANCELLED", "{status}");
            assert_holds(
                status["StateChangeReason"].as_str().unwrap(),
                &["EXCEEDED_SCAN_LIMIT", "may scan 9.5 MiB", "stopped after"],
            );
        }
        let bytes = s3.take_bytes_asked();
        assert!(bytes < queries * 20 * MEGABYTE, "{table}: {bytes}");
    }
    assert_eq!(
        owlake.rows("SELECT count_if(bytes_fetched < 20e6), count(*) FROM system.queries WHERE state = 'CANCELLED'"),
        ["33 33"]
    );
    assert_eq!(server.outcome(&submit("SELECT n FROM large LIMIT 1"))["Status"]["State"], "SUCCEEDED");
}

#[test]
fn a_cap_on_requests_is_exact() {
    let (owlake, s3) = lake();
    owlake.run(&["sql", "--max-requests", "11", SUM]).succeeded();
    assert_eq!(s3.take_requests().total(), 11);
    let stopped = owlake.run(&["sql", "--max-requests", "10", SUM]);
    assert_eq!((stopped.status, stopped.stdout.as_str()), (Some(1), ""));
    assert_holds(&stopped.stderr, &["EXCEEDED_COST_LIMIT", "10 requests to S3, by max-requests"]);
    assert!(s3.take_requests().total() <= 10);
}

#[test]
fn a_cap_on_dollars_prices_each_request() {
    let (owlake, s3) = lake();
    let owlake = owlake.with_env("OWLAKE_TIER1_PRICE", "5000").with_env("OWLAKE_TIER2_PRICE", "1000");
    assert_holds(&owlake.with_env("OWLAKE_MAX_DOLLARS", "8").error(SUM), &["EXCEEDED_COST_LIMIT", "may spend $8"]);
    assert!(s3.take_requests().get <= 3);
}

#[test]
fn a_cap_on_time_stops_a_query_that_only_waits() {
    let (owlake, s3) = lake();
    let _held = s3.hold(Method::List);
    assert_holds(&owlake.with_env("OWLAKE_MAX_SECONDS", "0.3").error(SUM), &["EXCEEDED_TIME_LIMIT", "0.3 seconds"]);
}

#[test]
fn a_stopped_write_leaves_nothing() {
    let (owlake, s3) = lake();
    let sql = "CREATE TABLE copy WITH (external_location = 's3://lake/copy/') AS SELECT n FROM t";
    assert_holds(&owlake.run(&["sql", "--max-bytes-scanned", "5000", sql]).stderr, &["EXCEEDED_SCAN_LIMIT"]);
    assert_eq!((owlake.rows("SHOW TABLES"), s3.names_in("copy")), (vec!["t".to_owned()], vec![]));
}

#[test]
fn a_dry_run_foretells_the_run_and_changes_nothing() {
    let (owlake, s3) = lake();
    let script = format!("DROP TABLE t; {SUM}");
    let dry = owlake.run(&["sql", "--dry-run", "--format", "csv", "--max-requests", "5", &script]).succeeded();
    assert_holds(&dry.stdout, &[r#""default.t",,"10","0","10000","10","#]);
    assert_holds(&dry.stderr, &["Not run", "11 requests (1 LIST) for $0.000009", "It may be stopped"]);
    assert_eq!(s3.take_requests().get, 0);
    let stats = owlake.stats(SUM);
    assert_eq!([&stats["bytes_scanned"], &stats["requests"]], [10_000, 11]);
}

#[test]
fn a_dry_run_of_parquet_counts_only_the_columns_and_blocks_that_are_needed() {
    let (owlake, s3) = lake();
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..400_000));
    let layout = WriterProperties::builder().set_dictionary_enabled(false).set_max_row_group_row_count(Some(100_000));
    s3.put(
        "p/a",
        parquet_with(&RecordBatch::try_from_iter([("a", numbers.clone()), ("b", numbers)]).unwrap(), layout.build()),
    );
    owlake.rows("CREATE EXTERNAL TABLE p (a bigint, b bigint) STORED AS PARQUET LOCATION 's3://lake/p/'");
    let sql = "SELECT sum(a) FROM p WHERE a >= 200000";
    let dry: serde_json::Value =
        serde_json::from_str(&owlake.run(&["sql", "--dry-run", "--format", "jsonl", sql]).succeeded().stdout).unwrap();
    assert!(s3.take_bytes_asked() < 200_000);
    assert_eq!(dry["bytes_scanned"], owlake.stats(sql)["bytes_scanned"]);
}
