//! A three-way merge of lines. Unlike git's, it also joins changes to lines that touch.

use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::Sides;

/// Comparing texts can take the square of their lines.
const MOST_LINES: usize = 20_000;

/// Lines of the base, and what one side has in their place.
#[derive(PartialEq)]
struct Hunk<'t> {
    replaced: Range<usize>,
    lines: &'t [&'t str],
}

/// Returns `None` if both sides have changed one line, each in its own way.
pub(super) fn merge(texts: Sides<&str>) -> Option<String> {
    let lines = texts.map(|text| Vec::from_iter(text.split('\n').take(MOST_LINES + 1)));
    if lines.as_ref().all().iter().any(|lines| lines.len() > MOST_LINES) {
        return None;
    }
    // Of two insertions at one place, theirs comes first.
    let mut hunks = hunks(&lines.base, &lines.theirs);
    hunks.extend(self::hunks(&lines.base, &lines.ours));
    hunks.sort_by_key(|hunk| (hunk.replaced.start, hunk.replaced.end));
    hunks.dedup();

    let mut merged: Vec<&str> = Vec::new();
    let mut done = 0;
    for Hunk { replaced, lines: new } in hunks {
        merged.extend(lines.base.get(done..replaced.start)?);
        merged.extend(new);
        done = replaced.end;
    }
    merged.extend(&lines.base[done..]);
    Some(merged.join("\n"))
}

fn hunks<'t>(base: &[&'t str], side: &'t [&'t str]) -> Vec<Hunk<'t>> {
    let steps = capture_diff_slices(Algorithm::Myers, base, side).into_iter();
    let changes = steps.filter(|step| step.tag() != DiffTag::Equal);
    changes
        .map(|step| Hunk { replaced: step.old_range(), lines: &side[step.new_range()] })
        .collect()
}
