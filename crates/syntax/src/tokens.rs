//! Respells the forms of Athena's grammar that `sqlparser` has no hook for, in tokens that it can parse.
//!
//! | Written | Parsed as |
//! |---|---|
//! | `VALUES 1, (2, 3)` | `VALUES (1), ((2, 3))`: each row is one expression |
//! | `TABLE t` | `SELECT * FROM t` |
//! | `t.*`, `f(x).*` | a field named `*` ([`is_all_fields`]) |
//! | `GROUP BY DISTINCT a` | a marker before `a` ([`is_distinct_marker`]) |
//! | `?` | `?1`, `?2`... |
//!
//! Keywords of other dialects become plain names, which switches their grammar off.

use itertools::Itertools;
use owlake_base::{Dialect, Position, Result, bail, error};
use sqlparser::ast::{Expr, Ident, Value};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer, Word};

use crate::athena::AthenaDialect;
use crate::errors::{position, syntax_error, too_deep};
use crate::keywords::{is_in_grammar, is_reserved, is_word, keyword_of};
use crate::limits::{MAX_JOINS, MAX_NESTING};
use crate::redshift;
use crate::script::START;

const DISTINCT_MARKER: &str = "DISTINCT";

/// Whether a field's name stands for all the fields of a relation or row.
pub fn is_all_fields(name: &Ident) -> bool {
    name.value == "*" && name.quote_style.is_none()
}

/// Whether the first element of a GROUP BY stands for the word DISTINCT.
pub fn is_distinct_marker(element: &Expr) -> bool {
    matches!(element, Expr::Value(value) if matches!(&value.value, Value::Placeholder(text) if text == DISTINCT_MARKER))
}

/// The tokens of `text` without white space, placed as if the text began at `start`.
pub(crate) fn tokenize(text: &str, start: Position) -> Result<Vec<TokenWithSpan>> {
    placed_tokens(Tokenizer::new(&AthenaDialect::default(), text), start)
}

pub(crate) fn placed_tokens(mut tokenizer: Tokenizer, start: Position) -> Result<Vec<TokenWithSpan>> {
    let shift = |location: Location| match location.line {
        1 => Location::new(u64::from(start.line), location.column + u64::from(start.column) - 1),
        line => Location::new(line + u64::from(start.line) - 1, location.column),
    };
    let tokens = tokenizer.tokenize_with_location().map_err(|mut error| {
        error.location = shift(error.location);
        syntax_error(error.into())
    })?;
    let words = tokens.into_iter().filter(|token| !matches!(token.token, Token::Whitespace(_)));
    Ok(words
        .map(|token| TokenWithSpan::new(token.token, Span::new(shift(token.span.start), shift(token.span.end))))
        .collect())
}

pub(crate) fn respell(dialect: Dialect, tokens: &[TokenWithSpan]) -> Result<Vec<TokenWithSpan>> {
    if tokens.iter().filter(|token| keyword_of(&token.token) == Keyword::JOIN).count() > MAX_JOINS {
        bail!(QueryTextTooLarge, "The statement has more than {MAX_JOINS} joins");
    }
    let is_redshift = dialect == Dialect::Redshift;
    let tokens = &if is_redshift { redshift::adapt(tokens)? } else { with_custom_escapes(tokens)? };
    let mut respelling = Respelling {
        is_redshift,
        output: Vec::new(),
        span: Span::empty(),
        depth: 0,
        open_rows: Vec::new(),
        parameters: 0,
    };
    for (index, token) in tokens.iter().enumerate() {
        respelling.span = token.span;
        let before = index.checked_sub(1).map(|index| &tokens[index]);
        if !is_redshift {
            refuse_foreign(before, token, &tokens[index + 1..])
                .map_err(|error| error.at(position(token.span.start)))?;
        }
        respelling.take(&token.token, tokens.get(index + 1).map_or(&Token::EOF, |next| &next.token));
        if respelling.depth > MAX_NESTING {
            return Err(too_deep().at(position(token.span.start)));
        }
    }
    respelling.close_row();
    Ok(respelling.output)
}

/// Applies each `UESCAPE` to the literal before it, in which the tokenizer has read only backslashes.
fn with_custom_escapes(mut tokens: &[TokenWithSpan]) -> Result<Vec<TokenWithSpan>> {
    let mut output = Vec::with_capacity(tokens.len());
    while let [first, rest @ ..] = tokens {
        tokens = rest;
        output.push(match (&first.token, rest) {
            (Token::UnicodeStringLiteral(text), [word, escape, rest @ ..]) if is_word(&word.token, "uescape") => {
                tokens = rest;
                let text =
                    unescape(text, &escape.token, first.span).map_err(|error| error.at(position(first.span.start)))?;
                TokenWithSpan::new(text, first.span)
            }
            _ => first.clone(),
        });
    }
    Ok(output)
}

fn unescape(text: &str, escape: &Token, span: Span) -> Result<Token> {
    let is_usable = |mark: char| mark.is_ascii_graphic() && !mark.is_ascii_hexdigit() && !"+'\"".contains(mark);
    let escape = match escape {
        Token::SingleQuotedString(escape) if escape == "\\" => return Ok(Token::SingleQuotedString(text.to_owned())),
        Token::SingleQuotedString(escape) if escape.len() == 1 && escape.starts_with(is_usable) => escape.as_str(),
        _ => bail!(SyntaxError, "UESCAPE takes one character that is no digit, quote or plus sign"),
    };
    let written = format!("U&'{}'", text.replace('\'', "''"));
    if span.start.line == span.end.line && span.end.column - span.start.column != written.chars().count() as u64 {
        bail!(NotSupported, "A literal with UESCAPE cannot hold a backslash");
    }
    let respelt = written[2..].split(&escape.repeat(2)).map(|part| part.replace(escape, "\\")).join(escape);
    let start = position(span.start).unwrap_or(START);
    Ok(tokenize(&format!("U&{respelt}"), start)?.swap_remove(0).token)
}

