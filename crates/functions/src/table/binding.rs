//! Chooses the overload for a call as Trino does: one that fits exactly, else the most specific that fits by coercion.

use std::cell::RefCell;

use datafusion_expr::Expr;
use datafusion_expr::expr::Lambda;
use itertools::Itertools;
use owlake_base::{Error, Result, Type, bail, error};

use super::signature::{Pattern, Signature, with_sizes};
use super::variables::Variables;
use super::{Identity, Implementation, Overload, lookup};
use crate::{Argument, BoundLambda, Context, LambdaSource, Typed, coerce, kernel};

/// A lambda's result can widen its own parameter, as in `reduce`. A decimal may gain a digit a round.
const MAX_LAMBDA_ROUNDS: usize = 40;

/// Binds a call of a scalar function. The name is in lower case.
pub fn call(context: &Context, name: &str, arguments: Vec<Argument>) -> Result<Typed> {
    let (overload, binding) = bind(name, arguments)?;
    match overload.implementation {
        Implementation::Kernel(_) => Ok(kernel::expression(binding.identity.name.to_owned(), overload, binding)),
        Implementation::Rewrite(rewrite) => rewrite(context, binding.arguments, &binding.identity.return_type),
        Implementation::Aggregate(_) => bail!(ExpressionNotScalar, "The aggregate {name} cannot be used here"),
        _ => bail!(MissingOver, "The window function {name} requires an OVER clause"),
    }
}

/// The types to convert a call's values to, by the signature that they fit at the least `cost`.
pub(crate) fn nearest_parameter_types(
    name: &str,
    given: &[Type],
    cost: fn(&Type, &Type) -> Option<u32>,
) -> Result<Option<Vec<Type>>> {
    let mut fits = Vec::new();
    for text in lookup::overloads(name).flat_map(|(_, overload)| overload.signature_texts()) {
        let signature = Signature::parse(text)?;
        let Some(patterns) = signature.parameters_for(given.len()) else { continue };
        let nearest = |(pattern, ty): (&&Pattern, &Type)| {
            if Variables::default().solve(&[pattern], std::slice::from_ref(ty)).is_some() {
                return Some((0, ty.clone()));
            }
            let wanted = match pattern {
                Pattern::Exact(wanted) => wanted.clone(),
                Pattern::Sized(Type::Varchar(_), _) => Type::VARCHAR,
                Pattern::Sized(Type::Decimal { .. } | Type::Char(_), _) => return None,
                Pattern::Sized(kind, _) => with_sizes(kind, &[6])?,
                _ => return None,
            };
            Some((cost(ty, &wanted)?, wanted))
        };
        fits.extend(patterns.iter().zip(given).map(nearest).collect::<Option<(Vec<u32>, Vec<Type>)>>());
    }
    Ok(fits.into_iter().min_by_key(|(costs, _)| costs.iter().sum::<u32>()).map(|(_, types)| types))
}

/// A call with its arguments coerced. A lambda is an `Expr::Lambda` with the type of its body.
pub(crate) struct Binding {
    pub identity: Identity,
    pub arguments: Vec<Typed>,
}

impl Binding {
    pub fn new(name: &'static str, overload: usize, arguments: Vec<Typed>, return_type: Type) -> Self {
        let argument_types = arguments.iter().map(|argument| argument.ty.clone()).collect();
        let lambda_parameters = arguments.iter().map(|argument| is_lambda(&argument.expr).then(Vec::new)).collect();
        Self { identity: Identity { name, overload, argument_types, lambda_parameters, return_type }, arguments }
    }
}

fn is_lambda(expr: &Expr) -> bool {
    matches!(expr, Expr::Lambda(_))
}

