//! The functions that a key or filter can apply to fields, such as `fold`.

use std::collections::BTreeMap;
use std::sync::Arc;

use caseless::Caseless;
use lodger_schema::{FOLD, Value};
use unicode_normalization::UnicodeNormalization;

use crate::error::Result;
use crate::record::registry::Registry;

/// Computes a key from fields, none of which is null.
pub(crate) type KeyFunction = Arc<dyn Fn(&[Value]) -> Result<Value> + Send + Sync>;

pub(crate) type KeyFunctions = Registry<KeyFunction>;

/// A function that nobody has registered fails when it is called, so that a program without it can
/// still read the store.
pub(super) fn find(name: &str, functions: &KeyFunctions) -> KeyFunction {
    if name == FOLD {
        return Arc::new(|arguments| match arguments {
            [Value::String(text)] => Ok(fold(text).into()),
            _ => Ok(Value::Null),
        });
    }
    functions.get(name).unwrap_or_else(|missing| Arc::new(move |_| Err(missing.clone())))
}

/// Returns the version of each built-in function whose results may differ from those in format 1.
/// A store keeps them, and builds its indexes again when one changes.
pub(crate) fn versions() -> BTreeMap<String, String> {
    const OF_FORMAT_1: ((u64, u64, u64), (u8, u8, u8)) = ((16, 0, 0), (18, 0, 0));
    let tables = (caseless::UNICODE_VERSION, unicode_normalization::UNICODE_VERSION);
    BTreeMap::from_iter((tables != OF_FORMAT_1).then(|| (FOLD.to_owned(), format!("{tables:?}"))))
}

/// Unicode's compatibility caseless matching (definition D146), with the result composed.
pub(super) fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.nfd().default_case_fold().nfkd().default_case_fold().nfkc().collect()
}
