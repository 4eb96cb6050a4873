//! The `LIKE` patterns that an index can serve: exact text, and prefixes.

use lodger_schema::Value;

use crate::error::{Error, Result};
use crate::typed::{Field, Filter};

pub(super) fn filter(field: Field, pattern: &Value, escape: Option<Value>) -> Result<Filter> {
    let Value::String(text) = pattern else {
        return Err(Error::invalid(format!("LIKE takes text in single quotes, not {pattern}")));
    };
    let escape = match escape {
        None => None,
        Some(Value::String(text)) if text.chars().count() == 1 => text.chars().next(),
        Some(other) => {
            return Err(Error::invalid(format!("ESCAPE takes one character, not {other}")));
        }
    };

    let mut prefix = String::new();
    let mut is_open = false;
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            _ if Some(c) == escape && !is_open => prefix.push(chars.next().ok_or_else(|| {
                Error::invalid(format!("the pattern {pattern} ends with its escape character"))
            })?),
            '%' => is_open = true,
            _ if c != '_' && !is_open => prefix.push(c),
            _ => {
                return Err(Error::invalid(format!(
                    "LIKE takes only a prefix, as in 'lib%', and {pattern} isn't one; \
                     to match a % or _ itself, write 'a!_b%' ESCAPE '!'"
                )));
            }
        }
    }
    Ok(if is_open { field.starts_with(prefix) } else { field.eq(prefix) })
}
