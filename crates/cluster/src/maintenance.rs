//! Maintaining the directory and the nodes.
//!
//! Each has an agenda of its own. A node lists the work of every copy that it holds, and whichever
//! node's task is taken first has it done at the tenant's home.

use std::collections::HashMap;
use std::sync::Arc;

use lodger::unstable::{self, Background, Failures, Homes, Routine, TICK};
use lodger::{Database, Maintenance, MaintenanceFailure, RecordStore, Result, TenantPath};

use crate::Cluster;
use crate::coordinator::Coordinator;

impl Cluster {
    /// Does what [`Database::maintain`] does, in the directory and on every node that takes writes.
    pub fn maintain(&self) -> Result<Maintenance> {
        let coordinator = self.coordinator();
        let mut done = Maintenance::default();
        let mut failures = Failures::default();
        let mut maintain = |db: &Database| unstable::maintain(db, self, &mut done, &mut failures);
        let mut outcomes = Vec::from_iter(coordinator.directory.parts.iter().map(&mut maintain));
        for node in self.nodes()?.iter().filter(|node| node.status.takes_writes()) {
            outcomes.push(coordinator.on_node(&node.name, &mut maintain));
        }
        outcomes.into_iter().filter_map(Result::err).for_each(|error| failures.add(None, error));
        failures.finish().map(|()| done)
    }

    /// Does what [`Database::sweep_deleted`] does, on the nodes that aren't down. Each copy counts.
    pub fn sweep_deleted(&self) -> Result<u64> {
        Ok(self.on_each_database(Database::sweep_deleted)?.iter().sum())
    }

    /// Returns the [failures](Database::maintenance_failures) in the directory, and on the nodes that
    /// aren't down.
    pub fn maintenance_failures(&self) -> Result<Vec<MaintenanceFailure>> {
        Ok(self.on_each_database(Database::maintenance_failures)?.concat())
    }
}

impl Homes for Cluster {
    fn open(&self, path: &TenantPath) -> Result<RecordStore> {
        self.existing_store(path)
    }

    fn trim_logs(&self, path: &TenantPath) -> Result<()> {
        let coordinator = self.coordinator();
        coordinator
            .with_route(path, None, &mut |route| route.replicator.trim_all(coordinator))
            .map(drop)
    }
}

/// It opens no node itself, since a folder that this process doesn't use may be another's.
pub(crate) fn start(coordinator: Arc<Coordinator>) -> Result<Background> {
    let cluster = Cluster::without_threads(coordinator);
    Background::start("lodger-maintain", move |stop| {
        let coordinator = cluster.coordinator();
        let mut parts =
            Vec::from_iter(coordinator.directory.parts.iter().map(|db| (db, Routine::default())));
        let mut nodes: HashMap<[String; 2], Routine> = HashMap::new();
        while stop.sleep(TICK) {
            for (db, routine) in &mut parts {
                routine.tick(db, Some(&cluster), stop);
            }
            for (node, db) in coordinator.open_nodes() {
                if node.status.takes_writes() {
                    nodes.entry([node.name, node.location]).or_default().tick(
                        &db,
                        Some(&cluster),
                        stop,
                    );
                }
            }
        }
    })
}
