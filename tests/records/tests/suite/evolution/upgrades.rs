//! The catalog, and what an upgrade keeps and drops.

use std::io::Cursor;

use lodger::kv::{self, Subspace};
use lodger::{
    Aggregate, AnyRecord, Database, Durability, ErrorKind, Field, IndexState, Query, RankIndex,
    RecordStore, Schema, TextIndex, Value,
};
use serde_json::json;

use super::{all, assert_refused, held, save, schema, state};

fn v1() -> Schema {
    schema("message Note { int32 id = 1 KEY; string title = 2; }")
}

fn v2() -> Schema {
    schema(
        "message Note { int32 id = 1 KEY; string title = 2 [(lodger.index) = VALUE]; int32 stars = 3; }",
    )
}

/// Differs from `v1` only by an index, so each could follow the other.
fn indexed() -> Schema {
    schema("message Note { int32 id = 1 KEY; string title = 2 [(lodger.index) = VALUE]; }")
}

fn notes(count: i32) -> impl Iterator<Item = serde_json::Value> {
    (0..count).map(|id| json!({"id": id, "title": format!("t{}", id % 3)}))
}

fn open(db: &Database, name: &str, schema: Schema) -> RecordStore {
    RecordStore::open(db, [name], schema).unwrap()
}

fn titled(title: &str) -> Query {
    Query::of(["Note"]).filter(Field::named("title").eq(title)).using("note_title_value")
}

#[test]
fn old_records_are_found_through_a_new_index_and_only_the_store_that_is_used_upgrades() {
    let db = crate::database();
    let stores = Vec::from_iter((0..50).map(|number| open(&db, &number.to_string(), v1())));
    stores.iter().for_each(|store| save(store, "Note", notes(9)).unwrap());
    let before = db.stats().commits;
    assert_eq!(open(&db, "0", v2()).read(|tx| tx.count(titled("t1"))).unwrap(), 3);
    assert_eq!(db.stats().commits, before + 1);
    assert_eq!([held(&stores[0]), held(&stores[1])], [v2(), v1()]);

    save(
        &open(&db, "other", schema("package other; message A { int32 id = 1 KEY; }")),
        "A",
        [json!({})],
    )
    .unwrap();
    assert_eq!([(); 2].map(|()| db.upgrade_stores(&v2()).unwrap()), [49, 0]);
    assert!(stores.iter().all(|store| held(store) == v2() && store.verify().unwrap().is_empty()));
    assert_eq!(db.schemas().unwrap()[..2], [v1(), v2()]);
}

#[test]
fn a_handle_upgrades_a_store_that_an_older_program_has_made_since() {
    let db = crate::database();
    let new = open(&db, "a", v2());
    save(&open(&db, "a", v1()), "Note", notes(3)).unwrap();
    let in_snapshot = db.read(|snapshot| {
        assert_eq!(snapshot.store(&new)?.query(Query::of(["Note"]))?.items.len(), 3);
        snapshot.store(&new)?.count(titled("t1"))
    });
    assert_eq!((in_snapshot.unwrap(), held(&new)), (1, v2()));
}

#[test]
fn content_that_was_seen_never_downgrades_a_store_unless_it_is_reverted() {
    let db = crate::database();
    save(&open(&db, "a", v1()), "Note", notes(3)).unwrap();
    save(&open(&db, "a", v2()), "Note", [json!({"id": 0, "stars": 5})]).unwrap();
    let old = open(&db, "a", v1());
    save(&old, "Note", notes(4)).unwrap();
    assert_eq!(held(&old), v2());

    old.revert().unwrap();
    assert_eq!(held(&old), v1());
    save(
        &RecordStore::open_existing(&db, ["a"]).unwrap(),
        "Note",
        [json!({"id": 0, "title": "t1"})],
    )
    .unwrap();
    let new = open(&db, "a", v2());
    assert_eq!(all(&new, "Note").unwrap()[0], json!({"id": 0, "title": "t1", "stars": 5}));
    assert_eq!(
        (new.read(|tx| tx.count(titled("t1"))).unwrap(), new.verify().unwrap()),
        (2, vec![])
    );
}

