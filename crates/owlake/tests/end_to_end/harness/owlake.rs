//! Runs the binary with a home of its own, and an environment that leads nowhere but loopback.

use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use owlake_base::Dialect;
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::S3Server;

/// Nothing listens here, so a test without a server can't reach S3 by mistake.
const NO_ENDPOINT: &str = "http://127.0.0.1:1";

pub struct Owlake {
    scratch: TempDir,
    variables: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended the process.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Owlake {
    pub fn has_workers(&self) -> bool {
        self.variables.iter().any(|(name, _)| name == "OWLAKE_WORKERS")
    }

    pub fn new() -> Self {
        let owlake = Self { scratch: TempDir::new().unwrap(), variables: Vec::new() };
        let (folder, home) = (owlake.folder().to_owned(), owlake.path("home"));
        owlake
            .with_env("HOME", &folder)
            .with_env("TMPDIR", &folder)
            .with_env("OWLAKE_HOME", &home)
            .with_env("OWLAKE_PG_LISTEN", "127.0.0.1:0")
            .with_env("AWS_ENDPOINT_URL", NO_ENDPOINT)
            .with_env("AWS_REGION", "us-east-1")
            .with_env("AWS_ACCESS_KEY_ID", S3Server::ACCESS_KEY)
            .with_env("AWS_SECRET_ACCESS_KEY", S3Server::SECRET_KEY)
            .with_env("AWS_EC2_METADATA_DISABLED", "true")
    }

    pub fn with_s3(self, server: &S3Server) -> Self {
        self.with_env("AWS_ENDPOINT_URL", server.endpoint())
    }

    /// For tests that count what each of several queries reads.
    pub fn without_cache(self) -> Self {
        self.with_env("OWLAKE_NO_CACHE", "1")
    }

    pub fn in_dialect(self, dialect: Dialect) -> Self {
        self.with_env("OWLAKE_DIALECT", &dialect.to_string())
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    /// The scratch folder, which is also the process's working directory.
    pub fn folder(&self) -> &str {
        self.scratch.path().to_str().unwrap()
    }

    pub fn path(&self, relative: &str) -> String {
        format!("{}/{relative}", self.folder())
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        write_with_folders(self.path(relative).as_ref(), content.as_ref());
    }

    /// Runs statements that must succeed, and gives their rows in the form of an `.slt` file.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        let finished = self.run_with_input(&["sql", "--format", "athena"], sql).succeeded();
        let results = serde_json::Deserializer::from_str(&finished.stdout).into_iter();
        results.flat_map(|result| rows_of(&result.unwrap())).map(|row| row.join(" ")).collect()
    }

    /// Runs statements that must fail, and gives standard error from the error's name onward.
    #[track_caller]
    pub fn error(&self, sql: &str) -> String {
        let finished = self.run_with_input(&["sql"], sql);
        assert_eq!(finished.status, Some(1), "{finished:#?}");
        let names_an_error = |line: &str| line.split_once(": ").is_some_and(|(name, _)| is_error_name(name));
        finished.stderr.lines().skip_while(|line| !names_an_error(line)).collect::<Vec<_>>().join("\n")
    }

    /// Runs statements that must succeed, and gives what `--stats` says of the last.
    #[track_caller]
    pub fn stats(&self, sql: &str) -> Value {
        let file = NamedTempFile::new_in(&self.scratch).unwrap();
        self.run_with_input(&["sql", "--stats", file.path().to_str().unwrap()], sql).succeeded();
        serde_json::from_str(fs::read_to_string(file).unwrap().lines().last().unwrap()).unwrap()
    }

    pub fn run(&self, arguments: &[&str]) -> Finished {
        self.run_with_input(arguments, "")
    }

    pub fn run_with_input(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Finished {
        let mut child = self.command(arguments).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        std::thread::scope(|scope| {
            // The process may rightly end before it has read everything.
            scope.spawn(move || stdin.write_all(input).ok());
            Finished::wait_for(child)
        })
    }

    /// The command with all three streams piped.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let binary = env::var("OWLAKE_TEST_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_owlake").to_owned());
        let mut command = Command::new(binary);
        command.args(arguments).current_dir(&self.scratch).env_clear().envs(self.variables.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}

impl Finished {
    pub fn wait_for(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self
    }
}

/// The rows below the header of a result in the `athena` format, with NULL and the empty string made visible.
pub(super) fn rows_of(result: &Value) -> Vec<Vec<String>> {
    let cell = |cell: &Value| match cell["VarCharValue"].as_str() {
        None => "NULL".to_owned(),
        Some("") => "(empty)".to_owned(),
        Some(text) => text.replace('\n', "\\n"),
    };
    let rows = result["ResultSet"]["Rows"].as_array().unwrap();
    rows[1..].iter().map(|row| row["Data"].as_array().unwrap().iter().map(cell).collect()).collect()
}

pub(super) fn write_with_folders(path: &Path, content: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn is_error_name(word: &str) -> bool {
    word.contains('_') && word.chars().all(|letter| letter == '_' || letter.is_ascii_uppercase())
}
