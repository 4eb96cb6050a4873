//! Old and new programs, builds, crashes, moves and writes in a seeded order, against a plain map.

use std::collections::BTreeMap;

use fastrand::Rng;
use lodger::{
    Aggregate, AnyRecord, Build, Database, Durability, ErrorKind, Field, IndexState, Query,
    RankIndex, RecordKey, RecordStore, Scan, Schema, TextIndex,
};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use super::{all, save, schema, stop_after};

/// Version N has the first N + 2 of these.
const FIELDS: [&str; 6] = [
    "int32 a = 2;",
    "string text = 3;",
    "int32 b = 4;",
    "repeated int32 c = 5;",
    "optional int32 u = 6;",
    "int32 d = 7;",
];

/// Each index, and the first and last version that have it.
const INDEXES: [(&str, usize, usize); 14] = [
    ("name: 'by_a' key: 'a'", 0, 1),
    ("name: 'by_a' key: ['a', 'b desc'] covering: 'text'", 2, 4),
    ("name: 'words' kind: TEXT key: 'text'", 1, 2),
    ("name: 'words' kind: TEXT key: 'text' analyzer: 'english'", 3, 4),
    ("name: 'top' kind: RANK key: 'a'", 0, 0),
    ("name: 'top' kind: RANK key: 'a'", 2, 2),
    ("name: 'top' kind: RANK key: 'a' dense: true", 3, 4),
    ("name: 'dense' kind: RANK key: 'c' dense: true", 2, 4),
    ("name: 'count' kind: COUNT group: 'a'", 1, 4),
    ("name: 'sum' kind: SUM group: 'b' key: 'a'", 1, 4),
    ("name: 'max' kind: MAX group: 'a' key: 'd'", 4, 4),
    ("name: 'unique' kind: UNIQUE key: 'u'", 3, 3),
    ("name: 'unique' kind: UNIQUE key: 'u' covering: 'text'", 4, 4),
    ("name: 'ever' kind: MAX_EVER key: 'a'", 1, 4),
];

fn version(number: usize) -> Schema {
    let indexes = INDEXES.iter().filter(|(_, first, last)| (*first..=*last).contains(&number));
    let indexes: String = indexes.map(|(index, ..)| format!("index: {{ {index} }} ")).collect();
    schema(&format!(
        "message Item {{ option (lodger.record) = {{ {indexes} }}; int32 id = 1 KEY; {} }}",
        FIELDS[..number + 2].concat()
    ))
}

fn item(id: i32, version: usize, rng: &mut Rng) -> Map<String, Value> {
    let text = format!("w{} runs w{}", rng.u8(..9), rng.u8(..9));
    let fields = [
        ("id", json!(id)),
        ("a", json!(rng.i32(..).rem_euclid(20))),
        ("text", json!(text)),
        ("b", json!(rng.i32(0..3))),
        ("c", json!(Vec::from_iter((0..rng.u8(..3)).map(|_| rng.i32(0..9))))),
        ("u", json!(id * 2 + rng.i32(0..2))),
        ("d", json!(rng.i32(0..99))),
    ];
    fields.into_iter().take(version + 3).map(|(name, value)| (name.to_owned(), value)).collect()
}

fn open(folder: &TempDir) -> Database {
    // The folder is copied while it is open.
    Database::options()
        .maintain_in_background(false)
        .durability(Durability::Relaxed)
        .open(folder.path())
        .unwrap()
}

/// All that the recomputable indexes of the last version can tell.
fn answers(store: &RecordStore) -> String {
    let none = Vec::<lodger::Value>::new;
    let answers = store.read(|tx| {
        Ok((
            ["by_a", "unique"].map(|name| tx.query(Scan::index(name)).unwrap().items),
            ["top", "dense"].map(|name| {
                tx.ranking(RankIndex::named(name).group(none()).starting_at(0)).unwrap().items
            }),
            ["count", "sum", "max"].map(|name| tx.groups(Aggregate::named(name)).unwrap().items),
            ["w1", "run w2", "\"w3 running\""].map(|words| {
                let hits = tx
                    .search(TextIndex::named("words").group(none()).matching(words).order_by_key())
                    .unwrap();
                Vec::from_iter(hits.into_iter().map(|hit| hit.record))
            }),
        ))
    });
    format!("{:?}", answers.unwrap())
}

