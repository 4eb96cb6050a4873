//! A device's side: its settings, and syncing once.

mod device;
mod http;
mod shares;
mod worker;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use lodger::unstable::sync::{Merge, Resolution, Resolver, Session, fetch};
use lodger::{Asset, ErrorKind, RecordStore, Result, TenantPath};

pub use self::device::{Device, State, Status};
use self::http::{Http, JwtSource};
use crate::https::Trust;

/// How often a single sync tries again, after ever longer pauses.
const RETRIES: u32 = 3;

/// Says where a store syncs to, and as whom.
///
/// The first sync binds a store to its tenant, for good. The URL can change.
#[derive(Clone)]
#[must_use]
pub struct Client {
    url: String,
    jwt: JwtSource,
    tenant: Option<TenantPath>,
    zones: Vec<String>,
    fetches_assets: bool,
    resolver: Option<Resolver>,
    trust: Trust,
}

impl Client {
    /// Takes the server's URL, and a JWT that outlives the sync.
    pub fn new(url: impl Into<String>, jwt: impl Into<String>) -> Self {
        let jwt = jwt.into();
        Self::refreshing(url, move || Ok(jwt.clone()))
    }

    /// Calls `jwt` for the first JWT, and again whenever the server refuses one. It may block.
    pub fn refreshing(
        url: impl Into<String>,
        jwt: impl Fn() -> Result<String> + Send + Sync + 'static,
    ) -> Self {
        let (tenant, zones, fetches_assets, resolver, trust) = Default::default();
        Self { url: url.into(), jwt: Arc::new(jwt), tenant, zones, fetches_assets, resolver, trust }
    }

    /// Names the server's store, if its path isn't that of the local one.
    pub fn tenant(self, path: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { tenant: Some(TenantPath::new(path)), ..self }
    }

    /// Pulls only these zones. Records of others stay as they are, and edits of those are still sent.
    pub fn zones(self, zones: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { zones: zones.into_iter().map(Into::into).collect(), ..self }
    }

    /// Fetches the assets of all records after each pull. Otherwise each waits for [`fetch`](Self::fetch).
    pub fn fetch_assets(self, fetches_assets: bool) -> Self {
        Self { fetches_assets, ..self }
    }

    /// Has `resolver` decide about each record that both sides have changed. It runs inside a
    /// transaction, maybe more than once, so it should be quick and have no other effects.
    pub fn resolve(self, resolver: impl Fn(&Merge) -> Resolution + Send + Sync + 'static) -> Self {
        Self { resolver: Some(Arc::new(resolver)), ..self }
    }

    /// Trusts the certificates in this PEM, in place of the system's.
    pub fn authority(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.trust.authority = Some(pem.into());
        self
    }

    /// Allows `http://` to another machine, for a network that is private.
    pub fn allow_http(mut self, allows: bool) -> Self {
        self.trust.allows_http = allows;
        self
    }

    /// Keeps the store in step on a thread, until the [`Device`] is dropped. It doesn't wait for the network.
    pub fn start(&self, store: &RecordStore) -> Result<Device> {
        let (session, http) = self.bind(store)?;
        Device::start(store.clone(), session, http)
    }

    /// Sends what the store has and takes what the server has, and returns once they are in step.
    pub fn sync(&self, store: &RecordStore) -> Result<Status> {
        self.sync_with(store, |_| ())
    }

    /// Like [`sync`](Self::sync), and calls `progress` after each step.
    pub fn sync_with(
        &self,
        store: &RecordStore,
        mut progress: impl FnMut(&Status),
    ) -> Result<Status> {
        let (mut session, mut http) = self.bind(store)?;
        let mut status = Status::at_start(store)?;
        let mut failures = 0;
        session.begin_round(true);
        loop {
            match session.step(&mut http) {
                Ok(true) => status.count(session.totals()),
                Ok(false) => return status.settle(store, &session).map(|()| status),
                Err(error) if error.kind() == ErrorKind::Unavailable && failures < RETRIES => {
                    std::thread::sleep(Duration::from_millis(100 << (2 * failures)));
                    failures += 1;
                    continue;
                }
                Err(error) => return Err(error),
            }
            failures = 0;
            progress(&status);
        }
    }

    /// Gets an asset from the server, unless the store has it, so that [`RecordStore::open_asset`] can read it.
    ///
    /// It blocks, and can run beside a sync. After an error, the next call goes on from where this one was.
    pub fn fetch(&self, store: &RecordStore, asset: &Asset) -> Result<()> {
        let tenant = self.tenant.as_ref().unwrap_or(store.path());
        fetch(store, tenant, asset, &mut Http::new(self, tenant)?)
    }

    fn bind(&self, store: &RecordStore) -> Result<(Session, Http)> {
        let tenant = self.tenant.as_ref().unwrap_or(store.path());
        let http = Http::new(self, tenant)?;
        let mut session = Session::new(store, tenant, &self.zones, self.resolver.clone())?;
        if self.fetches_assets {
            session.fetch_all_assets();
        }
        Ok((session, http))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("tenant", &self.tenant)
            .field("zones", &self.zones)
            .finish_non_exhaustive()
    }
}
