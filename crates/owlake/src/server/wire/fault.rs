//! A call's failure, under the name that each service's SDKs expect.

use axum::http::StatusCode;

use super::{Fault, FaultKind, Service};

pub fn fault_name(fault: &Fault, service: Service) -> &'static str {
    use {FaultKind as Kind, Service::*};
    match (fault.kind, service) {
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

pub fn fault_status(fault: &Fault) -> StatusCode {
    use FaultKind::{BadSignature, Denied, Internal, TooLarge, UnknownKey, Unsigned};
    match fault.kind {
        Denied | Unsigned | UnknownKey | BadSignature => StatusCode::FORBIDDEN,
        TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Internal => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::BAD_REQUEST,
    }
}

/// The others are a client's own business, and their messages may quote its SQL.
pub fn is_worth_logging(fault: &Fault) -> bool {
    fault_status(fault) != StatusCode::BAD_REQUEST
}
