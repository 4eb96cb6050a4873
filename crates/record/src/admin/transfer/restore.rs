//! Checking and restoring a backup.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Seek, SeekFrom};
use std::rc::Rc;

use super::chunk::Manifest;
use super::frames::{Frame, FrameReader, read_failed};
use super::import::{Import, Replacing, check_place};
use crate::admin::salvage::Loss;
use crate::error::{Error, ErrorKind, Result};
use crate::format::tenants::{self, Listing, TenantPath};
use crate::kv::Durability;
use crate::schema::Schema;
use crate::store::database::Database;
use crate::store::failures::Failures;

/// What a backup holds, by [`Database::inspect_backup`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BackupContents {
    /// How many stores it has.
    pub stores: u64,
    /// What couldn't be read when it was made. If there is any, the backup is partial.
    pub omitted: Vec<Loss>,
    /// Whether it has ID sequences or lookup keys, which only a cluster can restore.
    pub has_cluster_keys: bool,
}

/// How to restore a backup, for [`Database::restore_with`].
#[derive(Clone, Debug, Default)]
#[must_use]
#[non_exhaustive]
pub struct Restore {
    /// Whether a store that exists is replaced.
    pub overwrites: bool,
    /// The one store to restore, if not all.
    pub only: Option<TenantPath>,
}

