//! `lodger cluster`: creates a cluster, and changes its settings.

mod jobs;
mod nodes;
mod reports;

use std::str::FromStr;

use clap::{Args, Subcommand};
use serde_json::json;

use crate::address::Db;
use crate::failure::Result;
use crate::output::Output;

/// Spread tenants over several databases, with copies of each
///
/// DB is the cluster's directory. The other commands take it in place of a database.
#[derive(Subcommand)]
pub(crate) enum Cluster {
    Init(Init),
    Set(Set),
    #[command(subcommand)]
    Node(nodes::Nodes),
    Status(reports::Status),
    Locate(reports::Locate),
    Top(reports::Top),
    Move(jobs::Move),
    Drain(jobs::Drain),
    /// Move tenants to the nodes that they would get if they were new, apart from those moved by hand
    Rebalance(jobs::Worker),
    /// Make missing copies again, and finish any other work that was cut off
    Repair(jobs::Worker),
}

impl Cluster {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        match self {
            Self::Init(command) => command.run(out),
            Self::Set(command) => command.run(out),
            Self::Node(command) => command.run(out),
            Self::Status(command) => command.run(out),
            Self::Locate(command) => command.run(out),
            Self::Top(command) => command.run(out),
            Self::Move(command) => command.run(out),
            Self::Drain(command) => command.run(out),
            Self::Rebalance(worker) => worker.run(lodger_cluster::Cluster::rebalance, out),
            Self::Repair(worker) => worker.run(lodger_cluster::Cluster::repair, out),
        }
    }
}

/// Create a cluster's directory
#[derive(Args)]
#[command(after_help = "Example:
  lodger cluster init shop --spread rack
  lodger cluster node add shop a shop-a --label rack=1")]
pub(crate) struct Init {
    #[command(flatten)]
    db: Db,

    /// How many copies a tenant has, if there are as many nodes
    #[arg(long, value_name = "N", default_value_t = 3)]
    copies: u32,

    /// How many copies must take a write for it to succeed: a number, or "majority"
    #[arg(long, value_name = "N", default_value = "majority")]
    minimum: Minimum,

    /// Put a tenant's copies on nodes with different values of this label
    #[arg(long, value_name = "LABEL")]
    spread: Option<String>,

    /// Another database to split the directory over; up to 15
    #[arg(long, value_name = "DB")]
    part: Vec<String>,
}

impl Init {
    fn run(self, out: &mut Output) -> Result<()> {
        let options = lodger_cluster::Cluster::options().copies(self.copies);
        let options =
            self.minimum.0.into_iter().fold(options, |it, fixed| it.minimum_copies(fixed));
        let options = self
            .spread
            .into_iter()
            .fold(options.split_over(self.part), |it, label| it.spread_over(label));
        self.db.create_cluster(options)?;
        let minimum = self.minimum.0.unwrap_or(self.copies / 2 + 1);
        let created = json!({"copies": self.copies, "minimum": minimum});
        out.answer(&created, "Created the cluster. Give it nodes with: lodger cluster node add")
    }
}

/// Change how many copies must take a write
#[derive(Args)]
#[command(after_help = "Example:\n  lodger cluster set shop --minimum majority")]
pub(crate) struct Set {
    #[command(flatten)]
    db: Db,

    /// A number, or "majority"
    #[arg(long, value_name = "N")]
    minimum: Minimum,
}

impl Set {
    fn run(self, out: &mut Output) -> Result<()> {
        let Minimum(minimum) = self.minimum;
        self.db.open_cluster()?.set_minimum_copies(minimum)?;
        let needed = minimum.map_or("a majority".to_owned(), |fixed| fixed.to_string());
        out.answer(&json!({"minimum": minimum}), format!("A write needs {needed} of its copies."))
    }
}

/// `None` is a majority.
#[derive(Clone, Copy)]
struct Minimum(Option<u32>);

impl FromStr for Minimum {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let fixed = (text != "majority").then(|| text.parse()).transpose();
        fixed.map(Self).map_err(|_| "give a number, or \"majority\"")
    }
}
