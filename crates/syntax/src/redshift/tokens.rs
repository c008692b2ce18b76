//! Redshift's strings and names, and the forms of its grammar that are respelled for `sqlparser`.
//!
//! | Written | Parsed as |
//! |---|---|
//! | `$1` | `?1` |
//! | `MINUS`, `x ISNULL`, `x NOTNULL` | `EXCEPT`, `x IS NULL`, `x IS NOT NULL` |
//! | `SELECT TOP 3 DISTINCT` | `SELECT DISTINCT TOP 3` |
//! | `c.orders o AT i` | `c.orders o (o, i)` |
//! | `OPERATOR(pg_catalog.~)`, `pg_catalog.f(x)`, `x COLLATE c` | `~`, `f(x)`, `x` |

use owlake_base::{Position, Result, error};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::RedshiftDialect;
use crate::errors::position;
use crate::keywords::{is_word, keyword_of};
use crate::tokens::{name, placed_tokens};

const MAX_CATALOG_LIST_TOKENS: usize = 100;

/// Writes `text` as a string literal.
pub fn quote_string(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

pub fn quote_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Every kind of string becomes a plain one, and names are folded to lower case, quoted or not.
pub(crate) fn tokenize(text: &str, start: Position) -> Result<Vec<TokenWithSpan>> {
    let dialect = RedshiftDialect::default();
    let mut tokens = placed_tokens(Tokenizer::new(&dialect, text).with_unescape(false), start)?;
    for TokenWithSpan { token, .. } in &mut tokens {
        match token {
            Token::SingleQuotedString(text) | Token::NationalStringLiteral(text) => {
                *token = Token::SingleQuotedString(unescape(text));
            }
            Token::EscapedStringLiteral(text) => *token = Token::SingleQuotedString(std::mem::take(text)),
            Token::DollarQuotedString(text) => *token = Token::SingleQuotedString(std::mem::take(&mut text.value)),
            Token::Word(word) => word.value = word.value.replace("\"\"", "\"").to_lowercase(),
            _ => {}
        }
    }
    Ok(tokens)
}

/// A backslash starts a control character or an octal byte, and before anything else stands for nothing.
fn unescape(written: &str) -> String {
    let (mut text, mut bytes) = (Vec::with_capacity(written.len()), written.bytes().peekable());
    while let Some(byte) = bytes.next() {
        text.push(match byte {
            b'\'' => bytes.next().unwrap_or(byte),
            b'\\' => match bytes.next().unwrap_or(byte) {
                b'b' => 8,
                b'f' => 12,
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                first @ b'0'..=b'7' => std::iter::from_fn(|| bytes.next_if(|digit| (b'0'..=b'7').contains(digit)))
                    .take(2)
                    .fold(first - b'0', |code, digit| code.wrapping_mul(8) + (digit - b'0')),
                other => other,
            },
            _ => byte,
        });
    }
    String::from_utf8_lossy(&text).into_owned()
}

pub(crate) fn is_in_grammar(keyword: Keyword) -> bool {
    use Keyword::{EXCLUDE, ILIKE, QUALIFY, SIMILAR, TEMP, TEMPORARY, TO, TOP, UNKNOWN};
    matches!(keyword, EXCLUDE | ILIKE | QUALIFY | SIMILAR | TEMP | TEMPORARY | TO | TOP | UNKNOWN)
}

pub(crate) fn adapt(tokens: &[TokenWithSpan]) -> Result<Vec<TokenWithSpan>> {
    let (mut output, mut index) = (Vec::<TokenWithSpan>::with_capacity(tokens.len()), 0);
    while let Some(first) = tokens.get(index) {
        let ahead = |offset: usize| tokens.get(index + offset).map_or(&Token::EOF, |token| &token.token);
        let previous = output.last().map_or(&Token::EOF, |token| &token.token);
        let (used, respelt) = respell(previous, &ahead).map_err(|error| error.at(position(first.span.start)))?;
        output.extend(respelt.into_iter().map(|token| TokenWithSpan::new(token, first.span)));
        index += used;
    }
    Ok(output)
}

/// Gives how many tokens were read, and what stands for them.
fn respell<'a>(previous: &Token, ahead: &dyn Fn(usize) -> &'a Token) -> Result<(usize, Vec<Token>)> {
    let (token, next, keyword) = (ahead(0), ahead(1), Token::make_keyword);
    let is_call = *next == Token::LParen;
    let word = match token {
        Token::Placeholder(text) if text.starts_with('$') => {
            return Ok((1, vec![Token::Placeholder(text.replacen('$', "?", 1))]));
        }
        Token::Tilde | Token::ExclamationMarkTilde if matches!(next, Token::Tilde | Token::TildeAsterisk) => {
            let not = (*token != Token::Tilde).then(|| keyword("NOT"));
            return Ok((
                2,
                not.into_iter().chain([keyword(if *next == Token::Tilde { "LIKE" } else { "ILIKE" })]).collect(),
            ));
        }
        Token::Arrow => return Err(error!(SyntaxError, "Redshift has neither lambdas nor the operator ->")),
        Token::Word(word) if word.value.is_empty() => return Err(error!(SyntaxError, "A quoted name cannot be empty")),
        Token::Word(word) if word.quote_style.is_none() => word.value.as_str(),
        _ => return Ok((1, vec![token.clone()])),
    };
    let follows = |words: &[&str]| words.iter().any(|word| is_word(previous, word));
    let is_name = |token: &Token| matches!(token, Token::Word(_));
    Ok(match word {
        "pg_catalog" if *next == Token::Period && (*ahead(3) == Token::LParen || *previous == Token::DoubleColon) => {
            (2, Vec::new())
        }
        _ if *previous == Token::Period || follows(&["as"]) => (1, vec![name(word)]),
        "operator" if is_call && *ahead(3) == Token::Period => (6, vec![ahead(4).clone()]),
        "collate" if is_name(next) => (if *ahead(2) == Token::Period { 4 } else { 2 }, Vec::new()),
        "minus" => (1, vec![keyword("EXCEPT")]),
        "isnull" if !is_call => (1, vec![keyword("IS"), keyword("NULL")]),
        "notnull" => (1, vec![keyword("IS"), keyword("NOT"), keyword("NULL")]),
        "top" if follows(&["select", "distinct", "all"]) && matches!(next, Token::Number(..)) => {
            match matches!(keyword_of(ahead(2)), Keyword::DISTINCT | Keyword::ALL) {
                true => (3, vec![ahead(2).clone(), token.clone(), next.clone()]),
                false => (1, vec![token.clone()]),
            }
        }
        "at" if is_name(previous) && is_name(next) && !is_word(next, "time") => {
            (2, vec![Token::LParen, previous.clone(), Token::Comma, next.clone(), Token::RParen])
        }
        "table" if follows(&["into", "temp", "temporary"]) => (1, Vec::new()),
        "temp" | "temporary" if follows(&["into"]) && is_name(next) && !is_word(next, "from") => {
            (1, vec![token.clone()])
        }
        "left" | "right" if is_call => (1, vec![name(word)]),
        "array" if is_call && let Some(length) = empty_catalog_list(ahead) => {
            (length, vec![Token::SingleQuotedString("{}".to_owned())])
        }
        "unnest" if is_call => {
            let hint = "Name the array in FROM, as in: FROM customers c, c.orders o".to_owned();
            return Err(error!(NotSupported, "UNNEST is not part of the Redshift dialect").with_hint(hint));
        }
        "pivot" | "unpivot" if is_call => {
            return Err(error!(NotSupported, "{} is not supported", word.to_uppercase()));
        }
        "top" | "temp" | "temporary" | "normalize" | "uescape" | "current_catalog" | "current_path" => {
            (1, vec![name(word)])
        }
        _ => (1, vec![token.clone()]),
    })
}

/// The length of psql's `ARRAY(SELECT …)` of storage options, column privileges or roles, of which we have none.
fn empty_catalog_list<'a>(ahead: &dyn Fn(usize) -> &'a Token) -> Option<usize> {
    let (mut depth, mut is_empty) = (0, false);
    for offset in 1..MAX_CATALOG_LIST_TOKENS {
        depth += i32::from(*ahead(offset) == Token::LParen) - i32::from(*ahead(offset) == Token::RParen);
        is_empty |= ["reloptions", "attacl", "pg_auth_members"].iter().any(|word| is_word(ahead(offset), word));
        if depth == 0 {
            return (is_empty && is_word(ahead(2), "select")).then_some(offset + 1);
        }
    }
    None
}

/// The highest `$n` in a statement.
pub fn parameter_count(sql: &str) -> usize {
    let number = |token: TokenWithSpan| match token.token {
        Token::Placeholder(marker) => marker.get(1..)?.parse::<u16>().ok(),
        _ => None,
    };
    let tokens = sql.contains('$').then(|| tokenize(sql, crate::script::START).ok()).flatten();
    tokens.into_iter().flatten().filter_map(number).max().map_or(0, usize::from)
}
