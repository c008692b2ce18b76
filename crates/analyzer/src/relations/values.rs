use itertools::Itertools;
use owlake_base::{Result, bail, error};
use owlake_functions::Typed;
use owlake_syntax::ast::{self, Expr as Sql};

use crate::analyzer::Analyzer;
use crate::expressions::{Expressions, Steps, place, row_fields, without_parentheses};
use crate::plan::{Operator, Plan};
use crate::scope::{Environment, Field, Relation};

impl Analyzer<'_> {
    pub(super) fn values(&self, values: &ast::Values, environment: &Environment) -> Result<Relation> {
        let mut rows: Vec<(Steps, Vec<Typed>)> = Vec::new();
        for written in values.rows.iter().flat_map(|row| &row.content) {
            let steps = Steps::default();
            let row = cells(written, &Expressions::new(self, environment.clone(), &steps, "VALUES"))?;
            if let Some((_, first)) = rows.first().filter(|(_, first)| first.len() != row.len()) {
                let message = format!("This row of VALUES has {} values, and the first has {}", row.len(), first.len());
                return Err(error!(TypeMismatch, "{message}").at(place(written)));
            }
            rows.push((steps, row));
        }
        let is_constant = |(steps, row): &(Steps, Vec<Typed>)| {
            steps.is_empty() && row.iter().all(|cell| !cell.expr.any_column_refs() && !cell.expr.is_volatile())
        };
        if rows.iter().all(is_constant) {
            let position = values.rows.first().and_then(|row| row.content.first()).and_then(place);
            return self
                .constant_rows(rows.into_iter().map(|(_, row)| row).collect())
                .map_err(|error| error.at(position));
        }
        let branches = rows.into_iter().map(|(steps, row)| {
            let fields =
                row.into_iter().map(|cell| Field::new(None, steps.column(self, environment, "value", cell))).collect();
            Ok(Relation { plan: steps.apply(self, Plan::single_row())?, fields })
        });
        self.union_all(branches.collect::<Result<_>>()?, "VALUES")
    }

    fn constant_rows(&self, rows: Vec<Vec<Typed>>) -> Result<Relation> {
        let Some(width) = rows.first().map(Vec::len) else { bail!(SyntaxError, "VALUES needs a row") };
        let mut cells = rows.into_iter().map(Vec::into_iter).collect_vec();
        let (mut columns, mut rows) = (Vec::new(), vec![Vec::new(); cells.len()]);
        for number in 1..=width {
            let column = cells.iter_mut().filter_map(Iterator::next).collect();
            let (ty, column) = self.unify(column, &format!("The values in column {number} of VALUES"))?;
            columns.push(self.variables.fresh("value", ty));
            rows.iter_mut().zip(column).for_each(|(row, cell)| row.push(cell.expr));
        }
        let fields = columns.iter().map(|column| Field::new(None, column.clone())).collect();
        Ok(Relation { plan: Plan::new(Operator::Values { columns, rows }, Vec::new()), fields })
    }
}

/// A row of VALUES is one expression: a row for several columns, and anything else for one.
fn cells(written: &Sql, expressions: &Expressions) -> Result<Vec<Typed>> {
    if let Sql::Tuple(cells) = without_parentheses(written)
        && !cells.is_empty()
    {
        return expressions.analyze_all(cells);
    }
    let value = expressions.analyze(written)?;
    Ok(match row_fields(&value)? {
        Some(fields) => fields.into_iter().map(|(_, cell)| cell).collect(),
        None => vec![value],
    })
}
