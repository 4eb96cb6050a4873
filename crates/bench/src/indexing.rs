//! Adds indexes to a large tenant, while threads write to it with the older schema.

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use fastrand::Rng;
use lodger::{Build, Database, RecordStore, Schema};

use crate::large::{self, Args, PATH, note, peak_memory};
use crate::{footprint, report};

const VERSIONS: [(&str, &[u8]); 3] = [
    ("add a VALUE index", include_bytes!(concat!(env!("OUT_DIR"), "/VALUE"))),
    ("add a RANK index", include_bytes!(concat!(env!("OUT_DIR"), "/RANK"))),
    ("add a TEXT index", include_bytes!(concat!(env!("OUT_DIR"), "/TEXT"))),
];

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let db = Database::options().temporary()?;
    let store = large::filled(&db, args)?;
    under_load("nothing", &store, args, || {
        std::thread::sleep(Duration::from_micros(5) * args.records);
        Ok(())
    })?;
    for (name, encoded) in VERSIONS {
        let build =
            || Ok(RecordStore::open(&db, PATH, Schema::decode(encoded)?)?.build(Build::pending())?);
        under_load(name, &store, args, build)?;
    }
    under_load("verify", &store, args, || {
        let problems = store.verify()?;
        ensure!(problems.is_empty(), "{problems:?}");
        Ok(())
    })?;
    Ok(ExitCode::SUCCESS)
}

fn under_load(
    name: &str,
    store: &RecordStore,
    args: &Args,
    job: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let is_done = AtomicBool::new(false);
    let write = |mut rng: Rng| -> Result<Vec<f64>> {
        let mut millis = Vec::new();
        while millis.is_empty() || !is_done.load(Relaxed) {
            let edited = note(rng.u32(..args.records.max(1)), &mut rng);
            let began = Instant::now();
            store.write(|tx| tx.save(&edited))?;
            millis.push(began.elapsed().as_secs_f64() * 1000.0);
        }
        Ok(millis)
    };
    let before = footprint::reset_peak_memory().unwrap_or_default();
    let began = Instant::now();
    let mut millis = std::thread::scope(|scope| {
        let writers =
            Vec::from_iter((0..args.writers.max(1)).map(|_| scope.spawn(|| write(Rng::new()))));
        let outcome = job();
        is_done.store(true, Relaxed);
        let join = |writer: std::thread::ScopedJoinHandle<'_, _>| {
            writer.join().map_err(|_| anyhow!("a writer panicked"))?
        };
        outcome.and(writers.into_iter().map(join).collect::<Result<Vec<Vec<f64>>>>())
    })?
    .concat();
    let time = began.elapsed();
    let [p50, p99] = [50, 99].map(|percent| report::percentile(&mut millis, percent));
    println!(
        "{name}: {time:.1?}; memory {} before, {} at the peak; {} saves, p50 {p50:.2} ms, p99 {p99:.2} ms",
        report::bytes(before),
        peak_memory()?,
        millis.len()
    );
    Ok(())
}
