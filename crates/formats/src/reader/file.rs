//! A file as readers see it: it fetches in few requests, and counts what is fetched and what is billed.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::future::try_join_all;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use owlake_base::{Error, ErrorCode, Result, error};
use owlake_storage::{Fetched, StoredFile};

use super::file_bytes::{merge_ranges, slice_of};
use super::{FileBytes, Sharing, total_length};
use crate::ScanContext;
use crate::figures::Counters;

/// How a store trades bytes for requests.
struct ReadCosts {
    /// A file up to this size is taken whole.
    small_file: u64,
    /// A gap up to this size is read rather than skipped.
    gap: u64,
    /// The least that is read from the end of a file in the hope of getting its whole footer.
    tail: u64,
    /// How much of a streamed file is read at a time.
    chunk: u64,
}

const S3_COSTS: ReadCosts = ReadCosts { small_file: 1 << 20, gap: 256 << 10, tail: 64 << 10, chunk: 8 << 20 };
const DISK_COSTS: ReadCosts = ReadCosts { small_file: 128 << 10, gap: 8 << 10, tail: 16 << 10, chunk: 1 << 20 };

/// What the files of one scan share.
#[derive(Debug)]
pub(crate) struct FileSource {
    pub scans: Arc<ScanContext>,
    pub counters: Arc<Counters>,
    pub sharing: Sharing,
}

#[derive(Debug)]
pub(crate) struct ScanFile {
    pub stored: StoredFile,
    pub source: Arc<FileSource>,
    /// The end of the file, or all of a small one, with its offset.
    held: OnceLock<(u64, Bytes)>,
}

impl ScanFile {
    pub fn new(stored: StoredFile, source: Arc<FileSource>) -> Self {
        Self { stored, source, held: OnceLock::new() }
    }

    pub fn is_remote(&self) -> bool {
        self.stored.location.bucket().is_some()
    }

    pub fn is_small(&self) -> bool {
        is_small(&self.stored)
    }

    /// Whether reading this range would take no request.
    pub fn holds(&self, range: &Range<u64>) -> bool {
        self.held.get().is_some_and(|(offset, _)| *offset <= range.start)
    }

    /// The end of the file, likely with its whole footer, or all of a small file. Later reads within it are free.
    pub async fn tail(&self) -> Result<Bytes> {
        if let Some((_, bytes)) = self.held.get() {
            return Ok(bytes.clone());
        }
        let (size, costs) = (self.stored.size, self.costs());
        let length = if self.is_small() { size } else { (size / 1024).clamp(costs.tail, costs.small_file) };
        let fetched = self.fetch(size - length..size).await?;
        Ok(self.held.get_or_init(|| fetched).1.clone())
    }

    /// Reads data, which Athena would bill. Near ranges share a request, and the requests go out together.
    pub async fn read_data(&self, ranges: Vec<Range<u64>>) -> Result<FileBytes> {
        let billed = total_length(&ranges);
        self.billing(billed, self.read_metadata(ranges)).await
    }

    /// Bills data that came with a file's metadata.
    pub async fn bill(&self, bytes: u64) -> Result<()> {
        self.billing(bytes, async { Ok(()) }).await
    }

    async fn billing<T>(&self, bytes: u64, read: impl Future<Output = Result<T>>) -> Result<T> {
        self.source.scans.store().allow_scan(bytes).await?;
        read.await.inspect(|_| self.source.counters.bytes_scanned.add(bytes))
    }

    /// How many reads it takes to stream the whole file.
    pub fn chunk_count(&self) -> u64 {
        self.stored.size.div_ceil(self.costs().chunk)
    }

