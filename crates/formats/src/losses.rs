//! What a scan could not read as it was written. Athena says nothing of these; we give its answer, and a warning.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use owlake_base::{Result, bail};
use owlake_catalog::{LostSample, LostValues};
use owlake_storage::Location;
use parking_lot::Mutex;

use crate::cleansing::{Action, Fault, Rule};
use crate::reader::{ReadColumn, ReadRequest, ScanFile};

const SAMPLES_KEPT: usize = 5;
const SAMPLE_CHARACTERS: usize = 200;
const WARNINGS_PER_SCAN: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Loss {
    NoMatch,
    NotJson,
    TextAfterJson,
    OpenQuote,
    SurplusFields,
    DroppedEscape,
    LineNotUtf8,
    Unparsed,
    Inexact,
    TooLong,
    NotUtf8,
    Cleansed(Rule),
}

/// Which losses fail the query, by the table's `use.null.for.invalid.data`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tolerance {
    All,
    AsAthena,
    Nothing,
}

/// One decoder's losses since its last batch.
pub(crate) struct Losses {
    request: Arc<ReadRequest>,
    tolerance: Tolerance,
    /// The line being decoded, counted from the start of the split.
    pub line: u64,
    /// The index among the request's columns of the one being decoded.
    pub column: usize,
    tallies: BTreeMap<(Option<usize>, Loss), Tally<NumberedText>>,
}

/// A line, the text, and what it became.
type NumberedText = (u64, String, Option<String>);

/// One scan's losses.
#[derive(Debug, Default)]
pub(crate) struct LossLog {
    read: Mutex<Tallies>,
    by_file: Mutex<HashMap<Location, Tallies>>,
    /// Those of the files that were answered from saved state.
    inherited: Mutex<Vec<LostValues>>,
    /// Those of the files that workers have read.
    pub elsewhere_by_file: Mutex<HashMap<Location, Vec<LostValues>>>,
}

/// By the position and name of their column.
type Tallies = BTreeMap<LogKey, Tally<Sample>>;
type LogKey = (Option<(usize, String)>, Loss);

#[derive(Debug)]
struct Tally<T> {
    count: u64,
    samples: Vec<T>,
}

#[derive(Debug, Clone)]
struct Sample {
    file: Location,
    numbering: LineNumbering,
    line: u64,
    text: String,
    modified: Option<String>,
}

/// Where a batch's lines come from.
pub(crate) struct LinePlace<'a> {
    pub file: &'a ScanFile,
    pub numbering: LineNumbering,
}

/// A split learns the numbers of its lines only when all those before it have counted theirs.
#[derive(Debug, Clone, Default)]
pub(crate) struct LineNumbering {
    pub lines_per_split: Arc<[OnceLock<u64>]>,
    pub split: usize,
}

impl Loss {
    /// Completes "3 values..." or "1 line...".
    fn description(self) -> String {
        let fixed = match self {
            Self::Cleansed(rule) => return rule.description(),
            Self::NoMatch => "did not match the pattern and became NULLs",
            Self::NotJson => "did not parse as a JSON record and became NULLs",
            Self::TextAfterJson => "had text after the JSON record, which was ignored",
            Self::OpenQuote => "ended inside quotes, so the last field was dropped",
            Self::SurplusFields => "had more fields than the table has columns",
            Self::DroppedEscape => "had an escape character, which was dropped",
            Self::Unparsed => "did not parse and became NULL",
            Self::Inexact => "changed to fit the type",
            Self::TooLong => "lost the characters beyond the type's length",
            Self::NotUtf8 | Self::LineNotUtf8 => "had bytes that are not UTF-8, which were replaced",
        };
        fixed.to_owned()
    }

    fn is_of_a_value(self) -> bool {
        self >= Self::Unparsed && !matches!(self, Self::Cleansed(Rule { fault: Fault::ColumnCount, .. }))
    }
}

impl Losses {
    pub fn new(request: Arc<ReadRequest>, tolerance: Tolerance) -> Self {
        Self { request, tolerance, line: 0, column: 0, tallies: BTreeMap::new() }
    }

    pub fn tolerates_nothing(&self) -> bool {
        self.tolerance == Tolerance::Nothing
    }

