//! The commit protocol.
//!
//! A commit locks the head of each partition that it touches: shared if it only read there, and
//! exclusive if it writes. It holds them until it is visible, so it is as if it all happened then.
//! Everybody locks in the order of the names, so there is no deadlock.
//!
//! - **At once.** The locks and the writes go in the snapshot's own transaction, in one round trip.
//!   PostgreSQL refuses to lock a head that has changed since the snapshot. If it doesn't, nothing
//!   can have conflicted, and the snapshot had the right values for the atomic operations.
//! - **Under locks.** Otherwise a new transaction takes the locks, checks the reads against the
//!   [history](super::history), resolves the mutations against the latest values, and then writes.
//!
//! Whoever touches a partition that doesn't exist yet also takes a shared lock on the registry, and
//! a commit with a wide span takes an exclusive one. So no partition appears under a wide span.
//!
//! If the connection is lost, another locks one of the written heads. That waits for the commit if it
//! has got so far, and makes it fail if it hasn't. The history then says whether it happened.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::SystemTime;

use super::history::{self, Heads, Reach};
use super::link::{Call, Fault, call};
use super::partition::{self, Head};
use super::scan::{self, stored_key};
use super::session::Session;
use super::tables::{HISTORY, Sql};
use crate::conflict::{KeySet, Span};
use crate::engine::resolve::{Latest, resolve};
use crate::engine::{CommitRequest, Hint, Mutation, StampAt};
use crate::{Bytes, Error, ErrorKind, KeyRange, Result};

/// The writes of one try, ready to be sent.
struct Draft {
    calls: Vec<Call>,
    version: u64,
    /// Tells this try from any other that chooses the same version.
    attempt: i64,
    /// A partition that it writes, if there is one.
    witness: Option<Bytes>,
}

pub(super) fn commit(session: &mut Session, request: CommitRequest) -> Result<u64> {
    check_stamps(&request)?;
    let (reads, writes) = (Reach::of(&request.reads), Reach::of(&request.writes()));
    let touched = Reach {
        narrow: &reads.narrow | &writes.narrow,
        wide: [&reads.wide[..], &writes.wide].concat(),
    };
    want_operands(session, &request);
    let seen = touched.heads(session).map_err(|error| session.confirm().err().unwrap_or(error))?;

    // An error here may come from values that are out of date.
    if touched.wide.is_empty()
        && let Ok(mut draft) = Draft::new(session, request.clone(), &seen, true)
    {
        draft.calls.insert(0, call!(Sql::LimitIdling));
        if let Some(version) = draft.send(session)? {
            return Ok(version);
        }
    }
    let draft = lock_and_check(session, &request, &touched, [&reads, &writes], &seen)
        .and_then(|heads| Draft::new(session, request, &heads, false))
        .map_err(|error| session.confirm().err().unwrap_or(error))?;
    draft.send(session)?.ok_or_else(|| Fault::Overtaken.into())
}

/// Returns the latest heads of the touched partitions.
fn lock_and_check(
    session: &mut Session,
    request: &CommitRequest,
    touched: &Reach,
    [reads, writes]: [&Reach; 2],
    seen: &Heads,
) -> Result<Heads> {
    session.forget();
    let mut calls = vec![call!(Sql::BeginAgain)];
    let mut heads = seen.clone();
    if !touched.wide.is_empty() {
        calls.push(call!(Sql::Lock, partition::registry().to_vec()));
        session.trip(std::mem::take(&mut calls))?;
        for name in touched.list(session)?.into_keys() {
            heads.entry(name).or_default();
        }
    }
    let first = calls.len();
    calls.extend(heads.iter().map(|(name, head)| {
        lock(name, head, writes.narrow.contains(name) || !writes.wide.is_empty())
    }));
    let is_read = |name: &Bytes| {
        let has_reads = !request.reads.is_empty();
        reads.narrow.contains(name) || !reads.wide.is_empty() || (has_reads && name.is_empty())
    };
    let read = heads.iter().filter(|(name, _)| is_read(name));
    calls.extend(read.map(|(name, head)| history::since(name, head.version)));
    want_operands(session, request);
    let answers = session.trip(calls)?;

    let (locked, histories) = answers[first..].split_at(heads.len());
    let mut histories = histories.iter();
    for ((name, head), locked) in heads.iter_mut().zip(locked) {
        let latest = locked.first().map(Head::decode).transpose()?.unwrap_or_default().1;
        if is_read(name)
            && let Some(history) = histories.next()
        {
            history::check(history, head.version, latest.version, &request.reads)?;
        }
        *head = latest;
    }
    Ok(heads)
}

/// A partition with no row needs one to be locked by.
fn lock(name: &Bytes, head: &Head, is_written: bool) -> Call {
    let is_shared = !is_written && (head.version > 0 || *name == partition::registry());
    call!(if is_shared { Sql::Share } else { Sql::Lock }, name.to_vec())
}

fn want_operands(session: &mut Session, request: &CommitRequest) {
    for (key, mutation) in &request.mutations {
        if let Mutation::Atomic(_) = mutation {
            session.hint(Hint::Key(key.clone()));
        }
    }
}

