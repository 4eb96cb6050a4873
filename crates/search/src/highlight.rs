//! Where a query matches in the original text. The index holds no offsets: the text is analyzed
//! again, and matched by the code that matches the index.

use std::ops::Range;

use crate::document::Sighting;
use crate::matching::{Matcher, Plan, Postings};
use crate::{Config, Document, Query, Result};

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
        let mut words = Vec::new();
        let document = Document::analyze(self, texts.iter().copied(), |word| words.push(word))?;
        words.sort_by_key(|word| (word.field, word.position));
        let word_at = |field, position| -> Option<&Sighting> {
            words.get(words.partition_point(|it| (it.field, it.position) < (field, position)))
        };
        let postings = Postings::of_documents(&plan, [document.body()])?;

        let mut marks = Vec::new();
        for starts in Matcher::new(&plan, &postings, None).evidence()? {
            let length = plan.phrases[starts.phrase].length;
            marks.extend(starts.places.iter().filter_map(|start| {
                let first = word_at(start.field(), start.position())?;
                let last = word_at(start.field(), start.position() + length - 1)?;
                let range = first.range.start..last.range.end;
                // A custom analyzer may give any range at all.
                texts[first.text].1.get(range.clone()).filter(|text| !text.is_empty())?;
                let highlight = Highlight { field: first.field.into(), text: first.text, range };
                Some(Mark { highlight, phrase: starts.phrase })
            }));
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
