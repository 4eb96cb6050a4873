//! The documents that hold one term, in blocks that can be read one by one.
//!
//! A posting is a document, a field and the term's positions there. A block is a row of short
//! *runs*. Each but the last starts with its size and its last document, so a seek steps over it. A
//! run holds a number for each posting first and all positions after them, so a query that needs no
//! positions passes over none. The postings of one document are never split between runs.
//!
//! Most terms are rare, and their one small block lies in the dictionary. The others have a key for
//! each block, and the dictionary holds the last document of each, which is all that a seek needs.

use std::ops::Range;

use lodger_kv::Bytes;

use crate::codec::{Input, Output};
use crate::document::LAST_POSITION;
use crate::error::ensure;
use crate::{Error, Result};

/// A block ends with the document that takes it past this size.
const BLOCK_BYTES: usize = 2048;

/// A run ends with the document that takes it to so many postings.
const RUN_POSTINGS: u32 = 32;

/// The largest block that lies in the dictionary.
const INLINE_BYTES: usize = 192;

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
        let (first, mut last_docs, mut last) =
            (input.number()?, Vec::with_capacity(input.0.len()), 0u32);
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

/// Reads the postings of a block in order.
pub(crate) struct BlockReader<'a> {
    later_runs: Input<'a>,
    /// The last document of this run, or `Doc::MAX` if no run follows.
    run_last: Doc,
    heads: Input<'a>,
    positions: Input<'a>,
    /// Positions of earlier postings that nobody asked for.
    unread: usize,
    current: Posting,
    shape: Shape,
    field_bits: u32,
}

impl<'a> BlockReader<'a> {
    #[inline]
    pub(crate) fn new(block: &'a [u8], shape: Shape) -> Self {
        Self {
            later_runs: Input(block),
            run_last: 0,
            heads: Input::default(),
            positions: Input::default(),
            unread: 0,
            current: Posting { doc: 0, field: 0, count: 0 },
            shape,
            field_bits: field_bits(shape.fields),
        }
    }

    #[inline(always)]
    fn next_run(&mut self) -> Result<()> {
        let (head, runs) = (self.later_runs.number::<usize>()?, &mut self.later_runs);
        (self.current.doc, self.current.count, self.unread) = (self.run_last, 0, 0);
        if head & 1 == 0 {
            self.heads = Input(runs.take(head >> 1)?);
            (self.run_last, self.positions) = (Doc::MAX, std::mem::take(runs));
        } else {
            self.run_last = self.run_last.saturating_add(runs.number()?);
            self.heads = Input(runs.take(head >> 1)?);
            self.positions = Input(runs.counted()?);
        }
        Ok(())
    }

    /// Returns the next posting whose document isn't before `goal`.
    #[inline(always)]
    pub(crate) fn seek(&mut self, goal: Doc) -> Result<Option<Posting>> {
        while self.run_last < goal {
            self.next_run()?;
        }
        loop {
            match self.next()? {
                Some(posting) if posting.doc < goal => {}
                other => return Ok(other),
            }
        }
    }

    #[inline(always)]
    pub(crate) fn next(&mut self) -> Result<Option<Posting>> {
        while self.heads.is_empty() {
            if self.run_last == Doc::MAX {
                return Ok(None);
            }
            ensure(self.current.doc == self.run_last, "a run of postings ends elsewhere")?;
            self.next_run()?;
        }
        let head = self.heads.varint()?;
        let count = if head & 1 == 0 { 1 } else { self.heads.number()? };
        let field = (head >> 1) & ((1 << self.field_bits) - 1);
        let doc = u64::from(self.current.doc) + (head >> 1 >> self.field_bits);
        let in_range = doc < self.shape.docs.into() && field < self.shape.fields as u64;
        ensure(in_range && count > 0, "a posting is out of range")?;
        self.unread = self.unread.saturating_add(self.current.count as usize);
        self.current = Posting { doc: doc as Doc, field: field as u8, count };
        Ok(Some(self.current))
    }

    /// Takes the encoded positions of the posting that was read last.
    #[inline(always)]
    pub(crate) fn positions(&mut self) -> Result<&'a [u8]> {
        self.positions.varints(std::mem::take(&mut self.unread))?;
        self.positions.varints(std::mem::take(&mut self.current.count) as usize)
    }
}

/// Decodes positions.
#[inline]
pub(crate) fn each_position(encoded: &[u8], mut visit: impl FnMut(u32)) -> Result<()> {
    let (mut input, mut position) = (Input(encoded), 0u32);
    while !input.is_empty() {
        position = position.saturating_add(input.number()?);
        ensure(position <= LAST_POSITION, "a position is out of range")?;
        visit(position);
    }
    Ok(())
}

