//! How far a move has copied. The destination keeps it, in the commit that brings it there.

use super::export::{self, AssetPosition, ExportPosition, NextChunk};
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::version::Version;
use crate::kv;
use crate::kv::tuple::{Unpacker, pack, unpack};
use crate::store::feed::head;
use crate::store::state::StoreState;
use crate::sync::Progress;

const BOOKMARK: &str = "a move's bookmark";

/// The copy is a client of the feed, and this is its sync token.
#[derive(Clone, Copy)]
pub(super) struct Bookmark {
    pub(super) progress: Progress,
    last_request: Version,
    assets: AssetPosition,
}

/// A chunk, with the bookmarks for a part of it and for all of it.
pub(super) struct Reading {
    pub(super) next: NextChunk,
    pub(super) during: Bookmark,
    pub(super) after: Bookmark,
}

impl Bookmark {
    pub(super) fn encode(self) -> Vec<u8> {
        pack((self.progress, self.last_request, self.assets.last, self.assets.begun))
    }

    pub(super) fn decode(stored: &[u8]) -> Result<Self> {
        let mut stored = Unpacker::new(stored);
        let (progress, last_request) = stored.read().or_corrupt(BOOKMARK)?;
        // That of format 1 ends there.
        let assets = Some(stored.rest()).filter(|rest| !rest.is_empty()).map(unpack);
        let (last, begun) = assets.transpose().or_corrupt(BOOKMARK)?.unwrap_or_default();
        Ok(Self { progress, last_request, assets: AssetPosition { last, begun } })
    }
}

/// Fails with `TokenExpired` if the copy has to start again.
pub(super) fn read_chunk(
    tx: &kv::Transaction,
    state: &StoreState,
    known: Option<Bookmark>,
    import: &StoreState,
) -> Result<Reading> {
    let source = &state.header;
    let is_its_copy = source.identity == import.header.identity
        && source.incarnation.next() == Some(import.header.incarnation)
        && source.schema == import.header.schema;
    if !is_its_copy {
        let message = "the store is no longer the one that was being copied";
        return Err(Error::new(ErrorKind::TokenExpired, message));
    }
    if let Some(known) = known {
        known.progress.check(tx, state, state.header.last_purged)?;
    }

    let seen = head(tx, state)?;
    let start = Progress { issuer: source.incarnation_id, began: seen, ..Progress::default() };
    let (last_request, assets) = Default::default();
    let known = known.unwrap_or(Bookmark { progress: start, last_request, assets });
    let Bookmark { last_request, assets, .. } = known;
    let mut position =
        ExportPosition { last_change: known.progress.position, last_request, assets };
    let next = export::next_chunk(tx, state, &mut position)?;

    let during = Bookmark { progress: Progress { seen, ..known.progress }, ..known };
    let progress = Progress { position: position.last_change, ..during.progress };
    let ExportPosition { last_request, assets, .. } = position;
    Ok(Reading { next, during, after: Bookmark { progress, last_request, assets } })
}
