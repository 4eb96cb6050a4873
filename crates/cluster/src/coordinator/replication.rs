//! What happens around each commit and each read at a tenant's home.
//!
//! A commit carries its own entry for the log. It returns once each live copy has replayed the log
//! that far, or has been marked as failed in the writer's epoch. If the epoch is over, the new home
//! knows whether the commit is part of what it took over, so the caller still gets a plain answer.
//!
//! A read begins once a [quorum](super::quorum) has confirmed its snapshot. If the snapshot holds a
//! commit that is still on its way, the reader brings it there itself.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};

use lodger::kv::unstable::CommitHook;
use lodger::unstable::{CommitVersion, Epoch, FollowError, Position, Replica};
use lodger::{Database, Error, ErrorKind, Reader, Result, TenantPath, kv};

use super::quorum::{is_broken, majority, too_few};
use super::{Coordinator, PlacementChange};
use crate::entry::TenantEntry;
use crate::queue::{self, Goal};
use crate::{directory, parallel, unavailable};

/// The logs are trimmed when their entries weigh this much, each counting at least a 32nd of it.
const TRIM_BYTES: usize = 256 << 10;

pub(crate) struct Replicator {
    coordinator: Weak<Coordinator>,
    path: TenantPath,
    epoch: Epoch,
    size: u32,
    pub(crate) home: Holder,
    copies: Vec<Holder>,
    /// The place in `copies` that reads ask first. It moves on from one that doesn't answer.
    witness: AtomicUsize,
    /// The weight of the entries since the last trim.
    logged: AtomicUsize,
}

/// A node with a live copy.
pub(crate) struct Holder {
    pub(crate) node: String,
    replica: OnceLock<Replica>,
    has_failed: AtomicBool,
}

/// What has come of asking the copies.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Holds,
    EpochIsOver,
}

impl Replicator {
    pub(crate) fn new(
        coordinator: &Arc<Coordinator>,
        path: &TenantPath,
        entry: &TenantEntry,
    ) -> Self {
        let holder = |node: &str| Holder {
            node: node.to_owned(),
            replica: OnceLock::new(),
            has_failed: false.into(),
        };
        Self {
            coordinator: Arc::downgrade(coordinator),
            path: path.clone(),
            epoch: entry.epoch,
            size: entry.size,
            home: holder(entry.home()),
            copies: entry.live.iter().skip(1).map(|node| holder(node)).collect(),
            witness: 0.into(),
            // A process that writes only once must trim too.
            logged: TRIM_BYTES.into(),
        }
    }

