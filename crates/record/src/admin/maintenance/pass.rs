//! One pass over the agenda of one database.
//!
//! A task is struck only after its work is done, and all of that work can be repeated, or done by two
//! at once. So a crash loses nothing, and the lease that a process takes, when there are several, only saves effort.
//!
//! Erasure is the one costly chore, since it ends by rewriting all files. It waits until the oldest
//! deletion is nearly a day old, and then takes all younger ones along.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::setback::Setback;
use super::{Homes, Maintenance};
use crate::background::Stop;
use crate::error::{Error, ErrorKind, Result};
use crate::format::agenda::{Chore, Due, Task};
use crate::format::ids::{self, StoreId, Timestamp};
use crate::format::layout::StoreKeys;
use crate::format::tenants::TenantPath;
use crate::kv;
use crate::kv::unstable::{Sharing, sharing};
use crate::kv::{Atomic, Durability, KeyRange};
use crate::steps::{StepLimit, Stepper};
use crate::store::RecordStore;
use crate::store::database::Database;
use crate::store::failures::Failures;
use crate::store::role::{Role, fenced};
use crate::store::sweep::is_in_trash;

/// It leaves an hour of the day for the work.
const ERASURE_DELAY: Duration = Duration::from_secs(23 * 3600);

/// Expiry and the release of assets wait for so long, so that one visit to a store serves many.
const GATHERING: Duration = Duration::from_secs(10);

/// How long other processes leave a task to the one that has begun it.
const LEASE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    /// It erases at once, and tries again whatever has failed.
    Request,
    Routine,
}

pub(super) struct Pass<'a> {
    pub(super) db: &'a Database,
    homes: Option<&'a dyn Homes>,
    occasion: Occasion,
    pub(super) stepper: Stepper<'a>,
    stop: &'a Stop,
    pub(super) done: Maintenance,
    pub(super) failures: Failures,
    /// When the first of the tasks that it has left falls due.
    pub(super) next_due: Timestamp,
    /// How long it works for one store before it leaves the rest to a later pass.
    pub(super) turn: Duration,
}

impl<'a> Pass<'a> {
    pub(super) fn new(
        db: &'a Database,
        homes: Option<&'a dyn Homes>,
        occasion: Occasion,
        stepper: Stepper<'a>,
        stop: &'a Stop,
    ) -> Self {
        let (done, failures) = Default::default();
        Self {
            db,
            homes,
            occasion,
            stepper,
            stop,
            done,
            failures,
            next_due: Timestamp::NEVER,
            turn: Duration::MAX,
        }
    }

    /// Fails if the agenda itself can't be read, or it is stopped.
    pub(super) fn run(&mut self) -> Result<()> {
        let first_due = self.first_due()?;
        if first_due == Timestamp::NEVER || first_due > self.db.now() {
            self.next_due = first_due;
            return Ok(());
        }
        self.take_all([Chore::Survey, Chore::Finish, Chore::Expire, Chore::Cascade])?;
        self.take_all([Chore::Release, Chore::Purge, Chore::Sweep])?;
        self.erase()
    }

    pub(super) fn take_all<const N: usize>(&mut self, chores: [Chore; N]) -> Result<()> {
        chores.into_iter().try_for_each(|chore| self.take_tasks(chore, self.delay(chore)))
    }

    pub(super) fn sweep(&mut self) -> Result<()> {
        self.take_tasks(Chore::Sweep, None)
    }

    /// Returns how long a task waits after its cause. With `None` it is due whatever the clock says.
    fn delay(&self, chore: Chore) -> Option<Duration> {
        let kept = self.db.0.options.keep_deletions;
        match (chore, self.occasion) {
            (Chore::Purge, Occasion::Request) => Some(kept),
            // A purge changes the header, so it shouldn't follow each single deletion.
            (Chore::Purge, Occasion::Routine) => Some(kept.saturating_add(kept / 128)),
            (Chore::Erase, Occasion::Routine) => Some(ERASURE_DELAY),
            (Chore::Expire | Chore::Release, Occasion::Request) => Some(Duration::ZERO),
            (Chore::Expire | Chore::Release, Occasion::Routine) => Some(GATHERING),
            _ => None,
        }
    }

    /// Takes one round trip, which is all that an idle database on a server costs.
    fn first_due(&self) -> Result<Timestamp> {
        self.db.0.kv.try_read(|tx| {
            let scans =
                Chore::ALL.map(|chore| (chore, tx.range(&chore.tasks()).limit(1).prefetch()));
            let mut first = Timestamp::NEVER;
            for (chore, mut scan) in scans {
                if let Some((key, _)) = scan.next().transpose()? {
                    first = first.min(due_at(Task::decode(chore, &key)?, self.delay(chore)));
                }
            }
            Ok(first)
        })
    }

