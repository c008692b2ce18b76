//! Where a stage takes in the rows of an earlier one, and how errors keep their names on that way.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion_common::{DataFusionError, Result, internal_datafusion_err};
use futures::{FutureExt, StreamExt, stream};
use owlake_base::{Error, error};
use parking_lot::Mutex;
use tokio::sync::{SetOnce, mpsc};
use tokio::task::JoinSet;

use super::Board;
use crate::codec::{Reader, Writer};
use crate::operators::{Batches, Exec, Operation, Work};

const ERROR_MARK: &str = "owlake-error:";

/// The library's end of the exchange, once its stage has been sent out.
pub type Socket = SetOnce<Exec>;

pub struct Inlet {
    pub(super) socket: Arc<Socket>,
    streams: usize,
    /// Only the coordinator knows it.
    origin: Option<Origin>,
    /// Those that have yet to be asked for.
    unclaimed: Mutex<Vec<Option<Batches>>>,
}

pub(super) struct Origin {
    pub source: Exec,
    pub text: String,
    pub spread: Option<Arc<Board>>,
    /// Taken by the first stage that reads it. Others that do are on the same machines.
    pub boundary: Mutex<Option<Exec>>,
}

impl Inlet {
    pub(super) fn new(origin: Origin, streams: usize) -> Self {
        Self { socket: Arc::default(), streams, origin: Some(origin), unclaimed: Mutex::default() }
    }

    pub fn read(from: &mut Reader) -> Result<Self> {
        Ok(Self { socket: from.shared(Socket::new)?, streams: from.get()?, origin: None, unclaimed: Mutex::default() })
    }

    pub fn source(&self) -> Option<&Exec> {
        Some(&self.origin.as_ref()?.source)
    }

    pub fn text(&self) -> Option<&str> {
        Some(&self.origin.as_ref()?.text)
    }

    pub(super) fn spread(&self) -> Option<Arc<Board>> {
        self.origin.as_ref()?.spread.clone()
    }

    pub(super) fn take_boundary(&self) -> Option<Exec> {
        self.origin.as_ref()?.boundary.lock().take()
    }

    /// The streams share a connection and its buffer. So they all start at once, and one that is dropped is read on
    /// and thrown away for as long as another is wanted.
    fn start(&self, work: &Work) -> Vec<Option<Batches>> {
        let (mut pumps, mut receivers) = (JoinSet::new(), Vec::new());
        for partition in 0..self.streams {
            let ((sender, receiver), socket, context) = (mpsc::channel(1), self.socket.clone(), work.context.clone());
            let batches = async move { socket.wait().await.execute(partition, context) };
            let batches = stream::TryStreamExt::try_flatten(batches.into_stream()).map(|batch| batch.map_err(named));
            pumps.spawn(async move {
                let mut batches = std::pin::pin!(without_panics(batches));
                while let Some(batch) = batches.next().await {
                    sender.send(batch).await.ok();
                }
            });
            receivers.push(receiver);
        }
        let pumps = Arc::new(pumps);
        let batches = |receiver| {
            stream::unfold((receiver, pumps.clone()), async |(mut receiver, pumps): (mpsc::Receiver<_>, _)| {
                Some((receiver.recv().await?, (receiver, pumps)))
            })
        };
        receivers.into_iter().map(|receiver| Some(batches(receiver).fuse().boxed())).collect()
    }
}

impl Operation for Inlet {
    fn name(&self) -> &'static str {
        "Inlet"
    }

    fn encode(&self, to: &mut Writer) -> Result<()> {
        to.shared(self.socket.as_ref())?;
        to.put(&self.streams)
    }

    fn run(self: Arc<Self>, work: Work) -> Result<Batches> {
        let mut unclaimed = self.unclaimed.lock();
        if unclaimed.is_empty() {
            *unclaimed = self.start(&work);
        }
        unclaimed[work.partition].take().ok_or_else(|| internal_datafusion_err!("A stage's rows were asked for twice"))
    }
}

/// A task that ended in a panic would look like the end of its rows.
pub(super) fn without_panics(
    batches: impl stream::Stream<Item = Result<RecordBatch>>,
) -> impl stream::Stream<Item = Result<RecordBatch>> {
    let panicked = |_| Err(internal_datafusion_err!("A stage stopped short"));
    std::panic::AssertUnwindSafe(batches).catch_unwind().map(move |batch| batch.unwrap_or_else(panicked))
}

/// The library sends only the text of an error of ours.
pub(super) fn marked(error: DataFusionError) -> DataFusionError {
    let bytes = postcard::to_stdvec(&Error::from(error)).unwrap_or_default();
    DataFusionError::Execution(format!("{ERROR_MARK}{}", hex::encode(bytes)))
}

/// An error that is not ours is the network's.
pub(super) fn named(error: DataFusionError) -> DataFusionError {
    if matches!(error.find_root(), DataFusionError::External(cause) if cause.is::<Error>()) {
        return error;
    }
    let text = error.to_string();
    let digits =
        text.split_once(ERROR_MARK).and_then(|(_, rest)| rest.split(|it: char| !it.is_ascii_hexdigit()).next());
    let sent = digits.and_then(|digits| postcard::from_bytes::<Error>(&hex::decode(digits).ok()?).ok());
    sent.unwrap_or_else(|| {
        error!(RemoteTaskError, "Rows from a worker did not arrive: {:.300}", error.strip_backtrace())
    })
    .into()
}
