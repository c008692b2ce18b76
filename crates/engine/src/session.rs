use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use owlake_base::{Dialect, Error, Result, did_you_mean, error};
use owlake_catalog::DEFAULT_DATABASE;
use owlake_functions::Context;
use owlake_functions::redshift::SessionFacts;
use owlake_storage::{Location, Store};
use owlake_syntax::redshift::DATABASE_NAME;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::engine::Shared;
use crate::execution::task_error;
use crate::redshift::SessionSettings;
use crate::statement::Statement;
use crate::warehouse::Workspace;
use crate::{Caps, Description, Execution, TransactionStatus, subject};

/// One user's run of statements. A clone is the same session.
#[derive(Clone)]
pub struct Session {
    pub(crate) engine: Arc<Shared>,
    /// Whether its refreshes are recorded as scheduled ones.
    pub(crate) is_scheduler: bool,
    pub(crate) workspace: Arc<Workspace>,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Clone)]
pub struct User {
    pub name: String,
    /// Others see only their own statements in the history.
    pub is_superuser: bool,
    /// They choose a queue, and grant nothing.
    pub groups: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct SessionOptions {
    pub database: String,
    pub dialect: Dialect,
    pub user: String,
    /// Those that the server knows. With none, everyone is a superuser.
    pub users: Arc<[User]>,
    /// Stops the clock that SQL sees.
    pub now: Option<DateTime<Utc>>,
    /// Neither reads what earlier statements left, nor leaves anything.
    pub no_cache: bool,
    /// Where CREATE TABLE AS puts its files if it names no location.
    pub new_table_folder: Option<Location>,
    pub query_group: Option<String>,
    /// It holds beside the engine's own cap.
    pub max_bytes_scanned: Option<u64>,
    pub mode: Mode,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Plain,
    /// Statements are estimated and not run.
    DryRun,
    /// A summary has its statement's plan.
    WithPlans,
    /// For our own questions to the catalog, which would crowd the history.
    Unrecorded,
}

/// A statement to run.
#[derive(Debug, Clone)]
pub struct Request {
    /// What the history will know it by.
    pub id: String,
    pub sql: String,
    /// The values of its `?`s, each as SQL.
    pub parameters: Vec<String>,
}

impl Default for SessionOptions {
    fn default() -> Self {
        Self {
            database: DEFAULT_DATABASE.to_owned(),
            dialect: Dialect::default(),
            user: "owlake".to_owned(),
            users: Arc::default(),
            now: None,
            no_cache: false,
            new_table_folder: None,
            query_group: None,
            max_bytes_scanned: None,
            mode: Mode::default(),
        }
    }
}

struct State {
    options: SessionOptions,
    /// Kept as text, so that each run sees the catalog as it is then.
    prepared: HashMap<String, String>,
    facts: SessionFacts,
}

impl Session {
    pub(crate) fn new(engine: Arc<Shared>, mut options: SessionOptions) -> Self {
        options.database = options.database.to_lowercase();
        let mut settings = SessionSettings::default();
        if let Some(group) = &options.query_group {
            settings.set("query_group", Some(group), false).ok();
        }
        // Redshift has one database, so the one that is asked for heads the search path.
        if options.dialect == Dialect::Redshift {
            let schema = std::mem::replace(&mut options.database, DATABASE_NAME.to_owned());
            if ![DEFAULT_DATABASE, DATABASE_NAME].contains(&schema.as_str()) {
                settings.set("search_path", Some(&format!("{schema}, {}", settings.get("search_path"))), false).ok();
            }
        }
        let facts =
            SessionFacts { process_id: (Uuid::new_v4().as_fields().0 >> 1).cast_signed(), ..SessionFacts::default() };
        let workspace = Arc::new(Workspace::new(engine.clone(), settings));
        let state = Arc::new(Mutex::new(State { options, prepared: HashMap::new(), facts }));
        Self { engine, is_scheduler: false, workspace, state }
    }

    /// In Redshift's dialect, a statement's columns and the types of its parameters. Those that are NULL count as
    /// not yet known.
    pub async fn describe(&self, sql: String, parameters: Vec<String>) -> Result<Description> {
        let statement = Statement::new(self.clone(), Request { id: String::new(), sql, parameters });
        let work = async move {
            let description = statement.describe().await;
            statement.governor.settle().await;
            description
        };
        self.engine.query_runtime.spawn(work).await.map_err(task_error)?
    }

