//! Checking an index against the documents that it should hold.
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
use crate::segment::{Keys, Lengths, Terms};
use crate::{Document, ErrorKind, Result};

/// A difference between an index and its documents.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The key of the document, if it is about one.
    pub key: Option<Vec<u8>>,
    /// What is wrong.
    pub message: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Digest {
    words: u32,
    postings: u64,
}

impl Digest {
    fn add(&mut self, term: &[u8], field: u8, positions: &[u8]) {
        let hash = xxh3_64_with_seed(positions, xxh3_64_with_seed(term, field.into()));
        self.postings = self.postings.wrapping_add(hash);
    }
}

impl Index<'_> {
    /// Compares the index with `documents`, which must come in key order.
    ///
    /// Damage and a changed analyzer are problems, not errors. It holds every key in memory.
    pub fn verify(
        &self,
        tx: &Transaction,
        documents: impl Iterator<Item = (Vec<u8>, Document)>,
    ) -> Result<Vec<Problem>> {
        let mut stored = match self.stored_digests(tx) {
            Ok(stored) => stored.into_iter().peekable(),
            Err(error)
                if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::AnalyzerChanged) =>
            {
                return Ok(vec![Problem { key: None, message: error.to_string() }]);
            }
            Err(error) => return Err(error),
        };
        let about = |key, message: &str| Problem { key: Some(key), message: message.to_owned() };
        let surplus = |(key, _)| about(key, "the index has a document that it shouldn't");
        let mut problems = Vec::new();
        for (key, document) in documents {
            problems.extend(std::iter::from_fn(|| stored.next_if(|it| it.0 < key)).map(surplus));
            match stored.next_if(|it| it.0 == key) {
                None => problems.push(about(key, "the document is missing from the index")),
                Some((_, digest)) if digest != self.digest(document.body())? => {
                    problems.push(about(key, "the index has other words than the document"));
                }
                Some(_) => {}
            }
        }
        problems.extend(stored.map(surplus));
        Ok(problems)
    }

    fn digest(&self, body: Body<'_>) -> Result<Digest> {
        let (mut digest, mut entries) = (Digest { words: body.words()?, postings: 0 }, Vec::new());
        body.read_entries(self.config.fields.len(), &mut entries)?;
        let in_order = entries.is_sorted_by_key(|entry| entry.term);
        ensure(in_order, "a logged document's terms are out of order")?;
        entries.iter().for_each(|entry| digest.add(entry.term, entry.field, entry.positions));
        Ok(digest)
    }

    fn stored_digests(&self, tx: &Transaction) -> Result<Vec<(Vec<u8>, Digest)>> {
        let view = View::read(self, tx)?;
        self.check_for_strays(tx)?;
        let logged = view.logged.iter().map(|it| Ok((it.key().to_vec(), self.digest(it.body())?)));
        let mut digests: Vec<_> = logged.collect::<Result<_>>()?;
        for segment in &view.segments {
            digests.extend(live_documents(segment, digest_postings(segment)?)?);
        }
        digests.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(digests)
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
fn digest_postings(Overlaid { segment, .. }: &Overlaid<'_>) -> Result<Vec<Digest>> {
    let mut digests = vec![Digest::default(); segment.summary.docs as usize];
    let (mut terms, mut previous) = (Terms::from(segment, &[], 64)?, None);
    while let Some(term) = terms.term() {
        ensure(previous.as_deref() < Some(term), "terms are out of order")?;
        previous = Some(term.to_vec());
        let (mut docs, mut last, mut ends) = (0, None, Vec::new());
        terms.each_block(segment, |block| {
            let mut block = BlockReader::new(block, segment.shape)?;
            while let Some(posting) = block.next()? {
                ensure(last <= Some(posting.doc), "postings are out of order")?;
                docs += u32::from(last.replace(posting.doc) != Some(posting.doc));
                digests[posting.doc as usize].add(term, posting.field, block.positions()?);
            }
            ends.extend(last);
            Ok(())
        })?;
        let list = terms.list()?;
        ensure(list.docs == docs, "a term's count of documents is wrong")?;
        if let Blocks::Stored { last_docs, .. } = list.blocks {
            ensure(last_docs == ends, "a term's list of blocks is wrong")?;
        }
        terms.advance()?;
    }
    Ok(digests)
}

/// Adds keys and lengths to the digests, and checks the segment's totals.
fn live_documents(
    Overlaid { segment, dead }: &Overlaid<'_>,
    digests: Vec<Digest>,
) -> Result<Vec<(Vec<u8>, Digest)>> {
    let (mut keys, mut finder, mut lengths) =
        (Keys::default(), Keys::default(), Lengths::new(segment));
    let mut live = Vec::new();
    for (doc, digest) in (0..).zip(digests).filter(|&(doc, _)| !dead.contains(doc)) {
        let key = keys.get(segment, doc)?;
        ensure(finder.find(segment, key)? == Ok(doc), "a key doesn't lead to its document")?;
        live.push((key.to_vec(), Digest { words: lengths.get(segment, doc)?, ..digest }));
    }
    let words: u64 = live.iter().map(|(_, digest)| u64::from(digest.words)).sum();
    let totals = (segment.summary.live() as usize, segment.summary.words);
    ensure(totals == (live.len(), words), "a segment's totals are wrong")?;
    Ok(live)
}
