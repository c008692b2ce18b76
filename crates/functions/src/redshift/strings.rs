//! String functions whose names or meanings differ from Athena's.

use arrow::array::ArrayRef;
use data_encoding::HEXLOWER;
use md5::Md5;
use owlake_base::{Result, Type, bail, error};
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::{athena, cast};
use crate::kernel::Call;
use crate::table::{Function, kernel, rewrite};

/// The widest varchar.
const MAX_BYTES: usize = 65_535;
const OF_TEXT: &str = "(varchar) -> varchar";

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new(
        "rs.ascii",
        "The code of the first character, or 0.",
        &[kernel("(varchar) -> integer", |call| {
            call.map1(|text: &str| Ok(text.chars().next().map_or(0, |first| i64::from(u32::from(first)))))
        })],
    ),
    Function::new(
        "rs.charindex",
        "The position of the first string in the second, or 0.",
        &[rewrite("(varchar, varchar) -> bigint", |context, given, _| {
            athena(context, "strpos", given.into_iter().rev())
        })],
    ),
    Function::new(
        "rs.concat",
        "Joins two values as text, as `||` does.",
        &[rewrite("(any, any) -> varchar", |context, given, _| {
            let are_bytes = given.iter().all(|value| value.ty == Type::Varbinary);
            let ty = if are_bytes { Type::Varbinary } else { Type::VARCHAR };
            athena(
                context,
                "concat",
                given.into_iter().map(|value| cast(value, &ty, false)).collect::<Result<Vec<_>>>()?,
            )
        })],
    ),
    Function::new(
        "rs.crc32",
        "The CRC-32C, in hexadecimal.",
        &[kernel(OF_TEXT, |call| call.map1(|text: &str| Ok(format!("{:08x}", crc32c::crc32c(text.as_bytes())))))],
    ),
    Function::new(
        "rs.initcap",
        "Capitalizes each word, and puts the rest in lower case.",
        &[kernel(OF_TEXT, |call| {
            call.map1(|text: &str| {
                let (mut out, mut is_in_word) = (String::with_capacity(text.len()), false);
                for character in text.chars() {
                    if is_in_word {
                        out.extend(character.to_lowercase())
                    } else {
                        out.extend(character.to_uppercase())
                    }
                    is_in_word = character.is_alphanumeric();
                }
                Ok(out)
            })
        })],
    ),
    Function::new(
        "rs.left",
        "The first characters.",
        &[kernel("(varchar(x), bigint) -> varchar(x)", |call| {
            call.map2(|text: &str, count: i64| Ok(&text[..offset_of(text, not_negative(count)?)]))
        })],
    ),
    Function::new(
        "rs.len",
        "The number of characters, or of bytes in a varbyte.",
        &[
            kernel("(varchar) -> integer", |call| call.map1(|text: &str| Ok(text.chars().count() as i64))),
            kernel("(varbinary) -> integer", |call| call.map1(|bytes: &[u8]| Ok(bytes.len() as i64))),
        ],
    )
    .also(&["rs.length", "rs.char_length", "rs.character_length", "rs.textlen"]),
    Function::new(
        "rs.lpad",
        "Cuts or pads at the start to a length, with blanks or a text.",
        &[kernel("(varchar, bigint, varchar?) -> varchar", |call| pad(call, true))],
    ),
    Function::new(
        "rs.md5",
        "The MD5 digest, in hexadecimal.",
        &[kernel(OF_TEXT, |call| call.map1(|text| Ok(digest::<Md5>(text))))],
    ),
    Function::new(
        "rs.octet_length",
        "The number of bytes.",
        &[
            kernel("(varchar) -> integer", |call| call.map1(|text: &str| Ok(text.len() as i64))),
            kernel("(varbinary) -> integer", |call| call.map1(|bytes: &[u8]| Ok(bytes.len() as i64))),
        ],
    ),
    Function::new(
        "rs.quote_ident",
        "A name, in double quotes if it needs them.",
        &[kernel(OF_TEXT, |call| {
            call.map1(|name: &str| {
                let is_plain = name.starts_with(|it: char| it.is_ascii_lowercase() || it == '_')
                    && name.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '_');
                Ok(if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) })
            })
        })],
    ),
    Function::new(
        "rs.quote_literal",
        "A text as a string literal.",
        &[kernel(OF_TEXT, |call| {
            call.map1(|text: &str| Ok(format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))))
        })],
    ),
    Function::new(
        "rs.repeat",
        "Repeats a text, up to 65,535 bytes.",
        &[kernel("(varchar, bigint) -> varchar", |call| {
            call.map2(|text: &str, count: i64| within_limit(text.len(), count).map(|count| text.repeat(count)))
        })],
    )
    .also(&["rs.replicate"]),
    Function::new(
        "rs.replace",
        "Replaces each occurrence of a text.",
        &[kernel("(varchar, varchar, varchar) -> varchar", |call| {
            call.map3(|text: &str, old: &str, new: &str| {
                Ok(if old.is_empty() { text.to_owned() } else { text.replace(old, new) })
            })
        })],
    ),
    Function::new(
        "rs.right",
        "The last characters.",
        &[kernel("(varchar(x), bigint) -> varchar(x)", |call| {
            call.map2(|text: &str, count: i64| {
                Ok(&text[offset_of(text, text.chars().count().saturating_sub(not_negative(count)?))..])
            })
        })],
    ),
    Function::new(
        "rs.rpad",
        "Cuts or pads at the end to a length, with blanks or a text.",
        &[kernel("(varchar, bigint, varchar?) -> varchar", |call| pad(call, false))],
    ),
    Function::new(
        "rs.sha1",
        "The SHA-1 digest, in hexadecimal.",
        &[kernel(OF_TEXT, |call| call.map1(|text| Ok(digest::<Sha1>(text))))],
    )
    .also(&["rs.sha", "rs.func_sha1"]),
    Function::new(
        "rs.sha2",
        "The SHA-2 digest of 224, 256, 384 or 512 bits, in hexadecimal.",
        &[kernel("(varchar, integer) -> varchar", |call| {
            call.map2(|text: &str, bits: i64| match bits {
                224 => Ok(digest::<Sha224>(text)),
                0 | 256 => Ok(digest::<Sha256>(text)),
                384 => Ok(digest::<Sha384>(text)),
                512 => Ok(digest::<Sha512>(text)),
                _ => bail!(InvalidFunctionArgument, "sha2 has no digest of {bits} bits"),
            })
        })],
    ),
    Function::new(
        "rs.split_part",
        "One field of a delimited text, counted from 1; empty past the last.",
        &[kernel("(varchar(x), varchar, bigint) -> varchar(x)", |call| {
            call.map3(|text: &str, delimiter: &str, field: i64| match (delimiter, field) {
                (_, ..=0) => bail!(InvalidFunctionArgument, "The field of split_part must be greater than zero"),
                ("", _) => Ok(if field == 1 { text } else { "" }),
                _ => Ok(text.split(delimiter).nth(field as usize - 1).unwrap_or("")),
            })
        })],
    ),
    Function::new(
        "rs.strtol",
        "Reads a whole number in a base from 2 to 36.",
        &[kernel("(varchar, integer) -> bigint", |call| {
            call.map2(|text: &str, base: i64| {
                let digits = if base == 16 { text.trim().replacen("0x", "", 1) } else { text.trim().to_owned() };
                let value = (2..=36).contains(&base).then(|| i64::from_str_radix(&digits, base as u32).ok()).flatten();
                value.ok_or_else(|| error!(InvalidFunctionArgument, "'{text:.80}' is not a number in base {base}"))
            })
        })],
    ),
    Function::new(
        "rs.substring",
        "The characters from a position, to the end or for a length. Positions before 1 count towards the length.",
        &[kernel("(varchar(x), bigint, bigint?) -> varchar(x)", |call| {
            let (texts, starts, lengths) = (call.column::<&str>(0)?, call.column::<i64>(1)?, call.optional::<i64>(2)?);
            call.map(|row| {
                let (text, skipped) = (texts.get(row), starts.get(row).saturating_sub(1));
                let rest = &text[offset_of(text, skipped.max(0) as usize)..];
                let Some(lengths) = &lengths else { return Ok(rest) };
                let count = (not_negative(lengths.get(row))? as i64).saturating_add(skipped.min(0));
                Ok(&rest[..offset_of(rest, count.max(0) as usize)])
            })
        })],
    )
    .also(&["rs.substr"]),
    Function::new(
        "rs.to_hex",
        "A number or a varbyte in hexadecimal.",
        &[
            kernel("(bigint) -> varchar", |call| call.map1(|value: i64| Ok(format!("{value:x}")))),
            kernel("(varbinary) -> varchar", |call| call.map1(|bytes: &[u8]| Ok(HEXLOWER.encode(bytes)))),
        ],
    ),
];

