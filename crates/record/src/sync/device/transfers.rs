//! Sending and fetching assets, a piece at each step.
//!
//! An asset is sent once the server has rejected an edit for lacking it. Only that edit waits. The side that
//! receives keeps what has come, so a transfer goes on from there after any break.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::state::State;
use super::{Session, Transport};
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::areas::StoreArea;
use crate::format::tenants::TenantPath;
use crate::kv::{Bytes, Durability};
use crate::store::assets::{CHUNK_BYTES, Piece, Received, UploadName};
use crate::store::{Reader, RecordStore};
use crate::sync::hub::MOST_CHUNKS;
use crate::sync::messages::{DownloadRequest, Rejection, RejectionReason, UploadRequest};
use crate::typed::Asset;

/// An edit may have to wait for one piece, so that should take no longer than this.
const PIECE_TIME: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Transfers {
    /// They take turns, so that a small one doesn't wait for a large one. Each has the offset of its next piece.
    uploads: VecDeque<(Asset, u64)>,
    /// Those that can't be sent, and why.
    refused: HashMap<Asset, Rejection>,
    /// Whether an edit that waits for an asset may take its record out of the reach of a deletion.
    holds_up_deletions: bool,
    fetches_ahead: bool,
    /// The last wanted asset that the server has turned out not to have.
    passed: Option<Bytes>,
    pace: Pace,
}

/// The size of the next piece, in chunks.
struct Pace {
    chunks: usize,
    most: usize,
}

impl Default for Pace {
    fn default() -> Self {
        Self { chunks: 1, most: MOST_CHUNKS }
    }
}

impl Pace {
    fn bytes(&self) -> usize {
        self.chunks * CHUNK_BYTES
    }

    fn time<T>(&mut self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let began = Instant::now();
        let outcome = call();
        if outcome.is_err() || began.elapsed() > PIECE_TIME {
            self.chunks = self.chunks.div_ceil(2);
        } else if began.elapsed() < PIECE_TIME / 2 {
            self.chunks = self.most.min(self.chunks * 2);
        }
        outcome
    }
}

impl Transfers {
    pub(super) fn has_uploads(&self) -> bool {
        !self.uploads.is_empty()
    }

    pub(super) fn is_sending(&self, asset: &Asset) -> bool {
        self.uploads.iter().any(|(queued, _)| queued == asset)
    }

    pub(super) fn holds_up_deletions(&self) -> bool {
        self.holds_up_deletions && self.has_uploads()
    }

    pub(super) fn refusal_of(&self, assets: &[Asset]) -> Option<&Rejection> {
        assets.iter().find_map(|asset| self.refused.get(asset))
    }

    pub(super) fn send(&mut self, assets: Vec<Asset>, holds_up_deletions: bool) {
        self.holds_up_deletions = holds_up_deletions || self.holds_up_deletions();
        for asset in assets {
            if !self.is_sending(&asset) {
                self.uploads.push_back((asset, 0));
            }
        }
    }

    /// A later edit with the same asset may find more room, or more rights.
    pub(super) fn forget_refusals(&mut self) {
        if !self.has_uploads() {
            self.refused.clear();
        }
    }

    pub(super) fn look_again(&mut self) {
        self.passed = None;
    }
}

impl Session {
    /// Has each round end by fetching the assets that the store's records refer to.
    pub fn fetch_all_assets(&mut self) {
        self.transfers.fetches_ahead = true;
    }

