//! Deleting a record that can't be read.
//!
//! An ordinary delete works out from the record what it had added to the feed, the counters and
//! the indexes. Here the feed is searched, the records are counted again, and the indexes start afresh.

use super::feed::{FeedEntry, Tombstone};
use super::{Writer, recount};
use crate::error::{Error, ErrorKind, Result};
use crate::kv::Atomic;
use crate::schema::IndexState;

impl Writer<'_> {
    /// Deletes the record if damage to it is why a delete has failed with `error`.
    pub(super) fn remove_if_unreadable(
        &mut self,
        type_id: u32,
        key: &[u8],
        error: Error,
    ) -> Result<()> {
        let may_be_damage = matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::InvalidRecord);
        let home = self.home.clone().filter(|_| may_be_damage && self.notes.broken.is_none());
        let Some(home) = home else { return Err(error) };
        let record_type = home.model.type_numbered(type_id)?;
        let record_key = home.keys.record(type_id, key);
        if self.kv().get(&record_key)?.is_none_or(|it| record_type.check_stored(key, &it).is_ok()) {
            return Err(error);
        }
        let mut derived = Vec::new();
        for index in &record_type.indexes {
            if home.header.setup.state(index.id) != IndexState::Disabled
                && !index.keeps_history()?
            {
                derived.push(index.id);
            }
        }

        self.as_one_write(|writer| {
            let time = writer.store.database().now();
            let tx = writer.kv_mut()?;
            let entry = FeedEntry::new(&home.keys, record_type, key)?;
            entry.withdraw(tx, entry.find_save(tx)?)?;
            let version = home.next_version(tx)?;
            entry.announce_deletion(tx, Tombstone { version, time })?;
            tx.clear(&record_key)?;

            let counters = recount(tx, &home, record_type)?;
            tx.clear(home.keys.usage(type_id))?;
            tx.atomic(home.keys.usage(type_id), Atomic::AddCounters(counters))?;
            writer.change_header(|header| header.recounts = header.recounts.wrapping_add(1))?;

            derived.iter().try_for_each(|&index| {
                let renewed = writer.renew(index, IndexState::WriteOnly)?;
                writer.build_if_small(renewed)
            })
        })
    }
}
