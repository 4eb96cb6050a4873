//! The commands that say where a cluster's tenants and load are.

use clap::Args;
use serde::Serialize;
use serde_json::json;

use crate::address::{Db, Store};
use crate::failure::Result;
use crate::output::{Form, Output, counted};

/// List the nodes, with what each holds and has done
#[derive(Args)]
pub(crate) struct Status {
    #[command(flatten)]
    db: Db,
}

/// Show where a tenant's copies are
#[derive(Args)]
#[command(after_help = "Example:\n  lodger cluster locate shop user/42")]
pub(crate) struct Locate {
    #[command(flatten)]
    store: Store,
}

/// List the busiest tenants; an operation counts half as much every ten minutes
#[derive(Args)]
pub(crate) struct Top {
    #[command(flatten)]
    db: Db,

    /// How many to list, up to 256
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
}

#[derive(Serialize)]
struct NodeRow {
    node: String,
    status: String,
    capacity: u32,
    homes: u64,
    live_copies: u64,
    other_copies: u64,
    operations: u64,
    bytes: u64,
    labels: Vec<String>,
    id_types: Vec<String>,
    location: String,
}

#[derive(Serialize)]
struct TenantRow {
    tenant: String,
    home: Option<String>,
    operations: u64,
    bytes: u64,
}

impl Status {
    pub(super) fn run(self, out: &mut Output) -> Result<()> {
        let cluster = self.db.open_cluster()?;
        let loads = cluster.node_loads()?;
        let jobs = cluster.waiting_jobs()?;
        let mut list = out.list("nodes");
        for load in loads {
            list.push(&NodeRow {
                location: load.node.shown_location(),
                labels: load
                    .node
                    .labels
                    .iter()
                    .map(|(name, value)| format!("{name}={value}"))
                    .collect(),
                node: load.node.name,
                status: load.node.status.to_string(),
                capacity: load.node.capacity,
                homes: load.homes,
                live_copies: load.live_copies,
                other_copies: load.other_copies,
                operations: load.operations,
                bytes: load.bytes,
                id_types: load.node.id_types,
            })?;
        }
        let out = list.end(&[("jobs", json!(jobs))])?;
        if jobs == 0 {
            Ok(())
        } else {
            out.remark(format_args!("{} to do: lodger cluster repair", counted(jobs, "job")))
        }
    }
}

impl Locate {
    pub(super) fn run(self, out: &mut Output) -> Result<()> {
        let place = self.store.db.open_cluster()?.locate(&self.store.tenant)?;
        let copies =
            place.copies.iter().map(|it| json!({"node": it.node, "status": it.status.to_string()}));
        if out.form != Form::Table {
            return out.json_line(&json!({"home": place.home, "copies": Vec::from_iter(copies), "epoch": place.epoch}));
        }
        let mut list = out.list("copies");
        copies.into_iter().try_for_each(|copy| list.push(&copy))?;
        list.end(&[])?.remark(format_args!("Its home is {}.", place.home))
    }
}

impl Top {
    pub(super) fn run(self, out: &mut Output) -> Result<()> {
        let cluster = self.db.open_cluster()?;
        let loads = cluster.hottest_tenants()?;
        let mut list = out.list("tenants");
        for load in loads.iter().take(self.limit) {
            list.push(&TenantRow {
                tenant: load.tenant.to_string(),
                home: cluster.locate(&load.tenant).ok().map(|place| place.home),
                operations: load.operations.round() as u64,
                bytes: load.bytes.round() as u64,
            })?;
        }
        list.end(&[]).map(drop)
    }
}
