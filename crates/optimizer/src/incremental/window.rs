//! Finds the bounds on a time among a scan's conditions, so that one state serves however they move.
//!
//! What counts as a time, and how finely it is divided, decides only how much is reused and never an answer.

use std::cmp::Reverse;

use arrow::datatypes::DataType;
use chrono::NaiveDate;
use datafusion_common::ScalarValue;
use datafusion_expr::{BinaryExpr, Expr, Operator, lit};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::span::{Point, Span};
use crate::codec::{Reader, Wire, Writer};
use crate::plan::Scan;
use crate::plan::expression::{cannot_fail, chain, columns_of};

const SECONDS_PER_DAY: i64 = 86_400;
/// Whole numbers in this range, the years 2001 to 2099, are taken for seconds since 1970.
const EPOCH_SECONDS: std::ops::Range<i64> = 1_000_000_000..4_100_000_000;
/// A slot of text is known by this many of its first bytes at most.
pub const MAX_PREFIX: usize = 15;

#[derive(Debug, Clone)]
pub struct Window {
    /// Any expression over the scan's columns.
    pub time: Expr,
    pub span: Span,
    pub grain: Grain,
    data_type: DataType,
    /// The conditions that it stands for.
    bounds: Vec<Expr>,
}

/// How rows are divided among a file's cells: by hours, or by days if the bounds fall on them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grain {
    Steps(i64),
    Prefix(usize),
}

/// A constant that looks like a time.
struct Moment {
    point: Point,
    /// Since 1970.
    day: i64,
    grain: Grain,
}

struct Bound<'a> {
    condition: &'a Expr,
    time: &'a Expr,
    operator: Operator,
    moment: Moment,
    data_type: DataType,
}

impl Window {
    /// One for each time that the scan's conditions bound. The one with the latest bound is likeliest to move, and is
    /// first.
    pub fn all_in(scan: &Scan) -> Vec<Self> {
        let bounds = scan.filters.iter().filter(|condition| scan.reads_data(condition)).filter_map(Bound::of);
        let bounds = bounds.sorted_by_key(|bound| Reverse(bound.moment.day)).collect_vec();
        let window = |first: &Bound| Self::of(first, bounds.iter().filter(|bound| bound.time == first.time));
        bounds.iter().unique_by(|bound| bound.time).map(window).collect()
    }

    fn of<'a>(first: &Bound, bounds: impl Iterator<Item = &'a Bound<'a>>) -> Self {
        let (time, data_type) = (first.time.clone(), first.data_type.clone());
        let mut window = Self { time, span: Span::ALL, grain: first.moment.grain, data_type, bounds: Vec::new() };
        for Bound { condition, operator, moment, .. } in bounds {
            let (at, after) = (&moment.point, &moment.point.clone().next());
            let (start, end) = match operator {
                Operator::GtEq => (at, &Point::Last),
                Operator::Gt => (after, &Point::Last),
                Operator::Lt => (&Point::First, at),
                Operator::LtEq => (&Point::First, after),
                _ => (at, after),
            };
            window.span.start_no_earlier_than(start);
            window.span.end_no_later_than(end);
            window.grain = window.grain.finer(moment.grain);
            window.bounds.push((*condition).clone());
        }
        window
    }

    pub fn stands_for(&self, condition: &Expr) -> bool {
        self.bounds.contains(condition)
    }

    /// The scan's other conditions: those that it applies before the window, and those that must come after it because
    /// either could fail on rows that the other drops.
    pub fn divide(&self, scan: &Scan) -> (Vec<Expr>, Vec<Expr>) {
        let first = scan.filters.iter().position(|condition| self.stands_for(condition)).unwrap_or_default();
        let (mut before, mut after) = (scan.filters[..first].to_vec(), Vec::new());
        for condition in scan.filters[first..].iter().filter(|condition| !self.stands_for(condition)) {
            let may_go_first = after.is_empty() && cannot_fail(&self.time) && cannot_fail(condition);
            if may_go_first || !scan.reads_data(condition) { &mut before } else { &mut after }.push(condition.clone());
        }
        (before, after)
    }

    /// Makes the scan give the columns that the window and the conditions after it read.
    pub fn project(&self, scan: &mut Scan) {
        let columns = self.divide(scan).1.iter().chain([&self.time]).flat_map(columns_of).collect_vec();
        scan.projection.extend(columns.iter().filter_map(|column| scan.columns.binary_search(column).ok()));
        scan.projection.sort_unstable();
        scan.projection.dedup();
    }

    /// That `time` lies in one of `spans`, or `None` if it cannot be said. `time` is the window's in other terms.
    pub fn condition(&self, time: &Expr, spans: &[Span]) -> Option<Expr> {
        let within = |span: &Span| {
            let start = self.constant(&span.start).map(|start| time.clone().gt_eq(start));
            let end = self.constant(&span.end).map(|end| time.clone().lt(end));
            chain(start.into_iter().chain(end), Operator::And)
        };
        chain(spans.iter().map(within).collect::<Option<Vec<_>>>()?, Operator::Or)
    }

    fn constant(&self, point: &Point) -> Option<Expr> {
        let value = match point {
            Point::Number(number) => ScalarValue::from(i64::try_from(*number).ok()?),
            Point::Text(text) => ScalarValue::from(text.as_str()),
            Point::First | Point::Last => return None,
        };
        value.cast_to(&self.data_type).ok().map(lit)
    }
}

