//! Window frames. DataFusion keeps those with constant offsets; the rest become a [`VaryingFrame`].

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;
use datafusion_expr::expr::Sort;
use datafusion_expr::{Expr, WindowFrame, WindowFrameBound, WindowFrameUnits, lit};
use itertools::Itertools;
use owlake_base::{Result, Type, bail, error};
use owlake_functions::{self as functions, Arithmetic, Comparison, Typed, VaryingFrame};
use owlake_syntax::ast::{self, WindowFrameUnits as Units};

use super::Expressions;
use crate::analyzer::Analyzer;
use crate::plan::over;

const MILLISECONDS_PER_DAY: i64 = 86_400_000;

pub(super) enum Frame {
    Fixed(WindowFrame),
    Varying(VaryingFrame),
}

/// A window's keys. `values` are what `order_by` sorts.
pub(super) struct Keys {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<Sort>,
    pub values: Vec<Typed>,
}

struct Edge {
    is_preceding: bool,
    extent: Extent,
}

enum Extent {
    CurrentRow,
    Offset(Typed),
    Unbounded,
}

impl Edge {
    fn offset(&self) -> Option<&Typed> {
        if let Extent::Offset(offset) = &self.extent { Some(offset) } else { None }
    }
}

impl Expressions<'_> {
    /// A RANGE with offsets may change the sort key to the type in which they are measured.
    pub(super) fn frame(&self, frame: &ast::WindowFrame, keys: &mut Keys) -> Result<Frame> {
        let mut edges = self.edges(frame)?;
        let has_offsets = edges.iter().any(|edge| edge.offset().is_some());
        match frame.units {
            Units::Range if keys.values.is_empty() && !has_offsets => return Ok(Frame::Fixed(WindowFrame::new(None))),
            Units::Range | Units::Groups if keys.values.is_empty() && has_offsets => {
                bail!(MissingOrderBy, "A {} frame with an offset needs an ORDER BY", frame.units)
            }
            Units::Groups if keys.values.is_empty() => return Ok(Frame::Fixed(WindowFrame::new(None))),
            Units::Range if has_offsets => measure(self.analyzer, keys, &mut edges)?,
            _ => count(&mut edges)?,
        }
        match fixed(frame.units, &edges, keys.values.first()) {
            Some(frame) => Ok(Frame::Fixed(frame)),
            None => self.varying(frame.units, edges, keys).map(Frame::Varying),
        }
    }

    fn edges(&self, frame: &ast::WindowFrame) -> Result<[Edge; 2]> {
        use ast::WindowFrameBound::{CurrentRow, Following, Preceding};
        let (start, end) = (&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&CurrentRow));
        if let (Following(None), _)
        | (_, Preceding(None))
        | (CurrentRow, Preceding(_))
        | (Following(_), Preceding(_) | CurrentRow) = (start, end)
        {
            bail!(InvalidWindowFrame, "A window frame cannot run from {start} to {end}");
        }
        let edge = |written: &ast::WindowFrameBound| -> Result<Edge> {
            let extent = match written {
                CurrentRow => Extent::CurrentRow,
                Preceding(Some(offset)) | Following(Some(offset)) => Extent::Offset(self.analyze(offset)?),
                Preceding(None) | Following(None) => Extent::Unbounded,
            };
            Ok(Edge { is_preceding: matches!(written, Preceding(_)), extent })
        };
        Ok([edge(start)?, edge(end)?])
    }

    /// GROUPS is a RANGE over the dense rank.
    fn varying(&self, units: Units, edges: [Edge; 2], keys: &Keys) -> Result<VaryingFrame> {
        let context = self.analyzer.context;
        let (origin, order) = match (units, keys.values.first(), keys.order_by.first()) {
            (Units::Range, Some(value), Some(sort)) => {
                (value.clone(), Some(SortOptions::new(!sort.asc, sort.nulls_first)))
            }
            (Units::Groups, ..) => {
                let rank = functions::bind_window("dense_rank", Vec::new(), false)?;
                let rank =
                    Typed::new(over(rank, keys.partition_by.clone(), keys.order_by.clone()).into(), Type::BigInt);
                (self.steps.window(self.analyzer, "group", rank), Some(SortOptions::default()))
            }
            _ => (Typed::new(lit(0_i64), Type::BigInt), None),
        };
        let mut places = vec![origin.clone()];
        for Edge { is_preceding, extent } in &edges {
            let is_lower = *is_preceding != order.is_some_and(|order| order.descending);
            let direction = if is_lower { Arithmetic::Subtract } else { Arithmetic::Add };
            places.push(match extent {
                Extent::Offset(offset) => functions::arithmetic(context, direction, origin.clone(), checked(offset)?)?,
                Extent::CurrentRow | Extent::Unbounded => origin.clone(),
            });
        }
        let (_, places) = self.analyzer.unify(places, "A window frame's edges")?;
        let places: Vec<Expr> = places.iter().map(functions::comparison_key).try_collect()?;
        let edges =
            [0, 1].map(|end| (!matches!(edges[end].extent, Extent::Unbounded)).then(|| places[end + 1].clone()));
        Ok(VaryingFrame { key: order.map(|order| (places[0].clone(), order)), edges })
    }
}

