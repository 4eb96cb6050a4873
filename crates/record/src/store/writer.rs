//! Saves and deletes.
//!
//! A write has three phases. It *prepares*: every index says what it would change, and what it must
//! check first. It *checks*, with all those reads in one request. Only then does it *apply*. So a
//! write that is refused has left no trace, and the transaction can go on.
//!
//! Writers of one record conflict, because each reads it first. Writers of different records share
//! no key that either reads, apart from the header, which neither writes.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::{Access, Envelope, Home, Reader};
use crate::index::{Change, Update};
use crate::kv::{Atomic, Counters};
use crate::schema::TypeModel;
use crate::transaction::Notes;
use crate::typed::{Loaded, values_of};
use crate::wire::Fields;
use crate::{
    Arg, Durability, Error, ErrorKind, Query, Result, Row, ToRecord, Version, kv, limits, sync,
};

/// The reads and writes of one store in a transaction. It dereferences to a [`Reader`].
///
/// A write that is refused has changed nothing, and the transaction can go on.
pub struct Writer<'t> {
    reader: Reader<'t>,
    notes: &'t mut Notes,
}

/// What a save requires of the record that it replaces.
#[derive(Clone, Copy)]
enum Expect {
    Anything,
    Absent,
    Present,
}

impl<'t> Writer<'t> {
    pub(crate) fn new(reader: Reader<'t>, notes: &'t mut Notes) -> Self {
        Self { reader, notes }
    }

    /// Stores a record, in place of any with the same primary key.
    pub fn save(&mut self, record: &impl ToRecord) -> Result<()> {
        self.put(record, Expect::Anything)
    }

    /// Stores a record that must be new, or fails with `AlreadyExists`.
    pub fn insert(&mut self, record: &impl ToRecord) -> Result<()> {
        self.put(record, Expect::Absent)
    }

    /// Replaces a record that must exist, or fails with `NotFound`.
    pub fn update(&mut self, record: &impl ToRecord) -> Result<()> {
        self.put(record, Expect::Present)
    }

    /// Deletes the record with this primary key, and returns whether there was one.
    pub fn delete<R: Row>(&mut self, key: impl Arg<R::Key>) -> Result<bool> {
        let (record_type, key) = self.resolve_key::<R>(values_of(key))?;
        self.remove(record_type, &key)
    }

    /// Deletes the records that `query` finds, up to its limit, and returns how many there were.
    pub fn delete_where<R: Row>(&mut self, query: impl Into<Query<R>>) -> Result<u64> {
        let doomed = self.reader.keys_matching(&query.into())?;
        for (deleted, (record_type, key)) in doomed.iter().enumerate() {
            if let Err(error) = self.remove(record_type, key) {
                return Err(if deleted == 0 { error } else { self.break_off(error) });
            }
        }
        Ok(doomed.len() as u64)
    }

    /// Clears an index and computes it again from the records, all in this transaction.
    ///
    /// `MIN_EVER` and `MAX_EVER` forget the records that are gone.
    pub fn rebuild_index(&mut self, name: &str) -> Result<()> {
        let id = self.model().index_named(name)?.1.id;
        let Some(home) = self.home.clone() else { return Ok(()) };
        let mut rebuild = || {
            self.kv_mut()?.clear_range(&home.keys.numbered(id))?;
            for (record_type, index) in home.model.indexes().filter(|(_, index)| index.id == id) {
                let records = home.keys.numbered(record_type.id);
                let mut unread = records.range();
                loop {
                    let rows: Vec<_> =
                        self.kv().range(unread.clone()).limit(64).collect::<kv::Result<_>>()?;
                    let Some((last, _)) = rows.last() else { break };
                    unread = unread.after(last);
                    for (key, stored) in &rows {
                        let body = Envelope::open(stored)?.1;
                        let (new, mut update) = (Fields::parse(&body)?, Update::default());
                        Change::new(
                            &home,
                            record_type,
                            index,
                            records.strip(key)?,
                            None,
                            Some(&new),
                        )
                        .prepare(&mut update)?;
                        update.check_all(self.kv())?;
                        self.apply(&home, update)?;
                    }
                }
            }
            Ok(())
        };
        rebuild().map_err(|error| self.break_off(error))
    }

    /// Chooses the durability of this commit, in place of the database's.
    pub fn set_durability(&mut self, durability: Durability) {
        if let Ok(kv) = self.kv_mut() {
            kv.set_durability(durability);
        }
    }

    fn put<R: ToRecord>(&mut self, record: &R, expect: Expect) -> Result<()> {
        let (name, shape) = record.record_type();
        let record_type = self.model().type_shaped(name, shape)?;
        let body = record.to_encoded();
        limits::check_bytes("record", body.len(), limits::RECORD_BYTES)?;
        if record_type.can_nest_deeply {
            record.check_loadable(&body)?;
        }
        let fields = Fields::parse(&body)?;
        let key = record_type.key_of(&fields)?;

        let old = self.current(record_type, &key)?;
        let refusal = match (expect, &old) {
            (Expect::Absent, Some(_)) => (ErrorKind::AlreadyExists, "already exists"),
            (Expect::Present, None) => (ErrorKind::NotFound, "doesn't exist"),
            _ => return self.replace(record_type, &key, old, Some((&body, &fields))),
        };
        Err(Error::new(refusal.0, format!("{} {}", record_type.describe(&key), refusal.1)))
    }

