//! Fetches the parts of a stripe that can hold a wanted row.
//!
//! The row index's statistics rule out groups of rows. Where the filter's columns are much the smaller part of what
//! is left, they are fetched first, and the others only for the groups in which a row passes.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use orc_rust::proto::stream::Kind as StreamKind;
use orc_rust::proto::{self, StripeFooter};
use owlake_base::{ErrorCode, Result};
use parking_lot::Mutex;

use super::Layout;
use super::footer::Stripe;
use super::index::RowIndex;
use super::span::Span;
use super::statistics::Statistics;
use super::stream::{StreamId, decode_message};
use crate::containers::{damage_as, damaged};
use crate::reader::{Batches, FileBytes, ScanFile, Split, total_length};
use crate::row_filter::batch_of;

/// Less data than this arrives sooner than a further round of requests would.
const MIN_DATA_FOR_A_REQUEST: u64 = 1 << 20;
/// A round of requests must have a chance of saving this many times its own bytes.
const MIN_SAVING_RATIO: u64 = 4;
/// A filter that passes a row in each of this many first groups is taken to do so in all.
const SAMPLED_GROUPS: usize = 8;
const DATA_STREAMS: [StreamKind; 5] =
    [StreamKind::Present, StreamKind::Data, StreamKind::Length, StreamKind::DictionaryData, StreamKind::Secondary];

pub(super) struct LoadedStripe {
    pub layout: Arc<Layout>,
    pub footer: StripeFooter,
    pub index: RowIndex,
    /// The groups of rows that are to be read, in order.
    groups: Vec<Range<usize>>,
    /// Where the wanted columns' streams are. Writers leave out one that would be empty.
    ranges: HashMap<StreamId, Range<u64>>,
    /// What has been fetched of each stream, in order, with its offset in the stream.
    pub pieces: HashMap<StreamId, Vec<(u64, Bytes)>>,
    /// By the column's id, those decoded so far.
    pub dictionaries: Mutex<HashMap<usize, ArrayRef>>,
    pub stored_bytes_per_row: u64,
}

pub(super) fn splits(layout: &Arc<Layout>, file: &Arc<ScanFile>, stripes: Vec<Stripe>) -> Vec<Split> {
    let share = layout.wanted_ids.len() as f64 / layout.footer.types.len().saturating_sub(1).max(1) as f64;
    let split = |stripe: Stripe| {
        let bytes = ((stripe.data.end - stripe.data.start) as f64 * share) as u64;
        let (layout, file) = (layout.clone(), file.clone());
        let load = async move {
            let loaded = LoadedStripe::fetch(layout, &file, stripe).await;
            loaded.map(LoadedStripe::into_batches).map_err(damage_as(ErrorCode::HiveBadData))
        };
        Split { bytes, load: load.boxed() }
    };
    stripes.into_iter().map(split).collect()
}

impl LoadedStripe {
    async fn fetch(layout: Arc<Layout>, file: &ScanFile, stripe: Stripe) -> Result<Self> {
        let mut loaded = Self {
            layout: layout.clone(),
            footer: StripeFooter::default(),
            index: RowIndex::new(stripe.rows, stripe.rows, layout.footer.compression),
            groups: std::iter::once(0..1).collect(),
            ranges: HashMap::new(),
            pieces: HashMap::new(),
            dictionaries: Mutex::default(),
            stored_bytes_per_row: 0,
        };
        let Layout { request, wanted_ids, filter_ids, .. } = &*layout;
        if wanted_ids.is_empty() {
            return Ok(loaded);
        }
        let may_skip = request.pruning.is_some() || request.row_limit.is_some() || !filter_ids.is_empty();
        let is_large = stripe.data.end - stripe.data.start >= MIN_DATA_FOR_A_REQUEST;
        // The footer says where the streams are, so only a read of them all can share its request.
        let takes_all = wanted_ids.len() + 1 == layout.footer.types.len() && !(may_skip && is_large);
        let first = if takes_all { stripe.data.start..stripe.footer.end } else { stripe.footer.clone() };
        let first = file.read_metadata(vec![first]).await?;
        loaded.find_streams(&stripe, &first)?;
        loaded.stored_bytes_per_row = loaded.bytes_of(wanted_ids).div_ceil(stripe.rows);
        if may_skip {
            loaded.skip_by_index(file, stripe.rows).await?;
        }
        let mut rest = wanted_ids.clone();
        let filter_bytes = loaded.bytes_of(filter_ids);
        let worth_saving = MIN_DATA_FOR_A_REQUEST.max(filter_bytes.saturating_mul(MIN_SAVING_RATIO));
        if !filter_ids.is_empty() && loaded.bytes_of(wanted_ids) - filter_bytes >= worth_saving {
            loaded.load(file, filter_ids, None).await?;
            loaded.skip_by_filter().await?;
            rest.retain(|id| !filter_ids.contains(id));
        }
        loaded.load(file, &rest, takes_all.then_some(first)).await?;
        Ok(loaded)
    }

