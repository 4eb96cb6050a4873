//! Reading a block, a run at a time.

use super::packing::Packed;
use super::{Doc, Posting, RUN, Shape, WIDTH_BITS, field_bits};
use crate::codec::Input;
use crate::document::LAST_POSITION;
use crate::error::ensure;
use crate::{Error, Result};

/// Reads the postings of a block in order.
pub(crate) struct BlockReader<'a> {
    later_runs: Input<'a>,
    /// The last document of the runs before those.
    last: Doc,
    shape: Shape,
    field_bits: u32,

    /// The postings of this run. `places` has the field in its low bits.
    docs: [Doc; RUN],
    places: [u32; RUN],
    /// How many positions the run has up to the end of each posting.
    ends: [u32; RUN],
    /// A bit for each posting that is yet to be returned.
    unreturned: u32,
    /// Which positions are those of the posting that was returned last.
    current: (u32, u32),
    /// The run's positions, without so many as have been passed.
    positions: Input<'a>,
    passed: u32,
    /// Whether each position is one byte, so that none need be passed.
    is_flat: bool,
}

impl<'a> BlockReader<'a> {
    #[inline]
    pub(crate) fn new(block: &'a [u8], shape: Shape) -> Self {
        Self {
            later_runs: Input(block),
            last: 0,
            shape,
            field_bits: field_bits(shape.fields),
            docs: [0; RUN],
            places: [0; RUN],
            ends: [0; RUN],
            unreturned: 0,
            current: (0, 0),
            positions: Input::default(),
            passed: 0,
            is_flat: true,
        }
    }

    #[inline(always)]
    pub(crate) fn next(&mut self) -> Result<Option<Posting>> {
        self.next_among(&mut None)
    }

    /// Returns the next posting of a document in `within`, which rise, and drops those that it has
    /// passed. `None` stands for all documents.
    #[inline(always)]
    pub(crate) fn next_among(&mut self, within: &mut Option<&[Doc]>) -> Result<Option<Posting>> {
        while self.unreturned == 0 {
            if self.later_runs.is_empty() || within.is_some_and(<[Doc]>::is_empty) {
                return Ok(None);
            }
            self.read_run(within)?;
        }
        let at = self.unreturned.trailing_zeros() as usize % RUN;
        self.unreturned &= self.unreturned - 1;
        let start = if at == 0 { 0 } else { self.ends[at - 1] };
        self.current = (start, self.ends[at]);
        let field = (self.places[at] & ((1 << self.field_bits) - 1)) as u8;
        Ok(Some(Posting { doc: self.docs[at], field, count: self.ends[at] - start }))
    }

    /// Takes the encoded positions of the posting that was returned last.
    #[inline(always)]
    pub(crate) fn positions(&mut self) -> Result<&'a [u8]> {
        let (start, end) = self.current;
        if self.is_flat {
            return Ok(self.positions.0.get(start as usize..end as usize).unwrap_or_default());
        }
        self.positions.varints(start.saturating_sub(self.passed) as usize)?;
        self.passed = end;
        self.positions.varints((end - start) as usize)
    }

    /// Reads the next run that could have a wanted document.
    fn read_run(&mut self, within: &mut Option<&[Doc]>) -> Result<()> {
        let goal = within.and_then(<[Doc]>::first).map_or(0, |&doc| doc);
        let mut runs = self.later_runs;
        loop {
            let head = runs.number::<usize>()?;
            let before = self.last;
            if head & 1 == 0 {
                self.later_runs = Input::default();
                return self.read_last_run(head >> 1, runs, within);
            }
            self.last = before.saturating_add(runs.number()?);
            let places = Packed::read(&mut runs, head >> 1 & ((1 << WIDTH_BITS) - 1))?;
            let counts = Packed::read(&mut runs, head >> 1 >> WIDTH_BITS)?;
            let positions = runs.counted()?;
            if self.last < goal {
                continue;
            }
            self.later_runs = runs;
            places.unpack(&mut self.places);
            ensure(self.add_up_docs(before, RUN)? == self.last, "a run ends elsewhere")?;
            self.choose(RUN, within);
            if self.unreturned != 0 {
                counts.unpack(&mut self.ends);
                self.add_up_counts(RUN, positions)?;
            }
            return Ok(());
        }
    }

    fn read_last_run(
        &mut self,
        postings: usize,
        mut run: Input<'a>,
        within: &mut Option<&[Doc]>,
    ) -> Result<()> {
        ensure((1..=RUN).contains(&postings), "a run has a wrong length")?;
        for (place, count) in self.places.iter_mut().zip(&mut self.ends).take(postings) {
            let head: u32 = run.number()?;
            *place = head >> 1;
            *count = if head & 1 == 0 { 0 } else { run.number()? };
        }
        self.last = self.add_up_docs(self.last, postings)?;
        self.choose(postings, within);
        self.add_up_counts(postings, run.0)
    }

    /// Turns steps into documents, and returns the last.
    #[inline(always)]
    fn add_up_docs(&mut self, before: Doc, postings: usize) -> Result<Doc> {
        let mut last = u64::from(before);
        let places = &self.places[..postings];
        for (doc, place) in self.docs.iter_mut().zip(places) {
            last += u64::from(place >> self.field_bits);
            *doc = last as Doc;
        }
        let mask = (1 << self.field_bits) - 1;
        let fields = self.shape.fields as u32;
        let has_fields = mask < fields || places.iter().all(|place| place & mask < fields);
        if has_fields && last < self.shape.docs.into() {
            return Ok(last as Doc);
        }
        Err(Error::corrupt("a posting is out of range"))
    }

    /// Turns `ends` from counts less one into what it should be.
    #[inline(always)]
    fn add_up_counts(&mut self, postings: usize, positions: &'a [u8]) -> Result<()> {
        let mut total = 0;
        for end in &mut self.ends[..postings] {
            total += u64::from(*end) + 1;
            *end = total as u32;
        }
        self.positions = Input(positions);
        self.passed = 0;
        self.is_flat = total == positions.len() as u64;
        let is_sound = total <= positions.len() as u64 && (!self.is_flat || positions.is_ascii());
        ensure(is_sound, "a run lacks positions")
    }

    /// Marks the postings to return.
    #[inline(always)]
    fn choose(&mut self, postings: usize, within: &mut Option<&[Doc]>) {
        let Some(within) = within else {
            self.unreturned = u32::MAX >> (RUN - postings);
            return;
        };
        let mut chosen = 0;
        let mut passed = 0;
        let last = self.last;
        if within.get(2 * RUN).is_some_and(|&doc| doc <= last) {
            passed = within.partition_point(|&doc| doc <= last);
            for (at, doc) in self.docs[..postings].iter().enumerate() {
                chosen |= u32::from(within[..passed].binary_search(doc).is_ok()) << at;
            }
        } else {
            self.docs[postings..].fill(Doc::MAX);
            for &wanted in within.iter().take_while(|&&doc| doc <= last) {
                chosen |= postings_of(&self.docs, wanted);
                passed += 1;
            }
        }
        self.unreturned = chosen;
        // The last document may go on in the next run.
        *within = &within[passed - usize::from(within[..passed].last() == Some(&last))..];
    }
}