    fn erase(&mut self) -> Result<()> {
        let db = self.db;
        let _alone = loop {
            self.stepper.check()?;
            if let Some(guard) = db.0.erasure.try_lock_for(Duration::from_millis(20)) {
                break guard;
            }
        };
        self.take_tasks(Chore::Erase, self.delay(Chore::Erase))?;
        let rewrite =
            db.0.kv.try_read(|tx| first_in(tx, Chore::Rewrite, Chore::Rewrite.tasks().range()))?;
        let Some(rewrite) = rewrite else { return Ok(()) };
        if self.occasion == Occasion::Routine && !self.is_put_off(rewrite)? {
            self.take_tasks(Chore::Erase, None)?;
        }
        self.take_tasks(Chore::Rewrite, None)
    }

    /// Takes those that are due when it begins.
    fn take_tasks(&mut self, chore: Chore, delay: Option<Duration>) -> Result<()> {
        let kv = &self.db.0.kv;
        let space = chore.tasks();
        let now = self.db.now();
        let end = match delay.map(|delay| now.checked_sub(delay)) {
            None => space.range().end().to_vec(),
            Some(Some(latest)) => space.child(latest).range().end().to_vec(),
            Some(None) => space.prefix().to_vec(),
        };
        let last = kv.read(|tx| {
            tx.range(space.range().before(&end)).reverse().limit(1).next().transpose()
        })?;

        if let Some((last, _)) = last {
            self.stepper.run(space.range().intersect(..=&*last), |range| {
                let step = kv.try_read(|tx| StepLimit::USUAL.first_of(tx, &range))?;
                for (key, _) in &step.rows {
                    self.stepper.check()?;
                    self.take(Task::decode(chore, key)?)?;
                }
                Ok(step.rest_of(&range))
            })?;
        }
        if let Some(later) =
            kv.try_read(|tx| first_in(tx, chore, space.range().intersect(end..)))?
        {
            self.next_due = self.next_due.min(due_at(later, delay));
        }
        Ok(())
    }

    fn take(&mut self, task: Task) -> Result<()> {
        if self.occasion == Occasion::Routine && (self.is_put_off(task)? || !self.lease(task)?) {
            return Ok(());
        }
        let mut tenant = None;
        let outcome = self.work_on(task, &mut tenant).and_then(|()| self.strike(task));
        self.stepper.check()?;
        match outcome {
            Ok(true) => Ok(()),
            // Its turn is over.
            Err(error) if error.kind() == ErrorKind::Cancelled => Ok(()),
            // It is being moved or copied, or has been deleted meanwhile.
            Ok(false) => self.put_off(task, tenant, None),
            Err(error) if matches!(error.kind(), ErrorKind::Moved | ErrorKind::NotFound) => {
                self.put_off(task, tenant, None)
            }
            Err(error) => {
                self.fail(tenant.as_ref(), error.clone());
                self.put_off(task, tenant, Some(&error))
            }
        }
    }

    pub(super) fn fail(&mut self, tenant: Option<&TenantPath>, error: Error) {
        self.db.0.counts.maintenance_failures.fetch_add(1, Relaxed);
        self.failures.add(tenant, error);
    }

    /// Sets `tenant` once it knows whose task it is.
    fn work_on(&mut self, task: Task, tenant: &mut Option<TenantPath>) -> Result<()> {
        let db = self.db;
        match task.chore {
            Chore::Survey => return self.survey(task),
            Chore::Rewrite => return self.rewrite(task),
            _ => {}
        }

        let keys = StoreKeys::new(task.store);
        if db.0.kv.try_read(|tx| is_in_trash(tx, task.store))? {
            return self.sweep_store(Some(task.store));
        }
        let Some(due) = db.0.kv.try_read(|tx| Due::read(tx, &keys, task.chore))? else {
            return Ok(());
        };
        let path = tenant.insert(due.path);
        let store = self.open(path)?;
        let homes = self.homes.filter(|_| store.is_routed());
        let trim_logs = || homes.map_or(Ok(()), |homes| homes.trim_logs(path));
        let (began, turn, stepper) = (Instant::now(), self.turn, self.stepper);
        let goes_on = || began.elapsed() < turn && stepper.check().is_ok();
        store.at_home(|home| {
            home.visit(task.chore, Stepper::asking(&goes_on), &mut self.done, &trim_logs)
        })
    }

    /// Another process may erase more from the indexes meanwhile. That needs a rewrite that begins later.
    fn rewrite(&self, task: Task) -> Result<()> {
        let db = &self.db.0;
        while let Some(request) = db.kv.read(|tx| tx.get(task.key()))? {
            if self.sharing()? != Sharing::Server {
                kv::unstable::erase(&db.kv, &self.stop.0)?;
                db.counts.rewrites.fetch_add(1, Relaxed);
            }
            self.write(|tx| Ok(tx.atomic(task.key(), Atomic::CompareAndClear(request.clone()))?))?;
        }
        Ok(())
    }

