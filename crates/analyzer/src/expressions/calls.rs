//! Function calls: scalar ones, aggregates, and the forms that only look like functions.

use datafusion_common::ScalarValue;
use datafusion_expr::Expr;
use datafusion_expr::expr::{AggregateFunction, Sort};
use itertools::Itertools;
use owlake_base::{Error, Result, Type, bail, error};
use owlake_functions::{self as functions, Argument, BoundAggregate, FunctionKind, Typed};
use owlake_syntax::ast::{
    self, DuplicateTreatment, Expr as Sql, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
    ListAggOnOverflow, OrderByExpr,
};

use super::lambda::WrittenLambda;
use super::{Enclosing, Expressions, coalesce, without_parentheses};
use crate::analyzer::Analyzer;

/// A call, with its syntax checked.
#[derive(Clone)]
pub(crate) struct Call<'a> {
    pub name: String,
    pub arguments: Vec<&'a Sql>,
    pub distinct: bool,
    pub order_by: &'a [OrderByExpr],
    pub filter: Option<&'a Sql>,
    pub overflow: Option<&'a ListAggOnOverflow>,
    /// If it is written inside the parentheses.
    pub null_treatment: Option<ast::NullTreatment>,
    /// What is done to each argument of a Redshift aggregate.
    pub adjust: fn(Typed) -> Result<Typed>,
}

impl<'a> Call<'a> {
    fn read(function: &'a ast::Function, is_redshift: bool) -> Result<Self> {
        let name = function.name.to_string().trim_matches('"').to_lowercase();
        let FunctionArguments::List(list) = &function.args else { bail!(SyntaxError, "Expected {name}'s arguments") };
        let mut arguments = Vec::new();
        for argument in &list.args {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => arguments.push(argument),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard)
                    if list.args.len() == 1 && list.duplicate_treatment.is_none() => {}
                _ => bail!(SyntaxError, "Expected an expression as an argument of {name}, found {argument}"),
            }
        }
        if !function.within_group.is_empty() && name != "listagg" && !(is_redshift && name.contains("percentile_")) {
            bail!(SyntaxError, "Only listagg takes WITHIN GROUP");
        }
        let (mut order_by, mut overflow, mut null_treatment) = (function.within_group.as_slice(), None, None);
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::OrderBy(keys) => order_by = keys,
                FunctionArgumentClause::IgnoreOrRespectNulls(written) => null_treatment = Some(*written),
                FunctionArgumentClause::OnOverflow(written) if name == "listagg" => overflow = Some(written),
                _ => bail!(SyntaxError, "Expected the end of {name}'s arguments, found {clause}"),
            }
        }
        let distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        Ok(Self {
            name,
            arguments,
            distinct,
            order_by,
            filter: function.filter.as_deref(),
            overflow,
            null_treatment,
            adjust: Ok,
        })
    }
}

