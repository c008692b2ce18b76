//! Lets whoever keeps results for each file decide which files a scan reads, and see each one's rows apart.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Field;
use async_trait::async_trait;
use owlake_base::Result;
use owlake_catalog::LostValues;

use super::exec::Scan;
use super::output::FileFilter;
use crate::identity::FileIdentity;
use crate::listing::list_files;
use crate::partitions::key_values;
use crate::reader::Hint;

#[async_trait]
pub trait FileGate: Any + Debug + Send + Sync {
    /// The column that a [`FileWatch`] adds after the scan's own.
    fn added_field(&self) -> Field;

    /// Whether [`Self::admit`] would leave the file unread. Asking changes nothing.
    async fn would_reuse(&self, file: &FileIdentity) -> bool;

    /// Called once for each listed file that the conditions on paths and partitions leave. A small file is fetched
    /// whole, so skipping its blocks saves no request.
    async fn admit(&self, file: &FileIdentity, is_small: bool) -> Admission;
}

pub enum Admission {
    /// With what was lost when the file was read.
    Reuse(Vec<LostValues>),
    Read(Arc<dyn FileWatch>),
}

pub trait FileWatch: Send + Sync {
    fn hints(&self) -> &[Hint];

    /// Turns rows of the file that passed the scan's conditions into the scan's output.
    fn finish(&self, rows: RecordBatch) -> Result<RecordBatch>;

    /// What a worker's [`Watcher`] needs to make a watch like this one.
    fn brief(&self) -> Vec<u8>;

    /// What a worker's watch has learnt of its file, for the original to [`Self::adopt`].
    fn findings(&self) -> Vec<u8>;

    fn adopt(&self, findings: Vec<u8>) -> Result<()>;
}

/// Stands for a gate on a worker.
pub trait Watcher: Debug + Send + Sync {
    fn added_field(&self) -> Field;

    fn watch(self: Arc<Self>, brief: Vec<u8>) -> Result<Arc<dyn FileWatch>>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Forecast {
    pub reused: usize,
    pub read: usize,
}

impl Scan {
    /// What the gate would do with the files that are there now, if no join pruned any partition.
    pub(super) async fn forecast(&self, gate: &dyn FileGate) -> Result<(Forecast, Vec<FileIdentity>)> {
        let partitions = &self.description.partitions.selected;
        let (keys, filter) = (key_values(&self.table, partitions)?, FileFilter::new(self)?);
        let (mut forecast, mut files) = (Forecast { reused: 0, read: 0 }, Vec::new());
        for file in list_files(&self.table, partitions).await? {
            if filter.keeps(&file.stored, &keys.slice(file.partition, 1))? {
                let identity = FileIdentity::of(&file.stored, &partitions[file.partition]).await;
                *if gate.would_reuse(&identity).await { &mut forecast.reused } else { &mut forecast.read } += 1;
                files.push(identity);
            }
        }
        Ok((forecast, files))
    }

    /// Does all that running the scan would, provided that no file needs reading.
    pub(super) async fn reuse_all(&self, gate: &dyn FileGate) -> Result<bool> {
        let (Forecast { read: 0, reused: 1.. }, files) = self.forecast(gate).await? else { return Ok(false) };
        self.table.scans.note_started_scan(&self.counters);
        self.counters.files_listed.add(files.len() as u64);
        for file in &files {
            if let Admission::Reuse(losses) = gate.admit(file, true).await {
                self.counters.note_reused(losses);
            }
        }
        Ok(true)
    }
}
