//! Finds the tables at an open, or makes them.

use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::address::Address;
use super::connect::Connection;
use super::link::{column, describe, kind_at_login};
use super::{migration, tables};
use crate::engine::check_format;
use crate::{Error, ErrorKind, Options, Result};

/// Checks the format of the tables, and makes them if they are missing and that is allowed.
pub(super) async fn install(
    connection: &Connection,
    address: &Address,
    options: &Options,
) -> Result<()> {
    let client = &connection.client;
    let schema = tables::quote(&address.schema);
    let place = format!("the schema {schema} of {address}");
    let failed = |error| failure(address, &error);
    if connection.is_pooled {
        check_transactions(client).await.map_err(failed)?;
    }
    if !has_tables(client, &schema).await.map_err(failed)? {
        if !options.create {
            let message = format!("there is no database in {place}");
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        create_tables(client, &schema).await.map_err(failed)?;
    }
    let question = format!("SELECT version FROM {schema}.lodger_format");
    let format = async || column(&client.query_typed_one(&question, &[]).await.map_err(failed)?, 0);
    let mut found: String = format().await?;
    if migration::upgrade(client, &schema, &found, options).await? {
        found = format().await?;
    }
    check_format(found.as_bytes(), &place)
}

pub(super) fn failure(address: &Address, error: &tokio_postgres::Error) -> Error {
    let cause = describe(error);
    if cause.contains("statement pooling") {
        return Error::invalid(format!(
            "can't use {address}: {cause}; set the pooler to transaction or session mode"
        ));
    }
    Error::new(kind_at_login(error), format!("can't use {address}: {cause}"))
}

/// A pooler in statement mode answers a transaction by hanging up.
async fn check_transactions(client: &Client) -> Result<(), tokio_postgres::Error> {
    client.batch_execute("BEGIN").await?;
    client.batch_execute("ROLLBACK").await
}

async fn has_tables(client: &Client, schema: &str) -> Result<bool, tokio_postgres::Error> {
    exists(client, "to_regclass", &format!("{schema}.lodger_format")).await
}

async fn create_tables(client: &Client, schema: &str) -> Result<(), tokio_postgres::Error> {
    let has_schema = async || exists(client, "to_regnamespace", schema).await;
    // The owner of a schema may lack the right to make one. Another process may be quicker.
    if !has_schema().await?
        && let Err(error) = client.batch_execute(&format!("CREATE SCHEMA {schema}")).await
        && !has_schema().await?
    {
        return Err(error);
    }
    match client.batch_execute(&tables::create(schema)).await {
        Err(error) if !has_tables(client, schema).await? => Err(error),
        _ => Ok(()),
    }
}

async fn exists(client: &Client, lookup: &str, name: &str) -> Result<bool, tokio_postgres::Error> {
    let question = format!("SELECT {lookup}($1) IS NOT NULL");
    client.query_typed_one(&question, &[(&name, Type::TEXT)]).await?.try_get(0)
}
