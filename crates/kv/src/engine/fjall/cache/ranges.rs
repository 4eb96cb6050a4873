//! Ranges of keys with all their rows, so that a scan meets no tombstone and no past version.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock, RwLockWriteGuard};

use crate::engine::fjall::history::History;
use crate::engine::{Batch, Row};
use crate::{Bytes, KeyRange};

/// Longer scans are of whole stores, and would only push out what is read again.
const LONGEST_SCAN: usize = 256;
const HEAVIEST_SCAN: usize = 256 << 10;

/// A run is packed anew after this many writes, and halved if it is longer. Neighbours are joined
/// up to as many rows.
const LONGEST_RUN: usize = if cfg!(test) { 4 } else { 128 };

/// A snapshot with more commits after it adds nothing, since each would have to be checked.
const MOST_COMMITS_BEHIND: usize = 256;

/// Keys and values up to this size lie together, in one buffer for each run.
const PACKED_BYTES: usize = 128;

const ROW_OVERHEAD: usize = 64;
const RUN_OVERHEAD: usize = 256;

pub(in crate::engine::fjall) struct Ranges {
    state: RwLock<State>,
    capacity: usize,
    history: Arc<Mutex<History>>,
}

#[derive(Default)]
struct State {
    /// By their start. They don't overlap.
    runs: BTreeMap<Bytes, Run>,
    weight: usize,
    /// Where the search for a run to evict goes on.
    hand: Bytes,
}

struct Run {
    end: Bytes,
    rows: Vec<Row>,
    /// Of the rows that it has had since they were packed, since the buffer outlives them.
    weight: usize,
    writes: usize,
    since: u64,
    /// Whether it has been read since the hand passed it, or since it was cut.
    is_used: AtomicBool,
}

impl Ranges {
    pub(super) fn new(capacity: u64, history: Arc<Mutex<History>>) -> Self {
        Self { state: RwLock::default(), capacity: capacity as usize, history }
    }

    /// Returns the first rows of `rest` that are known at `version`, and cuts their part off `rest`.
    pub(in crate::engine::fjall) fn scan(
        &self,
        rest: &mut KeyRange,
        reverse: bool,
        limit: usize,
        version: u64,
    ) -> Vec<Row> {
        let mut rows = Vec::new();
        let state = self.state.read();
        while rows.len() < limit && rows.len() <= LONGEST_SCAN && !rest.is_empty() {
            let run = if reverse { state.below(&rest.end) } else { state.around(&rest.start) };
            let Some((start, run)) = run.filter(|(_, run)| run.since <= version) else { break };
            if !run.is_used.load(Relaxed) {
                run.is_used.store(true, Relaxed);
            }
            let room = limit - rows.len();
            if reverse {
                let below = &run.rows[..run.place(&rest.end)];
                let inside = below.iter().rev().take_while(|(key, _)| *key >= rest.start);
                rows.extend(inside.take(room).cloned());
                rest.end = start.clone();
            } else {
                let above = &run.rows[run.place(&rest.start)..];
                let near = &above[..above.len().min(room)];
                rows.extend_from_slice(&near[..near.partition_point(|(key, _)| *key < rest.end)]);
                rest.start = run.end.clone();
            }
        }
        rows
    }

    /// Takes the first rows of `range`, as they were read at `version`.
    pub(in crate::engine::fjall) fn offer(
        &self,
        mut range: KeyRange,
        reverse: bool,
        batch: &Batch,
        version: u64,
    ) {
        if batch.rows.len() > LONGEST_SCAN || batch.bytes() > HEAVIEST_SCAN.min(self.capacity / 8) {
            return;
        }
        match batch.rows.last().filter(|_| !batch.complete) {
            Some((last, _)) if reverse => range.start = last.clone(),
            Some((last, _)) => range.end = Bytes::after(last),
            None => {}
        }
        let mut rows = batch.rows.clone();
        if reverse {
            rows.reverse();
        }
        // A commit is in the history before it is written, and `follow` comes after and needs this lock.
        let mut state = self.state.write();
        if self.history.lock().has_spared(&range.clone().into(), version, MOST_COMMITS_BEHIND) {
            state.add(range, rows, version);
            state.shrink_to(self.capacity);
        }
    }

    pub(super) fn follow(&self, writes: &BTreeMap<Bytes, Option<Bytes>>, version: u64) {
        let mut state = self.state.write();
        if state.runs.is_empty() {
            return;
        }
        for (place, (key, value)) in writes.iter().enumerate() {
            state.write(key, value.as_ref(), version);
            if place % 128 == 127 {
                RwLockWriteGuard::bump(&mut state);
            }
        }
        state.shrink_to(self.capacity);
    }
}

impl State {
    fn around(&self, key: &Bytes) -> Option<(&Bytes, &Run)> {
        self.runs.range::<Bytes, _>(..=key).next_back().filter(|(_, run)| run.end > *key)
    }

    /// Returns the run that holds the keys just below `key`.
    fn below(&self, key: &Bytes) -> Option<(&Bytes, &Run)> {
        self.runs.range::<Bytes, _>(..key).next_back().filter(|(_, run)| run.end >= *key)
    }

