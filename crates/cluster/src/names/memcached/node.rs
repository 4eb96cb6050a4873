//! One memcached node.
//!
//! | Key | Value |
//! |---|---|
//! | `lodger:digest` | the generation |
//! | `lodger:registry` | the *mark*: the generation, whether the node has been filled, and its bookmark in the log |
//! | `lodger:registry:lease` | nothing; some process is writing a batch of the log |
//!
//! Every read asks for the mark too, so a node that has restarted is never believed. Whoever finds
//! no mark starts a new generation, which makes any names that are left count for nothing.
//!
//! The lease keeps batches in order. A process that outlasts its lease may have undone later changes,
//! so if it finds that the mark has moved, it removes that.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use lodger::{Error, Result};
use parking_lot::Mutex;

use super::wire::{Item, Server};
use crate::names::{Digest, Log};
use crate::unavailable;

const LEASE_SECONDS: u32 = 5;

/// A node whose mark stays put for this long has a lease that doesn't end, or drops what it is told.
const LONGEST_STALL: Duration = Duration::from_secs(2 * LEASE_SECONDS as u64);

const REST: Duration = Duration::from_secs(10);

pub(super) struct Node {
    server: Server,
    generation: AtomicU32,
    /// False from a failure until it has caught up.
    is_trusted: AtomicBool,
    /// `None` once it has caught up again.
    last_failure: Mutex<Option<Failure>>,
    /// The mark that the last steps have all found without catching up, and since when.
    stall: Mutex<Option<(Option<Item>, Instant)>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    CaughtUp,
    Advanced,
    /// Another process has the lease.
    Busy,
}

#[derive(Clone, Copy)]
struct Failure {
    time: Instant,
    was_slow: bool,
}

struct Mark {
    generation: u32,
    is_filled: bool,
    bookmark: String,
}

impl Node {
    pub(super) fn new(address: String) -> Self {
        let (generation, is_trusted, last_failure, stall) = Default::default();
        Self { server: Server::new(address), generation, is_trusted, last_failure, stall }
    }

    pub(super) fn address(&self) -> &str {
        &self.server.address
    }

    pub(super) fn is_trusted(&self) -> bool {
        self.is_trusted.load(Relaxed)
    }

    /// Whether it has just timed out, so that asking it again would hold up the other nodes.
    pub(super) fn is_resting(&self) -> bool {
        let is_recent = |failure: Failure| failure.was_slow && failure.time.elapsed() < REST;
        self.last_failure.lock().is_some_and(is_recent)
    }

    /// Returns whether each name is taken, if the node can be believed.
    pub(super) fn ask(&self, mark: &str, names: impl Iterator<Item = Digest>) -> Option<Vec<bool>> {
        self.if_trusted(|| {
            let mut items =
                self.server.get(&Vec::from_iter(names.map(key).chain([mark.to_owned()])))?;
            let mark = Mark::parse(items.pop().flatten().as_ref()).filter(|mark| mark.is_filled);
            let generation = mark.ok_or_else(lost)?.generation.to_string();
            Ok(items
                .iter()
                .map(|item| item.as_ref().is_some_and(|it| it.value == generation))
                .collect())
        })
    }

    /// Under an old generation it would erase the name, so it looks afterwards.
    pub(super) fn note(&self, mark: &str, name: Digest, is_taken: bool) {
        self.if_trusted(|| {
            loop {
                let used = self.generation.load(Relaxed);
                let now = self.server.change([(key(name), is_taken)], &used.to_string(), mark)?;
                let now = Mark::parse(now.as_ref()).ok_or_else(lost)?.generation;
                if now == used {
                    return Ok(());
                }
                self.generation.store(now, Relaxed);
            }
        });
    }

    /// Makes whoever comes next fill the node anew.
    pub(super) fn forget(&self, mark: &str) -> io::Result<()> {
        self.server.delete(mark)
    }

