use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::harness::{Finished, Method, Server};

const ACTIONS: &str = "SELECT queue, rule, action FROM system.rule_actions";

fn statement(queues: &Value) -> String {
    format!("ALTER SYSTEM SET wlm_json_configuration = '{queues}'")
}

fn rule(name: &str, action: &str, metric: &str, value: f64) -> Value {
    json!({"rule_name": name, "action": action, "predicate": [{"metric_name": metric, "operator": ">", "value": value}]})
}

fn in_group(owlake: &Owlake, group: &str, sql: &str) -> std::process::Child {
    owlake.command(&["sql", "--query-group", group, sql]).spawn().unwrap()
}

#[test]
fn each_metric_stops_a_query_only_past_its_value() {
    let (owlake, _s3) = lake();
    let pairs = "(VALUES 1, 2) AS v (m)";
    for (metric, value, sql) in [
        ("spectrum_scan_size_mb", 10_000.0 / 1_048_576.0, SUM.to_owned()),
        ("spectrum_scan_row_count", 5000.0, "SELECT n FROM t WHERE n = 2".to_owned()),
        ("scan_row_count", 5000.0, SUM.to_owned()),
        ("return_row_count", 7.0, "SELECT n FROM t LIMIT 7".to_owned()),
        ("join_row_count", 5000.0, format!("SELECT n, m FROM t JOIN {pairs} ON n = m")),
        ("nested_loop_join_row_count", 10_000.0, format!("SELECT n, m FROM t CROSS JOIN {pairs}")),
    ] {
        owlake.rows(&statement(&json!([{"name": "all", "rules": [rule("cap", "abort", metric, value)]}])));
        owlake.rows(&sql);
        owlake.rows(&statement(&json!([{"name": "all", "rules": [rule("cap", "abort", metric, value * 0.99)]}])));
        assert_holds(
            &owlake.error(&sql),
            &["ADMINISTRATIVELY_KILLED", "Rule 'cap' of queue 'all'", metric, "stopped after"],
        );
    }
}

#[test]
fn the_harshest_rule_acts_and_redshifts_views_tell() {
    let (owlake, _s3) = lake();
    let rules = [
        rule("early", "log", "spectrum_scan_row_count", 0.0),
        rule("noted", "log", "return_row_count", 0.0),
        rule("fatal", "abort", "return_row_count", 0.0),
    ];
    owlake.rows(&statement(
        &json!([{"name": "bi", "user_group": ["an*"], "user_group_wild_card": 1, "rules": rules}, {"name": "rest"}]),
    ));
    let server = Server::start(&owlake, &[]);
    let (mut ana, mut bob) = (server.connect_as("user=ana").unwrap(), server.connect_as("user=bob").unwrap());
    let sql = "SELECT sum(n) FROM awsdatacatalog.\"default\".t";
    assert_eq!(bob.query_one(sql, &[]).unwrap().get::<_, i64>(0), 5000);
    assert_eq!(ana.query_one(sql, &[]).unwrap_err().code().unwrap().code(), "57014");
    let logged = "SELECT rule || ' ' || action || ' ' || service_class || ' ' || status || ' ' || username
        FROM stl_wlm_rule_action JOIN sys_query_history ON query = query_id ORDER BY rule";
    let logged = Vec::from_iter(ana.query(logged, &[]).unwrap().iter().map(|row| row.get::<_, String>(0)));
    assert_eq!(logged, ["early log 6 canceled ana", "fatal abort 6 canceled ana", "noted none 6 canceled ana"]);
    assert_eq!(ana.query("SHOW QUEUES", &[]).unwrap().len(), 2);
}

#[test]
fn a_full_queue_holds_back_other_processes_but_not_the_catalog() {
    let (owlake, s3) = lake();
    let impatient = [rule("waited", "abort", "query_queue_time", 0.3)];
    owlake.rows(&statement(
        &json!([{"name": "one", "query_group": ["g"], "query_concurrency": 1, "rules": impatient}, {"name": "rest"}]),
    ));
    let held = s3.hold(Method::List);
    let first = in_group(&owlake, "g", SUM);
    held.wait_for_request();
    assert_holds(&Finished::wait_for(in_group(&owlake, "g", SUM)).stderr, &["Rule 'waited'", "0 requests"]);
    Finished::wait_for(in_group(&owlake, "g", "SELECT 1; SELECT * FROM system.queues")).succeeded();
    assert_eq!(owlake.rows(SUM), ["5000"]);
    drop(held);
    Finished::wait_for(first).succeeded();
    Finished::wait_for(in_group(&owlake, "g", SUM)).succeeded();
    assert_eq!(owlake.rows("SELECT queue FROM system.queries WHERE queued_ms > 300"), ["one"]);
}

