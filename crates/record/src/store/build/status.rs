//! The states of indexes.

use super::progress::{self, Progress};
use crate::error::{Error, ErrorKind, Result};
use crate::indexing::IndexModel;
use crate::schema::IndexState;
use crate::schema::compiled::Model;
use crate::store::{Reader, counts};

/// The state of one index in one store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexStatus {
    /// The index's name.
    pub name: String,
    /// Its kind as the schema names it, such as `RANK`.
    pub kind: String,
    /// Its state.
    pub state: IndexState,
    /// How many records there are of its types.
    pub records: u64,
    /// About how many of those its build has passed.
    pub built: u64,
    /// How many of those it has refused, as a unique index does duplicates.
    pub refused: u64,
}

impl Reader<'_> {
    /// Returns the status of each index, by name.
    pub fn indexes(&self) -> Result<Vec<IndexStatus>> {
        self.model()
            .distinct_indexes()
            .into_iter()
            .map(|index| self.status(self.model(), index))
            .collect()
    }

    pub(crate) fn state_of(&self, index: &IndexModel) -> IndexState {
        self.home.as_ref().map_or(IndexState::Readable, |home| home.header.setup.state(index.id))
    }

    pub(crate) fn check_readable(&self, index: &IndexModel) -> Result<()> {
        let cause = match self.state_of(index) {
            IndexState::Readable => return Ok(()),
            IndexState::WriteOnly => {
                "is write-only until its build has finished; see RecordStore::build, or `lodger index build`"
            }
            IndexState::Disabled => "is disabled; build it to use it again",
            IndexState::Absent if self.home.as_ref().is_some_and(|home| home.is_behind) => {
                "is new, and the store has yet to be upgraded"
            }
            IndexState::Absent => "has been dropped or redefined by a newer schema",
        };
        Err(Error::new(ErrorKind::IndexUnavailable, format!("the {index} {cause}")))
    }

    pub(super) fn status_by_id(&self, id: u32) -> Result<Option<IndexStatus>> {
        let held = self
            .home
            .as_ref()
            .and_then(|home| Some((&home.model, home.model.members(id).next()?.1)));
        held.map(|(model, index)| self.status(model, index)).transpose()
    }

    /// It reads without conflicts, since a builder asks in each step.
    fn status(&self, model: &Model, index: &IndexModel) -> Result<IndexStatus> {
        let (name, kind, state) =
            (index.def.name.clone(), index.def.kind_name().to_owned(), self.state_of(index));
        let (mut records, mut progress) = (0, Progress::default());
        if let Some(home) = &self.home {
            let (reader, types) =
                (self.kv().snapshot(), model.indexes().filter(|(_, it)| it.def.name == name));
            records =
                counts(reader, home, types.map(|(it, _)| it))?.iter().map(|size| size.0).sum();
            progress =
                Progress::decode_stored(reader.get(progress::space(home, index.id).prefix())?)?
                    .unwrap_or_default();
        }
        let built =
            if state == IndexState::Readable { records } else { progress.passed.min(records) };
        Ok(IndexStatus { name, kind, state, records, built, refused: progress.refused })
    }
}
