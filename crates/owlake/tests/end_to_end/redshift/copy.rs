//! COPY from each format, and what it says of bad records.

use serde_json::json;

use super::*;
use crate::harness::{OrcLayout, S3Server, batch, orc, parquet};

const TABLE: &str = "CREATE TABLE t (id int NOT NULL, name varchar(8), price numeric(5, 2), day date)";

fn loaded(content: impl AsRef<[u8]>, options: &str) -> Vec<String> {
    let owlake = redshift();
    owlake.write("data", content);
    owlake.rows(&format!("{TABLE}; COPY t FROM 'data' IAM_ROLE default {options}; SELECT * FROM t ORDER BY id"))
}

#[test]
fn text_in_its_many_forms() {
    let one = ["1 a 2.50 2020-01-31"];
    assert_eq!(loaded("1|a|2.509|2020-01-31|\n2||\\N|\n", ""), [one[0], "2 (empty) NULL NULL"]);
    assert_eq!(
        loaded(
            "\u{feff}title\r\nid\r\n1\ta\t 2.495 \t31/01/2020\r\n\r\n",
            r"DELIMITER '\t' IGNOREHEADER 2 IGNOREBLANKLINES ROUNDEC DATEFORMAT 'DD/MM/YYYY'"
        ),
        one
    );
    assert_eq!(
        loaded("1,\"a,\"\"\nb\",,\"2020-01-31\"\n2,\"-\",-,-", "CSV NULL AS '-'"),
        ["1 a,\"\\nb NULL 2020-01-31", "2 - NULL NULL"]
    );
    assert_eq!(loaded("1|a\\|\\\nb|1|\n", "ESCAPE"), ["1 a|\\nb 1.00 NULL"]);
    assert_eq!(loaded("\"1\"|'a|b'|\"\"|\n", "REMOVEQUOTES"), ["1 a|b NULL NULL"]);
    assert_eq!(
        loaded(b"1|caf\xe9 au lait\n2|  \n", "ACCEPTINVCHARS AS '^' TRUNCATECOLUMNS FILLRECORD BLANKSASNULL"),
        ["1 caf^ au  NULL NULL", "2 NULL NULL NULL"]
    );
}

