//! A change of one record as an index sees it: the entries that go, come and stay.

use std::cmp::Ordering;
use std::fmt;

use lodger_schema::Value;

use super::{CompiledIndex, IndexContext, IndexKind, Update};
use crate::error::Result;
use crate::indexing::kinds::EntryShape;
use crate::kv::tuple::Packed;
use crate::record::numbered::NumberedType;
use crate::record::wire::{self, Fields};
use crate::{kv, limits};

/// A save or delete of one record, as one index sees it.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub(crate) context: IndexContext<'a>,
    pub(crate) record_type: &'a NumberedType,
    pub(crate) index: &'a CompiledIndex,
    pub(crate) key: &'a [u8],
    pub(crate) old: Option<&'a Fields<'a>>,
    pub(crate) new: Option<&'a Fields<'a>>,
}

/// The group and key that a record gives an index. A list gives one for each distinct element.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    columns: Vec<u8>,
    group_len: usize,
    group_has_null: bool,
    key_has_null: bool,
}

/// How a change divides a record's entries. Each list is in key order.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Entries {
    /// Those that only the old record has.
    pub removed: Vec<Entry>,
    /// Those that only the new record has.
    pub added: Vec<Entry>,
    /// Those that both have.
    pub kept: Vec<Entry>,
}

impl<'a> Change<'a> {
    /// Returns the index's name in the schema.
    pub fn index_name(&self) -> &'a str {
        &self.index.def.name
    }

    /// Returns the record's primary key, to put in a key and give to
    /// [`View::load`](crate::index::View::load).
    pub fn primary_key(&self) -> Packed<'a> {
        Packed(self.key)
    }

    /// Returns the record's entries before and after. One that fails the index's `where` has none.
    pub fn entries(&self) -> Result<Entries> {
        Ok(Entries::between(self.index.entries(self.old)?, self.index.entries(self.new)?))
    }

    /// Returns the values of an entry's group and key.
    pub fn values(&self, entry: &Entry) -> Result<Vec<Value>> {
        wire::unpack_values(&self.index.def.columns, &entry.columns)
    }

    /// Adds to `update` what the index's own kind makes of the change.
    pub(crate) fn prepare(&self, update: &mut Update<'a>) -> Result<()> {
        if self.old.zip(self.new).is_some_and(|(old, new)| self.index.sees_no_change(old, new)) {
            return Ok(());
        }
        let prepared = self.index.kind().and_then(|kind| self.prepare_as(kind, update));
        prepared.map_err(|error| {
            error.within(format_args!("{}, {}", self.record_type.describe(self.key), self.index))
        })
    }

    pub(crate) fn prepare_as(
        &self,
        kind: &(impl IndexKind + ?Sized),
        update: &mut Update<'a>,
    ) -> Result<()> {
        update.space = self.context.keys.index(self.index.id);
        kind.prepare(self, update)
    }
}

impl Entries {
    /// Both lists are in key order.
    pub(crate) fn between(old: Vec<Entry>, new: Vec<Entry>) -> Self {
        if old.is_empty() {
            return Self { added: new, ..Self::default() };
        }
        let mut old = old.into_iter().peekable();
        let mut new = new.into_iter().peekable();
        let mut entries = Self::default();
        while let (Some(before), Some(after)) = (old.peek(), new.peek()) {
            match before.cmp(after) {
                Ordering::Less => entries.removed.extend(old.next()),
                Ordering::Greater => entries.added.extend(new.next()),
                Ordering::Equal => entries.kept.extend(old.next().and(new.next())),
            }
        }
        entries.removed.extend(old);
        entries.added.extend(new);
        entries
    }
}

impl CompiledIndex {
    /// Returns a record's entries in key order.
    pub(crate) fn entries(&self, record: Option<&Fields<'_>>) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let Some(record) = record else { return Ok(entries) };
        if !self.includes(record)? {
            return Ok(entries);
        }
        let mut total = 0;
        self.columns.for_each(record, |row| {
            let mut columns = Vec::with_capacity(32);
            let group_has_null = row.pack(..self.def.group_len, &mut columns)?;
            let group_len = columns.len();
            let key_has_null = row.pack(self.def.group_len.., &mut columns)?;
            if key_has_null && self.def.duty.is_some() {
                return Ok(());
            }
            total += columns.len();
            limits::check_bytes("key", columns.len(), limits::INDEX_KEY_BYTES)?;
            limits::check_bytes("record's list of keys", total, kv::limits::TRANSACTION_BYTES)?;
            entries.push(Entry { columns, group_len, group_has_null, key_has_null });
            Ok(())
        })?;
        entries.sort_unstable();
        // The sum of a list takes every element, equal or not.
        let counts_repeats = self.shape == EntryShape::Repeated
            && self.def.key().iter().any(|column| column.term.fans_out());
        if !counts_repeats {
            entries.dedup();
        }
        Ok(entries)
    }
}

impl Entry {
    /// Returns the group and then the key, packed so that they sort as the index declares.
    pub fn columns(&self) -> Packed<'_> {
        Packed(&self.columns)
    }

    /// Returns the packed group.
    pub fn group(&self) -> Packed<'_> {
        Packed(&self.columns[..self.group_len])
    }

    /// Returns the packed key.
    pub fn key(&self) -> Packed<'_> {
        Packed(&self.columns[self.group_len..])
    }

    /// Returns whether any column of the key is null.
    pub fn is_null(&self) -> bool {
        self.key_has_null
    }

    /// Returns whether a unique index allows it only once.
    pub(crate) fn can_collide(&self) -> bool {
        !self.key_has_null && !self.group_has_null
    }
}

impl fmt::Debug for Change<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Change")
            .field(&self.index_name())
            .field(&self.record_type.describe(self.key))
            .finish()
    }
}
