//! Applying a device's edits: all of them or none, and once however often they come.
//!
//! It [plans](super::plan) each edit against its record, *applies* those that hold, settles references, and then
//! has the application *validate* them. Each phase goes on past an edit that it rejects, so the device hears of all at once.
//!
//! A push that was rejected is remembered too. The device goes on to another, and a copy of the first
//! that arrives late must not succeed after all, for instance because a unique value has come free.

use prost::Message;
use xxhash_rust::xxh3::Xxh3;

use super::history::History;
use super::plan::{Plan, apply_all, rejections, settle_references};
use super::{Gate, loadable, type_called};
use crate::error::{Error, ErrorKind, Result};
use crate::format::version::Version;
use crate::kv::Receipt;
use crate::kv::tuple::pack;
use crate::limits;
use crate::store::assets::UploadName;
use crate::store::shares::Access;
use crate::store::{Reader, RecordStore, Writer};
use crate::sync::batch::{EditsHash, completed};
use crate::sync::messages::{self, Edit, PushRequest, PushResponse, Rejection};

/// The most edits in a push.
pub const PUSH_EDITS: usize = 1000;

/// Of the records that a push reads and writes. A short patch can touch a large record.
const RECORD_BYTES: usize = 4 * limits::RECORD_BYTES;

struct Push<'a> {
    store: &'a RecordStore,
    request: &'a PushRequest,
    gate: &'a dyn Gate,
    history: History,
    /// Under which the store remembers it.
    id: Vec<u8>,
    hash: u64,
}

enum Outcome {
    Reset(messages::Reset),
    /// A version is pending if the change is this commit's.
    Applied(Vec<Option<Version>>),
    Rejected(Vec<Rejection>),
}

