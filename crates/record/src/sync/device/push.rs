//! Sending the outbox, or the versions that the server has lost.
//!
//! A push is stored before it is sent, with its id. So after a lost answer or a crash the very same one
//! goes again, and the server applies it once. The records stay free to be edited meanwhile: what is
//! acknowledged becomes their base, and whatever differs from that stays in the outbox.
//!
//! A *pass* goes through the rows in key order, which isn't the order in which edits depend on each
//! other. So an edit that is refused waits for the next pass. It becomes a conflict only when it is
//! refused again and the server has taken nothing in between.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use prost::Message;

use super::conflicts::ConflictReason;
use super::receive::Intake;
use super::state::{Flight, State};
use super::{Session, Transport};
use crate::error::{Error, ErrorKind, Result};
use crate::format::areas::StoreArea;
use crate::format::ids::{self, TypeId};
use crate::kv::Durability;
use crate::record::wire::patch::{self, is_same};
use crate::record::wire::unknown::strip;
use crate::schema::compiled::CompiledType;
use crate::store::outbox::{Beside, Mark, Tag};
use crate::sync::hub::PUSH_EDITS;
use crate::sync::messages::{
    Change, Edit, FieldPath, PushRequest, PushResponse, Rejection, RejectionReason,
};

/// A push ends with the record that takes it past this.
const PUSH_BYTES: usize = 2 << 20;

type Id = (TypeId, Vec<u8>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Outbox,
    Lost,
}

#[derive(Default)]
pub(super) struct Pass {
    /// The last row that is done.
    after: Option<Vec<u8>>,
    /// Where it will be once the push that is under way has been applied. `None` is the end.
    ahead: Option<Option<Vec<u8>>>,
    is_at_end: bool,
    /// Those that wait for the next pass.
    skipped: HashSet<Id>,
    /// Those that have been merged in this pass. One that keeps changing mustn't hold up the others.
    merged: HashSet<Id>,
    /// How many edits the server had taken when each was last refused.
    refused: HashMap<Id, u64>,
    /// How often a push has been too large.
    halvings: u32,
    has_pushed: bool,
}

/// What a session is to remember of a rejected edit.
enum Note {
    Merged(Id),
    Refused(Id),
    Lacking(TypeId, Vec<FieldPath>),
}

impl Session {
    /// Stores the next push, if there is anything to send.
    pub(super) fn prepare_push(&mut self, state: &State, source: Source) -> Result<()> {
        if self.pass.is_at_end {
            return self.end_pass(state, source);
        }
        let Some((has_edits, last)) =
            self.commit(Some(state), |session, intake| session.gather(intake, source))?
        else {
            return Ok(());
        };
        self.pass.ahead = Some(last);
        if !has_edits {
            self.pass.advance();
        }
        Ok(())
    }

    fn end_pass(&mut self, state: &State, source: Source) -> Result<()> {
        let ended = std::mem::take(&mut self.pass);
        if !ended.skipped.is_empty() {
            self.pass =
                Pass { refused: ended.refused, has_pushed: ended.has_pushed, ..Pass::default() };
        } else if source == Source::Lost {
            self.commit(Some(state), |_, intake| {
                intake.state.losses.clear();
                Ok(())
            })?;
        } else {
            self.wants_push = false;
            // The token moves past the device's own changes, and the server may have added to them.
            self.to_pull.extend(self.zones.iter().filter(|_| ended.has_pushed).cloned());
        }
        Ok(())
    }

