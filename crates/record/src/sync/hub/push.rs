//! Applying a device's edits: all of them or none, and once however often they come.
//!
//! It *plans* each edit against its record, *applies* those that hold, and then has the application
//! *validate* them. Each phase goes on past an edit that it rejects, so the device hears of all at once.
//!
//! A push that was rejected is remembered too. The device goes on to another, and a copy of the first
//! that arrives late must not succeed after all, for instance because a unique value has come free.

use std::collections::HashMap;
use std::sync::Arc;

use prost::Message;
use xxhash_rust::xxh3::Xxh3;

use super::history::History;
use super::returns::{self, Origin, Verdict};
use super::{ANSWER_BYTES, Access, Gate, Proposal, change, loadable, open_tag, type_called};
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::ids::{Timestamp, TypeId};
use crate::format::version::Version;
use crate::indexing::kinds::value::Holder;
use crate::kv::tuple::pack;
use crate::kv::{Bytes, Receipt};
use crate::limits;
use crate::record::wire::unknown::{self, Unknown};
use crate::record::wire::{Fields, canonical, patch};
use crate::schema::compiled::CompiledType;
use crate::store::feed::FeedEntry;
use crate::store::{Expect, NewRecord, RecordStore, VersionSource, Writer};
use crate::sync::batch::{EditsHash, completed};
use crate::sync::messages::{
    self, Edit, FieldPath, PushRequest, PushResponse, Rejection, RejectionReason,
};
use crate::typed::Loaded;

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

