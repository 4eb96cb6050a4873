//! Making files and folders so that they survive a power cut, and belong to their owner alone.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use walkdir::WalkDir;

/// Creates a folder, and those of its parents that are missing.
pub(super) fn create_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

/// Returns options that open a file for writing, and create it if it is missing.
pub(super) fn private_file() -> OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    options.mode(0o600);
    options.create(true).write(true).truncate(false);
    options
}

/// Gives a file its content in one step. A crash can leave a draft, whose name ends in `.new`.
pub(super) fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    write_file(&draft, content)?;
    rename(&draft, path)
}

pub(super) fn write_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = private_file().truncate(true).open(path)?;
    file.write_all(content)?;
    file.sync_all()
}

pub(super) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    to.parent().map_or(Ok(()), sync_folder)
}

pub(super) fn remove_folder(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

pub(super) fn sync_folder(path: &Path) -> io::Result<()> {
    // Windows can't open a folder as a file, and journals its renames itself.
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

/// Syncs a folder and all that are under it.
pub(super) fn sync_folders(root: &Path) -> io::Result<()> {
    let folders = WalkDir::new(root).into_iter().filter_entry(|entry| entry.file_type().is_dir());
    folders.into_iter().try_for_each(|folder| sync_folder(folder?.path()))
}

/// Returns the bytes in the files under a folder, without the holes that journals have.
pub(super) fn size(root: &Path) -> io::Result<u64> {
    let mut total = 0;
    for entry in WalkDir::new(root) {
        match entry.and_then(|entry| entry.metadata()).map_err(io::Error::from) {
            #[cfg(unix)]
            Ok(file) if file.is_file() => total += file.len().min(file.blocks() * 512),
            #[cfg(not(unix))]
            Ok(file) if file.is_file() => total += file.len(),
            // A compaction may have just deleted it.
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(total)
}

/// Takes away all rights of other users to a folder. Elsewhere than on Unix it inherits its parent's.
pub(super) fn close_to_others(folder: &Path) -> io::Result<()> {
    #[cfg(unix)]
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
    narrow_rights(folder)
}

/// Takes from all that is under a folder the rights that other users lack to the folder itself.
///
/// fjall makes its files with the process's umask. The folder shields them, but a copy might not.
pub(super) fn narrow_rights(root: &Path) -> io::Result<()> {
    #[cfg(unix)]
    {
        let excess = !root.metadata()?.permissions().mode() & 0o077;
        for entry in WalkDir::new(root) {
            let entry = entry?;
            let mode = entry.metadata()?.permissions().mode();
            if mode & excess != 0 && !entry.path_is_symlink() {
                fs::set_permissions(entry.path(), fs::Permissions::from_mode(mode & !excess))?;
            }
        }
    }
    Ok(())
}