    fn sharing(&self) -> Result<Sharing> {
        Ok(self.db.0.kv.read(|tx| Ok(sharing(tx)))?)
    }

    pub(super) fn sweep_store(&mut self, only: Option<StoreId>) -> Result<()> {
        let mut failures = Failures::default();
        self.done.stores_swept += self.db.sweep(only, self.stepper, &mut failures)?;
        failures.finish()
    }

    /// Returns a handle that can change the store.
    pub(super) fn open(&self, path: &TenantPath) -> Result<RecordStore> {
        let store = RecordStore::open_existing(self.db, path)?;
        let state = self.db.read(|snapshot| Ok(snapshot.store(&store)?.state))?;
        match self.homes {
            _ if state.header.successor.is_some() => Err(fenced("the store is being moved")),
            _ if state.role != Role::Copy => Ok(store),
            Some(homes) => homes.open(path),
            None => Err(fenced("the store belongs to a cluster, which maintains it")),
        }
    }

    /// Returns `false` if the store still counts on this very task.
    fn strike(&self, task: Task) -> Result<bool> {
        self.write(|tx| {
            let keys = StoreKeys::new(task.store);
            if Due::read(tx, &keys, task.chore)?.is_some_and(|due| due.since == task.since) {
                return Ok(false);
            }
            if task.chore != Chore::Rewrite {
                tx.clear(task.key())?;
            }
            let is_gone =
                task.store != StoreId::ABSENT && tx.snapshot().get(keys.header())?.is_none();
            if is_gone { Setback::clear_all(tx, task.store) } else { Setback::clear(tx, task) }?;
            if task.chore == Chore::Erase {
                ask_for_rewrite(tx, task.since)?;
            }
            Ok(true)
        })
    }

    fn is_put_off(&mut self, task: Task) -> Result<bool> {
        let until = self.db.0.kv.try_read(|tx| Setback::read(tx, task))?.until;
        let is_put_off = until > self.db.now();
        if is_put_off {
            self.next_due = self.next_due.min(until);
        }
        Ok(is_put_off)
    }

    /// Returns `false` if another process has been quicker.
    fn lease(&self, task: Task) -> Result<bool> {
        if self.sharing()? == Sharing::Alone {
            return Ok(true);
        }
        let now = self.db.now();
        self.write(|tx| {
            let setback = Setback::read(tx, task)?;
            let is_free = setback.until <= now && tx.get(task.key())?.is_some();
            if is_free {
                Setback { until: now.saturating_add(LEASE), ..setback }.write(tx, task)?;
            }
            Ok(is_free)
        })
    }

    fn put_off(
        &mut self,
        task: Task,
        tenant: Option<TenantPath>,
        error: Option<&Error>,
    ) -> Result<()> {
        let now = self.db.now();
        let until = self.write(|tx| {
            let mut setback = Setback::read(tx, task)?.followed_by(now, tenant.clone(), error);
            // The records themselves leave the files in time, however long their indexes take.
            let is_time = setback.next_rewrite <= now || self.occasion == Occasion::Request;
            if task.chore == Chore::Erase && is_time {
                ask_for_rewrite(tx, task.since)?;
                setback.next_rewrite = now.saturating_add(ERASURE_DELAY);
            }
            setback.write(tx, task).map(|()| setback.until)
        })?;
        self.next_due = self.next_due.min(until);
        Ok(())
    }

    pub(super) fn write<T>(
        &self,
        mut work: impl FnMut(&mut kv::Transaction) -> Result<T>,
    ) -> Result<T> {
        self.db.0.kv.try_transact(|tx| {
            tx.set_durability(Durability::Relaxed);
            work(tx)
        })
    }
}

fn due_at(task: Task, delay: Option<Duration>) -> Timestamp {
    delay.map_or(Timestamp::default(), |delay| task.since.saturating_add(delay))
}

fn first_in(tx: &kv::Transaction, chore: Chore, range: KeyRange) -> Result<Option<Task>> {
    let first = tx.snapshot().range(range).limit(1).next().transpose()?;
    first.map(|(key, _)| Task::decode(chore, &key)).transpose()
}

/// One task serves all. Its value changes with each request, so that a rewrite under way doesn't end it.
fn ask_for_rewrite(tx: &mut kv::Transaction, since: Timestamp) -> Result<()> {
    let listed = first_in(tx, Chore::Rewrite, Chore::Rewrite.tasks().range())?;
    let task = listed.unwrap_or(Task::of_database(Chore::Rewrite, since));
    Ok(tx.set(task.key(), ids::random().to_be_bytes())?)
}
