//! Partition filters in the SQL of GetPartitions. An expression may keep too many partitions, and never too few.

use std::ops::Bound::{self, Excluded, Included, Unbounded};

use chrono::NaiveDate;
use itertools::Itertools;
use owlake_catalog::{HiveColumn, KeyFilter, PartitionFilter, PartitionValue};

const MAX_LENGTH: usize = 2048;
const AND: &str = " AND ";
/// Glue refuses a condition on a key of most other types.
const KEY_TYPES: [&str; 6] = ["string", "date", "tinyint", "smallint", "int", "bigint"];

pub fn of(keys: &[HiveColumn], filter: &PartitionFilter) -> Option<String> {
    let mut parts = Vec::new();
    let mut room = MAX_LENGTH;
    for (key, condition) in filter.conditions.iter().filter_map(|(key, it)| Some((keys.get(*key)?, it))) {
        let is_plain = key.name.starts_with(|first: char| first.is_ascii_alphabetic())
            && key.name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        if !is_plain || !KEY_TYPES.contains(&key.hive_type.to_lowercase().as_str()) {
            continue;
        }
        let spellings = match condition {
            KeyFilter::In(values) => [one_of(&key.name, values), span_of(&key.name, values)],
            KeyFilter::Range(lower, upper) => [range(&key.name, lower.as_ref(), upper.as_ref()), None],
        };
        if let Some(part) = spellings.into_iter().flatten().find(|part| part.len() + AND.len() <= room) {
            room -= part.len() + AND.len();
            parts.push(part);
        }
    }
    (!parts.is_empty()).then(|| parts.join(AND))
}

fn one_of(key: &str, values: &[PartitionValue]) -> Option<String> {
    match values.iter().map(literal).collect::<Option<Vec<_>>>()?.as_slice() {
        [] => None,
        [only] => Some(format!("{key} = {only}")),
        all => Some(format!("{key} IN ({})", all.join(", "))),
    }
}

/// For a list that is too long.
fn span_of(key: &str, values: &[PartitionValue]) -> Option<String> {
    let (least, most) = values.iter().minmax().into_option().filter(|_| values.iter().all(sorts_alike_anywhere))?;
    range(key, Included(least), Included(most))
}

fn range(key: &str, lower: Bound<&PartitionValue>, upper: Bound<&PartitionValue>) -> Option<String> {
    let side = |(bound, operator)| {
        let (value, or_equal) = match bound {
            Included(value) => (value, "="),
            Excluded(value) => (value, ""),
            Unbounded => return None,
        };
        Some(format!("{key} {operator}{or_equal} {}", literal(value).filter(|_| sorts_alike_anywhere(value))?))
    };
    Some([(lower, ">"), (upper, "<")].into_iter().filter_map(side).join(AND)).filter(|text| !text.is_empty())
}

/// Glue does not say how it orders letters, so only text such as dates and numbers is compared there.
fn sorts_alike_anywhere(value: &PartitionValue) -> bool {
    match value {
        PartitionValue::Text(text) => text.bytes().all(|byte| byte.is_ascii_digit() || b"-/: ".contains(&byte)),
        other => literal(other).is_some(),
    }
}

fn literal(value: &PartitionValue) -> Option<String> {
    match value {
        PartitionValue::Integer(number) => Some(number.to_string()),
        PartitionValue::Date(days) => {
            NaiveDate::from_epoch_days(*days).map(|date| format!("'{date}'")).filter(|it| it.len() == 12)
        }
        PartitionValue::Text(text) if !text.contains(|it: char| "'\"\\".contains(it) || it.is_control()) => {
            Some(format!("'{text}'"))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use PartitionValue::{Date, Integer, Null, Text};

    use super::*;

    #[test]
    fn says_only_what_glue_is_sure_to_agree_with() {
        let key =
            |(name, ty): (&str, &str)| HiveColumn { name: name.into(), hive_type: ty.into(), ..Default::default() };
        let keys = [("n", "int"), ("s", "string"), ("d", "date"), ("c", "char(2)"), ("a b", "int")].map(key);
        let text = |text: &str| Text(text.into());
        for (position, condition, expected) in [
            (0, KeyFilter::In(vec![Integer(3), Integer(-1)]), Some("n IN (3, -1)")),
            (0, KeyFilter::In((0..1000).map(Integer).collect()), Some("n >= 0 AND n <= 999")),
            (0, KeyFilter::In(vec![Integer(3), Null]), None),
            (1, KeyFilter::In(vec![text("eu")]), Some("s = 'eu'")),
            (1, KeyFilter::In(vec![text("x' OR 'y")]), None),
            (1, KeyFilter::Range(Excluded(text("2024-01")), Included(text("z"))), Some("s > '2024-01'")),
            (2, KeyFilter::Range(Unbounded, Excluded(Date(1))), Some("d < '1970-01-02'")),
            (3, KeyFilter::In(vec![text("eu")]), None),
            (4, KeyFilter::In(vec![Integer(1)]), None),
        ] {
            assert_eq!(of(&keys, &PartitionFilter { conditions: vec![(position, condition)] }).as_deref(), expected);
        }
    }
}
