//! The server's TOML file: access keys, users, and options under the names of their flags.

use std::ffi::OsString;
use std::path::Path;

use clap::parser::ValueSource;
use clap::{ArgMatches, Command};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::cli::Failure;
use crate::server::{AccessKey, Login};

const SECTIONS: [&str; 2] = ["keys", "users"];

/// Who may use the APIs, and who the PostgreSQL port.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Access {
    pub keys: Vec<AccessKey>,
    pub users: Vec<Login>,
}

pub(super) fn access(path: &Path) -> Result<Access, Failure> {
    read(path)
}

/// The file's options as flags, but for those that a flag or a variable has set.
pub(in crate::cli) fn flags(path: &Path, serve: &Command, given: &ArgMatches) -> Result<Vec<OsString>, Failure> {
    let mut flags = Vec::new();
    for (name, value) in read::<Table>(path)?.into_iter().filter(|(name, _)| !SECTIONS.contains(&name.as_str())) {
        let unusable = |problem: &str| Failure::Usage(format!("'{name}' in {} {problem}", path.display()));
        let (id, flag) = (name.replace('-', "_"), name.replace('_', "-"));
        if !serve.get_arguments().any(|it| it.get_id() == &id && it.get_action().takes_values()) || id == "config" {
            return Err(unusable("is not an option of `owlake serve`"));
        }
        if given.value_source(&id).is_some_and(|source| source != ValueSource::DefaultValue) {
            continue;
        }
        for value in if let Value::Array(values) = value { values } else { vec![value] } {
            flags.push(OsString::from(match value {
                Value::String(text) => format!("--{flag}={text}"),
                Value::Integer(number) => format!("--{flag}={number}"),
                Value::Float(number) => format!("--{flag}={number}"),
                _ => return Err(unusable("must be text, a number, or a list of them")),
            }));
        }
    }
    Ok(flags)
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Failure> {
    let unreadable = |cause| Failure::Usage(format!("cannot read {}: {cause}", path.display()));
    let text = std::fs::read_to_string(path).map_err(unreadable)?;
    // The usual message shows the line, which may hold a secret.
    toml::from_str(&text).map_err(|cause| {
        let line = text.bytes().take(cause.span().map_or(0, |span| span.start)).filter(|byte| *byte == b'\n').count();
        Failure::Usage(format!("{}, line {}: {}", path.display(), line + 1, cause.message()))
    })
}
