//! The thread that syncs: it makes a round whenever the store or the server has changed.
//!
//! It only ever waits on its [`Inbox`], so it can be stopped at once. What blocks on the network has a
//! thread of its own, which holds no store: each call, and the stream that says when to pull.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use lodger::unstable::sync::messages::{
    DownloadRequest, DownloadResponse, PullRequest, PullResponse, PushRequest, PushResponse,
    UploadRequest, UploadResponse,
};
use lodger::unstable::sync::{Session, Transport};
use lodger::{Error, ErrorKind, RecordStore, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::http::Http;
use super::{State, Status};
use crate::connect::HEARTBEAT;

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A stream that has been silent for so long is taken for dead.
const SILENCE: Duration = HEARTBEAT.saturating_mul(2).saturating_add(Duration::from_secs(10));

pub(super) struct Shared {
    pub(super) inbox: Mutex<Inbox>,
    changed: Condvar,
}

pub(super) struct Inbox {
    pub(super) status: Status,
    pub(super) is_stopped: bool,
    /// How often the application has asked for a round, and how many of those have had one.
    pub(super) requested: u64,
    served: u64,
    /// The futures that wait for any of that.
    pub(super) tasks: Vec<Waker>,
    is_edited: bool,
    has_news: bool,
    /// The number of the stream that counts. Any other ends when it next hears something.
    stream: u64,
    /// When to open the next, unless this one is heard from before.
    reconnect_at: Instant,
    stream_failures: u32,
}

pub(super) struct Worker {
    store: RecordStore,
    session: Session,
    calls: Calls,
}

/// Makes each call on another thread.
struct Calls {
    http: Http,
    shared: Arc<Shared>,
}

/// Stops the status from saying that all is well, also if a resolver panics.
struct Farewell(Arc<Shared>);

impl Shared {
    pub(super) fn new(status: Status) -> Self {
        let inbox = Inbox {
            status,
            is_stopped: false,
            requested: 0,
            served: 0,
            tasks: Vec::new(),
            is_edited: false,
            has_news: true,
            stream: 0,
            reconnect_at: Instant::now(),
            stream_failures: 0,
        };
        Self { inbox: Mutex::new(inbox), changed: Condvar::new() }
    }

    pub(super) fn tell<T>(&self, change: impl FnOnce(&mut Inbox) -> T) -> T {
        let mut inbox = self.inbox.lock();
        let value = change(&mut inbox);
        let tasks = std::mem::take(&mut inbox.tasks);
        drop(inbox);
        self.changed.notify_all();
        tasks.into_iter().for_each(Waker::wake);
        value
    }

    pub(super) fn wait(
        &self,
        timeout: Duration,
        is_ready: impl Fn(&Inbox) -> bool,
    ) -> MutexGuard<'_, Inbox> {
        let mut inbox = self.inbox.lock();
        self.changed.wait_while_for(&mut inbox, |inbox| !is_ready(inbox), timeout);
        inbox
    }
}

/// The store's watch wakes it.
impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        self.tell(|inbox| inbox.is_edited = true);
    }
}

impl Inbox {
    /// Returns how the round has ended that the application's `request` has asked for.
    pub(super) fn outcome(&self, request: u64) -> Option<Result<Status>> {
        let has_ended = self.served >= request || self.status.state == State::Stopped;
        has_ended.then(|| self.status.error.clone().map_or_else(|| Ok(self.status.clone()), Err))
    }

    fn is_called(&self) -> bool {
        self.is_stopped || self.requested > self.served
    }
}

impl Worker {
    pub(super) fn new(
        store: RecordStore,
        session: Session,
        http: Http,
        shared: Arc<Shared>,
    ) -> Self {
        Self { store, session, calls: Calls { http, shared } }
    }

    pub(super) fn run(mut self) {
        let shared = Arc::clone(&self.calls.shared);
        let _farewell = Farewell(Arc::clone(&shared));
        let mut failures = 0;
        while !shared.inbox.lock().is_stopped {
            let (request, pulls) = shared.tell(|inbox| {
                inbox.is_edited = false;
                (
                    inbox.requested,
                    std::mem::take(&mut inbox.has_news) || inbox.is_called() || failures > 0,
                )
            });
            match self.round(pulls, request) {
                Ok(watch) => {
                    failures = 0;
                    watch.iter().for_each(|_| self.idle());
                }
                Err(error) => {
                    let is_final =
                        matches!(error.kind(), ErrorKind::TenantDeleted | ErrorKind::NotFound);
                    let unsent = self.store.read(|tx| tx.unsent());
                    shared.tell(|Inbox { status, served, .. }| {
                        status.state = if is_final { State::Stopped } else { State::Retrying };
                        status.unsent = unsent.unwrap_or(status.unsent);
                        status.error = Some(error);
                        *served = request;
                    });
                    if is_final {
                        return;
                    }
                    drop(shared.wait(pause_after(failures), Inbox::is_called));
                    failures += 1;
                }
            }
        }
    }

    /// Returns a watch that tells the inbox of any edit which the round may have missed, or `None` if it
    /// has left its assets for later, since there is more to do.
    fn round(&mut self, pulls: bool, request: u64) -> Result<Option<lodger::kv::Watch>> {
        let shared = Arc::clone(&self.calls.shared);
        let mut watch = self.session.watch()?;
        let waker = Waker::from(Arc::clone(&shared));
        if Pin::new(&mut watch).poll(&mut Context::from_waker(&waker)).is_ready() {
            waker.wake();
        }

        let unsent = self.store.read(|tx| tx.unsent())?;
        shared.tell(|inbox| inbox.status.unsent = unsent);
        self.session.begin_round(pulls);
        self.calls.http.begin_round();
        // Each round gets on with its assets, however busy the store is.
        let mut may_yield = false;
        while self.session.step(&mut self.calls)? {
            let is_stopped = shared.tell(|inbox| {
                inbox.status.count(self.session.totals());
                inbox.is_stopped
            });
            if is_stopped {
                return Err(stopped());
            }
            if std::mem::replace(&mut may_yield, self.session.is_between_pieces()) {
                self.keep_stream();
                let inbox = shared.inbox.lock();
                if inbox.is_edited || inbox.has_news || inbox.requested > request {
                    return Ok(None);
                }
            }
        }
        let mut status = shared.inbox.lock().status.clone();
        status.settle(&self.store, &self.session)?;
        shared.tell(|inbox| {
            inbox.status = status;
            inbox.served = request;
        });
        Ok(Some(watch))
    }

