//! Giving a tenant a home. Creating it, taking over, adding a copy and moving all end this way.
//!
//! 1. **Claim** the next epoch in the directory. Only one process gets it.
//! 2. **Fence** each live copy that can be reached: from then on it refuses lower epochs. Without
//!    a [quorum](super::quorum) of them, give up.
//! 3. **Level** them with the most advanced, from its log.
//! 4. **Promote** one, and bring the others the entry that this writes.
//! 5. **Publish** the home, if the epoch is still ours, and mark the copies that dropped out.
//!
//! A write is acknowledged only when each live copy has it, or has been marked in the directory in
//! the writer's epoch. After step 1 no mark can be made in an old epoch, and after step 2 a live
//! copy takes no write from one. So any fenced copy has every acknowledged write, and no other will
//! be acknowledged. The quorum is for what has been read. Nobody learns of the new epoch before step 5.
//!
//! Nothing needs undoing after a crash. Whoever finds a claim that has gone stale claims the next.
//!
//! # Example
//!
//! A tenant is in epoch 4, with its home on A and copies on B and C. A commits 71, which reaches only
//! C before A is cut off. A position is an epoch and a version.
//!
//! ```text
//!             directory             A          B          C
//! before      4, home A             4, at 71   4, at 70   4, at 71
//! claim       5 claimed, home A
//! fence                             no answer  5, at 70   5, at 71
//! level                                        5, at 71
//! promote                                      home       replays that
//! publish     5, home B, A failed
//! ```
//!
//! The writer of 71 is refused by B, and can't mark B as failed, since epoch 4 is over. So it asks the
//! new home, learns that 71 was inherited, and returns success. Had 71 reached neither copy, it would
//! have run again on B. A still takes itself for the home, but no copy confirms its reads or writes.

use std::time::Duration;

use lodger::unstable::{self, Epoch, NewStore, Position, Replica};
use lodger::{Error, ErrorKind, Result, Schema, TenantPath};

use super::promotion::{Member, Takeover};
use super::{Coordinator, no_room};
use crate::clock::Moment;
use crate::entry::TenantEntry;
use crate::{directory, parallel, unavailable};

/// How long a claim is left to its owner. It doubles for a process that has been overtaken itself.
const PATIENCE: Duration = Duration::from_secs(2);
const MOST_CLAIMS: u32 = 6;

/// What is to change, beside what failures force.
#[derive(Default)]
pub(crate) struct PlacementChange<'a> {
    pub(crate) home: Option<&'a str>,
    /// A node whose replica has been filled.
    pub(crate) joining: Option<&'a str>,
    pub(crate) leaving: &'a [String],
    /// A home that has lost commits, or is damaged.
    pub(crate) distrusted: Option<&'a str>,
}

