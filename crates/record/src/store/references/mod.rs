//! References between the records of a zone.
//!
//! A write only notes the *links* that it makes and the targets that it deletes. The transaction
//! *settles* them before it commits, so the order of its writes doesn't matter, and cycles work. It follows
//! up the deletions ([`cascade`]), and then checks that each new link has its target.
//!
//! A new link reads its target, and a deletion reads the range of the index in which that link lies.
//! So of two transactions that race, one conflicts.

mod cascade;
mod relation;

use std::collections::{BTreeMap, VecDeque};

pub(crate) use self::relation::{Link, Relation};
use super::outbox::{Id, RecordId};
use super::{Reader, RecordStore, Writer};
use crate::error::{Error, ErrorKind, Result};
use crate::format::ids::StoreId;
use crate::format::tenants::TenantPath;
use crate::kv::tuple::{Packed, pack};
use crate::record::key::RecordKey;
use crate::schema::compiled::CompiledType;

/// What a transaction has yet to settle.
#[derive(Default)]
pub(crate) struct Unsettled {
    stores: BTreeMap<StoreId, Pending>,
    /// The deletion for which a record is being deleted or changed at the moment.
    following: Option<Deletion>,
    /// The record that is changing its zone at the moment.
    pub(super) moving: Option<Move>,
}

pub(super) struct Move {
    pub(super) from: Vec<u8>,
    pub(super) to: Id,
}

struct Pending {
    store: RecordStore,
    deletions: VecDeque<Deletion>,
    links: Vec<Link>,
}

#[derive(Clone)]
struct Deletion {
    record: Id,
    /// The caller's deletion that has led to it. `None` if an earlier transaction has made and checked that.
    root: Option<Id>,
}

/// All that keeps a transaction from committing. It is attached to the error for the first.
pub struct Violations {
    /// The store that they are in.
    pub tenant: TenantPath,
    /// There is at least one.
    pub culprits: Vec<Culprit>,
}

/// A record whose save or deletion breaks a reference.
pub struct Culprit {
    pub(crate) id: Id,
    pub(crate) is_deletion: bool,
    /// Its type and primary key.
    pub key: RecordKey,
    /// It names both ends of the reference.
    pub error: Error,
}

struct Violation {
    culprit: Id,
    is_deletion: bool,
    /// The reference that would dangle.
    link: Link,
}

impl Unsettled {
    pub(super) fn stores(&self) -> Vec<RecordStore> {
        self.stores.values().map(|pending| pending.store.clone()).collect()
    }

    /// Returns the [cause](super::outbox::Mark::cause) of the write that is being made to `key`.
    pub(super) fn cause(&self, key: &[u8]) -> Option<Vec<u8>> {
        let arrival = self.moving.as_ref().filter(|it| it.from == key).map(|it| &it.to);
        let (type_id, cause) = arrival.or(self.following.as_ref().map(|it| &it.record))?;
        Some(pack((type_id, Packed(cause))))
    }

    pub(super) fn moved_from(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.moving.as_ref().filter(|it| it.to.1 == key).map(|it| it.from.clone())
    }
}

impl Writer<'_> {
    fn pending(&mut self) -> &mut Pending {
        let store = self.reader.store;
        let none =
            || Pending { store: store.clone(), deletions: VecDeque::new(), links: Vec::new() };
        self.tx_state.unsettled.stores.entry(self.reader.state.id).or_insert_with(none)
    }

    pub(super) fn note_links(&mut self, links: Vec<Link>) {
        if !links.is_empty() {
            self.pending().links.extend(links);
        }
    }

    pub(super) fn note_deletion(&mut self, record_type: &CompiledType, key: &[u8]) {
        if !record_type.def().is_target {
            return;
        }
        let record = (record_type.id, key.to_vec());
        let following = self.tx_state.unsettled.following.as_ref();
        let root = following.map_or_else(|| Some(record.clone()), |earlier| earlier.root.clone());
        self.pending().deletions.push_back(Deletion { record, root });
    }

    /// Spares the deletion that has just been made its following up.
    pub(crate) fn forget_deletion(&mut self, (type_id, key): RecordId<'_>) {
        if let Some(pending) = self.tx_state.unsettled.stores.get_mut(&self.reader.state.id) {
            pending
                .deletions
                .pop_back_if(|last| (last.record.0, &*last.record.1) == (type_id, key));
        }
    }

    /// After an error, the transaction must be given up.
    pub(crate) fn settle_references(&mut self) -> Result<()> {
        if !self.tx_state.unsettled.stores.contains_key(&self.state.id) {
            return Ok(());
        }
        let mut violations = self.follow_deletions(crate::limits::CASCADE_RECORDS_AT_ONCE)?;
        let links = std::mem::take(&mut self.pending().links);
        self.tx_state.unsettled.stores.remove(&self.reader.state.id);
        for link in self.dangling(links)? {
            violations.push(Violation { culprit: link.source.clone(), is_deletion: false, link });
        }
        let culprits: Vec<_> =
            violations.into_iter().map(|it| self.blame(it)).collect::<Result<_>>()?;
        let Some(error) = culprits.first().map(|first| first.error.clone()) else { return Ok(()) };
        Err(error.attach(Violations { tenant: self.store.path().clone(), culprits }))
    }
}

