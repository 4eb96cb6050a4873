//! Where a query matches in the original text. The index holds no offsets: the text is analyzed
//! again, and matched by the code that matches the index.

use std::ops::Range;

use crate::analysis::push_term;
use crate::document::Sighting;
use crate::matching::{Matcher, Place, Plan, Postings, Slot, Starts};
use crate::{Config, Document, Query, Result, limits};

/// A stretch of text that a query matched.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Highlight {
    /// The number of the field.
    pub field: usize,
    /// The place of the text among those that were given.
    pub text: usize,
    /// Bytes of that text, as it was given.
    pub range: Range<usize>,
}

/// One occurrence of one of the query's phrases.
pub(crate) struct Mark {
    pub(crate) highlight: Highlight,
    pub(crate) phrase: usize,
}

impl Config {
    /// Returns what makes these texts match, in order and without overlaps.
    ///
    /// A phrase is one highlight. Words of an alternative that failed as a whole get none.
    pub fn highlights<'t>(
        &self,
        query: &Query,
        texts: impl IntoIterator<Item = (usize, &'t str)>,
    ) -> Result<Vec<Highlight>> {
        Ok(merged(&self.marks(query, &texts.into_iter().collect::<Vec<_>>())?))
    }

    /// Returns the marks in order of text and start.
    pub(crate) fn marks(&self, query: &Query, texts: &[(usize, &str)]) -> Result<Vec<Mark>> {
        let plan = Plan::new(self, query)?;
        // Those of the document's terms that the query looks for.
        let mut words = Vec::new();
        let mut term = Vec::new();
        let document = Document::analyze(self, texts.iter().copied(), |word, text| {
            term.clear();
            push_term(&mut term, text);
            if plan.looks_for(&term) {
                words.push((word, term.clone()));
            }
        })?;
        words.sort_by_key(|(word, _)| (word.field, word.position));
        let filling = |slot: &Slot, start: Place| -> Vec<&Sighting> {
            let place = (start.field(), start.position() + slot.offset);
            let rest = &words[words.partition_point(|(it, _)| (it.field, it.position) < place)..];
            let there = rest.iter().take_while(|(it, _)| (it.field, it.position) == place);
            there.filter(|(_, term)| plan.fills(slot, term)).map(|(word, _)| word).collect()
        };
        let postings = Postings::of_documents(&plan, [document.body()])?;

        let mut marks = Vec::new();
        for Starts { phrase, places } in Matcher::new(&plan, &postings, None).evidence()? {
            for start in places {
                let found = match &*plan.phrases[phrase].slots {
                    // One emoji can stand several times in one place.
                    [only] => {
                        let mut words = filling(only, start);
                        words.dedup_by_key(|word| word.range.clone());
                        Vec::from_iter(words.into_iter().map(|it| (it, it)))
                    }
                    [first, .., last] => Vec::from_iter(
                        filling(first, start).first().copied().zip(filling(last, start).pop()),
                    ),
                    [] => Vec::new(),
                };
                marks.extend(found.into_iter().filter_map(|(first, last)| {
                    let range = first.range.start.min(last.range.start)
                        ..first.range.end.max(last.range.end);
                    // A custom analyzer may give any range at all.
                    texts[first.text].1.get(range.clone()).filter(|text| !text.is_empty())?;
                    let highlight =
                        Highlight { field: first.field.into(), text: first.text, range };
                    Some(Mark { highlight, phrase })
                }));
                limits::check("highlights in a document", marks.len(), limits::HIGHLIGHTS)?;
            }
        }
        marks.sort_by_key(|mark| (mark.highlight.text, mark.highlight.range.start));
        Ok(marks)
    }
}

/// Joins marks that overlap or touch.
pub(crate) fn merged(marks: &[Mark]) -> Vec<Highlight> {
    let mut highlights: Vec<_> = marks.iter().map(|mark| mark.highlight.clone()).collect();
    highlights.dedup_by(|next, kept| {
        let joins = next.text == kept.text && next.range.start <= kept.range.end;
        if joins {
            kept.range.end = kept.range.end.max(next.range.end);
        }
        joins
    });
    highlights
}
