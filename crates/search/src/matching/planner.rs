//! Making a [`Plan`] of a query, by analyzing its words.

use std::collections::HashMap;

use super::plan::{Near, Pattern, Phrase, Plan, Slot, Step};
use super::typos::Typo;
use crate::analysis::{Purpose, hangul, push_term, stop_term};
use crate::query::{self, Node};
use crate::{Config, Query, Result, limits};

const NOTHING: Step = Step::Any(Vec::new());

struct Planner<'a> {
    config: &'a Config,
    plan: Plan,
    known: HashMap<Pattern, usize>,
    bytes: usize,
    words: usize,
    prefixes: usize,
    typos: usize,
}

/// What the nodes around one say of it.
#[derive(Clone, Copy, Default)]
struct Scope {
    field: Option<u8>,
    allows_typos: bool,
    is_excluded: bool,
    is_typed: bool,
    wants_stop_words: bool,
}

/// A word of a query.
#[derive(Clone, Default)]
struct Word {
    position: u32,
    /// What it finds as a whole, such as its stem.
    terms: Vec<String>,
    /// How it is written, for a prefix or a typo.
    spellings: Vec<String>,
    is_prefix: bool,
}

impl Word {
    fn prefix(position: u32, start: String) -> Self {
        Self { position, spellings: vec![start], is_prefix: true, ..Self::default() }
    }

    fn whole(position: u32, term: String) -> Self {
        Self { position, terms: vec![term], ..Self::default() }
    }
}

impl Plan {
    pub(crate) fn new(config: &Config, query: &Query) -> Result<Self> {
        let fields = config.fields.len();
        limits::check("fields in a text index", fields, limits::FIELDS)?;
        let plan = Self { patterns: Vec::new(), phrases: Vec::new(), root: NOTHING, fields };
        let (known, bytes, words, prefixes, typos) = Default::default();
        let mut planner = Planner { config, plan, known, bytes, words, prefixes, typos };
        let root = planner.step(query.root()?, Scope::default())?.unwrap_or(NOTHING);
        Ok(Self { root, ..planner.plan })
    }
}

