//! Aggregates: one value for each group, which is read without a scan.
//!
//! | Kind | Key | Value |
//! |---|---|---|
//! | COUNT, SUM | group | counters: the values that aren't null, and their sum |
//! | MIN_EVER, MAX_EVER | group | the packed value |
//! | MIN, MAX | as the [items](Scores) of a rank index | nothing |
//!
//! The first two change by atomic operations. The count keeps a group that sums to zero apart from one
//! that is empty, whose key is removed. A sum of 64-bit values can't overflow 128 bits in fewer than
//! 2⁶³ of them. MIN and MAX must survive the deletion of the extreme, so they keep every value.

use super::rank::{ENTRIES, Scores};
use super::{CompiledKind, EntryShape};
use crate::error::{OrCorrupt, Result};
use crate::indexing::{Audit, Change, Entry, IndexKind, Update};
use crate::kv;
use crate::kv::tuple::{Unpacker, unpack};
use crate::kv::{Atomic, Bytes, Counters, Subspace};
use crate::record::wire::Datum;

/// The slots of a group's counters.
const COUNT: u16 = 0;
const SUM: u16 = 1;

/// How an aggregate is read.
pub(crate) trait Aggregation {
    /// Returns where the groups lie, inside the space of the index.
    fn groups(&self, index: Subspace) -> Subspace {
        index
    }

    /// `first` is the value of the group's first key, if the caller has that already.
    fn read(&self, tx: &kv::Transaction, group: &Subspace, first: Option<Bytes>) -> Result<Figure>;
}

/// The value of one group.
pub(crate) enum Figure {
    Total(i128),
    /// Bytes that start with the packed value, unless the group has none.
    Extreme(Option<Bytes>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Least,
    Greatest,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Totals {
    Count,
    Sum,
}

impl IndexKind for Totals {
    fn prepare(&self, change: &Change<'_>, update: &mut Update<'_>) -> Result<()> {
        let entries = change.entries()?;
        for (entries, sign) in [(entries.removed, -1), (entries.added, 1)] {
            for entry in entries.iter().filter(|entry| !entry.is_null()) {
                let mut delta = Counters::one(COUNT, sign);
                if *self == Self::Sum {
                    let value: i128 = unpack(entry.key().0).or_corrupt("a summed value")?;
                    delta.add(SUM, sign * value)?;
                }
                update.atomic(entry.group(), Atomic::AddCounters(delta));
            }
        }
        Ok(())
    }

    fn verify(&self, audit: &mut Audit<'_>) -> Result<()> {
        audit.replay_counters(self)
    }
}

impl CompiledKind for Totals {
    fn entries(&self) -> EntryShape {
        EntryShape::Repeated
    }

    fn aggregation(&self) -> Option<&dyn Aggregation> {
        Some(self)
    }
}

impl Aggregation for Totals {
    fn read(&self, tx: &kv::Transaction, group: &Subspace, first: Option<Bytes>) -> Result<Figure> {
        let stored = lone_value(tx, group, first)?;
        let counters = Counters::decode(stored.as_deref()).or_corrupt("an aggregate")?;
        Ok(Figure::Total(counters.get(if *self == Self::Sum { SUM } else { COUNT })))
    }
}

/// MIN or MAX.
pub(super) struct Extreme(pub(super) End);

impl IndexKind for Extreme {
    fn prepare<'a>(&self, change: &Change<'a>, update: &mut Update<'a>) -> Result<()> {
        Scores.prepare(change, update)
    }
}

impl CompiledKind for Extreme {
    fn aggregation(&self) -> Option<&dyn Aggregation> {
        Some(self)
    }
}

impl Aggregation for Extreme {
    fn groups(&self, index: Subspace) -> Subspace {
        index.child(ENTRIES)
    }

    fn read(&self, tx: &kv::Transaction, group: &Subspace, _: Option<Bytes>) -> Result<Figure> {
        let mut scores = match self.0 {
            End::Least => tx.range(group).limit(1),
            End::Greatest => tx.range(group).reverse().limit(1),
        };
        let extreme = scores.next().transpose()?;
        Ok(Figure::Extreme(extreme.map(|(key, _)| key.tail(group.prefix().len()))))
    }
}

/// MIN_EVER or MAX_EVER.
pub(super) struct Ever(pub(super) End);

impl Ever {
    fn new_values(change: &Change<'_>) -> Result<impl Iterator<Item = Entry> + use<>> {
        Ok(change.entries()?.added.into_iter().filter(|entry| !entry.is_null()))
    }

    fn operation(&self, entry: &Entry) -> Atomic {
        match self.0 {
            End::Least => Atomic::ByteMin(entry.key().0.into()),
            End::Greatest => Atomic::ByteMax(entry.key().0.into()),
        }
    }
}

impl IndexKind for Ever {
    fn prepare(&self, change: &Change<'_>, update: &mut Update<'_>) -> Result<()> {
        for entry in Self::new_values(change)? {
            update.atomic(entry.group(), self.operation(&entry));
        }
        Ok(())
    }

    fn keeps_history(&self) -> bool {
        true
    }

    /// The records that set the extremes may be gone, but none that is here can lie beyond them.
    fn verify(&self, audit: &mut Audit<'_>) -> Result<()> {
        for row in audit.transaction().range(audit.subspace()) {
            let (key, stored) = row?;
            if !is_packed_value(&stored) {
                audit.report(format!("the extreme under {key:?} is damaged"));
            }
        }
        audit.for_each_record(|audit, change| {
            for entry in Self::new_values(change)? {
                let stored = audit.transaction().get(audit.subspace().pack(entry.group()))?;
                if self.operation(&entry).apply(stored.clone())? != stored {
                    let record = change.record_type.describe(change.key);
                    audit.report(format!("{record} lies beyond the stored extreme"));
                }
            }
            Ok(())
        })
    }
}

impl CompiledKind for Ever {
    fn aggregation(&self) -> Option<&dyn Aggregation> {
        Some(self)
    }

    fn history_check(&self) -> Option<fn(&[u8]) -> bool> {
        Some(is_packed_value)
    }
}

impl Aggregation for Ever {
    fn read(&self, tx: &kv::Transaction, group: &Subspace, first: Option<Bytes>) -> Result<Figure> {
        lone_value(tx, group, first).map(Figure::Extreme)
    }
}

/// For a kind whose groups are one key each.
fn lone_value(
    tx: &kv::Transaction,
    group: &Subspace,
    known: Option<Bytes>,
) -> Result<Option<Bytes>> {
    if known.is_some() { Ok(known) } else { Ok(tx.get(group.prefix())?) }
}

fn is_packed_value(stored: &[u8]) -> bool {
    let mut input = Unpacker::new(stored);
    let is_value = Datum::unpack(&mut input, |datum| datum != Datum::Null).unwrap_or(false);
    is_value && input.rest().is_empty()
}
