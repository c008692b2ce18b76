//! A statement's tokens, and the pieces of grammar that all commands share. Nothing here recurses.
//!
//! Grammar is given as phrases: words and signs with a space between them, such as `IF NOT EXISTS`. No word is reserved.

use std::str::FromStr;

use itertools::Itertools;
use owlake_base::{Error, Position, Result, did_you_mean, error};
use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, Word};

use super::hive_string::unescape;
use super::{CATALOG_NAME, Name, Properties, TableName};
use crate::keywords::is_word;
use crate::redshift::{DATABASE_NAME, Fragment};
use crate::script::text_from;

pub struct Cursor<'a> {
    sql: &'a str,
    is_redshift: bool,
    tokens: Vec<TokenWithSpan>,
    index: usize,
    /// Why the tokens stop short. It waits until it is reached, since a query's strings follow other rules.
    tokenizer_error: Option<Error>,
    /// What was tried at this token, for the error message.
    expected: Vec<&'static str>,
}

impl<'a> Cursor<'a> {
    pub fn new(sql: &'a str, dialect: owlake_base::Dialect) -> Self {
        let mut tokens = Vec::new();
        let outcome =
            Tokenizer::new(&HiveTokens, sql).with_unescape(false).tokenize_with_location_into_buf(&mut tokens);
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        let tokenizer_error =
            outcome.err().map(|cause| error!(SyntaxError, "{}", cause.message).at(position_of(cause.location)));
        let is_redshift = dialect == owlake_base::Dialect::Redshift;
        Self { sql, is_redshift, tokens, index: 0, tokenizer_error, expected: Vec::new() }
    }

    pub fn table_name(&mut self) -> Result<TableName> {
        let position = self.position();
        if self.is_redshift && *self.peek(1) == Token::Period && *self.peek(3) == Token::Period {
            return self.name_with_database();
        }
        let mut parts = self.qualified_name(2)?;
        Ok(TableName { name: parts.pop().unwrap_or_default(), database: parts.pop(), position })
    }

    /// Redshift mounts the catalog as a second database, whose name then stays with the schema's.
    fn name_with_database(&mut self) -> Result<TableName> {
        let Name { text: database, position } = self.name()?;
        self.expect(".")?;
        let mut name = TableName { position, ..self.table_name()? };
        match database.as_str() {
            DATABASE_NAME => {}
            CATALOG_NAME => name.database = name.database.map(|schema| format!("{CATALOG_NAME}.{schema}")),
            _ => return Err(error!(CatalogNotFound, "Database '{database}' does not exist").at(position)),
        }
        Ok(name)
    }

    pub fn database_name(&mut self) -> Result<Name> {
        Ok(Name { position: self.position(), text: self.qualified_name(1)?.concat() })
    }

    /// Reads at most `length` parts, after the catalog's name if that is given.
    pub fn qualified_name(&mut self, length: usize) -> Result<Vec<String>> {
        let position = self.position();
        // Athena's SHOW CREATE TABLE puts one pair of backticks around `database.table`.
        let dotted = self.separated(".", Self::name)?.into_iter().map(|name| name.text).join(".");
        let mut parts = dotted.split('.').map(str::to_owned).collect_vec();
        if parts.len() > length + 1 || parts.iter().any(String::is_empty) {
            return Err(error!(SyntaxError, "Too many dots in the name '{dotted}'").at(position));
        }
        if parts.len() > length && parts.remove(0) != CATALOG_NAME {
            let error = error!(CatalogNotFound, "'{dotted}' is not in the only catalog, '{CATALOG_NAME}'");
            return Err(error.at(position));
        }
        Ok(parts)
    }

    pub fn name(&mut self) -> Result<Name> {
        let position = self.position();
        let text = self.take("<identifier>", |token| {
            let text = match token {
                Token::Word(word) => word.value.replace("``", "`"),
                Token::DoubleQuotedString(text) => text.replace("\"\"", "\""),
                _ => return None,
            };
            (!text.is_empty()).then(|| text.to_lowercase())
        })?;
        Ok(Name { text, position })
    }

    pub fn string(&mut self) -> Result<String> {
        if self.is_redshift && self.is_at("E") && matches!(self.peek(1), Token::SingleQuotedString(_)) {
            self.index += 1;
        }
        let is_redshift = self.is_redshift;
        self.take("<string>", |token| match token {
            Token::DollarQuotedString(text) if is_redshift => Some(text.value.clone()),
            Token::SingleQuotedString(text) => Some(unescape(text, '\'')),
            Token::DoubleQuotedString(text) => Some(unescape(text, '"')),
            _ => None,
        })
    }

