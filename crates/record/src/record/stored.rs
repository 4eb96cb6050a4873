//! A record as it is stored: the one place that opens and seals them.
//!
//! There are two ways to meet damage. Whoever needs the record [opens](StoredRecord::open) it, and
//! fails. Whoever goes through many [visits](StoredRecord::visit_intact) those that are intact, and
//! leaves the others for `verify` to report. A record that needs a newer Lodger fails both.

use crate::error::{ErrorKind, OrCorrupt, Result};
use crate::format::envelope::{Envelope, Preamble};
use crate::format::version::Version;
use crate::kv::{Bytes, Stamped};
use crate::record::wire::Fields;

pub(crate) struct StoredRecord {
    pub(crate) envelope: Envelope,
    pub(crate) author: Author,
    /// Its protobuf encoding.
    pub(crate) body: Bytes,
}

/// The user who has saved a record, if that is known.
#[derive(Clone, Default)]
pub(crate) struct Author(Option<Bytes>);

impl Author {
    pub(crate) fn name(&self) -> Result<Option<&str>> {
        self.0.as_deref().map(str::from_utf8).transpose().or_corrupt("a stored record")
    }
}

impl StoredRecord {
    pub(crate) fn open(stored: &Bytes) -> Result<Self> {
        let Preamble { envelope, author, length } = Envelope::decode(stored)?;
        Ok(Self { envelope, author: Author(author.map(Bytes::from)), body: stored.tail(length) })
    }

    /// Returns the version of a record, or `None` if its envelope is damaged.
    pub(crate) fn version_if_intact(stored: &Bytes) -> Result<Option<Version>> {
        Ok(unless_damaged(Self::open(stored))?.map(|record| record.envelope.version))
    }

    /// Returns `None`, without a visit, if the record is damaged.
    pub(crate) fn visit_intact<T>(
        stored: &Bytes,
        visit: impl FnOnce(&Self, &Fields<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(record) = unless_damaged(Self::open(stored))? else { return Ok(None) };
        let Some(fields) = unless_damaged(record.fields())? else { return Ok(None) };
        visit(&record, &fields).map(Some)
    }

    pub(crate) fn fields(&self) -> Result<Fields<'_>> {
        Fields::parse(&self.body)
    }

    /// Returns the value to store, with room for the commit's version.
    pub(crate) fn seal(envelope: Envelope, author: Option<&str>, body: &[u8]) -> Stamped {
        let mut bytes =
            Vec::with_capacity(Envelope::USUAL_BYTES + author.map_or(0, str::len) + body.len());
        envelope.encode(author, &mut bytes);
        bytes.extend_from_slice(body);
        Stamped::new(bytes, Envelope::VERSION_AT)
    }
}

fn unless_damaged<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::InvalidRecord) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
