//! Writing a backup.

use std::collections::BTreeSet;
use std::io::Write;

use super::chunk::RawRow;
use super::export;
use super::frames::{DirectoryRows, Frame, FrameWriter, Moved, Omission};
use crate::error::{Error, ErrorKind, Result};
use crate::format::layout::DatabaseArea;
use crate::format::tenants::{self, Listing, TenantPath};
use crate::schema::catalog::SchemaHash;
use crate::store::database::Database;
use crate::store::failures::Failures;
use crate::store::state::StoreState;
use crate::store::{Access, Reader, RecordStore};
use crate::{kv, limits};

/// A backup that is being written.
pub struct Backup<W: Write> {
    frames: FrameWriter<W>,
    /// The schemas that the file has already.
    schemas: BTreeSet<SchemaHash>,
    stores: u64,
    failures: Failures,
}

impl RecordStore {
    /// Writes the store to `out`, as it was at one moment. See [`Database::backup`].
    pub fn backup(&self, out: impl Write) -> Result<()> {
        let mut backup = Backup::start(out)?;
        match backup.write_alone(self) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(error),
            written => backup.conclude(Some(self.path()), written)?,
        }
        backup.finish().map(drop)
    }
}

impl Database {
    /// Writes all stores to `out`, as they were at one moment, and returns how many there were.
    /// Writers aren't held up.
    ///
    /// If a store is damaged, the others are still written, and then the call fails and names it.
    /// `out` is then a partial backup, so don't write straight over your last one.
    pub fn backup(&self, out: impl Write) -> Result<u64> {
        let mut backup = Backup::start(out)?;
        self.0.kv.try_read_for(limits::LONG_READ, |tx| {
            for row in tx.range(&DatabaseArea::Tenants.space()) {
                let (key, listing) = match row {
                    Ok(row) => row,
                    Err(error) => return backup.conclude(None, Err(error.into())),
                };
                match tenants::path_of(&key) {
                    Ok(path) => backup.add_listed(self, tx, &path, &listing)?,
                    Err(error) => backup.conclude(None, Err(error))?,
                }
            }
            Ok::<_, Error>(())
        })?;
        backup.finish()
    }
}

impl<W: Write> Backup<W> {
    /// Writes the start of the file.
    pub fn start(out: W) -> Result<Self> {
        let frames = FrameWriter::start(out)?;
        Ok(Self { frames, schemas: BTreeSet::new(), stores: 0, failures: Failures::default() })
    }

    /// Notes that a store lives in another database.
    pub fn add_moved(&mut self, path: &TenantPath) -> Result<()> {
        self.frames.write(Frame::Moved(Moved { path: path.segments().to_vec() }))
    }

    /// Writes keys and values of a cluster's directory.
    pub fn add_directory_rows(&mut self, rows: &[(kv::Bytes, kv::Bytes)]) -> Result<()> {
        let row = |(key, value): &(kv::Bytes, kv::Bytes)| RawRow {
            key: key.to_vec(),
            value: value.to_vec(),
        };
        self.frames.write(Frame::Directory(DirectoryRows { rows: rows.iter().map(row).collect() }))
    }

    fn add_listed(
        &mut self,
        db: &Database,
        tx: &kv::Transaction,
        path: &TenantPath,
        listing: &[u8],
    ) -> Result<()> {
        let written = match tenants::decode(listing) {
            Ok(Listing::Elsewhere) => return self.add_moved(path),
            Ok(Listing::Here(id)) => StoreState::load(db, tx, id)
                .and_then(|state| self.write_store(db, tx, path, &state)),
            Err(error) => Err(error),
        };
        self.conclude(Some(path), written)
    }

    /// Writes a store from a snapshot of its own. Unless it turns out to be deleted or elsewhere,
    /// which is known before anything is written, [`conclude`](Self::conclude) must follow.
    pub fn write_alone(&mut self, store: &RecordStore) -> Result<()> {
        // Only an error from before the first frame lets a cluster try another home.
        store.at_home(|store| {
            let (db, path) = (store.database(), store.path());
            db.0.kv.try_read_for(limits::LONG_READ, |tx| {
                let state = Reader::new(Access::Shared(tx), store, 0)?.state;
                let state = state.ok_or_else(|| tenants::not_found(path))?;
                Ok(self.write_store(db, tx, path, &state))
            })
        })?
    }

    fn write_store(
        &mut self,
        db: &Database,
        tx: &kv::Transaction,
        path: &TenantPath,
        state: &StoreState,
    ) -> Result<()> {
        let manifest = export::manifest(db, tx, path, state, &mut self.schemas)?;
        let counted = manifest.records;
        self.frames.write(Frame::Manifest(manifest))?;

        let mut position = export::ExportPosition::default();
        let mut saves = 0;
        loop {
            let (chunk, more) = export::next_chunk(tx, state, &mut position)?;
            saves += chunk.changes.iter().filter(|change| change.is_save()).count() as u64;
            self.frames.write(Frame::Chunk(chunk))?;
            if !more {
                break;
            }
        }
        export::check_count(counted, saves)?;
        export::last_chunks(tx, state, |chunk| self.frames.write(Frame::Chunk(chunk)))
    }

    /// Counts a store that was written, or says in the file that it wasn't. Fails only if the file does.
    pub fn conclude(&mut self, path: Option<&TenantPath>, written: Result<()>) -> Result<()> {
        let Err(error) = written else {
            self.stores += 1;
            return Ok(());
        };
        // Later stores must not rely on a manifest that a restore will pass over.
        self.schemas.clear();
        let segments = path.map_or_else(Vec::new, |path| path.segments().to_vec());
        self.frames
            .write(Frame::Omission(Omission { path: segments, reason: error.to_string() }))?;
        self.failures.add(path, error);
        Ok(())
    }

    /// Ends the file, and returns how many stores it has. It fails if the backup is partial.
    pub fn finish(self) -> Result<u64> {
        self.frames.finish()?;
        self.failures.finish().map_err(|error| error.within("the backup is partial"))?;
        Ok(self.stores)
    }
}
