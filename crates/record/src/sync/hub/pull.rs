//! Reading the feed for a device, and waiting until there is more.
//!
//! A device's token has a place in the feed for each *part* of the types that it follows. A type that
//! it has just begun to follow is a part of its own, which starts from the beginning. Parts that have
//! reached the same place become one again.

use std::ops::RangeInclusive;

use super::history::History;
use super::{
    ANSWER_BYTES, Gate, change, loadable, open_tag, tenant_deleted, type_called, was_deleted,
};
use crate::error::{Error, ErrorKind, Expiry, Result};
use crate::format::areas::StoreArea;
use crate::format::ids::TypeId;
use crate::format::token::Scope;
use crate::format::version::Version;
use crate::kv::Watch;
use crate::kv::tuple::{pack, unpack};
use crate::store::feed::{FeedItem, FeedItems, head};
use crate::store::shares::Access;
use crate::store::{Reader, RecordStore};
use crate::sync::Progress;
use crate::sync::messages::{PullRequest, PullResponse, Reset, ResetReason, TagRange};

const USUAL_CHANGES: usize = 1000;
const MOST_CHANGES: usize = 10_000;
/// With those of the types that it doesn't want.
const ENTRIES_WALKED: usize = 50_000;
const MOST_NAMES: usize = 1000;
pub(in crate::sync) const MOST_HELD: usize = 100;
const TOKEN_BYTES: usize = 128 << 10;

type Part = (Vec<TypeId>, Progress);

struct Pull<'a> {
    tx: &'a Reader<'a>,
    zone: Option<&'a str>,
    /// Under the names that the device has for them.
    wanted: Vec<(TypeId, &'a str)>,
    held: Vec<RangeInclusive<Version>>,
    head: Version,
    purged: Version,
    limit: usize,
    bytes: usize,
    walked: usize,
    response: PullResponse,
}

/// How far a store's feed has got, in some of its zones. It changes when there is something to pull.
#[derive(PartialEq, Eq)]
pub struct Heads(Vec<Option<Version>>, u64, Vec<u8>);

/// Answers a device's pull.
pub fn pull(store: &RecordStore, request: &PullRequest, gate: &dyn Gate) -> Result<PullResponse> {
    check_names(&request.types)?;
    let history = History::decode(&request.history)?;
    let scope = Scope::new((store.path().segments(), "device", &request.zone));
    let foreign = || {
        Error::new(
            ErrorKind::InvalidToken,
            "the token is damaged, or belongs to another store or zone",
        )
    };
    let parts = (!request.token.is_empty())
        .then(|| open(scope, &request.token).ok_or_else(foreign))
        .transpose()?;

    let read = |tx: &Reader<'_>| {
        if gate.access_in(tx, request.zone.as_deref())? == Access::None {
            let reset = Some(gate.revoked(store, &request.history)?);
            return Ok(PullResponse {
                reset,
                history: request.history.clone(),
                ..PullResponse::default()
            });
        }
        if let Some((reset, history)) = history.check(store, tx)? {
            return Ok(PullResponse {
                reset: Some(reset),
                history: history.encode(),
                ..PullResponse::default()
            });
        }
        let mut pull = Pull::new(tx, request, gate)?;
        match pull.read(parts.clone()) {
            Ok(parts) if tx.exists() => pull.response.token = seal(scope, parts),
            Ok(_) => {}
            Err(error) => {
                let is_lost = error.expiry().ok_or(error)? != Expiry::Purged;
                // If the history is whole, the token has only relied on an incarnation that changed nothing.
                let reason = if is_lost && request.history.is_empty() {
                    ResetReason::Lost
                } else {
                    ResetReason::Purged
                };
                let reset = Reset { reason: reason.into(), survived: Vec::new() };
                pull.response = PullResponse { reset: Some(reset), ..PullResponse::default() };
            }
        }
        pull.response.history = history.continued(tx, pull.head.max(history.seen()))?.encode();
        Ok(pull.response)
    };
    store.at_home(|home| home.read(read))
}

