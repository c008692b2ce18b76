//! External tables as Spectrum reads them, and what the system views and plans say of it.

use serde_json::json;

use super::*;
use crate::harness::{Fault, Method, S3Server, Server, batch, parquet, sample_lake};

const NUMBERS: &str = "ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' STORED AS TEXTFILE";

fn orders_on(s3: &S3Server) -> Owlake {
    sample_lake().iter().for_each(|(key, content)| s3.put(key, content));
    let owlake = spectrum().with_s3(s3);
    owlake.rows(
        "CREATE EXTERNAL TABLE s.orders (id bigint, customer_id int, amount numeric(10, 2), status varchar(4))
         PARTITIONED BY (day date) STORED AS PARQUET LOCATION 's3://lake/orders/'; MSCK REPAIR TABLE s.orders",
    );
    owlake
}

#[test]
fn the_views_count_what_the_store_served() {
    let s3 = S3Server::start();
    let owlake = spectrum().with_s3(&s3).without_cache();
    for day in 1..=3 {
        s3.put(&format!("t/day={day}/data"), "1\n2\n3\n".repeat(day));
    }
    owlake.rows(&format!("CREATE EXTERNAL TABLE s.t (n int) PARTITIONED BY (day int) {NUMBERS} LOCATION 's3://lake/t/'; MSCK REPAIR TABLE s.t"));
    s3.take_requests();
    s3.inject(Method::Get, Fault::SlowDown, 1);
    let found = owlake.rows(
        "SELECT count(*) FROM s.t WHERE day > 1 AND n = 2;
         SELECT s3_scanned_rows, s3_scanned_bytes, s3query_returned_rows, files, splits, max_split_size, total_retries,
             total_slowdown_count, max_request_duration > 0 FROM svl_s3query_summary WHERE query = pg_last_query_id();
         SELECT total_partitions, qualified_partitions, scanned_files, returned_rows, returned_bytes, file_location
         FROM sys_external_query_detail WHERE query_id = pg_last_query_id();
         SELECT query_type, status, returned_rows FROM sys_query_history WHERE query_id = pg_last_query_id()",
    );
    assert_eq!(found, ["5", "15 30 5 2 2 18 1 1 true", "3 2 2 15 30 s3://lake/t/", "SELECT success 1"]);
    assert_eq!(s3.take_requests().get, 2 + 1);
}

#[test]
fn every_system_view_can_be_read() {
    let s3 = S3Server::start();
    let owlake = orders_on(&s3);
    owlake.rows("CREATE TABLE t (a int PRIMARY KEY); CREATE VIEW v AS SELECT * FROM s.orders WITH NO SCHEMA BINDING; SELECT * FROM v");
    let folder = fs::read_dir("../engine/src/system_tables/redshift").unwrap();
    let text: String = folder.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()).collect();
    let names = text.lines().filter_map(|line| line.strip_prefix("CREATE VIEW ")?.strip_suffix(" AS"));
    let queries: Vec<_> =
        names.filter(|name| !name.starts_with('$')).map(|name| format!("SELECT * FROM {name};")).collect();
    assert!(queries.len() > 40 && owlake.rows(&queries.concat()).len() > 100);
}

#[test]
fn plans_show_what_runs_in_the_scan() {
    let s3 = S3Server::start();
    let owlake = orders_on(&s3);
    let scan_of = |sql: &str| {
        owlake.rows(&format!("EXPLAIN {sql}")).join("\n").split_once("S3 Scan default.orders").unwrap().1.to_owned()
    };
    let scan =
        scan_of("SELECT status, sum(amount) FROM s.orders WHERE status ILIKE 'p%' AND status LIKE '%d' GROUP BY 1");
    for part in ["lower(status) LIKE 'p%'", "status LIKE '%d'", "partial aggregate sum(amount)"] {
        assert_holds(&scan, part);
    }
    assert_holds(&scan_of("SELECT DISTINCT customer_id, day FROM s.orders"), "partial distinct customer_id, day");
}

#[test]
fn num_rows_changes_which_side_of_a_join_is_kept_in_memory() {
    let s3 = S3Server::start();
    let owlake = orders_on(&s3);
    owlake.rows("CREATE TABLE ids AS SELECT n::bigint AS id FROM generate_series(1, 5000) n");
    let plan = |rows: &str| {
        let property = format!("ALTER TABLE s.orders SET TABLE PROPERTIES ('numRows' = '{rows}')");
        owlake.rows(&format!("{property}; EXPLAIN SELECT amount FROM s.orders JOIN ids USING (id)")).join("\n")
    };
    assert_holds(&plan(" 100"), "broadcast: S3 Scan");
    assert_holds(&plan("10000000"), "broadcast: Local Scan");
}

