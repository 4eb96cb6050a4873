//! Finding a tenant's store for each call.
//!
//! A route is cached until it fails. Nothing relies on its being right: a replica refuses an epoch that
//! is over, and the call then goes by a fresh route. An alarm in the directory makes every process
//! forget its routes, so that it also leaves copies that have been marked as failed.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use lodger::unstable::{Attempt, Epoch, Intent};
use lodger::{Error, ErrorKind, RecordStore, Result, Schema, TenantPath};
use parking_lot::Mutex;

use super::quorum::too_few;
use super::replication::Replicator;
use super::{Coordinator, PlacementChange};
use crate::NodeStatus;
use crate::load::Tally;

const CACHED_ROUTES: usize = 100_000;
const MOST_TRIES: usize = 8;

pub(crate) struct Routes {
    cached: quick_cache::sync::Cache<TenantPath, Arc<Route>>,
    /// One more than the alarms that have been heard of.
    generation: AtomicU64,
}

pub(crate) struct Route {
    pub(crate) epoch: Epoch,
    generation: u64,
    pub(crate) replicator: Arc<Replicator>,
    /// Why it takes no writes, if its home doesn't or too few of its copies do.
    refusal: Option<Error>,
    /// The home, as it was last opened.
    store: Mutex<Option<RecordStore>>,
    tally: Arc<Tally>,
}

impl Default for Routes {
    fn default() -> Self {
        Self { cached: quick_cache::sync::Cache::new(CACHED_ROUTES), generation: AtomicU64::new(0) }
    }
}

impl Route {
    pub(crate) fn check_takes_writes(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)
    }
}

impl Routes {
    pub(crate) fn has_heard(&self, alarms: u64) -> bool {
        self.generation.load(Relaxed) == alarms + 1
    }

    pub(crate) fn hear(&self, alarms: u64) {
        self.generation.store(alarms + 1, Relaxed);
    }

    pub(crate) fn forget(&self, path: &TenantPath) {
        self.cached.remove(path);
    }
}

impl Coordinator {
    pub(crate) fn run(
        self: &Arc<Self>,
        store: &RecordStore,
        intent: Intent,
        attempt: Attempt<'_>,
    ) -> Result<()> {
        let path = store.path();
        let schema = (intent == Intent::Write).then(|| store.schema());
        let mut run = |route: &Route| {
            if intent == Intent::Write {
                route.check_takes_writes()?;
            }
            let home = self.home_of(route, store)?;
            self.options()
                .fault_hooks
                .iter()
                .try_for_each(|fault_hooks| fault_hooks.step(Some(&route.replicator.home.node)))?;
            attempt(&home).map(|bytes| self.load.count(&route.tally, bytes))
        };
        if self.with_route(path, schema.as_ref(), &mut run)? {
            return Ok(());
        }
        // The directory has no stores, so there the tenant reads as empty. Its placement ends any wait.
        attempt(&RecordStore::open(self.directory.part_for(path.segments()), path, store.schema())?)
            .map(drop)
    }

    /// Returns whether the tenant exists. With a schema it is created if need be.
    pub(crate) fn with_route(
        self: &Arc<Self>,
        path: &TenantPath,
        schema: Option<&Schema>,
        work: &mut dyn FnMut(&Route) -> Result<()>,
    ) -> Result<bool> {
        let mut tries = 0;
        let mut takeovers = 0;
        loop {
            let Some(route) = self.route(path, schema)? else { return Ok(false) };
            let Err(error) = work(&route) else { return Ok(true) };
            tries += 1;
            if !matches!(
                error.kind(),
                ErrorKind::Moved | ErrorKind::Unavailable | ErrorKind::Storage
            ) || tries == MOST_TRIES
            {
                return Err(error);
            }
            self.routes.forget(path);
            let Some(entry) =
                self.directory.entry(path)?.filter(|entry| entry.epoch == route.epoch)
            else {
                continue;
            };
            if error.kind() == ErrorKind::Moved && route.replicator.is_still_home(self) {
                // The store itself has said so: it is on its way out of the cluster.
                return Err(error);
            }
            // The route was right, so the home has failed, unless it is the copies that are too few.
            let is_refused = schema.is_some() && route.refusal.is_some();
            let is_writable = |node: &String| self.check_writable(node).is_ok();
            if takeovers == 2
                || (is_refused
                    && (is_writable(&entry.live[0]) || !entry.live.iter().any(is_writable)))
            {
                return Err(error);
            }
            takeovers += 1;
            self.take_over(path, route.epoch, &PlacementChange::default())?;
        }
    }

    pub(crate) fn route(
        self: &Arc<Self>,
        path: &TenantPath,
        schema: Option<&Schema>,
    ) -> Result<Option<Arc<Route>>> {
        let generation = self.routes.generation.load(Relaxed);
        if let Some(route) =
            self.routes.cached.get(path).filter(|route| route.generation == generation)
        {
            return Ok(Some(route));
        }
        let Some(entry) = self.entry_with_home(path, schema)? else { return Ok(None) };
        let writable = entry.live.iter().filter(|node| self.check_writable(node).is_ok()).count();
        let minimum = self.minimum(entry.size);
        let shortage = (writable < minimum).then(|| too_few(path, writable, minimum));
        let route = Arc::new(Route {
            epoch: entry.epoch,
            generation,
            replicator: Arc::new(Replicator::new(self, path, &entry)),
            refusal: self.check_writable(entry.home()).err().or(shortage),
            store: Mutex::default(),
            tally: self.load.tally(path, entry.home()),
        });
        self.routes.cached.insert(path.clone(), Arc::clone(&route));
        Ok(Some(route))
    }

    fn home_of(&self, route: &Route, store: &RecordStore) -> Result<RecordStore> {
        if let Some(home) =
            route.store.lock().as_ref().filter(|home| home.schema() == store.schema())
        {
            return Ok(home.clone());
        }
        let replicator = &route.replicator;
        let schema = store.schema();
        let node = &replicator.home.node;
        if self.node(node)?.status != NodeStatus::ReadOnly {
            self.share_schema(node, &schema)?;
        }
        let db = replicator.home_database(self)?;
        let home = RecordStore::open_lazily(&db, store.path(), schema)?;
        Ok(route.store.lock().insert(home).clone())
    }
}
