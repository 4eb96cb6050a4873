//! Reading a packed tuple, an element at a time.

use std::borrow::Cow;

use super::{Element, MAX_DEPTH, Unpack, code};
use crate::{Error, Result, Versionstamp};

/// Reads the elements of a packed tuple one by one.
#[derive(Clone, Debug)]
pub struct Unpacker<'a> {
    rest: &'a [u8],
    /// 0xFF inside a descending element, whose bytes are inverted.
    mask: u8,
}

pub(super) fn malformed(reason: impl std::fmt::Display) -> Error {
    Error::invalid(format!("can't unpack the tuple: {reason}"))
}

fn cut_off() -> Error {
    malformed("it ends too early")
}

impl<'a> Unpacker<'a> {
    /// Starts at the first element of `packed`.
    pub fn new(packed: &'a [u8]) -> Self {
        Self { rest: packed, mask: 0 }
    }

    /// Reads the next element or elements as a `T`.
    pub fn read<T: Unpack<'a>>(&mut self) -> Result<T> {
        T::unpack_from(self)
    }

    /// Reads the next element, or what is inside it if it is [descending](super::Desc).
    #[inline]
    pub fn read_either_way(&mut self) -> Result<Element<'a>> {
        if self.eat(code::DESC) {
            self.descending(|inner| inner.element(1))
        } else {
            self.element(0)
        }
    }

    /// Passes over `count` elements and returns their bytes. Text isn't checked to be UTF-8.
    pub fn skip(&mut self, count: usize) -> Result<&'a [u8]> {
        let start = self.rest;
        (0..count).try_for_each(|_| self.pass(0))?;
        Ok(&start[..start.len() - self.rest.len()])
    }

    /// Returns the bytes that haven't been read.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Passes over an element, without decoding those that are common in keys.
    fn pass(&mut self, depth: usize) -> Result<()> {
        if self.eat(code::STRING) {
            self.escaped().map(drop)
        } else if depth < MAX_DEPTH && self.eat(code::DESC) {
            self.descending(|inner| inner.pass(depth + 1))
        } else {
            self.element(depth).map(drop)
        }
    }

    pub(super) fn element(&mut self, depth: usize) -> Result<Element<'a>> {
        if depth > MAX_DEPTH {
            return Err(malformed(format_args!("it is nested more than {MAX_DEPTH} deep")));
        }
        Ok(match self.byte()? {
            code::NULL => Element::Null,
            code::BYTES => Element::Bytes(self.escaped()?),
            code::STRING => Element::String(match self.escaped()? {
                Cow::Borrowed(bytes) => str::from_utf8(bytes).map_err(malformed)?.into(),
                Cow::Owned(bytes) => String::from_utf8(bytes).map_err(malformed)?.into(),
            }),
            code::TUPLE => Element::Tuple(self.nested(depth + 1)?),
            code @ code::LONG_NEGATIVE..=code::LONG_POSITIVE => Element::Int(self.integer(code)?),
            code::FLOAT => Element::Float(f32::from_be_bytes(self.float()?)),
            code::DOUBLE => Element::Double(f64::from_be_bytes(self.float()?)),
            code::FALSE => Element::Bool(false),
            code::TRUE => Element::Bool(true),
            code::UUID => Element::Uuid(self.fixed()?),
            code::VERSIONSTAMP => Element::Versionstamp(Versionstamp::from_bytes(self.fixed()?)),
            code::DESC => {
                Element::Desc(Box::new(self.descending(|inner| inner.element(depth + 1))?))
            }
            code => return Err(malformed(format_args!("{code:#04x} is not a type code"))),
        })
    }

    /// Reads with `read` what follows the code of a descending element.
    pub(super) fn descending<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.mask = !self.mask;
        let open_ended = self.peek().is_some_and(code::is_open_ended);
        let value = read(self)?;
        if open_ended && !self.eat(0) {
            return Err(malformed("a descending element has no terminator"));
        }
        self.mask = !self.mask;
        Ok(value)
    }

    /// Takes the next byte if it is `byte`.
    pub(super) fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    fn peek(&self) -> Option<u8> {
        self.rest.first().map(|byte| byte ^ self.mask)
    }

    fn byte(&mut self) -> Result<u8> {
        self.fixed().map(|[byte]| byte)
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk::<N>().ok_or_else(cut_off)?;
        self.rest = rest;
        Ok(bytes.map(|byte| byte ^ self.mask))
    }

    fn escaped(&mut self) -> Result<Cow<'a, [u8]>> {
        let mut unescaped = Vec::new();
        loop {
            let len = self.rest.iter().position(|&byte| byte == self.mask).ok_or_else(cut_off)?;
            let run = &self.rest[..len];
            self.rest = &self.rest[len + 1..];
            let goes_on = self.eat(code::ESCAPE);
            if !goes_on && unescaped.is_empty() && self.mask == 0 {
                return Ok(run.into());
            }
            unescaped.extend(run.iter().map(|byte| byte ^ self.mask));
            if !goes_on {
                return Ok(unescaped.into());
            }
            unescaped.push(0);
        }
    }

    fn nested(&mut self, depth: usize) -> Result<Vec<Element<'a>>> {
        let mut elements = Vec::new();
        loop {
            if !self.eat(0) {
                elements.push(self.element(depth)?);
            } else if self.eat(code::ESCAPE) {
                elements.push(Element::Null);
            } else {
                return Ok(elements);
            }
        }
    }

    fn integer(&mut self, code: u8) -> Result<i128> {
        let negative = code < code::ZERO;
        let len = match code {
            code::LONG_NEGATIVE => !self.byte()?,
            code::LONG_POSITIVE => self.byte()?,
            _ => code.abs_diff(code::ZERO),
        };
        let too_wide = || malformed("an integer is wider than 128 bits");
        if len > 16 {
            return Err(too_wide());
        }
        let mut magnitude = 0;
        for _ in 0..len {
            let byte = self.byte()?;
            magnitude = magnitude << 8 | u128::from(if negative { !byte } else { byte });
        }
        let value = if negative {
            0i128.checked_sub_unsigned(magnitude)
        } else {
            magnitude.try_into().ok()
        };
        value.ok_or_else(too_wide)
    }

    fn float<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bits = self.fixed::<N>()?;
        if bits[0] & 0x80 == 0 {
            return Ok(bits.map(|byte| !byte));
        }
        bits[0] ^= 0x80;
        Ok(bits)
    }
}
