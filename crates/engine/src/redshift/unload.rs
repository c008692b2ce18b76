//! Redshift's UNLOAD.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use itertools::Itertools;
use owlake_base::{Column, Result, Type, bail, error};
use owlake_catalog::{HiveColumn, Table};
use owlake_formats::{UnloadText, WriteFormat};
use owlake_functions::Typed;
use owlake_functions::redshift::{assign, type_name};
use owlake_storage::Location;
use owlake_syntax::redshift::{Options, Unload};
use serde_json::json;

use super::copy::{at_most_one, delimiter, refuse_options};
use super::external::{as_stored, position_of_key};
use crate::statement::Statement;
use crate::write::{FileLayout, PendingWrite, Registration, stored_column};

const FILE_BYTES: RangeInclusive<u64> = 5 << 20..=6350 << 20;
const ROW_GROUP_BYTES: RangeInclusive<u64> = 32 << 20..=128 << 20;

impl Statement {
    pub(super) async fn unload(&self, unload: Unload) -> Result<u64> {
        self.as_stated_role(unload.options.value("IAM_ROLE")).await?.write_unloaded(unload).await
    }

    async fn write_unloaded(&self, Unload { query, destination, partitioned_by, options }: Unload) -> Result<u64> {
        let given = self.analyze(&query, &[]).await?.1;
        let keys: Vec<usize> = partitioned_by.iter().map(|key| position_of_key(&given, key)).try_collect()?;
        let data = (0..given.len()).filter(|index| options.has("INCLUDE") || !keys.contains(index)).collect_vec();
        if data.is_empty() {
            bail!(NotSupported, "UNLOAD needs a column besides those that it partitions by");
        }
        let column = |index: &usize| match as_stored(&given[*index]) {
            Column { name, ty: Type::Timestamp(_) } if options.has("PARQUET") => {
                Column { name, ty: Type::Timestamp(6) }
            }
            stored if options.has("PARQUET") => stored,
            _ => given[*index].clone(),
        };
        let columns = data.iter().map(column).collect_vec();
        let format = self.unload_format(&options, columns.clone())?;

        let prefix = Location::parse(&destination)?;
        let prefix = if keys.is_empty() { prefix } else { prefix.folder() };
        let (folder, stem) = prefix.as_str().rsplit_once('/').unwrap_or_default();
        let mut table = Table { name: destination.clone(), ..Table::default() };
        table.storage.location = format!("{folder}/");
        table.storage.columns = columns.iter().map(HiveColumn::from).collect();
        table.partition_keys = keys.iter().map(|index| stored_column(&as_stored(&given[*index]))).try_collect()?;
        let types: Vec<Type> = columns
            .iter()
            .map(|it| Ok(it.ty.clone()))
            .chain(table.partition_keys.iter().map(HiveColumn::ty))
            .try_collect()?;
        let shape = |values: Vec<(String, Typed)>| {
            let fitted = |(index, ty): (&usize, &Type)| match values[*index].clone() {
                (name, value) if value.ty != *ty => Ok((name, assign(value, ty)?)),
                same => Ok(same),
            };
            data.iter().chain(&keys).zip(&types).map(fitted).collect()
        };
        let analyzed = self.analyze_shaped(&query, &[], &shape).await?.0;

        let existing = self.scans.store().list_prefix(&prefix).await?;
        if let (Some(file), None) = (existing.first(), at_most_one(&options, &["ALLOWOVERWRITE", "CLEANPATH"])?) {
            return Err(error!(
                HivePathAlreadyExists,
                "The destination {prefix} is not empty: there is {}", file.location
            )
            .with_hint("Name another prefix, or add ALLOWOVERWRITE or CLEANPATH.".to_owned()));
        }
        let is_parallel = options.value("PARALLEL") != Some("false");
        let extension = options.value("EXTENSION").map(|it| format!(".{}", it.trim_start_matches('.')));
        if extension.as_ref().is_some_and(|extension| extension.contains('/')) {
            bail!(InvalidPath, "An EXTENSION cannot hold a slash");
        }
        let json = if options.has("JSON") { ".json" } else { "" };
        let (stem, extension) = (stem.to_owned(), extension.unwrap_or_else(|| format!("{json}{}", format.extension())));
        let layout = FileLayout {
            max_bytes: size(&options, "MAXFILESIZE", FILE_BYTES)?.unwrap_or(*FILE_BYTES.end()),
            is_parallel,
            name: Some(Box::new(move |number| match is_parallel {
                true => format!("{stem}{number:04}_part_00{extension}"),
                false => format!("{stem}{number:03}{extension}"),
            })),
        };
        let pending = self.begin_write(Arc::new(table), Registration::None);
        let rows = self.write_files(&pending, format, layout, &analyzed).await?;

        if options.has("CLEANPATH") {
            let folder_of =
                |location: &Location| location.as_str().rsplit_once('/').map(|(folder, _)| folder.to_owned());
            let filled: HashSet<_> = pending.files().iter().map(|(location, ..)| folder_of(location)).collect();
            let old = existing.into_iter().map(|file| file.location);
            pending.delete_afterwards(old.filter(|it| keys.is_empty() || filled.contains(&folder_of(it))).collect());
        }
        if options.has("MANIFEST") {
            let text = manifest(&pending, options.has("VERBOSE").then_some(&columns));
            pending.put_afterwards(Location::parse(&format!("{prefix}manifest"))?, text.into());
        }
        self.note(format!("UNLOAD completed, {rows} record(s) unloaded successfully."));
        Ok(rows)
    }

