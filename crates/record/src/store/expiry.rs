//! Deleting records when their time has come.
//!
//! A save puts its record's time on the [agenda](crate::format::agenda), unless the store has an earlier one
//! there. A visit deletes what is due, and lists the store for the next time that its indexes have.
//! A device leaves all this to its server.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lodger_schema::Duty;

use super::outbox::Id;
use super::references::Violations;
use super::{Reader, RecordStore, Writer};
use crate::error::{Error, OrCorrupt, Result};
use crate::format::ids::{IndexId, Timestamp, TypeId};
use crate::kv::tuple::{Packed, Unpacker};
use crate::kv::{Bytes, KeyRange};
use crate::limits;
use crate::schema::IndexState;
use crate::steps::{StepLimit, Stepper};

const ENTRY: &str = "the index of a time of expiry";

/// One go through all that is due.
struct Round {
    now: Timestamp,
    /// Those that a reference keeps from being deleted.
    spared: BTreeSet<Id>,
    /// The same, by their entries, once a step has passed them.
    passed: RefCell<BTreeMap<Bytes, Id>>,
    deleted: u64,
}

/// Reads the time at the start of an entry of the index.
pub(super) fn time_in(entry: &[u8]) -> Result<Timestamp> {
    let nanos: i128 = Unpacker::new(entry).read().or_corrupt(ENTRY)?;
    Ok(Timestamp((nanos / 1000).clamp(0, i64::MAX.into()) as u64))
}

fn culprits_of(error: &Error) -> BTreeSet<Id> {
    let culprits = error.attachment::<Violations>().into_iter().flat_map(|it| &it.culprits);
    culprits.map(|culprit| culprit.id.clone()).collect()
}

impl Reader<'_> {
    pub(crate) fn next_expiry(&self) -> Result<Option<Timestamp>> {
        let mut times = Vec::new();
        for (_, index) in self.expiry_indexes() {
            let space = self.state.keys.index(index);
            if let Some((entry, _)) =
                self.kv().snapshot().range(&space).limit(1).next().transpose()?
            {
                times.push(time_in(space.strip(&entry)?)?);
            }
        }
        Ok(times.into_iter().min())
    }

    fn expiry_indexes(&self) -> Vec<(TypeId, IndexId)> {
        let indexes = self.state.stored_schema.indexes_for(Duty::Expiry);
        let readable = indexes.filter(|(_, index)| self.state_of(index) == IndexState::Readable);
        let own = readable.filter(|_| !self.state.header.schema.is_device);
        own.map(|(record_type, index)| (record_type.id, index.id)).collect()
    }
}

impl RecordStore {
    /// Deletes the records that are due at `now`, and returns how many.
    pub(crate) fn expire(&self, now: Timestamp, stepper: Stepper<'_>) -> Result<u64> {
        let mut deleted = 0;
        loop {
            let mut round =
                Round { now, spared: BTreeSet::new(), passed: RefCell::default(), deleted: 0 };
            for index in self.read(|tx| Ok(tx.expiry_indexes()))? {
                stepper.run(None, |after| self.expire_some(index, after, &mut round))?;
            }
            deleted += round.deleted;
            // What has kept a record may have expired after it.
            if round.spared.is_empty() || round.deleted == 0 {
                return Ok(deleted + self.expire_together(round.passed.take(), stepper)?);
            }
        }
    }

    /// Records of different types can keep each other from being deleted, unless they go at once.
    fn expire_together(&self, records: BTreeMap<Bytes, Id>, stepper: Stepper<'_>) -> Result<u64> {
        let mut records = Vec::from_iter(records.into_iter().take(limits::CASCADE_RECORDS_AT_ONCE));
        while records.iter().any(|(_, id)| id.0 != records[0].1.0) {
            stepper.check()?;
            let delete = |tx: &mut Writer<'_>| {
                records.iter().try_fold(0, |deleted, (entry, (type_id, key))| {
                    Ok(deleted
                        + u64::from(tx.kv().get(entry)?.is_some() && tx.remove(*type_id, key)?))
                })
            };
            let error = match self.write(delete) {
                Err(error) => error,
                deleted => return deleted,
            };
            let culprits = culprits_of(&error);
            if records.extract_if(.., |(_, id)| culprits.contains(id)).count() == 0 {
                return Err(error);
            }
        }
        Ok(0)
    }

    /// Returns the last entry that it has passed, unless it is done.
    fn expire_some(
        &self,
        index: (TypeId, IndexId),
        after: Option<Vec<u8>>,
        round: &mut Round,
    ) -> Result<Option<Option<Vec<u8>>>> {
        let error = match self.write(|tx| tx.delete_expired(index, after.as_deref(), round)) {
            Ok((deleted, last)) => {
                round.deleted += deleted;
                return Ok(last.map(Some));
            }
            Err(error) => error,
        };
        let spared = round.spared.len();
        round.spared.extend(culprits_of(&error));
        if round.spared.len() > spared { Ok(Some(after)) } else { Err(error) }
    }
}

impl Writer<'_> {
    fn delete_expired(
        &mut self,
        (type_id, index): (TypeId, IndexId),
        after: Option<&[u8]>,
        round: &Round,
    ) -> Result<(u64, Option<Vec<u8>>)> {
        if !self.expiry_indexes().contains(&(type_id, index)) {
            return Ok((0, None));
        }
        let state = Arc::clone(&self.state);
        let space = state.keys.index(index);
        let first_later = (i128::from(round.now.0) + 1) * 1000;
        let due = space
            .range()
            .after(&space.pack(Packed(after.unwrap_or_default())))
            .before(&space.pack(first_later));
        let entries = self.kv().snapshot().range(due).limit(StepLimit::USUAL.rows).rows()?;
        let mut records = Vec::with_capacity(entries.len());
        for (entry, _) in &entries {
            let (_, Packed(key)): (i128, _) = space.unpack(entry).or_corrupt(ENTRY)?;
            self.prefetch(state.type_numbered(type_id)?, key);
            records.push((entry, (type_id, key.to_vec())));
        }

        let mut deleted = 0;
        let mut last = None;
        for (entry, record) in records {
            if last.is_some() && self.is_large() {
                break;
            }
            if round.spared.contains(&record) {
                round.passed.borrow_mut().insert(entry.clone(), record);
            } else {
                self.kv().add_read_conflict(KeyRange::key(entry));
                deleted += u64::from(self.remove(type_id, &record.1)?);
            }
            last = Some(space.strip(entry)?.to_vec());
        }
        Ok((deleted, last))
    }
}
