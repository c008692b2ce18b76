//! POSIX regular expressions, and the patterns of LIKE and SIMILAR TO.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int32Type;
use fancy_regex::{Captures, Regex, RegexBuilder};
use owlake_base::{Result, bail, error};

use crate::kernel::Call;
use crate::table::{Function, kernel};

/// Steps back allowed in one search.
const MAX_BACKTRACKING: usize = 10_000_000;

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new(
        "rs.regexp_count",
        "The number of matches, from a position. The last argument's letters are `i` to ignore case, `c` and `p`.",
        &[kernel("(varchar, varchar, integer?, varchar?) -> integer", |call| {
            search(call, 2, 3, |_, regex, _, rest| Ok(matches(regex, rest).collect::<Result<Vec<_>>>()?.len() as i64))
        })],
    ),
    Function::new(
        "rs.regexp_instr",
        "The position of a match, given where to start, which match, and 1 for the position after it; or 0.",
        &[kernel("(varchar, varchar, integer?, integer?, integer?, varchar?) -> integer", position)],
    ),
    Function::new(
        "rs.regexp_replace",
        "Removes each match from a position on, or replaces it by a text in which `\\\\1` is a group.",
        &[kernel("(varchar, varchar, varchar?, integer?, varchar?) -> varchar", replace)],
    ),
    Function::new(
        "rs.regexp_substr",
        "A match, given where to start and which match; or an empty string. The letter `e` asks for its first group.",
        &[kernel("(varchar, varchar, integer?, integer?, varchar?) -> varchar", |call| {
            search(call, 2, 4, |row, regex, _, rest| {
                let found = nth(regex, rest, row.number(3, 1)?)?;
                Ok(found.map_or("", |span| &rest[span]).to_owned())
            })
        })],
    ),
    Function::new(
        "rs.$matches",
        "",
        &[kernel("(varchar, varchar, integer?, varchar?) -> boolean", |call| {
            search(call, 2, 3, |_, pattern, _, text| pattern.regex.is_match(text).map_err(gave_up))
        })],
    ),
    Function::new(
        "rs.$like_pattern",
        "",
        &[kernel("(varchar, varchar) -> varchar", |call| {
            respell(
                call,
                |out, character, is_escaped| {
                    out.extend((character == '\\' || is_escaped && "%_".contains(character)).then_some('\\'));
                    out.push(character);
                },
                ("", ""),
            )
        })],
    ),
    Function::new(
        "rs.$similar_pattern",
        "",
        &[kernel("(varchar, varchar) -> varchar", |call| {
            let write = |out: &mut String, character: char, is_escaped: bool| match character {
                '%' if !is_escaped => out.push_str(".*"),
                '_' if !is_escaped => out.push('.'),
                _ if is_escaped || ".$\\".contains(character) => {
                    out.push_str(&fancy_regex::escape(&character.to_string()))
                }
                _ => out.push(character),
            };
            respell(call, write, ("^(?:", ")$"))
        })],
    ),
];

struct Pattern {
    regex: Regex,
    wants_group: bool,
}

impl Pattern {
    fn new(text: &str, letters: &str) -> Result<Self> {
        if let Some(letter) = letters.chars().find(|letter| !"ciep".contains(*letter)) {
            bail!(InvalidFunctionArgument, "'{letter}' is not an option of a regular expression");
        }
        let ignores_case = letters.rfind('i') > letters.rfind('c');
        let built = RegexBuilder::new(&format!("(?s{}){text}", if ignores_case { "i" } else { "" }))
            .backtrack_limit(MAX_BACKTRACKING)
            .build();
        let regex =
            built.map_err(|_| error!(InvalidFunctionArgument, "'{text:.80}' is not a valid regular expression"))?;
        Ok(Self { regex, wants_group: letters.contains('e') })
    }
}