    /// Writes one batch of the log. The inner error is the node's.
    pub(super) fn step(&self, mark: &str, log: &Log) -> Result<io::Result<Step>> {
        let stored = match self.server.get(&[mark.to_owned()]) {
            Ok(mut items) => items.pop().flatten(),
            Err(error) => return Ok(Err(error)),
        };
        let known = Mark::parse(stored.as_ref());
        let batch = known.as_ref().map(|known| log.read(&known.bookmark)).transpose()?.flatten();
        let (changes, next, step) = match known.zip(batch) {
            Some((known, batch)) if known.is_filled && batch.changes.is_empty() && !batch.more => {
                return Ok(Ok(self.reached(Step::CaughtUp, &known)));
            }
            Some((known, batch)) => {
                let next = Mark {
                    is_filled: known.is_filled || !batch.more,
                    bookmark: batch.bookmark,
                    ..known
                };
                (batch.changes, next, if batch.more { Step::Advanced } else { Step::CaughtUp })
            }
            None => {
                let first = Mark {
                    generation: fastrand::Rng::new().u32(..),
                    is_filled: false,
                    bookmark: String::new(),
                };
                (Vec::new(), first, Step::Advanced)
            }
        };
        let written = self.write(mark, stored.clone(), &changes, &next);
        if let Err(error) = self.check_progress(stored)
            && !matches!((&written, step), (Ok(true), Step::CaughtUp))
        {
            return Ok(Err(error));
        }
        Ok(written
            .map(|is_written| if is_written { self.reached(step, &next) } else { Step::Busy }))
    }

    /// Stops believing the node, and describes why.
    pub(super) fn failure(&self, error: &io::Error) -> Error {
        self.is_trusted.store(false, Relaxed);
        let was_slow = error.kind() == io::ErrorKind::TimedOut;
        if self.last_failure.lock().replace(Failure { time: Instant::now(), was_slow }).is_none() {
            tracing::warn!(node = self.address(), %error, "a memcached node has failed");
        }
        unavailable(format!("can't use memcached at {}: {error}", self.address()))
    }

    /// Returns false if another process has the lease, or has moved the mark since it was `seen`.
    fn write(
        &self,
        mark: &str,
        seen: Option<Item>,
        changes: &[(Digest, bool)],
        next: &Mark,
    ) -> io::Result<bool> {
        let server = &self.server;
        let lease = format!("{mark}:lease");
        if !server.swap(&lease, None, "", LEASE_SECONDS)? {
            return Ok(false);
        }
        let write = || {
            if server.get(&[mark.to_owned()])?.pop().flatten() != seen {
                return Ok(false);
            }
            let Mark { generation, is_filled, bookmark } = next;
            let changes = changes.iter().map(|&(name, is_taken)| (key(name), is_taken));
            server.change(changes, &generation.to_string(), mark)?;
            let has_moved = server.swap(
                mark,
                seen.as_ref(),
                &format!("{generation} {is_filled} {bookmark}"),
                0,
            )?;
            if has_moved { Ok(true) } else { self.forget(mark).map(|()| false) }
        };
        let written = write();
        server.delete(&lease).and(written)
    }

    /// Fails once every step has started from the same mark for too long.
    fn check_progress(&self, seen: Option<Item>) -> io::Result<()> {
        let mut stall = self.stall.lock();
        stall.take_if(|(mark, _)| *mark != seen);
        let (_, since) = stall.get_or_insert((seen, Instant::now()));
        if since.elapsed() < LONGEST_STALL {
            Ok(())
        } else {
            Err(io::Error::other("filling it makes no progress"))
        }
    }

    fn reached(&self, step: Step, mark: &Mark) -> Step {
        self.generation.store(mark.generation, Relaxed);
        if step == Step::CaughtUp {
            *self.stall.lock() = None;
            *self.last_failure.lock() = None;
            self.is_trusted.store(true, Relaxed);
        }
        step
    }

    fn if_trusted<T>(&self, work: impl FnOnce() -> io::Result<T>) -> Option<T> {
        self.is_trusted().then(work)?.map_err(|error| self.failure(&error)).ok()
    }
}

impl Mark {
    fn parse(item: Option<&Item>) -> Option<Self> {
        let mut parts = item?.value.splitn(3, ' ');
        let generation = parts.next()?.parse().ok()?;
        let is_filled = parts.next()?.parse().ok()?;
        Some(Self { generation, is_filled, bookmark: parts.next()?.to_owned() })
    }
}

/// A digest is seeded by its registry, so the key needn't name that.
fn key(name: Digest) -> String {
    format!("lodger:{name:032x}")
}

fn lost() -> io::Error {
    io::Error::other("it has lost its names")
}
