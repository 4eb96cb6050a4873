//! Ranks and positions among a million players, straight after a tenth have changed their score.

use anyhow::Result;
use lodger::Durability;

use super::BATCH;
use crate::runner::{Answer, Runner};
use crate::schema::Player;
use crate::sides;

const PLAYERS: usize = 1_000_000;
const TOP_SCORE: u32 = 10_000_000;
const LOOKUPS: usize = 2000;

/// SQLite walks half the index for a lookup, so it does only the first of each round.
const SLOW_LOOKUPS: usize = 34;

/// Small commits leave more past versions of the counters than large ones.
const UPDATES_IN_COMMIT: usize = 10;

pub(super) fn run(runner: &mut Runner<'_>) -> Result<()> {
    let mut board = sides::board(runner.side, &runner.setup(Durability::Relaxed))?;
    let count = runner.size(PLAYERS);
    let mut rng = runner.data.rng(0);
    for _ in 0..=runner.updates() {
        for first in (0..count).step_by(BATCH) {
            let player = |id| Player { id: id as u32, score: rng.u32(..TOP_SCORE) };
            board.save(&(first..count.min(first + BATCH)).map(player).collect::<Vec<_>>())?;
        }
    }
    for _ in 0..count / 10 / UPDATES_IN_COMMIT {
        let player = |_| Player { id: rng.u32(..count as u32), score: rng.u32(..TOP_SCORE) };
        board.save(&std::array::from_fn::<_, UPDATES_IN_COMMIT, _>(player))?;
    }

    let lookups = runner.operations(LOOKUPS);
    let lookups = if runner.side.is_sqlite() { lookups.min(SLOW_LOOKUPS) } else { lookups };
    // Steps of the golden ratio spread evenly however few are taken, so all sides get the same mix.
    let mut places = |end: f64| -> Vec<f64> {
        let start = rng.f64();
        (0..lookups)
            .map(|step| (start + step as f64 * std::f64::consts::GOLDEN_RATIO).fract() * end)
            .collect()
    };
    if runner.wants("rank-of-score") {
        for _ in 0..runner.rounds() {
            let scores = places(TOP_SCORE.into());
            let answer = |rank| Some(Answer::of(&[rank]));
            runner.time("rank-of-score", scores, |score| board.rank(score as u32), answer)?;
        }
        runner.finish("rank-of-score", |_| Ok(Vec::new()))?;
    }
    if runner.wants("rank-at-position") {
        for _ in 0..runner.rounds() {
            let answer = |player: Option<Player>| Some(Answer::of_records(player.as_slice()));
            runner.time(
                "rank-at-position",
                places(count as f64),
                |at| board.at_position(at as u64),
                answer,
            )?;
        }
        runner.finish("rank-at-position", |_| Ok(Vec::new()))?;
    }
    Ok(())
}
