//! One connection, on which statements are sent together and then answered in order.

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{MaybeDone, try_join_all};
use tokio::task::AbortHandle;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::{FromSql, ToSql};
use tokio_postgres::{Client, Row, Statement};

use super::tables::Sql;
use crate::{Error, ErrorKind, Result};

/// These only help: a database that lacks one of them works too.
const SETTINGS: [&str; 6] = [
    // Every statement has one good plan, which a table that is still small would hide.
    "SET plan_cache_mode = force_generic_plan",
    "SET enable_seqscan = off",
    "SET enable_bitmapscan = off",
    "SET jit = off",
    "SET lock_timeout = '20s'",
    "SELECT set_config('synchronous_commit', 'on', false) \
     WHERE current_setting('synchronous_commit') = 'off'",
];

pub(super) struct Link {
    client: Client,
    task: AbortHandle,
    schema: Arc<str>,
    statements: HashMap<Sql, Statement>,
    /// Changes when the server is restarted or replaced, and when the tables are restored.
    pub(super) epoch: i64,
}

/// A statement and its parameters.
pub(super) struct Call(pub(super) Sql, pub(super) Vec<Box<dyn ToSql + Send + Sync>>);

macro_rules! call {
    ($sql:expr $(, $parameter:expr)* $(,)?) => {
        $crate::engine::postgres::link::Call($sql, vec![$(Box::new($parameter)),*])
    };
}

pub(super) use call;

/// Why statements failed.
pub(super) enum Fault {
    /// The transaction has been rolled back, because another got in its way.
    Overtaken,
    /// The transaction has been rolled back.
    Refused(Error),
    /// Nobody knows how far the server got, and the connection is of no more use.
    Lost(Error),
}

impl Link {
    pub(super) async fn prepare(
        client: Client,
        task: AbortHandle,
        schema: Arc<str>,
    ) -> Result<Self, tokio_postgres::Error> {
        futures_util::future::join_all(SETTINGS.map(|setting| client.batch_execute(setting))).await;
        let prepare = async |sql: Sql| Ok((sql, client.prepare(&sql.text(&schema)).await?));
        let statements = try_join_all(Sql::PREPARED.map(prepare)).await?.into_iter().collect();
        let epoch = "SELECT (date_part('epoch', pg_postmaster_start_time()) * 1e6)::bigint \
                     + $1::text::regclass::oid::bigint";
        let epoch =
            client.query_one(epoch, &[&format!("{schema}.lodger_rows")]).await?.try_get(0)?;
        Ok(Self { client, task, schema, statements, epoch })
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

    pub(super) fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    pub(super) fn hang_up(self) {
        self.task.abort();
    }

    async fn run(&self, Call(sql, parameters): &Call) -> Result<Vec<Row>, tokio_postgres::Error> {
        let Some(statement) = self.statements.get(sql) else {
            return self.client.batch_execute(&sql.text(&self.schema)).await.map(|()| Vec::new());
        };
        let parameters = parameters.iter().map(|parameter| &**parameter as &(dyn ToSql + Sync));
        self.client.query(statement, &Vec::from_iter(parameters)).await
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
            Some(&SqlState::LOCK_NOT_AVAILABLE | &SqlState::QUERY_CANCELED) => {
                ErrorKind::Unavailable
            }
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
            Fault::Refused(error) | Fault::Lost(error) => error,
        }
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
