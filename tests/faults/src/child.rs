//! The process that the faults happen to.
//!
//! It writes until it is killed. If storage fails first, it checks that every caller is told so,
//! closes the database and exits with success.

use std::path::PathBuf;
use std::thread;

use anyhow::{Result, bail};
use lodger::{Durability, ErrorKind};

use crate::report::Report;
use crate::{Step, Subject, WRITERS, Workload};

/// How the child writes.
#[derive(Debug, clap::Args)]
pub struct Settings {
    pub(crate) folder: PathBuf,
    #[arg(long)]
    pub(crate) workload: Workload,
    /// Relax most commits, and sync or flush only now and then.
    #[arg(long)]
    pub(crate) relaxed: bool,
    /// Compact now and then.
    #[arg(long)]
    pub(crate) compacts: bool,
    /// Bytes to add to each commit, to reach flushes, compactions and new journals sooner.
    #[arg(long)]
    pub(crate) ballast: usize,
}

/// Runs the writers, and a reader that follows them.
pub fn run(settings: &Settings) -> Result<()> {
    let db = &*match settings.workload.open(&settings.folder) {
        Ok(db) => db,
        failed => return expect_storage_failure(failed),
    };
    let log = &db.log()?;
    thread::scope(|scope| {
        for writer in 0..WRITERS {
            scope.spawn(move || end_thread(write(db, settings, Step::next(log, writer))));
        }
        // When every commit is synced, whatever a reader can see is promised to be on disk.
        if !settings.relaxed {
            end_thread(db.follow(&|version| Report::Durable { version }.send()));
        }
    });

    // Writes have stopped, but reads go on.
    let log = db.log()?;
    expect_storage_failure(db.commit(Step::next(&log, 0), Durability::Synced, &[]))?;
    db.check(&log)
}

fn write(db: &dyn Subject, settings: &Settings, mut step: Step) -> Result<()> {
    let mut ballast = vec![0; settings.ballast];
    loop {
        let mut rng = step.rng();
        rng.fill(&mut ballast);
        let synced = !settings.relaxed || rng.u8(..40) == 0;
        let durability = if synced { Durability::Synced } else { Durability::Relaxed };
        let version = db.commit(step, durability, &ballast)?;
        Report::Committed { version, step }.send()?;

        let flushes = !synced && rng.u8(..20) == 0;
        if flushes {
            db.flush()?;
        }
        if synced || flushes {
            Report::Durable { version }.send()?;
        }
        if settings.compacts && rng.u8(..100) == 0 {
            db.compact()?;
        }
        step.number += 1;
    }
}

/// Ends the process on any error but a storage failure, since other threads would go on for ever.
fn end_thread(outcome: Result<()>) {
    if outcome.is_err()
        && let Err(error) = expect_storage_failure(outcome)
    {
        eprintln!("the child failed: {error:?}");
        std::process::exit(1);
    }
}

fn expect_storage_failure<T>(outcome: Result<T>) -> Result<()> {
    let Err(error) = outcome else { bail!("a call succeeded after storage had failed") };
    match crate::kind_of(&error) {
        Some(ErrorKind::Storage | ErrorKind::OutcomeUnknown) => Ok(()),
        _ => Err(error),
    }
}
