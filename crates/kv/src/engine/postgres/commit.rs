//! The commit protocol.
//!
//! A commit locks the head of each partition that it touches: shared if it only read there, and
//! exclusive if it writes. It holds them until it is visible, so it is as if it all happened then.
//! Everybody locks in the order of the names, so there is no deadlock.
//!
//! - **At once.** One round trip takes the locks, and writes if the heads are still those of the
//!   snapshot. Then nothing can have conflicted, and the snapshot had the right values for the atomic
//!   operations. If one has changed it writes nothing, which is no error for the server to log.
//!   With one partition, as is usual, all that is one statement.
//! - **Under locks.** Otherwise a new transaction takes the locks, checks the reads against the
//!   [`history`], resolves the mutations against the latest values, and then writes.
//!
//! Whoever touches a partition that doesn't exist yet also takes a shared lock on the registry, and
//! a commit with a wide span takes an exclusive one. So no partition appears under a wide span.
//!
//! If the connection is lost, another disturbs one of the written heads. That waits for the commit if
//! it has got so far, and makes it fail if it hasn't. The history then says whether it happened.

use std::time::SystemTime;

use super::draft::{Draft, Script, verify};
use super::head::Head;
use super::history::{self, Heads, Reach};
use super::link::{Call, Fault, call, column};
use super::partition;
use super::session::Session;
use super::tables::{HISTORY, Sql};
use crate::engine::{CommitRequest, Hint, Mutation, StampAt};
use crate::{Bytes, Error, ErrorKind, Result};

/// A commit of more bytes takes its locks first, so that it is never sent twice.
const LARGEST_AT_ONCE: usize = 1 << 20;

/// The partitions of a request.
struct Footprint {
    reads: Reach,
    writes: Reach,
    touched: Reach,
}

pub(super) fn commit(session: &mut Session, request: CommitRequest) -> Result<u64> {
    check_stamps(&request)?;
    let footprint = Footprint::of(&request);
    want_operands(session, &request);
    let seen = footprint.touched.heads(session).map_err(|error| explain(session, error))?;

    let mut begin = Sql::BeginAgain;
    // An error here may come from values that are out of date.
    if footprint.touched.wide.is_empty()
        && let Ok(mut draft) = Draft::new(session, request.clone(), &seen)
        && draft.sizes().sum::<usize>() <= LARGEST_AT_ONCE
    {
        // Behind a pooler, only a transaction can limit the wait for a lock.
        let lone = (!session.is_pooled()).then(|| draft.lone_script(&seen)).flatten();
        let script = lone.unwrap_or_else(|| {
            draft.script([call!(begin)].into_iter().chain(footprint.locks(&seen)).collect(), &seen)
        });
        if let Some(version) = send(session, script, &draft)? {
            return Ok(version);
        }
        begin = Sql::BeginLatest;
    }
    let mut draft = lock_and_check(session, begin, &request, &footprint, seen)
        .and_then(|heads| Draft::new(session, request, &heads))
        .map_err(|error| explain(session, error))?;
    send(session, draft.script(Vec::new(), &Heads::new()), &draft)?.ok_or_else(|| {
        session.close();
        Fault::Overtaken.into()
    })
}

/// The session knows whether another attempt may do better.
fn explain(session: &mut Session, error: Error) -> Error {
    session.confirm().err().unwrap_or(error)
}

impl Footprint {
    fn of(request: &CommitRequest) -> Self {
        let reads = Reach::of(&request.reads);
        let writes = Reach::of(&request.writes());
        let touched = Reach {
            narrow: &reads.narrow | &writes.narrow,
            wide: [&reads.wide[..], &writes.wide].concat(),
        };
        Self { reads, writes, touched }
    }

    fn reads(&self, name: &Bytes) -> bool {
        let is_registry = *name == partition::registry();
        self.reads.covers(name) || (is_registry && !self.reads.narrow.is_empty())
    }

    /// A partition with no row needs one to be locked by.
    fn locks(&self, heads: &Heads) -> impl Iterator<Item = Call> {
        heads.iter().map(|(name, head)| {
            let has_row = head.version > 0 || *name == partition::registry();
            let is_shared = has_row && !self.writes.covers(name);
            call!(if is_shared { Sql::Share } else { Sql::Lock }, name.to_vec())
        })
    }
}

