//! Freeing the keys of deleted stores, types and indexes, a short transaction at a time.

use super::database::Database;
use super::failures::Failures;
use super::feed::FeedEntry;
use super::state::Header;
use crate::error::{Error, OrCorrupt, Result};
use crate::format::envelope::Envelope;
use crate::format::layout::{DatabaseArea, StoreArea, StoreKeys};
use crate::kv;
use crate::kv::tuple::{pack, unpack};
use crate::kv::{Bytes, Durability, KeyRange, Subspace};

const KEYS_PER_STEP: usize = 4096;
const BYTES_PER_STEP: usize = 16 << 20;
const TRASH: &str = "the list of what is to be swept";

/// What is to go from a store.
#[derive(Clone, Copy)]
pub(crate) enum Garbage {
    Everything,
    Index(u32),
    Type { id: u32, has_zone: bool },
}

/// Sweeps a part of a store if one step is enough, and otherwise notes it for later.
pub(crate) fn discard_part(tx: &mut kv::Transaction, store: u64, garbage: Garbage) -> Result<()> {
    if step(tx, store, garbage, &KeyRange::from(..))?.is_none() {
        return Ok(());
    }
    let (id, has_zone) = match garbage {
        Garbage::Everything => (None, None),
        Garbage::Index(id) => (Some(id), None),
        Garbage::Type { id, has_zone } => (Some(id), Some(has_zone)),
    };
    Ok(tx
        .set(DatabaseArea::Trash.space().pack((store, id.as_slice())), pack(has_zone.as_slice()))?)
}

impl Database {
    /// Sweeps one store, or else all, and returns how many deleted ones it has finished.
    pub(crate) fn sweep(
        &self,
        only: Option<u64>,
        goes_on: &dyn Fn() -> bool,
        failures: &mut Failures,
    ) -> Result<u64> {
        let mut waiting = DatabaseArea::Trash.space().child(only.as_slice()).range();
        let mut stores = 0;
        while goes_on()
            && let Some((note, details)) =
                self.0.kv.read(|tx| tx.range(waiting.clone()).limit(1).next().transpose())?
        {
            let swept = failures.pass(None, self.sweep_note(&note, &details, goes_on));
            stores += u64::from(matches!(swept, Some(Some(Garbage::Everything))));
            waiting = waiting.after(&note);
        }
        Ok(stores)
    }

    /// Returns what the note was for, if that is now gone.
    fn sweep_note(
        &self,
        note: &[u8],
        details: &[u8],
        goes_on: &dyn Fn() -> bool,
    ) -> Result<Option<Garbage>> {
        let (store, id): (u64, Vec<u32>) =
            DatabaseArea::Trash.space().unpack(note).or_corrupt(TRASH)?;
        let garbage = match (&id[..], &unpack::<Vec<bool>>(details).or_corrupt(TRASH)?[..]) {
            ([], _) => Garbage::Everything,
            (&[id, ..], []) => Garbage::Index(id),
            (&[id, ..], &[has_zone, ..]) => Garbage::Type { id, has_zone },
        };
        if !self.may_sweep(store, &id)? {
            return Ok(None);
        }
        let mut rest = Some(KeyRange::from(..));
        while let Some(range) = rest.take_if(|_| goes_on()) {
            rest = self.0.kv.try_transact(|tx| {
                tx.set_durability(Durability::Relaxed);
                let rest = step(tx, store, garbage, &range)?;
                if rest.is_none() {
                    tx.clear(note)?;
                }
                Ok::<_, Error>(rest)
            })?;
        }
        Ok(rest.is_none().then_some(garbage))
    }

    /// In a cluster only a store's home sweeps, and its notes can reach a copy before their cause.
    fn may_sweep(&self, store: u64, id: &[u32]) -> Result<bool> {
        let Some(&id) = id.first() else { return Ok(true) };
        let stored = self.0.kv.read(|tx| tx.get(StoreKeys::new(store).header()))?;
        let header = stored.map(|stored| Header::read(&stored)).transpose()?;
        Ok(header.is_none_or(|it| {
            !it.is_clustered || (self.0.home_epoch.is_some() && it.schema.is_retired(id))
        }))
    }
}

/// Clears the first keys of the garbage in `range`, and returns the range that is left, if any is.
fn step(
    tx: &mut kv::Transaction,
    store: u64,
    garbage: Garbage,
    range: &KeyRange,
) -> Result<Option<KeyRange>> {
    let keys = StoreKeys::new(store);
    // In key order.
    let spaces = match garbage {
        Garbage::Everything => vec![keys.all().clone()],
        Garbage::Index(id) => vec![keys.area(StoreArea::Builds).child(id), keys.numbered(id)],
        Garbage::Type { id, .. } => {
            vec![keys.area(StoreArea::Deleted).child(id), keys.numbered(id)]
        }
    };
    let (mut rows, mut bytes, mut rest) = (Vec::<(&Subspace, Bytes, Bytes)>::new(), 0, None);
    'spaces: for space in &spaces {
        for row in
            tx.snapshot().range(space.range().intersect(range.clone())).expecting(KEYS_PER_STEP)
        {
            let (key, value) = row?;
            if rows.len() == KEYS_PER_STEP || bytes >= BYTES_PER_STEP {
                rest = Some((key..).into());
                break 'spaces;
            }
            bytes += key.len() + value.len();
            rows.push((space, key, value));
        }
    }
    for (space, key, value) in rows {
        if let Garbage::Type { id, has_zone } = garbage {
            let entry = FeedEntry::of(&keys, id, has_zone, space.strip(&key)?)?;
            let saved = match (*space == keys.numbered(id)).then(|| Envelope::open(&value)) {
                None => None,
                Some(Ok((envelope, _))) => Some(envelope.version),
                Some(Err(_)) => entry.find_save(tx)?,
            };
            entry.remove(tx, saved)?;
        }
        tx.clear(key)?;
    }
    Ok(rest)
}
