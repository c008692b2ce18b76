//! Publishes a report, so that no race or crash takes it back in time.
//!
//! A run learns the destination's version before it lists any file, and writes only if that version is still there.
//! So each published file comes from a listing that began after the one before it was written. A run that loses the
//! race starts again, and never sends its old rows under a new version. No run waits for another.

use std::sync::Arc;

use bytes::Bytes;
use chrono::{DateTime, SubsecRound, Utc};
use futures::future::try_join_all;
use owlake_base::{Result, bail, error};
use owlake_catalog::{Lock, LockMode, Publication, QualifiedName, QueryRecord, Report, ReportRun, ReportStatus, Table};
use owlake_storage::{Location, PutCondition, PutOutcome, is_change_under_query};

use super::destination::require_outside;
use super::document::{self, Heading, time_text};
use crate::statement::Statement;

/// A lost race is another run's success, so this many runs can start at once and all succeed.
const MAX_ATTEMPTS: usize = 32;
/// How often a run starts again because a listed file was replaced or deleted, as compaction does.
const MAX_NEW_LISTINGS: usize = 2;

/// What is known of a run before its statement ends.
pub(crate) struct StartedRun {
    report: QualifiedName,
    as_of: DateTime<Utc>,
    is_published: bool,
    /// Held until the run is recorded, so that no scheduler starts the report meanwhile.
    /// Tells schedulers that it runs. It only saves work, so a refresh may go without.
    _lock: Option<Box<dyn Lock>>,
}

/// What is at a report's destination.
enum Found {
    Nothing,
    /// With the run that wrote it, if the file itself was read.
    Report(Publication, Option<String>),
    OtherFile {
        version: Option<String>,
    },
}

struct Refresh<'a> {
    statement: &'a Statement,
    report: &'a Report,
    destination: Location,
}

impl Statement {
    pub async fn refresh_report(&self, status: ReportStatus) -> Result<()> {
        let ReportStatus { report, publication, .. } = status;
        let _lock = self.session.engine.catalog.try_lock("report", &report.name.to_string(), LockMode::Shared).await?;
        self.facts.lock().report_run =
            Some(StartedRun { report: report.name.clone(), as_of: self.context.now, is_published: false, _lock });
        self.pin_state(&format!("report {}", report.name));
        let destination = Location::parse(&report.destination)?;
        Refresh { statement: self, report: &report, destination }.run(publication).await
    }
}

