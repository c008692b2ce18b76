//! Each kind of advice, followed on a table that deserves it.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::Write as _;
use std::sync::LazyLock;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::Value;

use crate::harness::{Owlake, S3Server};

const COLUMNS: &str = "id bigint, region int, account bigint, day string, payload string";
const TEXT: &str = "ROW FORMAT DELIMITED FIELDS TERMINATED BY ','";
const TOTAL: &str = "SELECT count(*), sum(account) FROM t";

/// About 24 MB, which no codec brings below 11.
static ROWS: LazyLock<String> = LazyLock::new(|| {
    let (mut random, mut text) = (StdRng::seed_from_u64(9), String::new());
    for id in 0..60_000 {
        let (region, account, day) =
            (random.random_range(0..4), random.random_range(0..1_000_000), random.random_range(10..29));
        write!(text, "{id},{region},{account},2026-01-{day},").unwrap();
        (0..12).for_each(|_| write!(text, "{:032x}", random.random::<u128>()).unwrap());
        text.push('\n');
    }
    text
});

fn with_text_table(name: &str, files: &[(&str, &[u8])]) -> Owlake {
    let owlake = Owlake::new().without_cache().with_env("OWLAKE_THREADS", "2");
    files.iter().for_each(|(file, content)| owlake.write(&format!("{name}/{file}"), content));
    owlake.rows(&format!("CREATE EXTERNAL TABLE {name} ({COLUMNS}) {TEXT} LOCATION '{name}/'"));
    owlake
}

/// The table `t` as Parquet, in four files.
fn with_parquet_table(compression: &str, values: &str) -> Owlake {
    let owlake = with_text_table("source", &[("a", ROWS.as_bytes())]);
    let properties = format!(
        "write_compression = '{compression}', external_location = 't/', bucketed_by = ARRAY['id'], bucket_count = 4"
    );
    owlake.rows(&format!("CREATE TABLE t WITH ({properties}) AS SELECT {values} FROM source"));
    owlake
}

fn with_typed_table() -> Owlake {
    with_parquet_table("ZSTD", "id, region, account, payload")
}

fn packed(text: &str) -> Vec<u8> {
    zstd::encode_all(text.as_bytes(), 1).unwrap()
}

fn findings(owlake: &Owlake) -> Vec<Value> {
    serde_json::from_str(&owlake.run(&["sql", "--format", "json", "SHOW ADVICE FOR t"]).succeeded().stdout).unwrap()
}

#[track_caller]
fn apply(owlake: &Owlake, kind: &str) {
    let findings = findings(owlake);
    let finding =
        findings.iter().find(|it| it["finding"] == kind).unwrap_or_else(|| panic!("no {kind} in {findings:#?}"));
    owlake
        .run_with_input(&["sql", "--dialect", finding["dialect"].as_str().unwrap()], finding["fix"].as_str().unwrap())
        .succeeded();
}

/// `after` is `sql` as it must be written once the advice is followed.
#[track_caller]
fn follow_rewriting(owlake: &Owlake, kind: &str, sql: &str, after: &str, figure: &str) {
    let measure = |sql: &str| (owlake.rows(sql), owlake.stats(sql)[figure].as_u64().unwrap());
    let before = measure(sql);
    apply(owlake, kind);
    let after = measure(after);
    assert_eq!(after.0, before.0);
    assert!(after.1 < before.1 * 3 / 4, "{figure} went from {} to {}", before.1, after.1);
}

#[track_caller]
fn follow(owlake: &Owlake, kind: &str, sql: &str, figure: &str) {
    owlake.rows(sql);
    follow_rewriting(owlake, kind, sql, sql, figure);
}

#[test]
fn a_healthy_table_has_no_findings() {
    let owlake = with_typed_table();
    (0..3).for_each(|_| drop(owlake.rows(TOTAL)));
    assert_eq!(owlake.run(&["advise", "t"]).succeeded().stdout, "No findings.\n");
    let all = owlake.run(&["advise"]).succeeded().stdout;
    assert!(
        all.starts_with("1. default.source: ") && all.contains("CREATE TABLE") && !all.contains("default.t:"),
        "{all}"
    );
}

#[test]
fn row_format() {
    let owlake = with_text_table("t", &[("a", ROWS.as_bytes())]);
    follow(&owlake, "row_format", TOTAL, "bytes_scanned");
    assert!(findings(&owlake).iter().all(|it| it["finding"] == "dates_as_strings"));
}

#[test]
fn no_compression() {
    follow(&with_parquet_table("NONE", "id, payload"), "no_compression", "SELECT max(payload) FROM t", "bytes_scanned");
}

#[test]
fn unsplittable_files() {
    // A frame that decoders skip makes the file huge, and takes no disk.
    let (padding, mut content) = (520_u32 << 20, packed(&ROWS[..=ROWS.find("\n100,").unwrap()]));
    content.extend([0x184d_2a50, padding].map(u32::to_le_bytes).concat());
    let owlake = with_text_table("t", &[("a.zst", &content)]);
    let mut file = File::options().append(true).open(owlake.path("t/a.zst")).unwrap();
    file.set_len(content.len() as u64 + u64::from(padding))
        .and_then(|()| file.write_all(&packed("1,1,1,2026-01-01,x\n")))
        .unwrap();
    follow(&owlake, "unsplittable_files", TOTAL, "bytes_scanned");
}

