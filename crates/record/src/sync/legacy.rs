//! Changes imported from an older system. Their incarnation is 0, and their commit is its counter.

use super::{Feed, Progress, SyncToken};
use crate::error::{Error, ErrorKind, Result};
use crate::format::envelope::Envelope;
use crate::format::ids::Incarnation;
use crate::format::version::Version;
use crate::kv::Versionstamp;
use crate::schema::compiled::CompiledType;
use crate::store::feed::{FeedEntry, head, last_between};
use crate::store::{NewRecord, Reader, VersionSource, Writer};
use crate::typed::Loaded;

/// Returns a place among the changes with one counter. They are numbered from 1.
fn at(counter: u64, order: u32) -> Result<Version> {
    let version =
        Version { incarnation: Incarnation::IMPORTED, stamp: Versionstamp::new(counter, order) };
    if version.is_pending() {
        Err(Error::invalid("an update counter must be below 2⁶⁴ - 1"))
    } else {
        Ok(version)
    }
}

impl Reader<'_> {
    /// Returns a token for a client that has every [imported](super::Edit::at_counter) change up to
    /// and including `counter`, and none made here.
    pub fn token_at_counter(&self, feed: &Feed, counter: u64) -> Result<SyncToken> {
        if !self.exists() {
            return Err(Error::new(
                ErrorKind::NotFound,
                "nothing has been imported into the store",
            ));
        }
        let position = at(counter, u32::MAX)?;
        let seen = position.min(head(self.kv(), &self.state)?);
        let progress = Progress { seen, ..Progress::at(&self.state, position) };
        Ok(self.issue(progress, self.scope_of(feed)?.scope))
    }
}

impl Writer<'_> {
    /// Returns the record's version afterwards, or `None` if there is no record.
    pub(super) fn import(
        &mut self,
        record_type: &CompiledType,
        key: &[u8],
        old: Option<Loaded<'_>>,
        new: Option<NewRecord<'_>>,
        counter: u64,
    ) -> Result<Option<Version>> {
        let first = at(counter, 0)?;
        let saved = old.as_ref().and_then(Loaded::version);
        let tombstone = FeedEntry::new(&self.state.keys, record_type, key)?.tombstone(self.kv())?;
        if saved.or(tombstone.map(|tombstone| tombstone.version)) > Some(first) {
            return Ok(saved);
        }
        let last = last_between(self.kv(), &self.state, first, at(counter, u32::MAX)?)?;
        let version = at(counter, last.stamp.order() + 1)?;
        let end_of_feed = head(self.kv(), &self.state)?;
        let now = self.store.database().now();
        let created =
            old.as_ref().and_then(|old| old.envelope).map_or(now, |envelope| envelope.created);
        self.as_one_write(|writer| {
            writer.replace(
                record_type.id,
                key,
                old,
                new,
                VersionSource::Given(Envelope { version, created, modified: now }),
            )?;
            // The engine doesn't vouch for these versions, so no token may outlive them in a crash.
            writer.tx_state.must_sync = true;
            if version <= end_of_feed {
                // Some client may have read past this place.
                writer.void_tokens()?;
            }
            Ok(new.and(Some(version)))
        })
    }
}
