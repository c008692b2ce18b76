//! A running `owlake serve`, and calls to it in the JSON protocol.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Owlake;

/// Only a test that fails waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Server {
    child: Child,
    log: Mutex<Receiver<String>>,
    pub address: String,
    pub postgres_address: String,
}

impl Server {
    pub fn start(owlake: &Owlake, flags: &[&str]) -> Self {
        let mut child = owlake.command(&[&["serve", "--listen", "127.0.0.1:0"], flags].concat()).spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let (sender, log) = channel();
        thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let mut server = Self { child, log: Mutex::new(log), address: String::new(), postgres_address: String::new() };
        let line = server.wait_for("PostgreSQL protocol on");
        server.postgres_address = line.rsplit(' ').next().unwrap().trim_end_matches(['"', '}']).to_owned();
        let line = server.wait_for("Listening on");
        server.address = line.rsplit('/').next().unwrap().trim_end_matches(['"', '}']).to_owned();
        server
    }

    /// The next line of the log that holds the text.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let line = self.log.lock().unwrap().recv_timeout(deadline - Instant::now()).expect(text);
            if line.contains(text) {
                return line;
            }
        }
    }

    pub fn connect(&self) -> postgres::Client {
        self.connect_as("user=ana").unwrap()
    }

    pub fn connect_as(&self, login: &str) -> Result<postgres::Client, postgres::Error> {
        let (host, port) = self.postgres_address.split_once(':').unwrap();
        postgres::Client::connect(&format!("host={host} port={port} dbname=dev {login}"), postgres::NoTls)
    }

    pub fn signal(&self, signal: &str) {
        let command = format!("kill -{signal} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
    }

    pub fn stop(self, signal: &str) {
        self.signal(signal);
        self.wait();
    }

    pub fn wait(mut self) {
        assert_eq!(self.child.wait().unwrap().code(), Some(0));
    }

    /// `head` is the request's line and its headers. Gives the reply's status and body.
    pub fn send(&self, head: &str, body: &str) -> (u16, String) {
        let (mut connection, mut reply) = (TcpStream::connect(&self.address).unwrap(), String::new());
        let request = format!("{head}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len());
        // A request that is refused may not be read to its end.
        connection.write_all(request.as_bytes()).ok();
        connection.read_to_string(&mut reply).ok();
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        self.send(&format!("GET {path} HTTP/1.1\r\nHost: localhost"), "")
    }

    /// Gives the reply, whether it is a result or an error.
    pub fn athena(&self, operation: &str, input: Value) -> Value {
        let head = format!("POST / HTTP/1.1\r\nHost: localhost\r\nX-Amz-Target: AmazonAthena.{operation}");
        serde_json::from_str(&self.send(&head, &input.to_string()).1).unwrap()
    }

    /// Gives the id. The result goes to `s3://lake/results/`.
    #[track_caller]
    pub fn submit(&self, sql: &str) -> Value {
        let input = json!({"QueryString": sql, "ResultConfiguration": {"OutputLocation": "s3://lake/results"}});
        let reply = self.athena("StartQueryExecution", input);
        reply.get("QueryExecutionId").unwrap_or_else(|| panic!("{reply}")).clone()
    }

    /// Waits for a query to end, and gives its description.
    pub fn outcome(&self, id: &Value) -> Value {
        loop {
            let execution = self.athena("GetQueryExecution", json!({"QueryExecutionId": id}))["QueryExecution"].take();
            if !["QUEUED", "RUNNING"].contains(&execution["Status"]["State"].as_str().unwrap()) {
                return execution;
            }
        }
    }

    #[track_caller]
    pub fn run(&self, sql: &str) -> Value {
        self.outcome(&self.submit(sql))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}
