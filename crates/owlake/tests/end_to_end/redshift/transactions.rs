//! What concurrent transactions see of each other.

use std::thread;

use super::*;
use crate::harness::Server;

fn accounts() -> (Owlake, Server) {
    let owlake = redshift();
    owlake.rows("CREATE TABLE t (id int, n int); INSERT INTO t VALUES (1, 0); CREATE TABLE u (n int)");
    let server = Server::start(&owlake, &[]);
    (owlake, server)
}

#[test]
fn a_reader_keeps_its_snapshot_and_its_files() {
    let (owlake, server) = accounts();
    let (mut reader, mut writer) = (server.connect(), server.connect());
    rows(&mut writer, "BEGIN; UPDATE t SET n = 1");
    assert_eq!(rows(&mut reader, "BEGIN; SELECT n FROM t"), ["0"]);
    rows(&mut writer, "COMMIT");
    owlake.rows("UPDATE t SET n = 2; INSERT INTO u VALUES (1); VACUUM");
    rows(&mut writer, "DROP TABLE t");
    assert_eq!(rows(&mut reader, "SELECT n, (SELECT count(*) FROM u) FROM t"), ["0 0"]);

    rows(&mut reader, "COMMIT");
    assert_eq!(state(&mut reader, "SELECT * FROM t"), "42P01");
    assert_eq!(local_files(&owlake), 1);
}

#[test]
fn no_update_is_lost_among_connections_and_processes() {
    let (owlake, server) = accounts();
    thread::scope(|scope| {
        for mut client in [server.connect(), server.connect(), server.connect()] {
            scope.spawn(move || (0..10).for_each(|_| drop(rows(&mut client, "BEGIN; UPDATE t SET n = n + 1; COMMIT"))));
        }
        scope.spawn(|| owlake.rows(&"UPDATE t SET n = n + 1;".repeat(10)));
    });
    assert_eq!(owlake.rows("SELECT n FROM t"), ["40"]);
}

#[test]
fn a_change_to_what_others_changed_since_the_snapshot_is_refused() {
    let (_owlake, server) = accounts();
    let (mut late, mut early) = (server.connect(), server.connect());
    rows(&mut late, "BEGIN; SELECT n FROM t");
    rows(&mut early, "UPDATE t SET n = 5");
    assert_eq!(state(&mut late, "UPDATE t SET n = 1"), "40001");
    assert_eq!(state(&mut late, "SELECT 1"), "25P02");
    assert_eq!(rows(&mut late, "COMMIT; SELECT n FROM t"), ["5"]);
}

#[test]
fn inserts_conflict_with_nothing() {
    let (_owlake, server) = accounts();
    let (mut late, mut early) = (server.connect(), server.connect());
    rows(&mut late, "CREATE TABLE log (id int IDENTITY(1, 1), who varchar); INSERT INTO log (who) VALUES ('first')");
    rows(&mut late, "BEGIN; SELECT * FROM log");
    rows(&mut early, "DELETE FROM log; INSERT INTO log (who) VALUES ('early')");
    assert_eq!(
        rows(&mut late, "INSERT INTO log (who) VALUES ('late'); SELECT * FROM log ORDER BY id"),
        ["1 first", "3 late"]
    );
    assert_eq!(rows(&mut late, "COMMIT; SELECT * FROM log ORDER BY id"), ["2 early", "3 late"]);
}

#[test]
fn serializable_transactions_refuse_write_skew() {
    let (_owlake, server) = accounts();
    let (mut one, mut other) = (server.connect(), server.connect());
    rows(&mut one, "BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO u SELECT count(*) FROM t");
    rows(&mut other, "BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO t SELECT 2, count(*) FROM u; COMMIT");
    assert_eq!(state(&mut one, "COMMIT"), "40001");
    assert_eq!(rows(&mut one, "SELECT count(*) FROM u"), ["0"]);
}

#[test]
fn a_deadlock_fails_a_transaction() {
    let (_owlake, server) = accounts();
    let (mut one, mut other) = (server.connect(), server.connect());
    rows(&mut one, "BEGIN; LOCK t");
    rows(&mut other, "BEGIN; LOCK u");
    let take = |mut client: Client, table: &str| {
        client.batch_execute(&format!("LOCK {table}")).err().map(|it| it.code().unwrap().code().to_owned())
    };
    let waiting = thread::spawn(move || take(one, "u"));
    assert!([take(other, "t"), waiting.join().unwrap()].contains(&Some("40001".to_owned())));
}

#[test]
fn a_new_table_or_view_keeps_what_it_needs() {
    let (_owlake, server) = accounts();
    let (mut maker, mut dropper) = (server.connect(), server.connect());
    rows(&mut maker, "CREATE SCHEMA stage");
    rows(&mut maker, "BEGIN; CREATE TABLE stage.x (a int)");
    rows(&mut dropper, "DROP SCHEMA stage");
    assert_eq!(state(&mut maker, "COMMIT"), "40001");

    rows(&mut dropper, "BEGIN; DROP TABLE u");
    rows(&mut maker, "CREATE VIEW v AS SELECT * FROM u");
    assert_eq!(state(&mut dropper, "COMMIT"), "40001");
}

#[test]
fn a_connection_that_ends_leaves_no_lock_and_no_file() {
    let (owlake, server) = accounts();
    let (mut leaver, mut stayer) = (server.connect(), server.connect());
    rows(&mut leaver, "CREATE TEMP TABLE own AS SELECT 1 AS a");
    rows(&mut leaver, "BEGIN; UPDATE t SET n = 9");
    assert_eq!(state(&mut stayer, "SELECT * FROM own"), "42P01");
    leaver.close().unwrap();
    assert_eq!(rows(&mut stayer, "UPDATE t SET n = n + 1; SELECT n FROM t"), ["1"]);
    server.stop("TERM");
    assert_eq!(local_files(&owlake), 1);
}

#[test]
fn single_rows_do_not_pile_up_as_files() {
    let owlake = redshift();
    let inserts: String = (0..70).map(|n| format!("INSERT INTO t VALUES ({n});")).collect();
    owlake.rows(&format!("CREATE TABLE t (n int); {inserts}"));
    assert_eq!(local_files(&owlake), 7);
    let all = owlake.rows("VACUUM; SELECT n FROM t");
    assert_eq!((all, local_files(&owlake)), ((0..70).map(|n| n.to_string()).collect(), 1));
}

#[test]
fn a_sort_key_lets_a_query_skip_rows() {
    let owlake = redshift();
    let numbers =
        "SELECT (a * 600 + b) * 7919::bigint % 360000 AS n FROM generate_series(0, 599) a, generate_series(0, 599) b";
    owlake.rows(&format!("CREATE TABLE sorted SORTKEY (n) AS {numbers}; CREATE TABLE plain AS {numbers}"));
    let bytes = |table| {
        owlake.stats(&format!("SELECT n FROM {table} WHERE n BETWEEN 5 AND 9"))["bytes_scanned"].as_u64().unwrap()
    };
    assert!(bytes("sorted") * 2 < bytes("plain"));
    assert_eq!(
        owlake.rows("DELETE FROM sorted WHERE n % 2 = 1; SELECT count(*), sum(n) FROM sorted"),
        ["180000 32399820000"]
    );
}