/// `each` is given the row, the pattern, the text before the starting position and the text from there on.
fn search<R: crate::kernel::Output>(
    call: &Call,
    start_argument: usize,
    letters_argument: usize,
    each: impl Fn(Row, &Pattern, &str, &str) -> Result<R>,
) -> Result<ArrayRef> {
    let constants = [1, letters_argument];
    let has_letters = call.argument_types().len() > letters_argument;
    let prepare =
        |call: &Call| Pattern::new(call.constant(1)?, if has_letters { call.constant(letters_argument)? } else { "" });
    // Varying patterns split the batch, so the other arguments are read from each part.
    call.prepared_from(&constants[..1 + usize::from(has_letters)], prepare, |part, pattern| {
        let (texts, starts) = (part.column::<&str>(0)?, part.optional::<i64>(start_argument)?);
        part.map(|row| {
            let (text, skipped) = (texts.get(row), starts.as_ref().map_or(0, |starts| starts.get(row).max(1) - 1));
            let (before, rest) =
                text.split_at(text.char_indices().nth(skipped as usize).map_or(text.len(), |(at, _)| at));
            each(Row { call: part, row }, pattern, before, rest)
        })
    })
}

fn matches<'a>(pattern: &'a Pattern, text: &'a str) -> impl Iterator<Item = Result<Captures<'a, str>>> {
    pattern.regex.captures_iter(text).map(|found| found.map_err(gave_up))
}

fn nth(pattern: &Pattern, text: &str, occurrence: i64) -> Result<Option<std::ops::Range<usize>>> {
    let found = matches(pattern, text).nth(occurrence.max(1) as usize - 1).transpose()?;
    Ok(found.and_then(|groups| groups.get(usize::from(pattern.wants_group && groups.len() > 1)).map(|it| it.range())))
}

fn position(call: &Call) -> Result<ArrayRef> {
    search(call, 2, 5, |row, pattern, before, rest| {
        let Some(span) = nth(pattern, rest, row.number(3, 1)?)? else { return Ok(0) };
        let offset = if row.number(4, 0)? == 0 { span.start } else { span.end };
        Ok((before.chars().count() + rest[..offset].chars().count() + 1) as i64)
    })
}

fn replace(call: &Call) -> Result<ArrayRef> {
    search(call, 3, 4, |row, pattern, before, rest| {
        let template = row.call.optional::<&str>(2)?.map_or("", |templates| templates.get(row.row));
        let (mut out, mut copied) = (before.to_owned(), 0);
        for groups in matches(pattern, rest) {
            let groups = groups?;
            let Some(whole) = groups.get(0) else { continue };
            out.push_str(&rest[std::mem::replace(&mut copied, whole.end())..whole.start()]);
            let mut characters = template.chars().peekable();
            while let Some(character) = characters.next() {
                let marks_group = character == '\\' || character == '$';
                match characters.next_if(|next| marks_group && next.is_ascii_digit() || character == '\\') {
                    Some(digit @ '0'..='9') => {
                        out.extend(groups.get(digit as usize - '0' as usize).map(|it| it.as_str()))
                    }
                    escaped => out.push(escaped.unwrap_or(character)),
                }
            }
        }
        Ok(out + &rest[copied..])
    })
}

/// Rewrites a pattern a character at a time. `write` is told whether the character was escaped.
fn respell(call: &Call, write: impl Fn(&mut String, char, bool), (opening, closing): (&str, &str)) -> Result<ArrayRef> {
    call.map2(|pattern: &str, escape: &str| {
        if escape.chars().count() > 1 {
            bail!(InvalidFunctionArgument, "The escape must be one character");
        }
        let (mut out, mut characters) = (opening.to_owned(), pattern.chars());
        while let Some(character) = characters.next() {
            let escaped = escape.starts_with(character).then(|| characters.next()).flatten();
            write(&mut out, escaped.unwrap_or(character), escaped.is_some());
        }
        Ok(out + closing)
    })
}

fn gave_up(_: fancy_regex::Error) -> owlake_base::Error {
    error!(ExceededFunctionMemoryLimit, "The regular expression backtracks too much (limit: {MAX_BACKTRACKING} steps)")
}

struct Row<'a> {
    call: &'a Call<'a>,
    row: usize,
}

impl Row<'_> {
    fn number(&self, argument: usize, default: i64) -> Result<i64> {
        if argument >= self.call.argument_types().len() {
            return Ok(default);
        }
        let (array, is_constant) = self.call.raw(argument)?;
        Ok(array.as_primitive::<Int32Type>().value(if is_constant { 0 } else { self.row }).into())
    }
}
