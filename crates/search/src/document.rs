//! An analyzed document: its terms in order, each with the places where it occurs.
//!
//! Each field counts positions from zero. The texts of one field lie so far apart that no phrase or
//! proximity query can reach from one into the next.

use std::ops::Range;

use crate::analysis::{Purpose, push_term};
use crate::codec::{Input, Output};
use crate::config::Fingerprint;
use crate::error::ensure;
use crate::order::Headed;
use crate::{Config, Result, limits};

const TEXT_GAP: u64 = 2048;
const _: () = assert!(TEXT_GAP as usize > limits::DISTANCE + limits::QUERY_WORDS);

/// The last position. There is room above it to add the length of a phrase and a distance.
pub(crate) const LAST_POSITION: u32 = u32::MAX - TEXT_GAP as u32;

/// The text of one record, as [`Config::analyze`] left it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Document {
    fingerprint: Fingerprint,
    body: Vec<u8>,
}

/// Where a word was found, in the document and in the text that it was made from.
pub(crate) struct Sighting {
    pub(crate) field: u8,
    pub(crate) position: u32,
    pub(crate) text: usize,
    pub(crate) range: Range<usize>,
}

/// One occurrence of a term whose bytes lie in a shared buffer.
struct Occurrence {
    /// The first bytes of the term, which settle most comparisons.
    head: u64,
    start: u32,
    length: u8,
    field: u8,
    position: u32,
}

impl Config {
    /// Turns texts, each with the number of its field, into a document.
    ///
    /// A field may have many texts, and no match spans two of them. Every limit on a document is
    /// checked here, so that storing it can't fail for its sake.
    pub fn analyze<'t>(
        &self,
        texts: impl IntoIterator<Item = (usize, &'t str)>,
    ) -> Result<Document> {
        Document::analyze(self, texts, |_, _| {})
    }
}

impl Document {
    pub(crate) fn analyze<'t>(
        config: &Config,
        texts: impl IntoIterator<Item = (usize, &'t str)>,
        mut sighted: impl FnMut(Sighting, &str),
    ) -> Result<Self> {
        limits::check("fields in a text index", config.fields.len(), limits::FIELDS)?;
        let texts: Vec<_> = texts.into_iter().take(limits::DOCUMENT_TEXTS + 1).collect();
        limits::check("texts in a document", texts.len(), limits::DOCUMENT_TEXTS)?;
        let size = texts.iter().map(|(_, text)| text.len()).sum();
        limits::check("bytes of text in a document", size, limits::DOCUMENT_BYTES)?;

        let mut terms = Vec::with_capacity(size);
        let mut occurrences = Vec::with_capacity(size / 5 + 4);
        let mut starts = vec![0; config.fields.len()];
        let mut words = 0;
        for (number, (field, text)) in texts.into_iter().enumerate() {
            let Some(start) = starts.get_mut(field) else {
                return Err(limits::exceeded("fields for this text index", config.fields.len()));
            };
            let field = field as u8;
            let (mut last, mut counted) = (None, None);
            config.analyzer.run(text, Purpose::Document, &mut |term, offset, range| {
                let position = *start + u64::from(offset);
                if position > LAST_POSITION.into() || occurrences.len() > limits::ANALYZED_BYTES {
                    return Err(limits::exceeded("terms in a document", limits::ANALYZED_BYTES));
                }
                let position = position as u32;
                last = Some(position);
                if !config.analyzer.is_stopped(term) {
                    words += u32::from(counted.replace(position) != Some(position));
                }
                sighted(Sighting { field, position, text: number, range }, term);
                occurrences.push(Occurrence::new(&mut terms, term, field, position));
                Ok(())
            })?;
            *start = last.map_or(*start, |last| u64::from(last) + TEXT_GAP);
        }
        let body = encode(words, &terms, occurrences);
        limits::check("bytes of terms in a document", body.len(), limits::ANALYZED_BYTES)?;
        Ok(Self { fingerprint: config.fingerprint, body })
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    pub(crate) fn body(&self) -> Body<'_> {
        Body(&self.body)
    }
}

impl Occurrence {
    fn new(terms: &mut Vec<u8>, term: &str, field: u8, position: u32) -> Self {
        let start = terms.len();
        push_term(terms, term);
        let term = &terms[start..];
        Self {
            head: Headed::new(term).head,
            start: start as u32,
            length: term.len() as u8,
            field,
            position,
        }
    }

    fn term<'a>(&self, terms: &'a [u8]) -> &'a [u8] {
        &terms[self.start as usize..][..self.length.into()]
    }
}

fn encode(words: u32, terms: &[u8], mut occurrences: Vec<Occurrence>) -> Vec<u8> {
    let by_term = |a: &Occurrence, b: &Occurrence| {
        let term = |it: &Occurrence| Headed { head: it.head, bytes: it.term(terms) };
        a.head.cmp(&b.head).then_with(|| term(a).cmp(&term(b)))
    };
    occurrences.sort_unstable_by(|a, b| {
        by_term(a, b).then_with(|| (a.field, a.position).cmp(&(b.field, b.position)))
    });
    occurrences
        .dedup_by(|a, b| (a.position, a.field) == (b.position, b.field) && by_term(a, b).is_eq());

    let mut body = Vec::with_capacity(terms.len() + 4 * occurrences.len() + 1);
    body.varint(words);
    let mut positions = Vec::new();
    for same in occurrences.chunk_by(|a, b| a.field == b.field && by_term(a, b).is_eq()) {
        body.counted(same[0].term(terms));
        body.push(same[0].field);
        if let &[Occurrence { position: position @ ..0x80, .. }] = same {
            body.extend([1, position as u8]);
            continue;
        }
        positions.clear();
        same.iter().fold(0, |previous, next| {
            positions.varint(next.position - previous);
            next.position
        });
        body.counted(&positions);
    }
    body
}

/// The encoded form of a document: its length in words, then its [`Entry`]s by term and field.
#[derive(Clone, Copy)]
pub(crate) struct Body<'a>(pub(crate) &'a [u8]);

/// The occurrences of one term in one field.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub(crate) term: &'a [u8],
    pub(crate) field: u8,
    /// The first position and then the steps between positions, as varints.
    pub(crate) positions: &'a [u8],
}

impl<'a> Body<'a> {
    pub(crate) fn words(self) -> Result<u32> {
        Input(self.0).number()
    }

    /// Replaces the contents of `entries` with those of this document.
    pub(crate) fn read_entries(self, fields: usize, entries: &mut Vec<Entry<'a>>) -> Result<()> {
        entries.clear();
        let mut input = Input(self.0);
        input.varint()?;
        while !input.is_empty() {
            let term = input.counted()?;
            let [field] = input.array()?;
            let positions = input.counted()?;
            let complete = positions.last().is_some_and(|&byte| byte < 0x80);
            ensure(complete && usize::from(field) < fields, "a logged term is malformed")?;
            entries.push(Entry { term, field, positions });
        }
        Ok(())
    }
}