    /// Reads data in order, in bounded memory. The first chunk has arrived on return, and the next is kept on its way.
    pub async fn stream(self: &Arc<Self>, range: Range<u64>) -> Result<BoxStream<'static, Result<Bytes>>> {
        self.stream_past(range, 0).await
    }

    /// Like [`Self::stream`], but goes on to the end of the file if asked, for a split whose last record crosses its
    /// end. Only the range is billed, and `overshoot` bytes come with its last request.
    pub async fn stream_onwards(
        self: &Arc<Self>,
        range: Range<u64>,
        overshoot: u64,
    ) -> Result<BoxStream<'static, Result<Bytes>>> {
        let (file, size, longest) = (self.clone(), self.stored.size, self.costs().chunk);
        let after = move |end: u64, length: u64| (end < size).then(|| end..size.min(end + length.min(longest)));
        let first = after(range.end + overshoot, 4 * overshoot);
        let further = std::iter::successors(first, move |last| after(last.end, 4 * (last.end - last.start)));
        let further = stream::iter(further).then(move |chunk| file.clone().read_chunk(chunk, 0));
        Ok(self.stream_past(range, overshoot).await?.chain(further).boxed())
    }

    async fn stream_past(
        self: &Arc<Self>,
        range: Range<u64>,
        overshoot: u64,
    ) -> Result<BoxStream<'static, Result<Bytes>>> {
        let (file, length) = (self.clone(), self.costs().chunk);
        let read = move |start: u64| {
            let end = range.end.min(start + length);
            let fetched_end = if end == range.end { end.max(file.stored.size.min(end + overshoot)) } else { end };
            file.clone().read_chunk(start..fetched_end, end - start)
        };
        // Under a low cutoff, a chunk that a LIMIT never needed could be the one that passes it.
        let has_room = self.source.scans.store().max_scanned_bytes().is_none_or(|most| most > 8 * length);
        let in_flight = if self.is_remote() && has_room { 2 } else { 1 };
        let mut chunks = stream::iter((range.start..range.end).step_by(length as usize)).map(read).buffered(in_flight);
        let first = chunks.try_next().await?;
        Ok(stream::iter(first.map(Ok)).chain(chunks).boxed())
    }

    async fn read_chunk(self: Arc<Self>, chunk: Range<u64>, billed: u64) -> Result<Bytes> {
        self.billing(billed, self.read_metadata(vec![chunk.clone()])).await?.slice(chunk)
    }

    /// Reads footers and indexes, which Athena would not bill.
    pub async fn read_metadata(&self, ranges: Vec<Range<u64>>) -> Result<FileBytes> {
        let held = self.held.get();
        let missing = ranges.into_iter().filter(|range| held.and_then(|held| slice_of(held, range)).is_none());
        let requests = merge_ranges(missing.collect(), self.costs().gap);
        let mut chunks = try_join_all(requests.into_iter().map(|range| self.fetch(range))).await?;
        chunks.extend(held.cloned());
        Ok(FileBytes::new(chunks))
    }

    async fn fetch(&self, range: Range<u64>) -> Result<(u64, Bytes)> {
        let FileSource { scans, counters, sharing } = &*self.source;
        let offset = range.start;
        // The system caches local files, and scans seldom agree on a long range.
        let is_shareable = self.is_remote() && offset <= range.end && range.end - offset <= S3_COSTS.small_file;
        let cached = is_shareable.then(|| scans.bytes.get(scans.store(), &self.stored, range.clone(), *sharing));
        let repeats = || scans.store().take_repeats(&self.stored.location);
        let Fetched { bytes, fetched_bytes } = match cached.flatten() {
            Some(read) if !read.is_first => return Ok((offset, read.bytes.await?.bytes)),
            Some(read) => counters.timed(read.bytes, repeats).await?,
            None => counters.timed(scans.store().fetch(&self.stored, range), repeats).await?,
        };
        counters.bytes_fetched.add(fetched_bytes);
        Ok((offset, bytes))
    }

    fn costs(&self) -> &'static ReadCosts {
        costs_of(&self.stored)
    }
}

fn costs_of(file: &StoredFile) -> &'static ReadCosts {
    if file.location.bucket().is_some() { &S3_COSTS } else { &DISK_COSTS }
}

/// Whether it is fetched whole.
pub(crate) fn is_small(file: &StoredFile) -> bool {
    file.size <= costs_of(file).small_file
}

/// Runs a reader's work on a file, so that its errors name the file and a decoder's panic is one of them.
pub(crate) async fn guarded<T>(file: &StoredFile, work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
        let detail = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(error!(HiveBadData, "the decoder gave up, so the file is likely corrupt: {}", detail.unwrap_or_default()))
    });
    outcome.map_err(|cause| in_file(file, cause))
}

/// Errors of the query's own expressions pass unchanged.
fn in_file(file: &StoredFile, cause: Error) -> Error {
    let is_about_file = matches!(
        cause.code,
        ErrorCode::HiveBadData
            | ErrorCode::HiveCannotOpenSplit
            | ErrorCode::HiveCursorError
            | ErrorCode::HiveUnsupportedFormat
    );
    if is_about_file && !cause.message.contains(file.location.as_str()) {
        Error { message: format!("Cannot read {}: {}", file.location, cause.message), ..cause }
    } else {
        cause
    }
}