impl Planner<'_> {
    /// Returns nothing for a node without words.
    fn step(&mut self, node: &Node, scope: Scope) -> Result<Option<Step>> {
        Ok(match node {
            Node::Empty | Node::Refused(..) => None,
            Node::Phrase(phrase) => self.readings(phrase, scope)?,
            &Node::Near { ref phrases, distance, ordered } => {
                limits::check("phrases in a proximity query", phrases.len(), limits::NEAR_PHRASES)?;
                limits::check("words between near phrases", distance as usize, limits::DISTANCE)?;
                let scope = Scope { allows_typos: false, ..scope };
                let mut planned = Vec::new();
                for phrase in phrases {
                    let words = self.words_of(phrase, scope)?;
                    planned.extend(self.phrase(&words, scope)?);
                }
                (!planned.is_empty()).then_some(Step::Near(Near {
                    phrases: planned,
                    distance,
                    ordered,
                }))
            }
            Node::All(parts) => self.steps(parts, scope)?.map(Step::All),
            Node::Any(parts) => self.steps(parts, scope)?.map(Step::Any),
            Node::Not(inner) => {
                let scope =
                    Scope { is_excluded: true, is_typed: false, wants_stop_words: false, ..scope };
                self.step(inner, scope)?.map(|step| Step::Not(Box::new(step)))
            }
            Node::Field(name, inner) => self.in_field(name, inner, scope)?,
            Node::Typos(inner) => self.step(inner, Scope { allows_typos: true, ..scope })?,
            Node::Typed(inner) => self.typed(inner, Scope { is_typed: true, ..scope })?,
        })
    }

    fn steps(&mut self, nodes: &[Node], scope: Scope) -> Result<Option<Vec<Step>>> {
        let steps = nodes.iter().filter_map(|node| self.step(node, scope).transpose());
        Ok(Some(steps.collect::<Result<Vec<_>>>()?).filter(|steps| !steps.is_empty()))
    }

    fn in_field(&mut self, name: &str, inner: &Node, scope: Scope) -> Result<Option<Step>> {
        let Some(field) = self.config.fields.iter().position(|field| field.name == name) else {
            let word = self.readings(&name.into(), scope)?;
            let parts: Vec<_> = word.into_iter().chain(self.step(inner, scope)?).collect();
            return Ok((!parts.is_empty()).then_some(Step::All(parts)));
        };
        let step = self.step(inner, Scope { field: Some(field as u8), ..scope })?;
        let contradicts = scope.field.is_some_and(|outer| usize::from(outer) != field);
        Ok(step.map(|step| if contradicts { NOTHING } else { step }))
    }

    /// While only stop words have been typed, it looks for those.
    fn typed(&mut self, inner: &Node, scope: Scope) -> Result<Option<Step>> {
        match self.step(inner, scope)? {
            None => self.step(inner, Scope { wants_stop_words: true, ..scope }),
            step => Ok(step),
        }
    }

    /// Plans a phrase, and whatever else its last word could be on the way to.
    fn readings(&mut self, phrase: &query::Phrase, scope: Scope) -> Result<Option<Step>> {
        let words = self.words_of(phrase, scope)?;
        if scope.wants_stop_words {
            // A text has each only once, so their places say nothing.
            return self.each_of(words.chunks(1), scope);
        }
        let Some(plain) = self.phrase(&words, scope)?.map(Step::Phrase) else { return Ok(None) };
        let unfinished = words
            .split_last()
            .filter(|(last, _)| last.is_prefix && self.config.analyzer.is_built_in());
        let Some((Word { position, spellings, .. }, before)) = unfinished else {
            return Ok(Some(plain));
        };

        let other = if let Some((syllable, initial)) = hangul::carry(&spellings[0]) {
            let end = [
                Word::whole(*position, syllable.to_owned()),
                Word::prefix(position + 1, initial.into()),
            ];
            vec![[before, &end].concat()]
        } else if scope.is_typed && self.config.analyzer.has_stop_words() {
            vec![before.to_vec(), vec![Word::prefix(0, stop_term(&spellings[0]))]]
        } else {
            return Ok(Some(plain));
        };
        let first = self.plan.phrases.len();
        let other = self.each_of(other.iter().map(Vec::as_slice), scope)?;
        self.plan.phrases.iter_mut().skip(first + 1).for_each(|phrase| phrase.is_free = true);
        Ok(Some(Step::Best([plain].into_iter().chain(other).collect())))
    }

    fn each_of<'w>(
        &mut self,
        phrases: impl Iterator<Item = &'w [Word]>,
        scope: Scope,
    ) -> Result<Option<Step>> {
        let parts = phrases.filter_map(|words| self.phrase(words, scope).transpose());
        let parts: Vec<_> = parts.map(|phrase| phrase.map(Step::Phrase)).collect::<Result<_>>()?;
        Ok((!parts.is_empty()).then_some(Step::All(parts)))
    }

    fn words_of(&mut self, phrase: &query::Phrase, scope: Scope) -> Result<Vec<Word>> {
        self.bytes += phrase.text.len();
        limits::check("bytes in a query", self.bytes, limits::QUERY_BYTES)?;
        let analyzer = &self.config.analyzer;
        let mut words = self.analyze(&phrase.text, Purpose::Query)?;
        words.retain(|word| scope.wants_stop_words || !analyzer.is_stopped(&word.terms[0]));

        if (phrase.prefix || scope.allows_typos) && !scope.wants_stop_words {
            let written = if analyzer.stems() {
                self.analyze(&phrase.text, Purpose::Spelling)?
            } else {
                words.clone()
            };
            words = with_spellings(words, written, phrase.prefix, |one, other| {
                analyzer.are_alternatives(one, other)
            });
        }
        if let (Some(first), Some(last)) = (words.first(), words.last()) {
            self.words = self
                .words
                .saturating_add(words.len().max((last.position - first.position) as usize + 1));
            self.prefixes += usize::from(phrase.prefix);
        }
        limits::check("words in a query", self.words, limits::QUERY_WORDS)?;
        limits::check("prefixes in a query", self.prefixes, limits::QUERY_PREFIXES)?;
        Ok(words)
    }

    fn analyze(&self, text: &str, purpose: Purpose) -> Result<Vec<Word>> {
        let analyzer = &self.config.analyzer;
        let mut words: Vec<Word> = Vec::new();
        let mut terms = 0;
        analyzer.run(text, purpose, &mut |term, position, _| {
            match words.last_mut() {
                Some(last)
                    if last.position == position
                        && analyzer.are_alternatives(&last.terms[0], term) =>
                {
                    last.terms.push(term.to_owned())
                }
                _ => words.push(Word::whole(position, term.to_owned())),
            }
            terms += 1;
            limits::check("terms in a query", terms, 8 * limits::QUERY_WORDS)
        })?;
        Ok(words)
    }

    fn phrase(&mut self, words: &[Word], scope: Scope) -> Result<Option<usize>> {
        let (Some(first), Some(last)) = (words.first(), words.last()) else { return Ok(None) };
        let slots = words.iter().map(|word| self.slot(word, word.position - first.position, scope));
        let slots = slots.collect::<Result<_>>()?;
        self.plan.phrases.push(Phrase {
            slots,
            length: last.position - first.position + 1,
            field: scope.field,
            is_free: false,
        });
        Ok(Some(self.plan.phrases.len() - 1))
    }

    fn slot(&mut self, word: &Word, offset: u32, scope: Scope) -> Result<Slot> {
        let mut patterns = Vec::new();
        let starts = if word.is_prefix { &word.spellings[..] } else { &[] };
        for start in starts.iter().map(String::as_bytes) {
            if !scope.is_typed {
                limits::check("bytes in a prefix", start.len(), limits::PREFIX_BYTES)?;
            }
            patterns.push(
                self.pattern(Pattern::Prefix(
                    start[..start.len().min(limits::PREFIX_BYTES)].to_vec(),
                )),
            );
        }
        for term in
            word.terms.iter().filter(|term| !starts.iter().any(|start| term.starts_with(start)))
        {
            let mut stored = Vec::new();
            push_term(&mut stored, term);
            patterns.push(self.pattern(Pattern::Term(stored)));
        }

        let exact = patterns.len();
        let may_err = scope.allows_typos && !scope.is_excluded && self.typos < limits::TYPO_WORDS;
        if let Some(spelling) = word.spellings.first().filter(|_| may_err) {
            let typos = Typo::all_of(spelling, word.is_prefix);
            self.typos += usize::from(!typos.is_empty());
            patterns.extend(typos.into_iter().map(|typo| self.pattern(Pattern::Typo(typo))));
        }
        // A whole word is as rare as its stem.
        let telling = if word.is_prefix || patterns.len() > exact { patterns.len() } else { 1 };
        Ok(Slot { offset, patterns, exact, telling })
    }

    fn pattern(&mut self, pattern: Pattern) -> usize {
        let patterns = &mut self.plan.patterns;
        *self.known.entry(pattern).or_insert_with_key(|pattern| {
            patterns.push(pattern.clone());
            patterns.len() - 1
        })
    }
}

/// `written` has the same words with their spellings for terms, and the stop words too. One of those stays if it is a prefix.
fn with_spellings(
    words: Vec<Word>,
    written: Vec<Word>,
    ends_in_prefix: bool,
    are_alike: impl Fn(&str, &str) -> bool,
) -> Vec<Word> {
    let mut words = words.into_iter().peekable();
    let count = written.len();
    let spelt =
        (1..).zip(written).filter_map(|(number, Word { position, terms: spellings, .. })| {
            let is_prefix = ends_in_prefix && number == count;
            let is_this = |word: &Word| {
                word.position == position
                    && (word.terms == spellings || are_alike(&word.terms[0], &spellings[0]))
            };
            let terms =
                words.next_if(is_this).map(|word| word.terms).or(is_prefix.then(Vec::new))?;
            Some(Word { position, terms, spellings, is_prefix })
        });
    spelt.collect()
}
