//! Hive's SerDes for text, which turn a line into a row. They know nothing of where lines come from.

mod builder;
mod decimal_mark;
mod delimited;
mod grok;
mod json;
mod quoted_csv;
mod regex;
mod scalars;
mod temporal;

use std::sync::Arc;

use arrow::array::RecordBatch;
use itertools::Itertools;
use owlake_base::{Result, error};
use owlake_catalog::StorageDescriptor;

pub(crate) use builder::{ColumnBuilder, Values};
pub(crate) use decimal_mark::{DecimalMark, is_missing};
use delimited::Delimited;
pub(crate) use delimited::Delimiters;
use json::Json;
pub(crate) use quoted_csv::CsvSyntax;
use quoted_csv::QuotedCsv;
use regex::LinePattern;
use scalars::{ScalarParser, Spelling};

use crate::cleansing::{Cleanser, Policy};
use crate::losses::{LinePlace, Losses, Tolerance};
use crate::reader::ReadRequest;
use crate::row_filter::batch_of;

/// A batch of long lines ends early, after about this much text.
const BATCH_TEXT_BYTES: usize = 4 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Serde {
    Text,
    Csv,
    #[strum(serialize = "json")]
    OpenXJson,
    #[strum(serialize = "json")]
    HiveJson,
    Regex,
    Grok,
}

/// A table's SerDe, set up for the columns that one scan wants.
#[derive(Clone)]
pub(crate) struct RowFormat {
    request: Arc<ReadRequest>,
    syntax: Syntax,
    scalars: Arc<ScalarParser>,
    tolerance: Tolerance,
    policy: Option<Arc<Policy>>,
}

/// Each decoder has a copy, since they keep scratch space.
#[derive(Clone)]
enum Syntax {
    Delimited(Delimited),
    Csv(QuotedCsv),
    Json(Json),
    Pattern(LinePattern),
}

/// Gathers lines into batches.
pub(crate) struct RowDecoder {
    format: RowFormat,
    rows: Rows,
    text_bytes: usize,
}

/// The batch being built.
struct Rows {
    /// One for each of the request's columns.
    columns: Vec<ColumnBuilder>,
    count: usize,
    cells: Cells,
}

/// What every value passes through on its way into a column.
struct Cells {
    scalars: Arc<ScalarParser>,
    losses: Losses,
    /// Present for a Spectrum table.
    cleanser: Option<Cleanser>,
}

/// A table's or partition's SerDe properties.
#[derive(Clone, Copy)]
pub(crate) struct Options<'a> {
    pub storage: &'a StorageDescriptor,
    pub request: &'a ReadRequest,
}

impl Serde {
    pub fn of_class(class: &str) -> Option<Self> {
        Some(match class {
            "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"
            | "org.apache.hadoop.hive.serde2.columnar.ColumnarSerDe" => Self::Text,
            "org.apache.hadoop.hive.serde2.OpenCSVSerde" => Self::Csv,
            "org.openx.data.jsonserde.JsonSerDe" => Self::OpenXJson,
            "org.apache.hive.hcatalog.data.JsonSerDe"
            | "org.apache.hadoop.hive.serde2.JsonSerDe"
            | "com.amazon.emr.hive.serde.CloudTrailSerde" => Self::HiveJson,
            "org.apache.hadoop.hive.serde2.RegexSerDe" | "org.apache.hadoop.hive.contrib.serde2.RegexSerDe" => {
                Self::Regex
            }
            "com.amazonaws.glue.serde.GrokSerDe" => Self::Grok,
            _ => return None,
        })
    }
}

impl RowFormat {
    pub fn new(storage: &StorageDescriptor, request: &Arc<ReadRequest>) -> Result<Self> {
        let serde = Serde::of_class(&storage.serde)
            .ok_or_else(|| error!(HiveUnsupportedFormat, "Cannot read lines with SerDe {}", storage.serde))?;
        let options = Options { storage, request };
        let (syntax, spelling) = match serde {
            Serde::Text => (Syntax::Delimited(Delimited::new(options)), Spelling::Text),
            Serde::Csv => (Syntax::Csv(QuotedCsv::new(options)?), Spelling::Csv),
            Serde::OpenXJson => (Syntax::Json(Json::openx(options)), Spelling::OpenX),
            Serde::HiveJson => (Syntax::Json(Json::hive(options)), Spelling::HiveJson),
            Serde::Regex => (Syntax::Pattern(LinePattern::regex(options)?), Spelling::Java),
            Serde::Grok => (Syntax::Pattern(grok::compile(options)?), Spelling::Java),
        };
        let tolerance = match options.flag("use.null.for.invalid.data") {
            Some(true) => Tolerance::All,
            Some(false) => Tolerance::Nothing,
            None => Tolerance::AsAthena,
        };
        Ok(Self {
            request: request.clone(),
            syntax,
            scalars: Arc::new(ScalarParser::new(spelling, options)?),
            tolerance,
            policy: Policy::of(&request.table)?.map(Arc::new),
        })
    }

