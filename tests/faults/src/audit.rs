//! Holds a recovered database to what its callers were told.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::report::Report;
use crate::{Log, WRITERS, Workload};

/// What a fault is allowed to take back.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MayLose {
    Nothing,
    RelaxedCommits,
}

/// Follows one database from its creation through a series of faults.
pub(crate) struct Audit {
    workload: Workload,
    /// The commits that must be there, by version.
    kept: Log,
    /// The versions of relaxed commits that a power cut took back.
    lost: Vec<u64>,
    /// The highest version that anyone has seen.
    highest: u64,
}

/// What a scenario counted.
#[derive(Debug, Default)]
pub struct Totals {
    faults: u32,
    acknowledged: usize,
    in_doubt: usize,
    relaxed_lost: usize,
}

impl Audit {
    pub(crate) fn new(workload: Workload) -> Self {
        Self { workload, kept: Log::new(), lost: Vec::new(), highest: 0 }
    }

    /// Opens the database, and checks it against all reports so far. `reports` are the new ones.
    pub(crate) fn check(
        &mut self,
        folder: &Path,
        reports: &[Report],
        may_lose: MayLose,
        totals: &mut Totals,
    ) -> Result<()> {
        totals.faults += 1;
        let checked = self.workload.open(folder).and_then(|db| {
            let log = db.log()?;
            self.check_log(&log, reports, may_lose, totals)?;
            db.check_lost(&self.lost)?;
            db.check(&log)
        });
        checked.with_context(|| format!("after fault {}", totals.faults))
    }

    fn check_log(
        &mut self,
        log: &Log,
        reports: &[Report],
        may_lose: MayLose,
        totals: &mut Totals,
    ) -> Result<()> {
        let (earlier, last) = (self.highest, log.keys().next_back().copied().unwrap_or(0));
        let old_part = log.range(..=earlier);
        ensure!(old_part.eq(&self.kept), "an old commit is gone, or an old version was used again");

        for writer in 0..WRITERS {
            let steps = log.values().filter(|step| step.writer == writer);
            let in_order = steps.zip(1..).all(|(step, number)| step.number == number);
            ensure!(in_order, "a step of writer {writer} is missing, repeated or out of order");
        }

        for &report in reports {
            match report {
                Report::Durable { version } => {
                    ensure!(log.contains_key(&version), "durable commit {version} is lost");
                }
                Report::Committed { version, step } => {
                    ensure!(version > earlier, "version {version} was issued after {earlier}");
                    self.highest = self.highest.max(version);
                    totals.acknowledged += 1;
                    if log.get(&version) == Some(&step) {
                        self.kept.insert(version, step);
                        continue;
                    }
                    ensure!(may_lose == MayLose::RelaxedCommits, "{step:?} is lost");
                    ensure!(version > last, "{step:?} is lost, though a later commit isn't");
                    self.lost.push(version);
                    totals.relaxed_lost += 1;
                }
            }
        }
        // A commit whose caller never heard may have happened. Now that it has been read, it stays.
        totals.in_doubt += log.len() - self.kept.len();
        self.kept.clone_from(log);
        self.highest = self.highest.max(last);
        Ok(())
    }
}

impl Totals {
    pub(crate) fn faults(&self) -> u32 {
        self.faults
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} survived; {} commits acknowledged, {} more found whole, {} relaxed ones taken back",
            self.faults, self.acknowledged, self.in_doubt, self.relaxed_lost
        )
    }
}
