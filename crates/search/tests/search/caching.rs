//! What is cached never shows in a result.

use lodger_kv::{Database, Transaction};
use lodger_search::{Analyzer, Cache, Index, Order, Query};

use crate::shelf::{NONE, Shelf, config, subspace};

/// Every such index has the same keys and the same shape.
fn fill_with(shelf: &Shelf, word: &str) {
    shelf.fill(0..200, |number| if number == 7 { word } else { "other" }.into());
}

fn clear(shelf: &Shelf) {
    shelf.db.transact(|tx| tx.clear_range(subspace().range())).unwrap();
}

#[test]
fn an_index_that_is_made_again_shows_nothing_of_the_old_one() {
    let shelf = Shelf::new(Analyzer::default());
    fill_with(&shelf, "first");
    assert_eq!(shelf.find("first"), ["00007"]);
    clear(&shelf);
    fill_with(&shelf, "again");
    assert_eq!(shelf.find("first"), NONE);
    assert_eq!(shelf.find("again"), ["00007"]);
}

#[test]
fn one_config_keeps_two_databases_apart() {
    let ours = Shelf::new(Analyzer::default());
    let theirs = Shelf { db: Database::temporary().unwrap(), config: ours.config.clone() };
    fill_with(&ours, "ours");
    fill_with(&theirs, "them");
    for _ in 0..2 {
        assert_eq!((ours.find("ours").len(), ours.find("them").len()), (1, 0));
        assert_eq!((theirs.find("ours").len(), theirs.find("them").len()), (0, 1));
    }
}

#[test]
fn a_segment_that_was_rolled_back_leaves_no_trace() {
    let shelf = Shelf::new(Analyzer::default());
    (0..30).for_each(|number| shelf.save(&format!("b{number}"), "word"));
    let mut tx = shelf.db.begin().unwrap();
    shelf.index().upkeep(&mut tx).unwrap();
    assert_eq!(shelf.find_in(&tx, &Query::parse("word")).unwrap().len(), 30);
    drop(tx);

    shelf.save("a", "late word");
    shelf.settle();
    assert_eq!(shelf.find("late"), ["a"]);
    assert_eq!(shelf.find("word").len(), 31);
}

#[test]
fn removals_that_were_rolled_back_leave_no_trace() {
    let shelf = Shelf::new(Analyzer::default());
    shelf.fill(0..200, |number| if number < 2 { "pair" } else { "other" }.into());
    for (removed, left) in [(b"00000", "00001"), (b"00001", "00000")] {
        let mut tx = shelf.db.begin().unwrap();
        shelf.index().remove(&mut tx, removed).unwrap();
        assert_eq!(shelf.find_in(&tx, &Query::parse("pair")).unwrap(), [left]);
    }
    assert_eq!(shelf.find("pair").len(), 2);
}

#[test]
fn a_writer_with_another_cache_is_seen_at_once_and_old_snapshots_stay() {
    let writer = Shelf::uncached();
    let reader = config(Analyzer::default());
    let search = |index: Index<'_>, tx: &Transaction| {
        index.search(tx, &Query::parse("common w1*"), Order::Relevance, None, 500).unwrap()
    };
    let text = |number: u32| format!("common w{}", number % 20);
    writer.fill(0..400, text);
    let mut snapshots = Vec::new();
    for number in 0..60 {
        let key = format!("{number:05}");
        let new = writer.body("edited");
        writer.db.try_transact(|tx| writer.index().put(tx, key.as_bytes(), true, &new)).unwrap();
        writer.settle();
        snapshots.push(writer.db.begin().unwrap());
        for tx in snapshots.iter().rev().step_by(7) {
            assert_eq!(search(Index::new(&reader, subspace(), 0), tx), search(writer.index(), tx));
        }
    }
}

#[test]
fn an_audit_sees_damage_under_the_cache_and_a_rebuild_ends_it() {
    let shelf = Shelf::new(Analyzer::default());
    fill_with(&shelf, "word");
    let has_word = |(_, value): &(_, Vec<u8>)| value.windows(4).any(|it| it == b"word");
    let (dictionary, _) = shelf.rows().into_iter().find(has_word).unwrap();
    let damage = |tx: &mut Transaction| tx.set(&dictionary, b"\xff");
    shelf.db.transact(damage).unwrap();
    assert!(shelf.try_find(&Query::parse("word")).is_err());

    clear(&shelf);
    fill_with(&shelf, "word");
    assert_eq!(shelf.find("word"), ["00007"]);
    shelf.db.transact(damage).unwrap();
    assert!(shelf.db.try_read(|tx| shelf.index().audit(tx, |_, _| {})).is_err());
}

#[test]
fn the_cache_stays_within_its_size() {
    let cache = Cache::new(20_000);
    let shelf = Shelf::with_cache(&cache);
    shelf.fill(0..5000, |number| format!("common word{number}"));
    for number in (0..5000).step_by(50) {
        assert_eq!(shelf.find(&format!("common word{number}")), [format!("{number:05}")]);
        assert!((1..=20_000).contains(&cache.used_bytes()), "{cache:?}");
    }
}
