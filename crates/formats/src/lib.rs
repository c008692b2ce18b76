//! The one scan behind every table, and the readers of each file format. It decides which partitions, files and bytes
//! a query needs, and knows nothing of SQL text or of the plan above it. Internal to owlake, with no stable API.

mod cleansing;
mod compression;
mod containers;
mod context;
mod estimate;
mod figures;
mod identity;
mod infer;
mod lines;
mod listing;
mod load;
mod losses;
mod manifest;
mod parquet;
mod partitions;
mod properties;
mod reader;
mod row_filter;
mod rows;
mod scan;
mod subfields;
mod survey;
mod table;
mod write;

pub use cleansing::width_property;
pub use containers::avro_columns;
pub use context::ScanContext;
pub use estimate::{ColumnEstimate, TableEstimate};
pub use figures::{ScanFigures, bytes_of_rows};
pub use identity::{FileIdentity, digest};
pub use infer::{Inferred, infer, merge_columns};
pub use lines::{RecordFraming, TextRecords};
pub use listing::tail::TailListing;
pub use load::Loader;
pub use manifest::{MANIFEST_FLAG, read_manifest};
pub use partitions::partition_array;
pub use properties::check_properties;
pub use reader::Hint;
pub use scan::{
    Admission, Dispatcher, Dispenser, FileGate, FileWatch, Forecast, Grant, Owners, PortableScan, Rehearsal, ScanEnd,
    ScanExec, Watcher,
};
pub use subfields::Subfields;
pub use survey::{Survey, SurveyedFile};
pub use table::{LakeTable, TableColumn};
pub use write::{FileEncoder, JsonRows, UnloadText, WriteFormat, bucket_of};
