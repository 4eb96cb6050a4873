//! One folder for any number of processes.
//!
//! The process that holds the folder's lock is its [`owner`], and runs the [embedded engine](super::fjall).
//! Any other is a [`guest`], which sends it [`messages`] over a [`socket`] in the folder. A guest's
//! transaction is a [`session`] on one connection, and a thread of the owner's is at its [`service`].
//!
//! An owner stays the owner until it closes or dies. Each guest hears of that at once, since its
//! [`line`](mod@line) breaks, and tries the lock. One gets it, and the others become its guests.
//!
//! | When the owner goes | Then |
//! |---|---|
//! | A commit is under way | Its [receipt](receipts) shows whether it happened. If not, it is sent again |
//! | A snapshot is open | It goes on if nothing has been committed since. Otherwise its transaction runs again |
//! | A watch is waiting | It fires, since the new owner can't tell what was written before its time |

mod dialer;
mod guest;
mod line;
mod messages;
mod owner;
mod presence;
mod receipts;
mod service;
mod session;
mod socket;

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use self::dialer::Dialer;
use self::guest::{Guest, POOL_SIZE};
use self::line::Line;
use self::messages::{FileDamage, Request};
use self::owner::Owner;
use self::presence::Presence;
use self::session::GuestSnapshot;
use super::fjall::{FjallEngine, Folder, act_as_owner};
use super::{CommitRequest, Context, Engine, Gauge, Purpose, Sharing, Snapshot, own};
use crate::{Damage, Error, ErrorKind, KeyRange, Result, Watch};

/// An owner listens as soon as it has the lock. One that hasn't by this time never will.
const TIME_TO_LISTEN: Duration = Duration::from_secs(1);

/// How long a guest waits before it tries again to take over, after a failure.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

pub(super) struct LocalEngine {
    role: Role,
    /// Declared last, so that the folder counts as open here until it has been let go.
    _presence: Presence,
}

/// What this process was when it opened the folder.
enum Role {
    Owner(Owner),
    Guest(Heir),
}

/// A guest, and the thread that follows its line and makes it the owner when the time comes.
struct Heir {
    guest: Arc<Guest>,
    owner: Arc<OnceLock<Owner>>,
    thread: Option<JoinHandle<()>>,
}

/// Where calls go now.
enum Route<'a> {
    Files(&'a FjallEngine),
    Socket(&'a Arc<Guest>),
}

enum Entry {
    Owner(Owner),
    Guest(Line),
}

impl LocalEngine {
    pub(super) fn open(path: &Path, context: &Context) -> Result<Self> {
        let dialer = Dialer::new(path, context.options.owner_timeout)?;
        let mut presence = None;
        let entry = enter(path, context, &dialer, || {
            if presence.is_none() {
                presence = Some(Presence::claim(path)?);
            }
            Ok(())
        })?;
        let role = match entry {
            Entry::Owner(owner) => Role::Owner(owner),
            Entry::Guest(line) => Role::Guest(Heir::start(line, dialer, context)?),
        };
        Ok(Self { role, _presence: presence.ok_or_else(Error::closed)? })
    }

    fn route(&self) -> Route<'_> {
        match &self.role {
            Role::Owner(owner) => Route::Files(owner.engine()),
            Role::Guest(heir) => match heir.owner.get() {
                Some(owner) => Route::Files(owner.engine()),
                None => Route::Socket(&heir.guest),
            },
        }
    }

    /// A snapshot from before a takeover stays a guest's, and talks to this very process.
    fn route_of<'a>(&'a self, snapshot: &dyn Snapshot) -> Route<'a> {
        match &self.role {
            Role::Guest(heir) if snapshot.is_remote() => Route::Socket(&heir.guest),
            _ => self.route(),
        }
    }
}

/// Takes the folder if it is free, and otherwise finds its owner. `claim` runs once it is known to be a
/// database, and before either.
fn enter(
    path: &Path,
    context: &Context,
    dialer: &Dialer,
    mut claim: impl FnMut() -> Result<()>,
) -> Result<Entry> {
    let mut first_miss = None;
    loop {
        let identity = act_as_owner(path);
        let locked = match Folder::lock(path, context.options.create) {
            Ok(folder) => {
                claim()?;
                return Owner::open(folder, dialer, context).map(Entry::Owner);
            }
            Err(error) if error.kind() == ErrorKind::Locked && !context.options.is_exclusive => {
                error
            }
            Err(error) => return Err(error),
        };
        drop(identity);
        claim()?;

        if let Some(line) = Line::open(dialer)? {
            return Ok(Entry::Guest(line));
        }
        if dialer.silence(*first_miss.get_or_insert_with(Instant::now)) > TIME_TO_LISTEN {
            return Err(locked);
        }
        dialer.pause(dialer::PAUSE)?;
    }
}

