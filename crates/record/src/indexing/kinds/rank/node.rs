//! The runs inside one run of the next level.
//!
//! A node is stored as its level, then for each run: its slot (1 byte), its node's id (8 bytes,
//! above level 1), the length of its start (2 bytes) and the start. Numbers are big-endian.

use std::ops::Range;

use super::list::LIST;
use crate::error::{OrCorrupt, Result};

pub(super) const ROOT: u64 = 0;

pub(super) struct Node {
    /// The runs of level 1 are runs of items.
    pub(super) level: u8,
    /// In order, and never none.
    pub(super) runs: Vec<Run>,
    starts: Vec<u8>,
}

pub(super) struct Run {
    /// Which of the node's counters is this run's. It stays the same while runs come and go beside
    /// it, so that other writers' additions still land in the right place.
    pub(super) slot: u16,
    /// The node that divides this run, above level 1.
    pub(super) node: u64,
    start: Range<usize>,
}

impl Node {
    pub(super) fn with_one_run(level: u8, node: u64) -> Self {
        Self { level, runs: vec![Run { slot: 0, node, start: 0..0 }], starts: Vec::new() }
    }

    /// Whether this is the root that a list has when it stores none.
    pub(super) fn is_implied(&self) -> bool {
        self.level == 1 && matches!(self.runs[..], [Run { slot: 0, .. }])
    }

    /// Returns the lowest item that a run could hold. The first run starts where its parent does.
    pub(super) fn start(&self, run: usize) -> Option<&[u8]> {
        self.runs.get(run).filter(|_| run > 0).map(|run| &self.starts[run.start.clone()])
    }

    pub(super) fn set_start(&mut self, run: usize, start: &[u8]) {
        self.runs[run].start = self.starts.len()..self.starts.len() + start.len();
        self.starts.extend_from_slice(start);
    }

    pub(super) fn run_holding(&self, item: &[u8]) -> usize {
        self.runs[1..].partition_point(|run| &self.starts[run.start.clone()] <= item)
    }

    /// Divides a run at `boundary`, gives the upper or lower part a new slot, and returns that slot.
    pub(super) fn divide(
        &mut self,
        run: usize,
        boundary: &[u8],
        upper_is_new: bool,
        node: u64,
    ) -> u16 {
        let slot = (0..u16::MAX)
            .find(|&slot| self.runs.iter().all(|run| run.slot != slot))
            .unwrap_or(u16::MAX);
        let mut start = self.starts.len()..self.starts.len() + boundary.len();
        self.starts.extend_from_slice(boundary);
        if !upper_is_new {
            std::mem::swap(&mut start, &mut self.runs[run].start);
        }
        self.runs.insert(run + usize::from(upper_is_new), Run { slot, node, start });
        slot
    }

    /// Moves some runs, with their slots, to a new node.
    pub(super) fn take(&mut self, runs: Range<usize>) -> Self {
        Self {
            level: self.level,
            runs: self.runs.drain(runs).collect(),
            starts: self.starts.clone(),
        }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![self.level];
        for (place, run) in self.runs.iter().enumerate() {
            bytes.push(run.slot as u8);
            if self.level > 1 {
                bytes.extend(run.node.to_be_bytes());
            }
            let start = self.start(place).unwrap_or_default();
            bytes.extend((start.len() as u16).to_be_bytes());
            bytes.extend_from_slice(start);
        }
        bytes
    }

    pub(super) fn decode(stored: &[u8]) -> Result<Self> {
        fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
            input.split_off(..N)?.try_into().ok()
        }
        let read = || {
            let mut rest = stored;
            let [level] = take(&mut rest)?;
            let mut runs = Vec::with_capacity(super::reshape::MOST_RUNS + 1);
            while let Some([slot]) = take(&mut rest) {
                let node = if level > 1 { u64::from_be_bytes(take(&mut rest)?) } else { 0 };
                let len = u16::from_be_bytes(take(&mut rest)?).into();
                let at = stored.len() - rest.len();
                rest.split_off(..len)?;
                runs.push(Run { slot: slot.into(), node, start: at..at + len });
            }
            (level > 0 && !runs.is_empty()).then(|| Self { level, runs, starts: stored.to_vec() })
        };
        read().or_corrupt(LIST)
    }
}