/// What a backup has beside stores.
pub enum Extra<'a> {
    /// A path whose store lives in another database.
    Moved(&'a TenantPath),
    /// The hashes of the paths of deleted stores.
    Deleted(&'a [Vec<u8>]),
    /// A key and a value of a cluster's directory.
    DirectoryRow(&'a [u8], &'a [u8]),
}

type ExtraSink<'a> = &'a mut dyn FnMut(Extra<'_>) -> Result<()>;

/// A restore that is under way.
struct Restoring<'a> {
    db: &'a Database,
    plan: &'a Restore,
    extras: ExtraSink<'a>,
    /// The store whose chunks are being read, unless those are passed over.
    current: Option<(Import, Manifest)>,
    /// By the hash of a schema, the versions of its family, from stores that aren't restored.
    passed_over: BTreeMap<Vec<u8>, Rc<[Vec<u8>]>>,
    failures: Failures,
}

impl Restore {
    /// Restores all stores, and replaces none.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets whether a store that exists is replaced.
    pub fn overwrite(self, overwrites: bool) -> Self {
        Self { overwrites, ..self }
    }

    /// Restores one store and nothing else. It fails with `NotFound` if the backup lacks that.
    pub fn only(self, path: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { only: Some(TenantPath::new(path)), ..self }
    }

    fn takes(&self, path: &TenantPath) -> bool {
        self.only.as_ref().is_none_or(|only| only == path)
    }

    fn replacing(&self) -> Replacing {
        if self.overwrites { Replacing::Anything } else { Replacing::Nothing }
    }
}

/// Restores the stores of a backup into `db`, and gives the rest to `extras`.
///
/// The outer error means that nothing should be taken from it. After an inner one, some stores are
/// missing and the others are whole.
pub fn stage(
    db: &Database,
    mut input: impl Read + Seek,
    plan: &Restore,
    extras: ExtraSink<'_>,
) -> Result<Result<u64>> {
    let start = input.stream_position().map_err(read_failed)?;
    let contents = inspect(&mut input, plan, |path| {
        db.0.kv.try_read(|tx| check_place(tx, path, plan.replacing()).map(drop))
    })?;
    if let Some(only) = plan.only.as_ref().filter(|_| contents.stores == 0) {
        contents.check_whole()?;
        let message = format!("the backup has no store {:?}", only.to_string());
        return Err(Error::new(ErrorKind::NotFound, message));
    }
    input.seek(SeekFrom::Start(start)).map_err(read_failed)?;

    let mut restoring = Restoring {
        db,
        plan,
        extras,
        current: None,
        passed_over: BTreeMap::new(),
        failures: Failures::default(),
    };
    let read = restoring.take_all(FrameReader::start(input)?, &contents.omitted);
    restoring.abandon();
    read.and(db.flush())?;
    let stores = contents.stores;
    let whole = match plan.only {
        Some(_) => Ok(()),
        None => contents.check_whole().map_err(|error| {
            error.followed_by(format_args!("the stores that it has ({stores}) are restored"))
        }),
    };
    Ok(restoring.failures.finish().and(whole).map(|()| stores))
}

impl Database {
    /// Reads a whole backup, and returns how many stores it has. It fails if the backup is damaged,
    /// cut off or partial.
    pub fn check_backup(input: impl Read) -> Result<u64> {
        let contents = Self::inspect_backup(input)?;
        contents.check_whole()?;
        Ok(contents.stores)
    }

    /// Like [`check_backup`](Self::check_backup), but a partial backup is described and not refused.
    pub fn inspect_backup(input: impl Read) -> Result<BackupContents> {
        inspect(input, &Restore::new(), |_| Ok(()))
    }

    /// Restores the stores of a backup, and returns how many there were. It reads the file twice, and
    /// restores none if that is damaged or if one of them exists here.
    ///
    /// Each store appears whole, as a new incarnation. Sync tokens from before the backup stay valid,
    /// and later ones expire. Of a partial backup it restores every store, and then fails and names
    /// those that are missing.
    pub fn restore(&self, input: impl Read + Seek) -> Result<u64> {
        self.restore_with(input, &Restore::new())
    }

    /// Like [`restore`](Self::restore), but a store that exists here is replaced.
    pub fn restore_overwriting(&self, input: impl Read + Seek) -> Result<u64> {
        self.restore_with(input, &Restore::new().overwrite(true))
    }

    /// Like [`restore`](Self::restore), as `plan` says.
    pub fn restore_with(&self, input: impl Read + Seek, plan: &Restore) -> Result<u64> {
        let mut keep = |extra: Extra<'_>| match extra {
            Extra::Moved(path) => self.mark_moved(path),
            Extra::Deleted(hashes) => self.note_deleted(hashes),
            Extra::DirectoryRow(..) => Ok(()),
        };
        stage(self, input, plan, &mut keep)?
    }

    pub(crate) fn note_deleted(&self, hashes: &[Vec<u8>]) -> Result<()> {
        self.0
            .kv
            .try_transact(|tx| hashes.iter().try_for_each(|hash| tenants::deleted::note(tx, hash)))
    }

    /// A store that has the path here stays: it may be the very one that moved.
    fn mark_moved(&self, path: &TenantPath) -> Result<()> {
        self.0.kv.try_transact(|tx| {
            tx.set_durability(Durability::Relaxed);
            match tenants::find(tx, path)? {
                Some(_) => Ok(()),
                None => tenants::list(tx, path, Listing::Elsewhere),
            }
        })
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

/// Counts only what `plan` takes. `check_path` gets the path of each such store that is whole.
fn inspect(
    input: impl Read,
    plan: &Restore,
    mut check_path: impl FnMut(&TenantPath) -> Result<()>,
) -> Result<BackupContents> {
    let mut frames = FrameReader::start(input)?;
    let mut contents = BackupContents::default();
    // The store that has begun, and that an omission can still take back.
    let mut open: Option<TenantPath> = None;
    loop {
        let frame = frames.next()?;
        let next = match &frame {
            Some(Frame::Chunk(_)) if open.is_some() => continue,
            Some(Frame::Chunk(_)) => return Err(damaged("a chunk belongs to no store")),
            Some(Frame::Manifest(manifest)) => {
                manifest.header.clone().open()?;
                Some(TenantPath::new(&manifest.path))
            }
            Some(Frame::Omission(omission)) => {
                let tenant = Some(TenantPath::new(&omission.path));
                open.take_if(|path| Some(&*path) == tenant.as_ref());
                let tenant = tenant.filter(|path| !path.segments().is_empty());
                if tenant.as_ref().is_none_or(|path| plan.takes(path)) {
                    contents.omitted.push(Loss { tenant, message: omission.reason.clone() });
                }
                None
            }
            Some(Frame::Directory(_)) => {
                contents.has_cluster_keys = true;
                None
            }
            Some(Frame::Moved(_) | Frame::Deleted(_)) | None => None,
        };
        if let Some(whole) = std::mem::replace(&mut open, next).filter(|path| plan.takes(path)) {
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

impl Restoring<'_> {
    /// Fails only if the file does.
    fn take_all(&mut self, mut frames: FrameReader<impl Read>, omitted: &[Loss]) -> Result<()> {
        let omitted = BTreeSet::from_iter(omitted.iter().filter_map(|loss| loss.tenant.as_ref()));
        while let Some(frame) = frames.next()? {
            if !matches!(frame, Frame::Chunk(_)) {
                self.activate();
            }
            match frame {
                Frame::Manifest(manifest) => {
                    let path = TenantPath::new(&manifest.path);
                    if self.plan.takes(&path) && !omitted.contains(&path) {
                        self.begin(&path, manifest);
                    } else {
                        self.keep_schemas(manifest);
                    }
                }
                Frame::Chunk(chunk) => self.with_current(|import, _| import.unpack(&chunk, None)),
                Frame::Moved(moved) if self.plan.only.is_none() => {
                    let path = TenantPath::new(moved.path);
                    let kept =
                        tenants::check(&path).and_then(|()| (self.extras)(Extra::Moved(&path)));
                    self.failures.pass(Some(&path), kept);
                }
                Frame::Directory(directory) if self.plan.only.is_none() => {
                    for row in &directory.rows {
                        (self.extras)(Extra::DirectoryRow(&row.key, &row.value))?;
                    }
                }
                Frame::Deleted(deleted) if self.plan.only.is_none() => {
                    (self.extras)(Extra::Deleted(&deleted.hashes))?
                }
                Frame::Moved(_) | Frame::Directory(_) | Frame::Deleted(_) | Frame::Omission(_) => {}
            }
        }
        self.activate();
        Ok(())
    }

    fn begin(&mut self, path: &TenantPath, mut manifest: Manifest) {
        if manifest.schemas.is_empty() {
            let versions = self.passed_over.get(manifest.header.schema_hash());
            manifest.schemas = versions.map_or_else(Vec::new, |versions| versions.to_vec());
        }
        let begun = Import::begin(self.db, &manifest, self.plan.replacing());
        self.current = self.failures.pass(Some(path), begun).map(|import| (import, manifest));
    }

    /// A later store leaves out the schemas that this one has brought.
    fn keep_schemas(&mut self, manifest: Manifest) {
        let versions: Rc<[Vec<u8>]> = manifest.schemas.into();
        for schema in versions.iter().flat_map(|encoded| Schema::decode(encoded)) {
            let hash = schema.definition().map(|definition| definition.hash().to_vec());
            self.passed_over.extend(hash.map(|hash| (hash, Rc::clone(&versions))));
        }
    }

    fn activate(&mut self) {
        let replacing = self.plan.replacing();
        self.with_current(|import, manifest| {
            import.check_count(manifest.records)?;
            import.activate(&manifest.header.clone().open()?, replacing, Durability::Relaxed)
        });
        self.current = None;
    }

    /// Takes a step with the current store, and gives that up if the step fails.
    fn with_current(&mut self, step: impl FnOnce(&Import, &Manifest) -> Result<()>) {
        if let Some((import, manifest)) = &self.current
            && let Err(error) = step(import, manifest)
        {
            self.failures.add(Some(&TenantPath::new(&manifest.path)), error);
            self.abandon();
        }
    }

    fn abandon(&mut self) {
        if let Some((import, _)) = self.current.take() {
            // If this fails too, the next restore of that store discards it.
            drop(import.discard());
        }
    }
}
