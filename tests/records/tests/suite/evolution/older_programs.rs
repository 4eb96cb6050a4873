//! Programs with an older schema on a store that has been upgraded.

use lodger::prost_types::FieldMask;
use lodger::{AnyRecord, Database, Edit, ErrorKind, Field, Query, RecordKey, RecordStore, Scan};
use lodger_tests::games::{self, Player};
use serde_json::{Value, json};

use super::{all, assert_refused, save, schema};

const OLD: &str = "
    message Part { string label = 1; PART }
    message Note {
        int32 id = 1 KEY; string title = 2; Part main = 3; repeated Part parts = 4; map<string, Part> named = 5;
        oneof link { string url = 6; LINK } int32 stars = 7 [(lodger.index) = VALUE]; repeated uint32 sizes = 8; NOTE
    }";

/// Returns the old program's handle and the new one's, after the new one has saved `note`.
fn programs(note: Value) -> (RecordStore, RecordStore) {
    let db = crate::database();
    let old = OLD.replace("PART", "").replace("LINK", "").replace("NOTE", "");
    let new = OLD.replace("PART", "int32 weight = 2;").replace("LINK", "int32 page = 9;");
    let new = new.replace("NOTE", "string colour = 10 [(lodger.index) = VALUE];");
    let old = RecordStore::open(&db, ["a"], schema(&old)).unwrap();
    save(&old, "Note", [json!({})]).unwrap();
    let new = new.replace("int32 stars", "int64 stars").replace("uint32", "int64");
    let new = RecordStore::open(&db, ["a"], schema(&new)).unwrap();
    save(&new, "Note", [note]).unwrap();
    (old, new)
}

fn part(label: &str, weight: i32) -> Value {
    json!({"label": label, "weight": weight})
}

#[test]
fn a_generated_type_edits_one_field_and_the_newer_fields_and_indexes_stay_right() {
    let db = crate::database();
    let old = RecordStore::open(&db, ["a"], games::schema()).unwrap();
    old.write(|tx| tx.save(&Player::default())).unwrap();
    let text = include_str!("../../../proto/games.proto")
        .replace("string bio = 8;", "string bio = 8; string clan = 9;")
        .replace(
            "index: { name: \"board\"",
            "index: { name: 'clans' key: ['clan', 'level'] } index: { name: \"board\"",
        );
    let new = RecordStore::open(&db, ["a"], schema(&text)).unwrap();
    save(&new, "Player", [json!({"league": "north", "id": 1, "clan": "owls"})]).unwrap();

    old.write(|tx| {
        let player: Player = tx.load(("north", 1))?.unwrap();
        tx.save(&Player { level: 7, ..player.clone() })?;
        tx.edit(&Edit::save(&Player { level: 8, ..player }))
    })
    .unwrap();
    let found = new.read(|tx| tx.query(Scan::index("clans").eq("owls").eq(8))).unwrap();
    assert_eq!((found.items.len(), new.verify().unwrap()), (1, vec![]));
}

