//! How far a session has got through the rows that it pushes. None of it is stored.
//!
//! A *pass* goes through the rows in key order, which isn't the order in which edits depend on each
//! other. So an edit that is refused waits for the next pass. It becomes a conflict only when it is
//! refused again and the server has taken nothing in between.
//!
//! The server follows up a deletion at once, and would take along a record that a later push moves out of
//! its reach. So where there are references or assets, the passes go through [phases](Phase).

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use super::Session;
use crate::format::ids::TypeId;
use crate::store::outbox::Id;
use crate::sync::messages::FieldPath;
use crate::typed::Asset;

pub(super) type PushId = Vec<u8>;

/// The last row that has been looked at, or `None` at the end.
pub(super) type Place = Option<Vec<u8>>;

/// Which edits a pass takes, beside those of the earlier phases.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    #[default]
    Saves,
    /// Of the records that can be targets, or have assets.
    Deletions,
    /// What those have done here through references. By now the server has mostly done it too.
    Effects,
}

#[derive(Default)]
pub(super) struct Pass {
    phase: Phase,
    /// Whether any edit waits for a later phase.
    has_postponed: Cell<bool>,
    /// Whether any edit waits for its cause.
    pub(super) has_waited: Cell<bool>,
    /// Whether the server has taken a push of this very pass.
    pub(super) has_advanced: bool,
    /// The last row that is done.
    pub(super) after: Option<Vec<u8>>,
    /// The id of its push that is under way, and where it will be once that has been applied.
    pub(super) ahead: Option<(PushId, Place)>,
    pub(super) is_at_end: bool,
    /// Those that wait for the next pass.
    skipped: HashSet<Id>,
    /// Those that wait for the next round.
    held: HashSet<Id>,
    /// Those that have been merged in this pass. One that keeps changing mustn't hold up the others.
    merged: HashSet<Id>,
    /// How many edits the server had taken when each was last refused.
    pub(super) refused: HashMap<Id, u64>,
    /// How often a push has been too large.
    pub(super) halvings: u32,
    pub(super) has_pushed: bool,
}

/// What a session is to remember of a rejected edit.
pub(super) enum Note {
    Merged(Id),
    Refused(Id),
    Held(Id),
    /// The same, of an edit that may take its record out of the reach of a deletion.
    HeldRescue(Id),
    Lacking(TypeId, Vec<FieldPath>),
    /// The assets to send, and whether their edit may take its record out of the reach of a deletion.
    Wanted(Vec<Asset>, bool),
    Revoked,
}

impl Pass {
    pub(super) fn leaves_out(&self, id: &Id) -> bool {
        self.skipped.contains(id) || self.held.contains(id)
    }

    /// Returns whether an edit of that phase has to wait.
    pub(super) fn postpones(&self, phase: Phase) -> bool {
        self.has_postponed.set(self.has_postponed() || phase > self.phase);
        phase > self.phase
    }

    pub(super) fn has_postponed(&self) -> bool {
        self.has_postponed.get()
    }

    /// Returns whether what is left has to wait for the next phase.
    pub(super) fn is_phase_over(&self) -> bool {
        self.has_postponed() && (self.skipped.is_empty() || !self.has_advanced)
    }

    pub(super) fn begin_phase(&mut self) {
        let Self { phase, held, has_pushed, .. } = std::mem::take(self);
        let phase = if phase == Phase::Saves { Phase::Deletions } else { Phase::Effects };
        *self = Self { phase, held, has_pushed, ..Self::default() };
    }

    pub(super) fn advance_to(&mut self, last: Place) {
        self.is_at_end = last.is_none();
        self.after = last;
    }

    /// Returns whether any edit has waited for another pass.
    pub(super) fn begin_another(&mut self) -> bool {
        if self.skipped.is_empty() && !(self.has_waited.get() && self.has_advanced) {
            return false;
        }
        let Self { phase, has_postponed, refused, held, has_pushed, .. } = std::mem::take(self);
        *self = Self { phase, has_postponed, refused, held, has_pushed, ..Self::default() };
        true
    }
}

impl Session {
    pub(super) fn remember(&mut self, note: Note) {
        match note {
            Note::Merged(id) if self.pass.merged.insert(id.clone()) => {}
            Note::Merged(id) => drop(self.pass.skipped.insert(id)),
            Note::Wanted(assets, is_rescue) => self.transfers.send(assets, is_rescue),
            Note::Revoked => self.wants_push = false,
            Note::Held(id) => drop(self.pass.held.insert(id)),
            Note::HeldRescue(id) => {
                self.pass.held.insert(id);
                self.transfers.send(Vec::new(), true);
            }
            Note::Refused(id) => {
                self.pass.refused.insert(id.clone(), self.totals.pushed);
                self.pass.skipped.insert(id);
            }
            Note::Lacking(type_id, fields) if fields.is_empty() => {
                drop(self.lacking.insert(type_id, None))
            }
            Note::Lacking(type_id, fields) => {
                let known = self.lacking.entry(type_id).or_insert_with(|| Some(Default::default()));
                known
                    .iter_mut()
                    .for_each(|known| known.extend(fields.iter().map(|it| it.numbers.clone())));
            }
        }
    }
}
