//! Jobs, their leases, and the surveys that make them.

use std::time::Duration;

use lodger::kv::{self, KeyRange};
use lodger::{Database, Result, TenantPath};
use prost::Message;

use super::reconcile;
use crate::cluster::Core;
use crate::directory::{self, Entry, tenants};
use crate::now;

const LEASE: Duration = Duration::from_secs(10);
const TENANTS_AT_ONCE: usize = 256;

/// What a job is for. Each includes a repair.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Goal {
    Repair,
    Rebalance,
    Move(String),
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Job {
    #[prost(string, optional, tag = "1")]
    destination: Option<String>,
    #[prost(bool, tag = "2")]
    rebalances: bool,
    /// It rises with each request, so that one which comes during the work isn't taken for done.
    #[prost(uint64, tag = "3")]
    requests: u64,
    #[prost(fixed64, tag = "4")]
    worker: u64,
    #[prost(uint64, tag = "5")]
    leased_until: u64,
}

#[derive(Clone, Message)]
struct Survey {
    #[prost(bool, tag = "1")]
    rebalances: bool,
    /// The key of the last entry that it has seen.
    #[prost(bytes = "vec", tag = "2")]
    reached: Vec<u8>,
}

pub(super) struct Lease<'a> {
    core: &'a Core,
    pub(super) path: &'a TenantPath,
    job: Job,
}

/// A tenant has one job at most, which takes in any later request.
pub(crate) fn enqueue(tx: &mut kv::Transaction, path: &TenantPath, goal: &Goal) -> Result<()> {
    let key = tenants("job").pack(path.segments());
    let mut job: Job = directory::read(tx, &key)?.unwrap_or_default();
    job.requests += 1;
    job.rebalances |= *goal == Goal::Rebalance;
    if let Goal::Move(node) = goal {
        job.destination = Some(node.clone());
    }
    Ok(tx.set(key, job.encode_to_vec())?)
}

pub(crate) fn request_survey(core: &Core, rebalances: bool) -> Result<()> {
    let area = tenants("survey");
    let request = |tx: &mut kv::Transaction| {
        let rebalances = rebalances
            || directory::read::<Survey>(tx, area.prefix())?.is_some_and(|it| it.rebalances);
        Ok(tx.set(area.prefix(), Survey { rebalances, reached: Vec::new() }.encode_to_vec())?)
    };
    core.directory.parts.iter().try_for_each(|part| core.directory.write(part, request))
}

/// Takes a step of the survey that has been asked for, and returns whether there was one.
pub(super) fn survey_some(core: &Core, part: &Database) -> Result<bool> {
    let (area, places) = (tenants("survey"), tenants("place"));
    core.directory.write(part, |tx| {
        let Some(mut survey) = directory::read::<Survey>(tx, area.prefix())? else {
            return Ok(false);
        };
        let rest = KeyRange::from(..).after(&survey.reached);
        let entries: Vec<(TenantPath, Entry)> =
            directory::list(tx.snapshot(), &places, rest, TENANTS_AT_ONCE)?;
        let goal = if survey.rebalances { Goal::Rebalance } else { Goal::Repair };
        for (path, _) in
            entries.iter().filter(|(path, entry)| reconcile::is_needed(core, path, entry, &goal))
        {
            enqueue(tx, path, &goal)?;
        }
        match entries.get(TENANTS_AT_ONCE - 1) {
            None => tx.clear(area.prefix())?,
            Some((last, _)) => {
                survey.reached = places.pack(last.segments());
                tx.set(area.prefix(), survey.encode_to_vec())?;
            }
        }
        Ok(true)
    })
}

impl<'a> Lease<'a> {
    /// Returns `None` if another worker has the job, or has just finished it.
    pub(super) fn take(core: &'a Core, path: &'a TenantPath, worker: u64) -> Result<Option<Self>> {
        let lease = Self { core, path, job: Job { worker, ..Job::default() } };
        let job = lease.change(|job| {
            let is_free = job.worker == worker || job.leased_until <= now();
            is_free
                .then(|| (job.worker, job.leased_until) = (worker, lease.deadline()))
                .map(|()| job.clone())
        })?;
        Ok(job.map(|job| Self { job, ..lease }))
    }

    pub(super) fn goal(&self) -> Goal {
        let usual = if self.job.rebalances { Goal::Rebalance } else { Goal::Repair };
        self.job.destination.clone().map_or(usual, Goal::Move)
    }

    /// Keeps the lease through a pause and the step after it.
    pub(super) fn pause(&mut self, pause: Duration) -> Result<()> {
        let until = self.deadline() + pause.as_millis() as u64;
        if until > self.job.leased_until + LEASE.as_millis() as u64 / 2 {
            let worker = self.job.worker;
            self.change(|job| (job.worker == worker).then(|| job.leased_until = until))?;
            self.job.leased_until = until;
        }
        std::thread::sleep(pause);
        Ok(())
    }

    pub(super) fn end(self, is_done: bool) -> Result<()> {
        let key = tenants("job").pack(self.path.segments());
        self.core.directory.write(self.core.directory.part_for(self.path.segments()), |tx| {
            let Some(mut job) =
                directory::read::<Job>(tx, &key)?.filter(|job| job.worker == self.job.worker)
            else {
                return Ok(());
            };
            if is_done && job.requests == self.job.requests {
                return Ok(tx.clear(&key)?);
            }
            job.leased_until = 0;
            Ok(tx.set(&key, job.encode_to_vec())?)
        })
    }

    fn deadline(&self) -> u64 {
        now() + self.core.options().patience(LEASE)
    }

    /// Stores the job if there is one and `change` returns something.
    fn change<T>(&self, mut change: impl FnMut(&mut Job) -> Option<T>) -> Result<Option<T>> {
        let key = tenants("job").pack(self.path.segments());
        self.core.directory.write(self.core.directory.part_for(self.path.segments()), |tx| {
            let Some(mut job) = directory::read::<Job>(tx, &key)? else { return Ok(None) };
            let value = change(&mut job);
            value.is_some().then(|| tx.set(&key, job.encode_to_vec())).transpose()?;
            Ok(value)
        })
    }
}
