//! A worker's hold on a job.

use std::time::Duration;

use lodger::{Result, TenantPath};
use prost::Message;

use crate::clock::Moment;
use crate::coordinator::Coordinator;
use crate::directory;
use crate::queue::{Goal, Job, job_key};

const LEASE: Duration = Duration::from_secs(10);

pub(super) struct Lease<'a> {
    coordinator: &'a Coordinator,
    pub(super) path: &'a TenantPath,
    job: Job,
}

impl<'a> Lease<'a> {
    /// Returns `None` if another worker has the job, or has just finished it.
    pub(super) fn take(
        coordinator: &'a Coordinator,
        path: &'a TenantPath,
        worker: u64,
    ) -> Result<Option<Self>> {
        let lease = Self { coordinator, path, job: Job { worker, ..Job::default() } };
        let job = lease.change(|job| {
            if job.worker != worker && Moment(job.leased_until) > Moment::now() {
                return None;
            }
            job.worker = worker;
            job.leased_until = lease.deadline().0;
            Some(job.clone())
        })?;
        Ok(job.map(|job| Self { job, ..lease }))
    }

    pub(super) fn is_offered(coordinator: &Coordinator, path: &TenantPath) -> Result<bool> {
        let part = coordinator.directory.part_for(path.segments());
        coordinator.directory.read(part, |tx| Ok(tx.get(job_key(path))?.is_some()))
    }

    pub(super) fn goal(&self) -> Goal {
        self.job.goal()
    }

    /// Keeps the lease through a pause and the step after it.
    pub(super) fn pause(&mut self, pause: Duration) -> Result<()> {
        let until = self.deadline() + pause;
        if until > Moment(self.job.leased_until) + LEASE / 2 {
            let worker = self.job.worker;
            self.change(|job| (job.worker == worker).then(|| job.leased_until = until.0))?;
            self.job.leased_until = until.0;
        }
        std::thread::sleep(pause);
        Ok(())
    }

    pub(super) fn end(self, is_done: bool) -> Result<()> {
        let key = job_key(self.path);
        self.coordinator.directory.write(
            self.coordinator.directory.part_for(self.path.segments()),
            |tx| {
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
            },
        )
    }

    fn deadline(&self) -> Moment {
        Moment::now() + self.coordinator.options().patience(LEASE)
    }

    /// Stores the job if there is one and `change` returns something.
    fn change<T>(&self, mut change: impl FnMut(&mut Job) -> Option<T>) -> Result<Option<T>> {
        let key = job_key(self.path);
        self.coordinator.directory.write(
            self.coordinator.directory.part_for(self.path.segments()),
            |tx| {
                let Some(mut job) = directory::read::<Job>(tx, &key)? else { return Ok(None) };
                let value = change(&mut job);
                value.is_some().then(|| tx.set(&key, job.encode_to_vec())).transpose()?;
                Ok(value)
            },
        )
    }
}
