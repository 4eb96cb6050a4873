//! A read that is run again whenever its store changes.

use std::fmt;
use std::time::{Duration, Instant};

use super::follow::wait_in_cluster;
use crate::error::Result;
use crate::kv::Watch;
use crate::store::{Reader, RecordStore};

/// The results of a read, each different from the one before. As an iterator it waits for the next, and
/// never ends.
///
/// ```
/// # use lodger::*;
/// # use lodger_notes::{Note, notes};
/// # let (db, store, note) = lodger_notes::setting()?;
/// let mut starred = store.live(|tx| tx.count(Note::query().filter(Note::STARS.ge(5))));
/// assert_eq!(starred.next().transpose()?, Some(0));
///
/// store.save(&Note { stars: 5, ..note })?;
/// assert_eq!(starred.next().transpose()?, Some(1));
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct Live<T, F> {
    store: RecordStore,
    read: F,
    last: Option<T>,
    /// It is from the snapshot of the last read, so it misses nothing.
    watch: Option<Watch>,
}

impl RecordStore {
    /// Runs `read` now, and again after each commit to the store, be that a local edit or a pulled one.
    /// Commits that follow each other quickly may give one result.
    pub fn live<T, F>(&self, read: F) -> Live<T, F>
    where
        T: Clone + PartialEq,
        F: Fn(&Reader<'_>) -> Result<T>,
    {
        Live { store: self.clone(), read, last: None, watch: None }
    }
}

impl<T: Clone + PartialEq, F: Fn(&Reader<'_>) -> Result<T>> Live<T, F> {
    /// Returns the next result, or `None` if there is none within `timeout`.
    pub fn next_within(&mut self, timeout: Duration) -> Result<Option<T>> {
        let began = Instant::now();
        loop {
            let left = timeout.saturating_sub(began.elapsed());
            match self.watch.take() {
                Some(watch) if self.store.is_routed() => wait_in_cluster(&watch, left),
                Some(watch) if !watch.wait(left)? => {
                    self.watch = Some(watch);
                    return Ok(None);
                }
                _ => {}
            }
            let result = self.run()?;
            if result.is_some() || left.is_zero() {
                return Ok(result);
            }
        }
    }

    /// Returns the result if it is new.
    fn run(&mut self) -> Result<Option<T>> {
        let read = |tx: &Reader<'_>| {
            let watch =
                if tx.exists() { tx.kv().watch(tx.state.keys.all())? } else { tx.watch_feed()? };
            Ok(((self.read)(tx)?, watch))
        };
        let (result, watch) = self.store.at_home(|home| home.read(read))?;
        self.watch = Some(watch);
        Ok((self.last.as_ref() != Some(&result)).then(|| self.last.insert(result).clone()))
    }

    /// Returns the results as a stream, which holds no thread while it waits. It ends after an error.
    #[cfg(feature = "tokio")]
    pub fn into_stream(self) -> impl futures_util::Stream<Item = Result<T>> + Send + Unpin
    where
        T: Send + 'static,
        F: Send + 'static,
    {
        Box::pin(futures_util::stream::try_unfold(self, async |mut live| {
            loop {
                if !live.store.is_routed()
                    && let Some(watch) = live.watch.take()
                {
                    watch.await?;
                }
                let wait =
                    if live.store.is_routed() { Duration::from_secs(1) } else { Duration::ZERO };
                let result;
                (result, live) =
                    crate::kv::unblock(move || live.next_within(wait).map(|it| (it, live))).await?;
                if let Some(result) = result {
                    return Ok(Some((result, live)));
                }
            }
        }))
    }
}

impl<T: Clone + PartialEq, F: Fn(&Reader<'_>) -> Result<T>> Iterator for Live<T, F> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        self.next_within(Duration::MAX).transpose()
    }
}

impl<T, F> fmt::Debug for Live<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Live").field(&self.store).finish()
    }
}
