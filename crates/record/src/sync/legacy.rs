//! Changes imported from an older system. Their incarnation is 0, and their commit is its counter.

use super::{Feed, Progress, SyncToken};
use crate::error::{Error, ErrorKind, Result};
use crate::format::envelope::Envelope;
use crate::format::version::Version;
use crate::kv::Versionstamp;
use crate::record::wire::Fields;
use crate::schema::compiled::CompiledType;
use crate::store::feed::{FeedEntry, head, last_between};
use crate::store::{Reader, VersionSource, Writer};
use crate::typed::Loaded;

/// Returns a place among the changes with one counter. They are numbered from 1.
fn at(counter: u64, order: u32) -> Result<Version> {
    let version = Version { incarnation: 0, stamp: Versionstamp::new(counter, order) };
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
        let state = self.state.as_ref().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "nothing has been imported into the store")
        })?;
        let position = at(counter, u32::MAX)?;
        let seen = position.min(head(self.kv(), state)?);
        let progress = Progress {
            issuer: state.header.incarnation_id,
            position,
            began: position,
            seen,
            pending: None,
        };
        Ok(progress.seal(self.scope_of(feed)?.0))
    }
}

impl Writer<'_> {
    /// Returns the record's version afterwards, or `None` if there is no record.
    pub(super) fn import(
        &mut self,
        record_type: &CompiledType,
        key: &[u8],
        old: Option<Loaded<'_>>,
        new: Option<(&[u8], &Fields<'_>)>,
        counter: u64,
    ) -> Result<Option<Version>> {
        let (mut last, mut end_of_feed) = (at(counter, 0)?, Version::default());
        let saved = old.as_ref().and_then(Loaded::version);
        if let Some(state) = &self.state {
            let deleted = FeedEntry::new(&state.keys, record_type, key)?
                .tombstone(self.kv())?
                .map(|tombstone| tombstone.version);
            if saved.or(deleted) > Some(last) {
                return Ok(saved);
            }
            last = last_between(self.kv(), state, last, at(counter, u32::MAX)?)?;
            end_of_feed = head(self.kv(), state)?;
        }
        let (version, now) = (at(counter, last.stamp.order() + 1)?, self.store.database().now());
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
                writer.expire_tokens()?;
            }
            Ok(new.and(Some(version)))
        })
    }
}
