//! Mending what `verify` finds, in short transactions beside other work. The records are the truth.

use std::sync::Arc;

use lodger_schema::Kind;

use super::{Part, Problem, Tokens};
use crate::error::{Error, ErrorKind, Result};
use crate::format::envelope::Envelope;
use crate::format::layout::StoreArea;
use crate::indexing::kinds::aggregate;
use crate::indexing::{Change, CompiledIndex, Update};
use crate::kv::{Atomic, Counters, Subspace};
use crate::record::wire::Fields;
use crate::steps;
use crate::store::state::StoreState;
use crate::store::{Build, RecordStore, Writer, recount};

/// What [`RecordStore::repair`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repair {
    /// The problems that there were.
    pub found: Vec<Problem>,
    /// Those that there still are.
    pub remaining: Vec<Problem>,
}

impl RecordStore {
    /// [Verifies](Self::verify) the store, mends what can be computed from the records, and verifies it again.
    ///
    /// A damaged index is [built afresh](Build::afresh), and can't be read meanwhile. Mending the feed
    /// expires all sync tokens. A damaged record stays, as does an application's own index that keeps history.
    pub fn repair(&self) -> Result<Repair> {
        self.at_home(Self::repair_here)
    }

    fn repair_here(&self) -> Result<Repair> {
        let (mut parts, found): (Vec<Part>, Vec<Problem>) = self.findings()?.into_iter().unzip();
        if found.is_empty() {
            return Ok(Repair::default());
        }
        parts.dedup();
        // With the store's own schema, every index has a name.
        let store = Self::open_existing(self.database(), self.path())?;
        let state = store.write(|tx| tx.ensure_created(None))?;
        let mut remaining = Vec::new();
        for part in parts {
            match part {
                Part::Records => {}
                Part::Feed => store.mend_feed(&state, Tokens::Expire)?,
                Part::Usage => store.mend_usage()?,
                Part::Index(id) => {
                    let Some((_, index)) = state.stored_schema.members(id).next() else { continue };
                    if let Err(error) = store.mend_index(&state, index) {
                        remaining.push(Problem {
                            index: Some(index.def.name.clone()),
                            message: error.to_string(),
                        });
                    }
                }
            }
        }
        remaining.extend(store.verify()?);
        Ok(Repair { found, remaining })
    }

    fn mend_index(&self, state: &StoreState, index: &CompiledIndex) -> Result<()> {
        if index.check_registered().is_err() {
            return Ok(());
        }
        match index.def.kind {
            Kind::MinEver | Kind::MaxEver => self.mend_extremes(state, index.id),
            _ if index.keeps_history()? => Ok(()),
            _ => self.build(Build::afresh(&index.def.name)),
        }
    }

    /// Extremes that are intact stay, since the records that set them may be gone. Adding a record
    /// twice does them no harm.
    fn mend_extremes(&self, state: &StoreState, id: u32) -> Result<()> {
        self.mend_rows(state.id, &state.keys.numbered(id), |tx, _, key, value| {
            Ok(if aggregate::is_extreme(value) { Ok(()) } else { tx.kv_mut()?.clear(key) }?)
        })?;
        state.stored_schema.members(id).try_for_each(|(record_type, index)| {
            let records = state.keys.numbered(record_type.id);
            self.mend_rows(state.id, &records, |tx, state, key, stored| {
                let Ok((_, body)) = Envelope::open(&stored.into()) else { return Ok(()) };
                let Ok(new) = Fields::parse(&body) else { return Ok(()) };
                let (key, mut update) = (records.strip(key)?, Update::default());
                Change {
                    context: state.index_context(),
                    record_type,
                    index,
                    key,
                    old: None,
                    new: Some(&new),
                }
                .prepare(&mut update)?;
                if state.header.schema.is_retired(id) { Ok(()) } else { tx.apply(state, update) }
            })
        })
    }

    /// Writers have added to the counters since the snapshot, so they get the difference that it shows.
    fn mend_usage(&self) -> Result<()> {
        let (header, fixes) = self.long_read(|tx, state| {
            let mut fixes: Vec<(Vec<u8>, bool, Counters)> = Vec::new();
            for record_type in &state.stored_schema.types {
                let (key, mut difference) =
                    (state.keys.usage(record_type.id), recount(tx, state, record_type)?);
                let stored = Counters::decode(tx.get(&key)?.as_deref());
                for (slot, count) in stored.iter().flat_map(Counters::iter) {
                    difference.add(slot, count.saturating_neg())?;
                }
                fixes.push((key, stored.is_err(), difference));
            }
            for row in tx.range(&state.keys.area(StoreArea::Usage)) {
                let (key, _) = row?;
                if fixes.iter().all(|(known, ..)| **known != *key) {
                    fixes.push((key.to_vec(), true, Counters::default()));
                }
            }
            Ok((state.header.clone(), fixes))
        })?;
        self.write(|tx| {
            let now = &tx.ensure_created(None)?.header;
            if (now.incarnation_id, now.recounts, &now.schema.hash)
                != (header.incarnation_id, header.recounts, &header.schema.hash)
            {
                return Ok(());
            }
            for (key, is_garbage, difference) in &fixes {
                if *is_garbage {
                    tx.kv_mut()?.clear(key)?;
                }
                tx.kv_mut()?.atomic(key, Atomic::AddCounters(difference.clone()))?;
            }
            tx.change_header(|header| header.recounts = header.recounts.wrapping_add(1))
        })
    }

    /// Shows `mend` each key and value under `space`, a few to a transaction.
    pub(super) fn mend_rows(
        &self,
        store: u64,
        space: &Subspace,
        mend: impl Fn(&mut Writer<'_>, &Arc<StoreState>, &[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut unread = Some(space.range());
        while let Some(range) = unread {
            unread = self.write(|tx| {
                let replaced = || {
                    Error::new(
                        ErrorKind::Conflict,
                        "the store was deleted or restored during the repair",
                    )
                };
                let state =
                    tx.state.clone().filter(|state| state.id == store).ok_or_else(replaced)?;
                let rows = steps::first_batch(tx.kv(), &range)?;
                rows.iter().try_for_each(|(key, value)| mend(tx, &state, key, value))?;
                Ok(rows.last().map(|(last, _)| range.clone().after(last)))
            })?;
        }
        Ok(())
    }
}
