//! The three jobs that go through all of a device's records, a step at a time.
//!
//! - When a store becomes a device's, each record that it has gets a mark.
//! - When the server has lost changes, each tag that lies in them is flagged, to be returned.
//! - After a pull from the start, each record that it didn't name is *swept*: the server has deleted it,
//!   and has purged the deletion. A tag says in which generation it was last named.
//!
//! Each can begin again after a crash, and the state says that it has to.

use std::sync::Arc;

use super::Session;
use super::receive::Intake;
use super::state::State;
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::areas::StoreArea;
use crate::format::ids::TypeId;
use crate::kv::Bytes;
use crate::kv::tuple::{Packed, pack, unpack};
use crate::schema::compiled::CompiledType;
use crate::steps::StepLimit;
use crate::store::feed::{FEED, FeedEntry, FeedItem, FeedItems};
use crate::store::outbox::{Beside, Mark, Tag};
use crate::sync::messages::{Change, Reset, ResetReason};

pub(super) struct Sweep {
    pub(super) generation: u64,
    pub(super) zone: Option<String>,
    /// Those that the server has sent. It says nothing of others.
    pub(super) types: Vec<TypeId>,
    pub(super) after: Option<Vec<u8>>,
}

impl Session {
    pub(super) fn mark(&mut self, state: &State) -> Result<()> {
        let last = self.commit(Some(state), |session, intake| {
            let after = session.marked.as_deref();
            if intake.state.has_unmarked {
                intake.mark_inherited(after)
            } else {
                intake.flag_lost(after)
            }
        })?;
        last.into_iter().for_each(|last| self.marked = last);
        Ok(())
    }

    pub(super) fn sweep(&mut self) -> Result<()> {
        let Some(sweep) = self.sweep.take() else { return Ok(()) };
        // If this fails, the next pull finds that the sweep is still due.
        let last = self.commit(None, |_, intake| intake.sweep(&sweep))?.flatten();
        self.sweep = last.map(|last| Sweep { after: Some(last), ..sweep });
        Ok(())
    }
}

impl Intake<'_, '_> {
    pub(super) fn note_loss(&mut self, reset: &Reset, history: &[u8]) -> Result<()> {
        if reset.reason() != ResetReason::Lost {
            let message =
                "the server asks for a kind of reset that needs a newer version of Lodger";
            return Err(Error::new(ErrorKind::UnsupportedFormat, message));
        }
        let lost = std::mem::replace(&mut self.state.history, history.to_vec());
        self.state.losses.push(lost);
        self.state.survived = Some(reset.survived.clone());
        self.state.feeds.clear();
        Ok(())
    }

    /// Each of these returns its last row, unless it is done.
    fn mark_inherited(&mut self, after: Option<&[u8]>) -> Result<Option<Vec<u8>>> {
        let store = Arc::clone(&self.store);
        let after = after.map(unpack).transpose().or_corrupt(FEED)?.unwrap_or_default();
        let rows = StepLimit::USUAL.rows;
        let saves =
            FeedItems::after(self.tx.kv(), &store, None, &[(StoreArea::Saves, after)], rows);
        let saves: Vec<FeedItem<'_>> = saves.with_hidden().take(rows).collect::<Result<_>>()?;
        for save in &saves {
            let id = (save.record_type.id, &*save.key);
            let tx = self.tx.kv_mut()?;
            if Mark::read(tx, &store.keys, id)?.is_none()
                && Tag::read(tx, &store.keys, id)?.is_none()
            {
                Mark::default().write(tx, &store.keys, id)?;
            }
        }
        self.state.has_unmarked = saves.len() == rows;
        Ok(saves.last().filter(|_| self.state.has_unmarked).map(|last| pack(last.version)))
    }

    fn flag_lost(&mut self, after: Option<&[u8]>) -> Result<Option<Vec<u8>>> {
        let Some(survived) = self.state.survived.clone() else { return Ok(None) };
        let loss = Some(self.state.losses.len().saturating_sub(1) as u32);
        let last = self.for_rows(StoreArea::Tags, after, |intake, record_type, key, stored| {
            let tag = Tag::of(stored)?;
            if tag.loss.is_none() && tag.tag > survived {
                Tag { loss, ..tag }.write(
                    intake.tx.kv_mut()?,
                    &intake.store.keys,
                    (record_type.id, key),
                )?;
            }
            Ok(true)
        })?;
        self.state.survived.take_if(|_| last.is_none());
        Ok(last)
    }

    fn sweep(&mut self, sweep: &Sweep) -> Result<Option<Vec<u8>>> {
        let generation = sweep.generation;
        if self.state.feed(&sweep.zone).unswept != Some(generation) {
            return Ok(None);
        }
        let last = self.for_rows(
            StoreArea::Tags,
            sweep.after.as_deref(),
            |intake, record_type, key, stored| {
                let tag = Tag::of(stored)?;
                let entry = FeedEntry::new(&intake.store.keys, record_type, key)?;
                let was_pulled = sweep.types.contains(&record_type.id)
                    && sweep.zone.as_ref().is_none_or(|it| entry.is_in(it));
                if was_pulled
                    && tag.generation < generation
                    && !tag.is_deletion
                    && tag.loss.is_none()
                {
                    intake
                        .receive(record_type, &Change { key: key.to_vec(), ..Change::default() })?;
                }
                Ok(intake.tx.usage().bytes_written < StepLimit::LONG.bytes as u64)
            },
        )?;
        self.state.feed(&sweep.zone).unswept.take_if(|_| last.is_none());
        Ok(last)
    }

    /// Goes through the next rows of an area that lie beside records, while `each` has room for more.
    /// Returns the last key that it has passed, unless that was the area's last.
    pub(super) fn for_rows(
        &mut self,
        area: StoreArea,
        after: Option<&[u8]>,
        mut each: impl FnMut(&mut Self, &CompiledType, &[u8], &Bytes) -> Result<bool>,
    ) -> Result<Option<Vec<u8>>> {
        let store = Arc::clone(&self.store);
        let space = store.keys.area(area);
        let range = space.range().after(after.unwrap_or(space.prefix()));
        let limit = StepLimit { bytes: StepLimit::LONG.bytes, ..StepLimit::USUAL };
        // An edit of another record is no reason to begin again.
        let step = limit.take(self.tx.kv().snapshot().range(range).limit(limit.rows + 1))?;
        for (row, stored) in &step.rows {
            let (type_id, Packed(key)) = space.unpack(row).or_corrupt("a key of the device")?;
            let record_type = store.stored_schema.types.iter().find(|it| it.id == type_id);
            if !record_type.map_or(Ok(true), |record_type| each(self, record_type, key, stored))? {
                return Ok(Some(row.to_vec()));
            }
        }
        Ok(step.next.and(step.rows.last()).map(|(row, _)| row.to_vec()))
    }
}
