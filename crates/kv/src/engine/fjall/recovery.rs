//! Telling a torn tail from damage, before fjall sees the journal.
//!
//! A power cut can do anything to the bytes that were written since the last sync: lose them, keep
//! part of a batch, or keep a later batch without an earlier one. No caller was promised those, so
//! such a *torn tail* is cut off. Any other flaw is *damage*, and then no byte may change.
//!
//! So the question is whether a bad spot had been synced. Three things can say that it had: a later
//! batch, since each [names](State::synced) the last that was on disk when it was written; the
//! [mark](files::mark), which a close sets; and a later journal, which fjall starts only after a sync.
//!
//! Suppose that batch 8 can't be read:
//!
//! | Batch 7 | | Batch 9 | Mark | Verdict |
//! |---|---|---|---|---|
//! | `synced: 6` | ? | none | 5 | Torn: the crash came while 8 was written |
//! | `synced: 6` | ? | `synced: 7` | 5 | Torn: 8 and 9 were relaxed, and reached the disk out of order |
//! | `synced: 6` | ? | `synced: 8` | 5 | Damage |
//! | `synced: 6` | ? | none | 8 | Damage: the database was closed after 8 |
//!
//! Each batch also names the one before, so the journals must form an unbroken chain from the last
//! batch that the tables hold. That finds a journal that is missing or cut short.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use lsm_tree::{Slice, Table};

use super::disk;
use super::files::journal::{self, Batch, Journal, JournalFile, Piece};
use super::files::{self, Fault, Result, list, table};
use super::state::{self, State};
use crate::Damage;

/// The folder under `data/` for the bytes that are cut from journals.
pub(super) const SET_ASIDE: &str = "set-aside";

/// fjall panics when its sequence numbers reach twice this.
const MAX_SEQNO: u64 = 1 << 62;

/// The last batch that the tables hold.
#[derive(Clone, Copy)]
pub(super) struct Flushed {
    pub(super) state: State,
    /// fjall skips the batches up to this sequence number when it replays a journal.
    pub(super) seqno: u64,
}

/// Follows the batches from the tables through the journals.
pub(super) struct Chain {
    flushed: Option<Flushed>,
    marked: u64,
    /// The version and sequence number of the last batch so far.
    end: Option<(u64, u64)>,
}

/// A change that a journal needs before fjall can replay it.
pub(super) struct Trim {
    path: PathBuf,
    keep: Range<usize>,
    /// What lies outside `keep`, other than zeros, and its offsets.
    cut: Vec<(usize, Vec<u8>)>,
}

/// Checks all that fjall reads on opening, and changes nothing. `marked` is the mark's version.
pub(super) fn inspect(data: &Path, marked: u64) -> Result<Vec<Trim>> {
    let journals = journal::open_all(data)?;
    files::check_settings(data)?;
    let cache = Arc::new(lsm_tree::Cache::with_capacity_bytes(0));
    let listed = list::read(&files::keys(data))?.into_iter().flatten();
    // Each is closed before the next is opened, since a database can have thousands.
    let mut flushed = None;
    for listed in listed {
        Flushed::include(&mut flushed, &table::load(&listed, &cache)?)?;
    }
    check_journals(journals, flushed, marked)
}

pub(super) fn check_journals(
    journals: Vec<JournalFile>,
    flushed: Option<Flushed>,
    marked: u64,
) -> Result<Vec<Trim>> {
    let mut chain = Chain::new(flushed, marked);
    let mut salt = chain.salt();
    let mut trims = Vec::new();
    let mut journals = journals.into_iter().peekable();
    while let Some(file) = journals.next() {
        let journal = file.read(&mut salt)?;
        let keep = chain.follow(&journal, journals.peek().is_none())?;
        trims.extend(Trim::new(journal, keep));
    }
    Ok(trims)
}

impl Flushed {
    /// Takes one more table into account.
    pub(super) fn include(flushed: &mut Option<Self>, table: &Table) -> Result<()> {
        let seqno = table.get_highest_seqno();
        if flushed.is_some_and(|flushed| flushed.seqno > seqno) {
            return Ok(());
        }
        let unreadable = |_| table::explain(&table.path, table.checksum().into_u128());
        let row = table.range(Slice::from(state::KEY)..).next().transpose().map_err(unreadable)?;
        if let Some(state) = row.and_then(|row| State::decode(&row.value)) {
            *flushed = Some(Self { state, seqno });
        }
        Ok(())
    }
}

impl Chain {
    pub(super) fn new(flushed: Option<Flushed>, marked: u64) -> Self {
        Self { flushed, marked, end: flushed.map(|it| (it.state.last, it.seqno)) }
    }

    pub(super) fn salt(&self) -> u64 {
        self.flushed.map_or(state::NO_SALT, |flushed| flushed.state.salt)
    }