/// Why a transaction is given up.
enum Stop {
    Rejected(Vec<Rejection>, History),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Answers a device's push.
pub fn push(store: &RecordStore, request: &PushRequest, gate: &dyn Gate) -> Result<PushResponse> {
    if request.edits.len() > PUSH_EDITS {
        return Err(Error::new(ErrorKind::TooLarge, format!("a push can have {PUSH_EDITS} edits")));
    }
    if request.edits.is_empty() || !(8..=64).contains(&request.id.len()) {
        return Err(Error::invalid("a push needs an edit, and a random id of 8 to 64 bytes"));
    }
    let mut hash = Xxh3::new();
    request.edits.iter().for_each(|edit| hash.update(&edit.encode_length_delimited_to_vec()));
    let history = History::decode(&request.history)?;
    let push = Push {
        store,
        request,
        gate,
        history,
        id: pack(("lodger.push", &request.id)),
        hash: hash.digest(),
    };

    // A cluster creates a store before it runs a write, so these can't wait for the transaction.
    let absent =
        store.at_home(|home| home.read(|tx| (!tx.exists()).then(|| push.reset(tx)).transpose()))?;
    match absent {
        Some(Some((reset, history))) => return Ok(respond(Outcome::Reset(reset), history, 0)),
        Some(None) => gate.check_creation()?,
        None => {}
    }

    let (outcome, history, receipt) = match store.try_write(|tx| push.attempt(tx)) {
        Ok(done) => done,
        Err(Stop::Failed(error)) => return Err(error),
        Err(Stop::Rejected(rejections, history)) => store.write(|tx| {
            if let Some(known) = push.foregone(tx)? {
                return Ok(known);
            }
            // A user who can only read leaves nothing in the store.
            let is_writable = |edit: &Edit| push.limit(tx, edit) == Access::Write;
            if request.edits.iter().any(is_writable) && gate.best_access(tx)? == Access::Write {
                tx.remember(&push.id, push.hash, &[])?;
            }
            Ok((Outcome::Rejected(rejections.clone()), history.clone(), tx.kv_mut()?.receipt()))
        })?,
    };
    Ok(respond(outcome, history, receipt.version().unwrap_or_default()))
}

fn respond(outcome: Outcome, history: History, commit: u64) -> PushResponse {
    let mut response = PushResponse::default();
    let mut seen = Version::default();
    match outcome {
        Outcome::Reset(reset) => response.reset = Some(reset),
        Outcome::Rejected(rejections) => response.rejections = rejections,
        Outcome::Applied(versions) => {
            let versions = completed(versions, commit);
            seen = versions.iter().flatten().copied().max().unwrap_or_default();
            response.tags =
                versions.into_iter().map(|it| it.map(pack).unwrap_or_default()).collect();
            response.applied = true;
        }
    }
    PushResponse { history: history.with_seen(seen).encode(), ..response }
}

impl Push<'_> {
    /// A type that the server lacks has the access that it will have after an upgrade.
    fn limit(&self, tx: &Writer<'_>, edit: &Edit) -> Access {
        self.gate.limit(type_called(tx, &edit.r#type).map_or(&edit.r#type, |it| it.name()))
    }

    /// Returns what the device has to do before anything else, and its history from then on.
    fn reset(&self, tx: &Reader<'_>) -> Result<Option<(messages::Reset, History)>> {
        if self.gate.is_recipient() && self.gate.best_access(tx)? == Access::None {
            return Ok(Some((
                self.gate.revoked(self.store, &self.request.history)?,
                self.history.clone(),
            )));
        }
        self.history.check(self.store, tx)
    }

    /// Returns the outcome if the edits make no difference to it.
    fn foregone(&self, tx: &mut Writer<'_>) -> Result<Option<(Outcome, History, Receipt)>> {
        let receipt = tx.kv_mut()?.receipt();
        let reset = self.reset(tx)?;
        let remembered = match tx.recall(&self.id, EditsHash::just(self.hash))? {
            None => tx.recall_last(self.request.device, &self.id)?,
            known => known,
        };
        let outcome = remembered.map(|versions| match &versions[..] {
            [] => Outcome::Rejected(Vec::new()),
            _ => Outcome::Applied(versions),
        });
        let (outcome, history) = match (outcome, reset) {
            // Or the device would send its edits again. Its old history gets it the reset next time.
            (Some(applied @ Outcome::Applied(_)), Some(_)) => (applied, self.history.clone()),
            (_, Some((reset, history))) => (Outcome::Reset(reset), history),
            (Some(outcome), None) => (outcome, self.history.continued(tx, self.history.seen())?),
            (None, None) => return Ok(None),
        };
        Ok(Some((outcome, history, receipt)))
    }

    fn attempt(&self, tx: &mut Writer<'_>) -> Result<(Outcome, History, Receipt), Stop> {
        if let Some(known) = self.foregone(tx)? {
            return Ok(known);
        }
        let before = self.history.continued(tx, self.history.seen())?;
        let state = tx.ensure_created()?;
        let edits = &self.request.edits;

        let mut plans = Vec::with_capacity(edits.len());
        for edit in edits {
            let known = type_called(tx, &edit.r#type);
            let record_type = known.map(|it| state.type_numbered(it.id)).transpose()?;
            plans.push(Plan::new(record_type, self.limit(tx, edit), edit));
        }
        let at_once = loadable(tx, edits.len())?;
        let mut bytes = 0;
        for (plans, edits) in plans.chunks_mut(at_once).zip(edits.chunks(at_once)) {
            plans.iter().for_each(|plan| plan.prefetch(tx));
            for (plan, edit) in plans.iter_mut().zip(edits) {
                let planned = plan.work_out(tx, edit, self.gate);
                plan.settle(tx, planned)?;
                bytes += plan.bytes();
                limits::check_bytes("sum of the push's records", bytes, RECORD_BYTES)?;
            }
        }

        tx.set_author(self.gate.subject())?;
        apply_all(tx, &mut plans)?;
        if plans.iter().all(|plan| plan.rejection.is_none()) {
            settle_references(tx, &mut plans)?;
        }
        if plans.iter().all(|plan| plan.rejection.is_none()) {
            for plan in &mut plans {
                let validated =
                    plan.proposal().and_then(|proposal| self.gate.validate(tx, &proposal));
                plan.settle(tx, validated)?;
            }
        }
        if plans.iter().any(|plan| plan.rejection.is_some()) {
            let seen = plans.iter().filter_map(|plan| plan.current).max().unwrap_or_default();
            return Err(Stop::Rejected(rejections(plans, edits)?, before.with_seen(seen)));
        }

        // Once that record has gone, a download would otherwise show whether another zone has the content.
        for asset in plans.iter().flat_map(|plan| &plan.gained) {
            tx.give_up(UploadName::User(self.gate.subject(), asset))?;
        }
        let versions = Vec::from_iter(plans.iter().map(|plan| plan.version));
        tx.remember(&self.id, self.hash, &versions)?;
        tx.remember_last(self.request.device, &self.id, &versions)?;
        let history = self.history.continued(tx, self.history.seen())?;
        Ok((Outcome::Applied(versions), history, tx.kv_mut()?.receipt()))
    }
}
