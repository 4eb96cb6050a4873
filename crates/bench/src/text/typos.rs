//! Searches for some words of one text, as they are and with typos.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use lodger_search::{Analyzer, Order, Query};

use super::ours::Ours;
use crate::corpus;

const BEST: usize = 10;
const ROUNDS: u32 = 5;

/// Of the clean queries' successes, and of their time.
const LEAST_SHARE: f64 = 0.95;
const MOST_COST: f64 = 5.0;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// JSON lines, each with a `description`.
    #[arg(long, value_name = "FILE")]
    corpus: PathBuf,
    /// How many queries of each length to try.
    #[arg(long, default_value_t = 2000)]
    queries: usize,
    /// The seed of the queries and their typos.
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

struct Trial {
    meant: u32,
    clean: String,
    mistyped: String,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    fastrand::seed(args.seed);
    let mut rng = Rng::with_seed(args.seed);
    let texts = corpus::descriptions(&args.corpus)?;
    let ours = Ours::load(Analyzer::default(), &texts, 1000)?;
    let mut is_met = true;
    println!("| Words | Found, clean | With typos | Share | µs, clean | With typos | Cost |");
    for words in 1..=3 {
        let trials = (0..100 * args.queries).filter_map(|_| Trial::draw(&mut rng, &texts, words));
        let trials = Vec::from_iter(trials.take(args.queries));
        ensure!(trials.len() == args.queries, "the corpus has too few long words");
        let (clean, clean_time) = measure(&ours, &trials, |it| Query::all_words(&it.clean))?;
        let (sloppy, sloppy_time) =
            measure(&ours, &trials, |it| Query::all_words(&it.mistyped).with_typos())?;
        let (share, cost) =
            (sloppy as f64 / clean as f64, sloppy_time.div_duration_f64(clean_time));
        let [clean_time, sloppy_time] = [clean_time, sloppy_time].map(|it| it.as_secs_f64() * 1e6);
        println!(
            "| {words} | {clean} | {sloppy} | {:.1}% | {clean_time:.0} | {sloppy_time:.0} | {cost:.1}× |",
            100.0 * share
        );
        is_met &= share >= LEAST_SHARE && cost <= MOST_COST;
    }
    Ok(if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Returns how many trials have their text among the best, and the mean time of one in the quickest round.
fn measure(
    ours: &Ours,
    trials: &[Trial],
    query: impl Fn(&Trial) -> Query,
) -> Result<(usize, Duration)> {
    let (mut found, mut quickest) = (0, Duration::MAX);
    for _ in 0..ROUNDS {
        let began = Instant::now();
        let finds = |trial: &Trial| {
            Ok(usize::from(
                ours.page(&query(trial), Order::Relevance, BEST)?.contains(&trial.meant),
            ))
        };
        found = trials.iter().map(finds).sum::<Result<_>>()?;
        quickest = quickest.min(began.elapsed());
    }
    Ok((found, quickest / trials.len() as u32))
}

impl Trial {
    /// Takes words of five letters or more from a random text, and gives each as many edits as its length allows.
    fn draw(rng: &mut Rng, texts: &[String], count: usize) -> Option<Self> {
        let meant = rng.usize(..texts.len());
        let text = texts[meant].to_lowercase();
        let words = text.split(|c: char| !c.is_alphanumeric());
        let long = words
            .filter(|word| word.len() >= 5 && word.bytes().all(|byte| byte.is_ascii_lowercase()));
        let words = Some(rng.choose_multiple(long, count)).filter(|words| words.len() == count)?;
        let mistyped = Vec::from_iter(words.iter().map(|word| mistype(rng, word)));
        Some(Self { meant: meant as u32, clean: words.join(" "), mistyped: mistyped.join(" ") })
    }
}

/// The typed word's length decides what it is allowed, so a typo that makes it too short for that is drawn again.
fn mistype(rng: &mut Rng, word: &str) -> String {
    let (edits, shortest) = if word.len() >= 9 { (2, 9) } else { (1, 5) };
    loop {
        let mut letters = Vec::from_iter(word.chars());
        for _ in 0..edits {
            let at = rng.usize(..letters.len());
            match rng.u8(..4) {
                0 => letters.insert(at, rng.lowercase()),
                1 => drop(letters.drain(at..=at)),
                2 => letters[at] = rng.lowercase(),
                _ => letters.swap(at, at.saturating_sub(1)),
            }
        }
        let typed = String::from_iter(letters);
        if typed.len() >= shortest && typed != word {
            return typed;
        }
    }
}
