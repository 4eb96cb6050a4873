use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use lodger::{Database, Result};

use crate::Placement;

/// How to create or open a [`Cluster`](crate::Cluster).
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) databases: lodger::Options,
    pub(crate) placement: Option<Arc<dyn Placement>>,
    pub(crate) copies: u32,
    pub(crate) minimum: u32,
    pub(crate) spread: Option<String>,
    pub(crate) parts: Vec<String>,
    pub(crate) rig: Option<Arc<dyn Rig>>,
}

/// Stands between a cluster and its databases, for a simulation.
pub trait Rig: Send + Sync {
    /// Takes the place of opening a database.
    fn open(&self, location: &str) -> Result<Database>;

    /// Comes before and after each step on a node, or with `None` on the directory. Its error is the step's.
    fn step(&self, node: Option<&str>) -> Result<()>;

    /// Without one, no process waits for another's claim or lease.
    fn has_clock(&self) -> bool;
}

impl Default for Options {
    fn default() -> Self {
        let (placement, spread, parts, rig) = Default::default();
        Self {
            databases: Database::options(),
            placement,
            copies: 3,
            minimum: 1,
            spread,
            parts,
            rig,
        }
    }
}

impl Options {
    /// Sets the options that the directory and every node are opened with. A cluster syncs every
    /// commit, whatever their durability.
    pub fn databases(self, databases: lodger::Options) -> Self {
        Self { databases, ..self }
    }

    /// Sets how this process places tenants, in place of the way that the cluster was created with.
    pub fn placement(self, placement: impl Placement) -> Self {
        Self { placement: Some(Arc::new(placement)), ..self }
    }

    /// For a new cluster, sets how many copies a tenant has if there are as many nodes. The default is 3.
    pub fn copies(self, copies: u32) -> Self {
        Self { copies, ..self }
    }

    /// For a new cluster, sets how many copies must take a write for it to succeed. The default is 1.
    pub fn minimum_copies(self, minimum: u32) -> Self {
        Self { minimum, ..self }
    }

    /// For a new cluster, [spreads](crate::Spread) copies over a label. The default is [`Weighted`](crate::Weighted).
    pub fn spread_over(self, label: impl Into<String>) -> Self {
        Self { spread: Some(label.into()), ..self }
    }

    /// For a new cluster, splits the directory and the lookup keys over its own database and up to 15 more.
    pub fn split_over(self, locations: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { parts: locations.into_iter().map(Into::into).collect(), ..self }
    }

    #[doc(hidden)]
    pub fn rig(self, rig: Arc<dyn Rig>) -> Self {
        Self { rig: Some(rig), ..self }
    }

    pub(crate) fn connect(&self, location: &str, create: bool) -> Result<Database> {
        match &self.rig {
            Some(rig) => rig.open(location),
            None => self.databases.clone().create(create).open(location),
        }
    }

    /// A folder is stored with its whole path, since other processes start elsewhere.
    pub(crate) fn absolute(&self, location: &str) -> Result<String> {
        if self.rig.is_some() || location.contains("://") {
            return Ok(location.to_owned());
        }
        let whole = std::path::absolute(location)
            .ok()
            .and_then(|it| it.into_os_string().into_string().ok());
        whole
            .ok_or_else(|| crate::invalid(format!("{location:?} is no folder with a Unicode name")))
    }

    /// Runs a step on a node, or with `None` on the directory.
    pub(crate) fn step<T>(
        &self,
        node: Option<&str>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(rig) = &self.rig else { return work() };
        let value = rig.step(node).and_then(|()| work())?;
        rig.step(node).map(|()| value)
    }

    /// Returns how long to wait for another process.
    pub(crate) fn patience(&self, usual: Duration) -> u64 {
        if self.rig.as_ref().is_some_and(|rig| !rig.has_clock()) {
            0
        } else {
            usual.as_millis() as u64
        }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").field("copies", &self.copies).finish_non_exhaustive()
    }
}
