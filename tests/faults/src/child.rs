//! The process that the faults happen to.
//!
//! It writes until it is killed. If storage fails first, it checks that every caller is told so,
//! closes the database and exits with success.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use lodger_kv::{Database, Durability, ErrorKind};

use crate::Workload;
use crate::ledger::{self, Progress, Step, WRITERS};
use crate::report::Report;

/// How the child writes.
#[derive(Debug, clap::Args)]
pub struct Settings {
    pub(crate) folder: PathBuf,
    #[arg(long)]
    pub(crate) workload: Workload,
    /// Relax most commits, and sync or flush only now and then.
    #[arg(long)]
    pub(crate) relaxed: bool,
    /// Bytes to add to each commit, to reach flushes, compactions and new journals sooner.
    #[arg(long)]
    pub(crate) ballast: usize,
}

/// Opens the database so that it flushes and compacts often.
pub(crate) fn open(folder: &Path) -> Result<Database> {
    Ok(Database::options().write_buffer_bytes(256 << 10).open(folder)?)
}

/// Runs the writers, and a reader that follows them.
pub fn run(settings: &Settings) -> Result<()> {
    let db = &match open(&settings.folder) {
        Ok(db) => db,
        failed => return expect_storage_failure(failed),
    };
    let progress = &Progress::read(db)?;
    thread::scope(|scope| {
        for writer in 0..WRITERS {
            scope.spawn(move || or_exit(write(db, settings, progress.next(writer))));
        }
        or_exit(follow(db, settings));
    });

    // Writes have stopped, but reads go on.
    let progress = Progress::read(db)?;
    expect_storage_failure(progress.next(0).commit(db, settings.workload, |_| Ok(())))?;
    settings.workload.check(db, &progress)
}

fn write(db: &Database, settings: &Settings, mut step: Step) -> Result<()> {
    loop {
        let mut rng = step.rng();
        let synced = !settings.relaxed || rng.u8(..40) == 0;
        let mut ballast = vec![0; settings.ballast];
        rng.fill(&mut ballast);
        let version = step.commit(db, settings.workload, |tx| {
            if !synced {
                tx.set_durability(Durability::Relaxed);
            }
            tx.set(format!("ballast {}", step.number % 16), &ballast)
        })?;
        Report::Committed { version, step }.send()?;

        let flushes = !synced && rng.u8(..40) == 0;
        if flushes {
            db.flush()?;
        }
        if synced || flushes {
            Report::Durable { version }.send()?;
        }
        step.number += 1;
    }
}

/// When every commit is synced, whatever a reader can see is promised to be on disk.
fn follow(db: &Database, settings: &Settings) -> Result<()> {
    loop {
        let (latest, watch) =
            db.try_read(|tx| anyhow::Ok((ledger::latest_version(tx)?, ledger::watch(tx)?)))?;
        if let Some(version) = latest.filter(|_| !settings.relaxed) {
            Report::Durable { version }.send()?;
        }
        watch.wait(Duration::MAX)?;
    }
}

/// Ends the process on any outcome but a storage failure, since other threads would go on for ever.
fn or_exit(outcome: Result<()>) {
    if let Err(error) = expect_storage_failure(outcome) {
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
