//! Turns a request's mutations into plain writes, once its place in commit order is known.

use super::{CommitRequest, Mutation, StampAt};
use crate::conflict::{KeySet, Span};
use crate::{Bytes, Error, ErrorKind, KeyRange, Result, atomic, limits, stamp};

/// The database just before the commit.
pub(super) trait Latest {
    fn get(&self, key: &Bytes) -> Result<Option<Bytes>>;

    /// Returns the keys in `range`, but may stop once it has more than `limit`.
    fn keys(&self, range: &KeyRange, limit: usize) -> Result<Vec<Bytes>>;
}

pub(super) struct Resolved {
    /// Values to store, or `None` to remove the key. Of two for one key, the later counts.
    pub(super) writes: Vec<(Bytes, Option<Bytes>)>,
    /// What later commits are checked against.
    pub(super) written: KeySet,
}

pub(super) fn resolve(
    request: CommitRequest,
    version: u64,
    latest: &impl Latest,
) -> Result<Resolved> {
    let mut writes = Vec::with_capacity(request.mutations.len());
    let mut written = request.write_conflicts;
    written.reserve(request.mutations.len());

    for range in request.cleared {
        let keys = latest.keys(&range, limits::CLEARED_KEYS - writes.len())?;
        writes.extend(keys.into_iter().map(|key| (key, None)));
        if writes.len() > limits::CLEARED_KEYS {
            let message = format!(
                "the transaction's range clears cover more than {} keys; clear them in smaller parts",
                limits::CLEARED_KEYS
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        written.push(range.into());
    }

    for (key, mutation) in request.mutations {
        let (key, value) = match mutation {
            Mutation::Clear => (key, None),
            Mutation::Set(value, None) => (key, Some(value)),
            Mutation::Set(value, Some(StampAt::Key(at))) => {
                (stamp::complete(key, at, version), Some(value))
            }
            Mutation::Set(value, Some(StampAt::Value(at))) => {
                (key, Some(stamp::complete(value, at, version)))
            }
            Mutation::Atomic(operations) => {
                let value = atomic::apply_all(&key, latest.get(&key)?, &operations)?;
                (key, value)
            }
        };
        written.push(Span::key(key.clone()));
        writes.push((key, value));
    }
    let afterwards = |key: &Bytes| match writes.iter().rfind(|(written, _)| written == key) {
        Some((_, value)) => Ok(value.clone()),
        None => latest.get(key),
    };
    request.ceilings.iter().try_for_each(|ceiling| ceiling.check(afterwards))?;
    Ok(Resolved { writes, written: KeySet::new(written) })
}
