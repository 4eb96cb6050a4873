//! The states of indexes.

use super::Unready;
use super::progress::{self, Progress};
use crate::error::{Error, ErrorKind, Result};
use crate::format::ids::IndexId;
use crate::indexing::CompiledIndex;
use crate::schema::IndexState;
use crate::schema::compiled::CompiledSchema;
use crate::store::{Reader, total};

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
    /// Why its last upkeep has failed, if it has. A text index is then still right, but slows down.
    pub error: Option<String>,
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
        self.state.index_state(index.id)
    }

    pub(crate) fn check_readable(&self, index: &CompiledIndex) -> Result<()> {
        let cause = match self.state_of(index) {
            IndexState::Readable => return Ok(()),
            IndexState::WriteOnly => return Err(Unready::unbuilt(index)),
            IndexState::Disabled => "is disabled; build it to use it again",
            IndexState::Absent if self.state.is_behind => return Err(Unready::unbuilt(index)),
            IndexState::Absent => "has been dropped or redefined by a newer schema",
        };
        Err(Error::new(ErrorKind::IndexUnavailable, format!("the {index} {cause}")))
    }

    pub(super) fn status_by_id(&self, id: IndexId) -> Result<Option<IndexStatus>> {
        let schema = &self.state.stored_schema;
        schema.index_numbered(id).map(|index| self.status(schema, index)).transpose()
    }

    /// It reads without conflicts, since a builder asks in each step.
    fn status(&self, schema: &CompiledSchema, index: &CompiledIndex) -> Result<IndexStatus> {
        let reader = self.kv().snapshot();
        let members = schema.indexes().filter(|(_, member)| member.def.name == index.def.name);
        let records =
            total(reader, &self.state, members.map(|(record_type, _)| record_type))?.records;
        // A predecessor has the status of what it answers for.
        let id = self.state.header.schema.successor_of(index.id).unwrap_or(index.id);
        let space = progress::space(&self.state, id);
        let fault = progress::fault_key(&self.state, id);
        let mut found = reader.get_many(&[space.prefix(), &fault])?;
        let error =
            found.pop().flatten().map(|message| String::from_utf8_lossy(&message).into_owned());
        let stored = found.pop().flatten();
        let progress = Progress::decode_stored(stored)?.unwrap_or_default();
        let state = self.state.index_state(id);
        Ok(IndexStatus {
            name: index.def.name.clone(),
            kind: index.def.kind_name().to_owned(),
            state,
            records,
            built: if state == IndexState::Readable {
                records
            } else {
                progress.passed.min(records)
            },
            refused: progress.refused,
            error,
        })
    }
}
