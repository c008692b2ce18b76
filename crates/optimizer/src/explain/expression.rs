//! Prints expressions much as the user wrote them.

use datafusion_common::ScalarValue;
use datafusion_expr::{Expr, Operator, lit};
use itertools::Itertools;

use crate::plan::expression::operands;
use crate::plan::{ColumnId, Definition, SortKey, Symbols, as_written};

/// Longer IN lists are cut short.
const MAX_LISTED: usize = 8;

pub struct Printer<'a> {
    pub symbols: &'a Symbols,
}

impl Printer<'_> {
    pub fn columns(&self, columns: impl Iterator<Item = ColumnId>) -> String {
        columns.map(|column| self.symbols.label(column)).join(", ")
    }

    pub fn conditions(&self, conditions: &[Expr]) -> String {
        match conditions {
            [only] => self.expr(only),
            _ => conditions.iter().map(|condition| self.operand(condition, Operator::And.precedence())).join(" AND "),
        }
    }

    pub fn definitions(&self, definitions: &[Definition]) -> String {
        let definition = |Definition { column, expr }: &Definition| match (self.symbols.label(*column), expr) {
            (label, Expr::Cast(cast)) => format!("{label} := widen({})", self.expr(&cast.expr)),
            // A column that is named after its function says nothing more than the call does.
            (label, _) => Some(self.expr(expr))
                .filter(|text| text.strip_prefix(label).is_some_and(|rest| rest.starts_with('(')))
                .unwrap_or_else(|| format!("{label} := {}", self.expr(expr))),
        };
        definitions.iter().map(definition).join(", ")
    }

    pub fn sort_keys(&self, keys: &[SortKey]) -> String {
        let key = |key: &SortKey| {
            let direction = if key.options.descending { " DESC" } else { "" };
            let nulls = if key.options.nulls_first { " NULLS FIRST" } else { "" };
            format!("{}{direction}{nulls}", self.symbols.label(key.column))
        };
        keys.iter().map(key).join(", ")
    }

    #[recursive::recursive]
    pub fn expr(&self, expr: &Expr) -> String {
        let tight = |operand| self.operand(operand, u8::MAX);
        let not = |negated: bool| if negated { "NOT " } else { "" };
        if let Some((left, operator, right)) = infix(expr) {
            let precedence = operator.precedence();
            return match operator {
                Operator::And | Operator::Or => operands(expr, operator)
                    .iter()
                    .map(|it| self.operand(it, Operator::And.precedence() + 1))
                    .join(&format!(" {operator} ")),
                _ => format!("{} {operator} {}", self.operand(left, precedence), self.operand(right, precedence + 1)),
            };
        }
        match expr {
            Expr::Column(column) => ColumnId::of(expr).map_or(&*column.name, |it| self.symbols.label(it)).to_owned(),
            Expr::Literal(value, _) => literal(value),
            // DataFusion's own casts only widen, which SQL does without being asked.
            Expr::Cast(cast) => tight(&cast.expr),
            Expr::Not(operand) => format!("NOT {}", tight(operand)),
            Expr::IsNull(operand) => format!("{} IS NULL", tight(operand)),
            Expr::IsNotNull(operand) => format!("{} IS NOT NULL", tight(operand)),
            Expr::IsTrue(operand) => format!("{} IS TRUE", tight(operand)),
            Expr::IsNotTrue(operand) => format!("{} IS NOT TRUE", tight(operand)),
            Expr::IsFalse(operand) => format!("{} IS FALSE", tight(operand)),
            Expr::IsNotFalse(operand) => format!("{} IS NOT FALSE", tight(operand)),
            Expr::Like(like) => format!("{} {}LIKE {}", tight(&like.expr), not(like.negated), tight(&like.pattern)),
            Expr::Between(it) => {
                format!("{} {}BETWEEN {} AND {}", tight(&it.expr), not(it.negated), tight(&it.low), tight(&it.high))
            }
            Expr::InList(it) => {
                let (shown, rest) = it.list.split_at(it.list.len().min(MAX_LISTED));
                let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
                format!("{} {}IN ({}{more})", tight(&it.expr), not(it.negated), self.list(shown))
            }
            Expr::Case(case) => {
                let subject = case.expr.iter().map(|subject| self.expr(subject));
                let arms = case
                    .when_then_expr
                    .iter()
                    .map(|(when, then)| format!("WHEN {} THEN {}", self.expr(when), self.expr(then)));
                let otherwise = case.else_expr.iter().map(|otherwise| format!("ELSE {}", self.expr(otherwise)));
                format!("CASE {} END", subject.chain(arms).chain(otherwise).join(" "))
            }
            Expr::ScalarFunction(call) => {
                format!("{}({})", call.name().trim_start_matches("rs."), self.list(&call.args))
            }
            Expr::HigherOrderFunction(call) => format!("{}({})", call.name(), self.list(&call.args)),
            Expr::WindowFunction(call) => format!("{}({})", call.fun.name(), self.list(&call.params.args)),
            Expr::AggregateFunction(call) => {
                let counts_rows = call.func.name() == "count" && call.params.args == [lit(true)];
                let arguments = if counts_rows { "*".to_owned() } else { self.list(&call.params.args) };
                let distinct = if call.params.distinct { "DISTINCT " } else { "" };
                let filter = call.params.filter.iter().map(|it| format!(" FILTER (WHERE {})", self.expr(it))).join("");
                format!("{}({distinct}{arguments}){filter}", call.func.name())
            }
            Expr::Lambda(lambda) => {
                format!(
                    "({}) -> {}",
                    lambda.params.iter().map(|name| as_written(name)).join(", "),
                    self.expr(&lambda.body)
                )
            }
            Expr::LambdaVariable(variable) => as_written(&variable.name).to_owned(),
            other => other.to_string(),
        }
    }

    fn list(&self, exprs: &[Expr]) -> String {
        exprs.iter().map(|expr| self.expr(expr)).join(", ")
    }

    /// `expr`, in parentheses if it binds less tightly than `precedence`.
    fn operand(&self, expr: &Expr, precedence: u8) -> String {
        let is_loose = infix(expr).is_some_and(|(_, operator, _)| operator.precedence() < precedence);
        if is_loose { format!("({})", self.expr(expr)) } else { self.expr(expr) }
    }
}

/// Arithmetic is done by functions that check for overflow, but reads better as operators.
fn infix(expr: &Expr) -> Option<(&Expr, Operator, &Expr)> {
    match expr {
        Expr::BinaryExpr(binary) => Some((&binary.left, binary.op, &binary.right)),
        Expr::ScalarFunction(call) => {
            let [left, right] = call.args.as_slice() else { return None };
            let operator = match call.name() {
                "add" => Operator::Plus,
                "subtract" => Operator::Minus,
                "multiply" => Operator::Multiply,
                "divide" => Operator::Divide,
                "modulus" => Operator::Modulo,
                _ => return None,
            };
            Some((left, operator, right))
        }
        _ => None,
    }
}

fn literal(value: &ScalarValue) -> String {
    let text = || arrow::util::display::array_value_to_string(&value.to_array().ok()?, 0).ok();
    match value.try_as_str() {
        _ if value.is_null() => "NULL".to_owned(),
        Some(Some(text)) => format!("'{}'", text.escape_debug()),
        _ => text().unwrap_or_else(|| value.to_string()),
    }
}
