//! What a write means for [references](super::references), [expiry](super::expiry) and [assets](super::assets).
//!
//! Their indexes are kept like any other. The work here goes by the record alone, so it is also done
//! while one of those is being built.

use std::sync::Arc;

use lodger_schema::{Duty, OnDelete};

use super::references::{Link, Relation};
use super::state::StoreState;
use super::{Reader, VersionSource, Writer, assets, expiry};
use crate::error::Result;
use crate::format::agenda::Chore;
use crate::format::ids::Timestamp;
use crate::indexing::{CompiledIndex, Entries, Entry};
use crate::record::wire::Fields;
use crate::schema::IndexState;
use crate::schema::compiled::CompiledType;
use crate::typed::Asset;

/// What one write has to see to.
pub(super) struct Duties<'a> {
    record_type: &'a CompiledType,
    key: &'a [u8],
    is_deletion_to_follow: bool,
    links: Vec<Link>,
    expires: Option<Timestamp>,
    gained: Vec<Asset>,
    lost: Vec<Asset>,
}

impl Writer<'_> {
    pub(super) fn prepare_duties<'a>(
        &self,
        state: &StoreState,
        (record_type, key): (&'a CompiledType, &'a [u8]),
        [old, new]: [Option<&Fields<'_>>; 2],
        source: VersionSource,
    ) -> Result<Option<Duties<'a>>> {
        if !record_type.def().is_target && record_type.duties().next().is_none() {
            return Ok(None);
        }
        // Any other change has been checked where it was made.
        let is_own = matches!(source, VersionSource::Now | VersionSource::Restored { .. });
        let is_own = is_own && !state.header.schema.is_hidden(record_type.id);
        if is_own && old.is_none() && new.is_some() {
            self.check_no_cascade_from(record_type, key)?;
        }

        let (links, expires, gained, lost) = Default::default();
        let is_deletion_to_follow = is_own && new.is_none();
        let mut duties =
            Duties { record_type, key, is_deletion_to_follow, links, expires, gained, lost };
        for (index, duty) in record_type.duties() {
            // An old record whose key is too large for the index can still be mended.
            let before = index.entries(old).unwrap_or_default();
            let Entries { added, removed, .. } = Entries::between(before, index.entries(new)?);
            match duty {
                Duty::Reference { on_delete, .. }
                    if is_own && state.index_state(index.id) != IndexState::Disabled =>
                {
                    if *on_delete == OnDelete::Cascade && new.is_some() && !removed.is_empty() {
                        self.check_not_doomed(record_type, key)?;
                    }
                    duties.links.extend(
                        Relation::of(&state.stored_schema, record_type, index)?.links(key, &added),
                    );
                }
                Duty::Reference { .. } => {}
                Duty::Expiry => {
                    let time = added
                        .first()
                        .map(|entry| expiry::time_in(entry.columns().0))
                        .transpose()?;
                    duties.expires = duties.expires.into_iter().chain(time).min();
                }
                Duty::Assets => {
                    duties.gained.extend(assets::named_in(&added)?);
                    duties.lost.extend(assets::named_in(&removed)?);
                }
            }
        }
        if is_own {
            self.check_stowed(state, (record_type, key), &duties.gained)?;
        }
        Ok(Some(duties))
    }

    pub(super) fn apply_duties(&mut self, duties: Duties<'_>) -> Result<()> {
        if duties.is_deletion_to_follow {
            self.note_deletion(duties.record_type, duties.key);
        }
        self.note_links(duties.links);
        if let Some(time) = duties.expires.filter(|_| !self.state.header.schema.is_device) {
            self.schedule(Chore::Expire, time);
        }
        let now = self.store.database().now();
        duties.lost.iter().try_for_each(|asset| self.loosen(asset, now))?;
        duties.gained.iter().try_for_each(|asset| self.fasten(asset))
    }

    /// Has a build refuse a record that a save would have been refused for.
    pub(super) fn admit_to_index(
        &mut self,
        (record_type, key): (&CompiledType, &[u8]),
        index: &CompiledIndex,
        record: &Fields<'_>,
    ) -> Result<()> {
        let state = Arc::clone(&self.state);
        let Some(duty) = &index.def.duty else { return Ok(()) };
        let entries: Vec<Entry> = index.entries(Some(record))?;
        match duty {
            Duty::Reference { .. } if !state.header.schema.is_device => self.check_targets(
                Relation::of(&state.stored_schema, record_type, index)?.links(key, &entries),
            ),
            // A missing asset is for `verify` to report. Without this index, no asset could be released.
            Duty::Assets => {
                assets::named_in(&entries)?.iter().try_for_each(|asset| self.fasten(asset))
            }
            Duty::Reference { .. } | Duty::Expiry => Ok(()),
        }
    }

    /// Follows the build of an index, or an upgrade, either of which can let work go on.
    pub(super) fn schedule_duties(&mut self) -> Result<()> {
        self.waiting_duties()?.into_iter().for_each(|(chore, since)| self.schedule(chore, since));
        Ok(())
    }
}

impl Reader<'_> {
    /// Works out from the store's contents which of these chores it has, and for when.
    pub(crate) fn waiting_duties(&self) -> Result<Vec<(Chore, Timestamp)>> {
        let times = [
            (Chore::Expire, self.next_expiry()?),
            (Chore::Cascade, self.has_cascades()?.then(Timestamp::default)),
            (Chore::Release, self.next_release()?),
        ];
        Ok(times.into_iter().filter_map(|(chore, time)| Some((chore, time?))).collect())
    }
}
