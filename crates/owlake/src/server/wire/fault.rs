//! A call's failure, under the name that each service's SDKs expect.

use axum::http::StatusCode;
use owlake_base::{Error, ErrorCode};

use super::Service;

#[derive(Debug, Clone)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
    /// Athena's finer name.
    pub code: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    Invalid,
    NotFound,
    AlreadyExists,
    Conflict,
    /// Athena's word for a failure in the catalog.
    Metadata,
    Overloaded,
    UnknownOperation,
    Malformed,
    TooLarge,
    Denied,
    Unsigned,
    UnknownKey,
    BadSignature,
    Internal,
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), code: (kind == FaultKind::Invalid).then_some("INVALID_INPUT") }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Invalid, message)
    }

    pub fn with_code(code: &'static str, message: impl Into<String>) -> Self {
        Self { code: Some(code), ..Self::invalid(message) }
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(FaultKind::NotFound, message)
    }

    /// The idempotency token is that of another request.
    pub fn token_reused() -> Self {
        Self::with_code("IDEMPOTENT_PARAMETER_MISMATCH", "Idempotent parameters do not match")
    }

    pub fn unknown_operation(operation: &str) -> Self {
        Self::new(FaultKind::UnknownOperation, format!("owlake does not support the operation '{operation:.200}'"))
    }

    pub fn name(&self, service: Service) -> &'static str {
        use {FaultKind as Kind, Service::*};
        match (self.kind, service) {
            (Kind::NotFound, Glue) => "EntityNotFoundException",
            (Kind::AlreadyExists, Glue) => "AlreadyExistsException",
            (Kind::Conflict, Glue) => "ConcurrentModificationException",
            (Kind::Invalid, Glue) => "InvalidInputException",
            (Kind::Internal, Glue) => "InternalServiceException",
            (Kind::NotFound, Redshift) => "UsageLimitNotFound",
            (Kind::AlreadyExists, Redshift) => "UsageLimitAlreadyExists",
            (Kind::Invalid, Redshift) => "InvalidUsageLimit",
            (Kind::UnknownOperation, Sts | Redshift) => "InvalidAction",
            (Kind::UnknownKey, Sts) => "InvalidClientTokenId",
            (Kind::BadSignature, Sts) => "SignatureDoesNotMatch",
            (Kind::NotFound, _) => "ResourceNotFoundException",
            (Kind::Invalid | Kind::AlreadyExists | Kind::Conflict, _) => "InvalidRequestException",
            (Kind::Metadata, _) => "MetadataException",
            (Kind::Overloaded, _) => "TooManyRequestsException",
            (Kind::UnknownOperation, _) => "UnknownOperationException",
            (Kind::Malformed, _) => "SerializationException",
            (Kind::TooLarge, _) => "RequestEntityTooLargeException",
            (Kind::Denied, _) => "AccessDeniedException",
            (Kind::Unsigned, _) => "MissingAuthenticationTokenException",
            (Kind::UnknownKey, _) => "UnrecognizedClientException",
            (Kind::BadSignature, _) => "InvalidSignatureException",
            (Kind::Internal, _) => "InternalServerException",
        }
    }

    pub fn status(&self) -> StatusCode {
        use FaultKind::{BadSignature, Denied, Internal, TooLarge, UnknownKey, Unsigned};
        match self.kind {
            Denied | Unsigned | UnknownKey | BadSignature => StatusCode::FORBIDDEN,
            TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Internal => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        }
    }

    /// The others are a client's own business, and their messages may quote its SQL.
    pub fn is_worth_logging(&self) -> bool {
        self.status() != StatusCode::BAD_REQUEST
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        use ErrorCode::*;
        let kind = match error.code {
            NotFound | SchemaNotFound | TableNotFound | PartitionNotFound => FaultKind::NotFound,
            AlreadyExists | SchemaAlreadyExists | TableAlreadyExists | PartitionAlreadyExists => {
                FaultKind::AlreadyExists
            }
            HiveMetastoreError | HiveFilesystemError | GenericInternalError => FaultKind::Internal,
            _ => FaultKind::Invalid,
        };
        Self::new(kind, [Some(error.message), error.hint].into_iter().flatten().collect::<Vec<_>>().join(". "))
    }
}
