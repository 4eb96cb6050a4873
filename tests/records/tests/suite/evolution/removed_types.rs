//! A removed type's records are hidden, come back with a revert, and go in the end.

use std::io::Cursor;
use std::time::Duration;

use lodger::{Database, Effect, ErrorKind, Field, Query, RecordStore, Schema};
use serde_json::json;

use super::{all, assert_refused, save, schema};
use crate::Clock;

const NOTE: &str = "message Note { int32 id = 1 KEY; }";

fn open(db: &Database, name: &str, schema: Schema) -> RecordStore {
    RecordStore::open(db, [name], schema).unwrap()
}

fn forgetful() -> Database {
    crate::database_with(
        Database::options().keep_deletions(Duration::ZERO).max_age(Duration::from_secs(600)),
    )
}

fn with_drafts(more_fields: &str) -> Schema {
    schema(&format!(
        "{NOTE} message Draft {{ string z = 1 ZONE; int32 id = 2 KEY; string title = 3 [(lodger.index) = UNIQUE]; {more_fields} }}"
    ))
}

fn without_drafts() -> Schema {
    schema(&format!("{NOTE} option (lodger.schema).removed = 'Draft';"))
}

/// Gives a store so many drafts in two zones, and then removes their type.
fn hide_drafts(db: &Database, drafts: i32) -> RecordStore {
    let old = open(db, "a", with_drafts(""));
    let draft = |id: i32| json!({"z": format!("z{}", id % 2), "id": id, "title": format!("t{id}")});
    save(&old, "Draft", (0..drafts).map(draft)).unwrap();
    save(&old, "Note", [json!({"id": 1})]).unwrap();
    open(db, "a", without_drafts())
}

fn revert(db: &Database) -> RecordStore {
    let store = open(db, "a", with_drafts(""));
    store.revert().unwrap();
    assert_eq!(store.verify().unwrap(), []);
    store
}

#[test]
fn a_revert_brings_the_records_back_with_their_indexes_and_devices_start_again() {
    for drafts in [10, 1500] {
        let db = crate::database();
        let token = hide_drafts(&db, drafts).changes(None).unwrap().token;
        db.maintain().unwrap();

        let store = revert(&db);
        assert_eq!(all(&store, "Draft").unwrap().len(), drafts as usize);
        let titled =
            Query::of(["Draft"]).using("draft_title_unique").filter(Field::named("title").eq("t7"));
        assert_eq!(store.read(|tx| tx.count(titled)).unwrap(), 1);
        assert_refused(store.changes(Some(&token)), ErrorKind::TokenExpired, &[]);
    }
}

#[test]
fn hidden_records_go_with_a_backup_and_a_move_but_not_past_the_deletion_of_their_zone() {
    let [db, restored, moved] = [(); 3].map(|()| crate::database());
    let store = hide_drafts(&db, 10);
    assert!(!store.delete_zone("z1").unwrap());
    assert_eq!(store.verify().unwrap(), []);
    let mut file = Vec::new();
    db.backup(&mut file).unwrap();
    restored.restore(Cursor::new(file)).unwrap();
    db.move_tenant(["a"], &moved).unwrap();
    for db in [restored, moved] {
        assert_eq!(open(&db, "a", without_drafts()).changes(None).unwrap().changes.len(), 1);
        assert_eq!(all(&revert(&db), "Draft").unwrap().len(), 5);
    }
}

#[test]
fn they_are_kept_for_as_long_as_deletions_are() {
    for (days, left) in [(89, 10), (91, 0)] {
        let clock = Clock::default();
        let db = crate::database_with(clock.options());
        hide_drafts(&db, 10);
        clock.skip_hours(24 * days);
        db.maintain().unwrap();
        assert_eq!(all(&revert(&db), "Draft").unwrap().len(), left);
    }
}