fn digest<D: Digest>(text: &str) -> String {
    HEXLOWER.encode(&D::digest(text))
}

fn offset_of(text: &str, characters: usize) -> usize {
    text.char_indices().nth(characters).map_or(text.len(), |(offset, _)| offset)
}

fn not_negative(length: i64) -> Result<usize> {
    length.try_into().map_err(|_| error!(InvalidFunctionArgument, "A substring's length cannot be negative"))
}

fn within_limit(bytes_each: usize, count: i64) -> Result<usize> {
    let count = count.max(0) as usize;
    if bytes_each.saturating_mul(count) > MAX_BYTES {
        bail!(ValueTooLong, "The result would be longer than {MAX_BYTES} bytes");
    }
    Ok(count)
}

fn pad(call: &Call, is_at_start: bool) -> Result<ArrayRef> {
    let (texts, lengths, fillers) = (call.column::<&str>(0)?, call.column::<i64>(1)?, call.optional::<&str>(2)?);
    call.write(|row, out| {
        let (text, length) = (texts.get(row), within_limit(1, lengths.get(row))?);
        let filler = fillers.as_ref().map_or(" ", |fillers| fillers.get(row));
        out.extend(filler.chars().cycle().take(length.saturating_sub(text.chars().count())));
        out.insert_str(if is_at_start { out.len() } else { 0 }, &text[..offset_of(text, length)]);
        Ok(())
    })
}
