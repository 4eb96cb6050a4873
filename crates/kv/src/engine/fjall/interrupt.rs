//! Stopping a compaction halfway.
//!
//! fjall has no call for that, but it abandons a compaction whose filter fails, and runs one that we
//! ask for on our own thread. It deletes the unfinished tables when it is next opened.

use std::cell::RefCell;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fjall::compaction::filter::{
    CompactionFilter, CompactionFilterResult, Context, Factory, ItemAccessor, Verdict,
};

thread_local! {
    /// fjall's own threads have none, since a failure there stops all writes.
    static STOP: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

/// Runs `compact`, which fails once `stop` is set.
pub(super) fn unless_stopped<T>(stop: &Arc<AtomicBool>, compact: impl FnOnce() -> T) -> T {
    STOP.set(Some(Arc::clone(stop)));
    let outcome = compact();
    STOP.set(None);
    outcome
}

pub(super) struct Interrupts;

struct KeepAll {
    stop: Option<Arc<AtomicBool>>,
}

impl Factory for Interrupts {
    fn name(&self) -> &str {
        "interrupts"
    }

    fn make_filter(&self, _: &Context) -> Box<dyn CompactionFilter> {
        Box::new(KeepAll { stop: STOP.with_borrow(Clone::clone) })
    }
}

impl CompactionFilter for KeepAll {
    fn filter_item(&mut self, _: ItemAccessor<'_>, _: &Context) -> CompactionFilterResult {
        match &self.stop {
            Some(stop) if stop.load(Relaxed) => {
                Err(io::Error::from(io::ErrorKind::Interrupted).into())
            }
            _ => Ok(Verdict::Keep),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Database, ErrorKind, unstable};

    #[test]
    fn an_erasure_that_is_stopped_loses_nothing_and_stops_no_write() {
        let folder = tempfile::tempdir().unwrap();
        let db = Database::open(&folder).unwrap();
        db.transact(|tx| (1..=100).try_for_each(|key| tx.set([key], [key; 1000]))).unwrap();
        let stopped = unstable::erase(&db, &Arc::new(AtomicBool::new(true)));
        assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Cancelled);
        db.transact(|tx| tx.clear([1])).and_then(|()| db.compact()).unwrap();
        drop(db);

        let db = Database::open(&folder).unwrap();
        assert_eq!(
            (db.read(|tx| Ok(tx.range(..).count())).unwrap(), db.verify_files().unwrap()),
            (99, vec![])
        );
    }
}
