//! A transaction, and one statement's work within it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use chrono::Utc;
use owlake_base::{Error, Result, bail, error};
use owlake_catalog::{Object, QualifiedName, Warehouse};
use owlake_syntax::redshift::{TransactionCommand, TransactionMode};
use parking_lot::Mutex;

use super::folder::{OwnFiles, Pin};
use super::locks;
use crate::engine::Shared;
use crate::redshift::SessionSettings;

pub(crate) const TEMPORARY_SCHEMA: &str = "pg_temp";

pub(crate) struct Transaction {
    pub id: u64,
    pub(super) engine: Arc<Shared>,
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// Whether BEGIN opened it.
    pub is_explicit: bool,
    pub is_failed: bool,
    pub is_serializable: bool,
    pub is_read_only: bool,
    /// Taken when it is first needed.
    pub snapshot: Option<(Arc<Warehouse>, Pin)>,
    pub draft: Draft,
    pub savepoints: Vec<(String, Draft)>,
    pub locks: HashMap<QualifiedName, File>,
    pub reads: BTreeSet<QualifiedName>,
}

/// All that a rollback takes back.
#[derive(Clone, Default)]
pub(super) struct Draft {
    /// `None` is an object that was dropped. Temporary tables are only ever here.
    pub changes: BTreeMap<QualifiedName, Option<Arc<Object>>>,
    pub settings: SessionSettings,
}

/// A statement changes its own copy of the draft, so that one that fails has changed nothing.
pub(crate) struct Work {
    pub transaction: Arc<Transaction>,
    pub files: Arc<OwnFiles>,
    /// Whether the transaction ends with the statement, unless that is a BEGIN.
    pub(super) is_alone: bool,
    pub(super) draft: Mutex<Draft>,
    pub(super) has_changed: AtomicBool,
    pub(super) control: Mutex<Option<TransactionCommand>>,
    pub lock_wait_micros: AtomicU64,
}

/// Why an object is locked.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Intent {
    /// New rows conflict with nothing that others did to the rows since the snapshot.
    Append,
    Change,
}

impl Transaction {
    pub(super) fn new(engine: Arc<Shared>, draft: Draft) -> Arc<Self> {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let now = Utc::now().timestamp_micros().cast_unsigned();
        let id = LAST_ID.update(Relaxed, Relaxed, |last| now.max(last + 1)).saturating_add(1).max(now);
        let TransactionMode { is_serializable, is_read_only } = draft.settings.transaction_mode();
        let (is_serializable, is_read_only) = (is_serializable == Some(true), is_read_only == Some(true));
        Arc::new(Self {
            id,
            engine,
            state: Mutex::new(State { is_serializable, is_read_only, draft, ..State::default() }),
        })
    }

    fn taken_snapshot(&self) -> Option<Arc<Warehouse>> {
        self.state.lock().snapshot.as_ref().map(|(warehouse, _)| warehouse.clone())
    }

    async fn snapshot(&self) -> Result<Arc<Warehouse>> {
        if let Some(warehouse) = self.taken_snapshot() {
            return Ok(warehouse);
        }
        let folder = &self.engine.warehouse;
        // The pin comes first, or the version's files could go in between.
        let pin = folder.pin(folder.known_version.load(Relaxed))?;
        let warehouse = self.engine.catalog.warehouse().await?;
        folder.known_version.fetch_max(warehouse.version, Relaxed);
        Ok(self.state.lock().snapshot.get_or_insert((warehouse, pin)).0.clone())
    }
}

impl Work {
    /// The object as the transaction sees it. This fixes the snapshot.
    pub async fn read(&self, name: &QualifiedName) -> Result<Option<Arc<Object>>> {
        if name.database != TEMPORARY_SCHEMA {
            self.transaction.snapshot().await?;
            self.transaction.state.lock().reads.insert(name.clone());
        }
        self.peek(name).await
    }

    /// The same, but it leaves a snapshot that is yet to be taken for after the statement has its locks.
    pub async fn peek(&self, name: &QualifiedName) -> Result<Option<Arc<Object>>> {
        if let Some(changed) = self.draft.lock().changes.get(name) {
            return Ok(changed.clone());
        }
        Ok(self.base().await?.objects.get(name).cloned())
    }

