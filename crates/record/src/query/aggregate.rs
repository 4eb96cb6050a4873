//! Reading counts, sums and extremes.

use std::borrow::Cow;
use std::marker::PhantomData;

use lodger_schema::Value;

use crate::error::Result;
use crate::format::groups::{self, KeyGroup};
use crate::indexing::CompiledIndex;
use crate::indexing::kinds::CompiledKind;
use crate::indexing::kinds::aggregate::{Aggregation, Figure};
use crate::kv::tuple::{Packed, Unpacker};
use crate::record::expr::IndexRef;
use crate::record::wire::{self, Datum};
use crate::store::Reader;
use crate::typed::page::{Budget, Meter, Page, Paging, Stop, paging_methods};
use crate::typed::{AnyRecord, Arg, FromValue, values_of};

/// A COUNT, SUM, MIN, MAX, MIN_EVER or MAX_EVER index, with groups of type `G` and values of type `V`.
///
/// ```
/// # use lodger::*;
/// # use lodger_notes::{Note, notes};
/// # let (db, store, note) = lodger_notes::setting()?;
/// assert_eq!(store.read(|tx| tx.aggregate(Note::PER_FOLDER.group("work")))?, 1);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Aggregate<G = Vec<Value>, V = Value>(IndexRef, PhantomData<fn(G) -> V>);

/// A request for the groups of an [`Aggregate`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Groups<V = Value> {
    index: IndexRef,
    paging: Paging,
    value: PhantomData<fn() -> V>,
}

/// One group of an [`Aggregate`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Group<V> {
    /// The value of each column of the group.
    pub key: Vec<Value>,
    /// Its count, sum or extreme.
    pub value: V,
}

impl Aggregate {
    /// Names an aggregate index. Give it its [group](Self::group), even if that has no values.
    pub fn named(name: impl Into<Cow<'static, str>>) -> Self {
        Self(IndexRef::named(name), PhantomData)
    }
}

impl<G, V> Aggregate<G, V> {
    pub(crate) const fn declared(name: &'static str) -> Self {
        Self(IndexRef::declared(name), PhantomData)
    }

    /// Chooses one group.
    pub fn group(self, group: impl Arg<G>) -> Aggregate<(), V> {
        Aggregate(self.0.in_group(values_of(group)), PhantomData)
    }

    /// Asks for all groups that have values, in order.
    pub fn groups(self) -> Groups<V> {
        Groups { index: self.0, paging: Paging::default(), value: PhantomData }
    }
}

impl<V> Groups<V> {
    paging_methods!(paging);
}

impl<G, V> From<Aggregate<G, V>> for Groups<V> {
    fn from(index: Aggregate<G, V>) -> Self {
        index.groups()
    }
}

impl Reader<'_> {
    /// Returns one group's count, sum or extreme, without a scan.
    ///
    /// Nulls are left out. With no values, a count or sum is zero and an extreme is `None`.
    pub fn aggregate<V: FromValue>(&self, aggregate: Aggregate<(), V>) -> Result<V> {
        let IndexRef { name, group } = aggregate.0;
        self.with_index::<AnyRecord, _>(&name, Budget::new(), |tx| {
            let (index, aggregation) = tx.aggregate_index(&name)?;
            let group = index.pack_group(group)?;
            let space = aggregation.groups(tx.state.keys.index(index.id));
            present(index, aggregation.read(tx.kv(), &space.child(Packed(&group)), None)?)
        })
    }

    /// Returns a page of an aggregate's groups.
    pub fn groups<V: FromValue>(&self, groups: impl Into<Groups<V>>) -> Result<Page<Group<V>>> {
        let Groups { index, paging, .. } = groups.into();
        self.with_indexes(paging.budget, |tx| tx.page_of_groups(&index.name, &paging))
    }

    fn page_of_groups<V: FromValue>(&self, name: &str, paging: &Paging) -> Result<Page<Group<V>>> {
        let (index, aggregation) = self.aggregate_index(name)?;
        let request = ("groups", index.id);
        let mut last: Option<Vec<u8>> = self.last_place(paging, request)?.flatten();
        let space = aggregation.groups(self.state.keys.index(index.id));
        let meter = Meter::new(paging.budget);
        let mut items = Vec::new();
        for group in groups::groups(self.kv(), space.clone(), index.def.group_len, last.clone()) {
            let KeyGroup { packed, first_key, first_value } = group?;
            let stop = (items.len() == paging.rows()).then_some(Stop::Limit);
            if let Some(stop) = stop.or(meter.exhausted().filter(|_| !items.is_empty())) {
                return self.cut_page(items, stop, request, last);
            }
            meter.spend(1, first_key.len() + first_value.len());
            let figure =
                aggregation.read(self.kv(), &space.child(Packed(&packed)), Some(first_value))?;
            items.push(Group {
                key: wire::unpack_values(index.def.group(), &packed)?,
                value: present(index, figure)?,
            });
            last = Some(packed);
        }
        Ok(Page::last(items))
    }

    fn aggregate_index(&self, name: &str) -> Result<(&CompiledIndex, &dyn Aggregation)> {
        let (_, index) = self.resolve_index::<AnyRecord>(name)?;
        match index.kind().ok().and_then(CompiledKind::aggregation) {
            Some(aggregation) => Ok((index, aggregation)),
            None => Err(index.wrong_kind("COUNT, SUM, MIN, MAX, MIN_EVER or MAX_EVER")),
        }
    }
}

fn present<V: FromValue>(index: &CompiledIndex, figure: Figure) -> Result<V> {
    V::take(match (figure, index.def.key()) {
        (Figure::Total(total), _) => total.into(),
        (Figure::Extreme(Some(packed)), [column]) => {
            let scalar = &column.term.scalar;
            let value = |datum: Datum<'_>| {
                if V::BY_NAME { datum.present(scalar) } else { datum.to_value(scalar) }
            };
            Datum::unpack(&mut Unpacker::new(&packed), value)?
        }
        (Figure::Extreme(_), _) => Value::Null,
    })
}
