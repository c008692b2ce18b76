//! Gives each row that a fragment reads its cell, and drops those that no state needs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, filter_record_batch, is_not_null};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion_expr::Expr;
use datafusion_physical_expr::PhysicalExprRef;
use hashbrown::HashMap;
use itertools::Itertools;
use owlake_base::Result;
use owlake_formats::{FileWatch, Hint, Watcher};

use parking_lot::Mutex;

use super::span::{Point, Span};
use super::trials::{Trial, is_tame};
use super::window::{Grain, MAX_PREFIX, Window};
use super::{Cuts, Lane};
use crate::codec::garbled;
use crate::physical::Compiler;

/// The cell of rows that count in this run and are not kept. Other cells are even in the window, and odd after it.
pub const PASSING: u32 = 0;
/// Past this many, times are too scattered over the files for their states to be worth keeping.
const MAX_CELLS: u32 = 1 << 20;

/// What the files of one run share.
pub struct Cutter {
    pub span: Span,
    timing: Option<Timing>,
    schema: SchemaRef,
    pub(super) cuts: Cuts,
    lane: Lane,
    cells_made: AtomicU32,
    is_abandoned: AtomicBool,
}

struct Timing {
    window: Window,
    time: PhysicalExprRef,
    trials: Option<Vec<Trial<PhysicalExprRef>>>,
    from_start: Option<Hint>,
    until_end: Option<Hint>,
}

/// Cuts the rows of one file.
pub struct FileCutter {
    cutter: Arc<Cutter>,
    /// If present, the file's state is already kept and only these times are wanted again.
    only: Option<Vec<Span>>,
    is_small: bool,
    hints: Vec<Hint>,
    /// For each hint, the times for which no block can have been skipped.
    hinted: Vec<Span>,
    notes: Mutex<Notes>,
}

pub struct Notes {
    /// No row in this span was left out.
    pub covers: Span,
    pub cells: HashMap<Slot, (u32, Span)>,
}

/// Rows with one slot are neighbours in time: no row with another lies between them.
type Slot = (usize, u128);

/// The slots of one batch with the times that they hold, and each row's position among those.
type Extents = (Vec<(Slot, Span)>, Vec<Option<u32>>);

impl Cutter {
    pub fn new(cuts: Cuts, lane: Lane) -> datafusion_common::Result<Self> {
        let compiler = Compiler::new(cuts.rows.clone())?;
        let compile = |trial: &Trial<Expr>| -> datafusion_common::Result<_> {
            Ok(Trial { expr: compiler.expr(&trial.expr)?, must_be_tame: trial.must_be_tame })
        };
        let timing = |window: &Window| -> datafusion_common::Result<_> {
            let time = &window.time;
            let hint = |span: Span| window.condition(time, &[span]).map(Hint::new);
            Ok(Timing {
                from_start: hint(Span { end: Point::Last, ..window.span.clone() }),
                until_end: hint(Span { start: Point::First, ..window.span.clone() }),
                trials: cuts.trials.as_ref().map(|trials| trials.iter().map(compile).collect()).transpose()?,
                time: compiler.expr(time)?,
                window: window.clone(),
            })
        };
        let fields = cuts.rows.fields().iter().cloned().chain([Arc::new(Self::field())]).collect_vec();
        Ok(Self {
            span: cuts.window.as_ref().map_or(Span::ALL, |window| window.span.clone()),
            timing: cuts.window.as_ref().map(timing).transpose()?,
            schema: Arc::new(Schema::new(fields)),
            cells_made: AtomicU32::new(0),
            is_abandoned: AtomicBool::new(false),
            cuts,
            lane,
        })
    }

    pub(super) fn field() -> Field {
        Field::new("$cell", DataType::UInt32, true)
    }

