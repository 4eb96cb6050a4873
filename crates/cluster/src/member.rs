//! The mark by which a database is known to belong to one cluster, under one name.

use lodger::{Database, Error, ErrorKind, Result, unstable};

use crate::directory::cluster_key;
use crate::invalid;

/// Marks a database as a part of a cluster, so that no other can be taken for it.
pub(crate) fn enlist(db: &Database, mark: &[u8]) -> Result<()> {
    if check_member(db, mark).is_err() {
        check_unused(db)?;
        unstable::keys_of(db).transact(|tx| tx.set(cluster_key("member"), mark))?;
    }
    db.flush()
}

pub(crate) fn check_member(db: &Database, mark: &[u8]) -> Result<()> {
    match unstable::keys_of(db).read(|tx| tx.get(cluster_key("member")))? {
        Some(found) if *found == *mark => Ok(()),
        _ => Err(invalid("the database there is not the one that was added to the cluster")),
    }
}

pub(crate) fn check_unused(db: &Database) -> Result<()> {
    let marks =
        unstable::keys_of(db).read(|tx| tx.get_many(&["member", "settings"].map(cluster_key)))?;
    let fault = match db.tenants().next().transpose()? {
        _ if marks.iter().any(Option::is_some) => "is part of a cluster already",
        Some(_) => "has stores of its own; choose a new one, and move them into the cluster",
        None => return Ok(()),
    };
    Err(Error::new(ErrorKind::AlreadyExists, format!("the database {fault}")))
}
