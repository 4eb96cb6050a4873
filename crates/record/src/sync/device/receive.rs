//! Taking in the server's version of one record, and merging it with an unsent edit.
//!
//! Afterwards the record's tag and base are the server's. If the record differs from that, it is still
//! in the outbox, as an edit of the new base.

use std::sync::Arc;

use super::conflicts::ConflictReason;
use super::references::Effects;
use super::state::State;
use super::{Resolver, Totals};
use crate::error::{Error, ErrorKind, Result};
use crate::format::agenda::Chore;
use crate::format::ids::Timestamp;
use crate::limits;
use crate::record::key::RecordKey;
use crate::record::wire::patch::is_same;
use crate::record::wire::unknown::keep_unknown;
use crate::record::wire::{Fields, canonical};
use crate::schema::compiled::CompiledType;
use crate::store::feed::FeedEntry;
use crate::store::outbox::{Beside, Mark, Tag};
use crate::store::state::StoreState;
use crate::store::{Expect, NewRecord, Times, VersionSource, Writer};
use crate::sync::merge::{Merger, Sides};
use crate::sync::messages::Change;
use crate::typed::{AnyRecord, Loaded, ToRecord};

/// The transaction of one step.
pub(super) struct Intake<'a, 't> {
    pub(super) tx: &'a mut Writer<'t>,
    pub(super) store: Arc<StoreState>,
    pub(super) state: State,
    pub(super) resolver: Option<&'a Resolver>,
    pub(super) totals: Totals,
    /// Read from the outbox when they are first needed.
    pub(super) effects: Option<Effects>,
}

/// A record that this device and another have both changed. `None` stands for no record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Merge {
    /// Its type and primary key.
    pub key: RecordKey,
    /// What both started from.
    pub base: Option<AnyRecord>,
    /// What this device has.
    pub ours: Option<AnyRecord>,
    /// What the server has.
    pub theirs: Option<AnyRecord>,
    /// What the rules make of it.
    pub merged: Option<AnyRecord>,
    /// Whether the rules would list a conflict.
    pub is_conflict: bool,
}

/// A resolver's answer. The default is to follow the rules.
#[derive(Clone, Debug, Default)]
pub struct Resolution(Option<Option<Vec<u8>>>);

/// What becomes of a record that both sides have changed.
struct Verdict {
    kept: Option<Vec<u8>>,
    /// The version that has lost, and why.
    conflict: Option<(Option<Vec<u8>>, ConflictReason)>,
}

impl Resolution {
    /// Keeps this record, which must have the same key, and lists no conflict.
    pub fn keep(record: &impl ToRecord) -> Self {
        Self(Some(Some(record.to_encoded().into_owned())))
    }

    /// Deletes the record, and lists no conflict.
    pub fn delete() -> Self {
        Self(Some(None))
    }
}

impl Intake<'_, '_> {
    /// Refuses a record that this device's program would misread.
    pub(super) fn check(&self, record_type: &CompiledType, change: &Change) -> Result<()> {
        let Some(record) = &change.record else {
            return record_type.unpack_key(&change.key).map(drop);
        };
        let key = canonical(&record_type.def().message, record)
            .and_then(|_| record_type.key_of(&Fields::parse(record)?));
        let cause = match key {
            Ok(key) if key == change.key => return Ok(()),
            Ok(_) => "it has another primary key".to_owned(),
            Err(error) => error.to_string(),
        };
        let message = format!(
            "the server's {} doesn't fit this device's schema, which needs an upgrade: {cause}",
            record_type.describe(&change.key)
        );
        Err(Error::new(ErrorKind::IncompatibleSchema, message))
    }

