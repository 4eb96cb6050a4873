//! References, and moving a record to another zone.

mod model;

use lodger::limits::CASCADE_RECORDS_AT_ONCE;
use lodger::{
    AnyRecord, Build, Database, ErrorKind, IndexState, RecordKey, RecordStore, Reference, Schema,
    Stored,
};
use lodger_notes::albums::{self, Album, Order, Photo, album, order, photo};
use serde_json::json;

use crate::damage::{assert_fails, plant};
use crate::evolution::{save, schema, state};

const VIOLATION: ErrorKind = ErrorKind::ReferenceViolation;

pub(crate) fn open(db: &Database) -> RecordStore {
    RecordStore::open(db, ["a"], albums::schema()).unwrap()
}

/// Of albums, orders and photos.
pub(crate) fn counts(store: &RecordStore) -> Vec<u64> {
    store.read(|tx| tx.sizes()).unwrap().iter().map(|size| size.records).collect()
}

#[test]
fn a_violation_names_the_records_and_stays_in_its_zone() {
    let store = open(&crate::database());
    store.save(&album("x", 1)).unwrap();
    assert_fails(
        store.save(&photo("y", 7, 1)),
        VIOLATION,
        &[r#"Photo ("y", 7)"#, r#"Album ("y", 1)"#],
    );
    store.write(|tx| tx.save(&order("x", 3, 7)).and(tx.save(&photo("x", 7, 1)))).unwrap();
    assert_fails(
        store.write(|tx| tx.delete::<Album>(("x", 1))),
        VIOLATION,
        &["can't delete albums.Album", r#"Order ("x", 3)"#],
    );
    assert!(store.delete_zone("x").unwrap());
    assert_eq!(counts(&store), [0, 0, 0]);
}

#[test]
fn a_new_reference_and_the_deletion_of_its_target_never_both_commit() {
    for deletion_is_first in [false, true] {
        let store = open(&crate::database());
        store.save(&album("x", 1)).unwrap();
        let delete = |tx: &mut lodger::Writer<'_>| tx.delete::<Album>(("x", 1)).map(drop);
        let save = |tx: &mut lodger::Writer<'_>| tx.save(&photo("x", 7, 1));
        let [first, second] = if deletion_is_first { [delete, save] } else { [save, delete] };
        let mut meanwhile = Some(first);
        let outcome = store.write(|tx| {
            tx.load::<Order>(("x", 0))?;
            meanwhile.take().into_iter().try_for_each(|work| store.write(work))?;
            second(tx)
        });
        assert_eq!((outcome.is_err(), counts(&store)), (deletion_is_first, vec![0, 0, 0]));
    }
}

#[test]
fn targets_and_referrers_come_in_groups() {
    let store = open(&crate::database());
    let photos =
        [photo("x", 1, 1), photo("x", 2, 0), Photo { similar: vec![2, 1], ..photo("x", 3, 1) }];
    store
        .write(|tx| tx.save_all(&photos).and(tx.save_all(&[album("x", 0), album("x", 1)])))
        .unwrap();
    let read = store.read(|tx| {
        assert_eq!(
            tx.targets(Photo::PHOTO_ALBUM_REFERENCE, &photos[..2])?,
            [vec![album("x", 1)], vec![]]
        );
        assert_eq!(tx.targets(Photo::PHOTO_SIMILAR_REFERENCE, &photos[2..])?, [&photos[..2]]);
        let inside = tx.referrers(Photo::PHOTO_ALBUM_REFERENCE, [("x", 1), ("x", 0), ("y", 1)])?;
        assert_eq!(inside, [vec![photos[0].clone(), photos[2].clone()], vec![], vec![]]);
        let key = |name| [RecordKey::new(name, ["x", "1"])];
        assert_eq!(
            tx.referrers(Reference::named("photo_album_reference"), key("Album"))?[0].len(),
            2
        );
        assert_fails(
            tx.referrers(Reference::named("photo_album_reference"), key("Order")),
            ErrorKind::InvalidArgument,
            &["Album"],
        );
        tx.explain(Photo::query().filter(Photo::SPACE.eq("x") & Photo::ALBUM.eq(1)))
    });
    assert!(read.unwrap().to_string().contains("photo_album_reference"));
}

#[test]
fn a_large_cascade_looks_ahead_and_finishes_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let location = crate::location(&folder);
    let options = Database::options().max_age(std::time::Duration::from_secs(600));
    let store = open(&options.clone().maintain_in_background(false).open(&location).unwrap());
    let last = CASCADE_RECORDS_AT_ONCE as i32 + 1500;
    store
        .write(|tx| tx.save_all(&[album("x", 1), Album { parent: Some(1), ..album("x", 2) }]))
        .unwrap();
    store.write(|tx| tx.save_all(&Vec::from_iter((1..=last).map(|id| photo("x", id, 2))))).unwrap();
    let delete = || store.write(|tx| tx.delete::<Album>(("x", 1)));

    store.save(&order("x", 1, last)).unwrap();
    assert_fails(delete(), VIOLATION, &["Order"]);
    store.save(&Order { album: Some(2), ..order("x", 1, last) }).unwrap();
    delete().unwrap();
    assert!((1400..1600).contains(&counts(&store)[2]));
    assert_fails(store.save(&order("x", 2, last)), VIOLATION, &["doesn't exist"]);
    assert_fails(
        store.save(&photo("x", last, 0)),
        ErrorKind::Unavailable,
        &["about to be deleted"],
    );
    assert_fails(store.save(&album("x", 2)), ErrorKind::Unavailable, &["still being deleted"]);
    assert_eq!(store.verify().unwrap(), []);
    drop(store);

    let store = open(&options.open(&location).unwrap());
    crate::eventually(|| store.save(&album("x", 2)).is_ok());
    assert_eq!((counts(&store), store.verify().unwrap()), (vec![1, 0, 0], vec![]));
}

fn tasks(option: &str) -> Schema {
    schema(&format!(
        "message List {{ int32 id = 1 KEY; }} message Task {{ int32 id = 1 KEY; repeated int32 lists = 2 {option}; }}"
    ))
}

#[test]
fn a_reference_that_is_added_reports_the_dangling_ones_and_holds_meanwhile() {
    for count in [10, 1200] {
        let db = crate::database();
        let store = RecordStore::open(&db, ["a"], tasks("")).unwrap();
        save(&store, "List", [json!({"id": 1}), json!({"id": 2})]).unwrap();
        save(
            &store,
            "Task",
            (0..count).map(
                |id| json!({"id": id, "lists": if id == 4 { vec![1, 9] } else { vec![1, 2] }}),
            ),
        )
        .unwrap();

        let store = RecordStore::open(
            &db,
            ["a"],
            tasks("[(lodger.references) = { to: 'List' on_delete: CLEAR }]"),
        )
        .unwrap();
        assert_fails(
            save(&store, "Task", [json!({"id": 5, "lists": [8]})]),
            VIOLATION,
            &["List (8)"],
        );
        store.write(|tx| tx.delete::<AnyRecord>(RecordKey::new("List", [1]))).unwrap();
        let lists = |id: i32| {
            json!(store.load::<AnyRecord>(RecordKey::new("Task", [id])).unwrap())["lists"].clone()
        };
        assert_eq!([lists(4), lists(count - 1)], [json!([9]), json!([2])]);
        assert_fails(
            store.build(Build::pending()),
            VIOLATION,
            &["1 record", "Task (4) refers to app.List (9)"],
        );
        assert!(store.verify().unwrap()[0].message.contains("List (9)"));

        save(&store, "List", [json!({"id": 9})]).unwrap();
        store.build(Build::pending()).unwrap();
        assert_eq!(
            (state(&store, "task_lists_reference"), store.verify().unwrap()),
            (IndexState::Readable, vec![])
        );
    }
}

#[test]
fn verify_finds_a_target_that_is_lost() {
    let db = crate::database();
    let store = open(&db);
    store.write(|tx| tx.save(&album("x", 1)).and(tx.save(&photo("x", 7, 1)))).unwrap();
    plant(&db, "a", 0, |_| None);
    assert!(
        store
            .verify()
            .unwrap()
            .iter()
            .any(|problem| problem.message.contains("which doesn't exist"))
    );
}

#[test]
fn a_record_moves_with_its_dependents_assets_and_creation_time() {
    let db = crate::database();
    let store = open(&db);
    let file = Some(store.put_asset(&b"jpeg"[..]).unwrap());
    let picture = Photo { file, slug: Some("sea".into()), ..photo("x", 7, 1) };
    let albums = [
        Album { cover: Some(7), ..album("x", 1) },
        Album { cover: Some(7), ..album("x", 2) },
        album("z", 1),
    ];
    store.write(|tx| tx.save_all(&albums).and(tx.save(&picture))).unwrap();
    let before = store.load::<Stored<Photo>>(("x", 7)).unwrap().unwrap();

    assert_fails(
        store.write(|tx| tx.move_to_zone::<Photo>(("x", 7), "y")),
        VIOLATION,
        &[r#"Album ("y", 1)"#],
    );
    assert_fails(
        store.write(|tx| tx.move_to_zone::<Album>(("x", 1), "z")),
        ErrorKind::AlreadyExists,
        &[],
    );
    assert_fails(
        store.write(|tx| tx.move_to_zone::<Album>(("x", 5), "y")),
        ErrorKind::NotFound,
        &[],
    );
    store.write(|tx| tx.move_to_zone::<Album>(("x", 1), "y")).unwrap();
    assert_eq!(db.maintain().unwrap().assets_removed, 0);

    let after = store.load::<Stored<Photo>>(("y", 7)).unwrap().unwrap();
    assert_eq!(
        (after.created, &after.record),
        (before.created, &Photo { space: "y".into(), ..picture })
    );
    assert_eq!(store.load(("x", 2)).unwrap(), Some(album("x", 2)));
    assert_eq!((counts(&store), store.verify().unwrap()), (vec![3, 0, 1], vec![]));
}
