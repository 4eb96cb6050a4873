//! The parent's hold on a [child](crate::child).

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::child::Settings;
use crate::report::Report;

/// A child that says nothing for this long has hung.
const PATIENCE: Duration = Duration::from_secs(120);

/// A child that waits for a system call gets this far at most.
const MOST_COMMITS: usize = 1000;

/// A running child, which is killed on drop.
pub(crate) struct Process {
    child: Child,
    lines: Receiver<String>,
    reports: Vec<Report>,
}

impl Process {
    pub(crate) fn start(settings: &Settings) -> Result<Self> {
        Self::spawn(Command::new(std::env::current_exe()?), settings)
    }

    /// `program` is a copy of this one that the user can reach.
    pub(crate) fn start_as(user: u32, program: &Path, settings: &Settings) -> Result<Self> {
        let mut command = Command::new(program);
        command.uid(user).gid(user);
        Self::spawn(command, settings)
    }

    /// Runs a child until it is about to make the system call `call` on `file`, and kills it there.
    pub(crate) fn run_until(settings: &Settings, call: &str, file: &Path) -> Result<Vec<Report>> {
        let mut strace = Command::new("strace");
        strace.args(["-f", "-o", "/dev/null", "-P"]).arg(file);
        strace.arg(format!("--trace={call}")).arg(format!("--inject={call}:signal=KILL"));
        strace.arg(std::env::current_exe()?);
        let mut child = Self::spawn(strace, settings).context("can't run strace")?;
        ensure!(child.wait_for(MOST_COMMITS).is_err(), "the child never came to {call} {file:?}");
        let (status, reports) = child.finish()?;
        ensure!(status.code().is_none(), "the child ended with {status}");
        Ok(reports)
    }

    fn spawn(mut command: Command, settings: &Settings) -> Result<Self> {
        let mut child = command
            .arg("child")
            .arg(&settings.folder)
            .arg(format!("--workload={:?}", settings.workload).to_lowercase())
            .arg(format!("--ballast={}", settings.ballast))
            .args(settings.relaxed.then_some("--relaxed"))
            .args(settings.compacts.then_some("--compacts"))
            .stdout(Stdio::piped())
            .spawn()?;
        let output = BufReader::new(child.stdout.take().context("the child has no output")?);
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Ok(Self { child, lines, reports: Vec::new() })
    }

    /// Waits until the child has reported `commits` more.
    pub(crate) fn wait_for(&mut self, mut commits: usize) -> Result<()> {
        while commits > 0 {
            let report = self.next_report()?.context("the child stopped writing")?;
            commits -= usize::from(matches!(report, Report::Committed { .. }));
        }
        Ok(())
    }

    /// Kills the child with no warning, and returns all that it reported.
    pub(crate) fn kill(mut self) -> Result<Vec<Report>> {
        ensure!(self.child.try_wait()?.is_none(), "the child ended before it was killed");
        self.child.kill()?;
        Ok(self.finish()?.1)
    }

    /// Waits for the child to run into a storage failure and end, and returns all that it reported.
    pub(crate) fn run_out(self) -> Result<Vec<Report>> {
        let (status, reports) = self.finish()?;
        ensure!(status.success(), "the child ended with {status}");
        Ok(reports)
    }

    fn finish(mut self) -> Result<(ExitStatus, Vec<Report>)> {
        while self.next_report()?.is_some() {}
        Ok((self.child.wait()?, std::mem::take(&mut self.reports)))
    }

    fn next_report(&mut self) -> Result<Option<Report>> {
        match self.lines.recv_timeout(PATIENCE) {
            Ok(line) => Ok(Some(*self.reports.push_mut(line.parse()?))),
            Err(RecvTimeoutError::Disconnected) => Ok(None),
            Err(RecvTimeoutError::Timeout) => bail!("the child has hung"),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