    fn find_streams(&mut self, stripe: &Stripe, bytes: &FileBytes) -> Result<()> {
        self.footer = decode_message(bytes.slice(stripe.footer.clone())?, self.layout.footer.compression)?;
        let mut start = stripe.start;
        for stream in &self.footer.streams {
            let range = start..start.saturating_add(stream.length());
            if range.end > stripe.data.end {
                return Err(damaged("a stream lies outside its stripe"));
            }
            start = range.end;
            let id = stream.column() as usize;
            if let Ok(kind) = StreamKind::try_from(stream.kind.unwrap_or(0))
                && self.layout.wanted_ids.contains(&id)
                && !range.is_empty()
            {
                self.ranges.insert((id, kind), range);
            }
        }
        Ok(())
    }

    pub fn has_stream(&self, stream: StreamId) -> bool {
        self.ranges.contains_key(&stream)
    }

    /// A stripe whose index is missing, damaged or not worth a request stays one group.
    async fn skip_by_index(&mut self, file: &ScanFile, rows: u64) -> Result<()> {
        let Layout { request, footer, wanted_ids, .. } = &*self.layout;
        let ranges = wanted_ids.iter().map(|id| self.ranges.get(&(*id, StreamKind::RowIndex)).cloned());
        let Some(ranges) = ranges.collect::<Option<Vec<_>>>().filter(|_| (1..rows).contains(&footer.stride)) else {
            return Ok(());
        };
        let worth_saving = MIN_DATA_FOR_A_REQUEST.max(total_length(&ranges).saturating_mul(MIN_SAVING_RATIO));
        if self.bytes_of(wanted_ids) < worth_saving && !ranges.iter().all(|range| file.holds(range)) {
            return Ok(());
        }
        let bytes = file.read_metadata(ranges.clone()).await?;
        let mut index = RowIndex::new(rows, footer.stride, footer.compression);
        let is_whole = wanted_ids.iter().zip(ranges).try_for_each(|(&id, range)| {
            let stored: proto::RowIndex = decode_message(bytes.slice(range).ok()?, footer.compression).ok()?;
            let column = (id, footer.types[id].kind(), self.footer.columns.get(id)?.kind());
            index.add_column(column, stored.entry, |kind| self.ranges.get(&(id, kind)).map(|it| it.end - it.start))
        });
        if is_whole.is_none() {
            return Ok(());
        }
        let limit = request.row_limit.map_or(u64::MAX, |rows| rows as u64);
        self.groups = consecutive(&match &request.pruning {
            Some(pruning) => Statistics::of_groups(&self.layout, &mut index).keeps(pruning),
            None => (0..index.groups() as u64).map(|group| group * index.stride < limit).collect(),
        });
        self.index = index;
        Ok(())
    }

