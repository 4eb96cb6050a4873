//! Brings the tables of format 1 to format 2. No other file of this engine knows format 1.
//!
//! The rows stay as they are. What changes is that each commit must now name its format in the
//! history. A process of format 1 that is still running doesn't, so the server refuses its next
//! write. That needs a lock on the history alone, which long reads never touch.

use tokio_postgres::Client;

use super::link::describe;
use crate::{Error, ErrorKind, Options, Result};

/// Migrates the tables in the quoted `schema` if their `format` is 1, and returns whether it was.
///
/// It is one transaction, so a crash leaves either format whole. Of several processes that try at
/// once, the first does the work and the others find it done.
pub(super) async fn upgrade(
    client: &Client,
    schema: &str,
    format: &str,
    options: &Options,
) -> Result<bool> {
    if format != "1" {
        return Ok(false);
    }
    if options.is_read_only {
        return Err(Error::needs_migration());
    }
    let script = format!(
        "SET LOCAL lock_timeout = '15s';
         UPDATE {schema}.lodger_format SET version = '2' WHERE version = '1';
         ALTER TABLE {schema}.lodger_history
             ADD COLUMN IF NOT EXISTS format smallint NOT NULL DEFAULT 2;
         ALTER TABLE {schema}.lodger_history ALTER COLUMN format DROP DEFAULT;"
    );
    client.batch_execute(&script).await.map_err(|error| {
        let message = format!(
            "can't migrate the schema {schema} from format 1: {}; open it once on the primary, \
             as the role that owns its tables",
            describe(&error)
        );
        Error::new(ErrorKind::Storage, message)
    })?;
    Ok(true)
}