/// Mistakes and missing features that deserve better than "unexpected token".
fn refuse_foreign(before: Option<&TokenWithSpan>, token: &TokenWithSpan, rest: &[TokenWithSpan]) -> Result<()> {
    let next = rest.first().map_or(&Token::EOF, |next| &next.token);
    let hinted = |message: &str, hint: &str| Err(error!(SyntaxError, "{message}").with_hint(hint.to_owned()));
    let touches_number =
        before.is_some_and(|before| matches!(before.token, Token::Number(..)) && before.span.end == token.span.start);
    match &token.token {
        Token::Char('`') => hinted("A query cannot quote names with backticks", "Use double quotes: \"name\"."),
        Token::DoubleEq => hinted("Unknown operator ==", "Use =."),
        Token::DoubleColon => hinted("Unknown operator ::", "Use CAST(value AS type)."),
        Token::Number(digits, true) => hinted(&format!("Unknown number {digits}L"), "Leave out the L."),
        Token::Word(Word { quote_style: None, .. }) if touches_number => {
            hinted("A name cannot start with a digit", "Put the name in double quotes.")
        }
        Token::Word(Word { value, .. }) if value.is_empty() => {
            Err(error!(SyntaxError, "A quoted name cannot be empty"))
        }
        word if is_reserved(keyword_of(word)) && before.is_some_and(|before| before.token == Token::Period) => {
            hinted(&format!("{word} is a reserved word"), "Put the name in double quotes.")
        }
        word if keyword_of(word) == Keyword::LIMIT
            && matches!(next, Token::Number(..) | Token::Placeholder(_))
            && rest.get(1).is_some_and(|after| keyword_of(&after.token) == Keyword::OFFSET) =>
        {
            hinted("OFFSET cannot follow LIMIT", "Write OFFSET first.")
        }
        word if keyword_of(word) == Keyword::MATCH_RECOGNIZE && *next == Token::LParen => {
            Err(error!(NotSupported, "MATCH_RECOGNIZE is not supported"))
        }
        word if is_word(word, "for") && (is_word(next, "timestamp") || is_word(next, "version")) => {
            match rest.get(1).is_some_and(|after| is_word(&after.token, "as")) {
                true => Err(error!(NotSupported, "Time travel is not supported")),
                false => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

struct Respelling {
    is_redshift: bool,
    output: Vec<TokenWithSpan>,
    /// Of the token being read; what we insert for it stands in the same place.
    span: Span,
    depth: usize,
    /// The depth of each VALUES whose current row is still open.
    open_rows: Vec<usize>,
    parameters: usize,
}

impl Respelling {
    fn take(&mut self, token: &Token, next: &Token) {
        let previous = self.output.last().map_or(Token::EOF, |previous| previous.token.clone());
        let after_by = keyword_of(&previous) == Keyword::BY;
        match (token, keyword_of(token)) {
            (Token::Mul, _) if previous == Token::Period => self.push(name("*")),
            (Token::LParen | Token::LBracket, _) | (_, Keyword::CASE) => {
                self.depth += 1;
                self.push(token.clone());
            }
            (Token::RParen | Token::RBracket, _) | (_, Keyword::END) => {
                self.close_row();
                self.depth = self.depth.saturating_sub(1);
                self.push(token.clone());
            }
            (Token::Comma, _) if self.in_row() => self.push_all([Token::RParen, Token::Comma, Token::LParen]),
            (_, Keyword::VALUES) => {
                self.open_rows.push(self.depth);
                self.push_all([token.clone(), Token::LParen]);
            }
            (_, Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT | Keyword::ORDER)
            | (_, Keyword::LIMIT | Keyword::OFFSET | Keyword::FETCH) => {
                self.close_row();
                self.push(token.clone());
            }
            (_, Keyword::TABLE) if matches!(next, Token::Word(_)) => {
                self.push_all([Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")]);
            }
            (_, Keyword::ALL) if after_by && matches!(next, Token::Word(_) | Token::LParen | Token::Number(..)) => {}
            (_, Keyword::DISTINCT) if after_by => {
                self.push_all([Token::Placeholder(DISTINCT_MARKER.to_owned()), Token::Comma]);
            }
            (Token::Placeholder(text), _) if text == "?" => {
                self.parameters += 1;
                self.push(Token::Placeholder(format!("?{}", self.parameters)));
            }
            (_, keyword) if self.is_redshift && redshift::is_in_grammar(keyword) => self.push(token.clone()),
            (Token::Word(word), keyword) if keyword != Keyword::NoKeyword && !is_in_grammar(keyword) => {
                self.push(name(&word.value));
            }
            _ => self.push(token.clone()),
        }
    }

    fn in_row(&self) -> bool {
        self.open_rows.last() == Some(&self.depth)
    }

    fn close_row(&mut self) {
        if self.in_row() {
            self.open_rows.pop();
            self.push(Token::RParen);
        }
    }

    fn push(&mut self, token: Token) {
        self.output.push(TokenWithSpan::new(token, self.span));
    }

    fn push_all(&mut self, tokens: impl IntoIterator<Item = Token>) {
        tokens.into_iter().for_each(|token| self.push(token));
    }
}

pub(crate) fn name(text: &str) -> Token {
    Token::Word(Word { value: text.to_owned(), quote_style: None, keyword: Keyword::NoKeyword })
}
