//! The commands that ask a cluster for work, and do it.

use clap::Args;
use indicatif::HumanBytes;
use lodger::TenantPath;
use lodger_cluster::{Cluster, NodeStatus, Work, Worked};
use serde_json::json;

use crate::address::Db;
use crate::failure::Result;
use crate::output::{Output, counted, progress};

#[derive(Args)]
pub(crate) struct Worker {
    #[command(flatten)]
    db: Db,

    /// Copy at most this many bytes a second
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    rate: Option<u64>,
}

/// Move a tenant's home to a node, where rebalancing will leave it
#[derive(Args)]
#[command(after_help = "Example:\n  lodger cluster move shop user/42 b")]
pub(crate) struct Move {
    #[command(flatten)]
    worker: Worker,

    /// The tenant's path
    tenant: TenantPath,

    /// The name of its new home
    node: String,
}

/// Move all tenants off a node
#[derive(Args)]
#[command(after_help = "Example:\n  lodger cluster drain shop a --rate 10000000")]
pub(crate) struct Drain {
    #[command(flatten)]
    worker: Worker,

    /// The node's name
    node: String,
}

impl Worker {
    /// Asks for some work, and does all that there is.
    pub(super) fn run(
        &self,
        request: impl FnOnce(&Cluster) -> lodger::Result<()>,
        out: &mut Output,
    ) -> Result<()> {
        let cluster = self.db.open_cluster()?;
        let bar = progress::records();
        request(&cluster)?;
        let work = Work::new().on_progress(|done| {
            // The queue is counted again whenever it has turned out longer.
            if !bar.is_hidden() && bar.length().is_none_or(|length| done.jobs >= length) {
                bar.set_length(done.jobs + cluster.waiting_jobs()?);
            }
            bar.set_position(done.jobs);
            bar.set_message(format!("Copied {}", HumanBytes(done.bytes)));
            Ok(())
        });
        let Worked { jobs, copies, bytes, .. } =
            cluster.work(self.rate.into_iter().fold(work, Work::bytes_per_second))?;
        drop(bar);
        if jobs > 0 {
            out.after_success(cluster.sweep_deleted().map(drop))?;
        }
        let sentence =
            format!("Finished {}, and copied {}.", counted(jobs, "job"), HumanBytes(bytes));
        out.answer(&json!({"jobs": jobs, "copies": copies, "bytes": bytes}), sentence)
    }
}

impl Move {
    pub(super) fn run(self, out: &mut Output) -> Result<()> {
        self.worker.run(|cluster| cluster.move_tenant(&self.tenant, &self.node), out)
    }
}

impl Drain {
    pub(super) fn run(self, out: &mut Output) -> Result<()> {
        self.worker.run(
            |cluster| cluster.change_node(&self.node, |it| it.status = NodeStatus::Draining),
            out,
        )
    }
}
