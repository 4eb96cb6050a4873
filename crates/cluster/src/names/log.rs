//! The registry's change feed, read as the names that have been taken and freed.

use std::fmt;

use lodger::{ErrorKind, Feed, Reader, RecordStore, Result, SyncToken, Value};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::Digest;
use super::schema::Name;

const SCANNED_AT_ONCE: usize = 1000;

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
        let mut places = bookmark.split('.');
        let mut next = Vec::new();
        let mut batch = LogBatch { changes: Vec::new(), bookmark: String::new(), more: false };
        for store in &self.stores {
            match store.read(|tx| self.read_part(tx, places.next().unwrap_or_default(), &mut batch))
            {
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::TokenExpired | ErrorKind::InvalidToken
                    ) =>
                {
                    return Ok(None);
                }
                place => next.push(place?),
            }
        }
        Ok(Some(LogBatch { bookmark: next.join("."), ..batch }))
    }

    /// Returns the next place: a sync token, and at first also how far a scan of the names has got.
    ///
    /// A scan reads the disk in order, where the feed would look up each record.
    fn read_part(&self, tx: &Reader<'_>, place: &str, batch: &mut LogBatch) -> Result<String> {
        let (token, scanned) = match place.split_once('~') {
            Some((token, scanned)) => (token.into(), Some(scanned.into())),
            None if place.is_empty() => (tx.end_of(&Self::feed())?, None),
            None => {
                let news = tx.changes(&Self::feed(), Some(&SyncToken::from(place)))?;
                for change in &news.changes {
                    if let [Value::String(key)] = change.key.values() {
                        batch.changes.push((self.digest(key), change.record.is_some()));
                    }
                }
                batch.more |= news.more;
                return Ok(news.token.to_string());
            }
        };
        let page = tx.query(Name::scan().limit(SCANNED_AT_ONCE).after(scanned))?;
        batch.changes.extend(page.items.iter().map(|name| (self.digest(&name.key), true)));
        batch.more = true;
        Ok(page.next.map_or_else(|| token.to_string(), |next| format!("{token}~{next}")))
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
