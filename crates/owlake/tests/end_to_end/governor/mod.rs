//! Caps on a statement, queues and their rules, and usage limits.

mod caps;
mod queues;
mod usage_limits;

use crate::harness::{Owlake, S3Server};

const SUM: &str = "SELECT sum(n) FROM t";

/// A table `t` of ten files of 1,000 bytes, which takes one LIST and ten GETs to read.
fn lake() -> (Owlake, S3Server) {
    let s3 = S3Server::start();
    (0..10).for_each(|number| s3.put(&format!("t/{number}"), "1\n".repeat(500)));
    let owlake = Owlake::new().with_s3(&s3).with_env("OWLAKE_CACHE_SIZE", "0").with_env("OWLAKE_STATE_SIZE", "0");
    owlake.rows("CREATE EXTERNAL TABLE t (n int) LOCATION 's3://lake/t/'");
    s3.take_requests();
    (owlake, s3)
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}
