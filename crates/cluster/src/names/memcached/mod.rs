//! The taken names on memcached nodes, each of which holds them all.
//!
//! | Key | Value |
//! |---|---|
//! | `lodger:registry:digest` | the generation |
//! | `lodger:registry` | the node's *mark*: its generation, whether it has been filled, and its bookmark in the log |
//!
//! Every read asks for the mark too, so a node that has restarted is never believed. Whoever finds
//! no mark starts a new generation, which makes any names that are left count for nothing. The mark
//! moves only by compare-and-swap, so any number of processes can follow the log for one node.

mod wire;

use std::fmt::{self, Write};
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use lodger::Result;

use self::wire::Server;
use super::{Digest, Log, Tier};
use crate::unavailable;

/// A [`Tier`] on memcached nodes, which any number of processes share.
///
/// Start the nodes with `-M` and about 130 bytes for each name, so that they never evict one.
pub struct Memcached {
    nodes: Vec<Node>,
    prefix: OnceLock<String>,
    turn: AtomicUsize,
    starts_afresh: bool,
}

struct Node {
    server: Server,
    generation: AtomicU64,
    /// False from a failure until it has caught up.
    is_trusted: AtomicBool,
}

struct Mark {
    generation: u64,
    is_filled: bool,
    bookmark: String,
}

impl Memcached {
    /// Takes addresses such as `cache1:11211`. One node at least has to answer when the registry is opened.
    pub fn new(addresses: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let node = |address: String| Node {
            server: Server::new(address),
            generation: 0.into(),
            is_trusted: false.into(),
        };
        let nodes = addresses.into_iter().map(Into::into).map(node).collect();
        Self { nodes, prefix: OnceLock::new(), turn: 0.into(), starts_afresh: false }
    }

    /// Fills each node anew when the registry is opened, one after another, whatever they hold.
    #[must_use]
    pub fn afresh(self) -> Self {
        Self { starts_afresh: true, ..self }
    }

    fn key(&self, name: Digest) -> String {
        format!("{}:{name:032x}", self.prefix())
    }

    fn prefix(&self) -> &str {
        self.prefix.get().map_or("lodger", String::as_str)
    }

    fn ask(&self, node: &Node, names: &[Digest]) -> io::Result<Vec<bool>> {
        let keys = Vec::from_iter(
            names.iter().map(|&name| self.key(name)).chain([self.prefix().to_owned()]),
        );
        let mut values = node.server.get(&keys)?;
        let mark = values
            .pop()
            .flatten()
            .and_then(|(value, _)| Mark::parse(&value))
            .filter(|mark| mark.is_filled);
        let generation =
            mark.ok_or_else(|| io::Error::other("it has lost its names"))?.generation.to_string();
        Ok(values
            .iter()
            .map(|value| value.as_ref().is_some_and(|(value, _)| *value == generation))
            .collect())
    }

    fn commands(&self, changes: &[(Digest, bool)], generation: u64) -> String {
        let (value, mut commands) = (generation.to_string(), String::new());
        for &(name, is_taken) in changes {
            let key = self.key(name);
            let _ = match is_taken {
                true => write!(commands, "set {key} 0 0 {} noreply\r\n{value}\r\n", value.len()),
                false => write!(commands, "delete {key} noreply\r\n"),
            };
        }
        commands
    }

