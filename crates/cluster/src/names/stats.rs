//! The counters of a registry of names.

use std::time::Instant;

use lodger::{Result, SyncToken};

use super::claims::{CLAIMED, HELD, RESERVED};
use super::schema::Name;
use super::{Log, Names};

/// How many names there are, and how fast they are being claimed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// The names that have owners.
    pub claimed: u64,
    /// Those that are held for their last owners.
    pub held: u64,
    /// Those that are reserved.
    pub reserved: u64,
    /// The claims of all processes that have been won since the last reading, and still stand.
    pub claims: u64,
    /// The same for each second.
    pub claims_per_second: f64,
}

/// Follows the log of a registry, to count its claims.
#[derive(Debug)]
pub struct Meter {
    names: Names,
    tokens: Vec<SyncToken>,
    last: Instant,
}

impl Names {
    /// Starts counting claims.
    pub fn meter(&self) -> Result<Meter> {
        let ends =
            self.registry.log.stores.iter().map(|store| store.read(|tx| tx.end_of(&Log::feed())));
        Ok(Meter {
            names: self.clone(),
            tokens: ends.collect::<Result<_>>()?,
            last: Instant::now(),
        })
    }
}

impl Meter {
    /// Returns the present counts, and the claims since the last call.
    pub fn read(&mut self) -> Result<Stats> {
        let mut stats = Stats::default();
        for (store, token) in self.names.registry.log.stores.iter().zip(&mut self.tokens) {
            store.read(|tx| {
                let [claimed, held, reserved] = [CLAIMED, HELD, RESERVED]
                    .map(|state| tx.aggregate(Name::PER_STATE.group(state)));
                stats.claimed += claimed?;
                stats.held += held?;
                stats.reserved += reserved?;
                loop {
                    let batch = tx.changes(&Log::feed(), Some(token))?;
                    for record in batch.changes.iter().filter_map(|change| change.record.as_ref()) {
                        stats.claims += u64::from(record.decode::<Name>()?.state == CLAIMED);
                    }
                    *token = batch.token;
                    if !batch.more {
                        return Ok(());
                    }
                }
            })?;
        }
        let since = std::mem::replace(&mut self.last, Instant::now()).elapsed();
        Ok(Stats {
            claims_per_second: stats.claims as f64 / since.as_secs_f64().max(1e-6),
            ..stats
        })
    }
}
