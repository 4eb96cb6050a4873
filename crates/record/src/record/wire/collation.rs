//! Keys that sort text as people do, by ICU4X.

use std::sync::LazyLock;

use icu_collator::options::CollatorOptions;
use icu_collator::preferences::CollationNumericOrdering;
use icu_collator::{CollatorBorrowed, CollatorPreferences};
use lodger_schema::Term;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};

/// Its key is part of the version, since ICU4X's code can change keys as well as its tables can.
const PROBE: &str =
    "Éclair, Öl & œuf 007 ½ 12345678901234567890 Ёлка οδός كتب किताब 東京 がっこう 선물 ไก่ 🔥";

pub(super) struct Collator(CollatorBorrowed<'static>);

impl Collator {
    pub(super) fn of(term: &Term) -> Result<Self> {
        Self::new(term.locale.as_ref().map(Into::into).unwrap_or_default())
    }

    fn new(mut preferences: CollatorPreferences) -> Result<Self> {
        preferences.numeric_ordering.get_or_insert(CollationNumericOrdering::True);
        let collator = CollatorBorrowed::try_new(preferences, CollatorOptions::default());
        collator
            .map(Self)
            .map_err(|error| Error::invalid(format!("can't sort for that locale: {error}")))
    }

    pub(super) fn key(&self, text: &str) -> Vec<u8> {
        let mut key = Vec::with_capacity(text.len() + 8);
        let Ok(()) = self.0.write_sort_key_to(text, &mut key);
        key
    }
}

pub(super) fn version() -> &'static str {
    static VERSION: LazyLock<String> = LazyLock::new(|| {
        let key = Collator::new(CollatorPreferences::default())
            .map(|it| it.key(PROBE))
            .unwrap_or_default();
        format!(
            "{} {} {:x}",
            icu_collator_data::cldr_tag!(),
            icu_collator_data::unicode_tag!(),
            xxh3_64(&key)
        )
    });
    &VERSION
}
