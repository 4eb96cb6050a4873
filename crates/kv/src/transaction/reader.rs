//! A transaction's reads, with or without the conflicts that they would cause.

use std::cell::RefCell;

use super::buffer::Lookup;
use super::footprint::Footprint;
use super::{Scan, Transaction};
use crate::conflict::Span;
use crate::{Bytes, KeyRange, Result, limits};

/// The reads of a [`Transaction`], either ordinary or [snapshot](Transaction::snapshot) reads.
///
/// Both kinds see the transaction's own writes.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    pub(super) tx: &'a Transaction,
    /// Where reads are noted, if they can conflict.
    pub(super) reads: Option<&'a RefCell<Footprint>>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(tx: &'a Transaction, reads: Option<&'a RefCell<Footprint>>) -> Self {
        Self { tx, reads }
    }

    /// Returns the value of `key`.
    pub fn get(self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        let key = key.as_ref();
        let lookup = self.lookup(key)?;
        if let Lookup::Known(value) = lookup {
            return Ok(value);
        }
        let stored = self.tx.lease.with(|snapshot| snapshot.get(key))?;
        self.tx.count_read(1, key.len() + stored.as_ref().map_or(0, |value| value.len()));
        lookup.over(key, stored)
    }

    /// Returns the value of each key, in one request to the engine.
    pub fn get_many<K: AsRef<[u8]>>(self, keys: &[K]) -> Result<Vec<Option<Bytes>>> {
        let keys = keys.iter().map(K::as_ref);
        if self.reads.is_none() && self.tx.buffer.is_empty() {
            keys.clone().try_for_each(limits::check_key)?;
            return self.fetch(&Vec::from_iter(keys));
        }
        let lookups: Vec<(&[u8], Lookup<'_>)> =
            keys.map(|key| Ok((key, self.lookup(key)?))).collect::<Result<_>>()?;
        let wanted: Vec<&[u8]> = lookups
            .iter()
            .filter(|(_, lookup)| matches!(lookup, Lookup::Stored(_)))
            .map(|(key, _)| *key)
            .collect();
        let mut stored = self.fetch(&wanted)?.into_iter();
        let values = lookups.into_iter().map(|(key, lookup)| match lookup {
            Lookup::Known(value) => Ok(value),
            Lookup::Stored(_) => lookup.over(key, stored.next().flatten()),
        });
        values.collect()
    }

    /// See [`Transaction::prefetch`].
    pub fn prefetch<K: AsRef<[u8]>>(self, keys: impl IntoIterator<Item = K>) {
        self.tx.prefetch(keys);
    }

    /// Returns the rows of `range` in key order.
    pub fn range(self, range: impl Into<KeyRange>) -> Scan<'a> {
        Scan::new(self, range.into())
    }

    fn fetch(self, keys: &[&[u8]]) -> Result<Vec<Option<Bytes>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let stored = self.tx.lease.with(|snapshot| snapshot.get_many(keys))?;
        let found = stored.iter().flatten().map(|value| value.len());
        self.tx.count_read(keys.len(), keys.iter().map(|key| key.len()).chain(found).sum());
        Ok(stored)
    }

    /// Asks the buffer about `key`, and notes the read if the answer depends on what is stored.
    fn lookup(self, key: &[u8]) -> Result<Lookup<'a>> {
        limits::check_key(key)?;
        let lookup = self.tx.buffer.lookup(key);
        if let (Lookup::Stored(_), Some(reads)) = (&lookup, self.reads) {
            reads.borrow_mut().add(Span::key(key.into()));
        }
        Ok(lookup)
    }
}
