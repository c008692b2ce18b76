//! Turns a transaction's draft into the warehouse's next version.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use owlake_base::Result;
use owlake_catalog::{Definition, Object, QualifiedName, Warehouse, WarehouseCommit};

use super::folder::OwnFiles;
use super::transaction::{TEMPORARY_SCHEMA, Transaction, conflict};

type Changes = BTreeMap<QualifiedName, Option<Arc<Object>>>;

impl Transaction {
    pub(super) async fn commit(&self, files: &OwnFiles) -> Result<()> {
        let (mut changes, snapshot, reads) = {
            let state = self.state.lock();
            let snapshot = state.snapshot.as_ref().map(|(warehouse, _)| warehouse.clone());
            (
                state.draft.changes.clone(),
                snapshot,
                if state.is_serializable { state.reads.clone() } else { BTreeSet::new() },
            )
        };
        changes.retain(|name, _| name.database != TEMPORARY_SCHEMA);
        let Some(snapshot) = snapshot.filter(|_| !changes.is_empty()) else { return Ok(()) };
        let (catalog, folder) = (&self.engine.catalog, &self.engine.warehouse);
        let _turn = folder.commit_turn.lock().await;
        loop {
            let newest = catalog.warehouse().await?;
            if let Some(name) = reads.iter().find(|name| is_outdated(name, &snapshot, &newest)) {
                return Err(conflict(name));
            }
            let changes = rebased(&changes, &snapshot, &newest);
            check_references(&changes, &newest)?;
            let kept: HashSet<&str> = file_names(changes.values().flatten()).collect();
            let replaced = file_names(changes.keys().filter_map(|name| newest.objects.get(name)));
            let retired_files: Vec<String> = replaced.filter(|name| !kept.contains(name)).map(str::to_owned).collect();
            // From here on even an error may mean that the files are the tables'.
            files.release(kept.into_iter());
            let has_retired = !retired_files.is_empty();
            if catalog
                .commit_warehouse(WarehouseCommit { base_version: newest.version, changes, retired_files })
                .await?
            {
                folder.known_version.fetch_max(newest.version + 1, Relaxed);
                folder.needs_sweep.fetch_or(has_retired, Relaxed);
                return Ok(());
            }
        }
    }
}

pub(super) fn file_names<'a>(objects: impl Iterator<Item = &'a Arc<Object>>) -> impl Iterator<Item = &'a str> {
    objects.flat_map(|object| object.files()).map(|file| file.name.as_str())
}

fn is_outdated(name: &QualifiedName, snapshot: &Warehouse, newest: &Warehouse) -> bool {
    snapshot.objects.get(name).map(|object| object.version) != newest.objects.get(name).map(|object| object.version)
}

/// A table that others changed since the snapshot was only appended to, or it could not have been claimed.
fn rebased(changes: &Changes, snapshot: &Warehouse, newest: &Warehouse) -> Changes {
    let rebase = |name: &QualifiedName, ours: &Option<Arc<Object>>| {
        let mut merged = Object::clone(newest.objects.get(name).filter(|_| is_outdated(name, snapshot, newest))?);
        let (seen, ours) =
            (file_names(snapshot.objects.get(name).into_iter()).collect::<HashSet<_>>(), ours.as_ref()?.table()?);
        if let Definition::Table(table) = &mut merged.definition {
            table.files.extend(ours.files.iter().filter(|file| !seen.contains(file.name.as_str())).cloned());
            table.next_row = ours.next_row;
        }
        Some(Arc::new(merged))
    };
    changes.iter().map(|(name, ours)| (name.clone(), rebase(name, ours).or_else(|| ours.clone()))).collect()
}

/// Locks don't keep one transaction from dropping the schema or the table that another's new object needs.
fn check_references(changes: &Changes, newest: &Warehouse) -> Result<()> {
    let is_gone = |name: &QualifiedName| changes.get(name).map_or(!newest.objects.contains_key(name), Option::is_none);
    let has_dropped = changes.values().any(Option::is_none);
    let others = newest.objects.iter().filter(|(name, _)| has_dropped && !changes.contains_key(name));
    for (name, object) in changes.iter().filter_map(|(name, object)| Some((name, object.as_ref()?))).chain(others) {
        let sources = object.view().into_iter().flat_map(|view| view.bindings.values());
        let is_local = |source: &&QualifiedName| {
            let schema = newest.objects.get(&QualifiedName::new(&source.database, ""));
            schema.is_some_and(|schema| schema.definition == Definition::Schema)
        };
        if let Some(gone) =
            sources.filter(is_local).chain([&QualifiedName::new(&name.database, "")]).find(|it| is_gone(it))
        {
            return Err(conflict(gone));
        }
    }
    Ok(())
}
