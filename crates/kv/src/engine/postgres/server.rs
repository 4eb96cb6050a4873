//! The pool of connections.
//!
//! A thread that holds a connection may need a second, for a transaction inside another. If all did
//! at once, none would get it. So a few are kept back for that, and for work that others wait for.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use deadpool::managed::{self, Metrics, Object, PoolError, QueueMode, RecycleError};
use futures_util::future::{Either, select};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_postgres::Row;

use super::address::Address;
use super::connect::Connector;
use super::driver::Driver;
use super::install;
use super::link::{Call, Fault, Link, call};
use super::tables::{self, Sql};
use crate::stats::Meter;
use crate::{Error, ErrorKind, Options, Result};

const SPARE_CONNECTIONS: usize = 4;
const TRIM_PERIOD: Duration = Duration::from_secs(60);
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);

type Pool = managed::Pool<Connector>;

pub(super) struct Server {
    pool: Pool,
    ordinary: Arc<Semaphore>,
    last_trim: Mutex<Option<Instant>>,
    pub(super) meter: Arc<Meter>,
    /// Declared after the pool, whose connections it waits for.
    driver: Driver,
}

/// A connection that is in use.
pub(super) struct PooledLink {
    pub(super) link: Object<Connector>,
    _place: Option<OwnedSemaphorePermit>,
    _thread: Arc<()>,
}

impl Server {
    pub(super) fn open(address: Address, options: &Options, meter: Arc<Meter>) -> Result<Self> {
        let (driver, alive) = Driver::start()?;
        let size = address.pool_size;
        let timeout = address.timeout;
        let connector = Connector::new(address, options, alive)?;
        let installed = driver.block_for(timeout, async {
            let (_, connection) = connector.connect().await?;
            install::install(&connection, &connector.address, options).await
        });
        installed.unwrap_or_else(|| Err(connector.silent()))?;
        let pool = Pool::builder(connector).max_size(size + SPARE_CONNECTIONS);
        let pool = pool.queue_mode(QueueMode::Lifo).build();
        let pool = pool.map_err(|error| Error::invalid(error.to_string()))?;
        let ordinary = Arc::new(Semaphore::new(size));
        Ok(Self { pool, ordinary, last_trim: Mutex::default(), meter, driver })
    }

    pub(super) fn pool_size(&self) -> usize {
        self.pool.manager().address.pool_size
    }

    /// Takes one round trip.
    pub(super) fn exchange(
        &self,
        pooled: &PooledLink,
        calls: &[Call],
    ) -> Result<Vec<Vec<Row>>, Fault> {
        self.meter.count_round_trip();
        let timeout = self.pool.manager().address.timeout;
        self.driver.block(exchange(&self.pool, &pooled.link, calls, timeout))
    }

    /// Makes calls that are safe to repeat, on one connection after another until one holds.
    pub(super) fn reach(
        &self,
        is_urgent: bool,
        calls: &[Call],
    ) -> Result<(PooledLink, Vec<Vec<Row>>)> {
        let deadline = Instant::now() + self.pool.manager().address.timeout;
        let mut pause = Duration::ZERO;
        loop {
            let error = match self.borrow(is_urgent, deadline) {
                Err(error) if error.kind() != ErrorKind::Unavailable => return Err(error),
                Err(error) => error,
                Ok(pooled) => match self.exchange(&pooled, calls) {
                    Ok(answers) => return Ok((pooled, answers)),
                    Err(Fault::Lost(error)) => error,
                    Err(fault) => {
                        pooled.link.post(Sql::Rollback);
                        return Err(fault.into());
                    }
                },
            };
            if Instant::now() + 2 * RECONNECT_PAUSE >= deadline {
                return Err(error);
            }
            tracing::debug!(%error, "connecting again");
            std::thread::sleep(pause);
            pause = (pause * 2 + Duration::from_millis(1)).min(RECONNECT_PAUSE);
        }
    }

