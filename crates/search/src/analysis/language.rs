//! Stemming and stop words, by way of tantivy's filters.
//!
//! A word is indexed both as its stem and as it was written. Stems alone would lose prefixes: no
//! term would start with `runni`, and a search box would go blank half way through a word.
//! For the same reason a text has one term for each stop word that it uses.

use std::collections::BTreeSet;

use tantivy::tokenizer::{
    Language as Stems, RawTokenizer, Stemmer, StopWordFilter, TokenFilter, TokenStream, Tokenizer,
};

use super::fold::{self, Casing};
use super::{Purpose, Sink, stop_term, words};
use crate::{Error, ErrorKind, Result, limits};

/// The version of the stemming rules that `Cargo.toml` holds us to.
const STEMMER_VERSION: &str = "1.20260821";

const LANGUAGES: [(&str, Stems); 18] = [
    ("arabic", Stems::Arabic),
    ("danish", Stems::Danish),
    ("dutch", Stems::Dutch),
    ("english", Stems::English),
    ("finnish", Stems::Finnish),
    ("french", Stems::French),
    ("german", Stems::German),
    ("greek", Stems::Greek),
    ("hungarian", Stems::Hungarian),
    ("italian", Stems::Italian),
    ("norwegian", Stems::Norwegian),
    ("portuguese", Stems::Portuguese),
    ("romanian", Stems::Romanian),
    ("russian", Stems::Russian),
    ("spanish", Stems::Spanish),
    ("swedish", Stems::Swedish),
    ("tamil", Stems::Tamil),
    ("turkish", Stems::Turkish),
];

#[derive(Clone)]
pub(super) struct Language {
    name: &'static str,
    stems: Stems,
    stop_words: Option<StopWordFilter>,
}

impl Language {
    pub(super) fn named(wanted: &str) -> Result<Self> {
        let found = LANGUAGES.into_iter().find(|(name, _)| *name == wanted);
        found.map(|(name, stems)| Self { name, stems, stop_words: None }).ok_or_else(|| {
            let names = LANGUAGES.map(|(name, _)| name).join(", ");
            let message = format!("there is no analyzer {wanted:?}; use one of default, {names}");
            Error::new(ErrorKind::UnknownAnalyzer, message)
        })
    }

    pub(super) fn with_stop_words(&self) -> Option<Self> {
        Some(Self { stop_words: Some(StopWordFilter::new(self.stems)?), ..*self })
    }

    pub(super) fn has_stop_words(&self) -> bool {
        self.stop_words.is_some()
    }

    pub(super) fn name(&self) -> &'static str {
        self.name
    }

    pub(super) fn version(&self) -> String {
        format!("{STEMMER_VERSION} {}", self.stop_words.is_some())
    }

    pub(super) fn run(&self, text: &str, purpose: Purpose, sink: &mut Sink<'_>) -> Result<()> {
        let casing = if self.stems == Stems::Turkish { Casing::Turkish } else { Casing::Usual };
        let mut stemmer = Stemmer::new(self.stems).transform(RawTokenizer::default());
        let mut stopper = self.stop_words.clone().map(|it| it.transform(RawTokenizer::default()));
        // Other languages' rules depend on accents. A word typed without them may then get another
        // stem, so their queries also look for the word as written.
        let ignores_accents = self.stems == Stems::English;
        let mut written_buffer = String::new();
        let mut stem_buffer = String::new();
        let mut stopped = BTreeSet::new();
        words::split(text, purpose, casing, &mut |word, position, range| {
            let written = fold::without_accents(word, &mut written_buffer);
            if purpose == Purpose::Spelling
                || !words::is_plain(word)
                || word.len() > limits::PREFIX_BYTES
            {
                return sink(written, position, range);
            }
            if stopper.as_mut().is_some_and(|stopper| !stopper.token_stream(word).advance()) {
                let is_new = !stopped.contains(written) && stopped.insert(written.to_owned());
                return if is_new { sink(&stop_term(written), position, range) } else { Ok(()) };
            }
            let mut stream = stemmer.token_stream(if ignores_accents { written } else { word });
            let stem = stream.next().map(|token| &*token.text).filter(|stem| !stem.is_empty());
            let stem = fold::without_accents(stem.unwrap_or(word), &mut stem_buffer);
            sink(stem, position, range.clone())?;
            if stem != written && (purpose == Purpose::Document || !ignores_accents) {
                sink(written, position, range)?;
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_fingerprint_names_the_stemmer_that_is_built() {
        let requirement = format!("frostem = {{ version = \"~{}\"", super::STEMMER_VERSION);
        assert!(include_str!("../../Cargo.toml").contains(&requirement));
    }
}
