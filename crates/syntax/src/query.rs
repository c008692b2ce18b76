//! Runs `sqlparser` over a query, and places its errors.

use owlake_base::{Dialect, Error, Position, Result, bail, did_you_mean, error};
use sqlparser::ast::{DataType, Query};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::errors::{position, syntax_error};
use crate::keywords::{KEYWORDS, is_reserved, keyword_of};
use crate::limits::{MAX_NESTING, MAX_OPERATORS};
use crate::redshift::{self, RedshiftDialect};
use crate::script::START;
use crate::tokens::{respell, tokenize};

/// `sqlparser` takes up to this many of its steps for one level of nesting.
const STEPS_PER_LEVEL: usize = 5;

/// Parses a query whose text begins at `start` of its statement.
pub fn parse_query(text: &str, start: Position, dialect: Dialect) -> Result<Box<Query>> {
    let tokens = if dialect == Dialect::Redshift { redshift::tokenize(text, start)? } else { tokenize(text, start)? };
    parse_all_in(dialect, &tokens, |parser| parser.parse_query())
}

/// A type as a query spells it.
pub fn parse_type(text: &str) -> Result<DataType> {
    parse_all(&tokenize(text, START)?, crate::types::parse_type)
}

type Rule<T> = fn(&mut Parser) -> Result<T, ParserError>;

/// Parses the tokens with `rule`, which must use them all but for a final semicolon.
pub(crate) fn parse_all<T>(tokens: &[TokenWithSpan], rule: Rule<T>) -> Result<T> {
    parse_all_in(Dialect::Athena, tokens, rule)
}

pub(crate) fn parse_all_in<T>(dialect: Dialect, tokens: &[TokenWithSpan], rule: Rule<T>) -> Result<T> {
    let tokens = match tokens {
        [statement @ .., last] if last.token == Token::SemiColon => respell(dialect, statement)?,
        statement => respell(dialect, statement)?,
    };
    run(dialect, &tokens, rule).map_err(|error| explain(innermost_error(dialect, &tokens).unwrap_or(error), &tokens))
}

fn run<T>(dialect: Dialect, tokens: &[TokenWithSpan], rule: Rule<T>) -> Result<T> {
    let redshift = RedshiftDialect::default();
    let mut parser = Parser::new(if dialect == Dialect::Redshift { &redshift } else { &redshift.common })
        .with_recursion_limit(MAX_NESTING * STEPS_PER_LEVEL)
        .with_tokens_with_locations(tokens.to_vec());
    let parsed = rule(&mut parser).and_then(|parsed| match parser.peek_token_ref() {
        next if next.token == Token::EOF => Ok(parsed),
        next => parser.expected_ref("the end of the query", next),
    });
    if redshift.common.has_too_many_operators() {
        bail!(QueryTextTooLarge, "The statement has more than {MAX_OPERATORS} operators");
    }
    parsed.map_err(|error| syntax_error(error).at(tokens.last().and_then(|last| position(last.span.end))))
}

/// When a subquery fails to parse, `sqlparser` tries other readings and reports the last one's error.
/// The useful error is that of the first subquery to fail on its own.
fn innermost_error(dialect: Dialect, tokens: &[TokenWithSpan]) -> Option<Error> {
    let mut open = Vec::new();
    let check = |start: usize, end: usize| {
        let is_query = tokens.get(start + 1).is_some_and(|first| starts_query(&first.token));
        is_query.then(|| run(dialect, &tokens[start..end], parse_subquery).err()).flatten()
    };
    for (index, token) in tokens.iter().enumerate() {
        match token.token {
            Token::LParen => open.push(index),
            Token::RParen => {
                if let Some(error) = open.pop().and_then(|start| check(start, index + 1)) {
                    return Some(error);
                }
            }
            _ => {}
        }
    }
    open.into_iter().rev().find_map(|start| check(start, tokens.len()))
}

pub(crate) fn starts_query(token: &Token) -> bool {
    matches!(keyword_of(token), Keyword::SELECT | Keyword::WITH | Keyword::VALUES)
}

pub(crate) fn parse_subquery(parser: &mut Parser) -> Result<Box<Query>, ParserError> {
    parser.expect_token(&Token::LParen)?;
    let query = parser.parse_query()?;
    parser.expect_token(&Token::RParen)?;
    Ok(query)
}

/// Adds a hint. A misspelt keyword reads as an alias, so the parser often stumbles one word after it.
fn explain(error: Error, tokens: &[TokenWithSpan]) -> Error {
    let Some(index) = tokens.iter().position(|token| position(token.span.start) == error.position) else {
        return error;
    };
    let misspelt = tokens[index.saturating_sub(1)..=index].iter().find_map(|token| match &token.token {
        Token::Word(word)
            if word.keyword == Keyword::NoKeyword && word.quote_style.is_none() && word.value.len() > 3 =>
        {
            misspelt_keyword(&word.value)
        }
        _ => None,
    });
    let found = &tokens[index].token;
    let reserved = || {
        let wanted_name = error.message.contains("identifier") && is_reserved(keyword_of(found));
        wanted_name.then(|| format!("{found} is a reserved word: to use it as a name, write \"{found}\"."))
    };
    let hint = misspelt.or_else(reserved);
    error.with_hint(hint)
}

pub(crate) fn misspelt_keyword(word: &str) -> Option<String> {
    let is_keyword = KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(word));
    let alike = KEYWORDS.iter().filter(|keyword| keyword.get(..1) == word.to_ascii_uppercase().get(..1));
    did_you_mean(word, alike).filter(|_| !is_keyword)
}

pub(crate) fn unexpected(expected: &str, found: &TokenWithSpan) -> Error {
    error!(SyntaxError, "Expected {expected}, found {found}").at(position(found.span.start))
}
