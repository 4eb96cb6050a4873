//! The age limit on transactions.
//!
//! An open snapshot pins everything written after it, and a transaction can be leaked or left
//! asleep. So a transaction only leases its snapshot, and a thread takes back the overdue ones.

use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::engine::Snapshot;
use crate::{Error, ErrorKind, Result};

/// A transaction's hold on its snapshot.
pub(crate) struct Lease {
    began: Instant,
    max_age: Duration,
    snapshot: Mutex<Option<Arc<dyn Snapshot>>>,
}

impl Lease {
    /// Runs `read` on the snapshot, unless it has been taken back.
    pub(crate) fn with<T>(&self, read: impl FnOnce(&dyn Snapshot) -> Result<T>) -> Result<T> {
        read(self.snapshot.lock().as_deref().ok_or_else(|| self.expired())?)
    }

    /// Ends the lease and hands the snapshot to a commit, which may then take as long as it needs.
    pub(crate) fn redeem(&self) -> Result<Arc<dyn Snapshot>> {
        self.snapshot.lock().take().filter(|_| !self.is_overdue()).ok_or_else(|| self.expired())
    }

    /// Gives the snapshot up at once, even if the lessor's thread is looking at this lease.
    pub(crate) fn release(&self) {
        *self.snapshot.lock() = None;
    }

    pub(crate) fn age(&self) -> Duration {
        self.began.elapsed()
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.max_age.saturating_sub(self.age())
    }

    fn is_overdue(&self) -> bool {
        self.age() > self.max_age
    }

    fn expired(&self) -> Error {
        let message = format!(
            "the transaction was open for more than {:?}; do the work in smaller transactions",
            self.max_age
        );
        Error::new(ErrorKind::Expired, message)
    }
}

/// Leases are spread over several lists so that threads that begin at once don't queue.
type Shards = [Mutex<Vec<Weak<Lease>>>; 16];

/// Grants leases, and runs the thread that ends them. The thread stops when this is dropped.
pub(crate) struct Lessor {
    shards: Arc<Shards>,
    _stop: mpsc::Sender<()>,
}

impl Lessor {
    pub(crate) fn start(max_age: Duration) -> Result<Self> {
        let shards = Arc::<Shards>::default();
        let (stop, stopped) = mpsc::channel();
        let period = (max_age / 4).clamp(Duration::from_millis(1), Duration::from_secs(1));
        let watched = Arc::clone(&shards);
        std::thread::Builder::new()
            .name("lodger-leases".into())
            .spawn(move || {
                while stopped.recv_timeout(period) == Err(mpsc::RecvTimeoutError::Timeout) {
                    watched.iter().for_each(reclaim);
                }
            })
            .map_err(Error::no_thread)?;
        Ok(Self { shards, _stop: stop })
    }

    pub(crate) fn grant(&self, snapshot: Arc<dyn Snapshot>, max_age: Duration) -> Arc<Lease> {
        thread_local!(static SHARD: usize = fastrand::Rng::new().usize(..));
        let snapshot = Mutex::new(Some(snapshot));
        let lease = Arc::new(Lease { began: Instant::now(), max_age, snapshot });
        let mut leases = self.shards[SHARD.with(|shard| shard % self.shards.len())].lock();
        if leases.len() == leases.capacity() {
            leases.retain(|lease| lease.strong_count() > 0);
            let live = leases.len();
            leases.reserve(live);
        }
        leases.push(Arc::downgrade(&lease));
        lease
    }
}

fn reclaim(shard: &Mutex<Vec<Weak<Lease>>>) {
    let live: Vec<Arc<Lease>> = shard.lock().iter().filter_map(Weak::upgrade).collect();
    live.iter().filter(|lease| lease.is_overdue()).for_each(|lease| lease.release());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Database;

    #[test]
    fn a_forgotten_transaction_loses_its_snapshot() {
        let db = Database::options().max_age(Duration::from_millis(200)).temporary().unwrap();
        let snapshot =
            Arc::downgrade(&db.0.engine.snapshot(crate::engine::Purpose::Handle).unwrap());
        let forgotten = db.begin().unwrap();
        let _watch = forgotten.watch_key("elsewhere");
        let mut half_read = forgotten.range(..);
        half_read.next();
        // The engine keeps its latest snapshot, so there has to be a later one.
        while db.transact(|tx| tx.set("a", "")).is_err() {}

        let began = Instant::now();
        while snapshot.strong_count() > 0 {
            assert!(began.elapsed() < Duration::from_secs(60), "the snapshot is still held");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    #[test]
    fn ended_leases_do_not_pile_up() {
        let db = Database::temporary().unwrap();
        (0..10_000).for_each(|_| drop(db.begin()));
        assert!(db.0.lessor.shards.iter().all(|shard| shard.lock().len() < 100));
    }
}
