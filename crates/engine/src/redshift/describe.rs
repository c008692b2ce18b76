//! What a statement would take and give, found without running it.

use owlake_base::{Column, Result, Type};
use owlake_syntax::ast::{Expr, Query};
use owlake_syntax::redshift::{Command, Insert, RowChange};
use owlake_syntax::{Statement as Parsed, parse};

use super::changes::with_defaults;
use super::insert::NewRows;
use super::names::Relation;
use crate::resolve::Bindings;
use crate::statement::Statement;

#[derive(Debug, Clone, Default)]
pub struct Description {
    /// None if the statement has no result.
    pub columns: Vec<Column>,
    /// For each of the first parameters, the type that it is used as, where that is plain.
    pub parameter_types: Vec<Option<Type>>,
    pub(crate) bindings: Bindings,
}

impl Statement {
    pub(crate) async fn describe(&self) -> Result<Description> {
        let (mut parsed, mut parameters) = (parse(&self.sql, self.context.dialect)?, self.parameter_values()?);
        if let Parsed::Execute { name, parameters: given } = parsed {
            (parsed, parameters) = (parse(&self.session.prepared(&name)?, self.context.dialect)?, given);
        }
        let statement = self.in_session(&parsed).await?;
        let (queries, columns) = match parsed {
            Parsed::Query(query) => return statement.examine(&query, &parameters).await,
            Parsed::Explain { query, .. } => (vec![query], vec![self.plan_column()]),
            Parsed::Redshift(command) => match statement.query_that_shows(&command).await? {
                Some(query) => return statement.examine(&query, &[]).await,
                None => (statement.queries_within(*command).await?, Vec::new()),
            },
            Parsed::Govern(command) if command.has_result() => {
                let rows = Self { is_describing: true, ..statement.clone() }.govern(command).await?;
                (Vec::new(), rows.map(|rows| rows.columns).unwrap_or_default())
            }
            _ => (Vec::new(), Vec::new()),
        };
        let mut parameter_types = Vec::new();
        for query in queries {
            let types = statement.examine(&query, &parameters).await?.parameter_types;
            parameter_types.resize(types.len().max(parameter_types.len()), None);
            parameter_types.iter_mut().zip(types).for_each(|(known, ty)| *known = known.take().or(ty));
        }
        Ok(Description { columns, parameter_types, ..Description::default() })
    }

    async fn queries_within(&self, command: Command) -> Result<Vec<Box<Query>>> {
        let (mut chosen, insert) = match command {
            Command::Insert(insert) => (None, Some(insert)),
            Command::ChangeRows(RowChange { table, chosen, assigned, insert, .. }) => {
                (Some((table, chosen, assigned)), insert)
            }
            _ => return Ok(Vec::new()),
        };
        let mut queries = Vec::new();
        if let Some((written, mut query, assigned)) = chosen.take()
            && let (_, Relation::Local(object)) = self.relation(&written).await?
            && let Some(table) = object.table()
        {
            with_defaults(&mut query, &assigned.unwrap_or_default(), table)?;
            queries.push(query);
        }
        if let Some(insert @ Insert { query: Some(_), .. }) = insert
            && let (_, Relation::Local(object)) = self.relation(&insert.table).await?
            && let Some(table) = object.table()
        {
            queries.push(NewRows::of(insert, table)?.query);
        }
        Ok(queries)
    }

    /// Analyzes a query that is not going to run.
    pub(crate) async fn examine(&self, query: &Query, parameters: &[Expr]) -> Result<Description> {
        let (analyzed, bindings) = Self { is_describing: true, ..self.clone() }.analyze_bound(query, parameters)?;
        Ok(Description { columns: analyzed.columns, parameter_types: analyzed.parameter_types, bindings })
    }
}
