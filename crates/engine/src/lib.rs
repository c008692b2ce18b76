//! Sessions, and the life of a statement from its text to its rows and its cost. It knows no wire format, and no
//! output but a report's JSON, so a command line and a server can share it. Internal to owlake, with no stable API.

mod advisor;
mod cluster;
mod commands;
mod cost;
mod dry_run;
mod engine;
mod execution;
mod governor;
mod memory;
mod planning;
mod redshift;
mod refresh;
mod resolve;
mod session;
mod settings;
mod spill;
mod statement;
mod subject;
mod system_tables;
mod threads;
mod warehouse;
mod write;

pub use cluster::{ClusterSettings, Worker};
pub use commands::name_pattern;
pub use cost::Prices;
pub use engine::Engine;
pub use execution::{Execution, Output, Progress, Summary, cancelled, panic_error};
pub use governor::{AlertDestinations, Caps, LimitStatus, describe_amount};
pub use owlake_analyzer::parse_type;
pub use owlake_formats::JsonRows;
pub use owlake_metastores::MetastoreAddress;
pub use owlake_optimizer::{Outline, Rule};
pub use owlake_storage::{CacheContents, CacheSettings, LocalRoots, Location};
pub use redshift::Description;
pub use refresh::{ScheduleEvent, Scheduler};
pub use session::{Mode, Request, Session, SessionOptions, User};
pub use settings::Settings;
pub use system_tables::is_system_database;
pub use threads::ThreadPool;
pub use warehouse::TransactionStatus;
pub use write::Written;
