//! Redshift's side: its dialect, the PostgreSQL port, local tables, and Spectrum's reading of external ones.

mod bad_data;
mod copy;
mod crashes;
mod dialects;
mod protocol;
mod spectrum;
mod transactions;
mod unload;

use std::fs;

use owlake_base::Dialect;
use postgres::{Client, SimpleQueryMessage};

use crate::harness::Owlake;

const SCHEMA: &str = "CREATE EXTERNAL SCHEMA s FROM DATA CATALOG DATABASE 'default' IAM_ROLE default";

fn redshift() -> Owlake {
    Owlake::new().in_dialect(Dialect::Redshift)
}

/// With the external schema `s`.
fn spectrum() -> Owlake {
    let owlake = redshift();
    owlake.rows(SCHEMA);
    owlake
}

/// Runs statements that must succeed, and gives their rows as the port spells them.
#[track_caller]
fn rows(client: &mut Client, sql: &str) -> Vec<String> {
    let row = |message| match message {
        SimpleQueryMessage::Row(row) => {
            Some((0..row.len()).map(|it| row.get(it).unwrap_or("NULL")).collect::<Vec<_>>().join(" "))
        }
        _ => None,
    };
    client.simple_query(sql).unwrap().into_iter().filter_map(row).collect()
}

/// Runs statements that must fail, and gives the SQLSTATE.
#[track_caller]
fn state(client: &mut Client, sql: &str) -> String {
    client.simple_query(sql).unwrap_err().code().unwrap().code().to_owned()
}

fn local_files(owlake: &Owlake) -> usize {
    let entries = fs::read_dir(owlake.path("home/warehouse")).unwrap();
    entries.filter(|entry| entry.as_ref().unwrap().path().is_file()).count()
}

#[track_caller]
fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
