//! The pool of connections, and the thread that drives them.
//!
//! Callers block on their own threads, and enter no runtime, so they may be inside one of their own.
//!
//! A thread that holds a connection may need a second, for a transaction inside another. If all did
//! at once, none would get it. So a few are kept back for that, and for work that others wait for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use deadpool::managed::{self, Metrics, Object, PoolError, QueueMode, RecycleError};
use parking_lot::Mutex;
use tokio::runtime::{Handle, Runtime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::AbortHandle;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::Address;
use super::link::{Call, Fault, Link, call, column, describe};
use super::tables::{self, Sql};
use super::{migration, tls};
use crate::engine::check_format;
use crate::stats::Meter;
use crate::{Error, ErrorKind, Result};

const SPARE_CONNECTIONS: usize = 4;
const TRIM_PERIOD: Duration = Duration::from_secs(60);
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Server {
    pool: managed::Pool<Connector>,
    ordinary: Arc<Semaphore>,
    last_trim: Mutex<Option<Instant>>,
    pub(super) meter: Arc<Meter>,
    /// Declared after the pool, whose connections it waits for.
    driver: Driver,
}

struct Driver {
    handle: Handle,
    runtime: Option<Runtime>,
    /// Ends when all connections have.
    connections: mpsc::Receiver<()>,
}

pub(super) struct Connector {
    address: Address,
    schema: Arc<str>,
    tls: MakeRustlsConnect,
    alive: mpsc::Sender<()>,
}

/// A connection that is in use.
pub(super) struct Loan {
    pub(super) link: Object<Connector>,
    _place: Option<OwnedSemaphorePermit>,
    _thread: Arc<()>,
}

impl Server {
    pub(super) fn open(address: Address, create: bool, meter: Arc<Meter>) -> Result<Self> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let workers =
            std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(4));
        let runtime = runtime.worker_threads(workers).thread_name("lodger-postgres").enable_all();
        let runtime = runtime.build().map_err(Error::no_thread)?;
        let (alive, connections) = mpsc::channel(1);
        let driver =
            Driver { handle: runtime.handle().clone(), runtime: Some(runtime), connections };

        let (size, schema) = (address.pool_size, tables::quote(&address.schema).into());
        let connector = Connector { tls: tls::connector(&address)?, address, schema, alive };
        let installed = driver.block(connector.address.timeout, connector.install(create));
        installed.unwrap_or_else(|| Err(connector.silent()))?;
        let pool = managed::Pool::builder(connector).max_size(size + SPARE_CONNECTIONS);
        let pool = pool
            .queue_mode(QueueMode::Lifo)
            .build()
            .map_err(|it| Error::invalid(it.to_string()))?;
        let ordinary = Arc::new(Semaphore::new(size));
        Ok(Self { pool, ordinary, last_trim: Mutex::default(), meter, driver })
    }

    /// Takes one round trip.
    pub(super) fn exchange(&self, loan: &Loan, calls: &[Call]) -> Result<Vec<Vec<Row>>, Fault> {
        self.meter.count_round_trip();
        let connector = self.pool.manager();
        let answers = self.driver.block(connector.address.timeout, loan.link.exchange(calls));
        answers.unwrap_or_else(|| Err(Fault::Lost(connector.silent())))
    }

    /// Makes calls that are safe to repeat, on one connection after another until one holds.
    pub(super) fn reach(&self, is_urgent: bool, calls: &[Call]) -> Result<(Loan, Vec<Vec<Row>>)> {
        let deadline = Instant::now() + self.pool.manager().address.timeout;
        let mut pause = Duration::ZERO;
        loop {
            let error = match self.borrow(is_urgent, deadline) {
                Err(error) if error.kind() != ErrorKind::Unavailable => return Err(error),
                Err(error) => error,
                Ok(loan) => match self.exchange(&loan, calls) {
                    Ok(answers) => return Ok((loan, answers)),
                    Err(Fault::Lost(error)) => {
                        loan.discard();
                        error
                    }
                    Err(fault) => {
                        loan.link.post(Sql::Rollback);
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

    pub(super) fn run_at_leisure(&self, sql: Sql) -> Result<Vec<Row>> {
        let (loan, _) = self.reach(false, &[])?;
        let answers = self.driver.block(Duration::MAX, loan.link.exchange(&[call!(sql)]));
        Ok(answers.transpose()?.into_iter().flatten().flatten().collect())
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
            let Ok(link) = pool.get().await else { return };
            if let Err(fault) = link.exchange(&[call!(Sql::Trim)]).await {
                tracing::debug!(error = %Error::from(fault), "can't trim the history");
            }
        });
    }

    fn borrow(&self, is_urgent: bool, deadline: Instant) -> Result<Loan> {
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
                self.driver.block(left(), ordinary.acquire_owned()).ok_or_else(exhausted)?.ok()
            }
        };
        match self.driver.block(left(), self.pool.get()) {
            Some(Ok(link)) => Ok(Loan { link, _place, _thread }),
            Some(Err(PoolError::Backend(error))) => Err(error),
            _ if self.pool.status().size >= self.pool.status().max_size => Err(exhausted()),
            _ => Err(self.pool.manager().silent()),
        }
    }
}

