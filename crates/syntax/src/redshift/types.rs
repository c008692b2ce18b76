//! Redshift's type names. Each becomes one name, with its words joined, and its numbers.

use sqlparser::ast::{ArrayElemTypeDef, DataType};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use crate::special_forms::{expect_word, take_word};
use crate::types::named_type;

/// What `varchar(max)` stands for.
const MAX_LENGTH: u64 = 65_535;

pub(crate) fn parse_type(parser: &mut Parser) -> Result<DataType, ParserError> {
    if !matches!(parser.peek_token_ref().token, Token::Word(_)) {
        return parser.expected_ref("a type", parser.peek_token_ref());
    }
    take_word(parser, &["national"]);
    let mut name = parser.parse_identifier()?;
    match name.value.as_str() {
        "double" => _ = take_word(parser, &["precision"]),
        "character" | "char" | "nchar" if take_word(parser, &["varying"]).is_some() => {
            name.value = "varchar".to_owned()
        }
        "binary" if take_word(parser, &["varying"]).is_some() => name.value = "varbyte".to_owned(),
        "interval" => {
            if let Some(unit) = take_word(parser, &["year", "month", "day", "hour", "minute", "second"]) {
                name.value = if matches!(unit, "year" | "month") { "intervaly2m" } else { "intervald2s" }.to_owned();
                if take_word(parser, &["to"]).is_some() {
                    expect_word(parser, &["month", "hour", "minute", "second"])?;
                }
            }
        }
        _ => {}
    }
    let mut numbers = Vec::new();
    if parser.consume_token(&Token::LParen) {
        numbers = match take_word(parser, &["max"]) {
            Some(_) => vec![MAX_LENGTH],
            None => parser.parse_comma_separated(Parser::parse_literal_uint)?,
        };
        parser.expect_token(&Token::RParen)?;
    }
    if matches!(name.value.as_str(), "time" | "timestamp")
        && let Some(word) = take_word(parser, &["with", "without"])
    {
        expect_word(parser, &["time"])?;
        expect_word(parser, &["zone"])?;
        name.value += if word == "with" { "tz" } else { "" };
    }
    let ty = named_type(name, numbers);
    Ok(match parser.consume_tokens(&[Token::LBracket, Token::RBracket]) {
        true => DataType::Array(ArrayElemTypeDef::Parenthesis(Box::new(ty))),
        false => ty,
    })
}
