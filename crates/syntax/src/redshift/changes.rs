//! INSERT, and the statements that change rows. Those become queries for the rows that they choose.

use itertools::Itertools;
use owlake_base::{Result, error};
use sqlparser::ast::Query;
use sqlparser::tokenizer::Token;

use super::fragment::Piece::{Ours, Written};
use super::fragment::compose;
use super::{Fragment, Insert, ROW_ID, RowChange, quote_name};
use crate::ddl::cursor::Cursor;
use crate::ddl::unsupported::refuse;
use crate::ddl::{Name, TableName};

/// The table that a statement changes.
struct Target {
    table: TableName,
    written: Fragment,
    alias: String,
}

/// Which rows are chosen.
struct Choice {
    /// The other tables that the condition reads.
    others: Option<Fragment>,
    condition: Option<Fragment>,
}

/// Parses what follows INSERT INTO.
pub(super) fn insert(cursor: &mut Cursor) -> Result<Insert> {
    let table = cursor.table_name()?;
    let opens_query = ["( SELECT", "( WITH", "( VALUES", "( ("].iter().any(|phrase| cursor.is_at(phrase));
    let column_names = if cursor.is_at("(") && !opens_query { cursor.list(Cursor::name)? } else { Vec::new() };
    let query = (!cursor.accept("DEFAULT VALUES"))
        .then(|| cursor.fragment(&["ON CONFLICT", "RETURNING"])?.query())
        .transpose()?;
    refuse(cursor, "", &["ON CONFLICT", "RETURNING"])?;
    Ok(Insert { table, column_names, query })
}

pub(super) fn update(cursor: &mut Cursor) -> Result<RowChange> {
    let target = target(cursor, &["SET"])?;
    cursor.expect("SET")?;
    let assignments = assignments(cursor, &["FROM", "WHERE", "RETURNING"])?;
    target.change("UPDATE", Some(assignments), &choice(cursor, "FROM")?)
}

pub(super) fn delete(cursor: &mut Cursor) -> Result<RowChange> {
    cursor.accept("FROM");
    target(cursor, &["USING", "WHERE", "RETURNING"])?.change("DELETE", None, &choice(cursor, "USING")?)
}

/// Parses what follows MERGE INTO.
pub(super) fn merge(cursor: &mut Cursor) -> Result<RowChange> {
    let target = target(cursor, &["USING"])?;
    cursor.expect("USING")?;
    let source = cursor.fragment(&["ON"])?;
    cursor.expect("ON")?;
    let condition = cursor.fragment(&["WHEN", "REMOVE DUPLICATES"])?;
    refuse(cursor, "MERGE with ", &["REMOVE DUPLICATES"])?;
    cursor.expect("WHEN MATCHED THEN")?;
    let updates = cursor.expect_any(&["UPDATE SET", "DELETE"])? != "DELETE";
    let assignments = updates.then(|| assignments(cursor, &["WHEN"])).transpose()?;
    cursor.expect("WHEN NOT MATCHED THEN INSERT")?;
    let column_names = if cursor.is_at("(") { cursor.list(Cursor::name)? } else { Vec::new() };
    cursor.expect("VALUES (")?;
    let values = cursor.fragment(&[])?;
    cursor.expect(")")?;
    let alias = format!("AS {} WHERE", quote_name(&target.alias));
    #[rustfmt::skip]
    let unmatched = compose([
        Ours("SELECT"), Written(&values), Ours("FROM"), Written(&source),
        Ours("WHERE NOT EXISTS (SELECT 1 FROM"), Written(&target.written), Ours(&alias), Written(&condition), Ours(")"),
    ])?;
    let insert = Some(Insert { table: target.table.clone(), column_names, query: Some(unmatched) });
    let choice = Choice { others: Some(source), condition: Some(condition) };
    Ok(RowChange { insert, ..target.change("MERGE", assignments, &choice)? })
}

fn target(cursor: &mut Cursor, next_clauses: &[&str]) -> Result<Target> {
    let table = cursor.table_name()?;
    let parts = table.database.iter().flat_map(|schema| schema.split('.')).chain([table.name.as_str()]);
    let written = Fragment { text: parts.map(quote_name).join("."), start: table.position };
    let has_alias = cursor.accept("AS")
        || matches!(cursor.peek(0), Token::Word(_) | Token::DoubleQuotedString(_))
            && !next_clauses.iter().any(|clause| cursor.is_at(clause));
    let alias = if has_alias { cursor.name()?.text } else { table.name.clone() };
    Ok(Target { table, written, alias })
}

fn assignments(cursor: &mut Cursor, next_clauses: &[&str]) -> Result<Vec<(Name, Fragment)>> {
    cursor.separated(",", |cursor| {
        let name = cursor.name()?;
        cursor.expect("=")?;
        Ok((name, cursor.fragment(&[next_clauses, &[","]].concat())?))
    })
}

fn choice(cursor: &mut Cursor, others: &'static str) -> Result<Choice> {
    let others = cursor.after(others, |cursor| cursor.fragment(&["WHERE", "RETURNING"]))?;
    let condition = cursor.after("WHERE", |cursor| cursor.fragment(&["RETURNING"]))?;
    refuse(cursor, "", &["RETURNING"])?;
    Ok(Choice { others, condition })
}

impl Target {
    fn change(
        self,
        verb: &'static str,
        assignments: Option<Vec<(Name, Fragment)>>,
        choice: &Choice,
    ) -> Result<RowChange> {
        if let Some((name, _)) = assignments.iter().flatten().duplicates_by(|(name, _)| &name.text).next() {
            return Err(error!(DuplicateColumnName, "Column '{}' is set twice", name.text).at(name.position));
        }
        Ok(RowChange {
            verb,
            chosen: self.query(assignments.as_deref(), choice)?,
            table: self.table,
            assigned: assignments.map(|assignments| assignments.into_iter().map(|(name, _)| name).collect()),
            insert: None,
            has_condition: choice.others.is_some() || choice.condition.is_some(),
        })
    }

    fn query(&self, assignments: Option<&[(Name, Fragment)]>, choice: &Choice) -> Result<Box<Query>> {
        // Each is parsed alone first, so that none can close a parenthesis of ours or add a clause.
        let values = assignments.into_iter().flatten().map(|(_, value)| value);
        values.clone().chain(&choice.condition).try_for_each(|part| part.expression().map(drop))?;
        let alias = quote_name(&self.alias);
        let old_values = if assignments.is_some() { format!(", {alias}.*") } else { String::new() };
        let start = format!("SELECT {alias}.\"{ROW_ID}\", {alias}.\"$path\"{old_values}");
        // Without an alias, a column may go by its schema too.
        let renaming = if self.alias == self.table.name { String::new() } else { format!("AS {alias}") };
        let mut pieces = vec![Ours(&start)];
        pieces.extend(values.flat_map(|value| [Ours(","), Written(value)]));
        pieces.extend([Ours("FROM"), Written(&self.written), Ours(&renaming)]);
        pieces.extend(choice.others.iter().flat_map(|others| [Ours(","), Written(others)]));
        pieces.push(Ours("WHERE"));
        pieces.push(choice.condition.as_ref().map_or(Ours("true"), Written));
        compose(pieces)
    }
}
