//! `lodger backup`: writes a file, and replaces the last one only with one that is whole.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;
use lodger::{Database, Error, ErrorKind, TenantPath};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::address::Db;
use crate::failure::{Result, invalid, reword, unwritable};
use crate::output::{Output, counted, progress};

/// Write all stores, or one, to a file
///
/// The file appears only when it is whole. It can replace an earlier backup, but nothing else.
/// If stores are damaged, the others go to FILE.partial, and the command fails and names them.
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
        let db = self.db.open()?;
        let path = &self.file;
        check_replaceable(path)?;
        let whole = std::path::absolute(path).map_err(|error| unwritable(path, &error))?;
        let folder = whole.parent().unwrap_or(&whole);
        // Ctrl-C leaves it behind, so its name says what it is.
        let draft = NamedTempFile::with_prefix_in("unfinished-backup-", folder)
            .map_err(|error| unwritable(path, &error))?;

        let progress = progress::spinner("Backing up".to_owned());
        let written = match &self.tenant {
            Some(tenant) => db.existing_store(tenant)?.backup(&draft).map(|()| 1),
            None => db.backup(draft.as_file()),
        };
        let stores = match written {
            Ok(stores) => install(draft, folder, path).map(|()| stores)?,
            Err(error) => return Err(keep_partial(draft, folder, path, &error).into()),
        };
        drop(progress);
        out.answer(&json!({"stores": stores}), format!("Backed up {}.", counted(stores, "store")))
    }
}

fn install(draft: NamedTempFile, folder: &Path, path: &Path) -> lodger::Result<()> {
    let install = || {
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
    };
    install().map_err(|error| unwritable(path, &error))
}

/// Keeps the stores that a failed backup has got, if any, and returns its error with where they are.
fn keep_partial(draft: NamedTempFile, folder: &Path, path: &Path, error: &Error) -> Error {
    let contents = draft.reopen().ok().and_then(|file| Database::inspect_backup(file).ok());
    let Some(stores @ 1..) = contents.map(|contents| contents.stores) else { return error.clone() };
    let partial = path.with_added_extension("partial");
    let kept = if File::open(&partial).is_ok_and(|file| Database::check_backup(file).is_ok()) {
        Err(invalid(format!("{} is a whole backup", partial.display())))
    } else {
        check_replaceable(&partial).and_then(|()| install(draft, folder, &partial))
    };
    let stores = counted(stores, "sound store");
    reword(error, |cause| match kept {
        Ok(()) => format!("{cause}; wrote {stores} to {}", partial.display()),
        Err(refusal) => format!("{cause}; can't keep {stores}: {refusal}"),
    })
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
