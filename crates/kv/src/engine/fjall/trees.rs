//! fjall's memtables and tables at one moment.

use std::ops::Range;
use std::sync::Arc;

use fjall::{AbstractTree, Readable, Slice};
use lsm_tree::SeqNo;

use super::diagnosis::{self, failed};
use super::layers::{Layers, Lookup};
use crate::{Bytes, Error, KeyRange, Result};

type Rows = Box<dyn DoubleEndedIterator<Item = Result<(Slice, Slice)>>>;

#[derive(Clone)]
pub(super) struct View {
    keyspace: fjall::Keyspace,
    layers: Layers,
    seqno: SeqNo,
    hold: Hold,
}

/// What keeps the state readable, and scans it.
#[derive(Clone)]
enum Hold {
    /// fjall keeps every later memtable and table for as long as this lives.
    Tracked(fjall::Snapshot),
    /// This holds only the memtables and tables of its own moment. It is a closure because the type
    /// that lists them can't be named.
    Detached(Arc<dyn Fn(Range<Slice>) -> Rows + Send + Sync>),
}

/// Finds keys in ascending order.
pub(super) struct Finder<'a> {
    view: &'a View,
    lookup: Option<Lookup<'a>>,
}

impl View {
    pub(super) fn new(
        keyspace: fjall::Keyspace,
        snapshot: fjall::Snapshot,
        layers: Layers,
    ) -> Self {
        Self { keyspace, layers, seqno: snapshot.seqno(), hold: Hold::Tracked(snapshot) }
    }

    pub(super) fn layers(&self) -> &Layers {
        &self.layers
    }

    pub(super) fn detach(&self) -> Self {
        if self.is_detached() {
            return self.clone();
        }
        let seqno = self.seqno;
        let files = self.keyspace.tree.get_version_history_lock().get_version_for_snapshot(seqno);
        let rows = move |range: Range<Slice>| -> Rows {
            let entries = lsm_tree::Tree::create_internal_range(files.clone(), &range, seqno, None);
            Box::new(entries.map(|entry| {
                entry.map(|entry| (entry.key.user_key, entry.value)).map_err(read_failed)
            }))
        };
        Self { hold: Hold::Detached(Arc::new(rows)), ..self.clone() }
    }

    pub(super) fn is_detached(&self) -> bool {
        matches!(self.hold, Hold::Detached(_))
    }

    pub(super) fn finder(&self) -> Finder<'_> {
        Finder { view: self, lookup: self.layers.lookup(self.seqno) }
    }

    /// Names the damaged file behind the failure of a read in `range`, if there is one.
    #[cold]
    pub(super) fn explain(&self, range: &KeyRange, error: Error) -> Error {
        diagnosis::of_read(&self.keyspace, range, error)
    }

    pub(super) fn rows(&self, range: &KeyRange) -> Rows {
        // fjall panics on an empty key, even as a bound. No stored key is lower than this one.
        let start = range.start().max(&[0]);
        let end = range.end();
        match &self.hold {
            Hold::Tracked(snapshot) => {
                let rows = snapshot.range(&self.keyspace, start..end);
                Box::new(rows.map(|row| row.into_inner().map_err(read_failed)))
            }
            Hold::Detached(rows) => rows(start.into()..end.into()),
        }
    }
}

impl Finder<'_> {
    /// `key` must not be below the one before.
    pub(super) fn get(&mut self, key: &[u8]) -> Result<Option<Slice>> {
        let range = || KeyRange { start: key.into(), end: Bytes::after(key) };
        let value = match (&mut self.lookup, &self.view.hold) {
            (Some(lookup), _) => lookup.get(key).map_err(read_failed),
            (None, Hold::Tracked(snapshot)) => {
                snapshot.get(&self.view.keyspace, key).map_err(read_failed)
            }
            (None, Hold::Detached(_)) => {
                self.view.rows(&range()).next().map(|row| row.map(|(_, value)| value)).transpose()
            }
        };
        value.map_err(|error| self.view.explain(&range(), error))
    }
}

fn read_failed(error: impl Into<fjall::Error>) -> Error {
    failed("read from", error.into())
}
