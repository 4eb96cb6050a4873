//! What `verify` checks of assets, and what a repair can mend.

use lodger_schema::Duty;
use sha2::{Digest, Sha256};

use super::upload::Upload;
use super::{ASSET, PIECE_BYTES, Stowed, of_record, read_piece, stowed, stowed_after};
use crate::error::{ErrorKind, OrCorrupt, Result};
use crate::format::areas::StoreArea;
use crate::format::version::Version;
use crate::indexing::audit::records::for_each_record;
use crate::kv;
use crate::kv::Counters;
use crate::kv::tuple::{pack, unpack};
use crate::schema::compiled::CompiledType;
use crate::store::quota::{BYTES, RECORDS};
use crate::store::state::StoreState;
use crate::store::{Reader, Writer};
use crate::typed::Asset;

/// Works out the counters of the assets from their rows.
pub(crate) fn recount(tx: &kv::Transaction, state: &StoreState) -> Result<Counters> {
    let mut total = Counters::default();
    let assets = state.keys.area(StoreArea::Assets);
    for row in tx.range(&assets) {
        total.add(RECORDS, 1)?;
        total.add(BYTES, assets.unpack::<Asset>(&row?.0).or_corrupt(ASSET)?.size.into())?;
    }
    for row in tx.range(&state.keys.area(StoreArea::Uploads)) {
        total.add(BYTES, Upload::of(&row?.1)?.received.into())?;
    }
    Ok(total)
}

impl Reader<'_> {
    /// It reads all content.
    pub(crate) fn check_assets(&self, report: &mut dyn FnMut(String)) -> Result<()> {
        let (tx, state) = (self.kv(), &*self.state);
        let knows_loose = self.can_release()? && tx.get(self.survey_key())?.is_none();
        let assets = state.keys.area(StoreArea::Assets);
        for row in tx.range(&assets) {
            let (key, stored) = row?;
            let asset = assets.unpack(&key).or_corrupt(ASSET)?;
            self.damage_in(&asset)?.into_iter().for_each(&mut *report);
            if !self.is_logged(&asset, Stowed::decode(&stored)?.version)? {
                report(format!("the {asset} isn't listed for backups and moves"));
            }
            let is_loose =
                || tx.get(state.keys.area(StoreArea::Loose).pack(&asset)).map(|it| it.is_some());
            if knows_loose && !self.refers_to(&asset, None, |_| true)? && !is_loose()? {
                report(format!("no record refers to the {asset}, and maintenance doesn't know"));
            }
        }
        for listed in stowed_after(tx, state, Version::default()) {
            let (version, asset) = listed?;
            if stowed(tx, state, &asset)?.is_none_or(|it| it.version != version) {
                report(format!("the {asset} is listed for backups and moves, but isn't there"));
            }
        }

        let has_assets = |it: &&CompiledType| it.duties().any(|(_, duty)| *duty == Duty::Assets);
        for record_type in state.stored_schema.types.iter().filter(has_assets) {
            for_each_record(tx, &state.keys, record_type.id, |record| {
                let assets =
                    Vec::from_iter(of_record(record_type, Some(record.body)).unwrap_or_default());
                match self.check_stowed(state, (record_type, record.key), &assets) {
                    Err(error) if error.kind() == ErrorKind::ReferenceViolation => {
                        report(error.to_string())
                    }
                    checked => checked?,
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn damage_in(&self, asset: &Asset) -> Result<Option<String>> {
        let mut hasher = Sha256::new();
        for offset in (0..asset.size).step_by(PIECE_BYTES) {
            match read_piece(self.kv(), &self.state, asset, offset, PIECE_BYTES) {
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    return Ok(Some(error.to_string()));
                }
                piece => hasher.update(piece?),
            }
        }
        Ok((hasher.finalize()[..] != asset.sha256)
            .then(|| format!("the {asset} has other content")))
    }

    fn is_logged(&self, asset: &Asset, version: Version) -> Result<bool> {
        let listed = self.kv().get(self.state.keys.area(StoreArea::AssetLog).pack(version))?;
        Ok(listed.is_some_and(|listed| *listed == pack(asset)))
    }
}

impl Writer<'_> {
    /// Takes a row of `ASSETS`, and gives it one in the log if it has none.
    pub(crate) fn mend_stowed(&mut self, key: &[u8], stored: &[u8]) -> Result<()> {
        let asset = self.state.keys.area(StoreArea::Assets).unpack(key).or_corrupt(ASSET)?;
        let Stowed { version, blob } = Stowed::decode(stored)?;
        if self.is_logged(&asset, version)? {
            return Ok(());
        }
        let version = self.log_asset(&asset)?;
        self.write_stowed(&asset, Stowed { version, blob })
    }

    /// Takes a row of the log, and clears it unless its asset is there.
    pub(crate) fn mend_logged(&mut self, key: &[u8], listed: &[u8]) -> Result<()> {
        let found = unpack(listed)
            .ok()
            .map(|asset| stowed(self.kv(), &self.state, &asset))
            .transpose()?
            .flatten();
        if found.is_none_or(|it| self.state.keys.area(StoreArea::AssetLog).pack(it.version) != key)
        {
            self.kv_mut()?.clear(key)?;
        }
        Ok(())
    }
}
