//! The stores that an import saves in. Nothing is created or upgraded until a record is saved.

use std::collections::BTreeSet;
use std::io::{BufWriter, Seek};

use lodger::{
    AnyRecord, Database, Durability, Error, ErrorKind, RecordStore, Result, Schema, TenantPath,
};

use crate::address::Store;
use crate::building;
use crate::failure::reword;
use crate::output::Output;
use crate::place::Place;

pub(super) struct Destination<'a> {
    address: &'a Store,
    /// `None` while the database is yet to be created.
    db: Option<Place>,
    pub(super) schema: Schema,
    /// Whether the schema is from `--schema`, and not from a store.
    is_given: bool,
    is_spread: bool,
    /// Where a dry run keeps its copies.
    rehearsal: Option<Place>,
    opened: BTreeSet<TenantPath>,
}

impl<'a> Destination<'a> {
    pub(super) fn new(
        address: &'a Store,
        given: Option<Schema>,
        is_spread: bool,
        is_dry: bool,
    ) -> Result<Self> {
        let db = match address.db.open() {
            Err(error) if is_missing(&error) && given.is_some() => None,
            opened => Some(opened.map_err(advised)?),
        };
        let schema = match (&given, &db) {
            (Some(schema), _) => Ok(schema.clone()),
            (None, Some(db))
                if is_spread && let Some(first) = db.tenants_under(&address.tenant).next() =>
            {
                db.existing_store(&first?).map(|store| store.schema())
            }
            (None, Some(db)) => address.open_in(db).map(|store| store.schema()),
            (None, None) => address.open().map(|store| store.schema()),
        };
        let schema = schema.map_err(advised)?;
        let rehearsal = is_dry.then(scratch).transpose()?.map(Place::Single);
        let opened = BTreeSet::new();
        Ok(Self { address, db, schema, is_given: given.is_some(), is_spread, rehearsal, opened })
    }

    pub(super) fn open(&mut self, segment: Option<&str>, first: &AnyRecord) -> Result<RecordStore> {
        let segments = self.address.tenant.segments().iter().map(String::as_str);
        let path = TenantPath::new(segments.chain(segment));
        if let (Some(Place::Single(rehearsal)), Some(db)) = (&self.rehearsal, &self.db)
            && !self.opened.contains(&path)
        {
            copy(db, &path, rehearsal)?;
        }
        let db = match (&self.rehearsal, &mut self.db) {
            (Some(rehearsal), _) => rehearsal,
            (None, Some(db)) => db,
            (None, missing) => {
                // A record that is refused must not leave a database behind. But having no room for
                // temporary files is no reason to refuse it.
                if let Ok(stage) = scratch() {
                    match RecordStore::open(&stage, &path, self.schema.clone())?.save(first) {
                        // A later row may be its target.
                        Err(error) if error.kind() == ErrorKind::ReferenceViolation => {}
                        saved => saved?,
                    }
                }
                missing.insert(self.address.db.open_or_create()?)
            }
        };
        let store = if self.is_given {
            db.store_lazily(&path, self.schema.clone())?
        } else {
            db.existing_store(&path).map_err(advised)?
        };
        self.opened.insert(path);
        Ok(store)
    }

    /// Finishes the builds that the import has caused, and returns how many stores it has opened.
    pub(super) fn finish(
        self,
        has_saved: bool,
        is_success: bool,
        out: &mut Output,
    ) -> crate::failure::Result<u64> {
        let tenants = self.opened.len() as u64;
        if self.rehearsal.is_some() || !self.is_given || !(has_saved || is_success) {
            return Ok(tenants);
        }
        let db = self.db.map_or_else(|| self.address.db.open_or_create(), Ok)?;
        if !self.is_spread {
            // With no records, an import that has succeeded still upgrades the store.
            building::finish(&db.store(&self.address.tenant, self.schema)?, out)?;
            return Ok(tenants);
        }
        for path in &self.opened {
            match db.existing_store(path) {
                Ok(store) if store.schema() == self.schema => building::finish(&store, out)?,
                Err(error) if !is_missing(&error) => out.after_success(Err(error))?,
                _ => {}
            }
        }
        Ok(tenants)
    }
}

fn scratch() -> Result<Database> {
    Database::options().durability(Durability::Relaxed).maintain_in_background(false).temporary()
}

fn copy(db: &Place, path: &TenantPath, rehearsal: &Database) -> Result<()> {
    let store = match db.existing_store(path) {
        Err(error) if is_missing(&error) => return Ok(()),
        store => store?,
    };
    let no_room = |error| {
        Error::new(ErrorKind::Storage, format!("can't copy the store for a dry run: {error}"))
    };
    let mut file = tempfile::tempfile().map_err(no_room)?;
    store.backup(BufWriter::new(&file))?;
    file.rewind().map_err(no_room)?;
    rehearsal.restore(file).map(drop)
}

fn is_missing(error: &Error) -> bool {
    error.kind() == ErrorKind::NotFound
}

fn advised(error: Error) -> Error {
    if !is_missing(&error) {
        return error;
    }
    reword(&error, |cause| format!("{cause}; to create it, give --schema FILE.proto"))
}
