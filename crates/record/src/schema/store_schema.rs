//! What a store makes of its schema: a number for each type and index, and the state of each index.
//!
//! Keys hold the numbers, so renaming changes no key. A number is never given out twice, so what a
//! dropped index leaves behind can be swept later.

use std::borrow::Cow;

use lodger_schema::{Definition, Index};

use super::IndexState;
use crate::format::ids::IndexId;

/// The id of a program's type or index that the store doesn't have.
pub(crate) const ABSENT: u32 = u32::MAX;

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct StoreSchema {
    /// The hash of the schema in the catalog.
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) hash: Vec<u8>,
    /// Of the types and then the indexes, each in name order. If it is empty, they count from 0.
    #[prost(uint32, repeated, tag = "2")]
    ids: Vec<u32>,
    #[prost(uint32, tag = "3")]
    pub(crate) next_id: u32,
    /// The indexes that are write-only.
    #[prost(uint32, repeated, tag = "4")]
    building: Vec<u32>,
    #[prost(uint32, repeated, tag = "5")]
    disabled: Vec<u32>,
    /// The hash of a newer schema, whose fields records may still hold.
    #[prost(bytes = "vec", optional, tag = "6")]
    pub(crate) reverted_from: Option<Vec<u8>>,
}

pub(crate) fn spelled_out<'a>(ids: &'a [u32], definition: &Definition) -> Cow<'a, [u32]> {
    if ids.is_empty() { (0..count(definition)).collect() } else { ids.into() }
}

fn count(definition: &Definition) -> u32 {
    (definition.records().len() + definition.index_names().len()) as u32
}

impl StoreSchema {
    pub(crate) fn new(definition: &Definition) -> Self {
        Self { hash: definition.hash().to_vec(), next_id: count(definition), ..Self::default() }
    }

    /// Returns one whose indexes are all yet to be built. Types with no id get a new one, and
    /// new ids begin at `next_id`.
    pub(crate) fn unbuilt(
        definition: &Definition,
        type_ids: &[Option<u32>],
        mut next_id: u32,
    ) -> Self {
        let mut new_id = || {
            next_id += 1;
            next_id - 1
        };
        let mut ids = Vec::from_iter(type_ids.iter().map(|id| id.unwrap_or_else(&mut new_id)));
        let building = Vec::from_iter(definition.index_names().iter().map(|_| new_id()));
        ids.extend(&building);
        Self { hash: definition.hash().to_vec(), ids, next_id, building, ..Self::default() }
    }

    /// Returns the number of each type and index, for [compiling](super::catalog::Catalog::compile).
    pub(crate) fn ids(&self) -> &[u32] {
        &self.ids
    }

    pub(crate) fn building(&self) -> impl Iterator<Item = IndexId> {
        self.building.iter().copied().map(IndexId)
    }

    pub(crate) fn unreadable(&self) -> impl Iterator<Item = IndexId> {
        self.building().chain(self.disabled.iter().copied().map(IndexId))
    }

    /// With the ids that it began with, a store has dropped nothing.
    pub(crate) fn may_have_dropped_any(&self) -> bool {
        !self.ids.is_empty()
    }

    pub(crate) fn index_state(&self, IndexId(index): IndexId) -> IndexState {
        match index {
            _ if index >= self.next_id => IndexState::Absent,
            _ if self.building.contains(&index) => IndexState::WriteOnly,
            _ if self.disabled.contains(&index) => IndexState::Disabled,
            _ => IndexState::Readable,
        }
    }

    pub(crate) fn set_index_state(&mut self, IndexId(index): IndexId, state: IndexState) {
        for (list, meaning) in [
            (&mut self.building, IndexState::WriteOnly),
            (&mut self.disabled, IndexState::Disabled),
        ] {
            list.retain(|listed| *listed != index);
            list.extend((state == meaning).then_some(index));
        }
    }

    /// Whether the id was that of a type or index that has been dropped.
    pub(crate) fn is_retired(&self, id: u32) -> bool {
        id < self.next_id && !self.ids.is_empty() && !self.ids.contains(&id)
    }

