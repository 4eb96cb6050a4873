//! A sync server in a process of its own, and two devices on disk: a writer and a reader.

mod couch;
pub(crate) mod ours;
mod pouch;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::{Setup, Side};
use crate::schema::Package;

/// The server syncs each commit to its disk, and the devices don't.
pub(crate) trait Devices {
    /// Saves records on the writer.
    fn save(&mut self, records: Vec<Package>) -> Result<()>;

    /// Returns once the server has all of the writer's edits.
    fn push(&mut self) -> Result<()>;

    /// Returns once the reader has all of the server's records.
    fn pull(&mut self) -> Result<()>;

    /// Replaces the reader with a new device.
    fn wipe(&mut self) -> Result<()>;

    /// Has both sync in the background from now on.
    fn go_live(&mut self) -> Result<()>;

    /// Saves a record on the writer, and returns once the reader sees it.
    fn relay(&mut self, record: Package) -> Result<()>;

    /// Returns those of the reader.
    fn records(&mut self) -> Result<Vec<Package>>;
}

pub(crate) fn start(side: Side, setup: &Setup) -> Result<Box<dyn Devices>> {
    Ok(match side {
        Side::Pouch => Box::new(pouch::Pair::start(&setup.folder)?),
        _ => Box::new(ours::Pair::start(setup)?),
    })
}

/// A process that is spoken to in lines. It is killed on drop.
pub(crate) struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child =
            started.with_context(|| format!("can't run {:?}", command.get_program()))?;
        let output = BufReader::new(child.stdout.take().context("a process has no output")?);
        Ok(Self { child, output })
    }

    fn write_line(&mut self, line: String) -> Result<()> {
        let input = self.child.stdin.as_mut().context("a process has no input")?;
        Ok(input.write_all((line + "\n").as_bytes())?)
    }

    pub(crate) fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.output.read_line(&mut line)? > 0, "a process has ended early");
        Ok(line.trim_end().to_owned())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}

/// Returns where a peer is installed: beside the benchmark's own program.
fn peer_folder(name: &str) -> Result<std::path::PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("peers").join(name))
}

fn install(command: &mut Command) -> Result<()> {
    let status = command.stdout(std::io::stderr()).status();
    let status = status.with_context(|| format!("can't run {:?}", command.get_program()))?;
    ensure!(status.success(), "{command:?} has failed");
    Ok(())
}
