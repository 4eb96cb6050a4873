//! Sending the stored push, and taking in its answer.

use std::collections::HashSet;
use std::sync::Arc;

use lodger_schema::Duty;

use super::conflicts::ConflictReason;
use super::pass::Note;
use super::receive::Intake;
use super::state::{Flight, State};
use super::{Session, Transport};
use crate::error::{Error, ErrorKind, Result};
use crate::format::ids::TypeId;
use crate::record::wire::patch::{self, is_same};
use crate::schema::compiled::CompiledType;
use crate::store::outbox::{Beside, Mark};
use crate::sync::hub::PUSH_EDITS;
use crate::sync::messages::{Change, Edit, PushResponse, Rejection, RejectionReason, ResetReason};
use crate::typed::Asset;

/// The place of a rejection that has caused an error.
struct Unfit(u32);

impl Session {
    pub(super) fn send(
        &mut self,
        server: &mut dyn Transport,
        state: &State,
        flight: &Flight,
    ) -> Result<()> {
        let response = match server.push(&flight.request) {
            Err(error) if error.kind() == ErrorKind::TooLarge => {
                self.turned_away(state, flight, &error)?
            }
            response => response?,
        };
        // The places of the rejections that this device can't take in. The others must go on.
        let mut unfit = HashSet::new();
        let notes = loop {
            let settle = |session: &Self, intake: &mut Intake<'_, '_>| {
                session.settle(intake, flight, &response, &unfit)
            };
            match self.commit(Some(state), settle) {
                Ok(notes) => break notes,
                Err(error) => match error.attachment::<Unfit>() {
                    Some(&Unfit(place)) if unfit.insert(place) => self.held_up = Some(error),
                    _ => return Err(error),
                },
            }
        };
        let Some(notes) = notes else { return Ok(()) };
        // Another session may have made the push, out of other rows.
        let ahead = self.pass.ahead.take().filter(|(id, _)| *id == flight.request.id);
        if response.applied {
            self.pass.has_pushed = true;
            self.pass.has_advanced = true;
            self.wants_push = true;
            ahead.into_iter().for_each(|(_, last)| self.pass.advance_to(last));
        }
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
        let rejection = Rejection::new(RejectionReason::Invalid, error.to_string());
        response.rejections.push(Rejection { current, ..rejection });
        Ok(response)
    }

    fn settle(
        &self,
        intake: &mut Intake<'_, '_>,
        flight: &Flight,
        response: &PushResponse,
        unfit: &HashSet<u32>,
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
            intake.state.hold(&response.tags);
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
            if reset.reason() == ResetReason::Revoked {
                intake.note_revoke(|_| true)?;
                intake.state.losses.clear();
                return Ok(vec![Note::Revoked]);
            }
            return intake.note_loss(reset, &response.history).map(|()| Vec::new());
        }
        intake.state.history.clone_from(&response.history);
        let mut notes = Vec::new();
        for rejection in &response.rejections {
            let Some((record_type, edit)) = edit_at(rejection.edit as usize) else { continue };
            if unfit.contains(&rejection.edit) {
                intake.disown_if_lost(record_type, edit)?;
                notes.push(Note::Held((record_type.id, edit.key.clone())));
                continue;
            }
            let blame = |error: Error| {
                if error.is_about_storage() { error } else { error.attach(Unfit(rejection.edit)) }
            };
            notes.extend(self.take_rejection(intake, record_type, edit, rejection).map_err(blame)?);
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
            // It waits for an upgrade of this device, and pulls will say so.
            intake.disown_if_lost(record_type, edit)?;
            return Ok(Some(Note::Lacking(record_type.id, Vec::new())));
        }
        let known = self.lacking.get(&record_type.id).and_then(Option::as_ref);
        let is_news = known
            .is_none_or(|known| rejection.fields.iter().any(|it| !known.contains(&it.numbers)));
        let rejection = self.transfers.refusal_of(&rejection.assets).unwrap_or(rejection);
        let has_references =
            record_type.duties().any(|(_, duty)| matches!(duty, Duty::Reference { .. }));
        let is_moved = edit.created.is_some();
        let is_rescue =
            has_references && (current.record.is_some() || is_moved) && edit.lost.is_empty();
        let reason = match rejection.reason() {
            Assets if intake.has_all(&rejection.assets)? => {
                return Ok(Some(Note::Wanted(rejection.assets.clone(), is_rescue)));
            }
            Changed | Superseded => {
                return intake.receive(record_type, &current).map(|()| Some(Note::Merged(id)));
            }
            TooNew if edit.lost.is_empty() && (is_news || rejection.fields.is_empty()) => {
                return Ok(Some(Note::Lacking(record_type.id, rejection.fields.clone())));
            }
            Diverged => ConflictReason::Diverged,
            // It may depend on an edit that waits for an asset.
            _ if self.transfers.has_uploads() && edit.lost.is_empty() => {
                return Ok(Some(if is_rescue { Note::HeldRescue(id) } else { Note::Held(id) }));
            }
            _ if self.pass.has_postponed()
                || self.pass.refused.get(&id) != Some(&self.totals.pushed) =>
            {
                return Ok(Some(Note::Refused(id)));
            }
            Duplicate => ConflictReason::Duplicate,
            Quota => ConflictReason::Quota,
            Denied => ConflictReason::Denied,
            Reference | Assets => ConflictReason::Reference,
            Unspecified | TooNew | Invalid => ConflictReason::Invalid,
        };

        let keys = &Arc::clone(&intake.store).keys;
        let record_id = (record_type.id, &edit.key[..]);
        let (lost, own) = if edit.lost.is_empty() {
            // All that is unsent goes with it, also what has been edited since.
            let own = Mark::read(intake.tx.kv(), keys, record_id)?.and_then(|mark| mark.own);
            Mark::remove(intake.tx.kv_mut()?, keys, record_id)?;
            (intake.body(record_type, &edit.key)?.map(|body| body.to_vec()), own)
        } else {
            (edit.record.clone(), None)
        };
        if is_moved || (lost.is_none() && current.record.is_some()) {
            intake.undo_effects(record_type, &edit.key)?;
        }
        let lost = lost.or(own);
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
}

impl Intake<'_, '_> {
    fn has_all(&self, assets: &[Asset]) -> Result<bool> {
        assets
            .iter()
            .try_fold(!assets.is_empty(), |so_far, asset| Ok(so_far && self.tx.has_asset(asset)?))
    }

    /// Makes a lost version that can't be returned an edit of a record that the server has never had.
    fn disown_if_lost(&mut self, record_type: &CompiledType, edit: &Edit) -> Result<()> {
        if edit.lost.is_empty() {
            return Ok(());
        }
        let key = &edit.key[..];
        let is_deleted = self.body(record_type, key)?.is_none();
        let mark = Mark { is_deleted, ..Mark::default() };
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
                    patch::Rivals::Erase,
                )?),
                (_, whole) => whole.clone(),
            };
            let ours = self.body(record_type, id.1)?;
            if !mark.is_recreated && is_same(descriptor, base.as_deref(), ours.as_deref()) {
                Mark::remove(self.tx.kv_mut()?, &store.keys, id)?;
            } else {
                Mark { base, made_in: Mark::now(&store), moved_from: None, ..mark }.write(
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
