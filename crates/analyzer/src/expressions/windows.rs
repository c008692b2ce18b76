//! OVER clauses, and named windows.

use datafusion_expr::expr::{NullTreatment, Sort};
use itertools::Itertools;
use owlake_base::{Result, Type, bail, error};
use owlake_functions::{self as functions, FunctionKind, Typed};
use owlake_syntax::ast::{self, Expr as Sql, Ident, NamedWindowDefinition, NamedWindowExpr, OrderByExpr, OrderBySort};

use super::calls::Call;
use super::frames::{Frame, Keys};
use super::{Enclosing, Expressions, place};
use crate::analyzer::Analyzer;
use crate::plan::over;
use crate::scope::same_name;

/// A window with what it inherits from named ones filled in.
#[derive(Default)]
struct Window<'a> {
    partition_by: &'a [Sql],
    order_by: &'a [OrderByExpr],
    frame: Option<&'a ast::WindowFrame>,
}

impl Analyzer<'_> {
    /// Unless the key says otherwise, Athena sorts NULLs last in both directions, and Redshift as the greatest values.
    pub fn sort_key(&self, value: &Typed, written: &OrderByExpr) -> Result<Sort> {
        if !(value.ty.is_orderable() || self.is_redshift() && value.ty == Type::Json) {
            return Err(error!(TypeMismatch, "Cannot sort by a value of type {}", value.ty).at(place(&written.expr)));
        }
        let ascending = !matches!(written.options.sort, Some(OrderBySort::Desc));
        Ok(Sort::new(
            functions::comparison_key(value)?,
            ascending,
            written.options.nulls_first.unwrap_or(self.is_redshift() && !ascending),
        ))
    }
}

impl Expressions<'_> {
    pub(crate) fn window_function(
        &self,
        call: &Call,
        window: &ast::WindowType,
        nulls: Option<ast::NullTreatment>,
    ) -> Result<Typed> {
        let named = match (self.windows, self.enclosing) {
            (_, Some(Enclosing::Window | Enclosing::Aggregate)) => {
                bail!(
                    NestedWindow,
                    "Cannot nest window function {} in an aggregate or another window function",
                    call.name
                )
            }
            (Some(named), None) => named,
            _ => return Err(self.misplaced("a window function")),
        };
        let mut window = match window {
            ast::WindowType::NamedWindow(name) => named_window(name, named)?,
            ast::WindowType::WindowSpec(specification) => refine(specification, named)?,
        };
        // Redshift's listagg takes its order from WITHIN GROUP, and the whole partition as its frame.
        let whole = ast::WindowFrame {
            units: ast::WindowFrameUnits::Rows,
            start_bound: ast::WindowFrameBound::Preceding(None),
            end_bound: Some(ast::WindowFrameBound::Following(None)),
        };
        if self.analyzer.is_redshift() && call.name == "listagg" && window.order_by.is_empty() && !call.distinct {
            (window.order_by, window.frame) = (call.order_by, Some(&whole));
        } else {
            check_call(call, &window)?;
        }
        let kind = functions::function_kind(&call.name);
        let uses_frame = kind == Some(FunctionKind::Aggregate) || call.name.ends_with("_value");
        let inside = Expressions { enclosing: Some(Enclosing::Window), ..self.clone() };
        let bound =
            inside.with_arguments(call, |arguments| functions::bind_window(&call.name, arguments, call.distinct))?;
        let ty = bound.ty.clone();
        let mut keys = inside.keys(&window)?;
        let frame = window.frame.map(|frame| inside.frame(frame, &mut keys)).transpose()?;
        let mut function = match frame.filter(|_| uses_frame) {
            Some(Frame::Varying(frame)) => over(bound.within(frame), keys.partition_by, keys.order_by),
            Some(Frame::Fixed(frame)) => {
                let mut function = over(bound, keys.partition_by, keys.order_by);
                function.params.window_frame = frame;
                function
            }
            None => over(bound, keys.partition_by, keys.order_by),
        };
        function.params.null_treatment =
            (nulls == Some(ast::NullTreatment::IgnoreNulls)).then_some(NullTreatment::IgnoreNulls);
        Ok(self.steps.window(self.analyzer, &call.name, Typed::new(function.into(), ty)))
    }

    fn keys(&self, window: &Window) -> Result<Keys> {
        let partition_by = window.partition_by.iter().map(|key| match self.analyze(key)? {
            value if value.ty.is_comparable() => self.analyzer.comparison_key(&value),
            value => bail!(TypeMismatch, "Cannot partition by a value of type {}", value.ty),
        });
        let values = self.analyze_all(window.order_by.iter().map(|key| &key.expr))?;
        let order_by = values
            .iter()
            .zip(window.order_by)
            .map(|(value, written)| self.analyzer.sort_key(value, written))
            .try_collect()?;
        Ok(Keys { partition_by: partition_by.try_collect()?, order_by, values })
    }
}

fn check_call(call: &Call, window: &Window) -> Result<()> {
    match call.name.as_str() {
        _ if call.distinct || call.filter.is_some() || !call.order_by.is_empty() => {
            bail!(NotSupported, "A window function takes no DISTINCT, FILTER or ORDER BY of its own")
        }
        name @ ("lead" | "lag") if window.order_by.is_empty() => bail!(MissingOrderBy, "{name} needs an ORDER BY"),
        name @ ("lead" | "lag") if window.frame.is_some() => bail!(InvalidWindowFrame, "{name} takes no window frame"),
        _ => Ok(()),
    }
}

fn named_window<'a>(name: &Ident, named: &'a [NamedWindowDefinition]) -> Result<Window<'a>> {
    let Some(index) = named.iter().position(|definition| same_name(&definition.0.value, &name.value)) else {
        bail!(InvalidWindowReference, "Window '{}' cannot be resolved", name.value);
    };
    match &named[index].1 {
        NamedWindowExpr::NamedWindow(other) => named_window(other, &named[..index]),
        NamedWindowExpr::WindowSpec(specification) => refine(specification, &named[..index]),
    }
}

fn refine<'a>(specification: &'a ast::WindowSpec, named: &'a [NamedWindowDefinition]) -> Result<Window<'a>> {
    let ast::WindowSpec { window_name, partition_by, order_by, window_frame } = specification;
    let Some(name) = window_name else { return Ok(Window { partition_by, order_by, frame: window_frame.as_ref() }) };
    match named_window(name, named)? {
        _ if !partition_by.is_empty() => {
            bail!(InvalidPartitionBy, "A window based on '{name}' cannot have PARTITION BY")
        }
        Window { order_by: [_, ..], .. } if !order_by.is_empty() => {
            bail!(InvalidOrderBy, "Window '{name}' already has an ORDER BY")
        }
        Window { frame: Some(_), .. } => {
            bail!(InvalidWindowReference, "Cannot base a window on '{name}', which has a frame")
        }
        base if order_by.is_empty() => Ok(Window { frame: window_frame.as_ref(), ..base }),
        base => Ok(Window { order_by, frame: window_frame.as_ref(), ..base }),
    }
}