    /// A string, or the text of a number or a boolean.
    pub fn value(&mut self) -> Result<String> {
        match (self.peek(0), self.peek(1)) {
            (Token::Number(number, _), _) => Ok(self.consume(1, number.clone())),
            (Token::Minus, Token::Number(number, _)) => Ok(self.consume(2, format!("-{number}"))),
            (token, _) if self.is_at("TRUE") || self.is_at("FALSE") => {
                Ok(self.consume(1, token.to_string().to_lowercase()))
            }
            _ => self.string(),
        }
    }

    pub fn number<T: FromStr>(&mut self) -> Result<T> {
        let sign = if self.accept("-") { "-" } else { "" };
        self.take("<number>", |token| format!("{sign}{token}").parse().ok())
    }

    /// The text from here to the first of `ends` that is outside all brackets and CASEs, or to a bracket that closes
    /// around it. It holds at least one token.
    pub fn fragment(&mut self, ends: &[&str]) -> Result<Fragment> {
        let (first, start, mut depth) = (self.index, self.position(), 0_usize);
        while !self.ends_at(0) {
            let follows = |word| self.index > first && is_word(&self.tokens[self.index - 1].token, word);
            // After these, the next word belongs to them, as in IS DISTINCT FROM and IS NOT NULL.
            let is_bound = ["as", "distinct", "is"].into_iter().any(follows)
                || self.index > first && self.tokens[self.index - 1].token == Token::Period;
            match self.peek(0) {
                Token::LParen | Token::LBracket => depth += 1,
                Token::RParen | Token::RBracket if depth == 0 => break,
                Token::RParen | Token::RBracket => depth -= 1,
                _ if is_bound => {}
                word if is_word(word, "case") => depth += 1,
                word if is_word(word, "end") => depth = depth.saturating_sub(1),
                _ if depth == 0 && ends.iter().any(|end| self.is_at(end)) => break,
                _ => {}
            }
            self.index += 1;
        }
        if self.index == first || self.index == self.tokens.len() && self.tokenizer_error.is_some() {
            self.expected.push("<expression>");
            return Err(self.mismatch());
        }
        let (rest, after) = (text_from(self.sql, start), text_from(self.sql, self.end_of_previous()));
        Ok(self.consume(0, Fragment { text: rest[..rest.len() - after.len()].to_owned(), start }))
    }

    /// `('key' = 'value', ...)`.
    pub fn properties(&mut self) -> Result<Properties> {
        if self.is_at("( )") {
            return Ok(self.consume(2, Properties::new()));
        }
        self.list(|cursor| {
            let key = cursor.string()?;
            cursor.expect("=")?;
            Ok((key, cursor.value()?))
        })
    }

