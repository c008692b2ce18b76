//! The interactive shell.

mod completion;

use std::path::Path;

use owlake_base::{Dialect, Error, error};
use owlake_engine::{Engine, Session};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, CompletionType, Config, Context, Editor, Helper};

use super::input::Script;
use super::runner::Runner;
use super::{Failure, messages};
use crate::output::printable;

const HISTORY_FILE: &str = "shell_history";
const HISTORY_ENTRIES: usize = 5000;
const HELP: &str = "\
End a statement with ; to run it. Until then, Enter starts another line.

  Tab       completes keywords, functions, databases, tables and columns
  Up, Down  move through lines and history; Ctrl-R searches it
  Ctrl-C    cancels the running query, or drops what you have typed
  Ctrl-D    leaves, as do exit and quit

To look around: SHOW DATABASES;  USE name;  SHOW TABLES;  DESCRIBE name;  SHOW FUNCTIONS;";

/// What the text typed so far asks for.
#[derive(Debug, PartialEq)]
enum Entry {
    Unfinished,
    Blank,
    Help,
    Exit,
    Statements,
}

struct SqlHelper<'a> {
    engine: &'a Engine,
    session: Session,
}

pub(super) fn run(engine: &Engine, home: &Path, mut runner: Runner) -> Result<(), Failure> {
    runner.interrupts.never_exit();
    let helper = SqlHelper { engine, session: runner.session.clone() };
    let mut editor = open_editor(helper).map_err(terminal_error)?;
    let history = home.join(HISTORY_FILE);
    // There is none on first use.
    editor.load_history(&history).ok();
    messages::print(concat!("owlake ", env!("CARGO_PKG_VERSION"), ". End statements with ; and type help for more."));

    loop {
        let text = match editor.readline(&format!("{}> ", printable(&runner.session.database()))) {
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(cause) => return Err(terminal_error(cause).into()),
        };
        match classify(&text, runner.session.dialect()) {
            Entry::Blank => {}
            Entry::Help => messages::print(HELP),
            Entry::Exit => return Ok(()),
            Entry::Statements | Entry::Unfinished => {
                if let Err(cause) = editor.add_history_entry(text.trim()).and_then(|_| editor.append_history(&history))
                {
                    messages::print(&format!("Warning: cannot write '{}': {cause}", history.display()));
                }
                // The user has seen the error, and the shell goes on.
                runner.run_script(Script::whole(&text)).ok();
            }
        }
    }
}

fn open_editor(helper: SqlHelper) -> rustyline::Result<Editor<SqlHelper, FileHistory>> {
    let config = Config::builder()
        .max_history_size(HISTORY_ENTRIES)?
        .completion_type(CompletionType::List)
        // Keeps the prompt out of standard output, which may be redirected.
        .behavior(Behavior::PreferTerm)
        .build();
    let mut editor = Editor::with_config(config)?;
    editor.set_helper(Some(helper));
    Ok(editor)
}

fn classify(text: &str, dialect: Dialect) -> Entry {
    match text.trim().trim_end_matches(';').to_lowercase().as_str() {
        "" => Entry::Blank,
        "help" | "\\?" => Entry::Help,
        "exit" | "quit" | "\\q" => Entry::Exit,
        _ if owlake_syntax::is_complete(text, dialect) => Entry::Statements,
        _ => Entry::Unfinished,
    }
}

fn terminal_error(cause: ReadlineError) -> Error {
    error!(GenericUserError, "Cannot read from the terminal: {cause}")
}

impl Validator for SqlHelper<'_> {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(match classify(context.input(), self.session.dialect()) {
            Entry::Unfinished => ValidationResult::Incomplete,
            _ => ValidationResult::Valid(None),
        })
    }
}

impl Completer for SqlHelper<'_> {
    type Candidate = String;

    fn complete(&self, text: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let (engine, database) = (self.engine, self.session.database());
        Ok(engine.control_runtime().block_on(completion::complete(engine.catalog(), &database, text, cursor)))
    }
}

impl Hinter for SqlHelper<'_> {
    type Hint = String;
}

impl Highlighter for SqlHelper<'_> {}

impl Helper for SqlHelper<'_> {}

#[cfg(test)]
mod tests {
    use super::*;

    fn classify(text: &str) -> Entry {
        super::classify(text, Dialect::Athena)
    }

    #[test]
    fn a_statement_runs_once_a_semicolon_ends_it() {
        assert_eq!(classify("SELECT 1"), Entry::Unfinished);
        assert_eq!(classify("SELECT ';"), Entry::Unfinished);
        assert_eq!(classify("SELECT 1 -- ;"), Entry::Unfinished);
        assert_eq!(classify("SELECT 1; SELECT"), Entry::Unfinished);
        assert_eq!(classify("SELECT\n1; -- done"), Entry::Statements);
    }

    #[test]
    fn the_shells_own_words_need_no_semicolon() {
        assert_eq!([" ", "HELP", "quit;", "\\q"].map(classify), [Entry::Blank, Entry::Help, Entry::Exit, Entry::Exit]);
    }
}