/// Whichever index answers for `name`, and however far it is built, it has every record.
fn check_size(store: &RecordStore, name: &str, model: &BTreeMap<i32, Map<String, Value>>) {
    let none = Vec::<lodger::Value>::new;
    let with_u = model.values().filter(|item| item.contains_key("u")).count();
    let (found, expected) = store
        .read(|tx| {
            Ok(match name {
                "by_a" => (tx.count(Scan::index("by_a"))?, model.len()),
                "unique" => (
                    tx.count(Query::of(["Item"]).using("unique").filter(Field::named("u").ge(0)))?,
                    with_u,
                ),
                "top" => (tx.count_ranked(RankIndex::named("top").group(none()))?, model.len()),
                "words" => (
                    tx.count_hits(
                        TextIndex::named(name.to_owned()).group(none()).matching("runs"),
                    )?,
                    model.len(),
                ),
                _ => (0, 0),
            })
        })
        .unwrap();
    assert_eq!(found, expected as u64, "{name}");
}

fn run(seed: u64, versions: &[Schema]) {
    let (mut rng, mut folder) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
    let (mut db, mut deployed) = (open(&folder), 0);
    let program = |db: &Database, number: usize| {
        RecordStore::open(db, ["a"], versions[number].clone()).unwrap()
    };
    // Some stores are small enough for an upgrade to build their indexes at once.
    let size = [60, 1200, 1200][seed as usize % 3];
    let mut model = BTreeMap::from_iter((0..size).map(|id| (id, item(id, 0, &mut rng))));
    save(&program(&db, 0), "Item", model.values().cloned().map(Value::Object)).unwrap();

    for turn in 1..250 {
        if turn % 50 == 0 {
            deployed += 1;
            program(&db, deployed);
        }
        let number = rng.usize(deployed.saturating_sub(2)..=deployed);
        let store = program(&db, number);
        let indexes = store.read(|tx| tx.indexes()).unwrap();
        let held = rng.choice(Vec::from_iter(
            indexes.iter().filter(|index| index.state != IndexState::Absent),
        ));
        let outcome = match (rng.u8(..100), held) {
            (..50, _) => {
                let items =
                    Vec::from_iter((0..8).map(|_| item(rng.i32(0..size + 50), number, &mut rng)));
                for item in &items {
                    model
                        .entry(item["id"].as_i64().unwrap() as i32)
                        .or_default()
                        .extend(item.clone());
                }
                save(&store, "Item", items.into_iter().map(Value::Object))
            }
            (..65, _) => {
                let id = rng.i32(0..size);
                store
                    .write(|tx| tx.delete::<AnyRecord>(RecordKey::new("Item", [id])))
                    .map(|was| assert_eq!(was, model.remove(&id).is_some()))
            }
            (..72, Some(index)) if index.state != IndexState::Disabled => {
                check_size(&store, &index.name, &model);
                Ok(())
            }
            (..88, _) => store.build(Build::pending().on_progress(stop_after(rng.u32(1..7)))),
            (..90, Some(index)) => store.write(|tx| tx.disable_index(&index.name)),
            (..93, Some(index)) => {
                store.build(Build::afresh(&index.name).on_progress(stop_after(2)))
            }
            (..95, _) => store.revert(),
            (..97, _) => store.verify().map(|problems| assert_eq!(problems, [], "seed {seed}")),
            (choice, _) => {
                let next = tempfile::tempdir().unwrap();
                if choice == 99 {
                    db.move_tenant(["a"], &open(&next)).unwrap();
                } else {
                    // A compaction can take a file away under the copy.
                    while lodger_tests::copy_folder(folder.path(), next.path()).is_err() {}
                }
                drop(store);
                db = open(&next);
                folder = next;
                Ok(())
            }
        };
        assert!(
            outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Cancelled),
            "seed {seed}: {outcome:?}"
        );
    }

    let (store, fresh) = (program(&db, 4), program(&crate::database(), 4));
    store
        .read(|tx| tx.indexes())
        .unwrap()
        .iter()
        .for_each(|index| store.build(Build::index(&index.name)).unwrap());
    save(&fresh, "Item", model.into_values().map(Value::Object)).unwrap();
    assert!(
        all(&store, "Item").unwrap() == all(&fresh, "Item").unwrap(),
        "seed {seed}: the records differ"
    );
    assert!(answers(&store) == answers(&fresh), "seed {seed}: the indexes differ");
    assert_eq!(store.verify().unwrap(), [], "seed {seed}");
}

#[test]
fn every_index_ends_equal_to_one_that_is_built_from_scratch() {
    let versions = Vec::from_iter((0..5).map(version));
    crate::seeds(6).for_each(|seed| run(seed, &versions));
}
