//! The scan operator, for every format.
//!
//! ```text
//! partitions -> filters from joins -> listing -> open files -> load splits -> queue -> decode, on each stream
//!               \__________ finder __________/    \_______ feeder ________/
//! ```
//!
//! With workers, the finder stays on the coordinator, whose dispenser sends its files to each worker's post.

mod dispenser;
mod exec;
mod feeder;
mod finder;
mod gate;
mod joins;
mod output;
mod portable;
mod post;
mod queue;
mod rehearsal;
mod stream;
mod usage;
mod window;

pub use dispenser::{Dispenser, Owners};
pub(crate) use exec::ScanDescription;
pub use exec::ScanExec;
pub use gate::{Admission, FileGate, FileWatch, Forecast, Watcher};
pub use portable::PortableScan;
pub use post::{Dispatcher, Grant, ScanEnd};
pub use rehearsal::Rehearsal;
