//! Runs one fault scenario and prints what it counted.

use std::num::NonZeroU32;

use clap::Parser;
use lodger_faults::scenarios::{self, Plan};
use lodger_faults::{child, damage, users};

/// Stages faults against a real database.
#[derive(Parser)]
enum Command {
    /// Kills a writing process again and again.
    Kills(Plan),
    /// Cuts the power under a writing process. Needs root.
    PowerCuts(Plan),
    /// Lets a writing process fill its disk. Needs root.
    FullDisks(Plan),
    /// Kills a writing process while it starts a new journal. Needs root and strace.
    Rotations(Plan),
    /// Compacts on a disk that is nearly full. Needs root.
    TightCompactions,
    /// Works as root in another user's folder, and lets a third user try. Needs root.
    OtherUsers,
    /// Harms one file of a closed database, opens it and salvages it.
    Damages {
        count: NonZeroU32,
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
    #[command(hide = true)]
    Child(child::Settings),
    #[command(hide = true)]
    Read { folder: std::path::PathBuf },
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Kills(plan) => println!("kills: {}", scenarios::kills(&plan)?),
        Command::PowerCuts(plan) => println!("power cuts: {}", scenarios::power_cuts(&plan)?),
        Command::FullDisks(plan) => println!("full disks: {}", scenarios::full_disks(&plan)?),
        Command::Rotations(plan) => println!("rotations: {}", scenarios::rotations(&plan)?),
        Command::TightCompactions => {
            println!("compactions refused for lack of room: {}", scenarios::tight_compactions()?);
        }
        Command::OtherUsers => {
            println!("files that root has made for their owner: {}", users::run()?)
        }
        Command::Damages { count, seed } => {
            println!("damages: {}", damage::campaign(count.get(), seed)?);
        }
        Command::Child(settings) => child::run(&settings)?,
        Command::Read { folder } => users::read(&folder)?,
    }
    Ok(())
}
