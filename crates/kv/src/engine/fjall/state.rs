//! The engine's own row, which every batch writes.
//!
//! It says which versions have been [issued](super::versions), and chains each batch to the one
//! before, so that [recovery](super::recovery) can tell what a journal lacks.

use std::hash::{BuildHasher, RandomState};

use crate::{Bytes, tuple};

/// `0xFF, "version"`: the greatest key that a database holds.
pub(super) const KEY: &[u8] = b"\xff\x02version\x00";

/// The salt of a state that has none.
pub(super) const NO_SALT: u64 = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct State {
    /// The version of the batch's last commit.
    pub(super) last: u64,
    /// The last version that may be issued without a sync.
    pub(super) reserved: u64,
    /// The `last` of the batch before.
    pub(super) before: u64,
    /// The `last` of the latest batch that was on disk when this one was written.
    pub(super) synced: u64,
    /// Random, the same in all batches, and never shown to a user.
    pub(super) salt: u64,
}

impl State {
    pub(super) fn new_salt() -> u64 {
        RandomState::new().hash_one(()) | 1
    }

    pub(super) fn encode(self) -> Bytes {
        let unsynced = self.before - self.synced;
        tuple::pack((self.last, self.reserved, self.before, unsynced, self.salt)).into()
    }

    pub(super) fn decode(value: &[u8]) -> Option<Self> {
        let Ok((last, reserved, before, unsynced, salt)) = tuple::unpack(value) else {
            return Self::decode_format_1(value);
        };
        Some(Self { last, reserved, before, synced: u64::checked_sub(before, unsynced)?, salt })
    }

    /// Format 1 doesn't say what had been synced. We assume that everything had, so that in case of
    /// doubt a bad entry counts as damage, and nothing behind it is cut.
    fn decode_format_1(value: &[u8]) -> Option<Self> {
        let (last, reserved, before) = tuple::unpack(value).ok()?;
        Some(Self { last, reserved, before, synced: before, salt: NO_SALT })
    }
}
