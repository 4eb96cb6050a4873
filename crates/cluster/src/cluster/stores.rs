//! Handles for tenants' stores, which find their way anew for each call.

use std::sync::Arc;

use lodger::unstable::{self, Attempt, Intent, Router};
use lodger::{Database, ErrorKind, RecordStore, Result, Schema, TenantPath};

use crate::coordinator::{Coordinator, Holder, Route};
use crate::directory::not_found;
use crate::{Cluster, Location, unavailable};

/// Where a store's [`read`](RecordStore::read) goes. Its feed and its writes always go to the home.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Reads {
    /// To the home. It sees every write that has returned, and none that a takeover could drop.
    #[default]
    Home,
    /// To a live copy other than the home. It has every write that has returned, unless it has failed
    /// within the last second. It asks no other node, so it may show a write that another copy doesn't
    /// yet, or that a takeover then drops.
    Copy,
    /// To a standby of the home's PostgreSQL server, which may lag: the name of a node, and its
    /// standby. Tenants with another home are read there.
    Standby(String, Database),
}

struct Routing {
    cluster: Cluster,
    reads: Reads,
}

impl Cluster {
    /// Opens a tenant's store, as [`RecordStore::open`] does in one database. Its first write places it.
    ///
    /// The handle follows the tenant through moves and takeovers. Opening one that this process has
    /// used lately reads nothing from the directory.
    pub fn store(
        &self,
        path: impl IntoIterator<Item = impl AsRef<str>>,
        schema: Schema,
    ) -> Result<RecordStore> {
        self.store_reading(path, schema, Reads::Home)
    }

    /// Like [`store`](Self::store), with reads that may go elsewhere than the home.
    pub fn store_reading(
        &self,
        path: impl IntoIterator<Item = impl AsRef<str>>,
        schema: Schema,
        reads: Reads,
    ) -> Result<RecordStore> {
        let store = self.handle(TenantPath::new(path), &schema, reads)?;
        let mut upgrade = |home: &RecordStore| unstable::finish_opening(home).map(|()| 0);
        self.coordinator().run(&store, Intent::ReadHome, &mut upgrade)?;
        Ok(store)
    }

    /// Opens a tenant's store, as [`RecordStore::open_lazily`] does in one database.
    pub fn store_lazily(
        &self,
        path: impl IntoIterator<Item = impl AsRef<str>>,
        schema: Schema,
    ) -> Result<RecordStore> {
        self.handle(TenantPath::new(path), &schema, Reads::Home)
    }

    fn handle(&self, path: TenantPath, schema: &Schema, reads: Reads) -> Result<RecordStore> {
        let routing = Arc::new(Routing { cluster: self.clone(), reads });
        unstable::routed_store(self.directory(), path, schema, routing)
    }

    /// Opens a tenant with the schema that it has, or fails with `NotFound`.
    pub fn existing_store(
        &self,
        path: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<RecordStore> {
        let coordinator = self.coordinator();
        let path = TenantPath::new(path);
        let mut schema = None;
        let mut look = |route: &Route| {
            let home = coordinator
                .on_node(&route.replicator.home.node, |db| RecordStore::open_existing(db, &path));
            let home = home.map_err(|it| {
                if it.kind() == ErrorKind::NotFound { unavailable(it.to_string()) } else { it }
            })?;
            schema = Some(home.schema());
            Ok(())
        };
        coordinator.with_route(&path, None, &mut look)?;
        self.store(&path, schema.ok_or_else(|| not_found(&path))?)
    }

    /// Returns where a tenant's copies are, or fails with `NotFound`.
    pub fn locate(&self, path: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Location> {
        let path = TenantPath::new(path);
        let entry = self.coordinator().directory.entry(&path)?.filter(|entry| entry.exists());
        entry.map(|entry| entry.location()).ok_or_else(|| not_found(&path))
    }
}

impl Router for Routing {
    fn run(&self, store: &RecordStore, intent: Intent, attempt: Attempt<'_>) -> Result<()> {
        let coordinator = self.cluster.coordinator();
        if intent == Intent::Read && self.read_elsewhere(coordinator, store, attempt).is_some() {
            return Ok(());
        }
        coordinator.run(store, intent, attempt)
    }
}

impl Routing {
    /// Returns `None` if the home has to answer after all.
    fn read_elsewhere(
        &self,
        coordinator: &Arc<Coordinator>,
        store: &RecordStore,
        attempt: Attempt<'_>,
    ) -> Option<()> {
        if let Reads::Home = self.reads {
            return None;
        }
        let route = coordinator.route(store.path(), None).ok()??;
        let mut read = |holder: &Holder, db: &Database| {
            let db = route.replicator.replica(coordinator, holder)?.as_copy(db, route.epoch);
            attempt(&RecordStore::open(&db, store.path(), store.schema())?)
        };
        let home = &route.replicator.home;
        let (node, bytes) = match &self.reads {
            Reads::Standby(node, standby) if *node == home.node => (node, read(home, standby)),
            Reads::Copy => {
                let holder = fastrand::choice(Vec::from_iter(route.replicator.live_copies()))?;
                (&holder.node, coordinator.on_node(&holder.node, |db| read(holder, db)))
            }
            _ => return None,
        };
        let bytes = bytes.ok()?;
        coordinator.load.count_node(node, bytes);
        Some(())
    }
}