    /// Returns whether it has found edits, and the last row that it has looked at unless that was the end.
    fn gather(
        &self,
        intake: &mut Intake<'_, '_>,
        source: Source,
    ) -> Result<(bool, Option<Vec<u8>>)> {
        let mut flight = Flight::default();
        let mut bytes = 0;
        let area = if source == Source::Outbox { StoreArea::Outbox } else { StoreArea::Tags };
        let last = intake.for_rows(
            area,
            self.pass.after.as_deref(),
            |intake, record_type, key, stored| {
                let edit = match source {
                    _ if self.pass.skipped.contains(&(record_type.id, key.to_vec())) => None,
                    Source::Outbox => self.edit_of(intake, record_type, key, &mut flight)?,
                    Source::Lost => intake.lost_version(record_type, key, Tag::of(stored)?)?,
                };
                if let Some(edit) = edit {
                    bytes += edit.encoded_len() + stored.len();
                    flight.request.edits.push(Edit {
                        r#type: record_type.name().to_owned(),
                        key: key.to_vec(),
                        ..edit
                    });
                    flight.types.push(record_type.id.0);
                }
                Ok(bytes < PUSH_BYTES && flight.types.len() < PUSH_EDITS >> self.pass.halvings)
            },
        )?;
        if flight.types.is_empty() {
            return Ok((false, last));
        }

        let State { tenant, history, device, .. } = intake.state.clone();
        let id = [ids::random(), ids::random()].map(u64::to_le_bytes).concat();
        flight.request = PushRequest { tenant, history, id, device, ..flight.request };
        // The server must never have a push that a power cut has made the device forget.
        intake.tx.set_durability(Durability::Synced);
        let key = Flight::key(intake.tx);
        intake.tx.kv_mut()?.set(key, flight.encode_to_vec())?;
        Ok((true, last))
    }

