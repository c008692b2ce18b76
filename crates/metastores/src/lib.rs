//! Metastores that others keep: AWS Glue and Hive's. Glue's forms of tables are also those that our own server speaks.
//! Internal to owlake, with no stable API.

mod address;
pub mod glue;
mod hive;
mod outside;
mod presto_view;
mod remote;

pub use address::MetastoreAddress;
pub use hive::DEFAULT_PORT as DEFAULT_HIVE_PORT;
