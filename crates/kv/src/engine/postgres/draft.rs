//! Turns a commit's mutations into statements.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::connect::transfer_time;
use super::head::next_version;
use super::history::{self, Heads};
use super::link::{Call, call};
use super::partition;
use super::scan::{self, stored_key};
use super::session::Session;
use super::tables::{ABANDONED, Sql};
use crate::conflict::{KeySet, Span};
use crate::engine::CommitRequest;
use crate::engine::resolve::{Latest, resolve};
use crate::{Bytes, KeyRange, Result};

/// A statement takes no more rows once it has this many bytes. Until the last of them has arrived,
/// the server thinks that its client is idle.
const STATEMENT_BYTES: usize = 1 << 20;

/// A key, and its value unless it is removed.
type Write = (Bytes, Option<Bytes>);

/// The writes of one try, ready to be sent under the locks.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) calls: Vec<Call>,
    pub(super) bytes: usize,
    pub(super) largest_call: usize,
    pub(super) version: u64,
    /// Tells this try from any other that chooses the same version.
    pub(super) attempt: i64,
    /// A partition that it writes, if there is one.
    pub(super) witness: Option<Bytes>,
}

impl Draft {
    pub(super) fn new(
        session: &mut Session,
        request: CommitRequest,
        heads: &Heads,
    ) -> Result<Self> {
        let version = next_version(heads.values());
        let attempt = fastrand::Rng::new().i64(..);
        let resolved = resolve(request, version, &Current(RefCell::new(session)))?;
        let mut written = by_partition(resolved.written, heads);
        let witness = written.keys().next().cloned();
        let mut draft = Self { version, attempt, witness, ..Self::default() };

        for (name, head) in heads {
            let Some(spans) = written.remove(name) else { continue };
            let gaps = head.gaps_after(version);
            let spans = history::encode(KeySet::new(spans));
            let version = version.cast_signed();
            let previous = head.version.cast_signed();
            draft.push(0, call!(Sql::Advance, name.to_vec(), version, gaps));
            let bytes = spans.len();
            draft.push(bytes, call!(Sql::Record, name.to_vec(), version, previous, attempt, spans));
        }
        let writes = Vec::from_iter(BTreeMap::from_iter(resolved.writes));
        for mut rest in writes.chunk_by(|(a, _), (b, _)| partition::of(a) == partition::of(b)) {
            while !rest.is_empty() {
                rest = draft.write_some(rest);
            }
        }
        Ok(draft)
    }

    /// Takes the writes of one partition, and returns those for which a statement had no room.
    fn write_some<'w>(&mut self, mut writes: &'w [Write]) -> &'w [Write] {
        let name = partition::of(&writes[0].0);
        let (mut removed, mut keys, mut tails, mut values): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            Default::default();
        let mut removed_bytes = 0;
        let mut put_bytes = 0;
        while removed_bytes + put_bytes < STATEMENT_BYTES
            && let Some((key, value)) = writes.split_off_first()
        {
            let Some(value) = value else {
                removed_bytes += key.len();
                removed.push(stored_key(key));
                continue;
            };
            put_bytes += key.len() + value.len();
            keys.push(stored_key(key));
            tails.push(scan::tail(key).map(<[u8]>::to_vec));
            values.push(value.to_vec());
        }
        if !removed.is_empty() {
            self.push(removed_bytes, call!(Sql::Delete, name.to_vec(), removed));
        }
        if !keys.is_empty() {
            self.push(put_bytes, call!(Sql::Put, name.to_vec(), keys, tails, values));
        }
        writes
    }

    fn push(&mut self, bytes: usize, call: Call) {
        self.bytes += bytes;
        self.largest_call = self.largest_call.max(bytes);
        self.calls.push(call);
    }
}

/// Returns the call that lets a draft's calls write, if the heads are as `expected`.
pub(super) fn verify(expected: &Heads, largest_call: usize) -> Call {
    let names = Vec::from_iter(expected.keys().map(|name| name.to_vec()));
    let versions = Vec::from_iter(expected.values().map(|head| head.version.cast_signed()));
    let seals = Vec::from_iter(expected.values().map(|head| head.broken_seal));
    let idle_limit = ABANDONED + transfer_time(largest_call as u64);
    call!(Sql::Verify, names, versions, seals, idle_limit.as_millis() as i64)
}

fn by_partition(written: KeySet, heads: &Heads) -> BTreeMap<Bytes, Vec<Span>> {
    let mut spans = BTreeMap::<Bytes, Vec<Span>>::new();
    for span in written.into_spans() {
        if let Some(name) = partition::holding(&span) {
            spans.entry(name).or_default().push(span);
            continue;
        }
        let covered =
            heads.range(partition::of(&span.start)..span.range().end).map(|(name, _)| name);
        for name in covered.cloned().chain([partition::registry()]) {
            spans.entry(name).or_default().push(span.clone());
        }
    }
    spans
}

/// The locked partitions, or a snapshot that the locks will prove to be the same.
struct Current<'s>(RefCell<&'s mut Session>);

impl Latest for Current<'_> {
    fn get(&self, key: &Bytes) -> Result<Option<Bytes>> {
        Ok(self.0.borrow_mut().get_many(&[key])?.pop().flatten())
    }

    fn keys(&self, range: &KeyRange, limit: usize) -> Result<Vec<Bytes>> {
        let mut rest = range.clone();
        let mut keys = Vec::new();
        while keys.len() <= limit {
            let batch = scan::scan(&mut self.0.borrow_mut(), rest.clone(), false, 4096)?;
            keys.extend(batch.rows.into_iter().map(|(key, _)| key));
            let Some(last) = keys.last().filter(|_| !batch.complete) else { break };
            rest.start = Bytes::after(last);
        }
        Ok(keys)
    }
}
