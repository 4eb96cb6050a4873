//! The record of a clean close: the version of a commit that is known to be on disk.
//!
//! A journal can't vouch for its own end. Without the mark, a last entry that is damaged or cut off
//! would look like one that a crash had interrupted. The mark only ever moves after a sync, so one
//! that is out of date is still true, and an open needn't take it back.
//!
//! The file holds the format (1 byte), the version (8) and the XXH3 of both (8). It is overwritten
//! in place, which needs no free space, and which a power cut can't tear since it is one sector.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::{Fault, Result};
use crate::Damage;
use crate::engine::FORMAT_VERSION;

pub(crate) struct Mark {
    file: File,
    version: u64,
    is_synced: bool,
}

pub(crate) fn path(data: &Path) -> PathBuf {
    data.join("lodger.synced")
}

/// Makes a mark that vouches for nothing yet. The caller syncs the folder.
pub(crate) fn create(data: &Path) -> Result<()> {
    let path = path(data);
    let write = |mut file: File| file.write_all(&encode(0)).and_then(|()| file.sync_all());
    File::create(&path).and_then(write).map_err(|error| Fault::of(&path, error))
}

pub(crate) fn read(data: &Path) -> Result<u64> {
    let path = path(data);
    let bytes = super::read(&path)?;
    let version = bytes.get(1..).and_then(<[u8]>::first_chunk).copied().map(u64::from_le_bytes);
    let version = version.filter(|&version| encode(version) == bytes);
    version.ok_or_else(|| Damage::at(&path, 0, "it fails its checksum").into())
}

impl Mark {
    pub(crate) fn open(data: &Path) -> Result<Self> {
        let version = read(data)?;
        let path = path(data);
        let file = File::options().write(true).open(&path).map_err(|it| Fault::of(&path, it))?;
        Ok(Self { file, version, is_synced: true })
    }

    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    /// Notes that `version` is on disk. A failure costs no data, so it is only logged.
    pub(crate) fn advance(&mut self, version: u64) {
        if version > self.version {
            self.version = version;
            self.is_synced = false;
            log_failure(self.file.rewind().and_then(|()| self.file.write_all(&encode(version))));
        }
    }

    pub(crate) fn sync(&mut self) {
        if !std::mem::replace(&mut self.is_synced, true) {
            log_failure(self.file.sync_data());
        }
    }
}

fn encode(version: u64) -> Vec<u8> {
    let mut bytes = vec![FORMAT_VERSION];
    bytes.extend(version.to_le_bytes());
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    bytes
}

fn log_failure(outcome: io::Result<()>) {
    if let Err(error) = outcome {
        tracing::warn!(%error, "can't record which commits are on disk");
    }
}
