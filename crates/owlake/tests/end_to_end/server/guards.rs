//! What the server refuses: web pages, local paths, bad requests and unsafe settings.

use serde_json::json;

use super::{lake, reason, state};
use crate::harness::{Owlake, Server};

#[test]
fn a_web_page_cannot_drive_it() {
    let owlake = Owlake::new();
    let server = Server::start(&owlake, &["--allow-host", "lake.test"]);
    for (headers, status) in [
        ("Host: 127.0.0.1:8484", 200),
        ("Host: [::1]", 200),
        ("Host: LAKE.test:80", 200),
        ("Host: rebound.test", 403),
        ("Host: localhost.rebound.test", 403),
        ("Host: localhost\r\nOrigin: http://localhost:3000", 403),
        ("Host: localhost\r\nSec-Fetch-Site: cross-site", 403),
    ] {
        for path in ["/workgroups", "/metrics"] {
            assert_eq!(server.send(&format!("GET {path} HTTP/1.1\r\n{headers}"), "").0, status, "{path} {headers}");
        }
    }
}

#[test]
#[cfg(unix)]
fn local_paths_work_only_below_the_allowed_folders() {
    let (owlake, _s3) = lake();
    owlake.write("open/data/a.csv", "n\n1\n");
    owlake.write("private/a.csv", "n\n2\n");
    std::os::unix::fs::symlink(owlake.path("private"), owlake.path("open/link")).unwrap();
    let server = Server::start(&owlake, &["--allow-path", "open"]);
    let root = owlake.folder();
    for sql in [
        format!("SELECT * FROM '{root}/open/data'"),
        format!("CREATE EXTERNAL TABLE private (n int) LOCATION '{root}/private'"),
    ] {
        let execution = server.run(&sql);
        assert_eq!(state(&execution), "SUCCEEDED", "{execution}");
    }
    for sql in [
        "SELECT * FROM private".to_owned(),
        "INSERT INTO private VALUES 3".to_owned(),
        format!("SELECT * FROM '{root}/open/link'"),
        format!("SELECT * FROM '{root}/open/../private/a.csv'"),
        format!("SELECT * FROM '{root}/home/catalog.db'"),
        format!("UNLOAD (SELECT 1 AS n) TO '{root}/open/link/new' WITH (format = 'JSON')"),
    ] {
        let execution = server.run(&sql);
        assert!(reason(&execution).starts_with("PERMISSION_DENIED"), "{execution}");
    }
    let input = json!({"QueryString": "SELECT 1", "ResultConfiguration": {"OutputLocation": owlake.path("private")}});
    assert_eq!(server.athena("StartQueryExecution", input)["__type"], "InvalidRequestException");
    assert_eq!(std::fs::read_dir(owlake.path("private")).unwrap().count(), 1);
}

#[test]
fn bad_requests_get_the_errors_that_sdks_know() {
    let owlake = Owlake::new();
    let server = Server::start(&owlake, &[]);
    let post = |target: &str| format!("POST / HTTP/1.1\r\nHost: localhost\r\nX-Amz-Target: {target}");
    for (head, body, status, name) in [
        (post("AmazonAthena.GetWorkGroup"), "{", 400, "SerializationException"),
        (post("AmazonAthena.GetWorkGroup"), &"[".repeat(100_000), 400, "SerializationException"),
        (post("AmazonAthena.GetWorkGroup"), r#"{"WorkGroup": 1}"#, 400, "InvalidRequestException"),
        (post("AmazonAthena.GetWorkGroup"), &" ".repeat((16 << 20) + 1), 413, "RequestEntityTooLargeException"),
        (post("AmazonAthena.StartSession"), "{}", 400, "UnknownOperationException"),
        (post("AWSGlue.GetTable"), "{}", 400, "InvalidInputException"),
        (post("DynamoDB_20120810.Scan"), "{}", 400, "UnknownOperationException"),
        ("GET /sessions/1 HTTP/1.1\r\nHost: localhost".to_owned(), "", 400, "UnknownOperationException"),
        ("GET /workgroups?MaxResults=x HTTP/1.1\r\nHost: localhost".to_owned(), "", 400, "InvalidRequestException"),
        ("GET /workgroups?NextToken=x HTTP/1.1\r\nHost: localhost".to_owned(), "", 400, "InvalidRequestException"),
    ] {
        let reply = server.send(&head, body);
        assert!(reply.0 == status && reply.1.contains(name), "{head}: {reply:?}");
    }
    let form = "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/x-www-form-urlencoded";
    assert!(server.send(form, "Action=%3Cb%3E").1.contains("'&lt;b&gt;'"));
    assert!(!server.get("/metrics").1.contains("StartSession"));
}

#[test]
fn unsafe_or_broken_settings_stop_it_from_starting() {
    let owlake = Owlake::new();
    owlake.write("secret.toml", "[[keys]]\nid = 'a'\nsecret = 73519\n");
    owlake.write("cut.toml", "\n[[keys]]\nsecret = 'x73519\n");
    owlake.write("typo.toml", "max_runing = 4");
    let taken = Server::start(&owlake, &[]);
    for (flags, problem) in [
        (["--listen", "0.0.0.0:0"], "needs [[keys]]"),
        (["--listen", &taken.address], "cannot listen on"),
        (["--config", "secret.toml"], "secret.toml, line 3"),
        (["--config", "cut.toml"], "cut.toml, line 3"),
        (["--config", "typo.toml"], "'max_runing' in typo.toml is not an option"),
    ] {
        let refused = owlake.run(&[&["serve"], flags.as_slice()].concat());
        assert!(refused.status == Some(2) && refused.stderr.contains(problem), "{refused:?}");
        assert!(!refused.stderr.contains("73519"), "{refused:?}");
    }
}