    pub(super) fn receive(&mut self, record_type: &CompiledType, change: &Change) -> Result<()> {
        let id = (record_type.id, &change.key[..]);
        let descriptor = &record_type.def().message;
        let theirs = change.record.as_deref();
        let held = self.body(record_type, id.1)?;
        let stored_mark = Mark::read(self.tx.kv(), &self.store.keys, id)?;
        let had_mark = stored_mark.is_some();

        let mut mark = stored_mark.filter(|mark| mark.is_deleted == held.is_none());
        let verdict = mark
            .as_mut()
            .map(|mark| self.decide(record_type, id.1, mark, held.as_deref(), theirs))
            .transpose()?;
        let Verdict { mut kept, mut conflict } = verdict.unwrap_or_else(|| Verdict::keep(theirs));
        if kept.is_some() && mark.as_ref().is_some_and(|mark| mark.is_deleted) {
            self.undo_effects(record_type, id.1)?;
        }
        let mut is_theirs = is_same(descriptor, kept.as_deref(), theirs);
        if !is_same(descriptor, kept.as_deref(), held.as_deref()) {
            self.totals.pulled += 1;
            match self.put(record_type, id.1, kept.as_deref(), Some(change).filter(|_| is_theirs)) {
                // Two edits that each fit can be too much together.
                Err(error)
                    if !is_theirs
                        && !error.is_about_storage()
                        && self.tx.tx_state.broken.is_none() =>
                {
                    Verdict { kept, conflict } =
                        Verdict::keep(theirs).against(held.as_deref(), ConflictReason::Invalid);
                    is_theirs = true;
                    self.put(record_type, id.1, theirs, Some(change))?;
                }
                put => put?,
            }
        }
        if let Some((lost, reason)) = conflict {
            self.list_conflict(id, kept.as_deref(), lost.as_deref(), reason, "")?;
        }
        // Against a new base, it would seem to take back the other side's edit.
        if let Some(mark) =
            mark.as_mut().filter(|it| theirs.is_some() && it.base.as_deref() != theirs)
            && let Some(own) = mark.own.take()
        {
            self.list_conflict(id, kept.as_deref(), Some(&own), ConflictReason::Deleted, "")?;
        }

        let keys = &self.store.keys;
        match mark.filter(|_| !is_theirs) {
            Some(mark) => {
                let base = change.record.clone();
                // `made_in` stays. A counter that has won as a plain field is a total, whose difference from
                // this base means nothing.
                Mark { base, is_deleted: kept.is_none(), ..mark }.write(
                    self.tx.kv_mut()?,
                    keys,
                    id,
                )?;
            }
            None if had_mark => Mark::remove(self.tx.kv_mut()?, keys, id)?,
            None => {}
        }
        self.set_tag(record_type, id.1, &change.tag, theirs.is_none())
    }

    /// Leaves `mark` as recreated only if the record that is kept still is.
    fn decide(
        &self,
        record_type: &CompiledType,
        key: &[u8],
        mark: &mut Mark,
        ours: Option<&[u8]>,
        theirs: Option<&[u8]>,
    ) -> Result<Verdict> {
        let descriptor = &record_type.def().message;
        let same = |one, other| is_same(descriptor, one, other);
        let base = mark.base.as_deref();
        mark.is_recreated &= base.is_some() && ours.is_some();
        if same(theirs, base) {
            return Ok(Verdict::keep(ours));
        }
        if same(ours, base) && !mark.is_recreated {
            return Ok(Verdict::keep(theirs));
        }

        let verdict = match (ours, theirs) {
            (None, None) => return Ok(Verdict::keep(None)),
            (Some(_), None) if mark.is_recreated => Verdict::keep(ours),
            (Some(_), None) => Verdict::keep(None).against(ours, ConflictReason::Deleted),
            (None, Some(_)) => Verdict::keep(None).against(theirs, ConflictReason::Deleted),
            _ if mark.is_recreated && same(ours, theirs) => return Ok(Verdict::keep(theirs)),
            _ if mark.is_recreated => Verdict::keep(ours).against(theirs, ConflictReason::Deleted),
            (Some(ours), Some(theirs)) => {
                let is_surely_unsent = mark.made_in == Mark::now(&self.store);
                let mut merger = Merger::new(record_type.definition(), is_surely_unsent);
                let merged = merger
                    .record(descriptor, Sides { base: base.unwrap_or_default(), ours, theirs })?;
                let conflict = merger
                    .has_clashed
                    .then(|| (Some(theirs.to_vec()), ConflictReason::BothChanged));
                Verdict { kept: Some(merged), conflict }
            }
        };

        let Some(resolver) = self.resolver else { return Ok(verdict) };
        let record = |body: Option<&[u8]>| {
            body.map(|it| Loaded::new(record_type, None, it.into())?.decode()).transpose()
        };
        let merge = Merge {
            key: record_type.unpack_key(key)?,
            base: record(base)?,
            ours: record(ours)?,
            theirs: record(theirs)?,
            merged: record(verdict.kept.as_deref())?,
            is_conflict: verdict.conflict.is_some(),
        };
        match resolver(&merge).0 {
            None => Ok(verdict),
            Some(None) => Ok(Verdict::keep(None)),
            Some(Some(chosen)) => {
                let chosen = canonical(descriptor, &chosen)?;
                if record_type.key_of(&Fields::parse(&chosen)?)? != key {
                    return Err(Error::invalid(format!(
                        "the resolver has given {} another key",
                        merge.key
                    )));
                }
                let whole = keep_unknown(descriptor, theirs.unwrap_or_default(), &chosen)?;
                Ok(Verdict { kept: whole.or(Some(chosen)), conflict: None })
            }
        }
    }

