//! Bringing one replica what another has.
//!
//! A new replica is filled in key order, a short transaction at a time. It always holds the keys below
//! its mark exactly as they were at its position. Each step reads one snapshot of the home, replays
//! the log up to there on the keys that it has, and takes the next keys from that same snapshot.

use std::sync::Arc;

use lodger_schema::Definition;

use super::lifecycle::{FULL, Replica, commit};
use super::log::{Entries, LogEntry, Position};
use crate::admin::transfer;
use crate::error::{Error, Result};
use crate::format::agenda::{self, Chore, Task};
use crate::format::areas::StoreArea;
use crate::format::ids::Epoch;
use crate::format::layout::DatabaseArea;
use crate::kv;
use crate::kv::tuple::Packed;
use crate::kv::unstable::Replication;
use crate::kv::{Bytes, Subspace};
use crate::schema::store_schema::StoreSchema;
use crate::steps::{Step, StepLimit};
use crate::store::role::{Duty, Part, fenced};
use crate::store::state::StoreState;

/// Which of two replicas has failed. Blaming the wrong one could cost the store its last good copy.
#[derive(Debug)]
pub enum FollowError {
    /// The one that was read.
    Source(Error),
    /// The one that was written.
    Follower(Error),
}

/// What one step has done for a replica.
#[derive(Clone, Copy, Debug, Default)]
pub struct Filled {
    /// The bytes that it has written.
    pub bytes: u64,
    /// Whether it now has all keys, and all of the log.
    pub is_done: bool,
}

/// What this process knows of a follower.
#[derive(Default)]
pub(super) struct Known {
    position: Option<Position>,
    /// The last that it has been sent.
    schema: Option<StoreSchema>,
}

/// What a follower gets from one snapshot of its source.
struct LogBatch {
    log: Entries,
    schema_update: Option<SchemaUpdate>,
    /// For a replica that is being filled: its next keys, without their prefix.
    rows: Option<Step>,
}

/// What changes with a store's schema, but lies outside the store and so outside its log.
struct SchemaUpdate {
    schema: StoreSchema,
    versions: Vec<Arc<Definition>>,
    /// Its notes for the sweep, without their prefix.
    trash: Vec<(Bytes, Bytes)>,
}

/// Where a batch has left a follower.
struct Applied {
    position: Position,
    /// `None` if the follower wasn't where the batch starts, and has taken nothing.
    bytes: Option<u64>,
}

impl Replica {
    /// Replays the log of `source` as far as `target` at least, and returns its own position.
    pub fn follow(
        &self,
        source: &Self,
        epoch: Epoch,
        target: Position,
    ) -> Result<Position, FollowError> {
        let mut known = self.known.lock();
        loop {
            if let Some(position) = known.position.filter(|&position| position >= target) {
                return Ok(position);
            }
            self.step(source, epoch, &mut known, None)?;
        }
    }

    /// Takes one step in filling it from its home.
    pub fn fill(&self, home: &Self, epoch: Epoch) -> Result<Filled, FollowError> {
        let duty = self.db.0.kv.try_read(|tx| self.duty_in(tx, epoch));
        let Duty::Filling(_, mark) = duty.map_err(FollowError::Follower)? else {
            return Err(FollowError::Follower(fenced("the copy is no longer being filled")));
        };
        self.step(home, epoch, &mut self.known.lock(), Some(&mark))
    }

    fn step(
        &self,
        source: &Self,
        epoch: Epoch,
        known: &mut Known,
        mark: Option<&[u8]>,
    ) -> Result<Filled, FollowError> {
        // After an error nobody knows where the follower is, so the next step asks it first.
        let Some(from) = known.position.take() else {
            known.position = Some(self.position_now(epoch)?);
            return Ok(Filled::default());
        };

        // Read a batch from the source.
        let read = |tx: &kv::Transaction| source.read_batch(tx, from, known.schema.as_ref(), mark);
        let Some(batch) = source.db.0.kv.try_read(read).map_err(FollowError::Source)? else {
            source.check_kept(epoch, from).map_err(FollowError::Source)?;
            // Another process may have brought it further, and trimmed the log.
            let now = self.position_now(epoch)?;
            if now == from {
                let message = "the copy is too far behind its home, or has left its course";
                return Err(FollowError::Follower(fenced(message)));
            }
            known.position = Some(now);
            return Ok(Filled::default());
        };
        if batch.log.entries.is_empty() && mark.is_none() {
            return Err(FollowError::Source(fenced("the home has lost the end of its log")));
        }

        // Write it to the follower.
        let apply = |tx: &mut kv::Transaction| self.apply(tx, epoch, from, mark, &batch);
        let applied = commit(&self.db, apply).map_err(FollowError::Follower)?;
        known.position = Some(applied.position);
        let Some(bytes) = applied.bytes else { return Ok(Filled::default()) };
        if let Some(update) = batch.schema_update {
            known.schema = Some(update.schema);
        }
        Ok(Filled { bytes, is_done: batch.rows.is_some_and(|rows| rows.next.is_none()) })
    }

