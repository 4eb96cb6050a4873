//! A hundred changes after a token, for devices that left at any time during a long churn.

use anyhow::Result;

use super::filled;
use crate::runner::{Answer, Runner};
use crate::schema::Package;
use crate::sides::{CHANGES, Indexes};

const READS: usize = 1000;
const EDITS_IN_COMMIT: usize = 50;
const DELETES_PER_COMMIT: usize = 3;

pub(super) fn run(runner: &mut Runner<'_>) -> Result<()> {
    let (mut store, count) = filled(runner, Indexes::Plain)?;
    let mut tokens = Vec::new();
    let mut rng = runner.data.rng(0);
    for _ in 0..(2 * count).div_ceil(EDITS_IN_COMMIT) {
        tokens.push(store.token()?);
        let mut numbers: Vec<_> = (0..EDITS_IN_COMMIT).map(|_| rng.usize(..count)).collect();
        numbers.sort_unstable();
        numbers.dedup();
        let edit = |number| runner.data.record(number, rng.u32(1..1 << 24));
        store.save(numbers.into_iter().map(edit).collect())?;
        for _ in 0..DELETES_PER_COMMIT {
            store.delete(&runner.data.original(rng.usize(..count)).name)?;
        }
    }
    store.expect_reads()?;
    for _ in 0..runner.rounds() {
        let inputs =
            (0..runner.operations(READS)).map(|_| &tokens[rng.usize(..tokens.len())]).collect();
        let answer = |changes: Vec<Package>| Some(Answer::of_records(&changes));
        runner.time("changes", inputs, |token| store.changes(token, CHANGES), answer)?;
    }
    runner.finish("changes", |_| Ok(Vec::new()))
}
