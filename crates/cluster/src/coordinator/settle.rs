//! Giving a tenant a home. Creating it, taking over, adding a copy and moving all end this way.
//!
//! 1. **Claim** the next epoch in the directory. Only one process gets it.
//! 2. **Fence** each live copy that can be reached: from then on it refuses lower epochs.
//! 3. **Level** them with the most advanced, from its log.
//! 4. **Promote** one, and bring the others the entry that this writes.
//! 5. **Publish** the home, if the epoch is still ours, and mark the copies that dropped out.
//!
//! A write is acknowledged only when each live copy has it, or has been marked in the directory in
//! the writer's epoch. After step 1 no mark can be made in an old epoch, and after step 2 a live
//! copy takes no write from one. So a single fenced copy is enough: it has every acknowledged write,
//! and no other will be acknowledged. Nobody learns of the new epoch before step 5.
//!
//! Nothing needs undoing after a crash. Whoever finds a claim that has gone stale claims the next.

use std::time::Duration;

use lodger::kv::Atomic;
use lodger::replica::{self, Charter, Mishap, Position, Seat};
use lodger::{Error, ErrorKind, Result, Schema, TenantPath};

use super::{Core, no_room};
use crate::directory::{self, Entry};
use crate::queue::{self, Goal};
use crate::{now, unavailable};

/// How long a claim is left to its owner. It doubles for a process that has been overtaken itself.
const PATIENCE: Duration = Duration::from_secs(2);
const MOST_CLAIMS: u32 = 6;

/// What is to change, beside what failures force.
#[derive(Default)]
pub(crate) struct Wish<'a> {
    pub(crate) home: Option<&'a str>,
    /// A node whose seat has been filled.
    pub(crate) joining: Option<&'a str>,
    pub(crate) leaving: &'a [String],
}

struct Member {
    node: String,
    seat: Seat,
    position: Position,
}

impl Core {
    /// Returns a tenant's entry once it has a home. With a schema, the tenant is created if need be.
    pub(crate) fn settled(
        &self,
        path: &TenantPath,
        schema: Option<&Schema>,
    ) -> Result<Option<Entry>> {
        let (mut claims, mut waiting) = (0, (0, 0));
        while claims < MOST_CLAIMS {
            let entry = self.directory.entry(path)?;
            match (&entry, schema) {
                (Some(entry), _) if entry.is_arriving => {
                    let message = "the store is on its way into the cluster; if that was cut off, run it again";
                    return Err(Error::new(ErrorKind::Moved, message));
                }
                (Some(it), _) if it.exists() && it.is_settled() => return Ok(entry),
                (None, None) => return Ok(None),
                (Some(it), None) if !it.exists() => return Ok(None),
                _ => {}
            }
            if let Some(entry) = entry.as_ref().filter(|entry| !entry.is_deleted) {
                // Another machine's clock may be ahead.
                waiting = if waiting.0 == entry.epoch {
                    waiting
                } else {
                    (entry.epoch, now().min(entry.claimed_at))
                };
                if now() < waiting.1 + (self.options().patience(PATIENCE) << claims) {
                    std::thread::sleep(Duration::from_millis(2));
                    continue;
                }
            }
            match (entry, schema) {
                (Some(entry), _) if entry.is_deleted => self.finish_deletion(path, &entry)?,
                (Some(entry), _) if entry.exists() => {
                    self.settle(path, entry.epoch, &Wish::default())?
                }
                (entry, Some(schema)) => {
                    self.found(path, entry.map(|entry| entry.epoch), schema)?
                }
                (_, None) => {}
            }
            claims += 1;
        }
        Err(unavailable(format!(
            "other processes keep changing the place of {:?}",
            path.to_string()
        )))
    }

    /// Does nothing if the tenant is no longer in the epoch `seen`, or if another process overtakes this.
    pub(crate) fn settle(&self, path: &TenantPath, seen: u64, wish: &Wish<'_>) -> Result<()> {
        let Some(entry) = self.claim(path, seen)?.filter(Entry::exists) else {
            return Ok(());
        };
        let joining = wish.joining.filter(|node| entry.filling.as_deref() == Some(node));
        let seats = entry
            .live
            .iter()
            .map(|node| (&**node, None))
            .chain(joining.map(|node| (node, Some(entry.settled_in))));
        let fence = |(node, filled_in): (&str, Option<u64>)| {
            self.on_node(node, |db| {
                let seat = Seat::find(db, path)?;
                Ok(Member {
                    node: node.to_owned(),
                    position: seat.fence(entry.epoch, filled_in)?,
                    seat,
                })
            })
        };
        self.finish(path, &entry, seats.map(fence).collect(), wish)
    }

