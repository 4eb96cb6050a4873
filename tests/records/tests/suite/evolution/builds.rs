//! The online builder, and the states of indexes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fastrand::Rng;
use lodger::{Build, ErrorKind, IndexState, RecordStore};
use lodger_tests::games::{self, Player};

use super::{assert_refused, state, stop_after};

pub(super) fn player(id: u32, rng: &mut Rng) -> Player {
    Player {
        league: ["north", "south"][id as usize % 2].into(),
        id,
        nick: Some(format!("n{id}")),
        badges: Vec::from_iter((0..rng.u8(..3)).map(|_| format!("b{}", rng.u8(..5)))),
        score: Some(rng.i64(-50..50)),
        level: rng.u32(..5),
        laps: vec![rng.u64(..9)],
        bio: format!("w{} w{}", rng.u8(..20), rng.u8(..20)),
    }
}

pub(super) fn filled(players: u32) -> RecordStore {
    let store = RecordStore::open(&crate::database(), ["a"], games::schema()).unwrap();
    store
        .write(|tx| {
            (0..players).try_for_each(|id| tx.save(&player(id, &mut Rng::with_seed(id.into()))))
        })
        .unwrap();
    store
}

/// Leaves an index write-only, after some steps of a new build.
pub(super) fn begin(store: &RecordStore, index: &str, steps: u32) {
    assert_refused(
        store.build(Build::afresh(index).on_progress(stop_after(steps))),
        ErrorKind::Cancelled,
        &[],
    );
}

#[test]
fn every_kind_is_exact_after_two_builders_and_two_writers_have_run_at_once() {
    let (store, is_built) = (filled(1500), AtomicBool::new(false));
    let names = Vec::from_iter(
        store.read(|tx| tx.indexes()).unwrap().into_iter().map(|status| status.name),
    );
    names.iter().for_each(|name| begin(&store, name, 1));
    std::thread::scope(|scope| {
        for seed in 0..2 {
            let (store, is_built, mut rng) = (&store, &is_built, Rng::with_seed(seed));
            scope.spawn(move || {
                while !is_built.load(Relaxed) {
                    let (player, is_deleted) =
                        (player(rng.u32(..1700), &mut rng), rng.u8(..4) == 0);
                    let key = (&player.league[..], player.id);
                    store
                        .write(|tx| {
                            if is_deleted {
                                tx.delete::<Player>(key).map(drop)
                            } else {
                                tx.save(&player)
                            }
                        })
                        .unwrap();
                }
            });
        }
        let outcomes = [(); 2]
            .map(|()| scope.spawn(|| store.build(Build::pending())))
            .map(|builder| builder.join());
        is_built.store(true, Relaxed);
        outcomes.into_iter().for_each(|outcome| outcome.unwrap().unwrap());
    });
    assert!(names.iter().all(|name| state(&store, name) == IndexState::Readable));
    assert_eq!(store.verify().unwrap(), []);
}

#[test]
fn a_step_makes_only_the_writers_of_its_own_records_run_again() {
    // Steps so far, the player that is written during the next step, and the attempts that this takes.
    for (steps, id, expected) in [(1, 10, 2), (1, 301, 1), (2, 10, 1), (2, 258, 2), (1, 9001, 1)] {
        let (store, mut attempts) = (filled(400), 0);
        begin(&store, "points", steps);
        let edited = Player { score: Some(1000), ..player(id, &mut Rng::with_seed(1)) };
        let write = store.write(|tx| {
            attempts += 1;
            tx.save(&edited)?;
            if attempts == 1 {
                store.build(Build::pending().on_progress(stop_after(1))).unwrap_err();
            }
            Ok(())
        });
        write.and_then(|()| store.build(Build::pending())).unwrap();
        assert_eq!((attempts, store.verify().unwrap()), (expected, vec![]), "{steps} {id}");
    }
}

#[test]
fn a_record_that_is_added_past_the_end_while_a_build_begins_is_indexed() {
    let (store, mut is_first) = (filled(10), true);
    let mut file = Vec::new();
    begin(&store, "per_league", 1);
    // A restore takes the build back to before its first step.
    store.backup(&mut file).unwrap();
    store.database().restore_overwriting(std::io::Cursor::new(file)).unwrap();
    let write = store.write(|tx| {
        tx.save(&player(99, &mut Rng::with_seed(1)))?;
        if std::mem::take(&mut is_first) {
            store.build(Build::pending().on_progress(stop_after(1))).unwrap_err();
        }
        Ok(())
    });
    write.and_then(|()| store.build(Build::pending())).unwrap();
    assert_eq!(store.read(|tx| tx.aggregate(Player::PER_LEAGUE.group("south"))).unwrap(), 6);
}

