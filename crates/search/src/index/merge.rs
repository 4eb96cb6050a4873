//! Merging segments, a bounded step at a time.
//!
//! A merge first interleaves the documents of its inputs by key, and leaves out those that are dead
//! by then. It notes the *origin* of each, which gives every step after that the new number of every
//! old document. Then it goes through the terms in order. Between steps its place is in the manifest.
//!
//! Searches read the inputs until the last step, and documents go on dying there in the meantime.
//! The last step carries those deaths over, and swaps the output for the inputs.

use lodger_kv::{Reader, Transaction};

use super::Index;
use super::manifest::Manifest;
use crate::codec::{Input, Output};
use crate::error::ensure;
use crate::layout::Section;
use crate::order::Headed;
use crate::postings::{BlockReader, Doc};
use crate::segment::{
    Dead, Keys, Lengths, Rows, SEGMENT_DOCS, Segment, SegmentWriter, Summary, Terms,
};
use crate::{Error, Result};

/// An origin is a byte: the number of an input, and this flag if its next document was left out.
const LEFT_OUT: u8 = 0x80;

/// What a document or a term costs a step besides its bytes.
const OVERHEAD: usize = 16;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Merge {
    inputs: Vec<u64>,
    pub(super) output: Summary,
    /// The term to go on with, once the documents are done.
    next_term: Option<Vec<u8>>,
}

impl Merge {
    pub(super) fn new(inputs: &[Summary], output: Summary) -> Self {
        Self { inputs: inputs.iter().map(|input| input.id).collect(), output, next_term: None }
    }

    pub(super) fn has_input(&self, id: u64) -> bool {
        self.inputs.contains(&id)
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.varint(self.inputs.len() as u64);
        self.inputs.iter().for_each(|&id| out.varint(id));
        self.output.encode(out);
        out.varint(self.next_term.is_some());
        self.next_term.iter().for_each(|term| out.counted(term));
    }

    pub(super) fn decode(input: &mut Input<'_>) -> Result<Self> {
        let inputs = input.list(Input::varint)?;
        let output = Summary::decode(input)?;
        let next_term = input.list(|input| input.counted().map(<[u8]>::to_vec))?.pop();
        ensure(inputs.len() < LEFT_OUT.into(), "a merge has too many inputs")?;
        Ok(Self { inputs, output, next_term })
    }
}

impl Index<'_> {
    /// Works on the last merge of the manifest, and returns how much of `budget` that took.
    pub(super) fn merge(
        &self,
        tx: &mut Transaction,
        manifest: &mut Manifest,
        budget: usize,
    ) -> Result<usize> {
        let Some(mut merge) = manifest.merges.pop() else { return Ok(0) };
        let mut step = Step::resume(self, tx.snapshot(), manifest, &merge, budget)?;
        let known = step.origins;
        let mut writer = self.writer(merge.output);
        let mut origins = Vec::new();
        if merge.next_term.is_none() && step.copy_documents(&mut writer, &mut origins)? {
            merge.next_term = Some(Vec::new());
        }
        let is_done = match &mut merge.next_term {
            Some(next_term) => step.copy_terms(&mut writer, next_term)?,
            None => false,
        };
        let mut rows;
        (merge.output, rows) = writer.finish(!is_done);
        let spent = step.spent.max(1);
        let layout = self.layout.segment(merge.output.id);
        if is_done {
            step.carry_over_deaths(&mut merge.output, &mut rows)?;
            rows.store(tx, layout)?;
            self.swap(tx, manifest, &merge, known > 0)?;
        } else {
            if !origins.is_empty() {
                rows.push(Section::Origins, known as u32, origins);
            }
            rows.store(tx, layout)?;
            manifest.merges.push(merge);
        }
        Ok(spent)
    }

    fn swap(
        &self,
        tx: &mut Transaction,
        manifest: &mut Manifest,
        merge: &Merge,
        has_origins: bool,
    ) -> Result<()> {
        if has_origins {
            tx.clear_range(self.layout.segment(merge.output.id).section(Section::Origins))?;
        }
        for &id in &merge.inputs {
            tx.clear_range(self.layout.segment(id).all())?;
        }
        manifest.segments.retain(|segment| !merge.has_input(segment.id));
        manifest.segments.extend(Some(merge.output).filter(|output| output.docs > 0));
        Ok(())
    }
}

struct Step<'t> {
    inputs: Vec<Source<'t>>,
    /// How many origins earlier steps have stored.
    origins: usize,
    next_doc: Doc,
    spent: usize,
    budget: usize,
}

struct Source<'t> {
    segment: Segment<'t>,
    dead: Dead,
    /// The new number of each document that the merge has got to, unless it was left out.
    renumbered: Vec<Option<Doc>>,
}

impl<'t> Step<'t> {
    fn resume(
        index: &'t Index<'_>,
        reader: Reader<'t>,
        manifest: &Manifest,
        merge: &Merge,
        budget: usize,
    ) -> Result<Self> {
        let inputs = merge.inputs.iter().map(|&id| {
            let summary = manifest.segments.iter().find(|segment| segment.id == id);
            let summary = summary.ok_or_else(|| Error::corrupt("a merge has lost an input"))?;
            let segment = index.segment(reader, *summary);
            Ok(Source { dead: Dead::read(&segment)?, segment, renumbered: Vec::new() })
        });
        let inputs = inputs.collect::<Result<_>>()?;
        let mut step = Self { inputs, origins: 0, next_doc: 0, spent: 0, budget };
        for row in reader.range(index.layout.segment(merge.output.id).section(Section::Origins)) {
            let (_, origins) = row?;
            origins.iter().try_for_each(|&origin| step.renumber(origin))?;
            step.origins += origins.len();
        }
        ensure(step.next_doc == merge.output.docs, "a merge has lost its place")?;
        Ok(step)
    }

