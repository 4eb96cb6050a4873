//! Finding out which records a store has lost.
//!
//! A record has an entry in the feed, and a deletion has both an entry and a marker. They lie apart,
//! so where one is in doubt, the other says exactly what was there. Only where both are is a whole
//! range of keys reported.

use std::collections::BTreeMap;

use super::doubt::{self, Doubt};
use crate::error::{ErrorKind, Result};
use crate::format::areas::StoreArea;
use crate::format::ids::{Incarnation, TypeId};
use crate::format::version::Version;
use crate::kv;
use crate::kv::tuple::{Packed, unpack};
use crate::kv::{Bytes, KeyRange};
use crate::record::wire;
use crate::schema::compiled::CompiledType;
use crate::steps::Stepper;
use crate::store::database::Database;
use crate::store::feed::{FeedEntry, Tombstone};
use crate::store::state::StoreState;

/// What the check of a store's records has found.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) losses: Vec<String>,
    /// The latest that any change has.
    pub(super) incarnation: Incarnation,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Missing,
    Unreadable,
    Outdated,
}

/// The records of one type that have one fault.
struct Victims {
    count: u64,
    first_key: Vec<u8>,
    last_key: Vec<u8>,
}

struct Check<'a> {
    db: &'a Database,
    state: &'a StoreState,
    doubt: &'a Doubt,
    /// By the id of the type.
    victims: BTreeMap<(TypeId, Fault), Victims>,
    incarnation: Incarnation,
}

/// A change that the feed tells of.
struct Listed<'a> {
    record_type: &'a CompiledType,
    key: &'a [u8],
    version: Version,
}

/// Removes the records that are unreadable or known to be deleted, and says what is lost.
pub(super) fn check(db: &Database, state: &StoreState, doubt: &Doubt) -> Result<Findings> {
    let mut check =
        Check { db, state, doubt, victims: BTreeMap::new(), incarnation: Incarnation::IMPORTED };
    check.each_listed(StoreArea::Deletions, Check::deletion)?;
    for record_type in state.all_types() {
        let records = state.keys.records(record_type.id);
        Stepper::TO_THE_END.change_each(&db.0.kv, records.range(), |tx, key, stored| {
            check.record(tx, record_type, records.strip(key)?, stored)
        })?;
    }
    check.each_listed(StoreArea::Saves, Check::save)?;

    let mut losses = check.exact_losses()?;
    losses.extend(check.possible_losses());
    Ok(Findings { losses, incarnation: check.incarnation })
}

