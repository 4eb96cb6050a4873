//! Brings a folder of format 1 to format 2. Journals of format 1 can outlast this, so
//! [`state`](super::state) still reads their batches. No other file of this engine knows format 1.
//!
//! No row is rewritten: each is also a row of format 2. The folder gets a [`mark`], and is closed
//! to other users. The last step is the rename that changes `lodger.format`. Until then the folder is
//! of format 1, which ignores what the steps before have done, and they can be taken again.

use super::files::mark;
use super::folder::Folder;
use super::recovery;
use crate::Result;

/// What `lodger.format` holds in a folder that is yet to be migrated.
pub(super) const FORMAT_1: &[u8] = b"1";

/// Does nothing to a folder of any other format.
pub(super) fn upgrade(folder: &Folder) -> Result<()> {
    if folder.format()?.as_deref() != Some(FORMAT_1) {
        return Ok(());
    }
    // Format 1 named itself before it made its data, so a crash could leave nothing else.
    if folder.has_only_unfinished_data() {
        return folder.forget_format();
    }
    // A damaged folder stays as it is.
    recovery::inspect(&folder.data(), 0)?;
    mark::create(&folder.data())?;
    folder.close_to_others()?;
    folder.write_format()
}
