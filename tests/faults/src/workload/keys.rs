//! Every kind of mutation on plain keys. Each step also has an idempotency key.
//!
//! | Key | Value |
//! |---|---|
//! | `"slots", writer, slot` | random bytes, which steps set, clear and clear by range |
//! | `"steps"` | their number, which each adds to |
//! | `"log", versionstamp` | the writer and number of a step |
//! | `"ballast", n` | ballast |

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lodger_kv::tuple::{pack, unpack};
use lodger_kv::{Atomic, Database, Durability, KeyRange, Subspace, Transaction, Versionstamp};

use super::Subject;
use crate::step::{Log, Step, WRITERS};

const SLOTS: u32 = 200;

pub(super) struct Keys(pub(super) Database);

enum Change {
    Set(Vec<u8>, Vec<u8>),
    Clear(Vec<u8>),
    ClearRange(KeyRange),
}

impl Subject for Keys {
    fn commit(&self, step: Step, durability: Durability, ballast: &[u8]) -> Result<u64> {
        let receipt = self.0.try_transact(|tx| {
            ensure!(tx.set_idempotency_key(name(step))?.is_none(), "{step:?} has been taken");
            for change in changes(step) {
                match change {
                    Change::Set(key, value) => tx.set(key, value)?,
                    Change::Clear(key) => tx.clear(key)?,
                    Change::ClearRange(range) => tx.clear_range(range)?,
                }
            }
            tx.atomic(pack("steps"), Atomic::Add(1))?;
            let stamp = tx.next_stamp()?;
            tx.set_stamped_key(&log_space().pack_stamped((), stamp, ()), name(step))?;
            tx.set(pack(("ballast", step.number % 16)), ballast)?;
            tx.set_durability(durability);
            Ok(tx.receipt())
        })?;
        receipt.version().context("the commit has no version")
    }

    fn flush(&self) -> Result<()> {
        Ok(self.0.flush()?)
    }

    fn compact(&self) -> Result<()> {
        Ok(self.0.compact()?)
    }

    fn log(&self) -> Result<Log> {
        let tx = self.0.begin()?;
        let entries = tx.range(&log_space()).map(|row| {
            let (key, value) = row?;
            let (writer, number) = unpack(&value)?;
            Ok((version_in(&key)?, Step { writer, number }))
        });
        entries.collect()
    }

    fn check(&self, log: &Log) -> Result<()> {
        let tx = self.0.begin()?;
        check_slots(&tx, log)?;
        let steps = tx.get(pack("steps"))?.unwrap_or((&[0; 8]).into());
        ensure!(*steps == (log.len() as u64).to_le_bytes(), "the number of steps is wrong");
        for &version in log.keys() {
            ensure!(tx.includes_commit("any", version)?, "commit {version} is there but disowned");
        }
        let is_taken = |step| self.0.begin()?.set_idempotency_key(name(step));
        for next in (0..WRITERS).map(|writer| Step::next(log, writer)) {
            let last = Step { number: next.number - 1, ..next };
            ensure!(is_taken(next)?.is_none(), "{next:?} didn't happen, but its key is used");
            ensure!(last.number == 0 || is_taken(last)?.is_some(), "{last:?} could happen twice");
        }
        Ok(())
    }

    fn check_lost(&self, versions: &[u64]) -> Result<()> {
        let tx = self.0.begin()?;
        for &version in versions {
            ensure!(!tx.includes_commit("any", version)?, "commit {version} is lost but claimed");
        }
        Ok(())
    }

    fn follow(&self, seen: &dyn Fn(u64) -> Result<()>) -> Result<()> {
        loop {
            let (latest, watch) = self.0.read(|tx| {
                let latest = tx.range(&log_space()).reverse().limit(1).next().transpose()?;
                Ok((latest, tx.watch(&log_space())?))
            })?;
            if let Some((key, _)) = latest {
                seen(version_in(&key)?)?;
            }
            watch.wait(Duration::MAX)?;
        }
    }
}

fn changes(step: Step) -> Vec<Change> {
    let mut rng = step.rng();
    let key = |slot: u32| pack(("slots", step.writer, slot));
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

fn check_slots(tx: &Transaction, log: &Log) -> Result<()> {
    let mut model = BTreeMap::new();
    for change in log.values().copied().flat_map(changes) {
        match change {
            Change::Set(key, value) => drop(model.insert(key, value)),
            Change::Clear(key) => drop(model.remove(&key)),
            Change::ClearRange(range) => model.retain(|key, _| !range.contains(key)),
        }
    }
    // Point reads and scans take different paths through the engine.
    for slot in (0..WRITERS).flat_map(|writer| (0..SLOTS).map(move |slot| (writer, slot))) {
        let key = pack(("slots", slot));
        let expected = model.get(&key).map(Vec::as_slice);
        ensure!(tx.get(&key)?.as_deref() == expected, "slot {slot:?} is wrong");
    }
    let mut expected = model.iter().map(|(key, value)| (&key[..], &value[..]));
    for row in tx.range(&Subspace::new("slots")) {
        let (key, value) = row?;
        ensure!(expected.next() == Some((&key, &value)), "row {key:?} is wrong");
    }
    ensure!(expected.next().is_none(), "rows are missing");
    Ok(())
}

fn name(step: Step) -> Vec<u8> {
    pack((step.writer, step.number))
}

fn log_space() -> Subspace {
    Subspace::new("log")
}

fn version_in(log_key: &[u8]) -> Result<u64> {
    Ok(log_space().unpack::<Versionstamp>(log_key)?.version())
}