fn hopping(metric: &str, value: f64) -> String {
    let quick =
        json!({"name": "quick", "query_group": ["both", "only"], "rules": [rule("heavy", "hop", metric, value)]});
    statement(
        &json!([quick, {"name": "slow", "query_group": ["both", "slow"], "query_concurrency": 1}, {"name": "rest"}]),
    )
}

#[test]
fn a_hop_keeps_the_work_or_cancels_for_want_of_a_queue() {
    let (owlake, s3) = lake();
    owlake.rows(&hopping("spectrum_scan_row_count", 1000.0));
    assert_holds(&Finished::wait_for(in_group(&owlake, "both", SUM)).succeeded().stdout, &["5000"]);
    assert_eq!(s3.take_requests().total(), 11);
    assert_holds(&Finished::wait_for(in_group(&owlake, "only", SUM)).stderr, &["no other queue to hop to"]);
    assert_eq!(owlake.rows(ACTIONS), ["quick heavy hop(reassign)", "quick heavy abort"]);
}

#[test]
fn a_hop_to_a_full_queue_starts_again_there() {
    let (owlake, s3) = lake();
    owlake.rows(&hopping("spectrum_scan_row_count", 4999.0));
    let held = s3.hold(Method::List);
    let blocker = in_group(&owlake, "slow", SUM);
    held.wait_for_request();
    let (mut hopper, mut gets) = (in_group(&owlake, "both", SUM), 0);
    while gets < 10 {
        thread::sleep(Duration::from_millis(20));
        gets += s3.take_requests().get;
    }
    thread::sleep(Duration::from_secs(2));
    assert!(hopper.try_wait().unwrap().is_none());
    drop(held);
    for child in [blocker, hopper] {
        assert_eq!(Finished::wait_for(child).succeeded().stdout.matches("5000").count(), 1);
    }
    assert_eq!(owlake.rows(ACTIONS), ["quick heavy hop(restart)"]);
}

#[test]
fn a_rule_on_time_needs_no_work_to_fire() {
    let (owlake, s3) = lake();
    owlake.rows(&statement(&json!([{"rules": [rule("slow", "abort", "query_execution_time", 0.3)]}])));
    let _held = s3.hold(Method::List);
    assert_holds(&owlake.error(SUM), &["query_execution_time > 0.3"]);
}

#[test]
fn a_queue_has_its_share_of_memory_and_threads() {
    let (owlake, _s3) = lake();
    let owlake = owlake.with_env("OWLAKE_MEMORY_LIMIT", "400MiB").with_env("OWLAKE_THREADS", "8");
    let hungry = "SELECT cardinality(array_agg(rpad('', 2000, 'x') || CAST(n AS varchar))) FROM t";
    owlake.rows(hungry);
    owlake.rows(&statement(&json!([{"query_concurrency": 2, "memory_percent_to_use": 1, "cpu_percent_to_use": 25}])));
    assert_holds(&owlake.error(hungry), &["EXCEEDED_LOCAL_MEMORY_LIMIT", "its queue gives a query 2.0 MiB"]);
    assert_eq!(owlake.rows("SELECT threads FROM system.scans ORDER BY started_at"), ["8", "2"]);
}

#[test]
fn a_bad_configuration_names_its_field_and_the_old_one_stays() {
    let owlake = Owlake::new();
    owlake.rows(&statement(&json!([{"name": "old"}, {"short_query_queue": true}])));
    for (queues, complaint) in [
        (
            json!([{"rules": [rule("r", "abort", "io_skew", 1.0)]}]),
            r#"[0].rules[0].predicate[0].metric_name is "io_skew""#,
        ),
        (json!([{"rules": [rule("r", "change_query_priority", "scan_row_count", 1.0)]}]), "[0].rules[0].action"),
        (json!([{"rules": [rule("no spaces", "log", "scan_row_count", 1.0)]}]), "[0].rules[0].rule_name"),
        (json!([{}, {"query_concurrency": 51}]), "[1].query_concurrency"),
        (json!([{"query_concurency": 5}]), "[0].query_concurency is not a field"),
        (
            json!([{"memory_percent_to_use": 60}, {"memory_percent_to_use": 60}]),
            "more than 100 in memory_percent_to_use",
        ),
        (json!({}), "must be a JSON array"),
    ] {
        assert_holds(&owlake.error(&statement(&queues)), &["INVALID_ARGUMENTS", complaint]);
    }
    assert_eq!(owlake.rows("SELECT name FROM system.queues"), ["old"]);
    assert!(owlake.rows("ALTER SYSTEM RESET wlm_json_configuration; SHOW QUEUES").is_empty());
}
