//! Which of a store's types and indexes each part of a schema stands for.

use lodger_schema::{Definition, Index};

/// The id of a program's type or index that the store doesn't have.
pub(crate) const ABSENT: u32 = u32::MAX;

/// The default is that of a new store.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Binding {
    /// Of the types and then the indexes, each in name order. If it is empty, they count from 0.
    pub(super) ids: Vec<u32>,
    /// The indexes, by id, that are stored with other options than the schema gives them.
    pub(super) stand_ins: Vec<(u32, IndexOptions)>,
    pub(super) is_device: bool,
}

/// What it takes to keep and read an index, beside its kind, key, group and conditions. It can do
/// without the covered fields, since the records have them too.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub(super) struct IndexOptions {
    #[prost(bool, tag = "1")]
    dense: bool,
    #[prost(bool, tag = "2")]
    pub(super) shared: bool,
    #[prost(string, tag = "3")]
    analyzer: String,
    #[prost(bool, tag = "4")]
    stop_words: bool,
}

impl Binding {
    /// Has one type of `definition`, and nothing else.
    pub(crate) fn of_one_type(definition: &Definition, place: usize, id: u32) -> Self {
        let ids = (0..count(definition) as usize).map(|at| if at == place { id } else { ABSENT });
        Self { ids: ids.collect(), ..Self::default() }
    }

    /// Returns `declared` as the store has it under `id`.
    pub(super) fn as_stored(&self, id: u32, declared: &Index) -> Index {
        let declared = Index { holds_duplicates: self.is_device, ..declared.clone() };
        let Some((_, options)) = self.stand_ins.iter().find(|(stand_in, _)| *stand_in == id) else {
            return declared;
        };
        let IndexOptions { dense, shared, analyzer, stop_words } = options.clone();
        Index { dense, shared, analyzer, stop_words, covering: Vec::new(), ..declared }
    }
}

impl IndexOptions {
    pub(super) fn of(index: &Index) -> Self {
        let Index { dense, shared, stop_words, .. } = *index;
        Self { dense, shared, analyzer: index.analyzer.clone(), stop_words }
    }
}

pub(super) fn spelled_out(ids: &[u32], definition: &Definition) -> Vec<u32> {
    if ids.is_empty() { (0..count(definition)).collect() } else { ids.to_vec() }
}

/// Returns how many ids a schema takes.
pub(super) fn count(definition: &Definition) -> u32 {
    (definition.records().len() + definition.index_names().len()) as u32
}