#[test]
fn a_unique_index_names_its_duplicates_and_is_readable_once_they_are_gone() {
    let (store, nicks) = (filled(400), "player_nick_unique");
    let named =
        |id, nick: &str| Player { nick: Some(nick.into()), ..player(id, &mut Rng::with_seed(1)) };
    store
        .write(|tx| {
            tx.disable_index(nicks).and(tx.save(&named(300, "n0"))).and(tx.save(&named(302, "n2")))
        })
        .unwrap();
    begin(&store, nicks, 2);
    // One new duplicate meets the built part, and the other waits for the rest.
    assert_refused(store.save(&named(4, "n6")), ErrorKind::UniqueViolation, &[]);
    assert_refused(store.save(&named(399, "n398")), ErrorKind::UniqueViolation, &[]);

    let duplicates = ["2 records", "(\"north\", 300)", "(\"north\", 0)", "(\"n2\")"];
    assert_refused(store.build(Build::pending()), ErrorKind::UniqueViolation, &duplicates);
    assert_eq!(state(&store, nicks), IndexState::WriteOnly);
    assert_eq!(
        store.read(|tx| tx.count(Player::query().filter(Player::NICK.eq("n0")))).unwrap(),
        2
    );

    // The key of a refused record is taken, though the index lacks it. So is one that it is given.
    store.write(|tx| tx.delete::<Player>(("north", 0))).unwrap();
    assert_refused(store.save(&named(6, "n0")), ErrorKind::UniqueViolation, &["(\"north\", 300)"]);
    assert_refused(store.save(&named(300, "n6")), ErrorKind::UniqueViolation, &["(\"north\", 6)"]);
    store.save(&named(300, "new")).unwrap();
    assert_refused(store.save(&named(6, "new")), ErrorKind::UniqueViolation, &[]);
    store.save(&named(6, "n0")).unwrap();

    assert_refused(store.build(Build::pending()), ErrorKind::UniqueViolation, &["1 record;"]);
    store.save(&named(302, "free")).unwrap();
    assert_eq!(store.database().maintain().unwrap().indexes_built, 1);
    assert_eq!((state(&store, nicks), store.verify().unwrap()), (IndexState::Readable, vec![]));
}

#[test]
fn naming_a_disabled_index_is_an_error_and_the_planner_passes_it_over() {
    let store = filled(300);
    let by_badge = || Player::query().filter(Player::BADGES.contains("b1"));
    let expected = store.read(|tx| tx.count(by_badge())).unwrap();
    for name in ["player_badges_value", "by_level", "board", "words", "per_league"] {
        store.write(|tx| tx.disable_index(name)).unwrap();
    }
    let outcomes = store.read(|tx| {
        assert_eq!(tx.count(by_badge())?, expected);
        assert!(!tx.explain(by_badge())?.contains("player_badges_value"));
        Ok([
            tx.count(by_badge().using("player_badges_value")),
            tx.count(Player::BY_LEVEL),
            tx.rank(Player::BOARD, 1),
            tx.count_hits(Player::WORDS.matching("w1")),
            tx.count(Player::query().filter(!Player::WORDS.matches("w1"))),
            tx.aggregate(Player::PER_LEAGUE.group("north")),
        ])
    });
    for outcome in outcomes.unwrap() {
        assert_refused(outcome, ErrorKind::IndexUnavailable, &["disabled"]);
    }
    let refused = store.query(by_badge().forbid_full_scan());
    assert_refused(refused, ErrorKind::IndexNeeded, &["player_badges_value", "built"]);
}

#[test]
fn paging_goes_on_with_its_plan_when_a_better_index_becomes_readable() {
    let store = filled(300);
    begin(&store, "by_level", 1);
    let query = || Player::query().filter(Player::LEAGUE.eq("north") & Player::LEVEL.ge(3));
    let (plan, whole) =
        store.read(|tx| Ok((tx.explain(query())?, tx.query(query())?.items))).unwrap();
    let first = store.read(|tx| tx.query(query().limit(5))).unwrap();
    store
        .write(|tx| tx.disable_index("words"))
        .and_then(|()| store.build(Build::pending()))
        .unwrap();
    let rest = store.read(|tx| tx.query(query().after(first.next))).unwrap();
    assert_eq!([first.items, rest.items].concat(), whole);
    assert_ne!(store.read(|tx| tx.explain(query())).unwrap(), plan);
}

#[test]
fn progress_rises_in_steps_that_a_throttle_shortens() {
    let (store, mut seen) = (filled(250), Vec::new());
    let note = |status: &lodger::IndexStatus| {
        seen.push((status.built, status.records, status.state));
        Ok(())
    };
    store.build(Build::afresh("board").records_per_second(1000).on_progress(note)).unwrap();
    let building = [0, 100, 200, 250].map(|built| (built, 250, IndexState::WriteOnly));
    assert_eq!(seen, [&building[..], &[(250, 250, IndexState::Readable)]].concat());
}
