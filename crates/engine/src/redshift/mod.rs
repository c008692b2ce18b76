//! Runs the statements of Redshift's dialect that are not plain queries.

mod aliases;
mod alter;
mod changes;
mod copy;
mod describe;
mod drop;
mod external;
mod insert;
mod names;
mod schemas;
mod settings;
mod show;
mod tables;
mod unload;
mod upkeep;
mod views;

use std::sync::{Arc, LazyLock};

use owlake_base::{Result, bail};
use owlake_catalog::QueryRecord;
use owlake_functions::redshift::SessionFacts;
use owlake_syntax::Statement as Parsed;
use owlake_syntax::ast::{Expr, Query};
use owlake_syntax::redshift::{Command, Fragment, SettingCommand, TransactionCommand};
use regex::Regex;
use tokio::sync::mpsc::Sender;

pub use self::describe::Description;
pub(crate) use self::names::Relation;
pub(crate) use self::settings::SessionSettings;
use crate::Output;
use crate::statement::Statement;

/// How a statement is reported: PostgreSQL's command tag, and Redshift's type of query.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Label {
    pub tag: &'static str,
    pub kind: &'static str,
}

impl Label {
    pub fn tag_with(self, rows: u64) -> String {
        let has_count = ["SELECT", "INSERT 0", "UPDATE", "DELETE", "MERGE", "COPY"].contains(&self.tag);
        if has_count { format!("{} {rows}", self.tag) } else { self.tag.to_owned() }
    }

    /// Keeps what `pg_last_query_id()` and its like will give.
    pub fn note(self, record: &QueryRecord, rows: Option<u64>, reads_tables: bool, session: &mut SessionFacts) {
        let id = Some(record.number.cast_signed());
        match self.kind {
            "" | "DDL" | "UTILITY" => return,
            "SELECT" if !reads_tables => return,
            "COPY" => (session.last_copy_id, session.last_copy_rows) = (id, rows.unwrap_or(0)),
            "UNLOAD" => session.last_unload_rows = rows.unwrap_or(0),
            _ => {}
        }
        session.last_query_id = id;
    }
}

impl Statement {
    /// The statement with what its functions may ask of the session. Fails if the transaction can't take it.
    pub(crate) async fn in_session(&self, parsed: &Parsed) -> Result<Self> {
        let label = label(parsed);
        self.facts.lock().label = label;
        if self.work.is_failed() && !["COMMIT", "ROLLBACK"].contains(&label.tag) {
            bail!(InFailedTransaction, "The transaction has failed, so statements are ignored until it ends");
        }
        let (settings, schemas) = (self.work.settings().all(self.work.mode()), self.existing_path().await?);
        let mut statement = self.clone();
        statement.context.session =
            Arc::new(SessionFacts { schemas, settings, ..SessionFacts::clone(&self.context.session) });
        Ok(statement)
    }

    pub(crate) async fn run_redshift(
        &self,
        command: Command,
        parameters: &[Expr],
        outputs: &Sender<Output>,
    ) -> Result<()> {
        if let Some(query) = self.query_that_shows(&command).await? {
            return self.query(self.plan(&query, &[]).await?, outputs).await;
        }
        let rows = match command {
            Command::Insert(insert) => self.insert(insert, parameters).await?,
            Command::ChangeRows(change) => self.change_rows(change, parameters).await?,
            Command::Copy(copy) => self.copy(copy).await?,
            Command::Unload(unload) => self.unload(unload).await?,
            Command::CreateTable(create) => return self.create_local_table(create, parameters).await,
            other => return self.run_without_count(other, parameters).await,
        };
        self.facts.lock().rows_changed = Some(rows);
        Ok(())
    }

    async fn run_without_count(&self, command: Command, parameters: &[Expr]) -> Result<()> {
        match command {
            Command::Transaction(command) => self.control_transaction(command),
            Command::Setting(command) => self.change_settings(command)?,
            Command::CreateSchema(create) => self.create_schema(create).await?,
            Command::DropSchemas { names, if_exists, cascade, drops_database } => {
                self.drop_schemas(&names, if_exists, cascade, drops_database).await?;
            }
            Command::CreateExternalTable { create, partitioned_by, query } => match query {
                Some(query) => {
                    let statement = self.as_role_of(create.table.database.as_deref().unwrap_or_default()).await?;
                    statement.create_external_table_as(create, &partitioned_by, &query, parameters).await?;
                }
                None => self.create_external_table(create).await?,
            },
            Command::CreateView(create) => self.create_schema_view(create).await?,
            Command::Alter { table, change } => self.alter(&table, change).await?,
            Command::Comment { table, column, text } => self.comment(&table, column.as_ref(), text).await?,
            Command::Drop { kind, names, if_exists, cascade } => {
                self.drop_relations(kind, &names, if_exists, cascade).await?
            }
            Command::Truncate(table) => self.truncate(&table).await?,
            Command::Analyze(table) => self.analyze_table(table.as_ref()).await?,
            Command::Vacuum(table) => self.vacuum(table.as_ref()).await?,
            Command::Lock(tables) => self.lock_tables(&tables).await?,
            Command::Refresh(view) => self.refresh_materialized(&view).await?,
            Command::RepairTable(table) => self.repair_external(&table).await?,
            Command::Connection(owlake_syntax::redshift::ConnectionCommand::Deallocate(name)) => {
                self.session.deallocate(name.as_deref())?;
            }
            _ => bail!(NotSupported, "Cursors need a connection to the PostgreSQL port"),
        }
        Ok(())
    }

