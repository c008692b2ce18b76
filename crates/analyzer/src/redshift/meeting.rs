//! How values of different types meet: in a comparison, in arithmetic, and as the branches of one result.
//!
//! A string constant has no type of its own, and neither has a parameter that was given none.

use datafusion_common::ScalarValue;
use datafusion_expr::Expr;
use itertools::Itertools;
use owlake_base::{Result, Type, error};
use owlake_functions::redshift::{self, is_text};
use owlake_functions::{self as functions, Arithmetic, Comparison, Typed};

use crate::analyzer::Analyzer;

impl Analyzer<'_> {
    pub fn compare(&self, comparison: Comparison, left: Typed, right: Typed) -> Result<Typed> {
        if !self.is_redshift() {
            return functions::compare(comparison, left, right);
        }
        let (left, right) = self.comparable(left, right)?;
        if is_text(&left.ty)
            && !self.is_trimmed(&left)
            && right.as_constant().is_some()
            && matches!(left.expr, Expr::Column(_))
        {
            return redshift::compare_strings(comparison, left, right);
        }
        functions::compare(comparison, self.compared_part(left), self.compared_part(right))
    }

    pub fn in_list(&self, value: Typed, items: Vec<Typed>) -> Result<Typed> {
        if !self.is_redshift() {
            return functions::in_list(value, items);
        }
        let pairs: Vec<_> = items.into_iter().map(|item| self.comparable(value.clone(), item)).try_collect()?;
        let mut tests = Vec::new();
        for (value, pairs) in &pairs.into_iter().chunk_by(|(value, _)| value.clone()) {
            tests.push(
                functions::in_list(
                    self.compared_part(value),
                    pairs.map(|(_, item)| self.compared_part(item)).collect(),
                )?
                .expr,
            );
        }
        Ok(Typed::boolean(crate::plan::combine(tests, Expr::or).unwrap_or(datafusion_expr::lit(false))))
    }

    /// Converts one of two values that are to be compared, where Athena would refuse them.
    pub fn comparable(&self, left: Typed, right: Typed) -> Result<(Typed, Typed)> {
        let yields = |value: &Typed, other: &Typed| match (&value.ty, &other.ty) {
            (_, Type::Unknown) | (Type::Json, Type::Json) => false,
            (Type::Json, _) => true,
            (_, Type::Json) => false,
            (text, other) if is_text(text) => {
                !is_text(other)
                    && (value.as_constant().is_some() || matches!(other, Type::Decimal { .. } | Type::Boolean))
            }
            // A column of text is compared as text, with anything but a decimal.
            (own, text) if is_text(text) => {
                other.as_constant().is_none() && !matches!(own, Type::Decimal { .. } | Type::Boolean | Type::Unknown)
            }
            (number, Type::Boolean) => number.is_integer(),
            _ => false,
        };
        Ok(if yields(&left, &right) {
            (self.like_type_of(left, &right)?, right)
        } else if yields(&right, &left) {
            let right = self.like_type_of(right, &left)?;
            (left, right)
        } else {
            (left, right)
        })
    }

    /// A number keeps all of its digits.
    fn like_type_of(&self, value: Typed, other: &Typed) -> Result<Typed> {
        self.note_parameter(&value, &other.ty);
        let ty = match &other.ty {
            ty if is_text(ty) => Type::VARCHAR,
            Type::Real | Type::Double => other.ty.clone(),
            ty if ty.is_numeric() => match text_constant(&value).map(|text| functions::number_literal(text.trim())) {
                Some(Ok(number)) => return Ok(number),
                _ if value.ty == Type::Json => Type::Double,
                _ => match *ty {
                    Type::Decimal { precision, scale } => {
                        Type::Decimal { precision: 38, scale: scale.max(10.min(38 - (precision - scale))) }
                    }
                    _ => Type::BigInt,
                },
            },
            Type::Timestamp(_) => Type::Timestamp(6),
            ty => ty.clone(),
        };
        self.convert(value, &ty, false)
    }

    /// What Redshift compares, groups and joins by: a string without its trailing blanks.
    pub fn compared_part(&self, value: Typed) -> Typed {
        match value.ty {
            Type::Char(length) if self.is_redshift() => Typed::new(value.expr, Type::Varchar(Some(length))),
            _ if !self.is_redshift() || self.is_trimmed(&value) => value,
            _ => redshift::without_trailing_blanks(value),
        }
    }

    pub fn comparison_key(&self, value: &Typed) -> Result<Expr> {
        functions::comparison_key(&self.compared_part(value.clone()))
    }

    fn is_trimmed(&self, value: &Typed) -> bool {
        matches!(value.ty, Type::Char(_))
            || value.expr.try_as_col().is_some_and(|column| self.trimmed.borrow().contains(&column.name))
    }

    /// Coerces the values to the type that they have in common.
    pub fn unify(&self, values: Vec<Typed>, role: &str) -> Result<(Type, Vec<Typed>)> {
        let common_type = if self.is_redshift() { redshift::common_type } else { functions::common_type };
        let ty = values.iter().try_fold(Type::Unknown, |common, Typed { ty, .. }| {
            common_type(&common, ty)
                .ok_or_else(|| error!(TypeMismatch, "{role} have no type in common: {common} and {ty}"))
        })?;
        if !self.is_redshift() {
            return Ok((ty.clone(), values.into_iter().map(|value| functions::coerce(value, &ty)).try_collect()?));
        }
        // The widest of several varchars holds them all.
        let widths = values.iter().map(|value| match value.ty {
            Type::Char(width) | Type::Varchar(Some(width)) => Some(width),
            _ => (value.ty == Type::Unknown).then_some(0),
        });
        if let (Type::Varchar(_) | Type::Char(_), Some(widths)) = (&ty, widths.collect::<Option<Vec<_>>>()) {
            let widest = widths.into_iter().max();
            let ty = if let Type::Char(_) = ty { Type::Char(widest.unwrap_or(1)) } else { Type::Varchar(widest) };
            let widened = |value: Typed| {
                if is_text(&value.ty) { Ok(Typed::new(value.expr, ty.clone())) } else { Typed::null(ty.clone()) }
            };
            return Ok((ty.clone(), values.into_iter().map(widened).try_collect()?));
        }
        Ok((ty.clone(), values.into_iter().map(|value| self.convert(value, &ty, false)).try_collect()?))
    }

    pub fn redshift_arithmetic(&self, operation: Arithmetic, left: Typed, right: Typed) -> Result<Typed> {
        let typed = |value: Typed, other: &Type| {
            if !is_text(&value.ty) || is_text(other) || *other == Type::Unknown {
                return Ok(value);
            }
            let is_interval = text_constant(&value)
                .is_some_and(|text| text.contains(char::is_alphabetic) && redshift::interval_parts(text).is_some());
            match other {
                Type::IntervalDayToSecond | Type::IntervalYearToMonth => {
                    self.convert(value, &Type::Timestamp(6), false)
                }
                _ if other.is_numeric() => self.like_type_of(value, &Typed::null(other.clone())?),
                _ if is_interval => self.convert(value, &Type::IntervalDayToSecond, false),
                Type::Date if operation == Arithmetic::Add => self.convert(value, &Type::Integer, false),
                _ if operation == Arithmetic::Add => self.convert(value, &Type::IntervalDayToSecond, false),
                _ => self.convert(value, other, false),
            }
        };
        let (left_type, right_type) = (left.ty.clone(), right.ty.clone());
        redshift::arithmetic(self.context, operation, typed(left, &right_type)?, typed(right, &left_type)?)
    }

    /// Casts by Redshift's rules, among which are the words for the present, such as `'today'`.
    pub fn convert(&self, value: Typed, to: &Type, is_written: bool) -> Result<Typed> {
        self.note_parameter(&value, to);
        let has_date = matches!(to, Type::Date | Type::Timestamp(_) | Type::TimestampWithZone(_));
        let word = text_constant(&value).filter(|text| has_date && text.len() < 10).map(str::to_ascii_lowercase);
        let value = match (word.as_deref(), text_constant(&value).and_then(redshift::interval_parts), to) {
            (Some("now"), ..) => redshift::call(self.context, "now", Vec::new())?,
            (Some(word @ ("yesterday" | "today" | "tomorrow")), ..) => {
                let days = Typed::constant(
                    (i32::from(word == "tomorrow") - i32::from(word == "yesterday")).into(),
                    Type::Integer,
                );
                redshift::arithmetic(self.context, Arithmetic::Add, self.call("current_date", [])?, days)?
            }
            (_, Some((months, 0)), Type::IntervalDayToSecond) if months != 0 => {
                return redshift::cast(value, &Type::IntervalYearToMonth, false);
            }
            _ => value,
        };
        redshift::cast(value, to, is_written)
    }

    /// Remembers the type that a parameter was first wanted in.
    pub fn note_parameter(&self, value: &Typed, wanted: &Type) {
        if let Expr::Literal(_, Some(marker)) = &value.expr
            && let Some(number) = marker.inner().get(PARAMETER_MARK).and_then(|number| number.parse().ok())
        {
            self.parameter_types.borrow_mut().entry(number).or_insert_with(|| wanted.clone());
        }
    }
}

const PARAMETER_MARK: &str = "parameter";

/// Stands for a parameter whose value and type are not known yet.
pub(super) fn open_parameter(number: usize) -> Typed {
    let marker = std::collections::BTreeMap::from([(PARAMETER_MARK.to_owned(), number.to_string())]);
    Typed::new(Expr::Literal(ScalarValue::Utf8View(None), Some(marker.into())), Type::VARCHAR)
}

pub(super) fn text_constant(value: &Typed) -> Option<&str> {
    value.as_constant().filter(|_| is_text(&value.ty))?.try_as_str()?
}
