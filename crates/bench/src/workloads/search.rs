//! The 20 best records for a word, a prefix or a phrase of two words.

use anyhow::{Result, ensure};

use super::filled;
use crate::data::searches::{Census, Kind, Search};
use crate::runner::{Answer, Runner};
use crate::schema::Package;
use crate::sides::Indexes;

const COMMON_SEARCHES: usize = 50;
const RARE_SEARCHES: usize = 2000;

pub(super) fn run(runner: &mut Runner<'_>) -> Result<()> {
    let variants = choose(runner);
    runner.forget_memory();
    let (mut store, _) = filled(runner, Indexes::Searched)?;
    store.expect_reads()?;
    for (id, searches, usual) in variants {
        ensure!(!searches.is_empty(), "the texts have nothing for {id} to find");
        let count = runner.operations(usual).next_multiple_of(searches.len());
        for _ in 0..runner.rounds() {
            let inputs = searches.iter().cycle().take(count).collect();
            let search = |search| Ok((search, store.search(search)?));
            runner.time(&id, inputs, search, |(search, hits)| Some(answer(search, &hits)))?;
        }
        runner.finish(&id, |_| Ok(Vec::new()))?;
    }
    Ok(())
}

/// Returns the id of each wanted variant, its searches, and how many make a round.
fn choose(runner: &Runner<'_>) -> Vec<(String, Vec<Search>, usize)> {
    let mut variants = Vec::new();
    for (kind, name) in [(Kind::Word, "word"), (Kind::Prefix, "prefix"), (Kind::Phrase, "phrase")] {
        let common = format!("search-{name}-common");
        let rare = format!("search-{name}-rare");
        if runner.wants(&common) || runner.wants(&rare) {
            let numbers = 0..runner.size(runner.data.usual_count());
            let texts =
                numbers.map(|number| runner.data.record(number, runner.updates()).description);
            let census = Census::take(kind, texts);
            variants.push((common, census.common(), COMMON_SEARCHES));
            variants.push((rare, census.rare(), RARE_SEARCHES));
        }
    }
    variants.retain(|(id, ..)| runner.wants(id));
    variants
}

/// The sides break ties differently, so the hit in each place only has to be as relevant.
pub(super) fn answer(search: &Search, hits: &[Package]) -> Answer {
    Answer::of(&hits.iter().map(|hit| search.relevance(&hit.description)).collect::<Vec<_>>())
}
