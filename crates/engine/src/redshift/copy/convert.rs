//! Converts what COPY has read into the columns' types, and keeps count of the records that don't convert.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{Array, ArrayBuilder, ArrayRef, AsArray, BinaryViewArray, BooleanArray, RecordBatch};
use arrow::array::{StringViewArray, StringViewBuilder, new_null_array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use owlake_base::{Error, Result, Type, error};
use owlake_catalog::{LoadFault, LocalColumn};
use owlake_functions::redshift::{TimeFormat, compact_json, is_text, render, try_assign_array, type_name};
use owlake_storage::Location;
use owlake_syntax::redshift::Options;

use super::count;
use crate::statement::Statement;

const MAX_ERRORS: u64 = 100_000;
const FAULTS_KEPT: usize = 100;
const EXCERPT_BYTES: usize = 1024;

pub(super) struct Converter {
    statement: Statement,
    table: String,
    pub columns: Vec<LocalColumn>,
    date_format: Option<TimeFormat>,
    time_format: Option<TimeFormat>,
    replacement: Option<String>,
    accepts_any_date: bool,
    blanks_as_null: bool,
    empty_as_null: bool,
    rounds_decimals: bool,
    trims_blanks: bool,
    truncates: bool,
    max_errors: u64,
    errors: AtomicU64,
}

/// A batch of records before conversion.
#[derive(Default)]
pub(super) struct Given<'a> {
    /// For each column, unless the file lacks it.
    pub values: Vec<Option<(ArrayRef, Type)>>,
    /// For each record, its line and its text.
    pub places: Vec<(u64, &'a [u8])>,
    /// The first of each bad record, by its row.
    pub faults: BTreeMap<usize, Fault>,
    /// Whether the values are all text as a file spells it.
    pub is_spelt: bool,
}

pub(super) struct Fault {
    column: Option<usize>,
    code: u32,
    problem: String,
    value: String,
}

/// Gathers the fields of text records.
pub(super) struct Texts<'a> {
    converter: &'a Converter,
    columns: Vec<StringViewBuilder>,
    given: Given<'a>,
}

impl Fault {
    pub fn new(column: Option<usize>, code: u32, problem: String, value: &[u8]) -> Self {
        Self { column, code, problem, value: excerpt(value) }
    }
}

impl Converter {
    pub fn new(statement: Statement, table: String, columns: Vec<LocalColumn>, options: &Options) -> Result<Self> {
        Ok(Self {
            statement,
            table,
            columns,
            date_format: options.value("DATEFORMAT").map(TimeFormat::new),
            time_format: options.value("TIMEFORMAT").map(TimeFormat::new),
            replacement: options.find("ACCEPTINVCHARS").map(|it| it.value.clone().unwrap_or_else(|| "?".to_owned())),
            accepts_any_date: options.has("ACCEPTANYDATE"),
            blanks_as_null: options.has("BLANKSASNULL"),
            empty_as_null: options.has("EMPTYASNULL"),
            rounds_decimals: options.has("ROUNDEC"),
            trims_blanks: options.has("TRIMBLANKS"),
            truncates: options.has("TRUNCATECOLUMNS"),
            max_errors: count(options, "MAXERROR", MAX_ERRORS)?,
            errors: AtomicU64::new(0),
        })
    }

