//! The `where` of a partial index.

use std::fmt;

use prost_reflect::MessageDescriptor;

use crate::{Term, Value};

/// How a field is compared with a value. Null meets only the null test.
///
/// A variant's place goes into a schema's hash, so new ones go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    IsNull,
    IsNotNull,
}

/// One condition of a partial index, such as `stars >= 3`.
#[derive(Clone, Debug)]
pub struct Condition {
    /// A field outside any list.
    pub term: Term,
    /// How it is compared.
    pub comparison: Comparison,
    /// What it is compared with. Null for the null tests.
    pub operand: Value,
}

/// Longer operators come before those that start them.
const OPERATORS: [(&str, Comparison); 7] = [
    ("<=", Comparison::LessOrEqual),
    (">=", Comparison::GreaterOrEqual),
    ("<>", Comparison::NotEqual),
    ("!=", Comparison::NotEqual),
    ("<", Comparison::Less),
    (">", Comparison::Greater),
    ("=", Comparison::Equal),
];

impl Condition {
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.term.is_like(&other.term)
            && self.comparison == other.comparison
            && self.operand.exact_text() == other.operand.exact_text()
    }

    pub(crate) fn resolve(root: &MessageDescriptor, text: &str) -> Result<Self, String> {
        let text = text.trim();
        let end = text.find([' ', '<', '>', '=', '!', '(']).unwrap_or(text.len());
        let arguments = text[end..].strip_prefix('(').and_then(|rest| rest.find(')'));
        let (path, rest) = text.split_at(arguments.map_or(end, |length| end + length + 2));
        let (comparison, operand) = test(rest.trim_start()).ok_or_else(|| {
            format!("can't read the condition {text:?}; write one comparison in each, such as \"state = 'open'\"")
        })?;
        let term = Term::resolve(root, path)?;
        if term.fans_out() {
            return Err(format!(
                "the condition {text:?} is on a list; only single fields can be tested"
            ));
        }
        let operand = term
            .scalar
            .accept(operand)
            .map_err(|cause| format!("in the condition {text:?}, {cause}"))?;
        Ok(Self { term, comparison, operand })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { term, comparison, operand } = self;
        match OPERATORS.iter().rfind(|(_, known)| known == comparison) {
            Some((sign, _)) => write!(f, "{term} {sign} {operand}"),
            None if *comparison == Comparison::IsNull => write!(f, "{term} is null"),
            None => write!(f, "{term} is not null"),
        }
    }
}

fn test(text: &str) -> Option<(Comparison, Value)> {
    match text.to_ascii_lowercase().split_whitespace().collect::<Vec<_>>()[..] {
        ["is", "null"] => Some((Comparison::IsNull, Value::Null)),
        ["is", "not", "null"] => Some((Comparison::IsNotNull, Value::Null)),
        _ => OPERATORS.iter().find_map(|(sign, comparison)| {
            Some((*comparison, literal(text.strip_prefix(sign)?.trim())?))
        }),
    }
}

/// Reads a number, a boolean, or text in single quotes with any inner quote doubled.
fn literal(text: &str) -> Option<Value> {
    if let Some(quoted) = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        return (!quoted.replace("''", "").contains('\''))
            .then(|| quoted.replace("''", "'").into());
    }
    let number = text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::Float));
    number.ok().or_else(|| text.to_ascii_lowercase().parse().ok().map(Value::Bool))
}