#[test]
fn newer_fields_go_back_into_their_messages_lists_and_maps() {
    let (old, new) = programs(json!({
        "colour": "red", "page": 4, "main": part("m", 1), "named": {"k": part("v", 2), "l": part("w", 0)},
        "parts": [part("a", 3), part("b", 4), part("a", 5), part("c", 0)],
    }));
    let labels = ["b", "new", "a", "a"].map(|label| json!({"label": label}));
    save(
        &old,
        "Note",
        [json!({"title": "edited", "main": {"label": "n"}, "named": {"k": {}}, "parts": labels})],
    )
    .unwrap();
    let masked =
        AnyRecord::from_json(&old.schema(), "Note", r#"{"main": {"label": "o"}}"#).unwrap();
    old.write(|tx| tx.edit(&Edit::save(&masked).only(FieldMask { paths: vec!["main".into()] })))
        .unwrap();
    // A dynamic record has the newer fields with it already.
    old.write(|tx| tx.save(&tx.first(Query::all())?.unwrap())).unwrap();

    let expected = json!({
        "id": 0, "title": "edited", "stars": "0", "sizes": [], "colour": "red", "page": 4, "main": part("o", 1),
        "named": {"k": part("", 2)}, "parts": [part("b", 4), part("new", 0), part("a", 3), part("a", 5)],
    });
    assert_eq!((all(&new, "Note").unwrap(), new.verify().unwrap()), (vec![expected], vec![]));
}

#[test]
fn a_save_that_has_no_place_for_a_newer_field_is_refused() {
    let cases = [
        (json!({"main": part("m", 1)}), json!({}), "app.Note.main"),
        (json!({"parts": [part("a", 1)]}), json!({"parts": [{"label": "b"}]}), "app.Note.parts"),
        (
            json!({"parts": [part("a", 1), part("a", 0)]}),
            json!({"parts": [{"label": "a"}]}),
            "app.Part.weight",
        ),
        (json!({"named": {"k": part("a", 1)}}), json!({"named": {"l": {}}}), "app.Note.named"),
        (json!({"page": 1}), json!({"url": "u"}), "app.Note.page"),
    ];
    for (stored, given, place) in cases {
        let (old, new) = programs(stored);
        let before = all(&new, "Note").unwrap();
        assert_refused(
            save(&old, "Note", [given]),
            ErrorKind::IncompatibleSchema,
            &[place, "newer"],
        );
        assert_eq!(all(&new, "Note").unwrap(), before);
    }
}

#[test]
fn a_value_that_is_too_wide_is_refused_however_it_is_read() {
    let (old, _) = programs(json!({"stars": -7, "sizes": [4_000_000_000u32]}));
    assert_eq!(all(&old, "Note").unwrap()[0]["stars"], -7);

    let (key, stars) = (|| RecordKey::new("Note", [0]), || Field::named("stars"));
    for (wide, field) in
        [(json!({"sizes": [1, -1]}), "sizes"), (json!({"stars": (1i64 << 32) + 5}), "stars")]
    {
        let (old, _) = programs(wide);
        let covered = Query::of(["Note"]).filter(stars().gt(1)).select([stars()]);
        let outcomes = [
            old.read(|tx| tx.load::<AnyRecord>(key())).map(drop),
            old.changes(None).map(drop),
            save(&old, "Note", [json!({})]),
            if field == "stars" {
                old.read(|tx| tx.query(covered)).map(drop)
            } else {
                all(&old, "Note").map(drop)
            },
        ];
        outcomes.into_iter().for_each(|outcome| {
            assert_refused(outcome, ErrorKind::IncompatibleSchema, &[field, "too wide"])
        });
        assert!(old.write(|tx| tx.delete::<AnyRecord>(key())).unwrap());
    }
}

#[test]
fn an_index_of_a_kind_that_the_program_lacks_refuses_its_writes_and_not_its_reads() {
    struct Nothing;
    impl lodger::index::IndexKind for Nothing {
        fn prepare(
            &self,
            _: &lodger::index::Change<'_>,
            _: &mut lodger::index::Update<'_>,
        ) -> lodger::Result<()> {
            Ok(())
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let version = |index: &str| {
        schema(&format!(
            "message Note {{ option (lodger.record) = {{ {index} }}; int32 id = 1 KEY; }}"
        ))
    };
    let db = Database::options().index_kind("app.new", Nothing).open(folder.path()).unwrap();
    for index in ["", "index: { name: 'i' custom_kind: 'app.new' key: 'id' }"] {
        save(&RecordStore::open(&db, ["a"], version(index)).unwrap(), "Note", [json!({})]).unwrap();
    }
    drop(db);
    let old =
        RecordStore::open(&Database::open(folder.path()).unwrap(), ["a"], version("")).unwrap();
    assert_eq!(all(&old, "Note").unwrap().len(), 1);
    assert_refused(save(&old, "Note", [json!({"id": 1})]), ErrorKind::Unregistered, &["app.new"]);
}

#[test]
fn a_dropped_index_leaves_queries_working_and_new_types_still_sync() {
    let db = crate::database();
    let old =
        schema("message Note { int32 id = 1 KEY; string title = 2 [(lodger.index) = VALUE]; }");
    let old = RecordStore::open(&db, ["a"], old).unwrap();
    save(&old, "Note", [json!({"title": "t"})]).unwrap();
    let new = schema(
        "message Note { int32 id = 1 KEY; string title = 2; } message Later { int32 id = 1 KEY; }",
    );
    save(&RecordStore::open(&db, ["a"], new).unwrap(), "Later", [json!({})]).unwrap();

    let titled = || Query::of(["Note"]).filter(Field::named("title").eq("t"));
    assert_eq!(old.read(|tx| tx.count(titled())).unwrap(), 1);
    assert_refused(
        old.read(|tx| tx.count(titled().using("note_title_value"))),
        ErrorKind::IndexUnavailable,
        &["dropped"],
    );
    let changes = old.changes(None).unwrap().changes;
    assert_eq!(
        Vec::from_iter(changes.iter().map(|change| change.key.record_type())),
        ["app.Note", "app.Later"]
    );
    assert!(old.delete_zone("").unwrap() && old.verify().unwrap().is_empty());
}