    fn renumber(&mut self, origin: u8) -> Result<()> {
        let input = self.inputs.get_mut(usize::from(origin & !LEFT_OUT));
        let input = input.filter(|it| it.renumbered.len() < it.segment.summary.docs as usize);
        let input = input.ok_or_else(|| Error::corrupt("an origin is out of range"))?;
        let is_kept = origin & LEFT_OUT == 0;
        input.renumbered.push(is_kept.then_some(self.next_doc));
        self.next_doc += u32::from(is_kept);
        ensure(self.next_doc <= SEGMENT_DOCS, "a merge has too many documents")
    }

    /// Returns whether all documents have been copied.
    fn copy_documents(
        &mut self,
        writer: &mut SegmentWriter,
        origins: &mut Vec<u8>,
    ) -> Result<bool> {
        let mut keys: Vec<Keys> = self.inputs.iter().map(|it| Keys::new(&it.segment)).collect();
        let lengths =
            self.inputs.iter().map(|it| Lengths::from(&it.segment, it.renumbered.len() as Doc));
        let lengths: Vec<_> = lengths.collect::<Result<_>>()?;
        // The next key of each input that has one, the lowest last.
        let mut queue: Vec<(Vec<u8>, usize)> = Vec::new();
        let mut enqueue = |queue: &mut Vec<(Vec<u8>, usize)>,
                           input: &Source<'_>,
                           at: usize,
                           mut key: Vec<u8>| {
            let doc = input.renumbered.len() as Doc;
            if doc < input.segment.summary.docs {
                keys[at].get(&input.segment, doc)?.clone_into(&mut key);
                let headed = Headed::new(&key);
                let lower =
                    queue.iter().rev().take_while(|(other, _)| Headed::new(other) < headed).count();
                queue.insert(queue.len() - lower, (key, at));
            }
            Ok::<_, Error>(())
        };
        for (at, input) in self.inputs.iter().enumerate() {
            enqueue(&mut queue, input, at, Vec::new())?;
        }
        while let Some((key, at)) = queue.pop() {
            let doc = self.inputs[at].renumbered.len() as Doc;
            let origin = if self.inputs[at].dead.contains(doc) {
                at as u8 | LEFT_OUT
            } else if self.spent >= self.budget && writer.is_between_pages() {
                writer.end_documents(true);
                return Ok(false);
            } else {
                writer.add_document(&key, lengths[at].get(doc)?);
                self.spent += key.len() + OVERHEAD;
                at as u8
            };
            self.renumber(origin)?;
            origins.push(origin);
            enqueue(&mut queue, &self.inputs[at], at, key)?;
        }
        writer.end_documents(false);
        Ok(true)
    }

    /// Copies terms from `term` on, and returns whether they are done. If not, `term` is the next.
    fn copy_terms(&mut self, writer: &mut SegmentWriter, term: &mut Vec<u8>) -> Result<bool> {
        let cursors = self.inputs.iter().map(|input| Terms::from(&input.segment, term, 16));
        let mut cursors: Vec<_> = cursors.collect::<Result<_>>()?;
        let mut postings = Vec::new();
        let mut positions = Vec::new();
        while let Some(lowest) = cursors.iter().filter_map(Terms::headed).min() {
            lowest.bytes.clone_into(term);
            if self.spent >= self.budget {
                return Ok(false);
            }
            let lowest = Some(Headed { head: lowest.head, bytes: term });
            let is_alone = cursors.iter().filter(|cursor| cursor.headed() == lowest).count() == 1;
            for (input, cursor) in self.inputs.iter().zip(&mut cursors) {
                if cursor.headed() != lowest {
                    continue;
                }
                cursor.each_block(|block| {
                    self.spent += block.len() + OVERHEAD;
                    let mut block = BlockReader::new(block, input.segment.shape);
                    while let Some(posting) = block.next()? {
                        let Some(&Some(doc)) = input.renumbered.get(posting.doc as usize) else {
                            continue;
                        };
                        if is_alone {
                            writer.add_posting(doc, posting.field, block.positions()?)?;
                            continue;
                        }
                        let start = positions.len();
                        match block.positions()? {
                            &[position] => positions.push(position),
                            several => positions.extend_from_slice(several),
                        }
                        postings.push((doc, posting.field, start..positions.len()));
                    }
                    Ok(())
                })?;
                cursor.advance()?;
            }
            // Each input's postings are a sorted run, which is what a stable sort is quickest at.
            postings.sort_by_key(|&(doc, ..)| doc);
            for (doc, field, range) in postings.drain(..) {
                writer.add_posting(doc, field, &positions[range])?;
            }
            positions.clear();
            writer.end_term(term);
        }
        Ok(true)
    }

    fn carry_over_deaths(self, output: &mut Summary, rows: &mut Rows) -> Result<()> {
        let mut dead = Dead::default();
        for input in self.inputs {
            let lengths = Lengths::read(&input.segment, input.dead.iter())?;
            for old in input.dead.iter() {
                if let Some(&Some(new)) = input.renumbered.get(old as usize) {
                    output.bury(new, lengths.get(old)?)?;
                    dead.insert(new);
                }
            }
        }
        if !dead.is_empty() {
            rows.push(Section::Dead, 0, dead.as_bytes().to_vec());
        }
        Ok(())
    }
}
