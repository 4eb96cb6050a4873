//! The steps of a [takeover](super::takeover) that follow the fence.

use lodger::unstable::{self, Epoch, FollowError, Position, Replica};
use lodger::{Error, ErrorKind, Result, TenantPath};

use super::quorum::is_broken;
use super::{Coordinator, PlacementChange};
use crate::clock::Moment;
use crate::entry::TenantEntry;
use crate::queue::{self, Goal};
use crate::{directory, unavailable};

/// A replica that has been fenced.
pub(super) struct Member {
    pub(super) node: String,
    pub(super) replica: Replica,
    pub(super) position: Position,
}

pub(super) struct Takeover<'a> {
    coordinator: &'a Coordinator,
    path: &'a TenantPath,
    /// As it was when it was claimed.
    entry: &'a TenantEntry,
    change: &'a PlacementChange<'a>,
    epoch: Epoch,
    members: Vec<Member>,
    /// The nodes whose copies are of no use.
    broken: Vec<String>,
    /// Why the last member has dropped out.
    cause: Option<Error>,
}

impl<'a> Takeover<'a> {
    /// Takes the outcome of the fence for each node.
    pub(super) fn run(
        coordinator: &'a Coordinator,
        path: &'a TenantPath,
        entry: &'a TenantEntry,
        change: &'a PlacementChange<'a>,
        fenced: impl IntoIterator<Item = (&'a str, Result<Member>)>,
    ) -> Result<()> {
        let mut takeover = Self {
            coordinator,
            path,
            entry,
            change,
            epoch: entry.epoch,
            members: Vec::new(),
            broken: Vec::new(),
            cause: None,
        };
        for (node, outcome) in fenced {
            match outcome {
                Ok(_) if change.distrusted == Some(node) => takeover.broken.push(node.to_owned()),
                Ok(member) => takeover.members.push(member),
                Err(error) if error.kind() == ErrorKind::Locked => return Err(error),
                Err(error) => takeover.note_failure(node, error),
            }
        }
        takeover.finish()
    }

    /// Each round loses a member, or ends.
    fn finish(mut self) -> Result<()> {
        while self.has_quorum()? {
            self.put_most_advanced_first();
            let error = match self.level().and_then(|()| self.promote()) {
                Ok(()) if self.has_quorum()? => return self.publish(),
                Ok(()) => break,
                Err(error) => error,
            };
            let failed = self.members.remove(0);
            self.note_failure(&failed.node, error);
            // The member that failed may have become this epoch's home.
            let Some(next) = self.coordinator.claim(self.path, self.epoch)? else { return Ok(()) };
            self.epoch = next.epoch;
            self.fence_again();
        }
        self.give_up()
    }

    fn note_failure(&mut self, node: &str, error: Error) {
        self.broken.extend(is_broken(&error).then(|| node.to_owned()));
        self.cause = Some(error);
    }

    /// A replica that has only been filled may lack acknowledged writes, until it is level with a live one.
    fn is_live(&self, member: &Member) -> bool {
        self.entry.live.contains(&member.node)
    }

    fn needed(&self) -> usize {
        let needed = match self.entry.exists() {
            true => self.coordinator.fences_needed(self.entry, &self.broken),
            // Nobody has read or written it yet.
            false => self.coordinator.minimum(self.entry.size).min(self.entry.live.len()),
        };
        needed.max(1)
    }

    fn has_quorum(&self) -> Result<bool> {
        if self.members.iter().filter(|member| self.is_live(member)).count() < self.needed() {
            return Ok(false);
        }
        // A replica that a later epoch has fenced looks broken too.
        let is_ours = |now: TenantEntry| now.epoch == self.epoch;
        Ok(self.broken.is_empty()
            || self.coordinator.directory.entry(self.path)?.is_some_and(is_ours))
    }

    fn put_most_advanced_first(&mut self) {
        self.put_first_by(|takeover, member| (takeover.is_live(member), member.position));
    }

    /// Of equals, the earliest wins.
    fn put_first_by<K: Ord>(&mut self, merit: impl Fn(&Self, &Member) -> K) {
        let places = (0..self.members.len()).rev();
        let best = places.max_by_key(|&place| merit(self, &self.members[place]));
        self.members.swap(0, best.unwrap_or(0));
    }

    fn fence_again(&mut self) {
        for mut member in std::mem::take(&mut self.members) {
            match self.coordinator.on_node(&member.node, |_| member.replica.fence(self.epoch, None))
            {
                Ok(position) => {
                    member.position = position;
                    self.members.push(member);
                }
                Err(error) => self.note_failure(&member.node, error),
            }
        }
    }

    /// Brings all members to the position of the first, and drops those that fail. Its error is the first's.
    fn level(&mut self) -> Result<()> {
        let mut place = 1;
        while let Some(member) = self.members.get(place) {
            match self.catch_up(member) {
                Ok(()) => {
                    self.members[place].position = self.members[0].position;
                    place += 1;
                }
                Err(FollowError::Source(error)) => return Err(error),
                Err(FollowError::Follower(error)) => {
                    let failed = self.members.remove(place);
                    self.note_failure(&failed.node, error);
                }
            }
        }
        Ok(())
    }

    fn catch_up(&self, member: &Member) -> Result<(), FollowError> {
        let source = &self.members[0];
        let [follower, leader] = [member, source].map(|it| (&*it.node, &it.replica));
        if member.position == source.position
            || self.coordinator.follow(follower, leader, self.epoch, source.position)?
                == source.position
        {
            return Ok(());
        }
        Err(FollowError::Follower(Error::new(ErrorKind::Moved, "the copy has left its course")))
    }

    /// Puts the new home first. Its error is that one's.
    fn promote(&mut self) -> Result<()> {
        self.put_first_by(|Self { coordinator, change, entry, .. }, Member { node, .. }| {
            let takes_writes = coordinator.check_writable(node).is_ok();
            let is_requested = change.home == Some(node);
            (takes_writes, is_requested, !change.leaving.contains(node), node == entry.home())
        });
        let home = &mut self.members[0];
        home.position = self
            .coordinator
            .on_node(&home.node, |_| home.replica.promote(self.epoch, &home.node))?;
        self.level()
    }

    fn publish(&self) -> Result<()> {
        let Self { coordinator, path, epoch, .. } = *self;
        for member in &self.members {
            // The next trim does what this one can't.
            drop(
                coordinator.on_node(&member.node, |_| member.replica.trim(epoch, member.position)),
            );
        }
        coordinator.directory.change_in(path, epoch, |tx, entry| {
            self.list_members(entry);
            if !entry.failed.is_empty() || entry.is_arriving {
                queue::enqueue(tx, path, &Goal::Repair)?;
                directory::raise_alarm(tx)?;
            }
            entry.settled_in = epoch;
            entry.is_arriving = false;
            entry.is_being_replaced = false;
            unstable::wake_waiters(tx, path);
            Ok(())
        })?;
        coordinator.routes.forget(path);
        Ok(())
    }

    fn list_members(&self, entry: &mut TenantEntry) {
        entry.live.clone().iter().for_each(|node| entry.fail(node));
        for member in &self.members {
            entry.forget(&member.node);
            entry.live.push(member.node.clone());
        }
        for node in self.change.leaving.iter().filter(|node| **node != self.members[0].node) {
            if !entry.live.contains(node) {
                entry.abandon(node);
            } else if entry.live.len() > self.coordinator.minimum(entry.size - 1) {
                entry.abandon(node);
                entry.size -= 1;
            }
        }
        entry.size = entry.size.min(self.coordinator.settings.copies).max(entry.live.len() as u32);
    }

    /// Leaves the claim to whoever comes next, unless one has come already.
    fn give_up(self) -> Result<()> {
        let expire = |_: &mut _, entry: &mut TenantEntry| {
            entry.claimed_at = Moment::default();
            Ok(())
        };
        if self.coordinator.directory.change_in(self.path, self.epoch, expire)?.is_none() {
            return Ok(());
        }
        let path = self.path.to_string();
        let needed = self.needed();
        let cause = self.cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        Err(unavailable(format!(
            "{path:?} needs {needed} of its live copies on {:?}, and fewer can be reached{cause}; \
             if a node is gone for good, set it down",
            self.entry.live
        )))
    }
}