    fn unload_format(&self, options: &Options, columns: Vec<Column>) -> Result<WriteFormat> {
        const TEXT_ONLY: [&str; 5] = ["DELIMITER", "NULL", "HEADER", "ESCAPE", "ADDQUOTES"];
        let codec = at_most_one(options, &["GZIP", "BZIP2", "ZSTD"])?;
        let format = at_most_one(options, &["CSV", "JSON", "PARQUET"])?;
        match format {
            Some("PARQUET") => refuse_options(options, &[&TEXT_ONLY[..], codec.as_slice()].concat(), "PARQUET")?,
            Some("JSON") => refuse_options(options, &TEXT_ONLY, "JSON")?,
            Some(_) => refuse_options(options, &TEXT_ONLY[3..], "CSV")?,
            None => {}
        }
        if let (Some("PARQUET" | "JSON"), Some(name)) =
            (format, columns.iter().map(|column| &column.name).duplicates().next())
        {
            bail!(DuplicateColumnName, "Column name '{name}' specified more than once");
        }
        if format == Some("PARQUET") {
            let bytes = size(options, "ROWGROUPSIZE", ROW_GROUP_BYTES)?.unwrap_or(*ROW_GROUP_BYTES.start());
            let bytes = bytes.min(size(options, "MAXFILESIZE", FILE_BYTES)?.map_or(u64::MAX, |file| file / 4)) as usize;
            return Ok(WriteFormat::parquet(columns, bytes.min(self.session.engine.block_bytes()), None));
        }
        let text = UnloadText {
            is_csv: format == Some("CSV"),
            is_json: format == Some("JSON"),
            delimiter: delimiter(options)?.into(),
            null: options.value("NULL").unwrap_or_default().to_owned(),
            has_header: options.has("HEADER"),
            adds_quotes: options.has("ADDQUOTES"),
            escapes: options.has("ESCAPE"),
            ..UnloadText::default()
        };
        Ok(WriteFormat::unloaded(columns, text, codec))
    }
}

fn size(options: &Options, name: &str, range: RangeInclusive<u64>) -> Result<Option<u64>> {
    let Some(option) = options.find(name) else { return Ok(None) };
    let (least, most) = (range.start() >> 20, range.end() >> 20);
    let bytes = option.value.as_ref().and_then(|bytes| bytes.parse().ok()).filter(|bytes| range.contains(bytes));
    bytes
        .map(Some)
        .ok_or_else(|| error!(InvalidArguments, "{name} must be from {least} to {most} MB").at(option.position))
}

/// With `columns`, it is the verbose kind.
fn manifest(pending: &PendingWrite, columns: Option<&Vec<Column>>) -> String {
    let meta = |rows: u64, bytes: u64| match columns {
        Some(_) => json!({"content_length": bytes, "record_count": rows}),
        None => json!({"content_length": bytes}),
    };
    let files = pending.files();
    let entries =
        files.iter().map(|(location, rows, bytes)| json!({"url": location.as_str(), "meta": meta(*rows, *bytes)}));
    let mut manifest = json!({"entries": entries.collect_vec()});
    if let Some(columns) = columns {
        let element = |column: &Column| json!({"name": column.name, "type": {"base": type_name(&column.ty)}});
        manifest["schema"] = json!({"elements": columns.iter().map(element).collect_vec()});
        manifest["meta"] = meta(files.iter().map(|file| file.1).sum(), files.iter().map(|file| file.2).sum());
    }
    format!("{manifest:#}\n")
}
