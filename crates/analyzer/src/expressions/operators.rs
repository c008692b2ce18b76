use datafusion_expr::{Expr, lit};
use itertools::Itertools;
use owlake_base::{Result, Type, bail};
use owlake_functions::{self as functions, Arithmetic, Comparison, Typed};
use owlake_syntax::ast::{BinaryOperator, Expr as Sql, UnaryOperator, Value, ValueWithSpan};

use super::{Expressions, literals};
use crate::plan::combine;

impl Expressions<'_> {
    pub(super) fn unary(&self, operator: UnaryOperator, operand: &Sql) -> Result<Typed> {
        match (operator, operand) {
            (UnaryOperator::Not, _) => Ok(Typed::boolean(!self.condition(operand, "The operand of NOT")?)),
            (UnaryOperator::Minus, Sql::Value(ValueWithSpan { value: Value::Number(digits, _), .. })) => {
                literals::number("-", digits)
            }
            (UnaryOperator::Minus, _) => functions::negate(self.analyze(operand)?),
            _ => match self.analyze(operand)? {
                number if number.ty.is_numeric() => Ok(number),
                Typed { ty, .. } => bail!(TypeMismatch, "Cannot apply {operator} to {ty}"),
            },
        }
    }

    pub(super) fn binary(&self, whole: &Sql, left: &Sql, operator: &BinaryOperator, right: &Sql) -> Result<Typed> {
        if let Some(comparison) = comparison(operator) {
            return self.compare(comparison, left, right);
        }
        let arithmetic = match operator {
            BinaryOperator::And => return self.logical(whole, operator, Expr::and),
            BinaryOperator::Or => return self.logical(whole, operator, Expr::or),
            BinaryOperator::StringConcat => return self.analyzer.call("concat", self.analyze_all([left, right])?),
            BinaryOperator::Plus => Arithmetic::Add,
            BinaryOperator::Minus => Arithmetic::Subtract,
            BinaryOperator::Multiply => Arithmetic::Multiply,
            BinaryOperator::Divide => Arithmetic::Divide,
            BinaryOperator::Modulo => Arithmetic::Modulus,
            _ => bail!(SyntaxError, "Athena has no operator {operator}"),
        };
        functions::arithmetic(self.analyzer.context, arithmetic, self.analyze(left)?, self.analyze(right)?)
    }

    pub(super) fn compare(&self, comparison: Comparison, left: &Sql, right: &Sql) -> Result<Typed> {
        if matches!(left, Sql::BinaryOp { op, .. } if self::comparison(op).is_some()) {
            bail!(SyntaxError, "Comparisons cannot be chained: join them with AND, or use parentheses");
        }
        self.analyzer.compare(comparison, self.analyze(left)?, self.analyze(right)?)
    }

    pub(super) fn between(&self, value: &Sql, low: &Sql, high: &Sql) -> Result<Typed> {
        let (value, low, high) = (self.analyze(value)?, self.analyze(low)?, self.analyze(high)?);
        let common = functions::common_type(&value.ty, &low.ty).and_then(|ty| functions::common_type(&ty, &high.ty));
        if !common.as_ref().is_some_and(Type::is_orderable) && !self.analyzer.is_redshift() {
            bail!(TypeMismatch, "Cannot check if {} is BETWEEN {} and {}", value.ty, low.ty, high.ty);
        }
        self.analyzer.evaluate_once(value, &|value| {
            let above = self.analyzer.compare(Comparison::GreaterOrEqual, value.clone(), low.clone())?;
            let below = self.analyzer.compare(Comparison::LessOrEqual, value, high.clone())?;
            Ok(Typed::boolean(above.expr.and(below.expr)))
        })
    }

    fn logical(&self, whole: &Sql, operator: &BinaryOperator, join: fn(Expr, Expr) -> Expr) -> Result<Typed> {
        let role = format!("An operand of {operator}");
        let terms: Vec<Expr> =
            chain(whole, operator).into_iter().map(|term| self.condition(term, &role)).try_collect()?;
        Ok(Typed::boolean(combine(terms, join).unwrap_or(lit(true))))
    }
}

pub(crate) fn comparison(operator: &BinaryOperator) -> Option<Comparison> {
    Some(match operator {
        BinaryOperator::Eq => Comparison::Equal,
        BinaryOperator::NotEq => Comparison::NotEqual,
        BinaryOperator::Lt => Comparison::Less,
        BinaryOperator::LtEq => Comparison::LessOrEqual,
        BinaryOperator::Gt => Comparison::Greater,
        BinaryOperator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

pub(crate) fn conjuncts(condition: &Sql) -> Vec<&Sql> {
    chain(condition, &BinaryOperator::And)
}

/// The operands of `a AND b AND c`, without recursion: tools write thousands of them.
fn chain<'a>(expr: &'a Sql, operator: &BinaryOperator) -> Vec<&'a Sql> {
    let (mut operands, mut pending) = (Vec::new(), vec![expr]);
    while let Some(expr) = pending.pop() {
        match without_parentheses(expr) {
            Sql::BinaryOp { left, op, right } if op == operator => pending.extend([right.as_ref(), left.as_ref()]),
            operand => operands.push(operand),
        }
    }
    operands
}

pub(crate) fn without_parentheses(mut expr: &Sql) -> &Sql {
    while let Sql::Nested(inner) = expr {
        expr = inner;
    }
    expr
}