    /// A position from a later epoch is higher than any of ours, but says nothing about them.
    fn position_now(&self, epoch: Epoch) -> Result<Position, FollowError> {
        let read = |tx: &kv::Transaction| {
            self.duty_in(tx, epoch)?;
            self.log().head(tx.reader())
        };
        self.db.0.kv.try_read(read).map_err(FollowError::Follower)
    }

    /// Returns `None` if the log doesn't pass through `from`.
    fn read_batch(
        &self,
        tx: &kv::Transaction,
        from: Position,
        sent: Option<&StoreSchema>,
        mark: Option<&[u8]>,
    ) -> Result<Option<LogBatch>> {
        tx.prefetch([self.keys.header()]);
        let Some(log) = self.log().after(tx, from)? else { return Ok(None) };
        let state = StoreState::load(&self.db, tx, self.id)?;
        let has_new_schema = sent != Some(&state.header.schema);
        let schema_update = has_new_schema.then(|| self.schema_update(tx, &state)).transpose()?;
        // Keys of this snapshot fit the follower only once it has the whole log.
        let rows =
            mark.filter(|_| !log.more).map(|mark| StepLimit::USUAL.take(self.rows(tx, mark)));
        Ok(Some(LogBatch { log, schema_update, rows: rows.transpose()? }))
    }

    fn schema_update(&self, tx: &kv::Transaction, state: &StoreState) -> Result<SchemaUpdate> {
        let space = DatabaseArea::Trash.space().child(self.id);
        let notes = tx.range(&space).rows()?.into_iter();
        let notes = notes.map(|(key, value)| (key.tail(space.prefix().len()), value));
        Ok(SchemaUpdate {
            schema: state.header.schema.clone(),
            versions: transfer::versions(&self.db, tx, state)?,
            trash: notes.filter(|(key, _)| !key.is_empty()).collect(),
        })
    }

    fn apply(
        &self,
        tx: &mut kv::Transaction,
        epoch: Epoch,
        from: Position,
        mark: Option<&[u8]>,
        batch: &LogBatch,
    ) -> Result<Applied> {
        let store = self.keys.all();
        tx.prefetch([Part::State.key(&self.keys)]);
        for entry in &batch.log.entries {
            tx.prefetch_for_replay(store, &entry.recording);
        }

        // Another process may have been quicker.
        let mut position = self.log().head_from(tx, from)?;
        let expected = mark.map_or(Duty::Copy, |mark| Duty::Filling(epoch, mark.to_vec()));
        let has_other_duty = self.duty_in(tx, epoch)? != expected;
        if position != from || (has_other_duty && mark.is_some()) {
            return Ok(Applied { position, bytes: None });
        }
        if has_other_duty {
            return Err(fenced("the node's replica is no copy"));
        }

        let held = store.range().before(&store.pack(Packed(mark.unwrap_or(FULL))));
        for LogEntry { position: at, recording } in &batch.log.entries {
            tx.replay(store, recording, at.version.0, &held)?;
            self.log().append(tx, at.epoch, Some(at.version), recording)?;
            position = *at;
        }
        if let Some(update) = &batch.schema_update {
            self.db.0.catalog.adopt(tx, &update.versions)?;
            for (key, value) in &update.trash {
                tx.set(DatabaseArea::Trash.space().pack((self.id, Packed(key))), value)?;
            }
        }
        if let Some(Step { rows, next }) = &batch.rows {
            for (key, value) in rows {
                tx.set(store.pack(Packed(key)), value)?;
            }
            self.set_state(
                tx,
                epoch,
                Duty::Filling(epoch, next.as_deref().unwrap_or(FULL).to_vec()),
            )?;
        }
        self.follow_agenda(tx)?;
        Ok(Applied { position, bytes: Some(tx.usage().bytes_written) })
    }

    /// Each node has an agenda of its own, so that it can become the home, and erases its own files.
    fn follow_agenda(&self, tx: &mut kv::Transaction) -> Result<()> {
        let noted = self.keys.area(StoreArea::Due);
        if tx.recording(&noted).is_empty() {
            return Ok(());
        }
        // One batch can hold a deletion and the whole visit that it has led to.
        let erase = Chore::Erase.due_key(&self.keys);
        if !tx.recording(&Subspace::from_bytes(&erase[..])).is_empty() && tx.get(&erase)?.is_none()
        {
            Task { chore: Chore::Erase, since: self.db.now(), store: self.id }.add(tx)?;
        }
        agenda::list_noted(tx, self.id)
    }
}
