//! Lists, reads and writes files on S3 and local disk, counting every request and byte for the query that asked, and
//! keeps what later queries can use. It knows nothing of tables or file formats.
//! Internal to owlake, with no stable API.

mod cache;
mod file;
mod local;
mod location;
mod meter;
mod role;
mod roots;
mod s3;
mod staging;
mod store;
mod warden;

pub use cache::{CacheContents, CacheSettings, SavedState};
pub use file::{Fetched, ListPage, ListRequest, PutCondition, PutOutcome, StoredFile, is_change_under_query};
pub use location::Location;
pub use meter::{Repeats, Usage};
pub use role::Role;
pub use roots::LocalRoots;
pub use s3::{Answer, AwsService, Caller, Post};
pub use staging::{Staging, Upload};
pub use store::{Storage, Store};
pub use warden::{RowKind, Spend, Warden};