impl Reader<'_> {
    /// Returns those of `links` that their records still have, and whose targets are gone or about to go.
    fn dangling(&self, links: Vec<Link>) -> Result<Vec<Link>> {
        if links.is_empty() {
            return Ok(links);
        }
        let mut cascades = self.cascades().limit(1).prefetch();
        let found = self.has_records(links.iter().map(|link| &link.target))?;
        let has_cascades = cascades.next().transpose()?.is_some();
        let mut dangling = Vec::new();
        for (link, is_found) in links.into_iter().zip(found) {
            let is_sound = is_found && !(has_cascades && self.is_doomed(&link.target)?);
            if !is_sound && self.links_of(&link.source)?.iter().any(|it| it.target == link.target) {
                dangling.push(link);
            }
        }
        Ok(dangling)
    }

    /// Fails for the first link that has no target, unless a deletion under way will see to it.
    pub(crate) fn check_targets(&self, links: Vec<Link>) -> Result<()> {
        let found = self.has_records(links.iter().map(|link| &link.target))?;
        for (link, _) in links.into_iter().zip(found).filter(|(_, is_found)| !is_found) {
            let zone = self.state.type_numbered(link.source.0)?.zone_of(&link.source.1)?;
            if !self.state.header.closing_zones.contains(&zone)
                && !self.is_doomed(&link.source)?
                && !self.has_cascade_from(&link.target)?
            {
                let culprit = link.source.clone();
                return Err(self.blame(Violation { culprit, is_deletion: false, link })?.error);
            }
        }
        Ok(())
    }

    fn has_records<'i>(&self, ids: impl Iterator<Item = &'i Id>) -> Result<Vec<bool>> {
        let keys = Vec::from_iter(ids.map(|(type_id, key)| self.state.keys.record(*type_id, key)));
        let mut found = Vec::with_capacity(keys.len());
        // The records come with their keys, and may be large.
        for keys in keys.chunks(cascade::WAVE) {
            found.extend(self.kv().get_many(keys)?.iter().map(Option::is_some));
        }
        Ok(found)
    }

    /// Lays an error in the following up of a deletion at that deletion's door.
    fn blame_deletion(&self, id: &Id, error: Error) -> Result<Error> {
        let record_type = self.state.type_numbered(id.0)?;
        let message = format!("can't delete {}: {error}", record_type.describe(&id.1));
        let error = Error::new(error.kind(), message);
        let key = record_type.unpack_key(&id.1)?;
        let culprits =
            vec![Culprit { id: id.clone(), is_deletion: true, key, error: error.clone() }];
        Ok(error.attach(Violations { tenant: self.store.path().clone(), culprits }))
    }

    fn blame(&self, Violation { culprit, is_deletion, link }: Violation) -> Result<Culprit> {
        let name =
            |(type_id, key): &Id| self.state.type_numbered(*type_id).map(|it| it.describe(key));
        let [source, target] = [name(&link.source)?, name(&link.target)?];
        let message = if is_deletion {
            format!("can't delete {}, because {source} refers to {target}", name(&culprit)?)
        } else {
            format!("{source} refers to {target}, which doesn't exist")
        };
        let key = self.state.type_numbered(culprit.0)?.unpack_key(&culprit.1)?;
        Ok(Culprit {
            id: culprit,
            is_deletion,
            key,
            error: Error::new(ErrorKind::ReferenceViolation, message),
        })
    }
}