    /// From now on no new state is going to be kept.
    pub(super) fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }

    /// For a file that has no state. A small one is read past the window's end, since that takes no more requests.
    pub(super) fn whole_file(self: &Arc<Self>, is_small: bool) -> FileCutter {
        let mut file = FileCutter { is_small, ..self.file(None) };
        if let Some(Timing { from_start, until_end, trials, .. }) = &self.timing {
            let until_end = until_end.as_ref().filter(|_| !is_small || trials.is_none());
            let from_start = from_start.iter().map(|hint| (hint, Span { end: Point::Last, ..self.span.clone() }));
            let until_end = until_end.map(|hint| (hint, Span { start: Point::First, ..self.span.clone() }));
            (file.hints, file.hinted) = from_start.chain(until_end).map(|(hint, span)| (hint.renewed(), span)).unzip();
        }
        file
    }

    pub(super) fn part_of_file(self: &Arc<Self>, spans: Vec<Span>) -> FileCutter {
        let condition = self.timing.as_ref().and_then(|timing| timing.window.condition(&timing.window.time, &spans));
        FileCutter { hints: condition.map(Hint::new).into_iter().collect(), ..self.file(Some(spans)) }
    }

    fn file(self: &Arc<Self>, only: Option<Vec<Span>>) -> FileCutter {
        let notes = Mutex::new(Notes { covers: Span::ALL, cells: HashMap::new() });
        FileCutter { cutter: self.clone(), only, is_small: false, hints: Vec::new(), hinted: Vec::new(), notes }
    }

    fn new_cell(&self, is_after_window: bool) -> u32 {
        let number = self.cells_made.fetch_add(self.lane.count, Relaxed) + self.lane.index + 1;
        if number >= MAX_CELLS {
            self.abandon();
        }
        number << 1 | u32::from(is_after_window)
    }
}

impl Timing {
    /// `edges` are points that no slot may straddle.
    fn extents(&self, rows: &RecordBatch, edges: &[&Point]) -> Result<Extents> {
        let times = self.time.evaluate(rows)?.into_array(rows.num_rows())?;
        // All that comes before the window is dropped, and so needs no finer slots.
        let first_zone = usize::from(self.window.span.start != Point::First);
        Ok(match self.window.grain {
            Grain::Steps(steps) => {
                let edges = edges.iter().filter_map(|edge| if let Point::Number(it) = edge { Some(*it) } else { None });
                let edges = edges.collect_vec();
                // A time that is exactly on the hour has a slot to itself, for the sake of `>` and `<=`.
                let slot = |time: i64| match edges.partition_point(|edge| *edge <= time.into()) {
                    zone if zone < first_zone => (zone, 0),
                    zone => (zone, (time.div_euclid(steps) as u128) << 1 | u128::from(time % steps != 0)),
                };
                let times = cast(&times, &DataType::Int64)?;
                extents(times.as_primitive::<Int64Type>().iter(), slot, |time| Point::Number(time.into()))
            }
            Grain::Prefix(length) => {
                let edges = edges.iter().filter_map(|edge| if let Point::Text(it) = edge { Some(it) } else { None });
                let edges = edges.collect_vec();
                let slot = |time: &str| match edges.partition_point(|edge| edge.as_str() <= time) {
                    zone if zone < first_zone => (zone, 0),
                    zone => {
                        let (mut bytes, kept) = ([0; MAX_PREFIX + 1], time.len().min(length));
                        bytes[..kept].copy_from_slice(&time.as_bytes()[..kept]);
                        bytes[MAX_PREFIX] = time.len().min(length + 1) as u8;
                        (zone, u128::from_be_bytes(bytes))
                    }
                };
                extents(times.as_string_view().iter(), slot, |time| Point::Text(time.to_owned()))
            }
        })
    }

    fn can_bear(&self, rows: &RecordBatch, chosen: &BooleanArray) -> bool {
        let Some((trials, rows)) = self.trials.as_ref().zip(filter_record_batch(rows, chosen).ok()) else {
            return false;
        };
        trials.iter().all(|trial| {
            let values = trial.expr.evaluate(&rows).and_then(|values| values.into_array(rows.num_rows()));
            values.is_ok_and(|values| !trial.must_be_tame || is_tame(&values))
        })
    }
}

fn extents<T: Ord + Copy>(
    times: impl Iterator<Item = Option<T>>,
    slot_of: impl Fn(T) -> Slot,
    point: impl Fn(T) -> Point,
) -> Extents {
    let (mut found, mut positions, mut last) = (Vec::<(Slot, T, T)>::new(), HashMap::new(), 0);
    let mut place = |time: T| {
        if !found.get(last).is_some_and(|(_, least, greatest)| (*least..=*greatest).contains(&time)) {
            let slot = slot_of(time);
            last = *positions.entry(slot).or_insert_with(|| {
                found.push((slot, time, time));
                found.len() - 1
            });
            let (_, least, greatest) = &mut found[last];
            (*least, *greatest) = (time.min(*least), time.max(*greatest));
        }
        last as u32
    };
    let rows = times.map(|time| time.map(&mut place)).collect();
    let span = |(slot, least, greatest)| (slot, Span { start: point(least), end: point(greatest).next() });
    (found.into_iter().map(span).collect(), rows)
}

impl FileCutter {
    /// Once the whole file has been read.
    pub fn take_notes(&self) -> Notes {
        let mut notes = std::mem::replace(&mut *self.notes.lock(), Notes { covers: Span::ALL, cells: HashMap::new() });
        for (_, span) in self.hints.iter().zip(&self.hinted).filter(|(hint, _)| hint.has_skipped()) {
            notes.covers.start_no_earlier_than(&span.start);
            notes.covers.end_no_later_than(&span.end);
        }
        notes
    }

