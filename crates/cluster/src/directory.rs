//! What the cluster stores, and where. Keys are tuples, and values protobuf unless noted.
//!
//! The first database of the directory has:
//!
//! | Key | Value |
//! |---|---|
//! | `"cluster", "settings"` | its [`Settings`] |
//! | `"cluster", "node", name` | a [node](crate::Node) |
//! | `"ids", type` | the first ID that nobody has reserved, as a tuple |
//! | `"load", ...` | see [`load`](crate::load) |
//!
//! Each of its databases has, for the tenants and keys that hash to it:
//!
//! | Key | Value |
//! |---|---|
//! | `"tenants", "place", segment...` | an [`TenantEntry`] |
//! | `"tenants", "count", node` | counters: its homes, its live copies and its others |
//! | `"tenants", "epoch"` | the highest epoch of a deleted tenant, as an atomic integer |
//! | `"tenants", "job", segment...` and `"tenants", "survey"` | see [`jobs`](crate::jobs) |
//! | `"cluster", "alarms"` | an atomic integer that rises when cached routes may mislead readers |
//! | `"lookup" and a byte of the hash, index, key` | the ID, as a tuple |
//!
//! Every other database of the directory, and every node, has `"cluster", "member"`: the cluster's
//! id and the node's name, as a tuple.

use std::fmt;

use lodger::kv::tuple::{Pack, pack};
use lodger::kv::{self, Atomic, Counters, KeyRange, Subspace};
use lodger::{Database, Durability, Error, ErrorKind, Result, TenantPath, replica};
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Options, damaged};

pub(crate) struct Directory {
    pub(crate) parts: Vec<Database>,
    pub(crate) options: Options,
}

#[derive(Clone, Message)]
pub(crate) struct Settings {
    #[prost(fixed64, tag = "1")]
    pub(crate) id: u64,
    #[prost(uint32, tag = "2")]
    pub(crate) copies: u32,
    /// As it was when it was read. With 0 it is a majority.
    #[prost(uint32, tag = "3")]
    pub(crate) minimum: u32,
    #[prost(string, optional, tag = "4")]
    pub(crate) spread: Option<String>,
    /// The locations of the directory's other databases.
    #[prost(string, repeated, tag = "5")]
    pub(crate) parts: Vec<String>,
}

/// Where a tenant is. See [`settle`](crate::coordinator::takeover) for how that changes.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct TenantEntry {
    /// The highest that anybody has claimed.
    #[prost(uint64, tag = "1")]
    pub(crate) epoch: u64,
    /// The last in which the tenant has had a home, or 0 if it has had none.
    #[prost(uint64, tag = "2")]
    pub(crate) settled_in: u64,
    /// When `epoch` was claimed.
    #[prost(uint64, tag = "3")]
    pub(crate) claimed_at: u64,
    /// The nodes that have every acknowledged write, the home first.
    #[prost(string, repeated, tag = "4")]
    pub(crate) live: Vec<String>,
    #[prost(string, repeated, tag = "5")]
    pub(crate) failed: Vec<String>,
    #[prost(string, optional, tag = "6")]
    pub(crate) filling: Option<String>,
    /// Nodes that may have a replica which is no longer wanted.
    #[prost(string, repeated, tag = "7")]
    pub(crate) abandoned: Vec<String>,
    /// Whether somebody has chosen its home, so that rebalancing leaves it alone.
    #[prost(bool, tag = "8")]
    pub(crate) is_pinned: bool,
    #[prost(bool, tag = "9")]
    pub(crate) is_deleted: bool,
    /// Whether it is being moved into the cluster, to its one live node.
    #[prost(bool, tag = "10")]
    pub(crate) is_arriving: bool,
    /// How many copies it should have, of which a [majority](crate::coordinator::quorum) is counted.
    #[prost(uint32, tag = "11")]
    pub(crate) size: u32,
    /// Whether it has moved out of the cluster, so that its path must not be taken for free.
    #[prost(bool, tag = "12")]
    pub(crate) has_left: bool,
    /// Any replica from before this belongs to an earlier tenant with the same path.
    #[prost(uint64, tag = "13")]
    pub(crate) first_epoch: u64,
    /// Whether it has been removed for a restore that has yet to finish.
    #[prost(bool, tag = "14")]
    pub(crate) is_being_replaced: bool,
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

pub(crate) fn cluster_key(name: impl Pack) -> Vec<u8> {
    pack(("cluster", name))
}

pub(crate) fn tenants(area: &str) -> Subspace {
    Subspace::new(("tenants", area))
}

pub(crate) fn read<M: Message + Default>(tx: &kv::Transaction, key: &[u8]) -> Result<Option<M>> {
    tx.get(key)?.map(|stored| M::decode(&*stored).map_err(damaged)).transpose()
}

pub(crate) fn integer(tx: &kv::Transaction, key: &[u8]) -> Result<u64> {
    let stored = tx.get(key)?.map(|stored| (*stored).try_into().map_err(damaged)).transpose()?;
    Ok(stored.map_or(0, u64::from_le_bytes))
}

pub(crate) fn not_found(path: &TenantPath) -> Error {
    Error::new(
        ErrorKind::NotFound,
        format!("there is no store {:?} in the cluster", path.to_string()),
    )
}

pub(crate) fn already_exists(path: &TenantPath) -> Error {
    let message = format!("the store {:?} already exists in the cluster", path.to_string());
    Error::new(ErrorKind::AlreadyExists, message)
}

