//! A durable queue of work, which any process can do.
//!
//! A job says only what a tenant's placement should become, and its worker [compares](reconcile) that
//! with what it is. So a job that is cut off is simply run again, and its lease only keeps two workers
//! from doing the same twice. A *survey* goes through all tenants, and makes the jobs that they need.

mod lease;
mod reconcile;
mod survey;
mod worker;

use std::fmt;
use std::time::{Duration, Instant};

use lodger::{Result, TenantPath};

use self::worker::Worker;
pub(crate) use self::worker::repair_in_background;
use crate::directory::{not_found, tenants};
use crate::queue::{Goal, enqueue, request_survey};
use crate::{Cluster, NodeStatus, invalid};

type Observer<'a> = Box<dyn FnMut(&Worked) -> Result<()> + 'a>;

/// How [`Cluster::work`] is to go about it.
#[derive(Default)]
#[must_use]
pub struct Work<'a> {
    bytes_per_second: Option<u64>,
    observer: Option<Observer<'a>>,
    done: Worked,
}

/// What [`Cluster::work`] has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Worked {
    /// The jobs that it has finished, one for each tenant.
    pub jobs: u64,
    /// The copies that it has made.
    pub copies: u64,
    /// The bytes that it has copied.
    pub bytes: u64,
}

impl<'a> Work<'a> {
    /// Works at full speed.
    pub fn new() -> Self {
        Self::default()
    }

    /// Pauses between steps of about a megabyte, so as to copy no more than this.
    pub fn bytes_per_second(self, rate: u64) -> Self {
        Self { bytes_per_second: Some(rate.max(1)), ..self }
    }

    /// Calls `observer` after each step. Its error stops the work, which a later call takes up.
    pub fn on_progress(self, observer: impl FnMut(&Worked) -> Result<()> + 'a) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }

    fn report(&mut self) -> Result<()> {
        self.observer.as_mut().map_or(Ok(()), |observer| observer(&self.done))
    }

    /// Returns how long to pause after a step.
    fn count(&mut self, bytes: u64, began: Instant) -> Duration {
        self.done.bytes += bytes;
        let due = self.bytes_per_second.map_or(0.0, |rate| bytes as f64 / rate as f64);
        Duration::from_secs_f64(due).saturating_sub(began.elapsed())
    }
}

impl fmt::Debug for Work<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Work")
            .field("bytes_per_second", &self.bytes_per_second)
            .finish_non_exhaustive()
    }
}

impl Cluster {
    /// Asks for every tenant to get all its copies, on nodes that aren't draining or down.
    ///
    /// A copy that fails asks for its own repair, and so does a change of a node.
    pub fn repair(&self) -> Result<()> {
        request_survey(&self.coordinator().directory, false)
    }

    /// Asks for every tenant to move to the nodes that a new one would get, unless it was [moved](Self::move_tenant).
    pub fn rebalance(&self) -> Result<()> {
        request_survey(&self.coordinator().directory, true)
    }

    /// Asks for a tenant's home to move to a node. Rebalancing leaves it there.
    pub fn move_tenant(
        &self,
        path: impl IntoIterator<Item = impl AsRef<str>>,
        node: &str,
    ) -> Result<()> {
        let coordinator = self.coordinator();
        let path = TenantPath::new(path);
        let status = coordinator.reload_nodes().and_then(|_| coordinator.node(node))?.status;
        coordinator.directory.change(&path, |tx, entry| {
            let entry =
                entry.as_mut().filter(|entry| entry.exists()).ok_or_else(|| not_found(&path))?;
            if status != NodeStatus::Active
                && (status != NodeStatus::Full || !entry.live.iter().any(|it| it == node))
            {
                return Err(invalid(format!(
                    "the node {node:?} is {status}, and takes no tenants"
                )));
            }
            entry.is_pinned = true;
            enqueue(tx, &path, &Goal::Move(node.to_owned()))
        })
    }

    /// Returns how many tenants are waiting for a job, up to a million.
    pub fn waiting_jobs(&self) -> Result<u64> {
        let count = |tx: &lodger::kv::Transaction| {
            Ok(tx
                .range(&tenants("job"))
                .limit(1_000_000)
                .try_fold(0, |count, row| row.map(|_| count + 1))?)
        };
        self.coordinator()
            .directory
            .parts
            .iter()
            .map(|part| self.coordinator().directory.read(part, count))
            .sum()
    }

    /// Does the work that has been asked for, beside other workers and writers, and returns when none is left.
    ///
    /// A job that fails stays in the queue, and its error is returned after the others have had their turn.
    pub fn work(&self, work: Work<'_>) -> Result<Worked> {
        Worker::new(self.coordinator(), work).empty_queue()
    }
}
