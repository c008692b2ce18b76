//! How a fragment's rows are to be cut into cells, as plain data that a worker can be sent.

use arrow::datatypes::SchemaRef;
use datafusion_common::Result;
use datafusion_expr::Expr;

use super::Fragment;
use super::trials::Trial;
use super::window::Window;
use crate::codec::wire_fields;
use crate::plan::Scan;

/// Its expressions name columns as the table does.
#[derive(Clone)]
pub struct Cuts {
    pub(super) window: Option<Window>,
    pub(super) trials: Option<Vec<Trial<Expr>>>,
    /// What the scan gives before the cell is added.
    pub(super) rows: SchemaRef,
}

/// Which of the machines that cut one scan's rows this is. They take turns at the cells' numbers.
#[derive(Debug, Clone, Copy)]
pub struct Lane {
    pub index: u32,
    pub count: u32,
}

impl Lane {
    pub const ONLY: Self = Self { index: 0, count: 1 };
}

wire_fields!(Cuts: window, trials, rows);
wire_fields!(Trial<Expr>: expr, must_be_tame);

impl Cuts {
    pub fn new(fragment: &Fragment, scan: &Scan, rows: SchemaRef) -> Result<Self> {
        let (mut window, mut trials) =
            (fragment.window.clone(), fragment.trials.clone().filter(|_| fragment.window.is_some()));
        let of_trials = trials.iter_mut().flatten().map(|trial| &mut trial.expr);
        for expr in window.iter_mut().map(|window| &mut window.time).chain(of_trials) {
            *expr = scan.in_table_terms(expr)?;
        }
        Ok(Self { window, trials, rows })
    }
}
