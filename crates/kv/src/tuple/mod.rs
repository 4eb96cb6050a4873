//! Keys that sort as the values in them do.
//!
//! The encoding is FoundationDB's, with one addition: [`Desc`] reverses the order of an element.
//! A tuple packs as its elements one after another, so packed tuples can be concatenated, and Rust
//! tuples inside each other are flattened. To nest one, use [`Element::Tuple`].
//!
//! ```
//! use lodger_kv::tuple::{Desc, pack, unpack};
//!
//! assert!(pack(("a", -1)) < pack(("a", 2)));
//! assert!(pack(("a", Desc(2))) < pack(("a", Desc(-1))));
//! assert_eq!(unpack::<(String, i32)>(&pack(("a", -1)))?, ("a".to_owned(), -1));
//! # Ok::<(), lodger_kv::Error>(())
//! ```

mod decode;
mod encode;
mod typed;

use std::borrow::Cow;

pub use decode::Unpacker;

use crate::{Result, Versionstamp};

/// How deep nested and descending elements may lie inside each other when they are unpacked.
pub const MAX_DEPTH: usize = 64;

/// One value of any type. Types sort in the order in which they are listed here.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Element<'a> {
    /// No value.
    Null,
    /// Bytes.
    Bytes(Cow<'a, [u8]>),
    /// Text, in code point order.
    String(Cow<'a, str>),
    /// A nested tuple.
    Tuple(Vec<Element<'a>>),
    /// An integer of any width.
    Int(i128),
    /// A 32-bit float, in the order of [`f32::total_cmp`].
    Float(f32),
    /// A 64-bit float, in the order of [`f64::total_cmp`].
    Double(f64),
    /// `false`, then `true`.
    Bool(bool),
    /// A UUID.
    Uuid([u8; 16]),
    /// A place in commit order.
    Versionstamp(Versionstamp),
    /// An element in reverse order.
    Desc(Box<Element<'a>>),
}

/// Packs one element so that it sorts in reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Desc<T>(pub T);

/// Elements that are already packed, to be copied into a longer tuple.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packed<'a>(pub &'a [u8]);

/// A value that packs as zero or more elements.
pub trait Pack {
    /// Appends the elements to `out`.
    fn pack_into(&self, out: &mut Vec<u8>);
}

/// A value that can be read back from packed elements.
pub trait Unpack<'a>: Sized {
    /// Takes the value's elements from the front of `input`.
    fn unpack_from(input: &mut Unpacker<'a>) -> Result<Self>;
}

/// Packs a tuple.
pub fn pack(tuple: impl Pack) -> Vec<u8> {
    let mut out = Vec::with_capacity(32);
    tuple.pack_into(&mut out);
    out
}

/// Unpacks a tuple that takes up the whole of `bytes`. For any tuple, ask for a `Vec<Element>`.
pub fn unpack<'a, T: Unpack<'a>>(bytes: &'a [u8]) -> Result<T> {
    let mut input = Unpacker::new(bytes);
    let tuple = input.read()?;
    match input.rest() {
        [] => Ok(tuple),
        _ => Err(decode::malformed("it has more elements than expected")),
    }
}

/// The first byte of each type of element.
pub(crate) mod code {
    pub(crate) const NULL: u8 = 0x00;
    pub(crate) const BYTES: u8 = 0x01;
    pub(crate) const STRING: u8 = 0x02;
    pub(crate) const TUPLE: u8 = 0x05;
    pub(crate) const LONG_NEGATIVE: u8 = 0x0b;
    /// An integer of up to eight bytes has this code, plus its length if positive, or else minus.
    pub(crate) const ZERO: u8 = 0x14;
    pub(crate) const LONG_POSITIVE: u8 = 0x1d;
    pub(crate) const FLOAT: u8 = 0x20;
    pub(crate) const DOUBLE: u8 = 0x21;
    pub(crate) const FALSE: u8 = 0x26;
    pub(crate) const TRUE: u8 = 0x27;
    pub(crate) const UUID: u8 = 0x30;
    pub(crate) const VERSIONSTAMP: u8 = 0x33;
    /// The first of the codes that FoundationDB leaves to its users.
    pub(crate) const DESC: u8 = 0x40;
    /// Follows a zero byte that is content, not the end of a string or nested tuple.
    pub(crate) const ESCAPE: u8 = 0xff;

    /// Whether an element's bytes can also start a longer element, as `"a"` does `"a\0"`.
    ///
    /// Inverting bytes reverses their order only if none is a prefix of another, so inside a
    /// descending element these types get a second terminator.
    pub(super) fn is_open_ended(code: u8) -> bool {
        matches!(code, BYTES | STRING | TUPLE)
    }
}
