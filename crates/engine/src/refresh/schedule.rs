//! Runs each scheduled refresh once in each of its slots: the multiples of its interval since 1970, in UTC.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use itertools::Itertools;
use owlake_base::{Dialect, Error, Result};
use owlake_catalog::{Lock, LockMode, Object, QualifiedName, QueryState, ReportStatus, lock_file};
use owlake_syntax::{ddl, redshift};
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;

use crate::{Engine, Session, SessionOptions, Summary};

/// Other processes change the catalog, and tell nobody.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_RUNNING_REFRESHES: usize = 4;

pub struct Scheduler {
    session: Session,
    running: HashSet<Target>,
    /// When this process last started each, and with what definition, in case the run left no record.
    started: HashMap<Target, (String, DateTime<Utc>)>,
}

pub enum ScheduleEvent {
    Ran {
        /// A report or a materialized view.
        name: QualifiedName,
        summary: Box<Summary>,
    },
    /// The schedules could not be read or claimed. It is told once, and the scheduler keeps trying.
    Trouble(Error),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Target {
    Report(QualifiedName),
    /// One of the warehouse's materialized views.
    View(QualifiedName),
}

struct Job {
    target: Target,
    definition: String,
    interval_seconds: u64,
    last_start: Option<DateTime<Utc>>,
}

impl Scheduler {
    pub fn new(engine: &Engine) -> Self {
        let mut session = engine.session(SessionOptions::default());
        session.is_scheduler = true;
        Self { session, running: HashSet::new(), started: HashMap::new() }
    }

    /// Returns after `stop`, once the runs that it cancels have been recorded.
    pub async fn run(mut self, stop: &CancellationToken, mut tell: impl FnMut(ScheduleEvent)) {
        let mut runs = FuturesUnordered::new();
        let mut polls = interval(POLL_INTERVAL);
        polls.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut last_trouble = None;
        loop {
            tokio::select! {
                biased;
                Some((target, event)) = runs.next() => {
                    self.running.remove(&target);
                    tell(event);
                    polls.reset_immediately();
                }
                () = stop.cancelled() => break,
                _ = polls.tick() => {
                    let session = self.session.clone();
                    let start = |target, lock| runs.push(refresh(session.clone(), target, lock, stop));
                    let trouble = self.start_due_jobs(start).await.err();
                    if let Some(new) = trouble.clone().filter(|_| trouble != last_trouble) {
                        tell(ScheduleEvent::Trouble(new));
                    }
                    last_trouble = trouble;
                }
            }
        }
        while let Some((_, event)) = runs.next().await {
            tell(event);
        }
    }

    async fn start_due_jobs(&mut self, mut start: impl FnMut(Target, Box<dyn Lock>)) -> Result<()> {
        let engine = self.session.engine.clone();
        let (reports, warehouse) = (engine.catalog.reports().await?, engine.catalog.warehouse().await?);
        let views = warehouse.objects.iter().filter_map(|(name, object)| Job::of_view(name, object));
        let jobs = reports.iter().filter_map(Job::of_report).chain(views).collect_vec();
        let defined: HashMap<_, _> = jobs.iter().map(|job| (&job.target, &job.definition)).collect();
        self.started.retain(|target, (definition, _)| defined.get(target) == Some(&&*definition));

        let longest_waiting_first = jobs.iter().filter(|job| self.is_due(job)).sorted_by_key(|job| job.last_start);
        let mut outcome = Ok(());
        for target in longest_waiting_first.map(|job| &job.target) {
            if self.running.len() >= MAX_RUNNING_REFRESHES {
                break;
            }
            let claim = match target {
                Target::Report(name) => engine.catalog.try_lock("report", &name.to_string(), LockMode::Exclusive).await,
                Target::View(name) => lock_file::try_lock(&engine.home, "view", &name.to_string())
                    .map(|file| file.map(|it| Box::new(it) as _)),
            };
            let Ok(Some(lock)) = claim.map_err(|cause| outcome = Err(cause)) else { continue };
            // Another process may have run it since we looked.
            let job = match target {
                Target::Report(name) => engine.catalog.report(name).await?.as_ref().and_then(Job::of_report),
                Target::View(name) => {
                    engine.catalog.warehouse().await?.objects.get(name).and_then(|it| Job::of_view(name, it))
                }
            };
            if let Some(job) = job.filter(|job| self.is_due(job)) {
                self.running.insert(target.clone());
                self.started.insert(target.clone(), (job.definition, Utc::now()));
                start(job.target, lock);
            }
        }
        outcome
    }

    fn is_due(&self, job: &Job) -> bool {
        let slot = |time: DateTime<Utc>| time.timestamp().checked_div_euclid(job.interval_seconds.cast_signed());
        let mut starts = job.last_start.into_iter().chain(self.started.get(&job.target).map(|(_, time)| *time));
        !self.running.contains(&job.target) && !starts.any(|start| slot(start) == slot(Utc::now()))
    }
}

impl Job {
    /// A run that was cancelled or killed leaves its slot open. One that failed does not.
    fn of_report(ReportStatus { report, last_run, .. }: &ReportStatus) -> Option<Self> {
        Some(Self {
            target: Target::Report(report.name.clone()),
            interval_seconds: report.interval_seconds?,
            definition: format!("{report:?}"),
            last_start: last_run.as_ref().filter(|run| run.state != QueryState::Cancelled).map(|run| run.started_at),
        })
    }

    fn of_view(name: &QualifiedName, object: &Object) -> Option<Self> {
        let source = object.table()?.source.as_ref()?;
        Some(Self {
            target: Target::View(name.clone()),
            interval_seconds: source.interval_seconds?,
            definition: source.view.sql.clone(),
            last_start: Some(source.refreshed_at),
        })
    }
}

async fn refresh(
    session: Session,
    target: Target,
    _lock: Box<dyn Lock>,
    stop: &CancellationToken,
) -> (Target, ScheduleEvent) {
    let (Target::Report(name) | Target::View(name)) = target.clone();
    let quoted = |quote: fn(&str) -> String| format!("{}.{}", quote(&name.database), quote(&name.name));
    let mut execution = match target {
        Target::Report(_) => session.execute(&format!("REFRESH REPORT {}", quoted(ddl::quote_name))),
        Target::View(_) => {
            Session::new(session.engine, SessionOptions { dialect: Dialect::Redshift, ..Default::default() })
                .execute(&format!("REFRESH MATERIALIZED VIEW {}", quoted(redshift::quote_name)))
        }
    };
    if stop.run_until_cancelled(execution.next()).await.is_none() {
        execution.cancel();
    }
    (target, ScheduleEvent::Ran { name, summary: Box::new(execution.finish().await) })
}
