//! Reports, what they last published, and their runs. Every function runs inside a transaction.

use owlake_base::bail;
use serde_json::to_string;

use super::sql::{Cell, Connection, Outcome, cells, next_number};
use crate::{Publication, QualifiedName, Report, ReportRun, ReportStatus};

const MAX_RUNS_OF_A_REPORT: u32 = 1000;
const NAMED: &str = "WHERE database = ?1 AND name = ?2";

pub fn all(connection: &dyn Connection) -> Outcome<Vec<ReportStatus>> {
    select(connection, "ORDER BY database, name", cells![])
}

pub fn named(connection: &dyn Connection, name: &QualifiedName) -> Outcome<Option<ReportStatus>> {
    Ok(select(connection, NAMED, cells![&name.database, &name.name])?.pop())
}

pub fn create(connection: &dyn Connection, new: &Report, or_replace: bool) -> Outcome<bool> {
    let QualifiedName { database, name } = &new.name;
    let old = named(connection, &new.name)?;
    if old.as_ref().is_some_and(|old| !or_replace || old.report == *new) {
        return Ok(or_replace);
    }
    let mut others = all(connection)?.into_iter().map(|status| status.report).filter(|other| other.name != new.name);
    if let Some(other) = others.find(|other| other.destination == new.destination) {
        bail!(AlreadyExists, "Report '{}' already publishes to {}", other.name, new.destination);
    }
    let publication = old.filter(|old| old.report.destination == new.destination).and_then(|old| old.publication);
    connection.execute(
        "INSERT INTO reports VALUES (?1, ?2, ?3, ?4, NULL)
         ON CONFLICT (database, name) DO UPDATE SET definition = ?3, publication = ?4, last_run = NULL",
        cells![database, name, to_string(new)?, publication.as_ref().map(to_string).transpose()?],
    )?;
    Ok(true)
}

pub fn remove(connection: &dyn Connection, name: &QualifiedName) -> Outcome<bool> {
    let key = cells![&name.database, &name.name];
    connection.execute(&format!("DELETE FROM report_runs {NAMED}"), key.clone())?;
    Ok(connection.execute(&format!("DELETE FROM reports {NAMED}"), key)? > 0)
}

pub fn record_publication(connection: &dyn Connection, report: &Report, new: &Publication) -> Outcome<()> {
    if named(connection, &report.name)?.is_some_and(|stored| stored.report.destination == report.destination) {
        let values = cells![&report.name.database, &report.name.name, to_string(new)?];
        connection.execute(&format!("UPDATE reports SET publication = ?3 {NAMED}"), values)?;
    }
    Ok(())
}

pub fn record_run(connection: &dyn Connection, run: &ReportRun) -> Outcome<()> {
    let (database, name, record) = (&run.report.database, &run.report.name, &to_string(run)?);
    if connection.execute(&format!("UPDATE reports SET last_run = ?3 {NAMED}"), cells![database, name, record])? == 0 {
        return Ok(());
    }
    let insert = format!("INSERT INTO report_runs VALUES ({}, ?, ?, ?)", next_number("report_runs", "sequence"));
    connection.execute(&insert, cells![database, name, record])?;
    let newest_forgotten = format!("SELECT sequence FROM report_runs {NAMED} ORDER BY sequence DESC LIMIT 1 OFFSET ?3");
    let forget = format!("DELETE FROM report_runs {NAMED} AND sequence <= ({newest_forgotten})");
    connection.execute(&forget, cells![database, name, MAX_RUNS_OF_A_REPORT])?;
    Ok(())
}

pub fn runs(connection: &dyn Connection) -> Outcome<Vec<ReportRun>> {
    connection.select_json("SELECT record FROM report_runs ORDER BY sequence", cells![])
}

fn select(connection: &dyn Connection, clause: &str, parameters: Vec<Cell>) -> Outcome<Vec<ReportStatus>> {
    connection.select(&format!("SELECT definition, publication, last_run FROM reports {clause}"), parameters, |row| {
        Ok(ReportStatus { report: row.json(0)?, publication: row.json(1)?, last_run: row.json(2)? })
    })
}
