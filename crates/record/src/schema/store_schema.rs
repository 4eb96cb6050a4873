//! What a store makes of its schema: a number for each type and index, and the state of each index.
//!
//! Keys hold the numbers, so renaming changes no key. A number is never given out twice, so what a
//! dropped index leaves behind can be swept later.
//!
//! Two things outlive the schema that declared them. An index whose options have changed stays as the
//! *predecessor* of the new one, and answers until that is built. A removed type keeps its records,
//! hidden, so that a revert can bring them back.

use std::collections::BTreeMap;

use lodger_schema::Definition;

use super::IndexState;
use super::binding::{ABSENT, Binding, IndexOptions, count, spelled_out};
use super::comparison::{Comparison, Likeness, Purpose};
use crate::format::ids::{IndexId, Timestamp, TypeId};
use crate::record::wire::function;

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
    #[prost(message, repeated, tag = "7")]
    predecessors: Vec<Predecessor>,
    #[prost(message, repeated, tag = "8")]
    pub(crate) removed: Vec<RemovedType>,
    /// The [versions](function::versions) of the built-in functions that its keys were made with.
    #[prost(btree_map = "string, string", tag = "9")]
    pub(crate) function_versions: BTreeMap<String, String>,
    /// Whether the store is a device's copy of a server's. Its edits then go into the outbox, and its
    /// unique indexes can hold duplicates.
    #[prost(bool, tag = "10")]
    pub(crate) is_device: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Predecessor {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(uint32, tag = "2")]
    successor: u32,
    #[prost(message, required, tag = "3")]
    options: IndexOptions,
}

/// A type whose records are hidden.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct RemovedType {
    #[prost(uint32, tag = "1")]
    pub(crate) id: u32,
    /// The hash of the last schema that the store had it in.
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) schema: Vec<u8>,
    /// Its place among the types of that.
    #[prost(uint32, tag = "3")]
    pub(crate) place: u32,
    #[prost(uint64, tag = "4")]
    pub(crate) time: u64,
}

impl StoreSchema {
    pub(crate) fn new(definition: &Definition) -> Self {
        Self {
            hash: definition.hash().to_vec(),
            next_id: count(definition),
            function_versions: function::versions(definition),
            ..Self::default()
        }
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
        Self { ids, next_id, building, ..Self::new(definition) }
    }

    /// Binds the store's own schema to the indexes that it declares, built or not.
    pub(crate) fn binding(&self) -> Binding {
        Binding { ids: self.ids.clone(), stand_ins: Vec::new(), is_device: self.is_device }
    }

    /// Binds it to those that answer.
    pub(crate) fn answering(&self) -> Binding {
        self.with_predecessors(self.binding())
    }

    /// Binds an older schema to whatever can answer for it.
    pub(crate) fn answering_for(&self, comparison: &Comparison<'_>) -> Binding {
        let (mut ids, index_ids) = self.type_ids(comparison);
        let mut stand_ins = Vec::new();
        let equal = comparison.servers(Likeness::Contents, Purpose::Reading);
        let similar = comparison.servers(Likeness::Answers, Purpose::Reading);
        for (equal, similar) in equal.into_iter().zip(similar) {
            ids.push(equal.or(similar).map_or(ABSENT, |place| index_ids[place]));
            if let (None, Some(place)) = (equal, similar) {
                let options = comparison.held_index(place).map(IndexOptions::of);
                stand_ins.extend(options.map(|options| (index_ids[place], options)));
            }
        }
        self.with_predecessors(Binding { ids, stand_ins, is_device: self.is_device })
    }

    fn with_predecessors(&self, mut binding: Binding) -> Binding {
        for Predecessor { id, successor, options } in &self.predecessors {
            binding
                .ids
                .iter_mut()
                .filter(|bound| *bound == successor)
                .for_each(|bound| *bound = *id);
            binding.stand_ins.push((*id, options.clone()));
        }
        binding
    }

    pub(crate) fn has_predecessors(&self) -> bool {
        !self.predecessors.is_empty()
    }

    pub(crate) fn predecessor_of(&self, index: IndexId) -> Option<IndexId> {
        self.predecessors.iter().find(|it| it.successor == index.0).map(|it| IndexId(it.id))
    }

