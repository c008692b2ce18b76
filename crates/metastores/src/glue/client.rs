//! Glue's calls: signed, paged, and tried again while it is busy.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use owlake_base::{Error, ErrorCode, Result, error};
use owlake_storage::{AwsService, Caller, Post, Storage};
use serde_json::{Value, json};

use super::replies;

pub const NOT_FOUND: &str = "EntityNotFoundException";
pub const ALREADY_EXISTS: &str = "AlreadyExistsException";
pub const CONFLICT: &str = "ConcurrentModificationException";
const PASSING: [&str; 5] = [
    "ThrottlingException",
    "TooManyRequestsException",
    "RequestLimitExceeded",
    "InternalServiceException",
    "OperationTimeoutException",
];
const DENIALS: [&str; 4] =
    ["AccessDeniedException", "UnrecognizedClientException", "InvalidSignatureException", "ExpiredTokenException"];

const GLUE: AwsService = AwsService { id: "Glue", name: "glue", patience: Duration::from_secs(30) };
/// No attempt starts later than this after the first.
const RETRY_PERIOD: Duration = Duration::from_secs(25);
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(5)];
const MAX_UNANSWERED_ATTEMPTS: u32 = 3;

/// A header on each call, by which a server can tell that the Glue which it asks is itself.
pub static OWN_MARK: LazyLock<(&str, String)> =
    LazyLock::new(|| ("x-owlake-process", rand::random::<u64>().to_string()));

pub type Answer<T> = std::result::Result<T, Refusal>;

#[derive(Debug)]
pub struct Glue {
    storage: Storage,
    catalog_id: Option<String>,
    caller: Caller,
}

pub struct Refusal {
    /// Glue's name for it, if Glue answered.
    pub name: String,
    /// Whether an earlier attempt may have taken effect.
    pub follows_doubt: bool,
    may_pass: bool,
    error: Box<Error>,
}

impl Glue {
    pub fn new(storage: Storage, catalog_id: Option<String>, caller: Caller) -> Self {
        Self { storage, catalog_id, caller }
    }

    pub(super) async fn call(&self, operation: &str, mut request: Value) -> Answer<Value> {
        request["CatalogId"] = json!(self.catalog_id);
        drop_nulls(&mut request);
        let headers = vec![
            ("content-type", "application/x-amz-json-1.1".to_owned()),
            ("x-amz-target", format!("AWSGlue.{operation}")),
            OWN_MARK.clone(),
        ];
        let post = Post { headers, body: request.to_string().into() };
        let (mut pauses, mut unanswered, mut follows_doubt) = (pauses(), 0, false);
        loop {
            let (refusal, is_doubtful) = match self.storage.call(GLUE, &self.caller, post.clone()).await {
                Ok(answer) => {
                    match (answer.status, serde_json::from_slice::<Value>(&answer.body).ok().filter(Value::is_object)) {
                        (200, Some(reply)) => return Ok(reply),
                        (200, None) if answer.body.is_empty() && !operation.contains("Get") => return Ok(json!({})),
                        (status, reply) => {
                            (Refusal::of_reply(operation, status, &reply.unwrap_or_default()), status >= 500)
                        }
                    }
                }
                Err(cause) if cause.code == ErrorCode::PermissionDenied => return Err(cause.into()),
                Err(cause) => {
                    unanswered += 1;
                    let error = error!(HiveMetastoreError, "Cannot reach {}", cause.message);
                    (Refusal { may_pass: unanswered < MAX_UNANSWERED_ATTEMPTS, ..error.into() }, true)
                }
            };
            wait_or_fail(Refusal { follows_doubt, ..refusal }, &mut pauses).await?;
            follows_doubt |= is_doubtful;
        }
    }

    /// A page may be empty and still have a next one.
    pub(super) async fn pages<T>(
        &self,
        operation: &str,
        mut request: Value,
        member: &str,
        read: impl Fn(Value) -> Result<T>,
    ) -> Answer<Vec<T>> {
        let mut items = Vec::new();
        loop {
            let mut reply = self.call(operation, request.clone()).await?;
            for item in replies::list(&mut reply, member) {
                items.push(read(item)?);
            }
            match next_token(&reply) {
                None => return Ok(items),
                token if token == next_token(&request) => {
                    return Err(error!(HiveMetastoreError, "The pages of Glue's {operation} go in a circle").into());
                }
                token => request["NextToken"] = json!(token),
            }
        }
    }
}

impl Refusal {
    pub fn of_item(operation: &str, item: &Value) -> Self {
        let detail = &item["ErrorDetail"];
        Self::named(operation, detail["ErrorCode"].as_str().unwrap_or_default(), detail["ErrorMessage"].as_str())
    }

    pub fn unprocessed(operation: &str) -> Self {
        Self::named(operation, PASSING[0], Some("some keys were left unprocessed"))
    }

    fn of_reply(operation: &str, status: u16, reply: &Value) -> Self {
        let unnamed = format!("HTTP status {status}");
        let name = reply["__type"].as_str().and_then(|name| name.rsplit('#').next()).unwrap_or(&unnamed);
        let refusal = Self::named(operation, name, reply["Message"].as_str().or(reply["message"].as_str()));
        Self { may_pass: refusal.may_pass || status == 429 || status >= 500, ..refusal }
    }

    fn named(operation: &str, name: &str, message: Option<&str>) -> Self {
        let message = format!("Glue refused {operation} with {name}: {:.500}", message.unwrap_or("no reason given"));
        let hint =
            "Lake Formation governs this. Grant owlake's role DESCRIBE there, and read access to the files in S3.";
        let error = match DENIALS.contains(&name) {
            true => error!(PermissionDenied, "{message}")
                .with_hint(message.contains("Lake Formation").then(|| hint.to_owned())),
            false => error!(HiveMetastoreError, "{message}"),
        };
        Self { name: name.to_owned(), may_pass: PASSING.contains(&name), ..error.into() }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { name: String::new(), follows_doubt: false, may_pass: false, error: Box::new(error) }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        *refusal.error
    }
}

/// `None` for the refusal of this name.
pub fn allowing<T>(name: &str, answer: Answer<T>) -> Result<Option<T>> {
    match answer {
        Err(refusal) if refusal.name == name => Ok(None),
        answer => Ok(Some(answer?)),
    }
}

/// They double, and are drawn at random so that clients that were throttled together do not come back together.
pub fn pauses() -> impl Iterator<Item = Duration> {
    let start = Instant::now();
    std::iter::successors(Some(PAUSES[0]), |pause| Some(PAUSES[1].min(*pause * 2)))
        .map(|longest| longest.mul_f64(rand::random_range(0.5..1.0)))
        .take_while(move |pause| start.elapsed() + *pause < RETRY_PERIOD)
}

pub async fn wait_or_fail(refusal: Refusal, pauses: &mut impl Iterator<Item = Duration>) -> Answer<()> {
    tokio::time::sleep(pauses.next().filter(|_| refusal.may_pass).ok_or(refusal)?).await;
    Ok(())
}

pub fn next_token(message: &Value) -> Option<&str> {
    message["NextToken"].as_str().filter(|token| !token.is_empty())
}

pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(members) => members.retain(|_, member| {
            drop_nulls(member);
            !member.is_null()
        }),
        _ => {}
    }
}
