//! Runs the sides of each workload in turns.
//!
//! Each side is a process of its own, so that its heap and its peak memory are its own too. All
//! prepare a round at once. Then the referee lets one run it at a time, and compares their answers.

mod referee;
mod runner;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
pub(crate) use runner::{Answer, Round, Runner};

use crate::report::{self, Outcome};
use crate::sides::Side;
use crate::workloads::{SUITES, Suite};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print a list of JSON objects in place of the table
    #[arg(long)]
    json: bool,
    /// Run only this workload, or this row's variants. May be repeated. `postgres` starts a server, and
    /// runs only if it is named
    #[arg(long, value_name = "ID")]
    only: Vec<String>,
    /// Take 5 rounds of each workload rather than 15, at the same sizes
    #[arg(long)]
    quick: bool,
    /// Take this many rounds of each workload
    #[arg(long, conflicts_with = "quick", value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// Run Lodger alone and in this process, for a profiler. No answers are compared
    #[arg(long)]
    lodger_only: bool,
    /// Debian's packages as JSON lines. Without it, the records are generated
    #[arg(long, value_name = "FILE")]
    corpus: Option<PathBuf>,
    /// The seed of the records and the operations
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Multiply the number of records and tenants by this, such as 10 or 0.1
    #[arg(long, default_value_t = 1.0, value_parser = positive)]
    scale: f64,
    /// The cache of each side. 4 is smaller than the data
    #[arg(long, value_name = "MIB", default_value_t = 64, value_parser = clap::value_parser!(u64).range(1..1 << 20))]
    cache_mib: u64,
    /// Update every record this many times before the clock starts
    #[arg(long, value_name = "TIMES", default_value_t = 0)]
    updated: u32,
    /// Make each description about 5 kB long, in a tenth as many records
    #[arg(long)]
    long: bool,

    /// How the referee starts a side.
    #[arg(long, hide = true, requires = "suite")]
    side: Option<Side>,
    #[arg(long, hide = true, requires = "side")]
    suite: Option<usize>,
    #[arg(long, hide = true, requires = "side")]
    server_port: Option<u16>,
}

pub(crate) fn positive(text: &str) -> Result<f64> {
    let number: f64 = text.parse()?;
    ensure!(number > 0.0 && number.is_finite(), "it must be more than zero");
    Ok(number)
}

impl Args {
    fn wants(&self, suite: &Suite, id: &str) -> bool {
        (self.only.is_empty() && !suite.needs_server())
            || self.only.iter().any(|name| suite.selects(name, id))
    }
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    if let Some((side, suite)) = args.side.zip(args.suite) {
        let suite = SUITES.get(suite).context("there is no such suite")?;
        (suite.run)(&mut Runner::refereed(args, suite, side)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let workloads = || SUITES.iter().flat_map(|suite| suite.ids().map(move |id| (suite, id)));
    for name in &args.only {
        ensure!(
            workloads().any(|(suite, id)| suite.selects(name, id)),
            "no workload is called {name}; there are {}",
            workloads().map(|(_, id)| id).collect::<Vec<_>>().join(", ")
        );
    }
    let mut outcomes = Vec::new();
    for (number, suite) in SUITES.iter().enumerate() {
        let ids: Vec<_> = suite.ids().filter(|id| args.wants(suite, id)).collect();
        if ids.is_empty() {
            continue;
        }
        eprintln!("running {}", ids.join(", "));
        let server = suite.needs_server().then(|| lodger_servers::Postgres::start(""));
        let port = server.as_ref().map(lodger_servers::Postgres::port);
        let results = if args.lodger_only {
            let mut runner = Runner::alone(args, suite, port)?;
            (suite.run)(&mut runner)?;
            vec![(Side::Lodger, runner.into_rounds())]
        } else {
            referee::hold(number, suite.sides, port)?
        };
        let wanted = suite.workloads.iter().filter(|workload| ids.contains(&workload.id));
        outcomes.extend(wanted.map(|workload| Outcome::of(workload, &results)));
    }
    match args.json {
        true => println!("{}", serde_json::to_string_pretty(&outcomes)?),
        false => print!("{}", report::table(&outcomes)),
    }
    Ok(ExitCode::SUCCESS)
}
