//! Turns SQL text into statements: `sqlparser` with our dialect for queries, and Hive's DDL on its primitives.
//! It knows no tables, and gives no expression a type. Internal to owlake, with no stable API.

mod athena;
pub mod ddl;
mod errors;
pub mod governance;
mod keywords;
pub mod limits;
mod primary;
mod query;
pub mod redshift;
mod script;
mod special_forms;
mod sql_json;
mod statement;
mod tokens;
mod types;
pub mod write;

pub use errors::{position, syntax_error};
pub use keywords::{KEYWORDS, needs_quotes};
pub use query::{parse_query, parse_type};
pub use script::{StatementText, is_complete, split_statements};
pub use sqlparser::ast;
pub use statement::{Statement, parse, parse_parameter};
pub use tokens::{is_all_fields, is_distinct_marker};
