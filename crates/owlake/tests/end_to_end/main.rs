//! Tests that drive the built `owlake` as a user would. They share one binary, since each one costs a link.

// Lints treat everything under `cfg(test)` as test code, where a panic is the way to fail.
#![cfg(test)]

mod advice;
mod cache;
mod catalog;
mod command_line;
mod containers;
mod cost;
mod demo;
mod fast_paths;
mod governor;
mod harness;
mod incremental;
mod inference;
mod line_formats;
mod listing;
mod memory;
mod optimizer;
mod output_formats;
mod projection;
mod redshift;
mod reports;
mod scan;
mod server;
mod sql_files;
mod sql_limits;
mod subfields;
mod workers;
mod writes;
