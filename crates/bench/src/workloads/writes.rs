//! Saves to one store that already has the usual records.

use anyhow::Result;

use super::{BATCH, filled, search};
use crate::data::Data;
use crate::data::searches::{Census, Kind};
use crate::runner::{Answer, Runner};
use crate::sides::{Indexes, Store};

const SAVES: usize = 6000;
const BATCHES: usize = 12;

/// How many records the checks of the indexes start from.
const SAMPLE: usize = 200;

/// One record a commit: new ones, and then edits of random ones.
pub(super) fn singly(
    runner: &mut Runner<'_>,
    indexes: Indexes,
    inserts: &str,
    updates: &str,
) -> Result<()> {
    let (mut store, mut count) = filled(runner, indexes)?;
    let saves = runner.operations(SAVES);
    if runner.wants(inserts) {
        for _ in 0..runner.rounds() {
            let records = (count..count + saves).map(|number| vec![runner.data.record(number, 0)]);
            runner.time(inserts, records.collect(), |record| store.save(record), |()| None)?;
            count += saves;
        }
        runner.finish(inserts, |data| read_back(&*store, data, count, indexes))?;
    }
    if runner.wants(updates) {
        let mut rng = runner.data.rng(0);
        for _ in 0..runner.rounds() {
            let edit = |_| vec![runner.data.record(rng.usize(..count), rng.u32(1..1 << 24))];
            runner.time(
                updates,
                (0..saves).map(edit).collect(),
                |record| store.save(record),
                |()| None,
            )?;
        }
        runner.finish(updates, |data| read_back(&*store, data, count, indexes))?;
    }
    Ok(())
}

pub(super) fn in_bulk(runner: &mut Runner<'_>) -> Result<()> {
    let (mut store, mut count) = filled(runner, Indexes::Text)?;
    for _ in 0..runner.rounds() {
        let batch = |_| {
            count += BATCH;
            (count - BATCH..count).map(|number| runner.data.record(number, 0)).collect()
        };
        let batches = (0..runner.operations(BATCHES)).map(batch).collect();
        runner.time("bulk", batches, |records| store.save(records), |()| None)?;
    }
    runner.finish("bulk", |data| read_back(&*store, data, count, Indexes::Text))
}

/// Loads every record, and asks the indexes about some.
fn read_back(
    store: &dyn Store,
    data: &Data,
    count: usize,
    indexes: Indexes,
) -> Result<Vec<Answer>> {
    let load = |number| Ok(Answer::of_records(store.get(&data.original(number).name)?.as_slice()));
    let mut answers: Vec<_> = (0..count).map(load).collect::<Result<_>>()?;
    let sample = || (0..count).step_by(count.div_ceil(SAMPLE)).map(|number| data.original(number));
    for record in sample() {
        answers.push(Answer::of_records(&store.page(&record.section, record.size)?));
    }
    if indexes != Indexes::Plain {
        for search in Census::take(Kind::Word, sample().map(|record| record.description)).common() {
            answers.push(search::answer(&search, &store.search(&search)?));
        }
    }
    Ok(answers)
}
