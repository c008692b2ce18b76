//! Cuts a script into statements without parsing them, so that those before a faulty one still run.

use owlake_base::{Dialect, Position};

pub(crate) const START: Position = Position { line: 1, column: 1 };

/// A statement without its semicolon or leading comments, and where it starts in the script.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StatementText<'a> {
    pub text: &'a str,
    pub start: Position,
}

pub fn split_statements(script: &str, dialect: Dialect) -> Vec<StatementText<'_>> {
    let (mut statements, mut start, mut rest) = (Vec::new(), START, script);
    loop {
        let statement = skip_trivia(rest);
        start = advance(start, &rest[..rest.len() - statement.len()]);
        let end = find_semicolon(statement, dialect);
        let text = statement[..end.unwrap_or(statement.len())].trim_end();
        if !text.is_empty() {
            statements.push(StatementText { text, start });
        }
        let Some(end) = end else { return statements };
        start = advance(start, &statement[..=end]);
        rest = &statement[end + 1..];
    }
}

/// Whether every statement of the text has its semicolon, so that a shell need wait for no more.
pub fn is_complete(text: &str, dialect: Dialect) -> bool {
    let mut rest = skip_trivia(text);
    while let Some(end) = find_semicolon(rest, dialect) {
        rest = skip_trivia(&rest[end + 1..]);
    }
    rest.is_empty()
}

/// The words with which a statement starts.
pub(crate) fn leading_words(statement: &str) -> impl Iterator<Item = &str> {
    let mut rest = statement;
    std::iter::from_fn(move || {
        let text = skip_trivia(rest);
        let word;
        (word, rest) = text.split_at(text.find(|character: char| !character.is_alphanumeric()).unwrap_or(text.len()));
        (!word.is_empty()).then_some(word)
    })
}

pub(crate) fn text_from(text: &str, start: Position) -> &str {
    let line_start: usize = text.split_inclusive('\n').take(start.line as usize - 1).map(str::len).sum();
    let line = &text[line_start..];
    line.char_indices().nth(start.column as usize - 1).map_or("", |(offset, _)| &line[offset..])
}

fn advance(start: Position, text: &str) -> Position {
    text.chars().fold(start, |Position { line, column }, character| match character {
        '\n' => Position { line: line + 1, column: 1 },
        _ => Position { line, column: column + 1 },
    })
}

/// A comment that never closes is left in place, for the parser to report.
fn skip_trivia(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|character: char| character.is_whitespace() || character == '\u{feff}');
        match comment_length(text.as_bytes()) {
            Some(length) => text = &text[length..],
            None => return text,
        }
    }
}

fn comment_length(text: &[u8]) -> Option<usize> {
    match text {
        [b'-', b'-', ..] => Some(text.iter().position(|&byte| byte == b'\n').unwrap_or(text.len())),
        [b'/', b'*', body @ ..] => body.windows(2).position(|pair| pair == b"*/").map(|length| length + 4),
        _ => None,
    }
}

fn find_semicolon(statement: &str, dialect: Dialect) -> Option<usize> {
    let is_redshift = dialect == Dialect::Redshift;
    let (bytes, escapes) = (statement.as_bytes(), !is_redshift && has_hive_strings(statement));
    let (mut index, mut quote) = (0, None);
    while let Some(&byte) = bytes.get(index) {
        match (quote, byte) {
            (None, b';') => return Some(index),
            (None, b'\'' | b'"' | b'`') => quote = Some(byte),
            (None, _) if matches!(bytes[index..], [b'-', b'-', ..] | [b'/', b'*', ..]) => {
                index += comment_length(&bytes[index..])? - 1;
            }
            (Some(b'\'' | b'"'), b'\\') if escapes => index += 1,
            (Some(b'\''), b'\\') if is_redshift => index += 1,
            (None, b'$') if is_redshift => index += dollar_quoted_length(statement, index)? - 1,
            (Some(open), _) if open == byte => quote = None,
            _ => {}
        }
        index += 1;
    }
    None
}

/// The length of the `$tag$ text $tag$` at `start`, or 1 if the dollar sign opens none. `None` if it never closes.
fn dollar_quoted_length(statement: &str, start: usize) -> Option<usize> {
    let is_of_a_name = |character: char| character.is_alphanumeric() || character == '_';
    let after_tag = statement[start + 1..].trim_start_matches(is_of_a_name);
    match after_tag.strip_prefix('$').filter(|_| !statement[..start].ends_with(is_of_a_name)) {
        Some(body) => {
            let delimiter = &statement[start..statement.len() - body.len()];
            Some(2 * delimiter.len() + body.find(delimiter)?)
        }
        None => Some(1),
    }
}

/// A backslash escapes a quote in Hive's DDL, and is an ordinary character in a query.
fn has_hive_strings(statement: &str) -> bool {
    let words: Vec<String> = leading_words(statement).take(4).map(str::to_ascii_lowercase).collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    matches!(
        words[..],
        ["crawl", ..]
            | ["create", "external" | "database" | "schema" | "report", ..]
            | ["create", "or", "replace", "report"]
            | ["alter", "table" | "database" | "schema", ..]
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn semicolons_in_strings_names_and_comments_do_not_split() {
        let script = "-- a;\nSELECT ';\\', \"b;\" /* ; */;;\n  ALTER TABLE t SET TBLPROPERTIES ('a' = '\\';'); -- end";
        let statements = split_statements(script, Dialect::Athena);
        let texts: Vec<&str> = statements.iter().map(|statement| statement.text).collect();
        assert_eq!(texts, ["SELECT ';\\', \"b;\" /* ; */", "ALTER TABLE t SET TBLPROPERTIES ('a' = '\\';')"]);
        assert_eq!(statements[1].start, Position { line: 3, column: 3 });
        assert!(is_complete(script, Dialect::Athena));
        assert!(!is_complete("SELECT 1; SELECT ';", Dialect::Athena));
    }
}
