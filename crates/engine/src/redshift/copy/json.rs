//! Picks COPY's columns out of JSON records.

use std::borrow::Cow;
use std::collections::HashMap;

use itertools::Itertools;
use owlake_base::{Result, Type, bail, error};
use owlake_catalog::LocalColumn;
use owlake_storage::Location;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::convert::{Fault, Texts};
use crate::statement::Statement;

const INVALID_JSON: u32 = 1216;
const MAX_PATHS_BYTES: u64 = 1 << 20;

pub(super) struct JsonFields {
    /// One for each column, with whether the column is SUPER.
    paths: Vec<(Vec<Step>, bool)>,
    /// For `'auto'`, which is told of names that differ only in case.
    statement: Option<Box<Statement>>,
    ignores_case: bool,
}

enum Step {
    Member(String),
    Element(usize),
}

type Members<'a> = HashMap<Cow<'a, str>, &'a RawValue>;

impl JsonFields {
    pub async fn new(mapping: &str, columns: &[LocalColumn], statement: &Statement) -> Result<Self> {
        let keyword = mapping.to_lowercase();
        let paths = match keyword.as_str() {
            "auto" | "auto ignorecase" => {
                columns.iter().map(|column| vec![Step::Member(column.name.clone())]).collect()
            }
            "noshred" => vec![Vec::new()],
            _ => read_paths(&Location::parse(mapping)?, statement).await?,
        };
        if paths.len() != columns.len() {
            bail!(
                LoadError,
                "'{mapping}' gives {} values for each record, and COPY loads {} columns",
                paths.len(),
                columns.len()
            );
        }
        Ok(Self {
            paths: paths.into_iter().zip(columns.iter().map(|column| column.ty == Type::Json)).collect(),
            statement: (keyword == "auto").then(|| statement.clone().into()),
            ignores_case: keyword == "auto ignorecase",
        })
    }

    pub fn read<'a>(&self, record: &'a [u8], line: u64, texts: &mut Texts<'a>) {
        texts.begin_row(record, line);
        let is_by_name = self.statement.is_some() || self.ignores_case;
        let whole = match serde_json::from_slice::<&RawValue>(record) {
            Ok(whole) if whole.get().starts_with('{') || !is_by_name => whole,
            Ok(_) => {
                return texts.refuse_row(Fault::new(
                    None,
                    INVALID_JSON,
                    "the record is not a JSON object".to_owned(),
                    record,
                ));
            }
            Err(cause) => {
                return texts.refuse_row(Fault::new(
                    None,
                    INVALID_JSON,
                    format!("the record is not JSON: {cause}"),
                    record,
                ));
            }
        };
        let members: Members = serde_json::from_str(whole.get()).unwrap_or_default();
        for (column, (path, is_super)) in self.paths.iter().enumerate() {
            let value = match &path[..] {
                [Step::Member(name), rest @ ..] => self.member(&members, name).and_then(|value| follow(value, rest)),
                path => follow(whole, path),
            };
            let text = value.map(RawValue::get).filter(|text| *text != "null");
            let string = text
                .filter(|text| !is_super && text.starts_with('"'))
                .and_then(|text| serde_json::from_str::<String>(text).ok());
            texts.push(column, string.as_deref().or(text).map(str::as_bytes));
        }
        texts.end_row();
    }

    fn member<'a>(&self, members: &Members<'a>, name: &str) -> Option<&'a RawValue> {
        members.get(name).copied().or_else(|| {
            let (near, value) = members.iter().find(|(own, _)| own.to_lowercase() == name)?;
            if let Some(statement) = &self.statement {
                statement.warn(format!(
                    "The member \"{near}\" was not loaded into column '{name}'. JSON 'auto ignorecase' would load it."
                ));
            }
            self.ignores_case.then_some(*value)
        })
    }
}

fn follow<'a>(value: &'a RawValue, path: &[Step]) -> Option<&'a RawValue> {
    path.iter().try_fold(value, |value, step| match step {
        Step::Member(name) => serde_json::from_str::<Members>(value.get()).ok()?.remove(name.as_str()),
        Step::Element(index) => serde_json::from_str::<Vec<&RawValue>>(value.get()).ok()?.get(*index).copied(),
    })
}

async fn read_paths(location: &Location, statement: &Statement) -> Result<Vec<Vec<Step>>> {
    #[derive(Deserialize)]
    struct File {
        jsonpaths: Vec<String>,
    }
    let store = statement.scans.store();
    let Some(file) = store.head(location).await?.filter(|file| file.size <= MAX_PATHS_BYTES) else {
        bail!(HiveFileNotFound, "The JSONPaths file {location} does not exist, or is larger than 1 MiB");
    };
    let file: File = serde_json::from_slice(&store.read(&file, 0..file.size).await?)
        .map_err(|cause| error!(LoadError, "{location} is not a JSONPaths file: {cause}"))?;
    let path = |text: &String| {
        parse_path(text).ok_or_else(|| error!(LoadError, "In {location}, '{text}' is not a path to one value"))
    };
    file.jsonpaths.iter().map(path).try_collect()
}

/// Such as `$.a['b c'][0]`.
fn parse_path(text: &str) -> Option<Vec<Step>> {
    let (mut rest, mut steps) = (text.trim().strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let (step, after) = match rest.as_bytes() {
            [b'.', ..] => {
                let (name, after) = rest[1..].split_at(rest[1..].find(['.', '[']).unwrap_or(rest.len() - 1));
                (!name.is_empty() && name != "*").then(|| (Step::Member(name.to_owned()), after))?
            }
            [b'[', quote @ (b'\'' | b'"'), ..] => {
                let (name, after) = rest[2..].split_once(&format!("{}]", char::from(*quote)))?;
                (Step::Member(name.to_owned()), after)
            }
            _ => rest
                .strip_prefix('[')?
                .split_once(']')
                .and_then(|(index, after)| Some((Step::Element(index.parse().ok()?), after)))?,
        };
        steps.push(step);
        rest = after;
    }
    Some(steps)
}