    /// NULL for a row to drop.
    fn cells(&self, rows: &RecordBatch) -> Result<UInt32Array> {
        let window = &self.cutter.span;
        let Some(timing) = &self.cutter.timing else {
            let cell = self.cell(&mut self.notes.lock(), (0, 0), Span::ALL, false);
            return Ok(UInt32Array::from_value(cell.unwrap_or(PASSING), rows.num_rows()));
        };
        let edges = self.only.iter().flatten().chain([window]).flat_map(|span| [&span.start, &span.end]);
        let (extents, positions) = timing.extents(rows, &edges.sorted().collect_vec())?;
        let is_after =
            extents.iter().map(|(_, span)| span.start >= window.start && !window.contains(span)).collect_vec();
        let keeps_later_rows = self.only.is_none() && is_after.contains(&true) && {
            let later = positions.iter().map(|position| position.is_some_and(|it| is_after[it as usize]));
            timing.can_bear(rows, &BooleanArray::from(later.collect_vec()))
        };
        let mut notes = self.notes.lock();
        let cells = extents.into_iter().map(|(slot, span)| self.cell(&mut notes, slot, span, keeps_later_rows));
        let cells = cells.collect_vec();
        drop(notes);
        Ok(positions.into_iter().map(|position| cells[position? as usize]).collect())
    }

    fn cell(&self, notes: &mut Notes, slot: Slot, span: Span, keeps_later_rows: bool) -> Option<u32> {
        let window = &self.cutter.span;
        let is_inside = window.contains(&span);
        if let Some(only) = &self.only {
            return only.iter().any(|wanted| wanted.contains(&span)).then_some(PASSING);
        }
        if self.cutter.is_abandoned() {
            return is_inside.then_some(PASSING);
        }
        if span.start < window.start {
            notes.covers.start_no_earlier_than(&span.end);
            return None;
        }
        if !is_inside && !keeps_later_rows {
            notes.covers.end_no_later_than(&span.start);
            return None;
        }
        let (cell, known) = notes.cells.entry(slot).or_insert_with(|| (self.cutter.new_cell(!is_inside), span.clone()));
        known.widen(span);
        Some(*cell)
    }
}

impl FileWatch for FileCutter {
    fn hints(&self) -> &[Hint] {
        &self.hints
    }

    fn finish(&self, rows: RecordBatch) -> Result<RecordBatch> {
        if rows.num_rows() == 0 {
            return Ok(RecordBatch::new_empty(self.cutter.schema.clone()));
        }
        let cells: ArrayRef = Arc::new(self.cells(&rows)?);
        let columns = rows.columns().iter().cloned().chain([cells.clone()]).collect();
        let rows = RecordBatch::try_new(self.cutter.schema.clone(), columns)?;
        Ok(if cells.null_count() == 0 { rows } else { filter_record_batch(&rows, &is_not_null(&cells)?)? })
    }

    fn brief(&self) -> Vec<u8> {
        postcard::to_stdvec(&(&self.only, self.is_small)).unwrap_or_default()
    }

    fn findings(&self) -> Vec<u8> {
        let Notes { covers, cells } = self.take_notes();
        postcard::to_stdvec(&(covers, cells.into_values().collect_vec(), self.cutter.is_abandoned()))
            .unwrap_or_default()
    }

    fn adopt(&self, findings: Vec<u8>) -> Result<()> {
        let (covers, cells, is_abandoned): (Span, Vec<(u32, Span)>, bool) =
            postcard::from_bytes(&findings).map_err(garbled)?;
        if is_abandoned {
            self.cutter.abandon();
        }
        // The slots have done their work, and need only differ.
        *self.notes.lock() =
            Notes { covers, cells: cells.into_iter().map(|cell| ((0, cell.0.into()), cell)).collect() };
        Ok(())
    }
}

impl Watcher for Cutter {
    fn added_field(&self) -> Field {
        Self::field()
    }

    fn watch(self: Arc<Self>, brief: Vec<u8>) -> Result<Arc<dyn FileWatch>> {
        let (only, is_small): (Option<Vec<Span>>, bool) = postcard::from_bytes(&brief).map_err(garbled)?;
        Ok(Arc::new(only.map_or_else(|| self.whole_file(is_small), |spans| self.part_of_file(spans))))
    }
}

impl std::fmt::Debug for Cutter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cutter").field("span", &self.span).finish_non_exhaustive()
    }
}
