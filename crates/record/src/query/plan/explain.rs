//! Plans as text, with each step indented under the one that it feeds.

use std::fmt::{self, Write};

use lodger_schema::{Column, Scalar, Value};

use super::{Branch, Plan, Seek, Source};
use crate::format::version::Version;
use crate::kv::tuple::{Unpacker, unpack};
use crate::query::Predicate;
use crate::record::expr::VERSION;
use crate::record::predicate::{Cut, Interval, ValueSet};
use crate::record::wire;

/// The most values or ranges of a set that are shown.
const SHOWN: usize = 8;

struct Lines<'a, 'f> {
    out: &'a mut fmt::Formatter<'f>,
    is_first: bool,
}

impl Lines<'_, '_> {
    fn add(&mut self, depth: usize, line: impl fmt::Display) -> fmt::Result {
        let separator = if std::mem::take(&mut self.is_first) { "" } else { "\n" };
        write!(self.out, "{separator}{:indent$}{line}", "", indent = depth * 2)
    }

    fn branch(&mut self, mut depth: usize, branch: &Branch<'_>, reverse: bool) -> fmt::Result {
        for target in branch.targets.iter().filter(|target| !target.residual.is_true()) {
            self.add(
                depth,
                format_args!("filter {}: {}", target.wanted.record_type.name(), target.residual),
            )?;
        }
        depth += usize::from(branch.targets.iter().any(|target| !target.residual.is_true()));
        let types: Vec<&str> =
            branch.targets.iter().map(|target| target.wanted.record_type.name()).collect();
        let types = types.join(", ");
        if branch.source.seek().is_none_or(|seek| seek.table.index.is_some()) {
            if branch.targets.iter().all(|target| target.is_covered) {
                self.add(depth, format_args!("take {types} from the index alone (covering)"))?
            } else {
                self.add(depth, format_args!("load {types}"))?
            }
            depth += 1;
        }
        self.source(depth, &branch.source, &types, reverse)
    }

    fn source(
        &mut self,
        depth: usize,
        source: &Source<'_>,
        types: &str,
        reverse: bool,
    ) -> fmt::Result {
        let (name, parts) = match source {
            Source::Seek(seek) => return self.add(depth, describe_seek(seek, types, reverse)?),
            Source::Text(_, text) => {
                return self.add(
                    depth,
                    format_args!("search {} for {:?}", text.index(), text.to_string()),
                );
            }
            Source::Union(parts) if parts.len() == 1 => {
                return self.source(depth, &parts[0], types, reverse);
            }
            Source::Union(parts) => ("union", parts),
            Source::Intersection(parts) => ("intersection", parts),
        };
        self.add(depth, name)?;
        parts.iter().try_for_each(|part| self.source(depth + 1, part, types, reverse))
    }
}

impl fmt::Display for Plan<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Lines { out, is_first: true };
        let mut depth = 0;
        let Some(first) = self.branches.iter().flat_map(|branch| &branch.targets).next() else {
            return lines.add(0, "nothing can match");
        };
        if self.sort.is_some() {
            let order: Vec<String> = first.wanted.order.iter().map(Column::to_string).collect();
            lines.add(depth, format_args!("sort in memory by {}", order.join(", ")))?;
            depth += 1;
        }
        if self.branches.len() > 1 {
            lines.add(depth, "union, one after another")?;
            depth += 1;
        }
        self.branches.iter().try_for_each(|branch| lines.branch(depth, branch, self.reverse))
    }
}

fn describe_seek(seek: &Seek<'_>, types: &str, reverse: bool) -> Result<String, fmt::Error> {
    let is_bounded = !seek.sets.is_empty() || seek.from.is_some() || seek.until.is_some();
    let mut text = match (&seek.table.index, is_bounded) {
        (None, false) => format!("full scan of {types}"),
        (None, true) => {
            format!("{} {types} by primary key", if seek.is_lookup() { "look up" } else { "scan" })
        }
        (Some(index), _) => {
            format!("{} {index}", if seek.is_lookup() { "look up" } else { "scan" })
        }
    };
    text += if reverse { " in reverse" } else { "" };
    for (place, (column, set)) in seek.table.columns.iter().zip(&seek.sets).enumerate() {
        let shown = describe_set(&column.term.to_string(), set, &|packed| {
            show(&column.term.scalar, packed)
        });
        write!(text, "{}{shown}", if place == 0 { ": " } else { ", " })?;
    }
    if seek.from.is_some() || seek.until.is_some() {
        text += ", in a range of keys";
    }
    let merged: usize = seek.sets[..seek.fixed].iter().map(|set| set.intervals().len()).product();
    if merged > 1 {
        write!(text, " (merging {merged} ranges)")?;
    }
    if seek.repeats_records() {
        text += " (each record once)";
    }
    Ok(text)
}

impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |parts: &[Self], word: &str| {
            let part = |part: &Self| match part {
                Self::All(inner) | Self::Any(inner) if inner.len() > 1 && parts.len() > 1 => {
                    format!("({part})")
                }
                _ => part.to_string(),
            };
            parts.iter().map(part).collect::<Vec<_>>().join(word)
        };
        match self {
            _ if self.is_true() || self.is_false() => self.is_true().fmt(f),
            Self::All(parts) => f.write_str(&joined(parts, " and ")),
            Self::Any(parts) => f.write_str(&joined(parts, " or ")),
            Self::Not(inner) => write!(f, "not ({inner})"),
            Self::In(operand, set) => {
                f.write_str(&describe_set(&operand.term.to_string(), set, &|packed| {
                    show(&operand.term.scalar, packed)
                }))
            }
            Self::Exists(exists) if exists.inner.is_true() => write!(f, "{} is set", exists.name),
            Self::Exists(exists) => write!(f, "any of {} has ({})", exists.name, exists.inner),
            Self::Text(text) => {
                write!(f, "{} matches {:?}", text.index().def.name, text.to_string())
            }
            Self::Version(set) => f.write_str(&describe_set(VERSION, set, &|packed| {
                let version = unpack(packed).and_then(|bytes: Vec<u8>| unpack::<Version>(&bytes));
                version.map_or_else(|_| "null".into(), |version| version.to_string())
            })),
        }
    }
}

fn show(scalar: &Scalar, packed: &[u8]) -> String {
    wire::unpack_value(scalar, &mut Unpacker::new(packed)).unwrap_or(Value::Null).to_string()
}

fn describe_set(term: &str, set: &ValueSet, show: &dyn Fn(&[u8]) -> String) -> String {
    let some = |set: &ValueSet, word: &str, one: &dyn Fn(&Interval) -> String| {
        let mut shown: Vec<String> = set.intervals().iter().take(SHOWN).map(one).collect();
        shown.extend(
            set.intervals().len().checked_sub(SHOWN + 1).map(|more| format!("{} more", more + 1)),
        );
        shown.join(word)
    };
    let value = |interval: &Interval| show(&interval.low.value);
    let side = |cut: &Cut, signs: [&str; 2]| {
        (!cut.is_open())
            .then(|| format!("{term} {} {}", signs[usize::from(cut.is_after)], show(&cut.value)))
    };
    let interval = |interval: &Interval| {
        let sides: Vec<String> = side(&interval.low, [">=", ">"])
            .into_iter()
            .chain(side(&interval.high, ["<", "<="]))
            .collect();
        match (interval.has_null(), sides.join(" and ")) {
            _ if interval.is_null() => format!("{term} is null"),
            _ if interval.is_point() => format!("{term} = {}", value(interval)),
            (true, sides) if sides.is_empty() => "true".to_owned(),
            (false, sides) if sides.is_empty() => format!("{term} is not null"),
            (true, sides) => format!("({term} is null or {sides})"),
            (false, sides) => sides,
        }
    };
    let excluded = ValueSet::intersection([set.complement(), ValueSet::not_null()]);
    match set.intervals() {
        [] => "false".to_owned(),
        [only] => interval(only),
        [first, ..] if set.is_points() && !first.has_null() => {
            format!("{term} in ({})", some(set, ", ", &value))
        }
        [first, ..] if excluded.is_points() && !first.has_null() => {
            format!("{term} not in ({})", some(&excluded, ", ", &value))
        }
        _ => format!("({})", some(set, " or ", &interval)),
    }
}
