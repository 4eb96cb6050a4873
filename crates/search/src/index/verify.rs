//! Reducing an index to what can be compared with the documents that it should hold.
//!
//! Postings are stored by term and documents come by key. To compare them without holding either,
//! each side is reduced to a digest for each document, which is a sum and so takes terms in any order.

use lodger_kv::Transaction;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Index;
use super::manifest::Manifest;
use super::view::{Overlaid, View};
use crate::document::Body;
use crate::error::ensure;
use crate::postings::{BlockReader, Blocks};
use crate::segment::{KEYS_PER_PAGE, Keys, Lengths, Terms};
use crate::{Config, Document, Result};

fn add_posting(digest: &mut u64, term: &[u8], field: u8, positions: &[u8]) {
    let hash = xxh3_64_with_seed(positions, xxh3_64_with_seed(term, field.into()));
    *digest = digest.wrapping_add(hash);
}

impl Config {
    /// Returns the digest that an index with `document` in it gives for its key.
    pub fn digest(&self, document: &Document) -> Result<u64> {
        self.digest_of(document.body())
    }

    fn digest_of(&self, body: Body<'_>) -> Result<u64> {
        let mut digest = body.words()?.into();
        let mut entries = Vec::new();
        body.read_entries(self.fields.len(), &mut entries)?;
        let in_order = entries.is_sorted_by_key(|entry| entry.term);
        ensure(in_order, "a logged document's terms are out of order")?;
        entries.iter().for_each(|it| add_posting(&mut digest, it.term, it.field, it.positions));
        Ok(digest)
    }
}

impl Index<'_> {
    /// Reads the whole index, checks its structure, and gives `visit` the key and
    /// [digest](Config::digest) of each document, in no order. It holds one segment's digests at a time.
    pub fn audit(&self, tx: &Transaction, mut visit: impl FnMut(&[u8], u64)) -> Result<()> {
        let index = self.uncached();
        let view = View::read(&index, tx)?;
        self.check_for_strays(tx)?;
        for change in &view.logged {
            visit(change.key(), self.config.digest_of(change.body())?);
        }
        let mut segments = view.segments.iter();
        segments.try_for_each(|segment| visit_live(segment, digest_postings(segment)?, &mut visit))
    }

    /// Checks that there are no keys between the ranges that the manifest accounts for.
    fn check_for_strays(&self, tx: &Transaction) -> Result<()> {
        let manifest = Manifest::read(self, tx.snapshot())?;
        let outputs = manifest.merges.iter().map(|merge| &merge.output);
        let segments = manifest.segments.iter().chain(outputs);
        let mut owned: Vec<_> = segments.map(|it| self.layout.segment(it.id).all()).collect();
        owned.push(self.layout.log_after(manifest.folded));
        owned.push((self.layout.manifest()..=self.layout.manifest()).into());
        owned.sort_by(|a, b| a.start().cmp(b.start()));
        let mut rest = self.layout.0.range();
        let mut gaps = Vec::new();
        for range in owned {
            gaps.push(rest.clone().before(range.start()));
            rest = rest.intersect(range.end()..);
        }
        gaps.into_iter().chain([rest]).try_for_each(|gap| {
            let stray = tx.snapshot().range(gap).limit(1).next().transpose()?;
            ensure(stray.is_none(), "it has keys that nothing refers to")
        })
    }
}

/// Returns a digest for each document, and checks what the dictionary says of each term.
fn digest_postings(Overlaid { segment, .. }: &Overlaid<'_>) -> Result<Vec<u64>> {
    let mut digests = vec![0; segment.summary.docs as usize];
    let mut terms = Terms::from(segment, &[], 64)?;
    let mut previous = None;
    let directory = Terms::directory(segment)?;
    while let Some(term) = terms.term() {
        ensure(previous.as_deref() < Some(term), "terms are out of order")?;
        let term = &*previous.insert(term.to_vec());
        let page = directory.as_ref().map_or(0, |directory| directory.page_of(term));
        ensure(page == terms.page(), "a term doesn't lead to its page")?;
        let mut docs = 0;
        let mut last = None;
        let mut ends = Vec::new();
        terms.each_block(|block| {
            let mut block = BlockReader::new(block, segment.shape);
            while let Some(posting) = block.next()? {
                ensure(last <= Some(posting.doc), "postings are out of order")?;
                docs += u32::from(last.replace(posting.doc) != Some(posting.doc));
                add_posting(
                    &mut digests[posting.doc as usize],
                    term,
                    posting.field,
                    block.positions()?,
                );
            }
            ends.extend(last);
            Ok(())
        })?;
        let list = terms.list()?;
        ensure(list.docs == docs, "a term's count of documents is wrong")?;
        if let Blocks::Stored { last_docs, .. } = list.blocks()? {
            ensure(last_docs == ends, "a term's list of blocks is wrong")?;
        }
        terms.advance()?;
    }
    Ok(digests)
}

/// Adds keys and lengths to the digests, and checks the segment's totals.
fn visit_live(
    Overlaid { segment, dead }: &Overlaid<'_>,
    digests: Vec<u64>,
    visit: &mut impl FnMut(&[u8], u64),
) -> Result<()> {
    let mut keys = Keys::new(segment);
    let lengths = Lengths::from(segment, 0)?;
    let directory = Keys::directory(segment)?;
    let mut previous = None;
    let mut live = 0;
    let mut words = 0;
    for (doc, digest) in (0..).zip(digests) {
        let key = keys.get(segment, doc)?;
        let length = u64::from(lengths.get(doc)?);
        ensure(previous.as_deref() < Some(key), "keys are out of order")?;
        previous = Some(key.to_vec());
        let page = directory.as_ref().map_or(0, |directory| directory.page_of(key));
        ensure(page == doc / KEYS_PER_PAGE, "a key doesn't lead to its document")?;
        if dead.contains(doc) {
            continue;
        }
        visit(key, digest.wrapping_add(length));
        live += 1;
        words += length;
    }
    let totals = (segment.summary.live(), segment.summary.words);
    ensure(totals == (live, words), "a segment's totals are wrong")
}
