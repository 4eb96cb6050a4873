//! The primitives of every stored value: varints, counted bytes and front-coded bytes.

use std::cmp::Ordering;

use crate::error::ensure;
use crate::{Error, Result};

/// Appends primitives to a value.
pub(crate) trait Output {
    fn varint(&mut self, number: impl Into<u64>);

    /// Writes a length, then the bytes.
    fn counted(&mut self, bytes: &[u8]);

    /// Writes how much `bytes` shares with `previous`, then the rest, and makes it the previous.
    fn front_coded(&mut self, previous: &mut Vec<u8>, bytes: &[u8]);
}

impl Output for Vec<u8> {
    #[inline]
    fn varint(&mut self, number: impl Into<u64>) {
        let mut rest = number.into();
        while rest >= 0x80 {
            self.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.push(rest as u8);
    }

    #[inline]
    fn counted(&mut self, bytes: &[u8]) {
        self.varint(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }

    #[inline]
    fn front_coded(&mut self, previous: &mut Vec<u8>, bytes: &[u8]) {
        let shared = shared_length(previous, bytes);
        self.varint(shared as u64);
        self.counted(&bytes[shared..]);
        previous.truncate(shared);
        previous.extend_from_slice(&bytes[shared..]);
    }
}

#[inline]
fn shared_length(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// The part of a value that is yet to be read. Reading past its end is an error.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Input<'a>(pub(crate) &'a [u8]);

impl<'a> Input<'a> {
    pub(crate) fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn varint(&mut self) -> Result<u64> {
        match *self.0 {
            [byte @ ..0x80, ref rest @ ..] => {
                self.0 = rest;
                Ok(byte.into())
            }
            [low, high @ ..0x80, ref rest @ ..] => {
                self.0 = rest;
                Ok(u64::from(low & 0x7f) | u64::from(high) << 7)
            }
            _ => {
                let number;
                (number, *self) = self.long_varint()?;
                Ok(number)
            }
        }
    }

    /// It takes a copy, so that the input of a hot loop can stay in registers.
    fn long_varint(self) -> Result<(u64, Self)> {
        let mut number = 0;
        for (at, &byte) in self.0.iter().enumerate().take(10) {
            number |= u64::from(byte & 0x7f) << (7 * at);
            if byte < 0x80 {
                return Ok((number, Self(&self.0[at + 1..])));
            }
        }
        Err(Error::corrupt("a number has no end"))
    }

    /// Reads a varint that must fit `T`.
    #[inline]
    pub(crate) fn number<T: TryFrom<u64>>(&mut self) -> Result<T> {
        T::try_from(self.varint()?).map_err(|_| Error::corrupt("a number is out of range"))
    }

    /// Reads `count` varints without decoding them.
    #[inline]
    pub(crate) fn varints(&mut self, count: usize) -> Result<&'a [u8]> {
        const LAST_BYTES: u64 = u64::from_le_bytes([0x80; 8]);
        let mut left = count;
        let mut length = 0;
        // Eight bytes can't end more than eight numbers.
        while left >= 8
            && let Some(word) = self.0[length..].first_chunk()
        {
            let ends = (!u64::from_le_bytes(*word) & LAST_BYTES) >> 7;
            left -= (ends.wrapping_mul(LAST_BYTES >> 7) >> 56) as usize;
            length += 8;
        }
        while left > 0 {
            let Some(&byte) = self.0.get(length) else { return self.take(usize::MAX) };
            left -= usize::from(byte < 0x80);
            length += 1;
        }
        self.take(length)
    }

    #[inline]
    pub(crate) fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(|| Error::corrupt("a value ends early"))
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N)?);
        Ok(array)
    }

    #[inline]
    pub(crate) fn counted(&mut self) -> Result<&'a [u8]> {
        let length = self.number()?;
        self.take(length)
    }

    /// Turns `previous` into the bytes that come next.
    #[inline]
    pub(crate) fn front_coded(&mut self, previous: &mut Vec<u8>) -> Result<()> {
        let shared = self.number()?;
        ensure(shared <= previous.len(), "a shared prefix is too long")?;
        previous.truncate(shared);
        previous.extend_from_slice(self.counted()?);
        Ok(())
    }

    /// Reads a count, then that many items.
    pub(crate) fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        (0..self.varint()?).map(|_| item(self)).collect()
    }
}

/// Compares rising front-coded entries with a goal, without spelling them out.
pub(crate) struct Seeker<'a> {
    goal: &'a [u8],
    /// How much of the goal the last entry had, which was before it.
    matched: usize,
}

impl<'a> Seeker<'a> {
    pub(crate) fn new(goal: &'a [u8]) -> Self {
        Self { goal, matched: 0 }
    }

    /// Reads an entry and compares it with the goal. All that came before it must have been less.
    #[inline(always)]
    pub(crate) fn compare_next(&mut self, input: &mut Input<'_>) -> Result<Ordering> {
        let (shared, suffix): (usize, _) = (input.number()?, input.counted()?);
        Ok(self.matched.cmp(&shared).then_with(|| {
            let rest = &self.goal[shared..];
            let same = shared_length(suffix, rest);
            self.matched += same;
            suffix.get(same).cmp(&rest.get(same))
        }))
    }
}
