//! Files queried with no DDL, and `owlake crawl`.

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::json;

use crate::harness::{Finished, Owlake, S3Server, batch, parquet};

const TYPED: &str = "SELECT id + 1, name, amount * 2, date_add('day', 1, day) FROM 'f.csv' ORDER BY 1";

fn query(content: &str, sql: &str) -> Finished {
    let owlake = Owlake::new();
    owlake.write("f.csv", content);
    owlake.run(&["sql", "--format", "csv", sql])
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn csv_as_people_save_it_gives_the_clean_result() {
    let clean = "id,name,amount,day\n1,\"a,\nb\",1234.5,2024-01-31\n2,c\\d,,2024-02-01\n";
    let expected = query(clean, TYPED).succeeded().stdout;
    assert!(
        expected.ends_with("\"2\",\"a,\nb\",\"2469.0\",\"2024-02-01\"\n\"3\",\"c\\d\",,\"2024-02-02\"\n"),
        "{expected}"
    );
    for saved in [
        "\u{feff}ID;Name;Amount;Day\r\n1;\"a,\nb\";1.234,5;31.01.2024\r\n2;c\\d;;01.02.2024",
        "Sales report,,,\n\nid,name,amount,day\n\n1,\"a,\nb\",\"1,234.5\",1/31/2024\n,,,\n2,c\\d,NA,2/1/2024\n\n",
        "id\tname\tamount\tday\r 1\t\"a,\nb\"\t1234.50 \t31 Jan 2024\r2\tc\\d\tNULL\t1 February 2024\r",
        "sep=|\nid|name|amount|day|\n1|\"a,\nb\"|1.2345e3|31/01/2024|\n2|c\\d||01/02/2024|\n",
    ] {
        assert_eq!(query(saved, TYPED).succeeded().stdout, expected, "{saved:?}");
    }
}

#[test]
fn what_can_be_read_in_two_ways_stays_text_and_is_named() {
    let finished = query("day,total,zip\n01/02/2024,\"1,234\",01234\n", "SELECT * FROM 'f.csv'").succeeded();
    assert!(finished.stdout.ends_with("\"01/02/2024\",\"1,234\",\"01234\"\n"), "{}", finished.stdout);
    assert!(finished.stderr.contains("the day or the month first"), "{}", finished.stderr);
    assert!(finished.stderr.contains("what marks decimals"), "{}", finished.stderr);
}

#[test]
fn odd_rows_and_values_are_kept_and_named() {
    for (content, warning) in [
        ("item,price\na,1\nb,2\nTotal,3\n", "line 4 looks like a total"),
        ("item,price\na,1\nb,2\nc,#DIV/0!\n", "\"#DIV/0!\" is not a plain one"),
        ("id,price\n1,$1\n2,$2\n3,$3\n", "\"$1\" is not a plain one"),
        ("item,price\na,1\nb,2\nExported on Monday\n", "line 4 has just one field"),
    ] {
        let finished = query(content, "SELECT count(*) FROM 'f.csv'").succeeded();
        assert!(finished.stdout.ends_with("\"3\"\n") && finished.stderr.contains(warning), "{}", finished.stderr);
    }
}

#[test]
fn a_file_without_a_header_keeps_its_first_row() {
    let finished = query("1,a\n2,b\n", "SELECT sum(col0) FROM 'f.csv'").succeeded();
    assert!(finished.stdout.ends_with("\"3\"\n") && finished.stderr.contains("no header"), "{}", finished.stderr);
}

#[test]
fn a_value_past_the_sample_that_does_not_fit_fails_the_query() {
    let rows = format!("1,{}\n", "x".repeat(100)).repeat(12_000);
    let error = query(&format!("id,text\n{rows}1.5,y\n"), "SELECT sum(id) FROM 'f.csv'").stderr;
    assert!(error.contains("HIVE_BAD_DATA") && error.contains("line 12002") && error.contains("1.5"), "{error}");
}

#[test]
fn a_header_that_differs_past_the_sample_fails_the_query() {
    let owlake = Owlake::new();
    for number in 10..50 {
        owlake.write(&format!("t/{number}.csv"), if number == 11 { "b,a\n2,1\n" } else { "a,b\n1,2\n" });
    }
    let error = owlake.error("SELECT sum(a) FROM 't'");
    assert!(error.starts_with("HIVE_BAD_DATA") && error.contains("11.csv"), "{error}");
}

#[test]
fn json_in_any_layout_gives_the_same_rows() {
    let (first, second) = (r#"{"Id": 1, "user": {"tags": ["a"]}}"#, r#"{"id": 2.5, "user": {"name": "b"}, "x": null}"#);
    let sql = "SELECT id, user.tags, user.name, typeof(x) FROM 'logs' ORDER BY 1";
    for (name, content) in [
        ("lines.json", format!("{first}\n\n{second}\n").into_bytes()),
        ("array.json", format!("[\n{first},\n{second}\n]").into_bytes()),
        ("pretty.json", format!("{first}\n{second}").replace(", ", ",\n  ").into_bytes()),
        ("trail.json.gz", gzip(&format!("{{\"Records\": [{first}, {second}]}}"))),
        ("firehose-2024-01-31", gzip(&format!("{first}{second}"))),
    ] {
        let owlake = Owlake::new();
        owlake.write(&format!("logs/{name}"), content);
        assert_eq!(owlake.rows(sql), ["1.0 [a] NULL varchar", "2.5 NULL b varchar"], "{name}");
    }
}

#[test]
fn partitions_on_s3_are_found_in_one_listing_and_pruned() {
    let s3 = S3Server::start();
    let owlake = Owlake::new().with_s3(&s3);
    for day in 10..30 {
        s3.put(&format!("t/day=2024-01-{day}/hour=07/part"), parquet(&batch(&[("ID", "Int32")], json!([[day]]))));
    }
    s3.put("t/_SUCCESS", "done");
    let sql = "SELECT id, hour + 1 FROM 's3://lake/t/' WHERE day = DATE '2024-01-11'";
    assert_eq!(owlake.rows(sql), ["11 8"]);
    assert_eq!(s3.take_requests().list, 1);
    assert_eq!(owlake.stats(sql)["files_read"], 1);
    assert_eq!(owlake.rows("SELECT * FROM 's3://lake/t/day=2024-01-12/hour=07/part'"), ["12"]);
}

#[test]
fn files_that_make_no_table_are_refused_with_the_cause() {
    let file = parquet(&batch(&[("a", "Int32")], json!([[1]])));
    for (files, complaint) in [
        (&[][..], "no data files"),
        (&[("a", &b"a,b\n1,2\n"[..]), ("b", &file)], "different formats"),
        (&[("a", b"a,b\n1,2\n"), ("b", b"b,a\n1,2\n")], "same header"),
        (&[("k=1/a", b"a\n1\n"), ("b", b"a\n1\n")], "same partition keys"),
        (&[("a", b"a,b\n1,2\n3,4\n5,6,7\n")], "line 4 has more fields"),
        (&[("a", b"{\"a\": 1}\n{\"a\": }\n")], "line 2: not valid JSON"),
        (&[("a", b"# events\n{\"a\": 1}\n")], "line 1: not valid JSON"),
        (&[("a", b"// events\n[\n  {\n    \"a\": 1\n  }\n]\n")], "line 1: not valid JSON"),
        (&[("a", b"\xff\xfea\0\n\0")], "neither UTF-8 text"),
        (&[("a", &file[..file.len() - 3])], "cut short"),
    ] {
        let owlake = Owlake::new();
        files.iter().for_each(|(name, content)| owlake.write(&format!("t/{name}"), content));
        let error = owlake.error("SELECT * FROM 't'");
        assert!(error.contains(complaint), "{error}");
    }
}

#[test]
fn crawl_prints_statements_that_register_the_table() {
    let owlake = Owlake::new();
    owlake.write("Web Logs/day=2024-01-31/a.csv", "it's;the `cost`\nx;1,5\n");
    let script = owlake.run(&["crawl", "Web Logs"]).succeeded().stdout;
    owlake.run_with_input(&["sql"], script).succeeded();
    assert_eq!(owlake.rows("SELECT \"it's\", \"the `cost`\", day FROM web_logs"), ["x 1.5 2024-01-31"]);
}

#[test]
fn crawling_again_adds_partitions_and_columns() {
    let owlake = Owlake::new();
    let crawl = |folder: &str| owlake.run(&["crawl", folder, "--table", "default.events"]);
    owlake.write("events/n=1/a.json", r#"{"id": 1, "user": {"name": "a"}}"#);
    crawl("events").succeeded();
    owlake.write("events/n=2/a.json", r#"{"extra": true, "id": 2.5, "user": {"age": 3}}"#);
    assert!(crawl("events").succeeded().stderr.contains("extra boolean"));
    let rows = owlake.rows("SELECT * FROM events ORDER BY n");
    assert_eq!(rows, ["1.0 {name=a, age=null} NULL 1", "2.5 {name=null, age=3} true 2"]);
    assert!(crawl("events/n=1").stderr.contains("has another location"));
}

#[test]
fn a_table_formats_folder_is_not_read_as_plain_files() {
    for (log, name) in
        [("_delta_log/0.json", "Delta"), (".hoodie/1.commit", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")]
    {
        let owlake = Owlake::new();
        owlake.write("t/data.csv", "a\n1\n");
        owlake.write(&format!("t/{log}"), "{}");
        let error = owlake.error("SELECT * FROM 't'");
        assert!(error.starts_with("NOT_SUPPORTED") && error.contains(name), "{error}");
    }
}
