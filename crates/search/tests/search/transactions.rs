//! Visibility, conflicts and moves.

use lodger_kv::{Database, ErrorKind::Conflict, Subspace};
use lodger_search::{Analyzer, ErrorKind, Hit, Index, Order, Query};

use crate::shelf::{NONE, Shelf, TITLE, subspace};

fn shelf() -> Shelf {
    Shelf::new(Analyzer::default())
}

/// Leaves a log that is long enough to be folded.
fn with_long_log() -> Shelf {
    let shelf = shelf();
    (0..50).for_each(|number| shelf.save(&number.to_string(), "common"));
    shelf
}

#[test]
fn a_document_is_found_in_its_own_transaction_and_never_after_an_abort() {
    let shelf = shelf();
    let mut tx = shelf.db.begin().unwrap();
    shelf.put(&mut tx, "note", "fleeting");
    assert_eq!(shelf.find_in(&tx, &Query::word("fleeting")).unwrap(), ["note"]);
    assert_eq!(shelf.find("fleeting"), NONE);
    drop(tx);
    assert_eq!(shelf.find("fleeting"), NONE);
    assert_eq!(shelf.rows(), []);
}

#[test]
fn writers_of_the_same_words_and_upkeep_all_commit() {
    let shelf = with_long_log();
    let [mut early, mut upkeep, mut late] = [(); 3].map(|()| shelf.db.begin().unwrap());
    shelf.put(&mut early, "early", "common");
    shelf.put(&mut late, "late", "common");
    shelf.index().upkeep(&mut upkeep).unwrap();
    for tx in [early, upkeep, late] {
        assert!(tx.commit().unwrap().is_some());
    }
    assert_eq!(shelf.find("common").len(), 52);
}

#[test]
fn a_writer_that_searched_conflicts_with_a_put_but_not_with_upkeep() {
    let shelf = with_long_log();
    let searcher = |key| {
        let mut tx = shelf.db.begin().unwrap();
        shelf.put(&mut tx, key, "mine");
        assert_eq!(shelf.find_in(&tx, &Query::word("unique")).unwrap(), NONE);
        tx
    };
    let (tx, rows) = (searcher("first"), shelf.rows().len());
    shelf.settle();
    assert!(shelf.rows().len() < rows);
    tx.commit().unwrap();

    let tx = searcher("second");
    shelf.save("other", "unique");
    assert_eq!(tx.commit().unwrap_err().kind(), Conflict);
}

#[test]
fn of_two_steps_of_upkeep_at_once_only_one_commits() {
    let shelf = with_long_log();
    let [mut first, mut second] = [(); 2].map(|()| shelf.db.begin().unwrap());
    shelf.index().upkeep(&mut first).unwrap();
    shelf.index().upkeep(&mut second).unwrap();
    first.commit().unwrap();
    assert_eq!(second.commit().unwrap_err().kind(), Conflict);
}

#[test]
fn upkeep_does_not_revive_an_index_that_was_cleared_under_it() {
    let shelf = with_long_log();
    let mut upkeep = shelf.db.begin().unwrap();
    shelf.index().upkeep(&mut upkeep).unwrap();
    shelf.db.transact(|tx| tx.clear_range(&subspace())).unwrap();
    assert_eq!(upkeep.commit().unwrap_err().kind(), Conflict);
}

#[test]
fn threads_that_write_and_do_upkeep_lose_nothing() {
    let shelf = shelf();
    let write = |thread: u64| {
        fastrand::seed(thread);
        for number in 0..400 {
            let mut tx = shelf.db.begin().unwrap();
            let mut is_due = shelf.put(&mut tx, &format!("{thread} {number}"), "common words");
            tx.commit().unwrap();
            while is_due {
                let mut tx = shelf.db.begin().unwrap();
                is_due = shelf.index().upkeep(&mut tx).unwrap() & tx.commit().is_ok();
            }
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|thread| drop(scope.spawn(move || write(thread)))));
    let mut keys = shelf.find("\"common words\"");
    keys.dedup();
    assert_eq!(keys.len(), 1600);
    assert!(shelf.rows().len() < 600);
}

#[test]
fn an_index_goes_on_in_a_database_with_lower_versions() {
    let mut shelf = with_long_log();
    shelf.settle();
    shelf.save("logged", "before");
    let rows = shelf.rows();
    shelf.db = Database::temporary().unwrap();
    shelf.db.transact(|tx| rows.iter().try_for_each(|(key, value)| tx.set(key, value))).unwrap();

    let moved = Index::new(&shelf.config, subspace(), 1);
    let new = shelf.body("after");
    shelf.db.try_transact(|tx| moved.put(tx, b"logged", true, &new)).unwrap();
    let count = |word| shelf.db.try_read(|tx| moved.count(tx, &Query::word(word))).unwrap();
    assert_eq!(["before", "after", "common"].map(count), [0, 1, 50]);
}

#[test]
fn scores_come_from_one_index_alone_and_follow_weights() {
    let shelf = shelf();
    shelf.save("body", "plan");
    let title = shelf.config.analyze([(TITLE, "plan")]).unwrap();
    shelf.db.try_transact(|tx| shelf.index().put(tx, b"title", false, &title)).unwrap();
    let search = |after: Option<&Hit>| {
        let query = Query::word("plan");
        let after = after.map(|hit| lodger_search::After { hit, statistics: None });
        shelf.db.try_read(|tx| shelf.index().search(tx, &query, Order::Relevance, after, 9))
    };
    let alone = search(None).unwrap();
    assert_eq!(shelf.find("plan"), ["title", "body"]);

    let neighbour = Index::new(&shelf.config, Subspace::new("shelf\0"), 0);
    shelf.db.try_transact(|tx| neighbour.put(tx, b"x", false, &shelf.body("plan b"))).unwrap();
    assert_eq!(search(None).unwrap(), alone);

    let forged = Hit { key: Vec::new(), score: f32::NAN };
    assert_eq!(search(Some(&forged)).unwrap_err().kind(), ErrorKind::InvalidCursor);
}
