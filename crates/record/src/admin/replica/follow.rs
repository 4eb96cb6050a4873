//! Bringing one replica what another has.
//!
//! A new replica is filled in key order, a short transaction at a time. It always holds the keys below
//! its mark exactly as they were at its position. Each step reads one snapshot of the home, replays
//! the log up to there on the keys that it has, and takes the next keys from that same snapshot.

use std::sync::Arc;

use lodger_schema::Definition;
use xxhash_rust::xxh3::Xxh3;

use super::lifecycle::{FULL, Replica, commit};
use super::log::{LogEntry, Position};
use crate::admin::transfer;
use crate::error::{Error, ErrorKind, Result};
use crate::format::layout::{DatabaseArea, StoreArea};
use crate::kv::tuple::Packed;
use crate::kv::{Bytes, KeyRange};
use crate::schema::store_schema::StoreSchema;
use crate::store::Reader;
use crate::store::role::{Duty, Part, fenced, space};
use crate::store::state::StoreState;
use crate::{kv, limits};

const ROWS_AT_ONCE: usize = 2000;
const BYTES_AT_ONCE: usize = 1 << 20;

/// Which of two replicas has failed. Blaming the wrong one could cost the store its last good copy.
#[derive(Debug)]
pub enum FollowError {
    /// The one that was read.
    Source(Error),
    /// The one that was written.
    Follower(Error),
}

/// What a follower gets from one snapshot of its source.
struct LogBatch {
    entries: Vec<LogEntry>,
    is_last: bool,
    /// The schema and notes for the sweep, which lie outside the store, if they may be new.
    schema_update: Option<(StoreSchema, Vec<Arc<Definition>>, Rows)>,
    /// For a replica that is being filled: its next keys, and its mark after them.
    rows: Option<(Rows, Vec<u8>)>,
}

/// The keys lack their prefix.
type Rows = Vec<(Bytes, Bytes)>;

impl Replica {
    /// Replays the log of `source` as far as `target` at least, and returns its own position.
    pub fn follow(
        &self,
        source: &Self,
        epoch: u64,
        target: Position,
    ) -> Result<Position, FollowError> {
        let mut known = self.known.lock();
        loop {
            match known.0 {
                Some(position) if position >= target => return Ok(position),
                _ => drop(self.step(source, epoch, &mut known, None)?),
            }
        }
    }

    /// Takes one step. Returns the bytes that it has copied, and whether it has now caught up.
    pub fn fill(&self, source: &Self, epoch: u64) -> Result<(u64, bool), FollowError> {
        let duty =
            self.db.0.kv.try_read(|tx| self.duty_in(tx, epoch)).map_err(FollowError::Follower)?;
        let Duty::Filling(_, mark) = duty else {
            return Err(FollowError::Follower(fenced("the copy is no longer being filled")));
        };
        self.step(source, epoch, &mut self.known.lock(), Some(&mark))
    }

    /// Returns whether two replicas hold the same, or `None` if they aren't at the same position.
    pub fn equals(&self, other: &Self) -> Result<Option<bool>> {
        self.db.0.kv.try_read_for(limits::LONG_READ, |ours| {
            let position = self.log().head(ours.reader())?;
            other.db.0.kv.try_read_for(limits::LONG_READ, |theirs| {
                let is_level = other.log().head(theirs.reader())? == position;
                is_level.then(|| Ok(self.digest(ours)? == other.digest(theirs)?)).transpose()
            })
        })
    }

    /// Returns the position of its last entry.
    pub fn position(&self) -> Result<Position> {
        self.db.0.kv.try_read(|tx| self.log().head(tx.reader()))
    }

    /// Returns its position now, or fails with `Moved` if it is no longer in `epoch`. That is quickest
    /// if it is at `expected` or just past it.
    pub fn position_in(&self, epoch: u64, expected: Position) -> Result<Position> {
        self.db.0.kv.try_read(|tx| {
            tx.prefetch([space(&self.keys, Part::State).prefix()]);
            let position = self.log().head_from(tx, expected)?;
            self.duty_in(tx, epoch).map(|_| position)
        })
    }

