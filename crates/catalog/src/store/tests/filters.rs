use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use itertools::Itertools;
use rand::prelude::*;

use super::*;
use crate::{KeyFilter, NULL_PARTITION, PartitionValue};

/// Values of each type in ascending order, which is seldom the order of their text.
const ORDERED_VALUES: [(&str, &[&str]); 7] = [
    ("bigint", &["-9223372036854775808", "-10", "-2", "0", "03", "20", "100"]),
    ("string", &["10", "9", "A", "a", "a\0", "ab", "é"]),
    ("date", &["1969-12-31", "1970-01-01", "2024-2-9", "2024-02-10"]),
    ("decimal(38,2)", &["-100000000000000000000000", "-1.5", "0.01", "2", "10.5"]),
    ("double", &["-Infinity", "-2.5", "-1e-300", "-0.0", "9", "1e10"]),
    ("timestamp", &["1969-12-31 23:59:59.5", "2024-01-01 9:00:00", "2024-01-01 10:00:00"]),
    ("boolean", &["false", "TRUE"]),
];

async fn naming_one_partition_of_100_000_loads_no_other(place: &Place) {
    let (catalog, table) = catalog_with_table(place, &["int", "string"]).await;
    let all = (0..1000).cartesian_product(0..100).map(|(day, site)| partition(&[&day.to_string(), &site.to_string()]));
    catalog.add_partitions(&table, all.collect(), IfExists::Fail).await.unwrap();

    let of_each_site = catalog.partition_of_each_value(&table, 1, 100).await.unwrap().unwrap().into_iter();
    assert!(of_each_site.len() == 100 && of_each_site.map(|it| it.values[1].clone()).all_unique());
    assert_eq!(catalog.partition_of_each_value(&table, 1, 99).await, Ok(None));

    // Loading any other partition now fails.
    let damage = r#"UPDATE partitions SET parameters = 'not JSON' WHERE key_values <> '["500","42"]'"#;
    assert_eq!(catalog.catalog.write(|connection| connection.execute(damage, cells![])).await, Ok(99_999));
    catalog.partitions(&table, &PartitionFilter::default()).await.unwrap_err();

    let day = KeyFilter::Range(Excluded(PartitionValue::Integer(499)), Included(PartitionValue::Integer(500)));
    let conditions = vec![(1, KeyFilter::In(vec![PartitionValue::Text("42".into())])), (0, day)];
    assert_eq!(catalog.partitions(&table, &PartitionFilter { conditions }).await.unwrap(), [partition(&["500", "42"])]);
    assert_eq!(catalog.partition_totals(&table).await.unwrap().unwrap().partitions, 100_000);
}

async fn random_filters_keep_what_comparing_the_values_would(place: &Place) {
    let mut random = StdRng::seed_from_u64(1);
    let (catalog, table) = catalog_with_table(place, &ORDERED_VALUES.map(|(ty, _)| ty)).await;
    // A value is known by its rank, and the rank past the last stands for NULL.
    let text = |key: usize, rank: usize| *ORDERED_VALUES[key].1.get(rank).unwrap_or(&NULL_PARTITION);
    let typed = |key: usize, rank| table.partition_keys[key].partition_value(text(key, rank)).unwrap();
    let partition_of = |ranks: &[usize; 7]| partition(&std::array::from_fn::<_, 7, _>(|key| text(key, ranks[key])));
    let mut random_ranks = || ORDERED_VALUES.map(|(_, values)| random.random_range(0..=values.len()));
    let mut all = (0..300).map(|_| random_ranks()).unique().collect_vec();
    catalog.add_partitions(&table, all.iter().map(partition_of).collect(), IfExists::Fail).await.unwrap();
    let dropped = all.split_off(200).iter().map(|ranks| partition_of(ranks).values).collect();
    catalog.drop_partitions(&table, dropped).await.unwrap();

    for _ in 0..500 {
        let (mut filter, mut expected) = (PartitionFilter::default(), all.clone());
        for _ in 0..random.random_range(0..4) {
            let key = random.random_range(0..ORDERED_VALUES.len());
            let null = ORDERED_VALUES[key].1.len();
            let condition = if random.random() {
                let list = (0..random.random_range(0..5)).map(|_| random.random_range(0..=null)).collect_vec();
                expected.retain(|ranks| list.contains(&ranks[key]));
                KeyFilter::In(list.into_iter().map(|rank| typed(key, rank)).collect())
            } else {
                let (lower, upper) = (random_bound(&mut random, null), random_bound(&mut random, null));
                expected.retain(|ranks| ranks[key] != null && (lower, upper).contains(&ranks[key]));
                KeyFilter::Range(lower.map(|rank| typed(key, rank)), upper.map(|rank| typed(key, rank)))
            };
            filter.conditions.push((key, condition));
        }
        let kept =
            all.iter().filter(|ranks| filter.keeps(&table.partition_values(&partition_of(ranks).values).unwrap()));
        assert_eq!(kept.copied().collect_vec(), expected, "{filter:?}");
        let found = catalog.partitions(&table, &filter).await.unwrap().into_iter().map(|found| found.values);
        let expected = expected.iter().map(|ranks| partition_of(ranks).values);
        assert_eq!(found.sorted().collect_vec(), expected.sorted().collect_vec(), "{filter:?}");
    }
}

fn random_bound(random: &mut StdRng, count: usize) -> Bound<usize> {
    let rank = random.random_range(0..count);
    *[Included(rank), Excluded(rank), Unbounded].choose(random).unwrap()
}

on_both_stores!(naming_one_partition_of_100_000_loads_no_other, random_filters_keep_what_comparing_the_values_would,);
