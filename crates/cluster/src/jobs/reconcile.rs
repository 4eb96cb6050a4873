//! Bringing one tenant's copies to where they should be. New ones are made before old ones leave.

use std::time::Instant;

use lodger::unstable::{Filled, FollowError, Replica};
use lodger::{Error, Result, TenantPath};

use super::Work;
use super::lease::Lease;
use crate::coordinator::{Coordinator, PlacementChange, no_room};
use crate::entry::TenantEntry;
use crate::queue::Goal;
use crate::{NodeStatus, unavailable};

/// Enough to replace every copy twice.
const MOST_STEPS: usize = 80;

/// Why a job has stopped.
enum Stop {
    /// It can't be done now.
    Failed(Error),
    /// The caller's observer has said so.
    Told(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) fn is_needed(
    coordinator: &Coordinator,
    path: &TenantPath,
    entry: &TenantEntry,
    goal: &Goal,
) -> bool {
    let is_reachable = |node: &String| {
        coordinator.nodes.all().get(node).is_some_and(|it| it.status.takes_writes())
    };
    let is_untidy = !entry.failed.is_empty()
        || entry.filling.is_some()
        || entry.abandoned.iter().any(is_reachable);
    entry.is_deleted
        || (entry.exists()
            && (is_untidy
                || !entry.is_settled()
                || !fits(entry, &plan(coordinator, path, entry, goal, &[]))))
}

/// The inner error is the job's own, and the outer one stops all work.
pub(super) fn run(
    coordinator: &Coordinator,
    lease: &mut Lease<'_>,
    work: &mut Work<'_>,
) -> Result<Result<()>> {
    match reconcile(coordinator, lease, work) {
        Ok(()) => Ok(Ok(())),
        Err(Stop::Told(error)) => Err(error),
        Err(Stop::Failed(error)) => {
            let message = format!(
                "the job for {:?} has failed, and stays in the queue: {error}",
                lease.path.to_string()
            );
            Ok(Err(Error::new(error.kind(), message)))
        }
    }
}

fn reconcile(
    coordinator: &Coordinator,
    lease: &mut Lease<'_>,
    work: &mut Work<'_>,
) -> Result<(), Stop> {
    let path = lease.path;
    let goal = lease.goal();
    let mut shunned = Vec::new();
    let mut cause = None;
    for _ in 0..MOST_STEPS {
        match coordinator.directory.entry(path)? {
            Some(entry) if entry.is_deleted => return Ok(coordinator.finish_removal(path, &entry)?),
            Some(entry) if entry.exists() => {}
            _ => return Ok(()),
        }
        let Some(entry) = coordinator.entry_with_home(path, None)? else { continue };
        let wanted = plan(coordinator, path, &entry, &goal, &shunned);

        // Make the copies that are missing, one in each step.

        if let Some(node) = wanted.iter().find(|node| !entry.live.contains(node)) {
            // A node that stays away would otherwise cost the tenant a new epoch at each try.
            if let Err(error) = coordinator.probe(node) {
                shunned.push(node.clone());
                cause = Some(error);
                continue;
            }
            match copy(coordinator, lease, work, &entry, node)? {
                Ok(()) => {}
                // Another node may do, and another copy may be the better home.
                Err(FollowError::Follower(error))
                    if coordinator
                        .directory
                        .entry(path)?
                        .is_some_and(|now| now.epoch == entry.epoch) =>
                {
                    shunned.push(node.clone());
                    cause = Some(error);
                    coordinator.take_over(path, entry.epoch, &PlacementChange::default())?;
                }
                Err(_) => coordinator.take_over(path, entry.epoch, &PlacementChange::default())?,
            }
            continue;
        }

        // Let no copy go unless enough have taken its place.
        let misses_its_goal = matches!(&goal, Goal::Move(node) if wanted.first() != Some(node));
        let is_leaving = |node: &&String| !wanted.contains(node) && !coordinator.is_down(node);
        let size = entry.size.saturating_sub(entry.live.iter().filter(is_leaving).count() as u32);
        if wanted.len() < coordinator.minimum(size.min(coordinator.settings.copies))
            || misses_its_goal
            || wanted.len() < plan(coordinator, path, &entry, &goal, &[]).len()
        {
            return Err(cause.unwrap_or_else(|| no_room(path)).into());
        }
        // Only a new epoch lifts the pin that a fill has left on the log.
        if !fits(&entry, &wanted)
            || entry.filling.is_some()
            || entry.size > coordinator.settings.copies
        {
            let leaving = Vec::from_iter(
                entry
                    .live
                    .iter()
                    .chain(&entry.filling)
                    .filter(|node| !wanted.contains(node))
                    .cloned(),
            );
            coordinator.take_over(
                path,
                entry.epoch,
                &PlacementChange {
                    home: Some(&wanted[0]),
                    leaving: &leaving,
                    ..PlacementChange::default()
                },
            )?;
        } else if tidy(coordinator, path, &entry)? {
            return Ok(());
        }
    }
    Err(cause.unwrap_or_else(|| unavailable("the tenant's copies keep failing or moving")).into())
}

/// Returns the nodes that should have the tenant, its home first.
fn plan(
    coordinator: &Coordinator,
    path: &TenantPath,
    entry: &TenantEntry,
    goal: &Goal,
    shunned: &[String],
) -> Vec<String> {
    let table = coordinator.nodes.all();
    let status = |node: &String| table.get(node).map_or(NodeStatus::Down, |node| node.status);
    let mut wanted =
        Vec::from_iter(entry.live.iter().filter(|node| status(node).keeps_copies()).cloned());
    match goal {
        Goal::Rebalance if !entry.is_pinned => {
            wanted.retain(|node| status(node) != NodeStatus::Active)
        }
        Goal::Move(node) if status(node).keeps_copies() && !shunned.contains(node) => {
            // The old home is the first to make room.
            let home = usize::from(wanted.first().is_some_and(|first| first == entry.home()));
            wanted.rotate_left(home);
            wanted.retain(|other| other != node);
            wanted.insert(0, node.clone());
        }
        _ => {}
    }
    wanted.truncate(coordinator.settings.copies as usize);
    coordinator.choose_nodes(path, &mut wanted, shunned);
    if let Some(place) =
        wanted.iter().position(|node| status(node).takes_writes() || node == entry.home())
    {
        wanted.swap(0, place);
    }
    wanted
}

fn fits(entry: &TenantEntry, wanted: &[String]) -> bool {
    wanted.first() == entry.live.first()
        && wanted.len() == entry.live.len()
        && wanted.iter().all(|node| entry.live.contains(node))
}

/// Fills a replica on `node`, from where an earlier try in this epoch has got to, and makes it live.
fn copy(
    coordinator: &Coordinator,
    lease: &mut Lease<'_>,
    work: &mut Work<'_>,
    entry: &TenantEntry,
    node: &str,
) -> Result<Result<(), FollowError>, Stop> {
    let path = lease.path;
    let epoch = entry.epoch;
    let home = entry.home();
    let begin = |_: &mut _, entry: &mut TenantEntry| {
        entry.filling.clone().inspect(|other| entry.abandon(other));
        entry.forget(node);
        entry.filling = Some(node.to_owned());
        Ok(())
    };
    if coordinator.directory.change_in(path, epoch, begin)?.is_none() {
        return Ok(Ok(()));
    }
    let replicas = || {
        let pin =
            |db: &_| Replica::open(db, path).and_then(|replica| Ok((replica.pin(epoch)?, replica)));
        let (start, source) = coordinator.on_node(home, pin).map_err(FollowError::Source)?;
        let resume = |db: &_| match Replica::open(db, path) {
            Ok(replica) if replica.is_filling(epoch)? => Ok(replica),
            _ => Replica::begin_filling(db, path, epoch, start),
        };
        Ok((source, coordinator.on_node(node, resume).map_err(FollowError::Follower)?))
    };
    let (source, replica) = match replicas() {
        Ok(replicas) => replicas,
        Err(error) => return Ok(Err(error)),
    };
    loop {
        let began = Instant::now();
        let Filled { bytes, is_done } =
            match coordinator.between(node, home, || replica.fill(&source, epoch)) {
                Ok(step) => step,
                Err(error) => return Ok(Err(error)),
            };
        if is_done {
            let pause = work.count(bytes, began);
            coordinator.take_over(
                path,
                epoch,
                &PlacementChange { joining: Some(node), ..PlacementChange::default() },
            )?;
            work.done.copies += 1;
            return Ok(Ok(lease.pause(pause)?));
        }
        lease.pause(work.count(bytes, began))?;
        work.report().map_err(Stop::Told)?;
    }
}

/// Removes the replicas that are no longer wanted, as far as their nodes can be reached. Returns
/// whether the tenant was still in the same epoch.
fn tidy(coordinator: &Coordinator, path: &TenantPath, seen: &TenantEntry) -> Result<bool> {
    let abandon = |_: &mut _, entry: &mut TenantEntry| {
        for node in seen
            .failed
            .iter()
            .filter(|node| entry.failed.contains(node))
            .cloned()
            .collect::<Vec<_>>()
        {
            entry.abandon(&node);
        }
        Ok(())
    };
    let Some(entry) = coordinator.directory.change_in(path, seen.epoch, abandon)? else {
        return Ok(false);
    };
    let remove = |node: &&String| {
        coordinator
            .check_writable(node)
            .and_then(|()| coordinator.on_node(node, |db| Replica::remove(db, path, entry.epoch)))
            .is_ok()
    };
    let removed = Vec::from_iter(entry.abandoned.iter().filter(remove));
    let forget = |_: &mut _, entry: &mut TenantEntry| {
        entry.abandoned.retain(|node| !removed.contains(&node));
        Ok(())
    };
    Ok(removed.is_empty() || coordinator.directory.change_in(path, entry.epoch, forget)?.is_some())
}
