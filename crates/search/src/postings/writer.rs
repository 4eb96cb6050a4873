//! Building blocks and lists.

use super::{Doc, List, RUN, WIDTH_BITS, field_bits, packing};
use crate::codec::Output;
use crate::{Error, Result};

/// A block ends with the document that takes it past this size.
const BLOCK_BYTES: usize = 2048;

/// The largest block that lies in the dictionary.
const INLINE_BYTES: usize = 192;

/// Builds one block.
pub(crate) struct BlockWriter {
    /// The finished runs, and the last document in them.
    runs: Vec<u8>,
    runs_last: Doc,
    places: [u32; RUN],
    /// Each is one less than the number of positions.
    counts: [u32; RUN],
    positions: Vec<u8>,
    postings_in_run: usize,
    last: Doc,
    docs: u32,
    field_bits: u32,
}

impl BlockWriter {
    pub(crate) fn new(fields: usize) -> Self {
        Self {
            runs: Vec::new(),
            runs_last: 0,
            places: [0; RUN],
            counts: [0; RUN],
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
        if self.postings_in_run == RUN {
            self.end_run();
        }
        let at = self.postings_in_run;
        self.postings_in_run += 1;
        self.docs += u32::from(step > 0 || self.docs == 0);
        self.last = doc;
        self.places[at] = step << self.field_bits | u32::from(field);
        if let &[position] = positions {
            self.counts[at] = 0;
            self.positions.push(position);
        } else {
            let count = positions.iter().filter(|&&byte| byte < 0x80).count() as u32;
            self.counts[at] = count.saturating_sub(1);
            self.positions.extend_from_slice(positions);
        }
        Ok(())
    }

    fn end_run(&mut self) {
        let place_width = packing::width(&self.places);
        let count_width = packing::width(&self.counts);
        self.runs.varint((count_width << WIDTH_BITS | place_width) << 1 | 1);
        self.runs.varint(self.last - self.runs_last);
        packing::pack(&self.places, place_width, &mut self.runs);
        packing::pack(&self.counts, count_width, &mut self.runs);
        self.runs.counted(&self.positions);
        self.positions.clear();
        self.runs_last = self.last;
        self.postings_in_run = 0;
    }

    /// Returns about how long the block would be.
    fn len(&self) -> usize {
        self.runs.len() + 2 * self.postings_in_run + self.positions.len()
    }

    /// Appends the block to `out`, starts a new one, and returns how many documents it had.
    #[inline]
    fn drain_into(&mut self, out: &mut Vec<u8>) -> u32 {
        if !self.runs.is_empty() {
            out.append(&mut self.runs);
        }
        out.varint((self.postings_in_run as u64) << 1);
        for (&place, &count) in self.places.iter().zip(&self.counts).take(self.postings_in_run) {
            out.varint(place << 1 | u32::from(count > 0));
            if count > 0 {
                out.varint(count);
            }
        }
        out.append(&mut self.positions);
        self.runs_last = 0;
        self.postings_in_run = 0;
        self.last = 0;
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
        self.docs = 0;
        self.last = 0;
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
