//! A location's data files, and the `key=value` folders that they are in.

use std::path::Path;

use chrono::NaiveDate;
use itertools::Itertools;
use owlake_base::{Column, Result, Type, bail, error};
use owlake_catalog::{NULL_PARTITION, is_hidden, unescape_path_name};
use owlake_storage::{ListRequest, Location, StoredFile};

use crate::ScanContext;
use crate::partitions::ScanPartition;

const HUDI_LOG: &str = ".hoodie/";

pub(super) struct Layout {
    pub folder: Location,
    pub is_single_file: bool,
    pub keys: Vec<Column>,
    /// Sorted by folder, each with its files.
    pub partitions: Vec<ScanPartition>,
}

impl Layout {
    pub async fn survey(location: Location, scans: &ScanContext) -> Result<Self> {
        if let Some((folder, file)) = single_file(&location, scans).await? {
            let partitions = vec![partition(folder.clone(), Vec::new(), vec![file])];
            return Ok(Self { folder, is_single_file: true, keys: Vec::new(), partitions });
        }
        let folder = location.folder();
        let mut files = scans.store().list(&folder).await?;
        // A listing on disk leaves out names that start with a dot.
        let unlisted =
            (folder.bucket().is_none() && Path::new(folder.as_str()).join(HUDI_LOG).is_dir()).then_some(HUDI_LOG);
        if let Some(format) = files.iter().map(|file| relative(file, &folder)).chain(unlisted).find_map(table_format) {
            bail!(NotSupported, "{folder} holds {format} table, whose files are not simply its rows");
        }
        files.retain(|file| file.size > 0 && !is_hidden(relative(file, &folder)));
        let Some(first) = files.first() else {
            let hint =
                location.as_str().contains('*').then(|| "Name a file or a folder: * is not expanded.".to_owned());
            return Err(error!(HiveFileNotFound, "There are no data files at {location}").with_hint(hint));
        };
        let names_of = |file| {
            pairs(relative(file, &folder)).map(|(name, _)| unescape_path_name(name).to_lowercase()).collect_vec()
        };
        let names = names_of(first);
        if let Some(other) = files.iter().find(|file| names_of(file) != names) {
            bail!(
                HiveBadData,
                "{} and {} are not in folders of the same partition keys",
                first.location,
                other.location
            );
        }
        if let Some(name) = names.iter().duplicates().next() {
            bail!(HiveBadData, "The folders of {} name the partition key '{name}' twice", first.location);
        }

        let folder_of = |file: &StoredFile| {
            folder.join(&relative(file, &folder).split_inclusive('/').take(names.len()).collect::<String>())
        };
        let mut partitions = Vec::new();
        for (own_folder, files) in &files.into_iter().chunk_by(folder_of) {
            let values = pairs(own_folder.relative_to(&folder).unwrap_or_default());
            let values = values.map(|(_, value)| unescape_path_name(value).into_owned()).collect();
            partitions.push(partition(own_folder, values, files.collect()));
        }
        let keys = names.into_iter().enumerate().map(|(position, name)| Column {
            name,
            ty: key_type(partitions.iter().map(|partition| partition.values[position].as_str())),
        });
        Ok(Self { keys: keys.collect(), folder, is_single_file: false, partitions })
    }

    pub fn files(&self) -> impl Iterator<Item = &StoredFile> {
        self.partitions.iter().flat_map(|partition| partition.listed.iter().flatten())
    }
}

/// The file that the location names exactly, and its folder.
async fn single_file(location: &Location, scans: &ScanContext) -> Result<Option<(Location, StoredFile)>> {
    let text = location.as_str();
    if text.ends_with('/') || location.bucket().is_none() && !Path::new(text).is_file() {
        return Ok(None);
    }
    let folder = Location::parse(&text[..text.rfind('/').map_or(0, |slash| slash + 1)])?;
    let page =
        scans.store().list_page(ListRequest { prefix: location.clone(), after: folder.clone(), max_files: 1 }).await?;
    match page.files.into_iter().find(|file| file.location == *location) {
        Some(file) if file.size == 0 => bail!(HiveBadData, "{location} is empty"),
        found => Ok(found.map(|file| (folder, file))),
    }
}

fn partition(folder: Location, values: Vec<String>, files: Vec<StoredFile>) -> ScanPartition {
    let bytes = files.iter().map(|file| file.size).sum();
    ScanPartition {
        values,
        files: Some(files.len() as u64),
        bytes: Some(bytes),
        listed: Some(files),
        ..ScanPartition::at(folder)
    }
}

fn relative<'a>(file: &'a StoredFile, folder: &Location) -> &'a str {
    file.location.relative_to(folder).unwrap_or_default()
}

/// The `key=value` folders that a path starts with.
fn pairs(path: &str) -> impl Iterator<Item = (&str, &str)> {
    let pair = |folder| str::strip_suffix(folder, '/')?.split_once('=').filter(|(name, _)| !name.is_empty());
    path.split_inclusive('/').map_while(pair)
}

/// `month=03` is a number, but `zip=01234` would lose its zero as one.
fn key_type<'a>(values: impl Iterator<Item = &'a str>) -> Type {
    let values = values.filter(|value| *value != NULL_PARTITION).collect_vec();
    let is_number =
        |value: &&str| value.parse::<i64>().is_ok_and(|number| value.len() <= 2 || number.to_string() == *value);
    let is_date = |value: &&str| value.parse::<NaiveDate>().is_ok_and(|date| date.to_string() == *value);
    match &values[..] {
        [] => Type::VARCHAR,
        values if values.iter().all(is_number) => Type::BigInt,
        values if values.iter().all(is_date) => Type::Date,
        _ => Type::VARCHAR,
    }
}

/// Each keeps its log in a folder of its own.
fn table_format(path: &str) -> Option<&'static str> {
    path.split('/').tuple_windows().find_map(|(folder, name)| match folder {
        "_delta_log" => Some("a Delta Lake"),
        ".hoodie" => Some("a Hudi"),
        "metadata" if name.ends_with(".metadata.json") => Some("an Iceberg"),
        _ => None,
    })
}
