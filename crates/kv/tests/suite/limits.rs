//! Each limit can be reached, and going past it is an error that leaves the rest working.

use std::time::Duration;

use lodger_kv::ErrorKind::{Conflict, Expired, InvalidArgument, TooLarge};
use lodger_kv::limits::{CLEARED_KEYS, CONFLICT_BYTES, KEY_BYTES, TRANSACTION_BYTES, VALUE_BYTES};
use lodger_kv::tuple::pack;

use super::{Fixture, failure, relaxed};

#[test]
fn empty_reserved_and_long_keys_are_refused_by_every_call() {
    let db = Fixture::new();
    let mut tx = db.begin().unwrap();
    let long = vec![1; KEY_BYTES + 1];
    for (key, kind) in [(&[][..], InvalidArgument), (&[0xff], InvalidArgument), (&long, TooLarge)] {
        let reads =
            [failure(tx.get(key)), failure(tx.get_many(&[key])), failure(tx.watch_key(key))];
        assert_eq!(reads, [Some(kind); 3]);
        assert_eq!([tx.set(key, ""), tx.clear(key)].map(failure), [Some(kind); 2]);
    }
    assert_eq!(tx.commit().unwrap(), None);
}

#[test]
fn range_bounds_can_have_any_length() {
    let db = Fixture::new();
    let (longest, bound) = (vec![1; KEY_BYTES], vec![1; 100_000]);
    db.put(&longest, "");
    let tx = db.begin().unwrap();
    assert_eq!(tx.range(..&bound).flatten().count(), 1);
    assert_eq!(tx.range(&bound..).count(), 0);
}

#[test]
fn the_longest_value_is_stored_and_a_longer_one_refused() {
    let db = Fixture::new();
    let long = vec![7; VALUE_BYTES + 1];
    assert_eq!(failure(db.transact(|tx| tx.set("a", &long))), Some(TooLarge));
    db.put("a", &long[1..]);
    assert!(*db.reopen().value("a").unwrap() == long[1..]);
}

#[test]
fn a_full_transaction_refuses_more_and_can_still_commit() {
    let db = Fixture::new();
    let mut tx = db.begin().unwrap();
    let value = vec![0; (1 << 20) - 1];
    for _ in 0..TRANSACTION_BYTES >> 20 {
        tx.set("a", &value).unwrap();
    }
    assert_eq!(failure(tx.set("b", "")), Some(TooLarge));
    tx.commit().unwrap();
    assert_eq!([db.value("a").is_some(), db.value("b").is_some()], [true, false]);
}

#[test]
fn a_range_clear_of_too_many_keys_clears_none() {
    let db = Fixture::with(relaxed().max_age(Duration::MAX));
    let key = |number: usize| pack(("k", number as u64));
    db.transact(|tx| (0..=CLEARED_KEYS).try_for_each(|number| tx.set(key(number), ""))).unwrap();
    assert_eq!(failure(db.transact(|tx| tx.clear_range(..))), Some(TooLarge));
    assert!(db.value(key(0)).is_some());
}

#[test]
fn a_transaction_that_reads_past_the_conflict_limit_still_conflicts_and_commits() {
    let db = Fixture::with(relaxed().max_age(Duration::MAX));
    let key = |number: usize| pack(("k", number as u64, [1; 8000]));
    let read_widely = || {
        let mut tx = db.begin().unwrap();
        (0..CONFLICT_BYTES / 4000).for_each(|number| drop(tx.get(key(number)).unwrap()));
        tx.set("z", "").unwrap();
        tx
    };
    let (first, second) = (read_widely(), read_widely());
    db.put("z", "");
    first.commit().unwrap();
    db.put(key(1), "");
    assert_eq!(failure(second.commit()), Some(Conflict));
}

#[test]
fn an_old_transaction_can_neither_read_nor_commit() {
    let db = Fixture::with(relaxed().max_age(Duration::from_millis(20)));
    let mut tx = db.begin().unwrap();
    tx.set("a", "").unwrap();
    let expiry = (0..6000).find_map(|_| {
        std::thread::sleep(Duration::from_millis(10));
        failure(tx.get("b"))
    });
    assert_eq!(expiry, Some(Expired));
    assert_eq!(failure(tx.range(..).next().unwrap()), Some(Expired));
    assert_eq!(failure(tx.watch(..)), Some(Expired));
    assert_eq!(failure(tx.commit()), Some(Expired));
    assert_eq!(db.try_read_for(Duration::MAX, |tx| tx.get("a")).unwrap(), None);
}
