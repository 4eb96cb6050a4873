//! Atomic batches of edits, and remembering them so that a repeat is harmless.
//!
//! What a batch answered is kept in the store, under its request id. A log lists those ids by
//! version, so that moves can copy them as they come and purges can drop the oldest.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Edit;
use crate::error::{Error, OrCorrupt, Result};
use crate::format::agenda::Chore;
use crate::format::areas::StoreArea;
use crate::format::ids::Timestamp;
use crate::format::version::Version;
use crate::kv::tuple::{pack, unpack};
use crate::kv::{Bytes, Subspace, Versionstamp};
use crate::store::feed::set_value;
use crate::store::state::StoreState;
use crate::store::{RecordStore, Writer};
use crate::{kv, limits};

const DEVICE_SLOTS: u32 = 4096;

const REQUEST: &str = "a remembered request";

/// Edits that happen together or not at all.
///
/// ```
/// # use lodger::*;
/// # use lodger_notes::{Note, notes};
/// # let (db, store, note) = lodger_notes::setting()?;
/// # let tag = store.load::<Stored<Note>>(("work", "n1"))?.unwrap().version;
/// let edit = Edit::save(&Note { stars: 5, ..note }).if_unchanged(tag);
/// store.apply(&Batch::new([edit.clone()]))?;
///
/// let error = store.apply(&Batch::new([edit])).unwrap_err();
/// assert_eq!((error.kind(), error.item()), (ErrorKind::RecordChanged, Some(0)));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Batch {
    edits: Vec<Edit>,
    request_id: Option<Vec<u8>>,
}

/// What a [`Batch`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Applied {
    /// For each edit, the change tag that it gave its record, or `None` after a delete.
    pub versions: Vec<Option<Version>>,
    /// Whether the batch had been applied before, and this is the answer from then.
    pub is_repeat: bool,
}

/// What is stored under a request id.
struct Remembered {
    /// The request's own.
    version: Version,
    time: Timestamp,
    edits_hash: u64,
    versions: Vec<Option<Version>>,
}

/// Tells a repeat from other edits under the same request id.
#[derive(Clone, Copy)]
pub(super) struct EditsHash {
    exact: u64,
    /// What a request that is remembered from format 1 has. It takes an insert for a save.
    of_format_1: u64,
}

impl EditsHash {
    pub(super) fn just(hash: u64) -> Self {
        Self { exact: hash, of_format_1: hash }
    }
    fn of(edits: &[Edit]) -> Self {
        let of_format_1 = xxh3_64(&pack(edits));
        let inserts = Vec::from_iter(edits.iter().map(|edit| u8::from(edit.is_insert())));
        Self { exact: xxh3_64_with_seed(&inserts, of_format_1), of_format_1 }
    }
}

impl Remembered {
    fn decode(stored: &[u8]) -> Result<Self> {
        let (version, time, edits_hash, versions) = unpack(stored).or_corrupt(REQUEST)?;
        Ok(Self { version, time, edits_hash, versions })
    }
}

impl Batch {
    /// Makes a batch of these edits, in this order.
    pub fn new(edits: impl IntoIterator<Item = Edit>) -> Self {
        Self { edits: edits.into_iter().collect(), request_id: None }
    }

    /// Makes it harmless to apply the batch again, as after a lost reply or `OutcomeUnknown`.
    ///
    /// The store remembers the id as long as it keeps deletions, wherever it moves, and refuses
    /// it for other edits.
    pub fn request_id(self, id: impl AsRef<[u8]>) -> Self {
        Self { request_id: Some(id.as_ref().to_vec()), ..self }
    }
}

impl RecordStore {
    /// Makes all edits of a batch in one transaction. If one fails, the error [says which](Error::item).
    pub fn apply(&self, batch: &Batch) -> Result<Applied> {
        let (applied, receipt) = self.write(|tx| Ok((tx.apply(batch)?, tx.kv_mut()?.receipt())))?;
        Ok(Applied {
            versions: completed(applied.versions, receipt.version().unwrap_or_default()),
            ..applied
        })
    }
}

/// Gives the pending versions their commit.
pub(super) fn completed(versions: Vec<Option<Version>>, commit: u64) -> Vec<Option<Version>> {
    let complete = |version: Version| {
        if version.is_pending() {
            Version { stamp: Versionstamp::new(commit, version.stamp.order()), ..version }
        } else {
            version
        }
    };
    versions.into_iter().map(|version| version.map(complete)).collect()
}

