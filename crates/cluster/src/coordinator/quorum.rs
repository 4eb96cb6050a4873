//! How many copies each step needs.
//!
//! A tenant's *size* is the number of copies that it should have. Failures don't lower it.
//!
//! - A **write** goes to every live copy. It counts if the cluster's minimum have it, which by
//!   default is a majority of the size.
//! - A **takeover** fences a majority of the size, or all live copies if those are fewer.
//! - A **read** asks as many whether they are still in its epoch and have all that it sees.
//!
//! Within an epoch the live copies only dwindle, so the last two sets always share a copy. Therefore
//! a read that passes has missed no takeover, and any later takeover inherits what it has seen.
//!
//! A takeover doesn't wait for a node that has been set down. That is the operator's word that the
//! node is gone, and the way back for a tenant that has lost its majority.

use std::sync::atomic::Ordering::Relaxed;

use lodger::{Error, ErrorKind, TenantPath};

use super::Coordinator;
use crate::entry::TenantEntry;
use crate::{NodeStatus, unavailable};

/// In place of a cluster's minimum.
pub(crate) const MAJORITY: u32 = 0;

pub(super) fn majority(size: u32) -> usize {
    size as usize / 2 + 1
}

impl Coordinator {
    /// Returns how many copies must have a write to a tenant of this size.
    pub(crate) fn minimum(&self, size: u32) -> usize {
        match self.minimum.load(Relaxed) {
            MAJORITY => majority(size),
            fixed => fixed as usize,
        }
    }

    /// Returns how many live copies must be fenced, to shut out every reader and writer. `broken`
    /// ones have shown that they will be of no use to either.
    pub(super) fn fences_needed(&self, entry: &TenantEntry, broken: &[String]) -> usize {
        let counts = |node: &&String| !broken.contains(node) && !self.is_down(node);
        entry.live.iter().filter(counts).count().min(majority(entry.size))
    }

    pub(crate) fn is_down(&self, node: &str) -> bool {
        self.nodes.all().get(node).is_some_and(|node| node.status == NodeStatus::Down)
    }
}

/// Returns whether a copy has answered that it is missing, damaged or off course. One that merely
/// can't be reached may come back whole.
pub(super) fn is_broken(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Moved | ErrorKind::Corrupt)
}

pub(crate) fn too_few(path: &TenantPath, copies: usize, minimum: usize) -> Error {
    unavailable(format!(
        "{:?} has {copies} of the {minimum} copies that a write needs; bring a node back, add one, \
         or lower the cluster's minimum",
        path.to_string()
    ))
}
