//! Redshift's expressions, as `sqlparser` hooks.

use std::cell::Cell;

use sqlparser::ast::{BinaryOperator, CastKind, DataType, Expr, Ident, ObjectName, UnaryOperator, Value};
use sqlparser::dialect::{Dialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::parse_type;
use crate::athena::AthenaDialect;
use crate::keywords::{is_reserved, is_word, keyword_of};
use crate::limits::MAX_NESTING;
use crate::primary::parse_primary;
use crate::special_forms::{call, take_word};

/// `||`, `~`, `&` and the like bind looser than `+`, and tighter than a comparison.
const OTHER_OPERATOR: u8 = 25;
const POWER: u8 = 42;
const INTERVAL_UNITS: &[&str] = &["year", "month", "day", "hour", "minute", "second"];

#[derive(Debug, Default)]
pub(crate) struct RedshiftDialect {
    /// It has the rules that the two dialects share, and counts the operators.
    pub common: AthenaDialect,
    /// The operators that copy their left operand and have stood in a row, which takes quadratic time.
    copying_run: Cell<usize>,
}

impl Dialect for RedshiftDialect {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_' || character == '$'
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '"'
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        Some(own_primary(parser).transpose().unwrap_or_else(|| parse_primary(parser)))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        if let refusal @ Some(_) = self.common.parse_infix(parser, left, precedence) {
            return refusal;
        }
        let is_cast = parser.consume_token(&Token::DoubleColon);
        if !is_cast && !parser.consume_token(&Token::Sharp) {
            return None;
        }
        let continues = matches!(left, Expr::Cast { .. } | Expr::BinaryOp { op: BinaryOperator::PGBitwiseXor, .. });
        self.copying_run.set(if continues { self.copying_run.get() + 1 } else { 0 });
        Some(match is_cast {
            _ if self.copying_run.get() > MAX_NESTING => Err(ParserError::RecursionLimitExceeded),
            true => parse_type(parser).map(|ty| cast(left.clone(), ty, CastKind::Cast)),
            false => parser.parse_subexpr(precedence).map(|right| Expr::BinaryOp {
                left: Box::new(left.clone()),
                op: BinaryOperator::PGBitwiseXor,
                right: Box::new(right),
            }),
        })
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        use Token::*;
        let [next, after] = parser.peek_tokens_ref();
        Some(Ok(match (&next.token, keyword_of(&next.token), keyword_of(&after.token)) {
            (DoubleColon, ..) => self.prec_value(Precedence::DoubleColon),
            (Caret, ..) => POWER,
            (Ampersand | Pipe | Sharp | ShiftLeft | ShiftRight, ..)
            | (Tilde | TildeAsterisk | ExclamationMarkTilde | ExclamationMarkTildeAsterisk, ..)
            | (
                DoubleTilde | DoubleTildeAsterisk | ExclamationMarkDoubleTilde | ExclamationMarkDoubleTildeAsterisk,
                ..,
            ) => OTHER_OPERATOR,
            (_, Keyword::NOT, Keyword::ILIKE | Keyword::SIMILAR) | (_, Keyword::ILIKE | Keyword::SIMILAR, _) => {
                self.prec_value(Precedence::Eq)
            }
            (_, Keyword::IS, _) => self.prec_value(Precedence::Is),
            _ => return self.common.get_next_precedence(parser),
        }))
    }

    fn is_select_item_alias(&self, explicit: bool, keyword: &Keyword, parser: &mut Parser) -> bool {
        !matches!(keyword, Keyword::QUALIFY | Keyword::LIMIT | Keyword::OFFSET)
            && self.common.is_select_item_alias(explicit, keyword, parser)
    }

    fn is_table_factor_alias(&self, explicit: bool, keyword: &Keyword, parser: &mut Parser) -> bool {
        self.is_select_item_alias(explicit, keyword, parser)
    }

    fn is_table_factor(&self, keyword: &Keyword, _: &mut Parser) -> bool {
        !is_reserved(*keyword)
    }

    fn supports_string_literal_column_alias(&self, _explicit: bool) -> bool {
        false
    }

    fn supports_string_literal_table_alias(&self, _explicit: bool) -> bool {
        false
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        true
    }

    fn supports_string_escape_constant(&self) -> bool {
        true
    }

    fn supports_left_associative_joins_without_parens(&self) -> bool {
        false
    }

    fn supports_parens_around_table_factor(&self) -> bool {
        true
    }

    fn supports_bitwise_shift_operators(&self) -> bool {
        true
    }

    fn supports_window_function_null_treatment_arg(&self) -> bool {
        true
    }

    fn supports_select_wildcard_exclude(&self) -> bool {
        true
    }
}

