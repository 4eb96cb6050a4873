use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::Args;
use lodger::{Database, Error, ErrorKind, TenantPath};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::address::Db;
use crate::failure::Result;
use crate::output::{Output, counted, progress};

/// Write all stores, or one, to a file
///
/// The file appears only when it is whole. It can replace an earlier backup, but nothing else.
#[derive(Args)]
#[command(after_help = "Example:\n  lodger backup db monday.backup --tenant user/42")]
pub(crate) struct Backup {
    #[command(flatten)]
    db: Db,

    /// The file to write
    file: PathBuf,

    /// The only store to back up
    #[arg(long)]
    tenant: Option<TenantPath>,
}

impl Backup {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let (db, path) = (self.db.open()?, &self.file);
        check_replaceable(path)?;
        let failed = |error: io::Error| {
            Error::new(ErrorKind::Storage, format!("can't write {}: {error}", path.display()))
        };
        let whole = std::path::absolute(path).map_err(failed)?;
        let folder = whole.parent().unwrap_or(&whole);
        // Ctrl-C leaves it behind, so its name says what it is.
        let draft = NamedTempFile::with_prefix_in("unfinished-backup-", folder).map_err(failed)?;

        let progress = progress::spinner("Backing up".to_owned());
        let stores = match &self.tenant {
            Some(tenant) => db.existing_store(tenant)?.backup(&draft).map(|()| 1)?,
            None => db.backup(draft.as_file())?,
        };
        draft.as_file().sync_all().map_err(failed)?;
        draft.persist(path).map_err(|error| failed(error.error))?;
        if cfg!(unix) {
            File::open(folder).and_then(|folder| folder.sync_all()).map_err(failed)?;
        }
        drop(progress);
        out.answer(&json!({"stores": stores}), format!("Backed up {}.", counted(stores, "store")))
    }
}

fn check_replaceable(path: &Path) -> lodger::Result<()> {
    // The start of a backup reads as one that is cut off.
    let starts_a_backup = |file: File| {
        Database::check_backup(file.take(64))
            .err()
            .is_none_or(|error| error.kind() == ErrorKind::Corrupt)
    };
    match path.metadata() {
        Ok(found)
            if !found.is_file()
                || (found.len() > 0 && !File::open(path).is_ok_and(starts_a_backup)) =>
        {
            Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("{} exists and is not a backup; choose another name", path.display()),
            ))
        }
        _ => Ok(()),
    }
}
