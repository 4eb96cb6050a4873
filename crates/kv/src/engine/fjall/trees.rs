//! fjall's memtables and tables at one moment.

use std::ops::Range;
use std::sync::Arc;

use fjall::{AbstractTree, Readable, Slice};

use super::diagnosis::{self, failed};
use crate::{Bytes, Error, KeyRange, Result};

type Rows = Box<dyn DoubleEndedIterator<Item = Result<(Slice, Slice)>>>;

#[derive(Clone)]
pub(super) enum View {
    /// fjall keeps every later memtable and table for as long as this lives.
    Tracked(fjall::Snapshot, fjall::Keyspace),
    /// This holds only the memtables and tables of its own moment, but has no Bloom filters. It is
    /// a closure because the type that lists them can't be named.
    Detached(Arc<dyn Fn(Range<Slice>) -> Rows + Send + Sync>, fjall::Keyspace),
}

impl View {
    pub(super) fn detach(&self) -> Self {
        let Self::Tracked(snapshot, keyspace) = self else { return self.clone() };
        let seqno = snapshot.seqno();
        let files = keyspace.tree.get_version_history_lock().get_version_for_snapshot(seqno);
        let rows = move |range: Range<Slice>| -> Rows {
            let entries = lsm_tree::Tree::create_internal_range(files.clone(), &range, seqno, None);
            Box::new(entries.map(|entry| {
                entry.map(|entry| (entry.key.user_key, entry.value)).map_err(read_failed)
            }))
        };
        Self::Detached(Arc::new(rows), keyspace.clone())
    }

    pub(super) fn is_detached(&self) -> bool {
        matches!(self, Self::Detached(..))
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<Slice>> {
        let value = match self {
            Self::Tracked(snapshot, keyspace) => snapshot.get(keyspace, key).map_err(read_failed),
            Self::Detached(rows, _) => {
                let row = rows(key.into()..[key, &[0]].concat().into()).next();
                row.map(|row| row.map(|(_, value)| value)).transpose()
            }
        };
        value.map_err(|error| {
            self.explain(&KeyRange { start: key.into(), end: Bytes::after(key) }, error)
        })
    }

    /// Names the damaged file behind the failure of a read in `range`, if there is one.
    #[cold]
    pub(super) fn explain(&self, range: &KeyRange, error: Error) -> Error {
        let (Self::Tracked(_, keyspace) | Self::Detached(_, keyspace)) = self;
        diagnosis::of_read(keyspace, range, error)
    }

    pub(super) fn rows(&self, range: &KeyRange) -> Rows {
        // fjall panics on an empty key, even as a bound. No stored key is lower than this one.
        let start = range.start().max(&[0]);
        let end = range.end();
        match self {
            Self::Tracked(snapshot, keyspace) => {
                let rows = snapshot.range(keyspace, start..end);
                Box::new(rows.map(|row| row.into_inner().map_err(read_failed)))
            }
            Self::Detached(rows, _) => rows(start.into()..end.into()),
        }
    }
}

fn read_failed(error: impl Into<fjall::Error>) -> Error {
    failed("read from", error.into())
}
