//! Several 128-bit counters in one value, which an atomic operation adds to.

use crate::{Error, Result};

/// A row of signed 128-bit counters in one value, for [`Atomic::AddCounters`](crate::Atomic).
///
/// A scan pays for every past version of the keys it crosses, so counters that change often are
/// best reached by one point read. Slots that were never set are zero, and a row of zeros is stored
/// as no key at all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters(
    /// Slots that aren't zero, in order.
    Vec<(u16, i128)>,
);

impl Counters {
    /// Makes a row with one counter set.
    pub fn one(slot: u16, count: i128) -> Self {
        Self(if count == 0 { Vec::new() } else { vec![(slot, count)] })
    }

    /// Returns the counter in `slot`.
    pub fn get(&self, slot: u16) -> i128 {
        self.0.binary_search_by_key(&slot, |&(slot, _)| slot).map_or(0, |at| self.0[at].1)
    }

    /// Adds `delta` to the counter in `slot`. Overflow is an error.
    pub fn add(&mut self, slot: u16, delta: i128) -> Result<()> {
        match self.0.binary_search_by_key(&slot, |&(slot, _)| slot) {
            Ok(at) => match self.0[at].1.checked_add(delta) {
                Some(0) => drop(self.0.remove(at)),
                Some(sum) => self.0[at].1 = sum,
                None => return Err(Error::invalid("a counter would overflow 128 bits")),
            },
            Err(at) if delta != 0 => self.0.insert(at, (slot, delta)),
            Err(_) => {}
        }
        Ok(())
    }

    /// Returns the slots and counts that aren't zero, in slot order.
    pub fn iter(&self) -> impl Iterator<Item = (u16, i128)> + '_ {
        self.0.iter().copied()
    }

    /// Returns whether every counter is zero.
    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the stored form: each slot up to the last in use, as a zigzag varint.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.0.len() * 2);
        let mut next = 0;
        for (slot, count) in self.iter() {
            bytes.resize(bytes.len() + usize::from(slot) - next, 0);
            next = usize::from(slot) + 1;
            let mut rest = ((count << 1) ^ (count >> 127)).cast_unsigned();
            while rest >= 0x80 {
                bytes.push(rest as u8 | 0x80);
                rest >>= 7;
            }
            bytes.push(rest as u8);
        }
        bytes
    }

    /// Reads a stored row. An absent key is a row of zeros.
    pub fn decode(stored: Option<&[u8]>) -> Result<Self> {
        let malformed = || Error::invalid("the value is not a row of counters");
        let stored = stored.unwrap_or_default();
        let mut counters = Vec::with_capacity(stored.len().min(128));
        for (slot, varint) in stored.split_inclusive(|&byte| byte < 0x80).enumerate() {
            let last = varint[varint.len() - 1];
            if last >= 0x80 || (varint.len(), last) > (19, 3) {
                return Err(malformed());
            }
            let zigzag = varint.iter().rfold(0, |high, &byte| high << 7 | u128::from(byte & 0x7f));
            if zigzag != 0 {
                let count = (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed();
                counters.push((u16::try_from(slot).map_err(|_| malformed())?, count));
            }
        }
        Ok(Self(counters))
    }

    pub(crate) fn plus(mut self, deltas: &Self) -> Result<Self> {
        deltas.iter().try_for_each(|(slot, delta)| self.add(slot, delta))?;
        Ok(self)
    }
}