/// Returns how far some zones have got, or with none the whole store, and a watch for the next commit.
pub fn look(store: &RecordStore, zones: &[String], gate: &dyn Gate) -> Result<(Heads, Watch)> {
    check_names(zones)?;
    let read = |tx: &Reader<'_>| {
        let zones = zones.iter().map(|zone| Some(&**zone)).chain(zones.is_empty().then_some(None));
        let head = |zone| {
            (gate.access_in(tx, zone)? > Access::None)
                .then(|| tx.end_of_zone(zone, gate.last_purged(tx, zone)?))
                .transpose()
        };
        let heads: Vec<_> = zones.map(head).collect::<Result<_>>()?;
        if heads.iter().all(Option::is_none) {
            return Err(gate.denied(store));
        }
        if !tx.exists() && was_deleted(store, tx)? {
            return Err(tenant_deleted());
        }
        let header = &tx.state.header;
        Ok((Heads(heads, header.incarnation_id.0, header.schema.hash.clone()), tx.watch_feed()?))
    };
    store.at_home(|home| home.read(read))
}

fn seal(scope: Scope, parts: Vec<Part>) -> Vec<u8> {
    scope.seal(Vec::from_iter(parts.into_iter().map(|(types, progress)| (pack(types), progress))))
}

fn open(scope: Scope, token: &[u8]) -> Option<Vec<Part>> {
    let parts: Vec<(Vec<u8>, Progress)> =
        scope.open(Some(token).filter(|it| it.len() <= TOKEN_BYTES)?)?;
    parts.into_iter().map(|(types, progress)| Some((unpack(&types).ok()?, progress))).collect()
}

fn check_names(names: &[String]) -> Result<()> {
    if names.len() <= MOST_NAMES {
        return Ok(());
    }
    Err(Error::new(ErrorKind::TooLarge, format!("a call can name {MOST_NAMES} types or zones")))
}

impl<'a> Pull<'a> {
    fn new(tx: &'a Reader<'a>, request: &'a PullRequest, gate: &dyn Gate) -> Result<Self> {
        let all = tx
            .program_schema()
            .types
            .iter()
            .map(|it| it.name())
            .filter(|_| request.types.is_empty());
        let names = request.types.iter().map(String::as_str).chain(all);
        let known = names.filter_map(|name| Some((type_called(tx, name)?, name)));
        let visible =
            known.filter(|(record_type, _)| gate.limit(record_type.name()) >= Access::Read);
        let wanted = Vec::from_iter(visible.map(|(record_type, name)| (record_type.id, name)));

        let limit = if request.limit == 0 {
            USUAL_CHANGES
        } else {
            MOST_CHANGES.min(request.limit as usize)
        };
        let types = wanted.iter().map(|&(_, name)| name.to_owned()).collect();
        let range = |it: &TagRange| Ok(open_tag(&it.first)?..=open_tag(&it.last)?);
        let held = request.held.iter().take(MOST_HELD).map(range).collect::<Result<_>>()?;
        let schema = tx.state.header.schema.hash.clone();
        let response = PullResponse {
            types,
            schema,
            is_shared: gate.is_recipient(),
            ..PullResponse::default()
        };
        let purged = gate.last_purged(tx, request.zone.as_deref())?;
        // A recipient's token mustn't show when other zones change.
        let head = if gate.is_recipient() {
            tx.end_of_zone(request.zone.as_deref(), purged)?
        } else {
            head(tx.kv(), &tx.state)?
        };
        Ok(Self {
            tx,
            zone: request.zone.as_deref(),
            wanted,
            held,
            head,
            purged,
            limit,
            bytes: 0,
            walked: 0,
            response,
        })
    }