#[test]
fn a_revert_that_would_drop_or_misread_records_is_refused() {
    let changes = [
        (
            "message Note { int32 id = 1 KEY; string title = 2; } message More { int32 id = 1 KEY; }",
            "More",
            "lacks",
        ),
        ("message Note { int64 id = 1 KEY; string title = 2; }", "Note", "too wide"),
    ];
    for (newer, name, cause) in changes {
        let db = crate::database();
        let old = open(&db, "a", v1());
        save(&old, "Note", notes(1)).unwrap();
        let new = open(&db, "a", schema(newer));
        save(&new, name, [json!({"id": 1})]).unwrap();
        assert_refused(old.revert(), ErrorKind::IncompatibleSchema, &[name, cause]);
        new.write(|tx| tx.delete_where(Query::of([name]))).unwrap();
        old.revert().unwrap();
        assert_eq!((held(&old), old.verify().unwrap()), (v1(), vec![]));
    }
}

#[test]
fn unseen_content_must_follow_the_newest_and_binds_nobody_until_it_is_used() {
    let db = crate::database();
    let rival =
        || schema("message Note { int32 id = 1 KEY; string title = 2; string colour = 3; }");
    save(&open(&db, "a", v1()), "Note", notes(1)).unwrap();
    let tried = open(&db, "b", rival());
    save(&open(&db, "c", v2()), "Note", notes(1)).unwrap();
    for name in ["a", "b", "c"] {
        assert_refused(
            RecordStore::open(&db, [name], rival()),
            ErrorKind::IncompatibleSchema,
            &["colour"],
        );
    }
    assert_refused(save(&tried, "Note", notes(1)), ErrorKind::IncompatibleSchema, &["colour"]);
    let foreign = schema("package other; message Note { int32 id = 1 KEY; string title = 2; }");
    assert_refused(
        RecordStore::open(&db, ["a"], foreign),
        ErrorKind::IncompatibleSchema,
        &["family"],
    );
    assert_eq!(db.schemas().unwrap(), [v1(), v2()]);
}

#[test]
fn renames_keep_records_indexes_and_tokens_across_skipped_versions() {
    let version = |message: &str, option: &str, title: &str, stars: &str| {
        schema(&format!(
            "message {message} {{ option (lodger.record) = {{ {option}
                index: {{ name: '{title}_words' kind: TEXT key: '{title}' }}
                index: {{ name: '{title}_top' kind: RANK key: 'stars' }} }};
                int32 id = 1 KEY; string {title} = 2; {stars} stars = 3; }}"
        ))
    };
    let db = crate::database();
    let stores =
        ["large", "small"].map(|name| open(&db, name, version("Note", "", "title", "int32")));
    save(&stores[0], "Note", notes(1200)).unwrap();
    save(&stores[1], "Note", notes(1)).unwrap();
    let token = stores[0].changes(None).unwrap().token;
    open(&db, "small", version("Memo", "renamed_from: 'Note'", "title", "int32"));

    let new = open(&db, "large", version("Memo", "", "heading", "int64"));
    new.read(|tx| {
        assert_eq!(
            tx.count_hits(
                TextIndex::named("heading_words").group(Vec::<Value>::new()).matching("heading:t1")
            )?,
            400
        );
        assert_eq!(
            tx.count_ranked(RankIndex::named("heading_top").group(Vec::<Value>::new()))?,
            1200
        );
        Ok(())
    })
    .unwrap();
    let rest = new.changes(Some(&token)).unwrap().changes;
    assert_eq!((rest.len(), rest[0].key.record_type()), (200, "app.Memo"));
    assert_eq!(stores[0].changes(Some(&token)).unwrap().changes[0].key.record_type(), "app.Note");
}

