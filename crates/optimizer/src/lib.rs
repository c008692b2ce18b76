//! Turns an analyzed query into an executable plan: estimates, join order, rewrites and EXPLAIN.
//! It knows nothing of SQL text or of the catalog. Internal to owlake, with no stable API.
//!
//! `plan` is the form that `rules` rewrite, guided by `estimate`. `physical` then builds it from DataFusion's
//! operators and a few `operators` of our own. `incremental` answers aggregates from what earlier runs saved, and
//! `stages` spreads a plan over workers. DataFusion's optimizer does not run: it has no join ordering, and
//! some of its rewrites assume that expressions never fail.

mod codec;
mod estimate;
mod explain;
mod incremental;
mod operators;
mod physical;
mod plan;
mod planner;
mod rules;
mod settings;
mod stages;

pub use codec::Codec;
pub use explain::{Outline, explain, outline};
pub use incremental::{Siblings, TOO_LARGE};
pub use planner::{Analyzed, Planner};
pub use settings::{Rule, Settings};
pub use stages::{Board, Crew, Fleet, Outpost, Reach, Uplink, scans_in};
