//! Conditions under which a cost could jump. Each is measured before and after, or at two sizes.

mod churn;
mod files;
mod growth;
mod threads;

use std::process::{Command, ExitCode};
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use lodger::Durability;
use tempfile::TempDir;

use crate::data::Data;
use crate::report::{figure, percentile};
use crate::sides::Setup;
use crate::sides::ours::DEFAULT_CACHE_BYTES;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Measure only this. May be repeated
    #[arg(long, value_name = "ID")]
    only: Vec<Cliff>,
    /// Multiply every size and duration by this, such as 0.1
    #[arg(long, default_value_t = 1.0, value_parser = crate::conditions::positive)]
    scale: f64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Cliff {
    /// One record is updated a million times, and then scanned
    HotRecord,
    /// A queue has 300,000 records inserted and deleted
    Queue,
    /// A million players have one score
    EqualScores,
    /// Each of a million scores is the best so far
    RisingScores,
    /// A store grows to ten times its size
    Growth,
    /// A million tiny tenants, in under 1 GiB of memory, and a huge one among them
    Tenants,
    /// The data is ten times the cache
    SmallCache,
    /// Ten minutes of writes, with flat memory and no long stalls
    SteadyWrites,
    /// The database is opened after a large import
    Reopen,
    /// Disk use, which should be at most SQLite's
    Disk,
    /// Eight threads write to one zone with every kind of index, and under 1% of commits are retried
    Retries,
    /// Reads scale with threads, and don't wait for a sync
    Readers,
    /// An asset of 4 GiB is put and read, in under 64 MB of memory
    LargeAsset,
    /// Records lie beside 2,000 assets of 2 MiB
    Assets,
    /// A million tenants have a record that expires tomorrow
    Expiry,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    if let [cliff] = args.only[..] {
        measure(cliff, args.scale)?;
        return Ok(ExitCode::SUCCESS);
    }
    let cliffs = if args.only.is_empty() { Cliff::value_variants() } else { &args.only };
    // A process for each, so that none inherits another's heap.
    for cliff in cliffs.iter().filter_map(Cliff::to_possible_value) {
        let arguments = ["cliffs", "--only", cliff.get_name(), "--scale", &args.scale.to_string()];
        let status = Command::new(std::env::current_exe()?).args(arguments).status()?;
        ensure!(status.success(), "{} failed: {status}", cliff.get_name());
    }
    Ok(ExitCode::SUCCESS)
}

fn measure(cliff: Cliff, scale: f64) -> Result<()> {
    if let Some(value) = cliff.to_possible_value() {
        println!(
            "{}: {}",
            value.get_name(),
            value.get_help().map(ToString::to_string).unwrap_or_default()
        );
    }
    let site = Site {
        data: Data::new(None, 1, false)?,
        scale,
        folder: TempDir::with_prefix("lodger-bench-")?,
    };
    match cliff {
        Cliff::HotRecord => churn::hot_record(&site),
        Cliff::Queue => churn::queue(&site),
        Cliff::SteadyWrites => churn::steady_writes(&site),
        Cliff::Disk => churn::disk(&site),
        Cliff::EqualScores => growth::scores(&site, |_| 7),
        Cliff::RisingScores => growth::scores(&site, |id| id),
        Cliff::Growth => growth::store(&site),
        Cliff::Tenants => growth::tenants(&site),
        Cliff::SmallCache => growth::small_cache(&site),
        Cliff::Reopen => growth::reopen(&site),
        Cliff::LargeAsset => files::large_asset(&site),
        Cliff::Assets => files::assets(&site),
        Cliff::Expiry => files::expiry(&site),
        Cliff::Retries => threads::retries(&site),
        Cliff::Readers => threads::readers(&site),
    }
}

/// What every measurement starts from.
struct Site {
    data: Data,
    scale: f64,
    folder: TempDir,
}

/// The name of an operation, and its median in microseconds.
type Cost = (&'static str, f64);

impl Site {
    fn size(&self, usual: usize) -> usize {
        (usual as f64 * self.scale).ceil().max(1.0) as usize
    }

    fn setup(&self) -> Setup {
        Setup {
            folder: self.folder.path().to_owned(),
            cache_bytes: DEFAULT_CACHE_BYTES,
            durability: Durability::Relaxed,
            has_long_rows: false,
        }
    }

    /// Times an operation on each of some inputs. It gives up early on one that has fallen off a cliff.
    fn cost<I, O>(
        &self,
        name: &'static str,
        mut input: impl FnMut() -> I,
        mut operation: impl FnMut(I) -> Result<O>,
    ) -> Result<Cost> {
        let start = Instant::now();
        let mut times = Vec::new();
        while times.len() < self.size(5000).min(5000)
            && (times.len() < 3 || start.elapsed().as_secs() < 1)
        {
            let input = input();
            let began = Instant::now();
            let _output = operation(input)?;
            times.push(began.elapsed().as_secs_f64() * 1e6);
        }
        Ok((name, percentile(&mut times, 50)))
    }
}

fn compare(headings: [&str; 2], before: &[Cost], after: &[Cost]) {
    println!("  {:<26} {:>18} {:>18}", "median µs", headings[0], headings[1]);
    for ((name, before), (_, after)) in before.iter().zip(after) {
        println!(
            "  {name:<26} {:>18} {:>18} {:>9}×",
            figure(*before),
            figure(*after),
            figure(after / before)
        );
    }
}
