//! What a DDL or utility statement says. Names are in lower case, and strings are unescaped.

use owlake_base::Position;

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    CreateDatabase(CreateDatabase),
    SetDatabaseProperties { name: Name, properties: Properties },
    DropDatabase { name: Name, if_exists: bool, cascade: bool },
    Use(Name),
    CreateTable(Box<CreateTable>),
    AlterTable { table: TableName, change: TableChange },
    RepairTable(TableName),
    Crawl { location: String, table: Option<TableName> },
    CreateView(CreateView),
    RenameView { view: TableName, new_name: TableName },
    Drop { kind: TableKind, table: TableName, if_exists: bool },
    RefreshView(TableName),
    CreateReport(CreateReport),
    RefreshReport(TableName),
    DropReport { report: TableName, if_exists: bool },
    Show(Show),
}

pub type Properties = Vec<(String, String)>;

#[derive(Debug, Clone, PartialEq)]
pub struct Name {
    pub text: String,
    pub position: Position,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TableName {
    pub database: Option<String>,
    pub name: String,
    pub position: Position,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum TableKind {
    Table,
    View,
    #[strum(serialize = "materialized view")]
    MaterializedView,
}

/// What a CREATE does when its name is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnConflict {
    Fail,
    Replace,
    Skip,
}

#[derive(Debug, Clone, PartialEq)]
pub struct CreateDatabase {
    pub name: Name,
    pub if_not_exists: bool,
    pub comment: Option<String>,
    pub location: Option<String>,
    pub properties: Properties,
}

#[derive(Debug, Clone, PartialEq)]
pub struct CreateTable {
    pub table: TableName,
    pub if_not_exists: bool,
    pub columns: Vec<ColumnDefinition>,
    pub comment: Option<String>,
    pub partition_keys: Vec<ColumnDefinition>,
    pub clustering: Option<Clustering>,
    pub serde: Option<String>,
    /// SERDEPROPERTIES, and ROW FORMAT DELIMITED's clauses under Hive's names.
    pub serde_properties: Properties,
    pub file_format: Option<FileFormat>,
    pub location: String,
    pub properties: Properties,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ColumnDefinition {
    pub name: Name,
    /// With balanced brackets and without comments, but otherwise unchecked: the catalog reads Hive's types.
    pub hive_type: String,
    pub type_position: Position,
    pub comment: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Clustering {
    pub columns: Vec<Name>,
    /// Each with whether it ascends.
    pub sorted_by: Vec<(Name, bool)>,
    pub bucket_count: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub enum FileFormat {
    Named(Name),
    Classes { input: String, output: String },
}

#[derive(Debug, Clone, PartialEq)]
pub struct CreateView {
    pub view: TableName,
    pub kind: ViewKind,
    pub on_conflict: OnConflict,
    /// Empty when the query names the columns.
    pub column_names: Vec<Name>,
    pub comment: Option<String>,
    /// The query as written. It is in the queries' syntax, so [`crate::parse_query`] reads it.
    pub sql: String,
    pub sql_start: Position,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ViewKind {
    Plain,
    Materialized { is_incremental: bool },
}

#[derive(Debug, Clone, PartialEq)]
pub struct CreateReport {
    pub report: TableName,
    pub on_conflict: OnConflict,
    pub views: Vec<TableName>,
    pub destination: String,
    pub destination_position: Position,
    pub interval_seconds: Option<u64>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum TableChange {
    AddPartitions { if_not_exists: bool, partitions: Vec<(PartitionSpec, Option<String>)> },
    DropPartitions { if_exists: bool, partitions: Vec<PartitionSpec> },
    RenamePartition { from: PartitionSpec, to: PartitionSpec },
    SetPartitionLocation { partition: PartitionSpec, location: String },
    Definition(DefinitionChange),
}

/// A change to the table itself, and to none of its partitions.
#[derive(Debug, Clone, PartialEq)]
pub enum DefinitionChange {
    Rename(TableName),
    SetLocation(String),
    /// With the SerDe, if that is not the format's usual one.
    SetFileFormat {
        format: Name,
        serde: Option<String>,
    },
    SetProperties(Properties),
    UnsetProperties {
        if_exists: bool,
        keys: Vec<String>,
    },
    AddColumns(Vec<ColumnDefinition>),
    ReplaceColumns(Vec<ColumnDefinition>),
    ChangeColumn {
        old_name: Name,
        column: ColumnDefinition,
        place: Option<ColumnPlace>,
    },
    RenameColumn {
        old_name: Name,
        new_name: Name,
    },
    DropColumn(Name),
}

#[derive(Debug, Clone, PartialEq)]
pub enum ColumnPlace {
    First,
    After(Name),
}

/// `PARTITION (day = '2024-03-01', hour = 3)`.
#[derive(Debug, Clone, PartialEq)]
pub struct PartitionSpec {
    pub conditions: Vec<KeyCondition>,
    pub position: Position,
}

#[derive(Debug, Clone, PartialEq)]
pub struct KeyCondition {
    pub key: Name,
    pub comparison: KeyComparison,
    pub value: String,
}

/// Only DROP PARTITION takes any but the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyComparison {
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// The SHOW and DESCRIBE statements.
#[derive(Debug, Clone, PartialEq)]
pub enum Show {
    Databases {
        pattern: Option<String>,
    },
    Tables {
        database: Option<Name>,
        pattern: Option<String>,
    },
    Views {
        database: Option<Name>,
        pattern: Option<String>,
    },
    MaterializedViews {
        database: Option<Name>,
        pattern: Option<String>,
    },
    Reports {
        database: Option<Name>,
        pattern: Option<String>,
    },
    Functions {
        pattern: Option<String>,
    },
    Columns(TableName),
    Partitions {
        table: TableName,
        partition: Option<PartitionSpec>,
    },
    Properties {
        table: TableName,
        key: Option<String>,
    },
    Create {
        kind: TableKind,
        table: TableName,
    },
    CreateReport(TableName),
    DescribeDatabase(Name),
    /// `detailed` is EXTENDED or FORMATTED.
    Describe {
        table: TableName,
        detailed: bool,
        partition: Option<PartitionSpec>,
        column: Option<Name>,
    },
}
