//! Versions, and the keys and values that hold them.

use lodger_kv::{Atomic, ErrorKind, Stamped, Subspace, Transaction, Versionstamp};

use super::{Fixture, failure};

fn log() -> Subspace {
    Subspace::new("log")
}

fn push(tx: &mut Transaction) -> Stamped {
    let key = log().pack_stamped((), tx.next_stamp().unwrap(), "tail");
    tx.set_stamped_key(&key, "").unwrap();
    key
}

fn stamps(tx: &Transaction) -> Vec<Versionstamp> {
    let keys = tx.range(&log()).map(|row| row.unwrap().0);
    keys.map(|key| log().unpack::<(Versionstamp, String)>(&key).unwrap().0).collect()
}

#[test]
fn stamped_keys_sort_in_commit_order_and_then_in_call_order() {
    let db = Fixture::new();
    let (mut early, mut late) = (db.begin().unwrap(), db.begin().unwrap());
    for _ in 0..2 {
        push(&mut late);
    }
    push(&mut early);
    let [early, late] = [early, late].map(|tx| tx.commit().unwrap().unwrap());
    let expected = [(early, 0), (late, 0), (late, 1)].map(|(v, order)| Versionstamp::new(v, order));
    assert_eq!(stamps(&db.begin().unwrap()), expected);
}

#[test]
fn a_transaction_reads_its_stamped_keys_last_and_can_clear_them() {
    let db = Fixture::new();
    db.transact(|tx| Ok(push(tx))).unwrap();
    let mut tx = db.begin().unwrap();
    let [dropped, kept] = [push(&mut tx), push(&mut tx)];
    tx.clear(dropped.as_bytes()).unwrap();
    assert!(tx.get(kept.as_bytes()).unwrap().is_some());
    assert_eq!(stamps(&tx)[1..], [Versionstamp::pending(1)]);

    let version = tx.commit().unwrap().unwrap();
    assert_eq!(stamps(&db.begin().unwrap())[1..], [Versionstamp::new(version, 1)]);
}

#[test]
fn a_stamped_value_is_pending_until_the_commit_and_takes_no_atomic_operation() {
    let db = Fixture::new();
    let value = |stamp: Versionstamp| [b"at ", &stamp.to_bytes()[..]].concat();
    let mut tx = db.begin().unwrap();
    tx.set_stamped_value("a", &Stamped::new(value(Versionstamp::pending(7)), 3)).unwrap();
    assert_eq!(*tx.get("a").unwrap().unwrap(), value(Versionstamp::pending(7)));
    assert_eq!(failure(tx.atomic("a", Atomic::Add(1))), Some(ErrorKind::InvalidArgument));

    let version = tx.commit().unwrap().unwrap();
    assert_eq!(*db.value("a").unwrap(), value(Versionstamp::new(version, 7)));
}

#[test]
fn an_offset_with_no_pending_stamp_is_refused() {
    let db = Fixture::new();
    let mut tx = db.begin().unwrap();
    for offset in [1, 12, usize::MAX] {
        let value = Stamped::new(Versionstamp::pending(0).to_bytes().into(), offset);
        assert_eq!(failure(tx.set_stamped_value("a", &value)), Some(ErrorKind::InvalidArgument));
    }
}

#[test]
fn a_stamped_key_conflicts_with_a_reader_of_the_place_where_it_lands() {
    let db = Fixture::new();
    let mut reader = db.begin().unwrap();
    assert_eq!(stamps(&reader), []);
    reader.set("a", "").unwrap();
    db.transact(|tx| Ok(push(tx))).unwrap();
    assert_eq!(failure(reader.commit()), Some(ErrorKind::Conflict));
}

#[test]
fn only_the_attempt_that_commits_fills_its_receipt() {
    let db = Fixture::new();
    let mut receipts = Vec::new();
    db.transact(|tx| {
        tx.get("hot")?;
        push(tx);
        receipts.push(tx.receipt());
        assert_eq!(tx.receipt().version(), None);
        if receipts.len() == 1 {
            db.put("hot", "");
        }
        Ok(())
    })
    .unwrap();
    let stored = stamps(&db.begin().unwrap())[0].version();
    assert_eq!([receipts[0].version(), receipts[1].version()], [None, Some(stored)]);
    assert_eq!(db.transact(|tx| Ok(tx.receipt())).unwrap().version(), None);
}

#[test]
fn versions_keep_rising_after_everything_is_cleared_and_the_database_reopened() {
    let db = Fixture::new();
    let first = db.put("a", "");
    db.transact(|tx| tx.clear_range(..)).unwrap();
    assert!(db.reopen().put("a", "") > first + 1);
}
