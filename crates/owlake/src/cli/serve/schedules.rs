//! Runs the schedules of reports and materialized views, and logs each run.

use owlake_engine::{Engine, ScheduleEvent, Scheduler};
use tokio_util::sync::CancellationToken;

use crate::output::cost_line::{self, Ending};
use crate::output::printable;

pub async fn run(engine: &Engine, stop: &CancellationToken) {
    tracing::info!("Running the reports' schedules");
    Scheduler::new(engine).run(stop, log).await;
}

fn log(event: ScheduleEvent) {
    let (report, summary) = match event {
        ScheduleEvent::Ran { name, summary } => (name.to_string(), summary),
        ScheduleEvent::Trouble(error) => return tracing::error!("{}", printable(&error.to_string())),
    };
    let line = |text: &str| printable(&format!("{report}: {text}")).into_owned();
    summary.notes.iter().for_each(|note| tracing::info!("{}", line(note)));
    summary.warnings.iter().for_each(|warning| tracing::warn!("{}", line(warning)));
    summary.error.iter().for_each(|error| tracing::error!(hint = error.hint, "{}", line(&error.to_string())));
    let ending = if summary.error.is_some() { Ending::Stopped } else { Ending::NoResult };
    tracing::info!("{}", line(&cost_line::describe(&summary.record, ending)));
}
