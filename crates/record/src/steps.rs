//! Doing work of any size in short transactions, which others can pass between.
//!
//! A [`StepLimit`] says how much one transaction takes on. A [`Stepper`] repeats the steps, and stops
//! between two of them when it is told to. Every job that uses it can be run again from the start.

use crate::error::{Error, ErrorKind, Result};
use crate::kv;
use crate::kv::{Bytes, Durability, KeyRange};

/// A step takes no further row once it has reached either number.
#[derive(Clone, Copy)]
pub(crate) struct StepLimit {
    pub(crate) rows: usize,
    pub(crate) bytes: usize,
}

/// The rows of one step.
pub(crate) struct Step {
    pub(crate) rows: Vec<(Bytes, Bytes)>,
    /// The first key that it leaves to the next.
    pub(crate) next: Option<Bytes>,
}

impl StepLimit {
    /// For steps that a store's writers have to wait for.
    pub(crate) const SHORT: Self = Self { rows: 128, bytes: 1 << 20 };
    pub(crate) const USUAL: Self = Self { rows: 1000, bytes: 1 << 20 };
    /// For steps on keys that nobody else uses.
    pub(crate) const LONG: Self = Self { rows: 4096, bytes: 8 << 20 };

    pub(crate) fn is_reached(self, rows: usize, bytes: usize) -> bool {
        rows >= self.rows || bytes >= self.bytes
    }

    pub(crate) fn take(
        self,
        rows: impl Iterator<Item = kv::Result<(Bytes, Bytes)>>,
    ) -> Result<Step> {
        let mut step = Step { rows: Vec::new(), next: None };
        let mut bytes = 0;
        for row in rows {
            let (key, value) = row?;
            if self.is_reached(step.rows.len(), bytes) {
                step.next = Some(key);
                break;
            }
            bytes += key.len() + value.len();
            step.rows.push((key, value));
        }
        Ok(step)
    }

    pub(crate) fn first_of(self, tx: &kv::Transaction, range: &KeyRange) -> Result<Step> {
        self.take(tx.range(range.clone()).limit(self.rows + 1))
    }
}

impl Step {
    /// Returns what is left of the range that it was taken from.
    pub(crate) fn rest_of(&self, range: &KeyRange) -> Option<KeyRange> {
        self.next.as_ref().map(|next| range.clone().intersect(next..))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Stepper<'a> {
    goes_on: &'a dyn Fn() -> bool,
}

impl<'a> Stepper<'a> {
    pub(crate) const TO_THE_END: Self = Self { goes_on: &|| true };

    /// Returns one that asks `goes_on` before each step.
    pub(crate) fn asking(goes_on: &'a dyn Fn() -> bool) -> Self {
        Self { goes_on }
    }

    /// Fails with `Cancelled` if it has been told to stop.
    pub(crate) fn check(self) -> Result<()> {
        if (self.goes_on)() {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::Cancelled, "the work was stopped"))
        }
    }

    /// Gives each step the place that the one before has returned, until one returns none.
    pub(crate) fn run<P>(
        self,
        start: P,
        mut step: impl FnMut(P) -> Result<Option<P>>,
    ) -> Result<()> {
        let mut next = Some(start);
        while let Some(place) = next {
            self.check()?;
            next = step(place)?;
        }
        Ok(())
    }

    /// Shows `change` each key and value in `range`. Its commits are relaxed.
    pub(crate) fn change_each(
        self,
        db: &kv::Database,
        range: KeyRange,
        mut change: impl FnMut(&mut kv::Transaction, &[u8], &Bytes) -> Result<()>,
    ) -> Result<()> {
        self.run(range, |range| {
            db.try_transact(|tx| {
                tx.set_durability(Durability::Relaxed);
                let step = StepLimit::USUAL.first_of(tx, &range)?;
                for (key, value) in &step.rows {
                    change(tx, key, value)?;
                }
                Ok(step.rest_of(&range))
            })
        })
    }
}
