//! `owlake advise`: the findings of SHOW ADVICE, laid out for reading.

use std::fmt::Write as _;
use std::io::{self, Write as _};

use itertools::Itertools;
use owlake_base::Unit;
use owlake_engine::{Engine, Output, SessionOptions, describe_amount};

use super::arguments::table_clause;
use super::{Failure, messages};
use crate::output::cost_line::{self, Ending};
use crate::output::{TextRows, printable};

pub(super) fn run(engine: &Engine, table: Option<&str>) -> Result<(), Failure> {
    let mut execution =
        engine.session(SessionOptions::default()).execute(&format!("SHOW ADVICE{}", table_clause("FOR", table)));
    let (runtime, mut columns, mut text) = (engine.control_runtime(), Vec::new(), String::new());
    while let Some(output) = runtime.block_on(execution.next()) {
        match output {
            Output::Columns { columns: own, .. } => columns = own,
            Output::Rows(rows) => TextRows::render(&rows, &columns)?.iter().for_each(|row| describe(row, &mut text)),
        }
    }
    let summary = runtime.block_on(execution.finish());
    if let Some(error) = summary.error {
        return Err(owlake_base::Error { position: None, ..error }.into());
    }
    // A reader that has gone, such as `head`, is no failure.
    io::stdout().write_all(if text.is_empty() { "No findings.\n" } else { &text }.as_bytes()).ok();
    summary.warnings.iter().for_each(|warning| messages::print(&format!("Warning: {warning}")));
    messages::print(&cost_line::describe(&summary.record, Ending::NoResult));
    Ok(())
}

fn describe<'a>(row: impl Iterator<Item = Option<&'a str>>, text: &mut String) {
    let Some([rank, table, kind, evidence, runs, bytes, requests, seconds, dollars, dialect, fix]) =
        row.flatten().collect_array()
    else {
        return;
    };
    let number = |text: &str| text.parse().unwrap_or(0.0);
    let amounts = [(bytes, Unit::Bytes), (requests, Unit::Requests), (dollars, Unit::Dollars)];
    let savings = amounts
        .into_iter()
        .filter(|(amount, _)| number(amount) > 0.0)
        .map(|(amount, unit)| describe_amount(number(amount), unit));
    let savings = savings.chain([format!("{:.1} s", number(seconds))]).join(", ");
    let (table, kind, evidence) = (printable(table), kind.replace('_', " "), printable(evidence));
    let fix = fix.lines().map(|line| format!("     {}", printable(line))).join("\n");
    let span = if runs == "1" { "a run".to_owned() } else { format!("{runs} runs") };
    writeln!(text, "{rank}. {table}: {kind}\n   {evidence}\n   Would save about {savings} over {span}. In the {dialect} dialect:\n\n{fix}\n").ok();
}
