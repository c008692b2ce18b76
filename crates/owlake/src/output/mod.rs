//! The forms in which a result is written. Each takes a batch at a time, and holds at most a page of rows.

mod athena;
pub mod cost_line;
mod csv;
mod json;
mod table;

use std::io::{self, Write};

use arrow::array::{Array, RecordBatch, StringArray};
use owlake_base::{Column, Dialect, Error};

pub use self::athena::{Row, column_info};
pub use self::table::printable;

#[derive(Debug, Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns, for reading
    #[default]
    Table,
    /// Athena's result file: a header, every value quoted, NULL as nothing
    Csv,
    /// An array with an object for each row
    Json,
    /// An object on each line
    Jsonl,
    /// What `aws athena get-query-results` prints
    Athena,
}

/// Writes nothing before it has rows or is finished, so a query that fails early leaves no output.
pub trait ResultWriter: Send {
    fn write(&mut self, rows: &RecordBatch, out: &mut dyn Write) -> Result<(), WriteError>;

    /// Ends a result that is complete.
    fn finish(self: Box<Self>, out: &mut dyn Write) -> Result<(), WriteError>;
}

#[derive(Debug)]
pub enum WriteError {
    Statement(Error),
    Io(io::Error),
}

impl Format {
    /// `is_text` says that the rows are the lines of one text, which people read better without a frame.
    pub fn writer(self, columns: Vec<Column>, is_text: bool, dialect: Dialect) -> Box<dyn ResultWriter> {
        match self {
            Self::Table if is_text => Box::new(table::TextWriter::new(columns)),
            Self::Table => Box::new(table::TableWriter::new(columns)),
            Self::Csv => Box::new(csv::CsvWriter::new(columns)),
            Self::Json => Box::new(json::JsonWriter::new(columns, json::Framing::Array)),
            Self::Jsonl => Box::new(json::JsonWriter::new(columns, json::Framing::Lines)),
            Self::Athena => Box::new(athena::AthenaWriter::new(columns, dialect)),
        }
    }
}

/// A batch as Athena's text.
pub struct TextRows {
    columns: Vec<StringArray>,
    count: usize,
}

impl TextRows {
    pub fn render(rows: &RecordBatch, columns: &[Column]) -> Result<Self, Error> {
        let rendered =
            rows.columns().iter().zip(columns).map(|(array, column)| owlake_functions::render(array, &column.ty));
        Ok(Self { columns: rendered.collect::<Result<_, _>>()?, count: rows.num_rows() })
    }

    pub fn iter(&self) -> impl Iterator<Item = impl Iterator<Item = Option<&str>>> {
        (0..self.count)
            .map(|row| self.columns.iter().map(move |column| column.is_valid(row).then(|| column.value(row))))
    }
}

fn header(columns: &[Column]) -> impl Iterator<Item = Option<&str>> {
    columns.iter().map(|column| Some(column.name.as_str()))
}

impl From<Error> for WriteError {
    fn from(error: Error) -> Self {
        Self::Statement(error)
    }
}

impl From<io::Error> for WriteError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}
