//! Rank, text and aggregate indexes: their edges, their cost, and concurrent writers.

use lodger::{
    Aggregate, Database, Error, ErrorKind, RankIndex, Reader, RecordStore, TextQuery, Value,
};
use lodger::{Analyzer, AnyRecord, TextIndex, Token};
use lodger_build::{IndexDef, Kind};
use lodger_tests::games::{self, Player};
use lodger_tests::library::{self, Book, book};

fn new_store() -> RecordStore {
    RecordStore::open(&crate::database(), ["a"], games::schema()).unwrap()
}

fn player(league: &str, id: u32, score: i64) -> Player {
    Player { league: league.into(), id, score: Some(score), ..Player::default() }
}

fn save_all(store: &RecordStore, players: impl IntoIterator<Item = Player> + Clone) {
    store.write(|tx| players.clone().into_iter().try_for_each(|player| tx.save(&player))).unwrap();
}

#[test]
fn rank_and_position_read_few_keys_however_many_scores_tie() {
    fastrand::seed(1);
    let store = new_store();
    (0..20)
        .for_each(|batch| save_all(&store, (0..1000).map(|id| player("", batch * 1000 + id, 5))));
    for position in [0, 7_777, 19_999] {
        let check = |tx: &Reader<'_>| {
            assert_eq!(tx.at_position(Player::BOARD, position.into())?.unwrap().id, position);
            assert_eq!(tx.position_of(Player::BOARD, ("", position))?, Some(position.into()));
            assert_eq!(
                (tx.rank_of(Player::BOARD, ("", position))?, tx.rank(Player::BOARD, 4)?),
                (Some(0), 20_000)
            );
            Ok(tx.usage().keys_read)
        };
        assert!(store.read(check).unwrap() < 600);
    }
    assert_eq!(store.verify().unwrap(), []);
}

#[test]
fn one_record_with_many_scores_ranks_as_a_sorted_list() {
    let store = new_store();
    save_all(
        &store,
        [Player { laps: (0..3000).map(|lap| lap * 7 % 1000 * 2).collect(), ..player("", 1, 0) }],
    );
    store
        .read(|tx| {
            (0..2001).step_by(13).try_for_each(|lap| {
                tx.rank(Player::FASTEST, lap).map(|rank| assert_eq!(rank, lap.div_ceil(2)))
            })
        })
        .unwrap();
}

#[test]
fn a_group_that_sums_to_zero_is_listed_and_an_emptied_one_is_not() {
    let store = new_store();
    save_all(&store, [player("even", 1, 5), player("even", 2, -5), player("gone", 1, 3)]);
    store.write(|tx| tx.delete::<Player>(("gone", 1))).unwrap();
    let groups = store.read(|tx| tx.groups(Player::POINTS)).unwrap().items;
    assert_eq!(
        groups.into_iter().map(|group| (group.key, group.value)).collect::<Vec<_>>(),
        [(vec!["even".into()], 0)]
    );
    assert_eq!(
        store
            .read(|tx| tx.groups(Player::LOWEST))
            .unwrap()
            .items
            .iter()
            .map(|group| group.value)
            .collect::<Vec<_>>(),
        [Some(-5)]
    );
    assert_eq!(store.read(|tx| tx.aggregate(Player::HIGHEST_EVER.group("gone"))).unwrap(), Some(3));
}

#[test]
fn sums_go_past_64_bits_and_are_one_read() {
    let store = new_store();
    save_all(&store, (0..100).map(|id| player("", id, i64::MIN)));
    let (sum, keys) = store
        .read(|tx| Ok((tx.aggregate(Player::POINTS.group(""))?, tx.usage().keys_read)))
        .unwrap();
    // Two keys find the store.
    assert_eq!((sum, keys), (i128::from(i64::MIN) * 100, 3));
}

#[test]
fn an_enum_comes_back_typed_or_by_name() {
    let store = RecordStore::open(&crate::database(), ["a"], library::schema()).unwrap();
    store
        .write(|tx| tx.save(&Book { state: book::State::Lent.into(), ..Book::default() }))
        .unwrap();
    let both = store.read(|tx| {
        Ok((
            tx.aggregate(Book::BEST_STATE)?,
            tx.aggregate(Aggregate::named("best_state").group(vec![]))?,
        ))
    });
    assert_eq!(both.unwrap(), (Some(book::State::Lent), Value::from("LENT")));
}