    pub(crate) fn claim(&self, path: &TenantPath, seen: u64) -> Result<Option<Entry>> {
        self.directory.change_in(path, seen, |_, entry| {
            (entry.epoch, entry.claimed_at) = (seen + 1, now());
            Ok(())
        })
    }

    /// Claims the first epoch of a tenant, unless its entry is no longer as `seen`.
    pub(crate) fn claim_first(
        &self,
        path: &TenantPath,
        seen: Option<u64>,
        is_arriving: bool,
    ) -> Result<Option<Entry>> {
        let mut live = Vec::new();
        self.choose_nodes(path, &mut live, &[]);
        live.truncate(if is_arriving { 1 } else { usize::MAX });
        if live.is_empty() {
            return Err(no_room(path));
        }
        self.directory.change(path, |tx, entry| {
            if entry.as_ref().map(|entry| entry.epoch) != seen
                || entry.as_ref().is_some_and(Entry::exists)
            {
                return Ok(None);
            }
            // A path that is used again goes on above the epochs that it has had.
            let epoch =
                1 + seen.unwrap_or(directory::integer(tx, directory::tenants("epoch").prefix())?);
            let mut abandoned =
                entry.take().map_or_else(Vec::new, |old| [old.live, old.abandoned].concat());
            abandoned.retain(|node| !live.contains(node));
            *entry = Some(Entry {
                epoch,
                claimed_at: now(),
                live: live.clone(),
                abandoned,
                is_arriving,
                ..Entry::default()
            });
            Ok(entry.clone())
        })
    }

    /// Stale writers are shut out once one live copy is gone, since each needs them all.
    pub(crate) fn finish_deletion(&self, path: &TenantPath, entry: &Entry) -> Result<()> {
        let remove = |node: &String| self.on_node(node, |db| Seat::remove(db, path, entry.epoch));
        let removed = entry.live.iter().map(remove).reduce(Result::or);
        removed.filter(|_| entry.settled_in > 0).transpose()?;
        // A seat that stays gives way to any later one.
        entry
            .failed
            .iter()
            .chain(&entry.filling)
            .chain(&entry.abandoned)
            .for_each(|node| drop(remove(node)));
        self.routes.forget(path);
        self.directory.change(path, |tx, now| {
            now.take_if(|now| now.epoch == entry.epoch);
            Ok(tx.atomic(
                directory::tenants("epoch").prefix(),
                Atomic::Max(entry.epoch.cast_signed()),
            )?)
        })
    }

    fn found(&self, path: &TenantPath, seen: Option<u64>, schema: &Schema) -> Result<()> {
        let charter = Charter::new(schema)?;
        // A schema that is refused must leave no trace.
        self.options()
            .step(None, || replica::share_schema(schema, self.first_part(), self.first_part()))?;
        let Some(entry) = self.claim_first(path, seen, false)? else { return Ok(()) };
        let found = |node: &String| {
            self.share_schema(node, schema)?;
            let seat = self.on_node(node, |db| Seat::found(db, path, entry.epoch, &charter))?;
            Ok(Member { node: node.clone(), seat, position: Position::default() })
        };
        self.finish(path, &entry, entry.live.iter().map(found).collect(), &Wish::default())
    }

    /// Gives a store that has been moved to its node a seat there.
    pub(crate) fn enrol(&self, path: &TenantPath, entry: &Entry) -> Result<()> {
        let member = self.on_node(entry.home(), |db| {
            let seat = Seat::enrol(db, path, entry.epoch)?;
            Ok(Member {
                node: entry.home().to_owned(),
                position: seat.fence(entry.epoch, None)?,
                seat,
            })
        });
        self.finish(path, entry, vec![member], &Wish::default())
    }