    pub fn texts(&self) -> Texts<'_> {
        let columns = self.columns.iter().map(|_| StringViewBuilder::new()).collect();
        Texts { converter: self, columns, given: Given { is_spelt: true, ..Given::default() } }
    }

    /// The good records. It fails once there have been more bad ones than MAXERROR.
    pub fn convert(&self, given: Given, file: &Location, schema: &SchemaRef) -> Result<RecordBatch> {
        let Given { values, places, mut faults, is_spelt } = given;
        let mut arrays = Vec::new();
        for (index, (column, given)) in self.columns.iter().zip(values).enumerate() {
            let (given, ty) =
                given.unwrap_or_else(|| (new_null_array(&column.ty.arrow(), places.len()), column.ty.clone()));
            let in_column =
                |cause: Error| error!(LoadError, "Cannot load {file} into column '{}': {}", column.name, cause.message);
            let converted = self.convert_column(&given, &ty, &column.ty, is_spelt).map_err(in_column)?;
            let is_lenient = self.accepts_any_date && matches!(column.ty, Type::Date | Type::Timestamp(_));
            let needs_value = column.is_not_null && column.identity.is_none();
            for row in (0..places.len()).filter(|row| converted.is_null(*row)).take(converted.null_count()) {
                if given.is_valid(row) && !is_lenient && !faults.contains_key(&row) {
                    faults.insert(row, misfit(index, &column.ty, render(&given.slice(row, 1), &ty)?.value(0)));
                } else if needs_value {
                    faults.entry(row).or_insert_with(|| {
                        Fault::new(Some(index), 1213, "it has no value, and is NOT NULL".to_owned(), b"")
                    });
                }
            }
            arrays.push(converted);
        }
        let batch = RecordBatch::try_new(schema.clone(), arrays)?;
        if faults.is_empty() {
            return Ok(batch);
        }
        let is_good = BooleanArray::from_iter((0..places.len()).map(|row| Some(!faults.contains_key(&row))));
        faults.into_iter().try_for_each(|(row, fault)| self.report(fault, file, places[row]))?;
        Ok(filter_record_batch(&batch, &is_good)?)
    }

    /// Values that don't convert become NULL.
    fn convert_column(&self, given: &ArrayRef, from: &Type, to: &Type, is_spelt: bool) -> Result<ArrayRef> {
        let format = match to {
            Type::Date => self.date_format.as_ref(),
            Type::Timestamp(_) | Type::TimestampWithZone(_) => self.time_format.as_ref(),
            _ => None,
        };
        let texts = given.as_string_view_opt().filter(|_| is_spelt).into_iter().flatten();
        match (to, format) {
            (_, Some(format)) if is_text(from) || from.is_numeric() => {
                format.read(&(Arc::new(render(given, from)?) as _), to)
            }
            (Type::Json, _) if is_spelt => {
                Ok(Arc::new(StringViewArray::from_iter(texts.map(|text| compact_json(text?)))))
            }
            (Type::Varbinary, _) if is_spelt => {
                Ok(Arc::new(BinaryViewArray::from_iter(texts.map(|text| hex::decode(text?).ok()))))
            }
            _ => try_assign_array(given, from, to, self.truncates),
        }
    }

    /// What the options make of a field before it is converted.
    fn tidy<'a>(&self, text: &'a str, ty: &Type) -> Option<&'a str> {
        let is_blank = text.trim_ascii().is_empty();
        match *ty {
            Type::Char(_) | Type::Varchar(_) if text.is_empty() => (!self.empty_as_null).then_some(text),
            Type::Char(_) | Type::Varchar(_) if is_blank && self.blanks_as_null => None,
            Type::Char(_) | Type::Varchar(_) => Some(if self.trims_blanks { text.trim_end() } else { text }),
            _ if is_blank => None,
            Type::Decimal { scale, .. } if !self.rounds_decimals => {
                let surplus =
                    text.trim_ascii_end().split_once('.').and_then(|(_, fraction)| fraction.get(scale.into()..));
                let surplus = surplus
                    .filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()) && !text.contains(['e', 'E']));
                Some(&text[..text.trim_ascii_end().len() - surplus.map_or(0, str::len)])
            }
            _ => Some(text),
        }
    }

    fn report(&self, fault: Fault, file: &Location, (line, record): (u64, &[u8])) -> Result<()> {
        let column = fault.column.map(|index| &self.columns[index]);
        let unit = if record.is_empty() && fault.code != 1214 { "row" } else { "line" };
        let place =
            format!("{file}, {unit} {line}{}", column.map(|it| format!(", column '{}'", it.name)).unwrap_or_default());
        let failure = error!(LoadError, "Load into table '{}' failed at {place}: {}", self.table, fault.problem);
        let kept = &mut self.statement.facts.lock().load_faults;
        kept.extend((kept.len() < FAULTS_KEPT).then(|| LoadFault {
            table: self.table.clone(),
            file: file.to_string(),
            line,
            column: column.map(|column| column.name.clone()),
            column_type: column.map(|column| type_name(&column.ty)),
            raw_line: excerpt(record),
            raw_value: fault.value,
            code: fault.code,
            reason: fault.problem,
        }));
        if self.errors.fetch_add(1, Relaxed) < self.max_errors {
            return Ok(());
        }
        let header =
            (line == 1 && !record.is_empty()).then_some("If the file starts with a header, add IGNOREHEADER 1.");
        Err(failure.with_hint(header.unwrap_or("Nothing was loaded. STL_LOAD_ERRORS has the record.").to_owned()))
    }

    pub fn warn_of_skipped_records(&self) {
        if let errors @ 1.. = self.errors.load(Relaxed) {
            self.statement
                .warn(format!("{errors} record(s) could not be loaded. STL_LOAD_ERRORS has the first of them."));
        }
    }
}

