//! Moving a tenant between a database and the cluster, with its sync tokens.

use lodger::unstable::{self, Epoch, Replica};
use lodger::{Database, Error, ErrorKind, Move, RecordStore, Result, TenantPath};

use crate::coordinator::{Coordinator, Removal, Route, no_room};
use crate::directory::{already_exists, not_found};
use crate::entry::TenantEntry;
use crate::{Cluster, shares};

impl Cluster {
    /// [Moves](Database::move_tenant) a store from a database into the cluster, with its sync tokens,
    /// and makes its copies. After an error or a crash, call it again.
    pub fn take_in(
        &self,
        path: impl IntoIterator<Item = impl AsRef<str>>,
        source: &Database,
    ) -> Result<Move> {
        let coordinator = self.coordinator();
        let path = TenantPath::new(path);
        let entry = coordinator.begin_arrival(&path, source)?;
        coordinator.finish_arrival(&path, &entry, source)
    }

    /// [Moves](Database::move_tenant) a tenant out of the cluster into a database, with its sync tokens.
    ///
    /// From then on the cluster answers `Moved` for the path, until the store is taken in again or
    /// the path is deleted. After an error or a crash, call it again, or [cancel](Self::cancel_take_out).
    pub fn take_out(
        &self,
        path: impl IntoIterator<Item = impl AsRef<str>>,
        destination: &Database,
    ) -> Result<Move> {
        let coordinator = self.coordinator();
        let path = TenantPath::new(path);
        let entry = coordinator.directory.entry(&path)?.ok_or_else(|| not_found(&path))?;
        if entry.has_left {
            return unstable::finished_move(destination, &path);
        }
        let leave = || coordinator.remove(&path, Removal::Leave(entry.first_epoch)).map(drop);
        let hand_over = |home: &Database| unstable::hand_over(home, &path, destination, &leave);
        self.with_pointers_cleared(&path, || self.at_home(&path, hand_over))
    }

    /// Gives up a [`take_out`](Self::take_out) that was cut off, as [`Database::cancel_move`] does.
    pub fn cancel_take_out(
        &self,
        path: impl IntoIterator<Item = impl AsRef<str>>,
        destination: &Database,
    ) -> Result<()> {
        let path = TenantPath::new(path);
        self.at_home(&path, |home| home.cancel_move(&path, destination))
    }

    fn at_home<T>(&self, path: &TenantPath, work: impl Fn(&Database) -> Result<T>) -> Result<T> {
        let coordinator = self.coordinator();
        let mut answer = None;
        let mut attempt = |route: &Route| {
            route.check_takes_writes()?;
            let home = route.replicator.home_database(coordinator)?;
            answer = Some(coordinator.on_node(&route.replicator.home.node, |_| Ok(work(&home)))??);
            Ok(())
        };
        coordinator.with_route(path, None, &mut attempt)?;
        answer.ok_or_else(|| not_found(path))
    }
}

impl Coordinator {
    /// Claims a node for a store that is to come from `source`.
    pub(crate) fn begin_arrival(
        &self,
        path: &TenantPath,
        source: &Database,
    ) -> Result<TenantEntry> {
        if let Some(entry) = self.directory.entry(path)?.filter(|entry| entry.is_deleted) {
            self.finish_removal(path, &entry)?;
        }
        let claimed = match self.directory.entry(path)? {
            Some(entry) if entry.is_arriving => self.claim(path, entry.epoch)?,
            Some(entry) if entry.exists() => None,
            entry => {
                let schema = RecordStore::open_existing(source, path)?.schema();
                unstable::share_schema(&schema, source, self.first_part())?;
                let home = self.choose_reachable(path)?;
                self.claim_first(path, entry.map(|entry| entry.epoch), Some(&home))?
            }
        };
        claimed.ok_or_else(|| already_exists(path))
    }

    pub(crate) fn finish_arrival(
        &self,
        path: &TenantPath,
        entry: &TenantEntry,
        source: &Database,
    ) -> Result<Move> {
        let moved = self.on_node(entry.home(), |node| {
            // The node may have been away when an earlier tenant with this path was removed.
            match Replica::remove(node, path, Epoch(entry.first_epoch.0.saturating_sub(1))) {
                Err(error) if error.kind() != ErrorKind::Moved => Err(error),
                _ => source.move_tenant(path, node),
            }
        })?;
        self.on_node(entry.home(), |node| shares::adopt(self.first_part(), node, path))?;
        self.adopt(path, entry)?;
        // The store is here whatever becomes of this, and the job stays in the queue if it fails.
        if let Err(error) = self.work_on(path) {
            tracing::warn!(%error, "a tenant that has arrived lacks copies");
        }
        Ok(moved)
    }

    /// Returns the best node for a new tenant of those that answer.
    pub(crate) fn choose_reachable(&self, path: &TenantPath) -> Result<String> {
        let mut shunned = Vec::new();
        let mut cause = None::<Error>;
        loop {
            let mut chosen = Vec::new();
            self.choose_nodes(path, &mut chosen, &shunned);
            let Some(node) = chosen.into_iter().next() else {
                return Err(cause.unwrap_or_else(|| no_room(path)));
            };
            match self.probe(&node) {
                Ok(()) => return Ok(node),
                Err(error) => cause = Some(error),
            }
            shunned.push(node);
        }
    }
}
