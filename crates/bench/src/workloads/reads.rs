//! Loads and pages, from places that are spread evenly over the records.

use anyhow::Result;
use lodger::Durability;

use super::{fill, filled};
use crate::runner::{Answer, Runner};
use crate::schema::Package;
use crate::sides::{self, Indexes, Setup, Side, Store, sqlite};

const GETS: usize = 30_000;
const PAGES: usize = 4000;

/// How many times the usual records a store has that outgrows the cache.
const OUTGROWN: usize = 10;

type Read = fn(&dyn Store, &Package) -> Result<Vec<Package>>;

const PAGE: Read = |store, start| store.page(&start.section, start.size);
const COVERED_PAGE: Read = |store, start| store.covered_page(&start.section, start.size);

/// What the sides may use for a store that outgrows the usual cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Memory {
    /// SQLite maps its file, and Lodger's cache is as large as that file.
    Big,
    /// Each has the usual cache, and nothing is mapped.
    Cold,
    /// SQLite maps its file, and Lodger has the usual cache.
    Mapped,
}

pub(super) fn run(runner: &mut Runner<'_>) -> Result<()> {
    let (mut store, count) = filled(runner, Indexes::Plain)?;
    store.expect_reads()?;
    time_gets(runner, "get", &*store, count)?;
    time_pages(runner, "page", PAGE, &*store, count)?;
    time_pages(runner, "page-covering", COVERED_PAGE, &*store, count)
}

pub(super) fn past_the_cache(runner: &mut Runner<'_>, memory: Memory) -> Result<()> {
    let count = runner.size(OUTGROWN * runner.data.usual_count());
    let setup = runner.setup(Durability::Relaxed);
    let cache_bytes = runner.prepare_apart(|| {
        fill(runner, &mut *sides::store(runner.side, &setup, Indexes::Plain)?, count)?;
        match (runner.side, memory) {
            (Side::Lodger, Memory::Big) => size_in_sqlite(runner, &setup, count),
            _ => Ok(setup.cache_bytes),
        }
    })?;
    let mut store = sides::store(runner.side, &Setup { cache_bytes, ..setup }, Indexes::Plain)?;
    if memory != Memory::Cold {
        store.expect_reads()?;
    }

    // Fill the caches and the mapping, as a process does that has run for a while.
    for number in 0..count {
        let record = runner.data.original(number);
        store.get(&record.name)?;
        if number % 10 == 0 {
            PAGE(&*store, &record)?;
        }
    }
    let [get, page] = match memory {
        Memory::Big => ["big-get", "big-page"],
        Memory::Cold => ["cold-get", "cold-page"],
        Memory::Mapped => ["mapped-get", "mapped-page"],
    };
    time_gets(runner, get, &*store, count)?;
    time_pages(runner, page, PAGE, &*store, count)
}

fn size_in_sqlite(runner: &Runner<'_>, setup: &Setup, count: usize) -> Result<u64> {
    let folder = tempfile::tempdir()?;
    let setup = Setup { folder: folder.path().into(), ..setup.clone() };
    fill(runner, &mut *sides::store(Side::Sqlite, &setup, Indexes::Plain)?, count)?;
    Ok(folder.path().join(sqlite::ONLY_FILE).metadata()?.len())
}

fn time_gets(runner: &mut Runner<'_>, id: &str, store: &dyn Store, count: usize) -> Result<()> {
    if !runner.wants(id) {
        return Ok(());
    }
    let mut rng = runner.data.rng(0);
    for _ in 0..runner.rounds() {
        let name = |_| runner.data.original(rng.usize(..count)).name;
        let names = Vec::from_iter((0..runner.operations(GETS)).map(name));
        let answer = |record: Option<Package>| Some(Answer::of_records(record.as_slice()));
        runner.time(id, names.iter().collect(), |name| store.get(name), answer)?;
    }
    runner.finish(id, |_| Ok(Vec::new()))
}

fn time_pages(
    runner: &mut Runner<'_>,
    id: &str,
    read: Read,
    store: &dyn Store,
    count: usize,
) -> Result<()> {
    if !runner.wants(id) {
        return Ok(());
    }
    // Each workload starts its pages elsewhere, so that none finds them cached by the one before.
    let mut rng = runner.data.rng(id.len() as u64);
    for _ in 0..runner.rounds() {
        let start = |_| runner.data.original(rng.usize(..count));
        let starts = Vec::from_iter((0..runner.operations(PAGES)).map(start));
        let answer = |page: Vec<Package>| Some(Answer::of_records(&page));
        runner.time(id, starts.iter().collect(), |start| read(store, start), answer)?;
    }
    runner.finish(id, |_| Ok(Vec::new()))
}