    /// All that [`Self::peek`] would find.
    pub async fn objects(&self) -> Result<BTreeMap<QualifiedName, Arc<Object>>> {
        let mut objects = self.base().await?.objects.clone();
        for (name, change) in &self.draft.lock().changes {
            match change {
                Some(object) => objects.insert(name.clone(), object.clone()),
                None => objects.remove(name),
            };
        }
        Ok(objects)
    }

    async fn base(&self) -> Result<Arc<Warehouse>> {
        match self.transaction.taken_snapshot() {
            Some(warehouse) => Ok(warehouse),
            None => self.transaction.engine.catalog.warehouse().await,
        }
    }

    /// Waits for other writers of these objects. A snapshot that is taken later sees what they wrote.
    pub async fn lock(&self, names: &[QualifiedName]) -> Result<()> {
        let transaction = &self.transaction;
        for name in names.iter().filter(|name| name.database != TEMPORARY_SCHEMA).collect::<BTreeSet<_>>() {
            self.require_writable()?;
            let holds_others = match &transaction.state.lock().locks {
                locks if locks.contains_key(name) => continue,
                locks => !locks.is_empty(),
            };
            let start = Instant::now();
            let lock = locks::acquire(&transaction.engine.home, name, holds_others).await;
            self.lock_wait_micros.fetch_add(start.elapsed().as_micros() as u64, Relaxed);
            transaction.state.lock().locks.insert(name.clone(), lock?);
        }
        Ok(())
    }

    /// Locks an object and reads it. Also gives the newest committed one, if that is newer than the snapshot's.
    pub async fn claim(
        &self,
        name: &QualifiedName,
        intent: Intent,
    ) -> Result<(Option<Arc<Object>>, Option<Arc<Object>>)> {
        if name.database == TEMPORARY_SCHEMA {
            return Ok((self.peek(name).await?, None));
        }
        self.lock(std::slice::from_ref(name)).await?;
        let (snapshot, newest) =
            (self.transaction.snapshot().await?, self.transaction.engine.catalog.warehouse().await?);
        let (seen, newest) = (snapshot.objects.get(name), newest.objects.get(name));
        let columns = |object: Option<&Arc<Object>>| object?.table().map(|table| table.columns.clone());
        let newer = match (seen.map(|it| it.version) == newest.map(|it| it.version), intent) {
            (true, _) => None,
            (false, Intent::Append) if columns(seen).is_some() && columns(seen) == columns(newest) => newest.cloned(),
            (false, _) => return Err(conflict(name)),
        };
        Ok((self.peek(name).await?, newer))
    }

    /// The object must have been claimed.
    pub fn put(&self, name: QualifiedName, object: Option<Object>) {
        self.draft.lock().changes.insert(name, object.map(Arc::new));
        self.has_changed.store(true, Relaxed);
    }

    pub fn settings(&self) -> SessionSettings {
        self.draft.lock().settings.clone()
    }

    pub fn put_settings(&self, settings: SessionSettings) {
        self.draft.lock().settings = settings;
        self.has_changed.store(true, Relaxed);
    }

    /// Takes effect once the statement has succeeded, where no cancellation interrupts it.
    pub fn control(&self, command: TransactionCommand) {
        *self.control.lock() = Some(command);
    }

    pub fn is_failed(&self) -> bool {
        self.transaction.state.lock().is_failed
    }

    pub fn is_explicit(&self) -> bool {
        self.transaction.state.lock().is_explicit
    }

    pub fn mode(&self) -> TransactionMode {
        let state = self.transaction.state.lock();
        TransactionMode { is_serializable: Some(state.is_serializable), is_read_only: Some(state.is_read_only) }
    }

    pub fn require_writable(&self) -> Result<()> {
        if self.transaction.state.lock().is_read_only {
            bail!(ReadOnlyViolation, "The transaction is read-only");
        }
        Ok(())
    }
}

pub(super) fn conflict(name: &QualifiedName) -> Error {
    let name = name.to_string();
    error!(TransactionConflict, "Another transaction changed '{}' after this one began", name.trim_end_matches('.'))
        .with_hint("Run the transaction again. LOCK at its start makes it wait instead.".to_owned())
}
