//! Freeing the keys of deleted stores, types and indexes.
//!
//! A deletion only leaves a note in the trash, unless one step can clear all. The keys are out of
//! everyone's reach from then on, since no id is used twice.

use super::Writer;
use super::database::Database;
use super::failures::Failures;
use super::feed::FeedEntry;
use super::header::Header;
use super::role::Role;
use crate::error::{OrCorrupt, Result};
use crate::format::agenda::Chore;
use crate::format::areas::{GoesWith, StoreArea};
use crate::format::ids::{IndexId, StoreId, TypeId};
use crate::format::layout::{DatabaseArea, StoreKeys};
use crate::kv;
use crate::kv::tuple::{pack, unpack};
use crate::kv::{Bytes, Durability, KeyRange, Subspace};
use crate::record::stored::StoredRecord;
use crate::steps::{StepLimit, Stepper};

const TRASH: &str = "the list of what is to be swept";

/// What is to go from a store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Garbage {
    Everything,
    Index(IndexId),
    Type { id: TypeId, has_zone: bool },
}

/// An entry of the trash.
#[derive(Clone, Copy)]
struct Note {
    store: StoreId,
    garbage: Garbage,
}

impl Writer<'_> {
    /// Sweeps a part of the store if one step is enough, and otherwise notes it for later.
    pub(crate) fn discard(&mut self, garbage: Garbage) -> Result<()> {
        let note = Note { store: self.state.id, garbage };
        let tx = self.kv_mut()?;
        if note.clear_some(tx, &KeyRange::from(..))?.is_some() {
            tx.set(note.key(), note.value())?;
            self.schedule_now(Chore::Sweep);
        }
        Ok(())
    }
}

/// Returns whether a store has been deleted, and has yet to be swept.
pub(crate) fn is_in_trash(tx: &kv::Transaction, store: StoreId) -> Result<bool> {
    Ok(tx.get(Note { store, garbage: Garbage::Everything }.key())?.is_some())
}

/// Returns whether anything of a store has yet to be swept.
pub(crate) fn has_trash(tx: &kv::Transaction, store: StoreId) -> Result<bool> {
    let notes = DatabaseArea::Trash.space().child(store);
    Ok(tx.snapshot().range(&notes).limit(1).next().transpose()?.is_some())
}

impl Database {
    /// Sweeps one store, or else all, and returns how many deleted ones it has finished.
    pub(crate) fn sweep(
        &self,
        only: Option<StoreId>,
        stepper: Stepper<'_>,
        failures: &mut Failures,
    ) -> Result<u64> {
        let mut stores = 0;
        let trash = DatabaseArea::Trash.space().child(only.as_slice());
        stepper.run(trash.range(), |waiting| {
            let first =
                self.0.kv.read(|tx| tx.range(waiting.clone()).limit(1).next().transpose())?;
            let Some((key, value)) = first else { return Ok(None) };
            let swept = Note::decode(&key, &value).and_then(|note| self.sweep_note(note, stepper));
            stepper.check()?;
            stores += u64::from(failures.pass(None, swept) == Some(Some(Garbage::Everything)));
            Ok(Some(waiting.after(&key)))
        })?;
        Ok(stores)
    }

    /// Returns what is now gone.
    fn sweep_note(&self, note: Note, stepper: Stepper<'_>) -> Result<Option<Garbage>> {
        if !self.may_sweep(note)? {
            return Ok(None);
        }
        stepper.run(KeyRange::from(..), |range| {
            self.0.kv.try_transact(|tx| {
                tx.set_durability(Durability::Relaxed);
                let rest = note.clear_some(tx, &range)?;
                if rest.is_none() {
                    tx.clear(note.key())?;
                }
                Ok(rest)
            })
        })?;
        Ok(Some(note.garbage))
    }