    /// The scan tests the rows that remain again.
    async fn skip_by_filter(&mut self) -> Result<()> {
        let Layout { request, filter_columns, .. } = &*self.layout;
        let sample = self.groups.iter().cloned().flatten().take(SAMPLED_GROUPS).collect_vec();
        let mut keeps = vec![false; self.index.groups()];
        // The filter is bound to all the request's columns, so blanks stand in for those that it does not use.
        let fields = request.schema.fields().iter();
        let blanks = fields.map(|field| new_null_array(field.data_type(), request.batch_rows)).collect_vec();
        for groups in &self.groups {
            let mut row = self.index.rows_of(groups).start;
            for decoded in (Span { stripe: self, groups: groups.clone() }).decode(filter_columns)? {
                let (rows, decoded) = decoded?;
                let mut columns = blanks.iter().map(|blank| blank.slice(0, rows)).collect_vec();
                filter_columns.iter().zip(decoded).for_each(|(position, values)| columns[*position] = values);
                let passes = request.filter.evaluate(&batch_of(&request.schema, columns, rows)?)?;
                let group_of = |offset: usize| ((row + offset as u64) / self.index.stride) as usize;
                for (start, end) in passes.values().set_slices() {
                    keeps[group_of(start)..=group_of(end - 1)].fill(true);
                }
                if sample.iter().all(|group| keeps[*group]) {
                    return Ok(());
                }
                row += rows as u64;
                tokio::task::coop::consume_budget().await;
            }
        }
        self.groups = consecutive(&keeps);
        Ok(())
    }

    /// The bytes that hold the groups' rows of these columns.
    fn parts_of(&self, ids: &BTreeSet<usize>) -> Vec<(StreamId, Range<u64>)> {
        let streams = self.ranges.iter().filter(|((id, kind), _)| ids.contains(id) && DATA_STREAMS.contains(kind));
        let parts = streams.flat_map(|(&stream, whole)| {
            let ranges = self.groups.iter().map(move |groups| self.index.range_of(stream, whole, groups));
            let joined = ranges.coalesce(|last, next| match next.start <= last.end {
                true => Ok(last.start..last.end.max(next.end)),
                false => Err((last, next)),
            });
            joined.filter(|range| !range.is_empty()).map(move |range| (stream, range))
        });
        parts.collect()
    }

    fn bytes_of(&self, ids: &BTreeSet<usize>) -> u64 {
        self.parts_of(ids).iter().map(|(_, range)| range.end - range.start).sum()
    }

    async fn load(&mut self, file: &ScanFile, ids: &BTreeSet<usize>, fetched: Option<FileBytes>) -> Result<()> {
        let parts = self.parts_of(ids);
        let ranges = parts.iter().map(|(_, range)| range.clone()).collect_vec();
        let bytes = match fetched {
            Some(bytes) => {
                file.bill(total_length(&ranges)).await?;
                bytes
            }
            None => file.read_data(ranges).await?,
        };
        for (stream, range) in parts {
            let offset = range.start - self.ranges[&stream].start;
            self.pieces.entry(stream).or_default().push((offset, bytes.slice(range)?));
        }
        Ok(())
    }

    /// Dictionaries are decoded on the first poll, and so by the thread that decodes the rest.
    fn into_batches(self) -> Batches {
        let (schema, spans) = (self.layout.request.schema.clone(), stream::iter(self.groups.clone()));
        let columns = (0..schema.fields().len()).collect_vec();
        let decoded = spans.map(move |groups| Span { stripe: &self, groups }.decode(&columns).map(stream::iter));
        let batches = decoded.try_flatten().map(move |decoded| {
            let (rows, columns) = decoded?;
            batch_of(&schema, columns, rows)
        });
        batches.map_err(damage_as(ErrorCode::HiveBadData)).boxed()
    }
}

fn consecutive(keeps: &[bool]) -> Vec<Range<usize>> {
    let kept = keeps.iter().positions(|keep| *keep).map(|group| group..group + 1);
    kept.coalesce(|last, next| if last.end == next.start { Ok(last.start..next.end) } else { Err((last, next)) })
        .collect()
}
