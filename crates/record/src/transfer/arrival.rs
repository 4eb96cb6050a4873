//! A store that is being filled from parcels, out of everyone's reach.

use std::sync::Arc;

use lodger_schema::Definition;

use super::parcel::{Change, Manifest, Parcel};
use crate::error::OrCorrupt;
use crate::kv::tuple::{Packed, pack, unpack};
use crate::layout::{DatabaseArea, StoreArea};
use crate::schema::Catalog;
use crate::store::{Dating, Envelope, Expect, Header, Home};
use crate::sync::Tombstone;
use crate::tenant::directory::{self, Listing};
use crate::wire::Fields;
use crate::{Database, Durability, Error, ErrorKind, RecordStore, Result, TenantPath, Writer, kv};

pub(super) struct Arrival {
    store: RecordStore,
    pub(super) home: Arc<Home>,
}

/// What an arrival may take the place of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Replacing {
    Nothing,
    /// The note that the store is elsewhere.
    Absence,
    Anything,
}

fn key(path: &TenantPath) -> Vec<u8> {
    DatabaseArea::Arrivals.space().pack(path.segments())
}

fn arriving(tx: &kv::Transaction, path: &TenantPath) -> Result<Option<u64>> {
    tx.get(key(path))?.map(|id| unpack(&id).or_corrupt("the list of arriving stores")).transpose()
}

/// Leaves whatever has arrived at a path so far to the sweep.
pub(crate) fn discard_arrival(tx: &mut kv::Transaction, path: &TenantPath) -> Result<()> {
    let Some(id) = arriving(tx, path)? else { return Ok(()) };
    directory::discard(tx, id)?;
    Ok(tx.clear(key(path))?)
}

pub(super) fn check_place(
    tx: &kv::Transaction,
    path: &TenantPath,
    replacing: Replacing,
) -> Result<Option<Listing>> {
    let fault = match (directory::find(tx, path)?, replacing) {
        (Some(Listing::Here(_)), Replacing::Nothing | Replacing::Absence) => "already exists there",
        (Some(Listing::Elsewhere), Replacing::Nothing) => "lives in another database",
        (listing, _) => return Ok(listing),
    };
    Err(Error::new(ErrorKind::AlreadyExists, format!("the store {:?} {fault}", path.to_string())))
}

impl Arrival {
    /// Starts an empty arrival in place of any earlier one. It is durable only after a flush.
    pub(super) fn begin(
        db: &Database,
        manifest: &Manifest,
        incarnation_id: u64,
        replacing: Replacing,
    ) -> Result<Self> {
        let path = TenantPath::new(&manifest.path);
        directory::check(&path)?;
        let Header { schema, identity, incarnation, .. } = manifest.header.clone();
        let model = match &manifest.schema[..] {
            [] => {
                db.0.kv.try_read(|tx| db.0.catalog.load(tx, &schema, &db.0.options.extensions))?
            }
            encoded => {
                let definition = Definition::decode(encoded)
                    .map_err(|error| Error::new(ErrorKind::InvalidSchema, error.to_string()))?;
                db.0.catalog.compile(&Arc::new(definition), &db.0.options.extensions)?
            }
        };
        let incarnation = incarnation.checked_add(1).or_corrupt("the store's incarnation")?;
        let schema = model.definition.hash().to_vec();
        let home = Home::plan(
            db,
            model,
            Header {
                schema,
                identity,
                incarnation,
                incarnation_id,
                is_arriving: true,
                ..Header::default()
            },
        )?;
        db.0.kv.try_transact(|tx| {
            tx.set_durability(Durability::Relaxed);
            // Until a moving store is here, nobody may take the path for free and start an empty one.
            if check_place(tx, &path, replacing)?.is_none() && replacing == Replacing::Absence {
                directory::list(tx, &path, Listing::Elsewhere)?;
            }
            discard_arrival(tx, &path)?;
            Catalog::keep(tx, &home.model.definition)?;
            tx.set(key(&path), pack(home.id))?;
            home.write_header(tx)
        })?;
        Ok(Self { store: RecordStore::at(db, path, Arc::clone(&home)), home })
    }

    pub(super) fn find(db: &Database, path: &TenantPath) -> Result<Option<Self>> {
        let home =
            db.0.kv
                .try_read(|tx| arriving(tx, path)?.map(|id| Home::load(db, tx, id)).transpose())?;
        Ok(home
            .map(|home| Self { store: RecordStore::at(db, path.clone(), Arc::clone(&home)), home }))
    }