    /// Runs a statement that may take any time.
    pub(super) fn run_long(&self, sql: Sql) -> Result<()> {
        let (pooled, _) = self.reach(false, &[])?;
        self.driver.block(exchange(&self.pool, &pooled.link, &[call!(sql)], Duration::MAX))?;
        Ok(())
    }

    /// Whichever processes commit also trim, so an idle database keeps its last minutes.
    pub(super) fn trim_history_if_due(&self) {
        let mut last = self.last_trim.lock();
        if last.is_some_and(|last| last.elapsed() < TRIM_PERIOD) {
            return;
        }
        *last = Some(Instant::now());
        let pool = self.pool.clone();
        self.driver.handle.spawn(async move {
            let Ok(Ok(link)) = tokio::time::timeout(TRIM_PERIOD, pool.get()).await else { return };
            if let Err(fault) = exchange(&pool, &link, &[call!(Sql::Trim)], TRIM_PERIOD).await {
                tracing::debug!(error = %Error::from(fault), "can't trim the history");
            }
        });
    }

    fn borrow(&self, is_urgent: bool, deadline: Instant) -> Result<PooledLink> {
        thread_local!(static LOANS: Arc<()> = Arc::default());
        let _thread = LOANS.try_with(Arc::clone).unwrap_or_default();
        let left = || deadline.saturating_duration_since(Instant::now());
        let exhausted = || {
            let Address { pool_size, timeout, .. } = self.pool.manager().address;
            let message = format!(
                "all {pool_size} connections to PostgreSQL have been in use for {timeout:?}; \
                 end transactions sooner, or raise pool_size in the URL"
            );
            Error::new(ErrorKind::Unavailable, message)
        };
        let ordinary = Arc::clone(&self.ordinary);
        let _place = match Arc::clone(&ordinary).try_acquire_owned() {
            Ok(place) => Some(place),
            Err(_) if is_urgent || Arc::strong_count(&_thread) > 2 => None,
            Err(_) => {
                self.driver.block_for(left(), ordinary.acquire_owned()).ok_or_else(exhausted)?.ok()
            }
        };
        match self.driver.block_for(left(), self.pool.get()) {
            Some(Ok(link)) => Ok(PooledLink { link, _place, _thread }),
            Some(Err(PoolError::Backend(error))) => Err(error),
            _ if self.pool.status().size >= self.pool.status().max_size => Err(exhausted()),
            _ => Err(self.pool.manager().silent()),
        }
    }
}

/// Takes one round trip, and keeps out of the pool whatever that shows to be of no more use.
async fn exchange(
    pool: &Pool,
    link: &Link,
    calls: &[Call],
    timeout: Duration,
) -> Result<Vec<Vec<Row>>, Fault> {
    let connector = pool.manager();
    let answers = pin!(link.exchange(calls));
    let watchdog = pin!(connector.give_up_on(link.host, &link.connection, timeout));
    let outcome = match select(answers, watchdog).await {
        Either::Left((answers, _)) => answers,
        Either::Right((error, _)) => Err(Fault::Lost(error)),
    };
    match outcome {
        Err(Fault::Lost(_)) => link.hang_up(),
        Err(Fault::ReadOnly) => {
            link.retire();
            pool.retain(|idle, _| idle.host != link.host);
            if connector.address.seeks_primary() {
                let host = &connector.address.hosts[link.host];
                let message = format!("PostgreSQL at {host} has turned read-only");
                return Err(Fault::Refused(Error::new(ErrorKind::Conflict, message)));
            }
        }
        _ => {}
    }
    outcome
}

impl managed::Manager for Connector {
    type Type = Link;
    type Error = Error;

    async fn create(&self) -> Result<Link> {
        let (host, connection) = self.connect().await?;
        let prepared = Link::prepare(host, connection, tables::quote(&self.address.schema).into());
        prepared.await.map_err(|error| install::failure(&self.address, &error))
    }

    async fn recycle(&self, link: &mut Link, _: &Metrics) -> Result<(), RecycleError<Error>> {
        if link.is_usable() && self.is_current(link.host) {
            Ok(())
        } else {
            Err(RecycleError::message("of no more use"))
        }
    }
}
