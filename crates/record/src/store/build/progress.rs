//! Which records a build has yet to reach.

use prost::Message;

use crate::error::{OrCorrupt, Result};
use crate::format::areas::StoreArea;
use crate::format::ids::{IndexId, TypeId};
use crate::kv;
use crate::kv::tuple::Packed;
use crate::kv::{KeyRange, Subspace};
use crate::schema::IndexState;
use crate::store::state::StoreState;

/// None is stored before the first step, and then every record is the builder's.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Progress {
    #[prost(message, repeated, tag = "1")]
    pub(super) unbuilt: Vec<UnbuiltRange>,
    #[prost(uint64, tag = "2")]
    pub(super) passed: u64,
    /// How many marks are stored.
    #[prost(uint64, tag = "3")]
    pub(super) refused: u64,
}

/// The records of one type after one packed primary key, up to and including another.
///
/// It ends at the last record that there was at the start, so a build ends however fast more come.
#[derive(Clone, PartialEq, Message)]
pub(super) struct UnbuiltRange {
    #[prost(uint32, tag = "1")]
    type_id: u32,
    #[prost(bytes = "vec", tag = "2")]
    pub(super) after: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub(super) last: Vec<u8>,
}

impl UnbuiltRange {
    pub(super) fn up_to(type_id: TypeId, last: Vec<u8>) -> Self {
        Self { type_id: type_id.0, after: Vec::new(), last }
    }

    pub(super) fn type_id(&self) -> TypeId {
        TypeId(self.type_id)
    }

    /// Returns its keys under `space`, which is that of its records or of their marks.
    pub(super) fn under(&self, space: &Subspace) -> KeyRange {
        KeyRange::from(..=space.pack(Packed(&self.last))).after(&space.pack(Packed(&self.after)))
    }
}

/// The prefix is the key of the progress, and marks lie under it.
pub(super) fn space(state: &StoreState, index: IndexId) -> Subspace {
    state.keys.area(StoreArea::Builds).child(index)
}

/// What an index notes beside its marks lies under a null, before them.
fn notes(state: &StoreState, index: IndexId) -> Subspace {
    space(state, index).child(None::<()>)
}

/// Returns the keys of all marks.
pub(super) fn marks(state: &StoreState, index: IndexId) -> KeyRange {
    space(state, index).range().intersect(notes(state, index).range().end()..)
}

/// Where an index says why its last upkeep has failed.
pub(crate) fn fault_key(state: &StoreState, index: IndexId) -> Vec<u8> {
    notes(state, index).pack(0)
}

/// Where a [unique](super::unique) index has the keys of the records that it has refused.
pub(super) fn claims(state: &StoreState, index: IndexId) -> Subspace {
    notes(state, index).child(1)
}

impl Progress {
    pub(super) fn decode_stored(stored: Option<kv::Bytes>) -> Result<Option<Self>> {
        stored
            .map(|stored| Self::decode(&*stored).or_corrupt("the progress of a build"))
            .transpose()
    }
}

/// Returns whether a writer is to index its change of one record.
pub(crate) fn writer_must_index(
    tx: &kv::Transaction,
    state: &StoreState,
    index: IndexId,
    type_id: TypeId,
    key: &[u8],
) -> Result<bool> {
    let index_state = state.index_state(index);
    if index_state != IndexState::WriteOnly {
        return Ok(index_state == IndexState::Readable);
    }
    let space = space(state, index);
    let mark = space.pack((type_id, Packed(key)));
    let mut stored = tx.snapshot().get_many(&[space.prefix(), &mark])?.into_iter();
    let is_unbuilt =
        |it: &UnbuiltRange| it.type_id() == type_id && &*it.after < key && key <= &*it.last;
    let is_passed = Progress::decode_stored(stored.next().flatten())?
        .is_some_and(|progress| !progress.unbuilt.iter().any(is_unbuilt));
    let is_ours = is_passed && stored.next().flatten().is_none();
    if !is_ours {
        tx.add_read_conflict(KeyRange::key(mark));
    }
    Ok(is_ours)
}

/// Returns whether the build has looked at every record. That never changes back, so it needs no conflict.
pub(super) fn has_passed_all(
    tx: &kv::Transaction,
    state: &StoreState,
    id: IndexId,
) -> Result<bool> {
    let stored = tx.snapshot().get(space(state, id).prefix())?;
    Ok(Progress::decode_stored(stored)?.is_some_and(|progress| progress.unbuilt.is_empty()))
}