pub(crate) fn bind(name: &str, arguments: Vec<Argument>) -> Result<(Overload, Binding)> {
    let actuals = arguments.into_iter().map(Actual::from).collect_vec();
    let mut candidates = Vec::new();
    let mut lambda_error = None;
    for (name, overload) in lookup::overloads(name) {
        for text in overload.signature_texts() {
            let signature = Signature::parse(text)?;
            match Fit::of(&signature, &actuals) {
                Ok(fit) => candidates.extend(fit.map(|fit| Candidate { name, overload, signature, fit })),
                Err(error) => lambda_error = lambda_error.or(Some(error)),
            }
        }
    }
    match choose(&candidates, &actuals) {
        Some(chosen) => Ok((*chosen.overload, chosen.bind(actuals)?)),
        None => Err(lambda_error.unwrap_or_else(|| mismatch(name, &actuals))),
    }
}

/// Among equals, as when an argument is a bare NULL, one without type variables wins, and then the first.
fn choose<'c>(candidates: &'c [Candidate], actuals: &[Actual]) -> Option<&'c Candidate> {
    let exact = candidates.iter().filter(|candidate| candidate.is_exact(actuals)).collect_vec();
    let pool = if exact.is_empty() { candidates.iter().collect() } else { exact };
    let is_beaten = |one: &Candidate| pool.iter().any(|other| other.also_fits(one) && !one.also_fits(other));
    let rank = |one: &Candidate| (is_beaten(one), !one.coerces_only_nulls(actuals), one.fit.variables.has_types());
    pool.iter().min_by_key(|candidate| rank(candidate)).copied()
}

fn mismatch(name: &str, actuals: &[Actual]) -> Error {
    let expected = lookup::overloads(name)
        .flat_map(|(_, overload)| overload.signature_texts())
        .map(|text| format!("{name}{}", lookup::split_signature(text).0))
        .join(", ");
    if expected.is_empty() {
        return lookup::unknown_function(name);
    }
    let given = actuals.iter().format_with(", ", |actual, write| match actual {
        Actual::Value(value) => write(&value.ty),
        Actual::Lambda(_) => write(&"<function>"),
    });
    error!(FunctionNotFound, "Unexpected parameters ({given}) for function {name}. Expected: {expected}")
}

enum Actual<'a> {
    Value(Typed),
    Lambda(LambdaBodies<'a>),
}

impl<'a> From<Argument<'a>> for Actual<'a> {
    fn from(argument: Argument<'a>) -> Self {
        match argument {
            Argument::Value(value) => Self::Value(value),
            Argument::Lambda(source) => Self::Lambda(LambdaBodies { source, latest: RefCell::new(None) }),
        }
    }
}

/// Remembers the last analysis of a lambda, or nested ones would be analyzed exponentially often.
struct LambdaBodies<'a> {
    source: &'a dyn LambdaSource,
    latest: RefCell<Option<(Vec<Type>, BoundLambda)>>,
}

impl LambdaBodies<'_> {
    fn bind(&self, parameters: &[Type]) -> Result<BoundLambda> {
        let (expected, given) = (parameters.len(), self.source.arity());
        if expected != given {
            bail!(InvalidParameterUsage, "Expected a lambda that takes {expected} argument(s) but got {given}");
        }
        let bound = match self.latest.take() {
            Some((types, bound)) if types == parameters => bound,
            _ => self.source.bind(parameters)?,
        };
        self.latest.replace(Some((parameters.to_vec(), bound.clone())));
        Ok(bound)
    }
}

/// How a call's arguments meet a signature.
struct Fit {
    variables: Variables,
    /// What each value, or each lambda's body, is coerced to.
    types: Vec<Type>,
}