#[test]
fn skew_and_too_few_splits() {
    let (large, small) = (packed(&ROWS), packed("1,1,1,2026-01-01,x\n"));
    let files = [("a.zst", &large[..]), ("b.zst", &small), ("c.zst", &small), ("d.zst", &small)];
    for (kind, files) in [("skew", &files[..]), ("too_few_splits", &files[..1])] {
        let owlake = with_text_table("t", files);
        follow(&owlake, kind, TOTAL, "bytes_scanned");
        let sizes = fs::read_dir(owlake.path("t_tuned")).unwrap().map(|file| file.unwrap().metadata().unwrap().len());
        assert!(sizes.max().unwrap() < large.len() as u64 / 3);
    }
}

#[test]
fn missing_partition() {
    follow(
        &with_typed_table(),
        "missing_partition",
        "SELECT * FROM t WHERE region = 2 AND id % 7 = 0 ORDER BY payload LIMIT 1",
        "bytes_scanned",
    );
}

#[test]
fn unsorted() {
    follow(&with_typed_table(), "unsorted", "SELECT max(payload) FROM t WHERE account < 50000", "bytes_scanned");
}

#[test]
fn wasteful_scans() {
    follow(
        &with_typed_table(),
        "wasteful_scans",
        "SELECT max(payload) FROM t WHERE account / 10000 = 7",
        "bytes_scanned",
    );
}

#[test]
fn dates_as_strings() {
    let owlake = with_parquet_table(
        "ZSTD",
        "id, payload, CAST(DATE '2020-01-01' + id / 30 * INTERVAL '1' DAY AS varchar) AS day",
    );
    let sql = "SELECT max(payload) FROM t WHERE CAST(day AS date) > DATE '2030-01-01' OR CAST(day AS date) < DATE '2020-01-01'";
    follow_rewriting(&owlake, "dates_as_strings", sql, &sql.replace("CAST(day AS date)", "day"), "bytes_scanned");
}

#[test]
fn oversized_varchars_are_narrowed_and_never_cut() {
    let owlake =
        with_parquet_table("ZSTD", "id, payload, CAST('r' || CAST(region AS varchar) AS varchar(65535)) AS label");
    let fix = findings(&owlake)[0]["fix"].as_str().unwrap().to_owned();
    let rows = owlake.rows("SELECT checksum(label) FROM t");
    apply(&owlake, "oversized_varchars");
    assert_eq!(owlake.rows("SELECT checksum(label) FROM t"), rows);
    assert_eq!(owlake.rows("SELECT typeof(label) FROM t LIMIT 1"), ["varchar(16)"]);

    owlake.rows(
        "DROP TABLE t; CREATE TABLE t AS SELECT 1 AS id, '' AS payload, 'a label that the sample missed' AS label",
    );
    assert!(owlake.error(&fix.replace("t_tuned", "t_again")).contains("label is longer than 16"));
}

fn on_s3(files: impl Iterator<Item = String>, partitioning: &str) -> (Owlake, S3Server) {
    let s3 = S3Server::start();
    files.enumerate().for_each(|(number, name)| s3.put(&format!("t/{name}"), format!("{number},{number}\n")));
    let owlake = Owlake::new().with_s3(&s3).without_cache();
    owlake.rows(&format!(
        "CREATE EXTERNAL TABLE t (id bigint, account bigint) {partitioning} {TEXT} LOCATION 's3://lake/t/'"
    ));
    (owlake, s3)
}

#[test]
fn tiny_files() {
    let (owlake, _s3) = on_s3((0..120).map(|number| number.to_string()), "");
    follow(&owlake, "tiny_files", TOTAL, "requests");
}

#[test]
fn partitions_too_fine() {
    let (owlake, _s3) = on_s3(
        (0..120).map(|number| format!("day={}/minute={number}/a", number / 60)),
        "PARTITIONED BY (day int, minute int)",
    );
    owlake.rows("MSCK REPAIR TABLE t");
    follow(&owlake, "partitions_too_fine", "SELECT * FROM t WHERE minute > 5 ORDER BY id", "requests");
}

#[test]
fn hot_external_data() {
    let (owlake, _s3) = on_s3((0..3).map(|number| number.to_string()), "");
    owlake.rows(&String::from_iter((0..10).map(|number| format!("{TOTAL} WHERE id <> {number};"))));
    follow_rewriting(&owlake, "hot_external_data", TOTAL, &TOTAL.replace(" t", " public.t"), "requests");
}

#[test]
fn repeated_query() {
    let (owlake, s3) = on_s3((0..5).map(|number| number.to_string()), "");
    owlake.rows(&format!("{TOTAL};").repeat(10));
    assert_eq!(owlake.stats(TOTAL)["requests"], 6);
    apply(&owlake, "repeated_query");
    let [name] = &s3.names_in("t_reports")[..] else { panic!("one request should fetch the report") };
    let report: Value = serde_json::from_slice(&s3.get(&format!("t_reports/{name}")).unwrap()).unwrap();
    assert!(report.to_string().contains(r#"{"_col0":5,"_col1":10}"#), "{report}");
    assert_eq!(findings(&owlake), [] as [Value; 0]);
}