    /// Gives an index a new id, under which it is empty, and returns that. `held` is the store's schema.
    pub(crate) fn renew(
        &mut self,
        held: &Definition,
        index: IndexId,
        state: IndexState,
    ) -> IndexId {
        let renewed = IndexId(self.next_id);
        self.next_id += 1;
        let replace = |&id: &u32| if id == index.0 { renewed.0 } else { id };
        self.ids = spelled_out(&self.ids, held).iter().map(replace).collect();
        self.set_index_state(index, IndexState::Absent);
        self.set_index_state(renewed, state);
        renewed
    }

    /// Returns what that the store would have with `wanted` in place of `held`. New indexes are
    /// write-only. `counterparts` has the place in `held` of each type of `wanted`.
    pub(crate) fn changed(
        &self,
        held: &Definition,
        wanted: &Definition,
        counterparts: &[Option<usize>],
    ) -> Self {
        let mut ids = self.matching(held, wanted, counterparts, true);
        let kept = |list: &[u32]| list.iter().copied().filter(|id| ids.contains(id)).collect();
        let (mut building, disabled): (Vec<u32>, _) = (kept(&self.building), kept(&self.disabled));
        let mut next_id = self.next_id;
        for (place, id) in ids.iter_mut().enumerate().filter(|(_, id)| **id == ABSENT) {
            building.extend((place >= counterparts.len()).then_some(next_id));
            *id = next_id;
            next_id += 1;
        }
        let reverted_from = self.reverted_from.clone();
        Self { hash: wanted.hash().to_vec(), ids, next_id, building, disabled, reverted_from }
    }

    /// Returns the store's id for each type and index of `wanted`, or else [`ABSENT`].
    ///
    /// To be `taken_over`, an index must have no entries of other types, and no other taker.
    pub(crate) fn matching(
        &self,
        held: &Definition,
        wanted: &Definition,
        counterparts: &[Option<usize>],
        taken_over: bool,
    ) -> Vec<u32> {
        let held_ids = spelled_out(&self.ids, held);
        let (type_ids, index_ids) = held_ids.split_at(held.records().len());
        let serves = |candidate: &str, name: &str| {
            let theirs = members(held, candidate);
            // A type that is new has no records, so it can join a shared index as that is.
            let ours = members(wanted, name)
                .into_iter()
                .filter_map(|(place, index)| Some((counterparts[place]?, index)));
            let ours = Vec::from_iter(ours);
            let is_held = |(place, index): &(usize, &Index)| {
                theirs.iter().any(|(at, like)| at == place && like.stores_like(index))
            };
            !ours.is_empty()
                && ours.iter().all(is_held)
                && !(taken_over && theirs.len() > ours.len())
        };
        let mut indexes = vec![ABSENT; wanted.index_names().len()];
        // Of several that are alike, each gets the one with its own name first.
        for needs_same_name in [true, false] {
            for (place, name) in wanted.index_names().iter().enumerate() {
                let is_free =
                    |id: &u32| indexes[place] == ABSENT && !(taken_over && indexes.contains(id));
                let found = held.index_names().iter().zip(index_ids).find(|(candidate, id)| {
                    (*candidate == name) == needs_same_name
                        && is_free(id)
                        && serves(candidate, name)
                });
                indexes[place] = found.map_or(indexes[place], |(_, id)| *id);
            }
        }
        counterparts
            .iter()
            .map(|place| place.map_or(ABSENT, |place| type_ids[place]))
            .chain(indexes)
            .collect()
    }
}

/// Returns the place of each type that has the index, and how that declares it.
fn members<'d>(definition: &'d Definition, name: &str) -> Vec<(usize, &'d Index)> {
    let records = definition.records().iter().enumerate();
    records
        .filter_map(|(place, record)| {
            Some((place, record.indexes.iter().find(|index| index.name == name)?))
        })
        .collect()
}