impl Expressions<'_> {
    pub(super) fn function(&self, function: &ast::Function) -> Result<Typed> {
        let call = Call::read(function, self.analyzer.is_redshift())?;
        if self.analyzer.is_redshift() {
            return self.redshift_function(function, &call);
        }
        let name = call.name.as_str();
        let kind = functions::function_kind(name);
        if function.null_treatment.is_some()
            && !["lead", "lag", "first_value", "last_value", "nth_value"].contains(&name)
        {
            bail!(NullTreatmentNotAllowed, "{name} takes neither IGNORE NULLS nor RESPECT NULLS");
        }
        match (&function.over, kind) {
            (Some(_), Some(FunctionKind::Scalar)) => bail!(FunctionNotWindow, "{name} is not a window function"),
            (Some(window), _) => self.window_function(&call, window, function.null_treatment),
            (None, Some(FunctionKind::Window)) => bail!(MissingOver, "Window function {name} needs an OVER clause"),
            (None, Some(FunctionKind::Aggregate)) => self.aggregate(&call),
            (None, Some(_)) if call.distinct || call.filter.is_some() || !call.order_by.is_empty() => {
                bail!(FunctionNotAggregate, "{name} is not an aggregate, so it takes no DISTINCT, FILTER or ORDER BY")
            }
            (None, _) => self.scalar(&call),
        }
    }

    fn scalar(&self, call: &Call) -> Result<Typed> {
        let values = || self.analyze_all(call.arguments.iter().copied());
        match (call.name.as_str(), &call.arguments[..]) {
            ("if", arguments) => self.if_then(arguments),
            ("nullif", arguments) => self.null_if(arguments),
            ("coalesce", _) => coalesce(self.analyzer, values()?),
            ("row", [_, ..]) => functions::row(values()?),
            ("try", [value]) => functions::try_expression(self.analyze(value)?),
            ("try", _) => bail!(SyntaxError, "TRY takes 1 argument"),
            ("typeof", [value]) => {
                Ok(Typed::constant(ScalarValue::Utf8View(Some(self.analyze(value)?.ty.to_string())), Type::VARCHAR))
            }
            ("grouping", _) => self.grouping_call(values()?),
            (name, _) => self.with_arguments(call, |arguments| functions::call(self.analyzer.context, name, arguments)),
        }
    }

    pub(crate) fn grouping_call(&self, keys: Vec<Typed>) -> Result<Typed> {
        match self.grouping.filter(|grouping| grouping.is_complete()) {
            Some(grouping) => grouping.grouping_call(self.analyzer, keys),
            None => Err(self.misplaced("GROUPING")),
        }
    }

    pub(crate) fn aggregate(&self, call: &Call) -> Result<Typed> {
        let grouping = match (self.grouping, self.enclosing) {
            (_, Some(Enclosing::Aggregate)) => {
                bail!(NestedAggregation, "Cannot nest {} in another aggregate", call.name)
            }
            (Some(grouping), None | Some(Enclosing::Window)) if grouping.is_complete() => grouping,
            _ => return Err(self.misplaced("an aggregate")),
        };
        let rows = Expressions::new(self.analyzer, grouping.environment.clone(), &grouping.steps, self.clause);
        let rows = Expressions { enclosing: Some(Enclosing::Aggregate), ..rows };
        let bound = rows.with_arguments(call, |mut arguments| {
            arguments.extend(rows.truncation(call)?.into_iter().map(Argument::Value));
            functions::bind_aggregate(&call.name, arguments, call.distinct)
        })?;
        let mut order_by = Vec::new();
        for key in call.order_by {
            let value = rows.analyze(&key.expr)?;
            if call.distinct
                && !call.arguments.iter().any(|argument| rows.analyze(argument).is_ok_and(|other| other == value))
            {
                bail!(ExpressionNotInDistinct, "With DISTINCT, an aggregate can be ordered only by its arguments");
            }
            order_by.push(self.analyzer.sort_key(&value, key)?);
        }
        let filter = call.filter.map(|filter| rows.condition(filter, "FILTER")).transpose()?;
        Ok(grouping.aggregate(self.analyzer, &call.name, aggregate_call(bound, call.distinct, filter, order_by)))
    }

    /// `ON OVERFLOW TRUNCATE` as more arguments of `listagg`: the separator if left out, whether an overflow is
    /// an error, the filler, and whether to count what was cut.
    fn truncation(&self, call: &Call) -> Result<Vec<Typed>> {
        let Some(ListAggOnOverflow::Truncate { filler, with_count }) = call.overflow else { return Ok(Vec::new()) };
        let text = |text: &str| self.literal(&ast::Value::SingleQuotedString(text.to_owned()));
        let flag = |value: bool| self.literal(&ast::Value::Boolean(value));
        let filler = filler.as_deref().map_or_else(|| text("..."), |filler| self.analyze(filler));
        (call.arguments.len() == 1)
            .then(|| text(""))
            .into_iter()
            .chain([flag(false), filler, flag(*with_count)])
            .collect()
    }

    /// Analyzes a call's values, leaving its lambdas for the function to type.
    pub(super) fn with_arguments<T>(&self, call: &Call, bind: impl FnOnce(Vec<Argument>) -> Result<T>) -> Result<T> {
        if self.analyzer.is_redshift() {
            let values = call.arguments.iter().map(|argument| (call.adjust)(self.analyze(argument)?));
            let values = values.map_ok(|value| if call.distinct { self.analyzer.compared_part(value) } else { value });
            let values = functions::redshift::fit_arguments(&call.name, values.try_collect()?)?;
            return bind(values.into_iter().map(Argument::Value).collect());
        }
        let lambdas = call.arguments.iter().map(|argument| match without_parentheses(argument) {
            Sql::Lambda(lambda) => Some(WrittenLambda { outside: self, lambda }),
            _ => None,
        });
        let lambdas = lambdas.collect_vec();
        let arguments = call.arguments.iter().zip(&lambdas).map(|(argument, lambda)| match lambda {
            Some(lambda) => Ok(Argument::Lambda(lambda)),
            None => self.analyze(argument).map(Argument::Value),
        });
        bind(arguments.try_collect()?)
    }

    pub(super) fn misplaced(&self, what: &str) -> Error {
        let place = if self.enclosing == Some(Enclosing::Lambda) { "A lambda" } else { self.clause };
        error!(ExpressionNotScalar, "{place} cannot contain {what}")
    }
}

impl Analyzer<'_> {
    /// An aggregate that a plan needs for its own ends.
    pub fn plain_aggregate(&self, name: &str, argument: Option<Typed>) -> Result<Typed> {
        let bound = functions::bind_aggregate(name, argument.map(Argument::Value).into_iter().collect(), false)?;
        Ok(aggregate_call(bound, false, None, Vec::new()))
    }
}

fn aggregate_call(bound: BoundAggregate, distinct: bool, filter: Option<Expr>, order_by: Vec<Sort>) -> Typed {
    let call =
        AggregateFunction::new_udf(bound.function, bound.arguments, distinct, filter.map(Box::new), order_by, None);
    Typed::new(Expr::AggregateFunction(call), bound.ty)
}