    /// For what Athena lets pass.
    #[cold]
    pub fn note(&mut self, loss: Loss, text: &[u8]) -> Result<()> {
        if self.tolerates_nothing() && !matches!(loss, Loss::NotUtf8 | Loss::LineNotUtf8) {
            return self.fail(loss, text);
        }
        self.tally(loss, text, None);
        Ok(())
    }

    /// For what one of Spectrum's rules has dealt with.
    #[cold]
    pub fn note_cleansed(&mut self, rule: Rule, text: &[u8], modified: Option<&[u8]>) -> Result<()> {
        if rule.action == Action::Fail {
            return self.fail(Loss::Cleansed(rule), text);
        }
        self.tally(Loss::Cleansed(rule), text, modified);
        Ok(())
    }

    pub fn current_column(&self) -> &ReadColumn {
        &self.request.columns[self.column]
    }

    fn tally(&mut self, loss: Loss, text: &[u8], modified: Option<&[u8]>) {
        let column = loss.is_of_a_value().then_some(self.column);
        let tally = self.tallies.entry((column, loss)).or_insert(Tally { count: 0, samples: Vec::new() });
        tally.count += 1;
        if tally.samples.len() < SAMPLES_KEPT {
            tally.samples.push((self.line, excerpt(text), modified.map(excerpt)));
        }
    }

    /// For a value over which Athena fails the query. The caller reads it as NULL if this does not.
    #[cold]
    pub fn refuse(&mut self, text: &[u8]) -> Result<()> {
        if self.tolerance == Tolerance::All { self.note(Loss::Unparsed, text) } else { self.fail(Loss::Unparsed, text) }
    }

    fn fail(&self, loss: Loss, text: &[u8]) -> Result<()> {
        let text = quoted(&excerpt(text));
        let problem = match loss {
            Loss::Cleansed(Rule { fault, .. }) => {
                let place = loss.is_of_a_value().then(|| format!(" in column '{}'", self.current_column().name));
                bail!(
                    HiveBadData,
                    "{text}{} {}, and {} is FAIL",
                    place.unwrap_or_default(),
                    fault.problem(),
                    fault.property()
                )
            }
            Loss::NoMatch => "does not match the pattern",
            Loss::NotJson | Loss::TextAfterJson => "is not a JSON record",
            Loss::OpenQuote => "ends inside quotes",
            Loss::SurplusFields => "has more fields than the table has columns",
            Loss::DroppedEscape => "has an escape character that escapes nothing",
            Loss::LineNotUtf8 | Loss::NotUtf8 => "is not UTF-8",
            Loss::Unparsed | Loss::Inexact | Loss::TooLong => {
                let column = &self.request.columns[self.column];
                bail!(HiveBadData, "{text} does not fit column '{}' of type {}", column.name, column.ty)
            }
        };
        bail!(HiveBadData, "{text} {problem}")
    }

    /// Moves what has been noted into the scan's log.
    pub fn report(&mut self, place: &LinePlace) {
        for ((column, loss), found) in std::mem::take(&mut self.tallies) {
            let column = column.map(|index| &self.request.columns[index]);
            let key = (column.map(|column| (column.position, column.name.clone())), loss);
            let (log, file) = (&place.file.source.counters.losses, &place.file.stored.location);
            let numbering = &place.numbering;
            let sample = |(line, text, modified)| Sample {
                file: file.clone(),
                numbering: numbering.clone(),
                line,
                text,
                modified,
            };
            place.file.source.scans.count_bad_values(found.count);
            let samples: Vec<_> = found.samples.into_iter().map(sample).collect();
            for tallies in [&mut *log.read.lock(), log.by_file.lock().entry(file.clone()).or_default()] {
                let tally = tallies.entry(key.clone()).or_insert(Tally { count: 0, samples: Vec::new() });
                tally.count += found.count;
                tally.samples.extend(samples.iter().cloned());
                // Threads finish in any order, but the samples should be the same on every run.
                tally.samples.sort_by(|left, right| left.order().cmp(&right.order()));
                tally.samples.truncate(SAMPLES_KEPT);
            }
        }
    }
}

