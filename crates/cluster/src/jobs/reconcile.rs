//! Bringing one tenant's copies to where they should be. New ones are made before old ones leave.

use std::time::Instant;

use lodger::replica::{Mishap, Seat};
use lodger::{Error, Result, TenantPath};

use super::Work;
use super::lease::Lease;
use crate::coordinator::{Core, Wish, no_room};
use crate::directory::Entry;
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

pub(super) fn is_needed(core: &Core, path: &TenantPath, entry: &Entry, goal: &Goal) -> bool {
    let is_reachable =
        |node: &String| core.nodes.all().get(node).is_some_and(|it| it.status.takes_writes());
    let is_untidy = !entry.failed.is_empty()
        || entry.filling.is_some()
        || entry.abandoned.iter().any(is_reachable);
    entry.is_deleted
        || (entry.exists()
            && (is_untidy
                || !entry.is_settled()
                || !fits(entry, &plan(core, path, entry, goal, &[]))))
}

/// The inner error is the job's own, and the outer one stops all work.
pub(super) fn run(core: &Core, lease: &mut Lease<'_>, work: &mut Work<'_>) -> Result<Result<()>> {
    match reconcile(core, lease, work) {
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

fn reconcile(core: &Core, lease: &mut Lease<'_>, work: &mut Work<'_>) -> Result<(), Stop> {
    let (path, goal) = (lease.path, lease.goal());
    let (mut shunned, mut cause) = (Vec::new(), None);
    for _ in 0..MOST_STEPS {
        match core.directory.entry(path)? {
            Some(entry) if entry.is_deleted => return Ok(core.finish_removal(path, &entry)?),
            Some(entry) if entry.exists() => {}
            _ => return Ok(()),
        }
        let Some(entry) = core.settled(path, None)? else { continue };
        let wanted = plan(core, path, &entry, &goal, &shunned);
        if let Some(node) = wanted.iter().find(|node| !entry.live.contains(node)) {
            // A node that stays away would otherwise cost the tenant a new epoch at each try.
            if let Err(error) = core.probe(node) {
                shunned.push(node.clone());
                cause = Some(error);
                continue;
            }
            match copy(core, lease, work, &entry, node)? {
                Ok(()) => {}
                // Another node may do, and another copy may be the better home.
                Err(Mishap::Follower(error))
                    if core.directory.entry(path)?.is_some_and(|now| now.epoch == entry.epoch) =>
                {
                    (_, cause) = (shunned.push(node.clone()), Some(error));
                    core.settle(path, entry.epoch, &Wish::default())?;
                }
                Err(_) => core.settle(path, entry.epoch, &Wish::default())?,
            }
            continue;
        }
        let misses_its_goal = matches!(&goal, Goal::Move(node) if wanted.first() != Some(node));
        let is_leaving = |node: &&String| !wanted.contains(node) && !core.is_down(node);
        let size = entry.size.saturating_sub(entry.live.iter().filter(is_leaving).count() as u32);
        if wanted.len() < core.minimum(size.min(core.settings.copies))
            || misses_its_goal
            || wanted.len() < plan(core, path, &entry, &goal, &[]).len()
        {
            return Err(cause.unwrap_or_else(|| no_room(path)).into());
        }
        // Only a new epoch lifts the pin that a fill has left on the log.
        if !fits(&entry, &wanted) || entry.filling.is_some() || entry.size > core.settings.copies {
            let leaving = Vec::from_iter(
                entry
                    .live
                    .iter()
                    .chain(&entry.filling)
                    .filter(|node| !wanted.contains(node))
                    .cloned(),
            );
            core.settle(
                path,
                entry.epoch,
                &Wish { home: Some(&wanted[0]), leaving: &leaving, ..Wish::default() },
            )?;
        } else if tidy(core, path, &entry)? {
            return Ok(());
        }
    }
    Err(cause.unwrap_or_else(|| unavailable("the tenant's copies keep failing or moving")).into())
}

/// Returns the nodes that should have the tenant, its home first.
fn plan(
    core: &Core,
    path: &TenantPath,
    entry: &Entry,
    goal: &Goal,
    shunned: &[String],
) -> Vec<String> {
    let table = core.nodes.all();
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
    wanted.truncate(core.settings.copies as usize);
    core.choose_nodes(path, &mut wanted, shunned);
    if let Some(place) =
        wanted.iter().position(|node| status(node).takes_writes() || node == entry.home())
    {
        wanted.swap(0, place);
    }
    wanted
}

fn fits(entry: &Entry, wanted: &[String]) -> bool {
    wanted.first() == entry.live.first()
        && wanted.len() == entry.live.len()
        && wanted.iter().all(|node| entry.live.contains(node))
}

/// Fills a seat on `node`, from where an earlier try in this epoch has got to, and makes it live.
fn copy(
    core: &Core,
    lease: &mut Lease<'_>,
    work: &mut Work<'_>,
    entry: &Entry,
    node: &str,
) -> Result<Result<(), Mishap>, Stop> {
    let (path, epoch, home) = (lease.path, entry.epoch, entry.home());
    let begin = |_: &mut _, entry: &mut Entry| {
        entry.filling.clone().inspect(|other| entry.abandon(other));
        entry.forget(node);
        entry.filling = Some(node.to_owned());
        Ok(())
    };
    if core.directory.change_in(path, epoch, begin)?.is_none() {
        return Ok(Ok(()));
    }
    let seats = || {
        let pin = |db: &_| Seat::find(db, path).and_then(|seat| Ok((seat.pin(epoch)?, seat)));
        let (start, source) = core.on_node(home, pin).map_err(Mishap::Source)?;
        let resume = |db: &_| match Seat::find(db, path) {
            Ok(seat) if seat.is_filling(epoch)? => Ok(seat),
            _ => Seat::begin_filling(db, path, epoch, start),
        };
        Ok((source, core.on_node(node, resume).map_err(Mishap::Follower)?))
    };
    let (source, seat) = match seats() {
        Ok(seats) => seats,
        Err(mishap) => return Ok(Err(mishap)),
    };
    loop {
        let began = Instant::now();
        let (bytes, is_done) = match core.between(node, home, || seat.fill(&source, epoch)) {
            Ok(step) => step,
            Err(mishap) => return Ok(Err(mishap)),
        };
        if is_done {
            let pause = work.count(bytes, began);
            core.settle(path, epoch, &Wish { joining: Some(node), ..Wish::default() })?;
            work.done.copies += 1;
            return Ok(Ok(lease.pause(pause)?));
        }
        lease.pause(work.count(bytes, began))?;
        work.report().map_err(Stop::Told)?;
    }
}

/// Removes the seats that are no longer wanted, as far as their nodes can be reached. Returns
/// whether the tenant was still in the same epoch.
fn tidy(core: &Core, path: &TenantPath, seen: &Entry) -> Result<bool> {
    let abandon = |_: &mut _, entry: &mut Entry| {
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
    let Some(entry) = core.directory.change_in(path, seen.epoch, abandon)? else {
        return Ok(false);
    };
    let remove = |node: &&String| {
        core.check_writable(node)
            .and_then(|()| core.on_node(node, |db| Seat::remove(db, path, entry.epoch)))
            .is_ok()
    };
    let removed = Vec::from_iter(entry.abandoned.iter().filter(remove));
    let forget = |_: &mut _, entry: &mut Entry| {
        entry.abandoned.retain(|node| !removed.contains(&node));
        Ok(())
    };
    Ok(removed.is_empty() || core.directory.change_in(path, entry.epoch, forget)?.is_some())
}
