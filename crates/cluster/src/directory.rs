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
//! | `"tenants", "place", segment...` | a [`TenantEntry`] |
//! | `"tenants", "count", node` | counters: its homes, its live copies and its others |
//! | `"tenants", "epoch"` | the highest epoch of a deleted tenant, as an atomic integer |
//! | `"tenants", "job", segment...` and `"tenants", "survey"` | see [`jobs`](crate::jobs) |
//! | `"cluster", "alarms"` | an atomic integer that rises when cached routes may mislead readers |
//! | `"lookup" and a byte of the hash, index, key` | the ID, as a tuple |
//!
//! Every other database of the directory, and every node, has `"cluster", "member"`: the cluster's
//! id and the node's name, as a tuple.

use lodger::kv::tuple::{Pack, pack};
use lodger::kv::{self, Atomic, KeyRange, Subspace};
use lodger::unstable::{self, Epoch};
use lodger::{Database, Durability, Error, ErrorKind, Result, TenantPath};
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use crate::entry::TenantEntry;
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
pub(crate) fn list<M>(
    reader: kv::Reader<'_>,
    area: &Subspace,
    range: KeyRange,
    limit: usize,
    decode_value: fn(&[u8]) -> Result<M>,
) -> Result<Vec<(TenantPath, M)>> {
    let decode = |(key, value): (kv::Bytes, kv::Bytes)| {
        let segments: Vec<String> = area.unpack(&key).map_err(damaged)?;
        Ok((TenantPath::new(segments), decode_value(&value)?))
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
        self.options.step(None, || unstable::keys_of(part).try_read(work))
    }

    pub(crate) fn write<T>(
        &self,
        part: &Database,
        mut work: impl FnMut(&mut kv::Transaction) -> Result<T>,
    ) -> Result<T> {
        self.options.step(None, || {
            unstable::keys_of(part).try_transact(|tx| {
                tx.set_durability(Durability::Synced);
                work(tx)
            })
        })
    }

    pub(crate) fn entry(&self, path: &TenantPath) -> Result<Option<TenantEntry>> {
        let key = tenants("place").pack(path.segments());
        self.read(self.part_for(path.segments()), |tx| load_entry(tx, &key))
    }

    /// Changes a tenant's entry, which is `None` if it has none, and keeps the nodes' counts.
    pub(crate) fn change<T>(
        &self,
        path: &TenantPath,
        mut change: impl FnMut(&mut kv::Transaction, &mut Option<TenantEntry>) -> Result<T>,
    ) -> Result<T> {
        let key = tenants("place").pack(path.segments());
        self.write(self.part_for(path.segments()), |tx| {
            let old = load_entry(tx, &key)?;
            let mut new = old.clone();
            let value = change(tx, &mut new)?;
            if new != old {
                for (entry, sign) in [(&old, -1), (&new, 1)] {
                    entry.iter().try_for_each(|entry| entry.count(tx, &tenants("count"), sign))?;
                }
                match new {
                    Some(entry) => tx.set(&key, entry.encode())?,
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
        epoch: Epoch,
        mut change: impl FnMut(&mut kv::Transaction, &mut TenantEntry) -> Result<()>,
    ) -> Result<Option<TenantEntry>> {
        self.change(path, |tx, entry| {
            let entry = entry.as_mut().filter(|entry| entry.epoch == epoch);
            entry.map(|entry| change(tx, entry).map(|()| entry.clone())).transpose()
        })
    }
}

fn load_entry(tx: &kv::Transaction, key: &[u8]) -> Result<Option<TenantEntry>> {
    tx.get(key)?.map(|stored| TenantEntry::decode(&stored)).transpose()
}
