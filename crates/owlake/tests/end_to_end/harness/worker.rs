//! A running `owlake worker`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command};

use itertools::Itertools;

use super::Owlake;

pub struct Worker {
    child: Child,
    pub url: String,
}

impl Worker {
    pub fn start(owlake: &Owlake, flags: &[&str]) -> Self {
        let mut child = owlake.command(&[&["worker", "--listen", "127.0.0.1:0"], flags].concat()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let url = lines.next().unwrap().unwrap().split_once("Listening on ").unwrap().1.to_owned();
        std::thread::spawn(move || lines.map_while(Result::ok).for_each(|line| eprintln!("worker: {line}")));
        Self { child, url }
    }

    pub fn signal(&self, signal: &str) {
        let command = format!("kill -{signal} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Owlake {
    /// Every query of external files goes to them.
    pub fn with_workers(self, workers: &[Worker]) -> Self {
        self.with_env("OWLAKE_WORKERS", &workers.iter().map(|worker| &worker.url).join(","))
            .with_env("OWLAKE_DISTRIBUTE", "always")
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