#[test]
fn dynamic_handles_are_checked_when_they_are_used() {
    let rank = |name: &'static str, group| {
        new_store()
            .read(|tx| tx.rank(RankIndex::named(name).group(group), [1]))
            .unwrap_err()
            .to_string()
    };
    assert!(rank("words", vec![]).contains("is a TEXT index"));
    assert!(rank("league_board", vec![]).contains("a value for each of (league)"));
    assert!(rank("bored", vec![]).contains("no index"));
}

#[test]
fn a_record_is_found_inside_its_transaction_and_never_after_an_abort() {
    let store = new_store();
    let fox = |id| Player { bio: "a quick fox".into(), ..player("", id, 0) };
    save_all(&store, [fox(1)]);
    let aborted = store.write(|tx| {
        tx.save(&fox(2))?;
        assert_eq!(tx.count_hits(Player::WORDS.matching("\"quick fo\"*"))?, 2);
        Err::<(), _>(Error::new(ErrorKind::InvalidArgument, "abort"))
    });
    assert!(aborted.is_err());
    assert_eq!(store.read(|tx| tx.count_hits(Player::WORDS.matching("fox"))).unwrap(), 1);
}

#[test]
fn searches_weigh_fields_mix_with_filters_and_show_their_matches() {
    let store = RecordStore::open(&crate::database(), ["a"], library::schema()).unwrap();
    let copies = vec![
        book::Copy::default(),
        book::Copy { remark: "Café <stains> while running".into(), ..Default::default() },
    ];
    let books = [
        Book { id: 1, title: "Walking".into(), blurb: "Run".into(), year: 1, ..Book::default() },
        Book { id: 2, title: "Runs".into(), blurb: "Walk".into(), year: 2, ..Book::default() },
        Book { id: 3, copies, year: 1, ..Book::default() },
    ];
    store.write(|tx| books.iter().try_for_each(|book| tx.save(book))).unwrap();
    let ids = |search| {
        store
            .read(|tx| tx.search::<Book>(search))
            .unwrap()
            .into_iter()
            .map(|hit| hit.record.id)
            .collect::<Vec<_>>()
    };
    assert_eq!(ids(Book::BLURBS.matching("run")), [2, 1, 3]);
    assert_eq!(ids(Book::BLURBS.matching("run").filter(Book::YEAR.eq(1))), [1, 3]);
    assert_eq!(
        ids(Book::BLURBS
            .matching(TextQuery::parse("title:walk OR copies.remark:cafe"))
            .order_by_key()),
        [1, 3]
    );
    assert_eq!(
        store
            .read(|tx| tx.count_hits(Book::BLURBS.matching("run").filter(Book::YEAR.eq(1))))
            .unwrap(),
        2
    );

    let hit = store
        .read(|tx| tx.search(Book::BLURBS.matching("cafe run").snippets(80).highlights()))
        .unwrap()
        .items
        .remove(0);
    assert_eq!(hit.snippet.unwrap().to_html(), "<b>Café</b> &lt;stains&gt; while <b>running</b>");
    let remark = &hit.record.copies[1].remark;
    assert_eq!(
        hit.highlights.iter().map(|found| &remark[found.range.clone()]).collect::<Vec<_>>(),
        ["Café", "running"]
    );
}

#[test]
fn a_search_loads_only_the_records_that_it_returns() {
    let store = new_store();
    save_all(
        &store,
        (0..500).map(|id| Player {
            bio: "fox".into(),
            laps: vec![u64::MAX; 1000],
            ..player("", id, 0)
        }),
    );
    let bytes = store
        .read(|tx| tx.search(Player::WORDS.matching("fox").limit(3)).map(|_| tx.usage().bytes_read))
        .unwrap();
    assert!((30_000..100_000).contains(&bytes), "{bytes}");
}