    /// Returns its position in a snapshot of its store.
    pub fn position_for(&self, tx: &Reader<'_>) -> Result<Position> {
        self.log().head(tx.kv().reader())
    }

    /// Fails with `Corrupt` if a copy has `reached` an entry that this replica has had and lost, as when
    /// its server is restored. An epoch has one writer, so within one their logs can't differ otherwise.
    pub fn check_kept(&self, epoch: u64, reached: Position) -> Result<()> {
        let is_kept = |tx: &kv::Transaction| {
            tx.prefetch([space(&self.keys, Part::Floor).prefix(), &self.log().key(reached)]);
            self.duty_in(tx, epoch)?;
            Ok::<_, Error>(
                self.log().has_passed(tx.reader(), reached)?
                    || self.log().head(tx.reader())?.0 != reached.0,
            )
        };
        if self.db.0.kv.try_read(is_kept)? {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Corrupt, "the home has lost commits that a copy has"))
    }

    /// For a home: returns whether its server still has a commit that it has made.
    pub fn still_has(&self, (_, version): Position) -> Result<bool> {
        Ok(self.db.0.kv.read(|tx| tx.includes_commit(self.keys.header(), version))?)
    }

    fn step(
        &self,
        source: &Self,
        epoch: u64,
        (known, sent): &mut (Option<Position>, Option<StoreSchema>),
        mark: Option<&[u8]>,
    ) -> Result<(u64, bool), FollowError> {
        // A position from a later epoch is higher than any of ours, but says nothing about them.
        let read = |tx: &kv::Transaction| {
            self.duty_in(tx, epoch)?;
            self.log().head(tx.reader())
        };
        let position = || self.db.0.kv.try_read(read).map_err(FollowError::Follower);
        let Some(from) = known.take() else {
            *known = Some(position()?);
            return Ok((0, false));
        };
        let pack = |tx: &kv::Transaction| source.pack(tx, from, sent.as_ref(), mark);
        let Some(batch) = source.db.0.kv.try_read(pack).map_err(FollowError::Source)? else {
            source.check_kept(epoch, from).map_err(FollowError::Source)?;
            // Another process may have brought it further, and trimmed the log.
            *known = Some(position()?).filter(|now| *now != from);
            let lost = || {
                FollowError::Follower(fenced(
                    "the copy is too far behind its home, or has left its course",
                ))
            };
            return known.map(|_| (0, false)).ok_or_else(lost);
        };
        if batch.entries.is_empty() && mark.is_none() {
            return Err(FollowError::Source(fenced("the home has lost the end of its log")));
        }
        let unpack = |tx: &mut kv::Transaction| self.unpack(tx, epoch, from, mark, &batch);
        let (position, bytes) = commit(&self.db, unpack).map_err(FollowError::Follower)?;
        *known = Some(position);
        let Some(bytes) = bytes else { return Ok((0, false)) };
        *sent = batch.schema_update.map(|(store_schema, ..)| store_schema).or(sent.take());
        let mark = batch.rows.as_ref().map(|(_, mark)| &mark[..]).or(mark);
        Ok((bytes, batch.is_last && mark == Some(FULL)))
    }

    fn pack(
        &self,
        tx: &kv::Transaction,
        from: Position,
        sent: Option<&StoreSchema>,
        mark: Option<&[u8]>,
    ) -> Result<Option<LogBatch>> {
        tx.prefetch([self.keys.header()]);
        let Some((entries, more)) = self.log().after(tx, from)? else { return Ok(None) };
        let state = StoreState::load(&self.db, tx, self.id)?;
        let mut batch = LogBatch { entries, is_last: !more, schema_update: None, rows: None };
        if sent != Some(&state.header.schema) {
            let trash = DatabaseArea::Trash.space().child(self.id);
            let tx_state = tx
                .range(&trash)
                .map(|row| row.map(|(key, value)| (key.tail(trash.prefix().len()), value)));
            let (versions, tx_state) =
                (transfer::versions(&self.db, tx, &state)?, tx_state.collect::<kv::Result<_>>()?);
            batch.schema_update = Some((state.header.schema.clone(), versions, tx_state));
        }
        if let Some(mark) = mark.filter(|_| !more) {
            let (mut rows, mut bytes, mut next) = (Vec::new(), 0, FULL.to_vec());
            for row in self.rows(tx, mark) {
                let (key, value) = row?;
                if rows.len() == ROWS_AT_ONCE || bytes >= BYTES_AT_ONCE {
                    next = key.to_vec();
                    break;
                }
                bytes += key.len() + value.len();
                rows.push((key, value));
            }
            batch.rows = Some((rows, next));
        }
        Ok(Some(batch))
    }

    /// Returns its position, and the bytes written unless the replica wasn't where the batch starts.
    fn unpack(
        &self,
        tx: &mut kv::Transaction,
        epoch: u64,
        from: Position,
        mark: Option<&[u8]>,
        batch: &LogBatch,
    ) -> Result<(Position, Option<u64>)> {
        let store = self.keys.all();
        tx.prefetch([space(&self.keys, Part::State).prefix()]);
        for entry in &batch.entries {
            tx.prefetch_for_replay(store, &entry.recording);
        }
        let mut position = self.log().head_from(tx, from)?;
        let duty = self.duty_in(tx, epoch)?;
        if position != from
            || duty != mark.map_or(Duty::Copy, |mark| Duty::Filling(epoch, mark.to_vec()))
        {
            let is_lost = position == from && mark.is_none();
            return if is_lost {
                Err(fenced("the node's seat is no copy"))
            } else {
                Ok((position, None))
            };
        }
        let held = store.range().before(&store.pack(Packed(mark.unwrap_or(FULL))));
        for LogEntry { position: at, recording } in &batch.entries {
            tx.replay(store, recording, at.1, &held)?;
            self.log().append(tx, at.0, Some(at.1), recording)?;
            position = *at;
        }
        if let Some((_, versions, tx_state)) = &batch.schema_update {
            self.db.0.catalog.adopt(tx, versions)?;
            for (key, value) in tx_state.iter().filter(|(key, _)| !key.is_empty()) {
                tx.set(DatabaseArea::Trash.space().pack((self.id, Packed(key))), value)?;
            }
        }
        if let Some((rows, next)) = &batch.rows {
            rows.iter().try_for_each(|(key, value)| tx.set(store.pack(Packed(key)), value))?;
            self.set_state(tx, epoch, &Duty::Filling(epoch, next.clone()))?;
        }
        Ok((position, Some(tx.usage().bytes_written)))
    }

    /// Returns the rows from a key on that all replicas have in common, without their prefix.
    fn rows<'t>(
        &self,
        tx: &'t kv::Transaction,
        from: &[u8],
    ) -> impl Iterator<Item = kv::Result<(Bytes, Bytes)>> + use<'t> {
        let (store, own) = (self.keys.all(), self.keys.area(StoreArea::Replica).range());
        let rest: KeyRange = store.range().intersect(store.pack(Packed(from))..);
        let (parts, prefix) =
            ([rest.clone().before(own.start()), rest.intersect(own.end()..)], store.prefix().len());
        let rows = parts.into_iter().flat_map(|part| tx.range(part).expecting(ROWS_AT_ONCE + 1));
        rows.map(move |row| row.map(|(key, value)| (key.tail(prefix), value)))
    }

    fn digest(&self, tx: &kv::Transaction) -> Result<u128> {
        let mut hasher = Xxh3::new();
        for row in self.rows(tx, &[]) {
            for part in <[Bytes; 2]>::from(row?) {
                hasher.update(&(part.len() as u64).to_le_bytes());
                hasher.update(&part);
            }
        }
        Ok(hasher.digest128())
    }
}
