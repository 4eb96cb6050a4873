//! Reading the feed.

use std::iter::Peekable;

use super::entry::{ALL_OTHER_ZONES, DEFAULT_ZONE};
use super::token::Progress;
use super::{SyncToken, Version};
use crate::error::OrCorrupt;
use crate::kv::tuple::{Packed, Unpacker, pack};
use crate::kv::{Bytes, Subspace, Versionstamp};
use crate::layout::StoreArea;
use crate::page::Meter;
use crate::schema::TypeModel;
use crate::store::Home;
use crate::token::Scope;
use crate::{AnyRecord, Budget, Reader, RecordKey, RecordStore, Result, Stored, kv};

const FEED: &str = "the change feed";

/// Which changes to read, and how many at a time. The default is the whole store, in batches of at
/// most 1,000 changes or about 8 MiB.
#[derive(Clone, Debug)]
#[must_use]
pub struct Feed {
    zone: Option<String>,
    types: Vec<String>,
    limit: usize,
    budget: Budget,
}

/// One batch of the feed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Changes {
    /// The changes, oldest first.
    pub changes: Vec<Change>,
    /// What to pass next time, whether or not there is more now.
    pub token: SyncToken,
    /// Whether to ask again at once.
    pub more: bool,
}

/// The latest change to one record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    /// The record's type and primary key.
    pub key: RecordKey,
    /// The version of the save or delete.
    pub version: Version,
    /// The record as it is now, or `None` if it was deleted.
    pub record: Option<Stored<AnyRecord>>,
}

impl Default for Feed {
    fn default() -> Self {
        Self { zone: None, types: Vec::new(), limit: 1000, budget: Budget::new().bytes(8 << 20) }
    }
}

impl Feed {
    /// Starts with the whole store.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads one zone, at the cost of that zone's changes alone.
    pub fn zone(self, zone: impl Into<String>) -> Self {
        Self { zone: Some(zone.into()), ..self }
    }

    /// Reads only records of these types, by short or full name.
    pub fn types(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { types: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets the most changes in a batch. It can differ from call to call.
    pub fn limit(self, changes: usize) -> Self {
        Self { limit: changes, ..self }
    }

    /// Limits the work for a batch, and with that its size. It can differ from call to call.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }
}

impl RecordStore {
    /// Returns the next changes that the holder of `token` lacks. With no token, that is every record.
    pub fn changes(&self, token: Option<&SyncToken>) -> Result<Changes> {
        self.read(|tx| tx.changes(&Feed::new(), token))
    }
}

impl Reader<'_> {
    /// Returns the next changes of `feed` that the holder of `token` lacks.
    ///
    /// In a transaction they include its own. A token from there gives those once more after the
    /// commit, with their real versions.
    pub fn changes(&self, feed: &Feed, token: Option<&SyncToken>) -> Result<Changes> {
        let mut types: Vec<u32> = feed
            .types
            .iter()
            .map(|name| Ok(self.model().type_named(name)?.id))
            .collect::<Result<_>>()?;
        types.sort_unstable();
        types.dedup();
        let scope = Scope::new((self.store.path().segments(), None::<()>, &feed.zone, &types));
        let known = token
            .map(|token| Progress::open(token, scope, self.kv(), self.home.as_deref()))
            .transpose()?
            .flatten();
        let Some(home) = self.home.as_deref() else {
            return Ok(Changes {
                changes: Vec::new(),
                token: Progress::default().seal(scope),
                more: false,
            });
        };

        let head = head(self.kv(), home)?;
        let known = known.unwrap_or(Progress { began: head, ..Progress::default() });
        let mut last = known.last_change(self.attempt, home.header.incarnation);
        let meter = Meter::new(feed.budget);
        let mut entries = Entries::after(self.kv(), home, feed, last, known.began, &meter);
        let mut changes = Vec::new();
        let more = loop {
            let mut batch = Vec::new();
            let room = meter.records_to_load(feed.limit - changes.len());
            let more = loop {
                let Some(entry) = entries.peek()? else { break Some(false) };
                let is_wanted = types.is_empty() || types.contains(&entry.record_type.id);
                if (is_wanted && changes.len() + batch.len() == feed.limit)
                    || (entries.taken > 0 && meter.exhausted().is_some())
                {
                    break Some(true);
                }
                if batch.len() == room {
                    break None;
                }
                entries.pass(&entry);
                meter.spend(1, entry.key.len());
                last = entry.version;
                batch.extend(is_wanted.then_some(entry));
            };
            self.load_changes(batch, &meter, &mut changes)?;
            if let Some(more) = more {
                break more;
            }
        };

        let position = if more && !last.is_pending() { last } else { head.max(known.position) };
        let pending = last.is_pending().then_some((self.attempt, last.stamp.order()));
        let progress = Progress {
            issuer: home.header.incarnation_id,
            position,
            began: known.began,
            seen: head.max(known.seen),
            pending,
        };
        Ok(Changes { changes, token: progress.seal(scope), more })
    }

    fn load_changes(
        &self,
        entries: Vec<Entry<'_>>,
        meter: &Meter,
        changes: &mut Vec<Change>,
    ) -> Result<()> {
        let saves = entries.iter().filter(|entry| entry.is_save);
        let mut records =
            self.fetch_indexed(saves.map(|entry| (entry.record_type, &*entry.key)))?.into_iter();
        for entry in entries {
            let record = if entry.is_save { records.next() } else { None };
            meter.loaded(record.as_ref().map_or(0, |record| record.body.len()));
            let key = entry.record_type.unpack_key(&entry.key)?;
            changes.push(Change {
                key,
                version: entry.version,
                record: record.map(|record| record.decode()).transpose()?,
            });
        }
        Ok(())
    }
}

/// Returns the lanes that make up a zone, or else the whole store.
fn lanes(home: &Home, area: StoreArea, zone: Option<&str>) -> Vec<Subspace> {
    let lane = |lane: &[u8]| home.keys.area(area).child(Packed(lane));
    match zone {
        Some(zone) => vec![lane(&pack(zone))],
        None if home.model.types.iter().any(|record_type| record_type.def().has_zone) => {
            vec![lane(DEFAULT_ZONE), lane(ALL_OTHER_ZONES)]
        }
        None => vec![lane(DEFAULT_ZONE)],
    }
}

/// Returns the version of the store's last committed change.
fn head(tx: &kv::Transaction, home: &Home) -> Result<Version> {
    let first_pending =
        Version { incarnation: home.header.incarnation, stamp: Versionstamp::pending(0) };
    let mut head = Version::default();
    // Each deletion leaves a hole among the saves, so knowing the last one spares us walking them.
    for lane in [StoreArea::Deletions, StoreArea::Saves]
        .into_iter()
        .flat_map(|area| lanes(home, area, None))
    {
        let newest = tx
            .range(lane.pack(head)..lane.pack(first_pending))
            .reverse()
            .limit(1)
            .next()
            .transpose()?;
        if let Some((key, _)) = newest {
            head = lane.unpack(&key).or_corrupt(FEED)?;
        }
    }
    Ok(head)
}

struct Entry<'a> {
    version: Version,
    is_save: bool,
    record_type: &'a TypeModel,
    key: Bytes,
    lane: usize,
}

