//! The steps of a statement: parse it, then run it as a command, or analyze, plan and stream it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use chrono::{DateTime, Utc};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;
use owlake_analyzer::Source;
use owlake_base::{Column, Dialect, Error, ErrorCode, Result, Type, bail};
use owlake_catalog::{LoadFault, Spender};
use owlake_formats::{ScanContext, bytes_of_rows};
use owlake_functions::Context;
use owlake_optimizer::{Codec, Siblings};
use owlake_storage::{RowKind, Warden, is_change_under_query};
use owlake_syntax::ddl::Command;
use owlake_syntax::redshift::parse_expression;
use owlake_syntax::{Statement as Parsed, parse, parse_parameter};
use parking_lot::Mutex;
use sqlparser::ast;
use tokio::sync::mpsc::Sender;

use crate::cluster::Crew;
use crate::execution::cancelled;
use crate::governor::Governor;
use crate::planning::PlannedQuery;
use crate::redshift::Label;
use crate::refresh::StartedRun;
use crate::system_tables::Rows;
use crate::warehouse::Work;
use crate::write::PendingWrite;
use crate::{Mode, Output, Request, Session, commands, dry_run};

const MAX_RETRIES: usize = 3;

#[derive(Clone)]
pub(crate) struct Statement {
    pub id: String,
    pub session: Session,
    pub sql: String,
    pub parameters: Vec<String>,
    pub context: Context,
    pub scans: Arc<ScanContext>,
    pub siblings: Siblings,
    pub started: Instant,
    pub facts: Arc<Mutex<Facts>>,
    pub work: Arc<Work>,
    pub governor: Arc<Governor>,
    /// Rows that SQL of our own reads, such as those of a COPY.
    pub given_rows: Option<Source>,
    /// Whether its queries are only analyzed.
    pub is_describing: bool,
}

/// What a statement notes as it goes, which must outlast its failure or cancellation.
#[derive(Default)]
pub(crate) struct Facts {
    /// Counted from the start. Only a query that is run has it.
    pub execution_began: Option<Duration>,
    has_sent_columns: bool,
    pub rows_returned: u64,
    pub bytes_returned: u64,
    /// Whether it names anything but system tables.
    pub reads_tables: bool,
    pub reads_system_tables: bool,
    /// One that it reads, and that is registered with Lake Formation.
    governed_table: Option<String>,
    /// Kept if the session asks for it.
    pub plan: Option<Arc<dyn ExecutionPlan>>,
    /// This and the next two are for Redshift's dialect.
    pub label: Label,
    pub rows_changed: Option<u64>,
    pub load_faults: Vec<LoadFault>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    pub report_run: Option<StartedRun>,
    pub write: Option<Arc<PendingWrite>>,
    pub crews: Vec<Arc<Crew>>,
}

impl Facts {
    fn has_had_effect(&self) -> bool {
        self.rows_returned > 0 || self.write.is_some() || !self.load_faults.is_empty()
    }
}

impl Statement {
    pub fn new(session: Session, Request { id, sql, parameters }: Request) -> Self {
        let (context, engine, work) = (session.context(), &session.engine, Arc::new(session.workspace.start()));
        let settings = work.settings();
        let spender = Spender {
            query_id: id.clone(),
            session: context.session.process_id,
            transaction: work.transaction.id,
            time: context.now,
        };
        let governor = Governor::new(engine.clone(), session.caps(), spender);
        let store = session.store(&sql, settings.allows_caches()).watched_by(governor.clone());
        let scans = ScanContext::new(store, engine.catalog.clone(), context.now);
        settings.max_bad_values().into_iter().for_each(|most| scans.limit_bad_values(most));
        let (siblings, started, facts) = (Siblings::default(), Instant::now(), Arc::default());
        Self {
            id,
            context,
            session,
            sql,
            parameters,
            scans,
            siblings,
            started,
            facts,
            work,
            governor,
            given_rows: None,
            is_describing: false,
        }
    }

    /// The same statement, with bare names looked up in another database.
    pub fn in_database(&self, database: &str) -> Self {
        Self { context: Context { database: database.to_owned(), ..self.context.clone() }, ..self.clone() }
    }

    /// The same statement at another time, with nothing listed yet. What it spends is added to this one's cost.
    pub fn with_new_listing(&self, now: DateTime<Utc>) -> Self {
        let context = Context { now, ..self.context.clone() };
        Self { context, scans: self.scans.afresh(now), siblings: Siblings::default(), ..self.clone() }
    }

    pub fn note(&self, note: String) {
        self.facts.lock().notes.push(note);
    }

