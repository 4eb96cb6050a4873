//! A store that is being filled from chunks, out of everyone's reach.

use std::sync::Arc;

use lodger_schema::Definition;

use super::chunk::{Chunk, ExportedChange, ExportedPiece, Manifest};
use super::export;
use crate::admin::imports::{self, discard_import, importing, outcome_key};
use crate::error::{Error, ErrorKind, Result};
use crate::format::agenda;
use crate::format::areas::StoreArea;
use crate::format::envelope::Envelope;
use crate::format::tenants::{self, Listing, TenantPath};
use crate::indexing::kinds::value::Holder;
use crate::kv;
use crate::kv::Durability;
use crate::kv::tuple::{Packed, pack};
use crate::record::stored::StoredRecord;
use crate::schema::Schema;
use crate::steps::StepLimit;
use crate::store::assets::{Piece, Received, UploadName};
use crate::store::database::Database;
use crate::store::feed::Tombstone;
use crate::store::header::Header;
use crate::store::role::find_replica;
use crate::store::shares;
use crate::store::state::StoreState;
use crate::store::{Expect, NewRecord, RecordStore, VersionSource, Writer};

pub(super) struct Import {
    store: RecordStore,
    pub(super) state: Arc<StoreState>,
}

/// How a move goes through a chunk: the bookmark that must be there, and those that it leaves.
#[derive(Clone, Copy)]
pub(super) struct Checkpoints<'a> {
    pub(super) before: Option<&'a [u8]>,
    pub(super) during: &'a [u8],
    pub(super) after: &'a [u8],
    /// Writers are waiting, so the upkeep of indexes is left to them.
    pub(super) is_urgent: bool,
}

/// What an import may take the place of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Replacing {
    Nothing,
    /// The note that the store is elsewhere.
    Absence,
    Anything,
}

pub(super) fn check_place(
    tx: &kv::Transaction,
    path: &TenantPath,
    replacing: Replacing,
) -> Result<Option<Listing>> {
    if find_replica(tx, path)?.is_some() {
        let message =
            format!("the store {:?} already exists here, as part of a cluster", path.to_string());
        return Err(Error::new(ErrorKind::AlreadyExists, message));
    }
    let fault = match (tenants::find(tx, path)?, replacing) {
        (Some(Listing::Here(_)), Replacing::Nothing | Replacing::Absence) => {
            "already exists in the destination"
        }
        (Some(Listing::Elsewhere), Replacing::Nothing) => "lives in another database",
        (listing, _) => return Ok(listing),
    };
    Err(Error::new(ErrorKind::AlreadyExists, format!("the store {:?} {fault}", path.to_string())))
}

impl Import {
    /// Starts an empty import in place of any earlier one. It is durable only after a flush.
    pub(super) fn begin(db: &Database, manifest: &Manifest, replacing: Replacing) -> Result<Self> {
        let path = TenantPath::new(&manifest.path);
        tenants::check(&path)?;

        let Header { schema: store_schema, identity, incarnation, .. } =
            manifest.header.clone().open()?;
        let decode = |encoded: &Vec<u8>| Schema::decode(encoded)?.definition().cloned();
        let versions: Vec<Arc<Definition>> =
            manifest.schemas.iter().map(decode).collect::<Result<_>>()?;
        let definition_of =
            |hash: &[u8]| match versions.iter().find(|version| version.hash() == hash) {
                Some(definition) => Ok(Arc::clone(definition)),
                None => db.0.kv.try_read(|tx| db.0.catalog.definition(tx, hash)),
            };
        let mut header = Header {
            schema: store_schema,
            identity,
            incarnation,
            is_importing: true,
            ..Header::default()
        };
        header.reincarnate()?;
        let state = StoreState::plan(db, header, definition_of)?;
        db.0.kv.try_transact(|tx| {
            tx.set_durability(Durability::Relaxed);
            // Until a moving store is here, nobody may take the path for free and start an empty one.
            if check_place(tx, &path, replacing)?.is_none() && replacing == Replacing::Absence {
                tenants::list(tx, &path, Listing::Elsewhere)?;
            }
            discard_import(db, tx, &path)?;
            db.0.catalog.adopt(tx, &versions)?;
            tx.set(imports::key(&path), pack(state.id))?;
            state.write_header(tx)
        })?;
        Self::at(db, path, state)
    }

