//! The one value that says what an index consists of. Only upkeep writes it.

use lodger_kv::{Reader, Transaction, Versionstamp};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::merge::Merge;
use super::{Index, policy};
use crate::Result;
use crate::codec::{Input, Output};
use crate::error::ensure;
use crate::layout::Mark;
use crate::segment::Summary;

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Manifest {
    /// The last log entry that has been folded.
    pub(super) folded: Mark,
    next_id: u64,
    /// The segments that searches read. The output of an unfinished merge isn't one.
    pub(super) segments: Vec<Summary>,
    /// The last is worked on first, so that a long merge doesn't hold up short ones.
    pub(super) merges: Vec<Merge>,
}

impl Manifest {
    pub(super) fn read(index: &Index<'_>, reader: Reader<'_>) -> Result<Self> {
        let Some(value) = reader.get(index.layout.manifest())? else { return Ok(Self::default()) };
        let mut input = Input(&value);
        index.config.check_fingerprint(input.array()?)?;
        let manifest = Self {
            folded: (input.number()?, Versionstamp::new(input.number()?, input.number()?)),
            next_id: input.number()?,
            segments: input.list(Summary::decode)?,
            merges: input.list(Merge::decode)?,
        };
        ensure(input.is_empty() && manifest.next_id >> 48 == 0, "the manifest is malformed")?;
        // Entries of a lower epoch would sort before the mark, and never be seen.
        ensure(manifest.folded.0 <= index.epoch, "it was written in a later epoch")?;
        Ok(manifest)
    }

    pub(super) fn write(&self, index: &Index<'_>, tx: &mut Transaction) -> Result<()> {
        let mut value = index.config.fingerprint.to_vec();
        let (epoch, stamp) = self.folded;
        for number in [epoch.into(), stamp.version(), stamp.order().into(), self.next_id] {
            value.varint(number);
        }
        value.varint(self.segments.len() as u64);
        self.segments.iter().for_each(|segment| segment.encode(&mut value));
        value.varint(self.merges.len() as u64);
        self.merges.iter().for_each(|merge| merge.encode(&mut value));
        Ok(tx.set(index.layout.manifest(), value)?)
    }

    /// The hash starts from the place in the log. So an index that is rebuilt after damage shares no
    /// hash with the old one, whose damaged rows may still be cached.
    pub(super) fn new_segment(&mut self) -> Summary {
        self.next_id += 1;
        let contents = xxh3_64_with_seed(&self.folded.1.to_bytes(), self.folded.0.into());
        Summary { id: self.next_id, contents, ..Summary::default() }
    }

    pub(super) fn last_id(&self) -> u64 {
        self.next_id
    }

    /// Starts the merges that the policy asks for.
    pub(super) fn start_merges(&mut self) {
        loop {
            let is_busy = |id| self.merges.iter().any(|merge| merge.has_input(id));
            let idle = self.segments.iter().filter(|segment| !is_busy(segment.id));
            let Some(inputs) = policy::next_merge(idle.copied().collect()) else { return };
            let merge = Merge::new(&inputs, self.new_segment());
            self.merges.push(merge);
        }
    }
}
