//! What an upgrade would do to a store, for whoever is about to deploy it.

use std::fmt;

use super::comparison::{Comparison, Likeness, Purpose};
use super::family::SchemaRelation;
use super::{Schema, follows};
use crate::error::Result;

/// Something that an upgrade removes or builds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// The records of the type with this full name are hidden, and deleted in the end.
    RemovesType(String),
    /// The index with this name is dropped.
    DropsIndex(String),
    /// The index with this name is new or redefined, and is built from the records.
    BuildsIndex(String),
}

impl Schema {
    /// Returns what this schema would remove or build in a store that has `older`, or fails as
    /// [`check_follows`](Self::check_follows) does.
    pub fn effects_on(&self, older: &Self) -> Result<Vec<Effect>> {
        let held = older.definition()?;
        let wanted = self.definition()?;
        let succession = follows(held, wanted)?;
        let counterparts = &SchemaRelation::of_newer(&succession, wanted).counterparts;
        let comparison = Comparison { held, wanted, counterparts, revived: &[] };
        let servers = comparison.servers(Likeness::Contents, Purpose::Keeping);

        let mut effects = Vec::new();
        for (record, heir) in held.records().iter().zip(&succession.places) {
            let name = || Effect::RemovesType(record.message.full_name().to_owned());
            effects.extend(heir.is_none().then(name));
        }
        for (place, name) in held.index_names().iter().enumerate() {
            let goes_on = servers.contains(&Some(place)) || wanted.index_names().contains(name);
            effects.extend((!goes_on).then(|| Effect::DropsIndex(name.clone())));
        }
        for (name, server) in wanted.index_names().iter().zip(servers) {
            let is_built = server.is_none() && comparison.has_records_for(name);
            effects.extend(is_built.then(|| Effect::BuildsIndex(name.clone())));
        }
        Ok(effects)
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RemovesType(name) => {
                write!(f, "removes the record type {name}, with its records")
            }
            Self::DropsIndex(name) => write!(f, "drops the index {name}"),
            Self::BuildsIndex(name) => write!(f, "builds the index {name}"),
        }
    }
}

/// As `{"kind": "removes_type", "name": "notes.Note"}`.
impl serde::Serialize for Effect {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let (kind, name) = match self {
            Self::RemovesType(name) => ("removes_type", name),
            Self::DropsIndex(name) => ("drops_index", name),
            Self::BuildsIndex(name) => ("builds_index", name),
        };
        out.collect_map([("kind", kind), ("name", name)])
    }
}
