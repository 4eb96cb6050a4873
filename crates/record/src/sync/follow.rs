//! Waiting for changes.

use std::time::{Duration, Instant};

use super::{Changes, Feed, SyncToken};
use crate::error::Result;

use crate::kv::Watch;
use crate::store::RecordStore;

/// What one look at the feed has found.
struct Look {
    batch: Changes,
    /// It comes with an empty batch. It is from the same snapshot, so it misses nothing.
    watch: Option<Watch>,
}

impl RecordStore {
    /// Like [`changes`](crate::Reader::changes), but if there are none, waits up to `timeout` for a
    /// commit that makes some. It doesn't poll.
    pub fn wait_for_changes(
        &self,
        feed: &Feed,
        token: Option<&SyncToken>,
        timeout: Duration,
    ) -> Result<Changes> {
        let began = Instant::now();
        let mut token = token.cloned();
        loop {
            let Look { batch, watch } =
                self.at_home(|it| it.changes_or_watch(feed, token.as_ref()))?;
            let Some(watch) = watch else { return Ok(batch) };
            let left = timeout.saturating_sub(began.elapsed());
            if left.is_zero() {
                return Ok(batch);
            }
            if self.is_routed() {
                wait_in_cluster(&watch, left);
            } else if !watch.wait(left)? {
                return Ok(batch);
            }
            token = Some(batch.token);
        }
    }

    /// Returns each batch of changes after `token` as it happens. The stream ends only after an error.
    #[cfg(feature = "tokio")]
    pub fn follow(
        &self,
        feed: Feed,
        token: Option<SyncToken>,
    ) -> impl futures_util::Stream<Item = Result<Changes>> + Send + Unpin + use<> {
        Box::pin(futures_util::stream::try_unfold(
            (self.clone(), feed, token),
            async |(store, feed, mut token)| {
                loop {
                    let asked = (store.clone(), feed.clone(), token);
                    let Look { batch, watch } = crate::kv::unblock(move || {
                        asked.0.at_home(|it| it.changes_or_watch(&asked.1, asked.2.as_ref()))
                    })
                    .await?;
                    token = Some(batch.token.clone());
                    match watch {
                        Some(watch) if store.is_routed() => {
                            crate::kv::unblock(move || {
                                wait_in_cluster(&watch, Duration::MAX);
                                Ok::<_, crate::error::Error>(())
                            })
                            .await?;
                        }
                        Some(watch) => watch.await?,
                        None => return Ok(Some((batch, (store, feed, token)))),
                    }
                }
            },
        ))
    }

    fn changes_or_watch(&self, feed: &Feed, token: Option<&SyncToken>) -> Result<Look> {
        self.read(|tx| {
            let batch = tx.changes(feed, token)?;
            if batch.more || !batch.changes.is_empty() {
                return Ok(Look { batch, watch: None });
            }
            Ok(Look { batch, watch: Some(tx.watch_feed()?) })
        })
    }
}

/// A home that has been given up never hears of another change, or fails. The next read finds out.
pub(super) fn wait_in_cluster(watch: &Watch, longest: Duration) {
    drop(watch.wait(longest.min(Duration::from_secs(1))));
}
