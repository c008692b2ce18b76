//! Turns S3's refusals and the network's faults into named errors.

use std::error::Error as StdError;
use std::fmt;

use http::{HeaderMap, StatusCode};
use owlake_base::{Error, error};

use super::service::is_region_name;
use crate::Location;

/// A reply other than success. `object_store` keeps the details of its own to itself.
#[derive(Debug)]
pub(super) struct Refusal {
    pub status: StatusCode,
    /// S3's name for the error, such as `NoSuchBucket`.
    pub code: String,
    message: String,
    /// Where the bucket is, if we asked in the wrong region.
    pub bucket_region: Option<String>,
}

impl Refusal {
    pub fn new(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let body = String::from_utf8_lossy(body);
        let element = |name| element(&body, name);
        let region = headers.get("x-amz-bucket-region").and_then(|value| value.to_str().ok()).or(element("Region"));
        let is_misdirected = status.is_redirection() || status == StatusCode::BAD_REQUEST;
        Self {
            status,
            code: element("Code").or(status.canonical_reason()).unwrap_or_default().to_owned(),
            message: element("Message").unwrap_or_default().to_owned(),
            bucket_region: region.filter(|region| is_misdirected && is_region_name(region)).map(str::to_owned),
        }
    }

    pub fn behind(failure: &object_store::Error) -> Option<&Self> {
        find_cause(failure)
    }

    pub fn is_slowdown(&self) -> bool {
        self.code == "SlowDown" || self.status == StatusCode::TOO_MANY_REQUESTS
    }

    /// Whether the same request may succeed later.
    pub fn is_passing(&self) -> bool {
        (self.status.is_server_error() && self.status != StatusCode::NOT_IMPLEMENTED)
            || matches!(self.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT)
            || matches!(self.code.as_str(), "RequestTimeout" | "ConditionalRequestConflict")
    }

    /// The reply to a HEAD has no body, so there a missing bucket looks the same.
    pub fn is_absent_key(&self) -> bool {
        self.status == StatusCode::NOT_FOUND && self.code != "NoSuchBucket"
    }

    fn to_error(&self) -> Error {
        match self.code.as_str() {
            "NoSuchBucket" => error!(HiveFilesystemError, "the bucket does not exist ({self})"),
            "InvalidObjectState" => error!(HiveCannotOpenSplit, "it is archived and must be restored first ({self})"),
            "ExpiredToken" | "InvalidToken" => error!(PermissionDenied, "the AWS session is not valid ({self})"),
            _ if matches!(self.status, StatusCode::FORBIDDEN | StatusCode::UNAUTHORIZED) => {
                error!(PermissionDenied, "access was denied ({self})")
            }
            _ if self.is_passing() => error!(HiveFilesystemError, "S3 kept failing through all retries ({self})"),
            _ => error!(HiveFilesystemError, "S3 refused the request ({self})"),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP {} {}", self.status.as_u16(), self.code)?;
        if self.message.is_empty() { Ok(()) } else { write!(f, ": {}", self.message) }
    }
}

impl StdError for Refusal {}

/// The text of the first XML element of this name.
pub(super) fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}

/// The message is a clause, for the caller to put after the location.
pub(super) fn explain(failure: &object_store::Error) -> Error {
    if let Some(ours) = find_cause::<Error>(failure) {
        ours.clone()
    } else if let Some(refusal) = Refusal::behind(failure) {
        refusal.to_error()
    } else if let Some(url) = find_cause::<reqwest::Error>(failure).and_then(reqwest::Error::url) {
        let endpoint = url.origin().ascii_serialization();
        error!(HiveFilesystemError, "no reply from {endpoint}: {}", root_cause(failure))
    } else if let object_store::Error::InvalidPath { source } = failure {
        error!(InvalidPath, "a key with an empty folder name, '.', '..' or a control character is unreadable: {source}")
    } else {
        error!(HiveFilesystemError, "the reply was broken: {}", root_cause(failure))
    }
}

/// Completes a clause from [`explain`].
pub(crate) fn placed(action: &str, location: &Location) -> impl Fn(Error) -> Error {
    move |cause| Error { message: format!("Cannot {action} {location}: {}", cause.message), ..cause }
}

pub(super) fn root_cause<'a>(failure: &'a (dyn StdError + 'static)) -> &'a (dyn StdError + 'static) {
    causes(failure).last().unwrap_or(failure)
}

fn find_cause<T: StdError + 'static>(failure: &object_store::Error) -> Option<&T> {
    causes(failure).find_map(|cause| cause.downcast_ref())
}

fn causes<'a>(failure: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(failure), |&cause| cause.source())
}