    /// Returns what the server lacks of a record and can take, if anything.
    fn edit_of(
        &self,
        intake: &mut Intake<'_, '_>,
        record_type: &CompiledType,
        key: &[u8],
        flight: &mut Flight,
    ) -> Result<Option<Edit>> {
        let store = Arc::clone(&intake.store);
        let id = (record_type.id, key);
        let descriptor = &record_type.def().message;
        let Some(mark) = Mark::read(intake.tx.kv(), &store.keys, id)? else { return Ok(None) };
        let base = mark.base.as_deref();
        let ours = intake.body(record_type, key)?;
        let is_recreated = mark.is_recreated && base.is_some();
        if mark.is_deleted != ours.is_none()
            || !is_recreated && is_same(descriptor, base, ours.as_deref())
        {
            return Mark::remove(intake.tx.kv_mut()?, &store.keys, id).map(|()| None);
        }

        let mut sent = ours.map(|ours| ours.to_vec());
        match (self.lacking.get(&record_type.id), &mut sent) {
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
                let (changed, paths) = patch::diff(descriptor, base, &sent)?;
                edit.fields = paths.into_iter().map(|numbers| FieldPath { numbers }).collect();
                edit.record = Some(changed);
                if edit.fields.is_empty() {
                    return Ok(None);
                }
            }
            (_, whole) => edit.record = whole,
        }
        if mark.is_recreated {
            flight.recreated.push(flight.types.len() as u32);
            Mark { is_recreated: false, ..mark }.write(intake.tx.kv_mut()?, &store.keys, id)?;
        }
        Ok(Some(edit))
    }

    pub(super) fn send(
        &mut self,
        server: &mut dyn Transport,
        state: &State,
        flight: &Flight,
    ) -> Result<()> {
        let response = match server.push(&flight.request) {
            Err(error)
                if matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::InvalidArgument) =>
            {
                self.turned_away(state, flight, &error)?
            }
            response => response?,
        };
        let notes =
            self.commit(Some(state), |session, intake| session.settle(intake, flight, &response))?;
        let Some(notes) = notes else { return Ok(()) };
        if response.applied {
            self.pass.has_pushed = true;
            self.wants_push = true;
            self.pass.advance();
        }
        self.pass.ahead = None;
        notes.into_iter().for_each(|note| self.remember(note));
        Ok(())
    }

    /// Stands in for the answer to a push that the server won't look at. Only a single edit is to blame.
    fn turned_away(
        &mut self,
        state: &State,
        flight: &Flight,
        error: &Error,
    ) -> Result<PushResponse> {
        let mut response =
            PushResponse { history: state.history.clone(), ..PushResponse::default() };
        let ([edit], [type_id]) = (&flight.request.edits[..], &flight.types[..]) else {
            self.pass.halvings = (PUSH_EDITS / flight.types.len().max(1)).ilog2() + 1;
            return Ok(response);
        };
        let mark = self
            .store
            .read(|tx| Mark::read(tx.kv(), &tx.state.keys, (TypeId(*type_id), &edit.key)))?;
        let current = Change {
            tag: edit.tag.clone(),
            record: mark.and_then(|it| it.base),
            ..Change::default()
        };
        let current = Some(current).filter(|_| edit.lost.is_empty());
        let reason = RejectionReason::Invalid.into();
        response.rejections.push(Rejection {
            reason,
            message: error.to_string(),
            current,
            ..Rejection::default()
        });
        Ok(response)
    }

    fn settle(
        &self,
        intake: &mut Intake<'_, '_>,
        flight: &Flight,
        response: &PushResponse,
    ) -> Result<Vec<Note>> {
        let store = Arc::clone(&intake.store);
        let key = Flight::key(intake.tx);
        intake.tx.kv_mut()?.clear(key)?;
        let edits = &flight.request.edits;
        let edit_at = |place: usize| {
            Some((store.type_numbered(TypeId(*flight.types.get(place)?)).ok()?, edits.get(place)?))
        };

        if response.applied && response.tags.len() == edits.len() {
            intake.state.history.clone_from(&response.history);
            for (place, tag) in response.tags.iter().enumerate() {
                edit_at(place)
                    .into_iter()
                    .try_for_each(|(it, edit)| intake.acknowledge(it, edit, tag))?;
            }
            return Ok(Vec::new());
        }
        for (record_type, edit) in
            flight.recreated.iter().filter_map(|&place| edit_at(place as usize))
        {
            let id = (record_type.id, &edit.key[..]);
            if let Some(mark) =
                Mark::read(intake.tx.kv(), &store.keys, id)?.filter(|it| !it.is_deleted)
            {
                Mark { is_recreated: true, ..mark }.write(intake.tx.kv_mut()?, &store.keys, id)?;
            }
        }
        if let Some(reset) = &response.reset {
            return intake.note_loss(reset, &response.history).map(|()| Vec::new());
        }
        intake.state.history.clone_from(&response.history);
        let mut notes = Vec::new();
        for rejection in &response.rejections {
            if let Some((record_type, edit)) = edit_at(rejection.edit as usize) {
                notes.extend(self.take_rejection(intake, record_type, edit, rejection)?);
            }
        }
        Ok(notes)
    }

    fn take_rejection(
        &self,
        intake: &mut Intake<'_, '_>,
        record_type: &CompiledType,
        edit: &Edit,
        rejection: &Rejection,
    ) -> Result<Option<Note>> {
        use RejectionReason::*;
        let id = (record_type.id, edit.key.clone());
        let current =
            Change { key: edit.key.clone(), ..rejection.current.clone().unwrap_or_default() };
        if intake.check(record_type, &current).is_err() {
            // It waits for an upgrade of this device, and pulls will say so. A lost version becomes an edit.
            if !edit.lost.is_empty() {
                intake.disown(record_type, &edit.key)?;
            }
            return Ok(Some(Note::Lacking(record_type.id, Vec::new())));
        }
        let known = self.lacking.get(&record_type.id).and_then(Option::as_ref);
        let is_news = known
            .is_none_or(|known| rejection.fields.iter().any(|it| !known.contains(&it.numbers)));
        let reason = match rejection.reason() {
            Changed | Superseded => {
                return intake.receive(record_type, &current).map(|()| Some(Note::Merged(id)));
            }
            TooNew if edit.lost.is_empty() && (is_news || rejection.fields.is_empty()) => {
                return Ok(Some(Note::Lacking(record_type.id, rejection.fields.clone())));
            }
            Diverged => ConflictReason::Diverged,
            _ if self.pass.refused.get(&id) != Some(&self.totals.pushed) => {
                return Ok(Some(Note::Refused(id)));
            }
            Duplicate => ConflictReason::Duplicate,
            Quota => ConflictReason::Quota,
            Denied => ConflictReason::Denied,
            Unspecified | TooNew | Invalid => ConflictReason::Invalid,
        };

        let keys = &Arc::clone(&intake.store).keys;
        let record_id = (record_type.id, &edit.key[..]);
        let lost = if edit.lost.is_empty() {
            // All that is unsent goes with it, also what has been edited since.
            Mark::remove(intake.tx.kv_mut()?, keys, record_id)?;
            intake.body(record_type, &edit.key)?.map(|body| body.to_vec())
        } else {
            edit.record.clone()
        };
        if !is_same(&record_type.def().message, lost.as_deref(), current.record.as_deref()) {
            intake.list_conflict(
                record_id,
                current.record.as_deref(),
                lost.as_deref(),
                reason,
                &rejection.message,
            )?;
        }
        intake.receive(record_type, &current).map(|()| None)
    }

    fn remember(&mut self, note: Note) {
        match note {
            Note::Merged(id) if self.pass.merged.insert(id.clone()) => {}
            Note::Merged(id) => drop(self.pass.skipped.insert(id)),
            Note::Refused(id) => {
                self.pass.refused.insert(id.clone(), self.totals.pushed);
                self.pass.skipped.insert(id);
            }
            Note::Lacking(type_id, fields) if fields.is_empty() => {
                drop(self.lacking.insert(type_id, None))
            }
            Note::Lacking(type_id, fields) => {
                let known = self.lacking.entry(type_id).or_insert_with(|| Some(Default::default()));
                known
                    .iter_mut()
                    .for_each(|known| known.extend(fields.iter().map(|it| it.numbers.clone())));
            }
        }
    }
}

