//! The analyzer and fields of a text index, and what follows from those alone.

use xxhash_rust::xxh3::xxh3_64;

use crate::codec::Output;
use crate::{Analyzer, Cache, Error, ErrorKind, Result};

/// Raised whenever the same documents would be stored as other bytes.
const FORMAT: u8 = 2;

const HEAVIEST: f32 = 1e9;

/// A part of a document that a query can name.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// What comes before the colon in `name:word`.
    pub name: String,
    /// How many occurrences a match in this field counts as. Less than zero counts as zero.
    pub weight: f32,
}

/// How the documents of an index are analyzed and scored.
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) analyzer: Analyzer,
    pub(crate) fields: Vec<Field>,
    pub(crate) fingerprint: Fingerprint,
    pub(crate) cache: Cache,
}

/// A hash of everything that decides what is stored. Names and weights can change freely.
pub(crate) type Fingerprint = [u8; 6];

impl Config {
    /// Describes an index. Fields are numbered by their place in `fields`.
    pub fn new(analyzer: Analyzer, mut fields: Vec<Field>) -> Self {
        let mut rules = vec![FORMAT];
        rules.counted(&analyzer.rules());
        rules.extend((fields.len() as u64).to_be_bytes());
        for field in &mut fields {
            field.weight = if field.weight > 0.0 { field.weight.min(HEAVIEST) } else { 0.0 };
        }
        let [fingerprint @ .., _, _] = xxh3_64(&rules).to_le_bytes();
        Self { analyzer, fields, fingerprint, cache: Cache::shared().for_new_owner() }
    }

    /// Sets the cache of the indexes with this config. Without it, the whole process shares one of 32 MiB.
    #[must_use]
    pub fn with_cache(self, cache: &Cache) -> Self {
        Self { cache: cache.for_new_owner(), ..self }
    }

    pub(crate) fn check_fingerprint(&self, stored: Fingerprint) -> Result<()> {
        if stored == self.fingerprint {
            return Ok(());
        }
        let message = format!(
            "the text was indexed with other fields or other rules than the analyzer {:?} now has; \
             rebuild the index",
            self.analyzer.name()
        );
        Err(Error::new(ErrorKind::AnalyzerChanged, message))
    }
}
