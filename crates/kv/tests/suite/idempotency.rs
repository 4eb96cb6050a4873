//! A transaction with an idempotency key happens once.

use lodger_kv::{Atomic, ErrorKind, Transaction, limits};

use super::{Fixture, failure, integer};

/// Returns a transaction that is ready to commit, and the earlier commit that it found.
fn payment(db: &Fixture, key: &str) -> (Transaction, Option<u64>) {
    let mut tx = db.begin().unwrap();
    let earlier = tx.set_idempotency_key(key).unwrap();
    tx.atomic("balance", Atomic::Add(1)).unwrap();
    (tx, earlier)
}

#[test]
fn a_repeat_writes_nothing_and_returns_the_first_version_even_after_reopening() {
    let db = Fixture::new();
    let first = payment(&db, "p1").0.commit().unwrap();
    let db = db.reopen();
    let (mut repeat, earlier) = payment(&db, "p1");
    let receipt = repeat.receipt();
    assert_eq!([earlier, repeat.commit().unwrap(), receipt.version()], [first; 3]);
    assert_eq!(integer(db.value("balance")), 1);
}

#[test]
fn of_two_that_race_only_one_commits() {
    let db = Fixture::new();
    let [first, second, other] = ["p1", "p1", "p2"].map(|key| payment(&db, key).0);
    first.commit().unwrap();
    assert_eq!(failure(second.commit()), Some(ErrorKind::Conflict));
    other.commit().unwrap();
    assert_eq!(integer(db.value("balance")), 2);
}

#[test]
fn a_transaction_that_did_not_commit_leaves_its_key_unused() {
    let db = Fixture::new();
    drop(payment(&db, "p1"));
    assert_eq!(payment(&db, "p1").1, None);
}

#[test]
fn its_entry_is_hidden_from_reads_and_survives_clearing_everything() {
    let db = Fixture::new();
    payment(&db, "p1").0.commit().unwrap();
    db.transact(|tx| tx.clear_range(..)).unwrap();
    assert_eq!(db.begin().unwrap().range(..).count(), 0);
    assert!(payment(&db, "p1").1.is_some());
}

#[test]
fn a_long_key_and_a_second_key_are_refused() {
    let db = Fixture::new();
    let mut tx = db.begin().unwrap();
    let long = [0; limits::IDEMPOTENCY_KEY_BYTES + 1];
    assert_eq!(failure(tx.set_idempotency_key(long)), Some(ErrorKind::TooLarge));
    tx.set_idempotency_key(&long[1..]).unwrap();
    assert_eq!(failure(tx.set_idempotency_key("p2")), Some(ErrorKind::InvalidArgument));
}
