//! `lodger restore`: brings back the stores of a backup.

use std::fs::File;
use std::io::Seek;
use std::path::PathBuf;

use clap::Args;
use lodger::{Database, ErrorKind, TenantPath};
use serde_json::json;

use crate::address::Db;
use crate::failure::{Result, invalid, reword, unreadable};
use crate::output::{Output, counted, progress};
use crate::place::Place;

/// Restore the stores of a backup, into a database that is created if need be
///
/// A file that is damaged or cut off restores nothing. A partial backup restores the stores that it
/// has, and then fails and names the others.
#[derive(Args)]
#[command(after_help = "Example:\n  lodger restore monday.backup db")]
pub(crate) struct Restore {
    /// The backup
    file: PathBuf,

    #[command(flatten)]
    db: Db,

    /// Replace the stores that exist already
    #[arg(long)]
    pub(super) overwrite: bool,

    /// The only store to restore
    #[arg(long)]
    tenant: Option<TenantPath>,
}

impl Restore {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        if self.file.is_dir() {
            let message = format!(
                "{} is a folder; name the backup first, and then the database",
                self.file.display()
            );
            return Err(invalid(message).into());
        }
        let mut file = File::open(&self.file).map_err(|error| unreadable(&self.file, &error))?;
        let progress = progress::spinner("Restoring".to_owned());
        // A bad file must not leave a new, empty database behind.
        let contents = Database::inspect_backup(&file)?;
        file.rewind().map_err(|error| unreadable(&self.file, &error))?;
        let db = self.db.open_or_create()?;
        let plan = lodger::Restore::new().overwrite(self.overwrite);
        let plan = self.tenant.iter().fold(plan, lodger::Restore::only);
        let stores = match db.restore(file, &plan) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                return Err(reword(&error, |cause| {
                    format!("{cause}; restored nothing; to replace it, pass --overwrite")
                })
                .into());
            }
            outcome => outcome?,
        };
        drop(progress);
        if self.overwrite {
            out.after_success(db.sweep_deleted())?;
        }
        let mut sentence = format!("Restored {}.", counted(stores, "store"));
        if contents.has_cluster_keys && self.tenant.is_none() && matches!(db, Place::Single(_)) {
            sentence += " The backup's ID sequences and lookup keys can only go into a cluster.";
        }
        out.answer(&json!({"stores": stores}), sentence)
    }
}
