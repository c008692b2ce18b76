//! Redshift's manifests: JSON files that name the files of a table, a partition or a COPY.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use owlake_base::{Result, bail, error};
use owlake_storage::{Location, Store, StoredFile};
use serde::Deserialize;

use crate::LakeTable;
use crate::listing::list_files;
use crate::partitions::{PartitionSet, ScanPartition};

/// The property of a partition whose location is a manifest.
pub const MANIFEST_FLAG: &str = "is_manifest";
const MAX_MANIFEST_BYTES: u64 = 256 << 20;
const CONCURRENT_LOOKUPS: usize = 32;

#[derive(Deserialize)]
struct Manifest {
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    url: String,
    #[serde(default)]
    mandatory: bool,
}

/// Each file is looked up, since the manifest's lengths don't tell whether it has changed.
pub async fn read_manifest(location: &Location, store: &Store) -> Result<Vec<StoredFile>> {
    let Some(stored) = store.head(location).await? else {
        bail!(HiveFileNotFound, "Manifest {location} does not exist")
    };
    if stored.size > MAX_MANIFEST_BYTES {
        bail!(HiveBadData, "Manifest {location} is larger than the limit of {} MiB", MAX_MANIFEST_BYTES >> 20);
    }
    let bytes = store.read(&stored, 0..stored.size).await?;
    let manifest: Manifest = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
        .map_err(|cause| error!(HiveBadData, "{location} is not a manifest: {cause}"))?;
    let look_up = |Entry { url, mandatory }| async move {
        match store.head(&Location::parse(&url)?).await? {
            None if mandatory => bail!(HiveFileNotFound, "{url} does not exist, and manifest {location} requires it"),
            found => Ok(found.filter(|file| file.size > 0)),
        }
    };
    let found: Result<Vec<_>> =
        stream::iter(manifest.entries).map(look_up).buffered(CONCURRENT_LOOKUPS).try_collect().await;
    Ok(found?.into_iter().flatten().collect())
}

/// Gives every partition its files, whether it has a manifest or a folder.
pub(crate) async fn fill_in(table: &LakeTable, partitions: &mut PartitionSet) -> Result<()> {
    let (named, folders): (Vec<_>, Vec<_>) = partitions.selected.drain(..).partition(|it| it.manifest.is_some());
    let mut listed =
        list_files(table, &folders).await?.into_iter().map(|it| (it.partition, it.stored)).into_group_map();
    let mut add = |partition: &ScanPartition, files: Vec<StoredFile>, repeat| {
        partitions.selected.push(Arc::new(ScanPartition { listed: Some(files), repeat, ..partition.clone() }));
    };
    for (position, folder) in folders.iter().enumerate() {
        add(folder, listed.remove(&position).unwrap_or_default(), 0);
    }
    for (partition, manifest) in named.iter().filter_map(|partition| Some((partition, partition.manifest.as_ref()?))) {
        let (mut mentions, mut rounds) = (HashMap::new(), vec![Vec::new()]);
        for file in read_manifest(manifest, table.store()).await? {
            let round: usize = *mentions.entry(file.location.clone()).and_modify(|count| *count += 1).or_default();
            rounds.resize(rounds.len().max(round + 1), Vec::new());
            rounds[round].push(file);
        }
        (0..).zip(rounds).for_each(|(repeat, files)| add(partition, files, repeat));
    }
    partitions.selected.sort_by(|left, right| left.folder.cmp(&right.folder));
    Ok(())
}
