//! A node as the directory describes it: where it is, and which tenants it takes.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use lodger::{Error, Result};

use crate::{damaged, invalid};

const LONGEST_NAME: usize = 255;

/// A Lodger database that holds copies of tenants.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// What the directory calls it, for good.
    pub name: String,
    /// Its folder or URL. The directory stores this without any password in it.
    pub location: String,
    /// What it takes.
    pub status: NodeStatus,
    /// Its share of the tenants, beside other nodes' capacities. The default is 100.
    pub capacity: u32,
    /// Such as its rack or region, for [`Spread`](crate::Spread).
    pub labels: BTreeMap<String, String>,
    /// If there are any, it holds only tenants whose paths start with one of these ID types, and
    /// those tenants go only to such nodes.
    pub id_types: Vec<String>,
}

/// What a node takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NodeStatus {
    /// Everything.
    Active = 0,
    /// No new tenants.
    Full = 1,
    /// No new tenants, and jobs move away those that it has.
    Draining = 2,
    /// No writes. A tenant that is written to goes on without it.
    ReadOnly = 3,
    /// Nothing, and jobs make its copies again elsewhere.
    Down = 4,
}

const STATUSES: [(NodeStatus, &str); 5] = [
    (NodeStatus::Active, "active"),
    (NodeStatus::Full, "full"),
    (NodeStatus::Draining, "draining"),
    (NodeStatus::ReadOnly, "read-only"),
    (NodeStatus::Down, "down"),
];

#[derive(Clone, prost::Message)]
struct Stored {
    #[prost(string, tag = "1")]
    location: String,
    #[prost(uint32, tag = "2")]
    status: u32,
    #[prost(uint32, tag = "3")]
    capacity: u32,
    #[prost(btree_map = "string, string", tag = "4")]
    labels: BTreeMap<String, String>,
    #[prost(string, repeated, tag = "5")]
    id_types: Vec<String>,
}

impl Node {
    /// Describes an active node in a folder, or at a `postgres://` URL.
    pub fn new(name: impl Into<String>, location: impl Into<String>) -> Self {
        let name = name.into();
        let location = location.into();
        let labels = BTreeMap::new();
        let id_types = Vec::new();
        Self { name, location, status: NodeStatus::Active, capacity: 100, labels, id_types }
    }

    /// Returns its location with any user, password and parameters left out.
    pub fn shown_location(&self) -> String {
        let Some((scheme, rest)) = self.location.split_once("://") else {
            return self.location.clone();
        };
        let place = rest.rsplit('@').next().and_then(|place| place.split('?').next());
        format!("{scheme}://{}", place.unwrap_or_default())
    }

    pub(crate) fn check(&self) -> Result<()> {
        if !(1..=LONGEST_NAME).contains(&self.name.len()) {
            return Err(invalid(format!("a node's name has 1 to {LONGEST_NAME} bytes")));
        }
        if self.capacity == 0 {
            return Err(invalid(
                "a node's capacity can't be 0; to give it no tenants, set it full",
            ));
        }
        Ok(())
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let Self { location, capacity, labels, id_types, .. } = self.clone();
        let stored = Stored { location, status: self.status as u32, capacity, labels, id_types };
        prost::Message::encode_to_vec(&stored)
    }

    pub(crate) fn decode(name: String, stored: &[u8]) -> Result<Self> {
        let Stored { location, status, capacity, labels, id_types } =
            prost::Message::decode(stored).map_err(damaged)?;
        let (status, _) =
            *STATUSES.get(status as usize).ok_or_else(|| damaged("a node's status"))?;
        Ok(Self { name, location, status, capacity, labels, id_types })
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Node")
            .field(&self.name)
            .field(&self.shown_location())
            .field(&self.status)
            .finish()
    }
}

impl NodeStatus {
    pub(crate) fn takes_writes(self) -> bool {
        !matches!(self, Self::ReadOnly | Self::Down)
    }

    pub(crate) fn keeps_copies(self) -> bool {
        !matches!(self, Self::Draining | Self::Down)
    }
}

impl fmt::Display for NodeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(STATUSES[*self as usize].1)
    }
}

impl FromStr for NodeStatus {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = STATUSES.iter().find(|(_, name)| *name == text).map(|(status, _)| *status);
        let names = || STATUSES.map(|(_, name)| name).join(", ");
        found.ok_or_else(|| invalid(format!("{text:?} is no status; a node is one of {}", names())))
    }
}
