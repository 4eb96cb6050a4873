//! The two rows that say where a device stands: its state, and the push that is under way.

use std::collections::BTreeSet;
use std::sync::Arc;

use lodger_schema::Kind;
use prost::Message;

use super::receive::Intake;
use super::{Session, Totals};
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::areas::StoreArea;
use crate::format::ids;
use crate::format::tenants::TenantPath;
use crate::kv::Durability;
use crate::schema::IndexState;
use crate::store::{Reader, Writer};
use crate::sync::hub::MOST_HELD;
use crate::sync::messages::{PushRequest, TagRange};

const STATE: &str = "the device's state";

#[derive(Clone, PartialEq, Message)]
pub(super) struct State {
    /// The server's store, for good.
    #[prost(string, tag = "1")]
    pub(super) tenant: String,
    #[prost(fixed32, tag = "2")]
    pub(super) device: u32,
    /// Counts the commits of all sessions.
    #[prost(uint64, tag = "3")]
    pub(super) steps: u64,
    /// Covers every tag that the device holds, apart from those of `losses`.
    #[prost(bytes = "vec", tag = "4")]
    pub(super) history: Vec<u8>,
    #[prost(message, repeated, tag = "5")]
    pub(super) feeds: Vec<Feed>,
    /// How many pulls have begun from the start.
    #[prost(uint64, tag = "6")]
    pub(super) generation: u64,
    /// Whether records from before the store was a device's have yet to get their marks.
    #[prost(bool, tag = "7")]
    pub(super) has_unmarked: bool,
    /// The histories that the server has lost, while versions of those have yet to be returned.
    #[prost(bytes = "vec", repeated, tag = "8")]
    pub(super) losses: Vec<Vec<u8>>,
    /// Set until the later tags are marked with the last loss.
    #[prost(bytes = "vec", optional, tag = "9")]
    pub(super) survived: Option<Vec<u8>>,
    /// How many have ever been listed.
    #[prost(uint64, tag = "10")]
    pub(super) conflicts: u64,
    /// Of the device's own store. After a salvage of that, its tokens may cover records that it lacks.
    #[prost(fixed64, tag = "11")]
    incarnation_id: u64,
    /// The zones that have come through a share. No other is ever deleted for a lack of access.
    #[prost(string, repeated, tag = "12")]
    pub(super) shared: Vec<String>,
    /// Those of them that are being deleted.
    #[prost(string, repeated, tag = "13")]
    pub(super) leaving: Vec<String>,
}

/// How far one zone has been pulled, or with none the whole store.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Feed {
    #[prost(string, optional, tag = "1")]
    pub(super) zone: Option<String>,
    #[prost(bytes = "vec", tag = "2")]
    pub(super) token: Vec<u8>,
    /// The generation of a pull from the start, until the records that it didn't name are gone.
    #[prost(uint64, optional, tag = "3")]
    pub(super) unswept: Option<u64>,
    /// The types that the last sweep had to leave out, since the server didn't send them. Once it does,
    /// the pull begins from the start again.
    #[prost(uint32, repeated, tag = "4")]
    pub(super) withheld: Vec<u32>,
    /// The device's own pushes that the token has yet to pass.
    #[prost(message, repeated, tag = "5")]
    pub(super) held: Vec<TagRange>,
}

/// A push that the server may or may not have applied.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Flight {
    #[prost(message, required, tag = "1")]
    pub(super) request: PushRequest,
    /// Of each edit. An upgrade may rename a type before the answer comes.
    #[prost(uint32, repeated, tag = "2")]
    pub(super) types: Vec<u32>,
    /// The edits whose marks had said so, and say it again if the push isn't applied.
    #[prost(uint32, repeated, tag = "3")]
    pub(super) recreated: Vec<u32>,
}

impl State {
    fn key(tx: &Reader<'_>) -> Vec<u8> {
        tx.state.keys.area(StoreArea::Device).pack(0)
    }

    fn find(tx: &Reader<'_>) -> Result<Option<Self>> {
        tx.kv()
            .get(Self::key(tx))?
            .map(|stored| Self::decode(&*stored).or_corrupt(STATE))
            .transpose()
    }

    pub(super) fn read(tx: &Reader<'_>) -> Result<Self> {
        let gone = || {
            Error::new(ErrorKind::NotFound, "the device's own store has been deleted or replaced")
        };
        Self::find(tx)?.ok_or_else(gone)
    }

    fn write(&mut self, tx: &mut Writer<'_>) -> Result<()> {
        self.steps += 1;
        let key = Self::key(tx);
        Ok(tx.kv_mut()?.set(key, self.encode_to_vec())?)
    }

