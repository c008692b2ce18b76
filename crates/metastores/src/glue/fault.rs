//! Why a call in one of AWS's protocols failed.

use owlake_base::{Error, ErrorCode};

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