/// Makes every process forget its routes.
pub(crate) fn raise_alarm(tx: &mut kv::Transaction) -> Result<()> {
    Ok(tx.atomic(cluster_key("alarms"), Atomic::Add(1))?)
}

/// Returns up to `limit` rows of an area that is keyed by tenant.
pub(crate) fn list<M: Message + Default>(
    reader: kv::Reader<'_>,
    area: &Subspace,
    range: KeyRange,
    limit: usize,
) -> Result<Vec<(TenantPath, M)>> {
    let decode = |(key, value): (kv::Bytes, kv::Bytes)| {
        let segments: Vec<String> = area.unpack(&key).map_err(damaged)?;
        Ok((TenantPath::new(segments), M::decode(&*value).map_err(damaged)?))
    };
    reader.range(range.intersect(area)).limit(limit).rows()?.into_iter().map(decode).collect()
}

impl Settings {
    pub(crate) fn load(tx: &kv::Transaction) -> Result<Self> {
        let missing = || Error::new(ErrorKind::NotFound, "the database is no cluster's directory");
        read(tx, &cluster_key("settings"))?.ok_or_else(missing)
    }

    pub(crate) fn save(&self, tx: &mut kv::Transaction) -> Result<()> {
        Ok(tx.set(cluster_key("settings"), self.encode_to_vec())?)
    }
}

impl Directory {
    pub(crate) fn first_part(&self) -> &Database {
        &self.parts[0]
    }

    pub(crate) fn part_for(&self, name: impl Pack) -> &Database {
        &self.parts[self.part_number(name)]
    }

    pub(crate) fn part_number(&self, name: impl Pack) -> usize {
        match self.parts.len() {
            1 => 0,
            count => (xxh3_64(&pack(name)) % count as u64) as usize,
        }
    }

    pub(crate) fn read<T>(
        &self,
        part: &Database,
        work: impl FnOnce(&kv::Transaction) -> Result<T>,
    ) -> Result<T> {
        self.options.step(None, || replica::keys_of(part).try_read(work))
    }

    pub(crate) fn write<T>(
        &self,
        part: &Database,
        mut work: impl FnMut(&mut kv::Transaction) -> Result<T>,
    ) -> Result<T> {
        self.options.step(None, || {
            replica::keys_of(part).try_transact(|tx| {
                tx.set_durability(Durability::Synced);
                work(tx)
            })
        })
    }

    pub(crate) fn entry(&self, path: &TenantPath) -> Result<Option<TenantEntry>> {
        let key = tenants("place").pack(path.segments());
        self.read(self.part_for(path.segments()), |tx| TenantEntry::load(tx, &key))
    }

    /// Changes a tenant's entry, which is `None` if it has none, and keeps the nodes' counts.
    pub(crate) fn change<T>(
        &self,
        path: &TenantPath,
        mut change: impl FnMut(&mut kv::Transaction, &mut Option<TenantEntry>) -> Result<T>,
    ) -> Result<T> {
        let key = tenants("place").pack(path.segments());
        self.write(self.part_for(path.segments()), |tx| {
            let old = TenantEntry::load(tx, &key)?;
            let mut new = old.clone();
            let value = change(tx, &mut new)?;
            if new != old {
                for (entry, sign) in [(&old, -1), (&new, 1)] {
                    entry.iter().try_for_each(|entry| entry.count(tx, sign))?;
                }
                match new {
                    Some(entry) => tx.set(&key, entry.encode_to_vec())?,
                    None => tx.clear(&key)?,
                }
            }
            Ok(value)
        })
    }

    /// Changes an entry if it is still in `epoch`, and returns what it has become.
    pub(crate) fn change_in(
        &self,
        path: &TenantPath,
        epoch: u64,
        mut change: impl FnMut(&mut kv::Transaction, &mut TenantEntry) -> Result<()>,
    ) -> Result<Option<TenantEntry>> {
        self.change(path, |tx, entry| {
            let entry = entry.as_mut().filter(|entry| entry.epoch == epoch);
            entry.map(|entry| change(tx, entry).map(|()| entry.clone())).transpose()
        })
    }
}

impl TenantEntry {
    /// Returns all that is kept of a tenant that has moved out.
    pub(crate) fn left_in(epoch: u64) -> Self {
        Self { epoch, has_left: true, ..Self::default() }
    }

    fn load(tx: &kv::Transaction, key: &[u8]) -> Result<Option<Self>> {
        let mut entry: Option<Self> = read(tx, key)?;
        // Format 1 stored no size. The first change of the entry fixes it.
        if let Some(entry) = entry.as_mut().filter(|entry| entry.size == 0) {
            entry.size = (entry.live.len() + entry.failed.len()) as u32;
        }
        Ok(entry)
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.epoch == self.settled_in
    }

    pub(crate) fn exists(&self) -> bool {
        self.settled_in > 0 && !self.is_deleted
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
        Location { home: self.home().to_owned(), copies: copies.collect(), epoch: self.settled_in }
    }

    fn count(&self, tx: &mut kv::Transaction, sign: i128) -> Result<()> {
        let copies = if self.exists() { self.location().copies } else { Vec::new() };
        for TenantCopy { node, status } in copies {
            let mut deltas = Counters::one(if status == CopyStatus::Live { 1 } else { 2 }, sign);
            deltas.add(0, sign * i128::from(node == self.home()))?;
            tx.atomic(tenants("count").pack(&node), Atomic::AddCounters(deltas))?;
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