impl Writer<'_> {
    /// Makes all edits of a batch in this transaction, whose commit gives them their real versions.
    ///
    /// If one fails, the error [says which](Error::item), and after any other the transaction can't commit.
    pub fn apply(&mut self, batch: &Batch) -> Result<Applied> {
        let id = batch.request_id.as_deref();
        limits::check_bytes("request id", id.map_or(0, <[u8]>::len), limits::REQUEST_ID_BYTES)?;
        let request = id.map(|id| (id, EditsHash::of(&batch.edits)));
        if let Some((id, hash)) = request {
            self.prefetch_due([Chore::Purge]);
            if let Some(versions) = self.recall(id, hash)? {
                return Ok(Applied { versions, is_repeat: true });
            }
        }
        self.as_one_write(|tx| {
            let edits = batch.edits.iter().enumerate();
            let versions: Vec<Option<Version>> = edits
                .map(|(item, edit)| tx.edit_for_version(edit).map_err(|error| error.at_item(item)))
                .collect::<Result<_>>()?;
            request.map(|(id, hash)| tx.remember(id, hash.exact, &versions)).transpose()?;
            Ok(Applied { versions, is_repeat: false })
        })
    }

    /// Keeps a device's last answer past any purge, since the device may be away for longer. Devices
    /// share a few slots, so that nobody can fill a store with them.
    pub(super) fn remember_last(
        &mut self,
        device: u32,
        id: &[u8],
        versions: &[Option<Version>],
    ) -> Result<()> {
        let state = self.ensure_created()?;
        let tx = self.kv_mut()?;
        let version = state.next_version(tx)?;
        let answer =
            Subspace::default().pack_stamped(version.incarnation, version.stamp, (id, versions));
        set_value(tx, &last_push_key(&state, device), version, &answer)
    }

    pub(super) fn recall_last(
        &self,
        device: u32,
        id: &[u8],
    ) -> Result<Option<Vec<Option<Version>>>> {
        // Only the request's own row has to conflict, or devices that share a slot would.
        let Some(stored) = self.kv().snapshot().get(last_push_key(&self.state, device))? else {
            return Ok(None);
        };
        let (version, last_id, versions): (Version, Vec<u8>, _) =
            unpack(&stored).or_corrupt(REQUEST)?;
        Ok((last_id == id).then(|| completed(versions, version.stamp.version())))
    }

    pub(super) fn recall(
        &self,
        id: &[u8],
        hash: EditsHash,
    ) -> Result<Option<Vec<Option<Version>>>> {
        let key = self.state.keys.area(StoreArea::Requests).pack(id);
        let Some(stored) = self.kv().get(key)? else { return Ok(None) };
        let Remembered { version, edits_hash, versions, .. } = Remembered::decode(&stored)?;
        if edits_hash != hash.exact && edits_hash != hash.of_format_1 {
            return Err(Error::invalid("the request id has already been used for other edits"));
        }
        Ok(Some(completed(versions, version.stamp.version())))
    }

    pub(super) fn remember(
        &mut self,
        id: &[u8],
        hash: u64,
        versions: &[Option<Version>],
    ) -> Result<()> {
        let state = self.ensure_created()?;
        let time = self.store.database().now();
        self.schedule(Chore::Purge, time);
        let tx = self.kv_mut()?;
        let version @ Version { incarnation, stamp } = state.next_version(tx)?;
        let answer = Subspace::default().pack_stamped(incarnation, stamp, (time, hash, versions));
        set_value(tx, &state.keys.area(StoreArea::Requests).pack(id), version, &answer)?;
        Ok(tx.set_stamped_key(
            &state.keys.area(StoreArea::RequestLog).pack_stamped(incarnation, stamp, ()),
            id,
        )?)
    }
}

fn last_push_key(state: &StoreState, device: u32) -> Vec<u8> {
    state.keys.area(StoreArea::LastPushes).pack(device % DEVICE_SLOTS)
}

/// A request that the store remembers.
pub(crate) struct Request {
    pub(crate) version: Version,
    /// `None` if the id has since been forgotten and used again.
    pub(crate) time: Option<Timestamp>,
    /// Its keys and values in the store.
    pub(crate) rows: Vec<(Bytes, Bytes)>,
}

/// Returns the requests after a version, oldest first.
pub(crate) fn requests_after<'a>(
    tx: &'a kv::Transaction,
    state: &'a StoreState,
    last: Version,
) -> impl Iterator<Item = Result<Request>> + 'a {
    let log = state.keys.area(StoreArea::RequestLog);
    tx.range(log.range().after(&log.pack(last))).map(move |row| {
        let (log_key, id) = row?;
        let version = log.unpack(&log_key).or_corrupt(REQUEST)?;
        let key = state.keys.area(StoreArea::Requests).pack(&*id);
        let mut request = Request { version, time: None, rows: vec![(log_key, id)] };
        if let Some(answer) = tx.get(&key)?
            && let remembered = Remembered::decode(&answer)?
            && remembered.version == version
        {
            request.time = Some(remembered.time);
            request.rows.push((key.into(), answer));
        }
        Ok(request)
    })
}
