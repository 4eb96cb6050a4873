//! The one path by which a record changes, whether it is saved, deleted, moved or restored.
//!
//! A write has three phases. It *prepares*: every index says what it would change, and what it must
//! check first. It *checks*, with all those reads in one request. Only then does it *apply*. So a
//! write that is refused has left no trace, and the transaction can go on.
//!
//! Writers of one record conflict, because each reads it first. Writers of different records share
//! no key that either reads, apart from the header, which neither writes.

use std::sync::Arc;

use super::quota::size_change;
use super::{Envelope, Home, Writer};
use crate::index::{Change, Update};
use crate::kv::Atomic;
use crate::schema::TypeModel;
use crate::sync::{FeedEntry, Tombstone, set_value};
use crate::typed::Loaded;
use crate::wire::Fields;
use crate::{Result, Version, kv};

/// Where a change gets its version and times.
#[derive(Clone, Copy)]
pub(crate) enum Dating {
    Now,
    /// It happened elsewhere.
    Given(Envelope),
    /// It is no change in the store's history, only the removal of a copy that is out of date.
    Unrecorded,
}

impl Writer<'_> {
    /// Returns the change's version. `new` is the record's encoding and the fields in that.
    pub(crate) fn replace(
        &mut self,
        record_type: &TypeModel,
        key: &[u8],
        old: Option<Loaded<'_>>,
        new: Option<(&[u8], &Fields<'_>)>,
        dating: Dating,
    ) -> Result<Version> {
        let home = self.home.clone().map_or_else(|| Home::plan_for(self.store), Ok)?;
        let (body, fields) = new.unzip();
        let entry = FeedEntry::new(&home.keys, record_type, key)?;
        let growth = size_change(old.as_ref().map(|old| &*old.body), body)?;
        if new.is_some() {
            entry.check_zone_is_open(&home.header)?;
            self.check_quota(&home, &growth)?;
        }
        let old_fields = old.as_ref().map(|old| Fields::parse(&old.body)).transpose()?;
        let mut update = Update::default();
        for index in &record_type.indexes {
            // What an index remembers of earlier records is copied after them, as it is.
            if home.header.is_arriving && index.keeps_history()? {
                continue;
            }
            Change { home: &home, record_type, index, key, old: old_fields.as_ref(), new: fields }
                .prepare(&mut update)?;
        }
        update.check_all(self.kv())?;

        self.as_one_write(|writer| {
            writer.settle(Some(Arc::clone(&home)))?;
            let (previous, now) =
                (old.as_ref().and_then(|old| old.envelope), writer.store.database().now());
            let tx = writer.kv_mut()?;
            let envelope = match dating {
                Dating::Given(envelope) => envelope,
                Dating::Now | Dating::Unrecorded => Envelope {
                    version: home.next_version(tx)?,
                    created: previous.map_or(now, |previous| previous.created),
                    modified: now,
                },
            };
            entry.withdraw(tx, previous.map(|previous| previous.version))?;
            let record_key = home.keys.record(record_type.id, key);
            match body {
                Some(body) => set_value(tx, &record_key, envelope.version, &envelope.seal(body))?,
                None => tx.clear(record_key)?,
            }
            match (body, dating) {
                (Some(_), _) => entry.announce_save(tx, envelope.version)?,
                (None, Dating::Unrecorded) => {}
                (None, _) => entry.announce_deletion(
                    tx,
                    Tombstone { version: envelope.version, time: envelope.modified },
                )?,
            }
            if !growth.is_zero() {
                tx.atomic(home.keys.usage(record_type.id), Atomic::AddCounters(growth))?;
            }
            writer.apply(&home, update).map(|()| envelope.version)
        })
    }

    /// Clears an index and computes it again from the records, all in this transaction.
    ///
    /// `MIN_EVER` and `MAX_EVER` forget the records that are gone.
    pub fn rebuild_index(&mut self, name: &str) -> Result<()> {
        let id = self.model().index_named(name)?.1.id;
        let Some(home) = self.home.clone() else { return Ok(()) };
        self.as_one_write(|writer| {
            writer.kv_mut()?.clear_range(&home.keys.numbered(id))?;
            for (record_type, index) in home.model.indexes().filter(|(_, index)| index.id == id) {
                let records = home.keys.numbered(record_type.id);
                let mut unread = records.range();
                while let rows =
                    writer.kv().range(unread.clone()).limit(64).collect::<kv::Result<Vec<_>>>()?
                    && let Some((last, _)) = rows.last()
                {
                    unread = unread.after(last);
                    for (key, stored) in &rows {
                        let (body, key) = (Envelope::open(stored)?.1, records.strip(key)?);
                        let (new, mut update) = (Fields::parse(&body)?, Update::default());
                        Change { home: &home, record_type, index, key, old: None, new: Some(&new) }
                            .prepare(&mut update)?;
                        update.check_all(writer.kv())?;
                        writer.apply(&home, update)?;
                    }
                }
            }
            Ok(())
        })
    }

    fn apply(&mut self, home: &Arc<Home>, update: Update<'_>) -> Result<()> {
        for due in update.apply(self.kv_mut()?)? {
            self.notes.upkeep.add(home, due);
        }
        Ok(())
    }
}