/// One edit, and what becomes of it.
struct Plan<'a> {
    record_type: Option<&'a CompiledType>,
    access: Access,
    key: Vec<u8>,
    old: Option<Loaded<'a>>,
    /// Of the record's last save or deletion.
    current: Option<Version>,
    new: Option<Vec<u8>>,
    origin: Option<Origin>,
    rejection: Option<Rejection>,
    version: Option<Version>,
    /// Set if it has made way for another with its unique value: when it was created.
    displaced: Option<Timestamp>,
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
    let absent = store.at_home(|home| {
        home.read(|tx| (!tx.exists()).then(|| push.history.check(store, tx)).transpose())
    })?;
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
            if request.edits.iter().any(|edit| push.access(tx, edit) == Access::Write) {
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
    fn access(&self, tx: &Writer<'_>, edit: &Edit) -> Access {
        self.gate.access(type_called(tx, &edit.r#type).map_or(&edit.r#type, |it| it.name()))
    }

    /// Returns the outcome if the edits make no difference to it.
    fn foregone(&self, tx: &mut Writer<'_>) -> Result<Option<(Outcome, History, Receipt)>> {
        let receipt = tx.kv_mut()?.receipt();
        let reset = self.history.check(self.store, tx)?;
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
            plans.push(Plan::new(record_type, self.access(tx, edit), edit));
        }
        let at_once = loadable(tx, edits.len())?;
        let mut bytes = 0;
        for (plans, edits) in plans.chunks_mut(at_once).zip(edits.chunks(at_once)) {
            plans.iter().for_each(|plan| plan.prefetch(tx));
            for (plan, edit) in plans.iter_mut().zip(edits) {
                let planned = self.plan(tx, plan, edit);
                plan.settle(tx, planned)?;
                bytes += plan.new.as_ref().map_or(0, Vec::len);
                bytes += plan.old.as_ref().map_or(0, |it| it.body.len());
                limits::check_bytes("sum of the push's records", bytes, RECORD_BYTES)?;
            }
        }

        apply_all(tx, &mut plans)?;
        if plans.iter().all(|plan| plan.rejection.is_none()) {
            for plan in &mut plans {
                let validated =
                    plan.proposal().and_then(|proposal| self.gate.validate(tx, &proposal));
                plan.settle(tx, validated)?;
            }
        }
        if plans.iter().any(|plan| plan.rejection.is_some()) {
            let seen = plans.iter().filter_map(|plan| plan.current).max().unwrap_or_default();
            return Err(Stop::Rejected(rejections(plans, edits), before.with_seen(seen)));
        }

        let versions = Vec::from_iter(plans.iter().map(|plan| plan.version));
        tx.remember(&self.id, self.hash, &versions)?;
        tx.remember_last(self.request.device, &self.id, &versions)?;
        let history = self.history.continued(tx, self.history.seen())?;
        Ok((Outcome::Applied(versions), history, tx.kv_mut()?.receipt()))
    }

    fn plan<'a>(&self, tx: &Writer<'_>, plan: &mut Plan<'a>, edit: &Edit) -> Result<()> {
        use RejectionReason::*;
        let Some(record_type) = plan.record_type else {
            return plan.reject(TooNew, "the server's schema has no record type of that full name");
        };
        if plan.access == Access::None {
            return plan.reject(Denied, "devices can't change records of this type");
        }

        // Find the record.
        let descriptor = &record_type.def().message;
        let given = edit.record.as_deref();
        if plan.key.is_empty() && !edit.fields.is_empty() {
            return plan.reject(Invalid, "an edit of some fields needs the record's key");
        }
        if let Some(whole) = given.filter(|_| plan.key.is_empty()) {
            plan.key = record_type.key_of(&Fields::parse(&canonical(descriptor, whole)?)?)?;
        }
        let repacked = record_type
            .unpack_key(&plan.key)
            .and_then(|key| record_type.pack_key(key.values().to_vec()));
        if given.is_none() && !repacked.is_ok_and(|key| key == plan.key)
            || plan.key.len() > limits::PRIMARY_KEY_BYTES
        {
            return plan.reject(Invalid, "the key is none of this record type");
        }
        plan.old = tx.expect(record_type, &plan.key, Expect::Anything)?;
        let old = plan.old.as_ref().map(|old| old.body.clone());
        plan.current = match &plan.old {
            Some(old) => old.version(),
            None => FeedEntry::of(&tx.state.keys, record_type.id, false, &plan.key)?
                .tombstone(tx.kv())?
                .map(|it| it.version),
        };

        // Check that the edit starts from it.
        let tag = (!edit.tag.is_empty()).then(|| open_tag(&edit.tag)).transpose()?;
        match tag.filter(|_| !edit.lost.is_empty()) {
            Some(tag) => match returns::judge(
                tx,
                (record_type.id, &plan.key),
                plan.current,
                tag,
                &History::decode(&edit.lost)?,
            )? {
                Verdict::Take(origin) => plan.origin = Some(origin),
                Verdict::Diverged if !patch::is_same(descriptor, old.as_deref(), given) => {
                    return plan.reject(
                        Diverged,
                        "the server lost this version, and has had another edit since",
                    );
                }
                _ => return plan.reject(Superseded, "the server has this version, or a later one"),
            },
            None if tag != plan.current.filter(|_| old.is_some()) => {
                return plan.reject(Changed, "the record has changed");
            }
            None => {}
        }
        if plan.access == Access::Read {
            return plan.reject(Denied, "this user can read the record, but not change it");
        }

        // Work out what it becomes.
        let Some(given) = given else { return Ok(()) };
        let old = old.as_deref().unwrap_or_default();
        let new = match &edit.fields[..] {
            [] => canonical(descriptor, given)?,
            fields => {
                let paths = fields.iter().map(|it| &it.numbers[..]);
                patch::apply(descriptor, old, given, paths, patch::Rivals::Refuse)?
            }
        };
        limits::check_bytes("record", new.len(), limits::RECORD_BYTES)?;
        if record_type.key_of(&Fields::parse(&new)?)? != plan.key {
            return plan.reject(Invalid, "the record has another key than the edit");
        }
        // Otherwise a device could fill in a field before there is any rule for it.
        let mut newer = unknown::find(descriptor, &new, Unknown::Newer)?;
        if !newer.is_empty() {
            newer = &newer - &unknown::find(descriptor, old, Unknown::Newer)?;
        }
        if !newer.is_empty() {
            plan.reject(TooNew, "the server's schema lacks some of the record's fields")?;
            let fields = newer.into_iter().take(100).map(|numbers| FieldPath { numbers });
            plan.rejection.get_or_insert_default().fields = fields.collect();
        }
        plan.new = Some(new);
        Ok(())
    }
}

/// Deletions go first, since they free unique values and room.
fn apply_all(tx: &mut Writer<'_>, plans: &mut [Plan<'_>]) -> Result<()> {
    let mut waiting: HashMap<(TypeId, Vec<u8>), usize> = HashMap::new();
    for (place, plan) in plans.iter().enumerate() {
        if let (Some(record_type), None) = (plan.record_type, &plan.rejection)
            && waiting.insert((record_type.id, plan.key.clone()), place).is_some()
        {
            return Err(Error::invalid("a push has two edits of one record"));
        }
    }
    let mut order = Vec::from_iter(waiting.values().copied());
    order.sort_by_key(|&place| (plans[place].new.is_some(), place));

    for place in order {
        let applied = loop {
            let applied = plans[place].apply(tx);
            // Two records can swap their unique values, if the one that is in the way steps out first.
            let holder = applied.as_ref().err().and_then(Error::attachment::<Holder>);
            match holder.and_then(|it| waiting.get(&(it.type_id, it.key.clone()))) {
                Some(&other) if other > place && plans[other].displaced.is_none() => {
                    plans[other].step_out(tx)?
                }
                _ => break applied,
            }
        };
        plans[place].settle(tx, applied)?;
    }
    Ok(())
}

