//! A snapshot stays whole and unchanged, whatever the engine does underneath.

use std::thread;

use lodger_kv::tuple::pack;
use lodger_kv::{Result, Transaction};

use super::{Fixture, churning, integer};

const KEYS: u32 = 5000;

fn fill(db: &Fixture, round: i64) {
    db.transact(|tx| (0..KEYS).try_for_each(|key| tx.set(pack(("k", key)), round.to_le_bytes())))
        .unwrap();
}

fn ends(tx: &Transaction) -> Result<[i64; 2]> {
    Ok([tx.get(pack(("k", 0)))?, tx.get(pack(("k", KEYS - 1)))?].map(integer))
}

/// A flush that ends during a batch can make fjall show the part that has been applied.
#[test]
fn no_reader_sees_part_of_a_large_commit_during_flushes() {
    let db = Fixture::with(churning());
    thread::scope(|scope| {
        let writer = scope.spawn(|| (1..=100).for_each(|round| fill(&db, round)));
        let mut latest = 0;
        while !writer.is_finished() {
            let [first, last] = db.read(ends).unwrap();
            assert_eq!(first, last, "the snapshot is torn");
            assert!(first >= latest, "round {first} came after round {latest}");
            latest = first;
        }
    });
}

#[test]
fn old_snapshots_outlive_compactions() {
    let db = Fixture::with(churning().max_age(std::time::Duration::MAX));
    let mut snapshots = Vec::new();
    for round in 1..=30 {
        snapshots.push(db.begin().unwrap());
        fill(&db, round);
    }
    for (round, tx) in (0..).zip(&snapshots) {
        assert_eq!(ends(tx).unwrap(), [round; 2]);
    }
    let values: Vec<i64> =
        snapshots[1].range(..).map(|row| integer(Some(row.unwrap().1))).collect();
    assert_eq!(values, [1; KEYS as usize]);
}
