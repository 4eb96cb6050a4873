//! Root in the folder of another user, and a third user who has no business there.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use crate::Workload;
use crate::child::Settings;
use crate::process::Process;

const OWNER: u32 = 54_321;
const STRANGER: u32 = 54_322;

/// Returns how many files root has left behind.
pub fn run() -> Result<usize> {
    let parent = tempfile::tempdir()?;
    let program = parent.path().join("program");
    fs::copy(std::env::current_exe()?, &program)?;
    let folder = parent.path().join("db");
    fs::create_dir(&folder)?;
    chown(&folder, Some(OWNER), Some(OWNER))?;
    let settings = Settings {
        folder: folder.clone(),
        workload: Workload::Keys,
        relaxed: true,
        compacts: true,
        ballast: 200_000,
    };

    // Root creates, flushes, compacts and is killed, where the owner can't even reach the folder.
    let mut root = Process::start(&settings)?;
    root.wait_for(600)?;
    root.kill()?;
    let files = count_owned(&folder)?;

    fs::set_permissions(parent.path(), Permissions::from_mode(0o755))?;
    let mut root = Process::start(&settings)?;
    root.wait_for(1)?;
    // Not even a lock file that is open to all lets a stranger past the socket.
    fs::set_permissions(folder.join("lodger.lock"), Permissions::from_mode(0o666))?;
    ensure!(!can_read(STRANGER, &program, &folder)?, "a stranger has read the database");
    ensure!(can_read(OWNER, &program, &folder)?, "the owner can't read through root's process");
    root.kill()?;
    Process::start_as(OWNER, &program, &settings)?.wait_for(100)?;
    count_owned(&folder).map(|_| files)
}

/// Fails unless the folder can be opened and read.
pub fn read(folder: &Path) -> Result<()> {
    Ok(lodger_kv::Database::open(folder)?.read(|tx| tx.get("key").map(drop))?)
}

fn can_read(user: u32, program: &Path, folder: &Path) -> Result<bool> {
    Ok(Command::new(program).uid(user).gid(user).arg("read").arg(folder).output()?.status.success())
}

fn count_owned(folder: &Path) -> Result<usize> {
    let mut count = 0;
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        let found = entry.metadata()?;
        ensure!([found.uid(), found.gid()] == [OWNER; 2], "{:?} is not the owner's", entry.path());
        count += 1;
    }
    Ok(count)
}
