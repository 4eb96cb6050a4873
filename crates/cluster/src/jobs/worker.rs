//! Going through the queue: for a caller, for one tenant, or on a thread that repairs.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lodger::kv::KeyRange;
use lodger::unstable::Background;
use lodger::{Database, Error, ErrorKind, Result, TenantPath};

use super::lease::Lease;
use super::{Work, Worked, reconcile, survey};
use crate::coordinator::Coordinator;
use crate::directory::{self, tenants};
use crate::queue::Job;

const JOBS_AT_ONCE: usize = 256;

/// By then the cause is no single tenant's.
const MOST_FAILURES: usize = 100_000;

/// How often to look whether another worker has finished.
const WAIT: Duration = Duration::from_millis(50);

/// The thread looks for repairs this often, and ever less often while some keep failing.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const BACKGROUND_BYTES_A_SECOND: u64 = 20_000_000;

pub(super) struct Worker<'a> {
    coordinator: &'a Coordinator,
    id: u64,
    work: Work<'a>,
    /// It doesn't try these again.
    failed: HashSet<TenantPath>,
    first_failure: Option<Error>,
}

/// What has come of offering jobs to a worker, in the order in which it matters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Idle,
    /// Another worker has a job.
    Waiting,
    Worked,
}

impl<'a> Worker<'a> {
    pub(super) fn new(coordinator: &'a Coordinator, work: Work<'a>) -> Self {
        let id = fastrand::Rng::new().u64(1..);
        Self { coordinator, id, work, failed: HashSet::new(), first_failure: None }
    }

    /// Returns when every job is done, by this worker or another, or has failed.
    pub(super) fn empty_queue(mut self) -> Result<Worked> {
        self.survey()?;
        loop {
            match self.go_through_queue(|_| true)? {
                Turn::Worked => {}
                Turn::Waiting => std::thread::sleep(WAIT),
                Turn::Idle => return self.finish(),
            }
        }
    }

    /// Goes once through the repairs that no other worker has.
    fn repair(mut self) -> Result<Worked> {
        self.survey()?;
        self.go_through_queue(Job::is_for_repair)?;
        self.finish()
    }

    fn survey(&mut self) -> Result<()> {
        self.coordinator.refresh()?;
        for part in &self.coordinator.directory.parts {
            while survey::survey_some(self.coordinator, part)? {
                self.work.report()?;
            }
        }
        Ok(())
    }

    fn go_through_queue(&mut self, takes: fn(&Job) -> bool) -> Result<Turn> {
        let mut turn = Turn::Idle;
        for part in &self.coordinator.directory.parts {
            let mut rest = KeyRange::from(..);
            while let jobs = self.next_jobs(part, &rest)?
                && let Some((last, _)) = jobs.last()
            {
                rest = rest.after(&tenants("job").pack(last.segments()));
                for (path, _) in jobs.iter().filter(|(_, job)| takes(job)) {
                    turn = turn.max(self.offer(path)?);
                }
            }
        }
        Ok(turn)
    }

    fn next_jobs(&self, part: &Database, rest: &KeyRange) -> Result<Vec<(TenantPath, Job)>> {
        self.coordinator.directory.read(part, |tx| {
            let decode = |stored: &[u8]| prost::Message::decode(stored).map_err(crate::damaged);
            directory::list(tx.reader(), &tenants("job"), rest.clone(), JOBS_AT_ONCE, decode)
        })
    }

    fn offer(&mut self, path: &TenantPath) -> Result<Turn> {
        if self.failed.contains(path) || self.failed.len() == MOST_FAILURES {
            return Ok(Turn::Idle);
        }
        let Some(mut lease) = Lease::take(self.coordinator, path, self.id)? else {
            return Ok(Turn::Waiting);
        };
        let outcome = reconcile::run(self.coordinator, &mut lease, &mut self.work);
        // A worker that is told to stop hands the job back too.
        let ended = lease.end(matches!(outcome, Ok(Ok(()))));
        match outcome.and_then(|outcome| ended.map(|()| outcome))? {
            Ok(()) => self.work.done.jobs += 1,
            Err(error) => {
                self.failed.insert(path.clone());
                self.first_failure.get_or_insert(error);
            }
        }
        self.work.report()?;
        Ok(Turn::Worked)
    }

    fn finish(self) -> Result<Worked> {
        self.first_failure.map_or(Ok(self.work.done), Err)
    }
}

impl Coordinator {
    /// Does the job of one tenant, or waits for the worker that has it.
    pub(crate) fn work_on(&self, path: &TenantPath) -> Result<()> {
        let mut worker = Worker::new(self, Work::new());
        while worker.offer(path)? == Turn::Waiting && Lease::is_offered(self, path)? {
            std::thread::sleep(WAIT);
        }
        worker.finish().map(drop)
    }
}

pub(crate) fn repair_in_background(coordinator: Arc<Coordinator>) -> Result<Background> {
    Background::start("lodger-repair", move |stop| {
        let go_on = |_: &Worked| {
            if stop.is_set() {
                Err(Error::new(ErrorKind::Cancelled, "the cluster was closed"))
            } else {
                Ok(())
            }
        };
        let mut pause = SHORTEST_PAUSE;
        while stop.sleep(pause) {
            let began = Instant::now();
            let work = Work::new().bytes_per_second(BACKGROUND_BYTES_A_SECOND).on_progress(go_on);
            pause = match Worker::new(&coordinator, work).repair() {
                Ok(done) if done.jobs > 0 => SHORTEST_PAUSE,
                // A long queue of other work is read at most a tenth of the time.
                Ok(_) => began.elapsed() * 10,
                Err(error) if error.kind() == ErrorKind::Cancelled => return,
                Err(error) => {
                    tracing::warn!(%error, "a repair has failed, and will be tried again");
                    pause * 2
                }
            }
            .clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        }
    })
}