/// The entries of several lanes, in version order.
struct Entries<'a> {
    home: &'a Home,
    lanes: Vec<(Subspace, StoreArea, Peekable<kv::Scan<'a>>)>,
    taken: usize,
}

impl<'a> Entries<'a> {
    fn after(
        tx: &'a kv::Transaction,
        home: &'a Home,
        feed: &Feed,
        last: Version,
        began: Version,
        meter: &Meter,
    ) -> Self {
        let mut scans = Vec::new();
        for (area, last) in [(StoreArea::Saves, last), (StoreArea::Deletions, last.max(began))] {
            for lane in lanes(home, area, feed.zone.as_deref()) {
                let rest = tx.range(lane.range().after(&lane.pack(last)));
                scans.push((
                    lane,
                    area,
                    rest.expecting(meter.keys_to_fetch(feed.limit.saturating_add(1))).peekable(),
                ));
            }
        }
        Self { home, lanes: scans, taken: 0 }
    }

    fn peek(&mut self) -> Result<Option<Entry<'a>>> {
        let mut first: Option<(Version, usize, StoreArea, &Bytes)> = None;
        for (place, (lane, area, scan)) in self.lanes.iter_mut().enumerate() {
            let Some(row) = scan.peek() else { continue };
            let (key, value) = row.as_ref().map_err(kv::Error::clone)?;
            let version = lane.unpack(key).or_corrupt(FEED)?;
            if first.is_none_or(|(earliest, ..)| version < earliest) {
                first = Some((version, place, *area, value));
            }
        }
        let Some((version, lane, area, value)) = first else { return Ok(None) };
        let mut owner = Unpacker::new(value);
        let record_type = self.home.model.type_numbered(owner.read().or_corrupt(FEED)?)?;
        let key = value.tail(value.len() - owner.rest().len());
        Ok(Some(Entry { version, is_save: area == StoreArea::Saves, record_type, key, lane }))
    }

    fn pass(&mut self, entry: &Entry<'_>) {
        self.lanes[entry.lane].2.next();
        self.taken += 1;
    }
}
