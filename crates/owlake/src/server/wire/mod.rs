//! AWS's protocols: who may call, what a request asks for, and the forms of replies and errors.

mod call;
mod fault;
mod guard;
mod paging;
mod reply;
mod signature;

pub use owlake_metastores::glue::{Fault, FaultKind, Input, epoch_seconds};
use serde_json::Value;

pub use self::call::{Call, Service};
pub use self::fault::{fault_name, fault_status, is_worth_logging};
pub use self::guard::{AccessKey, Guard, secret};
pub use self::paging::{Page, Paging};
pub use self::reply::respond;

/// A member that is null is left out on the wire.
pub type Reply = Result<Value, Fault>;

pub fn done() -> Reply {
    Ok(Value::Object(Default::default()))
}
