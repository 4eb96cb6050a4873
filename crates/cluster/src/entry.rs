//! A tenant's entry in the [directory](crate::directory): its copies, and its epoch.

use std::fmt;

use lodger::Result;
use lodger::kv::{self, Atomic, Counters};
use lodger::unstable::Epoch;
use prost::Message;

use crate::clock::Moment;
use crate::damaged;

/// Where a tenant is. A [takeover](crate::coordinator::takeover) changes that.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct TenantEntry {
    /// The highest that anybody has claimed.
    pub(crate) epoch: Epoch,
    /// The last in which the tenant has had a home, or 0 if it has had none.
    pub(crate) settled_in: Epoch,
    /// When `epoch` was claimed.
    pub(crate) claimed_at: Moment,
    /// The nodes that have every acknowledged write, the home first.
    pub(crate) live: Vec<String>,
    pub(crate) failed: Vec<String>,
    pub(crate) filling: Option<String>,
    /// Nodes that may have a replica which is no longer wanted.
    pub(crate) abandoned: Vec<String>,
    /// Whether somebody has chosen its home, so that rebalancing leaves it alone.
    pub(crate) is_pinned: bool,
    pub(crate) is_deleted: bool,
    /// Whether it is being moved into the cluster, to its one live node.
    pub(crate) is_arriving: bool,
    /// How many copies it should have, of which a [majority](crate::coordinator::quorum) is counted.
    pub(crate) size: u32,
    /// Whether it has moved out of the cluster, so that its path must not be taken for free.
    pub(crate) has_left: bool,
    /// Any replica from before this belongs to an earlier tenant with the same path.
    pub(crate) first_epoch: Epoch,
    /// Whether it has been removed for a restore that has yet to finish.
    pub(crate) is_being_replaced: bool,
}

#[derive(Message)]
struct StoredEntry {
    #[prost(uint64, tag = "1")]
    epoch: u64,
    #[prost(uint64, tag = "2")]
    settled_in: u64,
    #[prost(uint64, tag = "3")]
    claimed_at: u64,
    #[prost(string, repeated, tag = "4")]
    live: Vec<String>,
    #[prost(string, repeated, tag = "5")]
    failed: Vec<String>,
    #[prost(string, optional, tag = "6")]
    filling: Option<String>,
    #[prost(string, repeated, tag = "7")]
    abandoned: Vec<String>,
    #[prost(bool, tag = "8")]
    is_pinned: bool,
    #[prost(bool, tag = "9")]
    is_deleted: bool,
    #[prost(bool, tag = "10")]
    is_arriving: bool,
    #[prost(uint32, tag = "11")]
    size: u32,
    #[prost(bool, tag = "12")]
    has_left: bool,
    #[prost(uint64, tag = "13")]
    first_epoch: u64,
    #[prost(bool, tag = "14")]
    is_being_replaced: bool,
}

/// Where a tenant's copies are.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The node that takes its writes.
    pub home: String,
    /// All its copies, the home's first.
    pub copies: Vec<TenantCopy>,
    /// It rises with each change of home, and each copy that is added.
    pub epoch: u64,
}

/// One copy of a tenant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TenantCopy {
    /// The name of its node.
    pub node: String,
    /// Whether it can be relied on.
    pub status: CopyStatus,
}

/// Whether a copy can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CopyStatus {
    /// It has every write that has returned.
    Live,
    /// A job is making it.
    Copying,
    /// It has missed writes, and a job will replace it.
    Error,
}

impl TenantEntry {
    /// Returns all that is kept of a tenant that has moved out.
    pub(crate) fn left_in(epoch: Epoch) -> Self {
        Self { epoch, has_left: true, ..Self::default() }
    }

