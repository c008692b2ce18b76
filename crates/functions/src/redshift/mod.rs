//! Redshift's functions, operators and conversions. A function whose meaning differs from Athena's is in the table
//! under its name with [`PREFIX`]; the others are Athena's own.

mod conversion;
mod dates;
mod intervals;
mod number_templates;
mod numbers;
mod operators;
mod regexp;
mod semistructured;
mod strings;
mod system;
mod text;
mod time_templates;
mod time_text;

pub use conversion::{assign, cast, from_stored, stored_type, to_stored, try_assign_array, try_cast};
pub use intervals::interval_parts;
use itertools::Itertools;
pub use operators::{
    arithmetic, average, common_type, compare_strings, is_text, like, similar_to, without_trailing_blanks,
};
use owlake_base::{Error, Result, bail, did_you_mean, error};
pub use semistructured::{compact as compact_json, elements, navigate};
pub use system::{SessionFacts, WireType, type_name, wire_type};
pub use text::render;
pub use time_templates::TimeFormat;

use crate::table::{Function, Operator, nearest_parameter_types};
use crate::{Argument, Context, Typed, function_kind};

pub(crate) const PREFIX: &str = "rs.";

pub(crate) static FAMILIES: &[(&str, &[Function])] = &[
    ("Date and time", dates::FUNCTIONS),
    ("Formatting", number_templates::FUNCTIONS),
    ("Formatting", time_templates::FUNCTIONS),
    ("JSON and SUPER", semistructured::FUNCTIONS),
    ("Mathematical", numbers::FUNCTIONS),
    ("Regular expression", regexp::FUNCTIONS),
    ("String", strings::FUNCTIONS),
    ("System", system::FUNCTIONS),
];

pub(crate) static OPERATORS: &[&Operator] = &[
    &conversion::CAST,
    &conversion::TRY_CAST,
    &conversion::ASSIGN,
    &conversion::TRUNCATING_CAST,
    &conversion::RELABEL,
    &operators::DIVIDE,
    &operators::TRIM_BLANKS,
    &semistructured::NAVIGATE,
    &semistructured::ELEMENTS,
];

/// Functions that mean the same in both dialects. After a colon comes Athena's name, where that differs.
#[rustfmt::skip]
pub(crate) const SHARED: &[&str] = &[
    "abs", "acos", "any_value", "approximate count:approx_distinct", "asin", "atan", "atan2", "avg", "bit_and:bitwise_and_agg",
    "bit_or:bitwise_or_agg", "bool_and", "bool_or", "btrim:trim", "cbrt", "ceil", "ceiling", "chr", "cos", "count",
    "cume_dist", "current_date", "current_time", "current_user", "degrees", "dense_rank", "dexp:exp", "dlog10:log10",
    "exp", "first_value", "floor", "from_hex", "lag", "last_value", "lead", "listagg", "lower", "ltrim", "max", "min",
    "nth_value", "ntile", "percent_rank", "pi", "pow", "power", "radians", "random", "rank", "reverse", "row_number",
    "rtrim", "session_user:current_user", "sign", "sin", "soundex", "stddev", "stddev_pop", "stddev_samp", "strpos", "sum",
    "tan", "translate", "trim", "upper", "user:current_user", "var_pop", "var_samp", "variance",
];

/// The name under which the table has the function that Redshift calls `name`.
pub fn table_name(name: &str) -> Result<String> {
    let own = format!("{PREFIX}{name}");
    if function_kind(&own).is_some() {
        return Ok(own);
    }
    if let Some((_, shared)) = shared_names().find(|(own, _)| *own == name) {
        return Ok(shared.to_owned());
    }
    let hint = match function_kind(name) {
        Some(_) => Some(format!("{name} belongs to Athena's dialect.")),
        None => did_you_mean(name, own_names().chain(shared_names().map(|(own, _)| own))),
    };
    Err(error!(FunctionNotFound, "Function {name} does not exist").with_hint(hint))
}

/// Calls a scalar function by Redshift's name for it.
pub fn call(context: &Context, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
    let name = table_name(name)?;
    let arguments = fit_arguments(&name, arguments)?.into_iter().map(Argument::Value).collect();
    crate::call(context, &name, arguments)
        .map_err(|error| Error { message: error.message.replace(PREFIX, ""), ..error })
}

/// Converts the arguments that Athena's rules would refuse, as Redshift does: text to a date, a number to text.
pub fn fit_arguments(table_name: &str, arguments: Vec<Typed>) -> Result<Vec<Typed>> {
    // Redshift's functions never see a char's padding.
    let arguments: Vec<Typed> = arguments.into_iter().map(conversion::unpadded).collect();
    let given = arguments.iter().map(|argument| argument.ty.clone()).collect_vec();
    let Some(wanted) = nearest_parameter_types(table_name, &given, conversion::implicit_cost)? else {
        let (name, types) = (table_name.trim_start_matches(PREFIX), given.iter().map(type_name).join(", "));
        bail!(FunctionNotFound, "Function {name}({types}) does not exist");
    };
    let fit = |(value, ty): (Typed, _)| if value.ty == ty { Ok(value) } else { cast(value, &ty, false) };
    arguments.into_iter().zip(wanted).map(fit).collect()
}

/// Calls one of Athena's functions.
fn athena(context: &Context, name: &str, arguments: impl IntoIterator<Item = Typed>) -> Result<Typed> {
    crate::call(context, name, arguments.into_iter().map(Argument::Value).collect())
}

fn own_names() -> impl Iterator<Item = &'static str> {
    let names = FAMILIES.iter().flat_map(|(_, functions)| *functions).flat_map(Function::names);
    names.filter_map(|name| name.strip_prefix(PREFIX)).filter(|name| !name.starts_with('$'))
}

pub(crate) fn shared_names() -> impl Iterator<Item = (&'static str, &'static str)> {
    SHARED.iter().map(|entry| entry.split_once(':').unwrap_or((entry, entry)))
}
