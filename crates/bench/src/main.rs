//! Runs Lodger and its peers on the same work.

mod corpus;
mod moving;
mod text;

use std::process::ExitCode;

use clap::Parser;

/// Runs Lodger and its peers on the same work.
#[derive(Parser)]
enum Command {
    /// Checks that generated queries find the same documents as in SQLite FTS5.
    Fts5Parity(text::parity::Args),
    /// Measures the text index for 5 kB documents of prose, beside SQLite FTS5's.
    TextSize(text::size::Args),
    /// Moves a large tenant under load, and measures the writers' pause and the peak memory.
    Move(moving::Args),
}

fn main() -> anyhow::Result<ExitCode> {
    match Command::parse() {
        Command::Fts5Parity(args) => text::parity::run(&args),
        Command::Move(args) => moving::run(&args),
        Command::TextSize(args) => text::size::run(&args),
    }
}
