//! Calls that need an index which is still being built.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fastrand::Rng;
use lodger::{
    Analyzer, AnyRecord, Budget, Database, ErrorKind, IndexState, Reader, RecordKey, RecordStore,
    Result, TextIndex, Token, Value,
};
use lodger_tests::games::Player;
use serde_json::json;

use super::builds::{begin, filled, player};
use super::{assert_refused, held, save, schema, state};

const INDEXES: [&str; 6] =
    ["player_badges_value", "by_level", "board", "league_board", "words", "per_league"];

/// One of each call, and so of each of those indexes.
fn answers(tx: &Reader<'_>) -> Result<String> {
    let by_badge = Player::query().filter(Player::BADGES.contains("b1")).forbid_full_scan();
    let hits = tx.search(Player::WORDS.matching("w1 OR w2").limit(30))?;
    Ok(format!(
        "{:?}",
        (
            tx.query(by_badge)?.items,
            tx.first(Player::BY_LEVEL)?,
            (tx.rank(Player::BOARD, 1)?, tx.at_position(Player::BOARD, 7)?),
            tx.ranking(Player::LEAGUE_BOARD.group("north").starting_at(90).limit(20))?.items,
            Vec::from_iter(hits.into_iter().map(|hit| (hit.record.id, hit.score))),
            tx.count(Player::query().filter(!Player::WORDS.matches("w1")))?,
            tx.groups(Player::PER_LEAGUE.groups())?.items,
        )
    ))
}

fn unbuilt() -> (RecordStore, String) {
    let store = filled(300);
    let expected = store.read(answers).unwrap();
    INDEXES.iter().for_each(|name| begin(&store, name, 2));
    (store, expected)
}

#[test]
fn a_read_or_a_write_builds_what_it_needs_and_nothing_else() {
    for is_write in [false, true] {
        let (store, expected) = unbuilt();
        begin(&store, "points", 1);
        let found = if is_write { store.write(|tx| answers(tx)) } else { store.read(answers) };
        assert_eq!(found.unwrap(), expected);
        assert!(INDEXES.iter().all(|name| state(&store, name) == IndexState::Readable));
        assert_eq!(
            (state(&store, "points"), store.verify().unwrap()),
            (IndexState::WriteOnly, vec![])
        );
    }
}

#[test]
fn a_snapshot_gets_the_answers_of_its_own_moment_whatever_is_committed_during_the_build() {
    for seed in crate::seeds(3) {
        let (store, expected) = unbuilt();
        let mut rng = Rng::with_seed(seed);
        let found = store.read(|tx| {
            for _ in 0..60 {
                let player = player(rng.u32(..350), &mut rng);
                match rng.u8(..3) {
                    0 => store
                        .write(|tx| tx.delete::<Player>((&player.league[..], player.id)).map(drop)),
                    _ => store.save(&player),
                }?;
            }
            // Two records swap their unique keys.
            store.write(|tx| {
                let named = |id, nick: &str| Player {
                    nick: Some(nick.into()),
                    ..player(id, &mut Rng::with_seed(1))
                };
                tx.save_all(&[named(1, "spare"), named(2, "n1"), named(1, "n2")])
            })?;
            answers(tx)
        });
        assert_eq!(found.unwrap(), expected, "seed {seed}");
        assert_ne!(store.read(answers).unwrap(), expected);
        assert_eq!(store.verify().unwrap(), []);
    }
}

#[test]
fn a_call_gives_up_with_its_budget_and_the_next_goes_on_from_there() {
    let store = filled(300);
    begin(&store, "words", 1);
    let search = || Player::WORDS.matching("w1").limit(1).budget(Budget::new().keys(110));
    let built = || {
        store
            .read(|tx| tx.indexes())
            .unwrap()
            .into_iter()
            .find(|it| it.name == "words")
            .unwrap()
            .built
    };
    assert_refused(store.read(|tx| tx.search(search())), ErrorKind::IndexUnavailable, &["budget"]);
    assert_eq!(built(), 110);
    assert_refused(store.write(|tx| tx.search(search())), ErrorKind::IndexUnavailable, &["budget"]);
    assert_eq!(built(), 220);
    assert_eq!(store.read(|tx| tx.search(search())).unwrap().items.len(), 1);
}

fn people(index: &str) -> lodger::Schema {
    schema(&format!(
        "message Person {{ int32 id = 1 KEY; optional string mail = 2 {index}; int32 age = 3; }}"
    ))
}

fn with_people(db: &Database) -> RecordStore {
    let store = RecordStore::open(db, ["a"], people("")).unwrap();
    save(&store, "Person", (0..1001).map(|id| json!({"id": id, "mail": format!("m{id}")})))
        .unwrap();
    store
}

