//! The faults.
//!
//! Each database goes through a series of them, so that a recovery is also tested as the start of
//! the next run. The seed decides the settings and how long each run lasts, though not how its
//! threads interleave.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use tempfile::TempDir;

use crate::Workload;
pub use crate::audit::Totals;
use crate::audit::{Audit, MayLose};
use crate::child::Settings;
use crate::disk::{LoopDisk, SmallDisk};
use crate::process::Process;
use crate::report::Report;

const FAULTS_PER_DATABASE: u32 = 12;

/// How much of a scenario to run.
#[derive(Debug, clap::Args)]
pub struct Plan {
    /// How many faults to stage.
    count: u32,
    #[arg(long)]
    workload: Workload,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// The life of one database.
struct Series<'a> {
    workload: Workload,
    faults: u32,
    ballast: usize,
    audit: Audit,
    rng: &'a mut Rng,
    totals: &'a mut Totals,
}

/// Kills the child at random moments. No commit that returned may be lost, not even a relaxed one.
pub fn kills(plan: &Plan) -> Result<Totals> {
    plan.run(|mut series| {
        let home = TempDir::with_prefix("lodger-kills-")?;
        (0..series.faults).try_for_each(|_| {
            let reports = series.write_and_kill(home.path())?;
            series.check(home.path(), &reports, MayLose::Nothing)
        })
    })
}

/// Kills the child and discards whatever the kernel hadn't written to the disk.
pub fn power_cuts(plan: &Plan) -> Result<Totals> {
    let mut lost_unsynced = false;
    let totals = plan.run(|mut series| {
        let disk = LoopDisk::new()?;
        (0..series.faults).try_for_each(|_| {
            let reports = series.write_and_kill(&disk.path())?;
            lost_unsynced |= disk.cut_power()?;
            series.check(&disk.path(), &reports, MayLose::RelaxedCommits)
        })
    })?;
    ensure!(lost_unsynced, "no cut lost a file that was never synced, so none was real");
    Ok(totals)
}

/// Lets the child write until the disk is full, and start once more on the full disk.
pub fn full_disks(plan: &Plan) -> Result<Totals> {
    plan.run(|mut series| {
        let mut size = series.rng.u64(1..100) << 12;
        let disk = SmallDisk::new(size)?;
        (0..series.faults).try_for_each(|_| {
            let settings = series.settings(&disk.path());
            let mut reports = Process::start(&settings)?.run_out()?;
            reports.extend(Process::start(&settings)?.run_out()?);
            size += series.rng.u64(128..512) << 12;
            disk.resize(size)?;
            series.check(&disk.path(), &reports, MayLose::Nothing)
        })
    })
}

impl Plan {
    fn run(&self, mut live: impl FnMut(Series<'_>) -> Result<()>) -> Result<Totals> {
        let (mut rng, mut totals) = (Rng::with_seed(self.seed), Totals::default());
        // The heaviest fills a journal, which takes 64 MB, within the life of one database.
        for ballast in [0, 200_000, 4000, 20_000].into_iter().cycle() {
            let faults = FAULTS_PER_DATABASE.min(self.count - totals.faults());
            if faults == 0 {
                break;
            }
            let (workload, audit) = (self.workload, Audit::new(self.workload));
            live(Series { workload, faults, ballast, audit, rng: &mut rng, totals: &mut totals })?;
        }
        Ok(totals)
    }
}

impl Series<'_> {
    fn settings(&mut self, home: &Path) -> Settings {
        let relaxed = self.rng.bool();
        Settings {
            folder: home.join("db"),
            workload: self.workload,
            relaxed,
            ballast: self.ballast,
        }
    }

    /// Some kills come so early that they hit the database's creation or its recovery.
    fn write_and_kill(&mut self, home: &Path) -> Result<Vec<Report>> {
        let mut reports = Vec::new();
        loop {
            let mut child = Process::start(&self.settings(home))?;
            if self.rng.u8(..3) == 0 {
                sleep(Duration::from_micros(self.rng.u64(..30_000)));
            } else {
                child.wait_for(self.rng.usize(1..150))?;
                sleep(Duration::from_micros(self.rng.u64(..2000)));
            }
            reports.extend(child.kill()?);
            // Now and then it is another child, not the audit, that has to recover.
            if self.rng.u8(..4) > 0 {
                return Ok(reports);
            }
        }
    }

    fn check(&mut self, home: &Path, reports: &[Report], may_lose: MayLose) -> Result<()> {
        self.audit.check(&home.join("db"), reports, may_lose, self.totals)
    }
}
