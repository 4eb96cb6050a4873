//! Aggregates that are one value for each group, changed by atomic operations.
//!
//! | Kind | Key | Value |
//! |---|---|---|
//! | COUNT, SUM | group | counters: the values that aren't null, and their sum |
//! | MIN_EVER, MAX_EVER | group | the packed value |
//!
//! The count keeps a group that sums to zero apart from one that is empty, whose key is removed.
//! A sum of 64-bit values can't overflow 128 bits in fewer than 2⁶³ of them.
//!
//! MIN and MAX must survive the deletion of the extreme, so they keep all [scores](super::rank::Scores).

use lodger_schema::Kind;

use crate::error::{OrCorrupt, Result};
use crate::indexing::{Audit, Change, Entry, IndexKind, Update};
use crate::kv::tuple::{Unpacker, unpack};
use crate::kv::{Atomic, Counters};
use crate::record::wire::Datum;

pub(crate) const COUNT: u16 = 0;
pub(crate) const SUM: u16 = 1;

pub(crate) struct Totals;

impl IndexKind for Totals {
    fn prepare(&self, change: &Change<'_>, update: &mut Update<'_>) -> Result<()> {
        let entries = change.entries()?;
        for (entries, sign) in [(entries.removed, -1), (entries.added, 1)] {
            for entry in entries.iter().filter(|entry| !entry.is_null()) {
                let mut delta = Counters::one(COUNT, sign);
                if change.index.def.kind == Kind::Sum {
                    delta.add(
                        SUM,
                        sign * unpack::<i128>(entry.key().0).or_corrupt("a summed value")?,
                    )?;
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

pub(crate) fn is_extreme(stored: &[u8]) -> bool {
    let mut input = Unpacker::new(stored);
    Datum::unpack(&mut input, |datum| datum != Datum::Null).unwrap_or(false)
        && input.rest().is_empty()
}

pub(crate) struct Ever;

impl Ever {
    fn operations(change: &Change<'_>) -> Result<impl Iterator<Item = (Entry, Atomic)> + use<>> {
        let keep =
            if change.index.def.kind == Kind::MinEver { Atomic::ByteMin } else { Atomic::ByteMax };
        let values = change.entries()?.added.into_iter().filter(|entry| !entry.is_null());
        Ok(values.map(move |entry| {
            let operation = keep(entry.key().0.into());
            (entry, operation)
        }))
    }
}

impl IndexKind for Ever {
    fn prepare(&self, change: &Change<'_>, update: &mut Update<'_>) -> Result<()> {
        Self::operations(change)?
            .for_each(|(entry, operation)| update.atomic(entry.group(), operation));
        Ok(())
    }

    fn keeps_history(&self) -> bool {
        true
    }

    /// The records that set the extremes may be gone, but none that is here can lie beyond them.
    fn verify(&self, audit: &mut Audit<'_>) -> Result<()> {
        for row in audit.transaction().range(audit.subspace()) {
            let (key, stored) = row?;
            if !is_extreme(&stored) {
                audit.report(format!("the extreme under {key:?} is damaged"));
            }
        }
        audit.for_each_record(|audit, change| {
            for (entry, operation) in Self::operations(change)? {
                let stored = audit.transaction().get(audit.subspace().pack(entry.group()))?;
                if operation.apply(stored.clone())? != stored {
                    audit.report(format!(
                        "{} lies beyond the stored extreme",
                        change.record_type.describe(change.key)
                    ));
                }
            }
            Ok(())
        })
    }
}
