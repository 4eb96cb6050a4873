//! What to search for, chosen by how many texts have it.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use lodger::Analyzer;

pub(crate) const PREFIX_LETTERS: usize = 4;

/// How many of the most frequent searches count as common.
const COMMON: usize = 10;

/// How many rare searches there are, and about how many hits each has.
const RARE: usize = 100;
const RARE_HITS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Word,
    Prefix,
    Phrase,
}

#[derive(Clone)]
pub(crate) struct Search {
    pub(crate) words: Vec<String>,
    pub(crate) is_prefix: bool,
    /// It means the same to Lodger and to FTS5.
    pub(crate) syntax: String,
}

impl Search {
    pub(crate) fn new(kind: Kind, words: &str) -> Self {
        let is_prefix = kind == Kind::Prefix;
        let syntax = format!("\"{words}\"{}", if is_prefix { "*" } else { "" });
        Self { words: words.split(' ').map(str::to_owned).collect(), is_prefix, syntax }
    }

    /// Returns all that BM25 sees of a text: how often it matches, and how many words it has.
    pub(crate) fn relevance(&self, text: &str) -> (usize, usize) {
        let mut tokens = Analyzer::default().tokens(text);
        tokens.retain(|token| token.text.starts_with(char::is_alphanumeric));
        let matches = tokens.windows(self.words.len()).filter(|window| {
            window.iter().zip(&self.words).all(|(token, word)| {
                if self.is_prefix { token.text.starts_with(word) } else { token.text == *word }
            })
        });
        (matches.count(), tokens.len())
    }
}

/// The searches of one kind that find something, each with its number of hits.
pub(crate) struct Census(Kind, Vec<(usize, String)>);

impl Census {
    pub(crate) fn take(kind: Kind, texts: impl Iterator<Item = String>) -> Self {
        let mut hits = HashMap::<String, usize>::new();
        // The sides fold other scripts differently.
        for text in texts.filter(|text| text.is_ascii()).map(|text| text.to_ascii_lowercase()) {
            let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
            let words: Vec<&str> = words.collect();
            let mut found: Vec<String> = match kind {
                Kind::Word => words.iter().map(|&word| word.into()).collect(),
                Kind::Prefix => words
                    .iter()
                    .filter_map(|word| Some(word.get(..PREFIX_LETTERS)?.into()))
                    .collect(),
                Kind::Phrase => words.windows(2).map(|pair| pair.join(" ")).collect(),
            };
            found.sort_unstable();
            found.dedup();
            found.into_iter().for_each(|words| *hits.entry(words).or_default() += 1);
        }
        Self(kind, hits.into_iter().map(|(words, hits)| (hits, words)).collect())
    }

    pub(crate) fn common(&self) -> Vec<Search> {
        self.nearest(usize::MAX, COMMON)
    }

    pub(crate) fn rare(&self) -> Vec<Search> {
        self.nearest(RARE_HITS, RARE)
    }

    fn nearest(&self, wanted_hits: usize, count: usize) -> Vec<Search> {
        // Ties go by hash, so that the choice is spread over the dictionary.
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let all = self.1.iter();
        let mut all: Vec<_> = all
            .map(|(hits, words)| (hits.abs_diff(wanted_hits), hasher.hash_one(words), words))
            .collect();
        all.sort_unstable();
        all.iter().take(count).map(|(.., words)| Search::new(self.0, words)).collect()
    }
}
