//! A session's transactions, one after another, and what outlasts them: its temporary tables and its settings.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use owlake_base::{Result, bail, error};
use owlake_syntax::redshift::{TransactionCommand, TransactionMode};
use parking_lot::Mutex;

use super::commit::file_names;
use super::folder::OwnFiles;
use super::transaction::{Draft, State, TEMPORARY_SCHEMA, Transaction, Work};
use crate::engine::Shared;
use crate::redshift::SessionSettings;

/// Dropping it rolls back the open transaction, and drops the temporary tables.
pub(crate) struct Workspace {
    engine: Arc<Shared>,
    files: Arc<OwnFiles>,
    lasting: Mutex<Draft>,
    open: Mutex<Option<Arc<Transaction>>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TransactionStatus {
    Idle,
    Open,
    /// It takes nothing but its end, or a return to a savepoint.
    Failed,
}

impl Workspace {
    pub fn new(engine: Arc<Shared>, settings: SessionSettings) -> Self {
        let files = Arc::new(OwnFiles::new(engine.warehouse.clone()));
        Self { engine, files, lasting: Mutex::new(Draft { settings, ..Draft::default() }), open: Mutex::default() }
    }

    pub fn start(&self) -> Work {
        let open = self.open.lock().clone();
        let is_alone = open.is_none();
        let transaction = open.unwrap_or_else(|| self.new_transaction());
        let draft = Mutex::new(transaction.state.lock().draft.clone());
        let (has_changed, control, lock_wait_micros) = Default::default();
        Work { transaction, files: self.files.clone(), is_alone, draft, has_changed, control, lock_wait_micros }
    }

    fn new_transaction(&self) -> Arc<Transaction> {
        Transaction::new(self.engine.clone(), self.lasting.lock().clone())
    }

    /// Keeps a statement's work if it succeeded, and ends its transaction if that is due.
    pub async fn finish(&self, work: &Work, outcome: Result<()>) -> Result<()> {
        let transaction = &work.transaction;
        let mut commits = work.is_alone.then_some(outcome.is_ok());
        if outcome.is_ok() && work.has_changed.load(Relaxed) {
            transaction.state.lock().draft = work.draft.lock().clone();
        }
        let control = work.control.lock().take().filter(|_| outcome.is_ok());
        let outcome = control.map_or(outcome, |command| {
            let state = &mut *transaction.state.lock();
            match command {
                TransactionCommand::Commit => commits = Some(!state.is_failed),
                TransactionCommand::Rollback => commits = Some(false),
                TransactionCommand::Begin(_) => (commits, *self.open.lock()) = (None, Some(transaction.clone())),
                _ => {}
            }
            state.apply(command)
        });
        match commits {
            Some(commits) => self.end(transaction, commits && outcome.is_ok()).await.and(outcome),
            None => outcome,
        }
    }

    /// Makes the statements until [`Self::end_group`] one transaction, if none is open.
    pub fn begin_group(&self) {
        self.open.lock().get_or_insert_with(|| self.new_transaction());
    }

    /// Leaves a transaction open if BEGIN has made it explicit.
    pub async fn end_group(&self) -> Result<()> {
        let Some(transaction) = self.open.lock().clone() else { return Ok(()) };
        let State { is_explicit, is_failed, .. } = *transaction.state.lock();
        if is_explicit { Ok(()) } else { self.end(&transaction, !is_failed).await }
    }

    pub fn change_settings(&self, change: impl FnOnce(&mut SessionSettings) -> Result<()>) -> Result<()> {
        change(&mut self.lasting.lock().settings)
    }

    pub fn fail(&self) {
        let open = self.open.lock().clone();
        open.iter().for_each(|transaction| transaction.state.lock().is_failed = true);
    }

    pub fn status(&self) -> TransactionStatus {
        let open = self.open.lock().clone();
        match open.as_ref().map(|transaction| transaction.state.lock()).as_deref() {
            Some(State { is_explicit: true, is_failed: true, .. }) => TransactionStatus::Failed,
            Some(State { is_explicit: true, .. }) => TransactionStatus::Open,
            _ => TransactionStatus::Idle,
        }
    }

    async fn end(&self, transaction: &Arc<Transaction>, commits: bool) -> Result<()> {
        let outcome = if commits { transaction.commit(&self.files).await } else { Ok(()) };
        let State { mut draft, snapshot, .. } = std::mem::take(&mut *transaction.state.lock());
        self.open.lock().take_if(|open| Arc::ptr_eq(open, transaction));
        {
            let mut lasting = self.lasting.lock();
            if commits && outcome.is_ok() {
                draft.changes.retain(|name, object| name.database == TEMPORARY_SCHEMA && object.is_some());
                draft.settings.forget_local();
                *lasting = draft;
            }
            self.files.delete_all_but(&file_names(lasting.changes.values().flatten()).collect());
        }
        let Shared { warehouse, catalog, .. } = &*self.engine;
        if snapshot.map(drop).is_some() && warehouse.needs_sweep.load(Relaxed) {
            // The transaction's outcome stands, whatever becomes of the space.
            warehouse.sweep(catalog.as_ref(), false).await.ok();
        }
        outcome
    }
}

impl State {
    fn apply(&mut self, command: TransactionCommand) -> Result<()> {
        use TransactionCommand::*;
        if matches!(command, Savepoint(_) | Release(_) | RollbackTo(_)) && !self.is_explicit {
            bail!(NotInTransaction, "Savepoints can only be used in a transaction");
        }
        match command {
            Begin(mode) => {
                self.is_explicit = true;
                self.set_mode(mode);
            }
            SetMode(mode) => self.set_mode(mode),
            SetDefaultMode(mode) => self.draft.settings.set_transaction_mode(mode),
            Savepoint(name) => self.savepoints.push((name, self.draft.clone())),
            Release(name) => self.savepoints.truncate(self.savepoint(&name)?),
            RollbackTo(name) => {
                let position = self.savepoint(&name)?;
                self.savepoints.truncate(position + 1);
                (self.draft, self.is_failed) = (self.savepoints[position].1.clone(), false);
            }
            Commit | Rollback => {}
        }
        Ok(())
    }

    fn set_mode(&mut self, mode: TransactionMode) {
        self.is_serializable = mode.is_serializable.unwrap_or(self.is_serializable);
        self.is_read_only = mode.is_read_only.unwrap_or(self.is_read_only);
    }

    fn savepoint(&self, name: &str) -> Result<usize> {
        let position = self.savepoints.iter().rposition(|(own, _)| own == name);
        position.ok_or_else(|| error!(NotFound, "Savepoint '{name}' does not exist"))
    }
}