impl LossLog {
    pub fn summary(&self) -> Vec<LostValues> {
        let mut all = summarize(&self.read.lock());
        merge(&mut all, self.inherited.lock().clone());
        all
    }

    pub fn by_file(&self) -> HashMap<Location, Vec<LostValues>> {
        let mut all = self.elsewhere_by_file.lock().clone();
        all.extend(self.by_file.lock().iter().map(|(file, tallies)| (file.clone(), summarize(tallies))));
        all
    }

    pub fn inherit(&self, losses: Vec<LostValues>) {
        merge(&mut self.inherited.lock(), losses);
    }
}

fn summarize(tallies: &Tallies) -> Vec<LostValues> {
    let sample = |sample: &Sample| LostSample {
        file: sample.file.to_string(),
        line: sample.numbering.in_file(sample.line),
        text: sample.text.clone(),
        modified: sample.modified.clone(),
    };
    let summarize = |((column, loss), tally): (&LogKey, &Tally<Sample>)| LostValues {
        column: column.as_ref().map(|(_, name)| name.clone()),
        problem: loss.description(),
        handling: if let Loss::Cleansed(rule) = loss { Some(rule.handling()) } else { None },
        count: tally.count,
        samples: tally.samples.iter().map(sample).collect(),
    };
    tallies.iter().map(summarize).collect()
}

pub(crate) fn merge(all: &mut Vec<LostValues>, more: Vec<LostValues>) {
    for losses in more {
        let Some(alike) = all.iter_mut().find(|it| it.column == losses.column && it.problem == losses.problem) else {
            all.push(losses);
            continue;
        };
        alike.count += losses.count;
        alike.samples.extend(losses.samples);
        alike.samples.sort_by(|left, right| (&left.file, left.line).cmp(&(&right.file, right.line)));
        alike.samples.truncate(SAMPLES_KEPT);
    }
}

pub(crate) fn warnings(table: &str, losses: &[LostValues]) -> Vec<String> {
    let warning = |LostValues { column, problem, count, samples, .. }: &LostValues| {
        let LostSample { file, line, text, .. } = samples.first()?;
        let plural = if *count == 1 { "" } else { "s" };
        let subject = match column {
            Some(column) => format!("value{plural} in column '{column}'"),
            None => format!("line{plural}"),
        };
        let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
        Some(format!("{count} {subject} of {table} {problem}. The first is in {file}{line}: {}", quoted(text)))
    };
    let mut warnings: Vec<_> = losses.iter().take(WARNINGS_PER_SCAN).filter_map(warning).collect();
    if losses.len() > WARNINGS_PER_SCAN {
        warnings.push(format!("More was lost in reading {table}: see system.lost_values"));
    }
    warnings
}

impl Sample {
    fn order(&self) -> (&Location, usize, u64) {
        (&self.file, self.numbering.split, self.line)
    }
}

impl<'a> LinePlace<'a> {
    /// For a file that is read as one split.
    pub fn whole(file: &'a ScanFile) -> Self {
        Self { file, numbering: LineNumbering::default() }
    }
}

impl LineNumbering {
    pub fn in_file(&self, line_in_split: u64) -> Option<u64> {
        // Lines count from 1. Zero is a place in a file that has none.
        if line_in_split == 0 {
            return None;
        }
        let earlier: Option<u64> = self.lines_per_split[..self.split].iter().map(OnceLock::get).sum();
        Some(earlier? + line_in_split)
    }
}

pub(crate) fn excerpt(text: &[u8]) -> String {
    let start = String::from_utf8_lossy(&text[..text.len().min(SAMPLE_CHARACTERS * 4 + 4)]);
    match start.char_indices().nth(SAMPLE_CHARACTERS) {
        Some((end, _)) => format!("{}...", &start[..end]),
        None => start.into_owned(),
    }
}

/// Control characters are spelt out, since they would otherwise be invisible or act on the terminal.
pub(crate) fn quoted(text: &str) -> String {
    let visible = |character: char| match character.is_control() {
        true => character.escape_default().to_string(),
        false => character.to_string(),
    };
    format!("'{}'", text.chars().map(visible).collect::<String>())
}
