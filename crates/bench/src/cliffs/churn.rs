//! What many writes leave behind.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Site, compare};
use crate::footprint;
use crate::report::{bytes, figure, percentile};
use crate::schema::{FullPackage, Package};
use crate::sides::ours::{self, Packages};
use crate::sides::{Indexes, PAGE, Setup, Store, sqlite};
use crate::workloads::import;

pub(super) fn hot_record(site: &Site) -> Result<()> {
    let raw = ours::only_store(&ours::database(&site.setup())?)?;
    let mut store = Packages::<Package>::new(raw.clone());
    import(&mut store, &site.data, 0..PAGE, 0)?;
    let token = store.token()?;
    let mut hot = site.data.original(0);
    store.save(vec![hot.clone()])?;
    let costs = |store: &Packages<Package>, hot: &Package| {
        ensure!(store.get(&hot.name)?.as_ref() == Some(hot), "the last update is lost");
        Ok([
            site.cost("load", || (), |()| store.get(&hot.name))?,
            site.cost(
                "scan of the records",
                || (),
                |()| Ok(raw.read(|tx| tx.query(Package::query()))?),
            )?,
            site.cost("page of an index", || (), |()| store.page(&hot.section, u64::MAX))?,
            site.cost("changes", || (), |()| store.changes(&token, crate::sides::CHANGES))?,
        ])
    };
    let before = costs(&store, &hot)?;
    for _ in 0..site.size(1_000_000) {
        hot.size += 1;
        store.save(vec![hot.clone()])?;
    }
    compare(["before", "after"], &before, &costs(&store, &hot)?);
    Ok(())
}

pub(super) fn queue(site: &Site) -> Result<()> {
    const WAITING: usize = 100;
    let store = ours::only_store(&ours::database(&site.setup())?)?;
    let job = |number: usize| Package { name: format!("{number:010}"), ..Package::default() };
    store.write(|tx| (0..WAITING).try_for_each(|number| tx.save(&job(number))))?;
    let advance = |head: usize| {
        store.write(|tx| {
            tx.delete::<Package>(job(head).name).and_then(|_| tx.save(&job(head + WAITING)))
        })
    };
    let costs = |head: &mut usize| {
        let first = |()| {
            let found = store.read(|tx| tx.query(Package::query().limit(1)))?.items;
            ensure!(found == [job(*head)], "the wrong record heads the queue");
            Ok(())
        };
        let peek = site.cost("first record", || (), first)?;
        let next = || std::mem::replace(head, *head + 1);
        anyhow::Ok([peek, site.cost("insert and delete", next, |head| Ok(advance(head)?))?])
    };
    let mut head = 0;
    let before = costs(&mut head)?;
    for _ in 0..site.size(300_000) {
        advance(head)?;
        head += 1;
    }
    compare(["before", "after"], &before, &costs(&mut head)?);
    Ok(())
}

pub(super) fn steady_writes(site: &Site) -> Result<()> {
    let mut store = Packages::<FullPackage>::alone(&site.setup())?;
    let count = site.size(200_000);
    let mut rng = site.data.rng(0);
    import(&mut store, &site.data, 0..count, 0)?;
    println!(
        "  {:>7} {:>9} {:>9} {:>9} {:>11} {:>9} {:>9}",
        "seconds", "saves/s", "p50 µs", "p99 µs", "longest µs", "memory", "disk"
    );
    let start = Instant::now();
    let period = Duration::try_from_secs_f64(60.0 * site.scale)?;
    for _ in 0..10 {
        let period_began = Instant::now();
        let mut times = Vec::new();
        while period_began.elapsed() < period {
            let record = vec![site.data.record(rng.usize(..count), rng.u32(1..1 << 24))];
            let began = Instant::now();
            store.save(record)?;
            times.push(began.elapsed().as_secs_f64() * 1e6);
        }
        let [p50, p99, longest] =
            [50, 99, 100].map(|percent| figure(percentile(&mut times, percent)));
        println!(
            "  {:>7.0} {:>9.0} {p50:>9} {p99:>9} {longest:>11} {:>9} {:>9}",
            start.elapsed().as_secs_f64(),
            times.len() as f64 / period.as_secs_f64(),
            footprint::memory().map(bytes).unwrap_or_default(),
            bytes(footprint::disk(site.folder.path()))
        );
    }
    Ok(())
}

/// Each side has every kind of index, and is made as small as its public calls can make it.
pub(super) fn disk(site: &Site) -> Result<()> {
    let setup = |name| {
        let folder = site.folder.path().join(name);
        std::fs::create_dir(&folder).map(|()| Setup { folder, ..site.setup() })
    };
    let our_setup = setup("ours")?;
    let their_setup = setup("theirs")?;
    let db = ours::database(&our_setup)?;
    let mut ours = Packages::<FullPackage>::new(ours::only_store(&db)?);
    let mut theirs = sqlite::Packages::alone(&their_setup, Indexes::TextAndRank, false)?;
    println!("  {:<26} {:>18} {:>18}", "", "SQLite", "Lodger");
    for (when, revisions) in [("after an import", 0..1), ("after three updates", 1..4)] {
        for revision in revisions {
            import(&mut ours, &site.data, 0..site.size(200_000), revision)?;
            import(&mut theirs, &site.data, 0..site.size(200_000), revision)?;
        }
        db.maintain()?;
        db.compact()?;
        theirs.vacuum()?;
        let [ours, theirs] = [&our_setup, &their_setup].map(|setup| footprint::disk(&setup.folder));
        let ratio = figure(ours as f64 / theirs as f64);
        println!("  {when:<26} {:>18} {:>18} {ratio:>9}×", bytes(theirs), bytes(ours));
    }
    Ok(())
}
