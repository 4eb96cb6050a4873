//! Hosts that hang, vanish or turn read-only, slow links, and what the server logs.
//!
//! A call that stayed with a bad host would fail after the URL's `timeout`, so success shows that
//! it left in time.

use std::thread;
use std::time::Duration;

use lodger::Database;
use lodger::kv::{self, Atomic, ErrorKind};
use lodger_servers::{Mishap, Postgres, Proxy};

use crate::{complaints, count, eventually, player, server, store};

fn proxy(server: &Postgres) -> Proxy {
    Proxy::start(server.port(), Duration::ZERO)
}

fn open(ports: &[u16], parameters: &str) -> kv::Database {
    kv::Database::open(format!("{}?{parameters}", Postgres::url_of(ports))).unwrap()
}

fn increment(db: &kv::Database) -> kv::Result<()> {
    db.transact(|tx| tx.atomic("count", Atomic::Add(1)))
}

/// Leaves several idle connections in the pool.
fn fill_pool(db: &kv::Database) {
    drop([(); 8].map(|()| db.begin().unwrap()));
}

#[test]
fn a_host_that_accepts_and_hangs_is_passed_over() {
    let server = server();
    let hung = proxy(&server);
    hung.vanish(true);
    let db = open(&[hung.port(), server.port()], "timeout=10&connect_timeout=60");
    fill_pool(&db);
    increment(&db).unwrap();
    assert_eq!(count(&db, "count"), 1);
}

#[test]
fn calls_and_watches_on_pooled_connections_leave_a_host_that_vanishes() {
    let primary = Postgres::start("");
    let standby = primary.start_standby();
    let route = proxy(&primary);
    let db = open(&[route.port(), standby.port()], "timeout=15");
    increment(&db).unwrap();
    fill_pool(&db);
    let watch = db.read(|tx| tx.watch_key("count")).unwrap();

    route.vanish(true);
    standby.promote();
    thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| increment(&db).unwrap())));
    assert_eq!(count(&db, "count"), 4);
    assert!(watch.wait(Duration::from_secs(60)).unwrap());
    assert_eq!(count(&open(&[primary.port()], ""), "count"), 1);
}

#[test]
fn a_commit_that_is_under_way_when_its_host_vanishes_happens_once_on_the_next() {
    let primary = Postgres::start("");
    let standby = primary.start_standby();
    let route = proxy(&primary);
    let db = open(&[route.port(), standby.port()], "timeout=15");
    route.plan("COMMIT\0", Mishap::Freeze);
    thread::scope(|scope| {
        scope.spawn(|| increment(&db).unwrap());
        eventually(|| !route.is_waiting());
        route.vanish(true);
        standby.promote();
    });
    assert_eq!(count(&db, "count"), 1);
}

#[test]
fn a_host_that_is_only_slow_to_answer_is_kept() {
    let server = server();
    let other_route = proxy(&server);
    let db = open(&[server.port(), other_route.port()], "");
    increment(&db).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| server.sql("BEGIN; LOCK lodger.lodger_rows; SELECT pg_sleep(5); COMMIT"));
        let sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
        // A read in an open transaction would fail, and not run again, if its host were left.
        let tx = db.begin().unwrap();
        eventually(|| server.sql(sleepers) == "1");
        assert!(tx.get("count").unwrap().is_some());
    });
}

#[test]
fn a_host_that_turns_read_only_is_left_and_its_connections_dropped() {
    let primary = server();
    let db = open(&[primary.port()], "");
    increment(&db).unwrap();
    drop(db);
    let standby = primary.start_lagging_standby();
    let db = open(&[primary.port(), standby.port()], "timeout=15");
    fill_pool(&db);

    primary.set("default_transaction_read_only", "on");
    standby.promote();
    increment(&db).unwrap();
    assert_eq!(count(&open(&[standby.port()], ""), "count"), 2);
    let ours = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'lodger'";
    eventually(|| primary.sql(ours) == "0");
}

#[test]
fn a_lone_host_that_is_read_only_serves_reads_and_takes_writes_again_later() {
    let server = server();
    let db = open(&[server.port()], "");
    increment(&db).unwrap();
    server.set("default_transaction_read_only", "on");
    let error = increment(&db).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
    assert!(error.to_string().contains("read-only"), "{error}");
    assert_eq!(count(&db, "count"), 1);

    server.set("default_transaction_read_only", "off");
    increment(&db).unwrap();
    assert_eq!(count(&db, "count"), 2);
}

/// Returns bytes that don't compress, and that differ from place to place.
fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

/// The link takes longer than `timeout`, and longer than the server waits for an idle client.
fn behind_slow_link(server: &Postgres) -> (Proxy, kv::Database) {
    let link = proxy(server);
    link.throttle(1_000_000);
    let db = kv::Database::options().max_retries(0);
    let db = db.open(Postgres::url_of(&[link.port()]) + "?timeout=5").unwrap();
    (link, db)
}

#[test]
fn one_large_value_crosses_a_slow_link_both_ways() {
    let server = server();
    let (link, db) = behind_slow_link(&server);
    let value = noise(12_000_000);
    db.transact(|tx| tx.set("large", &value)).unwrap();
    link.throttle(2_000_000);
    assert!(*db.read(|tx| tx.get("large")).unwrap().unwrap() == value);
    assert_eq!(complaints(&server), [""; 0]);
}

#[test]
fn many_long_keys_and_small_values_cross_a_slow_link() {
    let server = server();
    let (_link, db) = behind_slow_link(&server);
    let bytes = noise(12_000_000);
    let key = |number: usize| format!("key {number:0>900}");
    let mut tx = db.begin().unwrap();
    for (number, value) in bytes.chunks(12_000).enumerate() {
        tx.set(key(number), value).unwrap();
    }
    let overtaken = open(&[server.port()], "");
    let reader = overtaken.begin().unwrap();
    tx.commit().unwrap();

    let rows = overtaken.read(|tx| tx.range(..).rows()).unwrap();
    assert!(Vec::from_iter(rows.iter().flat_map(|(_, value)| value.iter().copied())) == bytes);
    // The history has all of its keys, and no others.
    for (read, conflicts) in [(key(999), true), (key(1000), false)] {
        let watch = reader.watch_key(read).unwrap();
        let patience = Duration::from_millis(if conflicts { 60_000 } else { 300 });
        assert_eq!(watch.wait(patience).unwrap(), conflicts);
    }
}

#[test]
fn writers_that_overtake_each_other_leave_no_error_in_the_servers_log() {
    let server = server();
    let stores = [(); 3].map(|()| store(&Database::open(server.url()).unwrap(), "a"));
    thread::scope(|scope| {
        for (first, store) in (0..).step_by(25).zip(&stores) {
            scope
                .spawn(move || (first..first + 25).for_each(|id| store.save(&player(id)).unwrap()));
        }
    });
    assert_eq!(stores[0].changes(None).unwrap().changes.len(), 75);

    // Threads may happen not to overlap, so here one commit is sure to be overtaken and one to conflict.
    let db = open(&[server.port()], "");
    let [mut blind, mut reading] = [(); 2].map(|()| db.begin().unwrap());
    reading.get("count").unwrap();
    increment(&db).unwrap();
    blind.atomic("count", Atomic::Add(1)).unwrap();
    reading.atomic("count", Atomic::Add(1)).unwrap();
    blind.commit().unwrap();
    assert_eq!(reading.commit().unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(count(&db, "count"), 2);
    assert_eq!(complaints(&server), [""; 0]);
}
