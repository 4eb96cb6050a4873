//! A transaction's writes, reduced to their net effect.
//!
//! Range clears come first and mutations of single keys after them, whatever the order of the
//! calls: a range clear drops the mutations that it covers. An atomic operation stays unresolved
//! only while the value under it is unknown, so never inside a cleared range.

use std::collections::{BTreeMap, btree_map};
use std::ops::Bound;

use crate::engine::{Mutation, StampAt};
use crate::{Atomic, Bytes, Error, KeyRange, Result, atomic};

#[derive(Default)]
pub(super) struct Buffer {
    /// The start and end of each cleared range. They neither overlap nor touch.
    cleared: BTreeMap<Bytes, Bytes>,
    mutations: BTreeMap<Bytes, Mutation>,
}

/// What the buffer says about a key.
pub(super) enum Lookup<'a> {
    /// It has this value, whatever is stored.
    Known(Option<Bytes>),
    /// It has the stored value, changed by these operations.
    Stored(&'a [Atomic]),
}

impl<'a> From<&'a Mutation> for Lookup<'a> {
    fn from(mutation: &'a Mutation) -> Self {
        match mutation {
            Mutation::Set(value, _) => Self::Known(Some(value.clone())),
            Mutation::Clear => Self::Known(None),
            Mutation::Atomic(operations) => Self::Stored(operations),
        }
    }
}

impl Lookup<'_> {
    pub(super) fn over(self, key: &[u8], stored: Option<Bytes>) -> Result<Option<Bytes>> {
        match self {
            Self::Known(value) => Ok(value),
            Self::Stored(operations) => atomic::apply_all(key, stored, operations),
        }
    }
}

impl Buffer {
    pub(super) fn is_empty(&self) -> bool {
        self.cleared.is_empty() && self.mutations.is_empty()
    }

    pub(super) fn has_cleared_ranges(&self) -> bool {
        !self.cleared.is_empty()
    }

    pub(super) fn cleared(&self) -> impl Iterator<Item = KeyRange> {
        self.cleared.iter().map(|(start, end)| KeyRange { start: start.clone(), end: end.clone() })
    }

    pub(super) fn lookup(&self, key: &[u8]) -> Lookup<'_> {
        match self.mutations.get(key) {
            Some(mutation) => mutation.into(),
            None if self.cleared_around(key).is_some() => Lookup::Known(None),
            None => Lookup::Stored(&[]),
        }
    }

    /// Returns the cleared range that holds `key`.
    pub(super) fn cleared_around(&self, key: &[u8]) -> Option<KeyRange> {
        let (start, end) =
            self.cleared.range::<[u8], _>((Bound::Unbounded, Bound::Included(key))).next_back()?;
        (key < &**end).then(|| KeyRange { start: start.clone(), end: end.clone() })
    }

    pub(super) fn mutations_in(&self, range: &KeyRange) -> btree_map::Range<'_, Bytes, Mutation> {
        self.mutations.range::<Bytes, _>(&range.start..(&range.end).max(&range.start))
    }

    pub(super) fn set(&mut self, key: &[u8], value: &[u8], stamp: Option<StampAt>) {
        self.mutations.insert(key.into(), Mutation::Set(value.into(), stamp));
    }

    pub(super) fn clear(&mut self, key: &[u8]) {
        // A key with a pending stamp was never stored, so there is nothing to remove at commit.
        if let Some(Mutation::Set(_, Some(StampAt::Key(_)))) =
            self.mutations.insert(key.into(), Mutation::Clear)
        {
            self.mutations.remove(key);
        }
    }

    pub(super) fn clear_range(&mut self, range: KeyRange) {
        let KeyRange { mut start, mut end } = range;
        self.mutations.extract_if(start.clone()..end.clone(), |_, _| true).for_each(drop);
        if let Some((earlier, _)) =
            self.cleared.range::<Bytes, _>(..=&start).next_back().filter(|(_, end)| **end >= start)
        {
            start = earlier.clone();
        }
        for (_, absorbed_end) in self.cleared.extract_if(start.clone()..=end.clone(), |_, _| true) {
            end = end.max(absorbed_end);
        }
        self.cleared.insert(start, end);
    }

    pub(super) fn atomic(&mut self, key: &[u8], operation: Atomic) -> Result<()> {
        let known = match self.mutations.get_mut(key) {
            Some(Mutation::Atomic(operations)) => {
                let merged = operations.last().and_then(|last| last.then(&operation));
                operations.truncate(operations.len() - usize::from(merged.is_some()));
                operations.push(merged.unwrap_or(operation));
                return Ok(());
            }
            Some(Mutation::Set(_, Some(_))) => {
                return Err(Error::invalid(
                    "an atomic operation can't follow a versionstamped write of the same key",
                ));
            }
            _ => self.lookup(key),
        };
        let mutation = match known {
            Lookup::Known(value) => atomic::apply_all(key, value, &[operation])?
                .map_or(Mutation::Clear, |value| Mutation::Set(value, None)),
            Lookup::Stored(_) => Mutation::Atomic(vec![operation]),
        };
        self.mutations.insert(key.into(), mutation);
        Ok(())
    }

    pub(super) fn into_parts(self) -> (Vec<KeyRange>, Vec<(Bytes, Mutation)>) {
        let cleared = self.cleared.into_iter().map(|(start, end)| KeyRange { start, end });
        (cleared.collect(), self.mutations.into_iter().collect())
    }
}
