//! Resolves a query's names, gives every expression Trino's type, and builds its `LogicalPlan`.
//! It sees tables only through [`Resolver`], and knows nothing of files, costs or execution.
//! Internal to owlake, with no stable API.
//!
//! In the plans that it builds every column has a unique name (`price#12`), every cast is explicit and every
//! subquery has become a join.

mod analyzer;
mod expressions;
mod plan;
mod redshift;
mod relations;
mod scope;

use std::sync::Arc;

use datafusion_catalog::TableProvider;
use datafusion_expr::LogicalPlan;
use owlake_base::{Column, Dialect, Result, Type, bail};
use owlake_functions::{Context, Typed};
use owlake_syntax::ast;

use crate::analyzer::Analyzer;
use crate::scope::Environment;

pub use crate::redshift::resolve_type as resolve_redshift_type;

/// Where Redshift's system views are.
pub const SYSTEM_SCHEMA: &str = "pg_catalog";

pub struct AnalyzedQuery {
    pub plan: LogicalPlan,
    /// The plan's columns as the user knows them.
    pub columns: Vec<Column>,
    /// For each parameter, the type that it was converted to, if it had no value.
    pub parameter_types: Vec<Option<Type>>,
}

pub trait Resolver {
    /// Finds a table or view by its names in lower case.
    fn resolve(&self, database: &str, name: &str) -> Result<Source>;

    /// The same by Redshift's names, which start with a schema or go by the search path. `scope` is the `database` of
    /// the view that they stand in. Gives the schema too.
    fn resolve_in_schemas(&self, scope: &str, parts: &[String]) -> Result<(String, Source)>;

    /// Whether the query is not going to be run.
    fn is_describing(&self) -> bool;

    /// Infers the table of a file or folder that a query names in place of a table.
    fn resolve_location(&self, location: &str) -> Result<Source>;
}

#[derive(Clone)]
pub enum Source {
    /// `columns` are in the order of the provider's schema.
    Table { columns: Vec<SourceColumn>, provider: Arc<dyn TableProvider> },
    /// `columns` are those that the query had when the view was made, or none if it binds late. `database` is for
    /// its bare names.
    View { sql: String, dialect: Dialect, database: String, columns: Vec<Column> },
}

#[derive(Clone)]
pub struct SourceColumn {
    pub column: Column,
    /// Left out of `*`.
    pub hidden: bool,
    /// For a local table's column, the type that the provider has it in.
    pub stored_type: Option<Type>,
    /// Whether no value ends in a blank.
    pub is_trimmed: bool,
}

impl SourceColumn {
    pub fn new(column: Column, hidden: bool) -> Self {
        Self { column, hidden, stored_type: None, is_trimmed: false }
    }
}

pub fn parse_type(text: &str) -> Result<Type> {
    expressions::resolve_type(&owlake_syntax::parse_type(text)?)
}

/// Makes the result's named columns out of the query's.
pub type Shape<'a> = &'a (dyn Fn(Vec<(String, Typed)>) -> Result<Vec<(String, Typed)>> + Sync);

/// `parameters` are the values of the query's `?`s.
pub fn analyze(
    query: &ast::Query,
    parameters: &[ast::Expr],
    shape: Shape,
    resolver: &dyn Resolver,
    context: &Context,
) -> Result<AnalyzedQuery> {
    let analyzer = Analyzer::new(resolver, context, parameters);
    let relation = analyzer.query(query, &Environment::new(&context.database))?;
    let expected = analyzer.parameters_used.get();
    if expected != parameters.len() && !analyzer.is_redshift() {
        bail!(InvalidParameterUsage, "The statement takes {expected} parameters, but {} were given", parameters.len());
    }
    let unnamed = |index| if analyzer.is_redshift() { "?column?".to_owned() } else { format!("_col{index}") };
    let values = relation
        .fields
        .iter()
        .enumerate()
        .map(|(index, field)| (field.name.clone().unwrap_or_else(|| unnamed(index)), field.variable.typed()));
    let values = shape(values.collect())?;
    let columns = values.iter().map(|(name, value)| Column { name: name.clone(), ty: value.ty.clone() }).collect();
    let outputs = values.into_iter().map(|(name, value)| analyzer.variables.define(&name, value)).collect();
    let parameter_types =
        (1..=expected).map(|number| analyzer.parameter_types.borrow().get(&number).cloned()).collect();
    Ok(AnalyzedQuery { plan: relation.plan.lower(outputs)?, columns, parameter_types })
}
