//! Sharing a zone with another user.
//!
//! A share lies in its store, so the transaction of each pull and push reads it. To list what is shared with one
//! user there are also *pointers*, in the database's own partition or in a cluster's directory. A pointer grants
//! nothing: a listing checks it against its store, and drops it if it has long been wrong.
//!
//! A cluster can't write both in one commit. So the pointer comes first, and is written again afterwards, in case a
//! revoke has cleared it in between.

use std::time::Duration;

use super::database::Database;
use super::{Reader, RecordStore, Writer};
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::agenda::{Chore, Task};
use crate::format::areas::StoreArea;
use crate::format::ids::{self, StoreId, Timestamp};
use crate::format::layout::{DatabaseArea, StoreKeys};
use crate::format::tenants::TenantPath;
use crate::format::version::Version;
use crate::kv::tuple::{Packed, Unpacker, pack, unpack};
use crate::kv::{Atomic, KeyRange};
use crate::{kv, limits};

const SHARE: &str = "a share";

/// A pointer that is younger than this may be ahead of its share.
const POINTER_LEAD: Duration = Duration::from_secs(3600);

/// So many pointers make one page of a listing.
const PAGE: usize = 200;

/// What a user may do with a store, a zone or a record type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// Nothing.
    None,
    /// Pulling.
    Read,
    /// Pulling and pushing.
    Write,
}

/// A zone that a user's devices may sync.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Share {
    /// The store that the zone is in.
    pub tenant: TenantPath,
    /// The zone's name.
    pub zone: String,
    /// The user, as their JWT names them.
    pub subject: String,
    /// What they may do.
    pub access: Access,
}

/// Some of the shares of one user.
#[derive(Default)]
pub struct SharePage {
    /// There may be none, and still more to come.
    pub shares: Vec<Share>,
    /// What to pass for the next page, unless this is the last.
    pub next: Option<Vec<u8>>,
}

/// Opens a store with the schema that it has.
pub type Opener<'a> = &'a dyn Fn(&TenantPath) -> Result<RecordStore>;

impl Share {
    pub(crate) fn new(
        tenant: TenantPath,
        zone: &str,
        subject: &str,
        access: Access,
    ) -> Result<Self> {
        limits::check_bytes("zone's name", zone.len(), limits::PRIMARY_KEY_BYTES)?;
        limits::check_bytes("user's name", subject.len(), limits::SUBJECT_BYTES)?;
        if subject.is_empty() {
            return Err(Error::invalid("the user's name is empty"));
        }
        Ok(Self { tenant, zone: zone.to_owned(), subject: subject.to_owned(), access })
    }

    fn pointer(&self) -> Vec<u8> {
        DatabaseArea::Shared.space().pack((&self.subject, self.tenant.to_string(), &self.zone))
    }
}

/// Whether it lets the user write, and a version after which no deletion in its zone has been purged.
type Terms = (bool, Version);

fn access_of(stored: Option<&[u8]>) -> Result<Access> {
    Ok(match stored.map(unpack::<Terms>).transpose().or_corrupt(SHARE)? {
        None => Access::None,
        Some((false, _)) => Access::Read,
        Some((true, _)) => Access::Write,
    })
}

/// Returns a store's shares, or only those of one user.
fn read(
    tx: &kv::Transaction,
    store: StoreId,
    tenant: &TenantPath,
    subject: Option<&str>,
) -> Result<Vec<Share>> {
    let all = StoreKeys::new(store).area(StoreArea::Shares);
    let share = |(key, stored): (kv::Bytes, kv::Bytes)| {
        let (subject, zone) = all.unpack(&key).or_corrupt(SHARE)?;
        Ok(Share { tenant: tenant.clone(), zone, subject, access: access_of(Some(&stored))? })
    };
    tx.range(&subject.map_or_else(|| all.clone(), |subject| all.child(subject)))
        .map(|row| share(row?))
        .collect()
}

/// Writes the pointers of a store that has arrived in this database.
pub(crate) fn add_pointers(
    tx: &mut kv::Transaction,
    store: StoreId,
    tenant: &TenantPath,
    now: Timestamp,
) -> Result<()> {
    Ok(read(tx, store, tenant, None)?
        .iter()
        .try_for_each(|share| tx.set(share.pointer(), pack(now)))?)
}

/// Clears those of one that leaves it. Damage must not keep it from that.
pub(crate) fn remove_pointers(
    tx: &mut kv::Transaction,
    store: StoreId,
    tenant: &TenantPath,
) -> Result<()> {
    Ok(read(tx, store, tenant, None)
        .unwrap_or_default()
        .iter()
        .try_for_each(|share| tx.clear(share.pointer()))?)
}

