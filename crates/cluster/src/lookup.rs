use lodger::kv::tuple::{pack, unpack};
use lodger::{Database, Error, ErrorKind, Result, kv};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Cluster, damaged};

/// A map from unique keys to IDs, such as from email addresses to users, for the whole cluster.
///
/// Keys are compared byte for byte.
#[derive(Clone, Debug)]
pub struct Lookup {
    cluster: Cluster,
    name: String,
}

impl Cluster {
    /// Returns the lookup keys with this name, such as `"email"`.
    pub fn lookup(&self, name: impl Into<String>) -> Lookup {
        Lookup { cluster: self.clone(), name: name.into() }
    }
}

impl Lookup {
    /// Returns the ID that has `key`.
    pub fn get(&self, key: &str) -> Result<Option<u64>> {
        let (part, key) = self.place(key);
        self.cluster.core().directory.read(part, |tx| holder(tx, &key))
    }

    /// Gives `key` to `id`, or fails with `UniqueViolation` if another has it. Repeating it is harmless.
    pub fn insert(&self, key: &str, id: u64) -> Result<()> {
        let (part, stored) = self.place(key);
        self.cluster.core().directory.write(part, |tx| match holder(tx, &stored)? {
            None => Ok(tx.set(&stored, pack(id))?),
            Some(holder) if holder == id => Ok(()),
            Some(holder) => {
                let message = format!("the {} {key:?} belongs to {holder} already", self.name);
                Err(Error::new(ErrorKind::UniqueViolation, message))
            }
        })
    }

    /// Frees `key` if `id` has it, and returns whether it had.
    pub fn remove(&self, key: &str, id: u64) -> Result<bool> {
        let (part, key) = self.place(key);
        self.cluster.core().directory.write(part, |tx| {
            let has_it = holder(tx, &key)? == Some(id);
            Ok(has_it.then(|| tx.clear(&key)).transpose()?.is_some())
        })
    }

    /// Keys lie in many partitions, so that on PostgreSQL their writers don't queue for one lock.
    fn place(&self, key: &str) -> (&Database, Vec<u8>) {
        let partition = [&b"lookup"[..], &[(xxh3_64(key.as_bytes()) >> 56) as u8]].concat();
        (
            self.cluster.core().directory.part_for((&self.name, key)),
            pack((partition, &self.name, key)),
        )
    }
}

fn holder(tx: &kv::Transaction, key: &[u8]) -> Result<Option<u64>> {
    tx.get(key)?.map(|stored| unpack(&stored).map_err(damaged)).transpose()
}
