//! Zones: the parts of a store that sync on their own. A zone exists while it has records.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::SyncToken;
use super::token::{Progress, expired};
use crate::error::{Error, ErrorKind, Expiry, OrCorrupt, Result};
use crate::format::areas::StoreArea;
use crate::format::groups::groups;
use crate::format::ids::TypeId;
use crate::format::token::Scope;
use crate::format::version::Version;
use crate::kv::tuple::{Unpacker, unpack};
use crate::limits;
use crate::steps::{StepLimit, Stepper};
use crate::store::feed::{ALL_OTHER_ZONES, FeedItems, Tombstone, head};
use crate::store::state::StoreState;
use crate::store::{Reader, RecordStore, Writer};

/// The zones in which something has happened since a token.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ZoneChanges {
    /// Zones that were deleted. A client drops its copies of those, and their tokens, first.
    pub deleted: Vec<String>,
    /// Zones that have changes to read. One that was deleted and made again is in both lists.
    pub changed: Vec<String>,
    /// What to pass next time.
    pub token: SyncToken,
}

impl Reader<'_> {
    /// Returns the zones that have records, in order. It takes a seek for each.
    pub fn zones(&self) -> Result<Vec<String>> {
        self.zones_in(StoreArea::Saves)
    }

    /// Returns which zones have changed or been deleted since `token`. With none, it lists all zones.
    ///
    /// It takes a few seeks for each zone, however many changes there are.
    pub fn zone_changes(&self, token: Option<&SyncToken>) -> Result<ZoneChanges> {
        let scope = Scope::new((self.store.path().segments(), false));
        let known = Progress::open(token, scope, self)?;
        let head = head(self.kv(), &self.state)?.max(known.unwrap_or_default().position);
        let progress = Progress::at(&self.state, head);
        let mut deleted = Vec::new();
        let mut changed = BTreeSet::from_iter(self.zones()?);
        if let Some(Progress { position, .. }) = known {
            // Each record of a deleted zone is in the feed, as a deletion or saved again.
            changed.extend(self.zones_in(StoreArea::Deletions)?);
            for zone in changed.clone() {
                let was_deleted =
                    self.zone_deletion(&zone)?.is_some_and(|version| version > position);
                let areas = [(StoreArea::Saves, position), (StoreArea::Deletions, position)];
                if !self.has_entries(&zone, &areas[..if was_deleted { 1 } else { 2 }])? {
                    changed.remove(&zone);
                }
                deleted.extend(was_deleted.then_some(zone));
            }
        }
        Ok(ZoneChanges {
            deleted,
            changed: changed.into_iter().collect(),
            token: self.issue(progress, scope),
        })
    }

    /// Refuses a zone's token that has `seen` only what came before the zone's deletion.
    pub(super) fn check_zone_survives(&self, zone: &str, seen: Version) -> Result<()> {
        let Some(deletion) = self.zone_deletion(zone)?.filter(|&deletion| deletion > seen) else {
            return Ok(());
        };
        Err(if self.has_entries(zone, &[(StoreArea::Saves, deletion)])? {
            expired(Expiry::Purged, "its zone has been deleted and made again")
        } else {
            Error::new(
                ErrorKind::ZoneDeleted,
                format!("the zone {zone:?} has been deleted; drop its records and its token"),
            )
        })
    }

    fn zone_deletion(&self, zone: &str) -> Result<Option<Version>> {
        let stored = self.kv().get(zone_key(&self.state, zone)?)?;
        stored.map(|stored| Ok(Tombstone::decode(&stored)?.version)).transpose()
    }

    fn zones_in(&self, area: StoreArea) -> Result<Vec<String>> {
        let lanes =
            groups(self.kv(), self.state.keys.area(area), 1, Some(ALL_OTHER_ZONES.to_vec()));
        let mut zones = Vec::new();
        for lane in lanes {
            let lane = lane?;
            let zone: String = unpack(&lane.packed).or_corrupt("a zone's name")?;
            let type_id: TypeId =
                Unpacker::new(&lane.first_value).read().or_corrupt("the change feed")?;
            if self.state.stored_schema.type_numbered(type_id).is_ok()
                || self.has_entries(&zone, &[(area, Version::default())])?
            {
                zones.push(zone);
            }
        }
        Ok(zones)
    }

    fn has_entries(&self, zone: &str, after: &[(StoreArea, Version)]) -> Result<bool> {
        Ok(FeedItems::after(self.kv(), &self.state, Some(zone), after, 1)
            .next()
            .transpose()?
            .is_some())
    }
}

