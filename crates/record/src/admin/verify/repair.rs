//! Mending what `verify` finds, in short transactions beside other work. The records are the truth.

use std::sync::Arc;

use super::{Part, Problem, Tokens};
use crate::error::{Error, ErrorKind, Result};
use crate::format::areas::{Check, StoreArea};
use crate::format::ids::{IndexId, StoreId};
use crate::indexing::{Change, CompiledIndex, Update};
use crate::kv::{Atomic, Counters, Subspace};
use crate::record::stored::StoredRecord;
use crate::steps::{StepLimit, Stepper};
use crate::store::state::StoreState;
use crate::store::{Build, RecordStore, Writer, assets, recount};

/// What [`RecordStore::repair`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repair {
    /// The problems that there were.
    pub found: Vec<Problem>,
    /// Those that there still are.
    pub remaining: Vec<Problem>,
}

/// What one key of the store's counters needs.
struct Correction {
    key: Vec<u8>,
    /// Whether what it holds has to be cleared first.
    is_garbage: bool,
    difference: Counters,
}

impl RecordStore {
    /// [Verifies](Self::verify) the store, mends what can be computed from the records, and verifies it again.
    ///
    /// A damaged index is [built afresh](Build::afresh), and calls that need it wait meanwhile. Mending the feed
    /// expires all sync tokens. A damaged record stays, as does an application's own index that keeps history.
    pub fn repair(&self) -> Result<Repair> {
        let (unlisted, problems) = self.check_pointers()?;
        if !unlisted.is_empty() {
            self.database().point_at(&unlisted)?;
        }
        let mut repair = self.at_home(Self::repair_here)?;
        repair.found.extend(problems);
        Ok(repair)
    }

    fn repair_here(&self) -> Result<Repair> {
        let findings = self.findings()?;
        let mut parts = Vec::from_iter(findings.iter().map(|finding| finding.part));
        let found = Vec::from_iter(findings.into_iter().map(|finding| finding.problem));
        if found.is_empty() {
            return Ok(Repair::default());
        }
        parts.dedup();
        // With the store's own schema, every index has a name.
        let store = Self::open_existing(self.database(), self.path())?;
        let state = store.write(|tx| tx.ensure_created())?;
        let mut remaining = Vec::new();
        for part in parts {
            match part {
                Part::Records | Part::Area(Check::References | Check::Shares) => {}
                Part::Area(Check::Assets) => store.mend_assets(&state)?,
                Part::Area(Check::Feed) => store.mend_feed(&state, Tokens::Expire)?,
                Part::Area(Check::Usage) => store.mend_usage()?,
                Part::Area(Check::Due) => store.mend_due()?,
                Part::Index(id) => {
                    let Some(index) = state.stored_schema.index_numbered(id) else { continue };
                    if let Err(error) = store.mend_index(&state, index) {
                        remaining.push(Problem {
                            index: Some(index.def.name.clone()),
                            message: error.to_string(),
                        });
                    }
                }
            }
        }
        remaining.extend(store.findings()?.into_iter().map(|finding| finding.problem));
        Ok(Repair { found, remaining })
    }

    fn mend_assets(&self, state: &StoreState) -> Result<()> {
        let [log, assets] =
            [StoreArea::AssetLog, StoreArea::Assets].map(|area| state.keys.area(area));
        self.mend_rows(state.id, &log, |tx, _, key, value| tx.mend_logged(key, value))?;
        self.mend_rows(state.id, &assets, |tx, _, key, value| tx.mend_stowed(key, value))?;
        self.write(|tx| tx.ask_for_asset_survey())
    }

    fn mend_index(&self, state: &StoreState, index: &CompiledIndex) -> Result<()> {
        if index.check_registered().is_err() {
            return Ok(());
        }
        match index.kind()?.history_check() {
            Some(is_intact) => self.mend_history(state, index.id, is_intact),
            None if index.keeps_history()? => Ok(()),
            None => self.build(Build::afresh(&index.def.name)),
        }
    }

    /// Values that are intact stay, since the records that set them may be gone.
    fn mend_history(
        &self,
        state: &StoreState,
        id: IndexId,
        is_intact: fn(&[u8]) -> bool,
    ) -> Result<()> {
        self.mend_rows(state.id, &state.keys.index(id), |tx, _, key, value| {
            if !is_intact(value) {
                tx.kv_mut()?.clear(key)?;
            }
            Ok(())
        })?;
        state.stored_schema.members(id).try_for_each(|(record_type, index)| {
            let records = state.keys.records(record_type.id);
            self.mend_rows(state.id, &records, |tx, state, key, stored| {
                if state.header.schema.is_retired(id.0) {
                    return Ok(());
                }
                let key = records.strip(key)?;
                StoredRecord::visit_intact(&stored.into(), |_, fields| {
                    let context = state.index_context();
                    let mut update = Update::default();
                    Change { context, record_type, index, key, old: None, new: Some(fields) }
                        .prepare(&mut update)?;
                    tx.write_indexes(state, update)
                })?;
                Ok(())
            })
        })
    }

    /// Writers have added to the counters since the snapshot, so they get the difference that it shows.
    fn mend_usage(&self) -> Result<()> {
        let (header, fixes) = self.long_read(|store| {
            let tx = store.kv();
            let state = &*store.state;
            let mut fixes: Vec<Correction> = Vec::new();
            let of_types =
                state.all_types().map(|it| (state.keys.usage(it.id), recount(tx, state, it)));
            for (key, counted) in
                of_types.chain([(state.keys.asset_usage(), assets::recount(tx, state))])
            {
                let mut difference = counted?;
                let stored = Counters::decode(tx.get(&key)?.as_deref());
                for (slot, count) in stored.iter().flat_map(Counters::iter) {
                    difference.add(slot, count.saturating_neg())?;
                }
                fixes.push(Correction { key, is_garbage: stored.is_err(), difference });
            }
            for row in tx.range(&state.keys.area(StoreArea::Usage)) {
                let (key, _) = row?;
                if fixes.iter().all(|known| *known.key != *key) {
                    fixes.push(Correction {
                        key: key.to_vec(),
                        is_garbage: true,
                        difference: Counters::default(),
                    });
                }
            }
            Ok((state.header.clone(), fixes))
        })?;
        self.write(|tx| {
            let now = &tx.ensure_created()?.header;
            if (now.incarnation_id, now.recounts, &now.schema.hash)
                != (header.incarnation_id, header.recounts, &header.schema.hash)
            {
                return Ok(());
            }
            for Correction { key, is_garbage, difference } in &fixes {
                if *is_garbage {
                    tx.kv_mut()?.clear(key)?;
                }
                if !difference.is_zero() {
                    tx.kv_mut()?.atomic(key, Atomic::AddCounters(difference.clone()))?;
                }
            }
            tx.change_header(|header| header.recounts = header.recounts.wrapping_add(1))
        })
    }

    /// Shows `mend` each key and value under `space`, a few to a transaction.
    pub(super) fn mend_rows(
        &self,
        store: StoreId,
        space: &Subspace,
        mend: impl Fn(&mut Writer<'_>, &Arc<StoreState>, &[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        Stepper::TO_THE_END.run(space.range(), |range| {
            self.write(|tx| {
                let state = Arc::clone(&tx.state);
                if state.id != store {
                    let message = "the store was deleted or restored during the repair";
                    return Err(Error::new(ErrorKind::Conflict, message));
                }
                let step = StepLimit::USUAL.first_of(tx.kv(), &range)?;
                step.rows.iter().try_for_each(|(key, value)| mend(tx, &state, key, value))?;
                Ok(step.rest_of(&range))
            })
        })
    }
}
