//! Keeping a folder's files its owner's, when root works in it.
//!
//! A journal that root's cron job has made would lock the application out. On Linux each thread has a
//! user of its own, which the threads that it starts inherit. So root takes the owner's while it opens or
//! compacts, and every file is theirs from the start, even if the process is then killed. Other
//! systems can only hand the files over afterwards.

use std::io;
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// While this lives, the files that its thread makes belong to another user. It keeps root's rights.
pub(in crate::engine) struct AsOwner {
    #[cfg(target_os = "linux")]
    own_group: rustix::process::Gid,
}

#[cfg(unix)]
#[derive(Clone, Copy)]
struct Account {
    user: u32,
    group: u32,
}

/// Returns the owner of `folder`, if this thread is root's and the folder isn't.
#[cfg(unix)]
fn other_owner(folder: &Path) -> Option<Account> {
    let folder = rustix::process::geteuid().is_root().then(|| folder.metadata())?.ok()?;
    (folder.uid() != 0).then(|| Account { user: folder.uid(), group: folder.gid() })
}

#[cfg(target_os = "linux")]
pub(in crate::engine) fn act_as_owner(folder: &Path) -> Option<AsOwner> {
    use rustix::process::{Gid, Uid, getegid};
    use rustix::thread::{capabilities, set_capabilities, set_thread_res_gid, set_thread_res_uid};

    let owner = other_owner(folder)?;
    let switch = || -> io::Result<AsOwner> {
        let rights = capabilities(None)?;
        let guard = AsOwner { own_group: getegid() };
        set_thread_res_gid(None, Gid::from_raw(owner.group), None)?;
        set_thread_res_uid(None, Uid::from_raw(owner.user), None)?;
        // The owner may lack the right to pass through the folders above.
        set_capabilities(None, rights)?;
        Ok(guard)
    };
    switch().inspect_err(|error| tracing::warn!(%error, "can't act as the folder's owner")).ok()
}

#[cfg(not(target_os = "linux"))]
pub(in crate::engine) fn act_as_owner(_: &Path) -> Option<AsOwner> {
    None
}

#[cfg(target_os = "linux")]
impl Drop for AsOwner {
    fn drop(&mut self) {
        use rustix::thread::{set_thread_res_gid, set_thread_res_uid};

        let restored = set_thread_res_uid(None, rustix::process::Uid::ROOT, None)
            .and_then(|()| set_thread_res_gid(None, self.own_group, None));
        if let Err(error) = restored {
            tracing::error!(%error, "can't go back to acting as root");
        }
    }
}

/// Hands over whatever is root's among these entries of `folder`, and under them.
pub(super) fn give_to_owner(folder: &Path, names: &[&str]) -> io::Result<()> {
    #[cfg(unix)]
    if let Some(owner) = other_owner(folder) {
        let walk = |name| walkdir::WalkDir::new(folder.join(name)).follow_root_links(false);
        for entry in names.iter().flat_map(walk) {
            let entry = entry?;
            let found = entry.metadata()?;
            // A second link may be to any file of the system's.
            if found.uid() == 0 && (found.is_dir() || found.nlink() == 1) {
                std::os::unix::fs::lchown(entry.path(), Some(owner.user), Some(owner.group))?;
            }
        }
    }
    Ok(())
}
