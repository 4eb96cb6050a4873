//! Sets, clears and range clears in each writer's subspace, and a total that they all add to.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use lodger_kv::{Atomic, Database, KeyRange, Subspace, Transaction};

use crate::ledger::{Progress, Step, WRITERS};

const SLOTS: u32 = 200;

enum Change {
    Set(Vec<u8>, Vec<u8>),
    Clear(Vec<u8>),
    ClearRange(KeyRange),
}

fn space() -> Subspace {
    Subspace::new("keys")
}

fn changes(step: Step) -> Vec<Change> {
    let mut rng = step.rng();
    let key = |slot: u32| space().pack((step.writer, slot));
    let count = rng.usize(1..8);
    let change = |_| {
        let slot = rng.u32(..SLOTS);
        match rng.u8(..10) {
            0 => Change::ClearRange((key(slot)..key(slot + 5)).into()),
            1 => Change::Clear(key(slot)),
            _ => Change::Set(key(slot), (0..rng.usize(..300)).map(|_| rng.u8(..)).collect()),
        }
    };
    (0..count).map(change).collect()
}

pub(super) fn write(tx: &mut Transaction, step: Step) -> Result<()> {
    for change in changes(step) {
        match change {
            Change::Set(key, value) => tx.set(key, value)?,
            Change::Clear(key) => tx.clear(key)?,
            Change::ClearRange(range) => tx.clear_range(range)?,
        }
    }
    Ok(tx.atomic(space().pack("steps"), Atomic::Add(1))?)
}

pub(super) fn check(db: &Database, progress: &Progress) -> Result<()> {
    let mut model = BTreeMap::new();
    for change in progress.steps().flat_map(changes) {
        match change {
            Change::Set(key, value) => drop(model.insert(key, value)),
            Change::Clear(key) => drop(model.remove(&key)),
            Change::ClearRange(range) => model.retain(|key, _| !range.contains(key)),
        }
    }
    if progress.total() > 0 {
        model.insert(space().pack("steps"), progress.total().to_le_bytes().into());
    }

    // Point reads and scans take different paths through the engine.
    let tx = db.begin()?;
    for name in (0..WRITERS).flat_map(|writer| (0..SLOTS).map(move |slot| (writer, slot))) {
        let key = space().pack(name);
        let expected = model.get(&key).map(Vec::as_slice);
        ensure!(tx.get(&key)?.as_deref() == expected, "slot {name:?} is wrong at {progress:?}");
    }
    let mut expected = model.iter().map(|(key, value)| (&key[..], &value[..]));
    for row in tx.range(&space()) {
        let (key, value) = row?;
        ensure!(expected.next() == Some((&key, &value)), "row {key:?} is wrong at {progress:?}");
    }
    ensure!(expected.next().is_none(), "rows are missing at {progress:?}");
    Ok(())
}
