//! MSCK REPAIR TABLE: registers the `key=value` folders that one listing of the table's location shows.

use std::collections::HashSet;
use std::fmt::Display;

use indexmap::IndexMap;
use itertools::Itertools;
use owlake_base::{Result, Type};
use owlake_catalog::{
    DataSize, IfExists, Partition, PartitionFilter, PartitionValue, Table, is_hidden, partition_name,
    unescape_path_name,
};
use owlake_storage::{Location, StoredFile};
use owlake_syntax::ddl::{TableKind, TableName};

use super::Runner;
use super::partitions::projection_note;

impl Runner<'_> {
    pub(super) async fn repair(&self, name: &TableName) -> Result<Vec<String>> {
        let table = self.table_of_kind(name, TableKind::Table).await?;
        table.require_plain_files()?;
        let name = table.qualified_name();
        if table.partition_keys.is_empty() {
            return Ok(vec![format!("{name} is not partitioned, so there is nothing to repair.")]);
        }
        let root = Location::parse(&table.storage.location)?.folder();
        let files = self.scans.store().list(&root).await?;
        let registered = self.catalog.partitions(&table, &PartitionFilter::default()).await?;
        let survey = Survey::of(&table, &root, &files)?;
        let repair = Repair::of(survey.found, registered, &root, &files)?;

        let mut notes = vec![format!("Added {} to {name}.", count(repair.added.len(), "partition"))];
        if files.is_empty() {
            notes.push(format!("There are no files under {root}"));
        }
        let types = table.partition_keys.iter().map(|key| format!("<{}>", key.hive_type)).collect_vec();
        let outside = format!("outside folders named {}/", partition_name(&table.partition_keys, &types));
        notes.extend(note("Skipped", "file", &outside, &survey.stray_files));
        notes.extend(note("Kept", "registered partition", "with no files", &repair.emptied));
        notes.extend(note("Queries will read", "folder", "twice, as two partitions", &repair.shared));
        notes.extend(projection_note(&table));

        if !repair.added.is_empty() {
            self.catalog.add_partitions(&table, repair.added, IfExists::Skip).await?;
        }
        if !repair.resized.is_empty() {
            // Sizes are estimates, so one that loses a race with another change is let go.
            self.catalog.replace_partitions(&table, repair.resized).await?;
        }
        Ok(notes)
    }
}

/// How a listing differs from what is registered.
#[derive(Default)]
struct Repair {
    added: Vec<Partition>,
    resized: Vec<(Partition, Partition)>,
    /// Registered folders that hold no file.
    emptied: Vec<Location>,
    /// Added folders that are already registered under other values.
    shared: Vec<String>,
}

impl Repair {
    fn of(mut found: Found, registered: Vec<Partition>, root: &Location, files: &[StoredFile]) -> Result<Self> {
        let (mut repair, mut registered_folders) = (Self::default(), HashSet::new());
        for old in registered {
            let folder = Location::parse(&old.location)?.folder();
            registered_folders.insert(folder.to_string());
            match found.swap_remove(&old.values).filter(|listed| listed.location == folder.as_str()) {
                Some(listed) if listed.size == old.size => {}
                Some(listed) => repair.resized.push((old.clone(), Partition { size: listed.size, ..old })),
                None if folder.relative_to(root).is_some() && !holds_files(files, &folder) => {
                    repair.emptied.push(folder)
                }
                None => {}
            }
        }
        repair.added = found.into_values().collect();
        repair.shared = repair.added.iter().filter_map(|new| registered_folders.take(&new.location)).collect();
        Ok(repair)
    }
}

/// Partitions by their values.
type Found = IndexMap<Vec<String>, Partition>;

/// What a listing says of a table.
struct Survey<'a> {
    found: Found,
    /// Data files that belong to no partition found.
    stray_files: Vec<&'a Location>,
}

impl<'a> Survey<'a> {
    fn of(table: &Table, root: &Location, files: &'a [StoredFile]) -> Result<Self> {
        let key_types = table.partition_key_types()?;
        let mut survey = Self { found: IndexMap::new(), stray_files: Vec::new() };
        let split = |file| split_path(file, root, key_types.len());
        // Files are sorted, so those of a folder are together.
        for (folder, files) in &files.iter().chunk_by(|file| split(*file).0) {
            match values_of(folder, table, &key_types).filter(|values| !survey.found.contains_key(values)) {
                Some(values) => {
                    let sizes = files.filter(|file| is_data(file, split(*file).1)).map(|file| file.size).collect_vec();
                    let size = Some(DataSize { files: sizes.len() as u64, bytes: sizes.iter().sum() });
                    let location = root.join(folder).to_string();
                    survey.found.insert(values.clone(), Partition { values, location, size, ..Partition::default() });
                }
                None => {
                    let strays =
                        files.filter(|file| is_data(file, file.location.relative_to(root).unwrap_or_default()));
                    survey.stray_files.extend(strays.map(|file| &file.location));
                }
            }
        }
        Ok(survey)
    }
}

/// The first `depth` folders below `root`, which are empty if there are fewer, and the rest of the path.
fn split_path<'a>(file: &'a StoredFile, root: &Location, depth: usize) -> (&'a str, &'a str) {
    let path = file.location.relative_to(root).unwrap_or_default();
    path.split_at(path.match_indices('/').nth(depth - 1).map_or(0, |(slash, _)| slash + 1))
}

fn is_data(file: &StoredFile, relative_path: &str) -> bool {
    file.size > 0 && !is_hidden(relative_path)
}

/// Reads `day=2024-03-01/hour=10/`, if it has each key in order, with a value of its type.
fn values_of(folder: &str, table: &Table, key_types: &[Type]) -> Option<Vec<String>> {
    let mut segments = folder.split('/');
    let values = table.partition_keys.iter().zip(key_types).map(|(key, ty)| {
        let (name, value) = segments.next()?.split_once('=')?;
        let value = unescape_path_name(value);
        let fits = !value.is_empty() && PartitionValue::parse(&value, ty).is_some();
        (fits && unescape_path_name(name).to_lowercase() == key.name).then(|| value.into_owned())
    });
    values.collect()
}

fn holds_files(sorted_files: &[StoredFile], folder: &Location) -> bool {
    let first = sorted_files.get(sorted_files.partition_point(|file| file.location < *folder));
    first.is_some_and(|file| file.location.relative_to(folder).is_some())
}

fn note(verb: &str, noun: &str, detail: &str, places: &[impl Display]) -> Option<String> {
    places.first().map(|first| format!("{verb} {} {detail}, such as {first}", count(places.len(), noun)))
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
