//! Works out a table from its files: format, compression, columns and partitions.
//!
//! Every file is listed, but only the start or footer of a few is read. The table that comes out is strict: a
//! value past the sample that does not fit its column fails the query, where Athena's tables would give NULL.

mod cells;
mod csv;
mod json;
mod layout;
mod merge;
mod sample;
pub(crate) mod self_describing;

use std::sync::Arc;

use futures::future::try_join_all;
use itertools::Itertools;
use owlake_base::{Column, Result, Type, bail, error};
use owlake_catalog::{HiveColumn, StorageDescriptor, Table};
use owlake_storage::Location;

pub use merge::merge_columns;

use self::layout::Layout;
use self::sample::{Content, Sample};
use crate::ScanContext;
use crate::partitions::ScanPartition;

/// A table that is in no catalog, with the files that it was inferred from.
pub struct Inferred {
    /// It has no name yet.
    pub table: Table,
    /// Whether the location named one file, which no table in a catalog can.
    pub is_single_file: bool,
    pub(crate) partitions: Vec<ScanPartition>,
}

/// What a format's own rules make of the sample.
struct Shape {
    storage: StorageDescriptor,
    properties: Vec<(&'static str, String)>,
    columns: Vec<Column>,
}

/// What it had to assume, or could not settle, goes among the query's warnings.
pub async fn infer(location: &str, scans: &Arc<ScanContext>) -> Result<Inferred> {
    let layout = Layout::survey(Location::parse(location)?, scans).await?;
    let samples = try_join_all(sample::choose(&layout).into_iter().map(|file| Sample::read(file, scans))).await?;
    let Shape { storage, mut properties, columns } = shape_of(&samples, &layout.folder, scans)?;
    properties.extend(sample::unnamed_compression(&samples)?.map(|codec| ("compression_type", codec.to_string())));

    // A format that finds columns by name can leave out those that repeat a partition key.
    let is_key = |column: &Column| layout.keys.iter().any(|key| key.name == column.name);
    let is_positional = storage.serde == csv::SERDE;
    let columns = columns.into_iter().filter_map(|column| match (is_key(&column), is_positional) {
        (true, true) => Some(Column { name: format!("{}_in_file", column.name), ..column }),
        (true, false) => None,
        (false, _) => Some(column),
    });
    let columns = columns.map(|column| HiveColumn::from(&Column { ty: settled(column.ty), ..column })).collect_vec();
    if columns.is_empty() {
        bail!(HiveBadData, "No columns were found in {location}");
    }
    let table = Table {
        storage: StorageDescriptor { columns, location: layout.folder.to_string(), ..storage },
        partition_keys: layout.keys.iter().map(HiveColumn::from).collect(),
        parameters: properties.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
        ..Table::default()
    };
    Ok(Inferred { table, is_single_file: layout.is_single_file, partitions: layout.partitions })
}

fn shape_of(samples: &[Sample], folder: &Location, scans: &ScanContext) -> Result<Shape> {
    let samples = samples.iter().filter(|sample| !sample.is_blank()).collect_vec();
    let Some(first) = samples.first() else { bail!(HiveBadData, "The files in {folder} hold nothing but white space") };
    if let Some(other) = samples.iter().find(|other| other.format_name() != first.format_name()) {
        let [first, other] = [first, other].map(|sample| format!("{} is {}", sample.location, sample.format_name()));
        return Err(error!(HiveBadData, "The files are of different formats: {first}, and {other}")
            .with_hint("Name one file, or a folder that holds one table.".to_owned()));
    }
    match &first.content {
        Content::Schema { format, .. } => self_describing::shape(*format, &samples),
        Content::Text { .. } if first.is_json() => json::shape(&samples),
        Content::Text { .. } => csv::shape(&samples, scans),
    }
}

/// Where the sample held only NULLs or empty objects, text can take whatever comes.
fn settled(ty: Type) -> Type {
    match ty {
        Type::Unknown => Type::VARCHAR,
        Type::Array(element) => Type::array(settled(*element)),
        Type::Map(key, value) => Type::map(*key, settled(*value)),
        Type::Row(fields) if fields.is_empty() => Type::VARCHAR,
        Type::Row(mut fields) => {
            fields.iter_mut().for_each(|field| field.ty = settled(field.ty.clone()));
            Type::Row(fields)
        }
        other => other,
    }
}

/// Makes the readers of text report any value that does not fit.
fn strictness() -> (&'static str, String) {
    ("use.null.for.invalid.data", "false".to_owned())
}
