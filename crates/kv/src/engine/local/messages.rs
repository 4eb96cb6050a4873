//! What a guest and an owner say to each other.
//!
//! The owner opens each connection with a [`Greeting`]. From then on the guest sends a [`Request`], and
//! waits for the answer. The encoding goes by the order of fields and variants, so any change here needs a
//! new [`PROTOCOL`].

use std::collections::BTreeSet;
use std::error::Error as _;
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::conflict::{KeySet, Span};
use crate::engine::{Batch, CommitRequest, Mutation, ScanRequest, StampAt};
use crate::transaction::Ceiling;
use crate::{
    Atomic, Bytes, Counters, Damage, Durability, Error, ErrorKind, KeyRange, Result, limits,
};

pub(super) const PROTOCOL: u32 = 1;

/// The same in every protocol, so that any two versions can tell whether they can talk.
#[derive(Serialize, Deserialize)]
pub(super) struct Greeting {
    pub(super) protocol: u32,
    pub(super) release: String,
    pub(super) admission: Admission,
}

/// The owner hangs up after any but the first.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Admission {
    Ready,
    /// It is opening or closing the folder.
    Busy,
    /// It has as many connections as it takes.
    Full,
}

/// Unless it says otherwise, the answer is an [`Outcome`] of what the engine returns.
#[derive(Serialize, Deserialize)]
pub(super) enum Request<C = Call> {
    /// A call on the connection's snapshot, which is taken first if there is a `Begin`. The answer is a [`Reply`].
    Call(Option<Begin>, C),
    /// Releases the snapshot, and has no answer.
    End,
    Flush,
    Compact,
    Erase {
        patience: Duration,
    },
    DiskBytes,
    VerifyFiles,
    /// Makes the connection the [line](super::line) with this id.
    OpenLine(u64),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Begin {
    pub(super) guest: u64,
    /// `None` for a long read, as of a backup.
    pub(super) max_age: Option<Duration>,
    /// The version of a snapshot that the guest has had before, and wants again.
    pub(super) resumes: Option<u64>,
    pub(super) reserves: Option<(Vec<Keys>, Duration)>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Call {
    /// Gives [`Found`]. If that is whole and the call `is_last`, the snapshot is released.
    Read {
        keys: Vec<Bytes>,
        scans: Vec<Scan>,
        is_last: bool,
    },
    Includes(u64),
    Gaps,
    /// Gives whether the watch is waiting. If not, it has fired.
    Watch(WatchRequest, Range),
    /// Gives the version, and releases the snapshot.
    Commit(Commit),
}

#[derive(Serialize, Deserialize)]
pub(super) struct WatchRequest {
    pub(super) line: u64,
    pub(super) id: u64,
    /// Earlier watches that nobody waits for any more.
    pub(super) dropped: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply<T> {
    Answered {
        version: u64,
        outcome: Outcome<T>,
    },
    /// The snapshot can't be resumed, since there have been later commits.
    Overtaken,
}

/// The answers to as many of the first keys, and then of the first scans, as there was room for.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Found {
    pub(super) values: Vec<Option<Bytes>>,
    pub(super) batches: Vec<Batch>,
}

pub(super) type Outcome<T> = Result<T, Failure>;

#[derive(Serialize, Deserialize)]
pub(super) struct Failure {
    #[serde(with = "Kind")]
    kind: ErrorKind,
    message: String,
    cause: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ErrorKind")]
enum Kind {
    Conflict,
    Expired,
    TooLarge,
    InvalidArgument,
    NotFound,
    Locked,
    UnsupportedFormat,
    Corrupt,
    Storage,
    Unavailable,
    AccessDenied,
    Fenced,
    OutcomeUnknown,
    Cancelled,
    PermissionDenied,
}

#[derive(Serialize, Deserialize)]
pub(super) struct FileDamage {
    file: String,
    offset: Option<u64>,
    fault: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Range(Bytes, Bytes);

#[derive(Serialize, Deserialize)]
pub(super) struct Scan {
    range: Range,
    reverse: bool,
    limit: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Keys {
    One(Bytes),
    Between { start: Bytes, end: Bytes, includes_end: bool },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Commit {
    reads: Vec<Keys>,
    write_conflicts: Vec<Keys>,
    cleared: Vec<Range>,
    mutations: Vec<(Bytes, Change)>,
    ceilings: Vec<Limit>,
    is_synced: bool,
}

#[derive(Serialize, Deserialize)]
enum Change {
    Set(Bytes),
    SetWithStampInKey(Bytes, usize),
    SetWithStampInValue(Bytes, usize),
    Clear,
    Atomic(Vec<Operation>),
}

#[derive(Serialize, Deserialize)]
struct Operation(#[serde(with = "OperationForm")] Atomic);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Atomic")]
enum OperationForm {
    Add(i64),
    Min(i64),
    Max(i64),
    ByteMin(Bytes),
    ByteMax(Bytes),
    And(Bytes),
    Or(Bytes),
    Xor(Bytes),
    CompareAndClear(Bytes),
    AddCounters(
        #[serde(serialize_with = "write_counters", deserialize_with = "read_counters")] Counters,
    ),
}

#[derive(Serialize, Deserialize)]
struct Limit {
    keys: Vec<Bytes>,
    slot: u16,
    most: u64,
}

fn write_counters<S: Serializer>(counters: &Counters, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_bytes(&counters.encode())
}

fn read_counters<'de, D: Deserializer<'de>>(input: D) -> Result<Counters, D::Error> {
    Counters::decode(Some(<&[u8]>::deserialize(input)?)).map_err(D::Error::custom)
}

/// Refuses what would make the engine panic. No guest of ours sends that.
fn check(is_sound: bool) -> Result<()> {
    if is_sound {
        Ok(())
    } else {
        Err(Error::invalid("another process has sent a malformed request"))
    }
}

pub(super) fn check_key(key: &[u8]) -> Result<()> {
    check((1..=limits::KEY_BYTES).contains(&key.len()))
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        let cause = causes.map(ToString::to_string).reduce(|all, next| format!("{all}: {next}"));
        Self { kind: error.kind(), message: error.to_string(), cause }
    }
}

impl From<Failure> for Error {
    fn from(Failure { kind, message, cause }: Failure) -> Self {
        match cause {
            Some(cause) => Self::caused_by(kind, message, Self::new(kind, cause)),
            None => Self::new(kind, message),
        }
    }
}

impl From<Damage> for FileDamage {
    fn from(Damage { file, offset, fault }: Damage) -> Self {
        Self { file: file.to_string_lossy().into_owned(), offset, fault: fault.to_owned() }
    }
}

impl From<FileDamage> for Damage {
    fn from(FileDamage { file, offset, fault }: FileDamage) -> Self {
        // There are only a few different faults, so each is kept for good.
        static FAULTS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let mut faults = FAULTS.lock();
        let fault = faults.get(&*fault).copied().unwrap_or_else(|| fault.leak());
        faults.insert(fault);
        Self { file: file.into(), offset, fault }
    }
}

impl From<KeyRange> for Range {
    fn from(range: KeyRange) -> Self {
        Self(range.start, range.end)
    }
}

impl TryFrom<Range> for KeyRange {
    type Error = Error;

    fn try_from(Range(start, end): Range) -> Result<Self> {
        check(start.len().max(end.len()) <= 2 * limits::KEY_BYTES)?;
        Ok(Self { start, end })
    }
}

impl From<ScanRequest> for Scan {
    fn from(ScanRequest { range, reverse, limit }: ScanRequest) -> Self {
        Self { range: range.into(), reverse, limit }
    }
}

impl TryFrom<Scan> for ScanRequest {
    type Error = Error;

    fn try_from(Scan { range, reverse, limit }: Scan) -> Result<Self> {
        let range = KeyRange::try_from(range)?;
        check(!range.is_empty())?;
        Ok(Self { range, reverse, limit })
    }
}

impl Keys {
    pub(super) fn of(spans: Vec<Span>) -> Vec<Self> {
        let convert = |Span { start, end, includes_end }| {
            if includes_end && start == end {
                Self::One(start)
            } else {
                Self::Between { start, end, includes_end }
            }
        };
        spans.into_iter().map(convert).collect()
    }

    pub(super) fn spans(list: Vec<Self>) -> Vec<Span> {
        let convert = |keys| match keys {
            Self::One(key) => Span::key(key),
            Self::Between { start, end, includes_end } => Span { start, end, includes_end },
        };
        list.into_iter().map(convert).collect()
    }
}

impl From<CommitRequest> for Commit {
    fn from(request: CommitRequest) -> Self {
        let change = |mutation| match mutation {
            Mutation::Set(value, None) => Change::Set(value),
            Mutation::Set(value, Some(StampAt::Key(at))) => Change::SetWithStampInKey(value, at),
            Mutation::Set(value, Some(StampAt::Value(at))) => {
                Change::SetWithStampInValue(value, at)
            }
            Mutation::Clear => Change::Clear,
            Mutation::Atomic(operations) => {
                Change::Atomic(operations.into_iter().map(Operation).collect())
            }
        };
        let limit = |Ceiling { keys, slot, most }| Limit { keys, slot, most };
        Self {
            reads: Keys::of(request.reads.into_spans()),
            write_conflicts: Keys::of(request.write_conflicts),
            cleared: request.cleared.into_iter().map(Range::from).collect(),
            mutations: request.mutations.into_iter().map(|(key, it)| (key, change(it))).collect(),
            ceilings: request.ceilings.into_iter().map(limit).collect(),
            is_synced: request.durability == Durability::Synced,
        }
    }
}

impl TryFrom<Commit> for CommitRequest {
    type Error = Error;

    fn try_from(commit: Commit) -> Result<Self> {
        let has_room =
            |bytes: &Bytes, at: usize| check(at.saturating_add(size_of::<u64>()) <= bytes.len());
        let mutation = |(key, change): (Bytes, Change)| {
            check_key(&key)?;
            let mutation = match change {
                Change::Set(value) => Mutation::Set(value, None),
                Change::SetWithStampInKey(value, at) => {
                    has_room(&key, at)?;
                    Mutation::Set(value, Some(StampAt::Key(at)))
                }
                Change::SetWithStampInValue(value, at) => {
                    has_room(&value, at)?;
                    Mutation::Set(value, Some(StampAt::Value(at)))
                }
                Change::Clear => Mutation::Clear,
                Change::Atomic(operations) => {
                    Mutation::Atomic(operations.into_iter().map(|it| it.0).collect())
                }
            };
            Ok((key, mutation))
        };
        let ceiling = |Limit { keys, slot, most }| {
            keys.iter().try_for_each(|key| check_key(key))?;
            Ok(Ceiling { keys, slot, most })
        };
        Ok(Self {
            reads: KeySet::new(Keys::spans(commit.reads)),
            write_conflicts: Keys::spans(commit.write_conflicts),
            cleared: commit.cleared.into_iter().map(KeyRange::try_from).collect::<Result<_>>()?,
            mutations: commit.mutations.into_iter().map(mutation).collect::<Result<_>>()?,
            ceilings: commit.ceilings.into_iter().map(ceiling).collect::<Result<_>>()?,
            durability: if commit.is_synced { Durability::Synced } else { Durability::Relaxed },
        })
    }
}
