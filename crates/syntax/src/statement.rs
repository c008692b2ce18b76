//! Tells the kinds of statement apart.

use std::ops::ControlFlow;

use owlake_base::{Dialect, Position, Result, bail};
use sqlparser::ast::{Expr, Query, Value, visit_expressions};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::ddl::{Command, parse_command};
use crate::keywords::is_word;
use crate::limits::MAX_STATEMENT_BYTES;
use crate::query::{misspelt_keyword, parse_all, starts_query, unexpected};
use crate::redshift;
use crate::script::{START, leading_words, text_from};
use crate::tokens::tokenize;
use crate::write::{Write, is_table_from_query, parse_write};

#[derive(Debug)]
pub enum Statement {
    Query(Box<Query>),
    Explain {
        analyze: bool,
        query: Box<Query>,
    },
    /// `sql` is known to parse. Names of prepared statements are in lower case.
    Prepare {
        name: String,
        sql: String,
    },
    Execute {
        name: String,
        parameters: Vec<Expr>,
    },
    Deallocate {
        name: String,
    },
    Write(Box<Write>),
    Command(Command),
    Redshift(Box<redshift::Command>),
    Govern(crate::governance::Command),
}

pub fn parse(sql: &str, dialect: Dialect) -> Result<Statement> {
    if sql.len() <= MAX_STATEMENT_BYTES
        && let Some(command) = crate::governance::parse(sql, dialect)?
    {
        return Ok(Statement::Govern(command));
    }
    if dialect == Dialect::Redshift {
        return redshift::parse(sql);
    }
    if sql.len() > MAX_STATEMENT_BYTES {
        bail!(QueryTextTooLarge, "The statement has {} bytes, and the limit is {MAX_STATEMENT_BYTES}", sql.len());
    }
    let first_word = leading_words(sql).next().unwrap_or_default().to_ascii_lowercase();
    if matches!(first_word.as_str(), "insert" | "unload")
        || (first_word == "create" && tokenize(sql, START).is_ok_and(|tokens| is_table_from_query(&tokens)))
    {
        return Ok(Statement::Write(Box::new(parse_write(&tokenize(sql, START)?)?)));
    }
    let is_ours = ["select", "with", "values", "table", "explain", "prepare", "execute", "deallocate", ""];
    if !is_ours.contains(&first_word.as_str())
        && let Some(command) = parse_command(sql, dialect)?
    {
        return Ok(Statement::Command(command));
    }
    let tokens = tokenize(sql, START)?;
    let rest = tokens.get(1..).unwrap_or_default();
    match (first_word.as_str(), tokens.first()) {
        ("explain", _) => parse_explain(rest),
        ("prepare", _) => parse_prepare(sql, rest, dialect),
        ("execute", _) => parse_execute(rest),
        ("deallocate", _) => {
            let (name, rest) = take_name(expect("prepare", rest)?)?;
            parse_all(rest, |_| Ok(())).map(|()| Statement::Deallocate { name })
        }
        (word, Some(first)) if !is_ours.contains(&word) => {
            Err(unexpected("a statement, such as SELECT or CREATE", first).with_hint(misspelt_keyword(word)))
        }
        _ => Ok(Statement::Query(parse_all(&tokens, |parser| parser.parse_query())?)),
    }
}