impl Reader<'_> {
    /// Returns the shares of the store's zones, by user and then by zone.
    pub fn shares(&self) -> Result<Vec<Share>> {
        read(self.kv(), self.state.id, self.store.path(), None)
    }

    pub(crate) fn shares_with(&self, subject: &str) -> Result<Vec<Share>> {
        read(self.kv(), self.state.id, self.store.path(), Some(subject))
    }

    /// Returns a version after which no deletion in a shared zone has been purged. Other zones don't move it.
    pub(crate) fn last_purged_in(&self, subject: &str, zone: &str) -> Result<Version> {
        let stored =
            self.kv().get(self.state.keys.area(StoreArea::Shares).pack((subject, zone)))?;
        let terms = stored.as_deref().map(unpack::<Terms>).transpose().or_corrupt(SHARE)?;
        let of_store = self.state.header.last_purged;
        Ok(terms.map_or(of_store, |(_, purged)| purged.min(of_store)))
    }

    pub(crate) fn share_of(&self, subject: &str, zone: &str) -> Result<Access> {
        limits::check_bytes("zone's name", zone.len(), limits::PRIMARY_KEY_BYTES)?;
        access_of(
            self.kv()
                .get(self.state.keys.area(StoreArea::Shares).pack((subject, zone)))?
                .as_deref(),
        )
    }
}

impl Writer<'_> {
    /// It leaves the pointer to the caller.
    pub(crate) fn set_share(&mut self, Share { zone, subject, access, .. }: &Share) -> Result<()> {
        let before = self.share_of(subject, zone)?;
        if before == *access {
            return Ok(());
        }
        if self.state.header.schema.is_device {
            return Err(Error::invalid(
                "this store is a device's copy; share the zone through its server",
            ));
        }
        if before == Access::None && self.shares()?.len() >= limits::SHARES {
            return Err(Error::new(
                ErrorKind::TooLarge,
                format!("a store can have {} shares", limits::SHARES),
            ));
        }
        let state = self.ensure_created()?;
        let key = state.keys.area(StoreArea::Shares).pack((subject, zone));
        let tx = self.kv_mut()?;
        // It wakes the streams that watch the store.
        tx.add_write_conflict(KeyRange::key(state.keys.header()));
        if *access != Access::None {
            return Ok(tx.set(key, pack((*access == Access::Write, state.header.last_purged)))?);
        }
        tx.clear(key)?;
        // A power cut must not bring it back.
        self.tx_state.must_sync = true;
        self.schedule_now(Chore::Erase);
        Ok(())
    }

    /// Notes that deletions up to `last` are gone, and for each zone up to what `in_zone` returns.
    pub(crate) fn note_purge(
        &mut self,
        last: Version,
        in_zone: impl Fn(&str) -> Option<Version>,
    ) -> Result<()> {
        let space = self.state.keys.area(StoreArea::Shares);
        for (key, stored) in self.kv().range(&space).rows()? {
            let (_, zone): (String, String) = space.unpack(&key).or_corrupt(SHARE)?;
            let (may_write, purged): Terms = unpack(&stored).or_corrupt(SHARE)?;
            if let Some(later) = in_zone(&zone).filter(|&it| it > purged) {
                self.kv_mut()?.set(key, pack((may_write, later)))?;
            }
        }
        self.change_header(|header| header.last_purged = last.max(header.last_purged))
    }

    pub(crate) fn unshare_zone(&mut self, zone: &str) -> Result<()> {
        let mut shares = self.shares()?.into_iter().filter(|share| share.zone == zone);
        shares.try_for_each(|share| self.set_share(&Share { access: Access::None, ..share }))
    }

    /// Gives a store that is being restored the shares of the one that it replaces.
    pub(crate) fn replace_shares(&mut self, shares: &[Share]) -> Result<()> {
        let space = self.state.keys.area(StoreArea::Shares);
        let purged = self.state.header.last_purged;
        let tx = self.kv_mut()?;
        tx.clear_range(&space)?;
        for Share { zone, subject, access, .. } in shares {
            tx.set(space.pack((subject, zone)), pack((*access == Access::Write, purged)))?;
        }
        Ok(())
    }

    pub(crate) fn take_shares_of(&mut self, replaced: StoreId) -> Result<()> {
        // Those that can't be read are lost, and the backup's may have been revoked since.
        let present =
            read(self.kv(), replaced, self.store.path(), None).or_else(|error| {
                match error.kind() {
                    ErrorKind::Corrupt => Ok(Vec::new()),
                    _ => Err(error),
                }
            });
        self.replace_shares(&present?)
    }
}