/// Returns a bit for each posting of `doc`. No branch depends on whether it has one.
#[inline(always)]
fn postings_of(docs: &[Doc; RUN], doc: Doc) -> u32 {
    let mut at = 0;
    for step in [16, 8, 4, 2, 1] {
        at += step * usize::from(docs[at + step - 1] < doc);
    }
    let mut bits = u32::from(docs[at] == doc) << at;
    while docs.get(at + 1) == Some(&doc) {
        at += 1;
        bits |= 1 << at;
    }
    bits
}

/// Decodes positions.
#[inline]
pub(crate) fn each_position(encoded: &[u8], mut visit: impl FnMut(u32)) -> Result<()> {
    let mut input = Input(encoded);
    let mut position = 0u32;
    while !input.is_empty() {
        position = position.saturating_add(input.number()?);
        ensure(position <= LAST_POSITION, "a position is out of range")?;
        visit(position);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::{BlockReader, Doc, Shape};
    use crate::codec::Output;
    use crate::postings::{BlockWriter, Blocks};

    #[test]
    fn any_choice_of_documents_gives_their_postings() {
        let mut rng = fastrand::Rng::with_seed(1);
        let shape = Shape { docs: 600, fields: 3 };
        for _ in 0..500 {
            let one_in = 1 << rng.u8(..7);
            let wanted_one_in = 1 << rng.u8(..8);
            let longest_step = [100, 1000][rng.usize(..2)];
            let mut writer = BlockWriter::new(shape.fields);
            let mut postings = Vec::new();
            for (doc, field) in (0..shape.docs).flat_map(|doc| [0, 1, 2].map(|it| (doc, it))) {
                if rng.u32(..one_in) == 0 {
                    let count = rng.u32(1..4);
                    let mut positions = Vec::new();
                    (0..count).for_each(|_| positions.varint(rng.u32(1..longest_step)));
                    writer.push(doc, field, &positions).unwrap();
                    postings.push((doc, field, count, positions));
                }
            }
            let wanted: Vec<Doc> =
                (0..shape.docs).filter(|_| rng.u32(..wanted_one_in) == 0).collect();
            postings.retain(|(doc, ..)| wanted.binary_search(doc).is_ok());

            let list = writer.into_list().unwrap();
            let Blocks::Inline(block) = list.blocks().unwrap() else { unreachable!() };
            let mut reader = BlockReader::new(block, shape);
            let mut within = Some(&wanted[..]);
            let mut found = Vec::new();
            while let Some(it) = reader.next_among(&mut within).unwrap() {
                found.push((it.doc, it.field, it.count, reader.positions().unwrap().to_vec()));
            }
            assert_eq!(found, postings);
        }
    }
}
