use std::ops::{Bound, RangeBounds};

use crate::PartitionValue;

/// Conditions on partition keys, all of which must hold. The default has none, and keeps every partition.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PartitionFilter {
    /// Each with its key's position among the table's partition keys. A key may come several times.
    pub conditions: Vec<(usize, KeyFilter)>,
}

/// Values must be of the variant that [`PartitionValue::parse`] gives for the key's type.
#[derive(Debug, Clone, PartialEq)]
pub enum KeyFilter {
    /// Equality or an IN list, of any length. [`PartitionValue::Null`] here means IS NULL.
    In(Vec<PartitionValue>),
    /// From the lower bound to the upper. NULL is in no range.
    Range(Bound<PartitionValue>, Bound<PartitionValue>),
}

impl PartitionFilter {
    /// Takes one value for each key.
    pub fn keeps(&self, values: &[PartitionValue]) -> bool {
        self.conditions.iter().all(|(key, filter)| values.get(*key).is_some_and(|value| filter.keeps(value)))
    }
}

impl KeyFilter {
    fn keeps(&self, value: &PartitionValue) -> bool {
        match self {
            Self::In(values) => values.contains(value),
            Self::Range(lower, upper) => {
                *value != PartitionValue::Null && (lower.as_ref(), upper.as_ref()).contains(value)
            }
        }
    }
}
