//! What the writers write.
//!
//! A step's writes follow from its writer and its number, and writers keep to their own data, apart
//! from totals that don't depend on order. So the number of steps that each has committed says what
//! the whole database must hold.

mod keys;

use anyhow::Result;
use lodger_kv::{Database, Transaction};

use crate::ledger::{Progress, Step};

/// The kind of data that is written.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Workload {
    /// Plain keys, with every kind of mutation.
    Keys,
}

impl Workload {
    pub(crate) fn write(self, _db: &Database, tx: &mut Transaction, step: Step) -> Result<()> {
        match self {
            Self::Keys => keys::write(tx, step),
        }
    }

    /// Fails unless the database holds exactly what the steps up to `progress` wrote.
    pub fn check(self, db: &Database, progress: &Progress) -> Result<()> {
        match self {
            Self::Keys => keys::check(db, progress),
        }
    }
}
