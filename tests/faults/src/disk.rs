//! File systems to stage faults on. They need Linux and root, and are unmounted on drop.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

/// A temporary folder with a mount point in it.
struct Mount {
    home: TempDir,
}

/// An ext4 image on a loop device. The image holds only what the file system has written out.
pub(crate) struct LoopDisk(Mount);

/// A tmpfs, which can be given any size.
pub(crate) struct SmallDisk(Mount);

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

    /// Replaces the disk with a copy of its image, which lacks whatever was only in memory.
    ///
    /// Returns whether a file that wasn't synced was lost, as it is unless someone ran `sync`.
    pub(crate) fn cut_power(&self) -> Result<bool> {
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
        Ok(fs::remove_file(canary).is_err())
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

    pub(crate) fn resize(&self, bytes: u64) -> Result<()> {
        self.0.mount("tmpfs".as_ref(), "tmpfs", &format!("remount,size={bytes}"))
    }
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("can't run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
