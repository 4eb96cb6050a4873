//! Getting rid of the words of documents that have been removed or replaced.
//!
//! They stay in the log until it is folded, and in a segment until that is merged, which may be never.
//! An erasure first folds the log. All documents that were gone at its start are then dead in the
//! segments so far, so it rewrites those that have any. It ends however fast writers go on.

use lodger_kv::{Subspace, Transaction};

use super::Index;
use super::manifest::Manifest;
use super::merge::Merge;
use super::policy::Policy;
use crate::codec::Input;
use crate::layout::{Layout, Mark};
use crate::segment::Summary;
use crate::{Analyzer, Config, Field, Result};

/// How far an erasure has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Erasure {
    /// The id of the last segment that may hold such words, once the log has been folded.
    pub last_segment: Option<u64>,
}

impl Index<'_> {
    /// Takes one step of an erasure, and returns where to go on unless it has ended.
    ///
    /// Like [`upkeep`](Self::upkeep), it changes the result of no search.
    pub fn erase(&self, tx: &mut Transaction, mut erasure: Erasure) -> Result<Option<Erasure>> {
        let policy = Policy { folds_any_replacement: true, ..Policy::DEFAULT };
        let before = Manifest::read(self, tx.reader())?;
        let mut manifest = before.clone();
        if erasure.last_segment.is_none()
            && self.fold(tx, &mut manifest, policy)? < policy.step_bytes
        {
            erasure.last_segment = Some(manifest.last_id());
        }

        let mut budget = policy.step_bytes;
        let mut is_done = false;
        while let Some(last) = erasure.last_segment.filter(|_| budget > 0 && !is_done) {
            let has_dead = |segment: &&Summary| segment.id <= last && segment.dead > 0;
            let unclean = manifest.segments.iter().find(has_dead).copied();
            is_done = unclean.is_none() && manifest.merges.iter().all(|it| it.output.id > last);
            if let Some(segment) = unclean.filter(|_| manifest.merges.is_empty()) {
                let merge = Merge::new(&[segment], manifest.new_segment());
                manifest.merges.push(merge);
            }
            if !is_done {
                budget = budget.saturating_sub(self.uncached().merge(tx, &mut manifest, budget)?);
            }
        }
        let is_empty = is_done && manifest.segments.is_empty() && manifest.merges.is_empty();
        if is_empty && manifest != Manifest::default() {
            // Its key would still name the index's group.
            tx.clear(self.layout.manifest())?;
        } else if manifest != before {
            manifest.write(self, tx)?;
        }
        Ok((!is_done).then_some(erasure))
    }
}

impl Config {
    /// Describes the index in `subspace` just well enough to [erase](Index::erase) in it, for a
    /// program that may lack its analyzer.
    pub fn for_erasure(tx: &Transaction, subspace: &Subspace, fields: usize) -> Result<Self> {
        let layout = Layout(subspace.clone());
        let field = Field { name: String::new(), weight: 1.0 };
        let mut config = Self::new(Analyzer::default(), vec![field; fields]);
        let stamped = match tx.snapshot().get(layout.manifest())? {
            Some(manifest) => Some(manifest),
            None => {
                let mut log = tx.snapshot().range(layout.log_after(Mark::default())).limit(1);
                log.next().transpose()?.map(|(_, row)| row)
            }
        };
        if let Some(stamped) = stamped {
            config.fingerprint = Input(&stamped).array()?;
        }
        Ok(config)
    }
}
