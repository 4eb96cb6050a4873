//! What to look for, before any analyzer has seen it.

mod display;
mod parse;

use std::ops;

use self::parse::Typing;
use crate::{Result, limits};

/// What to look for: text from a search box, or the same built in code.
///
/// A part without any words is ignored, and a query without any finds nothing. A query that is
/// past the [limits] can be built, and is refused when it is used.
///
/// ```
/// use lodger_search::Query;
///
/// let built = Query::phrase("annual plan").in_field("title").and(!Query::prefix("draft"));
/// assert_eq!(built, Query::parse(r#"title:"annual plan" -draft*"#));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    node: Node,
    /// Bounded, so that nothing that walks the nodes can run out of stack.
    depth: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    Empty,
    Phrase(Phrase),
    Near {
        phrases: Vec<Phrase>,
        distance: u32,
        ordered: bool,
    },
    All(Vec<Node>),
    Any(Vec<Node>),
    Not(Box<Node>),
    Field(String, Box<Node>),
    Typos(Box<Node>),
    /// Its stop words count, where it would otherwise find nothing.
    Typed(Box<Node>),
    /// Stands for a whole query that went past a limit, and says which.
    Refused(&'static str, usize),
}

/// Words that follow one another, as a part of a [proximity query](Query::near).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Phrase {
    pub(crate) text: String,
    pub(crate) prefix: bool,
}

impl Phrase {
    /// Makes a phrase whose last word may go on.
    pub fn prefix(text: impl Into<String>) -> Self {
        Self { text: text.into(), prefix: true }
    }
}

impl<T: AsRef<str>> From<T> for Phrase {
    fn from(text: T) -> Self {
        Self { text: text.as_ref().to_owned(), prefix: false }
    }
}

impl Query {
    /// Reads what someone typed into a search box. Any text is a query.
    ///
    /// | Text | Finds |
    /// |---|---|
    /// | `annual plan` | Both words |
    /// | `"annual plan"` | One word straight after the other |
    /// | `budg*`, `"annual bud"*` | A last word that starts so |
    /// | `plan OR budget` | Either; it binds least |
    /// | `-draft`, `NOT draft` | Documents without the word |
    /// | `(plan OR budget) tax` | Brackets group |
    /// | `title:plan` | The word in one field |
    /// | `NEAR(tax plan, 3)` | In any order, with at most three words between |
    /// | `ONEAR(tax plan, 3)` | The same, in that order |
    pub fn parse(text: &str) -> Self {
        parse::parse(text, Typing::Done)
    }

    /// Reads a search box at any keystroke. It is [`parse`](Self::parse), but the last word may go on,
    /// unless a space or a closing quote has ended it.
    ///
    /// `NOT` is a word here, as in `DO NOT open`, and so is `-5`. A last word after `-` is excluded only as it stands.
    pub fn as_typed(text: &str) -> Self {
        parse::parse(text, Typing::GoesOn).wrap(Node::Typed)
    }

    /// Also finds words that differ by one edit if they have five letters, and by two from nine letters on.
    ///
    /// An edit adds, drops or changes a letter, or swaps two neighbours. Exact matches rank first.
    /// Words with digits, exclusions and proximity queries stay exact, as do all words after the first [`TYPO_WORDS`](limits::TYPO_WORDS).
    #[must_use]
    pub fn with_typos(self) -> Self {
        self.wrap(Node::Typos)
    }

    /// Finds a word. Text that the analyzer splits, such as `e-mail`, is a phrase.
    pub fn word(text: impl AsRef<str>) -> Self {
        Self::phrase(text)
    }

    /// Finds words that follow one another.
    pub fn phrase(text: impl AsRef<str>) -> Self {
        Self::leaf(Node::Phrase(text.into()))
    }

    /// Finds a word that starts with `text`, or a phrase whose last word may go on.
    pub fn prefix(text: impl Into<String>) -> Self {
        Self::leaf(Node::Phrase(Phrase::prefix(text)))
    }

