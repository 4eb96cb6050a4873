//! Brings a folder of format 1 to format 2. Journals of format 1 can outlast this, so
//! [`state`](super::state) still reads their batches. No other file of this engine knows format 1.
//!
//! No row is rewritten: each is also a row of format 2. The folder gets a [`mark`] and today's
//! [`settings`] for the tables that it writes from then on, and is closed to other users. The last step
//! is the rename that changes `lodger.format`. Until then the folder is of format 1, which the steps
//! before do no harm, and they can be taken again.

use super::files::{mark, settings};
use super::folder::Folder;
use super::recovery;
use super::storage::Storage;
use crate::{Error, Options, Result};

/// What `lodger.format` holds in a folder that is yet to be migrated.
pub(super) const FORMAT_1: &[u8] = b"1";

/// Does nothing to a folder of any other format.
pub(super) fn upgrade(folder: &Folder, options: &Options) -> Result<()> {
    if folder.format()?.as_deref() != Some(FORMAT_1) {
        return Ok(());
    }
    if options.is_read_only {
        return Err(Error::needs_migration());
    }
    // Format 1 named itself before it made its data, so a crash could leave nothing else.
    if folder.has_only_unfinished_data() {
        return folder.forget_format();
    }
    // A damaged folder stays as it is.
    recovery::inspect(&folder.data(), 0)?;
    folder.with_scratch(|model| {
        drop(Storage::create(model, &Options::default())?);
        Ok(settings::copy(model, &folder.data())?)
    })?;
    mark::create(&folder.data())?;
    folder.close_to_others()?;
    folder.write_format()
}

#[cfg(test)]
mod tests {
    use fjall::KeyspaceCreateOptions;

    use super::*;

    #[test]
    fn a_migrated_folder_gets_the_settings_of_a_new_one() {
        let [old, new, other] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let options = Options::default();
        for folder in [&old, &new] {
            options.clone().open(folder).unwrap().transact(|tx| tx.set("a", "b")).unwrap();
        }
        let settings_of = |folder: &tempfile::TempDir| {
            let storage = Storage::open(&folder.path().join("data"), 0, &options).unwrap();
            let settings = &storage.keyspace.config;
            (settings.data_block_size_policy.clone(), settings.index_block_pinning_policy.clone())
        };
        let db = fjall::Database::builder(other.path()).open().unwrap();
        drop((db.keyspace("kv", KeyspaceCreateOptions::default).unwrap(), db));
        assert!(settings::copy(other.path(), &old.path().join("data")).is_ok());
        assert_ne!(settings_of(&old), settings_of(&new));

        std::fs::write(old.path().join("lodger.format"), FORMAT_1).unwrap();
        let db = Options::default().open(&old).unwrap();
        assert_eq!(db.read(|tx| tx.get("a")).unwrap(), Some(b"b".into()));
        drop(db);
        assert_eq!(settings_of(&old), settings_of(&new));
    }
}
