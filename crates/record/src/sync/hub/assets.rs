//! Taking assets from devices, and giving them out.
//!
//! A hash proves nothing. A user *knows* an asset if a record that they can read refers to it, or if they have
//! lately uploaded all of it and not yet used it. Only then can they download it, refer to it, or skip its upload. Any other is
//! missing to them, whether or not the store has it.

use lodger_schema::Duty;

use super::Gate;
use super::shares::check_exists_or_may;
use crate::error::{Error, ErrorKind, Result};
use crate::schema::compiled::CompiledType;
use crate::store::assets::{CHUNK_BYTES, Piece, Received, UploadName, read_piece};
use crate::store::shares::Access;
use crate::store::{Reader, RecordStore, Writer};
use crate::sync::messages::{
    DownloadRequest, DownloadResponse, Rejection, RejectionReason, UploadRequest, UploadResponse,
};
use crate::typed::Asset;

/// In one download.
pub(in crate::sync) const MOST_CHUNKS: usize = 16;

pub(super) fn is_known(tx: &Reader<'_>, gate: &dyn Gate, asset: &Asset) -> Result<bool> {
    if !tx.has_asset(asset)? {
        return Ok(false);
    }
    if tx.has_uploaded(gate.subject(), asset)? && gate.best_access(tx)? > Access::None {
        return Ok(true);
    }
    let is_visible = |it: &CompiledType| {
        tx.program_schema()
            .type_numbered(it.id)
            .is_ok_and(|it| gate.limit(it.name()) >= Access::Read)
    };
    if !gate.is_recipient() {
        return tx.refers_to(asset, None, is_visible);
    }
    for share in tx.shares_with(gate.subject())? {
        if tx.refers_to(asset, Some(&share.zone), is_visible)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn named(asset: Option<&Asset>) -> Result<&Asset> {
    asset
        .filter(|asset| asset.sha256.len() == 32)
        .ok_or_else(|| Error::invalid("the call needs an asset, with a hash of 32 bytes"))
}

/// Answers a device that sends a piece of an asset.
pub fn upload(
    store: &RecordStore,
    request: &UploadRequest,
    gate: &dyn Gate,
) -> Result<UploadResponse> {
    let asset = named(request.asset.as_ref())?;
    let piece = Piece { offset: request.offset, bytes: &request.data };
    let refuse = |reason, message: &str| {
        Ok(UploadResponse {
            rejection: Some(Rejection::new(reason, message)),
            ..UploadResponse::default()
        })
    };
    let denied = || refuse(RejectionReason::Denied, "this user can't add assets to the store");

    // A cluster creates a store before it runs a write.
    if gate.access() == Access::Write {
        check_exists_or_may(store, gate)?;
    } else if !store.at_home(|home| home.read(|tx| may_upload(tx, gate)))? {
        return denied();
    }
    match store.write(|tx| take_piece(tx, gate, asset, piece)) {
        Ok(Some(Received::Part(received))) => {
            Ok(UploadResponse { received, ..UploadResponse::default() })
        }
        Ok(Some(Received::Whole(_))) => {
            Ok(UploadResponse { received: asset.size, is_complete: true, rejection: None })
        }
        Ok(Some(Received::Wrong)) => {
            refuse(RejectionReason::Invalid, "the content doesn't have the asset's hash")
        }
        Ok(None) => denied(),
        Err(error) if error.kind() == ErrorKind::QuotaExceeded => {
            // What has come would keep the store full for a day.
            store.write(|tx| tx.give_up(UploadName::User(gate.subject(), asset)))?;
            refuse(RejectionReason::Quota, "the store is at its quota")
        }
        Err(error) if error.kind() == ErrorKind::TooLarge => {
            refuse(RejectionReason::Invalid, &error.to_string())
        }
        Err(error) => Err(error),
    }
}

fn may_upload(tx: &Reader<'_>, gate: &dyn Gate) -> Result<bool> {
    let mut holders = tx.program_schema().indexes_for(Duty::Assets);
    Ok(holders.any(|(record_type, _)| gate.limit(record_type.name()) == Access::Write)
        && gate.best_access(tx)? == Access::Write)
}

/// Returns `None` if the user may not.
fn take_piece(
    tx: &mut Writer<'_>,
    gate: &dyn Gate,
    asset: &Asset,
    piece: Piece<'_>,
) -> Result<Option<Received>> {
    if !may_upload(tx, gate)? {
        return Ok(None);
    }
    if is_known(tx, gate, asset)? {
        return Ok(Some(Received::Whole(asset.clone())));
    }
    let received = tx.append_asset(UploadName::User(gate.subject(), asset), piece)?;
    tx.relax_unless_whole(&received);
    Ok(Some(received))
}

/// Answers a device that asks for a piece of an asset.
pub fn download(
    store: &RecordStore,
    request: &DownloadRequest,
    gate: &dyn Gate,
) -> Result<DownloadResponse> {
    let asset = named(request.asset.as_ref())?;
    let most = MOST_CHUNKS * CHUNK_BYTES;
    let limit =
        Some(request.limit as usize).filter(|limit| (1..most).contains(limit)).unwrap_or(most);
    let offset = request.offset.min(asset.size);
    let skipped = offset % CHUNK_BYTES as u64;
    let read = |tx: &Reader<'_>| {
        if !is_known(tx, gate, asset)? {
            return Ok(None);
        }
        let mut data =
            read_piece(tx.kv(), &tx.state, asset, offset - skipped, limit + skipped as usize)?;
        data.drain(..skipped as usize);
        data.truncate(limit);
        Ok(Some(data))
    };
    Ok(DownloadResponse { data: store.at_home(|home| home.long_read(read))? })
}