/// For a worker, which has no use for the bounds.
impl Wire for Window {
    fn write(&self, to: &mut Writer) -> datafusion_common::Result<()> {
        to.put(&(self.time.clone(), ScalarValue::try_new_null(&self.data_type)?))?;
        to.plain(&(&self.span, self.grain))
    }

    fn read(from: &mut Reader) -> datafusion_common::Result<Self> {
        let ((time, null), (span, grain)) = (from.get::<(Expr, ScalarValue)>()?, from.plain()?);
        Ok(Self { time, span, grain, data_type: null.data_type(), bounds: Vec::new() })
    }
}

impl Grain {
    fn finer(self, other: Self) -> Self {
        match (self, other) {
            (Self::Steps(own), Self::Steps(other)) => Self::Steps(own.min(other)),
            (Self::Prefix(own), Self::Prefix(other)) => Self::Prefix(own.max(other)),
            _ => self,
        }
    }
}

impl<'a> Bound<'a> {
    fn of(condition: &'a Expr) -> Option<Self> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
        let (time, operator, value) = match (left.as_literal(), right.as_literal()) {
            (None, Some(value)) => (left, *op, value),
            (Some(value), None) => (right, op.swap()?, value),
            _ => return None,
        };
        let is_range = matches!(operator, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq);
        // Equality with a number is more likely to look up an id.
        let is_one_day = operator == Operator::Eq && matches!(value, ScalarValue::Date32(_) | ScalarValue::Utf8View(_));
        let moment = Moment::of(value).filter(|_| is_range || is_one_day)?;
        Some(Self { condition, time, operator, moment, data_type: value.data_type() })
    }
}

impl Moment {
    fn of(value: &ScalarValue) -> Option<Self> {
        match *value {
            ScalarValue::Date32(Some(day)) => Some(Self::counted(day.into(), 1)),
            ScalarValue::TimestampMicrosecond(Some(steps), _) => {
                Some(Self::counted(steps, SECONDS_PER_DAY * 1_000_000))
            }
            ScalarValue::TimestampNanosecond(Some(steps), _) => {
                Some(Self::counted(steps, SECONDS_PER_DAY * 1_000_000_000))
            }
            ScalarValue::Int32(Some(number)) => Self::of_number(number.into()),
            ScalarValue::Int64(Some(number)) => Self::of_number(number),
            ScalarValue::Utf8View(Some(ref text)) => Self::of_text(text),
            _ => None,
        }
    }

    fn counted(steps: i64, per_day: i64) -> Self {
        let grain = if steps % per_day == 0 { per_day } else { per_day / 24 };
        Self { point: Point::Number(steps.into()), day: steps.div_euclid(per_day), grain: Grain::Steps(grain) }
    }

    /// Seconds or a fraction of them since 1970, or a date written as `20260131`.
    fn of_number(number: i64) -> Option<Self> {
        let mut fractions = [1, 1_000, 1_000_000, 1_000_000_000].into_iter();
        match fractions.find(|per_second| EPOCH_SECONDS.contains(&(number / per_second))) {
            Some(per_second) => Some(Self::counted(number, SECONDS_PER_DAY * per_second)),
            None => {
                let day = Some(number.to_string()).filter(|digits| digits.len() == 8).and_then(|it| day_of(&it))?;
                Some(Self { point: Point::Number(number.into()), day, grain: Grain::Steps(1) })
            }
        }
    }

    /// Text that opens with a year, a month and a day, and perhaps an hour, whatever separates them.
    fn of_text(text: &str) -> Option<Self> {
        let digits = text.bytes().take(MAX_PREFIX).enumerate().filter(|(_, byte)| byte.is_ascii_digit()).collect_vec();
        let date: String = digits.get(..8)?.iter().map(|(_, digit)| char::from(*digit)).collect();
        let (last, _) = digits.get(9).or(digits.get(7))?;
        Some(Self { point: Point::Text(text.to_owned()), day: day_of(&date)?, grain: Grain::Prefix(last + 1) })
    }
}

fn day_of(digits: &str) -> Option<i64> {
    let date = NaiveDate::parse_from_str(digits, "%Y%m%d").ok().filter(|_| ("1900".."2200").contains(&digits))?;
    Some((date - NaiveDate::default()).num_days())
}
