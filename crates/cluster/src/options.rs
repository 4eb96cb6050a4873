//! How to create or open a cluster, and how it reaches its databases.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use lodger::kv::unstable::without_password;
use lodger::{Database, Result};
use parking_lot::Mutex;

use crate::Placement;
use crate::unstable::FaultHooks;

/// How to create or open a [`Cluster`](crate::Cluster).
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) databases: lodger::Options,
    pub(crate) placement: Option<Arc<dyn Placement>>,
    pub(crate) copies: u32,
    pub(crate) minimum: Option<u32>,
    pub(crate) repairs: bool,
    pub(crate) spread: Option<String>,
    pub(crate) parts: Vec<String>,
    pub(crate) fault_hooks: Option<Arc<dyn FaultHooks>>,
    /// The URLs that this process has been given with a password, by what the directory stores of them.
    whole_urls: Arc<Mutex<HashMap<String, String>>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            databases: Database::options(),
            placement: None,
            copies: 3,
            minimum: None,
            repairs: true,
            spread: None,
            parts: Vec::new(),
            fault_hooks: None,
            whole_urls: Arc::default(),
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

    /// For a new cluster, sets how many copies must take a write for it to succeed. The default is a
    /// majority of the tenant's copies.
    pub fn minimum_copies(self, minimum: u32) -> Self {
        Self { minimum: Some(minimum), ..self }
    }

    /// Sets whether a thread replaces failed copies, and empties nodes that are draining, at up to
    /// 20 MB a second. It does by default. Otherwise that waits for [`work`](crate::Cluster::work).
    pub fn repair_in_background(self, repairs: bool) -> Self {
        Self { repairs, ..self }
    }

    /// For a new cluster, [spreads](crate::Spread) copies over a label. The default is [`Weighted`](crate::Weighted).
    pub fn spread_over(self, label: impl Into<String>) -> Self {
        Self { spread: Some(label.into()), ..self }
    }

    /// For a new cluster, splits the directory and the lookup keys over its own database and up to 15 more.
    pub fn split_over(self, locations: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { parts: locations.into_iter().map(Into::into).collect(), ..self }
    }

    pub(crate) fn connect(&self, location: &str, create: bool) -> Result<Database> {
        if let Some(fault_hooks) = &self.fault_hooks {
            return fault_hooks.open(location);
        }
        let whole = self.whole_urls.lock().get(location).cloned();
        // Only the cluster can change the stores on a node, so it has one thread for all its databases.
        self.databases
            .clone()
            .maintain_in_background(false)
            .create(create)
            .open(whole.as_deref().unwrap_or(location))
    }

    /// Returns a location as the directory stores it. A folder gets its whole path, since other
    /// processes start elsewhere. A URL loses its password, which only this process remembers.
    pub(crate) fn storable(&self, location: &str) -> Result<String> {
        if location.contains("://") {
            let stored = without_password(location);
            self.whole_urls.lock().insert(stored.clone(), location.to_owned());
            return Ok(stored);
        }
        if self.fault_hooks.is_some() {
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
        let Some(fault_hooks) = &self.fault_hooks else { return work() };
        let value = fault_hooks.step(node).and_then(|()| work())?;
        fault_hooks.step(node)?;
        Ok(value)
    }

    /// Returns how long to wait for another process.
    pub(crate) fn patience(&self, usual: Duration) -> Duration {
        if self.has_clock() { usual } else { Duration::ZERO }
    }

    pub(crate) fn has_clock(&self) -> bool {
        self.fault_hooks.as_ref().is_none_or(|fault_hooks| fault_hooks.has_clock())
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").field("copies", &self.copies).finish_non_exhaustive()
    }
}
