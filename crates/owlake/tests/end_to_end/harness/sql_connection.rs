//! Feeds an `.slt` file's statements to one `owlake sql` through a pipe, which spares a process for each.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout};

use owlake_base::Dialect;
use serde_json::Value;
use sqllogictest::{DB, DBOutput, DefaultColumnType};

use super::owlake::rows_of;
use super::{Owlake, sample_lake};

/// Stands for the scratch folder, in statements and in results.
const SCRATCH: &str = "${SCRATCH}";
const NOW: &str = "2026-01-31T14:05:00Z";
/// Statistics are sent to standard output, where they mark the end of each result. No value can contain this,
/// since a value's quotes are escaped.
const STATISTICS_START: &str = "{\"query_id\":";

type Output = DBOutput<DefaultColumnType>;

pub struct SqlConnection {
    process: Option<Process>,
    // A failure ends the process, so its successor runs the statements that shaped the session again.
    last_use: Option<String>,
    preparations: Vec<String>,
    owlake: Owlake,
    dialect: Dialect,
}

struct Process {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl SqlConnection {
    pub fn new(owlake: Owlake, dialect: Dialect) -> Self {
        for (path, content) in sample_lake() {
            owlake.write(&format!("lake/{path}"), content);
        }
        Self { process: None, last_use: None, preparations: Vec::new(), owlake: owlake.in_dialect(dialect), dialect }
    }

    fn start(&self) -> Process {
        let mut command = self.owlake.command(&["sql", "--format", "athena", "--stats", "/dev/stdout", "--now", NOW]);
        let mut child = command.stderr(File::create(self.owlake.path("stderr")).unwrap()).spawn().unwrap();
        let mut process = Process { stdout: BufReader::new(child.stdout.take().unwrap()), child };
        for statement in self.last_use.iter().chain(&self.preparations) {
            self.exchange(&mut process, statement).expect("the session should be restorable");
        }
        process
    }

    fn exchange(&self, process: &mut Process, statement: &str) -> io::Result<Output> {
        let input = format!("{}\n;\n", statement.replace(SCRATCH, self.owlake.folder()));
        process.child.stdin.as_ref().unwrap().write_all(input.as_bytes()).unwrap();
        if !owlake_syntax::is_complete(&input, self.dialect) {
            // Only the end of input can close an open quote or comment.
            process.child.stdin = None;
        }

        let mut output = String::new();
        let statistics_start = loop {
            let line_start = output.len();
            if process.stdout.read_line(&mut output).unwrap() == 0 {
                let stderr = fs::read_to_string(self.owlake.path("stderr")).unwrap();
                let last_lines: Vec<_> = stderr.lines().rev().take(5).collect();
                panic!("owlake ended ({}) during\n{statement}\n{last_lines:#?}", process.child.wait().unwrap());
            }
            output.replace_range(line_start.., &output[line_start..].replace(self.owlake.folder(), SCRATCH));
            if let Some(offset) = output[line_start..].find(STATISTICS_START) {
                break line_start + offset;
            }
        };

        let (result, statistics) = output.split_at(statistics_start);
        if let Some(error) = serde_json::from_str::<Value>(statistics).unwrap()["error"].as_str() {
            return Err(io::Error::other(error));
        }
        if result.is_empty() {
            return Ok(DBOutput::StatementComplete(0));
        }
        let result: Value = serde_json::from_str(result).unwrap();
        let width = result["ResultSet"]["ResultSetMetadata"]["ColumnInfo"].as_array().unwrap().len();
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Text; width], rows: rows_of(&result) })
    }
}

impl DB for SqlConnection {
    type Error = io::Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> io::Result<Output> {
        let mut output = DBOutput::StatementComplete(0);
        for statement in owlake_syntax::split_statements(sql, self.dialect) {
            let mut process = self.process.take().unwrap_or_else(|| self.start());
            output = self.exchange(&mut process, statement.text)?;
            self.process = Some(process);
            match statement.text.split_whitespace().next().unwrap_or_default().to_lowercase().as_str() {
                "use" => self.last_use = Some(statement.text.to_owned()),
                "prepare" | "deallocate" => self.preparations.push(statement.text.to_owned()),
                _ => {}
            }
        }
        Ok(output)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes the input, which ends the process.
        self.child.wait().unwrap();
    }
}
