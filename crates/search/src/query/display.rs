//! The canonical text of a query. Queries that differ have texts that differ.

use std::fmt::{self, Display, Formatter};

use super::parse::{is_field_name, is_quote};
use super::{Node, Phrase, Query};

impl Display for Query {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.node.fmt(f)
    }
}

impl Display for Node {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => Ok(()),
            Self::Phrase(phrase) => phrase.fmt(f),
            Self::Near { phrases, distance, ordered } => {
                f.write_str(if *ordered { "ONEAR(" } else { "NEAR(" })?;
                join(f, phrases.iter(), " ")?;
                write!(f, ", {distance})")
            }
            Self::All(parts) => join(f, parts.iter().map(Operand), " "),
            Self::Any(parts) => join(f, parts.iter().map(Operand), " OR "),
            Self::Not(inner) if matches!(**inner, Self::Not(_)) => write!(f, "-({inner})"),
            Self::Not(inner) => write!(f, "-{}", Operand(inner)),
            Self::Field(name, inner) if is_field_name(name) => {
                write!(f, "{name}:{}", Operand(inner))
            }
            Self::Field(name, inner) => write!(f, "{}:{}", Phrase::from(name), Operand(inner)),
            Self::Typos(inner) => write!(f, "<with typos: {inner}>"),
            Self::Typed(inner) => write!(f, "<as typed: {inner}>"),
            Self::Refused(what, _) => write!(f, "<too many {what}>"),
        }
    }
}

/// A node inside another, in brackets if it needs them.
struct Operand<'a>(&'a Node);

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Node::All(_) | Node::Any(_) => write!(f, "({})", self.0),
            node => node.fmt(f),
        }
    }
}

impl Display for Phrase {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("\"")?;
        for c in self.text.chars() {
            if is_quote(c) { write!(f, "{c}{c}")? } else { write!(f, "{c}")? }
        }
        f.write_str(if self.prefix { "\"*" } else { "\"" })
    }
}

fn join(f: &mut Formatter<'_>, parts: impl Iterator<Item: Display>, glue: &str) -> fmt::Result {
    parts.enumerate().try_for_each(|(at, part)| {
        f.write_str(if at == 0 { "" } else { glue })?;
        part.fmt(f)
    })
}
