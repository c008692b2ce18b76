//! JSON text, and SUPER values, which are held as compact JSON. A path that leads nowhere gives NULL.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use indexmap::IndexMap;
use itertools::Itertools;
use owlake_base::{Result, Type, bail, error};
use serde_json::value::RawValue;

use super::{cast, is_text, render};
use crate::Typed;
use crate::casts::cast_array;
use crate::kernel::{Call, List};
use crate::table::{Function, Operator, kernel};

pub(super) static NAVIGATE: Operator = Operator::new("rs.navigate", |call| match call.argument_types()[1] {
    Type::BigInt => call.map2(|json: &str, index: i64| Ok(element(json, index).filter(|it| *it != "null"))),
    _ => call.map2(|json: &str, key: &str| Ok(member(json, key).filter(|it| *it != "null"))),
});
pub(super) static ELEMENTS: Operator = Operator::new("rs.elements", |call| {
    call.map1(|json: &str| {
        Ok(List(items(json).unwrap_or_default().into_iter().map(|it| Some(it).filter(|it| *it != "null"))))
    })
});

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new(
        "rs.array",
        "A SUPER array of the values.",
        &[kernel("() -> json; (json...) -> json", |call| {
            let values = texts(call)?;
            call.map(|row| Ok(format!("[{}]", values.iter().map(|it| or_null(it, row)).format(","))))
        })
        .called_on_null()],
    ),
    Function::new(
        "rs.can_json_parse",
        "Whether the text is JSON.",
        &[kernel("(varchar) -> boolean", |call| call.map1(|text| Ok(is_json(text))))],
    )
    .also(&["rs.is_valid_json"]),
    Function::new(
        "rs.get_array_length",
        "The length of a SUPER array.",
        &[
            kernel("(json) -> integer", |call| call.map1(|json: &str| Ok(items(json).map(|items| items.len() as i64)))),
            kernel("(array(T)) -> integer", |call| {
                let lists = call.array(0)?;
                call.map(|row| Ok(i64::from(lists.as_list::<i32>().value_length(row))))
            }),
        ],
    ),
    Function::new(
        "rs.is_valid_json_array",
        "Whether the text is a JSON array.",
        &[kernel("(varchar) -> boolean", |call| call.map1(|text| Ok(items(text).is_some())))],
    ),
    Function::new(
        "rs.json_array_length",
        "The length of a JSON array. In this and the next two, a last argument of true makes bad JSON give NULL.",
        &[kernel("(varchar, boolean?) -> integer", |call| {
            from_json(call, |_, text| Ok(items(text).map(|items| items.len() as i64)))
        })],
    ),
    Function::new(
        "rs.json_extract_array_element_text",
        "An element of a JSON array as text, counted from 0; or an empty string.",
        &[kernel("(varchar, bigint, boolean?) -> varchar", |call| {
            let indexes = call.column::<i64>(1)?;
            from_json(call, |row, text| {
                Ok(items(text).map(|_| element(text, indexes.get(row)).map_or("".into(), plain_text)))
            })
        })],
    ),
    Function::new(
        "rs.json_extract_path_text",
        "The value under up to five keys as text, or an empty string.",
        &[kernel(
            "(varchar, varchar...) -> varchar; (varchar, varchar, boolean) -> varchar; (varchar, varchar, varchar, boolean) -> varchar; \
             (varchar, varchar, varchar, varchar, boolean) -> varchar; (varchar, varchar, varchar, varchar, varchar, boolean) -> varchar; \
             (varchar, varchar, varchar, varchar, varchar, varchar, boolean) -> varchar",
            |call| {
                let count = call.argument_types().iter().filter(|ty| is_text(ty)).count();
                let keys: Vec<_> = (1..count).map(|index| call.column::<&str>(index)).try_collect()?;
                from_json(call, |row, text| {
                    let found = keys.iter().try_fold(text, |json, keys| exact_member(json, keys.get(row)));
                    Ok((found.is_some() || text.is_empty() || is_json(text))
                        .then(|| found.map_or("".into(), plain_text)))
                })
            },
        )],
    ),
    Function::new(
        "rs.json_parse",
        "Reads JSON text as a SUPER value.",
        &[kernel("(varchar) -> json", |call| call.map1(|text| compact(text).ok_or_else(|| not_json(text))))],
    ),
    Function::new(
        "rs.json_serialize",
        "A SUPER value as JSON text.",
        &[kernel("(json) -> varchar", |call| call.array(0))],
    ),
    Function::new(
        "rs.json_typeof",
        "`object`, `array`, `string`, `number`, `boolean` or `null`.",
        &[kernel("(json) -> varchar", |call| {
            call.map1(|json: Option<&str>| {
                Ok(match json.and_then(|json| json.bytes().next()) {
                    Some(b'{') => "object",
                    Some(b'[') => "array",
                    Some(b'"') => "string",
                    Some(b't' | b'f') => "boolean",
                    Some(b'n') | None => "null",
                    Some(_) => "number",
                })
            })
        })
        .called_on_null()],
    ),
    Function::new(
        "rs.object",
        "A SUPER object of keys and values, given in turn.",
        &[kernel("() -> json; (json...) -> json", |call| {
            let values = texts(call)?;
            call.map(|row| {
                let is_key = |keys: &StringViewArray| or_null(keys, row).starts_with('"');
                if values.len() % 2 == 1 || !values.iter().step_by(2).all(is_key) {
                    bail!(InvalidFunctionArgument, "object takes a string and a value for each member");
                }
                Ok(format!(
                    "{{{}}}",
                    values.chunks(2).map(|pair| pair.iter().map(|it| or_null(it, row)).join(":")).format(",")
                ))
            })
        })
        .called_on_null()],
    ),
    Function::new(
        "rs.split_to_array",
        "Splits a text at commas, or at another delimiter, into a SUPER array.",
        &[kernel("(varchar, varchar?) -> json", |call| {
            let (texts, delimiters) = (call.column::<&str>(0)?, call.optional::<&str>(1)?);
            call.map(|row| {
                let delimiter = delimiters.as_ref().map_or(",", |it| it.get(row));
                Ok(serde_json::Value::from_iter(
                    texts.get(row).split(delimiter).filter(|it| !(delimiter.is_empty() && it.is_empty())),
                )
                .to_string())
            })
        })],
    ),
];

