//! What recent commits wrote, for as long as an older snapshot could still commit.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use crate::conflict::{KeySet, Span};
use crate::engine::Snapshot;
use crate::{Error, Result};

/// Past this, the oldest commits are forgotten and the transactions that need them run again.
pub(super) const MAX_WEIGHT: usize = 256 << 20;

#[derive(Default)]
pub(super) struct History {
    /// Oldest first.
    commits: VecDeque<Commit>,
    weight: usize,
    /// The newest version that is no longer here.
    forgotten: u64,
}

struct Commit {
    version: u64,
    written: KeySet,
    weight: usize,
    /// The last snapshot that lacks this commit.
    missed_by: Weak<dyn Snapshot>,
}

impl History {
    /// Fails if a commit after `read_version` wrote any of `reads`.
    pub(super) fn check(&self, read_version: u64, reads: &KeySet) -> Result<()> {
        if reads.is_empty() {
            return Ok(());
        }
        if read_version < self.forgotten {
            return Err(Error::history_forgotten());
        }
        let mut newer = self.between(read_version, u64::MAX);
        newer
            .find_map(|written| written.common_key(reads))
            .map_or(Ok(()), |key| Err(Error::written_since(key)))
    }

    /// Whether a commit after `after`, up to `last`, wrote into `span` or has been forgotten.
    pub(super) fn may_have_written(&self, after: u64, last: u64, span: &Span) -> bool {
        after < self.forgotten || self.between(after, last).any(|written| written.meets(span))
    }

    /// Whether the commits after `after` are at most `most`, and none of them writes into `span`.
    pub(super) fn has_spared(&self, span: &Span, after: u64, most: usize) -> bool {
        let mut newer = self.between(after, u64::MAX).enumerate();
        after >= self.forgotten
            && newer.all(|(place, written)| place < most && !written.meets(span))
    }

    /// Returns what the commits after `after`, up to `last`, wrote, newest first.
    pub(super) fn between(&self, after: u64, last: u64) -> impl Iterator<Item = &KeySet> {
        let newer = self.commits.iter().rev().take_while(move |commit| commit.version > after);
        newer.skip_while(move |commit| commit.version > last).map(|commit| &commit.written)
    }

    pub(super) fn record<S: Snapshot + 'static>(
        &mut self,
        version: u64,
        written: KeySet,
        missed_by: &Arc<S>,
    ) {
        let weight = size_of::<Commit>() + size_of::<S>() + written.weight();
        let missed_by = Arc::<S>::downgrade(missed_by);
        self.weight += weight;
        self.commits.push_back(Commit { version, written, weight, missed_by });
    }

    /// Whether a snapshot that lacks the commit with this version is still open.
    pub(super) fn is_missed(&mut self, version: u64) -> bool {
        self.trim();
        self.forgotten < version
    }

    /// Forgets commits that every live snapshot holds. Going oldest first, each needs to ask only
    /// about one snapshot: any older one would have stopped us earlier.
    pub(super) fn trim(&mut self) {
        while let Some(oldest) = self
            .commits
            .pop_front_if(|oldest| oldest.missed_by.strong_count() == 0 || self.weight > MAX_WEIGHT)
        {
            self.weight -= oldest.weight;
            self.forgotten = oldest.version;
        }
    }
}