    /// Returns a handle of the home's database, through which the store is read and written.
    pub(crate) fn home_database(self: &Arc<Self>, coordinator: &Coordinator) -> Result<Database> {
        let replicator = Arc::clone(self);
        let check = Arc::new(move |tx: &Reader<'_>| replicator.before_read(tx));
        Ok(self.replica(coordinator, &self.home)?.as_home(self.epoch, Arc::clone(self) as _, check))
    }

    pub(crate) fn replica<'h>(
        &self,
        coordinator: &Coordinator,
        holder: &'h Holder,
    ) -> Result<&'h Replica> {
        if let Some(replica) = holder.replica.get() {
            return Ok(replica);
        }
        let found = coordinator.on_node(&holder.node, |db| Replica::open(db, &self.path))?;
        Ok(holder.replica.get_or_init(|| found))
    }

    pub(crate) fn live_copies(&self) -> impl Iterator<Item = &Holder> {
        self.copies.iter().filter(|copy| !copy.has_failed.load(Relaxed))
    }

    /// Returns whether the home answers, and is still that in this epoch.
    pub(crate) fn is_still_home(&self, coordinator: &Coordinator) -> bool {
        let home_epoch =
            |replica: &Replica| coordinator.on_node(&self.home.node, |_| replica.home_epoch());
        self.replica(coordinator, &self.home)
            .and_then(home_epoch)
            .is_ok_and(|it| it == Some(self.epoch))
    }

    fn coordinator(&self) -> Result<Arc<Coordinator>> {
        self.coordinator.upgrade().ok_or_else(|| unavailable("the cluster was closed"))
    }

    fn check_enough(&self, coordinator: &Coordinator) -> Result<()> {
        let copies = 1 + self.live_copies().count();
        let minimum = coordinator.minimum(self.size);
        if copies < minimum { Err(too_few(&self.path, copies, minimum)) } else { Ok(()) }
    }

    fn before_read(&self, tx: &Reader<'_>) -> Result<()> {
        if self.live_copies().next().is_none() {
            return Ok(());
        }
        let coordinator = self.coordinator()?;
        let seen = self.replica(&coordinator, &self.home)?.position_for(tx)?;
        match self.confirm(&coordinator, seen)? {
            Verdict::Holds => Ok(()),
            Verdict::EpochIsOver => Err(Error::new(ErrorKind::Moved, "the tenant has a new home")),
        }
    }

    /// Makes sure that enough copies are still in this epoch, and have the log as far as `seen`.
    fn confirm(&self, coordinator: &Coordinator, seen: Position) -> Result<Verdict> {
        let mut missing = majority(self.size) - 1;
        let mut failures = Vec::new();
        let first = self.witness.load(Relaxed);
        for place in (first..self.copies.len()).chain(0..first) {
            let copy = &self.copies[place];
            if missing == 0 || copy.has_failed.load(Relaxed) {
                continue;
            }
            match self.ask(coordinator, copy, seen) {
                Ok(()) => missing -= 1,
                Err(FollowError::Source(error)) => return self.replace_home(coordinator, &error),
                Err(FollowError::Follower(error)) => {
                    self.witness.store((place + 1) % self.copies.len(), Relaxed);
                    failures.push((copy, error));
                }
            }
        }
        if missing == 0 { Ok(Verdict::Holds) } else { self.go_on_without(coordinator, failures) }
    }

    fn ask(
        &self,
        coordinator: &Coordinator,
        copy: &Holder,
        seen: Position,
    ) -> Result<(), FollowError> {
        let replica = self.replica(coordinator, copy).map_err(FollowError::Follower)?;
        let reached = coordinator.on_node(&copy.node, |_| replica.position_in(self.epoch, seen));
        let mut reached = reached.map_err(FollowError::Follower)?;
        if reached < seen {
            reached = self.send(coordinator, copy, seen)?;
        }
        self.check_passed(coordinator, seen, reached).map_err(FollowError::Source)
    }

    /// A copy is past `target` by later commits, unless the home's server has gone back in time.
    fn check_passed(
        &self,
        coordinator: &Coordinator,
        target: Position,
        reached: Position,
    ) -> Result<()> {
        if reached == target {
            return Ok(());
        }
        let home = self.replica(coordinator, &self.home)?;
        home.check_kept(self.epoch, reached)?;
        if home.still_has(target)? {
            return Ok(());
        }
        Err(unavailable("the home's server has lost a commit"))
    }

    /// Brings a copy the log as far as `target` at least, and returns its position.
    fn send(
        &self,
        coordinator: &Coordinator,
        copy: &Holder,
        target: Position,
    ) -> Result<Position, FollowError> {
        let home = self.replica(coordinator, &self.home).map_err(FollowError::Source)?;
        coordinator.check_writable(&copy.node).map_err(FollowError::Follower)?;
        let replica = self.replica(coordinator, copy).map_err(FollowError::Follower)?;
        coordinator.follow((&copy.node, replica), (&self.home.node, home), self.epoch, target)
    }

    /// Returns whether the commit lasts.
    fn replicate(&self, coordinator: &Coordinator, commit: Position) -> Result<bool> {
        if self.send_to_all(coordinator, commit)? == Verdict::EpochIsOver {
            return self.learn_fate(coordinator, commit);
        }
        self.check_enough(coordinator)?;
        if self.logged.load(Relaxed) >= TRIM_BYTES {
            self.logged.store(0, Relaxed);
            // The next trim does what this one can't.
            drop(self.trim(coordinator, commit));
        }
        Ok(true)
    }

    fn send_to_all(&self, coordinator: &Coordinator, commit: Position) -> Result<Verdict> {
        let copies = Vec::from_iter(self.live_copies());
        let outcomes = parallel::each(coordinator.options(), &copies, |copy| {
            self.send(coordinator, copy, commit)
        });
        let mut failures = Vec::new();
        let mut furthest = commit;
        for (copy, outcome) in copies.into_iter().zip(outcomes) {
            match outcome {
                Ok(reached) => furthest = furthest.max(reached),
                Err(FollowError::Follower(error)) => failures.push((copy, error)),
                Err(FollowError::Source(error)) => return self.replace_home(coordinator, &error),
            }
        }
        match self.check_passed(coordinator, commit, furthest) {
            Ok(()) => self.go_on_without(coordinator, failures),
            Err(error) => self.replace_home(coordinator, &error),
        }
    }

    /// Marks copies as failed. It fails if it has to keep one, since too few would be left.
    fn go_on_without(
        &self,
        coordinator: &Coordinator,
        failures: Vec<(&Holder, Error)>,
    ) -> Result<Verdict> {
        if failures.is_empty() {
            return Ok(Verdict::Holds);
        }
        // A folder that another process keeps to itself hasn't failed.
        if let Some((_, error)) = failures.iter().find(|(_, it)| it.kind() == ErrorKind::Locked) {
            return Err(error.clone());
        }
        let mut broken = Vec::new();
        let mut silent = Vec::new();
        for (copy, error) in &failures {
            let is_lost = is_broken(error) || coordinator.is_down(&copy.node);
            if is_lost { &mut broken } else { &mut silent }.push(&*copy.node);
        }
        let Some(entry) = coordinator.mark_failed(&self.path, self.epoch, &broken, &silent)? else {
            return Ok(Verdict::EpochIsOver);
        };
        let mut outcome = Ok(Verdict::Holds);
        for (copy, error) in failures {
            if entry.live.contains(&copy.node) {
                let message =
                    format!("too few copies of {:?} answer: {error}", self.path.to_string());
                outcome = Err(unavailable(message));
            } else {
                tracing::warn!(node = copy.node, %error, "a copy has failed");
                copy.has_failed.store(true, Relaxed);
            }
        }
        outcome
    }

    fn replace_home(&self, coordinator: &Coordinator, cause: &Error) -> Result<Verdict> {
        let distrusted = (cause.kind() == ErrorKind::Corrupt).then_some(&*self.home.node);
        coordinator.take_over(
            &self.path,
            self.epoch,
            &PlacementChange { distrusted, ..PlacementChange::default() },
        )?;
        Ok(Verdict::EpochIsOver)
    }

    /// Drops the logs of all commits so far, which may hold records that have since been deleted.
    pub(crate) fn trim_all(&self, coordinator: &Coordinator) -> Result<()> {
        let last = self.replica(coordinator, &self.home)?.position()?;
        match self.send_to_all(coordinator, last)? {
            Verdict::Holds => self.trim(coordinator, last),
            Verdict::EpochIsOver => Err(Error::new(ErrorKind::Moved, "the tenant has a new home")),
        }
    }

    /// It goes on past a node that fails.
    fn trim(&self, coordinator: &Coordinator, commit: Position) -> Result<()> {
        let trim = |holder: &Holder| {
            let replica = self.replica(coordinator, holder)?;
            coordinator.on_node(&holder.node, |_| replica.trim(self.epoch, commit))
        };
        let outcomes = Vec::from_iter(self.live_copies().chain([&self.home]).map(trim));
        outcomes.into_iter().collect()
    }

    fn learn_fate(&self, coordinator: &Coordinator, commit: Position) -> Result<bool> {
        let lost_track =
            || unavailable("the tenant has changed its home too often since, or has been deleted");
        coordinator.routes.forget(&self.path);
        let entry = coordinator.entry_with_home(&self.path, None)?.ok_or_else(lost_track)?;
        let ask = |db: &Database| Replica::open(db, &self.path)?.has_inherited(commit);
        let is_inherited = coordinator.on_node(entry.home(), ask)?.ok_or_else(lost_track)?;
        let minimum = coordinator.minimum(entry.size);
        if is_inherited && entry.live.len() < minimum {
            return Err(too_few(&self.path, entry.live.len(), minimum));
        }
        Ok(is_inherited)
    }

    /// Turns what has become of a commit into its outcome.
    fn secure(&self, lasts: impl FnOnce(&Coordinator) -> Result<bool>) -> kv::Result<()> {
        match self.coordinator().and_then(|coordinator| lasts(&coordinator)) {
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

impl CommitHook for Replicator {
    fn before_commit(&self, tx: &mut kv::Transaction) -> kv::Result<bool> {
        let closed = || kv::Error::new(kv::ErrorKind::Cancelled, "the cluster was closed");
        let (coordinator, home) =
            self.coordinator.upgrade().zip(self.home.replica.get()).ok_or_else(closed)?;
        // Copies are counted last, so one that drops out meanwhile can't go unnoticed.
        let bytes = home.record(tx, self.epoch, self.live_copies().next().is_some())?;
        let refusal = |error: Error| kv::Error::new(kv::ErrorKind::Unavailable, error.to_string());
        self.check_enough(&coordinator).map_err(refusal)?;
        self.logged.fetch_add(bytes.max(TRIM_BYTES / 32), Relaxed);
        Ok(bytes > 0)
    }

    fn after_commit(&self, version: u64) -> kv::Result<()> {
        self.secure(|coordinator| {
            // A simulation can stop a writer here, with a commit that only the home has.
            coordinator.options().step(None, || Ok(()))?;
            self.replicate(
                coordinator,
                Position { epoch: self.epoch, version: CommitVersion(version) },
            )
        })
    }

    /// It has been a read. And a write that is repeated after an unknown outcome may have found its
    /// work done, at the home alone.
    fn after_nothing(&self) -> kv::Result<()> {
        if self.live_copies().next().is_none() {
            return Ok(());
        }
        self.secure(|coordinator| {
            let last = self.replica(coordinator, &self.home)?.position()?;
            let holds = last.epoch == self.epoch
                && self.confirm(coordinator, last)? == Verdict::Holds
                && self.send_to_all(coordinator, last)? == Verdict::Holds;
            if holds { self.check_enough(coordinator).map(|()| true) } else { Ok(false) }
        })
    }
}

impl Coordinator {
    pub(crate) fn check_writable(&self, node: &str) -> Result<()> {
        match self.node(node)?.status {
            status if status.takes_writes() => Ok(()),
            status => Err(unavailable(format!("the node {node:?} is {status}"))),
        }
    }

    /// Takes a node and its replica for each side.
    pub(crate) fn follow(
        &self,
        follower: (&str, &Replica),
        source: (&str, &Replica),
        epoch: Epoch,
        target: Position,
    ) -> Result<Position, FollowError> {
        self.between(follower.0, source.0, || follower.1.follow(source.1, epoch, target))
    }

    /// Runs a step that involves two nodes.
    pub(crate) fn between<T>(
        &self,
        follower: &str,
        source: &str,
        work: impl FnOnce() -> Result<T, FollowError>,
    ) -> Result<T, FollowError> {
        self.on_node(source, |_| Ok(())).map_err(FollowError::Source)?;
        let outcome = self.on_node(follower, |_| match work() {
            Err(FollowError::Follower(error)) => Err(error),
            outcome => Ok(outcome),
        });
        outcome.map_err(FollowError::Follower)?
    }

    /// Marks copies that are `broken`, and also the `silent` ones if enough are left without them.
    /// Otherwise those are worth waiting for. Returns `None` if the epoch is over.
    pub(crate) fn mark_failed(
        &self,
        path: &TenantPath,
        epoch: Epoch,
        broken: &[&str],
        silent: &[&str],
    ) -> Result<Option<TenantEntry>> {
        self.directory.change_in(path, epoch, |tx, entry| {
            let live = entry.live.len();
            entry.fail_copies(broken);
            let others = entry.live.iter().filter(|node| !silent.contains(&node.as_str()));
            if others.count() >= self.minimum(entry.size) {
                entry.fail_copies(silent);
            }
            if entry.live.len() == live {
                return Ok(());
            }
            queue::enqueue(tx, path, &Goal::Repair)?;
            directory::raise_alarm(tx)
        })
    }
}
