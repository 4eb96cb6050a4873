//! One transaction of a build.

use std::sync::Arc;

use prost::Message;

use super::progress::{self, Progress, UnbuiltRange};
use super::unique;
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::ids::{IndexId, TypeId};
use crate::indexing::{Change, Update};
use crate::kv;
use crate::kv::tuple::Packed;
use crate::kv::{Bytes, KeyRange};
use crate::record::stored::StoredRecord;
use crate::schema::IndexState;
use crate::steps::StepLimit;
use crate::store::Writer;
use crate::store::state::StoreState;

const REFUSALS_NAMED: usize = 20;

pub(super) enum Outcome {
    /// By this many records.
    Advanced(u64, Review),
    Finished,
    /// It can't finish as things are.
    Stuck(Error),
}

/// How far one builder has got in trying the refused records again.
#[derive(Clone, Default)]
pub(super) struct Review {
    last_mark: Option<Bytes>,
    refusals: Vec<Error>,
}

impl Writer<'_> {
    /// Works on `most` records at most.
    pub(super) fn step(&mut self, id: IndexId, most: usize, review: &Review) -> Result<Outcome> {
        let state = Arc::clone(&self.state);
        if state.stored_schema.index_numbered(id).is_none() {
            let message =
                "the index was dropped, disabled or started afresh while it was being built";
            return Ok(Outcome::Stuck(Error::new(ErrorKind::IndexUnavailable, message)));
        }
        if state.index_state(id) != IndexState::WriteOnly {
            return Ok(Outcome::Finished);
        }
        if let Err(error) =
            state.stored_schema.members(id).try_for_each(|(_, index)| index.check_registered())
        {
            return Ok(Outcome::Stuck(error));
        }
        let key = progress::space(&state, id).prefix().to_vec();
        let (progress, outcome) = match Progress::decode_stored(self.kv().get(&key)?)? {
            None => (self.begin(&state, id)?, Outcome::Advanced(0, Review::default())),
            Some(Progress { unbuilt, refused: 0, .. }) if unbuilt.is_empty() => {
                self.kv_mut()?.clear(key)?;
                self.change_header(|header| {
                    header.schema.set_index_state(id, IndexState::Readable)
                })?;
                self.drop_predecessor_of(id)?;
                if state.stored_schema.members(id).any(|(_, index)| index.def.duty.is_some()) {
                    self.schedule_duties()?;
                }
                return Ok(Outcome::Finished);
            }
            Some(mut progress) => {
                let outcome = if progress.unbuilt.is_empty() {
                    self.retry(&state, id, &mut progress, most, review.clone())?
                } else {
                    self.scan(&state, id, &mut progress, most)?
                };
                (progress, outcome)
            }
        };
        self.kv_mut()?.set(key, progress.encode_to_vec())?;
        Ok(outcome)
    }

    /// Leaves all that lies past the last record of each type to the writers.
    fn begin(&mut self, state: &StoreState, id: IndexId) -> Result<Progress> {
        let mut progress = Progress::default();
        for (record_type, _) in state.stored_schema.members(id) {
            let type_id = record_type.id;
            let records = state.keys.records(record_type.id);
            let last = self.kv().range(&records).reverse().limit(1).next().transpose()?;
            let last = last.map(|(key, _)| key[records.prefix().len()..].to_vec());
            let marks = progress::space(state, id).child(type_id);
            let beyond =
                marks.range().after(&marks.pack(Packed(last.as_deref().unwrap_or_default())));
            self.kv_mut()?.add_write_conflict(beyond);
            progress.unbuilt.extend(last.map(|last| UnbuiltRange::up_to(type_id, last)));
        }
        Ok(progress)
    }

    fn scan(
        &mut self,
        state: &Arc<StoreState>,
        id: IndexId,
        progress: &mut Progress,
        most: usize,
    ) -> Result<Outcome> {
        let mut unbuilt = progress.unbuilt.pop().or_corrupt("the progress of a build")?;
        let records = state.keys.records(unbuilt.type_id());
        let marks = progress::space(state, id).child(unbuilt.type_id());
        let rows =
            StepLimit::USUAL.take(self.kv().range(unbuilt.under(&records)).limit(most))?.rows;

        let mut done = unbuilt.clone();
        let mut passed = 0;
        let limit = self.usage().bytes_written + StepLimit::SHORT.bytes as u64;
        for (key, stored) in &rows {
            let key = records.strip(key)?;
            if self.add(state, id, unbuilt.type_id(), key, stored, false)?.is_err() {
                self.kv_mut()?.set(marks.pack(Packed(key)), [])?;
                progress.refused += 1;
            }
            done.last = key.to_vec();
            passed += 1;
            if self.usage().bytes_written >= limit {
                break;
            }
        }
        self.kv_mut()?.add_write_conflict(done.under(&marks));
        unbuilt.after = done.last;
        progress.unbuilt.extend(Some(unbuilt).filter(|rest| rest.after < rest.last));
        progress.passed += passed;
        Ok(Outcome::Advanced(passed, Review::default()))
    }

    fn retry(
        &mut self,
        state: &Arc<StoreState>,
        id: IndexId,
        progress: &mut Progress,
        most: usize,
        mut review: Review,
    ) -> Result<Outcome> {
        let space = progress::space(state, id);
        let untried: KeyRange =
            progress::marks(state, id).after(review.last_mark.as_deref().unwrap_or(space.prefix()));
        let marks: Vec<(Bytes, Bytes)> =
            self.kv().range(untried).limit(most).collect::<kv::Result<_>>()?;
        if marks.is_empty() {
            return Ok(Outcome::Stuck(stuck(state, id, progress.refused, &review.refusals)));
        }
        let mut tried = 0;
        let limit = self.usage().bytes_written + StepLimit::SHORT.bytes as u64;
        for (mark, _) in marks {
            let (type_id, Packed(key)) =
                space.unpack(&mark).or_corrupt("the progress of a build")?;
            let stored = self.kv().get(state.keys.record(type_id, key))?;
            match stored
                .map_or(Ok(Ok(())), |stored| self.add(state, id, type_id, key, &stored, true))?
            {
                Ok(()) => {
                    self.kv_mut()?.clear(&mark)?;
                    progress.refused = progress.refused.saturating_sub(1);
                }
                Err(refusal) if review.refusals.len() < REFUSALS_NAMED => {
                    review.refusals.push(refusal)
                }
                Err(_) => {}
            }
            review.last_mark = Some(mark);
            tried += 1;
            if self.usage().bytes_written >= limit {
                break;
            }
        }
        Ok(Outcome::Advanced(tried, review))
    }

    /// Indexes one record. The inner error is a refusal, after which the index has nothing of it.
    ///
    /// A damaged record is in no index, and is for `verify` to report.
    fn add(
        &mut self,
        state: &Arc<StoreState>,
        id: IndexId,
        type_id: TypeId,
        key: &[u8],
        stored: &Bytes,
        is_retry: bool,
    ) -> Result<Result<()>> {
        let mut members = state.stored_schema.members(id);
        let (record_type, index) =
            members.find(|(it, _)| it.id == type_id).or_corrupt("the progress of a build")?;
        let added = StoredRecord::visit_intact(stored, |_, fields| {
            let context = state.index_context();
            let change = Change { context, record_type, index, key, old: None, new: Some(fields) };
            let mut update = Update::default();
            let checked = change.prepare(&mut update).and_then(|()| update.check_all(self.kv()));
            match checked.and_then(|()| self.admit_to_index((record_type, key), index, fields)) {
                Ok(()) if is_retry => {
                    unique::release(state, &change, &mut update);
                    self.write_indexes(state, update).map(Ok)
                }
                Ok(()) => self.write_indexes(state, update).map(Ok),
                Err(error) if error.is_about_storage() => Err(error),
                Err(refusal) => {
                    unique::claim(self.kv_mut()?, state, &change).map(|()| Err(refusal))
                }
            }
        })?;
        Ok(added.unwrap_or(Ok(())))
    }
}

fn stuck(state: &StoreState, id: IndexId, refused: u64, refusals: &[Error]) -> Error {
    let (Some((_, index)), Some(first)) =
        (state.stored_schema.members(id).next(), refusals.first())
    else {
        return Error::corrupt("the progress of a build");
    };
    let named: String = refusals.iter().map(|refusal| format!("\n- {refusal}")).collect();
    let records = if refused == 1 { "1 record".to_owned() } else { format!("{refused} records") };
    let message = format!(
        "the {index} stays write-only, because it refuses {records}; change or delete those, and build it again:{named}"
    );
    Error::new(first.kind(), message)
}
