//! Making a push out of the outbox, or out of the versions that the server has lost.
//!
//! A push is stored before it is sent, with its id. So after a lost answer or a crash the very same one
//! goes again, and the server applies it once. The records stay free to be edited meanwhile: what is
//! acknowledged becomes their base, and whatever differs from that stays in the outbox.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use lodger_schema::Duty;
use prost::Message;

use super::Session;
use super::pass::{Phase, Place, PushId};
use super::receive::Intake;
use super::state::{Flight, State};
use crate::error::Result;
use crate::format::areas::StoreArea;
use crate::format::ids;
use crate::kv::{Bytes, Durability};
use crate::record::wire::patch;
use crate::record::wire::unknown::strip;
use crate::schema::compiled::CompiledType;
use crate::store::outbox::{Beside, Id, Mark, Tag};
use crate::store::{Expect, assets};
use crate::sync::hub::PUSH_EDITS;
use crate::sync::messages::{Edit, FieldPath, PushRequest};

/// A push ends with the record that takes it past this.
const PUSH_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Outbox,
    Lost,
}

impl Source {
    fn area(self) -> StoreArea {
        if self == Self::Outbox { StoreArea::Outbox } else { StoreArea::Tags }
    }
}

/// A push that is being put together.
struct Draft {
    source: Source,
    flight: Flight,
    records: HashSet<Id>,
    bytes: usize,
}

impl Session {
    /// Stores the next push, if there is anything to send.
    pub(super) fn prepare_push(&mut self, state: &State, source: Source) -> Result<()> {
        if self.pass.is_at_end {
            return self.end_pass(state, source);
        }
        let Some((push_id, last)) =
            self.commit(Some(state), |session, intake| session.gather(intake, source))?
        else {
            return Ok(());
        };
        match push_id {
            Some(push_id) => self.pass.ahead = Some((push_id, last)),
            None => self.pass.advance_to(last),
        }
        Ok(())
    }

    fn end_pass(&mut self, state: &State, source: Source) -> Result<()> {
        if !self.pass.is_phase_over() {
            if self.pass.begin_another() {
                return Ok(());
            }
        } else if !self.transfers.holds_up_deletions() {
            self.pass.begin_phase();
            // It brings what the server has done through references, which then needn't be sent.
            if self.pass.has_pushed && self.to_pull.is_empty() {
                self.to_pull.extend(self.zones.iter().cloned());
            }
            return Ok(());
        }
        self.transfers.forget_refusals();
        let has_pushed = std::mem::take(&mut self.pass).has_pushed;
        if source == Source::Lost {
            self.commit(Some(state), |_, intake| {
                intake.state.losses.clear();
                Ok(())
            })?;
        } else {
            self.wants_push = false;
            // The token moves past the device's own changes, and the server may have added to them.
            self.to_pull.extend(self.zones.iter().filter(|_| has_pushed).cloned());
        }
        Ok(())
    }

    /// Returns the id of the push if it has found edits, and the last row that it has looked at unless that was the end.
    fn gather(
        &self,
        intake: &mut Intake<'_, '_>,
        source: Source,
    ) -> Result<(Option<PushId>, Place)> {
        let mut draft =
            Draft { source, flight: Flight::default(), records: HashSet::new(), bytes: 0 };
        let keys = &Arc::clone(&intake.store).keys;
        // A row whose edit has found no room is looked at again.
        let mut done =
            self.pass.after.clone().unwrap_or_else(|| keys.area(source.area()).prefix().to_vec());
        let mut is_cut = false;
        let last = intake.for_rows(
            source.area(),
            self.pass.after.as_deref(),
            |intake, record_type, key, stored| {
                is_cut = !self.add_row(intake, &mut draft, (record_type, key), stored)?;
                if !is_cut {
                    done = keys.beside(source.area(), record_type.id, key);
                }
                Ok(!is_cut && self.room_in(&draft) > 0)
            },
        )?;
        let last = if is_cut { Some(done) } else { last };
        let mut flight = draft.flight;
        if flight.types.is_empty() {
            return Ok((None, last));
        }

        let State { tenant, history, device, .. } = intake.state.clone();
        let id = [ids::random(), ids::random()].map(u64::to_le_bytes).concat();
        flight.request = PushRequest { tenant, history, id, device, ..flight.request };
        // The server must never have a push that a power cut has made the device forget.
        intake.tx.set_durability(Durability::Synced);
        let key = Flight::key(intake.tx);
        intake.tx.kv_mut()?.set(key, flight.encode_to_vec())?;
        Ok((Some(flight.request.id), last))
    }

