//! What a scan would read, found from its listing and a few footers.

use std::sync::Arc;

use itertools::Itertools;
use owlake_base::Result;

use super::ScanExec;
use super::output::{FileFilter, OutputPlan};
use crate::identity::FileIdentity;
use crate::listing::{ListedFile, list_files};
use crate::partitions::key_values;
use crate::reader::{Format, ScanFile, guarded};
use crate::survey::{looking, spread};

/// All of it is an upper bound, but for the sampling: a join or a LIMIT may end the scan sooner.
#[derive(Debug, Clone, Default)]
pub struct Rehearsal {
    pub partitions: u64,
    pub files: u64,
    pub files_reused: u64,
    pub bytes_scanned: u64,
    pub get_requests: u64,
}

impl ScanExec {
    pub async fn rehearse(&self) -> Result<Rehearsal> {
        let (scan, partitions) = (&*self.scan, &self.scan.description.partitions.selected);
        let (keys, filter) = (key_values(&scan.table, partitions)?, FileFilter::new(scan)?);
        let (mut rehearsal, mut files) = (Rehearsal::default(), Vec::new());
        for file in list_files(&scan.table, partitions).await? {
            match (filter.keeps(&file.stored, &keys.slice(file.partition, 1))?, &scan.gate) {
                (false, _) => {}
                (_, Some(gate))
                    if gate.would_reuse(&FileIdentity::of(&file.stored, &partitions[file.partition]).await).await =>
                {
                    rehearsal.files_reused += 1;
                }
                _ => files.push(file),
            }
        }
        let (source, plan) = (looking(&scan.table), Arc::new(OutputPlan::new(scan, Vec::new(), 1)?));
        let open = |file: &ListedFile| Arc::new(ScanFile::new(file.stored.clone(), source.clone()));
        // Row formats are read whole. Of the others, the files that are looked at stand for all.
        let (mut stored, mut needed, mut splits) = (0, 0, 0);
        let is_columnar = Format::of(&scan.table.table.storage)?.is_columnar();
        for file in spread(&files).filter(|_| is_columnar).collect_vec() {
            let output =
                plan.for_file(file.stored.clone(), &partitions[file.partition], &keys.slice(file.partition, 1), None)?;
            let own = guarded(&file.stored, output.reader.open(open(file))).await?;
            (stored, splits) = (stored + file.stored.size, splits + own.len());
            needed += own.iter().map(|split| split.bytes).sum::<u64>();
        }
        let scaled = |part: f64, bytes: u64| (part / stored.max(1) as f64 * bytes as f64).ceil() as u64;
        let bytes = files.iter().map(|file| file.stored.size).sum();
        rehearsal.bytes_scanned = if is_columnar { scaled(needed as f64, bytes) } else { bytes };
        for file in files.iter().map(open).filter(|file| file.is_remote()) {
            rehearsal.get_requests += match (file.is_small(), is_columnar) {
                (true, _) => 1,
                // The footer, and then for each split the filter's columns before the others.
                (_, true) => {
                    1 + scaled(splits as f64, file.stored.size) * if scan.conditions.is_empty() { 1 } else { 2 }
                }
                (_, false) => file.chunk_count(),
            };
        }
        let partitions = files.iter().map(|file| file.partition).unique().count() as u64;
        Ok(Rehearsal { partitions, files: files.len() as u64, ..rehearsal })
    }
}