impl Fit {
    fn of(signature: &Signature, actuals: &[Actual]) -> Result<Option<Self>> {
        let Some(patterns) = signature.parameters_for(actuals.len()) else { return Ok(None) };
        let mut variables = Variables::default();
        let mut given = vec![Type::Unknown; actuals.len()];
        let mut lambdas = Vec::new();
        for (index, (pattern, actual)) in patterns.iter().zip(actuals).enumerate() {
            match (pattern, actual) {
                (Pattern::Lambda(parameters, _), Actual::Lambda(bodies)) => lambdas.push((index, parameters, bodies)),
                (Pattern::Lambda(..), _) | (_, Actual::Lambda(_)) => return Ok(None),
                (_, Actual::Value(value)) => given[index] = value.ty.clone(),
            }
        }
        let Some(mut types) = variables.solve(&patterns, &given) else { return Ok(None) };
        for _ in 0..MAX_LAMBDA_ROUNDS {
            let before = variables.clone();
            for (index, parameters, bodies) in &lambdas {
                let Some(parameters) = variables.substitute_all(parameters) else { return Ok(None) };
                given[*index] = bodies.bind(&parameters)?.body.ty;
                let Some(widened) = variables.solve(&patterns, &given) else { return Ok(None) };
                types = widened;
            }
            if variables == before {
                return Ok(Some(Self { variables, types }));
            }
        }
        Ok(None)
    }
}

struct Candidate {
    name: &'static str,
    overload: &'static Overload,
    signature: Signature,
    fit: Fit,
}

impl Candidate {
    fn is_exact(&self, actuals: &[Actual]) -> bool {
        actuals.iter().zip(&self.fit.types).all(|(actual, formal)| match actual {
            Actual::Value(Typed { ty: Type::Varchar(_), .. }) => matches!(formal, Type::Varchar(_)),
            Actual::Value(value) => value.ty == *formal,
            Actual::Lambda(_) => true,
        })
    }

    /// Here dropping a varchar's length counts, which is why `'a' || NULL` is an array in Athena.
    fn coerces_only_nulls(&self, actuals: &[Actual]) -> bool {
        actuals.iter().zip(&self.fit.types).all(|(actual, formal)| match actual {
            Actual::Value(value) => value.ty == *formal || value.ty == Type::Unknown,
            Actual::Lambda(_) => true,
        })
    }

    /// Whether whatever this takes could be passed on to `other`, which makes this at least as specific.
    fn also_fits(&self, other: &Self) -> bool {
        let patterns = other.signature.parameters_for(self.fit.types.len());
        patterns.is_some_and(|patterns| Variables::default().solve(&patterns, &self.fit.types).is_some())
    }

    fn bind(&self, actuals: Vec<Actual>) -> Result<Binding> {
        let unsolved = || error!(GenericInternalError, "A signature of {} has an unbound variable", self.name);
        let Fit { variables, types } = &self.fit;
        let patterns = self.signature.parameters_for(actuals.len()).ok_or_else(unsolved)?;
        let (mut arguments, mut lambda_parameters) = (Vec::new(), Vec::new());
        for ((actual, pattern), ty) in actuals.into_iter().zip(patterns).zip(types) {
            match (actual, pattern) {
                (Actual::Value(value), _) => {
                    arguments.push(coerce(value, ty)?);
                    lambda_parameters.push(None);
                }
                (Actual::Lambda(bodies), Pattern::Lambda(parameters, _)) => {
                    let parameters = variables.substitute_all(parameters).ok_or_else(unsolved)?;
                    let lambda = bodies.bind(&parameters)?;
                    let body = coerce(lambda.body, ty)?;
                    arguments.push(Typed::new(Expr::Lambda(Lambda::new(lambda.parameters, body.expr)), body.ty));
                    lambda_parameters.push(Some(parameters));
                }
                (Actual::Lambda(_), _) => return Err(unsolved()),
            }
        }
        let return_type = match self.overload.return_type {
            Some(compute) => compute(&arguments)?,
            None => variables.substitute(&self.signature.result).ok_or_else(unsolved)?,
        };
        let position = lookup::overloads(self.name).position(|(_, overload)| std::ptr::eq(overload, self.overload));
        let mut binding = Binding::new(self.name, position.ok_or_else(unsolved)?, arguments, return_type);
        binding.identity.lambda_parameters = lambda_parameters;
        Ok(binding)
    }
}
