//! What the catalog holds. The serialized form is the stored format: add members with defaults, and rename none.

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use owlake_base::{Column, Dialect, Result, Type, bail, error};
use serde::{Deserialize, Serialize};

use crate::{PartitionValue, hive_type_text, parse_hive_type};

/// Keys are case-sensitive and keep their order.
pub type Properties = IndexMap<String, String>;

/// Members that a client gave through Glue's API, that mean nothing to us, and that it expects back. Values are JSON.
pub type Extras = IndexMap<String, String>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Database {
    pub name: String,
    pub comment: Option<String>,
    pub location: Option<String>,
    pub parameters: Properties,
    pub created_at: DateTime<Utc>,
    pub extras: Extras,
}

/// An external table, or a view.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Table {
    pub database: String,
    pub name: String,
    pub storage: StorageDescriptor,
    /// These are not among the storage's columns.
    pub partition_keys: Vec<HiveColumn>,
    /// TBLPROPERTIES. As in Hive, the table's comment is the one named `comment`.
    pub parameters: Properties,
    pub view: Option<View>,
    /// The dialect that made it, which decides how its files or its query are read.
    pub dialect: Dialect,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    /// Counts the changes to its definition.
    pub version: u64,
    /// Only remembered, since every key is indexed anyway. Each name has its keys' names.
    pub partition_indexes: IndexMap<String, Vec<String>>,
    pub extras: Extras,
}