/// A partition has to be known before it can be locked, and the version only after.
fn check_stamps(request: &CommitRequest) -> Result<()> {
    let decides_partition = |(key, mutation): &(Bytes, Mutation)| matches!(mutation, Mutation::Set(_, Some(StampAt::Key(at))) if *at < partition::of(key).len());
    match request.mutations.iter().any(decides_partition) {
        true => Err(Error::invalid("a versionstamp can't lie inside the first element of a key")),
        false => Ok(()),
    }
}

impl Draft {
    fn new(
        session: &mut Session,
        request: CommitRequest,
        heads: &Heads,
        locks: bool,
    ) -> Result<Self> {
        let version = heads.values().map(|head| head.version + 1).fold(session.clock, u64::max);
        let resolved = resolve(request, version, &Current(RefCell::new(session)))?;
        let mut written = by_partition(resolved.written, heads);
        let (witness, attempt) = (written.keys().next().cloned(), fastrand::Rng::new().i64(..));

        let (mut calls, mut records, epoch) = (Vec::new(), Vec::new(), session.epoch());
        for (name, head) in heads {
            let Some(spans) = written.remove(name) else {
                calls.extend(locks.then(|| lock(name, head, false)));
                continue;
            };
            let gaps = head.gaps_after(version, epoch);
            calls.push(call!(Sql::Advance, name.to_vec(), version.cast_signed(), epoch, gaps));
            records.push(history::record(name, head.version, version, attempt, KeySet::new(spans)));
        }
        calls.append(&mut records);
        let writes = Vec::from_iter(BTreeMap::from_iter(resolved.writes));
        for writes in writes.chunk_by(|(a, _), (b, _)| partition::of(a) == partition::of(b)) {
            calls.extend(write(writes));
        }
        calls.push(call!(Sql::Commit));
        Ok(Self { calls, version, attempt, witness })
    }

    /// Returns `None` if another commit has overtaken the snapshot.
    fn send(self, session: &mut Session) -> Result<Option<u64>> {
        let sent = SystemTime::now();
        let lost = match session.finish(&self.calls) {
            Ok(()) => return Ok(Some(self.version)),
            Err(Fault::Overtaken) => return Ok(None),
            Err(Fault::Refused(error)) => return Err(error),
            Err(Fault::Lost(error)) => error,
        };
        let is_in_history = || sent.elapsed().is_ok_and(|since| since < HISTORY / 2);
        match self.has_happened(session) {
            Ok(true) => Ok(Some(self.version)),
            Ok(false) if is_in_history() => {
                let message = format!("{lost}; the commit did not happen");
                Err(Error::caused_by(ErrorKind::Conflict, message, lost))
            }
            unknown => {
                let message = format!("{lost}; the commit may or may not have happened");
                Err(Error::caused_by(
                    ErrorKind::OutcomeUnknown,
                    message,
                    unknown.err().unwrap_or(lost),
                ))
            }
        }
    }

    /// Its own commit also waits for a synchronous standby to have the one that it finds.
    fn has_happened(&self, session: &Session) -> Result<bool> {
        let Some(witness) = &self.witness else { return Ok(false) };
        let calls = [
            call!(Sql::BeginLatest),
            call!(Sql::Lock, witness.to_vec()),
            call!(Sql::Attempt, witness.to_vec(), self.version.cast_signed(), self.attempt),
            call!(Sql::Commit),
        ];
        let (_, answers) = session.server.reach(true, &calls)?;
        Ok(!answers[2].is_empty())
    }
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

/// Takes the writes of one partition.
fn write(writes: &[(Bytes, Option<Bytes>)]) -> impl Iterator<Item = Call> {
    let name = partition::of(&writes[0].0);
    let (mut removed, mut keys, mut tails, mut values) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (key, value) in writes {
        let Some(value) = value else {
            removed.push(stored_key(key));
            continue;
        };
        keys.push(stored_key(key));
        tails.push(scan::tail(key).map(<[u8]>::to_vec));
        values.push(value.to_vec());
    }
    let delete = (!removed.is_empty()).then(|| call!(Sql::Delete, name.to_vec(), removed));
    let put = (!keys.is_empty()).then(|| call!(Sql::Put, name.to_vec(), keys, tails, values));
    delete.into_iter().chain(put)
}

/// The locked partitions, or a snapshot that the locks will prove to be the same.
struct Current<'s>(RefCell<&'s mut Session>);

impl Latest for Current<'_> {
    fn get(&self, key: &Bytes) -> Result<Option<Bytes>> {
        Ok(self.0.borrow_mut().get_many(&[key])?.pop().flatten())
    }

    fn keys(&self, range: &KeyRange, limit: usize) -> Result<Vec<Bytes>> {
        let (mut rest, mut keys) = (range.clone(), Vec::new());
        while keys.len() <= limit {
            let batch = scan::scan(&mut self.0.borrow_mut(), rest.clone(), false, 4096)?;
            keys.extend(batch.rows.into_iter().map(|(key, _)| key));
            let Some(last) = keys.last().filter(|_| !batch.complete) else { break };
            rest.start = Bytes::after(last);
        }
        Ok(keys)
    }
}
