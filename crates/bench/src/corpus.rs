//! Short texts to index: real ones from a file, or made-up ones from a seed.

use std::path::Path;

use anyhow::{Context, Result};
use fastrand::Rng;

const SYLLABLES: [&str; 24] = [
    "ba", "ce", "di", "fo", "gu", "ha", "je", "ki", "lo", "mu", "na", "pe", "ri", "so", "tu", "va",
    "we", "xi", "yo", "z", "Cé", "ñu", "LÖ", "7",
];

const VOCABULARY: f64 = 30_000.0;

/// Reads the `description` of each JSON object in a file that has one on every line.
pub(crate) fn descriptions(path: &Path) -> Result<Vec<String>> {
    let file = std::fs::read_to_string(path)
        .with_context(|| format!("can't read {} as unpacked JSON lines", path.display()))?;
    let description = |line| {
        let record: serde_json::Value = serde_json::from_str(line)?;
        record["description"].as_str().map(str::to_owned).context("it has no description")
    };
    let lines = (1..).zip(file.lines());
    lines.map(|(at, line)| description(line).with_context(|| format!("line {at}"))).collect()
}

/// Makes texts of a few words each, whose frequencies follow Zipf's law.
pub(crate) fn generated(rng: &mut Rng, count: usize) -> Vec<String> {
    let text = |_| {
        let words = (0..rng.usize(2..14)).map(|_| {
            let rank = VOCABULARY.powf(rng.f64()) as usize;
            word(rank) + [" ", " ", " ", " ", ", ", "-", "_", " ("][rng.usize(..8)]
        });
        words.collect()
    };
    (0..count).map(text).collect()
}

fn word(rank: usize) -> String {
    let digits = std::iter::successors(Some(rank), |rest| Some(rest / SYLLABLES.len()));
    digits.take_while(|&rest| rest > 0).map(|rest| SYLLABLES[rest % SYLLABLES.len()]).collect()
}
