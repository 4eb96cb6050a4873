//! Damaged and mistaken contents.

use fastrand::Rng;
use lodger_kv::Transaction;
use lodger_search::{Document, ErrorKind, Query, Result};

use crate::shelf::{Shelf, subspace};

fn text(number: u32) -> String {
    format!("common common word{} rare{number}", number % 7)
}

/// Has stored blocks, several pages of keys, dead documents, and a log that is ready to be folded.
fn varied() -> (Shelf, Vec<(Vec<u8>, Document)>) {
    let shelf = Shelf::uncached();
    shelf.fill(0..200, text);
    let document = |number| (format!("{number:05}").into_bytes(), shelf.body(&text(number)));
    let mut documents: Vec<_> = (0..200).map(document).collect();
    for (at, (key, old)) in documents.iter_mut().enumerate().step_by(2).take(80) {
        let new = shelf.body("common edited");
        shelf.db.try_transact(|tx| shelf.index().put(tx, key, true, &new)).unwrap();
        *old = new;
        if at == 120 {
            shelf.settle();
        }
    }
    (shelf, documents)
}

fn is_sound(shelf: &Shelf, tx: &Transaction, documents: &[(Vec<u8>, Document)]) -> bool {
    let mut stored = Vec::new();
    let outcome = shelf.index().audit(tx, |key, digest| stored.push((key.to_vec(), digest)));
    stored.sort();
    let expected =
        documents.iter().map(|(key, it)| (key.clone(), shelf.config.digest(it).unwrap()));
    outcome.is_ok() && expected.eq(stored)
}

#[test]
fn an_audit_shows_reordered_words_and_a_key_that_was_put_twice() {
    let (shelf, documents) = varied();
    let mut tx = shelf.db.begin().unwrap();
    assert!(is_sound(&shelf, &tx, &documents));

    let mut reordered = documents.clone();
    reordered[3].1 = shelf.body("common word3 common rare3");
    assert!(!is_sound(&shelf, &tx, &reordered));
    shelf.put(&mut tx, "00007", &text(7));
    assert!(!is_sound(&shelf, &tx, &documents));
}

#[test]
fn an_audit_notices_any_lost_key_and_a_stray_one() {
    let (shelf, documents) = varied();
    for (key, _) in shelf.rows() {
        let mut tx = shelf.db.begin().unwrap();
        tx.clear(&key).unwrap();
        assert!(!is_sound(&shelf, &tx, &documents), "{}", key.escape_ascii());
    }
    let mut tx = shelf.db.begin().unwrap();
    tx.set(subspace().pack((2, 99, 0)), b"x").unwrap();
    assert!(!is_sound(&shelf, &tx, &documents));
}

#[test]
fn damaged_values_give_errors_and_never_panics() {
    let (shelf, documents) = varied();
    let query =
        Query::parse("\"common word\"* OR NEAR(rare1* common) OR (edited -word3) OR -common");
    let (rows, mut rng, mut refused) = (shelf.rows(), Rng::with_seed(3), 0);
    for (key, value) in rows.iter().cycle().take(4000) {
        let (mut value, at) = (value.clone(), rng.usize(..value.len()));
        match rng.u8(..4) {
            0 => value.truncate(at),
            1 => value[at] ^= 1 << rng.u8(..8),
            2 => value[at] = rng.u8(..),
            _ => drop(value.splice(at..at, vec![0xff; rng.usize(..10)])),
        }
        let mut tx = shelf.db.begin().unwrap();
        tx.set(key, value).unwrap();
        is_sound(&shelf, &tx, &documents);
        let searched = shelf.find_in(&tx, &query).map(drop);
        let results = [searched, shelf.index().upkeep(&mut tx).map(drop)];
        for error in results.into_iter().filter_map(Result::err) {
            assert!(
                matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::AnalyzerChanged),
                "{error}"
            );
            refused += 1;
        }
    }
    assert!(refused > 2000, "{refused}");
}