/// With Redshift's number for it.
fn misfit(column: usize, ty: &Type, value: &str) -> Fault {
    let (code, problem) = match ty {
        Type::Char(_) | Type::Varchar(_) => (1204, "is too long for"),
        Type::Date => (1205, "is not a valid"),
        Type::Timestamp(_) | Type::TimestampWithZone(_) => (1206, "is not a valid"),
        Type::Real | Type::Double => (1208, "is not a valid"),
        Type::Decimal { .. } => (1209, "is not a valid"),
        Type::Boolean => (1210, "is not a valid"),
        Type::Json => (1224, "is not a valid"),
        _ => (1207, "is not a valid"),
    };
    let shown = value.chars().take(80).collect::<String>();
    Fault::new(Some(column), code, format!("{shown:?} {problem} {}", type_name(ty)), value.as_bytes())
}

fn excerpt(text: &[u8]) -> String {
    String::from_utf8_lossy(&text[..text.len().min(EXCERPT_BYTES)]).into_owned()
}

impl<'a> Texts<'a> {
    pub fn begin_row(&mut self, record: &'a [u8], line: u64) {
        self.given.places.push((line, record));
    }

    pub fn push(&mut self, column: usize, field: Option<&[u8]>) {
        let text = field.and_then(|bytes| match (str::from_utf8(bytes), &self.converter.replacement) {
            (Ok(text), _) => Some(Cow::Borrowed(text)),
            (Err(_), Some(replacement)) => {
                let parts = bytes
                    .utf8_chunks()
                    .map(|chunk| chunk.valid().to_owned() + &replacement.repeat(chunk.invalid().len()));
                Some(parts.collect::<String>().into())
            }
            (Err(_), None) => {
                let problem = "it has bytes that are not UTF-8, which only ACCEPTINVCHARS replaces".to_owned();
                self.note(Fault::new(Some(column), 1220, problem, bytes));
                None
            }
        });
        let ty = &self.converter.columns[column].ty;
        self.columns[column].append_option(text.as_deref().and_then(|text| self.converter.tidy(text, ty)));
    }

    /// Columns that got no field are NULL.
    pub fn end_row(&mut self) {
        let rows = self.given.places.len();
        self.columns.iter_mut().rev().take_while(|column| column.len() < rows).for_each(StringViewBuilder::append_null);
    }

    pub fn refuse_row(&mut self, fault: Fault) {
        self.note(fault);
        self.end_row();
    }

    fn note(&mut self, fault: Fault) {
        self.given.faults.entry(self.given.places.len() - 1).or_insert(fault);
    }

    pub fn finish(mut self) -> Given<'a> {
        let values = self.columns.iter_mut().map(|column| Some((Arc::new(column.finish()) as ArrayRef, Type::VARCHAR)));
        Given { values: values.collect_vec(), ..self.given }
    }
}
