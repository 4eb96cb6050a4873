//! The primitives of every stored value: varints, counted bytes and front-coded bytes.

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

    fn front_coded(&mut self, previous: &mut Vec<u8>, bytes: &[u8]) {
        let shared = previous.iter().zip(bytes).take_while(|(a, b)| a == b).count();
        self.varint(shared as u64);
        self.counted(&bytes[shared..]);
        previous.truncate(shared);
        previous.extend_from_slice(&bytes[shared..]);
    }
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
            _ => self.long_varint(),
        }
    }

    fn long_varint(&mut self) -> Result<u64> {
        let mut number = 0;
        for (at, &byte) in self.0.iter().enumerate().take(10) {
            number |= u64::from(byte & 0x7f) << (7 * at);
            if byte < 0x80 {
                self.0 = &self.0[at + 1..];
                return Ok(number);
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
        let Some(last) = count.checked_sub(1) else { return Ok(&[]) };
        let end = self.0.iter().enumerate().filter(|(_, byte)| **byte < 0x80).nth(last);
        self.take(end.map_or(usize::MAX, |(at, _)| at + 1))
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
