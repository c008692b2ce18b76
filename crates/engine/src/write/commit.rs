//! The last step of a write: its files appear, and then the catalog learns of them.

use std::sync::Arc;

use bytes::Bytes;
use itertools::Itertools;
use owlake_base::{ErrorCode, Result, bail};
use owlake_catalog::{Catalog, DataSize, IfExists, Partition, Table};
use owlake_storage::{Location, PutCondition, Staging};
use parking_lot::Mutex;

const ROW_COUNT: &str = "numRows";

/// What a write adds to the catalog.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Registration {
    NewTable,
    Partitions,
    None,
}

pub(crate) struct PendingWrite {
    pub(super) table: Arc<Table>,
    pub(super) registration: Registration,
    pub(super) staging: Arc<Staging>,
    files: Mutex<Vec<NewFile>>,
    /// This and the next wait until the new files are in place.
    obsolete: Mutex<Vec<Location>>,
    manifest: Mutex<Option<(Location, Bytes)>>,
}

pub(super) struct NewFile {
    pub location: Location,
    /// In a table without keys, one without values.
    pub partition: Partition,
    pub is_registered: bool,
    pub rows: u64,
    pub bytes: u64,
}

/// What a statement wrote.
#[derive(Debug, Clone, Default)]
pub struct Written {
    pub rows: u64,
    pub bytes: u64,
    pub files: Vec<Location>,
}

impl PendingWrite {
    pub(super) fn new(table: Arc<Table>, registration: Registration, staging: Arc<Staging>) -> Self {
        Self {
            table,
            registration,
            staging,
            files: Mutex::default(),
            obsolete: Mutex::default(),
            manifest: Mutex::default(),
        }
    }

    pub(super) fn add(&self, file: NewFile) {
        self.files.lock().push(file);
    }

    /// Each with its rows and bytes, in order.
    pub fn files(&self) -> Vec<(Location, u64, u64)> {
        self.files.lock().iter().map(|file| (file.location.clone(), file.rows, file.bytes)).sorted().collect()
    }

    /// Those that the write has replaced are spared.
    pub fn delete_afterwards(&self, old: Vec<Location>) {
        *self.obsolete.lock() = old;
    }

    pub fn put_afterwards(&self, location: Location, manifest: Bytes) {
        *self.manifest.lock() = Some((location, manifest));
    }

    /// After a failure, call [`Self::abandon`].
    pub async fn commit(&self, catalog: &dyn Catalog) -> Result<Written> {
        let store = &self.staging.store;
        let files = std::mem::take(&mut *self.files.lock());
        let written = Written {
            rows: files.iter().map(|file| file.rows).sum(),
            bytes: files.iter().map(|file| file.bytes).sum(),
            files: files.iter().map(|file| file.location.clone()).sorted().collect(),
        };
        let (mut new, mut grown) = (Vec::new(), Vec::new());
        let partitioned = files.iter().filter(|file| !file.partition.values.is_empty() && !self.table.has_projection());
        for files in partitioned.into_group_map_by(|file| &file.partition.values).into_values() {
            let (old, bytes) = (&files[0].partition, files.iter().map(|file| file.bytes).sum::<u64>());
            let grow = |size: DataSize| DataSize { files: size.files + files.len() as u64, bytes: size.bytes + bytes };
            let partition = Partition { size: old.size.map(grow), ..old.clone() };
            if files[0].is_registered { grown.push((old.clone(), partition)) } else { new.push(partition) }
        }
        if self.registration == Registration::Partitions {
            self.current_table(catalog).await?;
        }
        self.staging.publish().await?;
        match self.registration {
            Registration::NewTable => {
                let mut table = Table::clone(&self.table);
                table.parameters.insert(ROW_COUNT.to_owned(), written.rows.to_string());
                let created = catalog.create_table_with(table, new).await;
                if created.as_ref().is_err_and(|error| error.code == ErrorCode::HiveMetastoreError) {
                    self.take_back_table(catalog).await.ok();
                }
                created?;
            }
            Registration::Partitions => {
                catalog.add_partitions(&self.table, new, IfExists::Skip).await?;
                // Sizes and counts are only estimates, so a race that loses them must not undo the rows.
                self.update_statistics(catalog, grown, written.rows).await.ok();
            }
            Registration::None => {
                let (obsolete, manifest) = (std::mem::take(&mut *self.obsolete.lock()), self.manifest.lock().take());
                for old in obsolete.iter().filter(|old| written.files.binary_search(old).is_err()) {
                    store.delete(old).await?;
                }
                if let Some((location, bytes)) = manifest {
                    store.put(&location, bytes, "application/json", PutCondition::Always).await?;
                }
            }
        }
        Ok(written)
    }

    pub async fn abandon(&self) -> Result<()> {
        self.staging.abandon().await
    }

    /// A catalog on another machine may have made the table, and only its reply been lost.
    async fn take_back_table(&self, catalog: &dyn Catalog) -> Result<()> {
        let Table { database, name, storage, .. } = &*self.table;
        let Some(found) = catalog.table(database, name).await? else { return Ok(()) };
        if Location::parse(&found.storage.location)?.folder() == Location::parse(&storage.location)?.folder() {
            catalog.drop_table(database, name).await?;
        }
        Ok(())
    }

    async fn update_statistics(
        &self,
        catalog: &dyn Catalog,
        grown: Vec<(Partition, Partition)>,
        rows: u64,
    ) -> Result<()> {
        catalog.replace_partitions(&self.table, grown).await?;
        let old = self.current_table(catalog).await?;
        if let Some(count) = old.parameters.get(ROW_COUNT).and_then(|count| count.trim().parse::<u64>().ok()) {
            let mut new = Table::clone(&old);
            new.parameters.insert(ROW_COUNT.to_owned(), count.saturating_add(rows).to_string());
            catalog.replace_table(&old, new).await?;
        }
        Ok(())
    }

    async fn current_table(&self, catalog: &dyn Catalog) -> Result<Arc<Table>> {
        let ours = &self.table;
        match catalog.table(&ours.database, &ours.name).await? {
            Some(now)
                if now.storage.location == ours.storage.location && now.storage.is_written_like(&ours.storage) =>
            {
                Ok(now)
            }
            _ => bail!(TransactionConflict, "Table {} was dropped or changed during the write", ours.qualified_name()),
        }
    }
}
