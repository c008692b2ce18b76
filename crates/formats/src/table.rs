//! A catalog table as DataFusion sees it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion_catalog::{Session, TableProvider};
use datafusion_expr::expr_rewriter::unnormalize_col;
use datafusion_expr::utils::split_conjunction_owned;
use datafusion_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion_physical_plan::ExecutionPlan;
use itertools::Itertools;
use owlake_base::{Column, Result, Type, bail};
use owlake_catalog::{HiveColumn, Table};
use owlake_storage::{Location, Store, StoredFile};
use serde::{Deserialize, Serialize};

use crate::ScanContext;
use crate::estimate::{TableEstimate, estimate};
use crate::infer::Inferred;
use crate::partitions::{PartitionSet, ScanPartition, select_partitions};
use crate::scan::{ScanDescription, ScanExec};
use crate::subfields::{Selection, Subfields, field_of};

/// A table of files. Its columns are the files', the partition keys, the hidden ones, and any fields added to them.
#[derive(Debug, Clone)]
pub struct LakeTable {
    pub(crate) table: Arc<Table>,
    pub(crate) folder: Location,
    pub(crate) scans: Arc<ScanContext>,
    /// Present for a table that is in no catalog, or is held to one listing.
    pub(crate) own_partitions: Option<PartitionSet>,
    columns: Arc<[TableColumn]>,
    schema: SchemaRef,
    /// For the columns that are fields, or are read in part.
    pub(crate) selections: BTreeMap<usize, Selection>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableColumn {
    pub name: String,
    pub ty: Type,
    /// Left out of `SELECT *`.
    pub hidden: bool,
}

impl TableColumn {
    pub fn is_nested(&self) -> bool {
        matches!(self.ty, Type::Row(_) | Type::Array(_) | Type::Map(..))
    }
}

/// Where a column's values come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Data,
    /// With its position among the keys.
    PartitionKey(usize),
    Hidden(HiddenColumn),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum HiddenColumn {
    Path,
    FileSize,
    FileModifiedTime,
}

const HIDDEN_COLUMNS: [(HiddenColumn, &str, Type); 3] = [
    (HiddenColumn::Path, "$path", Type::VARCHAR),
    (HiddenColumn::FileSize, "$file_size", Type::BigInt),
    (HiddenColumn::FileModifiedTime, "$file_modified_time", Type::TimestampWithZone(3)),
];

/// The earliest point at which a condition can be decided.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Partition,
    File,
    /// In the reader, since it needs only the file's own columns.
    Read,
    /// After the partition's and the file's values have joined the rows.
    Output,
}

impl LakeTable {
    pub fn new(table: impl Into<Arc<Table>>, scans: Arc<ScanContext>) -> Result<Self> {
        let table = table.into();
        table.require_plain_files()?;
        let visible = |column: &HiveColumn, ty| TableColumn { name: column.name.clone(), ty, hidden: false };
        let data = table.storage.columns.iter().map(|column| Ok(visible(column, table.type_of(column)?)));
        let keys = table.partition_keys.iter().map(|key| Ok(visible(key, key.ty()?)));
        let columns = data.chain(keys).collect::<Result<_>>()?;
        Self::with_types(table, columns, scans)
    }

    /// Reads just these Parquet files, with the columns in these very types.
    pub fn of_files(
        mut table: Table,
        columns: Vec<TableColumn>,
        files: Vec<StoredFile>,
        scans: Arc<ScanContext>,
    ) -> Result<Self> {
        let declared =
            |column: &TableColumn| HiveColumn::from(&Column { name: column.name.clone(), ty: column.ty.clone() });
        table.storage.columns = columns.iter().map(declared).collect();
        let table = Self::with_types(Arc::new(table), columns, scans)?;
        let (table_files, bytes) = (files.len() as u64, files.iter().map(|file| file.size).sum());
        let whole = ScanPartition::at(table.folder.clone());
        let whole = ScanPartition { files: Some(table_files), bytes: Some(bytes), listed: Some(files), ..whole };
        let selected = Vec::from_iter((table_files > 0).then(|| Arc::new(whole)));
        Ok(Self {
            own_partitions: Some(PartitionSet { selected, table_partitions: 1, table_files, is_uncounted: false }),
            ..table
        })
    }

