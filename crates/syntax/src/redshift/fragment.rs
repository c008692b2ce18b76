//! Parts of a statement that are in the queries' syntax, and queries that are put together from such parts.

use owlake_base::{Dialect, Position, Result};
use sqlparser::ast::{DataType, Expr, Query};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::TokenWithSpan;

use super::tokenize;
use crate::query::parse_all_in;
use crate::script::START;

#[derive(Debug, Clone)]
pub struct Fragment {
    pub text: String,
    pub start: Position,
}

pub(super) enum Piece<'a> {
    Ours(&'a str),
    Written(&'a Fragment),
}

impl Fragment {
    pub fn query(&self) -> Result<Box<Query>> {
        self.parse(|parser| parser.parse_query())
    }

    pub fn expression(&self) -> Result<Expr> {
        self.parse(|parser| parser.parse_expr())
    }

    pub fn data_type(&self) -> Result<DataType> {
        self.parse(super::parse_type)
    }

    fn parse<T>(&self, rule: fn(&mut Parser) -> Result<T, ParserError>) -> Result<T> {
        parse_all_in(Dialect::Redshift, &tokenize(&self.text, self.start)?, rule)
    }
}

pub fn parse_expression(text: &str) -> Result<Expr> {
    Fragment { text: text.to_owned(), start: START }.expression()
}

/// What the user wrote keeps its place, so that errors point at it. Our own words have none.
pub(super) fn compose<'a>(pieces: impl IntoIterator<Item = Piece<'a>>) -> Result<Box<Query>> {
    let mut tokens = Vec::new();
    for piece in pieces {
        match piece {
            Piece::Written(fragment) => tokens.extend(tokenize(&fragment.text, fragment.start)?),
            Piece::Ours(text) => {
                tokens.extend(tokenize(text, START)?.into_iter().map(|token| TokenWithSpan::wrap(token.token)));
            }
        }
    }
    parse_all_in(Dialect::Redshift, &tokens, |parser| parser.parse_query())
}
