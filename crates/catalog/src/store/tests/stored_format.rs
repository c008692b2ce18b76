//! The two `version_1` files are dumps of what the first release stored. Never edit them: every release must read them.

use chrono::{DateTime, Utc};
use owlake_base::{Column, Dialect, RowField, Type};
use tempfile::TempDir;

use super::*;
use crate::{
    Bucketing, Cost, Database, KeyFilter, Ledger, Materialization, QueryState, ScanRecord, SortColumn,
    StorageDescriptor, StoredAs, View, WarehouseStore,
};

#[tokio::test]
async fn reads_version_1() {
    let home = TempDir::new().unwrap();
    let restore = |file, dump| rusqlite::Connection::open(home.path().join(file)).unwrap().execute_batch(dump).unwrap();
    restore("catalog.db", include_str!("catalog_version_1.sql"));
    restore("history.db", include_str!("history_version_1.sql"));
    check_contents(&StoredCatalog::open(home.path()).unwrap()).await;
}

async fn check_contents(catalog: &StoredCatalog) {
    assert_eq!(catalog.database("shop").await.unwrap(), Some(database()));
    assert_eq!(catalog.tables("shop").await.unwrap(), [Arc::new(table()), Arc::new(view())]);
    assert_eq!(catalog.partition_totals(&table()).await.unwrap().unwrap().size, DataSize { files: 3, bytes: 4096 });
    assert_eq!(catalog.query_history().await.unwrap(), [query()]);
    let days = catalog.daily_spend().await.unwrap();
    assert_eq!(
        Vec::from_iter(days.iter().map(|it| (it.day, it.requests))),
        [(moment().date_naive(), query().cost.requests())]
    );
    assert_eq!(Vec::from_iter(catalog.warehouse().await.unwrap().objects.keys()), [&QualifiedName::new("public", "")]);
    assert_eq!(catalog.reports().await.unwrap(), [report()]);
    assert_eq!(catalog.report_runs().await.unwrap(), report().last_run.as_slice());
    for partition in partitions() {
        let keys = table().partition_keys.into_iter().zip(&partition.values);
        let conditions = keys.map(|(key, text)| KeyFilter::In(vec![key.partition_value(text).unwrap()])).enumerate();
        let filter = PartitionFilter { conditions: conditions.collect() };
        assert_eq!(catalog.partitions(&table(), &filter).await.unwrap(), [partition]);
    }
}

async fn refuses_a_newer_format_even_after_opening(place: &Place) {
    let (catalog, _) = catalog_with_table(place, &[]).await;
    let upgrade = if catalog.is_shared() { "UPDATE format SET version = 99" } else { "PRAGMA user_version = 99" };
    catalog.catalog.write(|connection| connection.execute(upgrade, cells![])).await.unwrap();
    for error in [catalog.databases().await.unwrap_err(), place.open().unwrap_err()] {
        assert!(error.message.contains("has format version 99"), "{error}");
    }
}

async fn gives_back_all_that_it_was_given(place: &Place) {
    let catalog = place.open().unwrap();
    catalog.create_database(database()).await.unwrap();
    catalog.create_table(view()).await.unwrap();
    catalog.create_table_with(table(), partitions().into()).await.unwrap();
    let ReportStatus { report: definition, publication, last_run } = report();
    assert!(catalog.create_report(definition.clone(), false).await.unwrap());
    catalog.record_publication(&definition, publication.unwrap()).await.unwrap();
    catalog.record_report_run(last_run.unwrap()).await.unwrap();
    catalog.record_query(query()).await.unwrap();
    check_contents(&place.open().unwrap()).await;

    assert_eq!(catalog.drop_database("shop", false).await.unwrap_err().code, ErrorCode::SchemaNotEmpty);
    catalog.drop_database("shop", true).await.unwrap();
    assert_eq!((catalog.tables("shop").await, catalog.report_runs().await), (Ok(vec![]), Ok(vec![])));
}

on_both_stores!(refuses_a_newer_format_even_after_opening, gives_back_all_that_it_was_given);

#[test]
fn upgrades_wholly_or_not_at_all() {
    const FIRST: &str = "CREATE TABLE t (a); INSERT INTO t VALUES (1);";
    const SECOND: &str = "UPDATE t SET a = a + 1;";
    let home = TempDir::new().unwrap();
    let file = |migrations| SqliteFile::new(home.path().join("test.db"), FileFormat { migrations, synchronous: "OFF" });
    file(&[FIRST]).open().unwrap();
    file(&[FIRST, SECOND, "not SQL"]).open().unwrap_err();
    let read = |connection: &dyn Connection| connection.select("SELECT a FROM t", cells![], |row| Ok(row.number(0)));
    assert_eq!(file(&[FIRST]).transact(false, read), Ok(vec![1]));
    assert_eq!(file(&[FIRST, SECOND]).transact(false, read), Ok(vec![2]));
}

fn moment() -> DateTime<Utc> {
    "2026-01-31T14:05:00.123Z".parse().unwrap()
}