fn rejections(plans: Vec<Plan<'_>>, edits: &[Edit]) -> Vec<Rejection> {
    let mut rejections = Vec::new();
    let mut bytes = 0;
    for ((place, plan), edit) in (0..).zip(plans).zip(edits) {
        let Some(rejection) = plan.rejection.filter(|_| bytes < ANSWER_BYTES) else { continue };
        let saved = plan.old.as_ref().and_then(|old| Some((old.envelope?, &*old.body)));
        bytes += saved.map_or(0, |(_, body)| body.len());
        let current = Some(change(&edit.r#type, &plan.key, plan.current, saved));
        rejections.push(Rejection { edit: place, current, ..rejection });
    }
    rejections
}

impl<'a> Plan<'a> {
    fn new(record_type: Option<&'a CompiledType>, access: Access, edit: &Edit) -> Self {
        let (old, current, new, origin, rejection, version, displaced) = Default::default();
        Self {
            record_type,
            access,
            key: edit.key.clone(),
            old,
            current,
            new,
            origin,
            rejection,
            version,
            displaced,
        }
    }

    fn prefetch(&self, tx: &Writer<'_>) {
        let is_read = self.access > Access::None && !self.key.is_empty();
        if let Some(record_type) = self.record_type.filter(|_| is_read) {
            tx.prefetch(record_type, &self.key);
        }
    }

    fn reject(&mut self, reason: RejectionReason, message: impl Into<String>) -> Result<()> {
        self.rejection = Some(Rejection {
            reason: reason.into(),
            message: message.into(),
            ..Rejection::default()
        });
        Ok(())
    }

    /// Turns an error that is this edit's own into a rejection. It names no other record.
    fn settle(&mut self, tx: &Writer<'_>, outcome: Result<()>) -> Result<()> {
        use RejectionReason::*;
        let Err(error) = outcome else { return Ok(()) };
        match (error.kind(), error.attachment::<Holder>()) {
            _ if error.is_about_storage() || tx.tx_state.broken.is_some() => Err(error),
            // These end by themselves, or are the server's fault.
            (ErrorKind::IndexUnavailable | ErrorKind::ZoneDeleted | ErrorKind::Unregistered, _) => {
                Err(error)
            }
            (_, Some(holder)) => self.reject(
                Duplicate,
                format!("the unique index {:?} has that value already", holder.index),
            ),
            (ErrorKind::UniqueViolation, _) => self.reject(Duplicate, error.to_string()),
            (ErrorKind::QuotaExceeded, _) => self.reject(Quota, "the store is at its quota"),
            (ErrorKind::PermissionDenied, _) => self.reject(Denied, error.to_string()),
            _ => self.reject(Invalid, error.to_string()),
        }
    }

    fn apply(&mut self, tx: &mut Writer<'_>) -> Result<()> {
        let record_type = self.record_type.or_corrupt("a record type")?;
        let old = tx.expect(record_type, &self.key, Expect::Anything)?;
        if old.is_none() && self.new.is_none() && self.origin.is_none() {
            return Ok(());
        }
        let fields = self.new.as_deref().map(Fields::parse).transpose()?;
        let new = self
            .new
            .as_deref()
            .zip(fields.as_ref())
            .map(|(body, fields)| NewRecord { body, fields });
        let source = self
            .displaced
            .map_or(VersionSource::Now, |created| VersionSource::Restored { created });
        let version = tx.replace(record_type.id, &self.key, old, new, source)?;
        self.version = Some(version);

        let state = Arc::clone(&tx.state);
        let Some(origin) = self.origin else { return Ok(()) };
        returns::note(tx.kv_mut()?, &state.keys, (record_type.id, &self.key), version, origin)
    }

    fn step_out(&mut self, tx: &mut Writer<'_>) -> Result<()> {
        let record_type = self.record_type.or_corrupt("a record type")?;
        let old = tx.expect(record_type, &self.key, Expect::Present)?;
        self.displaced =
            Some(old.as_ref().and_then(|old| old.envelope).or_corrupt("a stored record")?.created);
        tx.replace(record_type.id, &self.key, old, None, VersionSource::Unrecorded).map(drop)
    }

    fn proposal(&self) -> Result<Proposal> {
        let record_type = self.record_type.or_corrupt("a record type")?;
        let record = |body: Bytes| Loaded::new(record_type, None, body)?.decode();
        Ok(Proposal {
            key: record_type.unpack_key(&self.key)?,
            old: self.old.as_ref().map(|old| record(old.body.clone())).transpose()?,
            new: self.new.as_deref().map(|new| record(new.into())).transpose()?,
        })
    }
}