    /// In a cluster only a store's home sweeps its parts, and a note can reach a copy before its cause.
    fn may_sweep(&self, note: Note) -> Result<bool> {
        let Some(number) = note.garbage.number() else { return Ok(true) };
        let stored = self.0.kv.read(|tx| tx.get(StoreKeys::new(note.store).header()))?;
        let Some(stored) = stored else { return Ok(true) };
        let header = Header::decode(&stored)?;
        Ok(match Role::of(self, &header) {
            Role::Standalone => true,
            Role::Home(_) => header.schema.is_retired(number),
            Role::Copy => false,
        })
    }
}

impl Garbage {
    fn number(self) -> Option<u32> {
        match self {
            Self::Everything => None,
            Self::Index(IndexId(number)) | Self::Type { id: TypeId(number), .. } => Some(number),
        }
    }

    /// Returns where it lies, in key order.
    fn spaces(self, keys: &StoreKeys) -> Vec<Subspace> {
        let (sweep, number, own) = match self {
            Self::Everything => return vec![keys.all().clone()],
            Self::Index(id) => (GoesWith::Index, id.0, keys.index(id)),
            Self::Type { id, .. } => (GoesWith::Type, id.0, keys.records(id)),
        };
        let areas = StoreArea::matching(|rules| rules.sweep == sweep);
        areas.map(|area| keys.area(area).child(number)).chain([own]).collect()
    }
}

impl Note {
    fn key(self) -> Vec<u8> {
        DatabaseArea::Trash.space().pack((self.store, self.garbage.number().as_slice()))
    }

    fn value(self) -> Vec<u8> {
        match self.garbage {
            Garbage::Type { has_zone, .. } => pack(has_zone),
            Garbage::Everything | Garbage::Index(_) => Vec::new(),
        }
    }

    fn decode(key: &[u8], value: &[u8]) -> Result<Self> {
        let (store, number): (StoreId, Vec<u32>) =
            DatabaseArea::Trash.space().unpack(key).or_corrupt(TRASH)?;
        let has_zone: Vec<bool> = unpack(value).or_corrupt(TRASH)?;
        let garbage = match (&number[..], &has_zone[..]) {
            ([], _) => Garbage::Everything,
            (&[id], []) => Garbage::Index(IndexId(id)),
            (&[id], &[has_zone, ..]) => Garbage::Type { id: TypeId(id), has_zone },
            _ => return None.or_corrupt(TRASH),
        };
        Ok(Self { store, garbage })
    }

    /// Clears the first keys of the garbage in `range`, and returns the range that is left, if any is.
    fn clear_some(self, tx: &mut kv::Transaction, range: &KeyRange) -> Result<Option<KeyRange>> {
        let keys = StoreKeys::new(self.store);
        let spaces = self.garbage.spaces(&keys);
        let scan = |space: &Subspace| {
            tx.snapshot()
                .range(space.range().intersect(range.clone()))
                .expecting(StepLimit::LONG.rows)
        };
        let step = StepLimit::LONG.take(spaces.iter().flat_map(scan))?;
        for (key, value) in &step.rows {
            if let Garbage::Type { id, has_zone } = self.garbage {
                remove_from_feed(tx, &keys, id, has_zone, key, value)?;
            }
            tx.clear(key)?;
        }
        Ok(step.rest_of(range))
    }
}

/// The feed is ordered by version, so its entries for a type can only be found through the type's
/// records and the markers of its deletions.
fn remove_from_feed(
    tx: &mut kv::Transaction,
    keys: &StoreKeys,
    type_id: TypeId,
    has_zone: bool,
    key: &[u8],
    value: &Bytes,
) -> Result<()> {
    if let Ok(primary_key) = keys.area(StoreArea::Deleted).child(type_id).strip(key) {
        return FeedEntry::of(keys, type_id, has_zone, primary_key)?.remove(tx, None);
    }
    let Ok(primary_key) = keys.records(type_id).strip(key) else { return Ok(()) };
    let entry = FeedEntry::of(keys, type_id, has_zone, primary_key)?;
    let saved = match StoredRecord::version_if_intact(value)? {
        Some(version) => Some(version),
        None => entry.find_save(tx)?,
    };
    entry.remove(tx, saved)
}
