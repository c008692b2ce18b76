//! Errors and notices as PostgreSQL's clients expect them.

use owlake_base::{Error, ErrorCode, Position};
use pgwire::messages::PgWireBackendMessage as Reply;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};

/// Why a message was not carried out.
pub(super) enum Failure {
    /// The connection stays usable. With the place in the client's text, counted in characters from 1.
    Statement(Error, Option<usize>),
    /// With its SQLSTATE.
    Protocol(&'static str, String),
    Connection(std::io::Error),
}

impl Failure {
    /// For a statement that begins at `start` in the client's text.
    pub fn placed_in(self, text: &str, start: Position) -> Self {
        let Self::Statement(error @ Error { position: Some(Position { line, column }), .. }, None) = self else {
            return self;
        };
        let column = if line == 1 { start.column + column - 1 } else { column };
        let lines_before = text.split_inclusive('\n').take((start.line + line).saturating_sub(2) as usize);
        Self::Statement(error, Some(lines_before.map(|line| line.chars().count()).sum::<usize>() + column as usize))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Statement(error, None)
    }
}

impl From<std::io::Error> for Failure {
    fn from(cause: std::io::Error) -> Self {
        Self::Connection(cause)
    }
}

pub(super) fn error(error: &Error, place: Option<usize>) -> Reply {
    let mut fields = fields("ERROR", sql_state(error.code), &format!("{}: {}", error.code, error.message));
    fields.extend(error.hint.as_deref().map(|hint| (b'H', without_nul(hint))));
    fields.extend(place.map(|place| (b'P', place.to_string())));
    Reply::ErrorResponse(ErrorResponse::new(fields))
}

pub(super) fn refusal(state: &str, message: &str) -> Reply {
    Reply::ErrorResponse(ErrorResponse::new(fields("ERROR", state, message)))
}

pub(super) fn fatal(state: &str, message: &str) -> Reply {
    Reply::ErrorResponse(ErrorResponse::new(fields("FATAL", state, message)))
}

pub(super) fn notice(severity: &str, message: &str) -> Reply {
    let state = if severity == "WARNING" { "01000" } else { "00000" };
    Reply::NoticeResponse(NoticeResponse::new(fields(severity, state, message)))
}

fn fields(severity: &str, state: &str, message: &str) -> Vec<(u8, String)> {
    [(b'S', severity), (b'V', severity), (b'C', state), (b'M', message)]
        .map(|(code, text)| (code, without_nul(text)))
        .into()
}

/// A NUL would end the text early, and the rest would pass for other fields.
pub(super) fn without_nul(text: &str) -> String {
    text.replace('\0', "\\0")
}

fn sql_state(code: ErrorCode) -> &'static str {
    use ErrorCode::*;
    match code {
        NotSupported | UnsupportedSubquery | HiveUnsupportedFormat => "0A000",
        SubqueryMultipleRows => "21000",
        ValueTooLong => "22001",
        NumericValueOutOfRange => "22003",
        DivisionByZero => "22012",
        InvalidArguments | InvalidFunctionArgument | InvalidPath | InvalidSessionProperty | InvalidTableProperty => {
            "22023"
        }
        InvalidCastArgument | InvalidLiteral | InvalidJsonLiteral | InvalidPartitionValue => "22P02",
        HiveBadData | HiveCursorError | HiveInvalidPartitionValue | LoadError => "22P04",
        ConstraintViolation => "23502",
        ActiveTransaction => "25001",
        ReadOnlyViolation => "25006",
        NotInTransaction => "25P01",
        InFailedTransaction => "25P02",
        DependentObjectsExist | SchemaNotEmpty => "2BP01",
        CursorNotFound => "34000",
        CatalogNotFound => "3D000",
        SchemaNotFound | MissingSchemaName => "3F000",
        TransactionConflict => "40001",
        PermissionDenied => "42501",
        SyntaxError => "42601",
        ColumnAlreadyExists | DuplicateColumnName => "42701",
        AmbiguousName => "42702",
        ColumnNotFound => "42703",
        NotFound | PartitionNotFound | TypeNotFound => "42704",
        AlreadyExists | PartitionAlreadyExists => "42710",
        AmbiguousFunctionCall => "42725",
        ExpressionNotAggregate | ExpressionNotScalar | MissingGroupBy | NestedAggregation => "42803",
        TypeMismatch => "42804",
        UnsupportedTableType => "42809",
        FunctionNotFound | OperatorNotFound => "42883",
        TableNotFound => "42P01",
        InvalidParameterUsage => "42P02",
        SchemaAlreadyExists => "42P06",
        TableAlreadyExists => "42P07",
        InvalidView | ViewIsRecursive | ViewIsStale => "42P17",
        GenericInsufficientResources | ExceededOutputSizeLimit => "53000",
        OutOfSpillSpace => "53100",
        ExceededFunctionMemoryLimit | ExceededLocalMemoryLimit => "53200",
        HiveExceededPartitionLimit | QueryTextTooLarge | TooManyArguments | TooManyGroupingSets => "54000",
        code if code.is_stop() => "57014",
        ServerShuttingDown => "57P01",
        HiveCannotOpenSplit | HiveFilesystemError | HiveMetastoreError | HiveWriterDataError => "58030",
        HiveFileNotFound => "58P01",
        HivePathAlreadyExists => "58P02",
        GenericInternalError => "XX000",
        _ => "42000",
    }
}
