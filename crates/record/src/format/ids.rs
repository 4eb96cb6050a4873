//! The numbers that stored keys and values hold, each with a type of its own.
//!
//! All are packed as plain integers.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, SystemTime};

use crate::kv;
use crate::kv::tuple::{Pack, Unpack, Unpacker};

macro_rules! numbers {
    ($($(#[$doc:meta])* $visibility:vis struct $name:ident($raw:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name($visibility $raw);

        impl Pack for $name {
            fn pack_into(&self, out: &mut Vec<u8>) {
                self.0.pack_into(out);
            }
        }

        impl Unpack<'_> for $name {
            fn unpack_from(input: &mut Unpacker<'_>) -> kv::Result<Self> {
                input.read().map(Self)
            }
        }
    )*};
}

numbers! {
    /// The partition that a store lies in. A database gives none out twice.
    pub(crate) struct StoreId(u64);

    /// What one store calls a record type. Its types and indexes are numbered in one sequence.
    pub(crate) struct TypeId(u32);

    /// What one store calls an index. A rebuild takes a new one.
    pub(crate) struct IndexId(u32);

    /// Counts the databases that a store has lived in, from 1. Each counts commits in its own way.
    pub(crate) struct Incarnation(u32);

    /// Random, to tell an incarnation from another with its number, as after two restores of one backup.
    pub(crate) struct IncarnationId(u64);

    /// Microseconds since 1970.
    pub(crate) struct Timestamp(u64);

    /// In a cluster, the term of one home of a tenant. Its copies refuse work from earlier ones.
    pub struct Epoch(u64);

    /// What the key-value store has numbered a commit.
    pub struct CommitVersion(u64);
}

impl StoreId {
    /// Of a store that doesn't exist. Partition 0 is the database's own.
    pub(crate) const ABSENT: Self = Self(0);
}

impl Incarnation {
    /// Of the changes that were imported from an older system.
    pub(crate) const IMPORTED: Self = Self(0);
    pub(crate) const FIRST: Self = Self(1);

    pub(crate) fn next(self) -> Option<Self> {
        self.0.checked_add(1).map(Self)
    }
}

impl IncarnationId {
    /// Of a store that doesn't exist.
    pub(crate) const ABSENT: Self = Self(0);

    pub(crate) fn random() -> Self {
        Self(random())
    }
}

impl Timestamp {
    pub(crate) const NEVER: Self = Self(u64::MAX);

    /// A time before 1970 counts as its start.
    pub(crate) fn of(time: SystemTime) -> Self {
        let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self(since.as_micros().min(i64::MAX as u128) as u64)
    }

    pub(crate) fn to_system_time(self) -> Option<SystemTime> {
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_micros(self.0))
    }

    pub(crate) fn checked_sub(self, duration: Duration) -> Option<Self> {
        self.0.checked_sub(duration.as_micros().try_into().ok()?).map(Self)
    }

    pub(crate) fn saturating_add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_micros().try_into().unwrap_or(u64::MAX)))
    }
}

impl Epoch {
    /// Returns the one after it.
    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// Returns a number that isn't zero, and that no seed of the application's can make us repeat.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(()).max(1)
}