    /// Takes the next journal, and returns the part of it that is to be replayed.
    pub(super) fn follow(
        &mut self,
        journal: &Journal,
        is_last: bool,
    ) -> std::result::Result<Range<usize>, Damage> {
        let damage = |offset: usize, fault| Damage::at(&journal.path, offset as u64, fault);
        let unreadable = |offset| damage(offset, "an entry that was on disk can't be read");
        let witnessed = journal.batches().map(|batch| batch.state.synced).max().unwrap_or(0);
        let synced = if is_last { witnessed.max(self.marked) } else { u64::MAX };

        let mut keep = 0..journal.used_len();
        let mut last_here = None;
        let mut pieces = journal.pieces.iter().peekable();
        while let Some(piece) = pieces.next() {
            match (piece, pieces.peek()) {
                (Piece::Batch(batch), _) => {
                    self.link(batch).map_err(|fault| damage(batch.place.start, fault))?;
                    last_here = Some(batch.state.last);
                }
                // The tables hold all that came before `next`, so the journal can start there.
                (Piece::Gap(gap), Some(Piece::Batch(next)))
                    if self.is_flushed(next.state.before) =>
                {
                    let was_emptied = journal.bytes[..gap.end].iter().all(|&byte| byte == 0);
                    if !was_emptied && next.state.before <= synced {
                        return Err(unreadable(gap.start));
                    }
                    keep.start = gap.end;
                }
                (Piece::Gap(gap), _) => {
                    if last_here.or(self.version()) < Some(synced) {
                        return Err(unreadable(gap.start));
                    }
                    keep.end = gap.start;
                    break;
                }
            }
        }

        if is_last && self.version() < Some(synced) {
            return Err(damage(keep.end, "it ends before the last commit that was on disk"));
        }
        // A flush can overtake the sync of the journal. New batches must not follow such a break.
        let is_overtaken = is_last && last_here < self.version();
        Ok(if is_overtaken { 0..0 } else { keep })
    }

    pub(super) fn is_flushed(&self, version: u64) -> bool {
        self.flushed.is_some_and(|flushed| version <= flushed.state.last)
    }

    fn version(&self) -> Option<u64> {
        self.end.map(|(version, _)| version)
    }

    /// No torn write gives a batch with a right checksum in a wrong place, so a failure is damage.
    fn link(&mut self, batch: &Batch) -> std::result::Result<(), &'static str> {
        const OUT_OF_ORDER: &str = "this entry or the one before has a wrong sequence number";
        if let Some(flushed) = self.flushed.filter(|_| self.is_flushed(batch.state.last)) {
            return if batch.seqno <= flushed.seqno { Ok(()) } else { Err(OUT_OF_ORDER) };
        }
        if batch.state.before != self.version().unwrap_or(0) {
            return Err("the commits before this entry are missing");
        }
        if self.end.is_some_and(|(_, seqno)| batch.seqno <= seqno) || batch.seqno > MAX_SEQNO {
            return Err(OUT_OF_ORDER);
        }
        self.end = Some((batch.state.last, batch.seqno));
        Ok(())
    }
}

impl Trim {
    fn new(journal: Journal, keep: Range<usize>) -> Option<Self> {
        if keep == (0..journal.bytes.len()) {
            return None;
        }
        let without_zeros = |part: Range<usize>| {
            let start = part.start + journal.bytes[part.clone()].iter().position(|&it| it != 0)?;
            Some((start, journal.bytes[start..part.end].to_vec()))
        };
        let outside = [0..keep.start, keep.end..journal.used_len()];
        let cut = outside.into_iter().filter_map(without_zeros).collect();
        Some(Self { path: journal.path, keep, cut })
    }

    /// Sets the cut bytes aside, and then trims the journal. After a crash, it can be done again.
    pub(super) fn apply(self, data: &Path) -> Result<()> {
        let failed = |error| Fault::of(&self.path, error);
        let name = self.path.file_name().unwrap_or_default().display();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        for (offset, bytes) in &self.cut {
            let aside = data.join(SET_ASIDE).join(format!("{now}-{name}-from-{offset}"));
            disk::create_folder(&data.join(SET_ASIDE))
                .and_then(|()| disk::replace_file(&aside, bytes))
                .map_err(|error| Fault::of(&aside, error))?;
            tracing::warn!(file = %aside.display(), "set aside what a crash left unfinished");
        }
        if self.keep.start > 0 {
            let bytes = std::fs::read(&self.path).map_err(failed)?;
            return disk::replace_file(&self.path, &bytes[self.keep.clone()]).map_err(failed);
        }
        let file = File::options().write(true).open(&self.path).map_err(failed)?;
        file.set_len(self.keep.end as u64).and_then(|()| file.sync_all()).map_err(failed)
    }
}