/// Builds one block.
pub(crate) struct BlockWriter {
    /// The finished runs, and the last document in them.
    runs: Vec<u8>,
    runs_last: Doc,
    heads: Vec<u8>,
    positions: Vec<u8>,
    postings_in_run: u32,
    last: Doc,
    docs: u32,
    field_bits: u32,
}

impl BlockWriter {
    pub(crate) fn new(fields: usize) -> Self {
        Self {
            runs: Vec::new(),
            runs_last: 0,
            heads: Vec::new(),
            positions: Vec::new(),
            postings_in_run: 0,
            last: 0,
            docs: 0,
            field_bits: field_bits(fields),
        }
    }

    /// Adds a posting. They must come in order of document.
    #[inline]
    pub(crate) fn push(&mut self, doc: Doc, field: u8, positions: &[u8]) -> Result<()> {
        let step = doc.checked_sub(self.last);
        let step = step.ok_or_else(|| Error::corrupt("postings are out of order"))?;
        if self.postings_in_run >= RUN_POSTINGS && step > 0 {
            self.end_run();
        }
        self.postings_in_run += 1;
        self.docs += u32::from(step > 0 || self.docs == 0);
        self.last = doc;
        let place = u64::from(step) << self.field_bits | u64::from(field);
        if let &[position] = positions {
            self.heads.varint(place << 1);
            self.positions.push(position);
            return Ok(());
        }
        let count = positions.iter().filter(|&&byte| byte < 0x80).count() as u64;
        self.heads.varint(place << 1 | u64::from(count > 1));
        if count > 1 {
            self.heads.varint(count);
        }
        self.positions.extend_from_slice(positions);
        Ok(())
    }

    fn end_run(&mut self) {
        self.runs.varint((self.heads.len() as u64) << 1 | 1);
        self.runs.varint(self.last - self.runs_last);
        self.runs.append(&mut self.heads);
        self.runs.counted(&self.positions);
        self.positions.clear();
        (self.runs_last, self.postings_in_run) = (self.last, 0);
    }

    fn len(&self) -> usize {
        self.runs.len() + self.heads.len() + self.positions.len()
    }

    /// Appends the block to `out`, starts a new one, and returns how many documents it had.
    #[inline]
    fn drain_into(&mut self, out: &mut Vec<u8>) -> u32 {
        if !self.runs.is_empty() {
            out.append(&mut self.runs);
        }
        out.varint((self.heads.len() as u64) << 1);
        out.append(&mut self.heads);
        out.append(&mut self.positions);
        (self.runs_last, self.postings_in_run, self.last) = (0, 0, 0);
        std::mem::take(&mut self.docs)
    }

    /// Makes a list that is this one block, of whatever size, unless it has no postings.
    pub(crate) fn into_list(mut self) -> Option<List> {
        (self.docs > 0).then(|| {
            let mut block = Vec::with_capacity(self.len() + 3);
            let docs = self.drain_into(&mut block);
            List { docs, is_inline: true, payload: 0..block.len(), page: block.into() }
        })
    }
}

/// Builds the lists of one term after another, and numbers their blocks.
pub(crate) struct ListWriter {
    block: BlockWriter,
    /// Documents in the finished blocks of this list, and the last of them.
    docs: u32,
    last: Doc,
    payload: Vec<u8>,
    pub(crate) next_block: u32,
    /// Blocks that are ready to be stored, with their numbers.
    pub(crate) finished: Vec<(u32, Vec<u8>)>,
}

impl ListWriter {
    pub(crate) fn new(fields: usize, next_block: u32) -> Self {
        let block = BlockWriter::new(fields);
        Self { block, docs: 0, last: 0, payload: Vec::new(), next_block, finished: Vec::new() }
    }

    #[inline]
    pub(crate) fn push(&mut self, doc: Doc, field: u8, positions: &[u8]) -> Result<()> {
        if self.block.len() >= BLOCK_BYTES && doc > self.block.last {
            self.end_block();
        }
        self.block.push(doc, field, positions)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.block.docs == 0
    }

    /// Ends the list, and appends what the dictionary keeps of it: a head, then counted bytes.
    pub(crate) fn finish(&mut self, out: &mut Vec<u8>) {
        let stored = self.docs > 0 || self.block.len() > INLINE_BYTES;
        if stored {
            self.end_block();
        } else {
            self.docs = self.block.drain_into(&mut self.payload);
        }
        out.varint(u64::from(self.docs) << 1 | u64::from(stored));
        out.counted(&self.payload);
        self.payload.clear();
        (self.docs, self.last) = (0, 0);
    }

    fn end_block(&mut self) {
        if self.docs == 0 {
            self.payload.varint(self.next_block);
        }
        self.payload.varint(self.block.last - self.last);
        self.last = self.block.last;
        let mut bytes = Vec::with_capacity(self.block.len() + 3);
        self.docs += self.block.drain_into(&mut bytes);
        self.finished.push((self.next_block, bytes));
        self.next_block = self.next_block.wrapping_add(1);
    }
}