/// Where files are and how to read them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StorageDescriptor {
    pub columns: Vec<HiveColumn>,
    /// A folder, with or without its final slash: a URL or an absolute path. Empty for a view.
    pub location: String,
    /// This and the next two are Java class names; see [`crate::StoredAs`].
    pub input_format: String,
    pub output_format: String,
    pub serde: String,
    /// SERDEPROPERTIES, and ROW FORMAT DELIMITED's clauses under Hive's names, such as `field.delim`.
    pub serde_parameters: Properties,
    pub bucketing: Option<Bucketing>,
    pub extras: Extras,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HiveColumn {
    pub name: String,
    /// Such as `array<struct<id:int>>`. It stays text, since other tools register types that we can't read.
    pub hive_type: String,
    pub comment: Option<String>,
    pub extras: Extras,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bucketing {
    pub columns: Vec<String>,
    pub sorted_by: Vec<SortColumn>,
    pub bucket_count: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SortColumn {
    pub name: String,
    pub ascending: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct View {
    /// The query as it was written, in the table's dialect.
    pub sql: String,
    /// Where the query's unqualified names are looked up.
    pub database: String,
    /// The view's own names for the query's columns, by position, with the types that they had at creation.
    pub columns: Vec<Column>,
    /// Whether the names were listed after the view's own, or taken from the query.
    pub has_column_list: bool,
    #[serde(default)]
    pub materialization: Option<Materialization>,
}

/// What makes a view a materialized one. It stores no rows: the state that its query saves is kept longest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Materialization {
    /// Whether a refresh must fail rather than run in full.
    pub is_incremental: bool,
    /// The time that the last successful refresh saw.
    pub refreshed_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Partition {
    /// One for each key, unescaped and as spelt when registered (`03`). [`crate::PartitionValue::parse`] reads them.
    pub values: Vec<String>,
    /// A folder, with or without its final slash.
    pub location: String,
    /// Present only where it differs from the table's. Its own location is unused.
    pub storage: Option<Box<StorageDescriptor>>,
    pub parameters: Properties,
    /// As last listed by MSCK REPAIR TABLE: an estimate for planning, never a fact about the files.
    pub size: Option<DataSize>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct DataSize {
    pub files: u64,
    pub bytes: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PartitionTotals {
    pub partitions: u64,
    /// How many of them have a [`Partition::size`].
    pub sized_partitions: u64,
    /// The sum of those sizes.
    pub size: DataSize,
}

impl Table {
    /// A table that is in no catalog has no database.
    pub fn qualified_name(&self) -> String {
        if self.database.is_empty() { self.name.clone() } else { format!("{}.{}", self.database, self.name) }
    }

    /// A copy to make the next version of.
    pub fn revised(&self, now: DateTime<Utc>) -> Self {
        Self { updated_at: now, version: self.version + 1, ..self.clone() }
    }

    pub fn materialization(&self) -> Option<&Materialization> {
        self.view.as_ref()?.materialization.as_ref()
    }

    pub fn demands_incremental_refresh(&self) -> bool {
        self.materialization().is_some_and(|materialization| materialization.is_incremental)
    }

    /// Data columns, then partition keys: the order of `SELECT *`.
    pub fn columns(&self) -> impl Iterator<Item = &HiveColumn> {
        self.storage.columns.iter().chain(&self.partition_keys)
    }

    /// That of a data column. Hive's timestamps have milliseconds, and Spectrum's microseconds.
    pub fn type_of(&self, column: &HiveColumn) -> Result<Type> {
        Ok(match column.ty()? {
            Type::Timestamp(_) if self.dialect == Dialect::Redshift => Type::Timestamp(6),
            ty => ty,
        })
    }

    pub fn partition_key_types(&self) -> Result<Vec<Type>> {
        self.partition_keys.iter().map(HiveColumn::ty).collect()
    }

    /// Reads a partition's values as their keys' types.
    pub fn partition_values(&self, values: &[String]) -> Result<Vec<PartitionValue>> {
        let keys = &self.partition_keys;
        if values.len() != keys.len() || keys.is_empty() {
            let name = self.qualified_name();
            bail!(InvalidPartitionValue, "'{name}' has {} partition keys, not {}", keys.len(), values.len());
        }
        keys.iter().zip(values).map(|(key, text)| key.partition_value(text)).collect()
    }

    /// Whether partitions are computed from the table's properties, and the registered ones ignored.
    pub fn has_projection(&self) -> bool {
        let is_enabled = self.parameters.get("projection.enabled").is_some_and(|it| it.eq_ignore_ascii_case("true"));
        is_enabled && self.dialect != Dialect::Redshift
    }
}

impl StorageDescriptor {
    /// A partition's own, unless its table's reads the files in the same way.
    pub fn unless_read_like(self, table: &Self) -> Option<Box<Self>> {
        fn column(it: &HiveColumn) -> (&str, &str) {
            (&it.name, &it.hive_type)
        }
        let has_same_columns =
            self.columns.is_empty() || self.columns.iter().map(column).eq(table.columns.iter().map(column));
        let is_alike = has_same_columns && self.is_written_like(table) && self.bucketing == table.bucketing;
        (!is_alike).then(|| Box::new(self))
    }

    /// Whether a file that was written for one is read rightly by the other.
    pub fn is_written_like(&self, other: &Self) -> bool {
        // Hive gives every table this property, and means nothing by its default.
        let settings = |storage: &Self| {
            let mut settings = storage.serde_parameters.clone();
            settings.retain(|name, value| name != "serialization.format" || value != "1");
            settings
        };
        self.serde == other.serde && self.input_format == other.input_format && settings(self) == settings(other)
    }
}

impl HiveColumn {
    pub fn ty(&self) -> Result<Type> {
        parse_hive_type(&self.hive_type)
            .map_err(|cause| error!(HiveInvalidMetadata, "Column '{}' can't be read: {}", self.name, cause.message))
    }

    /// Reads `text` as a value of this partition key.
    pub fn partition_value(&self, text: &str) -> Result<PartitionValue> {
        PartitionValue::parse(text, &self.ty()?).ok_or_else(|| {
            error!(
                InvalidPartitionValue,
                "'{text}' is not a valid {} for partition key '{}'", self.hive_type, self.name
            )
        })
    }
}

impl From<&Column> for HiveColumn {
    fn from(column: &Column) -> Self {
        Self { name: column.name.clone(), hive_type: hive_type_text(&column.ty), ..Self::default() }
    }
}
