mod filters;
mod place;
mod records;
mod stored_format;

use std::sync::Barrier;

use owlake_base::ErrorCode;

use self::place::{Place, on_both_stores};
use super::*;
use crate::{DEFAULT_DATABASE, DataSize, HiveColumn, IfExists, Partition, PartitionFilter, PartitionTotals, Table};

fn column(name: &str, hive_type: &str) -> HiveColumn {
    HiveColumn { name: name.into(), hive_type: hive_type.into(), ..HiveColumn::default() }
}

fn partition(values: &[&str]) -> Partition {
    let location = format!("s3://lake/t/{}", values.join("/").escape_debug());
    Partition { values: values.iter().map(|value| (*value).into()).collect(), location, ..Partition::default() }
}

/// A new catalog that holds one table, with partition keys of these types.
async fn catalog_with_table(place: &Place, key_types: &[&str]) -> (StoredCatalog, Table) {
    let catalog = place.open().unwrap();
    let partition_keys = key_types.iter().enumerate().map(|(index, ty)| column(&format!("k{index}"), ty)).collect();
    let table = Table { database: DEFAULT_DATABASE.into(), name: "t".into(), partition_keys, ..Table::default() };
    catalog.create_table(table.clone()).await.unwrap();
    (catalog, table)
}

async fn many_can_make_the_same_catalog_at_once(place: &Place) {
    for _ in 0..10 {
        let start = Barrier::new(6);
        place.empty();
        std::thread::scope(|scope| {
            for _ in 0..6 {
                scope.spawn(|| {
                    start.wait();
                    let catalog = place.open().unwrap();
                    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
                    assert_eq!(runtime.block_on(catalog.databases()).unwrap().len(), 1);
                });
            }
        });
    }
}

async fn a_change_based_on_a_stale_table_is_not_stored(place: &Place) {
    let (catalog, table) = catalog_with_table(place, &[]).await;
    let with_comment = |text: &str| Table { parameters: [("comment".into(), text.into())].into(), ..table.clone() };
    assert!(catalog.replace_table(&table, with_comment("first")).await.unwrap());
    assert!(!catalog.replace_table(&table, with_comment("second")).await.unwrap());
    assert_eq!(*catalog.table(DEFAULT_DATABASE, "t").await.unwrap().unwrap(), with_comment("first"));
}

async fn a_table_made_again_with_other_keys_is_another_table(place: &Place) {
    let (catalog, old) = catalog_with_table(place, &["int"]).await;
    catalog.drop_table(DEFAULT_DATABASE, "t").await.unwrap();
    catalog.create_table(Table { partition_keys: vec![column("k0", "date")], ..old.clone() }).await.unwrap();
    let error = catalog.add_partitions(&old, vec![partition(&["1"])], IfExists::Fail).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::TableNotFound);
}

async fn totals_follow_every_change_and_no_failed_one(place: &Place) {
    let (catalog, table) = catalog_with_table(place, &["int"]).await;
    let sized = |value, bytes| Partition { size: Some(DataSize { files: 2, bytes }), ..partition(&[value]) };
    let added = vec![sized("1", 10), sized("2", 20), sized("2", 99), sized("3", 30), partition(&["4"])];
    catalog.add_partitions(&table, added, IfExists::Skip).await.unwrap();
    let (current, stale) = ((sized("1", 10), sized("5", 50)), (sized("2", 99), sized("2", 0)));
    assert!(!catalog.replace_partitions(&table, vec![stale, current]).await.unwrap());
    catalog.drop_partitions(&table, vec![vec!["3".into()], vec!["7".into()]]).await.unwrap();
    catalog.add_partitions(&table, vec![sized("6", 60), sized("2", 20)], IfExists::Fail).await.unwrap_err();

    let expected = PartitionTotals { partitions: 3, sized_partitions: 2, size: DataSize { files: 4, bytes: 70 } };
    assert_eq!(catalog.partition_totals(&table).await.unwrap(), Some(expected));
}

async fn history_is_bounded_in_length_and_in_text(place: &Place) {
    let (catalog, _) = catalog_with_table(place, &[]).await;
    for number in 0..MAX_HISTORY_RECORDS + 1 {
        catalog.record_query(QueryRecord { id: number.to_string(), ..QueryRecord::default() }).await.unwrap();
    }
    catalog.record_query(QueryRecord { sql: "€".repeat(10_000), ..QueryRecord::default() }).await.unwrap();

    let history = catalog.query_history().await.unwrap();
    assert_eq!((history.len() as i64, history[0].id.as_str()), (MAX_HISTORY_RECORDS, "2"));
    assert_eq!(history.last().unwrap().sql, "€".repeat(MAX_HISTORY_TEXT_BYTES / 3));
}

on_both_stores!(
    many_can_make_the_same_catalog_at_once,
    a_change_based_on_a_stale_table_is_not_stored,
    a_table_made_again_with_other_keys_is_another_table,
    totals_follow_every_change_and_no_failed_one,
    history_is_bounded_in_length_and_in_text,
);