/// One of Athena's ExecutionParameters: an expression of constants, or else a string written without its quotes.
pub fn parse_parameter(text: &str) -> Expr {
    let names_column = |expr: &Expr| match expr {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    let parsed = tokenize(text, START).and_then(|tokens| parse_all(&tokens, |parser| parser.parse_expr())).ok();
    let constant = parsed.filter(|expr| visit_expressions(expr, names_column).is_continue());
    constant.unwrap_or_else(|| Expr::value(Value::SingleQuotedString(text.to_owned())))
}

fn parse_explain(tokens: &[TokenWithSpan]) -> Result<Statement> {
    let (analyze, tokens) = match expect("analyze", tokens) {
        Ok(rest) => (true, expect("verbose", rest).unwrap_or(rest)),
        Err(_) => (false, tokens),
    };
    let tokens = skip_explain_options(tokens)?;
    match tokens.first().map(|first| &first.token) {
        Some(word @ Token::Word(_)) if ["create", "insert", "unload"].iter().any(|verb| is_word(word, verb)) => {
            bail!(NotSupported, "EXPLAIN takes a query")
        }
        _ => Ok(Statement::Explain { analyze, query: parse_all(tokens, |parser| parser.parse_query())? }),
    }
}

/// We have one kind of plan and one format, so the options that describe it are accepted and the rest refused.
fn skip_explain_options(tokens: &[TokenWithSpan]) -> Result<&[TokenWithSpan]> {
    let mut rest = match tokens {
        [open, first, ..]
            if open.token == Token::LParen && first.token != Token::LParen && !starts_query(&first.token) =>
        {
            &tokens[1..]
        }
        _ => return Ok(tokens),
    };
    loop {
        let [option, value, separator, after @ ..] = rest else {
            bail!(SyntaxError, "Expected EXPLAIN's options, such as (FORMAT TEXT), and a query");
        };
        let known = [("format", "text"), ("type", "logical"), ("type", "distributed")];
        if !known.iter().any(|known| is_word(&option.token, known.0) && is_word(&value.token, known.1)) {
            bail!(NotSupported, "EXPLAIN ({option} {value}) is not supported");
        }
        match separator.token {
            Token::Comma => rest = after,
            Token::RParen => return Ok(after),
            _ => return Err(unexpected(")", separator)),
        }
    }
}

fn parse_prepare(sql: &str, tokens: &[TokenWithSpan], dialect: Dialect) -> Result<Statement> {
    let (name, rest) = take_name(tokens)?;
    let body = expect("from", rest)?;
    let Some(first) = body.first() else { bail!(SyntaxError, "Expected a statement after FROM") };
    if ["prepare", "execute", "deallocate"].iter().any(|verb| is_word(&first.token, verb)) {
        bail!(NotSupported, "{first} cannot be prepared");
    }
    let start = Position { line: first.span.start.line as u32, column: first.span.start.column as u32 };
    let sql = text_from(sql, start);
    // Padding puts an error in the body at its place in the whole statement.
    let padding = "\n".repeat(start.line as usize - 1) + &" ".repeat(start.column as usize - 1);
    parse(&(padding + sql), dialect)?;
    Ok(Statement::Prepare { name, sql: sql.to_owned() })
}

fn parse_execute(tokens: &[TokenWithSpan]) -> Result<Statement> {
    let (name, rest) = take_name(tokens)?;
    let parameters = match expect("using", rest) {
        Ok(values) => parse_all(values, |parser| parser.parse_comma_separated(Parser::parse_expr))?,
        Err(_) => parse_all(rest, |_| Ok(Vec::new()))?,
    };
    Ok(Statement::Execute { name, parameters })
}

fn take_name(tokens: &[TokenWithSpan]) -> Result<(String, &[TokenWithSpan])> {
    match tokens {
        [TokenWithSpan { token: Token::Word(name), .. }, rest @ ..] => Ok((name.value.to_lowercase(), rest)),
        _ => Err(unexpected("a prepared statement's name", tokens.first().unwrap_or(&TokenWithSpan::new_eof()))),
    }
}

fn expect<'a>(word: &str, tokens: &'a [TokenWithSpan]) -> Result<&'a [TokenWithSpan]> {
    match tokens {
        [first, rest @ ..] if is_word(&first.token, word) => Ok(rest),
        _ => Err(unexpected(&word.to_uppercase(), tokens.first().unwrap_or(&TokenWithSpan::new_eof()))),
    }
}

#[cfg(test)]
mod tests {
    use owlake_base::ErrorCode;
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};

    use super::*;

    const QUERY: &str = "WITH a ( x ) AS ( VALUES 1 , ( 2 ) ) SELECT t . * , CAST ( x AS map < int , array < date >> ) , \
        CASE WHEN x IN ( SELECT 1 ) THEN f ( y -> y [ 1 ] ) END , INTERVAL - '1' DAY , trim ( BOTH 'a' FROM ? ) \
        FROM a t LEFT JOIN UNNEST ( b ) u ON true GROUP BY DISTINCT ROLLUP ( x ) ORDER BY 1 DESC LIMIT 3";

    #[test]
    fn a_damaged_query_parses_or_fails_at_a_place_within_it() {
        assert!(parse(QUERY, Dialect::Athena).is_ok());
        let words: Vec<&str> = QUERY.split_whitespace().collect();
        let mut random = StdRng::seed_from_u64(7);
        for _ in 0..500 {
            let mut damaged = words.clone();
            for _ in 0..random.random_range(1..4) {
                let index = random.random_range(1..damaged.len());
                damaged[index] = if random.random() { "" } else { words.choose(&mut random).unwrap() };
            }
            let sql = damaged.join(" ");
            if let Err(error) = parse(&sql, Dialect::Athena) {
                assert_eq!(error.code, ErrorCode::SyntaxError, "{sql}");
                assert!(error.position.is_some_and(|at| at.column as usize <= sql.len() + 1), "{sql}: {error}");
            }
        }
    }

    #[test]
    fn an_error_in_a_subquery_is_placed_there() {
        let error = parse("SELECT *\nFROM (SELECT a FORM t) s", Dialect::Athena).unwrap_err();
        assert_eq!(error.position, Some(Position { line: 2, column: 21 }));
        assert!(error.hint.unwrap().contains("'from'"));
    }
}