#[test]
fn a_manifest_names_the_files_of_a_table_or_a_partition() {
    let s3 = S3Server::start();
    let owlake = spectrum().with_s3(&s3);
    let put_manifest = |names: &[(&str, bool)]| {
        let entries: Vec<_> = names
            .iter()
            .map(|(name, must)| json!({"url": format!("s3://lake/files/{name}"), "mandatory": must}))
            .collect();
        s3.put("list.json", json!({"entries": entries}).to_string());
    };
    s3.put("files/a", "1\n");
    s3.put("files/b", "10\n");
    put_manifest(&[("a", true), ("a", true), ("none", false)]);
    owlake.rows(&format!(
        "CREATE EXTERNAL TABLE s.t (n int) {NUMBERS} LOCATION 's3://lake/list.json';
         CREATE EXTERNAL TABLE s.p (n int) PARTITIONED BY (k int) {NUMBERS} LOCATION 's3://lake/p/';
         ALTER TABLE s.p ADD PARTITION (k = 1) LOCATION 's3://lake/list.json' PARTITION (k = 2) LOCATION 's3://lake/files/'"
    ));
    let sums = "SELECT sum(n) FROM s.t; SELECT k, sum(n) FROM s.p GROUP BY 1 ORDER BY 1";
    assert_eq!([owlake.rows(sums), owlake.rows(sums)], [["2", "1 2", "2 11"]; 2]);
    put_manifest(&[("b", true), ("a", true)]);
    s3.put("files/a", "3\n");
    assert_eq!(owlake.rows(sums), ["13", "1 13", "2 13"]);
    put_manifest(&[("none", true)]);
    assert_holds(&owlake.error(sums), "s3://lake/files/none does not exist");
}

#[test]
fn nested_data_is_reached_through_from() {
    let owlake = spectrum();
    owlake.write(
        "t/data",
        r#"{"id": 1, "name": {"given": "Ada"}, "orders": [{"price": 5, "tags": ["a", "b"]}, {"price": 7}], "phones": {"home": "12"}}
           {"id": 2, "orders": []}"#,
    );
    owlake.rows(
        "CREATE EXTERNAL TABLE s.t (id int, name struct<given:varchar(9)>, orders array<struct<price:int,tags:array<varchar(3)>>>,
         phones map<varchar(9),varchar(9)>) ROW FORMAT SERDE 'org.openx.data.jsonserde.JsonSerDe' STORED AS TEXTFILE LOCATION 't/'",
    );
    assert_eq!(owlake.rows("SELECT c.name.given, o.price FROM s.t c, c.orders o ORDER BY 2"), ["Ada 5", "Ada 7"]);
    assert_eq!(
        owlake.rows("SELECT c.id, o.price FROM s.t c LEFT JOIN c.orders o ON true ORDER BY 1, 2"),
        ["1 5", "1 7", "2 NULL"]
    );
    assert_eq!(owlake.rows("SELECT o.price, g FROM s.t c, c.orders o, o.tags g ORDER BY 2"), ["5 a", "5 b"]);
    assert_eq!(owlake.rows("SELECT p.key, p.value FROM s.t c, c.phones p"), ["home 12"]);
    assert_eq!(owlake.rows("SELECT c.id, (SELECT count(*) FROM c.orders o) FROM s.t c ORDER BY 1"), ["1 2", "2 0"]);
}

#[test]
fn a_scheduled_view_rolls_new_files_up_into_a_local_table() {
    let s3 = S3Server::start();
    let owlake = orders_on(&s3);
    owlake.rows("CREATE MATERIALIZED VIEW daily AS SELECT day, count(*) AS n FROM s.orders GROUP BY 1");
    s3.put("orders/day=2026-01-01/more", parquet(&batch(&[("id", "Int64")], json!([[0]]))));
    assert_eq!(owlake.stats("REFRESH MATERIALIZED VIEW daily")["files_read"], 1);

    s3.put("orders/day=2026-01-02/more", parquet(&batch(&[("id", "Int64")], json!([[0]]))));
    owlake
        .rows("CREATE MATERIALIZED VIEW total REFRESH EVERY INTERVAL '1' SECOND AS SELECT count(*) AS n FROM s.orders");
    s3.delete("orders/day=2026-01-03/part-0.parquet");
    let server = Server::start(&owlake, &[]);
    while owlake.rows("SELECT n FROM total") != ["92"] {
        server.wait_for("public.total: Done");
    }
    assert_eq!(owlake.rows("SELECT sum(n) FROM daily"), ["101"]);
}
