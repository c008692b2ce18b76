//! What must stay the same for a result that was worked out from files to still hold.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use datafusion_expr::Expr;
use itertools::Itertools;
use owlake_base::Result;
use owlake_storage::{Location, StoredFile};
use sha2::{Digest, Sha256};

use crate::LakeTable;
use crate::listing::list_files;
use crate::partitions::{PartitionSet, ScanPartition, select_partitions};
use crate::table::conditions_of;

/// Properties that writers keep up, and that have no bearing on how a file is read.
const BOOKKEEPING: [&str; 4] = ["transient_lastDdlTime", "numRows", "numFiles", "totalSize"];
/// The longest that the kernel's clock for files stands still.
const FILE_CLOCK_TICK: Duration = Duration::from_millis(10);

#[derive(Debug, Clone)]
pub struct FileIdentity {
    pub location: Location,
    /// The location in its partition, since a catalog can give one folder to several.
    pub place: u128,
    /// What lies there, and the format that it is read in.
    pub version: u128,
}

impl FileIdentity {
    pub(crate) async fn of(stored: &StoredFile, partition: &ScanPartition) -> Self {
        // A second write within one tick would leave a local file's version as it is, so the read must come after it.
        let age = Utc::now() - stored.modified;
        if stored.location.bucket().is_none() && age.to_std().is_ok_and(|age| age < FILE_CLOCK_TICK) {
            tokio::time::sleep(FILE_CLOCK_TICK).await;
        }
        // Without an ETag nothing says that the file is unchanged.
        let unknown = stored.version.is_none().then(Utc::now);
        let format = partition.storage.as_ref().map(|storage| format!("{storage:?}"));
        Self {
            location: stored.location.clone(),
            place: digest((&stored.location, &partition.values, partition.repeat)),
            version: digest((stored, unknown, format)),
        }
    }
}

impl LakeTable {
    /// Stands for all of the definition that decides which rows a file gives.
    pub async fn definition_digest(&self) -> Result<u128> {
        let table = &self.table;
        let properties = table.parameters.iter().filter(|(name, _)| !BOOKKEEPING.contains(&name.as_str())).sorted();
        let definition =
            (&table.storage, &table.partition_keys, table.dialect, properties.collect_vec(), &self.selections);
        Ok(digest((format!("{definition:?}"), self.scans.store().scope(&self.folder).await?)))
    }

    /// The table held to the files that it has now in the partitions that `filters` leave, and their digest.
    pub async fn pinned(&self, filters: &[Expr]) -> Result<(Self, u128)> {
        let partitions = select_partitions(self, &conditions_of(filters)).await?;
        let mut listed = list_files(self, &partitions.selected).await?.into_iter().into_group_map_by(|it| it.partition);
        let (mut selected, mut identities) = (Vec::new(), Vec::new());
        for (position, partition) in partitions.selected.iter().enumerate() {
            let files = listed.remove(&position).unwrap_or_default().into_iter().map(|it| it.stored).collect_vec();
            for stored in &files {
                let FileIdentity { place, version, .. } = FileIdentity::of(stored, partition).await;
                identities.push((place, version));
            }
            selected.push(Arc::new(ScanPartition { listed: Some(files), ..ScanPartition::clone(partition) }));
        }
        identities.sort_unstable();
        let mut table = self.clone();
        table.own_partitions = Some(PartitionSet { selected, ..partitions });
        Ok((table, digest(identities)))
    }
}

/// The same in every process of one build, and too long to collide.
pub fn digest(value: impl Hash) -> u128 {
    let mut hasher = WideHasher(Sha256::new());
    value.hash(&mut hasher);
    hasher.wide()
}

struct WideHasher(Sha256);

impl WideHasher {
    fn wide(&self) -> u128 {
        self.0.clone().finalize().iter().take(16).fold(0, |wide, byte| wide << 8 | u128::from(*byte))
    }
}

impl Hasher for WideHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        self.wide() as u64
    }
}
