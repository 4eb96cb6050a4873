//! Memory and disk use. Only Linux tells the first.

use std::fs::{self, Metadata};
use std::path::Path;

use walkdir::WalkDir;

/// Returns the bytes of this process that are in memory now.
pub(crate) fn memory() -> Option<u64> {
    status("VmRSS:")
}

/// Returns the most that [`memory`] has been.
pub(crate) fn peak_memory() -> Option<u64> {
    status("VmHWM:")
}

/// Starts the peak again from the present, and returns that.
pub(crate) fn reset_peak_memory() -> Option<u64> {
    fs::write("/proc/self/clear_refs", "5").ok().and_then(|()| memory())
}

/// Returns what this process has written to files so far.
pub(crate) fn bytes_written() -> Option<u64> {
    let counts = fs::read_to_string("/proc/self/io").ok()?;
    counts.lines().find_map(|line| line.strip_prefix("wchar: "))?.parse().ok()
}

fn status(name: &str) -> Option<u64> {
    Some(status_of(std::process::id(), name)? * 1024)
}

/// Returns a number that Linux tells of a process.
pub(crate) fn status_of(process: u32, name: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(name))?;
    line.split_whitespace().next()?.parse().ok()
}

/// Returns the space that the files under `folder` take, logs included.
pub(crate) fn disk(folder: &Path) -> u64 {
    // A compaction may delete a file between the listing and the look at it.
    let files = WalkDir::new(folder).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
    files.filter(Metadata::is_file).map(|file| allocated(&file)).sum()
}

/// A journal is created at its full length, as a hole.
#[cfg(unix)]
fn allocated(file: &Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::blocks(file) * 512
}

#[cfg(not(unix))]
fn allocated(file: &Metadata) -> u64 {
    file.len()
}
