//! An index whose options change answers until its successor is built.

use lodger::{
    Analyzer, AnyRecord, Build, Database, ErrorKind, Field, IndexState, Query, RankIndex,
    RecordKey, RecordStore, Schema, TextIndex, Value,
};
use serde_json::json;

use super::{assert_refused, save, schema, state};

fn with_index(index: &str) -> Schema {
    schema(&format!(
        "message Note {{ option (lodger.record).index = {{ name: 'it' {index} }}; int32 id = 1 KEY; string text = 2; int32 stars = 3; }}"
    ))
}

/// Returns the old program's handle and the new one's, of a store that is too large to build at once.
fn deploy(db: &Database, old: &str, new: &str) -> [RecordStore; 2] {
    let old = RecordStore::open(db, ["a"], with_index(old)).unwrap();
    let note = |id: i32| json!({"id": id, "text": format!("the runs n{id}"), "stars": id / 100});
    save(&old, "Note", (0..1100).map(note)).unwrap();
    [old, RecordStore::open(db, ["a"], with_index(new)).unwrap()]
}

fn hits(store: &RecordStore, words: &str) -> lodger::Result<u64> {
    store
        .read(|tx| tx.count_hits(TextIndex::named("it").group(Vec::<Value>::new()).matching(words)))
}

fn ids_in_use(db: &Database) -> usize {
    let rows =
        lodger::unstable::keys_of(db).read(|tx| tx.range(&lodger::kv::Subspace::new(1)).rows());
    let part = |key: &[u8]| lodger::kv::tuple::Unpacker::new(key).read::<(u64, i32)>().unwrap().1;
    let mut ids =
        Vec::from_iter(rows.unwrap().iter().map(|(key, _)| part(key)).filter(|&id| id >= 0));
    ids.dedup();
    ids.len()
}

#[test]
fn both_programs_search_before_and_after_the_build_and_no_search_has_to_help() {
    let db = crate::database();
    let programs =
        deploy(&db, "kind: TEXT key: 'text'", "kind: TEXT key: 'text' analyzer: 'english'");
    for (id, store) in (2000..).zip(&programs) {
        save(store, "Note", [json!({"id": id, "text": "runs late"})]).unwrap();
        store.write(|tx| tx.delete::<AnyRecord>(RecordKey::new("Note", [id - 2000]))).unwrap();
    }
    let answers = || {
        programs
            .each_ref()
            .map(|it| ["runs", "late", "running"].map(|words| hits(it, words).unwrap()))
    };
    assert_eq!(answers(), [[1100, 2, 0]; 2]);
    assert_eq!(state(&programs[1], "it"), IndexState::WriteOnly);

    assert_eq!(db.maintain().unwrap().indexes_built, 1);
    assert_eq!(answers(), [[1100, 2, 1100]; 2]);
    assert_eq!((programs[0].verify().unwrap(), ids_in_use(&db)), (vec![], 2));
}

#[test]
fn each_program_gets_the_kind_of_rank_that_it_has_declared() {
    let plain = "kind: RANK key: 'stars'";
    let dense = "kind: RANK key: 'stars' dense: true";
    for (old, new, ranks) in [(plain, dense, [300, 3]), (dense, plain, [3, 300])] {
        let programs = deploy(&crate::database(), old, new);
        let index = || RankIndex::named("it").group(Vec::<Value>::new());
        let rank =
            |store: &RecordStore| store.read(|tx| tx.rank(index(), vec![Value::from(3)])).unwrap();
        assert_eq!(programs.each_ref().map(rank), ranks);
        assert_eq!(state(&programs[1], "it"), IndexState::WriteOnly);
        programs[1].build(Build::pending()).unwrap();
        assert_eq!(programs.each_ref().map(rank), ranks);
    }
}

#[test]
fn covered_fields_come_from_the_records_and_a_unique_key_holds_without_a_wait() {
    let unique = "kind: UNIQUE key: 'text'";
    let covering = "kind: UNIQUE key: 'text' covering: 'stars'";
    for (old, new) in [(unique, covering), (covering, unique)] {
        let programs = deploy(&crate::database(), old, new);
        let stars = |store: &RecordStore| {
            let query =
                Query::of(["Note"]).using("it").filter(Field::named("text").eq("the runs n700"));
            let page = store.query(query.select([Field::named("stars")])).unwrap();
            serde_json::to_value(&page.items[0]).unwrap()["stars"].clone()
        };
        assert_eq!(programs.each_ref().map(stars), [7, 7]);
        let duplicate = json!({"id": 5000, "text": "the runs n1099"});
        assert_refused(save(&programs[1], "Note", [duplicate]), ErrorKind::UniqueViolation, &[]);
        save(&programs[1], "Note", [json!({"id": 5000, "text": "new"})]).unwrap();
        assert_eq!(state(&programs[1], "it"), IndexState::WriteOnly);

        programs[1].build(Build::pending()).unwrap();
        assert_eq!(programs.each_ref().map(stars), [7, 7]);
        assert_eq!(programs[1].verify().unwrap(), []);
    }
}

#[test]
fn an_index_with_another_key_or_one_that_is_disabled_answers_for_nobody() {
    let [old, _] = deploy(
        &crate::database(),
        "kind: TEXT key: 'text'",
        "kind: TEXT key: 'text' where: 'stars > 1'",
    );
    assert_refused(hits(&old, "runs"), ErrorKind::IndexUnavailable, &["dropped or redefined"]);

    let db = crate::database();
    let programs =
        deploy(&db, "kind: TEXT key: 'text'", "kind: TEXT key: 'text' analyzer: 'english'");
    programs[1].write(|tx| tx.disable_index("it")).unwrap();
    for store in &programs {
        assert_refused(hits(store, "runs"), ErrorKind::IndexUnavailable, &["disabled"]);
    }
    db.maintain().unwrap();
    assert_eq!(ids_in_use(&db), 1);
}

#[test]
fn a_program_that_lacks_the_old_analyzer_does_without_the_old_index() {
    let folder = tempfile::tempdir().unwrap();
    let location = crate::location(&folder);
    let options = || Database::options().maintain_in_background(false);
    let custom = "kind: TEXT key: 'text' analyzer: 'app.old'";
    let db = options().analyzer("app.old", Analyzer::default()).open(&location).unwrap();
    deploy(&db, custom, "kind: TEXT key: 'text'");
    drop(db);

    let store = RecordStore::open_existing(&options().open(&location).unwrap(), ["a"]).unwrap();
    save(&store, "Note", [json!({"id": 5000, "text": "runs"})]).unwrap();
    assert_eq!(hits(&store, "runs").unwrap(), 1101);
}

#[test]
fn an_index_of_one_type_stops_answering_when_a_second_joins_its_successor() {
    let db = crate::database();
    deploy(&db, "key: 'stars'", "key: 'stars' shared: true");
    let index = "option (lodger.record).index = { name: 'it' key: 'stars' shared: true };";
    let fields = "int32 id = 1 KEY; string text = 2; int32 stars = 3;";
    let both =
        schema(&format!("message Note {{ {index} {fields} }} message Task {{ {index} {fields} }}"));
    let store = RecordStore::open(&db, ["a"], both).unwrap();
    save(&store, "Task", [json!({"id": 0})]).unwrap();
    store.write(|tx| tx.delete::<AnyRecord>(RecordKey::new("Task", [0]))).unwrap();
    let unrated = Query::of(["Note"]).filter(Field::named("stars").eq(0)).forbid_full_scan();
    assert_eq!(store.read(|tx| tx.count(unrated)).unwrap(), 100);
    assert_eq!(store.verify().unwrap(), []);
}
