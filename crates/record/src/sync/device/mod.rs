//! A device's side of the sync protocol: keeping an ordinary store in step with a server's.
//!
//! A [`Session`] takes *steps*. Each is at most one call to the server, with a commit on either side of
//! it. All that matters is in the store, so a crash between any two of those loses nothing: a session
//! only remembers how far it has got through some range of keys. The first that applies is taken:
//!
//! | If | Then |
//! |---|---|
//! | A push has no answer yet | It is sent again, unchanged. Until it has one, no base may move ([`send`]) |
//! | A share has been revoked | Its zone is deleted ([`revoked`]) |
//! | The store has just become a device's | Its records are put in the outbox ([`recovery`]) |
//! | The server has lost changes | Their versions are found and returned |
//! | A pull from the start has ended | The records that it didn't name are deleted |
//! | A pull is due | It is taken in ([`pull`], [`receive`]) |
//! | The outbox has edits | A [`push`] is made of them, in a [`pass`] |
//! | An asset is to be sent or fetched | A piece of it is ([`transfers`]) |
//!
//! Calls follow each other, so an answer is never older than what the device has. If two sessions work on
//! one store, the [state](state) counts their steps, and an answer that another has overtaken is dropped.

mod conflicts;
mod pass;
mod pull;
mod push;
mod receive;
mod recovery;
mod references;
mod revoked;
mod send;
mod state;
mod transfers;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

pub use self::conflicts::{Conflict, ConflictReason};
use self::pass::Pass;
use self::push::Source;
pub use self::receive::{Merge, Resolution};
use self::recovery::Sweep;
use self::state::{Flight, State};
use self::transfers::Transfers;
pub use self::transfers::fetch;
use super::messages::{
    DownloadRequest, DownloadResponse, PullRequest, PullResponse, PushRequest, PushResponse,
    UploadRequest, UploadResponse,
};
use crate::error::{Error, Result};
use crate::format::ids::TypeId;
use crate::format::tenants::TenantPath;
use crate::kv::Watch;
use crate::record::wire::patch::FieldPath;
use crate::store::RecordStore;

/// The way to a server.
pub trait Transport {
    /// Makes the call `Pull`.
    fn pull(&mut self, request: &PullRequest) -> Result<PullResponse>;

    /// Says what the next `Pull` of this round will probably be, so that it can be begun now.
    fn expect_pull(&mut self, _request: PullRequest) {}

    /// Makes the call `Push`. After `TooLarge` the server must not have applied it.
    fn push(&mut self, request: &PushRequest) -> Result<PushResponse>;

    /// Makes the call `Upload`.
    fn upload(&mut self, request: &UploadRequest) -> Result<UploadResponse>;

    /// Makes the call `Download`.
    fn download(&mut self, request: &DownloadRequest) -> Result<DownloadResponse>;
}

/// Has the last word where both sides have changed a record.
pub type Resolver = Arc<dyn Fn(&Merge) -> Resolution + Send + Sync>;

/// What a session has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// Edits that the server has taken.
    pub pushed: u64,
    /// Records that it has changed here.
    pub pulled: u64,
    /// Conflicts that were listed.
    pub conflicts: u64,
}

/// Syncs one store.
pub struct Session {
    store: RecordStore,
    /// `None` stands for the whole store.
    zones: Vec<Option<String>>,
    resolver: Option<Resolver>,
    to_pull: VecDeque<Option<String>>,
    wants_push: bool,
    /// How far the marking of inherited or lost records has got.
    marked: Option<Vec<u8>>,
    sweep: Option<Sweep>,
    pass: Pass,
    /// The types of which the server's schema lacks some fields, or with `None` all.
    lacking: HashMap<TypeId, Option<BTreeSet<FieldPath>>>,
    /// Why a pull or a merge has been given up, to be told once the outbox is sent.
    held_up: Option<Error>,
    /// The zones whose last pull has found that they are no longer shared.
    revoked: BTreeSet<Option<String>>,
    transfers: Transfers,
    totals: Totals,
    job: Job,
}

