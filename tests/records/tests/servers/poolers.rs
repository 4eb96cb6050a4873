//! Settings that change under a connection, and poolers that share one among clients.

use std::thread;

use lodger::kv::{self, Atomic};
use lodger::{Database, ErrorKind};
use lodger_servers::{PgBouncer, Postgres};

use crate::{Device, complaints, count, player, server, store};

/// Makes the server note the `synchronous_commit` of each commit, as it commits.
fn note_syncs(server: &Postgres) {
    server.sql(
        "CREATE TABLE public.syncs (setting text);
         CREATE FUNCTION public.note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             INSERT INTO public.syncs VALUES (current_setting('synchronous_commit'));
             RETURN NULL;
         END $$;
         CREATE CONSTRAINT TRIGGER note AFTER INSERT ON lodger.lodger_history
             INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION public.note()",
    );
}

fn noted_syncs(server: &Postgres) -> String {
    server.sql("SELECT string_agg(DISTINCT setting, ' ') FROM public.syncs")
}

#[test]
fn commits_stay_synced_after_the_server_is_told_otherwise() {
    let server = server();
    let db = kv::Database::open(server.url()).unwrap();
    let increment = |tx: &mut kv::Transaction| tx.atomic("count", Atomic::Add(1));
    db.transact(increment).unwrap();
    note_syncs(&server);

    let mut overtaken = db.begin().unwrap();
    server.set("synchronous_commit", "off");
    db.transact(increment).unwrap();
    increment(&mut overtaken).and_then(|()| overtaken.commit()).unwrap();
    assert_eq!(noted_syncs(&server), "on");

    // Any other level is the operator's choice.
    server.set("synchronous_commit", "remote_apply");
    db.transact(increment).unwrap();
    assert_eq!(noted_syncs(&server), "on remote_apply");
}

#[test]
fn a_pooler_in_transaction_mode_works_and_its_other_clients_notice_nothing() {
    let server = Postgres::start("fsync = off\nsynchronous_commit = off");
    let pooler = PgBouncer::start(&server, "transaction", 3);
    let stores = [(); 4].map(|()| store(&Database::open(pooler.url()).unwrap(), "a"));
    // Creating a store takes a second connection, which the writers below could use up.
    stores[0].save(&player(0)).unwrap();
    note_syncs(&server);
    let db = kv::Database::open(pooler.url()).unwrap();
    thread::scope(|scope| {
        for (first, store) in (0..).step_by(20).zip(&stores) {
            let db = &db;
            scope.spawn(move || {
                for id in first..first + 20 {
                    store.save(&player(id)).unwrap();
                    assert_eq!(store.load(("", id)).unwrap(), Some(player(id)));
                    db.transact(|tx| tx.atomic("count", Atomic::Add(1))).unwrap();
                }
            });
        }
    });
    assert_eq!(count(&db, "count"), 80);
    assert_eq!(stores[0].verify().unwrap(), []);
    Device::default().check_converges(&stores[0]);
    db.compact().unwrap();
    assert!(db.disk_bytes().unwrap() > 100_000);
    assert_eq!(noted_syncs(&server), "on");
    assert_eq!(complaints(&server), [""; 0]);

    // These overlap, so they get all of the pooler's connections between them.
    let leftovers = "SELECT name FROM pg_sleep(0.5), LATERAL (
                         SELECT name FROM pg_settings WHERE source = 'session'
                         UNION SELECT name FROM pg_prepared_statements) AS names
                     WHERE name NOT IN ('application_name', 'client_encoding')";
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_eq!(server.try_sql(&pooler.url(), leftovers).unwrap(), ""));
        }
    });
}

#[test]
fn a_pooler_in_session_mode_works_and_one_in_statement_mode_is_refused() {
    let server = server();
    let pooler = PgBouncer::start(&server, "session", 20);
    let store = store(&Database::open(pooler.url()).unwrap(), "a");
    store.save(&player(1)).unwrap();
    assert_eq!(store.load(("", 1)).unwrap(), Some(player(1)));

    let pooler = PgBouncer::start(&server, "statement", 20);
    let error = Database::open(pooler.url()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
    assert!(error.to_string().contains("statement pooling"), "{error}");
}
