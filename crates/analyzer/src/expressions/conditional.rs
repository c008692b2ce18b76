//! CASE and its short forms. All become DataFusion's CASE, which evaluates a branch only for its own rows.

use datafusion_expr::{Case, Expr};
use itertools::Itertools;
use owlake_base::{Result, bail};
use owlake_functions::{Comparison, Typed};
use owlake_syntax::ast::{CaseWhen, Expr as Sql};

use super::Expressions;
use crate::analyzer::Analyzer;

impl Expressions<'_> {
    pub(super) fn case(&self, operand: Option<&Sql>, branches: &[CaseWhen], otherwise: Option<&Sql>) -> Result<Typed> {
        let tests = branches.iter().map(|branch| &branch.condition);
        let results = branches.iter().map(|branch| &branch.result).chain(otherwise);
        let Some(operand) = operand else {
            let conditions = tests.map(|test| self.condition(test, "A WHEN condition")).try_collect()?;
            return choose(self.analyzer, conditions, self.analyze_all(results)?, "The results of CASE");
        };
        let (operand, candidates, results) =
            (self.analyze(operand)?, self.analyze_all(tests)?, self.analyze_all(results)?);
        self.analyzer.evaluate_once(operand, &|operand| {
            let equals =
                |candidate: &Typed| self.analyzer.compare(Comparison::Equal, operand.clone(), candidate.clone());
            let conditions = candidates.iter().map(equals).map_ok(|condition| condition.expr).try_collect()?;
            choose(self.analyzer, conditions, results.clone(), "The results of CASE")
        })
    }

    pub(super) fn if_then(&self, arguments: &[&Sql]) -> Result<Typed> {
        let (2 | 3, [condition, results @ ..]) = (arguments.len(), arguments) else {
            bail!(SyntaxError, "IF takes 2 or 3 arguments")
        };
        let condition = self.condition(condition, "The condition of IF")?;
        choose(self.analyzer, vec![condition], self.analyze_all(results.iter().copied())?, "The results of IF")
    }

    pub(crate) fn null_if(&self, arguments: &[&Sql]) -> Result<Typed> {
        let [value, other] = arguments else { bail!(SyntaxError, "NULLIF takes 2 arguments") };
        let (value, other) = (self.analyze(value)?, self.analyze(other)?);
        self.analyzer.evaluate_once(value, &|value| {
            let is_equal = self.analyzer.compare(Comparison::Equal, value.clone(), other.clone())?;
            choose(
                self.analyzer,
                vec![is_equal.expr],
                vec![Typed::null(value.ty.clone())?, value],
                "The results of NULLIF",
            )
        })
    }
}

pub(crate) fn coalesce(analyzer: &Analyzer, values: Vec<Typed>) -> Result<Typed> {
    let role = "The arguments of COALESCE";
    let mut values = analyzer.unify(values, role)?.1;
    let (Some(last), 1..) = (values.pop(), values.len()) else {
        bail!(SyntaxError, "COALESCE takes 2 or more arguments")
    };
    analyzer.deeper(values.len(), || {
        values.into_iter().try_rfold(last, |rest, value| {
            analyzer.evaluate_once(value, &|value| {
                choose(analyzer, vec![value.expr.clone().is_not_null()], vec![value, rest.clone()], role)
            })
        })
    })
}

/// One result more than there are conditions is the ELSE.
pub(crate) fn choose(analyzer: &Analyzer, conditions: Vec<Expr>, results: Vec<Typed>, role: &str) -> Result<Typed> {
    let (ty, results) = analyzer.unify(results, role)?;
    let mut results = results.into_iter().map(|result| Box::new(result.expr));
    let mut branches = conditions.into_iter().map(Box::new).zip(&mut results).collect_vec();
    let otherwise = match results.next().map(|otherwise| *otherwise) {
        Some(Expr::Case(Case { expr: None, when_then_expr, else_expr })) => {
            branches.extend(when_then_expr);
            else_expr
        }
        otherwise => otherwise.map(Box::new),
    };
    Ok(Typed::new(Expr::Case(Case::new(None, branches, otherwise)), ty))
}
