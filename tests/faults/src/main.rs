//! Runs one fault scenario and prints what it counted.

use clap::Parser;
use lodger_faults::child;
use lodger_faults::scenarios::{self, Plan};

/// Stages faults against a real database.
#[derive(Parser)]
enum Command {
    /// Kills a writing process again and again.
    Kills(Plan),
    /// Cuts the power under a writing process. Needs root.
    PowerCuts(Plan),
    /// Lets a writing process fill its disk. Needs root.
    FullDisks(Plan),
    #[command(hide = true)]
    Child(child::Settings),
}

fn main() -> anyhow::Result<()> {
    let (faults, totals) = match Command::parse() {
        Command::Kills(plan) => ("kills", scenarios::kills(&plan)?),
        Command::PowerCuts(plan) => ("power cuts", scenarios::power_cuts(&plan)?),
        Command::FullDisks(plan) => ("full disks", scenarios::full_disks(&plan)?),
        Command::Child(settings) => return child::run(&settings),
    };
    println!("{faults}: {totals}");
    Ok(())
}