impl Heir {
    fn start(line: Line, dialer: Dialer, context: &Context) -> Result<Self> {
        let guest = Arc::new(Guest::new(dialer, context));
        guest.watches.attach(&line);
        let owner = Arc::<OnceLock<Owner>>::default();
        // A folder that has been deleted meanwhile must not come back empty.
        let context = Context { options: context.options.clone().create(false), ..context.clone() };
        let follow = {
            let guest = Arc::clone(&guest);
            let owner = Arc::clone(&owner);
            move || Self::follow(line, &guest, &owner, &context)
        };
        let thread = std::thread::Builder::new().name("lodger-guest".into()).spawn(follow);
        Ok(Self { guest, owner, thread: Some(thread.map_err(Error::no_thread)?) })
    }

    /// Returns once this process is the owner, or has closed the database.
    fn follow(line: Line, guest: &Guest, owner: &OnceLock<Owner>, context: &Context) {
        guest.watches.follow(line);
        while !guest.dialer.is_closed() {
            let entry = enter(guest.dialer.folder(), context, &guest.dialer, || Ok(()));
            guest.note_failure(entry.as_ref().err());
            match entry {
                Ok(Entry::Guest(line)) => {
                    guest.watches.attach(&line);
                    guest.watches.follow(line);
                }
                Ok(Entry::Owner(taken)) => {
                    let mut gauges = guest.gauges.lock();
                    let engine = owner.get_or_init(|| taken).engine();
                    gauges.drain(..).for_each(|gauge| engine.share_cache(gauge));
                    return;
                }
                Err(_) => drop(guest.dialer.pause(PAUSE_AFTER_FAILURE)),
            }
        }
    }
}

impl Drop for Heir {
    fn drop(&mut self) {
        self.guest.close();
        // A watch's task may have dropped the last handle on that very thread.
        let is_other =
            |thread: &JoinHandle<()>| thread.thread().id() != std::thread::current().id();
        if let Some(thread) = self.thread.take().filter(is_other) {
            // A panic there has already been reported.
            drop(thread.join());
        }
    }
}

impl Engine for LocalEngine {
    fn snapshot(&self, purpose: Purpose) -> Result<Arc<dyn Snapshot>> {
        match self.route() {
            Route::Files(engine) => engine.snapshot(purpose),
            Route::Socket(guest) => Ok(Arc::new(GuestSnapshot::take(guest, purpose)?)),
        }
    }

    fn commit(&self, read: &dyn Snapshot, request: CommitRequest) -> Result<u64> {
        match self.route_of(read) {
            Route::Files(engine) => engine.commit(read, request),
            Route::Socket(_) => own::<GuestSnapshot>(read)?.commit(request),
        }
    }

    fn watch(&self, since: &dyn Snapshot, range: KeyRange) -> Result<Watch> {
        match self.route_of(since) {
            Route::Files(engine) => engine.watch(since, range),
            Route::Socket(_) => own::<GuestSnapshot>(since)?.watch(range),
        }
    }

    fn flush(&self) -> Result<()> {
        match self.route() {
            Route::Files(engine) => engine.flush(),
            Route::Socket(guest) => guest.ask(&Request::Flush, None),
        }
    }

    fn compact(&self) -> Result<()> {
        match self.route() {
            Route::Files(engine) => engine.compact(),
            Route::Socket(guest) => guest.ask(&Request::Compact, None),
        }
    }

    fn erase(&self, patience: Duration, stop: &Arc<AtomicBool>) -> Result<()> {
        match self.route() {
            Route::Files(engine) => engine.erase(patience, stop),
            Route::Socket(guest) => guest.ask(&Request::Erase { patience }, Some(stop)),
        }
    }

    fn share_cache(&self, gauge: Gauge) {
        // The lock keeps a takeover from coming between the look and the push.
        let _gauges = match &self.role {
            Role::Guest(heir) => match heir.guest.gauges.lock() {
                mut gauges if heir.owner.get().is_none() => return gauges.push(gauge),
                gauges => Some(gauges),
            },
            Role::Owner(_) => None,
        };
        if let Route::Files(engine) = self.route() {
            engine.share_cache(gauge);
        }
    }

    fn most_transactions(&self) -> usize {
        if self.is_remote() { POOL_SIZE } else { usize::MAX }
    }

    fn disk_bytes(&self) -> Result<u64> {
        match self.route() {
            Route::Files(engine) => engine.disk_bytes(),
            Route::Socket(guest) => guest.ask(&Request::DiskBytes, None),
        }
    }

    fn verify_files(&self) -> Result<Vec<Damage>> {
        match self.route() {
            Route::Files(engine) => engine.verify_files(),
            Route::Socket(guest) => {
                let found: Vec<FileDamage> = guest.ask(&Request::VerifyFiles, None)?;
                Ok(found.into_iter().map(Damage::from).collect())
            }
        }
    }

    fn is_remote(&self) -> bool {
        matches!(self.route(), Route::Socket(_))
    }

    fn sharing(&self) -> Sharing {
        let owner = match &self.role {
            Role::Owner(owner) => Some(owner),
            Role::Guest(heir) => heir.owner.get(),
        };
        if owner.is_none_or(Owner::has_guests) { Sharing::Folder } else { Sharing::Alone }
    }
}

/// Returns a number that no other process will choose, even if the program seeds its own generators.
fn unique_id() -> u64 {
    RandomState::new().hash_one(std::process::id())
}
