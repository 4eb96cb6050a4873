//! Operations and bytes, for each node and for the busiest tenants.
//!
//! A call adds to its route's tally. Every few seconds a process takes the tallies that have been
//! used, and adds them to the directory:
//!
//! | Key | Value |
//! |---|---|
//! | `"load", "node", name` | counters: operations, bytes |
//! | `"load", "top"` | the time, and then each tenant's path, operations and bytes, as a tuple |

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use lodger::kv::tuple::{pack, unpack};
use lodger::kv::{self, Atomic, Counters};
use lodger::{Result, TenantPath, unstable};
use parking_lot::Mutex;

use crate::clock::Moment;
use crate::directory::Directory;
use crate::{Node, damaged};

/// Past this many tallies, the quieter half is kept only as a part of its nodes' sums.
const MOST_TALLIES: usize = 16_384;
const TENANTS_LISTED: usize = 256;
const HALF_LIFE_MS: f64 = 600_000.0;

/// A tenant leaves the list once its calls have faded to this.
const FEWEST_OPERATIONS: f64 = 0.01;

/// What a node holds and has done.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeLoad {
    /// The node.
    pub node: Node,
    /// The tenants whose home it is.
    pub homes: u64,
    /// Its live copies, homes included.
    pub live_copies: u64,
    /// Its copies that have failed or are being made.
    pub other_copies: u64,
    /// The calls that it has served.
    pub operations: u64,
    /// The bytes that those have read and written.
    pub bytes: u64,
}

/// What a tenant has done lately. A call counts half as much every ten minutes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TenantLoad {
    /// The tenant.
    pub tenant: TenantPath,
    /// Its calls.
    pub operations: f64,
    /// The bytes that those have read and written.
    pub bytes: f64,
}

#[derive(Default)]
pub(crate) struct Load(Mutex<Unreported>);

#[derive(Default)]
struct Unreported {
    tallies: Vec<Arc<Tally>>,
    nodes: HashMap<String, [u64; 2]>,
}

pub(crate) struct Tally {
    tenant: TenantPath,
    node: String,
    counts: [AtomicU64; 2],
}

impl Load {
    pub(crate) fn tally(&self, tenant: &TenantPath, node: &str) -> Arc<Tally> {
        Arc::new(Tally {
            tenant: tenant.clone(),
            node: node.to_owned(),
            counts: Default::default(),
        })
    }

    pub(crate) fn count(&self, tally: &Arc<Tally>, bytes: u64) {
        tally.counts[1].fetch_add(bytes, Relaxed);
        if tally.counts[0].fetch_add(1, Relaxed) > 0 {
            return;
        }
        let mut unreported = self.0.lock();
        if unreported.tallies.len() == MOST_TALLIES {
            unreported.tallies.sort_by_cached_key(|tally| !tally.counts[0].load(Relaxed));
            for quiet in unreported.tallies.split_off(MOST_TALLIES / 2) {
                unreported.take(&quiet);
            }
        }
        unreported.tallies.push(Arc::clone(tally));
    }

    pub(crate) fn report(&self, directory: &Directory) -> Result<()> {
        let mut unreported = std::mem::take(&mut *self.0.lock());
        let tallies = std::mem::take(&mut unreported.tallies);
        let fresh =
            Vec::from_iter(tallies.iter().map(|tally| (&tally.tenant, unreported.take(tally))));
        if unreported.nodes.is_empty() {
            return Ok(());
        }
        directory.write(directory.first_part(), |tx| {
            for (node, [operations, bytes]) in &unreported.nodes {
                let mut deltas = Counters::one(0, (*operations).into());
                deltas.add(1, (*bytes).into())?;
                tx.atomic(pack(("load", "node", node)), Atomic::AddCounters(deltas))?;
            }
            let mut all: HashMap<_, _> =
                top(tx)?.into_iter().map(|it| (it.tenant, [it.operations, it.bytes])).collect();
            for (tenant, counts) in &fresh {
                let sums = all.entry((*tenant).clone()).or_default();
                *sums = [0, 1].map(|place| sums[place] + counts[place] as f64);
            }
            let load = |(tenant, [operations, bytes]): (_, [f64; 2])| TenantLoad {
                tenant,
                operations,
                bytes,
            };
            write_top(tx, all.into_iter().map(load).collect())
        })
    }

    /// Takes a deleted tenant's path off the list. Another process may yet report it, until that has faded.
    pub(crate) fn forget(&self, directory: &Directory, tenant: &TenantPath) -> Result<()> {
        let mut unreported = self.0.lock();
        let its: Vec<_> =
            unreported.tallies.extract_if(.., |tally| tally.tenant == *tenant).collect();
        for tally in its {
            unreported.take(&tally);
        }
        drop(unreported);
        directory.write(directory.first_part(), |tx| {
            let mut loads = top(tx)?;
            let Some(place) = loads.iter().position(|load| load.tenant == *tenant) else {
                return Ok(());
            };
            loads.remove(place);
            unstable::erase_later(directory.first_part(), tx)?;
            write_top(tx, loads)
        })
    }

    pub(crate) fn count_node(&self, node: &str, bytes: u64) {
        self.0.lock().add(node, [1, bytes]);
    }
}

impl Unreported {
    fn take(&mut self, tally: &Tally) -> [u64; 2] {
        let counts = tally.counts.each_ref().map(|count| count.swap(0, Relaxed));
        self.add(&tally.node, counts);
        counts
    }

    fn add(&mut self, node: &str, counts: [u64; 2]) {
        let sums = self.nodes.entry(node.to_owned()).or_default();
        *sums = [sums[0] + counts[0], sums[1] + counts[1]];
    }
}

fn write_top(tx: &mut kv::Transaction, mut loads: Vec<TenantLoad>) -> Result<()> {
    loads.retain(|load| load.operations >= FEWEST_OPERATIONS);
    loads.sort_by(|a, b| b.operations.total_cmp(&a.operations));
    let rows = loads
        .iter()
        .take(TENANTS_LISTED)
        .map(|it| (it.tenant.to_string(), it.operations, it.bytes));
    Ok(tx.set(pack(("load", "top")), pack((Moment::now().0, Vec::from_iter(rows))))?)
}

pub(crate) fn top(tx: &kv::Transaction) -> Result<Vec<TenantLoad>> {
    let Some(stored) = tx.get(pack(("load", "top")))? else { return Ok(Vec::new()) };
    let (then, rows): (u64, Vec<(String, f64, f64)>) = unpack(&stored).map_err(damaged)?;
    let left = 0.5f64.powf(Moment::now().0.saturating_sub(then) as f64 / HALF_LIFE_MS);
    let load = |(tenant, operations, bytes): (String, f64, f64)| {
        Ok(TenantLoad {
            tenant: tenant.parse()?,
            operations: operations * left,
            bytes: bytes * left,
        })
    };
    rows.into_iter().map(load).collect()
}
