//! Reading a run of tables, and bounding the keys of the parts that can't be read.

use std::cell::RefCell;

use lsm_tree::{InternalValue, SeqNo, Slice};

use super::super::files::list::{Listed, Run};
use super::super::files::or_damage;
use super::super::files::table::TableFile;
use super::super::recovery::Flushed;
use super::super::state::{self, State};
use crate::{Bytes, Damage, Error, KeyRange, Result};

/// What the readers of all runs have met. A merge can't carry it along with the rows.
#[derive(Default)]
pub(super) struct Findings {
    lost: Vec<(KeyRange, Damage)>,
    failure: Option<Error>,
}

/// The rows of a run that can be read, in order.
pub(super) struct RunReader<'r> {
    unopened: std::slice::Iter<'r, Listed>,
    /// The table that is being read, and how many of its extents are done.
    table: Option<(&'r Listed, TableFile, usize)>,
    rows: std::vec::IntoIter<InternalValue>,
    /// No key that is yet to come lies below this.
    floor: Bytes,
    /// The start of a loss whose end will be the next key that is known.
    open_loss: Option<(Bytes, Damage)>,
    /// The journals have every row from this sequence number on, so a newer table can't lose any.
    whole_since: Option<SeqNo>,
    findings: &'r RefCell<Findings>,
}

impl Findings {
    pub(super) fn into_result(self) -> Result<Vec<(KeyRange, Damage)>> {
        self.failure.map_or(Ok(self.lost), Err)
    }
}

/// Returns the newest batch whose state can be read from the tables.
pub(super) fn last_batch(runs: &[Run]) -> Result<Option<Flushed>> {
    let mut newest: Option<Flushed> = None;
    for listed in runs.iter().flatten() {
        let Ok(table) = or_damage(TableFile::open(listed))? else { continue };
        let may_hold_state = |key: &Slice| &key[..] >= state::KEY;
        let extents =
            table.extents.iter().filter(|it| it.last_key.as_ref().is_none_or(may_hold_state));
        let mut rows = extents.filter_map(|extent| table.rows(extent)).flatten();
        if let Some(row) = rows.find(|row| row.key.user_key == state::KEY)
            && let Some(state) = State::decode(&row.value)
            && newest.is_none_or(|newest| newest.state.last <= state.last)
        {
            newest = Some(Flushed { state, seqno: row.key.seqno });
        }
    }
    Ok(newest)
}

impl<'r> RunReader<'r> {
    pub(super) fn new(
        run: &'r Run,
        whole_since: Option<SeqNo>,
        findings: &'r RefCell<Findings>,
    ) -> Self {
        Self {
            unopened: run.iter(),
            table: None,
            rows: Vec::new().into_iter(),
            floor: Bytes::default(),
            open_loss: None,
            whole_since,
            findings,
        }
    }

    /// Moves on by one extent or one table. Returns `None` at the end of the run.
    fn advance(&mut self) -> Option<()> {
        let Some((listed, table, done)) = self.table.take() else { return self.open_next() };
        let Some(extent) = table.extents.get(done) else {
            table.description.iter().for_each(|it| self.pass(&it.last_key));
            return Some(());
        };
        if let Some(rows) = table.rows(extent) {
            // A loss takes in the first key after it, whose newest version may have been there.
            rows.first().into_iter().chain(rows.last()).for_each(|it| self.pass(&it.key.user_key));
            self.rows = rows.into_iter();
        } else {
            let oldest = table.description.as_ref().map(|it| it.lowest_seqno + listed.seqno_offset);
            if self.whole_since.is_none() || oldest < self.whole_since {
                self.lose(Damage::at(&listed.path, extent.offset, "a block can't be read"));
            }
            extent.last_key.iter().for_each(|key| self.pass(key));
        }
        self.table = Some((listed, table, done + 1));
        Some(())
    }

    fn open_next(&mut self) -> Option<()> {
        let Some(listed) = self.unopened.next() else {
            self.pass(state::KEY);
            return None;
        };
        match or_damage(TableFile::open(listed)) {
            Ok(Ok(table)) => {
                if let Some(description) = &table.description {
                    self.move_floor(description.first_key[..].into());
                }
                self.table = Some((listed, table, 0));
            }
            Ok(Err(missing)) => self.lose(missing),
            Err(error) => self.findings.borrow_mut().failure = Some(error),
        }
        Some(())
    }

    fn lose(&mut self, damage: Damage) {
        self.open_loss.get_or_insert((self.floor.clone(), damage));
    }

    /// Notes that everything up to `key` has been read or is lost.
    fn pass(&mut self, key: &[u8]) {
        self.move_floor(Bytes::after(key));
    }

    fn move_floor(&mut self, floor: Bytes) {
        if let Some((start, damage)) = self.open_loss.take() {
            self.findings.borrow_mut().lost.push((KeyRange { start, end: floor.clone() }, damage));
        }
        self.floor = floor;
    }
}

impl Iterator for RunReader<'_> {
    type Item = InternalValue;

    fn next(&mut self) -> Option<InternalValue> {
        loop {
            if let Some(row) = self.rows.next() {
                return Some(row);
            }
            self.advance()?;
        }
    }
}
