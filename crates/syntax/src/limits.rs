//! Limits on SQL text. They bound the depth of every tree built from it, and so the stack that walks one.

/// Four times what Athena accepts.
pub const MAX_STATEMENT_BYTES: usize = 1 << 20;

/// What Redshift accepts.
pub const MAX_REDSHIFT_STATEMENT_BYTES: usize = 16 << 20;

/// Levels of parentheses, brackets and CASE.
pub const MAX_NESTING: usize = 200;

/// Infix operators in one statement. A chain of them nests without any parentheses.
pub const MAX_OPERATORS: usize = 50_000;

/// JOINs in one statement. Those that wait for their ON nest without any parentheses.
pub const MAX_JOINS: usize = 1_000;
