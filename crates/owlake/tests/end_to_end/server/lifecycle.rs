//! The queue, cancelling, stopping and crashes.

use std::thread;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{lake, reason, state};
use crate::harness::{Fault, Method, Server};

const SUM: &str = "SELECT sum(n) FROM t";

fn with_token(sql: &str) -> Value {
    let location = json!({"OutputLocation": "s3://lake/results"});
    json!({"QueryString": sql, "ResultConfiguration": location, "ClientRequestToken": "0".repeat(32)})
}

#[test]
fn a_full_queue_refuses_and_a_queued_query_can_be_stopped() {
    let (owlake, s3) = lake();
    owlake.write("owlake.toml", "max_running = 1\nmax_queued = 7\nmemory_limit = '256MiB'\nlog_format = 'json'");
    let server = Server::start(&owlake, &["--config", "owlake.toml", "--max-queued", "1"]);
    let hold = s3.hold(Method::List);
    let running = server.athena("StartQueryExecution", with_token(SUM))["QueryExecutionId"].take();
    hold.wait_for_request();
    let queued = server.submit("SELECT 1");

    let mut third = with_token("SELECT 2");
    third["ClientRequestToken"] = json!("1".repeat(32));
    assert_eq!(server.athena("StartQueryExecution", third)["__type"], "TooManyRequestsException");
    assert_eq!(server.athena("StartQueryExecution", with_token(SUM))["QueryExecutionId"], running);
    let results = server.athena("GetQueryResults", json!({"QueryExecutionId": running}));
    assert_eq!(results["AthenaErrorCode"], "INVALID_QUERY_EXECUTION_STATE");

    for id in [&queued, &running] {
        assert_eq!(server.athena("StopQueryExecution", json!({"QueryExecutionId": id})), json!({}));
        assert_eq!(state(&server.outcome(id)), "CANCELLED");
        let logged: Value = server.wait_for("Query ended").parse().unwrap();
        assert_eq!((&logged["id"], &logged["state"]), (id, &json!("CANCELLED")));
    }
    assert!(s3.names_in("results").is_empty());
    assert!(server.get("/metrics").1.contains("owlake_queries_total{state=\"CANCELLED\"} 2"));
}

#[test]
fn metrics_count_what_is_spent_through_either_port() {
    let (owlake, _s3) = lake();
    let server = Server::start(&owlake, &[]);
    assert_eq!(state(&server.run("SELECT n FROM t")), "SUCCEEDED");
    assert!(server.get("/metrics").1.contains("owlake_scanned_bytes_total 4\n"));

    let mut client = server.connect();
    client.batch_execute("CREATE EXTERNAL SCHEMA s FROM DATA CATALOG DATABASE 'default' IAM_ROLE default").unwrap();
    client.batch_execute("SELECT n FROM s.t").unwrap();
    let metrics = server.get("/metrics").1;
    assert!(metrics.contains("owlake_scanned_bytes_total 8\n"), "{metrics}");
    assert!(metrics.contains("owlake_query_seconds_count 3\n"), "{metrics}");
}

#[test]
fn a_token_runs_its_statement_once() {
    let (owlake, _s3) = lake();
    let server = Server::start(&owlake, &[]);
    let insert =
        || server.athena("StartQueryExecution", with_token("INSERT INTO t VALUES 4"))["QueryExecutionId"].take();
    let ids = thread::scope(|scope| [(); 8].map(|()| scope.spawn(insert)).map(|it| it.join().unwrap()));
    assert_eq!(state(&server.outcome(ids.iter().all_equal_value().unwrap())), "SUCCEEDED");
    assert_eq!((insert(), owlake.rows(SUM)), (ids[0].clone(), vec!["7".to_owned()]));
    let other = server.athena("StartQueryExecution", with_token("INSERT INTO t VALUES 5"));
    assert_eq!(other["AthenaErrorCode"], "IDEMPOTENT_PARAMETER_MISMATCH");
}

#[test]
fn a_killed_server_loses_nothing_and_fails_what_it_was_running() {
    let (owlake, s3) = lake();
    let (killed, neighbour) = (Server::start(&owlake, &[]), Server::start(&owlake, &[]));
    killed.athena("CreateWorkGroup", json!({"Name": "kept"}));
    let finished = killed.run("SELECT 42")["QueryExecutionId"].take();
    let hold = s3.hold(Method::List);
    let interrupted = killed.submit(SUM);
    hold.wait_for_request();
    let seen = neighbour.athena("GetQueryExecution", json!({"QueryExecutionId": interrupted}));
    assert_eq!(state(&seen["QueryExecution"]), "QUEUED");
    drop(killed);

    let server = Server::start(&owlake, &[]);
    let execution = server.outcome(&interrupted);
    assert!(state(&execution) == "FAILED" && reason(&execution).starts_with("SERVER_SHUTTING_DOWN"), "{execution}");
    assert_eq!(server.athena("ListQueryExecutions", json!({}))["QueryExecutionIds"], json!([interrupted, finished]));
    let rows = &server.athena("GetQueryResults", json!({"QueryExecutionId": finished}))["ResultSet"]["Rows"];
    assert_eq!(rows[1]["Data"][0]["VarCharValue"], "42");
    assert_eq!(server.athena("GetWorkGroup", json!({"WorkGroup": "kept"}))["WorkGroup"]["State"], "ENABLED");
}

#[test]
fn a_stopping_server_lets_its_queries_end_for_a_while() {
    let (owlake, s3) = lake();
    for (seconds, expected) in [("100", "SUCCEEDED"), ("0", "FAILED")] {
        let server = Server::start(&owlake, &["--shutdown-seconds", seconds]);
        assert_eq!(server.get("/health"), (200, "ok\n".to_owned()));
        let hold = s3.hold(Method::List);
        let id = server.submit(SUM);
        hold.wait_for_request();
        server.signal("TERM");
        if expected == "SUCCEEDED" {
            while server.get("/health").0 != 503 {}
            let late = server.athena("StartQueryExecution", with_token("SELECT 1"));
            assert_eq!(late["__type"], "TooManyRequestsException");
            drop(hold);
        }
        server.wait();
        assert_eq!(state(&Server::start(&owlake, &[]).outcome(&id)), expected);
    }
}

#[test]
fn a_result_that_cannot_be_saved_fails_its_query_and_leaves_nothing() {
    let (owlake, s3) = lake();
    let server = Server::start(&owlake, &[]);
    s3.inject(Method::Put, Fault::Denied, 1);
    let execution = server.run(SUM);
    assert!(reason(&execution).starts_with("PERMISSION_DENIED"), "{execution}");
    assert!(s3.names_in("results").is_empty());
    assert_eq!(state(&server.run(SUM)), "SUCCEEDED");
}
