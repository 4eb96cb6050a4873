use std::borrow::Cow;
use std::marker::PhantomData;

use lodger_schema::{Kind, Value};

use crate::error::{OrCorrupt, Result};
use crate::format::groups;
use crate::indexing::CompiledIndex;
use crate::indexing::kinds::aggregate::{COUNT, SUM};
use crate::indexing::kinds::rank;
use crate::kv::tuple::{Packed, Unpacker};
use crate::kv::{Counters, Subspace};
use crate::record::expr::IndexRef;
use crate::record::wire::{self, Datum};
use crate::store::Reader;
use crate::store::state::StoreState;
use crate::typed::page::{Meter, Page, Paging, Stop, paging_methods};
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
    #[doc(hidden)]
    pub const fn declared(name: &'static str) -> Self {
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
        let index = self.aggregate_index(&aggregate.0)?;
        let group = index.pack_group(aggregate.0.group)?;
        let stored = match &self.state {
            Some(state) => {
                self.stored_aggregate(index, &groups_of(state, index).child(Packed(&group)))?
            }
            None => None,
        };
        read(index, stored.as_deref())
    }

    /// Returns a page of an aggregate's groups.
    pub fn groups<V: FromValue>(&self, groups: impl Into<Groups<V>>) -> Result<Page<Group<V>>> {
        let Groups { index: handle, paging, .. } = groups.into();
        let index = self.aggregate_index(&handle)?;
        let request = ("groups", index.id);
        let mut last: Option<Vec<u8>> = self.last_place(&paging, request)?.flatten();
        let Some(state) = &self.state else { return Ok(Page::last(Vec::new())) };
        let (space, meter, mut items) =
            (groups_of(state, index), Meter::new(paging.budget), Vec::new());
        for group in groups::groups(self.kv(), space.clone(), index.def.group_len, last.clone()) {
            let (group, (key, value)) = group?;
            let stop = (items.len() == paging.rows()).then_some(Stop::Limit);
            if let Some(stop) = stop.or(meter.exhausted().filter(|_| !items.is_empty())) {
                return Ok(self.cut_page(items, stop, request, last));
            }
            meter.spend(1, key.len() + value.len());
            let stored = match index.def.kind {
                Kind::Min | Kind::Max => {
                    self.stored_aggregate(index, &space.child(Packed(&group)))?
                }
                _ => Some(value),
            };
            items.push(Group {
                key: wire::unpack_values(index.def.group(), &group)?,
                value: read(index, stored.as_deref())?,
            });
            last = Some(group);
        }
        Ok(Page::last(items))
    }

    fn aggregate_index(&self, handle: &IndexRef) -> Result<&CompiledIndex> {
        let (_, index) = self.resolve_index::<AnyRecord>(&handle.name)?;
        match index.def.kind {
            Kind::Count | Kind::Sum | Kind::Min | Kind::Max | Kind::MinEver | Kind::MaxEver => {
                Ok(index)
            }
            _ => Err(index.wrong_kind("COUNT, SUM, MIN, MAX, MIN_EVER or MAX_EVER")),
        }
    }

    /// Returns a group's counters, or bytes that start with its extreme.
    fn stored_aggregate(
        &self,
        index: &CompiledIndex,
        group: &Subspace,
    ) -> Result<Option<crate::kv::Bytes>> {
        let mut scores = match index.def.kind {
            Kind::Min => self.kv().range(group).limit(1),
            Kind::Max => self.kv().range(group).reverse().limit(1),
            _ => return Ok(self.kv().get(group.prefix())?),
        };
        Ok(scores.next().transpose()?.map(|(key, _)| key.tail(group.prefix().len())))
    }
}

fn groups_of(state: &StoreState, index: &CompiledIndex) -> Subspace {
    let space = state.keys.numbered(index.id);
    if matches!(index.def.kind, Kind::Min | Kind::Max) { space.child(rank::ENTRIES) } else { space }
}

fn read<V: FromValue>(index: &CompiledIndex, stored: Option<&[u8]>) -> Result<V> {
    let counter = |slot| {
        Counters::decode(stored)
            .or_corrupt("an aggregate")
            .map(|counters| counters.get(slot).into())
    };
    V::take(match (index.def.kind, stored, index.def.key()) {
        (Kind::Count, ..) => counter(COUNT)?,
        (Kind::Sum, ..) => counter(SUM)?,
        (_, Some(packed), [column]) => {
            Datum::unpack(&mut Unpacker::new(packed), |datum| match V::BY_NAME {
                true => datum.present(&column.term.scalar),
                false => datum.to_value(&column.term.scalar),
            })?
        }
        _ => Value::Null,
    })
}
