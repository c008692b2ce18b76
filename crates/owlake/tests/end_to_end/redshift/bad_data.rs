//! Spectrum's properties for bad data, which mean the same for text and for Parquet.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, Int32Array, RecordBatch};

use super::*;
use crate::harness::parquet;

/// The first row is sound, and each of the others has one fault.
const ROWS: [(i32, &[u8], i32); 4] = [(1, b"ok", 1), (2, "abcdé".as_bytes(), 2), (3, b"a\xffb", 3), (4, b"ok", 34_595)];

fn tables() -> Owlake {
    let owlake = spectrum();
    let line =
        |(id, text, n): (i32, &[u8], i32)| [format!("{id}|").as_bytes(), text, format!("|{n}\n").as_bytes()].concat();
    owlake.write("text/data", ROWS.map(line).concat());
    let columns: [(_, ArrayRef); 3] = [
        ("id", Arc::new(Int32Array::from_iter_values(ROWS.map(|row| row.0)))),
        ("word", Arc::new(BinaryArray::from_iter_values(ROWS.map(|row| row.1)))),
        ("n", Arc::new(Int32Array::from_iter_values(ROWS.map(|row| row.2)))),
    ];
    owlake.write("parquet/data", parquet(&RecordBatch::try_from_iter(columns).unwrap()));
    owlake.rows(
        "CREATE EXTERNAL TABLE s.text (id int, word varchar(5), n smallint) ROW FORMAT DELIMITED FIELDS TERMINATED BY '|'
         STORED AS TEXTFILE LOCATION 'text/';
         CREATE EXTERNAL TABLE s.parquet (id int, word varchar(5), n smallint) STORED AS PARQUET LOCATION 'parquet/'",
    );
    owlake
}

fn set(owlake: &Owlake, table: &str, [surplus, invalid, overflow]: [&str; 3]) {
    owlake.rows(&format!(
        "ALTER TABLE s.{table} SET TABLE PROPERTIES ('data_cleansing_enabled' = 'true', 'replacement_char' = '#',
         'surplus_char_handling' = '{surplus}', 'invalid_char_handling' = '{invalid}', 'numeric_overflow_handling' = '{overflow}')"
    ));
}

#[test]
fn with_no_property_values_are_mended_and_logged() {
    let owlake = tables();
    let log = "SELECT rowid, column_name, original_value, modified_value, \"trigger\", action, error_code
               FROM sys_external_query_error WHERE query_id = pg_last_query_id() AND error_code > 0 ORDER BY 1";
    assert_eq!(
        owlake.rows(&format!("SELECT word, n FROM s.text ORDER BY id; {log}")),
        [
            "ok 1",
            "abcd 2",
            "NULL 3",
            "ok 32767",
            "0:0:2 word abcdé abcd UNSPECIFIED TRUNCATE 156",
            "0:0:4 n 34595 32767 UNSPECIFIED OVERFLOW_VALUE 199"
        ]
    );
    assert_eq!(owlake.rows("SELECT word FROM s.parquet ORDER BY id"), ["ok", "abcd", "NULL", "ok"]);
    assert_holds(&owlake.error("SELECT n FROM s.parquet"), "HIVE_BAD_DATA");
}

#[test]
fn each_action_does_what_it_says() {
    let owlake = tables();
    for table in ["text", "parquet"] {
        let select = |rest: &str| owlake.rows(&format!("SELECT id, word, n FROM s.{table} {rest} ORDER BY id"));
        set(&owlake, table, ["TRUNCATE", "REPLACE", "SET_TO_NULL"]);
        assert_eq!(select(""), ["1 ok 1", "2 abcd 2", "3 a#b 3", "4 ok NULL"]);
        // The files' statistics know nothing of the mended values.
        assert_eq!(
            [select("WHERE n IS NULL"), select("WHERE word LIKE 'a#%' AND id > 1")],
            [["4 ok NULL"], ["3 a#b 3"]]
        );
        set(&owlake, table, ["SET_TO_NULL", "DROP_ROW", "DROP_ROW"]);
        assert_eq!(select(""), ["1 ok 1", "2 NULL 2"]);
        assert_eq!(owlake.rows(&format!("SELECT count(*) FROM s.{table}")), ["2"]);
        set(&owlake, table, ["FAIL", "DISABLED", "DISABLED"]);
        assert_holds(&owlake.error(&format!("SELECT word FROM s.{table}")), "'abcdé' in column 'word' had more bytes");
        owlake.rows(&format!("ALTER TABLE s.{table} SET TABLE PROPERTIES ('data_cleansing_enabled' = 'false'); SELECT word FROM s.{table}"));
    }
    assert_holds(
        &owlake.error("ALTER TABLE s.text SET TABLE PROPERTIES ('surplus_char_handling' = 'REPLACE')"),
        "INVALID_TABLE_PROPERTY",
    );
}

#[test]
fn fields_and_bytes_are_counted_on_request() {
    let owlake = spectrum();
    owlake.write("t/data", "1|YWJj\n2\n3|YQ==|extra\n");
    owlake.rows("CREATE EXTERNAL TABLE s.t (id int, b varbyte(2)) ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' STORED AS TEXTFILE LOCATION 't/'");
    let with = |properties: &str| {
        format!("ALTER TABLE s.t SET TABLE PROPERTIES ({properties}); SELECT id, to_hex(b) FROM s.t ORDER BY id")
    };
    assert_eq!(owlake.rows(&with("'column_count_mismatch_handling' = 'SET_TO_NULL'")), ["1 NULL", "2 NULL", "3 61"]);
    assert_eq!(
        owlake.rows(&with("'column_count_mismatch_handling' = 'DROP_ROW', 'surplus_bytes_handling' = 'TRUNCATE'")),
        ["1 6162"]
    );
    assert_holds(&owlake.error(&with("'column_count_mismatch_handling' = 'FAIL'")), "line 2");
}

#[test]
fn a_limit_on_bad_values_stops_the_query_even_if_its_answer_is_saved() {
    let owlake = tables();
    let query = "SELECT count(word), max(n) FROM s.text";
    assert_eq!(owlake.rows(&format!("{query}; SET spectrum_query_maxerror TO 3; {query}")), ["3 32767", "3 32767"]);
    assert_holds(&owlake.error(&format!("SET spectrum_query_maxerror TO 2; {query}")), "spectrum_query_maxerror");
}
