//! Keeping a record's entry in the feed.

use super::Version;
use crate::error::OrCorrupt;
use crate::kv::tuple::{Packed, Unpacker, pack, unpack};
use crate::kv::{Stamped, Subspace};
use crate::layout::{StoreArea, StoreKeys};
use crate::schema::TypeModel;
use crate::{Result, kv};

/// The packed zone `""`.
pub(super) const DEFAULT_ZONE: &[u8] = b"\x02\x00";
/// A packed null.
pub(super) const ALL_OTHER_ZONES: &[u8] = b"\x00";

/// Where one record stands in the feed.
pub(crate) struct FeedEntry<'a> {
    keys: &'a StoreKeys,
    type_id: u32,
    primary_key: &'a [u8],
    zone: &'a [u8],
}

/// What is kept of a deleted record, so that saving it again can withdraw the deletion.
pub(crate) struct Tombstone {
    pub(crate) version: Version,
}

impl Tombstone {
    pub(crate) fn decode(stored: &[u8]) -> Result<Self> {
        let (version, _time): (Version, u64) = unpack(stored).or_corrupt("a deletion")?;
        Ok(Self { version })
    }
}

impl<'a> FeedEntry<'a> {
    pub(crate) fn new(
        keys: &'a StoreKeys,
        record_type: &TypeModel,
        primary_key: &'a [u8],
    ) -> Result<Self> {
        let zone = match record_type.def().has_zone {
            true => Unpacker::new(primary_key).skip(1).or_corrupt("a primary key")?,
            false => DEFAULT_ZONE,
        };
        Ok(Self { keys, type_id: record_type.id, primary_key, zone })
    }

    /// Takes out the entry of the record's last save, or if it has none, of its last deletion.
    pub(crate) fn withdraw(&self, tx: &mut kv::Transaction, saved: Option<Version>) -> Result<()> {
        let (area, version) = match saved {
            Some(version) => (StoreArea::Saves, version),
            None => {
                let marker = self.keys.deleted(self.type_id, self.primary_key);
                let Some(tombstone) = tx.get(&marker)? else { return Ok(()) };
                tx.clear(marker)?;
                (StoreArea::Deletions, Tombstone::decode(&tombstone)?.version)
            }
        };
        Ok(self.keys(area, version).try_for_each(|key| tx.clear(key.as_bytes()))?)
    }

    pub(crate) fn announce_save(&self, tx: &mut kv::Transaction, version: Version) -> Result<()> {
        self.announce(tx, StoreArea::Saves, version)
    }

    pub(crate) fn announce_deletion(
        &self,
        tx: &mut kv::Transaction,
        version: Version,
        time: u64,
    ) -> Result<()> {
        let tombstone = Subspace::default().pack_stamped(version.incarnation, version.stamp, time);
        tx.set_stamped_value(self.keys.deleted(self.type_id, self.primary_key), &tombstone)?;
        self.announce(tx, StoreArea::Deletions, version)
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

    fn announce(&self, tx: &mut kv::Transaction, area: StoreArea, version: Version) -> Result<()> {
        let value = self.value();
        Ok(self.keys(area, version).try_for_each(|key| tx.set_stamped_key(&key, &value))?)
    }
}