    pub(super) fn body(
        &self,
        record_type: &CompiledType,
        key: &[u8],
    ) -> Result<Option<crate::kv::Bytes>> {
        Ok(self.tx.expect(record_type, key, Expect::Anything)?.map(|loaded| loaded.body))
    }

    /// `origin` has the record's system fields, if it is just as the server has it.
    pub(super) fn put(
        &mut self,
        record_type: &CompiledType,
        key: &[u8],
        body: Option<&[u8]>,
        origin: Option<&Change>,
    ) -> Result<()> {
        limits::check_bytes("record", body.map_or(0, <[u8]>::len), limits::RECORD_BYTES)?;
        let old = self.tx.expect(record_type, key, Expect::Anything)?;
        let fields = body.map(Fields::parse).transpose()?;
        if fields.as_ref().map(|it| record_type.key_of(it)).transpose()?.is_some_and(|it| it != key)
        {
            return Err(Error::invalid(format!(
                "{} has come with another key",
                record_type.describe(key)
            )));
        }
        let author = origin.map(|it| &*it.modified_by).filter(|name| !name.is_empty());
        let new =
            body.zip(fields.as_ref()).map(|(body, fields)| NewRecord { body, fields, author });
        self.tx
            .replace(record_type.id, key, old, new, VersionSource::Pulled(origin.and_then(times)))
            .map(drop)
    }

    /// With an empty `tag`, the server knows nothing of the record.
    pub(super) fn set_tag(
        &mut self,
        record_type: &CompiledType,
        key: &[u8],
        tag: &[u8],
        is_deletion: bool,
    ) -> Result<()> {
        let store = Arc::clone(&self.store);
        let id = (record_type.id, key);
        if tag.is_empty() {
            return Tag::remove(self.tx.kv_mut()?, &store.keys, id);
        }
        // The tag of a deletion goes when the device purges its own, so it needs one.
        if is_deletion
            && self.body(record_type, key)?.is_none()
            && FeedEntry::new(&store.keys, record_type, key)?.tombstone(self.tx.kv())?.is_none()
        {
            self.put(record_type, key, None, None)?;
        }
        let tag =
            Tag { tag: tag.to_vec(), is_deletion, generation: self.state.generation, loss: None };
        tag.write(self.tx.kv_mut()?, &store.keys, id)
    }

    /// A base or a conflict may have been the last copy of a deleted record.
    pub(super) fn schedule_erasure(&mut self) {
        self.tx.schedule_now(Chore::Erase);
    }
}

impl Verdict {
    fn keep(kept: Option<&[u8]>) -> Self {
        Self { kept: kept.map(<[u8]>::to_vec), conflict: None }
    }

    fn against(self, lost: Option<&[u8]>, reason: ConflictReason) -> Self {
        Self { conflict: Some((lost.map(<[u8]>::to_vec), reason)), ..self }
    }
}

fn times(change: &Change) -> Option<Times> {
    let time = |time: Option<prost_types::Timestamp>| time?.try_into().ok().map(Timestamp::of);
    Some(Times { created: time(change.created)?, modified: time(change.modified)? })
}
