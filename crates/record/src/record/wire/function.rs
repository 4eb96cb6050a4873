//! The functions that a key or filter can apply to fields, such as `fold`.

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

/// Unicode's compatibility caseless matching (definition D146), with the result composed.
pub(super) fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.nfd().default_case_fold().nfkd().default_case_fold().nfkc().collect()
}
