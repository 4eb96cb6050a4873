//! RANK indexes.
//!
//! Each group is a [skip list](list) of items `score, primary key`, so equal scores are just
//! neighbouring items. A dense index has a second list, of the scores alone.

mod audit;
mod erase;
mod list;
mod node;
mod reshape;
#[cfg(test)]
mod tests;

pub(crate) use self::list::SkipList;

use crate::error::Result;
use crate::indexing::kinds::{CompiledKind, TableLayout};
use crate::indexing::{Audit, Change, CompiledIndex, Entry, IndexContext, IndexKind, Update};
use crate::kv;
use crate::kv::Subspace;
use crate::kv::tuple::{Packed, pack};

/// The first of the three areas that each list takes. Items lie in that one.
pub(crate) const ENTRIES: u32 = 0;
pub(crate) const DISTINCT_SCORES: u32 = 3;

/// Only the items of a rank index, which is all that MIN and MAX need.
pub(crate) struct Scores;

impl IndexKind for Scores {
    fn prepare(&self, change: &Change<'_>, update: &mut Update<'_>) -> Result<()> {
        let entries = change.entries()?;
        scored(entries.removed)
            .for_each(|entry| update.clear((ENTRIES, entry.columns(), change.primary_key())));
        scored(entries.added)
            .for_each(|entry| update.set((ENTRIES, entry.columns(), change.primary_key()), []));
        Ok(())
    }
}

pub(crate) struct Rank {
    /// Whether equal scores take up one rank between them.
    pub(crate) is_dense: bool,
}

impl CompiledKind for Rank {
    fn table(&self) -> Option<TableLayout> {
        Some(TableLayout { area: Some(ENTRIES), omits_nulls: true, is_unique: false })
    }

    fn erase(
        &self,
        tx: &mut kv::Transaction,
        context: IndexContext<'_>,
        index: &CompiledIndex,
        place: &[u8],
    ) -> Result<Option<Vec<u8>>> {
        erase::step(tx, &context.keys.index(index.id), index.def.group_len, place)
    }
}

impl IndexKind for Rank {
    fn prepare<'a>(&self, change: &Change<'a>, update: &mut Update<'a>) -> Result<()> {
        let entries = change.entries()?;
        let key = change.primary_key();
        let dense = self.is_dense;
        update.then(move |tx, space| {
            scored(entries.removed).try_for_each(|entry| remove(tx, space, &entry, key, dense))?;
            scored(entries.added).try_for_each(|entry| insert(tx, space, &entry, key, dense))
        });
        Ok(())
    }

    fn verify(&self, audit: &mut Audit<'_>) -> Result<()> {
        audit.replay(&Scores, ENTRIES)?;
        audit::check_lists(audit)
    }
}

fn scored(entries: Vec<Entry>) -> impl Iterator<Item = Entry> {
    entries.into_iter().filter(|entry| !entry.is_null())
}

fn insert(
    tx: &mut kv::Transaction,
    space: &Subspace,
    entry: &Entry,
    key: Packed<'_>,
    dense: bool,
) -> Result<()> {
    SkipList::new(space, ENTRIES, entry.group()).insert(tx, &pack((entry.key(), key)))?;
    if dense {
        let scores = SkipList::new(space, DISTINCT_SCORES, entry.group());
        // This read also conflicts with a writer that removes the score as its last holder.
        if tx.get(scores.key(entry.key().0))?.is_none() {
            scores.insert(tx, entry.key().0)?;
        }
    }
    Ok(())
}

fn remove(
    tx: &mut kv::Transaction,
    space: &Subspace,
    entry: &Entry,
    key: Packed<'_>,
    dense: bool,
) -> Result<()> {
    let entries = SkipList::new(space, ENTRIES, entry.group());
    entries.remove(tx, &pack((entry.key(), key)))?;
    if !dense {
        return Ok(());
    }
    // To keep the score, it is enough that one other holder stays. To drop it, none may arrive.
    let holders = entries.items.child(entry.key()).range();
    match tx.snapshot().range(holders.clone()).limit(1).next().transpose()? {
        Some((holder, _)) => tx.add_read_conflict(&holder..=&holder),
        None => {
            tx.add_read_conflict(holders);
            SkipList::new(space, DISTINCT_SCORES, entry.group()).remove(tx, entry.key().0)?;
        }
    }
    Ok(())
}
