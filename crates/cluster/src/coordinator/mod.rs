//! What one process does to find a tenant's home, and to keep it writable.
//!
//! Three parts call each other in a ring. A [route](routing) leads to a home, whose commits are
//! [replicated](replication). When either fails, the tenant is [taken over](takeover), which drops
//! the route.

mod nodes;
mod promotion;
pub(crate) mod quorum;
mod removal;
mod replication;
mod routing;
pub(crate) mod takeover;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use lodger::{Database, Result};
use nodes::Nodes;
pub(crate) use nodes::{no_room, unknown};
pub(crate) use removal::Removal;
pub(crate) use replication::Holder;
pub(crate) use routing::Route;
use routing::Routes;
pub(crate) use takeover::PlacementChange;

use crate::directory::{self, Directory, Settings, cluster_key};
use crate::ids::Sequences;
use crate::load::Load;
use crate::{Options, Placement};

/// How often a process looks for an alarm.
pub(crate) const REFRESH: Duration = Duration::from_secs(1);

/// What the handles, routes and workers of one open cluster share.
pub(crate) struct Coordinator {
    pub(crate) directory: Directory,
    pub(crate) settings: Settings,
    /// The one setting that can change.
    pub(crate) minimum: AtomicU32,
    pub(crate) placement: Arc<dyn Placement>,
    pub(crate) nodes: Nodes,
    pub(crate) routes: Routes,
    pub(crate) load: Load,
    pub(crate) sequences: Sequences,
}

impl Coordinator {
    pub(crate) fn first_part(&self) -> &Database {
        self.directory.first_part()
    }

    pub(crate) fn options(&self) -> &Options {
        &self.directory.options
    }

    pub(crate) fn report_load(&self) -> Result<()> {
        if lodger::unstable::is_read_only(&self.options().databases) {
            return Ok(());
        }
        self.load.report(&self.directory)
    }

    /// Reads the nodes and the minimum again, and forgets all routes, if anybody has raised an alarm.
    pub(crate) fn refresh(&self) -> Result<()> {
        let alarms =
            |part| self.directory.read(part, |tx| directory::integer(tx, &cluster_key("alarms")));
        let alarms: u64 = self.directory.parts.iter().map(alarms).sum::<Result<_>>()?;
        if self.routes.has_heard(alarms) {
            return Ok(());
        }
        let settings = self.directory.read(self.first_part(), Settings::load)?;
        self.minimum.store(settings.minimum, Relaxed);
        self.reload_nodes().map(|_| self.routes.hear(alarms))
    }
}
