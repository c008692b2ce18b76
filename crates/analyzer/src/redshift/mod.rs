//! Where a Redshift query means something other than Athena's would. The rest of the analyzer asks here first.

mod aliases;
mod calls;
mod catalog_functions;
mod expressions;
mod meeting;
mod relations;
mod types;

pub(crate) use aliases::{Aliases, implied_name};
pub(crate) use relations::navigates_left;
pub use types::resolve_type;