    /// Makes the statements until [`Self::end_group`] one transaction, unless one is open.
    pub fn begin_group(&self) {
        self.workspace.begin_group();
    }

    /// Commits them, or rolls them back if the transaction has failed.
    pub async fn end_group(&self) -> Result<()> {
        let workspace = self.workspace.clone();
        // A commit is not to be given up halfway.
        self.engine.control_runtime.spawn(async move { workspace.end_group().await }).await.map_err(task_error)?
    }

    /// For the caller to say after any error that it reports, since a cursor that is closed early is none.
    pub fn fail_transaction(&self) {
        self.workspace.fail();
    }

    pub fn transaction_status(&self) -> TransactionStatus {
        self.workspace.status()
    }

    /// As SET does, while no transaction is open.
    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        self.workspace.change_settings(|settings| settings.set(name, Some(value), false))
    }

    pub fn setting(&self, name: &str) -> String {
        self.workspace.start().settings().get(name).to_owned()
    }

    pub fn process_id(&self) -> i32 {
        self.state.lock().facts.process_id
    }

    pub fn dialect(&self) -> Dialect {
        self.state.lock().options.dialect
    }

    pub(crate) fn user(&self) -> User {
        let SessionOptions { user, users, .. } = &self.state.lock().options;
        let unknown = || User { name: user.clone(), is_superuser: users.is_empty(), groups: Vec::new() };
        users.iter().find(|known| known.name == *user).cloned().unwrap_or_else(unknown)
    }

    pub(crate) fn mode(&self) -> Mode {
        self.state.lock().options.mode
    }

    pub(crate) fn caps(&self) -> Caps {
        let cutoffs = [self.engine.caps.bytes_scanned, self.state.lock().options.max_bytes_scanned];
        Caps { bytes_scanned: cutoffs.into_iter().flatten().min(), ..self.engine.caps }
    }

    pub(crate) fn known_users(&self) -> Arc<[User]> {
        self.state.lock().options.users.clone()
    }

    pub(crate) fn remember(&self, change: impl FnOnce(&mut SessionFacts)) {
        change(&mut self.state.lock().facts);
    }

    /// Starts one statement on the engine's threads, and returns at once.
    pub fn execute(&self, sql: &str) -> Execution {
        self.start(Request { id: Uuid::new_v4().to_string(), sql: sql.to_owned(), parameters: Vec::new() })
    }

    pub fn start(&self, request: Request) -> Execution {
        Execution::start(self.clone(), request)
    }

    pub(crate) fn new_table_folder(&self) -> Option<Location> {
        self.state.lock().options.new_table_folder.clone()
    }

    pub fn database(&self) -> String {
        self.state.lock().options.database.clone()
    }

    pub(crate) fn use_database(&self, database: String) {
        self.state.lock().options.database = database;
    }

    /// The session as a statement that starts now sees it.
    pub(crate) fn context(&self) -> Context {
        let State { options, facts, .. } = &*self.state.lock();
        let (SessionOptions { database, dialect, user, now, .. }, session) = (options.clone(), Arc::new(facts.clone()));
        Context { dialect, now: now.unwrap_or_else(Utc::now), has_read_clock: Arc::default(), user, database, session }
    }

    /// Storage as a statement that starts now sees it.
    pub(crate) fn store(&self, sql: &str, allows_caches: bool) -> Store {
        let (storage, no_cache) = (&self.engine.storage, self.state.lock().options.no_cache || !allows_caches);
        if no_cache { storage.metered() } else { storage.cached(|| subject::of(&self.database(), sql)) }
    }

    pub fn prepare(&self, name: String, sql: String) {
        self.state.lock().prepared.insert(name, sql);
    }

    pub(crate) fn prepared(&self, name: &str) -> Result<String> {
        let state = self.state.lock();
        state.prepared.get(name).cloned().ok_or_else(|| state.not_prepared(name))
    }

    /// With no name, all.
    pub fn deallocate(&self, name: Option<&str>) -> Result<()> {
        let mut state = self.state.lock();
        match name {
            Some(name) => state.prepared.remove(name).map(drop).ok_or_else(|| state.not_prepared(name)),
            None => {
                state.prepared.clear();
                Ok(())
            }
        }
    }
}

impl State {
    fn not_prepared(&self, name: &str) -> Error {
        error!(NotFound, "Prepared statement not found: {name}").with_hint(did_you_mean(name, self.prepared.keys()))
    }
}
