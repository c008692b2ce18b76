//! The text of Redshift's UNLOAD: delimited, CSV or JSON lines, with values spelt as its clients get them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{Array, RecordBatch, StringViewArray};
use itertools::Itertools;
use owlake_base::{Column, Result, Type};
use owlake_functions::redshift::render;

use super::codec::Stream;
use super::{Encoder, unwritable};

#[derive(Debug, Default)]
pub struct UnloadText {
    pub is_csv: bool,
    pub is_json: bool,
    pub delimiter: char,
    pub null: String,
    pub has_header: bool,
    pub adds_quotes: bool,
    pub escapes: bool,
    /// Values that will not read back as they were.
    pub ambiguous: AtomicU64,
}

struct TextEncoder {
    stream: Box<dyn Stream>,
    columns: Arc<[Column]>,
    format: Arc<UnloadText>,
}

pub(super) fn encoder(
    mut stream: Box<dyn Stream>,
    columns: Arc<[Column]>,
    format: Arc<UnloadText>,
) -> Result<Box<dyn Encoder>> {
    if format.has_header {
        let mut line = String::new();
        format.write_fields(columns.iter().map(|column| Some(column.name.as_str())), &mut line);
        stream.write_all(line.as_bytes()).map_err(unwritable)?;
    }
    Ok(Box::new(TextEncoder { stream, columns, format }))
}

impl UnloadText {
    pub(super) fn warning(&self) -> Option<String> {
        let count = self.ambiguous.load(Relaxed);
        (count > 0).then(|| {
            format!(
                "{count} of the values hold the delimiter, a quote or a line break, and will not read back as they were. \
                 ESCAPE, CSV or PARQUET would keep them."
            )
        })
    }

    fn write_fields<'a>(&self, fields: impl Iterator<Item = Option<&'a str>>, out: &mut String) {
        for (index, field) in fields.enumerate() {
            out.extend((index > 0).then_some(self.delimiter));
            match field {
                Some(text) if self.is_csv => self.write_csv(text, out),
                None if self.is_csv => out.push_str(&self.null),
                Some(text) => self.write_plain(text, self.escapes, out),
                None => self.write_plain(&self.null, false, out),
            }
        }
        out.push('\n');
    }

    /// Quotes also tell an empty string from NULL.
    fn write_csv(&self, text: &str, out: &mut String) {
        match text == self.null || text.contains([self.delimiter, '"', '\n', '\r']) {
            true => out.extend(["\"", &text.replace('"', "\"\""), "\""]),
            false => out.push_str(text),
        }
    }

    fn write_plain(&self, text: &str, escapes: bool, out: &mut String) {
        let special = [if self.adds_quotes { '"' } else { self.delimiter }, '\n', '\r'];
        out.extend(self.adds_quotes.then_some('"'));
        if escapes {
            for character in text.chars() {
                let is_special = special.contains(&character) || [self.delimiter, '\\'].contains(&character);
                out.extend(is_special.then_some('\\').into_iter().chain([character]));
            }
        } else {
            self.ambiguous.fetch_add(text.contains(special).into(), Relaxed);
            out.push_str(text);
        }
        out.extend(self.adds_quotes.then_some('"'));
    }
}

fn write_object<'a>(fields: impl Iterator<Item = (&'a Column, Option<&'a str>)>, out: &mut String) {
    let string = |text: &str| serde_json::Value::from(text).to_string();
    let members = fields.map(|(Column { name, ty }, text)| {
        let value = match text {
            None => "null".to_owned(),
            Some(text) if *ty == Type::Boolean => (text == "t").to_string(),
            Some(text) if ty.is_numeric() && text.ends_with(|last: char| last.is_ascii_digit()) => text.to_owned(),
            Some(text) if *ty == Type::Json || ty.is_nested() => text.to_owned(),
            Some(text) => string(text),
        };
        format!("{}:{value}", string(name))
    });
    out.push_str(&format!("{{{}}}\n", members.format(",")));
}

impl Encoder for TextEncoder {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let rendered = rows.columns().iter().zip(&*self.columns).map(|(values, column)| render(values, &column.ty));
        let (columns, mut text): (Vec<StringViewArray>, _) = (rendered.try_collect()?, String::new());
        for row in 0..rows.num_rows() {
            let fields = columns.iter().map(|texts| texts.is_valid(row).then(|| texts.value(row)));
            match self.format.is_json {
                true => write_object(self.columns.iter().zip(fields), &mut text),
                false => self.format.write_fields(fields, &mut text),
            }
        }
        self.stream.write_all(text.as_bytes()).map_err(unwritable)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.stream.end().map_err(unwritable)
    }
}
