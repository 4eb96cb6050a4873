//! Reading an index of one of the application's own kinds.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use crate::error::Result;
use crate::kv;
use crate::kv::tuple::{Pack, Packed};
use crate::kv::{Bytes, KeyRange, Subspace};
use crate::record::expr::IndexRef;
use crate::schema::compiled::CompiledType;
use crate::store::{Reader, Scratch};
use crate::typed::page::Budget;
use crate::typed::{AnyRecord, Row};

/// An index of a [kind](crate::index::IndexKind) that the application registered.
#[derive(Clone, Debug)]
#[must_use]
pub struct CustomIndex<R = AnyRecord>(IndexRef, PhantomData<fn() -> R>);

/// The keys that a custom index holds in one store. They are the tuples that its kind wrote.
pub struct View<'r, R = AnyRecord> {
    reader: &'r Reader<'r>,
    /// Where the index lies, if the reader's snapshot is from before its build.
    scratch: Option<Box<Scratch>>,
    record_type: &'r CompiledType,
    space: Subspace,
    rows: PhantomData<fn() -> R>,
}

impl CustomIndex {
    /// Names a custom index.
    pub fn named(name: impl Into<Cow<'static, str>>) -> Self {
        Self(IndexRef::named(name), PhantomData)
    }
}

impl<R> CustomIndex<R> {
    pub(crate) const fn declared(name: &'static str) -> Self {
        Self(IndexRef::declared(name), PhantomData)
    }
}

impl Reader<'_> {
    /// Returns the contents of a custom index.
    pub fn view<R: Row>(&self, index: CustomIndex<R>) -> Result<View<'_, R>> {
        let name = &index.0.name;
        let (record_type, index) = self.find_index::<R>(name)?;
        if index.def.custom_kind.is_none() {
            return Err(index.wrong_kind("custom"));
        }
        let find = |tx: &Reader<'_>| Ok(tx.state.keys.index(tx.resolve_index::<R>(name)?.1.id));
        let (space, scratch) = self.until_ready(Budget::new(), find)?;
        Ok(View { reader: self, scratch, record_type, space, rows: PhantomData })
    }
}

impl<R: Row> View<'_, R> {
    /// Returns the value of `key`.
    pub fn get(&self, key: impl Pack) -> Result<Option<Bytes>> {
        Ok(self.kv().get(self.space.pack(key))?)
    }

    /// Returns the packed keys in `range`, in order, with their values.
    ///
    /// For the keys that extend a tuple, pass `&Subspace::new(tuple)`.
    pub fn range(
        &self,
        range: impl Into<KeyRange>,
    ) -> impl Iterator<Item = Result<(Bytes, Bytes)>> {
        let range = range.into();
        let space = &self.space;
        let keys = space
            .range()
            .intersect(space.pack(Packed(range.start()))..space.pack(Packed(range.end())));
        let rows = self.kv().range(keys);
        rows.map(|row| Ok(row.map(|(key, value)| (key.tail(space.prefix().len()), value))?))
    }

    /// Returns the record with a [primary key](crate::index::Change::primary_key) that the kind stored.
    pub fn load(&self, primary_key: Packed<'_>) -> Result<Option<R>> {
        let record =
            self.reader.fetch([(self.record_type, primary_key.0)].into_iter())?.pop().flatten();
        record.map(|record| record.decode()).transpose()
    }

    fn kv(&self) -> &kv::Transaction {
        self.scratch.as_ref().map_or(self.reader.kv(), |scratch| &scratch.tx)
    }
}

impl<R> fmt::Debug for View<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").field("space", &self.space).finish_non_exhaustive()
    }
}
