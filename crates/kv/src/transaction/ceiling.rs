//! A limit on a sum of counters, which the commit checks. For `lodger`'s quotas.
//!
//! To read the counters would make all their writers conflict. A ceiling fails only a commit that
//! really crosses it.

use super::Transaction;
use crate::{Bytes, Counters, Error, ErrorKind, Result};

/// The most that one slot of some rows of [`Counters`] may add up to.
#[derive(Clone, Debug)]
pub struct Ceiling {
    /// The rows. They must lie in a partition that the transaction writes.
    pub keys: Vec<Bytes>,
    /// The slot of each.
    pub slot: u16,
    /// The highest sum that is allowed.
    pub most: u64,
}

impl Ceiling {
    /// Fails with `Conflict` if the rows that `get` gives are past it.
    pub(crate) fn check(&self, get: impl Fn(&Bytes) -> Result<Option<Bytes>>) -> Result<()> {
        let mut sum = 0_i128;
        for key in &self.keys {
            sum = sum.saturating_add(Counters::decode(get(key)?.as_deref())?.get(self.slot));
        }
        if sum <= self.most.into() {
            return Ok(());
        }
        let message = "other commits have used up the room that this one counted on";
        Err(Error::new(ErrorKind::Conflict, message))
    }
}

/// Makes the commit of `tx` conflict if it would leave the counters past `ceiling`. That takes the
/// place of any earlier ceiling with this `name`, which it returns, and `None` lifts it.
pub fn set_ceiling(tx: &mut Transaction, name: u64, ceiling: Option<Ceiling>) -> Option<Ceiling> {
    match ceiling {
        Some(ceiling) => tx.ceilings.insert(name, ceiling),
        None => tx.ceilings.remove(&name),
    }
}
