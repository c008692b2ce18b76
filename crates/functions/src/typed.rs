//! What the analyzer and the function library hand each other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use chrono::{DateTime, Utc};
use datafusion_common::ScalarValue;
use datafusion_expr::{AggregateUDF, Expr, WindowFunctionDefinition};
use owlake_base::{Dialect, Result, Type};

/// An expression and its SQL type. The expression's Arrow type is exactly `ty.arrow()`.
#[derive(Debug, Clone, PartialEq)]
pub struct Typed {
    pub expr: Expr,
    pub ty: Type,
}

impl Typed {
    pub fn new(expr: Expr, ty: Type) -> Self {
        Self { expr, ty }
    }

    pub fn constant(value: ScalarValue, ty: Type) -> Self {
        Self::new(Expr::Literal(value, None), ty)
    }

    pub fn null(ty: Type) -> Result<Self> {
        Ok(Self::constant(ScalarValue::try_new_null(&ty.arrow())?, ty))
    }

    pub fn boolean(expr: Expr) -> Self {
        Self::new(expr, Type::Boolean)
    }

    /// The value, if the expression is a literal.
    pub fn as_constant(&self) -> Option<&ScalarValue> {
        self.expr.as_literal()
    }
}

/// What a statement's functions may know of their session. The session's time zone is UTC, as in Athena.
#[derive(Debug, Clone)]
pub struct Context {
    pub dialect: Dialect,
    pub now: DateTime<Utc>,
    /// Set once a function has made a constant of the time.
    pub has_read_clock: Arc<AtomicBool>,
    pub user: String,
    pub database: String,
    pub session: Arc<crate::redshift::SessionFacts>,
}

impl Context {
    pub(crate) fn read_clock(&self) -> DateTime<Utc> {
        self.has_read_clock.store(true, Relaxed);
        self.now
    }
}

#[derive(Clone)]
pub enum Argument<'a> {
    Value(Typed),
    Lambda(&'a dyn LambdaSource),
}

/// A lambda as written. Its body has no type until the function says what the parameters are.
pub trait LambdaSource {
    fn arity(&self) -> usize;

    /// Analyzes the body. It may be called again with other types.
    fn bind(&self, parameters: &[Type]) -> Result<BoundLambda>;
}

/// The body refers to its parameters through `Expr::LambdaVariable`s, whose names are unique in the statement.
#[derive(Debug, Clone)]
pub struct BoundLambda {
    pub parameters: Vec<String>,
    pub body: Typed,
}

/// An aggregate call with its arguments coerced. The analyzer adds DISTINCT, FILTER and ORDER BY.
#[derive(Debug, Clone)]
pub struct BoundAggregate {
    pub function: Arc<AggregateUDF>,
    pub arguments: Vec<Expr>,
    pub ty: Type,
}

/// A window or aggregate call with its arguments coerced. The analyzer adds the OVER clause, and converts
/// an unsigned result to `ty`.
#[derive(Debug, Clone)]
pub struct BoundWindow {
    pub function: WindowFunctionDefinition,
    pub arguments: Vec<Expr>,
    pub ty: Type,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum FunctionKind {
    Scalar,
    Aggregate,
    Window,
}
