//! Whatever a query can read in key order: the records themselves, or an index's entries.

use std::sync::Arc;

use lodger_schema::{Column, Path, RecordType, Scalar, Term};

use crate::error::{OrCorrupt, Result};
use crate::format::ids::TypeId;
use crate::format::layout::StoreKeys;
use crate::indexing::CompiledIndex;
use crate::indexing::kinds::TableLayout;
use crate::kv::Subspace;
use crate::kv::tuple::Unpacker;
use crate::record::predicate::{Predicate, ValueSet};
use crate::record::wire::{Datum, Projection};

pub(crate) struct Table {
    type_id: TypeId,
    layout: TableLayout,
    /// `None` for the records.
    pub(crate) index: Option<Arc<CompiledIndex>>,
    /// The index's own columns, then the primary key.
    pub(crate) columns: Vec<Column>,
    pub(crate) own_columns: usize,
    /// What a record must meet to be here, apart from having an element in each list.
    pub(crate) requires: Vec<(Term, ValueSet)>,
    /// The fields that an entry is enough to tell.
    pub(crate) covers: Projection,
}

pub(crate) struct OwnColumns {
    /// In bytes.
    pub(crate) len: usize,
    pub(crate) has_null: bool,
}

impl Table {
    pub(crate) fn all(
        type_id: TypeId,
        record: &RecordType,
        indexes: &[Arc<CompiledIndex>],
    ) -> Vec<Self> {
        let index_table = |index: &Arc<CompiledIndex>| {
            let layout = index.table_layout().filter(|_| !index.condition.is_false())?;
            Some(Self::new(type_id, Some(index), layout, record))
        };
        let records = Self::new(type_id, None, TableLayout::default(), record);
        std::iter::once(records).chain(indexes.iter().filter_map(index_table)).collect()
    }

    fn new(
        type_id: TypeId,
        index: Option<&Arc<CompiledIndex>>,
        layout: TableLayout,
        record: &RecordType,
    ) -> Self {
        let own = index.map_or(&[][..], |index| &index.def.columns);
        let columns = [own, &record.primary_key].concat();
        let mut requires = Vec::new();
        let mut covers = index.map(|index| index.covering.clone()).unwrap_or_default();
        columns.iter().filter_map(restorable).for_each(|path| covers.add(path.steps()));
        for condition in index.iter().flat_map(|index| index.condition.conjuncts()) {
            if let Predicate::In(operand, set) = condition {
                requires.push((operand.term.clone(), set.clone()));
            }
        }
        if let Some(index) = index.filter(|_| layout.omits_nulls) {
            let nullable = index.def.key().iter().filter(|column| column.term.is_nullable());
            requires.extend(nullable.map(|column| (column.term.clone(), ValueSet::not_null())));
        }
        Self {
            type_id,
            layout,
            index: index.cloned(),
            own_columns: own.len(),
            columns,
            requires,
            covers,
        }
    }

    pub(crate) fn name(&self) -> Option<&str> {
        self.index.as_ref().map(|index| &*index.def.name)
    }

    /// Returns what the store calls the record type or index.
    pub(crate) fn number(&self) -> u32 {
        self.index.as_ref().map_or(self.type_id.0, |index| index.id.0)
    }

    pub(crate) fn is_unique(&self) -> bool {
        self.layout.is_unique
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.index.as_ref().is_some_and(|index| index.def.shared)
    }

    /// How many columns follow each other in a key, and so can bound a range.
    pub(crate) fn seekable_columns(&self) -> usize {
        if self.is_unique() || self.is_shared() { self.own_columns } else { self.columns.len() }
    }

    pub(crate) fn space(&self, keys: &StoreKeys) -> Subspace {
        match &self.index {
            Some(index) => keys.index(index.id).child(self.layout.area.as_slice()),
            None => keys.records(self.type_id),
        }
    }

    /// Looks at the index's own columns at the front of `key`.
    pub(crate) fn measure(&self, key: &[u8]) -> Result<OwnColumns> {
        let mut input = Unpacker::new(key);
        let mut has_null = false;
        for _ in 0..self.own_columns {
            has_null |= Datum::unpack(&mut input, |datum| datum == Datum::Null)?;
        }
        Ok(OwnColumns { len: key.len() - input.rest().len(), has_null })
    }

    /// Says how to make records from entries, with at least the fields in `wanted`, or else all.
    pub(crate) fn recipe(&self, wanted: Option<&Projection>) -> Recipe<'_> {
        let covering = self.index.as_ref().map(|index| &index.covering);
        let mut is_exact = wanted.zip(covering).is_some_and(|(ours, theirs)| ours.includes(theirs));
        let field = |column| {
            let path = restorable(column)?;
            let Some(wanted) = wanted else { return Some(path) };
            let is_whole = wanted.keeps_whole(path.steps().first()?.number)?;
            is_exact &= is_whole;
            Some(path)
        };
        let fields = self.columns.iter().map(field).collect();
        Recipe { columns: &self.columns, fields, is_exact }
    }
}

pub(crate) struct Recipe<'t> {
    columns: &'t [Column],
    /// The field that each column is written to, if any.
    fields: Vec<Option<&'t Path>>,
    /// Whether the records get no field that isn't wanted.
    pub(crate) is_exact: bool,
}

impl Recipe<'_> {
    /// Appends the fields that an entry tells. Its key comes in parts that hold whole columns.
    pub(crate) fn restore(
        &self,
        key: &[&[u8]],
        covered: &[u8],
        record: &mut Vec<u8>,
    ) -> Result<()> {
        record.extend_from_slice(covered);
        let mut parts = key.iter().filter(|part| !part.is_empty());
        let mut input = Unpacker::new(&[]);
        for (column, field) in self.columns.iter().zip(&self.fields) {
            if input.rest().is_empty() {
                input = Unpacker::new(parts.next().or_corrupt("an index")?);
            }
            match field {
                Some(path) => Datum::unpack(&mut input, |datum| {
                    datum.write(path, &column.term.scalar, record);
                })?,
                None => drop(input.skip(1).or_corrupt("an index")?),
            }
        }
        Ok(())
    }
}

/// Returns the field that a column gives back exactly. A key has lost the sign of a zero, the order
/// of a list, and which of several optional messages on a path was the unset one.
fn restorable(column: &Column) -> Option<&Path> {
    column.term.as_path().filter(|path| {
        !path.fans_out()
            && !matches!(column.term.scalar, Scalar::Float | Scalar::Double)
            && path.steps().iter().filter(|step| step.optional).count() <= 1
    })
}
