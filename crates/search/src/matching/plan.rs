//! A query after analysis: the terms to look up, and what to do with their postings.

use std::collections::HashMap;

use crate::analysis::{Purpose, push_term};
use crate::query::Node;
use crate::{Config, Query, Result, limits};

pub(crate) struct Plan {
    /// No two are the same.
    pub(super) patterns: Vec<Pattern>,
    /// In the order in which the query has them.
    pub(crate) phrases: Vec<Phrase>,
    pub(super) root: Step,
    pub(super) fields: usize,
}

/// One term, or all that start with it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Pattern {
    pub(super) term: Vec<u8>,
    pub(super) prefix: bool,
}

impl Pattern {
    pub(super) fn accepts(&self, term: &[u8]) -> bool {
        if self.prefix { term.starts_with(&self.term) } else { term == self.term }
    }
}

/// One or more words at fixed distances. A stop word leaves a hole between slots.
pub(crate) struct Phrase {
    pub(super) slots: Vec<Slot>,
    pub(crate) length: u32,
    pub(super) field: Option<u8>,
}

/// A word of a phrase, which any one of its patterns can fill.
pub(super) struct Slot {
    pub(super) offset: u32,
    pub(super) patterns: Vec<usize>,
}

pub(super) enum Step {
    Phrase(usize),
    Near(Near),
    All(Vec<Step>),
    Any(Vec<Step>),
    Not(Box<Step>),
}

const NOTHING: Step = Step::Any(Vec::new());

pub(super) struct Near {
    pub(super) phrases: Vec<usize>,
    pub(super) distance: u32,
    pub(super) ordered: bool,
}

impl Plan {
    pub(crate) fn new(config: &Config, query: &Query) -> Result<Self> {
        let fields = config.fields.len();
        limits::check("fields in a text index", fields, limits::FIELDS)?;
        let mut planner = Planner {
            config,
            plan: Self { patterns: Vec::new(), phrases: Vec::new(), root: NOTHING, fields },
            known: HashMap::new(),
            bytes: 0,
            words: 0,
            prefixes: 0,
        };
        let root = planner.step(query.root()?, None)?.unwrap_or(NOTHING);
        Ok(Self { root, ..planner.plan })
    }

    /// Returns whether the plan is just its first pattern, in any field.
    pub(super) fn is_one_pattern(&self) -> bool {
        let is_plain = |it: &Phrase| {
            it.field.is_none() && matches!(&*it.slots, [word] if word.patterns == [0])
        };
        matches!(self.root, Step::Phrase(phrase) if is_plain(&self.phrases[phrase]))
    }
}

struct Planner<'a> {
    config: &'a Config,
    plan: Plan,
    known: HashMap<Pattern, usize>,
    bytes: usize,
    words: usize,
    prefixes: usize,
}

impl Planner<'_> {
    /// Returns nothing for a node without words.
    fn step(&mut self, node: &Node, field: Option<u8>) -> Result<Option<Step>> {
        Ok(match node {
            Node::Empty | Node::Refused(..) => None,
            Node::Phrase(it) => self.phrase(&it.text, it.prefix, field)?.map(Step::Phrase),
            &Node::Near { ref phrases, distance, ordered } => {
                limits::check("phrases in a proximity query", phrases.len(), limits::NEAR_PHRASES)?;
                limits::check("words between near phrases", distance as usize, limits::DISTANCE)?;
                let planned = phrases.iter().map(|it| self.phrase(&it.text, it.prefix, field));
                let phrases: Vec<_> =
                    planned.filter_map(Result::transpose).collect::<Result<_>>()?;
                (!phrases.is_empty()).then_some(Step::Near(Near { phrases, distance, ordered }))
            }
            Node::All(parts) => self.steps(parts, field)?.map(Step::All),
            Node::Any(parts) => self.steps(parts, field)?.map(Step::Any),
            Node::Not(inner) => self.step(inner, field)?.map(|step| Step::Not(Box::new(step))),
            Node::Field(name, inner) => self.in_field(name, inner, field)?,
        })
    }

    fn steps(&mut self, nodes: &[Node], field: Option<u8>) -> Result<Option<Vec<Step>>> {
        let steps = nodes.iter().filter_map(|node| self.step(node, field).transpose());
        Ok(Some(steps.collect::<Result<Vec<_>>>()?).filter(|steps| !steps.is_empty()))
    }

    fn in_field(&mut self, name: &str, inner: &Node, outer: Option<u8>) -> Result<Option<Step>> {
        let Some(field) = self.config.fields.iter().position(|field| field.name == name) else {
            let word = self.phrase(name, false, outer)?.map(Step::Phrase);
            let parts: Vec<_> = word.into_iter().chain(self.step(inner, outer)?).collect();
            return Ok((!parts.is_empty()).then_some(Step::All(parts)));
        };
        let step = self.step(inner, Some(field as u8))?;
        let contradicts = outer.is_some_and(|outer| usize::from(outer) != field);
        Ok(step.map(|step| if contradicts { NOTHING } else { step }))
    }

    fn phrase(&mut self, text: &str, prefix: bool, field: Option<u8>) -> Result<Option<usize>> {
        self.bytes += text.len();
        limits::check("bytes in a query", self.bytes, limits::QUERY_BYTES)?;
        let mut terms = Vec::new();
        let purpose = if prefix { Purpose::Prefix } else { Purpose::Query };
        self.config.analyzer.run(text, purpose, &mut |text, position, _| {
            let mut term = Vec::new();
            push_term(&mut term, text);
            terms.push((position, term));
            limits::check("terms in a query", terms.len(), 8 * limits::QUERY_WORDS)
        })?;
        let (Some(&(first, _)), Some(&(last, _))) = (terms.first(), terms.last()) else {
            return Ok(None);
        };
        self.words = self.words.saturating_add((last - first) as usize + 1);
        limits::check("words in a query", self.words, limits::QUERY_WORDS)?;
        self.prefixes += usize::from(prefix);
        limits::check("prefixes in a query", self.prefixes, limits::QUERY_PREFIXES)?;

        let mut slots = Vec::new();
        for alternatives in terms.chunk_by(|a, b| a.0 == b.0) {
            let position = alternatives[0].0;
            let prefix = prefix && position == last;
            let patterns = alternatives.iter().map(|(_, term)| self.pattern(term, prefix));
            let patterns = patterns.collect::<Result<_>>()?;
            slots.push(Slot { offset: position - first, patterns });
        }
        self.plan.phrases.push(Phrase { slots, length: last - first + 1, field });
        Ok(Some(self.plan.phrases.len() - 1))
    }

    fn pattern(&mut self, term: &[u8], prefix: bool) -> Result<usize> {
        if prefix {
            limits::check("bytes in a prefix", term.len(), limits::PREFIX_BYTES)?;
        }
        let patterns = &mut self.plan.patterns;
        let pattern = self.known.entry(Pattern { term: term.to_vec(), prefix });
        Ok(*pattern.or_insert_with_key(|pattern| {
            patterns.push(pattern.clone());
            patterns.len() - 1
        }))
    }
}