    pub(super) fn upload(&mut self, server: &mut dyn Transport, state: &State) -> Result<()> {
        let Transfers { uploads, refused, pace, .. } = &mut self.transfers;
        let Some((asset, offset)) = uploads.front().cloned() else { return Ok(()) };
        let chunks = pace.chunks;
        let outcome = self.store.read_piece(&asset, offset, pace.bytes()).and_then(|data| {
            let request = UploadRequest {
                tenant: state.tenant.clone(),
                asset: Some(asset.clone()),
                offset,
                data,
            };
            pace.time(|| server.upload(&request))
        });
        let rejection = match outcome {
            Ok(response) if response.is_complete || response.rejection.is_some() => {
                response.rejection
            }
            Ok(response)
                if response.received < asset.size
                    && response.received.is_multiple_of(CHUNK_BYTES as u64) =>
            {
                uploads.pop_front();
                uploads.push_back((asset, response.received));
                return Ok(());
            }
            Ok(_) => {
                return Err(Error::new(
                    ErrorKind::Unavailable,
                    "the server's answer to an upload makes no sense",
                ));
            }
            // A proxy takes less.
            Err(error) if error.kind() == ErrorKind::TooLarge && chunks > 1 => {
                pace.most = pace.chunks;
                return Ok(());
            }
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::TooLarge | ErrorKind::NotFound | ErrorKind::Corrupt
                ) =>
            {
                Some(Rejection::new(RejectionReason::Invalid, error.to_string()))
            }
            Err(error) => return Err(error),
        };
        uploads.pop_front();
        refused.extend(rejection.map(|rejection| (asset, rejection)));
        // Many small ones share the next push.
        if uploads.front().is_none_or(|(next, offset)| next.size - offset > pace.bytes() as u64) {
            self.begin_round(false);
        }
        Ok(())
    }

    /// Returns whether there was anything to fetch.
    pub(super) fn fetch_ahead(
        &mut self,
        server: &mut dyn Transport,
        state: &State,
    ) -> Result<bool> {
        let Transfers { fetches_ahead: true, passed, pace, .. } = &mut self.transfers else {
            return Ok(false);
        };
        let Some((row, asset)) = self.store.read(|tx| next_wanted(tx, passed.as_deref()))? else {
            return Ok(false);
        };
        let is_dropped = self.store.write(|tx| {
            tx.set_durability(Durability::Relaxed);
            let is_needless = tx.has_asset(&asset)? || !tx.refers_to(&asset, None, |_| true)?;
            if is_needless {
                tx.kv_mut()?.clear(&row)?;
            }
            Ok(is_needless)
        })?;
        if !is_dropped
            && (asset.sha256.len() != 32
                || fetch_piece(&self.store, &state.tenant, &asset, server, pace)?.is_none())
        {
            *passed = Some(row);
        }
        Ok(true)
    }
}

fn next_wanted(tx: &Reader<'_>, after: Option<&[u8]>) -> Result<Option<(Bytes, Asset)>> {
    let wanted = tx.state.keys.area(StoreArea::Wanted);
    let first = tx
        .kv()
        .range(wanted.range().after(after.unwrap_or(wanted.prefix())))
        .limit(1)
        .next()
        .transpose()?;
    first
        .map(|(row, _)| Ok((row.clone(), wanted.unpack(&row).or_corrupt("a wanted asset")?)))
        .transpose()
}

/// Gets an asset of the server's store `tenant` into `store`, unless that has it.
pub fn fetch(
    store: &RecordStore,
    tenant: &TenantPath,
    asset: &Asset,
    server: &mut dyn Transport,
) -> Result<()> {
    let mut pace = Pace::default();
    while !store.read(|tx| tx.has_asset(asset))? {
        let missing = || {
            Error::new(
                ErrorKind::NotFound,
                format!("no record that this user can read on the server has the {asset}"),
            )
        };
        fetch_piece(store, &tenant.to_string(), asset, server, &mut pace)?.ok_or_else(missing)?;
    }
    Ok(())
}

/// Returns `None` if the server doesn't have the asset.
fn fetch_piece(
    store: &RecordStore,
    tenant: &str,
    asset: &Asset,
    server: &mut dyn Transport,
    pace: &mut Pace,
) -> Result<Option<()>> {
    let name = UploadName::Copy(asset);
    let offset = store.read(|tx| tx.received(name))?;
    let request = DownloadRequest {
        tenant: tenant.to_owned(),
        asset: Some(asset.clone()),
        offset,
        limit: pace.bytes() as u32,
    };
    let Some(bytes) = pace.time(|| server.download(&request))?.data else { return Ok(None) };
    let damaged = || {
        Error::new(
            ErrorKind::Unavailable,
            format!("the server has sent other content for the {asset}"),
        )
    };
    if bytes.len() as u64 != u64::from(request.limit).min(asset.size - offset) {
        return Err(damaged());
    }
    let received = store.write(|tx| {
        // The server has it, whatever a crash does to this copy.
        tx.set_durability(Durability::Relaxed);
        // Another thread may have been quicker.
        (!tx.has_asset(asset)?)
            .then(|| tx.append_asset(name, Piece { offset, bytes: &bytes }))
            .transpose()
    })?;
    if matches!(received, Some(Received::Wrong)) { Err(damaged()) } else { Ok(Some(())) }
}