    /// Takes the steps after the fence.
    fn finish(
        &self,
        path: &TenantPath,
        claimed: &Entry,
        fenced: Vec<Result<Member>>,
        wish: &Wish<'_>,
    ) -> Result<()> {
        let (mut epoch, mut members, mut cause) = (claimed.epoch, Vec::new(), None);
        for member in fenced {
            match member {
                Ok(member) => members.push(member),
                Err(error) if error.kind() == ErrorKind::Locked => return Err(error),
                Err(error) => cause = Some(error),
            }
        }
        // Each round loses a member, or ends.
        loop {
            // A seat that has only been filled may lack acknowledged writes, until it is level with a live one.
            let live = members.iter().enumerate().filter(|(_, it)| claimed.live.contains(&it.node));
            let Some((first, _)) = live.rev().max_by_key(|(_, it)| it.position) else {
                return self.give_up(path, epoch, cause);
            };
            members.swap(0, first);
            match self
                .level(&mut members, epoch)
                .and_then(|()| self.promote(&mut members, epoch, claimed, wish))
            {
                Ok(()) => break,
                Err(error) => (_, cause) = (members.remove(0), Some(error)),
            }
            // The member that failed may have become this epoch's home.
            let Some(next) = self.claim(path, epoch)? else { return Ok(()) };
            epoch = next.epoch;
            members.retain_mut(|it| {
                self.on_node(&it.node, |_| it.seat.fence(epoch, None))
                    .map(|now| it.position = now)
                    .is_ok()
            });
        }

        let (home, position) = (&members[0], members[0].position);
        for member in &members {
            // The next trim does what this one can't.
            drop(self.on_node(&member.node, |_| member.seat.trim(epoch, position)));
        }
        self.directory.change_in(path, epoch, |tx, entry| {
            entry.live.clone().iter().for_each(|node| entry.fail(node));
            for member in &members {
                entry.forget(&member.node);
                entry.live.push(member.node.clone());
            }
            // A copy may leave only if that isn't the last thing that the tenant can spare.
            for node in wish.leaving.iter().filter(|node| **node != home.node) {
                if !entry.live.contains(node) || entry.live.len() > self.settings.minimum as usize {
                    entry.abandon(node);
                }
            }
            if !entry.failed.is_empty() || entry.is_arriving {
                queue::enqueue(tx, path, &Goal::Repair)?;
                directory::raise_alarm(tx)?;
            }
            (entry.settled_in, entry.is_arriving) = (epoch, false);
            replica::announce(tx, path);
            Ok(())
        })?;
        self.routes.forget(path);
        Ok(())
    }

    /// Brings all members to the position of the first, and drops those that fail. Its error is the first's.
    fn level(&self, members: &mut Vec<Member>, epoch: u64) -> Result<()> {
        let mut others = members.split_off(1);
        let (source, mut outcome) = (&members[0], Ok(()));
        others.retain_mut(|member| {
            if outcome.is_err() || member.position == source.position {
                return true;
            }
            match self.follow(
                (&member.node, &member.seat),
                (&source.node, &source.seat),
                epoch,
                source.position,
            ) {
                Ok(position) => member.position = position,
                Err(Mishap::Source(error)) => outcome = Err(error),
                Err(Mishap::Follower(_)) => return false,
            }
            outcome.is_err() || member.position == source.position
        });
        members.append(&mut others);
        outcome
    }

    /// Puts the new home first. Its error is that one's.
    fn promote(
        &self,
        members: &mut Vec<Member>,
        epoch: u64,
        claimed: &Entry,
        wish: &Wish<'_>,
    ) -> Result<()> {
        let merit = |member: &Member| {
            let node = &*member.node;
            let takes_writes = self.node(node).is_ok_and(|node| node.status.takes_writes());
            (
                takes_writes,
                wish.home == Some(node),
                !wish.leaving.contains(&member.node),
                node == claimed.home(),
            )
        };
        let best =
            (0..members.len()).rev().max_by_key(|&place| merit(&members[place])).unwrap_or(0);
        members.swap(0, best);
        let home = &mut members[0];
        home.position = self.on_node(&home.node, |_| home.seat.promote(epoch, &home.node))?;
        self.level(members, epoch)
    }

    /// Leaves the claim to whoever comes next, unless one has come already.
    fn give_up(&self, path: &TenantPath, epoch: u64, cause: Option<Error>) -> Result<()> {
        let expire = |_: &mut _, entry: &mut Entry| {
            entry.claimed_at = 0;
            Ok(())
        };
        let Some(entry) = self.directory.change_in(path, epoch, expire)? else { return Ok(()) };
        let (path, cause) =
            (path.to_string(), cause.map(|cause| format!(": {cause}")).unwrap_or_default());
        Err(unavailable(format!(
            "no live copy of {path:?} can be reached, of those on {:?}{cause}",
            entry.live
        )))
    }
}