impl RecordStore {
    /// Lets the devices of the user `subject` read or write a zone, or with [`Access::None`] revokes that at once.
    ///
    /// ```
    /// # use lodger::*;
    /// # let (db, store, note) = lodger_notes::setting()?;
    /// store.share("work", "grace", Access::Write)?;
    /// assert_eq!(db.shared_with("grace")?, store.read(|tx| tx.shares())?);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn share(&self, zone: &str, subject: &str, access: Access) -> Result<()> {
        let share = Share::new(self.path().clone(), zone, subject, access)?;
        let db = self.database();
        if access != Access::None {
            db.point_at(std::slice::from_ref(&share))?;
            self.write(|tx| tx.set_share(&share))?;
            return db.point_at(&[share]);
        }
        let pointer = db.0.kv.read(|tx| tx.get(share.pointer()));
        // In a cluster, a write would create the store.
        if self.at_home(|home| home.read(|tx| tx.share_of(subject, zone)))? != Access::None {
            self.write(|tx| tx.set_share(&share))?;
        }
        pointer?.map_or(Ok(()), |seen| db.clear_pointer(&share.pointer(), &seen))
    }

    /// Returns the shares that a listing would miss.
    pub(crate) fn unlisted_shares(&self) -> Result<Vec<Share>> {
        let shares = || self.at_home(|home| home.read(|tx| tx.shares()));
        let mut unlisted = shares()?;
        if unlisted.is_empty() {
            return Ok(unlisted);
        }
        let pointers = Vec::from_iter(unlisted.iter().map(Share::pointer));
        let mut found = self.database().0.kv.read(|tx| tx.get_many(&pointers))?.into_iter();
        // One may have been revoked in between.
        let still = shares()?;
        unlisted.retain(|share| found.next().flatten().is_none() && still.contains(share));
        Ok(unlisted)
    }
}

impl Database {
    /// Returns the zones of all stores that are shared with a user.
    pub fn shared_with(&self, subject: &str) -> Result<Vec<Share>> {
        self.all_shares(subject, &|path| RecordStore::open_existing(self, path))
    }

    pub(crate) fn all_shares(&self, subject: &str, open: Opener<'_>) -> Result<Vec<Share>> {
        let mut all = SharePage { next: Some(Vec::new()), ..SharePage::default() };
        while let Some(after) = all.next {
            let page = self.share_page(subject, &after, open)?;
            all.shares.extend(page.shares);
            all.next = page.next;
        }
        Ok(all.shares)
    }

    pub(crate) fn share_page(
        &self,
        subject: &str,
        after: &[u8],
        open: Opener<'_>,
    ) -> Result<SharePage> {
        limits::check_bytes("user's name", subject.len(), limits::SUBJECT_BYTES)?;
        limits::check_bytes("place in the list", after.len(), kv::limits::KEY_BYTES)?;
        let space = DatabaseArea::Shared.space().child(subject);
        let range = space.range().after(&space.pack(Packed(after)));
        let pointers = self.0.kv.read(|tx| tx.range(range).limit(PAGE).rows())?;
        let mut page = SharePage::default();
        for (pointer, written) in &pointers {
            let (tenant, zone): (String, String) = space.unpack(pointer).or_corrupt(SHARE)?;
            let tenant: TenantPath = tenant.parse()?;
            let look = |store: RecordStore| {
                store.at_home(|home| home.read(|tx| tx.share_of(subject, &zone)))
            };
            let access = match open(&tenant).and_then(look) {
                Err(error) if error.kind() == ErrorKind::Moved => continue,
                Err(error) if error.kind() == ErrorKind::NotFound => Access::None,
                access => access?,
            };
            if access != Access::None {
                page.shares.push(Share { tenant, zone, subject: subject.to_owned(), access });
            } else if Unpacker::new(written)
                .read()
                .is_ok_and(|it: Timestamp| it.saturating_add(POINTER_LEAD) < self.now())
            {
                // The database may be read-only, and the next listing can do it too.
                drop(self.clear_pointer(pointer, written));
            }
        }
        let last = pointers.last().filter(|_| pointers.len() == PAGE);
        page.next = last.map(|(pointer, _)| pointer[space.prefix().len()..].to_vec());
        Ok(page)
    }

    pub(crate) fn point_at(&self, shares: &[Share]) -> Result<()> {
        // The number makes each write differ from the last, whatever the clock says.
        let now = pack((self.now(), ids::random()));
        Ok(self
            .0
            .kv
            .transact(|tx| shares.iter().try_for_each(|share| tx.set(share.pointer(), &now)))?)
    }

    pub(crate) fn remove_pointers(&self, shares: &[Share]) -> Result<()> {
        self.0.kv.try_transact(|tx| {
            shares.iter().try_for_each(|share| tx.clear(share.pointer()))?;
            shares
                .iter()
                .take(1)
                .try_for_each(|_| Task::of_database(Chore::Erase, self.now()).add(tx))
        })
    }

    /// Does nothing if the pointer has been written again since it was `seen`.
    fn clear_pointer(&self, pointer: &[u8], seen: &kv::Bytes) -> Result<()> {
        Ok(self.0.kv.transact(|tx| tx.atomic(pointer, Atomic::CompareAndClear(seen.clone())))?)
    }
}
