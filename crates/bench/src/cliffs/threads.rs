//! Threads that share a store.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use lodger::Durability;

use super::{Site, compare};
use crate::report::figure;
use crate::schema::{Package, Task};
use crate::sides::Store;
use crate::sides::ours::{self, Packages};
use crate::workloads::import;

const WRITERS: usize = 8;
const TASKS_EACH: usize = 1000;

fn in_threads(count: usize, work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..count).map(|thread| scope.spawn(move || work(thread))).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().map_err(|_| anyhow!("a thread panicked"))?)
    })
}

pub(super) fn retries(site: &Site) -> Result<()> {
    let db = ours::database(&site.setup())?;
    for (tenant, (name, durability)) in
        [("relaxed", Durability::Relaxed), ("synced", Durability::Synced)].into_iter().enumerate()
    {
        let store = ours::tenant(&db, tenant)?;
        let saves = site.size(5000);
        let attempts = AtomicU64::new(0);
        in_threads(WRITERS, |thread| {
            let mut rng = site.data.rng(thread as u64);
            for _ in 0..saves {
                let id = (rng.usize(..TASKS_EACH) * WRITERS + thread) as u32;
                let points = rng.u32(..100_000);
                let title = site.data.original(rng.usize(..1 << 20)).description;
                let task =
                    Task { list: "work".into(), id, slug: format!("{id}-{points}"), points, title };
                store.write(|tx| {
                    attempts.fetch_add(1, Relaxed);
                    tx.set_durability(durability);
                    tx.save(&task)
                })?;
            }
            Ok(())
        })?;
        ensure!(store.verify()?.is_empty(), "the indexes disagree with the records");
        let commits = (WRITERS * saves) as u64;
        let retries = attempts.into_inner() - commits;
        println!(
            "  {name}: {retries} retries in {commits} commits, {}%",
            figure(100.0 * retries as f64 / commits as f64)
        );
    }
    Ok(())
}

pub(super) fn readers(site: &Site) -> Result<()> {
    let raw = ours::only_store(&ours::database(&site.setup())?)?;
    let mut store = Packages::<Package>::new(raw.clone());
    let count = site.size(60_000);
    import(&mut store, &site.data, 0..count, 0)?;
    let names: Vec<_> = (0..count).map(|number| site.data.original(number).name).collect();

    let cores = std::thread::available_parallelism()?.get();
    let loads = site.size(500_000);
    let mut alone = None;
    for threads in std::iter::successors(Some(1), |&it| (it < cores).then(|| cores.min(2 * it))) {
        let began = Instant::now();
        in_threads(threads, |thread| {
            let mut rng = site.data.rng(thread as u64);
            (0..loads).try_for_each(|_| store.get(&names[rng.usize(..count)]).map(drop))
        })?;
        let rate = (threads * loads) as f64 / began.elapsed().as_secs_f64();
        println!(
            "  {threads} of {cores} cores: {rate:.0} loads/s, {}×",
            figure(rate / *alone.get_or_insert(rate))
        );
    }

    let mut rng = site.data.rng(0);
    let mut load = || site.cost("load", || &names[rng.usize(..count)], |name| store.get(name));
    let save = |record: Package| {
        Ok(raw.write(|tx| {
            tx.set_durability(Durability::Synced);
            tx.save(&record)
        })?)
    };
    let quiet = load()?;
    let is_done = AtomicBool::new(false);
    let mut numbers = count..;
    let mut fresh = || site.data.original(numbers.next().unwrap_or_default());
    let (_, sync) = site.cost("synced save", &mut fresh, save)?;
    let (busy, written) = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            std::iter::repeat_with(fresh).take_while(|_| !is_done.load(Relaxed)).try_for_each(save)
        });
        let busy = load();
        is_done.store(true, Relaxed);
        (busy, writer.join())
    });
    written.map_err(|_| anyhow!("the writer panicked"))??;
    compare(["alone", "beside syncs"], &[quiet], &[busy?]);
    println!("  a synced save takes {} µs", figure(sync));
    Ok(())
}