#[test]
fn dropped_and_redefined_indexes_are_cleared_and_their_ids_never_come_back() {
    let version = |number: u32, index: &str| {
        schema(&format!(
            "message Note {{ option (lodger.record) = {{ {index} }}; int32 id = 1 KEY; string title = 2; reserved 10 to 1{number}; }}"
        ))
    };
    let folder = tempfile::tempdir().unwrap();
    let ids_after = |schema: Schema, fill: i32| {
        let db = Database::options().durability(Durability::Relaxed).open(folder.path()).unwrap();
        let store = open(&db, "a", schema);
        save(&store, "Note", notes(fill)).unwrap();
        db.maintain().unwrap();
        assert_eq!(store.verify().unwrap(), []);
        drop((db, store));
        let has_keys =
            |tx: &kv::Transaction, id: &u32| tx.range(&Subspace::new((1, id))).next().is_some();
        kv::Database::open(folder.path())
            .unwrap()
            .read(|tx| Ok(Vec::from_iter((0..9).filter(|id| has_keys(tx, id)))))
            .unwrap()
    };
    assert_eq!(ids_after(version(0, "index: { name: 'i' key: 'title' }"), 5000), [0, 1]);
    assert_eq!(ids_after(version(1, "index: { name: 'i' key: 'title desc' }"), 0), [0, 2]);
    assert_eq!(ids_after(version(2, ""), 0), [0]);
    assert_eq!(ids_after(version(3, "index: { name: 'i' key: 'title' }"), 0), [0, 3]);
}

#[test]
fn a_new_type_joins_a_shared_index_as_it_is_and_one_that_leaves_has_it_rebuilt() {
    let member = |name: &str| {
        format!(
            "message {name} {{ option (lodger.record).index = {{ name: 'titles' kind: UNIQUE key: 'title' shared: true }}; int32 id = 1 KEY; string title = 2; }}"
        )
    };
    let db = crate::database();
    save(
        &open(&db, "a", schema(&member("A"))),
        "A",
        (0..1100).map(|id| json!({"id": id, "title": id.to_string()})),
    )
    .unwrap();
    let both = open(&db, "a", schema(&(member("A") + &member("B"))));
    assert_eq!(state(&both, "titles"), IndexState::Readable);
    assert_refused(
        save(&both, "B", [json!({"title": "7"})]),
        ErrorKind::UniqueViolation,
        &["app.A (7)"],
    );

    let alone = open(&db, "a", schema(&(member("B") + "option (lodger.schema).removed = 'A';")));
    save(&alone, "B", [json!({"title": "7"})]).unwrap();
    assert_eq!(alone.verify().unwrap(), []);
}

#[test]
fn the_order_of_versions_travels_with_a_store() {
    let (source, mut file) = (crate::database(), Vec::new());
    save(&open(&source, "a", v1()), "Note", notes(3)).unwrap();
    source.backup(&mut file).unwrap();
    open(&source, "a", indexed());
    let destination = crate::database();
    source.move_tenant(["a"], &destination).unwrap();
    assert_eq!(held(&open(&destination, "a", v1())), indexed());

    let newer = crate::database();
    save(&open(&newer, "b", indexed()), "Note", notes(1)).unwrap();
    newer.restore(Cursor::new(file)).unwrap();
    assert_eq!(open(&newer, "a", indexed()).read(|tx| tx.count(titled("t2"))).unwrap(), 1);
    assert_eq!(newer.schemas().unwrap(), [v1(), indexed()]);
}

#[test]
fn a_store_that_upgrades_while_it_moves_arrives_upgraded() {
    let (source, destination) = (crate::database(), crate::database());
    save(&open(&source, "a", v1()), "Note", notes(2500)).unwrap();
    let counted = || {
        schema(
            "message Note { option (lodger.record).index = { name: 'n' kind: COUNT }; int32 id = 1 KEY; string title = 2; }",
        )
    };
    let mut steps = 0;
    let meddle = || {
        steps += 1;
        match steps {
            3 => RecordStore::open(&source, ["a"], counted()).map(drop),
            6 => source.maintain().map(drop),
            _ => Ok(()),
        }
    };
    source.move_tenant_with(["a"], &destination, meddle).unwrap();
    let arrived = RecordStore::open_existing(&destination, ["a"]).unwrap();
    let count = arrived.read(|tx| tx.aggregate(Aggregate::named("n").group(Vec::<Value>::new())));
    assert_eq!((count.unwrap(), arrived.verify().unwrap()), (2500.into(), vec![]));
    assert!(arrived.read(|tx| tx.first::<AnyRecord>(Query::all())).unwrap().is_some());
}