    fn with_types(table: Arc<Table>, columns: Vec<TableColumn>, scans: Arc<ScanContext>) -> Result<Self> {
        let hidden = HIDDEN_COLUMNS.map(|(_, name, ty)| TableColumn { name: name.to_owned(), ty, hidden: true });
        let columns: Arc<[TableColumn]> = columns.into_iter().chain(hidden).collect();
        if let Some(name) = columns.iter().map(|column| &column.name).duplicates().next() {
            bail!(HiveInvalidMetadata, "Table '{}' has two columns named '{name}'", table.qualified_name());
        }
        Ok(Self {
            folder: Location::parse(&table.storage.location)?.folder(),
            table,
            scans,
            own_partitions: None,
            schema: arrow_schema(&columns),
            columns,
            selections: BTreeMap::new(),
        })
    }

    /// Reads the very files that the table was inferred from. `name` is for plans and messages.
    pub fn inferred(inferred: Inferred, name: &str, scans: Arc<ScanContext>) -> Result<Self> {
        let table_files = inferred.partitions.iter().filter_map(|partition| partition.files).sum();
        let selected = inferred.partitions.into_iter().map(Arc::new).collect_vec();
        let own_partitions =
            Some(PartitionSet { table_partitions: selected.len() as u64, table_files, selected, is_uncounted: false });
        Ok(Self { own_partitions, ..Self::new(Table { name: name.to_owned(), ..inferred.table }, scans)? })
    }

    /// Adds a column for each field, which is given by a column of rows and its position at each level.
    pub fn with_fields(&self, fields: Vec<(usize, Vec<usize>)>) -> Self {
        let (mut columns, mut selections) = (self.columns.to_vec(), self.selections.clone());
        for (column, path) in fields {
            let (mut name, mut ty) = (self.columns[column].name.clone(), &self.columns[column].ty);
            for position in &path {
                let (field, field_type) = field_of(ty, *position).unwrap_or(("", ty));
                (name, ty) = (format!("{name}.{field}"), field_type);
            }
            // Conditions find columns by name, and a column's own name may have a dot in it.
            while columns.iter().any(|other| other.name == name) {
                name.push('\'');
            }
            selections.insert(columns.len(), Selection { column, path, used: Subfields::All });
            columns.push(TableColumn { name, ty: ty.clone(), hidden: true });
        }
        self.with_columns(columns, selections)
    }

    pub(crate) fn with_columns(&self, columns: Vec<TableColumn>, selections: BTreeMap<usize, Selection>) -> Self {
        Self { schema: arrow_schema(&columns), columns: columns.into(), selections, ..self.clone() }
    }

    /// Lets scans leave the other parts of these columns NULL.
    pub fn reading_only(&self, parts: Vec<(usize, Subfields)>) -> Self {
        let mut table = self.clone();
        let nested = parts.into_iter().filter(|(column, _)| self.columns[*column].is_nested());
        table.selections.extend(nested.map(|(column, used)| (column, Selection { used, ..self.selection(column) })));
        table
    }

    /// What is read of the columns that are read in part.
    pub fn subfield_paths(&self) -> Vec<String> {
        let partial = self.selections.iter().filter(|(_, selection)| selection.used != Subfields::All);
        partial.flat_map(|(column, it)| it.used.paths(&self.columns[*column].name, &self.columns[*column].ty)).collect()
    }