    fn keep_stream(&mut self) {
        let deadline = self.calls.shared.inbox.lock().reconnect_at;
        if deadline <= Instant::now() {
            // It may be another server by now.
            self.session.forget_server();
            self.calls.open_stream();
        }
    }

    /// Keeps a stream open until there is something to do.
    fn idle(&mut self) {
        let shared = Arc::clone(&self.calls.shared);
        loop {
            self.keep_stream();
            let deadline = shared.inbox.lock().reconnect_at;
            let has_work = |inbox: &Inbox| inbox.is_edited || inbox.has_news || inbox.is_called();
            let left = deadline.saturating_duration_since(Instant::now());
            if has_work(
                &shared.wait(left, |inbox| has_work(inbox) || inbox.reconnect_at < deadline),
            ) {
                return;
            }
        }
    }
}

impl Calls {
    fn open_stream(&self) {
        let number = self.shared.tell(|inbox| {
            // Where no stream gets through, each attempt is a reason to pull.
            inbox.has_news |= inbox.stream > 0;
            inbox.stream += 1;
            inbox.reconnect_at = Instant::now() + SILENCE;
            inbox.stream
        });
        let (http, shared) = (self.http.clone(), Arc::clone(&self.shared));
        let listen = move || {
            let mut first_heard = None;
            let ended = http.watch(|heard| {
                first_heard.get_or_insert_with(Instant::now);
                shared.tell(|inbox| {
                    let counts = inbox.stream == number && !inbox.is_stopped;
                    if counts {
                        inbox.has_news |= heard.changed;
                        inbox.reconnect_at = Instant::now() + SILENCE;
                    }
                    counts
                })
            });
            ended
                .unwrap_or_else(|error| tracing::debug!(%error, "the stream of changes has ended"));
            shared.tell(|inbox| {
                if inbox.stream == number {
                    let has_worked = first_heard.is_some_and(|it| it.elapsed() > SHORTEST_PAUSE);
                    inbox.stream_failures = if has_worked { 0 } else { inbox.stream_failures + 1 };
                    inbox.reconnect_at = Instant::now() + pause_after(inbox.stream_failures);
                }
            });
        };
        // Without a thread, the silence leads to the next attempt.
        drop(spawn(listen));
    }

    fn call<R: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Http) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        self.shared.tell(|Inbox { status, .. }| {
            if status.state == State::InStep {
                status.state = State::Syncing;
            }
        });
        let slot = Arc::new(Mutex::new(None));
        let (mut http, shared, answer) =
            (self.http.clone(), Arc::clone(&self.shared), Arc::clone(&slot));
        spawn(move || {
            let panicked = |_| {
                Err(Error::new(
                    ErrorKind::PermissionDenied,
                    "the function that gives the JWT has panicked",
                ))
            };
            let outcome =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| call(&mut http)));
            shared.tell(|Inbox { status, .. }| {
                let outcome = outcome.unwrap_or_else(panicked);
                if outcome.is_ok() && status.state == State::Retrying {
                    status.state = State::Syncing;
                }
                *answer.lock() = Some(outcome);
            });
        })?;
        drop(self.shared.wait(Duration::MAX, |inbox| inbox.is_stopped || slot.lock().is_some()));
        slot.lock().take().unwrap_or_else(|| Err(stopped()))
    }
}

impl Transport for Calls {
    fn pull(&mut self, request: &PullRequest) -> Result<PullResponse> {
        let request = request.clone();
        self.call(move |http| http.pull(&request))
    }

    fn expect_pull(&mut self, request: PullRequest) {
        self.http.expect_pull(request);
    }

    fn push(&mut self, request: &PushRequest) -> Result<PushResponse> {
        let request = request.clone();
        self.call(move |http| http.push(&request))
    }

    fn upload(&mut self, request: &UploadRequest) -> Result<UploadResponse> {
        let request = request.clone();
        self.call(move |http| http.upload(&request))
    }

    fn download(&mut self, request: &DownloadRequest) -> Result<DownloadResponse> {
        let request = request.clone();
        self.call(move |http| http.download(&request))
    }
}

impl Drop for Farewell {
    fn drop(&mut self) {
        self.0.tell(|inbox| {
            inbox.is_stopped = true;
            inbox.status.state = State::Stopped;
            inbox.status.error.get_or_insert_with(stopped);
        });
    }
}

/// It is random, so that devices which have lost one server don't all come back at once.
fn pause_after(failures: u32) -> Duration {
    let longest = SHORTEST_PAUSE.saturating_mul(1 << failures.min(16)).min(LONGEST_PAUSE);
    longest.mul_f64(0.5 + fastrand::f64() / 2.0)
}

fn stopped() -> Error {
    Error::new(ErrorKind::Cancelled, "the sync has stopped")
}

pub(super) fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    let thread = std::thread::Builder::new().name("lodger-sync".to_owned()).spawn(work);
    thread.map_err(|error| {
        Error::new(ErrorKind::Unavailable, format!("can't start a thread: {error}"))
    })
}
