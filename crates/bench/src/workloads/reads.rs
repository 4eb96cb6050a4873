//! Loads and pages, from places that are spread evenly over the records.

use anyhow::Result;

use super::filled;
use crate::runner::{Answer, Runner};
use crate::schema::Package;
use crate::sides::{Indexes, Store};

const GETS: usize = 30_000;
const PAGES: usize = 4000;

pub(super) fn run(runner: &mut Runner<'_>) -> Result<()> {
    let (mut store, count) = filled(runner, Indexes::Plain)?;
    store.expect_reads()?;
    let mut rng = runner.data.rng(0);
    let mut sample = |runner: &Runner<'_>, usual| -> Vec<Package> {
        (0..runner.operations(usual)).map(|_| runner.data.original(rng.usize(..count))).collect()
    };

    if runner.wants("get") {
        for _ in 0..runner.rounds() {
            let names: Vec<_> = sample(runner, GETS).iter().map(|it| it.name.clone()).collect();
            let answer = |record: Option<Package>| Some(Answer::of_records(record.as_slice()));
            runner.time("get", names.iter().collect(), |name| store.get(name), answer)?;
        }
        runner.finish("get", |_| Ok(Vec::new()))?;
    }

    type Read = fn(&dyn Store, &Package) -> Result<Vec<Package>>;
    let pages: [(_, Read); 2] = [
        ("page", |store, start| store.page(&start.section, start.size)),
        ("page-covering", |store, start| store.covered_page(&start.section, start.size)),
    ];
    for (id, read) in pages {
        if !runner.wants(id) {
            continue;
        }
        for _ in 0..runner.rounds() {
            let starts = sample(runner, PAGES);
            let answer = |page: Vec<Package>| Some(Answer::of_records(&page));
            runner.time(id, starts.iter().collect(), |start| read(&*store, start), answer)?;
        }
        runner.finish(id, |_| Ok(Vec::new()))?;
    }
    Ok(())
}