    /// Fills the response, and returns the parts of the next token.
    fn read(&mut self, known: Option<Vec<Part>>) -> Result<Vec<Part>> {
        let state = &*self.tx.state;
        // A device that has pulled before may have pushed records of a type that it didn't follow yet.
        let began = if known.is_some() { self.purged } else { self.head };
        let mut fresh = Vec::from_iter(self.wanted.iter().map(|&(id, _)| id));
        let mut parts = Vec::new();
        let mut followed = Vec::new();
        for (types, progress) in known.unwrap_or_default() {
            let (ours, others): (Vec<_>, Vec<_>) =
                types.into_iter().partition(|id| fresh.contains(id));
            fresh.retain(|id| !ours.contains(id));
            parts.extend((!others.is_empty()).then_some((others, progress)));
            if !ours.is_empty() {
                progress.check(self.tx.kv(), state, self.purged)?;
                followed.push((ours, progress));
            }
        }
        followed.extend(
            (!fresh.is_empty()).then(|| (fresh, Progress { began, ..Progress::default() })),
        );

        for (types, known) in followed {
            let position = self.walk(&types, known)?;
            let progress = Progress {
                issuer: state.header.incarnation_id,
                position,
                began: known.began.max(position),
                seen: self.head.max(known.seen),
                pending: None,
            };
            match parts.iter_mut().find(|(_, other)| *other == progress) {
                Some((others, _)) => others.extend(types),
                None => parts.push((types, progress)),
            }
        }
        Ok(parts)
    }

    /// Returns the place that these types have reached.
    fn walk(&mut self, types: &[TypeId], known: Progress) -> Result<Version> {
        let mut position = known.position;
        let areas =
            [(StoreArea::Saves, position), (StoreArea::Deletions, position.max(known.began))];
        let mut entries =
            FeedItems::after(self.tx.kv(), &self.tx.state, self.zone, &areas, self.limit + 1)
                .peekable();
        while entries.peek().is_some() {
            let room = self.limit - self.response.changes.len();
            if room == 0 || self.bytes >= ANSWER_BYTES || self.walked >= ENTRIES_WALKED {
                self.response.more = true;
                return Ok(position);
            }
            let mut batch = Vec::new();
            while batch.len() < room
                && self.walked < ENTRIES_WALKED
                && let Some(entry) = entries.next()
            {
                let entry = entry?;
                self.walked += 1;
                position = entry.version;
                let is_held = self.held.iter().any(|held| held.contains(&position));
                batch.extend((types.contains(&entry.record_type.id) && !is_held).then_some(entry));
            }
            if let Some(last) = self.load(&batch)? {
                self.response.more = true;
                return Ok(last);
            }
        }
        Ok(self.head.max(position))
    }

    /// Returns the last one that fitted, if not all did.
    fn load(&mut self, entries: &[FeedItem<'_>]) -> Result<Option<Version>> {
        for some in entries.chunks(loadable(self.tx, entries.len())?) {
            if let Some(last) = self.load_together(some)? {
                return Ok(Some(last));
            }
        }
        Ok(None)
    }

    fn load_together(&mut self, entries: &[FeedItem<'_>]) -> Result<Option<Version>> {
        let saves = entries.iter().filter(|entry| entry.is_save);
        let mut records =
            self.tx.fetch_indexed(saves.map(|it| (it.record_type, &*it.key)))?.into_iter();
        for entry in entries {
            let record = entry.is_save.then(|| records.next()).flatten();
            let name = self
                .wanted
                .iter()
                .find(|(id, _)| *id == entry.record_type.id)
                .map_or("", |it| it.1);
            self.bytes += entry.key.len() + record.as_ref().map_or(0, |it| it.body.len());
            self.response.changes.push(change(
                name,
                &entry.key,
                Some(entry.version),
                record.as_ref(),
            )?);
            if self.bytes >= ANSWER_BYTES {
                return Ok(Some(entry.version));
            }
        }
        Ok(None)
    }
}
