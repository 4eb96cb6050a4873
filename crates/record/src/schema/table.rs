//! Whatever a query can read in key order: the records themselves, or an index's entries.

use std::sync::Arc;

use lodger_schema::{Column, Kind, Path, RecordType, Scalar, Term};

use crate::error::{OrCorrupt, Result};
use crate::format::layout::StoreKeys;
use crate::indexing::CompiledIndex;
use crate::indexing::kinds::rank;
use crate::kv::Subspace;
use crate::kv::tuple::Unpacker;
use crate::record::predicate::{Predicate, ValueSet};
use crate::record::wire::{Datum, Projection};

pub(crate) struct Table {
    /// The id of the record type or index.
    pub(crate) id: u32,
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

impl Table {
    pub(crate) fn all(
        type_id: u32,
        record: &RecordType,
        indexes: &[Arc<CompiledIndex>],
    ) -> Vec<Self> {
        let is_ordered = |index: &&Arc<CompiledIndex>| {
            index.def.custom_kind.is_none()
                && matches!(index.def.kind, Kind::Value | Kind::Unique | Kind::Rank)
                && !index.condition.is_false()
        };
        let indexes =
            indexes.iter().filter(is_ordered).map(|index| Self::new(index.id, Some(index), record));
        std::iter::once(Self::new(type_id, None, record)).chain(indexes).collect()
    }

    fn new(id: u32, index: Option<&Arc<CompiledIndex>>, record: &RecordType) -> Self {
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
        if let Some(index) = index.filter(|index| index.def.kind == Kind::Rank) {
            let nullable = index.def.key().iter().filter(|column| column.term.is_nullable());
            requires.extend(nullable.map(|column| (column.term.clone(), ValueSet::not_null())));
        }
        Self { id, index: index.cloned(), own_columns: own.len(), columns, requires, covers }
    }

    pub(crate) fn name(&self) -> Option<&str> {
        self.index.as_ref().map(|index| &*index.def.name)
    }

    pub(crate) fn is(&self, kind: Kind) -> bool {
        self.index.as_ref().is_some_and(|index| index.def.kind == kind)
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.index.as_ref().is_some_and(|index| index.def.shared)
    }

    /// How many columns follow each other in a key, and so can bound a range.
    pub(crate) fn seekable_columns(&self) -> usize {
        if self.is(Kind::Unique) || self.is_shared() {
            self.own_columns
        } else {
            self.columns.len()
        }
    }

    pub(crate) fn space(&self, keys: &StoreKeys) -> Subspace {
        let space = keys.numbered(self.id);
        if self.is(Kind::Rank) { space.child(rank::ENTRIES) } else { space }
    }

    /// Returns the length of the index's own columns at the front of `key`, and whether any is null.
    pub(crate) fn measure(&self, key: &[u8]) -> Result<(usize, bool)> {
        let (mut input, mut has_null) = (Unpacker::new(key), false);
        for _ in 0..self.own_columns {
            has_null |= Datum::unpack(&mut input, |datum| datum == Datum::Null)?;
        }
        Ok((key.len() - input.rest().len(), has_null))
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
        let (mut parts, mut input) =
            (key.iter().filter(|part| !part.is_empty()), Unpacker::new(&[]));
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
