//! SQL's functions, operators and casts, with Trino's types and answers. It turns typed arguments into
//! DataFusion expressions and knows nothing of syntax or tables. Internal to owlake, with no stable API.

mod aggregates;
mod arrays;
mod binary;
mod bitwise;
mod casts;
mod coercion;
mod datetime;
mod intrinsics;
mod ip;
mod json;
mod kernel;
mod lambdas;
mod lazy_logic;
mod maps;
mod math;
mod operators;
pub mod redshift;
mod regexp;
mod rows;
mod session;
mod sketches;
mod strings;
mod table;
mod typed;
mod url;
mod uuid;
mod windows;

pub use aggregates::{FrameAggregate, bind_aggregate, frame_aggregate};
pub use arrays::{array, subscript};
pub use casts::{cast, interval_literal, number_literal, parse_java_float, render, typed_literal, written_cast};
pub use coercion::{can_coerce, coerce, common_type};
pub use datetime::{TextCursor, TimestampPattern, at_time_zone, billionths, extract};
pub use intrinsics::{fail_if, positions};
pub use lambdas::try_expression;
pub use lazy_logic::{lazy_operator, with_lazy_logic};
pub use math::decimal::{parse as parse_decimal, rescale as rescale_decimal, within_precision};
pub use operators::{Arithmetic, Comparison, arithmetic, compare, comparison_key, in_list, negate};
pub use regexp::{Groups, JavaRegex};
pub use rows::{field, row};
pub use strings::like;
pub use table::{
    BoundFunction, FunctionSignature, Identity, PortableFunction, call, function_kind, function_names, signatures,
};
pub use typed::{Argument, BoundAggregate, BoundLambda, BoundWindow, Context, FunctionKind, LambdaSource, Typed};
pub use windows::{VaryingFrame, bind_window};