    /// Keeps an applied push from coming back. A sweep has to hear of every record.
    pub(super) fn hold(&mut self, tags: &[Vec<u8>]) {
        let tags = || tags.iter().filter(|tag| !tag.is_empty()).cloned();
        let Some((first, last)) = tags().min().zip(tags().max()) else { return };
        for feed in &mut self.feeds {
            if !feed.token.is_empty() && feed.unswept.is_none() && feed.held.len() < MOST_HELD {
                feed.held.push(TagRange { first: first.clone(), last: last.clone() });
            }
        }
    }

    pub(super) fn feed(&mut self, zone: &Option<String>) -> &mut Feed {
        let place = self.feeds.iter().position(|feed| feed.zone == *zone).unwrap_or_else(|| {
            self.feeds.push(Feed { zone: zone.clone(), ..Feed::default() });
            self.feeds.len() - 1
        });
        &mut self.feeds[place]
    }
}

impl Feed {
    /// Has the next pull begin from the start, which also brings on a sweep.
    pub(super) fn restart(&mut self) {
        *self = Self { zone: self.zone.take(), ..Self::default() };
    }
}

impl Flight {
    pub(super) fn key(tx: &Reader<'_>) -> Vec<u8> {
        tx.state.keys.area(StoreArea::Device).pack(1)
    }

    pub(super) fn read(tx: &Reader<'_>) -> Result<Option<Self>> {
        tx.kv()
            .get(Self::key(tx))?
            .map(|stored| Self::decode(&*stored).or_corrupt(STATE))
            .transpose()
    }
}

/// Returns the zones to follow: those that have come through a share, so as to hear of a revoke, and the `named` ones.
pub(super) fn bind(
    tx: &mut Writer<'_>,
    tenant: &TenantPath,
    named: &[String],
) -> Result<Vec<Option<String>>> {
    let tenant = tenant.to_string();
    let before = State::find(tx)?;
    if let Some(other) =
        before.as_ref().map(|state| &state.tenant).filter(|&bound| *bound != tenant)
    {
        let message = format!(
            "the store syncs with {other:?}, so it can't sync with {tenant:?}; give each user a store of their own"
        );
        return Err(Error::new(ErrorKind::PermissionDenied, message));
    }
    if !tx.state.header.schema.is_device {
        become_device(tx)?;
    }
    let new =
        || State { tenant, device: ids::random() as u32, has_unmarked: true, ..State::default() };
    let mut state = before.clone().unwrap_or_else(new);
    let zones = BTreeSet::from_iter(state.shared.iter().chain(named).cloned());
    let zones = Vec::from_iter(zones.into_iter().map(Some).chain(named.is_empty().then_some(None)));
    let incarnation_id = tx.state.header.incarnation_id.0;
    state.feeds.retain(|feed| zones.contains(&feed.zone) && state.incarnation_id == incarnation_id);
    state.incarnation_id = incarnation_id;
    if before.as_ref() != Some(&state) {
        state.write(tx)?;
    }
    Ok(zones)
}

/// Unique indexes are built again, in a layout that has room for duplicates.
fn become_device(tx: &mut Writer<'_>) -> Result<()> {
    let state = tx.ensure_created()?;
    let mut store_schema = state.header.schema.clone();
    store_schema.is_device = true;
    tx.change_store_schema(store_schema)?;
    let unique = state.kept_indexes().filter(|index| index.def.kind == Kind::Unique);
    let mut enabled = unique.filter(|index| state.index_state(index.id) != IndexState::Disabled);
    enabled.try_for_each(|index| tx.start_afresh(index.id))
}

impl Session {
    /// Commits `work`, unless the state has moved on from `seen`, in which case it returns `None`.
    ///
    /// The commit isn't synced. If a power cut takes it back, the step is taken again.
    pub(super) fn commit<T>(
        &mut self,
        seen: Option<&State>,
        work: impl Fn(&Self, &mut Intake<'_, '_>) -> Result<T>,
    ) -> Result<Option<T>> {
        let done = self.store.write(|tx| {
            tx.set_durability(Durability::Relaxed);
            let state = State::read(tx)?;
            if seen.is_some_and(|seen| seen.steps != state.steps) {
                return Ok(None);
            }
            let store = Arc::clone(&tx.state);
            let resolver = self.resolver.as_ref();
            let mut intake = Intake {
                tx,
                store,
                state: state.clone(),
                resolver,
                totals: Totals::default(),
                effects: None,
            };
            let value = work(self, &mut intake)?;
            if intake.state != state || intake.tx.usage().keys_written > 0 {
                intake.state.write(intake.tx)?;
            }
            Ok(Some((value, intake.totals)))
        })?;
        done.iter().for_each(|(_, totals)| self.totals += *totals);
        Ok(done.map(|(value, _)| value))
    }
}
