//! Turning the start of the log into a segment.

use lodger_kv::Transaction;

use super::Index;
use super::log::{Change, Extent, Log};
use super::manifest::Manifest;
use super::policy::Policy;
use super::view::{Overlaid, View};
use crate::Result;
use crate::document::head;
use crate::layout::Section;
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
        let (end, weight) = (log.end, log.weight);
        if weight < policy.shortest_log {
            return Ok(0);
        }
        let View { segments, logged } = View::new(self, tx.snapshot(), manifest, log)?;
        let segments =
            segments.into_iter().map(|Overlaid { segment, dead }| (segment.summary, dead));
        let segments: Vec<_> = segments.collect();
        for (summary, dead) in &segments {
            if !manifest.segments.contains(summary) {
                tx.set(self.layout.segment(summary.id).key(Section::Dead, ()), dead.as_bytes())?;
            }
        }
        manifest.segments = segments.into_iter().map(|(summary, _)| summary).collect();

        if !logged.is_empty() {
            let mut writer = self.writer(manifest.new_segment());
            self.invert(&logged, &mut writer)?;
            let (summary, rows) = writer.finish();
            rows.store(tx)?;
            manifest.segments.push(summary);
        }
        tx.clear_range(self.layout.log_between(manifest.folded, end))?;
        manifest.folded = end;
        Ok(weight)
    }

    fn invert(&self, documents: &[Change], writer: &mut SegmentWriter) -> Result<()> {
        let (mut postings, mut entries) = (Vec::new(), Vec::new());
        for (doc, change) in (0..).zip(documents) {
            writer.add_document(change.key(), change.body().words()?);
            change.body().read_entries(self.config.fields.len(), &mut entries)?;
            postings.extend(entries.iter().map(|&entry| (head(entry.term), doc, entry)));
        }
        writer.end_documents(false);
        // The sort is stable, so each term's postings stay in order of document and field.
        postings.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| a.2.term.cmp(b.2.term)));
        for same in postings.chunk_by(|a, b| a.0 == b.0 && a.2.term == b.2.term) {
            for &(_, doc, entry) in same {
                writer.add_posting(doc, entry.field, entry.positions)?;
            }
            writer.end_term(same[0].2.term);
        }
        Ok(())
    }
}
