//! The faults.
//!
//! Each database goes through a series of them, so that a recovery is also tested as the start of
//! the next run. The seed decides the settings and how long each run lasts, though not how its
//! threads interleave.

use std::num::NonZeroU32;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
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
    count: NonZeroU32,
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

/// Kills the child and discards whatever the kernel hadn't written to the disk. Every other time,
/// some of that has got there: torn, and in no order.
pub fn power_cuts(plan: &Plan) -> Result<Totals> {
    let (mut was_real, mut stray_sectors) = (false, 0);
    let totals = plan.run(|mut series| {
        let disk = LoopDisk::new()?;
        (0..series.faults).try_for_each(|fault| {
            let reports = series.write_and_kill(&disk.path())?;
            let cut = match fault % 2 {
                0 => disk.cut_power_while_writing(series.rng)?,
                _ => disk.cut_power()?,
            };
            was_real |= cut.was_real;
            stray_sectors += cut.stray_sectors;
            series.check(&disk.path(), &reports, MayLose::RelaxedCommits)
        })
    })?;
    ensure!(was_real, "no cut lost a file that was never synced, so none was real");
    ensure!(stray_sectors > 0, "no cut found a sector that wasn't synced");
    Ok(totals)
}

/// Kills the child at each step of starting a new journal, and every other time cuts the power too.
pub fn rotations(plan: &Plan) -> Result<Totals> {
    // A system call, and whether it is made on the new journal or the old.
    const STEPS: [(&str, bool); 5] = [
        ("openat", true),
        ("ftruncate", true),
        ("fsync", true),
        ("write", true),
        ("/^unlink", false),
    ];
    plan.run(|mut series| {
        series.ballast = 1 << 20;
        let disk = LoopDisk::new()?;
        series.check(&disk.path(), &[], MayLose::Nothing)?;
        (1..series.faults).zip(STEPS.iter().cycle()).try_for_each(|(fault, &(call, is_new))| {
            let settings = series.settings(&disk.path());
            let journal = |number: u32| settings.folder.join(format!("data/{number}.jnl"));
            let last = (0..100).rfind(|&it| journal(it).exists()).context("it has no journal")?;
            let reports = Process::run_until(&settings, call, &journal(last + u32::from(is_new)))?;
            if fault % 2 == 0 {
                return series.check(&disk.path(), &reports, MayLose::Nothing);
            }
            disk.cut_power_while_writing(series.rng)?;
            series.check(&disk.path(), &reports, MayLose::RelaxedCommits)
        })
    })
}

/// Compacts with more and more room, until that works. Returns how often it was refused first.
pub fn tight_compactions() -> Result<u32> {
    const KEYS: u32 = 4000;
    let disk = SmallDisk::new(200 << 20)?;
    let db = lodger_kv::Database::open(disk.path())?;
    let value = |key: u32| {
        let mut noise = vec![0; 1000];
        Rng::with_seed(key.into()).fill(&mut noise);
        noise
    };
    let rewrite = |keys: u32| {
        db.transact(|tx| (0..keys).try_for_each(|it| tx.set(it.to_be_bytes(), value(it))))
    };
    (0..3).try_for_each(|_| rewrite(KEYS))?;
    for refusals in 0..20 {
        disk.leave_free(32 << 10 << refusals)?;
        let compacted = db.compact();
        rewrite(1).context("writes have stopped")?;
        match compacted {
            Err(error) if error.kind() == lodger_kv::ErrorKind::Storage => continue,
            compacted => compacted?,
        }
        let rows = db.read(|tx| tx.range(..).rows())?;
        ensure!(rows.iter().map(|(_, it)| it.to_vec()).eq((0..KEYS).map(value)), "rows are wrong");
        ensure!(refusals > 0 && db.disk_bytes()? < 5 << 20, "it wasn't tight, or freed nothing");
        return Ok(refusals);
    }
    bail!("no room was enough")
}

/// Lets the child write until the disk is full, and start once more on the full disk.
pub fn full_disks(plan: &Plan) -> Result<Totals> {
    plan.run(|mut series| {
        let disk = SmallDisk::new(series.rng.u64(1..100) << 12)?;
        (0..series.faults).try_for_each(|_| {
            let settings = series.settings(&disk.path());
            let mut reports = Process::start(&settings)?.run_out()?;
            reports.extend(Process::start(&settings)?.run_out()?);
            let room = series.rng.u64(128..512) << 12;
            disk.leave_free(room)?;
            series.check(&disk.path(), &reports, MayLose::Nothing)?;
            // The check's close has freed the journal, so each round would be longer than the last.
            disk.leave_free(room)
        })
    })
}

impl Plan {
    fn run(&self, mut live: impl FnMut(Series<'_>) -> Result<()>) -> Result<Totals> {
        let (mut rng, mut totals) = (Rng::with_seed(self.seed), Totals::default());
        // The heaviest fills a journal, which takes 64 MB, within the life of one database.
        for ballast in [0, 200_000, 4000, 20_000].into_iter().cycle() {
            let faults = FAULTS_PER_DATABASE.min(self.count.get() - totals.faults());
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
            compacts: false,
            ballast: self.ballast,
        }
    }

    /// Some kills come so early that they hit the database's creation or its recovery.
    fn write_and_kill(&mut self, home: &Path) -> Result<Vec<Report>> {
        let mut reports = Vec::new();
        loop {
            // Not always, since it keeps a journal from filling.
            let compacts = self.rng.u8(..3) == 0;
            let mut child = Process::start(&Settings { compacts, ..self.settings(home) })?;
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
