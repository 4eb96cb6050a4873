//! Counting the values of a field in some records.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use lodger_schema::{Column, Term};

use crate::error::{Error, Result};
use crate::kv::tuple::Unpacker;
use crate::limits;
use crate::record::wire::{Extractor, Fields, KeyFunctions, unpack_value};
use crate::schema::compiled::CompiledType;
use crate::typed::page::Facet;

/// What a value takes beside its own bytes.
const ENTRY_BYTES: usize = 64;

pub(super) struct Tally<'a> {
    field: &'a str,
    column: Column,
    extractor: Extractor,
    /// By packed value.
    counts: BTreeMap<Vec<u8>, u64>,
    bytes: usize,
}

impl<'a> Tally<'a> {
    pub(super) fn new(
        field: &'a str,
        record_type: &CompiledType,
        functions: &KeyFunctions,
    ) -> Result<Self> {
        let term = Term::resolve(&record_type.def().message, field).map_err(Error::invalid)?;
        if term.is_collated() {
            return Err(Error::invalid(format!("{term} only sorts, so it can't be a facet")));
        }
        let column = Column { term, descending: false };
        let extractor = Extractor::new(std::slice::from_ref(&column), functions);
        Ok(Self { field, column, extractor, counts: BTreeMap::new(), bytes: 0 })
    }

    /// A record counts once for each different element of a list, and not at all if the field is unset.
    pub(super) fn add(&mut self, record: &Fields<'_>) -> Result<()> {
        let mut values = BTreeSet::new();
        self.extractor.for_each(record, |row| {
            let mut value = Vec::new();
            let is_null = row.pack(.., &mut value)?;
            values.extend((!is_null).then_some(value));
            Ok(())
        })?;
        for value in values {
            *self.counts.entry(value).or_insert_with_key(|value| {
                self.bytes += value.len() + ENTRY_BYTES;
                0
            }) += 1;
        }
        limits::check_bytes("sum of a facet's values", self.bytes, limits::FACET_BYTES)
    }

    pub(super) fn finish(self) -> Result<Facet> {
        let unpack = |(value, count): (Vec<u8>, u64)| {
            Ok((unpack_value(&self.column.term.scalar, &mut Unpacker::new(&value))?, count))
        };
        let mut counts: Vec<_> = self.counts.into_iter().map(unpack).collect::<Result<_>>()?;
        counts.sort_by_key(|&(_, count)| Reverse(count));
        Ok(Facet { field: self.field.to_owned(), counts })
    }
}