impl Pass {
    fn advance(&mut self) {
        if let Some(ahead) = self.ahead.take() {
            self.is_at_end = ahead.is_none();
            self.after = ahead;
        }
    }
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

    /// Makes a record one that the server has never had.
    fn disown(&mut self, record_type: &CompiledType, key: &[u8]) -> Result<()> {
        let is_deleted = self.body(record_type, key)?.is_none();
        let mark = Mark { is_deleted, is_inherited: true, ..Mark::default() };
        mark.write(self.tx.kv_mut()?, &self.store.keys, (record_type.id, key))?;
        self.set_tag(record_type, key, &[], true)
    }

    fn acknowledge(&mut self, record_type: &CompiledType, edit: &Edit, tag: &[u8]) -> Result<()> {
        let store = Arc::clone(&self.store);
        let id = (record_type.id, &edit.key[..]);
        let descriptor = &record_type.def().message;
        self.totals.pushed += 1;
        if let Some(mark) =
            Mark::read(self.tx.kv(), &store.keys, id)?.filter(|_| edit.lost.is_empty())
        {
            let base = match (&mark.base, &edit.record) {
                (Some(base), Some(changed)) if !edit.fields.is_empty() => Some(patch::apply(
                    descriptor,
                    base,
                    changed,
                    edit.fields.iter().map(|it| &it.numbers[..]),
                )?),
                (_, whole) => whole.clone(),
            };
            let ours = self.body(record_type, id.1)?;
            if !mark.is_recreated && is_same(descriptor, base.as_deref(), ours.as_deref()) {
                Mark::remove(self.tx.kv_mut()?, &store.keys, id)?;
            } else {
                Mark { base, is_inherited: false, ..mark }.write(
                    self.tx.kv_mut()?,
                    &store.keys,
                    id,
                )?;
            }
        }
        if edit.record.is_none() {
            self.schedule_erasure();
        }
        self.set_tag(record_type, id.1, tag, edit.record.is_none())
    }
}
