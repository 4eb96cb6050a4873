//! The values at several paths, as rows.
//!
//! Paths form a tree, and a record is read from its leaves up. A list puts the rows of its elements
//! one after another, and fields that stand side by side multiply their rows. So paths under one
//! list stay paired, and an empty list leaves no row at all.

use lodger_schema::{Scalar, Step};

use super::Datum;
use super::fields::{Fields, Wire};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::ENTRIES_PER_RECORD;

#[derive(Debug, Default)]
pub(crate) struct PathTree {
    roots: Vec<Node>,
}

#[derive(Debug)]
struct Node {
    step: Step,
    /// `None` for a message, which has children instead.
    scalar: Option<Scalar>,
    children: Vec<Node>,
}

impl PathTree {
    pub(crate) fn add(&mut self, steps: &[Step], scalar: &Scalar) {
        let mut nodes = &mut self.roots;
        for (depth, &step) in steps.iter().enumerate() {
            let is_last = depth + 1 == steps.len();
            let at = find(nodes, step, is_last).unwrap_or_else(|| {
                nodes.push(Node {
                    step,
                    scalar: is_last.then(|| scalar.clone()),
                    children: Vec::new(),
                });
                nodes.len() - 1
            });
            nodes = &mut nodes[at].children;
        }
    }

    /// Returns where a path's value stands in a row, once all paths are added.
    pub(crate) fn place(&self, steps: &[Step]) -> usize {
        let mut nodes = &self.roots[..];
        let mut place = 0;
        for (depth, &step) in steps.iter().enumerate() {
            let at = find(nodes, step, depth + 1 == steps.len()).unwrap_or_default();
            place += width(&nodes[..at]);
            nodes = nodes.get(at).map_or(&[], |node| &node.children);
        }
        place
    }

    pub(crate) fn width(&self) -> usize {
        width(&self.roots)
    }

    /// Returns the rows one after another. Only the product of lists is limited here: one list is
    /// no longer than its record.
    pub(crate) fn rows<'a>(&self, record: &Fields<'a>) -> Result<Vec<Datum<'a>>> {
        let mut rows = Vec::with_capacity(4);
        product(&self.roots, Some(record), &mut rows)?;
        Ok(rows)
    }
}

/// A timestamp can be both a value and, for a path to its seconds, a message.
fn find(nodes: &[Node], step: Step, is_value: bool) -> Option<usize> {
    nodes.iter().position(|node| node.step == step && node.scalar.is_some() == is_value)
}

fn width(nodes: &[Node]) -> usize {
    nodes.iter().map(|node| width(&node.children).max(1)).sum()
}

/// Appends the rows of `nodes` in a message, which is `None` if it is unset.
fn product<'a>(
    nodes: &[Node],
    message: Option<&Fields<'a>>,
    out: &mut Vec<Datum<'a>>,
) -> Result<()> {
    let start = out.len();
    let mut left_width = 0;
    for node in nodes {
        let middle = out.len();
        node.append(message, out)?;
        let right_width = width(&node.children).max(1);
        let right_rows = (out.len() - middle) / right_width;
        if right_rows == 0 {
            out.truncate(start);
            return Ok(());
        }
        // One row beside one row is already in place, and so is the first node.
        if left_width > 0 && out.len() - start > left_width + right_width {
            let left_rows = (middle - start) / left_width;
            let earlier_rows = start / (left_width + right_width);
            if left_rows.min(right_rows) > 1 {
                check_row_count(earlier_rows + left_rows.saturating_mul(right_rows))?;
            }
            let factors = out.split_off(start);
            let (left, right) = factors.split_at(middle - start);
            for left in left.chunks(left_width) {
                right.chunks(right_width).for_each(|right| out.extend(left.iter().chain(right)));
            }
        }
        left_width += right_width;
    }
    Ok(())
}

impl Node {
    fn append<'a>(&self, parent: Option<&Fields<'a>>, out: &mut Vec<Datum<'a>>) -> Result<()> {
        let Step { number, repeated, optional } = self.step;
        if repeated {
            let Some(parent) = parent else { return Ok(()) };
            for element in parent.elements(number, self.scalar.as_ref())? {
                match &self.scalar {
                    Some(scalar) => out.push(Datum::read(scalar, element)?),
                    None => product(&self.children, Some(&Fields::merge([element])?), out)?,
                }
            }
            return Ok(());
        }
        let parent = parent.filter(|parent| !optional || !parent.get(number).is_empty());
        let Some(scalar) = &self.scalar else {
            let message = parent.map(|parent| Fields::merge(parent.values(number))).transpose()?;
            return product(&self.children, message.as_ref(), out);
        };
        out.push(match parent.map(|parent| parent.get(number).last()) {
            None => Datum::Null,
            Some(None) => Datum::default_of(scalar),
            Some(Some(field)) => Datum::read(scalar, field.value)?,
        });
        Ok(())
    }
}

pub(super) fn check_row_count(rows: usize) -> Result<()> {
    if rows <= ENTRIES_PER_RECORD {
        return Ok(());
    }
    let message = format!("the record's lists give more than {ENTRIES_PER_RECORD} entries");
    Err(Error::new(ErrorKind::TooLarge, message))
}

/// Returns whether `test` holds for anything at the end of `steps`: an element of a list, or a
/// field that is set. It gets each as the only field of a message.
pub(crate) fn any_element(
    message: &Fields<'_>,
    steps: &[Step],
    scalar: Option<&Scalar>,
    test: &mut dyn FnMut(&Fields<'_>) -> Result<bool>,
) -> Result<bool> {
    let Some((step, rest)) = steps.split_first() else { return Ok(false) };
    if !step.repeated {
        return match (message.get(step.number), rest) {
            ([], _) if step.optional => Ok(false),
            (_, []) => test(message),
            _ => any_element(&Fields::merge(message.values(step.number))?, rest, scalar, test),
        };
    }
    let mut holds = |element: Wire<'_>| match rest {
        [] => test(&Fields::only(step.number, element)),
        _ => any_element(&Fields::merge([element])?, rest, scalar, test),
    };
    for element in message.elements(step.number, scalar.filter(|_| rest.is_empty()))? {
        if holds(element)? {
            return Ok(true);
        }
    }
    Ok(false)
}