/// Returns the latest heads of the touched partitions.
fn lock_and_check(
    session: &mut Session,
    begin: Sql,
    request: &CommitRequest,
    footprint: &Footprint,
    mut seen: Heads,
) -> Result<Heads> {
    session.forget();
    let mut calls = vec![call!(begin)];
    if !footprint.touched.wide.is_empty() {
        calls.push(call!(Sql::Lock, partition::registry().to_vec()));
        session.trip(std::mem::take(&mut calls))?;
        for name in footprint.touched.list(session)?.into_keys() {
            seen.entry(name).or_default();
        }
    }
    calls.extend(footprint.locks(&seen));
    let first_history = calls.len();
    let read: Vec<(&Bytes, &Head)> =
        seen.iter().filter(|(name, _)| footprint.reads(name)).collect();
    calls.extend(read.iter().map(|(name, head)| history::since(name, head.version)));
    // Whatever is wanted is read after the calls, and so under the locks.
    seen.keys().for_each(|name| session.want_head(name.clone()));
    want_operands(session, request);
    let histories = session.trip(calls)?.split_off(first_history);

    let latest = session.heads(seen.keys().cloned())?;
    for ((name, head), history) in read.into_iter().zip(histories) {
        history::check(&history, head.version, latest[name].version, &request.reads)?;
    }
    Ok(latest)
}

fn want_operands(session: &mut Session, request: &CommitRequest) {
    for (key, mutation) in &request.mutations {
        if let Mutation::Atomic(_) = mutation {
            session.hint(Hint::Key(key.clone()));
        }
    }
    for key in request.ceilings.iter().flat_map(|ceiling| &ceiling.keys) {
        session.hint(Hint::Key(key.clone()));
    }
}

/// A partition has to be known before it can be locked, and the version only after.
fn check_stamps(request: &CommitRequest) -> Result<()> {
    let decides_partition = |(key, mutation): &(Bytes, Mutation)| match mutation {
        Mutation::Set(_, Some(StampAt::Key(at))) => *at < partition::of(key).len(),
        _ => false,
    };
    if request.mutations.iter().any(decides_partition) {
        Err(Error::invalid("a versionstamp can't lie inside the first element of a key"))
    } else {
        Ok(())
    }
}

/// Returns `None` if another commit has overtaken the draft. Only then does the session stay open.
fn send(
    session: &mut Session,
    Script { calls, verdict }: Script,
    draft: &Draft,
) -> Result<Option<u64>> {
    let sent = SystemTime::now();
    let has_passed = |answers: Vec<Vec<_>>| {
        answers[verdict].iter().any(|row| matches!(column(row, 0), Ok(true)))
    };
    let outcome = match session.finish(&calls).map(has_passed) {
        Ok(false) | Err(Fault::Overtaken) => return Ok(None),
        outcome => outcome,
    };
    session.close();
    match outcome {
        Ok(_) => {}
        Err(Fault::Lost(lost)) => trace(session, draft, sent, lost)?,
        Err(fault) => return Err(fault.into()),
    }
    Ok(Some(draft.version))
}

/// Fails unless a commit whose connection was `lost` has happened.
fn trace(session: &Session, draft: &Draft, sent: SystemTime, lost: Error) -> Result<()> {
    let is_in_history = || sent.elapsed().is_ok_and(|since| since < HISTORY / 2);
    match has_happened(session, draft) {
        Ok(true) => Ok(()),
        Ok(false) if is_in_history() => {
            let message = format!("{lost}; the commit did not happen");
            Err(Error::caused_by(ErrorKind::Conflict, message, lost))
        }
        unknown => {
            let message = format!("{lost}; the commit may or may not have happened");
            let cause = unknown.err().unwrap_or(lost);
            Err(Error::caused_by(ErrorKind::OutcomeUnknown, message, cause))
        }
    }
}

/// Its own commit also waits for a synchronous standby to have the one that it finds.
fn has_happened(session: &Session, draft: &Draft) -> Result<bool> {
    let Some(witness) = &draft.witness else { return Ok(false) };
    let calls = [
        call!(Sql::BeginLatest),
        call!(Sql::Disturb, witness.to_vec()),
        call!(Sql::Attempt, witness.to_vec(), draft.version.cast_signed(), draft.attempt),
        verify(&Heads::new(), 0),
        call!(Sql::Commit),
    ];
    let (_, answers) = session.server.reach(true, &calls)?;
    Ok(!answers[2].is_empty())
}
