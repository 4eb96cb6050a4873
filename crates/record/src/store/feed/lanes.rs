//! Walking the lanes of the feed.

use std::iter::Peekable;

use super::FEED;
use super::entry::{ALL_OTHER_ZONES, DEFAULT_ZONE};
use crate::error::{OrCorrupt, Result};
use crate::format::areas::StoreArea;
use crate::format::ids::TypeId;
use crate::format::tenants;
use crate::format::version::Version;
use crate::kv;
use crate::kv::tuple::{Packed, pack, unpack};
use crate::kv::{Bytes, Subspace, Versionstamp};
use crate::schema::compiled::CompiledType;
use crate::store::Reader;
use crate::store::state::StoreState;

pub(crate) struct FeedItem<'h> {
    pub(crate) version: Version,
    pub(crate) is_save: bool,
    pub(crate) record_type: &'h CompiledType,
    pub(crate) key: Bytes,
}

/// The entries of several lanes, in version order.
pub(crate) struct FeedItems<'t, 'h> {
    state: &'h StoreState,
    lanes: Vec<(Subspace, StoreArea, Peekable<kv::Scan<'t>>)>,
    shows_hidden: bool,
}

/// Returns the lanes that make up a zone, or else the whole store.
pub(super) fn lanes(state: &StoreState, area: StoreArea, zone: Option<&str>) -> Vec<Subspace> {
    let lane = |lane: &[u8]| state.keys.area(area).child(Packed(lane));
    match zone {
        Some(zone) => vec![lane(&pack(zone))],
        None if state.all_types().any(|record_type| record_type.def().has_zone) => {
            vec![lane(DEFAULT_ZONE), lane(ALL_OTHER_ZONES)]
        }
        None => vec![lane(DEFAULT_ZONE)],
    }
}

/// Returns the version of the store's last committed change.
pub(crate) fn head(tx: &kv::Transaction, state: &StoreState) -> Result<Version> {
    head_or(tx, state, Version::default())
}

/// Returns the [head], or `least` if that is later.
pub(crate) fn head_or(tx: &kv::Transaction, state: &StoreState, least: Version) -> Result<Version> {
    let first_pending =
        Version { incarnation: state.header.incarnation, stamp: Versionstamp::pending(0) };
    last_between(tx, state, state.header.last_purged.max(least), first_pending)
}

/// Returns the greatest version in the feed that lies between two others, or else `low`.
pub(crate) fn last_between(
    tx: &kv::Transaction,
    state: &StoreState,
    low: Version,
    high: Version,
) -> Result<Version> {
    last_in_zone(tx, state, None, low, high)
}

impl Reader<'_> {
    /// Returns the version of the last committed change of a zone, or with none of the store, unless `purged` is later.
    pub(crate) fn end_of_zone(&self, zone: Option<&str>, purged: Version) -> Result<Version> {
        let header = &self.state.header;
        let first_pending =
            Version { incarnation: header.incarnation, stamp: Versionstamp::pending(0) };
        last_in_zone(self.kv(), &self.state, zone, purged, first_pending)
    }

    /// Returns a watch for the next change of a record, or of the store as a whole.
    pub(crate) fn watch_feed(&self) -> Result<kv::Watch> {
        let keys = &self.state.keys;
        Ok(if self.exists() {
            // The feed lies just before the header, which a deletion or a move writes.
            self.kv().watch(keys.area(StoreArea::Deletions).prefix()..=&keys.header()[..])
        } else {
            self.kv().watch_key(tenants::key(self.store.path()))
        }?)
    }
}

fn last_in_zone(
    tx: &kv::Transaction,
    state: &StoreState,
    zone: Option<&str>,
    mut low: Version,
    high: Version,
) -> Result<Version> {
    // Each deletion leaves a hole among the saves, so knowing the last one spares us walking them.
    for lane in [StoreArea::Deletions, StoreArea::Saves]
        .into_iter()
        .flat_map(|area| lanes(state, area, zone))
    {
        if let Some((key, _)) =
            tx.range(lane.pack(low)..lane.pack(high)).reverse().limit(1).next().transpose()?
        {
            low = lane.unpack(&key).or_corrupt(FEED)?;
        }
    }
    Ok(low)
}

impl<'t, 'h> FeedItems<'t, 'h> {
    /// Starts each of some areas after a version of its own. `rows` is how many will probably be taken.
    pub(crate) fn after(
        tx: &'t kv::Transaction,
        state: &'h StoreState,
        zone: Option<&str>,
        areas: &[(StoreArea, Version)],
        rows: usize,
    ) -> Self {
        let mut scans = Vec::new();
        for &(area, last) in areas {
            for lane in lanes(state, area, zone) {
                let rest =
                    tx.range(lane.range().after(&lane.pack(last))).expecting(rows).prefetch();
                scans.push((lane, area, rest.peekable()));
            }
        }
        Self { state, lanes: scans, shows_hidden: false }
    }

    /// Includes the records of removed types, which no client gets.
    pub(crate) fn with_hidden(self) -> Self {
        Self { shows_hidden: true, ..self }
    }

    fn advance(&mut self) -> Result<Option<FeedItem<'h>>> {
        while let Some((version, place)) = self.first()? {
            let (_, area, scan) = &mut self.lanes[place];
            let (_, value) = scan.next().or_corrupt(FEED)??;
            let (type_id, Packed(key)): (TypeId, _) = unpack(&value).or_corrupt(FEED)?;
            // The entries of a removed type stay until they are swept.
            let schema = &self.state.header.schema;
            if !schema.is_retired(type_id.0) && (self.shows_hidden || !schema.is_hidden(type_id)) {
                let record_type = self.state.type_numbered(type_id)?;
                let key = value.tail(value.len() - key.len());
                return Ok(Some(FeedItem {
                    version,
                    is_save: *area == StoreArea::Saves,
                    record_type,
                    key,
                }));
            }
        }
        Ok(None)
    }

    /// Returns the lowest version that is left, and its lane.
    fn first(&mut self) -> Result<Option<(Version, usize)>> {
        let mut first: Option<(&[u8], usize)> = None;
        for (place, (lane, _, scan)) in self.lanes.iter_mut().enumerate() {
            let Some(row) = scan.peek() else { continue };
            // Packed versions sort as they do.
            let packed = &row.as_ref().map_err(kv::Error::clone)?.0[lane.prefix().len()..];
            if first.is_none_or(|(lowest, _)| packed < lowest) {
                first = Some((packed, place));
            }
        }
        first.map(|(packed, place)| Ok((unpack(packed).or_corrupt(FEED)?, place))).transpose()
    }
}

impl<'h> Iterator for FeedItems<'_, 'h> {
    type Item = Result<FeedItem<'h>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}