    /// The inner error is the node's.
    fn follow(&self, node: &Node, log: &Log, mut starts_afresh: bool) -> Result<io::Result<()>> {
        loop {
            let stored = match node.server.get(&[self.prefix().to_owned()]) {
                Ok(mut values) => values.pop().flatten(),
                Err(error) => return Ok(Err(error)),
            };
            let known = stored
                .as_ref()
                .and_then(|(value, _)| Mark::parse(value))
                .filter(|_| !std::mem::take(&mut starts_afresh));
            let batch = known.as_ref().map(|mark| log.read(&mark.bookmark)).transpose()?.flatten();
            let (commands, mark, is_done) = match known.zip(batch) {
                Some((mark, batch))
                    if mark.is_filled && batch.changes.is_empty() && !batch.more =>
                {
                    node.generation.store(mark.generation, Relaxed);
                    return Ok(Ok(()));
                }
                Some((Mark { generation, is_filled, .. }, batch)) => {
                    let mark = Mark {
                        generation,
                        is_filled: is_filled || !batch.more,
                        bookmark: batch.bookmark,
                    };
                    (self.commands(&batch.changes, generation), mark, !batch.more)
                }
                None => (
                    String::new(),
                    Mark {
                        generation: fastrand::Rng::new().u32(..).into(),
                        is_filled: false,
                        bookmark: String::new(),
                    },
                    false,
                ),
            };
            node.generation.store(mark.generation, Relaxed);
            match node.server.swap_after(
                &commands,
                self.prefix(),
                stored.map(|(_, unique)| unique),
                &mark.to_string(),
            ) {
                Ok(true) if is_done => return Ok(Ok(())),
                Ok(true) => {}
                // Another process was quicker, and our batch may have undone a later change of its.
                Ok(false) if !commands.is_empty() => {
                    if let Err(error) = self.redo(node, log, &mark)? {
                        return Ok(Err(error));
                    }
                }
                Ok(false) => {}
                Err(error) => return Ok(Err(error)),
            }
        }
    }

    /// Writes all changes after a mark again, and leaves the node's own mark alone.
    fn redo(&self, node: &Node, log: &Log, mark: &Mark) -> Result<io::Result<()>> {
        let mut bookmark = mark.bookmark.clone();
        while let Some(batch) = log.read(&bookmark)? {
            let sent = node.server.send(&self.commands(&batch.changes, mark.generation));
            if sent.is_err() || !batch.more {
                return Ok(sent);
            }
            bookmark = batch.bookmark;
        }
        Ok(Ok(()))
    }
}

impl Tier for Memcached {
    /// Nodes take turns. A name that one lacks is looked for on a second.
    fn contains(&self, names: &[Digest]) -> Result<Vec<bool>> {
        let (mut found, mut answers) = (vec![false; names.len()], 0);
        let turn = self.turn.fetch_add(1, Relaxed) % self.nodes.len().max(1);
        for node in self
            .nodes
            .iter()
            .cycle()
            .skip(turn)
            .take(self.nodes.len())
            .filter(|node| node.is_trusted.load(Relaxed))
        {
            let missing = Vec::from_iter(
                names.iter().zip(&found).filter(|(_, found)| !**found).map(|(name, _)| *name),
            );
            let Ok(answer) = self.ask(node, &missing).inspect_err(|error| node.distrust(error))
            else {
                continue;
            };
            found
                .iter_mut()
                .filter(|found| !**found)
                .zip(answer)
                .for_each(|(found, answer)| *found = answer);
            answers += 1;
            if answers == 2 || !found.contains(&false) {
                break;
            }
        }
        if answers > 0 {
            Ok(found)
        } else {
            Err(unavailable("no memcached node has all the names just now"))
        }
    }

    fn note(&self, name: Digest, is_taken: bool) {
        for node in self.nodes.iter().filter(|node| node.is_trusted.load(Relaxed)) {
            if let Err(error) =
                node.server.send(&self.commands(&[(name, is_taken)], node.generation.load(Relaxed)))
            {
                node.distrust(&error);
            }
        }
    }

    fn catch_up(&self, log: &Log) -> Result<()> {
        let is_first = self.prefix.set(format!("lodger:{:016x}", log.id())).is_ok();
        let mut outcome = Err(unavailable("the cache of names has no memcached node"));
        for node in &self.nodes {
            let followed = self.follow(node, log, is_first && self.starts_afresh)?;
            followed.as_ref().map_or_else(
                |error| node.distrust(error),
                |()| node.is_trusted.store(true, Relaxed),
            );
            let failed = |error| {
                unavailable(format!("can't use memcached at {}: {error}", node.server.address))
            };
            outcome = outcome.or(followed.map_err(failed));
        }
        outcome
    }
}

impl Node {
    fn distrust(&self, error: &io::Error) {
        if self.is_trusted.swap(false, Relaxed) {
            tracing::warn!(node = self.server.address, %error, "a memcached node has failed");
        }
    }
}

impl Mark {
    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.splitn(3, ' ');
        let (generation, is_filled) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        Some(Self { generation, is_filled, bookmark: parts.next()?.to_owned() })
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.generation, self.is_filled, self.bookmark)
    }
}

impl fmt::Debug for Memcached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.nodes.iter().map(|node| &node.server.address)).finish()
    }
}
