//! The taken names on memcached nodes, each of which holds them all. A [`node`] says how one is kept.

mod node;
mod wire;

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use lodger::Result;

use self::node::{Node, Step};
use super::{Digest, Log, Tier};
use crate::unavailable;

/// How long to leave a node to the process that is writing the log to it.
const PAUSE: Duration = Duration::from_millis(5);

/// A [`Tier`] on memcached nodes, which any number of processes share.
///
/// Start the nodes with `-M` and about 130 bytes for each name, so that they never evict one. A node
/// that may evict, or that was started with `-C`, isn't used.
pub struct Memcached {
    nodes: Vec<Node>,
    /// The key of the registry's mark on each node.
    mark: OnceLock<String>,
    turn: AtomicUsize,
    starts_afresh: bool,
}

impl Memcached {
    /// Takes addresses such as `cache1:11211`. One node at least has to answer when the registry is opened.
    pub fn new(addresses: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let nodes = addresses.into_iter().map(|address| Node::new(address.into())).collect();
        Self { nodes, mark: OnceLock::new(), turn: 0.into(), starts_afresh: false }
    }

    /// Fills each node anew when the registry is opened, one after another, whatever they hold. Then all
    /// have to answer.
    #[must_use]
    pub fn afresh(self) -> Self {
        Self { starts_afresh: true, ..self }
    }

    fn mark(&self) -> &str {
        self.mark.get().map_or("lodger", String::as_str)
    }

    /// Takes the nodes in turns, so that those that are full stay current while another is filled.
    /// It fails if all do.
    fn follow(&self, nodes: &[Node], log: &Log) -> Result<()> {
        let mut failure = unavailable("the cache of names has no memcached node");
        let can_spare_one = nodes.iter().any(Node::is_trusted);
        let awake = nodes.iter().filter(|node| !(can_spare_one && node.is_resting()));
        let mut working = Vec::from_iter(awake.map(|node| (node, false)));
        while working.iter().any(|(_, has_caught_up)| !has_caught_up) {
            let mut is_idle = true;
            for (node, has_caught_up) in std::mem::take(&mut working) {
                match node.step(self.mark(), log)? {
                    Ok(step) => {
                        is_idle &= step == Step::Busy;
                        working.push((node, has_caught_up || step == Step::CaughtUp));
                    }
                    Err(error) => failure = node.failure(&error),
                }
            }
            if is_idle {
                std::thread::sleep(PAUSE);
            }
        }
        if working.is_empty() { Err(failure) } else { Ok(()) }
    }
}

impl Tier for Memcached {
    /// Nodes take turns. A name that one lacks is looked for on a second.
    fn contains(&self, names: &[Digest]) -> Result<Vec<bool>> {
        let mut found = vec![false; names.len()];
        let mut answers = 0;
        let (before, from) =
            self.nodes.split_at(self.turn.fetch_add(1, Relaxed) % self.nodes.len().max(1));
        for node in from.iter().chain(before) {
            let missing = names.iter().zip(&found).filter(|(_, found)| !**found);
            let Some(answer) = node.ask(self.mark(), missing.map(|(name, _)| *name)) else {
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
        self.nodes.iter().for_each(|node| node.note(self.mark(), name, is_taken));
    }

    fn catch_up(&self, log: &Log) -> Result<()> {
        if self.mark.set(format!("lodger:{:016x}", log.id())).is_ok() && self.starts_afresh {
            for node in &self.nodes {
                node.forget(self.mark()).map_err(|error| node.failure(&error))?;
                self.follow(std::slice::from_ref(node), log)?;
            }
        }
        self.follow(&self.nodes, log)
    }
}

impl fmt::Debug for Memcached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.nodes.iter().map(Node::address)).finish()
    }
}
