//! Redshift's function calls. Aggregates that Athena lacks are put together from those that it has.

use itertools::Itertools;
use owlake_base::{Result, Type, bail};
use owlake_functions::{self as functions, Arithmetic, Comparison, FunctionKind, Typed, redshift};
use owlake_syntax::ast::{self, Expr as Sql, OrderBySort};

use super::expressions::text_literal;
use crate::expressions::{Call, Expressions, choose, coalesce};

/// Their first argument may be a bare word, as in `dateadd(day, ...)`.
const TAKE_A_DATE_PART: &[&str] = &["dateadd", "datediff", "date_part", "pgdate_part"];

impl Expressions<'_> {
    pub(crate) fn redshift_function(&self, function: &ast::Function, call: &Call) -> Result<Typed> {
        let (analyzer, name) = (self.analyzer, call.name.as_str());
        let summarize = |name: &str, arguments: &[&Sql], adjust: fn(Typed) -> Result<Typed>| {
            let call =
                Call { name: name.to_owned(), arguments: arguments.to_vec(), adjust, order_by: &[], ..call.clone() };
            self.summary(function, &call)
        };
        match (name, &call.arguments[..], call.order_by) {
            ("avg", [_], _) => {
                let sum = summarize("sum", &call.arguments, widened)?;
                match sum.ty.is_integer() || matches!(sum.ty, Type::Decimal { .. }) {
                    true => redshift::average(analyzer.context, sum, summarize("count", &call.arguments, widened)?),
                    false => summarize("avg", &call.arguments, widened),
                }
            }
            ("sum", [_], _) => summarize("sum", &call.arguments, widened),
            ("ratio_to_report", [value], _) if function.over.is_some() => {
                let total = summarize("sum", &call.arguments, |value| redshift::cast(value, &Type::Double, false))?;
                let value = redshift::cast(self.analyze(value)?, &Type::Double, false)?;
                let is_usable = total.expr.clone().not_eq(datafusion_expr::lit(0.0));
                choose(
                    analyzer,
                    vec![is_usable],
                    vec![analyzer.redshift_arithmetic(Arithmetic::Divide, value, total)?],
                    name,
                )
            }
            ("median", [_], _) => {
                let half = Typed::constant(0.5.into(), Type::Double);
                redshift::call(
                    analyzer.context,
                    "$percentile_cont",
                    vec![summarize("array_agg", &call.arguments, continuous)?, half],
                )
            }
            ("percentile_cont" | "percentile_disc" | "approximate percentile_disc", [fraction], [key]) => {
                let fraction = redshift::cast(self.analyze(fraction)?, &Type::Double, false)?;
                let descends = matches!(key.options.sort, Some(OrderBySort::Desc));
                if name != "percentile_cont" {
                    let arguments = vec![
                        summarize("array_agg", &[&key.expr], Ok)?,
                        fraction,
                        Typed::constant(descends.into(), Type::Boolean),
                    ];
                    return redshift::call(analyzer.context, "$percentile_disc", arguments);
                }
                let one = Typed::constant(1.0.into(), Type::Double);
                let fraction = if descends {
                    analyzer.redshift_arithmetic(Arithmetic::Subtract, one, fraction)?
                } else {
                    fraction
                };
                redshift::call(
                    analyzer.context,
                    "$percentile_cont",
                    vec![summarize("array_agg", &[&key.expr], continuous)?, fraction],
                )
            }
            ("percentile_cont" | "percentile_disc", ..) => {
                bail!(SyntaxError, "Write {name}(fraction) WITHIN GROUP (ORDER BY value)")
            }
            ("approximate count", ..) => {
                self.summary(function, &Call { name: redshift::table_name(name)?, distinct: false, ..call.clone() })
            }
            _ => match self.conditional(name, &call.arguments)? {
                Some(value) => Ok(value),
                None => self.listed_function(function, call),
            },
        }
    }

    fn summary(&self, function: &ast::Function, call: &Call) -> Result<Typed> {
        match &function.over {
            Some(window) => self.window_function(call, window, function.null_treatment.or(call.null_treatment)),
            None => self.aggregate(call),
        }
    }

    fn listed_function(&self, function: &ast::Function, call: &Call) -> Result<Typed> {
        if let Some(value) = self.catalog_function(&call.name, &call.arguments)? {
            return Ok(value);
        }
        let name = redshift::table_name(&call.name)?;
        match (functions::function_kind(&name), &function.over) {
            (Some(FunctionKind::Window), None) => bail!(MissingOver, "Window function {name} needs an OVER clause"),
            (Some(FunctionKind::Window | FunctionKind::Aggregate), _) => {
                self.summary(function, &Call { name, ..call.clone() })
            }
            (_, Some(_)) => bail!(FunctionNotWindow, "{} is not a window function", call.name),
            _ if call.distinct || !call.order_by.is_empty() => {
                bail!(FunctionNotAggregate, "{} is not an aggregate", call.name)
            }
            _ => {
                let arguments = call.arguments.iter().enumerate().map(|(index, argument)| match argument {
                    Sql::Identifier(part) if index == 0 && TAKE_A_DATE_PART.contains(&call.name.as_str()) => {
                        Ok(text_literal(&part.value))
                    }
                    _ => self.analyze(argument),
                });
                let given: Vec<Typed> = arguments.try_collect()?;
                for (value, fitted) in given.iter().zip(redshift::fit_arguments(&name, given.clone())?) {
                    self.analyzer.note_parameter(value, &fitted.ty);
                }
                redshift::call(self.analyzer.context, &call.name, given)
            }
        }
    }

    /// The forms that evaluate only the arguments that they need.
    fn conditional(&self, name: &str, arguments: &[&Sql]) -> Result<Option<Typed>> {
        let (analyzer, values) = (self.analyzer, || self.analyze_all(arguments.iter().copied()));
        Ok(Some(match (name, arguments) {
            ("coalesce" | "nvl" | "isnull", [only]) => self.analyze(only)?,
            ("coalesce" | "nvl" | "isnull", _) => coalesce(analyzer, values()?)?,
            ("nullif", _) => self.null_if(arguments)?,
            ("nvl2", [tested, known, unknown]) => choose(
                analyzer,
                vec![self.analyze(tested)?.expr.is_not_null()],
                self.analyze_all([*known, unknown])?,
                "The results of NVL2",
            )?,
            ("decode", [tested, rest @ ..]) if rest.len() >= 2 => {
                let (pairs, otherwise) = rest.as_chunks::<2>();
                let candidates = self.analyze_all(pairs.iter().map(|[candidate, _]| *candidate))?;
                let results =
                    self.analyze_all(pairs.iter().map(|[_, result]| *result).chain(otherwise.iter().copied()))?;
                analyzer.evaluate_once(self.analyze(tested)?, &|tested| {
                    let tests = candidates
                        .iter()
                        .map(|it| analyzer.compare(Comparison::NotDistinct, tested.clone(), it.clone()));
                    choose(
                        analyzer,
                        tests.map_ok(|test| test.expr).try_collect()?,
                        results.clone(),
                        "The results of DECODE",
                    )
                })?
            }
            ("grouping", _) => self.grouping_call(values()?)?,
            _ => return Ok(None),
        }))
    }
}

/// Reals are added up as doubles.
fn widened(value: Typed) -> Result<Typed> {
    if matches!(value.ty, Type::Real | Type::Json) { redshift::cast(value, &Type::Double, false) } else { Ok(value) }
}

/// The type in which a percentile between two values is given.
fn continuous(value: Typed) -> Result<Typed> {
    let ty = match value.ty {
        Type::Decimal { .. } | Type::Date | Type::Timestamp(_) | Type::TimestampWithZone(_) => value.ty.clone(),
        _ if value.ty.is_integer() => Type::Decimal { precision: 38, scale: 4 },
        _ => Type::Double,
    };
    redshift::cast(value, &ty, false)
}
