//! Reading the indexes that answer questions of their own: ranks, searches and aggregates.

mod aggregate;
mod custom;
mod rank;
mod search;

use std::borrow::Cow;

pub use aggregate::{Aggregate, Group, Groups};
pub use custom::{CustomIndex, View};
pub use rank::{RankIndex, Ranked, Ranking};
pub use search::{Hit, Search, TextIndex};

use crate::error::OrCorrupt;
use crate::kv::tuple::{Pack, Packed, Unpacker};
use crate::kv::{Bytes, Subspace};
use crate::query::{Name, Values};
use crate::typed::values_of;
use crate::{Arg, Result, Value, kv};

/// An index by name, and one of its groups.
#[derive(Clone, Debug)]
pub(crate) struct IndexRef {
    pub(crate) name: Name,
    pub(crate) group: Vec<Value>,
}

impl IndexRef {
    const fn declared(name: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), group: Vec::new() }
    }

    fn named(name: impl Into<Name>) -> Self {
        Self { name: name.into(), group: Vec::new() }
    }

    fn in_group<G>(self, group: impl Arg<G>) -> Self {
        Self { group: values_of(group), ..self }
    }
}

impl Pack for IndexRef {
    fn pack_into(&self, out: &mut Vec<u8>) {
        (&*self.name, Values(&self.group)).pack_into(out);
    }
}

/// Returns each group that has keys under `space`, packed, with its first key and value. It seeks
/// past the other keys of a group.
pub(crate) fn groups<'t>(
    tx: &'t kv::Transaction,
    space: Subspace,
    columns: usize,
    after: Option<Vec<u8>>,
) -> impl Iterator<Item = Result<(Vec<u8>, (Bytes, Bytes))>> + 't {
    let (mut previous, mut scan) = (after, None::<kv::Scan<'t>>);
    let mut next = move || loop {
        let rows = scan.get_or_insert_with(|| {
            let start =
                previous.as_ref().map(|group| space.child(Packed(group)).range().end().to_vec());
            tx.range(space.range().intersect(start.unwrap_or_default()..)).expecting(2)
        });
        let Some((key, value)) = rows.next().transpose()? else { return Ok(None) };
        let group = Unpacker::new(&key[space.prefix().len()..])
            .skip(columns)
            .or_corrupt("a stored key")?
            .to_vec();
        if previous.as_ref() != Some(&group) {
            previous = Some(group.clone());
            return Ok(Some((group, (key, value))));
        }
        scan = None;
    };
    std::iter::from_fn(move || next().transpose())
}
