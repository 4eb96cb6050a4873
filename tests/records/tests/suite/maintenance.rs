//! Maintenance that runs by itself, and what it costs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use lodger::{Batch, Database, Edit, Error, ErrorKind, Feed, IndexState, RecordStore, Schema};
use lodger_cluster::Cluster;
use lodger_tests::games::{self, Season};
use serde_json::json;

use crate::evolution::{save, schema, state};
use crate::{Clock, eventually, maintained_database};

fn notes(index: &str) -> Schema {
    schema(&format!("message Note {{ {index} int32 id = 1 KEY; string text = 2; }}"))
}

fn indexed(key: &str) -> Schema {
    notes(&format!("option (lodger.record).index = {{ name: 'it' key: '{key}' }};"))
}

fn fill(store: &RecordStore) {
    save(store, "Note", (0..1100).map(|id| json!({"id": id, "text": "x"}))).unwrap();
}

fn delete_a_season(db: &Database, name: &str) -> RecordStore {
    let store = RecordStore::open(db, [name], games::schema()).unwrap();
    store.save(&Season::default()).unwrap();
    store.write(|tx| tx.delete::<Season>(0)).unwrap();
    store
}

fn rows_of_store(db: &Database, id: u64) -> usize {
    lodger::unstable::keys_of(db)
        .read(|tx| Ok(tx.range(&lodger::kv::Subspace::new(id)).count()))
        .unwrap()
}

#[test]
fn builds_sweeps_and_purges_happen_with_no_call() {
    let clock = Clock::default();
    let db = maintained_database(clock.options());
    fill(&RecordStore::open(&db, ["gone"], notes("")).unwrap());
    fill(&RecordStore::open(&db, ["a"], notes("")).unwrap());
    let seasons = delete_a_season(&db, "b");
    let store = RecordStore::open(&db, ["a"], indexed("text")).unwrap();
    assert!(rows_of_store(&db, 1) > 1100 && db.delete_tenant(["gone"]).unwrap());
    eventually(|| state(&store, "it") == IndexState::Readable && rows_of_store(&db, 1) == 0);

    let token = seasons.changes(None).unwrap().token;
    seasons
        .save(&Season::default())
        .and_then(|()| seasons.write(|tx| tx.delete::<Season>(0)))
        .unwrap();
    clock.skip_hours(91 * 24);
    eventually(|| {
        seasons.changes(Some(&token)).is_err_and(|it| it.kind() == ErrorKind::TokenExpired)
    });
    assert_eq!(db.stats().maintenance_failures, 0);
}

#[test]
fn work_that_one_opening_has_left_is_done_by_the_next_unless_that_has_it_turned_off() {
    let folder = tempfile::tempdir().unwrap();
    let location = crate::location(&folder);
    let db = Database::options().maintain_in_background(false).open(&location).unwrap();
    fill(&RecordStore::open(&db, ["a"], notes("")).unwrap());
    let store = RecordStore::open(&db, ["a"], indexed("text")).unwrap();
    std::thread::sleep(Duration::from_millis(1500));
    assert_eq!(state(&store, "it"), IndexState::WriteOnly);
    drop((db, store));

    let store = RecordStore::open_existing(&Database::open(&location).unwrap(), ["a"]).unwrap();
    eventually(|| state(&store, "it") == IndexState::Readable);
}

#[test]
fn tenants_with_nothing_due_cost_nothing() {
    let cost = |tenants: usize| {
        let db = crate::database();
        // Each has a purge ahead of it.
        (0..tenants).for_each(|number| drop(delete_a_season(&db, &number.to_string())));
        db.maintain().unwrap();
        let before = db.stats();
        db.maintain().unwrap();
        (db.stats().usage.keys_read - before.usage.keys_read, db.stats().commits - before.commits)
    };
    assert_eq!([cost(1), cost(60)], [(1, 0); 2]);
}

#[test]
fn only_the_first_of_a_stores_deletions_writes_to_the_agenda() {
    let db = crate::database();
    let store = delete_a_season(&db, "a");
    let shared = || {
        lodger::unstable::keys_of(&db)
            .read(|tx| tx.range(&lodger::kv::Subspace::new(0)).rows())
            .unwrap()
    };
    let before = shared();
    delete_a_season(&db, "a");
    assert!(shared() == before && store.verify().unwrap().is_empty());
}