impl Loan {
    pub(super) fn discard(self) {
        Object::take(self.link).hang_up();
    }
}

impl Driver {
    /// Returns `None` after `timeout`.
    fn block<T>(&self, timeout: Duration, work: impl Future<Output = T>) -> Option<T> {
        block_on(&self.handle, timeout, work)
    }
}

fn block_on<T>(handle: &Handle, timeout: Duration, work: impl Future<Output = T>) -> Option<T> {
    let _context = handle.enter();
    // Inside a caller's task, tokio would ask us to yield to a scheduler that we are blocking.
    pollster::block_on(tokio::task::unconstrained(tokio::time::timeout(timeout, work))).ok()
}

impl Drop for Driver {
    fn drop(&mut self) {
        // The server logs each connection that ends without a goodbye.
        block_on(&self.handle, Duration::from_secs(1), self.connections.recv());
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Connector {
    async fn connect(&self) -> Result<(Client, AbortHandle)> {
        let connected = self.address.config.connect(self.tls.clone()).await;
        let (client, connection) = connected.map_err(|error| self.failed(&error))?;
        let alive = self.alive.clone();
        let task = tokio::spawn(async move { drop((connection.await, alive)) });
        Ok((client, task.abort_handle()))
    }

    /// Checks the format of the tables, and with `create` makes them if they are missing.
    async fn install(&self, create: bool) -> Result<()> {
        let ((client, _), schema) = (self.connect().await?, &self.schema);
        let place = format!("the schema {schema} of {}", self.address);
        let format = async || {
            client.query_one(&format!("SELECT version FROM {schema}.lodger_format"), &[]).await
        };
        let found = match format().await {
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => {
                if !create {
                    return Err(Error::new(
                        ErrorKind::NotFound,
                        format!("there is no database in {place}"),
                    ));
                }
                // Either step fails if another process has been quicker, and the first needs a right
                // that the owner of a schema may lack.
                let made =
                    client.batch_execute(&format!("CREATE SCHEMA IF NOT EXISTS {schema}")).await;
                let filled = client.batch_execute(&tables::create(schema)).await;
                format()
                    .await
                    .or_else(|error| filled.or_else(|error| made.and(Err(error))).and(Err(error)))
            }
            found => found,
        };
        let mut found = found.map_err(|error| self.failed(&error))?;
        if migration::upgrade(&client, schema, column(&found, 0)?).await? {
            found = format().await.map_err(|error| self.failed(&error))?;
        }
        check_format(column(&found, 0).map(str::as_bytes)?, &place)
    }

    fn failed(&self, error: &tokio_postgres::Error) -> Error {
        let cause = describe(error);
        let kind = match error.code().map(|code| &code.code()[..2]) {
            // Classes of connection trouble, lack of resources, and shutdown or start-up.
            Some("08" | "53" | "57") => ErrorKind::Unavailable,
            Some("3D") => ErrorKind::NotFound,
            None if !cause.contains("TLS") && !cause.contains("configuration") => {
                ErrorKind::Unavailable
            }
            _ => ErrorKind::Storage,
        };
        Error::new(kind, format!("can't use {}: {cause}", self.address))
    }

    fn silent(&self) -> Error {
        let message = format!("{} has not answered in {:?}", self.address, self.address.timeout);
        Error::new(ErrorKind::Unavailable, message)
    }
}

impl managed::Manager for Connector {
    type Type = Link;
    type Error = Error;

    async fn create(&self) -> Result<Link> {
        let (client, task) = self.connect().await?;
        Link::prepare(client, task, Arc::clone(&self.schema))
            .await
            .map_err(|error| self.failed(&error))
    }

    async fn recycle(&self, link: &mut Link, _: &Metrics) -> Result<(), RecycleError<Error>> {
        if link.is_closed() { Err(RecycleError::message("closed")) } else { Ok(()) }
    }
}
