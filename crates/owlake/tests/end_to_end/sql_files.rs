//! Runs every sqllogictest file under `tests/slt`, each with a fresh home.
//!
//! `SLT=<part of a path>` picks files, and `SLT_UPDATE=1` rewrites their expected results. In a file, `${SCRATCH}`
//! is a folder with the sample lake under `lake/`, NULL reads `NULL`, and the empty string `(empty)`. Those under
//! `redshift/` are in that dialect.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, io, thread};

use owlake_base::Dialect;
use sqllogictest::{Record, Runner, default_column_validator, default_normalizer, default_validator, parse_file};

use crate::harness::{Owlake, SqlConnection, Worker};

#[test]
fn slt() {
    // A plan that saves state forgoes some of the rules that the optimizer's files show.
    run_all(|file| Owlake::new().with_env("OWLAKE_NO_CACHE", &file.starts_with("tests/slt/optimizer").to_string()));
}

#[test]
fn plans_give_the_same_rows_after_a_trip_through_the_codec() {
    run_all(|_| Owlake::new().with_env("OWLAKE_NO_CACHE", "true").with_env("OWLAKE_TEST_CODEC", "true"));
}

#[test]
fn workers_give_the_same_rows() {
    let (machine, scratch) = (Owlake::new(), env::temp_dir());
    let workers =
        [(); 2].map(|()| Worker::start(&machine, &["--threads", "2", "--allow-path", scratch.to_str().unwrap()]));
    run_all(|_| Owlake::new().with_workers(&workers).with_env("OWLAKE_NO_CACHE", "true"));
}

fn run_all(owlake: impl Fn(&Path) -> Owlake + Copy + Sync) {
    let wanted = env::var("SLT").unwrap_or_default();
    let mut files = files_under("tests/slt".as_ref());
    files.retain(|file| file.to_string_lossy().contains(&wanted));
    assert!(!files.is_empty(), "no .slt file has '{wanted}' in its path");

    let queue = Mutex::new(files);
    let take_files = || std::iter::from_fn(|| queue.lock().unwrap().pop());
    let failures: Vec<String> = thread::scope(|scope| {
        let workers: Vec<_> = (0..thread::available_parallelism().unwrap().get())
            .map(|_| scope.spawn(|| take_files().flat_map(|file| run(&file, owlake)).collect::<Vec<_>>()))
            .collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(failures.is_empty(), "{}\n{} records failed", failures.join("\n"), failures.len());
}

/// Gives a description of each record that failed.
fn run(file: &Path, owlake: impl Fn(&Path) -> Owlake) -> Vec<String> {
    let dialect = if file.starts_with("tests/slt/redshift") { Dialect::Redshift } else { Dialect::Athena };
    let mut runner = Runner::new(|| async { Ok::<_, io::Error>(SqlConnection::new(owlake(file), dialect)) });
    if env::var("SLT_UPDATE").is_ok_and(|value| value == "1") {
        let update =
            runner.update_test_file(file, " ", default_validator, default_normalizer, default_column_validator);
        return futures::executor::block_on(update).err().iter().map(ToString::to_string).collect();
    }
    // A plan for workers has stages, which the files don't show.
    let has_workers = owlake(file).has_workers();
    let applies = |record: &Record<_>| {
        !(has_workers && matches!(record, Record::Query { sql, .. } if sql.starts_with("EXPLAIN")))
    };
    match parse_file(file) {
        Ok(records) => records
            .into_iter()
            .filter(applies)
            .filter_map(|record| Some(runner.run(record).err()?.to_string()))
            .collect(),
        Err(error) => vec![error.to_string()],
    }
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| files_under(&entry.unwrap().path())).collect();
    }
    path.extension().filter(|extension| *extension == "slt").map(|_| path.to_owned()).into_iter().collect()
}
