//! One connection, on which statements are sent together and then answered in order.

use std::collections::HashMap;
use std::error::Error as _;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::FutureExt;
use futures_util::future::{MaybeDone, join_all, try_join_all};
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::{FromSql, ToSql, Type};
use tokio_postgres::{Row, Statement};

use super::connect::{Connection, HostId};
use super::tables::Sql;
use crate::{Error, ErrorKind, Result};

/// These only help: a database that lacks one of them works too.
const SETTINGS: [&str; 5] = [
    // Every statement has one good plan, which a table that is still small would hide.
    "SET plan_cache_mode = force_generic_plan",
    "SET enable_seqscan = off",
    "SET enable_bitmapscan = off",
    "SET jit = off",
    "SET lock_timeout = '20s'",
];

pub(super) struct Link {
    pub(super) host: HostId,
    pub(super) connection: Connection,
    schema: Arc<str>,
    /// Empty behind a pooler, where a session keeps nothing.
    statements: HashMap<Sql, Statement>,
    is_retired: AtomicBool,
}

/// A statement and its parameters.
pub(super) struct Call(pub(super) Sql, pub(super) Vec<Box<dyn Parameter>>);

macro_rules! call {
    ($sql:expr $(, $parameter:expr)* $(,)?) => {
        $crate::engine::postgres::link::Call($sql, vec![$(Box::new($parameter)),*])
    };
}

pub(super) use call;

/// A statement that hasn't been prepared has to be told its types.
pub(super) trait Parameter: ToSql + Send + Sync {
    fn sql_type(&self) -> Type;
}

macro_rules! parameters {
    ($($rust:ty => $sql:ident,)*) => {
        $(impl Parameter for $rust {
            fn sql_type(&self) -> Type {
                Type::$sql
            }
        })*
    };
}

parameters! {
    i64 => INT8,
    Option<i64> => INT8,
    Vec<i64> => INT8_ARRAY,
    Vec<Option<i64>> => INT8_ARRAY,
    Vec<u8> => BYTEA,
    Option<Vec<u8>> => BYTEA,
    Vec<Vec<u8>> => BYTEA_ARRAY,
    Vec<Option<Vec<u8>>> => BYTEA_ARRAY,
}

/// Why statements failed.
pub(super) enum Fault {
    /// The transaction has been rolled back, because another got in its way.
    Overtaken,
    /// The transaction has been rolled back, because the server takes no writes.
    ReadOnly,
    /// The transaction has been rolled back.
    Refused(Error),
    /// Nobody knows how far the server got, and the connection is of no more use.
    Lost(Error),
}

impl Link {
    pub(super) async fn prepare(
        host: HostId,
        connection: Connection,
        schema: Arc<str>,
    ) -> Result<Self, tokio_postgres::Error> {
        let mut statements = HashMap::new();
        if !connection.is_pooled {
            let client = &connection.client;
            join_all(SETTINGS.map(|setting| client.batch_execute(setting))).await;
            let prepare = async |sql: Sql| Ok((sql, client.prepare(&sql.text(&schema)).await?));
            statements.extend(try_join_all(Sql::PREPARED.map(prepare)).await?);
        }
        Ok(Self { host, connection, schema, statements, is_retired: AtomicBool::new(false) })
    }

    /// Takes one round trip. After a fault, the later statements have been sent all the same.
    pub(super) async fn exchange(&self, calls: &[Call]) -> Result<Vec<Vec<Row>>, Fault> {
        let mut answers = Vec::with_capacity(calls.len());
        for call in calls {
            // A statement is queued when its future is first polled.
            let mut answer = Box::pin(futures_util::future::maybe_done(self.run(call)));
            answer.as_mut().now_or_never();
            answers.push(answer);
        }
        let mut rows = Vec::with_capacity(calls.len());
        for mut answer in answers {
            answer.as_mut().await;
            rows.extend(MaybeDone::take_output(answer.as_mut()).transpose()?);
        }
        Ok(rows)
    }

