//! The `owlake` command. Standard output carries results and nothing else.

mod advise;
mod arguments;
mod cache;
mod demo;
mod input;
mod interrupts;
mod messages;
mod progress;
mod runner;
mod serve;
mod shell;
mod stats;
mod worker;

use std::io::{self, IsTerminal};
use std::panic;
use std::path::Path;
use std::process::ExitCode;

use owlake_base::Error;
use owlake_engine::{Engine, SessionOptions, TransactionStatus, panic_error};

use self::arguments::{Arguments, SqlArguments, Subcommand};
use self::input::Script;
use self::runner::Runner;
use self::stats::StatsFile;
use crate::output::Format;

const TIME_FOR_ALERTS: std::time::Duration = std::time::Duration::from_secs(3);

/// Why a command ended early.
#[derive(Debug)]
enum Failure {
    /// A statement failed, and the user has been told why.
    Reported,
    Error(Error),
    Usage(String),
}

pub fn main() -> ExitCode {
    // A panic is shown as a named error, so the runtime's own report is only for those who ask.
    if std::env::var_os("RUST_BACKTRACE").is_none_or(|value| value == "0") {
        panic::set_hook(Box::new(|_| {}));
    }
    match panic::catch_unwind(run).unwrap_or_else(|payload| Err(panic_error(payload.as_ref()).into())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure::Reported) => ExitCode::FAILURE,
        Err(Failure::Error(error)) => {
            messages::print_error(&error, None);
            ExitCode::FAILURE
        }
        Err(Failure::Usage(problem)) => {
            messages::print(&format!("error: {problem}"));
            ExitCode::from(2)
        }
    }
}

fn run() -> Result<(), Failure> {
    let arguments = Arguments::read()?;
    let mut settings = arguments.engine.settings()?;
    let home = settings.home.clone();
    if let Subcommand::Serve(serve) = &arguments.subcommand {
        settings.allowed_paths = Some(serve.allow_path.iter().cloned().chain([home.join(demo::LAKE_FOLDER)]).collect());
    }
    match arguments.subcommand {
        Subcommand::Worker(arguments) => worker::run(settings, &arguments),
        Subcommand::Sql(sql) => run_sql(&Engine::open(settings)?, &home, sql),
        Subcommand::Advise { table } => advise::run(&Engine::open(settings)?, table.as_deref()),
        Subcommand::Serve(arguments) => serve::run(Engine::open(settings)?, &arguments),
        Subcommand::Crawl(crawl) => {
            let engine = Engine::open(settings)?;
            let mut runner = Runner::new(&engine, SessionOptions::default(), Format::Table, None);
            runner.run_script(Script::whole(&crawl.statement()))
        }
        Subcommand::Cache { action } => cache::run(&Engine::open(settings)?, action),
        Subcommand::Demo if settings.metastore.is_some() || settings.catalog_url.is_some() => {
            Err(Failure::Usage("the demo makes tables of local files, so it takes no shared catalog".to_owned()))
        }
        Subcommand::Demo => demo::run(&Engine::open(settings)?, &home),
    }
}

fn run_sql(engine: &Engine, home: &Path, arguments: SqlArguments) -> Result<(), Failure> {
    let stats = arguments.stats.as_deref().map(StatsFile::open).transpose()?;
    let mut runner = Runner::new(engine, arguments.session_options(), arguments.format, stats);
    let session = runner.session.clone();
    let outcome = match (arguments.sql, arguments.file) {
        (Some(sql), _) => runner.run_script(Script::whole(&sql)),
        (None, Some(file)) => input::run_file(&file, &mut runner),
        (None, None) if io::stdin().is_terminal() => shell::run(engine, home, runner),
        (None, None) => input::run_stream(io::stdin(), "standard input", &mut runner),
    };
    if session.transaction_status() != TransactionStatus::Idle {
        messages::print("Warning: The transaction was not committed, so it is rolled back.");
    }
    send_alerts(engine);
    outcome
}

/// Those that take too long stay in the ledger, for the next process that has a destination.
fn send_alerts(engine: &Engine) {
    let sending = async { tokio::time::timeout(TIME_FOR_ALERTS, engine.send_alerts()).await };
    let problems = match engine.control_runtime().block_on(sending) {
        Ok(sent) => sent.unwrap_or_else(|error| vec![error.message]),
        Err(_) => vec!["An alert is still on its way. A later run will send it again".to_owned()],
    };
    problems.iter().for_each(|problem| messages::print(&format!("Warning: {problem}.")));
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}