fn cast(value: Expr, data_type: DataType, kind: CastKind) -> Expr {
    Expr::Cast { kind, expr: Box::new(value), data_type, format: None }
}

/// The starts of expressions that Athena lacks, or reads another way.
fn own_primary(parser: &mut Parser) -> Result<Option<Expr>, ParserError> {
    let [first, second, third] = parser.peek_tokens_with_location();
    let word = match &first.token {
        Token::Tilde | Token::AtSign => {
            parser.advance_token();
            let op = if first.token == Token::Tilde { UnaryOperator::BitwiseNot } else { UnaryOperator::PGAbs };
            return Ok(Some(Expr::UnaryOp { op, expr: Box::new(parser.parse_subexpr(OTHER_OPERATOR)?) }));
        }
        Token::Word(word) if word.quote_style.is_none() => word,
        _ => return Ok(None),
    };
    let name = word.to_ident(first.span);
    let is_text = |token: &Token| matches!(token, Token::SingleQuotedString(_));
    let has_zone_words =
        (is_word(&second.token, "with") || is_word(&second.token, "without")) && is_word(&third.token, "time");
    Ok(Some(match (word.value.as_str(), &second.token) {
        ("cast" | "try_cast" | "convert" | "extract", Token::LParen) => {
            parser.advance_token();
            parser.advance_token();
            let form = parenthesized_form(parser, name)?;
            parser.expect_token(&Token::RParen)?;
            form
        }
        ("approximate", Token::Word(_)) if third.token == Token::LParen => {
            parser.advance_token();
            let function = format!("approximate {}", parser.parse_identifier()?.value);
            parser.parse_function(ObjectName::from(vec![Ident::with_span(first.span, function)]))?
        }
        ("current_schema" | "current_user", Token::LParen) => {
            parser.advance_token();
            parser.parse_function(ObjectName::from(vec![name]))?
        }
        ("sysdate" | "user" | "session_user" | "current_user_id", next)
            if !matches!(next, Token::LParen | Token::Period) =>
        {
            parser.advance_token();
            call(name, Vec::new())
        }
        ("interval", text) if is_text(text) => {
            parser.advance_token();
            interval(parser, name)?
        }
        (_, text)
            if is_text(text) && !is_reserved(word.keyword) || has_zone_words && word.value.starts_with("time") =>
        {
            let ty = parse_type(parser)?;
            cast(Expr::Value(parser.parse_value()?), ty, CastKind::Cast)
        }
        _ => return Ok(None),
    }))
}

fn parenthesized_form(parser: &mut Parser, name: Ident) -> Result<Expr, ParserError> {
    Ok(match name.value.as_str() {
        "convert" => {
            let ty = parse_type(parser)?;
            parser.expect_token(&Token::Comma)?;
            cast(parser.parse_expr()?, ty, CastKind::Cast)
        }
        "extract" => {
            let part = Value::SingleQuotedString(parser.parse_identifier()?.value).with_span(name.span);
            parser.expect_keyword_is(Keyword::FROM)?;
            call(name, vec![Expr::Value(part), parser.parse_expr()?])
        }
        written => {
            let value = parser.parse_expr()?;
            parser.expect_keyword_is(Keyword::AS)?;
            cast(value, parse_type(parser)?, if written == "cast" { CastKind::Cast } else { CastKind::TryCast })
        }
    })
}

/// `INTERVAL '3 days'` is a cast, and so is `INTERVAL '3' DAY`, with the unit moved into its text.
fn interval(parser: &mut Parser, name: Ident) -> Result<Expr, ParserError> {
    let mut value = parser.parse_value()?;
    if let (Some(unit), Value::SingleQuotedString(text)) = (take_word(parser, INTERVAL_UNITS), &mut value.value) {
        if take_word(parser, &["to"]).is_some() {
            take_word(parser, INTERVAL_UNITS);
        } else if text.trim().parse::<f64>().is_ok() {
            *text = format!("{text} {unit}");
        }
    }
    Ok(cast(Expr::Value(value), crate::types::named_type(name, Vec::new()), CastKind::Cast))
}
