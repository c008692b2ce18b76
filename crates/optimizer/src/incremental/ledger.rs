//! One run's account of its files: which are answered from saved state, and which are read.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Field;
use async_trait::async_trait;
use bytes::Bytes;
use owlake_formats::{Admission, FileGate, FileIdentity, ScanExec};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::Fragment;
use super::cells::{Cutter, FileCutter, Notes};
use super::manifest::Member;
use super::span::Span;

pub struct Ledger {
    pub(super) fragment: Arc<Fragment>,
    pub(super) cutter: Arc<Cutter>,
    /// For each place, the positions of its segment and of its member there.
    index: HashMap<u128, (usize, usize)>,
    /// A segment is loaded before any file is left unread for its sake, since it may have been lost.
    blobs: Vec<OnceCell<Option<Bytes>>>,
    fates: Mutex<HashMap<u128, Fate>>,
    read_whole: Mutex<Vec<(FileIdentity, Arc<FileCutter>)>>,
}

/// What this run did with the saved state of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Used,
    Replaced,
    Unlisted,
}

impl Ledger {
    pub fn new(fragment: Arc<Fragment>, cutter: Cutter) -> Self {
        let segments = &fragment.shelf.manifest.segments;
        let index = segments.iter().enumerate().flat_map(|(segment, saved)| {
            saved.members.iter().enumerate().map(move |(position, member)| (member.place, (segment, position)))
        });
        Self {
            index: index.collect(),
            blobs: segments.iter().map(|_| OnceCell::new()).collect(),
            fates: Mutex::default(),
            read_whole: Mutex::default(),
            cutter: Arc::new(cutter),
            fragment,
        }
    }

    pub fn cuts(&self) -> super::Cuts {
        self.cutter.cuts.clone()
    }

    pub(super) async fn blob(&self, segment: usize) -> Option<&Bytes> {
        let shelf = &self.fragment.shelf;
        self.blobs[segment].get_or_init(|| shelf.load(&shelf.manifest.segments[segment])).await.as_ref()
    }

    pub(super) fn is_lost(&self, segment: usize) -> bool {
        self.blobs[segment].get() == Some(&None)
    }

    /// For each member of a saved segment.
    pub(super) fn fates(&self, segment: usize) -> Vec<Fate> {
        let fates = self.fates.lock();
        let fate = |(position, member): (usize, &Member)| match self.index.get(&member.place) {
            Some(found) if *found == (segment, position) => fates.get(&member.place).copied().unwrap_or(Fate::Unlisted),
            _ => Fate::Replaced,
        };
        self.fragment.shelf.manifest.segments[segment].members.iter().enumerate().map(fate).collect()
    }

    /// The files that `scan` has read for the first time, each with the numbers of its cells.
    pub(super) fn new_members(&self, scan: &ScanExec) -> Vec<(Member, Vec<u32>)> {
        let losses = scan.losses_by_file();
        let member = |(file, cutter): (FileIdentity, Arc<FileCutter>)| {
            let Notes { covers, cells } = cutter.take_notes();
            let (numbers, cells) = cells.into_values().unzip();
            let FileIdentity { location, place, version } = file;
            let losses = losses.get(&location).cloned().unwrap_or_default();
            (Member { place, version, covers, cells, last_listed: self.fragment.shelf.today, losses }, numbers)
        };
        std::mem::take(&mut *self.read_whole.lock()).into_iter().map(member).collect()
    }

    /// The file's state if it can serve, with the times that must be read again because the window cuts their cells.
    async fn find(&self, file: &FileIdentity) -> Option<(&Member, Vec<Span>)> {
        let (segment, position) = *self.index.get(&file.place)?;
        let (saved, window) = (&self.fragment.shelf.manifest.segments[segment], &self.cutter.span);
        let member = &saved.members[position];
        if member.version != file.version || !member.covers.contains(window) {
            return None;
        }
        if saved.rows > 0 && member.cells.iter().any(|cell| window.contains(cell)) {
            self.blob(segment).await?;
        }
        let cut = member.cells.iter().filter(|cell| !window.contains(cell)).filter_map(|cell| cell.within(window));
        Some((member, cut.collect()))
    }
}

#[async_trait]
impl FileGate for Ledger {
    fn added_field(&self) -> Field {
        Cutter::field()
    }

    async fn would_reuse(&self, file: &FileIdentity) -> bool {
        self.find(file).await.is_some_and(|(_, cut)| cut.is_empty())
    }

    async fn admit(&self, file: &FileIdentity, is_small: bool) -> Admission {
        let found = self.find(file).await;
        let read_again = |spans| Admission::Read(Arc::new(self.cutter.part_of_file(spans)));
        match self.fates.lock().entry(file.place) {
            // A file that a table holds twice counts twice, and its state only once.
            Entry::Occupied(_) => return read_again(vec![self.cutter.span.clone()]),
            Entry::Vacant(fate) => fate.insert(if found.is_some() { Fate::Used } else { Fate::Replaced }),
        };
        match found {
            Some((member, cut)) if cut.is_empty() => Admission::Reuse(member.losses.clone()),
            Some((_, cut)) => read_again(cut),
            None => {
                let cutter = Arc::new(self.cutter.whole_file(is_small));
                self.read_whole.lock().push((file.clone(), cutter.clone()));
                Admission::Read(cutter)
            }
        }
    }
}

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ledger").field("saved_files", &self.index.len()).finish_non_exhaustive()
    }
}
