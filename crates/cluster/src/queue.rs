//! Asking for [jobs](crate::jobs) and surveys, which wait in the directory for a worker.

use lodger::{Result, TenantPath, kv};
use prost::Message;

use crate::directory::{self, Directory, tenants};

/// What a job is for. Each includes a repair.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Goal {
    Repair,
    Rebalance,
    Move(String),
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Job {
    #[prost(string, optional, tag = "1")]
    pub(crate) destination: Option<String>,
    #[prost(bool, tag = "2")]
    pub(crate) rebalances: bool,
    /// It rises with each request, so that one which comes during the work isn't taken for done.
    #[prost(uint64, tag = "3")]
    pub(crate) requests: u64,
    #[prost(fixed64, tag = "4")]
    pub(crate) worker: u64,
    #[prost(uint64, tag = "5")]
    pub(crate) leased_until: u64,
    /// Whether a repair has been asked for, beside any other goal.
    #[prost(bool, tag = "6")]
    pub(crate) repairs: bool,
}

impl Job {
    pub(crate) fn goal(&self) -> Goal {
        let usual = if self.rebalances { Goal::Rebalance } else { Goal::Repair };
        self.destination.clone().map_or(usual, Goal::Move)
    }

    pub(crate) fn is_for_repair(&self) -> bool {
        self.repairs || self.goal() == Goal::Repair
    }
}

#[derive(Clone, Message)]
pub(crate) struct Survey {
    #[prost(bool, tag = "1")]
    pub(crate) rebalances: bool,
    /// The key of the last entry that it has seen.
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) reached: Vec<u8>,
}

pub(crate) fn job_key(path: &TenantPath) -> Vec<u8> {
    tenants("job").pack(path.segments())
}

/// A tenant has one job at most, which takes in any later request.
pub(crate) fn enqueue(tx: &mut kv::Transaction, path: &TenantPath, goal: &Goal) -> Result<()> {
    let key = job_key(path);
    let mut job: Job = directory::read(tx, &key)?.unwrap_or_default();
    job.requests += 1;
    job.repairs |= *goal == Goal::Repair;
    job.rebalances |= *goal == Goal::Rebalance;
    if let Goal::Move(node) = goal {
        job.destination = Some(node.clone());
    }
    Ok(tx.set(key, job.encode_to_vec())?)
}

pub(crate) fn request_survey(directory: &Directory, rebalances: bool) -> Result<()> {
    let area = tenants("survey");
    let request = |tx: &mut kv::Transaction| {
        let rebalances = rebalances
            || directory::read::<Survey>(tx, area.prefix())?.is_some_and(|it| it.rebalances);
        Ok(tx.set(area.prefix(), Survey { rebalances, reached: Vec::new() }.encode_to_vec())?)
    };
    directory.parts.iter().try_for_each(|part| directory.write(part, request))
}
