//! A field, or a function of fields, as a column of a key.

use std::fmt;

use icu_locale_core::Locale;
use prost_reflect::MessageDescriptor;

use crate::{Path, Scalar, is_custom};

/// The built-in key function that folds case.
pub const FOLD: &str = "fold";

/// The built-in key function that sorts text for people.
pub const COLLATE: &str = "collate";

/// A value computed from a record: a field, or a function of some fields.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    /// The function's name, if there is one.
    pub function: Option<String>,
    /// The function's arguments, or else the one field.
    pub paths: Vec<Path>,
    /// The language that [`COLLATE`] sorts for, if it names one.
    pub locale: Option<Locale>,
    /// The type of the values that it is compared with. For any function but [`COLLATE`], the result has it too.
    pub scalar: Scalar,
}

/// A term with a direction.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// What is sorted.
    pub term: Term,
    /// Whether the greatest comes first.
    pub descending: bool,
}

impl Term {
    /// Splits `f(a, b)` into its function and paths. A lone path has no function.
    pub fn split(text: &str) -> (Option<&str>, Vec<&str>) {
        match text.trim().strip_suffix(')').and_then(|call| call.split_once('(')) {
            Some((function, paths)) => {
                (Some(function.trim()), paths.split(',').map(str::trim).collect())
            }
            None => (None, vec![text.trim()]),
        }
    }

    /// Resolves `a.b` or `f(a, b)` against a message.
    pub fn resolve(root: &MessageDescriptor, text: &str) -> Result<Self, String> {
        Self::resolve_with(text, |path| Path::resolve(root, path))
    }

    /// The same, with another way to find the fields.
    pub fn resolve_with(
        text: &str,
        find: impl Fn(&str) -> Result<Path, String>,
    ) -> Result<Self, String> {
        let (function, mut names) = Self::split(text);
        let has_locale = function == Some(COLLATE) && names.len() == 2;
        let locale = names.pop_if(|_| has_locale).map(locale).transpose()?;
        let paths: Vec<Path> = names.into_iter().map(find).collect::<Result<_, _>>()?;
        let arguments: Vec<&Scalar> = paths.iter().map(Path::scalar).collect::<Result<_, _>>()?;
        let scalar = match (function, &arguments[..]) {
            (None, [scalar]) => (*scalar).clone(),
            (Some(FOLD | COLLATE), [Scalar::String]) => Scalar::String,
            (Some(COLLATE), _) => {
                return Err(format!(
                    "{COLLATE} takes one string field, and then a locale such as 'sv' if wanted"
                ));
            }
            (Some(FOLD), _) => return Err(format!("{FOLD} takes one string field")),
            (Some(name), _) if is_custom(name) => Scalar::Any,
            (name, _) => {
                return Err(format!(
                    "there is no built-in function {:?}, only {FOLD} and {COLLATE}; an application's own has a dot in its name",
                    name.unwrap_or_default()
                ));
            }
        };
        Ok(Self { function: function.map(str::to_owned), paths, locale, scalar })
    }

    /// Returns the field, if the term is one with no function.
    pub fn as_path(&self) -> Option<&Path> {
        self.paths.first().filter(|_| self.function.is_none())
    }

    /// Whether `other`, in another version of the schema, reads the same field numbers in the same way.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (&self.function, &self.paths, &self.locale)
            == (&other.function, &other.paths, &other.locale)
    }

    /// Whether its values are keys that only serve to sort text.
    pub fn is_collated(&self) -> bool {
        self.function.as_deref() == Some(COLLATE)
    }

    /// Whether a record can have more than one value.
    pub fn fans_out(&self) -> bool {
        self.paths.iter().any(Path::fans_out)
    }

    /// Whether the value can be null.
    pub fn is_nullable(&self) -> bool {
        self.scalar == Scalar::Any || self.paths.iter().any(Path::is_nullable)
    }
}

fn locale(quoted: &str) -> Result<Locale, String> {
    let tag = quoted.trim_matches(['\'', '"']);
    tag.parse()
        .map_err(|_| format!("{tag:?} is no locale; write one such as 'sv' or 'de-u-co-phonebk'"))
}

impl Column {
    /// Splits a trailing `asc` or `desc` from a term, and returns whether it was `desc`.
    pub fn split(text: &str) -> (&str, bool) {
        match text.trim().rsplit_once(char::is_whitespace) {
            Some((term, order)) if order.eq_ignore_ascii_case("desc") => (term, true),
            Some((term, order)) if order.eq_ignore_ascii_case("asc") => (term, false),
            _ => (text, false),
        }
    }

    pub(crate) fn are_alike(ours: &[Self], theirs: &[Self]) -> bool {
        let alike =
            |(a, b): (&Self, &Self)| a.descending == b.descending && a.term.is_like(&b.term);
        ours.len() == theirs.len() && ours.iter().zip(theirs).all(alike)
    }

    pub(crate) fn resolve(root: &MessageDescriptor, text: &str) -> Result<Self, String> {
        let (term, descending) = Self::split(text);
        Ok(Self { term: Term::resolve(root, term)?, descending })
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths = self.paths.iter().map(Path::as_str).collect::<Vec<_>>().join(", ");
        match (&self.function, &self.locale) {
            (Some(function), Some(locale)) => write!(f, "{function}({paths}, '{locale}')"),
            (Some(function), None) => write!(f, "{function}({paths})"),
            (None, _) => f.write_str(&paths),
        }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.term, if self.descending { " desc" } else { "" })
    }
}