    fn at(db: &Database, path: TenantPath, state: Arc<StoreState>) -> Result<Self> {
        Ok(Self { store: RecordStore::at(db, path, &state.stored_schema.definition)?, state })
    }

    pub(super) fn find(db: &Database, path: &TenantPath) -> Result<Option<Self>> {
        let state = db.0.kv.try_read(|tx| {
            importing(tx, path)?.map(|id| StoreState::load(db, tx, id)).transpose()
        })?;
        state.map(|state| Self::at(db, path.clone(), state)).transpose()
    }

    /// Returns the note that was left with the last chunk.
    pub(super) fn bookmark(&self) -> Result<Option<kv::Bytes>> {
        self.write(|tx| Ok(tx.kv().get(self.bookmark_key())?))
    }

    /// Replays a chunk, in several transactions if its records have many index entries.
    pub(super) fn unpack(&self, chunk: &Chunk, checkpoints: Option<Checkpoints<'_>>) -> Result<()> {
        let mut rest = &chunk.changes[..];
        let mut expected = checkpoints.and_then(|checkpoints| checkpoints.before);
        loop {
            rest = self.write(|tx| {
                let mut rest = rest;
                chunk.pieces.iter().try_for_each(|piece| take_piece(tx, piece))?;
                if tx.kv().is_remote() {
                    // A damaged change is reported when its turn comes.
                    rest.iter().for_each(|change| drop(prefetch(tx, change)));
                }
                while tx.usage().bytes_written < StepLimit::LONG.bytes as u64
                    && let Some(change) = rest.split_off_first()
                {
                    replay(tx, change, checkpoints.is_some())?;
                }
                for row in chunk.rows.iter().filter(|_| rest.is_empty()) {
                    tx.kv_mut()?.set(self.state.keys.all().pack(Packed(&row.key)), &row.value)?;
                }
                let Some(checkpoints) = checkpoints else { return Ok(rest) };
                if tx.kv().get(self.bookmark_key())?.as_deref() != expected {
                    return Err(overtaken());
                }
                tx.kv_mut()?.set(
                    self.bookmark_key(),
                    if rest.is_empty() { checkpoints.after } else { checkpoints.during },
                )?;
                if checkpoints.is_urgent {
                    tx.tx_state.upkeep = Default::default();
                }
                Ok(rest)
            })?;
            if rest.is_empty() {
                return Ok(());
            }
            expected = checkpoints.map(|checkpoints| checkpoints.during);
        }
    }

    /// Fails unless it has as many records as its source has `counted`.
    pub(super) fn check_count(&self, counted: Option<u64>) -> Result<()> {
        export::check_count(counted, self.write(|tx| export::count_records(tx.kv(), &self.state))?)
    }

    /// Makes the import the store at its path. `last` is the header that its source ended with.
    pub(super) fn activate(
        &self,
        last: &Header,
        replacing: Replacing,
        durability: Durability,
    ) -> Result<()> {
        let path = self.store.path();
        let ours = &self.state.header;
        let state = self.state.changed(|header| {
            *header = Header {
                incarnation: ours.incarnation,
                incarnation_id: ours.incarnation_id,
                successor: None,
                is_clustered: false,
                ..last.clone()
            };
        });
        self.write(|writer| {
            let now = self.store.database().now();
            if let Some(Listing::Here(replaced)) = check_place(writer.kv(), path, replacing)? {
                writer.take_shares_of(replaced)?;
                tenants::discard(writer.kv_mut()?, replaced, now)?;
            }
            let tx = writer.kv_mut()?;
            tx.set_durability(durability);
            shares::add_pointers(tx, state.id, path, now)?;
            tx.clear(imports::key(path))?;
            if tx.get(self.bookmark_key())?.is_some() {
                tx.clear(self.bookmark_key())?;
                tx.set(outcome_key(ours.incarnation_id), pack(true))?;
            }
            state.create(tx, path)?;
            agenda::list_noted(tx, state.id)?;
            writer.reader.state = Arc::clone(&state);
            writer.upgrade()?;
            writer.schedule_whatever_waits()
        })
    }

