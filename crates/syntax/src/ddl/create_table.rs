use std::fmt::Write;

use owlake_base::{Dialect, Result, error};
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::unsupported::refuse;
use super::{Clustering, ColumnDefinition, CreateTable, FileFormat, Name, quote_name};

/// ROW FORMAT DELIMITED's clauses, and the SerDe properties that they set.
pub const DELIMITER_CLAUSES: [(&str, &str); 6] = [
    ("FIELDS TERMINATED BY", "field.delim"),
    ("ESCAPED BY", "escape.delim"),
    ("COLLECTION ITEMS TERMINATED BY", "collection.delim"),
    ("MAP KEYS TERMINATED BY", "mapkey.delim"),
    ("LINES TERMINATED BY", "line.delim"),
    ("NULL DEFINED AS", "serialization.null.format"),
];

/// Parses what follows CREATE EXTERNAL TABLE. The clauses may come in any order, each once.
pub fn create_table(cursor: &mut Cursor, dialect: Dialect) -> Result<CreateTable> {
    table_with_keys(cursor, dialect, |cursor| cursor.list(column))
}

/// The same up to Redshift's AS, where the partition keys are only named.
pub fn create_table_from_query(cursor: &mut Cursor) -> Result<(CreateTable, Vec<Name>)> {
    let mut names = Vec::new();
    let keys = |cursor: &mut Cursor| cursor.list(Cursor::name).map(|listed| names = listed).map(|()| Vec::new());
    Ok((table_with_keys(cursor, Dialect::Redshift, keys)?, names))
}

fn table_with_keys(
    cursor: &mut Cursor,
    dialect: Dialect,
    mut keys: impl FnMut(&mut Cursor) -> Result<Vec<ColumnDefinition>>,
) -> Result<CreateTable> {
    let if_not_exists = cursor.accept("IF NOT EXISTS");
    let table = cursor.table_name()?;
    refuse(cursor, "CREATE TABLE ", &["LIKE"])?;
    let mut create = CreateTable {
        table,
        if_not_exists,
        columns: if cursor.is_at("(") { cursor.list(column)? } else { Vec::new() },
        comment: None,
        partition_keys: Vec::new(),
        clustering: None,
        serde: None,
        serde_properties: Vec::new(),
        file_format: None,
        location: String::new(),
        properties: Vec::new(),
    };
    let mut clauses = vec![
        "COMMENT",
        "PARTITIONED BY",
        "CLUSTERED BY",
        "ROW FORMAT",
        "WITH SERDEPROPERTIES",
        "STORED AS",
        "LOCATION",
    ];
    clauses.push(if dialect == Dialect::Redshift { "TABLE PROPERTIES" } else { "TBLPROPERTIES" });
    while let Some(clause) = cursor.accept_any(&clauses) {
        clauses.retain(|other| *other != clause);
        match clause {
            "COMMENT" => create.comment = Some(cursor.string()?),
            "PARTITIONED BY" => create.partition_keys = keys(cursor)?,
            "CLUSTERED BY" => create.clustering = Some(clustering(cursor)?),
            "ROW FORMAT" => row_format(cursor, &mut create)?,
            "WITH SERDEPROPERTIES" => create.serde_properties.extend(cursor.properties()?),
            "STORED AS" => create.file_format = Some(file_format(cursor)?),
            "LOCATION" => create.location = cursor.string()?,
            _ => create.properties = cursor.properties()?,
        }
    }
    refuse(cursor, "", &["SKEWED BY", "STORED BY"])?;
    if create.location.is_empty() && cursor.ends_at(0) {
        cursor.expect_end()?;
        return Err(error!(InvalidTableProperty, "An external table needs a LOCATION").at(cursor.position()));
    }
    Ok(create)
}

pub fn column(cursor: &mut Cursor) -> Result<ColumnDefinition> {
    Ok(ColumnDefinition {
        name: cursor.name()?,
        type_position: cursor.position(),
        hive_type: type_text(cursor)?,
        comment: cursor.after("COMMENT", Cursor::string)?,
    })
}

