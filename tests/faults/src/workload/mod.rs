//! What the writers write.
//!
//! A step's writes follow from its writer and its number, and each step adds itself to a log in the
//! same transaction. So the log says what the whole database must hold, and a commit that is there
//! in part shows as a difference between the two.

mod keys;
mod records;

use std::path::Path;

use anyhow::Result;
use lodger_kv::{Durability, Options};

pub(crate) use self::records::item;
use crate::step::{Log, Step};

/// The kind of data that is written.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Workload {
    /// Plain keys, with every kind of mutation.
    Keys,
    /// Records, with every kind of index.
    Records,
}

/// An open database under a workload.
pub trait Subject: Sync {
    /// Commits `step`, with `ballast` stored beside it, and returns its version.
    fn commit(&self, step: Step, durability: Durability, ballast: &[u8]) -> Result<u64>;

    /// Makes relaxed commits durable.
    fn flush(&self) -> Result<()>;

    /// Rewrites the tables, and empties the journals.
    fn compact(&self) -> Result<()>;

    /// Reads the log.
    fn log(&self) -> Result<Log>;

    /// Fails unless the database holds exactly what the steps in `log` wrote.
    fn check(&self, log: &Log) -> Result<()>;

    /// Fails if the database takes any of these versions for commits of its own, if it can be asked.
    fn check_lost(&self, _versions: &[u64]) -> Result<()> {
        Ok(())
    }

    /// Tells `seen` the latest version whenever it changes, if the database can be watched.
    fn follow(&self, _seen: &dyn Fn(u64) -> Result<()>) -> Result<()> {
        Ok(())
    }
}

impl Workload {
    /// Opens the database in `folder`, so that it flushes and compacts often.
    pub fn open(self, folder: &Path) -> Result<Box<dyn Subject>> {
        let churning = |options: Options| options.write_buffer_bytes(128 << 10);
        Ok(match self {
            Self::Keys => Box::new(keys::Keys(churning(Options::default()).open(folder)?)),
            Self::Records => {
                let db = lodger::Database::options().storage(churning).open(folder)?;
                Box::new(records::Records::new(db)?)
            }
        })
    }
}
