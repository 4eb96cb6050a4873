//! Deciding what becomes of each store: it stays as it is, is mended, or had been deleted.

use super::directory::Standing;
use super::store::DamagedStore;
use super::{Loss, Mender};
use crate::admin::imports::outcome_key;
use crate::error::{ErrorKind, Result};
use crate::format::areas::StoreArea;
use crate::format::ids::StoreId;
use crate::format::layout::StoreKeys;
use crate::format::tenants::{self, TenantPath};
use crate::kv::tuple::pack;
use crate::steps::Stepper;
use crate::store::RecordStore;
use crate::store::header::Header;

/// The first segment of the path of a store that has lost its own.
const LOST_AND_FOUND: &str = "lost+found";

impl Mender<'_> {
    /// `is_listing_whole` if a store with no path is known to have had none.
    pub(super) fn take(
        &mut self,
        id: StoreId,
        standing: &Standing,
        is_listing_whole: bool,
    ) -> Result<()> {
        let keys = StoreKeys::new(id);
        let stored_header = self.read(|tx| Ok(tx.get(keys.header())?))?;
        let header = stored_header.as_deref().map(read_header).transpose()?.flatten();
        let has_keys = self.read(|tx| Ok(tx.range(keys.all()).next().transpose()?.is_some()))?;
        let is_touched = self.doubt.is_unattributed || self.doubt.touches(keys.all());
        let has_lost_header = self.doubt.is_unattributed || self.doubt.covers(&keys.header());

        // A move or a cluster can go on with a copy only if that is exactly as it was.
        if !is_touched && !self.expires_all && standing.replica.is_some() && !standing.is_deleted {
            return standing.path.as_ref().map_or(Ok(()), |path| self.count(path));
        }
        if !is_touched && standing.import.is_some() && standing.path.is_none() {
            return Ok(());
        }
        self.release(&keys, standing, header.as_ref())?;

        let was_deleted = match &standing.path {
            _ if standing.is_deleted => true,
            Some(_) => !has_keys && !is_touched,
            None if stored_header.is_none() && !has_lost_header => true,
            None => !has_keys || (is_touched && is_listing_whole),
        };
        if was_deleted {
            return self.discard(id, standing.path.as_ref());
        }

        let mut losses = Vec::new();
        let path = standing.path.clone().unwrap_or_else(|| {
            losses.push("its path is lost, or it had been deleted".to_owned());
            // Ids are never given out twice, so no earlier salvage has used this path.
            TenantPath::new([LOST_AND_FOUND, &id.0.to_string()])
        });
        if standing.replica.is_some() || header.as_ref().is_some_and(|header| header.is_clustered) {
            losses.push("it is no longer a cluster's copy; delete it, or take it in".to_owned());
        }
        let mut damaged = DamagedStore { id, keys, path, losses };
        self.mend(&mut damaged, header)?;
        let losses = damaged.losses.into_iter().map(|loss| Loss::of(&damaged.path, loss));
        self.report.lost.extend(losses);
        Ok(())
    }

    /// Ends a store's part in a cluster, or in a move to here.
    fn release(
        &self,
        keys: &StoreKeys,
        standing: &Standing,
        header: Option<&Header>,
    ) -> Result<()> {
        for area in [StoreArea::Epochs, StoreArea::Replica, StoreArea::Bookmark] {
            Stepper::TO_THE_END.change_each(
                &self.db.0.kv,
                keys.area(area).range(),
                |tx, key, _| Ok(tx.clear(key)?),
            )?;
        }
        self.write(|tx| {
            standing.import.iter().chain(&standing.replica).try_for_each(|key| tx.clear(key))?;
            match header.filter(|header| header.is_importing && standing.path.is_none()) {
                Some(import) => Ok(tx.set(outcome_key(import.incarnation_id), pack(false))?),
                None => Ok(()),
            }
        })
    }

    pub(super) fn discard(&self, id: StoreId, path: Option<&TenantPath>) -> Result<()> {
        self.write(|tx| {
            path.map_or(Ok(()), |path| tenants::unlist(tx, path))?;
            tenants::discard(tx, id, self.db.now())
        })
    }

    pub(super) fn count(&mut self, path: &TenantPath) -> Result<()> {
        let sizes = RecordStore::open_existing(self.db, path)?.read(|tx| tx.sizes())?;
        self.report.stores += 1;
        self.report.records += sizes.iter().map(|size| size.records).sum::<u64>();
        Ok(())
    }
}

/// One that is damaged counts as missing. One that is too new for us stops the salvage.
fn read_header(stored: &[u8]) -> Result<Option<Header>> {
    match Header::decode(stored) {
        Err(error) if error.kind() == ErrorKind::Corrupt => Ok(None),
        header => header.map(Some),
    }
}
