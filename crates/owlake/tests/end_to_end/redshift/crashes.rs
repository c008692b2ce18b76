//! A server that is killed in the middle of its writes.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::harness::Server;

const KILLS: usize = 25;

/// Each transaction touches three tables, in ways that only add up if all of it is there.
fn transaction(id: u64) -> String {
    format!(
        "BEGIN; LOCK entries, balances; INSERT INTO entries SELECT {id}, n FROM generate_series(1, 50) n;
         UPDATE balances SET amount = amount + CASE side WHEN 'debit' THEN 1 ELSE -1 END;
         DROP TABLE latest; CREATE TABLE latest AS SELECT {id} AS id; COMMIT"
    )
}

#[test]
fn each_transaction_is_whole_or_absent() {
    let owlake = redshift();
    owlake.rows(
        "CREATE TABLE entries (id int, n int) SORTKEY (id); CREATE TABLE latest AS SELECT 0 AS id;
         CREATE TABLE balances AS SELECT 'debit' AS side, 0 AS amount UNION ALL SELECT 'credit', 0",
    );
    let (mut random, acknowledged) = (StdRng::seed_from_u64(1), AtomicU64::new(0));
    for _ in 0..=KILLS {
        let server = Server::start(&owlake, &[]);
        let mut client = server.connect();
        let committed: u64 = rows(&mut client, "SELECT id FROM latest")[0].parse().unwrap();
        // One may have committed without its client hearing of it.
        assert!((committed - acknowledged.swap(committed, SeqCst)) <= 1);
        let found = rows(&mut client, "SELECT count(*), count(DISTINCT id), nvl(max(id), 0) FROM entries");
        assert_eq!(found, [format!("{} {committed} {committed}", committed * 50)]);
        assert_eq!(
            rows(&mut client, "SELECT max(amount), sum(amount), count(*) FROM balances"),
            [format!("{committed} 0 2")]
        );

        thread::scope(|scope| {
            scope.spawn(|| {
                while client.batch_execute(&transaction(acknowledged.load(SeqCst) + 1)).is_ok() {
                    acknowledged.fetch_add(1, SeqCst);
                }
            });
            while acknowledged.load(SeqCst) == committed {
                thread::sleep(Duration::from_millis(1));
            }
            thread::sleep(Duration::from_micros(random.random_range(0..80_000)));
            server.signal("KILL");
        });
    }
    let files = owlake.rows("SELECT sum(files) FROM svv_table_info, latest");
    assert_eq!(files, [local_files(&owlake).to_string()], "what the dead writers left is swept");
}
