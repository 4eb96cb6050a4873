//! What can fail in a text index.

use std::fmt;

/// The result of a search operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in terms that a caller can act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The key-value store failed.
    Kv(lodger_kv::ErrorKind),
    /// A document, key or query is over its [limit](crate::limits).
    TooLarge,
    /// No analyzer has that name, or it has no list of stop words.
    UnknownAnalyzer,
    /// The index was written with other rules. Clear it and put every document again.
    AnalyzerChanged,
    /// The hit to continue after can't have come from a search.
    InvalidCursor,
    /// The stored index is damaged. Clear it and put every document again.
    Corrupt,
}

/// An error with a [kind](ErrorKind) and a message that names the cause.
#[derive(Clone, Debug)]
pub struct Error(Box<Cause>);

#[derive(Clone, Debug)]
enum Cause {
    Kv(lodger_kv::Error),
    Own(ErrorKind, String),
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Cause::Own(kind, message.into())))
    }

    #[cold]
    pub(crate) fn corrupt(what: &str) -> Self {
        Self::new(ErrorKind::Corrupt, format!("the text index is damaged ({what}); rebuild it"))
    }

    /// Returns what went wrong.
    pub fn kind(&self) -> ErrorKind {
        match &*self.0 {
            Cause::Kv(error) => ErrorKind::Kv(error.kind()),
            Cause::Own(kind, _) => *kind,
        }
    }
}

/// Fails with [`ErrorKind::Corrupt`] unless stored data is `sound`.
#[inline]
pub(crate) fn ensure(sound: bool, otherwise: &str) -> Result<()> {
    if sound { Ok(()) } else { Err(Error::corrupt(otherwise)) }
}

impl From<lodger_kv::Error> for Error {
    fn from(error: lodger_kv::Error) -> Self {
        Self(Box::new(Cause::Kv(error)))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Cause::Kv(error) => error.fmt(f),
            Cause::Own(_, message) => f.write_str(message),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match &*self.0 {
            Cause::Kv(error) => error.source(),
            Cause::Own(..) => None,
        }
    }
}
