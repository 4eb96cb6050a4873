//! What happens around each commit at a tenant's home.
//!
//! The commit carries its own entry for the log. It returns once each live copy has replayed the log
//! that far, or has been marked as failed in the writer's epoch. If the epoch is over, the new home
//! knows whether the commit is part of what it took over, so the caller still gets a plain answer.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use lodger::kv::{self, Tap};
use lodger::replica::{Mishap, Position, Seat};
use lodger::{ErrorKind, Result, TenantPath};

use super::{Core, Wish};
use crate::directory::{self, Entry};
use crate::queue::{self, Goal};
use crate::unavailable;

/// The logs are trimmed when their entries weigh this much, each counting at least a 32nd of it.
const TRIM_BYTES: usize = 256 << 10;

pub(crate) struct Replicator {
    core: Weak<Core>,
    path: TenantPath,
    epoch: u64,
    pub(crate) home: Holder,
    pub(crate) copies: Vec<Holder>,
    /// The weight of the entries since the last trim.
    logged: AtomicUsize,
}

/// A node with a live copy.
pub(crate) struct Holder {
    pub(crate) node: String,
    seat: OnceLock<Seat>,
    pub(crate) has_failed: AtomicBool,
}

impl Replicator {
    pub(crate) fn new(core: &Arc<Core>, path: &TenantPath, entry: &Entry) -> Self {
        let holder = |node: &str| Holder {
            node: node.to_owned(),
            seat: OnceLock::new(),
            has_failed: false.into(),
        };
        Self {
            core: Arc::downgrade(core),
            path: path.clone(),
            epoch: entry.epoch,
            home: holder(entry.home()),
            copies: entry.live.iter().skip(1).map(|node| holder(node)).collect(),
            // A process that writes only once must trim too.
            logged: TRIM_BYTES.into(),
        }
    }

    pub(crate) fn seat<'h>(&self, core: &Core, holder: &'h Holder) -> Result<&'h Seat> {
        if let Some(seat) = holder.seat.get() {
            return Ok(seat);
        }
        let found = core.on_node(&holder.node, |db| Seat::find(db, &self.path))?;
        Ok(holder.seat.get_or_init(|| found))
    }

    pub(crate) fn live_copies(&self) -> impl Iterator<Item = &Holder> {
        self.copies.iter().filter(|copy| !copy.has_failed.load(Relaxed))
    }

    /// Returns whether the commit lasts.
    fn replicate(&self, core: &Core, commit: Position) -> Result<bool> {
        let (home, mut failures) = (self.seat(core, &self.home)?, Vec::new());
        for copy in self.live_copies() {
            let seat = core.check_writable(&copy.node).and_then(|()| self.seat(core, copy));
            let follow =
                |seat| core.follow((&copy.node, seat), (&self.home.node, home), self.epoch, commit);
            match seat.map_err(Mishap::Follower).and_then(follow) {
                Ok(_) => {}
                Err(Mishap::Follower(error)) if error.kind() == ErrorKind::Locked => {
                    return Err(error);
                }
                Err(Mishap::Follower(error)) => failures.push((copy, error)),
                Err(Mishap::Source(_)) => {
                    core.settle(&self.path, self.epoch, &Wish::default())?;
                    return self.learn_fate(core, commit);
                }
            }
        }
        if !failures.is_empty() {
            if core
                .mark_failed(
                    &self.path,
                    self.epoch,
                    &Vec::from_iter(failures.iter().map(|(it, _)| &*it.node)),
                )?
                .is_none()
            {
                return self.learn_fate(core, commit);
            }
            for (copy, error) in failures {
                tracing::warn!(node = copy.node, %error, "a copy has failed");
                copy.has_failed.store(true, Relaxed);
            }
        }
        if self.logged.load(Relaxed) >= TRIM_BYTES {
            self.logged.store(0, Relaxed);
            for holder in self.live_copies().chain([&self.home]) {
                // The next trim does what this one can't.
                drop(self.seat(core, holder).and_then(|seat| {
                    core.on_node(&holder.node, |_| seat.trim(self.epoch, commit))
                }));
            }
        }
        Ok(true)
    }

    fn learn_fate(&self, core: &Core, commit: Position) -> Result<bool> {
        let lost_track =
            || unavailable("the tenant has changed its home too often since, or has been deleted");
        core.routes.forget(&self.path);
        let entry = core.settled(&self.path, None)?.ok_or_else(lost_track)?;
        core.on_node(entry.home(), |db| Seat::find(db, &self.path)?.has_inherited(commit))?
            .ok_or_else(lost_track)
    }
}