    pub(crate) fn selection(&self, column: usize) -> Selection {
        self.selections.get(&column).cloned().unwrap_or(Selection { column, path: Vec::new(), used: Subfields::All })
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The query's clock.
    pub fn now(&self) -> DateTime<Utc> {
        self.scans.now
    }

    pub fn store(&self) -> &Store {
        self.scans.store()
    }

    /// In the schema's order.
    pub fn columns(&self) -> &[TableColumn] {
        &self.columns
    }

    pub fn is_columnar(&self) -> bool {
        crate::reader::Format::of(&self.table.storage).is_ok_and(crate::reader::Format::is_columnar)
    }

    pub fn is_partition_key(&self, column: usize) -> bool {
        self.key_columns().contains(&column)
    }

    /// Whether the column's values come from inside the files, and not from their paths or partitions.
    pub fn is_data(&self, column: usize) -> bool {
        self.origin(column) == Origin::Data
    }

    /// The size of what survives the filters' conditions on partition keys; their other conditions are ignored.
    /// It takes a few requests, whose replies the scan reuses.
    pub async fn estimate(&self, filters: &[Expr]) -> Result<TableEstimate> {
        estimate(self, select_partitions(self, &conditions_of(filters)).await?).await
    }

    pub(crate) fn data_columns(&self) -> Range<usize> {
        0..self.table.storage.columns.len()
    }

    /// The data columns, and then the fields that were added.
    pub(crate) fn readable_columns(&self) -> Vec<usize> {
        (0..self.columns.len()).filter(|column| self.is_data(*column)).collect()
    }

    pub(crate) fn key_columns(&self) -> Range<usize> {
        self.data_columns().end..self.data_columns().end + self.table.partition_keys.len()
    }

    pub(crate) fn origin(&self, column: usize) -> Origin {
        let keys = self.key_columns();
        match column {
            _ if column < keys.start => Origin::Data,
            _ if column < keys.end => Origin::PartitionKey(column - keys.start),
            _ => HIDDEN_COLUMNS.get(column - keys.end).map_or(Origin::Data, |hidden| Origin::Hidden(hidden.0)),
        }
    }

    pub(crate) fn schema_of(&self, columns: impl IntoIterator<Item = usize>) -> SchemaRef {
        Arc::new(Schema::new(columns.into_iter().map(|column| self.schema.fields()[column].clone()).collect_vec()))
    }

    pub(crate) fn column_named(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// In the table's order.
    pub(crate) fn columns_in<'a>(&self, conditions: impl IntoIterator<Item = &'a Expr>) -> Vec<usize> {
        let references = conditions.into_iter().flat_map(Expr::column_refs);
        references.filter_map(|column| self.column_named(&column.name)).sorted().dedup().collect()
    }

    pub(crate) fn stage_of(&self, columns: &[usize]) -> Stage {
        let all = |test: fn(Origin) -> bool| columns.iter().all(|column| test(self.origin(*column)));
        match () {
            () if all(|origin| matches!(origin, Origin::PartitionKey(_))) => Stage::Partition,
            () if all(|origin| origin != Origin::Data) => Stage::File,
            () if all(|origin| origin == Origin::Data) => Stage::Read,
            () => Stage::Output,
        }
    }

    pub(crate) fn conditions_at<'a>(&self, stage: Stage, conditions: &'a [Expr]) -> Vec<&'a Expr> {
        conditions.iter().filter(|condition| self.stage_of(&self.columns_in([*condition])) == stage).collect()
    }
}

fn arrow_schema(columns: &[TableColumn]) -> SchemaRef {
    Arc::new(Schema::new(columns.iter().map(|column| Field::new(&column.name, column.ty.arrow(), true)).collect_vec()))
}

#[async_trait]
impl TableProvider for LakeTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion_common::Result<Vec<TableProviderFilterPushDown>> {
        // A volatile condition must be drawn for each row, not once for a partition.
        let support = |filter: &&Expr| match filter.is_volatile() {
            true => TableProviderFilterPushDown::Unsupported,
            false => TableProviderFilterPushDown::Exact,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion_common::Result<Arc<dyn ExecutionPlan>> {
        let conditions = conditions_of(filters);
        let description = ScanDescription {
            partitions: select_partitions(self, &conditions).await?,
            projection: projection.cloned().unwrap_or_else(|| (0..self.columns.len()).collect()),
            limit,
            streams: session.config().target_partitions(),
        };
        self.scans.update_plan(&self.folder, |plan| plan.scans += 1);
        Ok(Arc::new(ScanExec::new(self.clone(), description, conditions)))
    }
}

pub(crate) fn conditions_of(filters: &[Expr]) -> Vec<Expr> {
    filters.iter().cloned().map(unnormalize_col).flat_map(split_conjunction_owned).collect()
}
