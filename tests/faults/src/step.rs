//! The unit of work, and the record of which units were committed.

use std::collections::BTreeMap;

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

/// The committed steps, by version.
pub type Log = BTreeMap<u64, Step>;

impl Step {
    /// Returns the step that `writer` takes after those in `log`.
    pub fn next(log: &Log, writer: u32) -> Self {
        let taken = log.values().filter(|step| step.writer == writer).count();
        Self { writer, number: taken as u64 + 1 }
    }

    pub(crate) fn rng(self) -> fastrand::Rng {
        fastrand::Rng::with_seed(self.number << 8 | u64::from(self.writer))
    }
}