    fn room_in(&self, draft: &Draft) -> usize {
        let most = (PUSH_EDITS >> self.pass.halvings).max(1);
        if draft.bytes < PUSH_BYTES { most.saturating_sub(draft.records.len()) } else { 0 }
    }

    fn is_due(
        &self,
        draft: &Draft,
        (record_type, key): (&CompiledType, &[u8]),
        stored: &[u8],
    ) -> Result<bool> {
        let id = (record_type.id, key.to_vec());
        Ok(!self.pass.leaves_out(&id)
            && !draft.records.contains(&id)
            && !self.pass.postpones(phase_of(record_type, draft.source, stored)?))
    }

    /// Returns a record's row, if its edit can go into this push.
    fn due_row(
        &self,
        intake: &Intake<'_, '_>,
        draft: &Draft,
        (type_id, key): &Id,
    ) -> Result<Option<Bytes>> {
        let row =
            intake.tx.kv().get(intake.store.keys.beside(draft.source.area(), *type_id, key))?;
        let Some(stored) = row else { return Ok(None) };
        Ok(self
            .is_due(draft, (intake.store.type_numbered(*type_id)?, key), &stored)?
            .then_some(stored))
    }

    /// Adds a row's edit, after those that it needs. Returns whether there was room for them.
    fn add_row(
        &self,
        intake: &mut Intake<'_, '_>,
        draft: &mut Draft,
        (record_type, key): (&CompiledType, &[u8]),
        stored: &[u8],
    ) -> Result<bool> {
        if !self.is_due(draft, (record_type, key), stored)? {
            return Ok(true);
        }
        if stands_alone(record_type) {
            return self.add_edit(intake, draft, (record_type, key), stored).map(|()| true);
        }
        let is_due = |id: &Id| Ok(self.due_row(intake, draft, id)?.is_some());
        let group = intake.with_needs((record_type.id, key.to_vec()), draft.source, is_due)?;
        // A cycle has to go in one push.
        if group.len() > self.room_in(draft) && !draft.records.is_empty() {
            return Ok(false);
        }
        let store = Arc::clone(&intake.store);
        let mut waiting = VecDeque::from(group);
        while let Some(id) = waiting.pop_front() {
            let Some(stored) = self.due_row(intake, draft, &id)? else { continue };
            if self.room_in(draft) == 0 {
                return Ok(false);
            }
            self.add_edit(intake, draft, (store.type_numbered(id.0)?, &id.1), &stored)?;
            // Under its old key, a record that has moved may still hold a unique value.
            if draft.source == Source::Outbox
                && let Some(old) = Mark::of(&stored)?.moved_from
            {
                waiting.push_front((id.0, old));
            }
        }
        Ok(true)
    }

    fn add_edit(
        &self,
        intake: &mut Intake<'_, '_>,
        draft: &mut Draft,
        (record_type, key): (&CompiledType, &[u8]),
        stored: &[u8],
    ) -> Result<()> {
        let edit = match draft.source {
            Source::Outbox => self.edit_of(intake, record_type, key, draft)?,
            Source::Lost => intake.lost_version(record_type, key, Tag::of(stored)?)?,
        };
        if let Some(edit) = edit {
            draft.bytes += edit.encoded_len() + stored.len();
            draft.records.insert((record_type.id, key.to_vec()));
            draft.flight.request.edits.push(Edit {
                r#type: record_type.name().to_owned(),
                key: key.to_vec(),
                ..edit
            });
            draft.flight.types.push(record_type.id.0);
        }
        Ok(())
    }