fn zone_key(state: &StoreState, zone: &str) -> Result<Vec<u8>> {
    limits::check_bytes("zone's name", zone.len(), limits::PRIMARY_KEY_BYTES)?;
    Ok(state.keys.area(StoreArea::DeletedZones).pack(zone))
}

impl Writer<'_> {
    /// Deletes a zone with its records and shares, and returns whether it had any.
    ///
    /// That is atomic up to a [size](limits::ZONE_RECORDS_AT_ONCE). A larger zone refuses saves until
    /// [`RecordStore::delete_zone`] or [maintenance](crate::Database::maintain) has deleted the rest.
    pub fn delete_zone(&mut self, zone: &str) -> Result<bool> {
        let state = Arc::clone(&self.state);
        let key = zone_key(&state, zone)?;
        let saves = [(StoreArea::Saves, Version::default())];
        let had_records = self.has_entries(zone, &saves)?;
        // A later zone of the same name must not be shared by accident.
        self.unshare_zone(zone)?;
        // The records of a removed type go too, or a revert would bring a part of the zone back.
        let hidden =
            || FeedItems::after(self.kv(), &state, Some(zone), &saves, 1).with_hidden().next();
        if !had_records && hidden().transpose()?.is_none() {
            return Ok(false);
        }
        self.as_one_write(|writer| {
            // Its version comes before those of the records' deletions, so the feed's end lies past it.
            let time = writer.store.database().now();
            let tx = writer.kv_mut()?;
            Tombstone { version: state.next_version(tx)?, time }.write(tx, &key)?;
            let rest = writer.empty_zone(zone, Version::default(), limits::ZONE_RECORDS_AT_ONCE)?;
            writer.set_closing(zone, rest.is_some()).map(|()| had_records)
        })
    }

    /// Deletes up to `most` records that were saved after a version. Returns where to go on, if need be.
    fn empty_zone(
        &mut self,
        zone: &str,
        mut after: Version,
        most: usize,
    ) -> Result<Option<Version>> {
        let state = Arc::clone(&self.state);
        let entries = FeedItems::after(
            self.kv(),
            &state,
            Some(zone),
            &[(StoreArea::Saves, after)],
            StepLimit::USUAL.rows,
        )
        .with_hidden();
        for (deleted, entry) in
            entries.take(most + 1).collect::<Result<Vec<_>>>()?.into_iter().enumerate()
        {
            if deleted == most || (deleted > 0 && self.is_large()) {
                return Ok(Some(after));
            }
            self.remove(entry.record_type.id, &entry.key)?;
            // Whatever refers to it goes with the zone.
            self.forget_deletion((entry.record_type.id, &entry.key));
            after = entry.version;
        }
        Ok(None)
    }

    fn is_closing(&self, zone: &str) -> bool {
        self.state.header.closing_zones.iter().any(|closing| closing == zone)
    }

    fn set_closing(&mut self, zone: &str, is_closing: bool) -> Result<()> {
        if self.is_closing(zone) == is_closing {
            return Ok(());
        }
        self.change_header(|header| {
            header.closing_zones.retain(|closing| closing != zone);
            header.closing_zones.extend(is_closing.then(|| zone.to_owned()));
        })
    }
}

impl RecordStore {
    /// Deletes a zone of any size, in as many transactions as that takes, and returns whether it had records.
    pub fn delete_zone(&self, zone: &str) -> Result<bool> {
        let existed = self.write(|tx| tx.delete_zone(zone))?;
        self.finish_zone(zone, Stepper::TO_THE_END)?;
        Ok(existed)
    }

    /// Nothing is saved in a closing zone, so each chunk can start where the last one ended. But a
    /// restore can bring records back, so the zone opens only after a pass from its start.
    pub(crate) fn finish_zone(&self, zone: &str, stepper: Stepper<'_>) -> Result<()> {
        stepper.run(Version::default(), |after| {
            self.write(|tx| {
                if !tx.is_closing(zone) {
                    return Ok(None);
                }
                let rest = tx.empty_zone(zone, after, StepLimit::USUAL.rows)?;
                let rest = rest.or((after != Version::default()).then(Version::default));
                tx.set_closing(zone, rest.is_some())?;
                Ok(rest)
            })
        })
    }
}
