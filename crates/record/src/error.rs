//! What can fail, in kinds that a caller can act on.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::kv;

/// The result of a Lodger operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in terms that a caller can act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no such database, store, record or asset.
    NotFound,
    /// A record that had to be new has the primary key of a stored one.
    AlreadyExists,
    /// Another record has the same key in a unique index.
    UniqueViolation,
    /// A record would refer to a record or an asset that isn't there, or a reference forbids a deletion.
    ReferenceViolation,
    /// The record no longer has the change tag that the write was made for.
    RecordChanged,
    /// The save would take the store past its quota.
    QuotaExceeded,
    /// The zone has been deleted since the sync token, or takes no saves while it is being deleted.
    ZoneDeleted,
    /// The store lives in another database, or is on its way there.
    Moved,
    /// The record is malformed, or lacks part of its primary key.
    InvalidRecord,
    /// The call names something that the schema lacks, or gives a value of the wrong type.
    InvalidArgument,
    /// The query needs an index that the schema lacks. The message says which.
    IndexNeeded,
    /// The index is disabled, has been dropped by a newer schema, or couldn't be built within the call's budget.
    IndexUnavailable,
    /// Something is over its [limit](crate::limits).
    TooLarge,
    /// The schema breaks a rule.
    InvalidSchema,
    /// The schema can't follow the one that the database has, or would misread or erase what a newer one stored.
    IncompatibleSchema,
    /// The schema names a key function, analyzer or index kind that this program hasn't registered.
    Unregistered,
    /// A text index was built by another version of its analyzer. Searches build it again by themselves.
    AnalyzerChanged,
    /// A continuation or sync token is damaged, or belongs to another store, query or feed.
    InvalidToken,
    /// The store can't tell what a sync token's holder lacks. Start again with no token.
    TokenExpired,
    /// Other commits kept changing what the transaction read. Nothing was written.
    Conflict,
    /// The transaction outlived its age limit. Nothing was written; do the work in smaller steps.
    Expired,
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
    /// Storage failed during a commit, which may or may not have happened.
    OutcomeUnknown,
    /// The future for this call was dropped, or what it waited on has closed.
    Cancelled,
    /// The user may not do that or hasn't proved who they are, or the database was opened read-only.
    PermissionDenied,
    /// The store that a device syncs with has been deleted on the server.
    TenantDeleted,
}

/// Why a sync token has expired, which says what its holder should do with its copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Expiry {
    /// The store has forgotten deletions that the holder lacks, but has lost nothing. The holder reads
    /// it again, and drops the records that don't come.
    Purged,
    /// The store may have lost changes, in a restore, a salvage or a crash. The holder may have the last
    /// copy of some, and must not drop it.
    Lost,
    /// The store has been deleted.
    StoreDeleted,
}

/// An error with a [kind](ErrorKind) and a message that names the cause.
#[derive(Clone)]
pub struct Error(Arc<Details>);

type Source = Arc<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    origin: Option<Origin>,
    item: Option<usize>,
    /// What a layer above has to add, such as the record that was in the way. That layer knows its type.
    attachment: Option<Arc<dyn Any + Send + Sync>>,
}

#[derive(Clone)]
enum Origin {
    /// Our message says what failed, and this says why.
    Cause(Source),
    /// Our message already holds this error's, so the chain goes on with its source.
    Quoted(Source),
}