    /// Finds documents with all the words of `text`, in which nothing is syntax.
    pub fn all_words(text: &str) -> Self {
        Self::all(text.split_whitespace().map(Self::word))
    }

    /// Finds documents with any word of `text`, in which nothing is syntax.
    pub fn any_word(text: &str) -> Self {
        Self::any(text.split_whitespace().map(Self::word))
    }

    /// Finds phrases in any order, with at most `distance` words between the first and the last.
    pub fn near(phrases: impl IntoIterator<Item = impl Into<Phrase>>, distance: u32) -> Self {
        Self::proximity(phrases.into_iter().map(Into::into).collect(), distance, false)
    }

    /// Like [`near`](Self::near), but each phrase must start after the one before it has ended.
    pub fn near_in_order(
        phrases: impl IntoIterator<Item = impl Into<Phrase>>,
        distance: u32,
    ) -> Self {
        Self::proximity(phrases.into_iter().map(Into::into).collect(), distance, true)
    }

    /// Finds documents that match every one of `queries`.
    pub fn all(queries: impl IntoIterator<Item = Self>) -> Self {
        Self::join(queries, true)
    }

    /// Finds documents that match at least one of `queries`.
    pub fn any(queries: impl IntoIterator<Item = Self>) -> Self {
        Self::join(queries, false)
    }

    /// Finds documents that match both queries.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self::all([self, other])
    }

    /// Finds documents that match either query.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self::any([self, other])
    }

    /// Looks in one field only.
    ///
    /// If the index has no such field, the name is one more word to find, as in `re:invoice`.
    #[must_use]
    pub fn in_field(self, name: impl Into<String>) -> Self {
        self.wrap(|node| Node::Field(name.into(), node))
    }

    pub(crate) fn root(&self) -> Result<&Node> {
        match self.node {
            Node::Refused(what, limit) => Err(limits::exceeded(what, limit)),
            _ => Ok(&self.node),
        }
    }

    fn leaf(node: Node) -> Self {
        Self { node, depth: 0 }
    }

    fn too_deep() -> Self {
        Self::leaf(Node::Refused("levels of nesting in a query", limits::QUERY_DEPTH))
    }

    fn nested(node: Node, depth: usize) -> Self {
        if depth > limits::QUERY_DEPTH { Self::too_deep() } else { Self { node, depth } }
    }

    fn proximity(phrases: Vec<Phrase>, distance: u32, ordered: bool) -> Self {
        Self::leaf(match phrases.len() {
            0 => Node::Empty,
            _ => Node::Near { phrases, distance, ordered },
        })
    }

    fn wrap(self, outer: impl FnOnce(Box<Node>) -> Node) -> Self {
        match self.node {
            Node::Empty | Node::Refused(..) => self,
            node => Self::nested(outer(Box::new(node)), self.depth + 1),
        }
    }

    /// Joins queries, and takes in the parts of those that are joined in the same way.
    fn join(queries: impl IntoIterator<Item = Self>, all: bool) -> Self {
        let mut parts = Vec::new();
        let mut depth = 0;
        for query in queries {
            match (query.node, all) {
                (Node::Empty, _) => {}
                (refused @ Node::Refused(..), _) => return Self::leaf(refused),
                (Node::All(inner), true) | (Node::Any(inner), false) => {
                    depth = depth.max(query.depth - 1);
                    if parts.is_empty() { parts = inner } else { parts.extend(inner) }
                }
                (node, _) => {
                    depth = depth.max(query.depth);
                    parts.push(node);
                }
            }
        }
        match parts.len() {
            0 | 1 => Self::nested(parts.pop().unwrap_or(Node::Empty), depth),
            _ if all => Self::nested(Node::All(parts), depth + 1),
            _ => Self::nested(Node::Any(parts), depth + 1),
        }
    }
}

/// `!query` finds the documents that `query` doesn't.
impl ops::Not for Query {
    type Output = Self;

    fn not(self) -> Self {
        self.wrap(Node::Not)
    }
}

impl From<&str> for Query {
    fn from(text: &str) -> Self {
        Self::parse(text)
    }
}