#[test]
fn an_index_rebuilt_beside_a_save_holds_both() {
    let store = new_store();
    let fox = |id| Player {
        bio: "fox".into(),
        nick: Some(format!("n{id}")),
        ..player("", id, id.into())
    };
    save_all(&store, (0..300).map(fox));
    for (name, id) in
        ["board", "words", "points", "player_nick_unique"].into_iter().zip((300..).step_by(2))
    {
        store
            .write(|tx| tx.save(&fox(id)).and(tx.rebuild_index(name)).and(tx.save(&fox(id + 1))))
            .unwrap();
    }
    assert_eq!(
        (store.read(|tx| tx.count_ranked(Player::BOARD)).unwrap(), store.verify().unwrap()),
        (308, vec![])
    );
}

/// Another commit lands in the middle of every transaction, which is as contended as two writers get.
#[test]
fn writers_of_different_records_rarely_conflict() {
    fastrand::seed(2);
    let store = new_store();
    let random = |id: u32| Player {
        level: id % 5,
        nick: Some(id.to_string()),
        bio: "the common words".into(),
        ..player("one", id, fastrand::i64(..))
    };
    save_all(&store, (0..4000).map(random));
    for id in (3000..5000).step_by(2) {
        let mut rival = Some(random(id + 1));
        store.write(|tx| tx.save(&random(id)).map(|()| save_all(&store, rival.take()))).unwrap();
    }
    let conflicts = store.database().stats().conflicts;
    assert!(conflicts < 10, "{conflicts} of 1000 overlapping commits conflicted");
    assert_eq!(store.verify().unwrap(), []);
}

#[test]
fn threads_that_create_and_fill_one_store_keep_every_index_exact() {
    let store = new_store();
    std::thread::scope(|scope| {
        for thread in 0..6 {
            let (store, mut rng) = (&store, fastrand::Rng::with_seed(thread));
            scope.spawn(move || {
                for _ in 0..400 {
                    let id = rng.u32(..500);
                    let new = Player {
                        level: rng.u32(..200),
                        nick: Some(rng.u32(..900).to_string()),
                        bio: "fox ".repeat(50),
                        ..player("one", id, rng.i64(0..50))
                    };
                    let deletes = rng.u8(..4) == 0;
                    let outcome = store.write(|tx| {
                        if deletes {
                            tx.delete::<Player>(("one", id)).map(drop)
                        } else {
                            tx.save(&new)
                        }
                    });
                    assert!(
                        outcome
                            .as_ref()
                            .err()
                            .is_none_or(|error| error.kind() == ErrorKind::UniqueViolation),
                        "{outcome:?}"
                    );
                }
            });
        }
    });
    assert_eq!((store.database().tenants().count(), store.verify().unwrap()), (1, vec![]));
}

#[test]
fn the_first_search_after_an_analyzer_has_changed_builds_the_index_again() {
    let folder = tempfile::tempdir().unwrap();
    let index = IndexDef::new("prose", Kind::Text).key(["prose"]).analyzer("app.first");
    let schema = super::things_with(index);
    // The version is the same, as if someone had forgotten to raise it.
    let keeping = |letters: usize| {
        let tokens = move |text: &str| {
            vec![Token::new(String::from_iter(text.chars().take(letters)), 0, 0..text.len())]
        };
        let db = Database::options()
            .analyzer("app.first", Analyzer::custom("app.first", 1, tokens))
            .open(folder.path())
            .unwrap();
        RecordStore::open(&db, ["a"], schema.clone()).unwrap()
    };
    let hits = |store: &RecordStore| {
        store.read(|tx| tx.count_hits(TextIndex::named("prose").group(vec![]).matching("foxglove")))
    };
    let store = keeping(2);
    for json in [r#"{"id": 1, "prose": "fox"}"#, r#"{"id": 2, "prose": "fog"}"#] {
        store.write(|tx| tx.save(&AnyRecord::from_json(&schema, "Thing", json)?)).unwrap();
    }
    assert_eq!(hits(&store).unwrap(), 2);
    drop(store);

    let store = keeping(3);
    assert!(!store.verify().unwrap().is_empty());
    assert_eq!((hits(&store).unwrap(), store.verify().unwrap()), (1, vec![]));
}
