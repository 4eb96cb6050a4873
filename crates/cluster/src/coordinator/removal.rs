//! Taking a tenant out of the cluster: for good, to another database, or to make room for a restore.
//!
//! The entry is first marked, in a new epoch. From then on no route is made. Then the seats are
//! removed, which shuts out the routes that are cached. Only then is the path free.

use lodger::kv::Atomic;
use lodger::replica::Seat;
use lodger::{Result, TenantPath};

use super::Core;
use crate::directory::{self, Entry};
use crate::queue::{self, Goal};
use crate::{parallel, unavailable};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Removal {
    /// The path is free afterwards.
    Delete,
    /// The path answers `Moved` afterwards.
    Leave,
    /// The same, even if its copies can't be reached.
    Evict,
}

impl Core {
    /// Returns whether the tenant existed.
    pub(crate) fn remove(&self, path: &TenantPath, removal: Removal) -> Result<bool> {
        let marked = self.directory.change(path, |tx, entry| {
            let Some(entry) = entry else { return Ok(None) };
            let existed = entry.exists();
            entry.epoch += 1;
            (entry.is_deleted, entry.is_arriving) = (true, false);
            entry.has_left = removal != Removal::Delete;
            if removal == Removal::Evict {
                entry.live.clone().iter().for_each(|node| entry.abandon(node));
            }
            queue::enqueue(tx, path, &Goal::Repair)?;
            directory::raise_alarm(tx)?;
            Ok(Some((entry.clone(), existed)))
        })?;
        let Some((entry, existed)) = marked else { return Ok(false) };
        self.finish_removal(path, &entry).map(|()| existed)
    }

    pub(crate) fn finish_removal(&self, path: &TenantPath, entry: &Entry) -> Result<()> {
        let others = entry.failed.iter().chain(&entry.filling).chain(&entry.abandoned);
        let nodes = Vec::from_iter(entry.live.iter().chain(others));
        let remove = |node: &&String| self.on_node(node, |db| Seat::remove(db, path, entry.epoch));
        let outcomes = parallel::each(self.options(), &nodes, remove);
        self.routes.forget(path);

        // A seat that stays gives way to any later one.
        let of_live = &outcomes[..entry.live.len()];
        let needed = if entry.settled_in > 0 { self.fences_needed(entry, &[]) } else { 0 };
        if of_live.iter().flatten().count() < needed
            && let Some(cause) = of_live.iter().find_map(|outcome| outcome.as_ref().err())
        {
            return Err(unavailable(format!(
                "{:?} is gone, but its path is blocked until {needed} of its copies on {:?} are \
                 removed: {cause}; if a node is gone for good, set it down",
                path.to_string(),
                entry.live
            )));
        }
        self.directory.change(path, |tx, now| {
            if now.as_ref().is_some_and(|now| now.epoch == entry.epoch) {
                *now = entry.has_left.then(|| Entry::left_in(entry.epoch));
            }
            let highest = Atomic::Max(entry.epoch.cast_signed());
            Ok(tx.atomic(directory::tenants("epoch").prefix(), highest)?)
        })
    }
}
