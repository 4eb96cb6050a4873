//! The edges of atomic operations. The model covers their ordinary meaning.

use lodger_kv::{Atomic, Counters, ErrorKind};

use super::{Fixture, failure};

#[test]
fn an_overflow_fails_the_whole_commit_and_no_other() {
    let db = Fixture::new();
    db.put("n", i64::MAX.to_le_bytes());
    let outcome = db.transact(|tx| {
        tx.set("a", "")?;
        tx.atomic("n", Atomic::Add(1))
    });
    assert_eq!(failure(outcome), Some(ErrorKind::InvalidArgument));
    db.put("b", "");
    assert_eq!(db.value("a"), None);
    assert_eq!(*db.value("n").unwrap(), i64::MAX.to_le_bytes());
}

#[test]
fn a_bitwise_operation_gives_the_value_the_length_of_its_operand() {
    let db = Fixture::new();
    db.put("bits", [0b01, 0b01]);
    db.transact(|tx| tx.atomic("bits", Atomic::Or((&[0b10; 3]).into()))).unwrap();
    assert_eq!(*db.value("bits").unwrap(), [0b11, 0b11, 0b10]);
    db.transact(|tx| tx.atomic("bits", Atomic::And((&[0b01]).into()))).unwrap();
    assert_eq!(*db.value("bits").unwrap(), [0b01]);
}

#[test]
fn counters_add_slot_by_slot_and_vanish_at_zero() {
    let db = Fixture::new();
    let add = |slot, count| {
        db.transact(|tx| tx.atomic("row", Atomic::AddCounters(Counters::one(slot, count))))
    };
    add(3, i128::MAX).unwrap();
    add(0, -5).unwrap();
    assert_eq!(failure(add(3, 1)), Some(ErrorKind::InvalidArgument));
    let row = Counters::decode(db.value("row").as_deref()).unwrap();
    assert_eq!(row.iter().collect::<Vec<_>>(), [(0, -5), (3, i128::MAX)]);
    add(3, -i128::MAX).unwrap();
    add(0, 5).unwrap();
    assert_eq!(db.value("row"), None);
}
