//! Redshift's UNLOAD.

use serde_json::Value;

use super::*;
use crate::harness::S3Server;

fn awkward_rows(s3: &S3Server) -> Owlake {
    let owlake = redshift().with_s3(s3);
    owlake.rows(
        r#"CREATE TABLE t (id int, text varchar(20), at timestamp, ok bool, price numeric(5, 2));
           INSERT INTO t VALUES (1, 'a|b,"c"\\\nd', '2020-01-31 01:02:03.000004', true, 1.5), (2, '', NULL, false, NULL),
                                (3, NULL, '2020-01-31', NULL, -1)"#,
    );
    owlake
}

#[test]
fn copy_reads_back_what_unload_wrote() {
    let s3 = S3Server::start();
    let owlake = awkward_rows(&s3);
    let expected = owlake.rows("SELECT * FROM t ORDER BY id");
    let forms = [
        ("PARQUET", "PARQUET"),
        ("JSON GZIP", "JSON 'auto' GZIP"),
        ("CSV HEADER ZSTD", "CSV IGNOREHEADER 1 NULL AS '' ZSTD"),
        ("ESCAPE NULL AS 'nil' BZIP2", "ESCAPE NULL AS 'nil' BZIP2"),
        ("ADDQUOTES ESCAPE DELIMITER ',' NULL AS 'nil'", "REMOVEQUOTES ESCAPE DELIMITER ',' NULL AS 'nil'"),
    ];
    for (number, (written, read)) in forms.into_iter().enumerate() {
        let found = owlake.rows(&format!(
            "UNLOAD ('SELECT * FROM t') TO 's3://lake/{number}/t_' IAM_ROLE default {written} MANIFEST;
             CREATE TEMP TABLE back (LIKE t); COPY back FROM 's3://lake/{number}/t_manifest' MANIFEST {read};
             SELECT * FROM back ORDER BY id"
        ));
        assert_eq!(found, expected, "{written}");
    }
    assert_holds(
        &owlake.run(&["sql", "UNLOAD ('SELECT * FROM t') TO 's3://lake/plain/'"]).stderr,
        "will not read back",
    );
}

#[test]
fn files_are_named_and_replaced_as_redshift_does_it() {
    let s3 = S3Server::start();
    let owlake = awkward_rows(&s3);
    let unload = |rest: &str| {
        format!("UNLOAD ('SELECT id, ok FROM t WHERE text <> ''x'' ORDER BY id') TO 's3://lake/out/t_' {rest}")
    };
    owlake.rows(&unload("HEADER"));
    assert_eq!(s3.get("out/t_0000_part_00").unwrap(), b"id|ok\n1|t\n2|f\n");
    assert_holds(&owlake.error(&unload("")), "HIVE_PATH_ALREADY_EXISTS");
    owlake.rows(&unload("ALLOWOVERWRITE"));
    assert_eq!(s3.get("out/t_0000_part_00").unwrap(), b"1|t\n2|f\n");

    s3.put("out/other", "kept");
    owlake.rows(&unload("CLEANPATH PARALLEL OFF CSV EXTENSION 'csv' MANIFEST VERBOSE"));
    let mut names = s3.names_in("out");
    names.sort();
    assert_eq!(names, ["other", "t_000.csv", "t_manifest"]);
    let manifest: Value = serde_json::from_slice(&s3.get("out/t_manifest").unwrap()).unwrap();
    assert_eq!(manifest["entries"][0]["meta"], serde_json::json!({"content_length": 8, "record_count": 2}));
    assert_holds(&owlake.error(&unload("PARQUET GZIP")), "GZIP cannot be used with PARQUET");
}

#[test]
fn partitions_become_folders_that_an_external_table_reads() {
    let s3 = S3Server::start();
    let owlake = awkward_rows(&s3);
    owlake.rows(&format!(
        "UNLOAD ('SELECT ok, id FROM t') TO 's3://lake/out' PARQUET PARTITION BY (ok); {SCHEMA};
         CREATE EXTERNAL TABLE s.t (id int) PARTITIONED BY (ok boolean) STORED AS PARQUET LOCATION 's3://lake/out/';
         MSCK REPAIR TABLE s.t"
    ));
    assert_eq!(owlake.rows("SELECT * FROM s.t ORDER BY id"), ["1 true", "2 false", "3 NULL"]);
}
