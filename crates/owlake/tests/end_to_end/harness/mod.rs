//! What the tests stand on: the binary in a scratch folder, a local S3, and files to put in either.

mod files;
mod orc;
mod owlake;
mod s3;
mod server;
mod sql_connection;
mod worker;

pub use files::{batch, parquet, parquet_with, sample_lake};
pub use orc::{OrcLayout, orc};
pub use owlake::{Finished, Owlake};
pub use s3::{Fault, Hold, Method, Requests, S3Server};
pub use server::{PATIENCE, Server};
pub use sql_connection::SqlConnection;
pub use worker::Worker;
