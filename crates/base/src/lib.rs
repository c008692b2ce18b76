//! The vocabulary that every layer shares: SQL types, their Arrow form, dialects and named errors.
//! It knows nothing of parsing, plans or storage. Internal to owlake, with no stable API.

mod arrow_form;
mod dialect;
mod error;
mod error_code;
mod suggest;
mod types;
mod usage;

pub use arrow_form::{list_element_field, map_entries_field, row_fields};
pub use dialect::Dialect;
pub use error::{Error, Position, Result};
pub use error_code::ErrorCode;
pub use suggest::did_you_mean;
pub use types::{Column, RowField, Sketch, Type};
pub use usage::{BreachAction, Period, Unit};
