//! Reads statements from a file or a pipe, and runs them as they arrive.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use bytesize::ByteSize;
use owlake_base::{Dialect, error};

use super::Failure;
use super::runner::Runner;

const READ_BYTES: usize = 1 << 20;
/// How much is held while waiting for a line that ends a statement.
const MAX_PENDING: ByteSize = ByteSize::mib(64);

/// Whole lines of the user's input.
#[derive(Debug, Clone, Copy)]
pub struct Script<'a> {
    pub text: &'a str,
    /// How many lines of the input came before.
    pub lines_before: u32,
}

impl<'a> Script<'a> {
    pub fn whole(text: &'a str) -> Self {
        Self { text, lines_before: 0 }
    }
}

pub fn run_file(path: &Path, runner: &mut Runner) -> Result<(), Failure> {
    let name = format!("'{}'", path.display());
    run_stream(File::open(path).map_err(|cause| unreadable(&name, &cause))?, &name, runner)
}

pub fn run_stream(source: impl Read, name: &str, runner: &mut Runner) -> Result<(), Failure> {
    let mut reader = BufReader::with_capacity(READ_BYTES, source);
    let mut lines_before = 0_u32;
    loop {
        let text = read_statements(&mut reader, runner.session.dialect()).map_err(|cause| unreadable(name, &cause))?;
        if text.is_empty() {
            return Ok(());
        }
        if text.len() as u64 > MAX_PENDING.as_u64() {
            return Err(error!(QueryTextTooLarge, "No statement ends within {MAX_PENDING} of {name}").into());
        }
        runner.run_script(Script { text: &text, lines_before })?;
        lines_before = lines_before.saturating_add(text.lines().count() as u32);
    }
}

/// Reads up to a line that ends a statement, the end of the input, or just past the limit.
fn read_statements(reader: &mut BufReader<impl Read>, dialect: Dialect) -> io::Result<String> {
    let mut text = String::new();
    let mut is_worth_checking = false;
    let mut checked_bytes = 0;
    loop {
        let (line_start, room) = (text.len(), MAX_PENDING.as_u64() + 1 - text.len() as u64);
        if reader.take(room).read_line(&mut text)? == 0 {
            return Ok(text);
        }
        is_worth_checking |= text[line_start..].contains(';');
        // A check reads all of the text, so it waits until we would block, or the text has doubled.
        if is_worth_checking && (reader.buffer().is_empty() || text.len() > 2 * checked_bytes) {
            if owlake_syntax::is_complete(&text, dialect) {
                return Ok(text);
            }
            (is_worth_checking, checked_bytes) = (false, text.len());
        }
    }
}

fn unreadable(name: &str, cause: &io::Error) -> Failure {
    Failure::Usage(format!("cannot read {name}: {cause}"))
}
