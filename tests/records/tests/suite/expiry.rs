//! Records that delete themselves. The [model](crate::references) has them with references.

use std::io::Cursor;
use std::time::{Duration, SystemTime};

use lodger::RecordStore;
use lodger_notes::albums::{self, Album, album, photo};
use serde_json::json;

use crate::evolution::{save, schema};
use crate::references::{counts, open};
use crate::{Clock, database_with, eventually, maintained_database};

fn expiring(id: i32, minutes: u64) -> Album {
    Album {
        purge_at: Some((SystemTime::now() + Duration::from_mins(minutes)).into()),
        ..album("x", id)
    }
}

#[test]
fn it_happens_with_no_call_and_is_an_ordinary_deletion() {
    let clock = Clock::default();
    let store = open(&maintained_database(clock.options()));
    store
        .write(|tx| {
            tx.save_all(&[expiring(1, 30), expiring(2, 30), expiring(3, 90)])
                .and(tx.save(&photo("x", 7, 1)))
        })
        .unwrap();
    store.save(&album("x", 2)).unwrap();
    let token = store.changes(None).unwrap().token;
    clock.skip_hours(1);
    eventually(|| counts(&store) == [2, 0, 0]);
    assert_eq!(store.changes(Some(&token)).unwrap().changes.len(), 2);
    clock.skip_hours(1);
    eventually(|| counts(&store) == [1, 0, 0]);
}

#[test]
fn stores_with_nothing_due_cost_nothing() {
    let db = crate::database();
    let reads_of_maintenance = |tenants: std::ops::Range<u32>| {
        for tenant in tenants {
            RecordStore::open(&db, [tenant.to_string()], albums::schema())
                .unwrap()
                .save(&expiring(1, 600))
                .unwrap();
        }
        let before = db.stats();
        db.maintain().unwrap();
        let after = db.stats();
        (after.usage.keys_read - before.usage.keys_read, after.commits - before.commits)
    };
    assert_eq!(reads_of_maintenance(0..1), reads_of_maintenance(1..100));
}

#[test]
fn it_goes_with_moves_and_restores() {
    let clock = Clock::default();
    let [first, second, third] = [(); 3].map(|()| database_with(clock.options()));
    open(&first)
        .write(|tx| tx.save_all(&Vec::from_iter((0..1100).map(|id| expiring(id, 30)))))
        .unwrap();
    let mut backup = Vec::new();
    first.backup(&mut backup).unwrap();
    first.move_tenant(["a"], &second).unwrap();
    third.restore(Cursor::new(backup)).unwrap();
    clock.skip_hours(1);
    assert_eq!(
        [first, second, third].map(|db| db.maintain().unwrap().records_expired),
        [0, 1100, 1100]
    );
}

#[test]
fn an_option_that_is_added_holds_for_the_records_that_are_there() {
    let with = |option: &str| {
        schema(&format!(
            "import 'google/protobuf/timestamp.proto'; message A {{ int32 id = 1 KEY; google.protobuf.Timestamp at = 2 {option}; }}"
        ))
    };
    let db = crate::database();
    let times = [
        json!("0001-01-01T00:00:00Z"),
        json!("2020-01-01T00:00:00Z"),
        json!("9999-12-31T23:59:59Z"),
        json!(null),
    ];
    let store = RecordStore::open(&db, ["a"], with("")).unwrap();
    save(&store, "A", (0..1200).map(|id| json!({"id": id, "at": times[id % 4]}))).unwrap();
    assert_eq!(db.maintain().unwrap().records_expired, 0);
    RecordStore::open(&db, ["a"], with("[(lodger.expires) = true]")).unwrap();
    assert_eq!(db.maintain().unwrap().records_expired, 600);
    assert_eq!(store.verify().unwrap(), []);
}

#[test]
fn records_that_guard_each_other_go_together_and_one_that_cant_go_holds_up_no_other() {
    let at = "google.protobuf.Timestamp at = 2 [(lodger.expires) = true]";
    let to = |name: &str, rule: &str| {
        format!("[(lodger.references) = {{ to: '{name}' on_delete: {rule} }}]")
    };
    let schema = schema(&format!(
        "import 'google/protobuf/timestamp.proto';
         message A {{ int32 id = 1 KEY; {at}; int32 b = 3 {}; }} message B {{ int32 id = 1 KEY; {at}; int32 a = 3 {}; }}
         message C {{ option (lodger.record).index = {{ name: 'c' kind: UNIQUE key: ['a'] }}; int32 id = 1 KEY; int32 a = 2 {}; }}",
        to("B", "RESTRICT"), to("A", "RESTRICT"), to("A", "CLEAR")
    ));
    let db = crate::database();
    let store = RecordStore::open(&db, ["a"], schema).unwrap();
    let at = "2020-01-01T00:00:00Z";
    save(&store, "A", (1..=3).map(|id| json!({"id": id, "at": at}))).unwrap();
    save(&store, "B", [json!({"id": 1, "at": at, "a": 1})]).unwrap();
    save(&store, "A", [json!({"id": 1, "at": at, "b": 1})]).unwrap();
    save(&store, "C", [json!({"id": 1}), json!({"id": 2, "a": 2})]).unwrap();
    assert_eq!((db.maintain().unwrap().records_expired, counts(&store)), (3, vec![1, 0, 2]));
}