    pub fn decoder(&self) -> RowDecoder {
        let columns = self.request.columns.iter().map(|column| ColumnBuilder::new(&column.ty)).collect();
        let (losses, cleanser) =
            (Losses::new(self.request.clone(), self.tolerance), self.policy.clone().map(Cleanser::new));
        let cells = Cells { scalars: self.scalars.clone(), losses, cleanser };
        RowDecoder { format: self.clone(), rows: Rows { columns, count: 0, cells }, text_bytes: 0 }
    }
}

impl RowDecoder {
    /// Adds the line's row, or for JSON its rows. `number` is for reports of lost values.
    #[inline]
    pub fn push_line(&mut self, line: &[u8], number: u64) -> Result<()> {
        self.text_bytes += line.len();
        self.rows.cells.losses.line = number;
        match &mut self.format.syntax {
            Syntax::Delimited(syntax) => syntax.decode(line, &mut self.rows),
            Syntax::Csv(syntax) => syntax.decode(line, &mut self.rows),
            Syntax::Json(syntax) => syntax.decode(line, &mut self.rows),
            Syntax::Pattern(syntax) => syntax.decode(line, &mut self.rows),
        }
    }

    /// Adds a row of delimited text whose fields are already apart. `cell` takes an index among the request's columns.
    pub fn push_cells<'a>(&mut self, mut cell: impl FnMut(usize) -> Option<&'a [u8]>, number: u64) -> Result<()> {
        let Syntax::Delimited(syntax) = &self.format.syntax else {
            return Err(error!(HiveUnsupportedFormat, "only delimited text can be stored by columns"));
        };
        self.rows.cells.losses.line = number;
        self.rows.push(|index, column, cells| syntax.append_field(cell(index), column, cells))
    }

    pub fn is_full(&self) -> bool {
        self.rows.count >= self.format.request.batch_rows || self.text_bytes >= BATCH_TEXT_BYTES && !self.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.count == 0
    }

    /// Takes the rows so far, and reports what was lost from them.
    pub fn finish(&mut self, place: &LinePlace) -> Result<RecordBatch> {
        self.rows.cells.losses.report(place);
        self.text_bytes = 0;
        let columns = self.rows.columns.iter_mut().map(ColumnBuilder::finish).try_collect()?;
        let batch = batch_of(&self.format.request.schema, columns, std::mem::take(&mut self.rows.count))?;
        match &mut self.rows.cells.cleanser {
            Some(cleanser) => cleanser.without_dropped_rows(batch),
            None => Ok(batch),
        }
    }
}

impl Rows {
    /// `append` must add one value to each column that it is given.
    #[inline]
    fn push(&mut self, mut append: impl FnMut(usize, &mut ColumnBuilder, &mut Cells) -> Result<()>) -> Result<()> {
        self.cells.cleanser.iter_mut().for_each(|cleanser| cleanser.row = self.count);
        for (index, column) in self.columns.iter_mut().enumerate() {
            self.cells.losses.column = index;
            append(index, column, &mut self.cells)?;
        }
        self.count += 1;
        Ok(())
    }

    fn counts_fields(&self) -> bool {
        self.cells.cleanser.as_ref().is_some_and(Cleanser::counts_fields)
    }

    /// For a line that has more or fewer fields than the table has columns, before its row is pushed.
    fn note_miscount(&mut self, line: &[u8]) -> Result<()> {
        let Cells { cleanser: Some(cleanser), losses, .. } = &mut self.cells else { return Ok(()) };
        cleanser.row = self.count;
        cleanser.miscount(line, losses)
    }

    fn push_nulls(&mut self) {
        self.columns.iter_mut().for_each(ColumnBuilder::append_null);
        self.count += 1;
    }
}

impl<'a> Options<'a> {
    pub fn get(self, name: &str) -> Option<&'a str> {
        self.request.property(self.storage, name)
    }

    /// As in Java, whatever is not `true` is false.
    pub fn flag(self, name: &str) -> Option<bool> {
        self.get(name).map(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn is_set(self, name: &str) -> bool {
        self.flag(name) == Some(true)
    }

    /// Zero if it is not set.
    pub fn count(self, name: &str) -> Result<usize> {
        let invalid = |_| self.invalid(name, "must be a whole number");
        self.get(name).map_or(Ok(0), |text| text.trim().parse().map_err(invalid))
    }

    pub fn invalid(self, name: &str, problem: impl std::fmt::Display) -> owlake_base::Error {
        error!(HiveInvalidMetadata, "Property '{name}' of table {} {problem}", self.request.table.qualified_name())
    }

    fn required(self, name: &str) -> Result<&'a str> {
        self.get(name).ok_or_else(|| self.invalid(name, "is missing"))
    }

    /// Where the request's columns are among a line's fields.
    fn positions(self) -> Vec<usize> {
        self.request.columns.iter().map(|column| column.position).collect()
    }

    fn require_scalar_columns(self) -> Result<()> {
        match self.request.columns.iter().find(|column| column.ty.arrow().is_nested()) {
            Some(column) => Err(error!(
                HiveUnsupportedFormat,
                "SerDe {} cannot read column '{}' of type {}", self.storage.serde, column.name, column.ty
            )),
            None => Ok(()),
        }
    }
}