    /// Runs that reach into `range` keep their keys, and those inside it are replaced.
    fn add(&mut self, mut range: KeyRange, mut rows: Vec<Row>, since: u64) {
        if let Some((_, run)) = self.below(&range.start) {
            range.start = run.end.clone();
        }
        if let Some((start, _)) = self.around(&range.end) {
            range.end = start.clone();
        }
        if range.is_empty() {
            return;
        }
        rows.retain(|(key, _)| range.contains(key));
        let inside = self.runs.extract_if(range.start.clone()..range.end.clone(), |_, _| true);
        self.weight -= inside.map(|(_, run)| run.weight).sum::<usize>();

        let mut start = range.start;
        let mut run = Run::new(range.end, rows, since);
        if let Some(upper) = self.take_if_short(&run.end, run.rows.len()) {
            run.append(upper);
        }
        if let Some(lower_start) = self.below(&start).map(|(start, _)| start.clone())
            && let Some(mut lower) = self.take_if_short(&lower_start, run.rows.len())
        {
            lower.append(run);
            start = lower_start;
            run = lower;
        }
        self.put(start, run);
    }

    fn write(&mut self, key: &Bytes, value: Option<&Bytes>, version: u64) {
        let run = self.runs.range_mut::<Bytes, _>(..=key).next_back();
        let Some((start, run)) = run.filter(|(_, run)| run.end > *key) else { return };
        run.since = version;
        let place = run.place(key);
        if run.rows.get(place).is_some_and(|(stored, _)| stored == key) {
            run.rows.remove(place);
        }
        let Some(value) = value else { return };
        run.rows.insert(place, (key.clone(), value.clone()));
        let weight = row_weight(&run.rows[place]);
        (self.weight, run.weight, run.writes) =
            (self.weight + weight, run.weight + weight, run.writes + 1);
        if value.len() <= HEAVIEST_SCAN && run.writes <= LONGEST_RUN {
            return;
        }
        // What is only written, such as the end of a log, is dropped.
        let start = start.clone();
        let run = self.take(&start).filter(|run| run.is_used.load(Relaxed));
        let Some(Run { mut end, mut rows, .. }) = run.filter(|_| value.len() <= HEAVIEST_SCAN)
        else {
            return;
        };
        if rows.len() > LONGEST_RUN {
            let upper = rows.split_off(rows.len() / 2);
            let middle = upper[0].0.clone();
            self.put(middle.clone(), Run::new(std::mem::replace(&mut end, middle), upper, version));
        }
        self.put(start, Run::new(end, rows, version));
    }

    /// Evicts as a clock does: the hand goes round, and spares once each run that has been read.
    fn shrink_to(&mut self, capacity: usize) {
        while self.weight > capacity {
            let mut round = self.runs.range::<Bytes, _>((Excluded(&self.hand), Unbounded));
            let first = || self.runs.range::<Bytes, _>((Unbounded, Included(&self.hand))).next();
            let Some((start, run)) = round.next().or_else(first) else { return };
            let start = start.clone();
            let was_used = run.is_used.swap(false, Relaxed);
            if !was_used {
                self.take(&start);
            }
            self.hand = start;
        }
    }

    fn put(&mut self, start: Bytes, mut run: Run) {
        run.pack();
        run.weight = RUN_OVERHEAD + start.len() + run.end.len();
        run.weight += run.rows.iter().map(row_weight).sum::<usize>();
        self.weight += run.weight;
        self.runs.insert(start, run);
    }

    fn take(&mut self, start: &Bytes) -> Option<Run> {
        self.runs.remove(start).inspect(|run| self.weight -= run.weight)
    }

    fn take_if_short(&mut self, start: &Bytes, more_rows: usize) -> Option<Run> {
        self.runs.get(start).filter(|run| run.rows.len() + more_rows <= LONGEST_RUN)?;
        self.take(start)
    }
}

impl Run {
    fn new(end: Bytes, rows: Vec<Row>, since: u64) -> Self {
        Self { end, rows, weight: 0, writes: 0, since, is_used: AtomicBool::new(false) }
    }

    fn place(&self, key: &Bytes) -> usize {
        self.rows.partition_point(|(stored, _)| stored < key)
    }

    fn append(&mut self, mut upper: Self) {
        self.rows.append(&mut upper.rows);
        self.end = upper.end;
        self.since = self.since.max(upper.since);
        *self.is_used.get_mut() |= upper.is_used.into_inner();
    }

    /// Spares a scan the wait for memory at each row.
    fn pack(&mut self) {
        let mut small = Vec::from_iter(self.rows.iter_mut().flat_map(|(key, value)| [key, value]));
        small.retain(|part| part.len() <= PACKED_BYTES);
        let buffer = Bytes::from(Vec::from_iter(small.iter().map(|part| &part[..])).concat());
        let mut start = 0;
        for part in small {
            *part = Bytes(buffer.0.slice(start..start + part.len()));
            start += part.len();
        }
        self.writes = 0;
    }
}

fn row_weight((key, value): &Row) -> usize {
    ROW_OVERHEAD + key.len() + value.len()
}
