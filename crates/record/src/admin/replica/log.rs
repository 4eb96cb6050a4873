//! The commits that a store's copies may still lack.
//!
//! An entry lies under its commit's versionstamp, so writers don't conflict over the log.

use crate::error::{OrCorrupt, Result};
use crate::format::ids::{CommitVersion, Epoch};
use crate::format::layout::StoreKeys;
use crate::kv;
use crate::kv::tuple::{Pack, Unpack, Unpacker, pack, unpack};
use crate::kv::{KeyRange, Versionstamp};
use crate::steps::StepLimit;
use crate::store::role::Part;

const LOG: &str = "the log of a copy";
const PIECE_BYTES: usize = 1 << 20;

/// A commit at a store's home. A replica's position is that of its last entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The home's epoch.
    pub epoch: Epoch,
    /// What the home's database has numbered it.
    pub version: CommitVersion,
}

pub(super) struct LogEntry {
    pub(super) position: Position,
    pub(super) recording: Vec<u8>,
}

/// The entries that one step takes on.
#[derive(Default)]
pub(super) struct Entries {
    pub(super) entries: Vec<LogEntry>,
    pub(super) more: bool,
}

pub(super) struct Log<'k>(pub(super) &'k StoreKeys);

impl Log<'_> {
    /// Adds a recording of this transaction, or with a version, of one that has committed elsewhere.
    pub(super) fn append(
        &self,
        tx: &mut kv::Transaction,
        epoch: Epoch,
        version: Option<CommitVersion>,
        recording: &[u8],
    ) -> kv::Result<()> {
        let log = Part::Log.space(self.0);
        for (order, piece) in (0..).zip(recording.chunks(PIECE_BYTES)) {
            if let Some(version) = version {
                tx.set(log.pack((epoch, Versionstamp::new(version.0, order))), piece)?;
            } else {
                tx.set_stamped_key(
                    &log.pack_stamped(epoch, Versionstamp::pending(order), ()),
                    piece,
                )?;
            }
        }
        Ok(())
    }

    pub(super) fn head(&self, reader: kv::Reader<'_>) -> Result<Position> {
        let floor = self.floor(reader)?;
        Ok(self.last_from(reader, floor)?.unwrap_or(floor))
    }

    /// Like [`head`](Self::head), for a log that has got as far as `known` unless it has gone back.
    /// A server answers it in one round trip.
    pub(super) fn head_from(&self, tx: &kv::Transaction, known: Position) -> Result<Position> {
        tx.prefetch([Part::Floor.key(self.0)]);
        match self.last_from(tx.reader(), known)? {
            Some(last) => Ok(last),
            None if self.floor(tx.reader())? == known => Ok(known),
            None => self.head(tx.reader()),
        }
    }

    /// Returns whether it holds an entry, or may have trimmed it.
    pub(super) fn has_passed(&self, reader: kv::Reader<'_>, position: Position) -> Result<bool> {
        Ok(reader.get(self.key(position))?.is_some() || position <= self.floor(reader)?)
    }

    /// Returns `None` if the log doesn't pass through `position`.
    pub(super) fn after(
        &self,
        tx: &kv::Transaction,
        position: Position,
    ) -> Result<Option<Entries>> {
        let rows = tx.range(self.from(position)).prefetch();
        let mut is_known = self.floor(tx.reader())? == position;
        let mut found = Entries::default();
        let mut bytes = 0;
        for row in rows {
            let (key, piece) = row?;
            let at = self.position(&key)?;
            if at == position {
                is_known = true;
                continue;
            }
            if !is_known {
                break;
            }
            if let Some(last) = found.entries.last_mut().filter(|last| last.position == at) {
                last.recording.extend_from_slice(&piece);
            } else if StepLimit::LONG.is_reached(found.entries.len(), bytes) {
                found.more = true;
                break;
            } else {
                found.entries.push(LogEntry { position: at, recording: piece.to_vec() });
            }
            bytes += piece.len();
        }
        Ok(is_known.then_some(found))
    }

    /// Drops the entries up to `last`, which the log must hold, or as far as the pin allows.
    pub(super) fn trim(&self, tx: &mut kv::Transaction, last: Position) -> Result<()> {
        let floor = self.floor(tx.reader())?;
        let last = self.noted(tx.reader(), Part::Pin)?.map_or(last, |pin| pin.min(last));
        if last > floor {
            let next = Position { version: CommitVersion(last.version.0 + 1), ..last };
            tx.clear_range(self.from(floor).before(&self.key(next)))?;
            self.note(tx, Part::Floor, last)?;
        }
        Ok(())
    }

    pub(super) fn noted(&self, reader: kv::Reader<'_>, part: Part) -> Result<Option<Position>> {
        reader.get(part.key(self.0))?.map(|it| unpack(&it).or_corrupt(LOG)).transpose()
    }

    pub(super) fn note(
        &self,
        tx: &mut kv::Transaction,
        part: Part,
        position: Position,
    ) -> Result<()> {
        Ok(tx.set(part.key(self.0), pack(position))?)
    }

    /// Returns the key of an entry's first piece.
    pub(super) fn key(&self, position: Position) -> Vec<u8> {
        Part::Log.space(self.0).pack((position.epoch, Versionstamp::new(position.version.0, 0)))
    }

    fn floor(&self, reader: kv::Reader<'_>) -> Result<Position> {
        Ok(self.noted(reader, Part::Floor)?.unwrap_or_default())
    }

    fn last_from(&self, reader: kv::Reader<'_>, position: Position) -> Result<Option<Position>> {
        let last = reader.range(self.from(position)).reverse().limit(1).next().transpose()?;
        last.map(|(key, _)| self.position(&key)).transpose()
    }

    fn from(&self, position: Position) -> KeyRange {
        Part::Log.space(self.0).range().intersect(self.key(position)..)
    }

    fn position(&self, key: &[u8]) -> Result<Position> {
        let (epoch, stamp): (Epoch, Versionstamp) =
            Part::Log.space(self.0).unpack(key).or_corrupt(LOG)?;
        Ok(Position { epoch, version: CommitVersion(stamp.version()) })
    }
}

impl Pack for Position {
    fn pack_into(&self, out: &mut Vec<u8>) {
        (self.epoch, self.version).pack_into(out);
    }
}

impl Unpack<'_> for Position {
    fn unpack_from(input: &mut Unpacker<'_>) -> kv::Result<Self> {
        input.read().map(|(epoch, version)| Self { epoch, version })
    }
}
