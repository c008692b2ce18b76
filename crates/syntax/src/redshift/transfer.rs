//! COPY and UNLOAD. Their options come in any order.

use owlake_base::{Dialect, Error, Result, error};
use sqlparser::tokenizer::Token;

use super::{Copy, Options, TransferOption, Unload};
use crate::ddl::cursor::Cursor;
use crate::ddl::unsupported::refuse;
use crate::script::START;

/// What follows an option's name.
#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Nothing,
    Value,
    OptionalString,
    /// ON, OFF or the like, if anything.
    Switch,
    /// A number and MB or GB. The value is in bytes.
    Size,
}

use Takes::*;

#[rustfmt::skip]
const COMMON: &[(&str, Takes)] = &[
    ("IAM_ROLE", Value), ("CREDENTIALS", Value), ("REGION", Value), ("DELIMITER", Value), ("NULL", Value),
    ("CSV", Nothing), ("PARQUET", Nothing), ("ESCAPE", Nothing), ("MANIFEST", Nothing),
    ("GZIP", Nothing), ("BZIP2", Nothing), ("ZSTD", Nothing),
];

#[rustfmt::skip]
const FOR_COPY: &[(&str, Takes)] = &[
    ("JSON", OptionalString), ("AVRO", OptionalString), ("ORC", Nothing), ("LZOP", Nothing), ("QUOTE", Value),
    ("IGNOREHEADER", Value), ("MAXERROR", Value), ("DATEFORMAT", Value), ("TIMEFORMAT", Value),
    ("ACCEPTINVCHARS", OptionalString), ("ACCEPTANYDATE", Nothing), ("BLANKSASNULL", Nothing), ("EMPTYASNULL", Nothing),
    ("EXPLICIT_IDS", Nothing), ("FILLRECORD", Nothing), ("IGNOREBLANKLINES", Nothing), ("REMOVEQUOTES", Nothing),
    ("ROUNDEC", Nothing), ("TRIMBLANKS", Nothing), ("TRUNCATECOLUMNS", Nothing), ("NOLOAD", Nothing),
    ("SERIALIZETOJSON", Nothing), ("ENCODING UTF8", Nothing), ("ENCODING AS UTF8", Nothing),
    ("COMPUPDATE", Switch), ("STATUPDATE", Switch), ("COMPROWS", Value),
];

#[rustfmt::skip]
const FOR_UNLOAD: &[(&str, Takes)] = &[
    ("JSON", Nothing), ("VERBOSE", Nothing), ("HEADER", Nothing), ("ADDQUOTES", Nothing), ("INCLUDE", Nothing),
    ("ALLOWOVERWRITE", Nothing), ("CLEANPATH", Nothing), ("PARALLEL", Switch), ("MAXFILESIZE", Size),
    ("ROWGROUPSIZE", Size), ("EXTENSION", Value),
];

const UNSUPPORTED: &[&str] = &[
    "ENCRYPTED",
    "FIXEDWIDTH",
    "IGNOREALLERRORS",
    "KMS_KEY_ID",
    "MASTER_SYMMETRIC_KEY",
    "READRATIO",
    "SHAPEFILE",
    "SSH",
];

pub(super) fn copy(cursor: &mut Cursor) -> Result<Copy> {
    let table = cursor.table_name()?;
    let column_names = if cursor.is_at("(") { cursor.list(Cursor::name)? } else { Vec::new() };
    refuse(cursor, "COPY ", &["FROM STDIN", "TO"])?;
    cursor.expect("FROM")?;
    let source = cursor.string()?;
    let mut options = Options::default();
    while option(cursor, FOR_COPY, &mut options)? {}
    Ok(Copy { table, column_names, source, options })
}

pub(super) fn unload(cursor: &mut Cursor) -> Result<Unload> {
    cursor.expect("(")?;
    let position = cursor.position();
    // A place in the string is not a place in the statement.
    let query = crate::parse_query(&cursor.string()?, START, Dialect::Redshift)
        .map_err(|error| Error { position: Some(position), ..error })?;
    cursor.expect(") TO")?;
    let mut unload =
        Unload { query, destination: cursor.string()?, partitioned_by: Vec::new(), options: Options::default() };
    loop {
        if let Some(names) = cursor.after("PARTITION BY", |cursor| cursor.list(Cursor::name))? {
            unload.partitioned_by = names;
        } else if !option(cursor, FOR_UNLOAD, &mut unload.options)? {
            return Ok(unload);
        }
    }
}

/// Reads one option, and says whether there was one.
fn option(cursor: &mut Cursor, own: &[(&'static str, Takes)], options: &mut Options) -> Result<bool> {
    cursor.accept("WITH");
    cursor.accept("FORMAT");
    cursor.accept("AS");
    refuse(cursor, "The option ", UNSUPPORTED)?;
    let position = cursor.position();
    let no_keys = || {
        error!(NotSupported, "Access keys in a statement are not supported")
            .at(position)
            .with_hint("Write IAM_ROLE default, to use the server's own credentials.".to_owned())
    };
    if ["ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"].iter().any(|name| cursor.is_at(name)) {
        return Err(no_keys());
    }
    let Some(&(mut name, takes)) = COMMON.iter().chain(own).find(|(name, _)| cursor.accept(name)) else {
        return Ok(false);
    };
    let mut value = value(cursor, takes)?;
    if name == "CREDENTIALS" {
        let role = value.as_deref().and_then(|text| text.strip_prefix("aws_iam_role=")).ok_or_else(no_keys)?;
        (name, value) = ("IAM_ROLE", Some(role.to_owned()));
    }
    if options.has(name) {
        return Err(error!(SyntaxError, "The option {name} is given twice").at(position));
    }
    options.0.push(TransferOption { name, value, position });
    Ok(true)
}

fn value(cursor: &mut Cursor, takes: Takes) -> Result<Option<String>> {
    if takes != Nothing {
        cursor.accept("AS");
    }
    Ok(match takes {
        Nothing => None,
        Value if cursor.accept("DEFAULT") => Some("default".to_owned()),
        Value => Some(cursor.value()?),
        OptionalString => {
            matches!(cursor.peek(0), Token::SingleQuotedString(_)).then(|| cursor.string()).transpose()?
        }
        Switch => {
            let word = cursor.accept_any(&["ON", "TRUE", "PRESET", "OFF", "FALSE"]);
            Some((!matches!(word, Some("OFF" | "FALSE"))).to_string())
        }
        Size => {
            let megabytes = cursor.number::<f64>()?;
            let unit = if cursor.accept_any(&["MB", "GB"]) == Some("GB") { 1 << 30 } else { 1 << 20 };
            Some(((megabytes * f64::from(unit)) as u64).to_string())
        }
    })
}
