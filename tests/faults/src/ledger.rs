//! The bookkeeping that goes into every commit, beside the workload's own writes.
//!
//! | Key | Value |
//! |---|---|
//! | `"ledger", "progress", writer` | the number of its last step |
//! | `"ledger", "log", versionstamp` | the writer and number of the step that was committed then |
//!
//! Each step also has an idempotency key.

use anyhow::{Context, Result, ensure};
use lodger_kv::tuple::{pack, unpack};
use lodger_kv::{Database, Subspace, Transaction, Versionstamp, Watch};

use crate::Workload;

/// How many threads write.
pub const WRITERS: u32 = 3;

/// One transaction of one writer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// Which writer, from 0.
    pub writer: u32,
    /// Which of its transactions, from 1.
    pub number: u64,
}

/// How many steps each writer has committed.
#[derive(Debug)]
pub struct Progress(Vec<u64>);

fn progress_key(writer: u32) -> Vec<u8> {
    pack(("ledger", "progress", writer))
}

fn log() -> Subspace {
    Subspace::new(("ledger", "log"))
}

impl Step {
    /// Commits the step together with whatever `also` does, and returns its version.
    pub fn commit(
        self,
        db: &Database,
        workload: Workload,
        also: impl Fn(&mut Transaction) -> lodger_kv::Result<()>,
    ) -> Result<u64> {
        let receipt = db.try_transact(|tx| {
            ensure!(tx.set_idempotency_key(self.name())?.is_none(), "{self:?} has been taken");
            let stamp = tx.next_stamp()?;
            tx.set_stamped_key(&log().pack_stamped((), stamp, ()), self.name())?;
            tx.set(progress_key(self.writer), pack(self.number))?;
            workload.write(db, tx, self)?;
            also(tx)?;
            Ok(tx.receipt())
        })?;
        receipt.version().context("the commit has no version")
    }

    /// Asks the step's idempotency key whether it has been committed.
    pub(crate) fn is_taken(self, db: &Database) -> Result<bool> {
        Ok(db.begin()?.set_idempotency_key(self.name())?.is_some())
    }

    pub(crate) fn rng(self) -> fastrand::Rng {
        fastrand::Rng::with_seed(self.number << 8 | u64::from(self.writer))
    }

    fn name(self) -> Vec<u8> {
        pack((self.writer, self.number))
    }
}

impl Progress {
    /// Reads the progress of every writer at one moment.
    pub fn read(db: &Database) -> Result<Self> {
        let keys: Vec<_> = (0..WRITERS).map(progress_key).collect();
        let stored = db.read(|tx| tx.get_many(&keys))?;
        let numbers =
            stored.iter().map(|value| value.as_ref().map_or(Ok(0), |value| unpack(value)));
        Ok(Self(numbers.collect::<Result<_, _>>()?))
    }

    /// Returns the step that `writer` takes next.
    pub fn next(&self, writer: u32) -> Step {
        Step { writer, number: self.0[writer as usize] + 1 }
    }

    /// Returns the number of committed steps.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = Step> {
        let of_writer = |(writer, &last)| (1..=last).map(move |number| Step { writer, number });
        (0..).zip(&self.0).flat_map(of_writer)
    }
}

/// Returns every committed step with its version, in version order.
pub(crate) fn read_log(db: &Database) -> Result<Vec<(u64, Step)>> {
    let tx = db.begin()?;
    let entries = tx.range(&log()).map(|row| {
        let (key, value) = row?;
        let (writer, number) = unpack(&value)?;
        Ok((log().unpack::<Versionstamp>(&key)?.version(), Step { writer, number }))
    });
    entries.collect()
}

/// Returns the version of the latest step that `tx` can see.
pub(crate) fn latest_version(tx: &Transaction) -> Result<Option<u64>> {
    let Some((key, _)) = tx.range(&log()).reverse().limit(1).next().transpose()? else {
        return Ok(None);
    };
    Ok(Some(log().unpack::<Versionstamp>(&key)?.version()))
}

pub(crate) fn watch(tx: &Transaction) -> Result<Watch> {
    Ok(tx.watch(&log())?)
}
