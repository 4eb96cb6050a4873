//! From text to terms: [`words`] splits, [`fold`] normalizes and [`language`] stems.

mod emoji;
mod fold;
pub(crate) mod hangul;
mod language;
mod words;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use icu_properties::CodePointSetData;
use icu_properties::props::{DefaultIgnorableCodePoint, ExtendedPictographic};
use xxhash_rust::xxh3::xxh3_128;

use self::fold::Casing;
use self::language::Language;
pub(crate) use self::words::is_plain;
use crate::codec::Output;
use crate::{Error, ErrorKind, Result, limits};

/// Text whose terms go into the fingerprint, so that a change of rules is noticed even if nobody
/// raised a version. It has something of each script and of each language that is stemmed.
const PROBE: &str = include_str!("probe.txt");

/// More of that. Adding it to the other would have the indexes of custom analyzers built again.
const BUILT_IN_PROBE: &str = "C++ 👍🏽 🇪🇺 Ver\u{ad}ein Łódź œuf ILIK یک ۱۴ мʼята 닭과";

/// Begins the term of a stop word. Only a query [as typed](crate::Query::as_typed) looks for one.
const STOPPED: char = '-';

/// The rules that turn text into terms.
#[derive(Clone)]
pub struct Analyzer(Kind);

#[derive(Clone)]
enum Kind {
    Default,
    Stemming(Language),
    Custom { name: Arc<str>, version: u32, function: Arc<Function> },
}

type Function = dyn Fn(&str) -> Vec<Token> + Send + Sync;

/// A term that a [custom analyzer](Analyzer::custom) found in a text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Token {
    /// What is indexed, or looked for.
    pub text: String,
    /// The number of the word. Tokens that share one are alternatives, such as synonyms.
    pub position: u32,
    /// The bytes of the original text to highlight.
    pub range: Range<usize>,
}