    /// Returns the note that was left with the last parcel.
    pub(super) fn bookmark(&self) -> Result<Option<kv::Bytes>> {
        self.write(|tx| Ok(tx.kv().get(self.bookmark_key())?))
    }

    /// Replays a parcel. With a bookmark, it replaces the first of the pair, which must be there.
    ///
    /// `is_urgent` leaves the upkeep of indexes to later writers.
    pub(super) fn unpack(
        &self,
        parcel: &Parcel,
        bookmark: Option<(Option<&[u8]>, &[u8])>,
        is_urgent: bool,
    ) -> Result<()> {
        self.write(|tx| {
            if let Some((expected, next)) = bookmark {
                if tx.kv().get(self.bookmark_key())?.as_deref() != expected {
                    return Err(overtaken());
                }
                tx.kv_mut()?.set(self.bookmark_key(), next)?;
            }
            parcel.changes.iter().try_for_each(|change| replay(tx, change))?;
            for row in &parcel.rows {
                tx.kv_mut()?.set(self.home.keys.all().pack(Packed(&row.key)), &row.value)?;
            }
            if is_urgent {
                tx.skip_upkeep();
            }
            Ok(())
        })
    }

    /// Makes the arrival the store at its path. `last` is the header that its source ended with.
    pub(super) fn activate(
        &self,
        last: &Header,
        replacing: Replacing,
        durability: Durability,
    ) -> Result<()> {
        let (path, ours) = (self.store.path(), &self.home.header);
        let home = self.home.changed(|header| {
            *header = Header {
                incarnation: ours.incarnation,
                incarnation_id: ours.incarnation_id,
                successor: None,
                ..last.clone()
            };
        });
        self.write(|writer| {
            let tx = writer.kv_mut()?;
            tx.set_durability(durability);
            if let Some(Listing::Here(replaced)) = check_place(tx, path, replacing)? {
                directory::discard(tx, replaced)?;
            }
            tx.clear(key(path))?;
            tx.clear(self.bookmark_key())?;
            home.create(tx, path)
        })
    }

    /// Makes sure that the arrival is never activated. It is fenced, for no successor.
    pub(super) fn condemn(&mut self) -> Result<()> {
        let condemned = self.home.changed(|header| header.successor = Some(0));
        self.write(|tx| {
            tx.set_durability(Durability::Synced);
            condemned.write_header(tx.kv_mut()?)
        })?;
        self.home = condemned;
        Ok(())
    }

    pub(super) fn is_condemned(&self) -> bool {
        self.home.header.successor.is_some()
    }

    pub(super) fn discard(&self) -> Result<()> {
        self.write(|tx| discard_arrival(tx.kv_mut()?, self.store.path()))
    }

    fn bookmark_key(&self) -> Vec<u8> {
        self.home.keys.area(StoreArea::Bookmark).prefix().to_vec()
    }

    fn write<T>(&self, mut work: impl FnMut(&mut Writer<'_>) -> Result<T>) -> Result<T> {
        self.store.database().transact(|tx| {
            tx.set_durability(Durability::Relaxed);
            work(&mut tx.arriving_store(&self.store, &self.home)?.ok_or_else(overtaken)?)
        })
    }
}

fn overtaken() -> Error {
    Error::new(
        ErrorKind::Conflict,
        "another move, restore or deletion of this store has taken over",
    )
}

fn replay(tx: &mut Writer<'_>, change: &Change) -> Result<()> {
    let record_type = tx.model().type_numbered(change.type_id)?;
    if !change.deleted.is_empty() {
        let Tombstone { version, time } = Tombstone::decode(&change.stored)?;
        let (old, dating) = (
            tx.expect(record_type, &change.deleted, Expect::Anything)?,
            Envelope { version, created: time, modified: time },
        );
        return tx
            .replace(record_type, &change.deleted, old, None, Dating::Given(dating))
            .map(drop);
    }
    let (envelope, body) = Envelope::open(&change.stored[..].into())?;
    let fields = Fields::parse(&body)?;
    let key = record_type.key_of(&fields)?;
    loop {
        let old = tx.expect(record_type, &key, Expect::Anything)?;
        let Err(error) =
            tx.replace(record_type, &key, old, Some((&body, &fields)), Dating::Given(envelope))
        else {
            return Ok(());
        };
        // At the source this record has the unique value, so our copy of the other one is out of
        // date. That one has changed since, which means that the feed will bring it again.
        let Some((type_id, stale)) = error.holder() else { return Err(error) };
        let stale_type = tx.model().type_numbered(type_id)?;
        let old = tx.expect(stale_type, stale, Expect::Present)?;
        tx.replace(stale_type, stale, old, None, Dating::Unrecorded)?;
    }
}
