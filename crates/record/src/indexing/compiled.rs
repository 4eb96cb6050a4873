use std::sync::Arc;

use lodger_schema::{Index, Kind, Path, Value, is_custom};

use super::kinds::aggregate::{Ever, Totals};
use super::kinds::rank::{Rank, Scores};
use super::kinds::text::{Text, TextModel};
use super::kinds::value::Ordered;
use super::{Extensions, IndexKind};
use crate::error::{Error, Result};
use crate::record::predicate::Predicate;
use crate::record::wire::{self, Extractor, Fields, Projection};

/// An index of one record type, compiled.
pub(crate) struct CompiledIndex {
    pub(crate) id: u32,
    pub(crate) def: Index,
    /// The group and the key; of a text index, only the group.
    pub(crate) columns: Extractor,
    /// Which records are in the index.
    pub(crate) condition: Predicate,
    pub(crate) covering: Projection,
    /// The record's own fields that anything above starts from.
    inputs: Vec<u32>,
    /// An unregistered kind or analyzer fails when it is used, so the rest can still be read.
    kind: Result<Arc<dyn IndexKind>>,
    text: Option<Result<TextModel>>,
    functions: Result<()>,
}

impl CompiledIndex {
    pub(crate) fn compile(id: u32, def: &Index, extensions: &Extensions) -> Result<Self> {
        let kind: Result<Arc<dyn IndexKind>> = match def.kind {
            _ if let Some(name) = &def.custom_kind => extensions.kinds.get(name),
            Kind::Rank => Ok(Arc::new(Rank)),
            Kind::Text => Ok(Arc::new(Text)),
            Kind::Count | Kind::Sum => Ok(Arc::new(Totals)),
            Kind::Min | Kind::Max => Ok(Arc::new(Scores)),
            Kind::MinEver | Kind::MaxEver => Ok(Arc::new(Ever)),
            _ => Ok(Arc::new(Ordered)),
        };
        let terms = def
            .columns
            .iter()
            .map(|column| &column.term)
            .chain(def.conditions.iter().map(|test| &test.term));
        let names = terms.clone().filter_map(|term| term.function.as_deref());
        let functions = names
            .filter(|name| is_custom(name))
            .try_for_each(|name| extensions.functions.get(name).map(drop));
        let paths = terms.flat_map(|term| &term.paths).chain(&def.covering);
        let mut inputs: Vec<u32> =
            paths.filter_map(|path| Some(path.steps().first()?.number)).collect();
        inputs.sort_unstable();
        inputs.dedup();
        let is_text = def.kind == Kind::Text;
        Ok(Self {
            id,
            columns: Extractor::new(
                if is_text { def.group() } else { &def.columns },
                &extensions.functions,
            ),
            condition: Predicate::of_conditions(&def.conditions, &extensions.functions)?,
            covering: def.covering.iter().map(Path::steps).collect(),
            inputs,
            kind,
            text: is_text.then(|| TextModel::compile(def, extensions)),
            functions,
            def: def.clone(),
        })
    }

    pub(crate) fn kind(&self) -> Result<&dyn IndexKind> {
        self.kind.as_deref().map_err(Error::clone)
    }

    /// Fails unless this program has all that it takes to keep the index.
    pub(crate) fn check_registered(&self) -> Result<()> {
        let text = self.text.iter().try_for_each(|_| self.text().map(drop));
        self.kind().and(text).and(self.functions.clone()).map_err(|error| error.within(self))
    }

    /// Only the kind knows, so a store can't be copied without it.
    pub(crate) fn keeps_history(&self) -> Result<bool> {
        Ok(self.kind()?.keeps_history())
    }

    pub(crate) fn text(&self) -> Result<&TextModel> {
        self.text.as_ref().ok_or_else(|| self.wrong_kind("TEXT"))?.as_ref().map_err(Error::clone)
    }

    pub(crate) fn wrong_kind(&self, wanted: &str) -> Error {
        Error::invalid(format!(
            "{:?} is a {} index, but this takes a {wanted} index",
            self.def.name,
            self.def.kind_name()
        ))
    }

    pub(crate) fn includes(&self, record: &Fields<'_>) -> Result<bool> {
        self.condition.holds(record, None)
    }

    /// Whether the two versions of a record are the same as far as the index can see.
    pub(crate) fn sees_no_change(&self, old: &Fields<'_>, new: &Fields<'_>) -> bool {
        self.inputs.iter().all(|&number| old.get(number) == new.get(number))
    }

    /// Packs a group that a caller gave.
    pub(crate) fn pack_group(&self, values: Vec<Value>) -> Result<Vec<u8>> {
        let packed = wire::pack_columns("group", self.def.group(), values).and_then(|packed| {
            crate::limits::check_bytes("group", packed.len(), crate::limits::INDEX_KEY_BYTES)
                .map(|()| packed)
        });
        packed.map_err(|error| error.within(self))
    }
}

impl std::fmt::Display for CompiledIndex {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "index {:?}", self.def.name)
    }
}
