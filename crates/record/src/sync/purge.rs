//! Forgetting old deletions and requests, oldest first.
//!
//! The header keeps the version of the last deletion that was purged. It changes in the same commit,
//! so a token either gets a deletion or is told that it has expired.

use std::sync::Arc;

use super::requests_after;
use crate::error::{OrCorrupt, Result};
use crate::format::areas::StoreArea;
use crate::format::ids::Timestamp;
use crate::format::version::Version;
use crate::steps::{StepLimit, Stepper};
use crate::store::feed::{FeedEntry, FeedItems, Tombstone};
use crate::store::{RecordStore, Writer};

const AT_ONCE: usize = StepLimit::USUAL.rows;

/// What one step has purged.
struct Purged {
    count: u64,
    last: Version,
}

impl RecordStore {
    /// Purges what happened before a time, and returns how many deletions that was.
    pub(crate) fn purge(&self, before: Timestamp, stepper: Stepper<'_>) -> Result<u64> {
        let mut total = 0;
        stepper.run(Version::default(), |last| {
            let purged = self.write(|tx| tx.purge_deletions(last, before))?;
            total += purged.as_ref().map_or(0, |purged| purged.count);
            Ok(purged.map(|purged| purged.last))
        })?;
        if total > 0 {
            self.write(|tx| tx.purge_zone_deletions())?;
        }
        stepper.run(Version::default(), |last| self.write(|tx| tx.purge_requests(last, before)))?;
        Ok(total)
    }
}

impl Writer<'_> {
    fn purge_deletions(&mut self, after: Version, before: Timestamp) -> Result<Option<Purged>> {
        let state = Arc::clone(&self.state);
        let purged = state.header.last_purged;
        let mut old = Vec::new();
        for entry in FeedItems::after(self.kv(), &state, None, &[(StoreArea::Deletions, after)], 1)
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
        for entry in &old {
            FeedEntry::new(&state.keys, entry.record_type, &entry.key)?
                .remove(self.kv_mut()?, None)?;
        }
        self.change_header(|header| header.last_purged = last.max(purged))?;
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
        old.iter().try_for_each(|key| Ok(self.kv_mut()?.clear(key)?))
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
