//! The commits that a store's copies may still lack.
//!
//! An entry lies under its commit's versionstamp, so writers don't conflict over the log.

use crate::error::{OrCorrupt, Result};
use crate::format::layout::StoreKeys;
use crate::kv;
use crate::kv::tuple::{pack, unpack};
use crate::kv::{KeyRange, Versionstamp};
use crate::store::role::{Part, space};

const LOG: &str = "the log of a copy";
const PIECE_BYTES: usize = 1 << 20;

/// Reading stops after the entry that reaches this.
const BATCH_BYTES: usize = 4 << 20;

/// The epoch and the version of a commit. A replica's position is that of its last entry.
pub type Position = (u64, u64);

pub(super) struct LogEntry {
    pub(super) position: Position,
    pub(super) recording: Vec<u8>,
}

pub(super) struct Log<'k>(pub(super) &'k StoreKeys);

impl Log<'_> {
    /// Adds a recording of this transaction, or with a version, of one that has committed elsewhere.
    pub(super) fn append(
        &self,
        tx: &mut kv::Transaction,
        epoch: u64,
        version: Option<u64>,
        recording: &[u8],
    ) -> kv::Result<()> {
        for (order, piece) in (0..).zip(recording.chunks(PIECE_BYTES)) {
            let stamp =
                version.map_or(Versionstamp::pending(order), |it| Versionstamp::new(it, order));
            let key = space(self.0, Part::Log).pack_stamped(epoch, stamp, ());
            if stamp.is_pending() {
                tx.set_stamped_key(&key, piece)
            } else {
                tx.set(key.as_bytes(), piece)
            }?;
        }
        Ok(())
    }

    pub(super) fn head(&self, reader: kv::Reader<'_>) -> Result<Position> {
        let floor = self.noted(reader, Part::Floor)?.unwrap_or_default();
        let last = reader.range(self.from(floor)).reverse().limit(1).next().transpose()?;
        last.map_or(Ok(floor), |(key, _)| self.position(&key))
    }

    /// Like [`head`](Self::head), for a log that has got as far as `known` unless it has gone back. It
    /// walks no trimmed entries, and a server answers it in one round trip.
    pub(super) fn head_from(&self, tx: &kv::Transaction, known: Position) -> Result<Position> {
        tx.prefetch([space(self.0, Part::Floor).prefix()]);
        match tx.range(self.from(known)).reverse().limit(1).next().transpose()? {
            Some((key, _)) => self.position(&key),
            None if self.noted(tx.reader(), Part::Floor)? == Some(known) => Ok(known),
            None => self.head(tx.reader()),
        }
    }

    /// Returns whether it holds an entry, or may have trimmed it.
    pub(super) fn has_passed(&self, reader: kv::Reader<'_>, position: Position) -> Result<bool> {
        Ok(reader.get(self.key(position))?.is_some()
            || position <= self.noted(reader, Part::Floor)?.unwrap_or_default())
    }

    /// Returns the next entries and whether more follow, or `None` if the log doesn't pass `position`.
    pub(super) fn after(
        &self,
        tx: &kv::Transaction,
        position: Position,
    ) -> Result<Option<(Vec<LogEntry>, bool)>> {
        let rows = tx.range(self.from(position)).prefetch();
        let mut is_known = self.noted(tx.reader(), Part::Floor)?.unwrap_or_default() == position;
        let (mut entries, mut bytes) = (Vec::<LogEntry>::new(), 0);
        for row in rows {
            let (key, piece) = row?;
            match (self.position(&key)?, entries.last_mut()) {
                (found, _) if found == position => is_known = true,
                _ if !is_known => break,
                (found, Some(last)) if found == last.position => {
                    last.recording.extend_from_slice(&piece)
                }
                _ if bytes >= BATCH_BYTES => return Ok(Some((entries, true))),
                (position, _) => entries.push(LogEntry { position, recording: piece.to_vec() }),
            }
            bytes += if entries.is_empty() { 0 } else { piece.len() };
        }
        Ok(is_known.then_some((entries, false)))
    }

    /// Drops the entries up to `last`, which the log must hold, or as far as the pin allows.
    pub(super) fn trim(&self, tx: &mut kv::Transaction, last: Position) -> Result<()> {
        let floor = self.noted(tx.reader(), Part::Floor)?.unwrap_or_default();
        let last = self.noted(tx.reader(), Part::Pin)?.map_or(last, |pin| pin.min(last));
        if last > floor {
            tx.clear_range(self.from(floor).before(self.from((last.0, last.1 + 1)).start()))?;
            self.note(tx, Part::Floor, last)?;
        }
        Ok(())
    }

    pub(super) fn noted(&self, reader: kv::Reader<'_>, part: Part) -> Result<Option<Position>> {
        reader.get(space(self.0, part).prefix())?.map(|it| unpack(&it).or_corrupt(LOG)).transpose()
    }

    pub(super) fn note(
        &self,
        tx: &mut kv::Transaction,
        part: Part,
        position: Position,
    ) -> Result<()> {
        Ok(tx.set(space(self.0, part).prefix(), pack(position))?)
    }

    /// Returns the key of an entry's first piece.
    pub(super) fn key(&self, (epoch, version): Position) -> Vec<u8> {
        space(self.0, Part::Log).pack((epoch, Versionstamp::new(version, 0)))
    }

    fn from(&self, position: Position) -> KeyRange {
        space(self.0, Part::Log).range().intersect(self.key(position)..)
    }

    fn position(&self, key: &[u8]) -> Result<Position> {
        let (epoch, stamp): (u64, Versionstamp) =
            space(self.0, Part::Log).unpack(key).or_corrupt(LOG)?;
        Ok((epoch, stamp.version()))
    }
}