    fn control_transaction(&self, command: TransactionCommand) {
        match (&command, self.work.is_explicit()) {
            (TransactionCommand::Begin(_), true) => self.warn("There is already a transaction in progress.".to_owned()),
            (TransactionCommand::Commit, true) if self.work.is_failed() => self.facts.lock().label.tag = "ROLLBACK",
            (TransactionCommand::Commit | TransactionCommand::Rollback, false) => {
                self.warn("There is no transaction in progress.".to_owned());
            }
            _ => {}
        }
        self.work.control(command);
    }
}

fn label(parsed: &Parsed) -> Label {
    let ddl = |tag| (tag, "DDL");
    let utility = |tag| (tag, "UTILITY");
    let (tag, kind) = match parsed {
        Parsed::Redshift(command) => match &**command {
            Command::Transaction(command) => utility(match command {
                TransactionCommand::Begin(_) => "BEGIN",
                TransactionCommand::SetMode(_) | TransactionCommand::SetDefaultMode(_) => "SET",
                TransactionCommand::Commit => "COMMIT",
                TransactionCommand::Rollback | TransactionCommand::RollbackTo(_) => "ROLLBACK",
                TransactionCommand::Savepoint(_) => "SAVEPOINT",
                TransactionCommand::Release(_) => "RELEASE",
            }),
            Command::Setting(SettingCommand::Set { value: Some(_), .. }) => utility("SET"),
            Command::Setting(SettingCommand::Set { .. } | SettingCommand::ResetAll) => utility("RESET"),
            Command::Setting(_) | Command::Show(_) => utility("SHOW"),
            Command::Connection(_) => utility("DEALLOCATE"),
            Command::CreateSchema(_) => ddl("CREATE SCHEMA"),
            Command::DropSchemas { .. } => ddl("DROP SCHEMA"),
            Command::CreateTable(create) if create.query.is_some() => ("SELECT", "CTAS"),
            Command::CreateTable(_) => ddl("CREATE TABLE"),
            Command::CreateExternalTable { query: Some(_), .. } => ("CREATE EXTERNAL TABLE", "CTAS"),
            Command::CreateExternalTable { .. } => ddl("CREATE EXTERNAL TABLE"),
            Command::CreateView(create) if create.materialized.is_some() => ("CREATE MATERIALIZED VIEW", "CTAS"),
            Command::CreateView(_) => ddl("CREATE VIEW"),
            Command::Alter { .. } | Command::RepairTable(_) => ddl("ALTER TABLE"),
            Command::Comment { .. } => ddl("COMMENT"),
            Command::Drop { kind, .. } => ddl(drop::tag(*kind)),
            Command::Insert(_) => ("INSERT 0", "INSERT"),
            Command::ChangeRows(change) => (change.verb, change.verb),
            Command::Truncate(_) => ddl("TRUNCATE TABLE"),
            Command::Copy(_) => ("COPY", "COPY"),
            Command::Unload(_) => ("UNLOAD", "UNLOAD"),
            Command::Analyze(_) => utility("ANALYZE"),
            Command::Vacuum(_) => utility("VACUUM"),
            Command::Lock(_) => utility("LOCK TABLE"),
            Command::Refresh(_) => ("REFRESH MATERIALIZED VIEW", "INSERT"),
        },
        Parsed::Explain { analyze: false, .. } => utility("EXPLAIN"),
        Parsed::Explain { .. } => ("EXPLAIN", "SELECT"),
        Parsed::Govern(command) => utility(if command.has_result() { "SHOW" } else { "ALTER SYSTEM" }),
        Parsed::Prepare { .. } => utility("PREPARE"),
        _ => ("SELECT", "SELECT"),
    };
    Label { tag, kind }
}

/// For SQL of our own, whose places mean nothing in the user's statement.
fn own_query(sql: &str) -> Result<Box<Query>> {
    own_fragment(sql).query().map_err(unplaced)
}

fn own_fragment(text: &str) -> Fragment {
    Fragment { text: text.to_owned(), start: owlake_base::Position { line: 1, column: 1 } }
}

fn unplaced(error: owlake_base::Error) -> owlake_base::Error {
    owlake_base::Error { position: None, ..error }
}

/// Statements with keys or passwords are refused, but their text still goes into the history.
pub(crate) fn without_secrets(sql: &str) -> String {
    const NAMES: &str = "credentials|access_key_id|secret_access_key|session_token|master_symmetric_key|password";
    static SECRET: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(&format!(r"(?i)\b({NAMES})(\s+as)?\s*'(?:[^']|'')*'?")).ok());
    SECRET.as_ref().map_or_else(String::new, |secret| secret.replace_all(sql, "$1 '***'").into_owned())
}
