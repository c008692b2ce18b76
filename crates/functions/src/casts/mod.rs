//! CAST and TRY_CAST: which exist, and the cheapest expression for each.

mod conversion;
mod float_text;
mod literals;
mod nested;
mod render;
mod scalars;

use datafusion_expr::{Cast, Expr};
use owlake_base::{Result, Type, bail};

pub(crate) use conversion::{Conversion, cast_array, try_cast_array};
pub use float_text::parse_java_float;
pub(crate) use float_text::write_java_float;
pub use literals::{interval_literal, number_literal, typed_literal};
pub use render::render;
pub(crate) use scalars::integer_range;

use crate::coercion::decimal_shape;
use crate::datetime::Moment;
use crate::table::Operator;
use crate::{Context, Typed, json};

pub(crate) static OPERATORS: &[&Operator] = &[&CAST, &TRY_CAST, &ON_DAY];

static CAST: Operator =
    Operator::new("cast", |call| cast_array(&call.array(0)?, &call.argument_types()[0], call.return_type()))
        .showing_type()
        .with_preimage(crate::datetime::preimage::of_cast);

static TRY_CAST: Operator = Operator::new("try_cast", |call| {
    conversion::try_cast_array(&call.array(0)?, &call.argument_types()[0], call.return_type())
})
.showing_type();

static ON_DAY: Operator = Operator::new("time_on_day", |call| {
    call.map2(|time: Moment, day| Ok(time.on_day(day).converted_to(call.return_type())))
})
.showing_type();

pub fn cast(value: Typed, to: &Type) -> Result<Typed> {
    convert(&CAST, value, to)
}

/// A CAST that the statement itself has, or a TRY_CAST, which gives NULL for a value that does not convert.
pub fn written_cast(context: &Context, value: Typed, to: &Type, is_try: bool) -> Result<Typed> {
    if matches!(value.ty, Type::Time(_) | Type::TimeWithZone(_))
        && matches!(to, Type::Timestamp(_) | Type::TimestampWithZone(_))
    {
        let today = Typed::constant(Moment::from(context.read_clock()).local_days().into(), Type::BigInt);
        return Ok(ON_DAY.apply(vec![value, today], to.clone()));
    }
    convert(if is_try { &TRY_CAST } else { &CAST }, value, to)
}

fn convert(operator: &Operator, value: Typed, to: &Type) -> Result<Typed> {
    if keeps_values(&value.ty, to) {
        return Ok(Typed::new(value.expr, to.clone()));
    }
    if !can_cast(&value.ty, to) {
        bail!(TypeMismatch, "Cannot cast {} to {to}", value.ty);
    }
    if value.ty == Type::Unknown {
        return Typed::null(to.clone());
    }
    if value.as_constant().is_none() && is_lossless_widening(&value.ty, to) {
        // Pruning and estimates see through DataFusion's own cast.
        return Ok(Typed::new(Expr::Cast(Cast::new(Box::new(value.expr), to.arrow())), to.clone()));
    }
    Ok(operator.apply(vec![value], to.clone()))
}

pub(crate) fn can_cast(from: &Type, to: &Type) -> bool {
    use Type::*;
    let is_number = |ty: &Type| ty.is_numeric() || *ty == Boolean;
    let is_time = |ty: &Type| matches!(ty, Time(_) | TimeWithZone(_));
    let has_date = |ty: &Type| matches!(ty, Date | Timestamp(_) | TimestampWithZone(_));
    match (from, to) {
        _ if from == to => true,
        (Unknown, _) => true,
        (Array(from), Array(to)) => can_cast(from, to),
        (Map(from_key, from_value), Map(to_key, to_value)) => {
            can_cast(from_key, to_key) && can_cast(from_value, to_value)
        }
        (Row(from), Row(to)) => {
            from.len() == to.len() && from.iter().zip(to).all(|(from, to)| can_cast(&from.ty, &to.ty))
        }
        (_, Json) => json::can_cast_to_json(from),
        (Json, _) => json::can_cast_from_json(to),
        (Char(_) | Varchar(_), Char(_) | Varchar(_))
        | (Varchar(_), Varbinary)
        | (Varchar(_) | Varbinary, Uuid | IpAddress)
        | (Uuid | IpAddress, Varchar(None) | Varbinary)
        | (Sketch(_), Varbinary)
        | (Varbinary, Sketch(_))
        | (IntervalYearToMonth | IntervalDayToSecond, Varchar(_)) => true,
        (Varchar(_), other) | (other, Varchar(_)) => is_number(other) || is_time(other) || has_date(other),
        (Date, other) | (other, Date) => has_date(other),
        _ => [from, to].into_iter().all(is_number) || [from, to].iter().all(|ty| is_time(ty) || has_date(ty)),
    }
}

/// Whether the cast changes only the SQL type, leaving the Arrow array as it is.
fn keeps_values(from: &Type, to: &Type) -> bool {
    use Type::*;
    match (from, to) {
        (Varchar(_), Varchar(None))
        | (Unknown, Boolean)
        | (Sketch(_) | Uuid | IpAddress, Varbinary)
        | (Varbinary, Sketch(_)) => true,
        (Varchar(Some(from)), Varchar(Some(to))) | (Char(from), Char(to)) => from <= to,
        (Time(narrow), Time(wide))
        | (TimeWithZone(narrow), TimeWithZone(wide))
        | (Timestamp(narrow), Timestamp(wide))
        | (TimestampWithZone(narrow), TimestampWithZone(wide)) => narrow <= wide && from.arrow() == to.arrow(),
        (Array(from), Array(to)) => keeps_values(from, to),
        (Map(from_key, from_value), Map(to_key, to_value)) => {
            keeps_values(from_key, to_key) && keeps_values(from_value, to_value)
        }
        (Row(from), Row(to)) => {
            from.len() == to.len() && from.iter().zip(to).all(|(from, to)| keeps_values(&from.ty, &to.ty))
        }
        _ => from == to,
    }
}

fn is_lossless_widening(from: &Type, to: &Type) -> bool {
    match (decimal_shape(from), decimal_shape(to)) {
        (Some((from_precision, from_scale)), Some((to_precision, to_scale))) => {
            (from.is_integer() || !to.is_integer())
                && from_scale <= to_scale
                && from_precision - from_scale <= to_precision - to_scale
        }
        _ => matches!((from, to), (Type::TinyInt | Type::SmallInt | Type::Integer | Type::Real, Type::Double)),
    }
}
