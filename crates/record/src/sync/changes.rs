//! Reading the feed.

use super::{Progress, SyncToken};
use crate::error::Result;
use crate::format::areas::StoreArea;
use crate::format::ids::TypeId;
use crate::format::token::Scope;
use crate::format::version::Version;
use crate::record::key::RecordKey;
use crate::store::feed::{FeedItem, FeedItems, head, head_or};
use crate::store::{Reader, RecordStore};
use crate::typed::page::{Budget, Meter};
use crate::typed::{AnyRecord, Stored};

/// Which changes to read, and how many at a time. The default is the whole store, in batches of at
/// most 1,000 changes or about 8 MiB.
///
/// ```
/// # use lodger::*;
/// # use lodger_notes::{Note, notes};
/// # let (db, store, note) = lodger_notes::setting()?;
/// let feed = Feed::new().zone("work").limit(200);
/// let first = store.read(|tx| tx.changes(&feed, None))?;
/// store.write(|tx| tx.delete::<Note>(("work", "n1")))?;
///
/// let next = store.read(|tx| tx.changes(&feed, Some(&first.token)))?;
/// assert!(next.changes[0].record.is_none() && !next.more);
/// # Ok::<(), Error>(())
/// ```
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

/// A feed in the terms of one store.
pub(super) struct FeedScope {
    /// What its tokens are tied to.
    pub(super) scope: Scope,
    types: Vec<TypeId>,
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

    /// Sets the most changes in a batch, at least one. It can differ from call to call.
    pub fn limit(self, changes: usize) -> Self {
        Self { limit: changes.max(1), ..self }
    }

    /// Limits the work for a batch, and with that its size. It can differ from call to call.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }
}

impl RecordStore {
    /// Returns the next changes that the holder of `token` lacks. With no token, that is every record.
    pub fn changes(&self, token: Option<&SyncToken>) -> Result<Changes> {
        self.at_home(|store| store.read(|tx| tx.changes(&Feed::new(), token)))
    }
}

impl Reader<'_> {
    /// Returns the next changes of `feed` that the holder of `token` lacks.
    ///
    /// In a transaction they include its own. A token from there gives those once more after the
    /// commit, with their real versions, and expires if the commit doesn't happen or is lost.
    pub fn changes(&self, feed: &Feed, token: Option<&SyncToken>) -> Result<Changes> {
        let FeedScope { scope, types } = self.scope_of(feed)?;
        let state = &*self.state;

        // Find out what the holder has, and whether the store can go on from there.
        let known = Progress::open(token, scope, self)?;
        if let (Some(zone), Some(known)) = (&feed.zone, known) {
            self.check_zone_survives(zone, known.seen)?;
        }
        let start = known.is_none().then(|| head(self.kv(), state)).transpose()?;
        let known =
            known.unwrap_or(Progress { began: start.unwrap_or_default(), ..Progress::default() });
        let first = known.last_change(self.attempt(), state.header.incarnation);

        // Walk the feed, and load the records of its entries a batch at a time.
        let meter = Meter::new(feed.budget);
        let areas = [(StoreArea::Saves, first), (StoreArea::Deletions, first.max(known.began))];
        let rows = meter.keys_to_fetch(feed.limit.saturating_add(1));
        let mut changes = Vec::with_capacity(rows.min(128));
        let mut batch = Vec::new();
        let mut room = meter.records_to_load(feed.limit);
        let mut last = first;
        let mut more = false;
        for entry in FeedItems::after(self.kv(), state, feed.zone.as_deref(), &areas, rows) {
            let mut entry = entry?;
            // The program gets the types that it knows as it knows them.
            let ours =
                state.program_schema.types.iter().find(|ours| ours.id == entry.record_type.id);
            entry.record_type = ours.unwrap_or(entry.record_type);
            if batch.len() == room {
                self.load_changes(std::mem::take(&mut batch), &meter, &mut changes)?;
                room = meter.records_to_load(feed.limit - changes.len());
            }
            let is_wanted = types.is_empty() || types.contains(&entry.record_type.id);
            let is_full = is_wanted && changes.len() + batch.len() == feed.limit;
            more = is_full || (last > first && meter.exhausted().is_some());
            if more {
                break;
            }
            meter.spend(1, entry.key.len());
            last = entry.version;
            batch.extend(is_wanted.then_some(entry));
        }
        self.load_changes(batch, &meter, &mut changes)?;

        // Say what the holder has now. Nothing before its place matters, so the walk has cached the rest.
        let least = known.position.min(known.seen);
        let head = start.map_or_else(|| head_or(self.kv(), state, least), Ok)?;
        let progress = Progress {
            issuer: state.header.incarnation_id,
            position: if more && !last.is_pending() { last } else { head.max(known.position) },
            began: known.began,
            seen: head.max(known.seen),
            pending: last.is_pending().then_some((self.attempt(), last.stamp.order())),
        };
        Ok(Changes { changes, token: self.issue(progress, scope), more })
    }

    /// Returns a token for a client that wants only the changes from now on.
    pub fn end_of(&self, feed: &Feed) -> Result<SyncToken> {
        let progress = Progress::at(&self.state, head(self.kv(), &self.state)?);
        Ok(self.issue(progress, self.scope_of(feed)?.scope))
    }

    pub(super) fn scope_of(&self, feed: &Feed) -> Result<FeedScope> {
        let id_of = |name: &String| Ok(self.program_schema().type_named(name)?.id);
        let mut types: Vec<TypeId> = feed.types.iter().map(id_of).collect::<Result<_>>()?;
        types.sort_unstable();
        types.dedup();
        let scope = Scope::new((self.store.path().segments(), None::<()>, &feed.zone, &types));
        Ok(FeedScope { scope, types })
    }

    fn load_changes(
        &self,
        entries: Vec<FeedItem<'_>>,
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