    pub(crate) fn successor_of(&self, index: IndexId) -> Option<IndexId> {
        self.predecessors.iter().find(|it| it.id == index.0).map(|it| IndexId(it.successor))
    }

    pub(crate) fn drop_predecessor(&mut self, predecessor: IndexId) {
        self.predecessors.retain(|it| it.id != predecessor.0);
    }

    pub(crate) fn is_hidden(&self, TypeId(id): TypeId) -> bool {
        self.removed.iter().any(|removed| removed.id == id)
    }

    /// Returns when the first of the hidden types was removed.
    pub(crate) fn first_removal(&self) -> Option<Timestamp> {
        self.removed.iter().map(|removed| Timestamp(removed.time)).min()
    }

    pub(crate) fn building(&self) -> impl Iterator<Item = IndexId> {
        self.building.iter().copied().map(IndexId)
    }

    pub(crate) fn unreadable(&self) -> impl Iterator<Item = IndexId> {
        self.building().chain(self.disabled.iter().copied().map(IndexId))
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
        id < self.next_id
            && !self.ids.is_empty()
            && !self.ids.contains(&id)
            && self.successor_of(IndexId(id)).is_none()
            && !self.is_hidden(TypeId(id))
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
        self.predecessors.iter_mut().for_each(|it| it.successor = replace(&it.successor));
        self.set_index_state(index, IndexState::Absent);
        self.set_index_state(renewed, state);
        renewed
    }

    /// Returns what the store would have with the wanted schema. New indexes are write-only, and the
    /// types that it lacks are retired.
    pub(crate) fn changed(&self, comparison: &Comparison<'_>) -> Self {
        let (mut ids, held_ids) = self.type_ids(comparison);
        let types = ids.len();
        let servers = comparison.servers(Likeness::Contents, Purpose::Keeping);
        ids.extend(servers.iter().map(|server| server.map_or(ABSENT, |place| held_ids[place])));

        // Keep what goes on.
        let mut changed = Self { hash: comparison.wanted.hash().to_vec(), ..self.clone() };
        changed.building.retain(|id| ids.contains(id));
        changed.disabled.retain(|id| ids.contains(id));
        changed.predecessors.retain(|it| {
            let place = ids[types..].iter().position(|&id| id == it.successor);
            place.is_some_and(|place| it.options.shared || comparison.has_one_member(place))
        });
        changed.removed.retain(|it| !ids.contains(&it.id));

        // Number what is new.
        let forerunners = comparison.servers(Likeness::Answers, Purpose::Keeping);
        for (place, id) in ids.iter_mut().enumerate().filter(|(_, id)| **id == ABSENT) {
            *id = changed.next_id;
            changed.next_id += 1;
            let Some(place) = place.checked_sub(types) else { continue };
            changed.building.push(*id);
            let forerunner = forerunners[place].filter(|&held| !servers.contains(&Some(held)));
            let predecessor =
                forerunner.and_then(|held| self.as_predecessor(comparison, held, held_ids[held]));
            changed.predecessors.extend(predecessor.map(|it| Predecessor { successor: *id, ..it }));
        }
        Self { ids, ..changed }
    }

    /// Returns what answers for a held index, if anything does.
    fn as_predecessor(
        &self,
        comparison: &Comparison<'_>,
        place: usize,
        id: u32,
    ) -> Option<Predecessor> {
        if self.index_state(IndexId(id)) != IndexState::Readable {
            return self.predecessors.iter().find(|it| it.successor == id).cloned();
        }
        let options = IndexOptions::of(comparison.held_index(place)?);
        Some(Predecessor { id, successor: ABSENT, options })
    }

    /// Returns the id of each wanted type, or else [`ABSENT`]; and those of the held indexes.
    fn type_ids(&self, comparison: &Comparison<'_>) -> (Vec<u32>, Vec<u32>) {
        let mut held_ids = spelled_out(&self.ids, comparison.held);
        let index_ids = held_ids.split_off(comparison.held.records().len());
        let held_id = |place: &Option<usize>| place.map_or(ABSENT, |place| held_ids[place]);
        let mut ids = Vec::from_iter(comparison.counterparts.iter().map(held_id));
        comparison.revived.iter().for_each(|&(place, id)| ids[place] = id);
        (ids, index_ids)
    }
}
