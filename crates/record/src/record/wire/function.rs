//! The functions that a key or filter can apply to fields, such as `fold`.

use std::collections::BTreeMap;
use std::sync::Arc;

use caseless::Caseless;
use lodger_schema::{COLLATE, Definition, FOLD, Index, Kind, Term, Value, is_custom};
use unicode_normalization::UnicodeNormalization;

use crate::error::Result;
use crate::record::registry::Registry;

/// A text index notices other rules by itself, but only when it is searched. Until then it would look damaged.
const ANALYZERS: &str = "text";
const ANALYZERS_VERSION: &str = "2";

/// Computes a key from fields, none of which is null.
pub(crate) type KeyFunction = Arc<dyn Fn(&[Value]) -> Result<Value> + Send + Sync>;

pub(crate) type KeyFunctions = Registry<KeyFunction>;

/// Returns the function that a term calls, if any.
pub(crate) fn of(term: &Term, functions: &KeyFunctions) -> Result<Option<KeyFunction>> {
    match term.function.as_deref() {
        Some(name) if is_custom(name) => functions.get(name).map(Some),
        _ => built_in(term),
    }
}

pub(super) fn built_in(term: &Term) -> Result<Option<KeyFunction>> {
    Ok(match term.function.as_deref() {
        Some(FOLD) => Some(on_text(|text| fold(text).into())),
        #[cfg(feature = "collate")]
        Some(COLLATE) => {
            let collator = super::collation::Collator::of(term)?;
            Some(on_text(move |text| collator.key(text).into()))
        }
        #[cfg(not(feature = "collate"))]
        Some(COLLATE) => {
            let message = format!("{term} needs the feature \"collate\" of the crate lodger");
            return Err(crate::error::Error::new(crate::error::ErrorKind::Unregistered, message));
        }
        _ => None,
    })
}

fn on_text(function: impl Fn(&str) -> Value + Send + Sync + 'static) -> KeyFunction {
    Arc::new(move |arguments| match arguments {
        [Value::String(text)] => Ok(function(text)),
        _ => Ok(Value::Null),
    })
}

/// A function that this program lacks fails when it is called, so that it can still read the store.
pub(super) fn find(term: &Term, functions: &KeyFunctions) -> Option<KeyFunction> {
    of(term, functions).unwrap_or_else(|missing| Some(Arc::new(move |_| Err(missing.clone()))))
}

/// Returns the version of each built-in function whose results may differ from those in format 1.
/// A store keeps them, and builds its indexes again when one changes.
pub(crate) fn versions(definition: &Definition) -> BTreeMap<String, String> {
    const OF_FORMAT_1: ((u64, u64, u64), (u8, u8, u8)) = ((16, 0, 0), (18, 0, 0));
    let tables = (caseless::UNICODE_VERSION, unicode_normalization::UNICODE_VERSION);
    let fold = (tables != OF_FORMAT_1).then(|| (FOLD.to_owned(), format!("{tables:?}")));
    let indexes = || definition.records().iter().flat_map(|record| &record.indexes);
    let collates = indexes().flat_map(Index::terms).any(Term::is_collated);
    let collate =
        collates.then(collation_version).flatten().map(|it| (COLLATE.to_owned(), it.to_owned()));
    let analyzes = indexes().any(has_built_in_analyzer);
    let analyzers = analyzes.then(|| (ANALYZERS.to_owned(), ANALYZERS_VERSION.to_owned()));
    fold.into_iter().chain(collate).chain(analyzers).collect()
}

/// Returns the names under which [`versions`] may list what an index is computed with.
pub(crate) fn names(index: &Index) -> impl Iterator<Item = &str> {
    let called = index.terms().filter_map(|term| term.function.as_deref());
    called.chain(has_built_in_analyzer(index).then_some(ANALYZERS))
}

fn has_built_in_analyzer(index: &Index) -> bool {
    index.kind == Kind::Text && !is_custom(&index.analyzer)
}

fn collation_version() -> Option<&'static str> {
    cfg_select! {
        feature = "collate" => Some(super::collation::version()),
        _ => None,
    }
}

/// Unicode's compatibility caseless matching (definition D146), with the result composed.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.nfd().default_case_fold().nfkd().default_case_fold().nfkc().collect()
}
