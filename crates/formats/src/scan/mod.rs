//! The scan operator, for every format.
//!
//! ```text
//! partitions -> filters from joins -> listing -> open files -> load splits -> queue -> decode, on each stream
//!               \___________________ feeder, within a window of files and bytes ____/
//! ```

mod exec;
mod feeder;
mod gate;
mod joins;
mod output;
mod portable;
mod queue;
mod rehearsal;
mod stream;
mod usage;
mod window;

pub(crate) use exec::ScanDescription;
pub use exec::ScanExec;
pub use gate::{Admission, FileGate, FileWatch, Forecast};
pub use portable::PortableScan;
pub use rehearsal::Rehearsal;