    fn remove(&mut self, record_type: &TypeModel, key: &[u8]) -> Result<bool> {
        match self.current(record_type, key)? {
            None => Ok(false),
            old => self.replace(record_type, key, old, None).map(|()| true),
        }
    }

    fn current<'m>(&self, record_type: &'m TypeModel, key: &[u8]) -> Result<Option<Loaded<'m>>> {
        let Some(home) = &self.home else { return Ok(None) };
        let stored = self.kv().get(home.keys.record(record_type.id, key))?;
        stored.map(|stored| Loaded::open(record_type, &stored)).transpose()
    }

    /// The one path by which a record changes. `new` is its encoding and the fields in that.
    fn replace(
        &mut self,
        record_type: &TypeModel,
        key: &[u8],
        old: Option<Loaded<'_>>,
        new: Option<(&[u8], &Fields<'_>)>,
    ) -> Result<()> {
        let home = self.home.clone().map_or_else(|| Home::plan(self.store), Ok)?;
        let old_fields = old.as_ref().map(|old| Fields::parse(&old.body)).transpose()?;
        let mut update = Update::default();
        for index in &record_type.indexes {
            Change::new(
                &home,
                record_type,
                index,
                key,
                old_fields.as_ref(),
                new.map(|(_, fields)| fields),
            )
            .prepare(&mut update)?;
        }
        update.check_all(self.kv())?;

        let mut apply = || {
            if self.home.is_none() {
                let path = self.store.path();
                home.create(self.kv_mut()?, path)?;
                self.reader.home = Some(Arc::clone(&home));
            }
            self.write_record(&home, record_type, key, old.as_ref(), new.map(|(body, _)| body))
        };
        apply().and_then(|()| self.apply(&home, update)).map_err(|error| self.break_off(error))
    }

    /// Writes the record itself, its place in the feed, and its share of the store's size.
    fn write_record(
        &mut self,
        home: &Home,
        record_type: &TypeModel,
        key: &[u8],
        old: Option<&Loaded<'_>>,
        new: Option<&[u8]>,
    ) -> Result<()> {
        let now = self.store.database().now();
        let tx = self.kv_mut()?;
        let version = Version { incarnation: home.header.incarnation, stamp: tx.next_stamp()? };
        let previous = old.and_then(|old| old.envelope);
        let entry = sync::FeedEntry::new(&home.keys, record_type, key)?;
        entry.withdraw(tx, previous.map(|envelope| envelope.version))?;
        let record_key = home.keys.record(record_type.id, key);
        match new {
            Some(body) => {
                let created = previous.map_or(now, |envelope| envelope.created);
                tx.set_stamped_value(
                    record_key,
                    &Envelope { version, created, modified: now }.seal(body),
                )?;
                entry.announce_save(tx, version)?;
            }
            None => {
                tx.clear(record_key)?;
                entry.announce_deletion(tx, version, now)?;
            }
        }
        let growth = size_change(old.map(|old| &*old.body), new)?;
        if !growth.is_zero() {
            tx.atomic(home.keys.usage(record_type.id), Atomic::AddCounters(growth))?;
        }
        Ok(())
    }

    fn apply(&mut self, home: &Arc<Home>, update: Update<'_>) -> Result<()> {
        for due in update.apply(self.kv_mut()?)? {
            self.notes.upkeep.add(home, due);
        }
        Ok(())
    }

    /// Keeps a transaction from committing after a write that got only halfway.
    fn break_off(&mut self, error: Error) -> Error {
        self.notes.broken.get_or_insert(error.clone());
        error
    }

    fn kv_mut(&mut self) -> Result<&mut kv::Transaction> {
        match &mut self.reader.kv {
            Access::Exclusive(kv) => Ok(kv),
            Access::Shared(_) => Err(Error::invalid("a snapshot can't be written to")),
        }
    }
}

/// The slots of a type's usage counters.
pub(crate) const RECORDS: u16 = 0;
pub(crate) const BYTES: u16 = 1;

/// Returns what replacing one encoded record with another adds to their type's usage.
pub(crate) fn size_change(old: Option<&[u8]>, new: Option<&[u8]>) -> Result<Counters> {
    let bytes = |record: Option<&[u8]>| record.map_or(0, <[u8]>::len) as i128;
    let mut growth = Counters::one(RECORDS, i128::from(new.is_some()) - i128::from(old.is_some()));
    growth.add(BYTES, bytes(new) - bytes(old))?;
    Ok(growth)
}

impl<'t> Deref for Writer<'t> {
    type Target = Reader<'t>;

    fn deref(&self) -> &Reader<'t> {
        &self.reader
    }
}

impl fmt::Debug for Writer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Writer").field(self.store).finish()
    }
}
