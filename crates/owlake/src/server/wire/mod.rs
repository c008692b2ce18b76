//! AWS's protocols: who may call, what a request asks for, and the forms of replies and errors.

mod call;
mod fault;
mod guard;
mod input;
mod paging;
mod reply;
mod signature;

use chrono::{DateTime, Utc};
use serde_json::Value;

pub use self::call::{Call, Service};
pub use self::fault::{Fault, FaultKind};
pub use self::guard::{AccessKey, Guard, secret};
pub use self::input::Input;
pub use self::paging::{Page, Paging};
pub use self::reply::respond;

/// A member that is null is left out on the wire.
pub type Reply = Result<Value, Fault>;

pub fn epoch_seconds(time: DateTime<Utc>) -> f64 {
    time.timestamp_millis() as f64 / 1000.0
}

pub fn done() -> Reply {
    Ok(Value::Object(Default::default()))
}
