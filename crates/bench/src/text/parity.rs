//! Compares Lodger's hits with those of SQLite's FTS5.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use fastrand::Rng;
use lodger_search::Analyzer;

use super::fts5::Fts5;
use super::ours::Ours;
use super::queries::Generator;
use crate::corpus;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// JSON lines, each with a `description`. Without it, the texts are generated.
    #[arg(long, value_name = "FILE")]
    corpus: Option<PathBuf>,
    /// How many texts to generate.
    #[arg(long, default_value_t = 20_000, conflicts_with = "corpus")]
    texts: usize,
    /// How many queries to compare.
    #[arg(long, default_value_t = 1000)]
    queries: usize,
    /// The seed of the texts and the queries.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Also print how many hits this query has in Lodger. May be repeated.
    #[arg(long, value_name = "QUERY")]
    count: Vec<String>,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    fastrand::seed(args.seed);
    let mut rng = Rng::with_seed(args.seed);
    let texts = match &args.corpus {
        Some(path) => corpus::descriptions(path)?,
        None => corpus::generated(&mut rng, args.texts),
    };
    let mut generator = Generator::new(rng, &texts).context("the corpus has no words")?;
    // Small batches leave segments of every size, and some documents in the log.
    let ours = Ours::load(Analyzer::default(), &texts, 10)?;
    let fts5 = Fts5::load("unicode61 remove_diacritics 2", &texts, 1000)?;

    let mut differences = 0;
    let mut with_hits = 0;
    let mut hits = 0;
    for _ in 0..args.queries {
        let query = generator.query();
        let found = ours.search(&query.ours)?;
        let expected = fts5.search(&query.fts5)?;
        with_hits += usize::from(!expected.is_empty());
        hits += expected.len();
        if found != expected {
            differences += 1;
            println!("{}: {} hits, but {} in FTS5", query.ours, found.len(), expected.len());
            for (side, these, others) in
                [("Lodger", &found, &expected), ("FTS5", &expected, &found)]
            {
                if let Some(&only) = these.iter().find(|it| others.binary_search(it).is_err()) {
                    println!("    only in {side}: {:?}", texts[only as usize]);
                }
            }
        }
    }
    for query in &args.count {
        println!("{query}: {} hits", ours.search(query)?.len());
    }
    println!(
        "{} texts, {} queries ({with_hits} with hits, {hits} hits in all): \
         {differences} differ from FTS5 in SQLite {}",
        texts.len(),
        args.queries,
        rusqlite::version()
    );
    Ok(if differences == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