fn database() -> Database {
    Database {
        name: "shop".into(),
        comment: Some("Sales".into()),
        location: Some("s3://lake/shop/".into()),
        parameters: [("owner".into(), "finance".into())].into(),
        created_at: moment(),
        ..Database::default()
    }
}

fn table() -> Table {
    let sorted_by = vec![SortColumn { name: "id".into(), ascending: false }];
    let key_types = ["int", "string", "date", "decimal(9,2)", "double", "timestamp", "boolean"];
    Table {
        database: "shop".into(),
        name: "orders".into(),
        storage: StorageDescriptor {
            columns: vec![HiveColumn { comment: Some("Unique".into()), ..column("id", "bigint") }],
            location: "s3://lake/orders/".into(),
            serde_parameters: [("field.delim".into(), "\t".into())].into(),
            bucketing: Some(Bucketing { columns: vec!["id".into()], sorted_by, bucket_count: 4 }),
            ..StoredAs::TextFile.descriptor()
        },
        partition_keys: key_types.iter().enumerate().map(|(index, ty)| column(&format!("k{index}"), ty)).collect(),
        parameters: [("numRows".into(), "7".into())].into(),
        view: None,
        dialect: Dialect::Redshift,
        created_at: moment(),
        updated_at: moment(),
        ..Table::default()
    }
}

fn partitions() -> [Partition; 2] {
    let full = Partition {
        storage: Some(Box::new(StoredAs::Orc.descriptor())),
        parameters: [("numRows".into(), "5".into())].into(),
        size: Some(DataSize { files: 3, bytes: 4096 }),
        ..partition(&["-03", "é", "2024-03-01", "1.5", "-2.5", "2024-03-01 10:00:00", "true"])
    };
    [full, partition(&[crate::NULL_PARTITION; 7])]
}

fn view() -> Table {
    use Type::*;
    let numbers = [TinyInt, SmallInt, Integer, BigInt, Real, Double, Decimal { precision: 9, scale: 2 }];
    let times = [Date, Time(3), TimeWithZone(3), Timestamp(6), TimestampWithZone(3)];
    let strings = [Char(2), Varchar(Some(2)), Varchar(None), Varbinary, Json, Uuid, IpAddress];
    let others = [Boolean, IntervalYearToMonth, IntervalDayToSecond, Type::map(Integer, Type::array(Unknown))];
    let every_type = Type::anonymous_row(numbers.into_iter().chain(times).chain(strings).chain(others));
    let columns = vec![Column { name: "c".into(), ty: Row(vec![RowField { name: Some("f".into()), ty: every_type }]) }];
    let materialization = Some(Materialization { is_incremental: true, refreshed_at: Some(moment()) });
    let view = View {
        sql: "SELECT * FROM t".into(),
        database: "default".into(),
        columns,
        has_column_list: true,
        materialization,
    };
    Table { database: "shop".into(), name: "recent".into(), view: Some(view), ..Table::default() }
}

fn report() -> ReportStatus {
    let name = |name: &str| QualifiedName { database: "shop".into(), name: name.into() };
    let report = Report {
        name: name("daily"),
        views: vec![name("recent")],
        destination: "s3://lake/daily.json".into(),
        interval_seconds: Some(3600),
    };
    let run = ReportRun {
        report: name("daily"),
        query_id: "q".into(),
        is_scheduled: true,
        state: QueryState::Failed,
        is_published: true,
        error_name: Some("HIVE_BAD_DATA".into()),
        error_message: Some("Not gzip".into()),
        as_of: moment(),
        started_at: moment(),
        elapsed_micros: 1500,
        cost: Cost { files_read: 4, ..Cost::default() },
        dollars: 0.25,
    };
    let publication = Publication { version: Some("abc".into()), as_of: moment() };
    ReportStatus { report, publication: Some(publication), last_run: Some(run) }
}

fn query() -> QueryRecord {
    let cost = Cost {
        partitions_total: 1,
        has_uncounted_partitions: false,
        partitions_read: 2,
        files_total: 3,
        files_read: 4,
        files_reused: 0,
        put_requests: 0,
        bytes_scanned: 5,
        bytes_fetched: 6,
        tier1_requests: 7,
        tier2_requests: 8,
    };
    QueryRecord {
        id: "0b6e7c1e-5d0a-4c53-9a3f-2f1f6f0f7a11".into(),
        sql: "SELECT 1 / 0 FROM orders".into(),
        database: "shop".into(),
        dialect: Dialect::Athena,
        state: QueryState::Failed,
        error_name: Some("DIVISION_BY_ZERO".into()),
        error_message: Some("Division by zero".into()),
        started_at: moment(),
        elapsed_micros: 1500,
        planning_micros: 500,
        rows_returned: 9,
        cost,
        dollars: 0.25,
        athena_dollars: 0.5,
        scans: vec![ScanRecord {
            losses: Vec::new(),
            not_reused: None,
            table: "shop.orders".into(),
            location: "s3://lake/orders/".into(),
            format: "Parquet".into(),
            rows_scanned: 11,
            rows_returned: 10,
            cost,
            ..ScanRecord::default()
        }],
        number: 1,
        ..QueryRecord::default()
    }
}
