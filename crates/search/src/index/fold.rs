//! Turning the start of the log into a segment.

use lodger_kv::Transaction;

use super::Index;
use super::log::{Change, Extent, Log};
use super::manifest::Manifest;
use super::policy::Policy;
use super::view::{Overlaid, View};
use crate::Result;
use crate::layout::Section;
use crate::order::Headed;
use crate::segment::SegmentWriter;

impl Index<'_> {
    /// Folds the log unless it is short, and returns the weight of what was folded.
    pub(super) fn fold(
        &self,
        tx: &mut Transaction,
        manifest: &mut Manifest,
        policy: Policy,
    ) -> Result<usize> {
        let extent = Extent::Committed(policy.step_bytes);
        let log = Log::read(self, tx.snapshot(), manifest.folded, extent)?;
        let end = log.end;
        let weight = log.weight;
        if weight < policy.shortest_log && !(policy.folds_any_replacement && log.replaces_any) {
            return Ok(0);
        }
        let View { segments, logged } = View::new(self, tx.snapshot(), manifest, log)?;
        let segments =
            segments.into_iter().map(|Overlaid { segment, dead }| (segment.summary, dead));
        let segments: Vec<_> = segments.collect();
        for (summary, dead) in &segments {
            if !manifest.segments.contains(summary) {
                tx.set(self.layout.segment(summary.id).key(Section::Dead, 0), dead.as_bytes())?;
            }
        }
        manifest.segments = segments.into_iter().map(|(summary, _)| summary).collect();

        tx.clear_range(self.layout.log_between(manifest.folded, end))?;
        manifest.folded = end;
        if !logged.is_empty() {
            let mut writer = self.writer(manifest.new_segment());
            self.invert(&logged, &mut writer)?;
            let (summary, rows) = writer.finish(false);
            rows.store(tx, self.layout.segment(summary.id))?;
            manifest.segments.push(summary);
        }
        Ok(weight)
    }

    fn invert(&self, documents: &[Change], writer: &mut SegmentWriter) -> Result<()> {
        let mut postings = Vec::new();
        let mut entries = Vec::new();
        for (doc, change) in (0..).zip(documents) {
            writer.add_document(change.key(), change.body().words()?);
            change.body().read_entries(self.config.fields.len(), &mut entries)?;
            postings.extend(entries.iter().map(|&entry| (doc, entry)));
        }
        writer.end_documents(false);

        // Sorting plain numbers is quickest, and leaves only terms with one head to be told apart.
        // Both sorts keep each term's postings in order of document and field.
        let heads = postings.iter().map(|(_, entry)| Headed::new(entry.term).head);
        let mut order: Vec<u128> =
            heads.zip(0..).map(|(head, at)| u128::from(head) << 64 | at).collect();
        order.sort_unstable();
        let posting = |place: u128| &postings[place as u64 as usize];
        let term =
            |place: u128| Headed { head: (place >> 64) as u64, bytes: posting(place).1.term };
        for same_head in order.chunk_by_mut(|a, b| a >> 64 == b >> 64) {
            same_head.sort_by_key(|&place| term(place));
            for same in same_head.chunk_by(|&a, &b| term(a) == term(b)) {
                for &(doc, entry) in same.iter().map(|&place| posting(place)) {
                    writer.add_posting(doc, entry.field, entry.positions)?;
                }
                writer.end_term(term(same[0]).bytes);
            }
        }
        Ok(())
    }
}