#[test]
fn only_a_save_that_sets_a_new_unique_key_waits_even_if_its_caller_ignores_errors() {
    let db = crate::database();
    let old = with_people(&db);
    let new = RecordStore::open(&db, ["a"], people("[(lodger.index) = UNIQUE]")).unwrap();
    save(&new, "Person", [json!({"id": 1, "mail": "m1", "age": 9}), json!({"id": 2000})]).unwrap();
    new.write(|tx| tx.delete::<AnyRecord>(RecordKey::new("Person", [5]))).unwrap();
    assert_eq!(state(&new, "person_mail_unique"), IndexState::WriteOnly);

    let record = |json: &str| AnyRecord::from_json(&old.schema(), "Person", json).unwrap();
    let records = [r#"{"id": 3000, "mail": "m1000"}"#, r#"{"id": 3001, "mail": "m5"}"#].map(record);
    let kinds =
        old.write(|tx| Ok(records.each_ref().map(|it| tx.save(it).map_err(|error| error.kind()))));
    assert_eq!(kinds.unwrap(), [Err(ErrorKind::UniqueViolation), Ok(())]);
    assert_eq!(
        (state(&new, "person_mail_unique"), new.verify().unwrap()),
        (IndexState::Readable, vec![])
    );
}

#[test]
fn of_racing_saves_of_one_key_just_one_is_acknowledged() {
    let db = crate::database();
    with_people(&db);
    let store = RecordStore::open(&db, ["a"], people("[(lodger.index) = UNIQUE]")).unwrap();
    let saved = AtomicU32::new(0);
    std::thread::scope(|scope| {
        for id in 2000..2004 {
            let (store, saved) = (&store, &saved);
            scope.spawn(move || {
                match save(store, "Person", [json!({"id": id, "mail": "wanted"})]) {
                    Ok(()) => drop(saved.fetch_add(1, Relaxed)),
                    refused => assert_refused(refused, ErrorKind::UniqueViolation, &[]),
                }
            });
        }
    });
    assert_eq!(saved.into_inner(), 1);
}

#[test]
fn a_lazy_handle_whose_first_save_is_refused_leaves_the_schema_as_it_was() {
    let db = crate::database();
    let old = with_people(&db);
    let new = RecordStore::open_lazily(&db, ["a"], people("[(lodger.index) = UNIQUE]")).unwrap();
    assert_refused(
        save(&new, "Person", [json!({"id": 2000, "mail": "m9"})]),
        ErrorKind::UniqueViolation,
        &["(9)"],
    );
    assert_eq!((held(&old), db.schemas().unwrap().len()), (people(""), 1));
    save(&new, "Person", [json!({"id": 2000, "mail": "fresh"})]).unwrap();
    assert_eq!(held(&old), new.schema());
}

/// Its analyzer changes from one call to the next, as it would with two programs on one server.
#[test]
fn programs_with_two_versions_of_an_analyzer_each_get_their_own_answers() {
    let notes = schema(
        "message Note { option (lodger.record).index = { name: 'it' kind: TEXT key: 'text' analyzer: 'app.start' }; int32 id = 1 KEY; string text = 2; }",
    );
    let folder = tempfile::tempdir().unwrap();
    let location = crate::location(&folder);
    let program = |letters: u32| {
        let tokens = move |text: &str| {
            vec![Token::new(String::from_iter(text.chars().take(letters as usize)), 0, 0..0)]
        };
        let options = Database::options()
            .maintain_in_background(false)
            .durability(lodger::Durability::Relaxed);
        let db = options
            .analyzer("app.start", Analyzer::custom("app.start", letters, tokens))
            .open(&location);
        RecordStore::open(&db.unwrap(), ["a"], notes.clone()).unwrap()
    };
    let hits = |store: &RecordStore| {
        store
            .read(|tx| {
                tx.count_hits(
                    TextIndex::named("it").group(Vec::<Value>::new()).matching("foxglove"),
                )
            })
            .unwrap()
    };
    let note = |id: i32| json!({"id": id, "text": (["fox", "fog"][id as usize % 2])});
    save(&program(2), "Note", (0..1200).map(note)).unwrap();
    save(&program(3), "Note", [note(1200)]).unwrap();
    assert_eq!([2, 3, 2].map(|letters| hits(&program(letters))), [1201, 601, 1201]);

    // One begins a build, and the other ends it.
    begin(&program(2), "it", 4);
    assert_eq!([3, 3].map(|letters| hits(&program(letters))), [601, 601]);
    assert_eq!(program(3).verify().unwrap(), []);

    // Upkeep notices too, before anybody searches.
    let store = program(2);
    save(&store, "Note", (2000..3000).map(note)).unwrap();
    assert_eq!(state(&store, "it"), IndexState::WriteOnly);
}

#[test]
fn a_snapshot_gets_the_extreme_of_its_own_moment() {
    let db = crate::database();
    with_people(&db);
    let oldest = schema(
        "message Person { option (lodger.record).index = { name: 'it' kind: MAX_EVER key: 'id' }; int32 id = 1 KEY; optional string mail = 2; int32 age = 3; }",
    );
    let store = RecordStore::open(&db, ["a"], oldest).unwrap();
    let highest =
        |tx: &Reader<'_>| tx.aggregate(lodger::Aggregate::named("it").group(Vec::<Value>::new()));
    let then = store.read(|tx| {
        save(&store, "Person", [json!({"id": 5000})])?;
        highest(tx)
    });
    assert_eq!([then.unwrap(), store.read(highest).unwrap()], [1000, 5000].map(Value::from));
}

#[test]
fn old_duplicates_in_one_unique_index_refuse_no_save_that_waits_for_another() {
    let db = crate::database();
    let pair = |index: &str| {
        schema(&format!(
            "message Pair {{ int32 id = 1 KEY; int32 a = 2 {index}; int32 b = 3 {index}; }}"
        ))
    };
    let old = RecordStore::open(&db, ["a"], pair("")).unwrap();
    save(&old, "Pair", (0..1001).map(|id| json!({"id": id, "a": id / 2, "b": id / 2}))).unwrap();
    let new = RecordStore::open(&db, ["a"], pair("[(lodger.index) = UNIQUE]")).unwrap();
    save(&new, "Pair", [json!({"id": 2000, "a": 2000, "b": 2000})]).unwrap();
}
