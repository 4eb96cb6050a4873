//! A transaction's writes as bytes, to be repeated in another database. For `lodger-cluster`.
//!
//! A recording is a tuple with four elements for each write: its kind, its key without the
//! subspace's prefix, an operand and a number.

use super::Transaction;
use crate::engine::{Mutation, StampAt};
use crate::tuple::{Pack, Packed, Unpacker};
use crate::{Atomic, Bytes, Counters, Error, ErrorKind, KeyRange, Result, Subspace, stamp};

/// Sees the commits that are made through one handle of a database.
pub trait CommitHook: Send + Sync {
    /// May add to a transaction that is about to commit. Returns whether to hear of its commit.
    fn before_commit(&self, tx: &mut Transaction) -> Result<bool>;

    /// Its error becomes the commit's.
    fn after_commit(&self, version: u64) -> Result<()>;

    /// Follows a transaction that had nothing to write, perhaps because an earlier one had done it.
    fn after_nothing(&self) -> Result<()>;
}

const CLEAR_RANGE: u16 = 0;
const CLEAR: u16 = 1;
const SET: u16 = 2;
const STAMPED_KEY: u16 = 3;
const STAMPED_VALUE: u16 = 4;
const ADD: u16 = 5;
const MIN: u16 = 6;
const MAX: u16 = 7;
const BYTE_MIN: u16 = 8;
const BYTE_MAX: u16 = 9;
const AND: u16 = 10;
const OR: u16 = 11;
const XOR: u16 = 12;
const COMPARE_AND_CLEAR: u16 = 13;
const ADD_COUNTERS: u16 = 14;

/// Repeating the writes of one transaction in another database.
pub trait Replication {
    /// Returns the writes so far that lie in `space`. It is empty if there are none.
    fn recording(&self, space: &Subspace) -> Vec<u8>;

    /// Asks for the values that a [replay](Self::replay) will apply atomic operations to.
    fn prefetch_for_replay(&self, space: &Subspace, recording: &[u8]);

    /// Repeats in `space` those writes of a recording that fall inside `only`. Their stamps get the
    /// `version` of the commit that was recorded.
    fn replay(
        &mut self,
        space: &Subspace,
        recording: &[u8],
        version: u64,
        only: &KeyRange,
    ) -> Result<()>;
}

impl Replication for Transaction {
    fn recording(&self, space: &Subspace) -> Vec<u8> {
        let range = space.range();
        let prefix = space.prefix().len();
        let mut out = Vec::new();
        let mut put = |kind: u16, key: &[u8], operand: &[u8], number: i64| {
            (kind, &key[prefix..], operand, number).pack_into(&mut out);
        };
        for cleared in self.buffer.cleared().map(|cleared| cleared.intersect(range.clone())) {
            if !cleared.is_empty() {
                put(CLEAR_RANGE, &cleared.start, &cleared.end[prefix..], 0);
            }
        }
        for (key, mutation) in self.buffer.mutations_in(&range) {
            match mutation {
                Mutation::Clear => put(CLEAR, key, &[], 0),
                Mutation::Set(value, None) => put(SET, key, value, 0),
                Mutation::Set(value, Some(StampAt::Key(at))) => {
                    put(STAMPED_KEY, key, value, at.saturating_sub(prefix) as i64);
                }
                Mutation::Set(value, Some(StampAt::Value(at))) => {
                    put(STAMPED_VALUE, key, value, *at as i64)
                }
                Mutation::Atomic(operations) => {
                    operations.iter().for_each(|operation| match operation {
                        Atomic::Add(number) => put(ADD, key, &[], *number),
                        Atomic::Min(number) => put(MIN, key, &[], *number),
                        Atomic::Max(number) => put(MAX, key, &[], *number),
                        Atomic::ByteMin(operand) => put(BYTE_MIN, key, operand, 0),
                        Atomic::ByteMax(operand) => put(BYTE_MAX, key, operand, 0),
                        Atomic::And(operand) => put(AND, key, operand, 0),
                        Atomic::Or(operand) => put(OR, key, operand, 0),
                        Atomic::Xor(operand) => put(XOR, key, operand, 0),
                        Atomic::CompareAndClear(operand) => put(COMPARE_AND_CLEAR, key, operand, 0),
                        Atomic::AddCounters(deltas) => put(ADD_COUNTERS, key, &deltas.encode(), 0),
                    })
                }
            }
        }
        out
    }

    fn prefetch_for_replay(&self, space: &Subspace, recording: &[u8]) {
        let mut input = Unpacker::new(recording);
        let writes = std::iter::from_fn(|| input.read::<(u16, Vec<u8>, Vec<u8>, i64)>().ok());
        let operands = writes.filter(|(kind, ..)| (ADD..=ADD_COUNTERS).contains(kind));
        self.prefetch(operands.map(|(_, key, ..)| space.pack(Packed(&key))));
    }

    fn replay(
        &mut self,
        space: &Subspace,
        recording: &[u8],
        version: u64,
        only: &KeyRange,
    ) -> Result<()> {
        let damaged = || Error::new(ErrorKind::Corrupt, "a recorded commit is damaged");
        let complete = |bytes: Vec<u8>, at: i64| {
            let at =
                usize::try_from(at).ok().filter(|at| at + 8 <= bytes.len()).ok_or_else(damaged)?;
            Ok::<Bytes, Error>(stamp::complete(bytes.into(), at, version))
        };
        let mut input = Unpacker::new(recording);
        while !input.rest().is_empty() {
            let (kind, key, operand, number): (u16, Vec<u8>, Vec<u8>, i64) =
                input.read().map_err(|_| damaged())?;
            let key = if kind == STAMPED_KEY { complete(key, number)? } else { key.into() };
            let key = space.pack(Packed(&key));
            match kind {
                CLEAR_RANGE => {
                    self.clear_range(only.clone().intersect(key..space.pack(Packed(&operand))))?
                }
                _ if !only.contains(&key) => {}
                CLEAR => self.clear(key)?,
                SET | STAMPED_KEY => self.set(key, operand)?,
                STAMPED_VALUE => self.set(key, complete(operand, number)?)?,
                ADD => self.atomic(key, Atomic::Add(number))?,
                MIN => self.atomic(key, Atomic::Min(number))?,
                MAX => self.atomic(key, Atomic::Max(number))?,
                BYTE_MIN => self.atomic(key, Atomic::ByteMin(operand.into()))?,
                BYTE_MAX => self.atomic(key, Atomic::ByteMax(operand.into()))?,
                AND => self.atomic(key, Atomic::And(operand.into()))?,
                OR => self.atomic(key, Atomic::Or(operand.into()))?,
                XOR => self.atomic(key, Atomic::Xor(operand.into()))?,
                COMPARE_AND_CLEAR => self.atomic(key, Atomic::CompareAndClear(operand.into()))?,
                ADD_COUNTERS => {
                    self.atomic(key, Atomic::AddCounters(Counters::decode(Some(&operand))?))?
                }
                _ => return Err(damaged()),
            }
        }
        Ok(())
    }
}