    /// Sends a statement, and leaves its answer to be dropped.
    pub(super) fn post(&self, sql: Sql) {
        self.run(&call!(sql)).now_or_never();
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.is_retired.load(Relaxed) && !self.connection.client.is_closed()
    }

    /// Keeps it from being lent again.
    pub(super) fn retire(&self) {
        self.is_retired.store(true, Relaxed);
    }

    pub(super) fn hang_up(&self) {
        self.retire();
        self.connection.task.abort();
    }

    async fn run(&self, Call(sql, parameters): &Call) -> Result<Vec<Row>, tokio_postgres::Error> {
        let client = &self.connection.client;
        let values = parameters.iter().map(|parameter| &**parameter as &(dyn ToSql + Sync));
        if let Some(statement) = self.statements.get(sql) {
            return client.query(statement, &Vec::from_iter(values)).await;
        }
        let text = sql.text(&self.schema);
        if sql.is_command() {
            return client.batch_execute(&text).await.map(|()| Vec::new());
        }
        let types = parameters.iter().map(|parameter| parameter.sql_type());
        client.query_typed(&text, &Vec::from_iter(values.zip(types))).await
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        let severity = error.as_db_error().and_then(|error| error.parsed_severity());
        let kind = match error.code().filter(|_| severity == Some(Severity::Error)) {
            None => {
                let message = format!("lost the connection to PostgreSQL: {}", describe(&error));
                return Self::Lost(Error::new(ErrorKind::Unavailable, message));
            }
            Some(&SqlState::T_R_SERIALIZATION_FAILURE | &SqlState::T_R_DEADLOCK_DETECTED) => {
                return Self::Overtaken;
            }
            Some(&SqlState::READ_ONLY_SQL_TRANSACTION) => return Self::ReadOnly,
            Some(&SqlState::LOCK_NOT_AVAILABLE | &SqlState::QUERY_CANCELED) => {
                ErrorKind::Unavailable
            }
            Some(&SqlState::INSUFFICIENT_PRIVILEGE) => ErrorKind::AccessDenied,
            Some(&SqlState::DATA_CORRUPTED | &SqlState::INDEX_CORRUPTED) => ErrorKind::Corrupt,
            Some(_) => ErrorKind::Storage,
        };
        Self::Refused(Error::new(kind, format!("PostgreSQL refused: {}", describe(&error))))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Overtaken => {
                Self::new(ErrorKind::Conflict, "PostgreSQL rolled the transaction back for another")
            }
            Fault::ReadOnly => Self::new(ErrorKind::Unavailable, "PostgreSQL is read-only"),
            Fault::Refused(error) | Fault::Lost(error) => error,
        }
    }
}

/// Sorts the errors of a connection that isn't in use yet.
pub(super) fn kind_at_login(error: &tokio_postgres::Error) -> ErrorKind {
    let Some(code) = error.code() else {
        let is_broken = error.is_closed() || error.source().is_some_and(|it| it.is::<io::Error>());
        // Otherwise the two sides have found no way to authenticate.
        return if is_broken { ErrorKind::Unavailable } else { ErrorKind::AccessDenied };
    };
    match code.code().get(..2) {
        _ if *code == SqlState::INSUFFICIENT_PRIVILEGE => ErrorKind::AccessDenied,
        Some("28") => ErrorKind::AccessDenied,
        // Classes of connection trouble, lack of resources, and shutdown or start-up.
        Some("08" | "53" | "57") => ErrorKind::Unavailable,
        Some("3D") => ErrorKind::NotFound,
        _ => ErrorKind::Storage,
    }
}

/// Leaves out the server's details, which can quote stored data.
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => error.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

pub(super) fn column<'r, T: FromSql<'r>>(row: &'r Row, place: usize) -> Result<T> {
    row.try_get(place).map_err(|error| {
        Error::caused_by(ErrorKind::Corrupt, "a table in PostgreSQL has been altered", error)
    })
}