#[test]
fn a_request_that_is_under_way_during_a_purge_gets_a_task_of_its_own() {
    let clock = Clock::default();
    let db = crate::database_with(clock.options());
    let store = RecordStore::open(&db, ["a"], games::schema()).unwrap();
    store.apply(&Batch::new([Edit::save(&Season::default())]).request_id("old")).unwrap();
    clock.skip_hours(91 * 24);
    let mut attempts = 0;
    let write = store.write(|tx| {
        attempts += 1;
        // A token from a transaction is remembered as a request is.
        tx.save(&Season::default())?;
        tx.changes(&Feed::new(), None)?;
        if attempts == 1 { db.maintain().map(drop) } else { Ok(()) }
    });
    write.unwrap();
    assert_eq!((attempts, store.verify().unwrap()), (2, vec![]));
}

#[test]
fn a_failure_is_counted_listed_and_tried_again_and_holds_up_no_other_store() {
    let clock = Clock::default();
    let is_broken = Arc::new(AtomicBool::new(true));
    let flag = Arc::clone(&is_broken);
    let function = move |values: &[lodger::Value]| match flag.load(Relaxed) {
        true => Err(Error::new(ErrorKind::Unavailable, "the dictionary is away")),
        false => Ok(values[0].clone()),
    };
    let db = maintained_database(clock.options().key_function("app.f", function));
    ["a", "b"].iter().for_each(|name| fill(&RecordStore::open(&db, [name], notes("")).unwrap()));
    let sound = RecordStore::open(&db, ["b"], indexed("text")).unwrap();
    let failing = RecordStore::open(&db, ["a"], indexed("app.f(text)")).unwrap();
    eventually(|| {
        state(&sound, "it") == IndexState::Readable
            && !db.maintenance_failures().unwrap().is_empty()
    });
    let failure = &db.maintenance_failures().unwrap()[0];
    assert!(
        failure.to_string().starts_with("the store \"a\"") && failure.message.contains("away"),
        "{failure}"
    );
    assert!(db.stats().maintenance_failures > 0);
    // The error is no fault of the records.
    assert_eq!(failing.read(|tx| tx.indexes()).unwrap()[0].refused, 0);

    is_broken.store(false, Relaxed);
    clock.skip_hours(1);
    eventually(|| {
        state(&failing, "it") == IndexState::Readable
            && db.maintenance_failures().unwrap().is_empty()
    });
}

#[test]
fn closing_stops_it_in_the_middle_of_a_build() {
    let folder = tempfile::tempdir().unwrap();
    let location = crate::location(&folder);
    let slow = |values: &[lodger::Value]| {
        std::thread::sleep(Duration::from_millis(5));
        Ok(values[0].clone())
    };
    let built = |store: &RecordStore| store.read(|tx| tx.indexes()).unwrap()[0].built;
    let db = Database::options().key_function("app.f", slow).open(&location).unwrap();
    fill(&RecordStore::open(&db, ["a"], notes("")).unwrap());
    let store = RecordStore::open(&db, ["a"], indexed("app.f(text)")).unwrap();
    eventually(|| built(&store) > 0);
    drop((db, store));

    let db = Database::options().maintain_in_background(false).open(&location).unwrap();
    assert!(built(&RecordStore::open_existing(&db, ["a"]).unwrap()) < 1100);
    assert_eq!(db.maintenance_failures().unwrap(), []);
}

#[test]
fn a_cluster_maintains_its_tenants_at_their_homes() {
    let folder = tempfile::tempdir().unwrap();
    let cluster = Cluster::local(&folder, 3).unwrap();
    fill(&cluster.store(["a"], notes("")).unwrap());
    let store = cluster.store(["a"], indexed("text")).unwrap();
    eventually(|| state(&store, "it") == IndexState::Readable);
    assert_eq!(
        (cluster.verify(["a"]).unwrap(), cluster.maintenance_failures().unwrap()),
        (vec![], vec![])
    );
}

#[test]
fn a_fold_that_fails_shows_in_the_status_until_one_succeeds() {
    let db = crate::database();
    let words = notes("option (lodger.record).index = { name: 'it' kind: TEXT key: 'text' };");
    let store = RecordStore::open(&db, ["a"], words).unwrap();
    fill(&store);
    let raw = lodger::unstable::keys_of(&db);
    let manifest = lodger::kv::tuple::pack((1, 1, 0));
    let sound = raw.read(|tx| tx.get(&manifest)).unwrap().unwrap();
    let error_after_writes = |stored: &[u8], first: i32| {
        raw.transact(|tx| tx.set(&manifest, stored)).unwrap();
        save(&store, "Note", (first..first + 1100).map(|id| json!({"id": id, "text": "x"})))
            .unwrap();
        store.read(|tx| tx.indexes()).unwrap().remove(0).error
    };
    assert!(error_after_writes(&sound[..8], 2000).unwrap().contains("damaged"));
    assert_eq!(error_after_writes(&sound, 4000), None);
}
