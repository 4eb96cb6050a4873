//! How to open a registry of names.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use lodger::{Database, Result};

use super::{InProcess, Names, Tier};
use crate::Cluster;

/// How to open a registry of [`Names`].
#[must_use]
pub struct Options {
    pub(super) tier: Option<Arc<dyn Tier>>,
    pub(super) hold: Duration,
    pub(super) joins_look_alikes: Option<bool>,
    pub(super) create: bool,
}

impl Default for Options {
    fn default() -> Self {
        let tier = Arc::new(InProcess::default());
        let hold = Duration::from_secs(30 * 24 * 3600);
        Self { tier: Some(tier), hold, joins_look_alikes: None, create: true }
    }
}

impl Options {
    /// Sets the cache that answers checks. The default is [`InProcess`].
    pub fn tier(self, tier: impl Tier) -> Self {
        Self { tier: Some(Arc::new(tier)), ..self }
    }

    /// Lets the database answer checks, for a process that won't live long enough to gain from a cache.
    pub fn without_cache(self) -> Self {
        Self { tier: None, ..self }
    }

    /// Sets how long only its last owner can claim a name that has been released. The default is 30 days.
    pub fn hold(self, hold: Duration) -> Self {
        Self { hold, ..self }
    }

    /// Sets whether names that look alike, such as `paypal` and `paypa1`, count as one. That is fixed
    /// when the registry is created, and by default they don't.
    pub fn look_alikes(self, are_one: bool) -> Self {
        Self { joins_look_alikes: Some(are_one), ..self }
    }

    /// Sets whether opening creates a missing registry. If it doesn't, such a handle sees no names and can claim none.
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// Opens the registry of one database. It is the store `$names` there.
    pub fn open(self, db: &Database) -> Result<Names> {
        Names::start(std::slice::from_ref(db), self)
    }

    /// Opens the registry of a cluster, which is split over the databases of its directory.
    pub fn open_in(self, cluster: &Cluster) -> Result<Names> {
        Names::start(&cluster.coordinator().directory.parts, self)
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").field("hold", &self.hold).finish_non_exhaustive()
    }
}
