//! Gives the sides their turns.
//!
//! A side writes a line when it is ready for a round, and another with the round when it has run
//! it. After each line it waits for an empty one. It ends by closing its output.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::runner::{Answer, Round};
use crate::sides::Side;

struct Entrant {
    side: Side,
    process: Child,
    output: BufReader<ChildStdout>,
    rounds: Vec<Round>,
}

/// Runs a suite, and returns the rounds of each side. The first is the one to compare with.
pub(crate) fn hold(
    suite: usize,
    sides: &[Side],
    port: Option<u16>,
) -> Result<Vec<(Side, Vec<Round>)>> {
    let mut entrants: Vec<_> =
        sides.iter().map(|&side| Entrant::start(suite, side, port)).collect::<Result<_>>()?;
    for turn in 0.. {
        let ready = entrants.iter_mut().map(|entrant| Ok(entrant.listen()?.is_some()));
        let ready: Vec<bool> = ready.collect::<Result<_>>()?;
        if !ready.contains(&true) {
            break;
        }
        ensure!(!ready.contains(&false), "the sides disagree about the number of rounds");
        // Whoever goes second meets what the first has left running, so the order changes.
        for place in 0..entrants.len() {
            let entrant = &mut entrants[(turn + place) % sides.len()];
            entrant.release()?;
            let round = entrant.listen()?.context("a side ended during its turn")?;
            entrant.rounds.push(serde_json::from_str(&round)?);
        }
        for other in &entrants[1..] {
            compare(&entrants[0].rounds[turn], other.side, &other.rounds[turn])?;
        }
        entrants.iter_mut().try_for_each(Entrant::release)?;
    }
    Ok(entrants.iter_mut().map(|it| (it.side, std::mem::take(&mut it.rounds))).collect())
}

/// Returns this program with its flags, for one side of a suite.
pub(crate) fn command_for(suite: usize, side: Side) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1));
    command.args(["--suite", &suite.to_string(), "--side", &side.to_string()]);
    Ok(command)
}

/// A slow side may have run only the first operations of a round.
fn compare(ours: &Round, side: Side, theirs: &Round) -> Result<()> {
    let differs = |(ours, theirs): (&Answer, &Answer)| {
        ours.rows != theirs.rows || (side.is_exact() && ours.hash != theirs.hash)
    };
    ensure!(
        ours.id == theirs.id && ours.answers.is_empty() == theirs.answers.is_empty(),
        "{}: {side} did other work than Lodger",
        ours.id
    );
    if let Some(at) = ours.answers.iter().zip(&theirs.answers).position(differs) {
        let id = &ours.id;
        let ours = ours.answers[at].rows;
        let theirs = theirs.answers[at].rows;
        bail!("{id}: answer {at} differs, with {ours} rows from Lodger and {theirs} from {side}");
    }
    Ok(())
}

impl Entrant {
    fn start(suite: usize, side: Side, port: Option<u16>) -> Result<Self> {
        let mut process = command_for(suite, side)?
            .args(port.map(|port| format!("--server-port={port}")))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = BufReader::new(process.stdout.take().context("a side has no output")?);
        Ok(Self { side, process, output, rounds: Vec::new() })
    }

    /// Returns the side's next line, or nothing if it has finished.
    fn listen(&mut self) -> Result<Option<String>> {
        let mut line = String::new();
        if self.output.read_line(&mut line)? > 0 {
            return Ok(Some(line));
        }
        let status = self.process.wait()?;
        ensure!(status.success(), "{} failed: {status}", self.side);
        Ok(None)
    }

    fn release(&mut self) -> Result<()> {
        Ok(self.process.stdin.as_mut().context("a side has no input")?.write_all(b"\n")?)
    }
}

impl Drop for Entrant {
    /// Waiting closes the side's input, at which it stops and removes its files.
    fn drop(&mut self) {
        drop(self.process.wait());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round(rows: &[u32]) -> Round {
        Round { answers: vec![Answer::of(rows)], ..Round::default() }
    }

    #[test]
    fn other_rows_or_another_order_fail_the_run() {
        assert!(compare(&round(&[1, 2]), Side::Sqlite, &round(&[1, 2])).is_ok());
        assert!(compare(&round(&[1, 2]), Side::Sqlite, &round(&[2, 1])).is_err());
        assert!(compare(&round(&[1, 2]), Side::Tantivy, &round(&[1])).is_err());
        assert!(compare(&round(&[1, 2]), Side::Sqlite, &Round::default()).is_err());
    }
}