/// A word, and whatever its brackets hold.
fn type_text(cursor: &mut Cursor) -> Result<String> {
    if cursor.is_at("DOUBLE PRECISION") {
        return cursor.expect("DOUBLE PRECISION").map(|()| "double".into());
    }
    let mut text = match cursor.is_at("CHARACTER VARYING") && cursor.accept("CHARACTER VARYING") {
        true => "varchar".to_owned(),
        false => cursor.take("<type>", |token| matches!(token, Token::Word(_)).then(|| token.to_string()))?,
    };
    let (mut open_angles, mut open_parentheses) = (0, 0);
    while open_angles > 0 || open_parentheses > 0 || cursor.peek(0).to_string().starts_with(['<', '(']) {
        // A field's comment has no place in a type.
        if cursor.is_at("COMMENT")
            && matches!(cursor.peek(1), Token::SingleQuotedString(_) | Token::DoubleQuotedString(_))
        {
            cursor.after("COMMENT", Cursor::string)?;
            continue;
        }
        cursor.take(if open_parentheses > 0 { ")" } else { ">" }, |token| {
            match token {
                Token::EOF => return None,
                Token::RParen if open_parentheses == 0 => return None,
                Token::RParen => open_parentheses -= 1,
                Token::LParen => open_parentheses += 1,
                Token::DoubleQuotedString(name) => return text.write_str(&quote_name(name)).ok(),
                Token::Word(_) | Token::Number(..) if text.ends_with(char::is_alphanumeric) => text.push(' '),
                Token::Word(_) | Token::SingleQuotedString(_) => {}
                // One sign may hold several brackets, as `>>` does.
                sign => {
                    let count = |bracket| sign.to_string().matches(bracket).count().cast_signed();
                    open_angles += count('<') - count('>');
                }
            }
            write!(text, "{token}").ok()
        })?;
    }
    Ok(text)
}

fn clustering(cursor: &mut Cursor) -> Result<Clustering> {
    let columns = cursor.list(Cursor::name)?;
    let sort_column = |cursor: &mut Cursor| Ok((cursor.name()?, cursor.accept_any(&["ASC", "DESC"]) != Some("DESC")));
    let sorted_by = cursor.after("SORTED BY", |cursor| cursor.list(sort_column))?.unwrap_or_default();
    cursor.expect("INTO")?;
    let bucket_count = cursor.take("<positive-integer>", |token| token.to_string().parse().ok().filter(|n| *n > 0))?;
    cursor.expect("BUCKETS")?;
    Ok(Clustering { columns, sorted_by, bucket_count })
}

fn row_format(cursor: &mut Cursor, create: &mut CreateTable) -> Result<()> {
    if cursor.expect_any(&["DELIMITED", "SERDE"])? == "SERDE" {
        create.serde = Some(cursor.string()?);
        return Ok(());
    }
    let mut clauses = DELIMITER_CLAUSES.to_vec();
    while let Some(index) = clauses.iter().position(|(phrase, _)| cursor.accept(phrase)) {
        let (_, property) = clauses.remove(index);
        let position = cursor.position();
        let value = cursor.string()?;
        if property == "line.delim" && value != "\n" && value != "10" {
            let error = error!(NotSupported, "LINES TERMINATED BY takes only '\\n'");
            return Err(error.at(position).with_hint("Lines that end in CRLF are read without it.".to_owned()));
        }
        create.serde_properties.push((property.into(), value));
    }
    Ok(())
}

fn file_format(cursor: &mut Cursor) -> Result<FileFormat> {
    let Some(input) = cursor.after("INPUTFORMAT", Cursor::string)? else {
        return cursor.name().map(FileFormat::Named);
    };
    cursor.expect("OUTPUTFORMAT")?;
    Ok(FileFormat::Classes { input, output: cursor.string()? })
}
