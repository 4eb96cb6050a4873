//! Forgetting old deletions, requests and removed types, oldest first.
//!
//! The header keeps the version of the last deletion that was purged. It changes in the same commit,
//! so a token either gets a deletion or is told that it has expired.

use std::collections::HashMap;
use std::sync::Arc;

use super::{hub, requests_after};
use crate::error::{OrCorrupt, Result};
use crate::format::agenda::Chore;
use crate::format::areas::StoreArea;
use crate::format::ids::Timestamp;
use crate::format::version::Version;
use crate::steps::{StepLimit, Stepper};
use crate::store::feed::{FeedEntry, FeedItems, Tombstone};
use crate::store::{Reader, RecordStore, Writer, outbox};

const AT_ONCE: usize = StepLimit::USUAL.rows;

/// What one step has purged.
struct Purged {
    count: u64,
    last: Version,
}

impl RecordStore {
    /// Purges what has happened up to a time, and returns how many deletions that was.
    pub(crate) fn purge(&self, before: Timestamp, stepper: Stepper<'_>) -> Result<u64> {
        self.write(|tx| tx.drop_hidden_types(before))?;
        let mut total = 0;
        stepper.run(Version::default(), |last| {
            let purged = self.write(|tx| tx.purge_deletions(last, before))?;
            total += purged.as_ref().map_or(0, |purged| purged.count);
            Ok(purged.map(|purged| purged.last))
        })?;
        self.write(|tx| tx.purge_zone_deletions())?;
        stepper.run(Version::default(), |last| self.write(|tx| tx.purge_requests(last, before)))?;
        Ok(total)
    }
}

impl Reader<'_> {
    /// Returns the time of the oldest thing that a purge could forget.
    pub(crate) fn oldest_purgeable(&self) -> Result<Option<Timestamp>> {
        let state = &*self.state;
        let start = Version::default();
        let mut deletions =
            FeedItems::after(self.kv(), state, None, &[(StoreArea::Deletions, start)], 1)
                .with_hidden();
        let mut deletion = None;
        if let Some(entry) = deletions.next().transpose()? {
            let tombstone =
                FeedEntry::new(&state.keys, entry.record_type, &entry.key)?.tombstone(self.kv())?;
            deletion = Some(tombstone.or_corrupt("a deletion")?.time);
        }
        let request = requests_after(self.kv(), state, start).next().transpose()?;
        let request = request.map(|request| request.time.unwrap_or_default());
        Ok(deletion.into_iter().chain(request).chain(state.header.schema.first_removal()).min())
    }
}

impl Writer<'_> {
    fn purge_deletions(&mut self, after: Version, before: Timestamp) -> Result<Option<Purged>> {
        let state = Arc::clone(&self.state);
        let purged = state.header.last_purged;
        let mut old = Vec::new();
        for entry in FeedItems::after(self.kv(), &state, None, &[(StoreArea::Deletions, after)], 1)
            .with_hidden()
            .take(AT_ONCE)
        {
            let entry = entry?;
            let tombstone =
                FeedEntry::new(&state.keys, entry.record_type, &entry.key)?.tombstone(self.kv())?;
            // A move or an import can leave one behind the mark, where no token can ask for it.
            if entry.version > purged && tombstone.or_corrupt("a deletion")?.time > before {
                break;
            }
            old.push(entry);
        }
        let Some(last) = old.last().map(|last| last.version) else { return Ok(None) };
        let mut last_by_zone = HashMap::new();
        for entry in &old {
            last_by_zone.insert(entry.record_type.zone_of(&entry.key)?, entry.version);
            FeedEntry::new(&state.keys, entry.record_type, &entry.key)?
                .remove(self.kv_mut()?, None)?;
            let id = (entry.record_type.id, &*entry.key);
            hub::forget_return(self.kv_mut()?, &state.keys, id)?;
            if state.header.schema.is_device {
                outbox::forget(self.kv_mut()?, &state.keys, id)?;
            }
        }
        self.note_purge(last, |zone| last_by_zone.get(zone).copied())?;
        // Their keys were all that was left of those records.
        self.schedule_now(Chore::Erase);
        Ok(Some(Purged { count: old.len() as u64, last }))
    }

    /// A token from before a zone's deletion has expired anyway once the purge has passed that.
    fn purge_zone_deletions(&mut self) -> Result<()> {
        let state = Arc::clone(&self.state);
        let purged = state.header.last_purged;
        let mut old = Vec::new();
        for row in self.kv().range(&state.keys.area(StoreArea::DeletedZones)) {
            let (key, tombstone) = row?;
            old.extend((Tombstone::decode(&tombstone)?.version < purged).then_some(key));
        }
        for key in old {
            self.kv_mut()?.clear(key)?;
            self.schedule_now(Chore::Erase);
        }
        Ok(())
    }

    /// Returns the last one purged.
    fn purge_requests(&mut self, after: Version, before: Timestamp) -> Result<Option<Version>> {
        let state = Arc::clone(&self.state);
        let is_old = |request: &Result<super::batch::Request>| {
            request.as_ref().map_or(true, |request| request.time <= Some(before))
        };
        let old: Vec<_> = requests_after(self.kv(), &state, after)
            .take(AT_ONCE)
            .take_while(is_old)
            .collect::<Result<_>>()?;
        old.iter()
            .flat_map(|request| &request.rows)
            .try_for_each(|(key, _)| Ok::<_, crate::error::Error>(self.kv_mut()?.clear(key)?))?;
        Ok(old.last().map(|request| request.version))
    }
}
