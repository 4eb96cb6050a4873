//! How much one user may ask of a server. Each process counts for itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// How many seconds of their rate a user can save up.
const BURST: Duration = Duration::from_secs(5);

/// The limits of a server. Past one, a call is refused at once, and a device tries again later.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Of a request, also once it is unzipped. The default is 24 MiB, which has room for the largest record.
    pub request_bytes: usize,
    /// For each user, and five seconds' worth at once. The default is 200.
    pub calls_per_second: u32,
    /// A user's calls that are under way, apart from streams. The default is 16.
    pub calls_per_user: usize,
    /// A user's streams of live changes. The default is 100.
    pub streams_per_user: usize,
    /// The stores that a user can have before devices can't create another. The default is 100.
    pub stores_per_user: usize,
    /// Of all users, in a [`Listener`](super::Listener). Others wait. The default is 50,000.
    pub connections: usize,
    /// The calls that work on the database at a time. Others wait. The default is 64.
    pub workers: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_bytes: 24 << 20,
            calls_per_second: 200,
            calls_per_user: 16,
            streams_per_user: 100,
            stores_per_user: 100,
            connections: 50_000,
            workers: 64,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Use {
    Call = 0,
    Stream = 1,
}

/// The users who have called lately.
#[derive(Clone, Default)]
pub(super) struct Users(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    usage: HashMap<String, Usage>,
    /// At this size, those who have been quiet are forgotten.
    prune_at: usize,
}

struct Usage {
    /// When the calls so far would have been made, at just the allowed rate.
    paid_until: Instant,
    under_way: [usize; 2],
    turn: Turn,
}

/// One commit wakes all streams of a user. They look in turns, or they would take every worker.
type Turn = Arc<tokio::sync::Mutex<()>>;

/// Counts a call or a stream while it lives.
pub(super) struct Admission {
    users: Users,
    subject: String,
    kind: Use,
    pub(super) turn: Turn,
}

impl Users {
    /// Returns which limit is in the way, if any.
    pub(super) fn admit(
        &self,
        subject: &str,
        kind: Use,
        limits: &Limits,
    ) -> Result<Admission, String> {
        let now = Instant::now();
        let mut table = self.0.lock();
        if table.usage.len() >= table.prune_at {
            table.usage.retain(|_, usage| usage.paid_until > now || usage.under_way != [0; 2]);
            table.prune_at = 2 * table.usage.len() + 1024;
        }
        let usage = table.usage.entry(subject.to_owned()).or_insert_with(|| Usage {
            paid_until: now,
            under_way: [0; 2],
            turn: Turn::default(),
        });

        let (most, what) = match kind {
            Use::Call => (limits.calls_per_user, "calls"),
            Use::Stream => (limits.streams_per_user, "streams"),
        };
        if usage.under_way[kind as usize] >= most {
            return Err(format!("a user can have {most} {what} at a time"));
        }
        let paid_until =
            usage.paid_until.max(now) + Duration::from_secs(1) / limits.calls_per_second.max(1);
        if paid_until > now + BURST {
            return Err(format!("a user can make {} calls a second", limits.calls_per_second));
        }
        usage.paid_until = paid_until;
        usage.under_way[kind as usize] += 1;
        Ok(Admission {
            users: self.clone(),
            subject: subject.to_owned(),
            kind,
            turn: Arc::clone(&usage.turn),
        })
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        if let Some(usage) = self.users.0.lock().usage.get_mut(&self.subject) {
            usage.under_way[self.kind as usize] -= 1;
        }
    }
}