/// `value.key` or `value[index]`.
pub fn navigate(value: Typed, step: Typed) -> Result<Typed> {
    let step = if is_text(&step.ty) { cast(step, &Type::VARCHAR, false)? } else { cast(step, &Type::BigInt, false)? };
    Ok(NAVIGATE.apply(vec![value, step], Type::Json))
}

/// An array of a SUPER array's elements. Any other value has none.
pub fn elements(value: Typed) -> Typed {
    ELEMENTS.apply(vec![value], Type::array(Type::Json))
}

pub(super) fn to_super(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    if ty.is_nested() || matches!(ty, Type::Boolean | Type::Unknown) {
        return cast_array(array, ty, &Type::Json);
    }
    let is_number = |text: &str| ty.is_numeric() && text.ends_with(|last: char| last.is_ascii_digit());
    let json = |text: &str| if is_number(text) { text.to_owned() } else { serde_json::Value::from(text).to_string() };
    Ok(Arc::new(render(array, ty)?.iter().map(|text| text.map(json)).collect::<StringViewArray>()))
}

/// The text of each scalar, to be read as `ty`. A number with a fraction is cut for an integer.
pub(super) fn scalar_texts(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    let text = |json| match json {
        "null" => None,
        _ if json.starts_with(['{', '[']) => None,
        _ if ty.is_integer() && !json.contains(['"', 'e', 'E']) => json.split('.').next().map(Cow::from),
        _ => Some(plain_text(json)),
    };
    Ok(Arc::new(array.as_string_view().iter().map(|json| text(json?)).collect::<StringViewArray>()))
}

/// `None` if the text is not JSON.
pub fn compact(text: &str) -> Option<String> {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let is_kept = |character: &char| {
        is_in_string ^= *character == '"' && !is_escaped;
        is_escaped = *character == '\\' && !is_escaped;
        is_in_string || !character.is_ascii_whitespace()
    };
    is_json(text).then(|| text.chars().filter(is_kept).collect())
}

/// `read` gives `None` for a text that is not the JSON it needs.
fn from_json<'a, R: crate::kernel::Output>(
    call: &'a Call,
    read: impl Fn(usize, &'a str) -> Result<Option<R>>,
) -> Result<ArrayRef> {
    let last = call.argument_types().len() - 1;
    let forgives = (call.argument_types()[last] == Type::Boolean).then(|| call.column::<bool>(last)).transpose()?;
    let texts = call.column::<&str>(0)?;
    call.map(|row| match read(row, texts.get(row))? {
        None if !forgives.as_ref().is_some_and(|flags| flags.get(row)) => Err(not_json(texts.get(row))),
        value => Ok(value),
    })
}

fn not_json(text: &str) -> owlake_base::Error {
    error!(InvalidFunctionArgument, "JSON parsing error in '{text:.80}'")
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok()
}

fn items(json: &str) -> Option<Vec<&str>> {
    Some(serde_json::from_str::<Vec<&RawValue>>(json).ok()?.into_iter().map(RawValue::get).collect())
}

fn element(json: &str, index: i64) -> Option<&str> {
    items(json)?.get(usize::try_from(index).ok()?).copied()
}

fn members(json: &str) -> Option<IndexMap<Cow<'_, str>, &RawValue>> {
    serde_json::from_str(json).ok()
}

fn exact_member<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    members(json)?.get(key).map(|value| value.get())
}

/// Names are folded to lower case, so a key in another case serves if there is no better one.
fn member<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    let members = members(json)?;
    let other_case = || members.iter().find(|(own, _)| own.eq_ignore_ascii_case(key)).map(|(_, value)| value);
    members.get(key).or_else(other_case).map(|value| value.get())
}

/// A string without its quotes, nothing for a null, and anything else as compact JSON.
fn plain_text(json: &str) -> Cow<'_, str> {
    match json.as_bytes() {
        [b'"', ..] => serde_json::from_str::<String>(json).map_or(json.into(), Cow::Owned),
        [b'{' | b'[', ..] => compact(json).map_or(json.into(), Cow::Owned),
        b"null" => "".into(),
        _ => json.into(),
    }
}

fn texts(call: &Call) -> Result<Vec<StringViewArray>> {
    (0..call.argument_types().len()).map(|index| Ok(call.array(index)?.as_string_view().clone())).collect()
}

fn or_null(values: &StringViewArray, row: usize) -> &str {
    if values.is_null(row) { "null" } else { values.value(row) }
}
