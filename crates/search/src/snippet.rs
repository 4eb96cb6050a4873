//! Choosing a short passage to show for a hit.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use unicode_normalization::char::is_combining_mark;

use crate::highlight::{Mark, merged};
use crate::{Config, Query, Result};

/// The passage of a document that shows best why it matched.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snippet {
    /// The name of the field that it comes from.
    pub field: String,
    /// The passage.
    pub text: String,
    /// The bytes of the original text that it is.
    pub range: Range<usize>,
    /// The bytes of [`text`](Self::text) that matched, in order.
    pub highlights: Vec<Range<usize>>,
}

impl Snippet {
    /// Returns the passage escaped for HTML, with each highlight in a `<b>` element.
    pub fn to_html(&self) -> String {
        let mut html = String::new();
        let mut done = 0;
        for range in &self.highlights {
            let parts = self.text.get(done..range.start).zip(self.text.get(range.clone()));
            let Some((before, inside)) = parts else { continue };
            escape(before, &mut html);
            html.push_str("<b>");
            escape(inside, &mut html);
            html.push_str("</b>");
            done = range.end;
        }
        escape(&self.text[done..], &mut html);
        html
    }
}

fn escape(text: &str, html: &mut String) {
    for c in text.chars() {
        match c {
            '&' => html.push_str("&amp;"),
            '<' => html.push_str("&lt;"),
            '>' => html.push_str("&gt;"),
            '"' => html.push_str("&quot;"),
            '\'' => html.push_str("&#39;"),
            _ => html.push(c),
        }
    }
}

impl Config {
    /// Returns the passage of at most `max_chars` characters that has the most of the query's
    /// phrases, or if there is none, the start of the first text.
    pub fn snippet<'t>(
        &self,
        query: &Query,
        texts: impl IntoIterator<Item = (usize, &'t str)>,
        max_chars: usize,
    ) -> Result<Snippet> {
        let texts: Vec<_> = texts.into_iter().collect();
        let marks = self.marks(query, &texts)?;
        let candidates = marks.chunk_by(|a, b| a.highlight.text == b.highlight.text).map(|marks| {
            let source = texts[marks[0].highlight.text];
            (best_stretch(source.1, marks, max_chars), source, marks)
        });
        let (core, (field, text), marks) = match candidates.min_by_key(|it| Reverse(it.0.0)) {
            Some(((_, core), source, marks)) => (core, source, marks),
            None => match texts.iter().find(|(_, text)| !text.is_empty()) {
                Some(&source) => (0..0, source, &[][..]),
                None => return Ok(Snippet::default()),
            },
        };
        let range = widen(text, core, max_chars);
        let inside = |at: usize| at.clamp(range.start, range.end) - range.start;
        let clipped =
            merged(marks).into_iter().map(|it| inside(it.range.start)..inside(it.range.end));
        Ok(Snippet {
            field: self.fields[field].name.clone(),
            text: text[range.clone()].to_owned(),
            highlights: clipped.filter(|range| !range.is_empty()).collect(),
            range,
        })
    }
}

/// How many different phrases a stretch has, then how many occurrences.
type Merit = (usize, usize);

/// Returns the first of the best runs of marks that fit, or one mark if none does.
fn best_stretch(text: &str, marks: &[Mark], max_chars: usize) -> (Merit, Range<usize>) {
    let mut bytes = 0;
    let mut chars = 0;
    let in_chars = marks.iter().map(|Mark { highlight, .. }| {
        chars += text[bytes..highlight.range.start].chars().count();
        bytes = highlight.range.start;
        chars..chars + text[highlight.range.clone()].chars().count()
    });
    let in_chars: Vec<_> = in_chars.collect();

    let mut best = ((0, 0), &marks[..0]);
    let mut first = 0;
    let mut counts = HashMap::<usize, usize>::new();
    for (last, mark) in marks.iter().enumerate() {
        *counts.entry(mark.phrase).or_default() += 1;
        while first < last && in_chars[last].end - in_chars[first].start > max_chars {
            let phrase = marks[first].phrase;
            if let Some(count @ 2..) = counts.remove(&phrase) {
                counts.insert(phrase, count - 1);
            }
            first += 1;
        }
        let merit = (counts.len(), last - first + 1);
        if merit > best.0 {
            best = (merit, &marks[first..=last]);
        }
    }
    let ranges = || best.1.iter().map(|mark| &mark.highlight.range);
    let start = ranges().map(|it| it.start).min();
    let end = ranges().map(|it| it.end).max();
    (best.0, start.unwrap_or(0)..end.unwrap_or(0))
}

/// Adds context on both sides of `core`, and cuts between words where there are spaces.
fn widen(text: &str, core: Range<usize>, max_chars: usize) -> Range<usize> {
    let spare = max_chars.saturating_sub(text[core.clone()].chars().count());
    let following = text[core.end..].chars().take(spare.div_ceil(2)).count();
    let before = text[..core.start].char_indices().rev().take(spare - following);
    let mut start = before.last().map_or(core.start, |(at, _)| at);
    if start > 0 && !text[..start].ends_with(char::is_whitespace) {
        start += text[start..core.start].find(char::is_whitespace).unwrap_or(0);
    }
    let skipped = |c: char| c.is_whitespace() || is_combining_mark(c);
    start = core.start - text[start..core.start].trim_start_matches(skipped).len();

    let mut end = text[start..].char_indices().nth(max_chars).map_or(text.len(), |it| start + it.0);
    let Some(context) = text.get(core.end..end) else { return start..end };
    if text[end..].starts_with(|c: char| !c.is_whitespace()) {
        end = context.rfind(char::is_whitespace).map_or(end, |at| core.end + at);
    }
    start..core.end + text[core.end..end].trim_end().len()
}
