//! The one error type. It passes through DataFusion and Arrow as an external error and keeps its name.

use std::fmt;

use arrow::error::ArrowError;
use datafusion_common::DataFusionError;
use serde::{Deserialize, Serialize};

use crate::ErrorCode;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Builds an [`Error`] from the name of an [`ErrorCode`] and a format string.
#[macro_export]
macro_rules! error {
    ($code:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorCode::$code, format!($($message)+))
    };
}

/// Returns early with [`error!`], converted to the function's error type.
#[macro_export]
macro_rules! bail {
    ($code:ident, $($message:tt)+) => {
        return Err($crate::error!($code, $($message)+).into())
    };
}

/// A failure as the user sees it: `ERROR_NAME: line 1:8: message`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub code: ErrorCode,
    pub message: String,
    pub position: Option<Position>,
    /// What to try next, shown on a line of its own.
    pub hint: Option<String>,
}

/// A place in a statement's text. Both count from 1, and columns count characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

impl Error {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), position: None, hint: None }
    }

    /// Places the error, unless something nearer to its cause already has.
    pub fn at(mut self, position: impl Into<Option<Position>>) -> Self {
        self.position = self.position.or(position.into());
        self
    }

    pub fn with_hint(mut self, hint: impl Into<Option<String>>) -> Self {
        self.hint = hint.into();
        self
    }

    /// Finds our error, or one that has a name of ours, among the causes of a foreign one.
    fn from_causes(outermost: &(dyn std::error::Error + 'static)) -> Self {
        std::iter::successors(Some(outermost), |cause| cause.source())
            .find_map(Self::recognize)
            .unwrap_or_else(|| error!(GenericInternalError, "{outermost}"))
    }

    fn recognize(cause: &(dyn std::error::Error + 'static)) -> Option<Self> {
        if let Some(ours) = cause.downcast_ref::<Self>() {
            return Some(ours.clone());
        }
        match (cause.downcast_ref::<ArrowError>(), cause.downcast_ref::<DataFusionError>()) {
            (Some(ArrowError::DivideByZero), _) => Some(error!(DivisionByZero, "Division by zero")),
            (Some(ArrowError::ArithmeticOverflow(detail)), _) => Some(error!(NumericValueOutOfRange, "{detail}")),
            (_, Some(DataFusionError::ResourcesExhausted(detail))) => {
                Some(error!(ExceededLocalMemoryLimit, "{detail}"))
            }
            (_, Some(DataFusionError::NotImplemented(detail))) => Some(error!(NotSupported, "{detail}")),
            (_, Some(DataFusionError::Shared(shared))) => Self::recognize(shared.as_ref()),
            _ => None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.code)?;
        if let Some(Position { line, column }) = self.position {
            write!(f, "line {line}:{column}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self::from_causes(&error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::from_causes(&error)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn keeps_its_name_through_datafusion() {
        let ours = error!(HiveBadData, "not Parquet");
        let shared = DataFusionError::Shared(Arc::new(DataFusionError::from(ours.clone()).context("scanning")));
        assert_eq!(Error::from(shared), ours);
    }
}
