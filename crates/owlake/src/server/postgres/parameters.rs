//! Turns a bound value into a literal. Its text is always quoted, so a value can never be more than a value.

use chrono::{DateTime, NaiveDate, NaiveTime};
use itertools::Itertools;
use owlake_functions::redshift::WireType;
use owlake_syntax::redshift::quote_string;

use super::reports::Failure;
use super::rows::{EPOCH_DAYS, EPOCH_MICROSECONDS, NUMERIC_NEGATIVE};

pub(super) const TEXT_OID: u32 = 25;
pub(super) const UNKNOWN_OID: u32 = 705;
const BYTEA_OID: u32 = 17;
const OID_OID: u32 = 26;
/// Their binary form is their text.
const PLAIN_TEXT_OIDS: [u32; 7] = [0, 19, TEXT_OID, 114, 1042, 1043, 4000];

/// `None` for text, and for types that we lack. Those become a string, which takes the type of where it is used.
fn type_name(oid: u32) -> Option<&'static str> {
    match oid {
        BYTEA_OID => Some("varbyte"),
        OID_OID => Some("int8"),
        _ if PLAIN_TEXT_OIDS.contains(&oid) => None,
        _ => WireType::ALL.iter().find(|ty| ty.oid == oid).map(|ty| ty.short_name),
    }
}

/// What stands for a parameter while a statement is described.
pub(super) fn stand_in(oid: u32) -> String {
    match type_name(oid) {
        None => "NULL".to_owned(),
        Some("numeric") => "NULL::numeric(18, 4)".to_owned(),
        Some(name) => format!("NULL::{name}"),
    }
}

/// `number` counts from 1.
pub(super) fn as_sql(value: Option<&[u8]>, oid: u32, is_binary: bool, number: usize) -> Result<String, Failure> {
    let Some(bytes) = value else { return Ok(stand_in(oid)) };
    let name = type_name(oid);
    let text = match is_binary && !PLAIN_TEXT_OIDS.contains(&oid) {
        true => name.and_then(|name| binary_text(bytes, name)).ok_or_else(|| {
            Failure::Protocol(
                "22P03",
                format!("Parameter ${number} is not a binary value of type {oid} that can be read"),
            )
        })?,
        false => String::from_utf8(bytes.to_vec())
            .map_err(|_| Failure::Protocol("22021", format!("Parameter ${number} is not UTF-8")))?,
    };
    let quoted = quote_string(&text);
    Ok(match name {
        None => quoted,
        Some("varbyte") => format!("from_hex({})", quote_string(text.trim_start_matches("\\x"))),
        Some("numeric") if text.contains(char::is_alphabetic) => format!("{quoted}::float8"),
        Some("numeric") => {
            let digits = text.trim().trim_start_matches(['+', '-']);
            let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
            let whole = whole.trim_start_matches('0').len().clamp(1, 38);
            let scale = fraction.len().min(38 - whole);
            format!("{quoted}::numeric({}, {scale})", whole + scale)
        }
        Some(name) => format!("{quoted}::{name}"),
    })
}

fn binary_text(bytes: &[u8], name: &str) -> Option<String> {
    let integer = || match bytes.len() {
        2 | 4 | 8 => {
            Some(bytes[1..].iter().fold(i64::from(bytes[0].cast_signed()), |value, byte| value << 8 | i64::from(*byte)))
        }
        _ => None,
    };
    Some(match name {
        "bool" => (*bytes.iter().exactly_one().ok()? != 0).to_string(),
        "int2" | "int4" | "int8" => integer()?.to_string(),
        "float4" => format!("{:e}", f32::from_be_bytes(bytes.try_into().ok()?)),
        "float8" => format!("{:e}", f64::from_be_bytes(bytes.try_into().ok()?)),
        "numeric" => numeric_text(bytes)?,
        "varbyte" => hex::encode(bytes),
        "date" => NaiveDate::from_epoch_days(i32::try_from(integer()?).ok()?.checked_add(EPOCH_DAYS)?)?.to_string(),
        "time" => {
            let microseconds = u64::try_from(integer()?).ok()?;
            let (seconds, nanoseconds) =
                ((microseconds / 1_000_000).try_into().ok()?, (microseconds % 1_000_000) as u32 * 1000);
            NaiveTime::from_num_seconds_from_midnight_opt(seconds, nanoseconds)?.to_string()
        }
        "timestamp" | "timestamptz" => {
            DateTime::from_timestamp_micros(integer()?.checked_add(EPOCH_MICROSECONDS)?)?.naive_utc().to_string()
        }
        "interval" => {
            let (microseconds, rest) = bytes.split_first_chunk()?;
            let (days, months) = rest.split_first_chunk()?;
            let (microseconds, days, months) = (
                i64::from_be_bytes(*microseconds),
                i32::from_be_bytes(*days),
                i32::from_be_bytes(months.try_into().ok()?),
            );
            let sign = if microseconds < 0 { "-" } else { "" };
            let (seconds, fraction) =
                (microseconds.unsigned_abs() / 1_000_000, microseconds.unsigned_abs() % 1_000_000);
            format!("{months} months {days} days {sign}{seconds}.{fraction:06} seconds")
        }
        _ => return None,
    })
}

pub(super) fn numeric_text(bytes: &[u8]) -> Option<String> {
    let words = bytes.as_chunks().0.iter().map(|word| u16::from_be_bytes(*word)).collect_vec();
    let [count, weight, sign @ (0 | NUMERIC_NEGATIVE), scale, groups @ ..] = &words[..] else { return None };
    let (weight, scale) = (i32::from(weight.cast_signed()), usize::from(*scale));
    if usize::from(*count) != groups.len() || groups.iter().any(|group| *group > 9999) {
        return None;
    }
    let group = |power: i32| {
        format!("{:04}", usize::try_from(weight - power).ok().and_then(|index| groups.get(index)).unwrap_or(&0))
    };
    let (whole, fraction) =
        ((0..=weight).rev().map(group).join(""), (1..=scale.div_ceil(4) as i32).map(|it| group(-it)).join(""));
    let whole = Some(whole.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0");
    Some(format!(
        "{}{whole}{}{}",
        if *sign == 0 { "" } else { "-" },
        if scale > 0 { "." } else { "" },
        &fraction[..scale]
    ))
}
