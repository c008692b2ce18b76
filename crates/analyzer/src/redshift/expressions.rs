//! Redshift's operators, casts and literals.

use datafusion_common::ScalarValue;
use datafusion_expr::lit;
use owlake_base::{Result, Type, bail};
use owlake_functions::{self as functions, Arithmetic, Comparison, Typed, redshift};
use owlake_syntax::ast::{BinaryOperator as Infix, CastKind, DataType, Expr as Sql, Ident, UnaryOperator, Value};

use super::meeting::{open_parameter, text_constant};
use super::resolve_type;
use crate::expressions::{Expressions, comparison, negated_if, without_parentheses};

impl Expressions<'_> {
    /// `None` for a form that means the same in both dialects.
    pub(crate) fn redshift_expression(&self, expr: &Sql) -> Result<Option<Typed>> {
        let context = self.analyzer.context;
        let escape_of = |escape: &Option<Box<Sql>>| escape.as_deref().map(|escape| self.analyze(escape)).transpose();
        let truth = |value: &Sql, test: Comparison, truth: bool| {
            functions::compare(
                test,
                Typed::boolean(self.condition(value, "The operand of IS")?),
                Typed::boolean(lit(truth)),
            )
        };
        Ok(Some(match expr {
            Sql::Value(value) => match &value.value {
                Value::SingleQuotedString(text) => text_literal(text),
                Value::Number(digits, _)
                    if digits.len() > 18 && digits.parse::<i64>().is_err() && !digits.contains(['e', 'E']) =>
                {
                    functions::typed_literal("decimal", digits)?
                }
                Value::Placeholder(marker) => match self.open_parameter_number(marker) {
                    Some(number) => open_parameter(number),
                    None => return Ok(None),
                },
                _ => return Ok(None),
            },
            Sql::Cast { kind, expr, data_type, .. } => self.redshift_cast(kind, expr, data_type)?,
            Sql::UnaryOp { op: UnaryOperator::PGAbs, expr } => {
                redshift::call(context, "abs", vec![self.analyze(expr)?])?
            }
            Sql::UnaryOp { op: UnaryOperator::BitwiseNot, expr } => {
                self.analyzer.call("bitwise_not", [self.analyze(expr)?])?
            }
            Sql::BinaryOp { left, op, right } => return self.redshift_infix(left, op, right),
            Sql::IsTrue(value) => truth(value, Comparison::NotDistinct, true)?,
            Sql::IsNotTrue(value) => truth(value, Comparison::Distinct, true)?,
            Sql::IsFalse(value) => truth(value, Comparison::NotDistinct, false)?,
            Sql::IsNotFalse(value) => truth(value, Comparison::Distinct, false)?,
            Sql::IsUnknown(value) => Typed::boolean(self.condition(value, "The operand of IS")?.is_null()),
            Sql::IsNotUnknown(value) => Typed::boolean(self.condition(value, "The operand of IS")?.is_not_null()),
            Sql::Like { negated, any: false, expr: value, pattern, escape_char }
            | Sql::ILike { negated, any: false, expr: value, pattern, escape_char } => {
                let (value, pattern, ignores_case) =
                    (self.analyze(value)?, self.analyze(pattern)?, matches!(expr, Sql::ILike { .. }));
                negated_if(*negated, redshift::like(context, value, pattern, escape_of(escape_char)?, ignores_case)?)
            }
            Sql::SimilarTo { negated, expr, pattern, escape_char } => negated_if(
                *negated,
                redshift::similar_to(context, self.analyze(expr)?, self.analyze(pattern)?, escape_of(escape_char)?)?,
            ),
            Sql::AtTimeZone { timestamp, time_zone } => {
                redshift::call(context, "timezone", self.analyze_all([&**time_zone, timestamp])?)?
            }
            Sql::AnyOp { left, compare_op: Infix::Eq, right, .. } if !matches!(**right, Sql::Subquery(_)) => {
                self.in_array(left, right)?
            }
            Sql::AllOp { left, compare_op: Infix::NotEq, right } if !matches!(**right, Sql::Subquery(_)) => {
                negated_if(true, self.in_array(left, right)?)
            }
            _ => return Ok(None),
        }))
    }

    /// While a statement is only being described, a parameter may have no value.
    fn open_parameter_number(&self, marker: &str) -> Option<usize> {
        let number =
            marker.strip_prefix('?')?.parse::<usize>().ok().filter(|number| (1..=u16::MAX.into()).contains(number))?;
        let is_open = |given: &Sql| matches!(given, Sql::Value(value) if value.value == Value::Null);
        let analyzer = self.analyzer;
        analyzer.parameters_used.set(analyzer.parameters_used.get().max(number));
        (analyzer.is_describing && analyzer.parameters.get(number - 1).is_none_or(is_open)).then_some(number)
    }

    /// The engine writes an assignment as the kind of cast that no statement can have.
    fn redshift_cast(&self, kind: &CastKind, value: &Sql, written: &DataType) -> Result<Typed> {
        let value = self.analyze(value)?;
        if let Some(converted) = self.cast_to_catalog_name(&value, &written.to_string())? {
            return Ok(converted);
        }
        let ty = resolve_type(written, false)?;
        match kind {
            CastKind::TryCast => redshift::try_cast(value, &ty),
            CastKind::SafeCast if redshift::is_text(&ty) => redshift::assign(value, &ty),
            _ => self.analyzer.convert(value, &ty, *kind == CastKind::Cast),
        }
    }

    fn redshift_infix(&self, left: &Sql, operator: &Infix, right: &Sql) -> Result<Option<Typed>> {
        let (analyzer, context) = (self.analyzer, self.analyzer.context);
        let operands = || self.analyze_all([left, right]);
        let matches = |letters: &str, is_negated: bool| -> Result<Typed> {
            let options = [Typed::constant(1.into(), Type::Integer), text_literal(letters)];
            Ok(negated_if(
                is_negated,
                redshift::call(context, "$matches", operands()?.into_iter().chain(options).collect())?,
            ))
        };
        let like = |ignores_case: bool, is_negated: bool| -> Result<Typed> {
            Ok(negated_if(
                is_negated,
                redshift::like(context, self.analyze(left)?, self.analyze(right)?, None, ignores_case)?,
            ))
        };
        Ok(Some(match operator {
            Infix::Plus => self.sum(Arithmetic::Add, left, right)?,
            Infix::Minus => self.sum(Arithmetic::Subtract, left, right)?,
            Infix::Multiply => {
                analyzer.redshift_arithmetic(Arithmetic::Multiply, self.analyze(left)?, self.analyze(right)?)?
            }
            Infix::Divide => {
                analyzer.redshift_arithmetic(Arithmetic::Divide, self.analyze(left)?, self.analyze(right)?)?
            }
            Infix::Modulo => {
                analyzer.redshift_arithmetic(Arithmetic::Modulus, self.analyze(left)?, self.analyze(right)?)?
            }
            Infix::StringConcat => redshift::call(context, "concat", operands()?)?,
            Infix::BitwiseXor => redshift::call(context, "power", operands()?)?,
            Infix::BitwiseAnd => analyzer.call("bitwise_and", operands()?)?,
            Infix::BitwiseOr => analyzer.call("bitwise_or", operands()?)?,
            Infix::PGBitwiseXor => analyzer.call("bitwise_xor", operands()?)?,
            Infix::PGBitwiseShiftLeft => analyzer.call("bitwise_left_shift", operands()?)?,
            Infix::PGBitwiseShiftRight => analyzer.call("bitwise_right_shift_arithmetic", operands()?)?,
            Infix::PGRegexMatch => matches("c", false)?,
            Infix::PGRegexIMatch => matches("i", false)?,
            Infix::PGRegexNotMatch => matches("c", true)?,
            Infix::PGRegexNotIMatch => matches("i", true)?,
            Infix::PGLikeMatch => like(false, false)?,
            Infix::PGILikeMatch => like(true, false)?,
            Infix::PGNotLikeMatch => like(false, true)?,
            Infix::PGNotILikeMatch => like(true, true)?,
            _ if comparison(operator).is_some() || matches!(operator, Infix::And | Infix::Or) => return Ok(None),
            _ => bail!(SyntaxError, "Redshift has no operator {operator}"),
        }))
    }

    /// No type holds both months and days, so an interval that has both is applied in two steps.
    fn sum(&self, operation: Arithmetic, left: &Sql, right: &Sql) -> Result<Typed> {
        let mut total = self.analyze(left)?;
        let parts = match without_parentheses(right) {
            Sql::Cast { expr, data_type, .. } if data_type.to_string() == "interval" => {
                text_constant(&self.analyze(expr)?)
                    .and_then(redshift::interval_parts)
                    .filter(|parts| parts.0 != 0 && parts.1 != 0)
            }
            _ => None,
        };
        let terms = match parts {
            Some((months, millis)) => vec![
                Typed::constant((months as i32).into(), Type::IntervalYearToMonth),
                Typed::constant(millis.into(), Type::IntervalDayToSecond),
            ],
            None => vec![self.analyze(right)?],
        };
        for term in terms {
            total = self.analyzer.redshift_arithmetic(operation, total, term)?;
        }
        Ok(total)
    }

    /// `value = ANY (array)`.
    fn in_array(&self, value: &Sql, array: &Sql) -> Result<Typed> {
        if let Sql::Array(array) = without_parentheses(array) {
            return self.analyzer.in_list(self.analyze(value)?, self.analyze_all(&array.elem)?);
        }
        let (value, array) = (self.analyze(value)?, self.analyze(array)?);
        let Some(items) = text_constant(&array).and_then(|text| text.trim().strip_prefix('{')?.strip_suffix('}'))
        else {
            return self.analyzer.call("contains", [array, value]);
        };
        if items.contains(['"', '{', '\\']) {
            bail!(NotSupported, "An array's text cannot hold quotes, backslashes or other arrays. Write IN (...)");
        }
        self.analyzer.in_list(value, items.split_terminator(',').map(|item| text_literal(item.trim())).collect())
    }

    /// A SUPER value's member. `None` for a value of any other type.
    pub(crate) fn redshift_field(&self, value: &Typed, name: &Ident) -> Result<Option<Typed>> {
        let applies = self.analyzer.is_redshift() && value.ty == Type::Json && !owlake_syntax::is_all_fields(name);
        applies.then(|| redshift::navigate(value.clone(), text_literal(&name.value))).transpose()
    }

    /// Elements count from 0, and one that is missing is NULL. Only the catalog's own arrays count from 1.
    pub(crate) fn redshift_subscript(&self, value: Typed, index: Typed, root: Option<&Sql>) -> Result<Typed> {
        let is_of_catalog = matches!(root.map(without_parentheses), Some(Sql::Function(call)) if call.name.to_string() == "current_schemas");
        match value.ty {
            Type::Json => redshift::navigate(value, index),
            Type::Array(_) => {
                let first = Typed::constant(i64::from(!is_of_catalog).into(), Type::BigInt);
                let position = self.analyzer.redshift_arithmetic(Arithmetic::Add, index, first)?;
                let known = datafusion_expr::when(position.expr.clone().gt(lit(0_i64)), position.expr).end()?;
                self.analyzer.call("element_at", [value, Typed::new(known, position.ty)])
            }
            _ => self.analyzer.call("element_at", [value, index]),
        }
    }
}

/// A varchar's length is in bytes.
pub(super) fn text_literal(text: &str) -> Typed {
    Typed::constant(ScalarValue::Utf8View(Some(text.to_owned())), Type::Varchar(Some(text.len() as u32)))
}