    /// Returns what the server lacks of a record and can take, if anything.
    fn edit_of(
        &self,
        intake: &mut Intake<'_, '_>,
        record_type: &CompiledType,
        key: &[u8],
        draft: &mut Draft,
    ) -> Result<Option<Edit>> {
        let store = Arc::clone(&intake.store);
        let id = (record_type.id, key);
        let descriptor = &record_type.def().message;
        let Some(mark) = Mark::read(intake.tx.kv(), &store.keys, id)? else { return Ok(None) };
        if intake.waits_for_cause(&mark, &draft.records)? {
            self.pass.has_waited.set(true);
            return Ok(None);
        }
        let base = mark.base.as_deref();
        let ours = intake.body(record_type, key)?;
        let is_recreated = mark.is_recreated && base.is_some();
        let difference = match (base, &ours) {
            (Some(base), Some(ours)) if !is_recreated => Some(patch::diff(descriptor, base, ours)?),
            _ => None,
        };
        let is_unchanged = match &difference {
            Some((_, paths)) => paths.is_empty(),
            None => base.is_none() && ours.is_none(),
        };
        if is_unchanged || mark.is_deleted != ours.is_none() {
            return Mark::remove(intake.tx.kv_mut()?, &store.keys, id).map(|()| None);
        }

        if self.transfers.has_uploads()
            && assets::of_record(record_type, ours.as_deref())?
                .iter()
                .any(|it| self.transfers.is_sending(it))
        {
            return Ok(None);
        }

        let mut sent = ours.map(|ours| ours.to_vec());
        let lacking = self.lacking.get(&record_type.id);
        match (lacking, &mut sent) {
            (Some(None), _) => return Ok(None),
            (Some(Some(paths)), Some(sent)) => {
                let base = base.unwrap_or_default();
                for path in paths {
                    // After a revert, the server has records with fields that it can't take any more.
                    if strip(descriptor, base, path)?.len() == base.len() {
                        *sent = strip(descriptor, sent, path)?;
                    }
                }
            }
            _ => {}
        }
        let tag = Tag::read(intake.tx.kv(), &store.keys, id)?.filter(|_| base.is_some());
        let mut edit = Edit { tag: tag.map(|it| it.tag).unwrap_or_default(), ..Edit::default() };
        match (base, sent) {
            (Some(base), Some(sent)) if !is_recreated => {
                let known = difference.filter(|_| lacking.is_none());
                let (changed, paths) =
                    known.map_or_else(|| patch::diff(descriptor, base, &sent), Ok)?;
                edit.fields = paths.into_iter().map(|numbers| FieldPath { numbers }).collect();
                edit.record = Some(changed);
                if edit.fields.is_empty() {
                    return Ok(None);
                }
            }
            (_, whole) => edit.record = whole,
        }
        if mark.moved_from.is_some() && base.is_none() {
            let envelope =
                intake.tx.expect(record_type, key, Expect::Anything)?.and_then(|it| it.envelope);
            edit.created = envelope.and_then(|it| it.created.to_system_time()).map(Into::into);
        }
        if mark.is_recreated {
            draft.flight.recreated.push(draft.records.len() as u32);
            Mark { is_recreated: false, ..mark }.write(intake.tx.kv_mut()?, &store.keys, id)?;
        }
        Ok(Some(edit))
    }
}

/// Returns whether no edit of such a record depends on that of another.
fn stands_alone(record_type: &CompiledType) -> bool {
    !record_type.def().is_target
        && !record_type.def().has_zone
        && record_type.duties().next().is_none()
}

/// `stored` is the row of `source` that the edit would be made from.
fn phase_of(record_type: &CompiledType, source: Source, stored: &[u8]) -> Result<Phase> {
    if stands_alone(record_type) {
        return Ok(Phase::Saves);
    }
    let (is_deletion, is_effect) = match source {
        Source::Outbox => Mark::of(stored).map(|mark| (mark.is_deleted, mark.cause.is_some()))?,
        Source::Lost => {
            Tag::of(stored).map(|tag| (tag.is_deletion && tag.loss.is_some(), false))?
        }
    };
    let reaches_others =
        record_type.def().is_target || record_type.duties().any(|(_, duty)| *duty == Duty::Assets);
    Ok(match (is_effect, is_deletion && reaches_others) {
        (true, _) => Phase::Effects,
        (false, true) => Phase::Deletions,
        (false, false) => Phase::Saves,
    })
}

impl Intake<'_, '_> {
    /// Returns the server's version as the device had it, without any unsent edit.
    fn lost_version(
        &mut self,
        record_type: &CompiledType,
        key: &[u8],
        tag: Tag,
    ) -> Result<Option<Edit>> {
        let Some(lost) = tag.loss.and_then(|loss| self.state.losses.get(loss as usize)).cloned()
        else {
            return Ok(None);
        };
        let record = match Mark::read(self.tx.kv(), &self.store.keys, (record_type.id, key))? {
            Some(mark) => mark.base,
            None => self.body(record_type, key)?.map(|body| body.to_vec()),
        };
        if record.is_none() != tag.is_deletion {
            // The device has lost it too.
            return self.set_tag(record_type, key, &[], true).map(|()| None);
        }
        Ok(Some(Edit { tag: tag.tag, record, lost, ..Edit::default() }))
    }
}
