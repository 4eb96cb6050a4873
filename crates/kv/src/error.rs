//! What can fail, in kinds that a caller can act on.

use std::fmt;
use std::sync::Arc;

/// The result of a key-value operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in terms that a caller can act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Another commit changed what this transaction read. Nothing was written; run it again.
    Conflict,
    /// The transaction outlived its age limit. Nothing was written; do the work in smaller steps.
    Expired,
    /// A key, value or transaction is over its [limit](crate::limits).
    TooLarge,
    /// The call can never succeed as it stands.
    InvalidArgument,
    /// There is no database at the path or URL.
    NotFound,
    /// The folder is already open in this process, or in another that doesn't share it.
    Locked,
    /// The path holds something other than a database that this version can read.
    UnsupportedFormat,
    /// Stored data is damaged.
    Corrupt,
    /// Storage failed, and nothing was written.
    Storage,
    /// The server or the folder's owner can't be reached, or has no connection to spare. Nothing was
    /// written; try again later.
    Unavailable,
    /// The server refuses the role, its password or its rights, or one side distrusts the other's
    /// certificate. Nothing was written.
    AccessDenied,
    /// In a cluster, another node has taken the keys over. Nothing was written.
    Fenced,
    /// Storage failed during a commit, which may or may not have happened.
    OutcomeUnknown,
    /// The database was closed, or the future dropped, before the call ended. Nothing was written.
    Cancelled,
    /// The database was opened read-only. Nothing was written.
    PermissionDenied,
}

/// An error with a [kind](ErrorKind) and a message that names the cause.
#[derive(Clone)]
pub struct Error(Arc<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    source: Option<Box<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// Makes an error, for a layer that is built on this crate.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, message: message.into(), source: None }))
    }

    pub(crate) fn caused_by(
        kind: ErrorKind,
        message: impl Into<String>,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Details { kind, message: message.into(), source: Some(Box::new(source)) }))
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn written_since(key: &crate::Bytes) -> Self {
        Self::new(
            ErrorKind::Conflict,
            format!("another transaction wrote {key:?} after this one read it"),
        )
    }

    pub(crate) fn history_forgotten() -> Self {
        let message = "too much was committed while this transaction ran to check it for conflicts";
        Self::new(ErrorKind::Conflict, message)
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Cancelled, "the database was closed")
    }

    pub(crate) fn read_only() -> Self {
        Self::new(ErrorKind::PermissionDenied, "the database was opened read-only")
    }

    pub(crate) fn needs_migration() -> Self {
        let message = "the database was opened read-only, so it can't be migrated from format 1; \
                       open it once for writing";
        Self::new(ErrorKind::PermissionDenied, message)
    }

    pub(crate) fn no_thread(cause: std::io::Error) -> Self {
        Self::caused_by(ErrorKind::Storage, "can't start a thread", cause)
    }

    /// Returns what went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

/// This is what `unwrap` and a `main` that fails show.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())?;
        std::error::Error::source(self).map_or(Ok(()), |cause| write!(f, ": {cause:?}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