impl Error {
    /// Makes an error, for a key function or an index kind of the application's own.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.into(),
            origin: None,
            item: None,
            attachment: None,
        }))
    }

    /// Returns what went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Returns the place in its [`Batch`](crate::Batch) of the edit that failed, from zero.
    pub fn item(&self) -> Option<usize> {
        self.0.item
    }

    /// After `TokenExpired` from a feed, returns why.
    pub fn expiry(&self) -> Option<Expiry> {
        self.attachment().copied()
    }

    /// Whether reading or writing has failed, so that it says nothing about the record at hand.
    pub(crate) fn is_about_storage(&self) -> bool {
        self.is_passing()
            || matches!(
                self.kind(),
                ErrorKind::Corrupt
                    | ErrorKind::Storage
                    | ErrorKind::AccessDenied
                    | ErrorKind::UnsupportedFormat
            )
    }

    /// Whether the same work may well succeed a moment later, with nothing mended.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(
            self.kind(),
            ErrorKind::Conflict
                | ErrorKind::Expired
                | ErrorKind::Unavailable
                | ErrorKind::Moved
                | ErrorKind::OutcomeUnknown
                | ErrorKind::Cancelled
        )
    }

    pub(crate) fn attachment<T: Any>(&self) -> Option<&T> {
        self.0.attachment.as_ref()?.downcast_ref()
    }

    pub(crate) fn io(message: &str, cause: std::io::Error) -> Self {
        Self::new(ErrorKind::Storage, message).with_origin(Origin::Cause(Arc::new(cause)))
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn corrupt(what: &str) -> Self {
        Self::new(ErrorKind::Corrupt, format!("{what} is damaged; verify the store"))
    }

    /// Puts where it happened in front of the message.
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        self.amend(|details| details.message = format!("{place}: {}", details.message))
    }

    pub(crate) fn followed_by(self, remark: impl fmt::Display) -> Self {
        self.amend(|details| details.message = format!("{}; {remark}", details.message))
    }

    pub(crate) fn at_item(self, item: usize) -> Self {
        self.within(format_args!("edit {item} of the batch"))
            .amend(|details| details.item = Some(item))
    }

    pub(crate) fn attach(self, attachment: impl Any + Send + Sync) -> Self {
        self.amend(|details| details.attachment = Some(Arc::new(attachment)))
    }

    fn with_origin(self, origin: Origin) -> Self {
        self.amend(|details| details.origin = Some(origin))
    }

    fn amend(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    fn quoting(kind: ErrorKind, error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::new(kind, error.to_string()).with_origin(Origin::Quoted(Arc::new(error)))
    }
}

/// For decoding what we stored ourselves, where any failure means damage.
pub(crate) trait OrCorrupt<T> {
    fn or_corrupt(self, what: &str) -> Result<T>;
}

impl<T, E: std::error::Error + Send + Sync + 'static> OrCorrupt<T> for Result<T, E> {
    fn or_corrupt(self, what: &str) -> Result<T> {
        self.map_err(|cause| Error::corrupt(what).with_origin(Origin::Cause(Arc::new(cause))))
    }
}

impl<T> OrCorrupt<T> for Option<T> {
    fn or_corrupt(self, what: &str) -> Result<T> {
        self.ok_or_else(|| Error::corrupt(what))
    }
}

impl From<kv::ErrorKind> for ErrorKind {
    fn from(kind: kv::ErrorKind) -> Self {
        match kind {
            kv::ErrorKind::Conflict => Self::Conflict,
            kv::ErrorKind::Expired => Self::Expired,
            kv::ErrorKind::TooLarge => Self::TooLarge,
            kv::ErrorKind::InvalidArgument => Self::InvalidArgument,
            kv::ErrorKind::NotFound => Self::NotFound,
            kv::ErrorKind::Locked => Self::Locked,
            kv::ErrorKind::UnsupportedFormat => Self::UnsupportedFormat,
            kv::ErrorKind::Corrupt => Self::Corrupt,
            kv::ErrorKind::Fenced => Self::Moved,
            kv::ErrorKind::Unavailable => Self::Unavailable,
            kv::ErrorKind::AccessDenied => Self::AccessDenied,
            kv::ErrorKind::OutcomeUnknown => Self::OutcomeUnknown,
            kv::ErrorKind::Cancelled => Self::Cancelled,
            kv::ErrorKind::PermissionDenied => Self::PermissionDenied,
            _ => Self::Storage,
        }
    }
}

impl From<kv::Error> for Error {
    fn from(error: kv::Error) -> Self {
        Self::quoting(error.kind().into(), error)
    }
}

#[cfg(feature = "search")]
impl From<lodger_search::Error> for Error {
    fn from(error: lodger_search::Error) -> Self {
        use lodger_search::ErrorKind as Search;
        let kind = match error.kind() {
            Search::Kv(kind) => kind.into(),
            Search::TooLarge => ErrorKind::TooLarge,
            Search::UnknownAnalyzer => ErrorKind::Unregistered,
            Search::AnalyzerChanged => ErrorKind::AnalyzerChanged,
            Search::InvalidCursor => ErrorKind::InvalidToken,
            Search::Corrupt => ErrorKind::Corrupt,
            _ => ErrorKind::InvalidArgument,
        };
        Self::quoting(kind, error)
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
        match self.0.origin.as_ref()? {
            Origin::Cause(cause) => Some(&**cause),
            Origin::Quoted(error) => error.source(),
        }
    }
}
