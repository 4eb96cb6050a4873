//! Backups and restores.

use std::collections::BTreeSet;
use std::io::{Read, Seek, SeekFrom, Write};

use super::arrival::{Arrival, Replacing, check_place};
use super::export;
use super::frames::{Frame, FrameReader, FrameWriter, read_failed};
use super::parcel::Parcel;
use crate::error::OrCorrupt;
use crate::home::{Header, Home};
use crate::model::SchemaHash;
use crate::{Database, Durability, ErrorKind, RecordStore, Result, TenantPath, directory, limits};

impl RecordStore {
    /// Writes the store to `out`, as it was at one moment. See [`Database::backup`].
    pub fn backup(&self, out: impl Write) -> Result<()> {
        Self::back_up_all([Ok(self.clone())], out).map(drop)
    }

    /// Writes stores of any databases as one backup.
    #[doc(hidden)]
    pub fn back_up_all(
        stores: impl IntoIterator<Item = Result<Self>>,
        out: impl Write,
    ) -> Result<u64> {
        let (mut frames, mut schemas, mut count) = (FrameWriter::start(out)?, BTreeSet::new(), 0);
        for store in stores {
            let store = store?;
            let store = if store.is_routed() { store.present_home()? } else { store };
            write_store(store.database(), store.path(), &mut frames, &mut schemas)?;
            count += 1;
        }
        frames.finish().map(|()| count)
    }
}

impl Database {
    /// Writes every store to `out`, each as it was at one moment, and returns how many there were.
    ///
    /// Writers aren't held up.
    pub fn backup(&self, out: impl Write) -> Result<u64> {
        let (mut frames, mut schemas, mut stores) = (FrameWriter::start(out)?, BTreeSet::new(), 0);
        for path in self.tenants() {
            match write_store(self, &path?, &mut frames, &mut schemas) {
                // It has gone since it was listed.
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Moved) => {}
                written => stores += written.map(|()| 1)?,
            }
        }
        frames.finish().map(|()| stores)
    }

    /// Reads a whole backup, and returns how many stores it has unless it is damaged or cut off.
    pub fn check_backup(input: impl Read) -> Result<u64> {
        check(input, |_| Ok(()))
    }

    /// Restores the stores of a backup, and returns how many there were. It reads the file twice, and
    /// restores none if that is damaged or if one of them exists here.
    ///
    /// Each store appears whole, as a new incarnation. Sync tokens from before the backup stay valid,
    /// and later ones expire.
    pub fn restore(&self, input: impl Read + Seek) -> Result<u64> {
        self.restore_replacing(input, Replacing::Nothing)
    }

    /// Like [`restore`](Self::restore), but a store that exists here is replaced.
    pub fn restore_overwriting(&self, input: impl Read + Seek) -> Result<u64> {
        self.restore_replacing(input, Replacing::Anything)
    }

    fn restore_replacing(&self, mut input: impl Read + Seek, replacing: Replacing) -> Result<u64> {
        let start = input.stream_position().map_err(read_failed)?;
        let stores = check(&mut input, |path| {
            self.0.kv.try_read(|tx| check_place(tx, path, replacing).map(drop))
        })?;
        input.seek(SeekFrom::Start(start)).map_err(read_failed)?;

        let mut frames = FrameReader::start(input)?;
        let mut current: Option<(Arrival, Header)> = None;
        let mut restore = || loop {
            let frame = frames.next()?;
            if let Some(parcel) = frame.as_ref().and_then(|frame| frame.parcel.as_ref()) {
                current.as_ref().or_corrupt("the backup")?.0.unpack(parcel, None)?;
                continue;
            }
            if let Some((arrival, header)) = &current {
                arrival.activate(header, replacing, Durability::Relaxed)?;
            }
            let Some(manifest) = frame.and_then(|frame| frame.manifest) else {
                return self.flush();
            };
            current = Some((Arrival::begin(self, &manifest, replacing)?, manifest.header));
        };
        let outcome: Result<()> = restore();
        if let (Err(_), Some((arrival, _))) = (&outcome, current) {
            // If this fails too, the next restore of that store discards it.
            drop(arrival.discard());
        }
        outcome.map(|()| stores)
    }
}

fn check(input: impl Read, mut check_path: impl FnMut(&TenantPath) -> Result<()>) -> Result<u64> {
    let (mut frames, mut stores) = (FrameReader::start(input)?, 0);
    while let Some(frame) = frames.next()? {
        if let Some(manifest) = frame.manifest {
            check_path(&TenantPath::new(manifest.path))?;
            stores += 1;
        }
    }
    Ok(stores)
}

/// `schemas` holds the hashes of those that the file has already.
fn write_store(
    db: &Database,
    path: &TenantPath,
    frames: &mut FrameWriter<impl Write>,
    schemas: &mut BTreeSet<SchemaHash>,
) -> Result<()> {
    db.0.kv.try_read_for(limits::LONG_READ, |tx| {
        let home = Home::find(db, tx, path)?.ok_or_else(|| directory::not_found(path))?;
        let manifest = export::manifest(db, tx, path, &home, schemas)?;
        frames.write(&Frame { manifest: Some(manifest), parcel: None })?;
        let mut send =
            |parcel: Parcel| frames.write(&Frame { manifest: None, parcel: Some(parcel) });
        let (mut cursor, mut more) = (export::Cursor::default(), true);
        while more {
            let parcel;
            (parcel, more) = export::next_parcel(tx, &home, &mut cursor)?;
            send(parcel)?;
        }
        export::last_parcels(tx, &home, send)
    })
}