impl Refresh<'_> {
    async fn run(&self, mut remembered: Option<Publication>) -> Result<()> {
        let views = try_join_all(self.report.views.iter().map(|name| self.view(name))).await?;
        let requested_at = self.statement.context.now.trunc_subsecs(3);
        let mut found = match remembered.clone() {
            Some(publication) if publication.as_of <= requested_at => Found::Report(publication, None),
            None if self.home_outlives_runs() => Found::Nothing,
            _ => self.read_destination().await?,
        };
        let mut new_listings = 0;
        for _ in 0..MAX_ATTEMPTS {
            let now = self.statement.session.context().now.trunc_subsecs(3);
            if let Found::Report(newer, _) = &found
                && newer.as_of > requested_at.min(now)
            {
                self.give_way(newer, now).await;
                return Ok(());
            }
            self.update_run(|run| run.as_of = now);
            let document = match self.compute(&views, now).await {
                Err(cause) if is_change_under_query(&cause) && new_listings < MAX_NEW_LISTINGS => {
                    new_listings += 1;
                    self.statement.scans.forget_listings().await;
                    continue;
                }
                computed => computed?,
            };

            // A run that shares our catalog may have published meanwhile, which dooms our PUT.
            let latest = self.statement.session.engine.catalog.report(&self.report.name).await?;
            let latest = latest.and_then(|status| status.publication);
            let outcome = match std::mem::replace(&mut remembered, latest.clone()) == latest {
                true => {
                    self.statement
                        .scans
                        .store()
                        .put(&self.destination, document, "application/json", found.condition())
                        .await
                }
                false => Ok(PutOutcome::Conflict),
            };
            let replaced = found;
            found = match &outcome {
                Ok(PutOutcome::Written { version }) => {
                    let publication = Publication { version: version.as_deref().map(str::to_owned), as_of: now };
                    Found::Report(publication, Some(self.statement.id.clone()))
                }
                Ok(PutOutcome::Conflict) => self.read_destination().await?,
                // The write may have landed, and only its reply been lost.
                Err(cause) => self.read_destination().await.map_err(|_| cause.clone())?,
            };
            if let Found::Report(publication, Some(run_id)) = &found
                && *run_id == self.statement.id
            {
                self.announce(publication, &replaced).await;
                return Ok(());
            }
            outcome?;
        }
        bail!(TransactionConflict, "{} was changed by others during each of {MAX_ATTEMPTS} attempts", self.destination)
    }

    async fn view(&self, name: &QualifiedName) -> Result<Arc<Table>> {
        self.statement.session.engine.catalog.table(&name.database, &name.name).await?.ok_or_else(|| {
            error!(TableNotFound, "Report '{}' reads the view '{name}', which does not exist", self.report.name)
                .with_hint("Create the view again, or leave it out with CREATE OR REPLACE REPORT.".to_owned())
        })
    }

    /// Whether a catalog that remembers no publication is a sign that there is none. If the guess is wrong, the
    /// PUT fails and the work is done again, which is cheap only with state on this machine.
    fn home_outlives_runs(&self) -> bool {
        self.statement.scans.store().saved_state().is_some_and(|state| !state.is_on_s3())
    }

    async fn compute(&self, views: &[Arc<Table>], now: DateTime<Utc>) -> Result<Bytes> {
        let attempt = self.statement.with_new_listing(now);
        let heading = Heading { as_of: now, run_id: attempt.id.clone() };
        let document = document::write(&attempt, &heading, views).await?;
        // A table may have been moved since the report was made.
        for scan in attempt.scans.figures() {
            require_outside(&self.destination, &scan.location, &scan.table)?;
        }
        Ok(document)
    }

    async fn read_destination(&self) -> Result<Found> {
        let Some((file, content)) = self.statement.scans.store().get(&self.destination).await? else {
            return Ok(Found::Nothing);
        };
        let version = file.version.as_deref().map(str::to_owned);
        Ok(match Heading::of(&content) {
            Some(Heading { as_of, run_id }) => Found::Report(Publication { version, as_of }, Some(run_id)),
            None => Found::OtherFile { version },
        })
    }

    async fn announce(&self, publication: &Publication, replaced: &Found) {
        self.update_run(|run| run.is_published = true);
        self.statement.note(format!("Published {} as of {}.", self.destination, time_text(publication.as_of)));
        if let Found::OtherFile { .. } = replaced {
            self.statement.warn(format!("The file that was at {} was not a report.", self.destination));
        }
        self.remember(publication).await;
        let catalog = &self.statement.session.engine.catalog;
        if let Err(cause) = catalog.record_refresh(self.report.views.clone(), publication.as_of).await {
            self.statement.warn(format!("The time of the views' refresh was not recorded: {}", cause.message));
        }
    }

    async fn give_way(&self, newer: &Publication, now: DateTime<Utc>) {
        let message =
            format!("Nothing was published: {} is already as of {}", self.destination, time_text(newer.as_of));
        if newer.as_of > now {
            self.statement
                .warn(format!("{message}, which is ahead of the clock. To go back in time, delete the file."));
        } else {
            self.statement.note(format!("{message}."));
        }
        self.remember(newer).await;
    }

    /// Forgetting costs the next run a few requests, so it fails nothing.
    async fn remember(&self, publication: &Publication) {
        let catalog = &self.statement.session.engine.catalog;
        if let Err(cause) = catalog.record_publication(self.report, publication.clone()).await {
            self.statement.warn(format!("The published version was not recorded: {}", cause.message));
        }
    }

    fn update_run(&self, update: impl FnOnce(&mut StartedRun)) {
        if let Some(run) = &mut self.statement.facts.lock().report_run {
            update(run);
        }
    }
}

impl Found {
    fn condition(&self) -> PutCondition {
        match self {
            Self::Nothing => PutCondition::IfAbsent,
            Self::Report(Publication { version, .. }, _) | Self::OtherFile { version } => {
                version.as_deref().map_or(PutCondition::Always, |version| PutCondition::IfVersion(version.into()))
            }
        }
    }
}

impl StartedRun {
    pub fn ended_as(&self, record: &QueryRecord, is_scheduled: bool) -> ReportRun {
        ReportRun {
            report: self.report.clone(),
            query_id: record.id.clone(),
            is_scheduled,
            state: record.state,
            is_published: self.is_published,
            error_name: record.error_name.clone(),
            error_message: record.error_message.clone(),
            as_of: self.as_of,
            started_at: record.started_at,
            elapsed_micros: record.elapsed_micros,
            cost: record.cost,
            dollars: record.dollars,
        }
    }
}
