//! File systems to stage faults on. They need Linux and root, and are unmounted on drop.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use tempfile::TempDir;

use crate::SECTOR;

/// A temporary folder with a mount point in it.
struct Mount {
    home: TempDir,
}

/// An ext4 image on a loop device. The image holds only what the file system has written out.
pub(crate) struct LoopDisk(Mount);

/// A tmpfs, which can be given any size.
pub(crate) struct SmallDisk(Mount);

/// What a power cut did.
pub(crate) struct Cut {
    /// Whether a file that wasn't synced was lost, as it is unless someone ran `sync`.
    pub(crate) was_real: bool,
    /// How many sectors reached the disk, whole or in part, though nobody had synced them.
    pub(crate) stray_sectors: usize,
}

impl Mount {
    fn new() -> Result<Self> {
        let mount = Self { home: TempDir::with_prefix("lodger-disk-")? };
        fs::create_dir(mount.point())?;
        Ok(mount)
    }

    fn point(&self) -> PathBuf {
        self.home.path().join("mounted")
    }

    fn mount(&self, source: &Path, kind: &str, options: &str) -> Result<()> {
        let mut mount = Command::new("mount");
        mount.args(["-t", kind, "-o", options]).arg(source).arg(self.point());
        run(&mut mount).map(drop).context("can't mount a file system, which needs root")
    }

    /// A loop device that `mount` attached goes with it.
    fn unmount(&self) -> Result<()> {
        run(Command::new("umount").arg(self.point())).map(drop)
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = self.unmount();
    }
}

impl LoopDisk {
    pub(crate) fn new() -> Result<Self> {
        let disk = Self(Mount::new()?);
        File::create(disk.image())?.set_len(1 << 30)?;
        run(Command::new("mkfs.ext4").args(["-q", "-J", "size=8"]).arg(disk.image()))?;
        disk.power_on()?;
        Ok(disk)
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.0.point()
    }

    /// Cuts the power, at a moment when the kernel has written out some sectors that nobody synced.
    pub(crate) fn cut_power_while_writing(&self, rng: &mut Rng) -> Result<Cut> {
        let mut in_memory = Vec::new();
        for entry in walkdir::WalkDir::new(self.path()) {
            let entry = entry?;
            if entry.file_type().is_file() {
                in_memory.push((
                    entry.metadata()?.created()?,
                    fs::read(entry.path())?,
                    entry.into_path(),
                ));
            }
        }
        let mut cut = self.cut_power()?;
        for (created, content, path) in in_memory {
            // After a rename that was lost, the name belongs to an older file.
            if path.metadata().and_then(|file| file.created()).is_ok_and(|it| it == created) {
                cut.stray_sectors += write_some_sectors(&path, &content, rng)?;
            }
        }
        Ok(cut)
    }

    /// Replaces the disk with a copy of its image, which lacks whatever was only in memory.
    pub(crate) fn cut_power(&self) -> Result<Cut> {
        let canary = self.path().join("canary");
        fs::write(&canary, "never synced")?;
        let copy = self.image().with_extension("copy");
        // A copy made while the kernel writes in the background is of no single moment.
        loop {
            let (writes, _) = self.writes()?;
            run(Command::new("cp").arg("--sparse=always").arg(self.image()).arg(&copy))?;
            if self.writes()? == (writes, 0) {
                break;
            }
        }
        self.0.unmount()?;
        fs::rename(copy, self.image())?;
        self.power_on()?;
        Ok(Cut { was_real: fs::remove_file(canary).is_err(), stray_sectors: 0 })
    }

    fn power_on(&self) -> Result<()> {
        // Left to itself, ext4 would soon write out what nobody has synced.
        self.0.mount(&self.image(), "ext4", "loop,commit=600,noauto_da_alloc,noinit_itable")
    }

    /// Returns how many writes the device has completed, and how many requests are under way.
    fn writes(&self) -> Result<(u64, u64)> {
        let device = run(Command::new("findmnt").args(["-rno", "MAJ:MIN"]).arg(self.path()))?;
        let stat = fs::read_to_string(format!("/sys/dev/block/{}/stat", device.trim()))?;
        let field = |number| stat.split_whitespace().nth(number).context("too few statistics");
        Ok((field(4)?.parse()?, field(8)?.parse()?))
    }

    fn image(&self) -> PathBuf {
        self.0.home.path().join("ext4.img")
    }
}

impl SmallDisk {
    pub(crate) fn new(bytes: u64) -> Result<Self> {
        let mount = Mount::new()?;
        mount.mount("tmpfs".as_ref(), "tmpfs", &format!("size={bytes}"))?;
        Ok(Self(mount))
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.0.point()
    }

    pub(crate) fn leave_free(&self, bytes: u64) -> Result<()> {
        let report = run(Command::new("df").args(["-B1", "--output=used"]).arg(self.path()))?;
        let used: u64 = report.split_whitespace().last().context("df says nothing")?.parse()?;
        self.resize(used + bytes)
    }

    pub(crate) fn resize(&self, bytes: u64) -> Result<()> {
        self.0.mount("tmpfs".as_ref(), "tmpfs", &format!("remount,size={bytes}"))
    }
}

/// Gives a file some of the sectors in which `content` differs, and tears a few. Returns how many.
fn write_some_sectors(path: &Path, content: &[u8], rng: &mut Rng) -> Result<usize> {
    let on_disk = fs::read(path)?;
    let mut file = File::options().write(true).open(path)?;
    let share = [0.1, 0.5, 0.9, 0.99][rng.usize(..4)];
    let mut written = 0;
    for (offset, sector) in (0..).step_by(SECTOR).zip(content.chunks(SECTOR)) {
        if on_disk.get(offset..offset + sector.len()) != Some(sector) && rng.f64() < share {
            // A disk overwrites a sector as one, but an append can stop anywhere.
            let is_new = on_disk.iter().skip(offset).take(SECTOR).all(|&byte| byte == 0);
            let is_torn = is_new && rng.u8(..20) == 0;
            let len = if is_torn { rng.usize(..sector.len()) } else { sector.len() };
            file.seek(SeekFrom::Start(offset as u64))?;
            file.write_all(&sector[..len])?;
            written += 1;
        }
    }
    file.sync_all()?;
    Ok(written)
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("can't run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