#[test]
fn a_program_from_before_their_last_fields_keeps_those_after_a_revert() {
    let db = crate::database();
    save(&open(&db, "a", with_drafts("")), "Note", [json!({})]).unwrap();
    let wider = with_drafts("string colour = 4;");
    save(&open(&db, "a", wider.clone()), "Draft", [json!({"colour": "red"})]).unwrap();
    open(&db, "a", without_drafts());

    save(&revert(&db), "Draft", [json!({"title": "edited"})]).unwrap();
    let draft = &all(&open(&db, "a", wider), "Draft").unwrap()[0];
    assert_eq!([&draft["title"], &draft["colour"]], ["edited", "red"]);
}

#[test]
fn the_effects_of_a_change_are_listed() {
    let effects = without_drafts().effects_on(&with_drafts("")).unwrap();
    let expected =
        [Effect::RemovesType("app.Draft".into()), Effect::DropsIndex("draft_title_unique".into())];
    assert_eq!(effects, expected);
    let indexed = with_drafts("int32 size = 4 [(lodger.index) = VALUE];");
    assert_eq!(
        indexed.effects_on(&with_drafts("")).unwrap(),
        [Effect::BuildsIndex("draft_size_value".into())]
    );
    assert_eq!(indexed.effects_on(&schema(NOTE)).unwrap(), []);
}

#[test]
fn a_removed_type_goes_from_the_feed_the_zones_and_the_quota_and_expires_tokens() {
    let (kept, draft) = (
        "message Note { string z = 1 ZONE; int32 id = 2 KEY; }",
        "message Draft { string z = 1 ZONE; int32 id = 2 KEY; }",
    );
    for drafts in [3, 9000] {
        let (db, other) = (forgetful(), crate::database());
        let old = open(&db, "a", schema(&format!("{kept} {draft}")));
        save(&old, "Note", [json!({"z": "kept"})]).unwrap();
        save(&old, "Draft", (0..drafts).map(|id| json!({"z": "gone", "id": id}))).unwrap();
        old.write(|tx| tx.delete_where(Query::of(["Draft"]).limit(1))).unwrap();
        let token = old.changes(None).unwrap().token;

        let new =
            open(&db, "a", schema(&format!("{kept} option (lodger.schema).removed = 'Draft';")));
        assert_refused(new.changes(Some(&token)), ErrorKind::TokenExpired, &[]);
        assert_refused(
            all(&old, "Draft"),
            ErrorKind::IncompatibleSchema,
            &["app.Draft", "removed"],
        );
        let batch = old.changes(None).unwrap();
        assert_eq!((batch.changes.len(), batch.more), (1, false));
        assert_eq!(
            new.read(|tx| Ok((tx.zones()?, tx.sizes()?.len()))).unwrap(),
            (vec!["kept".to_owned()], 1)
        );
        assert_eq!(new.verify().unwrap(), []);

        let again =
            open(&db, "a", schema(&format!("{kept} message Draft {{ bytes id = 1 KEY; }}")));
        assert_eq!(all(&again, "Draft").unwrap().len(), 0);
        db.maintain().unwrap();
        let keys_read = again
            .read(|tx| tx.changes(&Default::default(), None).map(|_| tx.usage().keys_read))
            .unwrap();
        assert!(keys_read < 10 && again.verify().unwrap().is_empty(), "{keys_read}");
        db.move_tenant(["a"], &other).unwrap();
        assert!(
            open(&other, "a", new.schema()).changes(Some(&batch.token)).unwrap().changes.is_empty()
        );
    }
}

#[test]
fn a_damaged_record_goes_with_its_type() {
    let kept = "message Note { int32 id = 1 KEY; }";
    for drafts in [3, 9000] {
        let db = forgetful();
        let old = open(&db, "a", schema(&format!("{kept} message Draft {{ int32 id = 1 KEY; }}")));
        save(&old, "Draft", (0..drafts).map(|id| json!({"id": id}))).unwrap();
        crate::damage::plant(&db, "a", 0, crate::damage::garble);

        open(&db, "a", schema(&format!("{kept} option (lodger.schema).removed = 'Draft';")));
        db.maintain().unwrap();
        let store = lodger::kv::Subspace::new(1);
        let rows = lodger::unstable::keys_of(&db).read(|tx| tx.range(&store).rows()).unwrap();
        assert_eq!(
            rows.len(),
            2,
            "only the header and the note of expired tokens are left: {rows:?}"
        );
    }
}