impl Coordinator {
    /// Returns a tenant's entry once it has a home. With a schema, the tenant is created if need be.
    pub(crate) fn entry_with_home(
        &self,
        path: &TenantPath,
        schema: Option<&Schema>,
    ) -> Result<Option<TenantEntry>> {
        let mut claims = 0;
        let mut awaited_epoch = Epoch::default();
        let mut waiting_since = Moment::default();
        while claims < MOST_CLAIMS {
            let entry = self.directory.entry(path)?;
            match (&entry, schema) {
                (Some(entry), _) if entry.is_arriving => {
                    let message = "the store is on its way into the cluster; if that was cut off, run it again";
                    return Err(Error::new(ErrorKind::Moved, message));
                }
                (Some(entry), _) if entry.has_left => {
                    let message = format!("the store {:?} has left the cluster", path.to_string());
                    return Err(Error::new(ErrorKind::Moved, message));
                }
                (Some(it), _) if it.exists() && it.is_settled() => return Ok(entry),
                (None, None) => return Ok(None),
                (Some(it), None) if !it.exists() => return Ok(None),
                _ => {}
            }

            // Somebody has a claim. Leave it to them for a while.
            if let Some(entry) = entry.as_ref().filter(|entry| !entry.is_deleted) {
                if awaited_epoch != entry.epoch {
                    awaited_epoch = entry.epoch;
                    // Another machine's clock may be ahead.
                    waiting_since = Moment::now().min(entry.claimed_at);
                }
                if Moment::now() < waiting_since + self.options().patience(PATIENCE) * (1 << claims)
                {
                    std::thread::sleep(Duration::from_millis(2));
                    continue;
                }
            }

            // Nobody has, or they have taken too long.
            match (entry, schema) {
                (Some(entry), _) if entry.is_deleted => self.finish_removal(path, &entry)?,
                (Some(entry), _) if entry.exists() => {
                    self.take_over(path, entry.epoch, &PlacementChange::default())?
                }
                (entry, Some(schema)) => {
                    self.create_tenant(path, entry.map(|entry| entry.epoch), schema)?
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
    pub(crate) fn take_over(
        &self,
        path: &TenantPath,
        seen: Epoch,
        change: &PlacementChange<'_>,
    ) -> Result<()> {
        let Some(entry) = self.claim(path, seen)?.filter(TenantEntry::exists) else {
            return Ok(());
        };
        let joining = change.joining.filter(|node| entry.filling.as_deref() == Some(node));
        let nodes = Vec::from_iter(entry.live.iter().map(String::as_str).chain(joining));
        self.gather(path, &entry, change, &nodes, |node| {
            let filled_in = (joining == Some(node)).then_some(entry.settled_in);
            self.on_node(node, |db| {
                let replica = Replica::open(db, path)?;
                Ok((replica.fence(entry.epoch, filled_in)?, replica))
            })
        })
    }

    pub(crate) fn claim(&self, path: &TenantPath, seen: Epoch) -> Result<Option<TenantEntry>> {
        self.directory.change_in(path, seen, |_, entry| {
            entry.epoch = seen.next();
            entry.claimed_at = Moment::now();
            Ok(())
        })
    }

    /// Claims the first epoch of a tenant, unless its entry is no longer as `seen`. A store that
    /// comes from elsewhere starts with the one copy that it is `arriving_on`.
    pub(crate) fn claim_first(
        &self,
        path: &TenantPath,
        seen: Option<Epoch>,
        arriving_on: Option<&str>,
    ) -> Result<Option<TenantEntry>> {
        let mut live = Vec::new();
        self.choose_nodes(path, &mut live, &[]);
        let size = self.size_for(path, live.len());
        if let Some(node) = arriving_on {
            live = vec![node.to_owned()];
        }
        if live.is_empty() {
            return Err(no_room(path));
        }
        self.directory.change(path, |tx, entry| {
            if entry.as_ref().map(|entry| entry.epoch) != seen
                || entry.as_ref().is_some_and(TenantEntry::exists)
            {
                return Ok(None);
            }
            // A path that is used again goes on above the epochs that it has had.
            let last = Epoch(directory::integer(tx, directory::tenants("epoch").prefix())?);
            let epoch = seen.unwrap_or_default().max(last).next();
            let is_being_replaced = entry.as_ref().is_some_and(|old| old.is_being_replaced);
            let mut abandoned =
                entry.take().map_or_else(Vec::new, |old| [old.live, old.abandoned].concat());
            abandoned.retain(|node| !live.contains(node));
            *entry = Some(TenantEntry {
                epoch,
                claimed_at: Moment::now(),
                live: live.clone(),
                abandoned,
                is_arriving: arriving_on.is_some(),
                size,
                first_epoch: epoch,
                is_being_replaced,
                ..TenantEntry::default()
            });
            Ok(entry.clone())
        })
    }

    fn create_tenant(&self, path: &TenantPath, seen: Option<Epoch>, schema: &Schema) -> Result<()> {
        let new_store = NewStore::new(schema)?;
        // A schema that is refused must leave no trace.
        self.options()
            .step(None, || unstable::share_schema(schema, self.first_part(), self.first_part()))?;
        let Some(entry) = self.claim_first(path, seen, None)? else { return Ok(()) };
        let nodes = Vec::from_iter(entry.live.iter().map(String::as_str));
        self.gather(path, &entry, &PlacementChange::default(), &nodes, |node| {
            self.share_schema(node, schema)?;
            let replica =
                self.on_node(node, |db| Replica::create(db, path, entry.epoch, &new_store))?;
            Ok((Position::default(), replica))
        })
    }

    /// Gives a store that has been moved to its node a replica there.
    pub(crate) fn adopt(&self, path: &TenantPath, entry: &TenantEntry) -> Result<()> {
        self.gather(path, entry, &PlacementChange::default(), &[entry.home()], |node| {
            self.on_node(node, |db| {
                let replica = Replica::adopt(db, path, entry.epoch)?;
                Ok((replica.fence(entry.epoch, None)?, replica))
            })
        })
    }

    /// Gets a fenced replica from each of the nodes at once, and takes the steps after that.
    fn gather(
        &self,
        path: &TenantPath,
        entry: &TenantEntry,
        change: &PlacementChange<'_>,
        nodes: &[&str],
        fence: impl Fn(&str) -> Result<(Position, Replica)> + Sync,
    ) -> Result<()> {
        let fenced = parallel::each(self.options(), nodes, |&node| {
            fence(node).map(|(position, replica)| Member {
                node: node.to_owned(),
                replica,
                position,
            })
        });
        Takeover::run(self, path, entry, change, nodes.iter().copied().zip(fenced))
    }
}
