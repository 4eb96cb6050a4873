//! Keeping a record's entry in the feed.

use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::areas::StoreArea;
use crate::format::ids::{Timestamp, TypeId};
use crate::format::layout::StoreKeys;
use crate::format::version::Version;
use crate::kv;
use crate::kv::tuple::{Packed, Unpacker, pack, unpack};
use crate::kv::{Stamped, Subspace};
use crate::schema::compiled::CompiledType;
use crate::store::header::Header;

/// The packed zone `""`.
pub(super) const DEFAULT_ZONE: &[u8] = b"\x02\x00";
/// A packed null.
pub(crate) const ALL_OTHER_ZONES: &[u8] = b"\x00";

/// Where one record stands in the feed.
pub(crate) struct FeedEntry<'a> {
    keys: &'a StoreKeys,
    type_id: TypeId,
    primary_key: &'a [u8],
    zone: &'a [u8],
}

/// What is kept of a deleted record or zone.
#[derive(Clone, Copy)]
pub(crate) struct Tombstone {
    pub(crate) version: Version,
    pub(crate) time: Timestamp,
}

impl Tombstone {
    pub(crate) fn decode(stored: &[u8]) -> Result<Self> {
        unpack(stored).or_corrupt("a deletion").map(|(version, time)| Self { version, time })
    }

    pub(crate) fn write(self, tx: &mut kv::Transaction, key: &[u8]) -> Result<()> {
        set_value(
            tx,
            key,
            self.version,
            &Subspace::default().pack_stamped(
                self.version.incarnation,
                self.version.stamp,
                self.time,
            ),
        )
    }
}

/// Stores a value that holds `version`, for the commit to complete if that is pending.
pub(crate) fn set_value(
    tx: &mut kv::Transaction,
    key: &[u8],
    version: Version,
    value: &Stamped,
) -> Result<()> {
    Ok(if version.is_pending() {
        tx.set_stamped_value(key, value)
    } else {
        tx.set(key, value.as_bytes())
    }?)
}

impl<'a> FeedEntry<'a> {
    pub(crate) fn new(
        keys: &'a StoreKeys,
        record_type: &CompiledType,
        primary_key: &'a [u8],
    ) -> Result<Self> {
        Self::of(keys, record_type.id, record_type.def().has_zone, primary_key)
    }

    pub(crate) fn of(
        keys: &'a StoreKeys,
        type_id: TypeId,
        has_zone: bool,
        primary_key: &'a [u8],
    ) -> Result<Self> {
        let zone = if has_zone {
            Unpacker::new(primary_key).skip(1).or_corrupt("a primary key")?
        } else {
            DEFAULT_ZONE
        };
        Ok(Self { keys, type_id, primary_key, zone })
    }

    pub(crate) fn is_in(&self, zone: &str) -> bool {
        pack(zone) == self.zone
    }

    pub(crate) fn check_zone_is_open(&self, header: &Header) -> Result<()> {
        match header.closing_zones.iter().find(|zone| self.is_in(zone)) {
            Some(zone) => Err(Error::new(
                ErrorKind::ZoneDeleted,
                format!("the zone {zone:?} is being deleted; save again afterwards"),
            )),
            None => Ok(()),
        }
    }

    pub(crate) fn tombstone(&self, tx: &kv::Transaction) -> Result<Option<Tombstone>> {
        tx.get(self.keys.deleted(self.type_id, self.primary_key))?
            .map(|stored| Tombstone::decode(&stored))
            .transpose()
    }

    /// Searches the record's lane for its last save, for when the record can't say.
    pub(crate) fn find_save(&self, tx: &kv::Transaction) -> Result<Option<Version>> {
        let lane = self.keys.area(StoreArea::Saves).child(Packed(self.zone));
        let owner = self.value();
        for row in tx.snapshot().range(&lane).reverse() {
            let (place, value) = row?;
            if *value == *owner {
                return lane.unpack(&place).or_corrupt(super::FEED).map(Some);
            }
        }
        Ok(None)
    }

    /// Takes out the entry of the record's last save, or if it has none, of its last deletion.
    pub(crate) fn remove(&self, tx: &mut kv::Transaction, saved: Option<Version>) -> Result<()> {
        let (area, version) = match saved {
            Some(version) => (StoreArea::Saves, version),
            None => {
                let Some(tombstone) = self.tombstone(tx)? else { return Ok(()) };
                tx.clear(self.keys.deleted(self.type_id, self.primary_key))?;
                (StoreArea::Deletions, tombstone.version)
            }
        };
        Ok(self.keys(area, version).try_for_each(|key| tx.clear(key.as_bytes()))?)
    }

    pub(crate) fn insert_save(&self, tx: &mut kv::Transaction, version: Version) -> Result<()> {
        self.insert(tx, StoreArea::Saves, version)
    }

    pub(crate) fn insert_deletion(
        &self,
        tx: &mut kv::Transaction,
        tombstone: Tombstone,
    ) -> Result<()> {
        tombstone.write(tx, &self.keys.deleted(self.type_id, self.primary_key))?;
        self.insert(tx, StoreArea::Deletions, tombstone.version)
    }

    /// Returns the entry's key in each of its lanes.
    pub(crate) fn keys(&self, area: StoreArea, version: Version) -> impl Iterator<Item = Stamped> {
        let lanes = [Some(self.zone), (self.zone != DEFAULT_ZONE).then_some(ALL_OTHER_ZONES)];
        let key = move |lane| {
            self.keys.all().pack_stamped(
                (area as i32, Packed(lane), version.incarnation),
                version.stamp,
                (),
            )
        };
        lanes.into_iter().flatten().map(key)
    }

    pub(crate) fn value(&self) -> Vec<u8> {
        pack((self.type_id, Packed(self.primary_key)))
    }

    fn insert(&self, tx: &mut kv::Transaction, area: StoreArea, version: Version) -> Result<()> {
        let value = self.value();
        let set = |key: Stamped| {
            if version.is_pending() {
                tx.set_stamped_key(&key, &value)
            } else {
                tx.set(key.as_bytes(), &value)
            }
        };
        Ok(self.keys(area, version).try_for_each(set)?)
    }
}
