//! What is wrong with a schema, and where.

use std::fmt;

/// A mistake in a schema.
#[derive(Clone, Debug)]
pub struct Error {
    /// Where the mistake is, if it lies in one message.
    pub site: Option<Site>,
    /// What is wrong.
    pub cause: String,
}

/// A place in a schema.
#[derive(Clone, Debug)]
pub struct Site {
    /// The full name of a message.
    pub message: String,
    /// The field whose option is at fault.
    pub field: Option<String>,
    /// The index that is at fault.
    pub index: Option<String>,
}

impl Error {
    pub(crate) fn general(cause: impl Into<String>) -> Self {
        Self { site: None, cause: cause.into() }
    }
}

impl Site {
    pub(crate) fn message(name: &str) -> Self {
        Self { message: name.to_owned(), field: None, index: None }
    }

    pub(crate) fn field(self, name: &str) -> Self {
        Self { field: Some(name.to_owned()), ..self }
    }

    pub(crate) fn error(&self, cause: impl Into<String>) -> Error {
        Error { site: Some(self.clone()), cause: cause.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.site {
            Some(Site { message, index: Some(index), .. }) => {
                write!(f, "index {index:?} of {message}: ")?
            }
            Some(Site { message, field: Some(field), .. }) => write!(f, "{message}.{field}: ")?,
            Some(Site { message, .. }) => write!(f, "{message}: ")?,
            None => {}
        }
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Error {}

/// Says that `owner` has no `what` called `name`, and offers the closest of `known`, or all of them.
pub fn unknown<S: AsRef<str>>(
    owner: &str,
    what: &str,
    name: &str,
    known: impl IntoIterator<Item = S>,
) -> String {
    let known: Vec<String> = known.into_iter().map(|known| known.as_ref().to_owned()).collect();
    let name: String = name.chars().take(100).collect();
    let distance =
        |known: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &known.to_lowercase());
    let hint = match known.iter().min_by_key(|known| distance(known)) {
        Some(closest) if distance(closest) <= (closest.len() / 3).max(1) => {
            format!("; did you mean {closest:?}?")
        }
        Some(_) if known.len() <= 30 => format!("; it has {}", known.join(", ")),
        _ => String::new(),
    };
    format!("{owner} has no {what} {name:?}{hint}")
}
