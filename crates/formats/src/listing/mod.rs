//! Lists the files of many partitions in few requests.
//!
//! One LIST returns up to 1,000 keys and costs as much as 12.5 GETs. So neighbouring folders form a *run*, which is
//! listed under their common prefix, starting after whatever has been seen. Each key goes to the folders that it is
//! in, which keeps this right whatever else lies between them.

mod page_cache;
mod run;
pub(crate) mod tail;

use std::collections::VecDeque;
use std::sync::Arc;

use futures::future::{BoxFuture, ready};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use owlake_base::{Dialect, ErrorCode, Result};
use owlake_storage::StoredFile;

pub(crate) use page_cache::PageCache;
use page_cache::{Lookup, Page};
use run::Run;

use crate::partitions::ScanPartition;
use crate::{LakeTable, ScanContext};

pub(crate) const MAX_CONCURRENT_LISTS: usize = 16;

pub(crate) struct ListedFile {
    /// Its partition's position among those being listed.
    pub partition: usize,
    pub stored: StoredFile,
}

pub(crate) struct Lister {
    scans: Arc<ScanContext>,
    known: Vec<ListedFile>,
    waiting: VecDeque<Run>,
    active: FuturesUnordered<BoxFuture<'static, (Run, Result<Arc<Page>>)>>,
    concurrency: usize,
    /// Spectrum also passes over what editors leave: `#draft` and `backup~`.
    skips_drafts: bool,
}

/// All the data files of partitions that are sorted by folder.
pub(crate) async fn list_files(table: &LakeTable, partitions: &[Arc<ScanPartition>]) -> Result<Vec<ListedFile>> {
    let mut lister = Lister::new(table, partitions, MAX_CONCURRENT_LISTS);
    let mut files = Vec::new();
    while let Some(page) = lister.next_page().await? {
        files.extend(page);
    }
    Ok(files)
}

impl Lister {
    /// The partitions must be sorted by folder. Either all of them are listed already, or none is.
    pub fn new(table: &LakeTable, partitions: &[Arc<ScanPartition>], concurrency: usize) -> Self {
        let known = partitions.iter().enumerate().flat_map(|(partition, known)| {
            known.listed.iter().flatten().map(move |stored| ListedFile { partition, stored: stored.clone() })
        });
        let is_listed = partitions.iter().any(|partition| partition.listed.is_some());
        let waiting = if is_listed { VecDeque::new() } else { Run::plan(partitions).into() };
        let (scans, skips_drafts) = (table.scans.clone(), table.table.dialect == Dialect::Redshift);
        Self { scans, known: known.collect(), waiting, active: FuturesUnordered::new(), concurrency, skips_drafts }
    }

    pub fn is_finished(&self) -> bool {
        self.known.is_empty() && self.waiting.is_empty() && self.active.is_empty()
    }

    /// The data files of one more page, or `None` once all folders are complete.
    pub async fn next_page(&mut self) -> Result<Option<Vec<ListedFile>>> {
        if !self.known.is_empty() {
            return Ok(Some(std::mem::take(&mut self.known)));
        }
        loop {
            while self.active.len() < self.concurrency
                && let Some(mut run) = self.waiting.pop_front()
            {
                let (folder, request) = run.next_request();
                let page = match self.scans.pages.get(self.scans.store(), folder, request) {
                    Lookup::Known(page) => ready(Ok(page)).left_future(),
                    Lookup::Requested(page) => {
                        run.note_request_sent();
                        page.right_future()
                    }
                };
                self.active.push(page.map(|page| (run, page)).boxed());
            }
            let Some((mut run, page)) = self.active.next().await else { return Ok(None) };
            let (files, remaining) = match page {
                Ok(page) => (Some(run.take_files(&page)), run.into_remaining()),
                // A policy may allow only the partitions' own prefixes, or a key between them may be unreadable.
                Err(cause)
                    if run.is_shared()
                        && matches!(cause.code, ErrorCode::PermissionDenied | ErrorCode::InvalidPath) =>
                {
                    (None, run.into_single_folders())
                }
                Err(cause) => return Err(cause),
            };
            remaining.into_iter().rev().for_each(|run| self.waiting.push_front(run));
            if let Some(mut files) = files {
                let is_draft = |name: &str| name.starts_with('#') || name.ends_with('~');
                files.retain(|file| {
                    !self.skips_drafts || !file.stored.location.as_str().rsplit('/').take(1).any(is_draft)
                });
                return Ok(Some(files));
            }
        }
    }
}
