//! Lost connections, restarts, full pools and clients that hang.

use std::thread;
use std::time::Duration;

use lodger::kv::{self, Atomic, ErrorKind};
use lodger_servers::{Mishap, Postgres, Proxy};

use crate::{count, eventually, server};

fn behind_proxy(server: &Postgres, parameters: &str) -> (Proxy, kv::Database) {
    let proxy = Proxy::start(server.port(), Duration::ZERO);
    let url = format!("{}?{parameters}", Postgres::url_of(&[proxy.port()]));
    (proxy, kv::Database::open(url).unwrap())
}

/// Adds one to a count, in two partitions. A rival makes the commit take locks first.
fn increment(db: &kv::Database, rival: Option<&kv::Database>) -> kv::Result<()> {
    db.transact(|tx| {
        tx.get("a read")?;
        rival.map(|rival| rival.transact(|tx| tx.set("a rival", ""))).transpose()?;
        tx.atomic("a count", Atomic::Add(1))?;
        tx.atomic("b count", Atomic::Add(1))
    })
}

#[test]
fn a_commit_whose_connection_breaks_happens_exactly_once() {
    let server = server();
    let ((proxy, db), direct) =
        (behind_proxy(&server, ""), kv::Database::open(server.url()).unwrap());
    let mut expected = 0;
    for text in ["BEGIN", "SET LOCAL", "COMMIT\0"] {
        for mishap in [Mishap::CutBefore, Mishap::CutAfter, Mishap::Straggle] {
            for rival in [None, Some(&direct)] {
                proxy.plan(text, mishap);
                increment(&db, rival).unwrap();
                expected += 1;
                assert!(!proxy.is_waiting());
                if mishap == Mishap::Straggle {
                    thread::sleep(Duration::from_millis(600));
                }
                let counts = ["a count", "b count"].map(|key| count(&direct, key));
                assert_eq!(counts, [expected; 2], "{mishap:?} at {text}");
            }
        }
    }
}

#[test]
fn a_commit_that_cannot_be_traced_is_unknown_and_an_idempotency_key_settles_it() {
    let server = server();
    let (proxy, db) = behind_proxy(&server, "timeout=1");
    let pay = || {
        db.transact(|tx| {
            tx.set_idempotency_key("payment")?;
            tx.atomic("balance", Atomic::Add(1))
        })
    };
    count(&db, "balance");
    proxy.refuse(true);
    proxy.plan("COMMIT\0", Mishap::CutAfter);
    assert_eq!(pay().unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    assert_eq!(pay().unwrap_err().kind(), ErrorKind::Unavailable);
    proxy.refuse(false);
    pay().unwrap();
    assert_eq!(count(&db, "balance"), 1);
}

#[test]
fn a_lost_snapshot_is_an_error_for_a_read_and_another_attempt_for_a_write() {
    let server = server();
    let (proxy, db) = behind_proxy(&server, "");
    let read = db.read(|tx| tx.get("a").inspect(|_| proxy.cut_all()).and_then(|_| tx.get("b")));
    assert_eq!(read.unwrap_err().kind(), ErrorKind::Unavailable);

    let mut attempts = 0;
    let write = db.transact(|tx| {
        attempts += 1;
        tx.get("a")?;
        if attempts == 1 {
            proxy.cut_all();
        }
        // Even a closure that hides the error runs again.
        Ok(tx.get("b").is_ok())
    });
    assert_eq!((write.unwrap(), attempts), (true, 2));
}

#[test]
fn work_and_watches_wait_out_a_restart() {
    let server = Postgres::start("");
    let db = kv::Database::open(server.url()).unwrap();
    increment(&db, None).unwrap();
    let watch = db.read(|tx| tx.watch_key("a count")).unwrap();
    server.crash();
    thread::scope(|scope| {
        scope.spawn(|| increment(&db, None).unwrap());
        server.resume();
    });
    assert!(watch.wait(Duration::from_secs(60)).unwrap());
    assert_eq!(count(&db, "a count"), 2);
}

#[test]
fn a_full_pool_is_a_clear_error_but_never_blocks_a_transaction_inside_another() {
    let server = server();
    let db = kv::Database::open(server.url() + "?pool_size=1&timeout=1").unwrap();
    let held = db.begin().unwrap();
    increment(&db, None).unwrap();
    let error =
        thread::scope(|scope| scope.spawn(|| increment(&db, None)).join()).unwrap().unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unavailable && error.to_string().contains("pool_size"),
        "{error}"
    );
    drop(held);
    thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| increment(&db, None).unwrap())));
    assert_eq!(count(&db, "a count"), 9);
}

#[test]
fn a_client_that_hangs_in_its_commit_holds_up_only_its_partitions_and_not_for_ever() {
    let server = server();
    let ((proxy, db), direct) =
        (behind_proxy(&server, ""), kv::Database::open(server.url()).unwrap());
    let holders = "SELECT count(*) FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND state LIKE 'idle in%'";
    proxy.plan("COMMIT\0", Mishap::Freeze);
    thread::scope(|scope| {
        let hanging = scope.spawn(|| increment(&db, None));
        eventually(|| !proxy.is_waiting() && server.sql(holders) == "1");
        direct.transact(|tx| tx.set("c is another partition", "")).unwrap();
        assert_eq!((count(&direct, "a count"), &*server.sql(holders)), (0, "1"));
        increment(&direct, None).unwrap();
        hanging.join().unwrap().unwrap();
    });
    assert_eq!(count(&direct, "b count"), 2);
}

#[test]
fn old_history_is_trimmed_and_a_transaction_that_needed_it_conflicts() {
    let server = server();
    let db = kv::Database::open(server.url()).unwrap();
    let mut old = db.begin().unwrap();
    old.get("a read").unwrap();
    old.set("a write", "").unwrap();
    increment(&db, None).unwrap();
    server.sql("UPDATE lodger.lodger_history SET time = now() - interval '1 hour'");

    let other = kv::Database::open(server.url()).unwrap();
    increment(&other, None).unwrap();
    eventually(|| server.sql("SELECT count(*) FROM lodger.lodger_history") == "2");
    assert_eq!(old.commit().unwrap_err().kind(), ErrorKind::Conflict);
}
