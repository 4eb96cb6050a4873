//! The states of indexes.

use super::progress::{self, Progress};
use crate::error::{Error, ErrorKind, Result};
use crate::indexing::CompiledIndex;
use crate::schema::IndexState;
use crate::schema::compiled::CompiledSchema;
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
        self.program_schema()
            .distinct_indexes()
            .into_iter()
            .map(|index| self.status(self.program_schema(), index))
            .collect()
    }

    pub(crate) fn state_of(&self, index: &CompiledIndex) -> IndexState {
        self.state
            .as_ref()
            .map_or(IndexState::Readable, |state| state.header.schema.index_state(index.id))
    }

    pub(crate) fn check_readable(&self, index: &CompiledIndex) -> Result<()> {
        let cause = match self.state_of(index) {
            IndexState::Readable => return Ok(()),
            IndexState::WriteOnly => {
                "is write-only until its build has finished; see RecordStore::build, or `lodger index build`"
            }
            IndexState::Disabled => "is disabled; build it to use it again",
            IndexState::Absent if self.state.as_ref().is_some_and(|state| state.is_behind) => {
                "is new, and the store has yet to be upgraded"
            }
            IndexState::Absent => "has been dropped or redefined by a newer schema",
        };
        Err(Error::new(ErrorKind::IndexUnavailable, format!("the {index} {cause}")))
    }

    pub(super) fn status_by_id(&self, id: u32) -> Result<Option<IndexStatus>> {
        let held = self.state.as_ref().and_then(|state| {
            Some((&state.stored_schema, state.stored_schema.members(id).next()?.1))
        });
        held.map(|(schema, index)| self.status(schema, index)).transpose()
    }

    /// It reads without conflicts, since a builder asks in each step.
    fn status(&self, schema: &CompiledSchema, index: &CompiledIndex) -> Result<IndexStatus> {
        let (name, kind, index_state) =
            (index.def.name.clone(), index.def.kind_name().to_owned(), self.state_of(index));
        let (mut records, mut progress) = (0, Progress::default());
        if let Some(state) = &self.state {
            let (reader, types) =
                (self.kv().snapshot(), schema.indexes().filter(|(_, it)| it.def.name == name));
            records =
                counts(reader, state, types.map(|(it, _)| it))?.iter().map(|size| size.0).sum();
            progress =
                Progress::decode_stored(reader.get(progress::space(state, index.id).prefix())?)?
                    .unwrap_or_default();
        }
        let built = if index_state == IndexState::Readable {
            records
        } else {
            progress.passed.min(records)
        };
        Ok(IndexStatus {
            name,
            kind,
            state: index_state,
            records,
            built,
            refused: progress.refused,
        })
    }
}