impl Token {
    /// Makes a token.
    pub fn new(text: impl Into<String>, position: u32, range: Range<usize>) -> Self {
        Self { text: text.into(), position, range }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Document,
    Query,
    /// The words of a query as they were written, with no stems and no stop words left out.
    Spelling,
}

/// Takes a term with its position and its bytes in the text. Positions never fall.
pub(crate) type Sink<'a> = dyn FnMut(&str, u32, Range<usize>) -> Result<()> + 'a;

impl Analyzer {
    /// Returns the default analyzer for `""` or `"default"`, or one that stems a language, such as
    /// `"english"`.
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "" | "default" => Ok(Self(Kind::Default)),
            _ => Language::named(name).map(|language| Self(Kind::Stemming(language))),
        }
    }

    /// Leaves out the language's most common words. They still take up a place in a phrase.
    pub fn with_stop_words(self) -> Result<Self> {
        let stopping = match &self.0 {
            Kind::Stemming(language) => language.with_stop_words(),
            _ => None,
        };
        stopping.map(|language| Self(Kind::Stemming(language))).ok_or_else(|| {
            let message = format!("the analyzer {:?} has no list of stop words", self.name());
            Error::new(ErrorKind::UnknownAnalyzer, message)
        })
    }

    /// Makes an analyzer of a function, which sees both documents and the words of queries.
    ///
    /// Raise `version` whenever the function would give other tokens for any text.
    pub fn custom(
        name: impl Into<String>,
        version: u32,
        function: impl Fn(&str) -> Vec<Token> + Send + Sync + 'static,
    ) -> Self {
        Self(Kind::Custom { name: name.into().into(), version, function: Arc::new(function) })
    }

    /// Returns the name that the analyzer goes by.
    pub fn name(&self) -> &str {
        match &self.0 {
            Kind::Default => "default",
            Kind::Stemming(language) => language.name(),
            Kind::Custom { name, .. } => name,
        }
    }

    /// Returns the tokens that a document with this text would have.
    pub fn tokens(&self, text: &str) -> Vec<Token> {
        let mut tokens = self.all_tokens(text);
        tokens.retain(|token| !self.is_stopped(&token.text));
        tokens
    }

    fn all_tokens(&self, text: &str) -> Vec<Token> {
        let mut tokens = Vec::new();
        // Only a sink can fail, and this one doesn't.
        let _ = self.run(text, Purpose::Document, &mut |text, position, range| {
            tokens.push(Token { text: text.to_owned(), position, range });
            Ok(())
        });
        tokens
    }

    pub(crate) fn stems(&self) -> bool {
        matches!(self.0, Kind::Stemming(_))
    }

    pub(crate) fn is_built_in(&self) -> bool {
        !matches!(self.0, Kind::Custom { .. })
    }

    pub(crate) fn has_stop_words(&self) -> bool {
        matches!(&self.0, Kind::Stemming(language) if language.has_stop_words())
    }

    #[inline]
    pub(crate) fn is_stopped(&self, term: &str) -> bool {
        term.starts_with(STOPPED) && self.has_stop_words()
    }

    /// Returns whether two terms of one position are forms of the same word. An emoji is a word of its own.
    pub(crate) fn are_alternatives(&self, one: &str, other: &str) -> bool {
        !self.is_built_in() || !(words::is_emoji(one) || words::is_emoji(other))
    }

    pub(crate) fn run(&self, text: &str, purpose: Purpose, sink: &mut Sink<'_>) -> Result<()> {
        match &self.0 {
            Kind::Default => {
                let mut buffer = String::new();
                words::split(text, purpose, Casing::Usual, &mut |word, position, range| {
                    sink(fold::without_accents(word, &mut buffer), position, range)
                })
            }
            Kind::Stemming(language) => language.run(text, purpose, sink),
            Kind::Custom { function, .. } => {
                let mut tokens = function(text);
                tokens.sort_by_key(|token| token.position);
                tokens.into_iter().try_for_each(|it| sink(&it.text, it.position, it.range))
            }
        }
    }

    /// Returns bytes that change when the analyzer's output may have.
    pub(crate) fn rules(&self) -> Vec<u8> {
        let unicode = (
            caseless::UNICODE_VERSION,
            unicode_normalization::UNICODE_VERSION,
            unicode_properties::UNICODE_VERSION,
            unicode_script::UNICODE_VERSION,
            // ICU4X names no version, but a later one has more in these sets.
            [
                CodePointSetData::new::<ExtendedPictographic>(),
                CodePointSetData::new::<DefaultIgnorableCodePoint>(),
            ]
            .map(|set| set.iter_ranges().map(|range| range.end() - range.start() + 1).sum::<u32>()),
        );
        let version = match &self.0 {
            Kind::Default => format!("{unicode:?}"),
            Kind::Stemming(language) => format!("{unicode:?} {}", language.version()),
            Kind::Custom { version, .. } => version.to_string(),
        };
        let mut rules = Vec::new();
        rules.counted(self.name().as_bytes());
        rules.counted(version.as_bytes());
        let more = self.is_built_in().then(|| self.all_tokens(BUILT_IN_PROBE));
        for token in self.all_tokens(PROBE).into_iter().chain(more.into_iter().flatten()) {
            rules.varint(token.position);
            rules.counted(token.text.as_bytes());
        }
        rules
    }
}

impl Default for Analyzer {
    fn default() -> Self {
        Self(Kind::Default)
    }
}

impl fmt::Debug for Analyzer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Analyzer").field(&self.name()).finish()
    }
}

pub(crate) fn stop_term(word: &str) -> String {
    format!("{STOPPED}{word}")
}

/// Appends the stored form of a term. A long one keeps its start, for prefixes, and a hash of the
/// whole, so that it is still told from every other.
pub(crate) fn push_term(out: &mut Vec<u8>, term: &str) {
    match term.as_bytes().split_at_checked(limits::PREFIX_BYTES) {
        Some((start, [_, ..])) => {
            out.extend_from_slice(start);
            out.extend_from_slice(&xxh3_128(term.as_bytes()).to_le_bytes());
        }
        _ => out.extend_from_slice(term.as_bytes()),
    }
}
