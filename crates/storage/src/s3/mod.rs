//! Files on S3. `object_store` signs, parses and retries; our transport below it counts and carries the requests.

mod calls;
mod credentials;
mod failure;
mod multipart;
mod objects;
mod principal;
mod service;
mod session;
mod transport;

pub use calls::{Answer, AwsService, Caller, Post};
pub(crate) use failure::placed;
pub(crate) use service::{LazyService, MAX_REQUESTS_IN_FLIGHT};
pub(crate) use session::{Scope, Session};
