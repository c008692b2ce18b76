//! The PostgreSQL port, through a driver and byte by byte.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, SystemTime};

use postgres::NoTls;
use postgres::error::ErrorPosition;
use postgres::types::Type;

use super::*;
use crate::harness::{Method, PATIENCE, S3Server, Server};

const USERS: &str = "[[users]]\nname = 'root'\npassword = 'first secret'\nsuperuser = true\n\
                     [[users]]\nname = 'ana'\npassword = 'second secret'\n";

fn server() -> (Owlake, Server) {
    let owlake = redshift();
    let server = Server::start(&owlake, &[]);
    (owlake, server)
}

fn message(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

/// Logs in, sends the bytes, and gives all that comes back until the server closes.
fn exchange(server: &Server, bytes: &[u8]) -> String {
    let (mut socket, mut reply) = (TcpStream::connect(&server.postgres_address).unwrap(), Vec::new());
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(&[&message(0, b"\0\x03\0\0user\0ana\0\0")[1..], bytes].concat()).unwrap();
    socket.read_to_end(&mut reply).unwrap();
    String::from_utf8_lossy(&reply).into_owned()
}

#[test]
fn values_travel_in_binary_both_ways() {
    let (_owlake, server) = server();
    let mut client = server.connect();
    rows(&mut client, "CREATE TABLE t (a bool, b int2, c int, d int8, e real, f float8, g varchar(40), h timestamp)");
    let insert = client.prepare("INSERT INTO t VALUES ($1, $2, $3, $4, $5, $6, $7, $8)").unwrap();
    assert_eq!(insert.params()[..4], [Type::BOOL, Type::INT2, Type::INT4, Type::INT8]);
    let (text, moment) = ("'); DROP TABLE t; -- \\", SystemTime::UNIX_EPOCH + Duration::from_micros(1_234_567));
    assert_eq!(
        client.execute(&insert, &[&true, &-1_i16, &2, &None::<i64>, &0.1_f32, &1e-300, &text, &moment]).unwrap(),
        1
    );

    let row = client.query_one("SELECT * FROM t WHERE c = $1 AND g = $2", &[&2, &text]).unwrap();
    assert_eq!((row.get(0), row.get(1), row.get(2), row.get(3)), (true, -1_i16, 2, None::<i64>));
    assert_eq!((row.get(4), row.get(5), row.get(6), row.get(7)), (0.1_f32, 1e-300, text, moment));
    assert_eq!(client.execute("UPDATE t SET c = c + $1 WHERE a", &[&1]).unwrap(), 1);
    assert_eq!(
        rows(&mut client, "SELECT a, c, e, f, h, 'x'::char(2) FROM t"),
        ["t 3 0.1 1e-300 1970-01-01 00:00:01.234567 x "]
    );
}

#[test]
fn a_prepared_statement_never_gives_other_types_than_it_said() {
    let (_owlake, server) = server();
    let mut client = server.connect();
    rows(&mut client, "CREATE TABLE t AS SELECT 1 AS a");
    let all = client.prepare("SELECT * FROM t").unwrap();
    rows(&mut client, "DROP TABLE t; CREATE TABLE t AS SELECT 1.5::float8 AS a");
    assert_eq!(client.query(&all, &[]).unwrap_err().code().unwrap().code(), "0A000");
}

#[test]
fn an_error_has_its_code_and_place_and_leaves_the_connection_usable() {
    let (_owlake, server) = server();
    let mut client = server.connect();
    let error = client.simple_query("SELECT 'é';\nSELECT 1; SELECT nope").unwrap_err();
    let error = error.as_db_error().unwrap();
    assert_eq!((error.code().code(), error.position()), ("42703", Some(&ErrorPosition::Original(30))));
    for (sql, code) in
        [("SELEC", "42601"), ("SELECT 1 / 0", "22012"), ("SELECT nope()", "42883"), ("GRANT ALL ON t TO x", "0A000")]
    {
        assert_eq!(state(&mut client, sql), code);
    }
    // Statements that come together are one transaction.
    assert_eq!(state(&mut client, "CREATE TABLE t (a int); SELECT 1 / 0"), "22012");
    rows(&mut client, "BEGIN; CREATE TABLE t (a int); SAVEPOINT s");
    assert_eq!([state(&mut client, "SELECT 1 / 0"), state(&mut client, "SELECT 1")], ["22012", "25P02"]);
    assert_eq!(rows(&mut client, "ROLLBACK TO s; COMMIT; SELECT count(*) FROM t"), ["0"]);
}

#[test]
fn cursors_and_portals_give_their_rows_a_few_at_a_time() {
    let (_owlake, server) = server();
    let mut client = server.connect();
    rows(&mut client, "CREATE TABLE t AS SELECT n FROM generate_series(1, 5) n");
    assert_eq!(state(&mut client, "DECLARE c CURSOR FOR SELECT 1"), "25P01");
    rows(&mut client, "BEGIN; DECLARE c CURSOR FOR SELECT n FROM t ORDER BY n; DELETE FROM t WHERE n > 3");
    assert_eq!(
        rows(&mut client, "FETCH 2 FROM c; MOVE 1 IN c; FETCH ALL FROM c; FETCH NEXT FROM c"),
        ["1", "2", "4", "5"]
    );
    rows(&mut client, "DECLARE d CURSOR FOR SELECT 1; CLOSE d; COMMIT");
    assert_eq!(state(&mut client, "FETCH c"), "34000");

    let mut transaction = client.transaction().unwrap();
    let portal = transaction.bind("SELECT n FROM t ORDER BY n", &[]).unwrap();
    assert_eq!([2, 2, 2].map(|most| transaction.query_portal(&portal, most).unwrap().len()), [2, 1, 0]);
}

#[test]
fn a_statement_stops_on_request_and_on_its_timeout() {
    let s3 = S3Server::start();
    let owlake = spectrum().with_s3(&s3);
    owlake.rows("CREATE EXTERNAL TABLE s.t (a int) STORED AS TEXTFILE LOCATION 's3://lake/t/'");
    let server = Server::start(&owlake, &[]);
    let mut client = server.connect();
    let (hold, token) = (s3.hold(Method::List), client.cancel_token());
    thread::scope(|scope| {
        let waiting = scope.spawn(|| state(&mut client, "SELECT * FROM s.t"));
        hold.wait_for_request();
        token.cancel_query(NoTls).unwrap();
        assert_eq!(waiting.join().unwrap(), "57014");
    });
    let _hold = s3.hold(Method::List);
    rows(&mut client, "SET statement_timeout TO 1000");
    assert_eq!(state(&mut client, "SELECT * FROM s.t"), "57014");
    let statuses = owlake.rows("SELECT status FROM sys_query_history WHERE query_text = 'SELECT * FROM s.t'");
    assert_eq!(statuses, ["canceled", "canceled"]);
}

#[test]
fn a_malformed_message_ends_only_its_connection() {
    let (_owlake, server) = server();
    let mut bystander = server.connect();
    let oversized = [&b"Q"[..], &(1_u32 << 30).to_be_bytes()].concat();
    let cut_bind = message(b'B', b"\0\0\0\0\0\x01\0\0\0\x09x");
    for bytes in
        [oversized, cut_bind, message(b'?', b""), message(b'Q', b"SELECT 1"), message(b'D', b""), b"Q\0\0\0\0".to_vec()]
    {
        assert_holds(&exchange(&server, &bytes), "FATAL\0C08P01");
    }
    let not_text = [message(b'Q', b"SELECT '\xff'\0"), message(b'Q', b"SELECT 'fine'\0"), message(b'X', b"")].concat();
    let reply = exchange(&server, &not_text);
    assert_holds(&reply, "C22021");
    assert_holds(&reply, "fine");
    assert_eq!(rows(&mut bystander, "SELECT 1"), ["1"]);
}

#[test]
fn users_need_their_passwords_and_see_their_own_statements() {
    let owlake = redshift();
    owlake.write("owlake.toml", USERS);
    let server = Server::start(&owlake, &["--config", "owlake.toml"]);
    for login in ["user=ana password='first secret'", "user=nobody password='first secret'"] {
        assert_eq!(server.connect_as(login).err().unwrap().code().unwrap().code(), "28P01");
    }
    let mut root = server.connect_as("user=root password='first secret'").unwrap();
    let mut ana = server.connect_as("user=ana password='second secret'").unwrap();
    assert_eq!([rows(&mut root, "SELECT user"), rows(&mut ana, "SELECT user")], [["root"], ["ana"]]);
    let seen = "SELECT DISTINCT username FROM sys_query_history ORDER BY 1";
    assert_eq!([rows(&mut root, seen), rows(&mut ana, seen)], [vec!["ana", "root"], vec!["ana"]]);
    assert_eq!(state(&mut ana, "SELECT * FROM system.queries"), "42501");
}

#[test]
fn the_port_is_closed_to_strangers_and_confined_to_its_folders() {
    let (owlake, server) = server();
    assert_holds(&owlake.run(&["serve", "--pg-listen", "0.0.0.0:0"]).stderr, "needs [[users]]");
    assert_eq!(server.connect_as("user=ana dbname=other").err().unwrap().code().unwrap().code(), "3D000");
    let mut client = server.connect();
    rows(&mut client, "CREATE TABLE t AS SELECT 1 AS a");
    let folder = owlake.path("home/warehouse/");
    assert_eq!(state(&mut client, &format!("COPY t FROM '{folder}' PARQUET")), "42501");
    assert_eq!(state(&mut client, &format!("UNLOAD ('SELECT 1') TO '{folder}' CLEANPATH")), "42501");
}
