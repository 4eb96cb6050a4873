//! The documents that hold one term, in blocks that can be read one by one.
//!
//! A posting is a document, a field and the term's positions there. Its *place* is the step from the
//! document before it, with the field in the low bits. A block is a row of *runs* of 32 postings:
//!
//! | Run | Contents |
//! |---|---|
//! | Any but the last | Two widths, the step to its last document, bit-packed places, bit-packed counts, counted positions |
//! | The last, which may be short | Its length, a varint for each place and for each count over one, positions |
//!
//! So a seek steps over runs, and a query that needs no positions passes over none. The postings of
//! one document may be split between runs, but never between blocks.
//!
//! Most terms are rare, and their one small block lies in the dictionary. The others have a key for
//! each block, and the dictionary holds the last document of each, which is all that a seek needs.

mod packing;
mod reader;
mod writer;

use std::ops::Range;

use lodger_kv::Bytes;

pub(crate) use self::reader::{BlockReader, each_position};
pub(crate) use self::writer::{BlockWriter, ListWriter};
use crate::codec::Input;
use crate::{Error, Result};

/// The postings in a full run. A `u32` has a bit for each.
const RUN: usize = 32;

/// How much of the head of a run holds the width of its places.
const WIDTH_BITS: u32 = 5;

/// The number of a document within its segment.
pub(crate) type Doc = u32;

/// The postings of a term, or the way to them.
#[derive(Clone)]
pub(crate) struct List {
    /// How many documents have the term, dead ones included.
    pub(crate) docs: u32,
    is_inline: bool,
    /// The payload is a part of this, which saves a copy for each term of a prefix.
    page: Bytes,
    payload: Range<usize>,
}

pub(crate) enum Blocks<'a> {
    Inline(&'a [u8]),
    /// Blocks with consecutive numbers from `first`, and the last document in each.
    Stored {
        first: u32,
        last_docs: Vec<Doc>,
    },
}

impl List {
    /// Returns whether the bytes that follow this head in the dictionary are the block itself.
    pub(crate) fn is_inline(head: u64) -> bool {
        head & 1 == 0
    }

    /// Takes what [`ListWriter::finish`] wrote: a head, and the place of the counted bytes.
    pub(crate) fn new(head: u64, page: Bytes, payload: Range<usize>) -> Result<Self> {
        let docs = u32::try_from(head >> 1).map_err(|_| Error::corrupt("a count is too high"))?;
        Ok(Self { docs, is_inline: Self::is_inline(head), page, payload })
    }

    pub(crate) fn blocks(&self) -> Result<Blocks<'_>> {
        let mut input = Input(&self.page[self.payload.clone()]);
        if self.is_inline {
            return Ok(Blocks::Inline(input.0));
        }
        let first = input.number()?;
        let mut last_docs = Vec::with_capacity(input.0.len());
        let mut last = 0u32;
        while !input.is_empty() {
            last = last.saturating_add(input.number()?);
            last_docs.push(last);
        }
        Ok(Blocks::Stored { first, last_docs })
    }
}

/// What a block must be read with: the bounds of its document and field numbers.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) docs: u32,
    pub(crate) fields: usize,
}

fn field_bits(fields: usize) -> u32 {
    fields.next_power_of_two().trailing_zeros()
}

#[derive(Clone, Copy)]
pub(crate) struct Posting {
    pub(crate) doc: Doc,
    pub(crate) field: u8,
    /// How many positions there are.
    pub(crate) count: u32,
}