/// What a session's places in the ranges of keys belong to. Another session may change it.
#[derive(Clone, Default, PartialEq)]
struct Job {
    has_unmarked: bool,
    losses: Vec<Vec<u8>>,
}

impl Session {
    /// Makes the store a device's copy of `tenant`, unless it is that. With no `zones` it follows all.
    pub fn new(
        store: &RecordStore,
        tenant: &TenantPath,
        zones: &[String],
        resolver: Option<Resolver>,
    ) -> Result<Self> {
        if store.is_routed() {
            return Err(Error::invalid("a store of a cluster can't be a device's"));
        }
        let zones = store.write(|tx| state::bind(tx, tenant, zones))?;
        let (to_pull, wants_push, marked, sweep, pass, lacking, held_up, totals, job) =
            Default::default();
        Ok(Self {
            store: store.clone(),
            zones,
            resolver,
            to_pull,
            wants_push,
            marked,
            sweep,
            pass,
            lacking,
            held_up,
            revoked: BTreeSet::new(),
            transfers: Transfers::default(),
            totals,
            job,
        })
    }

    /// Has the next steps send the outbox, and before that pull if `pulls` is set.
    pub fn begin_round(&mut self, pulls: bool) {
        if pulls {
            self.to_pull = self.zones.iter().cloned().collect();
            self.transfers.look_again();
        }
        self.wants_push = true;
        self.pass = Pass::default();
    }

    /// Forgets what the server's schema lacks, since that may have been upgraded.
    pub fn forget_server(&mut self) {
        self.lacking.clear();
    }

    /// Takes one step, and returns whether the round goes on. After an error it can be called again.
    pub fn step(&mut self, server: &mut dyn Transport) -> Result<bool> {
        let (state, flight) = self.store.read(|tx| Ok((State::read(tx)?, Flight::read(tx)?)))?;
        let job = Job { has_unmarked: state.has_unmarked, losses: state.losses.clone() };
        if std::mem::replace(&mut self.job, job) != self.job {
            self.start_over();
        }
        if let Some(flight) = flight {
            self.send(server, &state, &flight)?;
        } else if !state.leaving.is_empty() {
            self.commit(Some(&state), |_, intake| intake.leave_zone())?;
        } else if state.has_unmarked || state.survived.is_some() {
            self.mark(&state)?;
        } else if !state.losses.is_empty() && self.transfers.has_uploads() {
            // A lost version can't wait for another round, since no pull may come before it.
            self.upload(server, &state)?;
        } else if !state.losses.is_empty() {
            self.prepare_push(&state, Source::Lost)?;
        } else if self.sweep.is_some() {
            self.sweep()?;
        } else if let Some(zone) = self.to_pull.front().cloned() {
            self.pull(server, &state, zone)?;
        } else if self.wants_push {
            self.prepare_push(&state, Source::Outbox)?;
        } else if self.transfers.has_uploads() {
            self.upload(server, &state)?;
        } else if !self.fetch_ahead(server, &state)? {
            let all_revoked = (self.revoked.len() == self.zones.len()).then(revoked::error);
            return self.held_up.take().or(all_revoked).map_or(Ok(false), Err);
        }
        Ok(true)
    }

    /// Returns whether all that is left of the round is assets. New edits are then worth another round.
    pub fn is_between_pieces(&self) -> bool {
        self.to_pull.is_empty() && !self.wants_push && self.sweep.is_none()
    }

    /// Returns what it has done so far.
    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// Returns a watch for the next change of a record, be it an edit or pulled.
    pub fn watch(&self) -> Result<Watch> {
        self.store.read(|tx| tx.watch_feed())
    }

    fn start_over(&mut self) {
        self.marked = None;
        self.sweep = None;
        self.begin_round(true);
    }
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, more: Self) {
        self.pushed += more.pushed;
        self.pulled += more.pulled;
        self.conflicts += more.conflicts;
    }
}