impl Tap for Replicator {
    fn before_commit(&self, tx: &mut kv::Transaction) -> kv::Result<bool> {
        let closed = || kv::Error::new(kv::ErrorKind::Cancelled, "the cluster was closed");
        let bytes = self.home.seat.get().ok_or_else(closed)?.record(
            tx,
            self.epoch,
            self.live_copies().next().is_some(),
        )?;
        self.logged.fetch_add(bytes.max(TRIM_BYTES / 32), Relaxed);
        Ok(bytes > 0)
    }

    fn after_commit(&self, version: u64) -> kv::Result<()> {
        self.secure(|core| {
            // A simulation can stop a writer here, with a commit that only the home has.
            core.options().step(None, || Ok(()))?;
            self.replicate(core, (self.epoch, version))
        })
    }

    /// A write that is repeated after an unknown outcome may find its work done, at the home alone.
    fn after_nothing(&self) -> kv::Result<()> {
        if self.live_copies().next().is_none() {
            return Ok(());
        }
        self.secure(|core| match self.seat(core, &self.home)?.position()? {
            last if last.0 == self.epoch => self.replicate(core, last),
            _ => Ok(false),
        })
    }
}

impl Replicator {
    fn secure(&self, replicate: impl FnOnce(&Core) -> Result<bool>) -> kv::Result<()> {
        let core = self.core.upgrade().ok_or_else(|| unavailable("the cluster was closed"));
        let replicated = core.and_then(|core| replicate(&core));
        match replicated {
            Ok(true) => Ok(()),
            Ok(false) => {
                Err(kv::Error::new(kv::ErrorKind::Fenced, "another node has taken the tenant over"))
            }
            Err(error) => {
                let message = format!(
                    "the commit has not reached enough copies, and may or may not last: {error}"
                );
                Err(kv::Error::new(kv::ErrorKind::OutcomeUnknown, message))
            }
        }
    }
}

impl Core {
    pub(crate) fn check_writable(&self, node: &str) -> Result<()> {
        match self.node(node)?.status {
            status if status.takes_writes() => Ok(()),
            status => Err(unavailable(format!("the node {node:?} is {status}"))),
        }
    }

    /// Takes a node and its seat for each side.
    pub(crate) fn follow(
        &self,
        follower: (&str, &Seat),
        source: (&str, &Seat),
        epoch: u64,
        target: Position,
    ) -> Result<Position, Mishap> {
        self.between(follower.0, source.0, || follower.1.follow(source.1, epoch, target))
    }

    /// Runs a step that involves two nodes.
    pub(crate) fn between<T>(
        &self,
        follower: &str,
        source: &str,
        work: impl FnOnce() -> Result<T, Mishap>,
    ) -> Result<T, Mishap> {
        self.on_node(source, |_| Ok(())).map_err(Mishap::Source)?;
        let outcome = self.on_node(follower, |_| match work() {
            Err(Mishap::Follower(error)) => Err(error),
            outcome => Ok(outcome),
        });
        outcome.map_err(Mishap::Follower)?
    }

    /// Returns `None` if the epoch is over. It refuses to go below the minimum of copies.
    pub(crate) fn mark_failed(
        &self,
        path: &TenantPath,
        epoch: u64,
        nodes: &[&str],
    ) -> Result<Option<Entry>> {
        self.directory.change_in(path, epoch, |tx, entry| {
            for node in nodes {
                if entry.live.iter().skip(1).any(|live| live == node) {
                    entry.fail(node);
                }
            }
            if entry.live.len() < self.settings.minimum as usize {
                return Err(unavailable(format!(
                    "the copies on {nodes:?} have failed, and too few would be left"
                )));
            }
            queue::enqueue(tx, path, &Goal::Repair)?;
            directory::raise_alarm(tx)
        })
    }
}