#[test]
fn json_by_name_and_by_paths() {
    let records =
        "{\"day\": \"2020-01-31\", \"ID\": 1,\n \"price\": 2.5, \"name\": \"\\u00e9\"}{\"id\": 2, \"name\": [1]}\n";
    assert_eq!(loaded(records, "JSON 'auto ignorecase'"), ["1 é 2.50 2020-01-31", "2 [1] NULL NULL"]);
    let owlake = redshift();
    owlake.write("data", r#"{"a": {"b c": [7, 1700000000]}, "big": 12345678901234567890.5}"#);
    owlake.write("paths", r#"{"jsonpaths": ["$.a['b c'][0]", "$['a']['b c'][1]", "$.big", "$.a"]}"#);
    owlake.rows("CREATE TABLE t (n int, at timestamp, big numeric(30, 1), rest super); COPY t FROM 'data' JSON 'paths' TIMEFORMAT 'epochsecs'");
    assert_eq!(
        owlake.rows("SELECT * FROM t"),
        [r#"7 2023-11-14 22:13:20.000 12345678901234567890.5 {"b c":[7,1700000000]}"#]
    );
}

#[test]
fn columnar_files_match_by_position_and_avro_by_name() {
    let columns = [("w", "Int64"), ("x", "Utf8"), ("y", "Float64"), ("z", "Date32")];
    let rows = batch(&columns, json!([[1, "a", 2.5, "2020-01-31"]]));
    assert_eq!(loaded(parquet(&rows), "FORMAT AS PARQUET"), ["1 a 2.50 2020-01-31"]);
    let texts = batch(&[("w", "Int64"), ("x", "Utf8"), ("y", "Utf8"), ("z", "Utf8")], json!([[1, "", "", ""]]));
    let layout = OrcLayout { stripe_rows: 1, group_rows: 1, chunk_bytes: None };
    let file = orc(texts.schema().fields(), &[json!({"w": 1, "x": "a", "y": "2.5", "z": "2020-01-31"})], layout);
    assert_eq!(loaded(file, "ORC"), ["1 a 2.50 2020-01-31"]);

    let owlake = redshift();
    owlake
        .run(&[
            "sql",
            "--dialect",
            "athena",
            "UNLOAD (SELECT 'a' AS name, 0 AS extra, 1 AS id) TO 'out/' WITH (format = 'AVRO')",
        ])
        .succeeded();
    assert_eq!(owlake.rows(&format!("{TABLE}; COPY t FROM 'out/' AVRO 'auto'; SELECT * FROM t")), ["1 a NULL NULL"]);
    assert_holds(&owlake.error("COPY t FROM 'out/' PARQUET"), "not a file in Parquet");
}

#[test]
fn a_prefix_or_a_manifest_chooses_the_files() {
    let s3 = S3Server::start();
    let owlake = redshift().with_s3(&s3);
    for (key, number) in [("in/part", 1), ("in/part.2", 10), ("in/parts/3", 100), ("in/other", 1000)] {
        s3.put(key, format!("{number}\n"));
    }
    let entries = json!([{"url": "s3://lake/in/other", "mandatory": true}, {"url": "s3://lake/in/none"}]);
    s3.put("list", json!({"entries": entries}).to_string());
    let copies =
        "COPY t (n) FROM 's3://lake/in/part'; SELECT pg_last_copy_count(); COPY t (n) FROM 's3://lake/list' MANIFEST";
    let table = "CREATE TABLE t (id int IDENTITY(1, 1), n int, tag char(1) DEFAULT 'x')";
    assert_eq!(owlake.rows(&format!("{table}; {copies}; SELECT sum(n), sum(id), min(tag) FROM t")), ["3", "1111 10 x"]);
    assert_holds(&owlake.error("COPY t FROM 's3://lake/nothing'"), "HIVE_FILE_NOT_FOUND");
}

#[test]
fn a_failed_copy_loads_nothing_and_names_the_place() {
    let owlake = redshift();
    owlake.rows(TABLE);
    owlake.write("in/a", "1|a|1|\n".repeat(20_000));
    for (record, fault) in [
        (&b"x|a|1|"[..], "line 2, column 'id': \"x\" is not a valid integer"),
        (b"1.5|a|1|", "line 2, column 'id': \"1.5\" is not a valid integer"),
        (b"|a|1|", "line 2, column 'id': it has no value"),
        (b"1|123456789|1|", "line 2, column 'name': \"123456789\" is too long"),
        (b"1|\xff|1|", "line 2, column 'name': it has bytes that are not UTF-8"),
        (b"1|a|1000|", "line 2, column 'price'"),
        (b"1|a|1|2020-02-30", "line 2, column 'day'"),
        (b"1,a,1,", "line 2, column 'name': the line ends before this column, with '|' as the delimiter"),
        (b"1|a|1||x", "line 2: the line has more fields"),
        (b"", "line 2, column 'name': the line is empty"),
    ] {
        owlake.write("in/b", [b"1|a|1|\n", record, b"\n"].concat());
        assert_holds(&owlake.error("COPY t FROM 'in/'"), &format!("{}, {fault}", owlake.path("in/b")));
    }
    assert_eq!((owlake.rows("SELECT count(*) FROM t"), local_files(&owlake)), (vec!["0".to_owned()], 0));
    let first =
        "SELECT line_number, colname, raw_line, raw_field_value, err_code FROM stl_load_errors ORDER BY query LIMIT 1";
    assert_eq!(owlake.rows(first), ["2 id x|a|1| x 1207"]);
    assert_eq!(owlake.rows("COPY t FROM 'in/' MAXERROR 1; SELECT count(*) FROM t"), ["20001"]);
}
