//! The files of a database, in memory, and the ways to harm one.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fastrand::Rng;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::SECTOR;

/// The content of each file, by its path in the folder.
#[derive(Clone, PartialEq, Eq)]
pub struct Image(pub BTreeMap<PathBuf, Vec<u8>>);

/// Something that happens to one file.
#[derive(Clone, Copy, Debug)]
pub enum Harm {
    /// The bit with this number changes.
    Flip(usize),
    /// The sector with this number reads as zeros.
    Zero(usize),
    /// Only this many bytes are left.
    Cut(usize),
    /// The file is gone.
    Remove,
}

impl Image {
    /// Reads a folder. Of a database that is open and idle, that is what a kill would leave.
    pub fn read(folder: &Path) -> Result<Self> {
        let mut files = BTreeMap::new();
        for entry in WalkDir::new(folder) {
            let path = entry?.into_path();
            // A lock file has no content, and an open makes one that is missing.
            if path.is_file() && !path.ends_with("lodger.lock") {
                files.insert(path.strip_prefix(folder)?.to_owned(), fs::read(&path)?);
            }
        }
        Ok(Self(files))
    }

    /// Writes the files to a new folder.
    pub fn write(&self) -> Result<TempDir> {
        let folder = TempDir::with_prefix("lodger-damage-")?;
        fs::write(folder.path().join("lodger.lock"), "")?;
        for (path, bytes) in &self.0 {
            let path = folder.path().join(path);
            path.parent().map(fs::create_dir_all).transpose()?;
            fs::write(path, bytes)?;
        }
        Ok(folder)
    }

    /// Returns the content of a file, which is added if it is missing.
    pub fn file(&mut self, path: impl AsRef<Path>) -> &mut Vec<u8> {
        self.0.entry(path.as_ref().into()).or_default()
    }

    /// Returns a copy in which one file has come to harm.
    #[must_use]
    pub fn harmed(&self, path: impl AsRef<Path>, harm: Harm) -> Self {
        let mut image = self.clone();
        let bytes = image.file(&path);
        match harm {
            Harm::Flip(bit) => bytes[bit / 8] ^= 1 << (bit % 8),
            Harm::Zero(sector) => {
                bytes.chunks_mut(SECTOR).skip(sector).take(1).for_each(|it| it.fill(0))
            }
            Harm::Cut(len) => bytes.truncate(len),
            Harm::Remove => drop(image.0.remove(path.as_ref())),
        }
        image
    }

    /// Picks a harm that changes something.
    pub(super) fn choose_harm(&self, rng: &mut Rng) -> (PathBuf, Harm) {
        let largest = self.0.values().map(Vec::len).max().unwrap_or(0);
        // Half of the time each byte is as likely as any other, and otherwise each file.
        let by_size = rng.bool();
        loop {
            let Some((path, bytes)) = rng.choice(&self.0) else { continue };
            if bytes.is_empty() || (by_size && rng.usize(..largest) >= bytes.len()) {
                continue;
            }
            // A table keeps its index and its description at the end, and a journal its last commit.
            let from = if rng.u8(..3) == 0 { bytes.len().saturating_sub(2000) } else { 0 };
            let at = rng.usize(from..bytes.len());
            let harm = match rng.u8(..10) {
                0 => Harm::Remove,
                1 | 2 => Harm::Cut(at),
                3..6 if bytes[at] != 0 => Harm::Zero(at / SECTOR),
                _ => Harm::Flip(at * 8 + rng.usize(..8)),
            };
            return (path.clone(), harm);
        }
    }
}