/// Makes bigints of the offsets of a ROWS or GROUPS frame.
fn count(edges: &mut [Edge; 2]) -> Result<()> {
    for edge in edges {
        if let Extent::Offset(offset) = &mut edge.extent {
            if !offset.ty.is_integer() && !matches!(offset.ty, Type::Decimal { scale: 0, .. }) {
                bail!(TypeMismatch, "A window frame's offset must be a whole number, not {}", offset.ty);
            }
            *offset = functions::cast(offset.clone(), &Type::BigInt)?;
        }
    }
    Ok(())
}

/// Checks the offsets of a RANGE frame against its sort key, and gives numbers one type.
fn measure(analyzer: &Analyzer, keys: &mut Keys, edges: &mut [Edge; 2]) -> Result<()> {
    let ([key], [sort]) = (&mut keys.values[..], &mut keys.order_by[..]) else {
        bail!(InvalidOrderBy, "A RANGE frame with an offset needs exactly one sort key");
    };
    let is_interval = |ty: &Type| matches!(ty, Type::IntervalYearToMonth | Type::IntervalDayToSecond);
    let is_time = matches!(key.ty, Type::Time(_) | Type::TimeWithZone(_));
    let is_temporal = is_time || is_interval(&key.ty) || is_moment(&key.ty);
    let fits =
        |offset: &&Typed| key.ty.is_numeric() && offset.ty.is_numeric() || is_temporal && is_interval(&offset.ty);
    if let Some(offset) = edges.iter().filter_map(Edge::offset).find(|offset| !fits(offset)) {
        bail!(TypeMismatch, "A RANGE frame over {} cannot have an offset of type {}", key.ty, offset.ty);
    }
    if key.ty.is_numeric() {
        let widest = Typed::null(if key.ty.is_integer() { Type::BigInt } else { key.ty.clone() })?;
        let values = edges.iter().filter_map(Edge::offset).cloned().chain([widest]).collect();
        let (ty, _) = analyzer.unify(values, "A RANGE frame's sort key and offsets")?;
        *key = functions::coerce(key.clone(), &ty)?;
        sort.expr = functions::comparison_key(key)?;
        for edge in edges {
            if let Extent::Offset(offset) = &mut edge.extent {
                *offset = functions::coerce(offset.clone(), &ty)?;
            }
        }
    }
    Ok(())
}

fn is_moment(ty: &Type) -> bool {
    matches!(ty, Type::Date | Type::Timestamp(_) | Type::TimestampWithZone(_))
}

/// DataFusion's frame, if it can keep this one.
fn fixed(units: Units, edges: &[Edge; 2], key: Option<&Typed>) -> Option<WindowFrame> {
    let amount = |offset: &Typed| {
        let amount = offset.as_constant()?;
        if *amount < ScalarValue::new_zero(&amount.data_type()).ok()? {
            return None;
        }
        match (units, key.map(|key| &key.ty), amount) {
            (Units::Rows | Units::Groups, ..) => amount.cast_to(&DataType::UInt64).ok(),
            (_, Some(Type::Date | Type::Timestamp(_)), &ScalarValue::Int32(Some(months))) => {
                Some(ScalarValue::new_interval_mdn(months, 0, 0))
            }
            (_, Some(Type::Date), ScalarValue::Int64(Some(milliseconds)))
                if milliseconds % MILLISECONDS_PER_DAY != 0 =>
            {
                None
            }
            (
                _,
                Some(Type::Date | Type::Timestamp(_) | Type::TimestampWithZone(_)),
                ScalarValue::Int64(Some(milliseconds)),
            ) => Some(ScalarValue::new_interval_mdn(
                0,
                (milliseconds / MILLISECONDS_PER_DAY).try_into().ok()?,
                milliseconds % MILLISECONDS_PER_DAY * 1_000_000,
            )),
            (_, Some(ty), _) => (*ty == offset.ty).then(|| amount.clone()),
            _ => None,
        }
    };
    let bound = |edge: &Edge| {
        let amount = match &edge.extent {
            Extent::CurrentRow => return Some(WindowFrameBound::CurrentRow),
            Extent::Offset(offset) => amount(offset)?,
            Extent::Unbounded => ScalarValue::UInt64(None),
        };
        Some(if edge.is_preceding { WindowFrameBound::Preceding(amount) } else { WindowFrameBound::Following(amount) })
    };
    let [start, end] = edges.each_ref().map(|edge| edge.offset().and_then(Typed::as_constant));
    if let (Some(start), Some(end)) = (start, end)
        && edges[0].is_preceding == edges[1].is_preceding
        && start.partial_cmp(end).is_none_or(|order| if edges[0].is_preceding { order.is_lt() } else { order.is_gt() })
    {
        return None;
    }
    let units = match units {
        Units::Rows => WindowFrameUnits::Rows,
        Units::Range => WindowFrameUnits::Range,
        Units::Groups => WindowFrameUnits::Groups,
    };
    Some(WindowFrame::new_bounds(units, bound(&edges[0])?, bound(&edges[1])?))
}

/// The offset, failing on any row where it is NULL or negative.
fn checked(offset: &Typed) -> Result<Typed> {
    let zero = Typed::constant(ScalarValue::new_zero(&offset.ty.arrow())?, offset.ty.clone());
    let is_invalid = offset.expr.clone().is_null().or(functions::compare(Comparison::Less, offset.clone(), zero)?.expr);
    let failure = error!(InvalidWindowFrame, "A window frame's offset must be neither NULL nor negative");
    Ok(functions::fail_if(is_invalid, &failure, offset.clone()))
}