    /// One item or more, with commas between them and in parentheses.
    pub fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = self.separated(",", item)?;
        self.expect(")")?;
        Ok(items)
    }

    pub fn separated<T>(&mut self, separator: &'static str, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.accept(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// An optional clause that begins with `phrase`.
    pub fn after<T>(&mut self, phrase: &'static str, rest: impl Fn(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.accept(phrase).then(|| rest(self)).transpose()
    }

    pub fn accept(&mut self, phrase: &'static str) -> bool {
        self.expected.push(phrase);
        self.is_at(phrase) && self.consume(phrase.split(' ').count(), true)
    }

    pub fn accept_any(&mut self, phrases: &[&'static str]) -> Option<&'static str> {
        phrases.iter().copied().find(|phrase| self.accept(phrase))
    }

    pub fn expect(&mut self, phrase: &'static str) -> Result<()> {
        self.expect_any(&[phrase]).map(drop)
    }

    pub fn expect_any(&mut self, phrases: &[&'static str]) -> Result<&'static str> {
        self.accept_any(phrases).ok_or_else(|| self.mismatch())
    }

    pub fn expect_end(&mut self) -> Result<()> {
        self.index += usize::from(self.is_at(";"));
        self.expected.push("<EOF>");
        if self.index >= self.tokens.len() && self.tokenizer_error.is_none() { Ok(()) } else { Err(self.mismatch()) }
    }

    pub fn is_at(&self, phrase: &str) -> bool {
        self.matching_words(phrase, 0) == phrase.split(' ').count()
    }

    /// Whether `phrase` comes anywhere from here on. Its strings are in single quotes, and match in any case.
    pub fn lies_ahead(&self, phrase: &str) -> bool {
        let length = phrase.split(' ').count();
        (0..self.tokens.len()).any(|offset| self.matching_words(phrase, offset) == length)
    }

    /// Whether the statement ends `offset` tokens from here.
    pub fn ends_at(&self, offset: usize) -> bool {
        matches!(self.peek(offset), Token::EOF | Token::SemiColon)
    }

    pub fn peek(&self, offset: usize) -> &Token {
        self.tokens.get(self.index + offset).map_or(&Token::EOF, |token| &token.token)
    }

    /// Consumes the next token if `read` makes something of it.
    pub fn take<T>(&mut self, description: &'static str, read: impl FnOnce(&Token) -> Option<T>) -> Result<T> {
        self.expected.push(description);
        let value = read(self.peek(0)).ok_or_else(|| self.mismatch())?;
        Ok(self.consume(1, value))
    }

    /// Gives up the rest of the statement as text, with the place where that starts.
    pub fn take_rest(&mut self) -> (String, Position) {
        let start = self.end_of_previous();
        let from_line = self.sql.splitn(start.line as usize, '\n').last().unwrap_or_default();
        let rest: String = from_line.chars().skip(start.column as usize - 1).collect();
        (self.index, self.tokenizer_error) = (self.tokens.len(), None);
        (rest.trim_end().trim_end_matches(';').to_owned(), start)
    }

    pub fn position(&self) -> Position {
        self.tokens.get(self.index).map_or_else(|| self.end_of_previous(), |token| position_of(token.span.start))
    }

    /// The error for a token that nothing tried here could take. A phrase that began well is blamed where it broke.
    pub fn mismatch(&mut self) -> Error {
        let phrases = self.expected.iter().map(|phrase| (self.matching_words(phrase, 0), *phrase));
        let furthest = phrases.max_set_by_key(|(matched, _)| *matched);
        self.index += furthest.first().map_or(0, |(matched, _)| *matched);
        if let (Token::EOF, Some(error)) = (self.peek(0), &self.tokenizer_error) {
            return error.clone();
        }
        let words = furthest.iter().filter_map(|(matched, phrase)| phrase.split(' ').nth(*matched));
        let words = words.sorted().dedup().collect_vec();
        let is_placeholder = |word: &str| word.len() > 2 && word.starts_with('<');
        let quoted = |word: &&str| if is_placeholder(word) { (*word).to_owned() } else { format!("'{word}'") };
        let (found, hint) = match self.peek(0) {
            Token::EOF => ("<EOF>".to_owned(), None),
            Token::Word(word) => (word.to_string(), did_you_mean(&word.value, words.iter().filter(|w| w.len() > 1))),
            token => (token.to_string(), None),
        };
        error!(SyntaxError, "mismatched input '{found:.80}'. Expecting: {}", words.iter().map(quoted).join(", "))
            .at(self.position())
            .with_hint(hint)
    }

    fn consume<T>(&mut self, count: usize, value: T) -> T {
        self.index += count;
        self.expected.clear();
        value
    }

    fn matching_words(&self, phrase: &str, offset: usize) -> usize {
        let matches = |(index, expected): &(usize, &str)| match self.peek(offset + index) {
            Token::Word(Word { value, quote_style, .. }) => {
                quote_style.is_none() && value.eq_ignore_ascii_case(expected)
            }
            Token::DoubleQuotedString(text) => format!("'{text}'").eq_ignore_ascii_case(expected),
            Token::EOF => false,
            token => token.to_string().eq_ignore_ascii_case(expected),
        };
        phrase.split(' ').enumerate().take_while(matches).count()
    }

    fn end_of_previous(&self) -> Position {
        let previous = self.index.checked_sub(1).and_then(|index| self.tokens.get(index));
        position_of(previous.map_or(Location::new(1, 1), |token| token.span.end))
    }
}

fn position_of(location: Location) -> Position {
    Position { line: location.line as u32, column: location.column as u32 }
}

/// Backticks quote names. Double quotes make strings, which may stand for names too.
#[derive(Debug)]
struct HiveTokens;

impl Dialect for HiveTokens {
    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    fn supports_numeric_prefix(&self) -> bool {
        true
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        true
    }
}
