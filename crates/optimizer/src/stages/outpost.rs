//! What the stages of one plan have in common on a worker.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::ArrayRef;
use datafusion_common::Result;
use datafusion_distributed::DistributedExt;
use datafusion_execution::config::SessionConfig;
use owlake_formats::{Dispatcher, ScanContext};
use parking_lot::Mutex;

use super::Tally;
use super::board::{read_keys, write_keys};
use super::envelope::EnvelopeCodec;
use crate::Codec;
use crate::codec::{Reader, Role, SharedParts};
use crate::incremental::Lane;
use crate::operators::{Publication, Relay};

/// The way to the coordinator's [`super::Board`].
pub trait Uplink: Dispatcher {
    fn offer(&self, publication: usize, keys: Vec<u8>);
}

pub struct Outpost {
    pub(crate) scans: Arc<ScanContext>,
    pub(crate) uplink: Arc<dyn Uplink>,
    shared: SharedParts,
    tallies: Mutex<Vec<Arc<Tally>>>,
}

impl Outpost {
    pub fn new(scans: Arc<ScanContext>, uplink: Arc<dyn Uplink>) -> Arc<Self> {
        Arc::new(Self { scans, uplink, shared: Arc::default(), tallies: Mutex::default() })
    }

    /// Lets a session read the plan's stages.
    pub fn configure(self: &Arc<Self>, config: SessionConfig) -> SessionConfig {
        config.with_distributed_user_codec(EnvelopeCodec(Some(self.clone())))
    }

    /// For what the board has announced. The stages that wait for it may not have arrived yet.
    pub fn publish(self: &Arc<Self>, announcement: &[u8]) -> Result<()> {
        let codec = self.codec(Lane::ONLY);
        let from = &mut Reader::new(&codec, announcement);
        from.get::<Publication>()?.complete(read_keys(from.rest())?.as_ref())
    }

    /// The rows counted since the last call.
    pub fn take_counts(&self) -> Vec<(usize, u64)> {
        self.tallies
            .lock()
            .iter()
            .map(|tally| (tally.number, tally.rows.swap(0, Relaxed)))
            .filter(|(_, rows)| *rows > 0)
            .collect()
    }

    pub(super) fn codec(self: &Arc<Self>, lane: Lane) -> Codec {
        Codec::in_role(Role::Worker(self.clone(), lane), self.shared.clone())
    }

    pub(crate) fn tally(&self, number: usize) -> Arc<Tally> {
        let tally = Arc::new(Tally { number, rows: 0.into() });
        self.tallies.lock().push(tally.clone());
        tally
    }
}

/// It must not hold the outpost, which holds the shared subplans that hold it.
pub(crate) struct Forward(pub Arc<dyn Uplink>);

impl Relay for Forward {
    fn offer(&self, publication: usize, keys: Option<ArrayRef>) -> Result<()> {
        write_keys(keys).map(|keys| self.0.offer(publication, keys))
    }
}