    pub(super) fn discard(&self) -> Result<()> {
        self.write(|tx| discard_import(self.store.database(), tx.kv_mut()?, self.store.path()))
    }

    fn bookmark_key(&self) -> Vec<u8> {
        self.state.keys.area(StoreArea::Bookmark).prefix().to_vec()
    }

    fn write<T>(&self, mut work: impl FnMut(&mut Writer<'_>) -> Result<T>) -> Result<T> {
        self.store.database().transact(|tx| {
            tx.set_durability(Durability::Relaxed);
            work(&mut tx.importing_store(&self.store, &self.state)?.ok_or_else(overtaken)?)
        })
    }
}

fn overtaken() -> Error {
    Error::new(
        ErrorKind::Conflict,
        "another move, restore or deletion of this store has taken over",
    )
}

/// After a crash, a move sends its last chunk again.
fn take_piece(
    tx: &mut Writer<'_>,
    ExportedPiece { asset, offset, bytes }: &ExportedPiece,
) -> Result<()> {
    if tx.has_asset(asset)? {
        return Ok(());
    }
    match tx.append_asset(UploadName::Copy(asset), Piece { offset: *offset, bytes })? {
        Received::Whole(_) => Ok(()),
        Received::Part(received) if received > *offset => Ok(()),
        _ => {
            Err(Error::new(ErrorKind::Corrupt, format!("the {asset} has come with other content")))
        }
    }
}

fn prefetch(tx: &Writer<'_>, change: &ExportedChange) -> Result<()> {
    let record_type = tx.state.type_numbered(change.record_type())?;
    let key = if change.is_save() {
        record_type.key_of(&StoredRecord::open(&change.stored[..].into())?.fields()?)?
    } else {
        change.deleted.clone()
    };
    tx.prefetch(record_type, &key);
    Ok(())
}

/// `is_live` if the source is being written while it is read.
fn replay(tx: &mut Writer<'_>, change: &ExportedChange, is_live: bool) -> Result<()> {
    let state = Arc::clone(&tx.state);
    let record_type = state.type_numbered(change.record_type())?;
    if !change.is_save() {
        let Tombstone { version, time } = Tombstone::decode(&change.stored)?;
        let old = tx.expect(record_type, &change.deleted, Expect::Anything)?;
        let source = VersionSource::Given(Envelope { version, created: time, modified: time });
        tx.replace(record_type.id, &change.deleted, old, None, source)?;
        return Ok(());
    }
    let record = StoredRecord::open(&change.stored[..].into())?;
    let fields = record.fields()?;
    let key = record_type.key_of(&fields)?;
    let new = NewRecord { body: &record.body, fields: &fields, author: record.author.name()? };
    loop {
        let old = tx.expect(record_type, &key, Expect::Anything)?;
        let source = VersionSource::Given(record.envelope);
        let Err(error) = tx.replace(record_type.id, &key, old, Some(new), source) else {
            return Ok(());
        };
        // At the source this record has the unique value, so our copy of the other one is out of
        // date. That one has changed since, which means that the feed will bring it again.
        let Some(stale) = error.attachment::<Holder>().filter(|_| is_live) else {
            return Err(error);
        };
        let old = tx.expect(state.type_numbered(stale.type_id)?, &stale.key, Expect::Present)?;
        tx.replace(stale.type_id, &stale.key, old, None, VersionSource::Unrecorded)?;
    }
}