    pub fn warn(&self, warning: String) {
        let warnings = &mut self.facts.lock().warnings;
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub fn note_lake_formation(&self, table: &str) {
        self.facts.lock().governed_table = Some(table.to_owned());
        self.warn(format!(
            "{table} is governed by Lake Formation, whose row and column filters owlake does not apply."
        ));
    }

    pub fn take_facts(&self) -> Facts {
        std::mem::take(&mut self.facts.lock())
    }

    /// Starts again on the workers that are left if one is lost before any row has gone out.
    pub async fn run(&self, outputs: &Sender<Output>) -> Result<()> {
        let mut outcome = self.run_on_fresh_listing(outputs).await;
        for _ in 0..MAX_RETRIES {
            let Some(loss) = outcome.as_ref().err().filter(|error| error.code == ErrorCode::RemoteTaskError) else {
                break;
            };
            if self.facts.lock().rows_returned > 0 {
                return Err(loss
                    .clone()
                    .with_hint("Some rows had been sent, so the query was not run again.".to_owned()));
            }
            let (crews, write) = {
                let mut facts = self.facts.lock();
                (facts.crews.clone(), facts.write.take())
            };
            futures::future::join_all(crews.iter().map(|crew| crew.release())).await;
            if let Some(write) = write {
                write.abandon().await?;
            }
            self.warn(format!("The statement was run again. {}", loss.message));
            outcome = Box::pin(self.with_new_listing(self.context.now).run_on_fresh_listing(outputs)).await;
        }
        outcome.map_err(|error| match &self.facts.lock().governed_table {
            Some(table) if error.code == ErrorCode::PermissionDenied => error.with_hint(format!(
                "{table} is governed by Lake Formation, whose credentials owlake does not use. Allow it to read the files in S3."
            )),
            _ => error,
        })
    }

    /// Starts again if a remembered listing proves out of date before any row has gone out.
    async fn run_on_fresh_listing(&self, outputs: &Sender<Output>) -> Result<()> {
        let outcome = self.attempt(outputs).await;
        let is_outdated = outcome.as_ref().is_err_and(is_change_under_query) && self.scans.forget_listings().await;
        if is_outdated && !self.facts.lock().has_had_effect() {
            return Box::pin(self.with_new_listing(self.context.now).attempt(outputs)).await;
        }
        outcome
    }

    pub fn parameter_values(&self) -> Result<Vec<ast::Expr>> {
        let value = |text: &String| match self.context.dialect {
            Dialect::Redshift => parse_expression(text).map_err(|error| Error { position: None, ..error }),
            _ => Ok(parse_parameter(text)),
        };
        self.parameters.iter().map(value).collect()
    }

    async fn attempt(&self, outputs: &Sender<Output>) -> Result<()> {
        let given = self.parameter_values()?;
        match parse(&self.sql, self.context.dialect)? {
            Parsed::Execute { name, mut parameters } => {
                parameters.extend(given);
                let prepared = parse(&self.session.prepared(&name)?, self.context.dialect);
                // A position would be one in the prepared text, which the reader does not have at hand.
                let unplaced = |error| Error { position: None, ..error };
                self.run_parsed(prepared.map_err(unplaced)?, &parameters, outputs).await.map_err(unplaced)
            }
            parsed => self.run_parsed(parsed, &given, outputs).await,
        }
    }

    async fn run_parsed(&self, parsed: Parsed, parameters: &[ast::Expr], outputs: &Sender<Output>) -> Result<()> {
        match self.context.dialect {
            Dialect::Redshift => self.in_session(&parsed).await?.dispatch(parsed, parameters, outputs).await,
            _ => self.dispatch(parsed, parameters, outputs).await,
        }
    }

    async fn dispatch(&self, parsed: Parsed, parameters: &[ast::Expr], outputs: &Sender<Output>) -> Result<()> {
        if self.session.mode() == Mode::DryRun && !dry_run::is_harmless(&parsed) {
            return self.send_rows(Box::pin(self.dry_run(parsed, parameters)).await?, outputs).await;
        }
        if !matches!(parsed, Parsed::Query(_) | Parsed::Explain { .. }) {
            self.governor.note_effect()?;
        }
        match parsed {
            Parsed::Govern(command) => self.send_rows(Box::pin(self.govern(command)).await?, outputs).await,
            Parsed::Redshift(command) => Box::pin(self.run_redshift(*command, parameters, outputs)).await,
            Parsed::Query(query) => self.query(self.plan(&query, parameters).await?, outputs).await,
            Parsed::Explain { analyze, query } => {
                self.explain(self.plan(&query, parameters).await?, analyze, outputs).await
            }
            Parsed::Write(write) => self.write(*write, parameters).await,
            Parsed::Command(_) if !parameters.is_empty() => {
                bail!(
                    InvalidParameterUsage,
                    "Incorrect number of parameters: expected 0 but found {}",
                    parameters.len()
                )
            }
            Parsed::Command(command) => self.command(command, outputs).await,
            Parsed::Prepare { name, sql } => {
                self.session.prepare(name, sql);
                Ok(())
            }
            Parsed::Deallocate { name } => self.session.deallocate(Some(&name)),
            Parsed::Execute { .. } => bail!(NotSupported, "Invalid statement type for prepared statement: EXECUTE"),
        }
    }

    pub async fn query(&self, mut query: PlannedQuery, outputs: &Sender<Output>) -> Result<()> {
        // The tests' way to run every kind of plan as a worker would get it.
        if cfg!(debug_assertions) && std::env::var_os("OWLAKE_TEST_CODEC").is_some() {
            let codec = Codec::new(self.scans.clone());
            query.plan = codec.decode(&codec.encode(query.plan)?, &query.planner.task_context())?;
        }
        self.keep_plan(&query);
        let mut batches = self.execute(&query)?;
        self.send(outputs, Output::Columns { columns: query.columns, is_text: false }).await?;
        while let Some(batch) = batches.try_next().await? {
            self.send(outputs, Output::Rows(batch)).await?;
        }
        Ok(())
    }

    async fn explain(&self, query: PlannedQuery, analyze: bool, outputs: &Sender<Output>) -> Result<()> {
        self.keep_plan(&query);
        if analyze {
            self.execute(&query)?.try_for_each(|_| async { Ok(()) }).await?;
            self.scans.store().settle().await;
        }
        let tier = |location: &str| match location.starts_with("s3://") {
            true => "S3",
            false if self.session.engine.is_in_warehouse(location) => "Local",
            false => "External",
        };
        let tier = (self.context.dialect == Dialect::Redshift).then_some(&tier as _);
        let (column, text) = (self.plan_column(), owlake_optimizer::explain(&query.plan, analyze, tier).await);
        let lines = StringViewArray::from_iter_values(text.lines());
        let rows = RecordBatch::try_from_iter([(&column.name, Arc::new(lines) as ArrayRef)])?;
        self.send(outputs, Output::Columns { columns: vec![column], is_text: true }).await?;
        self.send(outputs, Output::Rows(rows)).await
    }

    fn keep_plan(&self, query: &PlannedQuery) {
        self.facts.lock().plan = (self.session.mode() == Mode::WithPlans).then(|| query.plan.clone());
    }

    pub fn plan_column(&self) -> Column {
        let name = if self.context.dialect == Dialect::Redshift { "QUERY PLAN" } else { "Query Plan" };
        Column { name: name.to_owned(), ty: Type::VARCHAR }
    }

    async fn command(&self, command: Command, outputs: &Sender<Output>) -> Result<()> {
        let outcome = commands::run(command, self).await?;
        self.facts.lock().notes.extend(outcome.notes);
        if let Some(database) = outcome.database {
            self.session.use_database(database);
        }
        if let Some(rows) = outcome.rows {
            // Athena's commands lay out their own text, in a single column.
            let is_text = outcome.columns.len() == 1;
            self.send(outputs, Output::Columns { columns: outcome.columns, is_text }).await?;
            self.send(outputs, Output::Rows(rows)).await?;
        }
        Ok(())
    }

    pub fn note_execution(&self) {
        self.facts.lock().execution_began.get_or_insert(self.started.elapsed());
    }

    pub fn execute(&self, query: &PlannedQuery) -> Result<SendableRecordBatchStream> {
        self.note_execution();
        Ok(execute_stream(query.plan.clone(), query.planner.task_context())?)
    }

    async fn send_rows(&self, rows: Option<Rows>, outputs: &Sender<Output>) -> Result<()> {
        let Some(rows) = rows else { return Ok(()) };
        let batch = rows.batch()?;
        self.send(outputs, Output::Columns { columns: rows.columns, is_text: false }).await?;
        self.send(outputs, Output::Rows(batch)).await
    }

    async fn send(&self, outputs: &Sender<Output>, output: Output) -> Result<()> {
        let (rows, bytes) = match &output {
            Output::Rows(batch) => (batch.num_rows() as u64, bytes_of_rows(batch)),
            // A second attempt has the same columns.
            Output::Columns { .. } if std::mem::replace(&mut self.facts.lock().has_sent_columns, true) => return Ok(()),
            Output::Columns { .. } => (0, 0),
        };
        if rows > 0 {
            self.governor.count(RowKind::Returned, rows).and_then(|()| self.governor.note_effect())?;
        }
        outputs.send(output).await.map_err(|_| cancelled())?;
        let mut facts = self.facts.lock();
        facts.rows_returned += rows;
        facts.bytes_returned += bytes;
        Ok(())
    }
}
