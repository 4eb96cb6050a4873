//! However the tables go back in time, a token that covers a lost commit expires, and no other does.

use lodger::{Database, ErrorKind, RecordStore, kv};
use lodger_servers::Postgres;

use crate::{Device, failure, player, server, store};

const TABLES: [&str; 4] = ["format", "rows", "partitions", "history"];

/// Two devices of one store: one has synced before the backup, and one after it.
struct Devices {
    early: Device,
    late: Device,
}

impl Devices {
    fn sync_around(store: &RecordStore, back_up: impl FnOnce()) -> Self {
        let mut devices = Self { early: Device::default(), late: Device::default() };
        store.save(&player(1)).unwrap();
        devices.early.catch_up(store).unwrap();
        back_up();
        store.save(&player(2)).unwrap();
        devices.late.catch_up(store).unwrap();
        devices
    }

    /// New commits must not bring the lost one's token back to life.
    fn check_after_restore(&mut self, store: &RecordStore) {
        for id in 3..20 {
            assert_eq!(failure(self.late.catch_up(store)), Some(ErrorKind::TokenExpired), "{id}");
            store.save(&player(id)).unwrap();
        }
        self.early.check_converges(store);
    }
}

fn open(server: &Postgres) -> RecordStore {
    store(&Database::open(server.url()).unwrap(), "a")
}

fn dump(server: &Postgres) {
    server.run("pg_dump", ["-Fc", "-f", "dump", "-d", &server.url()]);
}

fn restore(server: &Postgres, flag: &str) {
    server.run("pg_restore", ["-e", flag, "-d", &server.url(), "dump"]);
}

fn reload_after(server: &Postgres, emptying: &str) {
    server.sql(&TABLES.map(|table| format!("{emptying} lodger.lodger_{table};")).concat());
    restore(server, "--data-only");
}

/// Makes new connections see a clock that is an hour behind, and has been since the server started.
fn slow_the_clock(server: &Postgres) {
    server.sql("CREATE SCHEMA slow; ALTER ROLE lodger SET search_path = slow, pg_catalog");
    for name in ["now", "pg_postmaster_start_time"] {
        server.sql(&format!(
            "CREATE FUNCTION slow.{name}() RETURNS timestamptz STABLE LANGUAGE sql
             AS $$ SELECT pg_catalog.{name}() - interval '1 hour' $$"
        ));
    }
}

#[test]
fn rows_that_are_reloaded_under_a_running_process_expire_the_later_tokens() {
    for emptying in ["TRUNCATE", "DELETE FROM"] {
        let server = server();
        let store = open(&server);
        let mut devices = Devices::sync_around(&store, || dump(&server));
        reload_after(&server, emptying);
        devices.check_after_restore(&store);
    }
}

#[test]
fn tables_that_are_replaced_under_a_running_process_expire_the_later_tokens() {
    let server = server();
    let store = open(&server);
    let mut devices = Devices::sync_around(&store, || dump(&server));
    restore(&server, "--clean");
    devices.check_after_restore(&store);
    devices.check_after_restore(&open(&server));
}

#[test]
fn a_second_restore_of_one_dump_expires_the_tokens_from_after_the_first() {
    let server = server();
    let store = open(&server);
    Devices::sync_around(&store, || dump(&server));
    reload_after(&server, "TRUNCATE");
    let mut between = Device::default();
    store.save(&player(3)).unwrap();
    between.catch_up(&store).unwrap();

    reload_after(&server, "TRUNCATE");
    for id in 4..20 {
        store.save(&player(id)).unwrap();
        assert_eq!(failure(between.catch_up(&store)), Some(ErrorKind::TokenExpired));
    }
}

#[test]
fn a_transaction_that_is_open_during_a_reload_does_not_hide_it() {
    let server = server();
    let db = kv::Database::open(server.url()).unwrap();
    let write = |mut tx: kv::Transaction| tx.set("key", "").and_then(|()| tx.commit()).unwrap();
    write(db.begin().unwrap());
    dump(&server);
    let open = db.begin().unwrap();
    assert!(open.snapshot().get("key").unwrap().is_some());
    let lost = write(db.begin().unwrap()).unwrap();
    reload_after(&server, "DELETE FROM");

    write(open);
    write(db.begin().unwrap());
    assert!(!db.read(|tx| tx.includes_commit("key", lost)).unwrap());
}

#[test]
fn a_promoted_standby_with_a_slow_clock_expires_the_tokens_that_it_never_saw() {
    let primary = server();
    let mut standby = None;
    let mut devices =
        Devices::sync_around(&open(&primary), || standby = Some(primary.start_lagging_standby()));
    let standby = standby.unwrap();
    primary.crash();
    standby.promote();

    slow_the_clock(&standby);
    let store = open(&standby);
    devices.check_after_restore(&store);
    standby.sql("ALTER ROLE lodger RESET search_path");
    devices.check_after_restore(&open(&standby));

    // What the server knows of lost commits leaves with the store.
    let folder = Database::temporary().unwrap();
    store.database().move_tenant(["a"], &folder).unwrap();
    devices.check_after_restore(&crate::store(&folder, "a"));
}

#[test]
fn restarts_and_upkeep_expire_no_token() {
    let server = Postgres::start("");
    let store = open(&server);
    let mut devices = Vec::new();
    for (id, upkeep) in (0..).zip(["VACUUM FULL", "VACUUM FREEZE", "REINDEX SCHEMA lodger"]) {
        store.save(&player(id)).unwrap();
        let mut device = Device::default();
        device.catch_up(&store).unwrap();
        devices.push(device);
        server.sql(upkeep);
        store.save(&player(id + 10)).unwrap();
        server.crash();
        server.resume();
    }
    store.save(&player(20)).unwrap();
    devices.iter_mut().for_each(|device| device.check_converges(&store));
}

#[test]
fn only_a_break_adds_a_gap_and_the_oldest_gaps_are_joined() {
    let server = server();
    let db = kv::Database::open(server.url()).unwrap();
    let write = || {
        let receipt = db.transact(|tx| tx.set("key", "").map(|()| tx.receipt())).unwrap();
        receipt.version().unwrap()
    };
    let gaps = || db.read(|tx| tx.lost_versions("key")).unwrap().len();
    let includes = |version| db.read(|tx| tx.includes_commit("key", version)).unwrap();
    let first = write();
    for _ in 0..5 {
        let mut overtaken = db.begin().unwrap();
        write();
        overtaken.set("key", "").and_then(|()| overtaken.commit()).unwrap();
    }
    assert_eq!(gaps(), 1);

    // Empty ranges stand in for the gaps of many more restarts.
    server.sql(&format!(
        "UPDATE lodger.lodger_partitions SET gaps = gaps || (
             SELECT string_agg(int8send(next) || int8send(next), '')
             FROM generate_series(1, {}), LATERAL (SELECT version + 1 AS next) AS empty)
         WHERE version > 0",
        1000 - 2
    ));
    let second = write();
    assert!(gaps() == 1000 && includes(first));
    server.sql("UPDATE lodger.lodger_partitions SET version = version");
    let third = write();
    assert_eq!(gaps(), 1000);
    assert_eq!([first, second, second + 1, third].map(includes), [false, true, false, true]);
}
