use std::fmt;

use lodger::{ErrorKind, Feed, RecordStore, Result, SyncToken, Value};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::Digest;

/// The changes of a registry's names, for a [`Tier`](super::Tier) to follow. It is the change feed of its records.
pub struct Log {
    pub(super) stores: Vec<RecordStore>,
    pub(super) id: u64,
}

/// A part of the [`Log`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LogBatch {
    /// Names, and whether each is taken now.
    pub changes: Vec<(Digest, bool)>,
    /// Where to go on: URL-safe text.
    pub bookmark: String,
    /// Whether to read again at once.
    pub more: bool,
}

impl Log {
    /// Returns a number that tells the registry from all others.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Returns what follows a bookmark. The empty one is before every name.
    ///
    /// It returns `None` if the bookmark is too old: forget all names, and start again.
    pub fn read(&self, bookmark: &str) -> Result<Option<LogBatch>> {
        let (feed, mut bookmarks) = (Self::feed(), bookmark.split('.'));
        let (mut changes, mut tokens, mut more) = (Vec::new(), Vec::new(), false);
        for store in &self.stores {
            let token = bookmarks.next().filter(|token| !token.is_empty()).map(SyncToken::from);
            let batch = match store.read(|tx| tx.changes(&feed, token.as_ref())) {
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::TokenExpired | ErrorKind::InvalidToken
                    ) =>
                {
                    return Ok(None);
                }
                batch => batch?,
            };
            for change in &batch.changes {
                if let [Value::String(key)] = change.key.values() {
                    changes.push((self.digest(key), change.record.is_some()));
                }
            }
            more |= batch.more;
            tokens.push(batch.token.to_string());
        }
        Ok(Some(LogBatch { changes, bookmark: tokens.join("."), more }))
    }

    pub(super) fn feed() -> Feed {
        Feed::new().types(["Name"])
    }

    pub(super) fn digest(&self, key: &str) -> Digest {
        xxh3_128_with_seed(key.as_bytes(), self.id)
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Log").finish_non_exhaustive()
    }
}