impl Check<'_> {
    /// Visits the entries of the zones' own lanes, and passes over those that make no sense.
    fn each_listed(
        &mut self,
        area: StoreArea,
        visit: fn(&mut Self, &mut kv::Transaction, Listed<'_>) -> Result<()>,
    ) -> Result<()> {
        let state = self.state;
        let lanes = self.state.keys.area(area);
        Stepper::TO_THE_END.change_each(&self.db.0.kv, lanes.range(), |tx, place, owner| {
            if let Ok((_zone, version)) = lanes.unpack::<(String, Version)>(place)
                && let Ok((type_id, Packed(key))) = unpack(owner)
                && let Ok(record_type) = state.type_numbered(type_id)
            {
                self.incarnation = self.incarnation.max(version.incarnation);
                visit(self, tx, Listed { record_type, key, version })?;
            }
            Ok(())
        })
    }

    /// Gives a deletion its marker back.
    fn deletion(&mut self, tx: &mut kv::Transaction, deletion: Listed<'_>) -> Result<()> {
        let Listed { record_type, key, version } = deletion;
        let marker = self.state.keys.deleted(record_type.id, key);
        if !self.doubt.covers(&marker) || self.deleted_at(tx, record_type, key)? >= Some(version) {
            return Ok(());
        }
        Tombstone { version, time: self.db.now() }.write(tx, &marker)
    }

    fn record(
        &mut self,
        tx: &mut kv::Transaction,
        record_type: &CompiledType,
        key: &[u8],
        stored: &Bytes,
    ) -> Result<()> {
        let keys = &self.state.keys;
        let full_key = keys.record(record_type.id, key);
        let version = match record_type.check_stored(key, stored) {
            Ok(record) => record.version,
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                let entry = FeedEntry::new(keys, record_type, key);
                entry.iter().try_for_each(|entry| entry.remove(tx, entry.find_save(tx)?))?;
                self.note(record_type, key, Fault::Unreadable);
                return Ok(tx.clear(full_key)?);
            }
            Err(error) => return Err(error),
        };
        self.incarnation = self.incarnation.max(version.incarnation);
        if !self.doubt.covers(&full_key) {
            return Ok(());
        }
        if self.deleted_at(tx, record_type, key)? > Some(version) {
            return Ok(tx.clear(full_key)?);
        }
        // A later change takes the entry of this one out of the feed.
        let entry = FeedEntry::new(keys, record_type, key)?;
        if let Some(place) = entry.keys(StoreArea::Saves, version).next()
            && !self.doubt.covers(place.as_bytes())
            && tx.get(place.as_bytes())?.is_none()
        {
            self.note(record_type, key, Fault::Outdated);
        }
        Ok(())
    }

    fn save(&mut self, tx: &mut kv::Transaction, save: Listed<'_>) -> Result<()> {
        let Listed { record_type, key, version } = save;
        if tx.get(self.state.keys.record(record_type.id, key))?.is_none()
            && self.deleted_at(tx, record_type, key)? < Some(version)
        {
            self.note(record_type, key, Fault::Missing);
        }
        Ok(())
    }

    fn deleted_at(
        &self,
        tx: &kv::Transaction,
        record_type: &CompiledType,
        key: &[u8],
    ) -> Result<Option<Version>> {
        let marker = tx.get(self.state.keys.deleted(record_type.id, key))?;
        Ok(marker.and_then(|marker| Tombstone::decode(&marker).ok()).map(|it| it.version))
    }

    fn note(&mut self, record_type: &CompiledType, key: &[u8], fault: Fault) {
        let none = || Victims { count: 0, first_key: key.to_vec(), last_key: key.to_vec() };
        let victims = self.victims.entry((record_type.id, fault)).or_insert_with(none);
        victims.count += 1;
        if *key < *victims.first_key {
            victims.first_key = key.to_vec();
        } else if *key > *victims.last_key {
            victims.last_key = key.to_vec();
        }
    }

    fn exact_losses(&self) -> Result<Vec<String>> {
        let mut losses = Vec::new();
        for (&(type_id, fault), Victims { count, first_key, last_key }) in &self.victims {
            let record_type = self.state.type_numbered(type_id)?;
            let [first, last] = [first_key, last_key].map(|key| name(record_type, key));
            let which = match count {
                1 => format!("{} {first} is", record_type.name()),
                _ => format!(
                    "{count} records of {}, from {first} to {last}, are",
                    record_type.name()
                ),
            };
            let fault = match fault {
                Fault::Missing => "missing",
                Fault::Unreadable => "unreadable, and left out",
                Fault::Outdated => "out of date, or back after deletion",
            };
            losses.push(format!("{which} {fault}"));
        }
        Ok(losses)
    }

    fn possible_losses(&self) -> Vec<String> {
        let keys = &self.state.keys;
        let is_lost = |area| self.doubt.touches(&keys.area(area));
        let mut losses = Vec::new();
        for record_type in self.state.all_types().filter(|_| is_lost(StoreArea::Saves)) {
            let records = keys.records(record_type.id);
            let parts = self.doubt.within(records.range());
            let Some(hull) = parts.reduce(|low, high| KeyRange::from(low.start()..high.end()))
            else {
                continue;
            };
            let which = doubt::describe(&hull, |key| {
                let key = records.strip(key).ok()?;
                let is_whole = record_type.unpack_key(key).is_ok();
                is_whole.then(|| name(record_type, key))
            });
            losses.push(format!(
                "records of {} may be missing, out of date or back after deletion, {which}",
                record_type.name()
            ));
        }
        if is_lost(StoreArea::Deletions) && is_lost(StoreArea::Deleted) {
            losses.push("deletions may be missing from its change feed".to_owned());
        }
        losses
    }
}

fn name(record_type: &CompiledType, key: &[u8]) -> String {
    wire::describe(record_type.key_columns(), key)
}