    pub(crate) fn decode(stored: &[u8]) -> Result<Self> {
        let stored = StoredEntry::decode(stored).map_err(damaged)?;
        // Format 1 stored no size. The first change of the entry fixes it.
        let size = if stored.size == 0 {
            (stored.live.len() + stored.failed.len()) as u32
        } else {
            stored.size
        };
        Ok(Self {
            epoch: Epoch(stored.epoch),
            settled_in: Epoch(stored.settled_in),
            claimed_at: Moment(stored.claimed_at),
            live: stored.live,
            failed: stored.failed,
            filling: stored.filling,
            abandoned: stored.abandoned,
            is_pinned: stored.is_pinned,
            is_deleted: stored.is_deleted,
            is_arriving: stored.is_arriving,
            size,
            has_left: stored.has_left,
            first_epoch: Epoch(stored.first_epoch),
            is_being_replaced: stored.is_being_replaced,
        })
    }

    pub(crate) fn encode(self) -> Vec<u8> {
        StoredEntry {
            epoch: self.epoch.0,
            settled_in: self.settled_in.0,
            claimed_at: self.claimed_at.0,
            live: self.live,
            failed: self.failed,
            filling: self.filling,
            abandoned: self.abandoned,
            is_pinned: self.is_pinned,
            is_deleted: self.is_deleted,
            is_arriving: self.is_arriving,
            size: self.size,
            has_left: self.has_left,
            first_epoch: self.first_epoch.0,
            is_being_replaced: self.is_being_replaced,
        }
        .encode_to_vec()
    }

    pub(crate) fn has_had_home(&self) -> bool {
        self.settled_in != Epoch::default()
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.epoch == self.settled_in
    }

    pub(crate) fn exists(&self) -> bool {
        self.has_had_home() && !self.is_deleted
    }

    pub(crate) fn home(&self) -> &str {
        self.live.first().map_or("", String::as_str)
    }

    /// Takes a node out of every list.
    pub(crate) fn forget(&mut self, node: &str) {
        for list in [&mut self.live, &mut self.failed, &mut self.abandoned] {
            list.retain(|it| it != node);
        }
        self.filling.take_if(|it| it == node);
    }

    pub(crate) fn fail(&mut self, node: &str) {
        self.forget(node);
        self.failed.push(node.to_owned());
    }

    /// Fails those of the nodes that have a live copy other than the home.
    pub(crate) fn fail_copies(&mut self, nodes: &[&str]) {
        for node in nodes {
            if self.live.iter().skip(1).any(|live| live == node) {
                self.fail(node);
            }
        }
    }

    pub(crate) fn abandon(&mut self, node: &str) {
        self.forget(node);
        self.abandoned.push(node.to_owned());
    }

    pub(crate) fn location(&self) -> Location {
        let lists = [
            (&self.live[..], CopyStatus::Live),
            (self.filling.as_slice(), CopyStatus::Copying),
            (&self.failed, CopyStatus::Error),
        ];
        let copies = lists.iter().flat_map(|&(nodes, status)| {
            nodes.iter().map(move |node| TenantCopy { node: node.clone(), status })
        });
        Location {
            home: self.home().to_owned(),
            copies: copies.collect(),
            epoch: self.settled_in.0,
        }
    }

    /// Adds its copies to the nodes' `counts`, or with a `sign` of -1 takes them out.
    pub(crate) fn count(
        &self,
        tx: &mut kv::Transaction,
        counts: &kv::Subspace,
        sign: i128,
    ) -> Result<()> {
        let copies = if self.exists() { self.location().copies } else { Vec::new() };
        for TenantCopy { node, status } in copies {
            let mut deltas = Counters::one(if status == CopyStatus::Live { 1 } else { 2 }, sign);
            deltas.add(0, sign * i128::from(node == self.home()))?;
            tx.atomic(counts.pack(&node), Atomic::AddCounters(deltas))?;
        }
        Ok(())
    }
}

impl fmt::Display for CopyStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Live => "live",
            Self::Copying => "copying",
            Self::Error => "error",
        })
    }
}
