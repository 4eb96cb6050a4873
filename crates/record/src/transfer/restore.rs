//! Checking and restoring a backup.

use std::collections::BTreeSet;
use std::io::{Read, Seek, SeekFrom};

use super::arrival::{Arrival, Replacing, check_place};
use super::frames::{Frame, FrameReader, read_failed};
use super::parcel::Manifest;
use crate::directory::{self, Listing};
use crate::failures::Failures;
use crate::{Database, Durability, Error, ErrorKind, Loss, Result, TenantPath};

/// What a backup holds, by [`Database::inspect_backup`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BackupContents {
    /// How many stores it has.
    pub stores: u64,
    /// What couldn't be read when it was made. If there is any, the backup is partial.
    pub omitted: Vec<Loss>,
}

/// A restore that is under way.
struct Restore<'a> {
    db: &'a Database,
    replacing: Replacing,
    /// The store whose parcels are being read, unless those are passed over.
    current: Option<(Arrival, Manifest)>,
    failures: Failures,
}

impl Database {
    /// Reads a whole backup, and returns how many stores it has. It fails if the backup is damaged,
    /// cut off or partial.
    pub fn check_backup(input: impl Read) -> Result<u64> {
        let contents = Self::inspect_backup(input)?;
        contents.check_whole().map(|()| contents.stores)
    }

    /// Like [`check_backup`](Self::check_backup), but a partial backup is described and not refused.
    pub fn inspect_backup(input: impl Read) -> Result<BackupContents> {
        inspect(input, |_| Ok(()))
    }

    /// Restores the stores of a backup, and returns how many there were. It reads the file twice, and
    /// restores none if that is damaged or if one of them exists here.
    ///
    /// Each store appears whole, as a new incarnation. Sync tokens from before the backup stay valid,
    /// and later ones expire. Of a partial backup it restores every store, and then fails and names
    /// those that are missing.
    pub fn restore(&self, input: impl Read + Seek) -> Result<u64> {
        self.restore_replacing(input, Replacing::Nothing)
    }

    /// Like [`restore`](Self::restore), but a store that exists here is replaced.
    pub fn restore_overwriting(&self, input: impl Read + Seek) -> Result<u64> {
        self.restore_replacing(input, Replacing::Anything)
    }

    fn restore_replacing(&self, mut input: impl Read + Seek, replacing: Replacing) -> Result<u64> {
        let start = input.stream_position().map_err(read_failed)?;
        let contents = inspect(&mut input, |path| {
            self.0.kv.try_read(|tx| check_place(tx, path, replacing).map(drop))
        })?;
        input.seek(SeekFrom::Start(start)).map_err(read_failed)?;

        let mut restore =
            Restore { db: self, replacing, current: None, failures: Failures::default() };
        let read = restore.take_all(FrameReader::start(input)?, &contents.omitted);
        restore.abandon();
        read.and(self.flush())?;
        restore.failures.finish()?;
        contents.check_whole().map_err(|error| {
            error.followed_by(format_args!(
                "the stores that it has ({}) are restored",
                contents.stores
            ))
        })?;
        Ok(contents.stores)
    }
}

impl BackupContents {
    fn check_whole(&self) -> Result<()> {
        let mut failures = Failures::default();
        for Loss { tenant, message } in &self.omitted {
            failures.add(tenant.as_ref(), Error::new(ErrorKind::Corrupt, message));
        }
        failures.finish().map_err(|error| error.within("the backup is partial"))
    }
}

/// `check_path` gets the path of each store that is whole.
fn inspect(
    input: impl Read,
    mut check_path: impl FnMut(&TenantPath) -> Result<()>,
) -> Result<BackupContents> {
    let mut frames = FrameReader::start(input)?;
    let mut contents = BackupContents::default();
    // The store that has begun, and that an omission can still take back.
    let mut open: Option<TenantPath> = None;
    loop {
        let frame = frames.next()?;
        let next = match &frame {
            Some(Frame::Parcel(_)) if open.is_some() => continue,
            Some(Frame::Parcel(_)) => return Err(damaged("a parcel belongs to no store")),
            Some(Frame::Manifest(manifest)) => {
                manifest.header.check_features()?;
                Some(TenantPath::new(&manifest.path))
            }
            Some(Frame::Omission(omission)) => {
                let tenant = Some(TenantPath::new(&omission.path));
                open.take_if(|path| Some(&*path) == tenant.as_ref());
                let tenant = tenant.filter(|path| !path.segments().is_empty());
                contents.omitted.push(Loss { tenant, message: omission.reason.clone() });
                None
            }
            Some(Frame::Moved(_)) | None => None,
        };
        if let Some(whole) = std::mem::replace(&mut open, next) {
            check_path(&whole)?;
            contents.stores += 1;
        }
        if frame.is_none() {
            return Ok(contents);
        }
    }
}

fn damaged(how: &str) -> Error {
    Error::new(ErrorKind::Corrupt, format!("the backup is damaged: {how}"))
}

impl Restore<'_> {
    /// Fails only if the file does.
    fn take_all(&mut self, mut frames: FrameReader<impl Read>, omitted: &[Loss]) -> Result<()> {
        let omitted = BTreeSet::from_iter(omitted.iter().filter_map(|loss| loss.tenant.as_ref()));
        while let Some(frame) = frames.next()? {
            if !matches!(frame, Frame::Parcel(_)) {
                self.activate();
            }
            match frame {
                Frame::Manifest(manifest) if omitted.contains(&TenantPath::new(&manifest.path)) => {
                }
                Frame::Manifest(manifest) => {
                    let begun = Arrival::begin(self.db, &manifest, self.replacing);
                    let arrival = self.failures.pass(Some(&TenantPath::new(&manifest.path)), begun);
                    self.current = arrival.map(|arrival| (arrival, manifest));
                }
                Frame::Parcel(parcel) => {
                    self.with_current(|arrival, _| arrival.unpack(&parcel, None))
                }
                Frame::Moved(moved) => {
                    let path = TenantPath::new(moved.path);
                    let marked = self.mark_moved(&path);
                    self.failures.pass(Some(&path), marked);
                }
                Frame::Omission(_) => {}
            }
        }
        self.activate();
        Ok(())
    }

    fn activate(&mut self) {
        let replacing = self.replacing;
        self.with_current(|arrival, manifest| {
            arrival.check_count(manifest.records)?;
            arrival.activate(&manifest.header, replacing, Durability::Relaxed)
        });
        self.current = None;
    }

    /// Takes a step with the current store, and gives that up if the step fails.
    fn with_current(&mut self, step: impl FnOnce(&Arrival, &Manifest) -> Result<()>) {
        if let Some((arrival, manifest)) = &self.current
            && let Err(error) = step(arrival, manifest)
        {
            self.failures.add(Some(&TenantPath::new(&manifest.path)), error);
            self.abandon();
        }
    }

    fn abandon(&mut self) {
        if let Some((arrival, _)) = self.current.take() {
            // If this fails too, the next restore of that store discards it.
            drop(arrival.discard());
        }
    }

    /// A store that has the path here stays: it may be the very one that moved.
    fn mark_moved(&self, path: &TenantPath) -> Result<()> {
        directory::check(path)?;
        self.db.0.kv.try_transact(|tx| {
            tx.set_durability(Durability::Relaxed);
            match directory::find(tx, path)? {
                Some(_) => Ok(()),
                None => directory::list(tx, path, Listing::Elsewhere),
            }
        })
    }
}
