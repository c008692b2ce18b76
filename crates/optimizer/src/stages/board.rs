//! What the stages of one plan have in common, kept by the coordinator: the scans' files, the joins' keys, and counts.

use std::collections::HashMap;
use std::io::Cursor;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::concat;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion_common::{Result, internal_datafusion_err};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use owlake_formats::{Dispenser, Owners, ScanExec};
use parking_lot::Mutex;
use uuid::Uuid;

use super::Reach;
use crate::Codec;
use crate::codec::{Role, Writer};
use crate::operators::{Audience, Batches, MAX_KEYS, Operation, Publication, Relay, Work};

pub struct Board {
    pub(super) id: Uuid,
    pub(super) reach: Reach,
    pub(crate) workers: usize,
    /// Of each worker.
    pub(crate) threads: usize,
    /// Sends a publication to every worker's [`super::Outpost::publish`].
    announce: Box<dyn Fn(Vec<u8>) + Send + Sync>,
    stages: AtomicUsize,
    /// By the addresses of their scans.
    dispensers: Mutex<HashMap<usize, Arc<Dispenser>>>,
    owners: Owners,
    publications: Mutex<Vec<Option<Pending>>>,
    tallies: Mutex<Vec<Arc<Tally>>>,
}

struct Pending {
    publication: Publication,
    encoded: Vec<u8>,
    senders: usize,
    parts: Vec<Option<ArrayRef>>,
}

/// Counts an operator's rows, on whichever machines it runs.
pub struct Tally {
    pub(super) number: usize,
    pub rows: AtomicU64,
}

impl Board {
    pub fn new(reach: Reach, workers: usize, threads: usize, announce: Box<dyn Fn(Vec<u8>) + Send + Sync>) -> Self {
        let (stages, dispensers, owners, publications, tallies) = Default::default();
        Self {
            id: Uuid::new_v4(),
            reach,
            workers,
            threads,
            announce,
            stages,
            dispensers,
            owners,
            publications,
            tallies,
        }
    }

    pub(super) fn next_number_of_a_stage(&self) -> usize {
        self.stages.fetch_add(1, Relaxed) + 1
    }

    /// Gives the number that workers ask for its files by.
    pub(crate) fn add_scan(&self, scan: &ScanExec, workers: usize) -> usize {
        let number = std::ptr::from_ref(scan).addr();
        self.dispensers.lock().entry(number).or_insert_with(|| Arc::new(scan.dispenser(workers, &self.owners)));
        number
    }

    pub fn dispenser(&self, scan: usize) -> Result<Arc<Dispenser>> {
        self.dispensers
            .lock()
            .get(&scan)
            .cloned()
            .ok_or_else(|| internal_datafusion_err!("A worker has a scan of its own"))
    }

    pub(crate) fn add_publication(self: &Arc<Self>, publication: Publication, senders: usize) -> Result<Audience> {
        let encoded = Codec::in_role(Role::Coordinator(self.clone(), senders), Arc::default()).write(&publication)?;
        let mut publications = self.publications.lock();
        publications.push(Some(Pending { publication, encoded, senders, parts: Vec::new() }));
        Ok(Audience::Relayed(publications.len() - 1, self.clone()))
    }

    /// For what a worker's [`super::Uplink::offer`] was given.
    pub fn take_keys(&self, publication: usize, keys: &[u8]) -> Result<()> {
        self.offer(publication, read_keys(keys)?)
    }

    pub(crate) fn add_tally(&self) -> Arc<Tally> {
        let mut tallies = self.tallies.lock();
        let tally = Arc::new(Tally { number: tallies.len(), rows: 0.into() });
        tallies.push(tally.clone());
        tally
    }

    pub fn count_rows(&self, counts: &[(usize, u64)]) {
        let tallies = self.tallies.lock();
        counts
            .iter()
            .filter_map(|(number, rows)| Some(tallies.get(*number)?.rows.fetch_add(*rows, Relaxed)))
            .for_each(drop);
    }
}

impl Relay for Board {
    fn offer(&self, publication: usize, keys: Option<ArrayRef>) -> Result<()> {
        let is_whole = |pending: &mut Pending| {
            pending.parts.push(keys);
            pending.parts.len() == pending.senders
        };
        let whole = self.publications.lock().get_mut(publication).and_then(|pending| pending.take_if(is_whole));
        let Some(Pending { publication, encoded, parts, .. }) = whole else { return Ok(()) };
        let parts = parts.iter().map(|part| part.as_deref()).collect::<Option<Vec<&dyn Array>>>();
        let parts = parts.filter(|parts| parts.iter().map(|part| part.len()).sum::<usize>() <= MAX_KEYS);
        let keys = parts.map(|parts| concat(&parts)).transpose()?;
        (self.announce)([encoded, write_keys(keys.clone())?].concat());
        publication.complete(keys.as_ref())
    }
}

/// Unknown keys are no bytes.
pub(super) fn write_keys(keys: Option<ArrayRef>) -> Result<Vec<u8>> {
    let Some(keys) = keys else { return Ok(Vec::new()) };
    let batch = RecordBatch::try_from_iter([("keys", keys)])?;
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema())?;
    writer.write(&batch)?;
    Ok(writer.into_inner()?)
}

pub(super) fn read_keys(bytes: &[u8]) -> Result<Option<ArrayRef>> {
    if bytes.is_empty() {
        return Ok(None);
    }
    let batch = StreamReader::try_new(Cursor::new(bytes), None)?
        .exactly_one()
        .map_err(|_| internal_datafusion_err!("A join's keys are garbled"))??;
    Ok(Some(batch.column(0).clone()))
}

impl Operation for Tally {
    fn name(&self) -> &'static str {
        "Tally"
    }

    fn encode(&self, to: &mut Writer) -> Result<()> {
        to.put(&self.number)
    }

    fn run(self: Arc<Self>, work: Work) -> Result<Batches> {
        Ok(work
            .read_input()?
            .inspect_ok(move |batch| _ = self.rows.fetch_add(batch.num_rows() as u64, Relaxed))
            .boxed())
    }
}
