//! `lodger move`: takes a store to another database.

use std::path::PathBuf;

use clap::Args;
use lodger::{ErrorKind, TenantPath};
use serde_json::json;

use crate::address::Store;
use crate::failure::{Result, invalid};
use crate::output::{Output, progress};
use crate::place::Place;

/// Move a store to another database, with its sync tokens and change tags
///
/// One of the two can be a cluster. If it is cut off, run it again.
#[derive(Args)]
#[command(after_help = "Example:\n  lodger move db user/42 other-db")]
pub(crate) struct Move {
    #[command(flatten)]
    store: Store,

    /// The database to move it to, which is created if need be
    #[arg(value_name = "DEST_DB")]
    destination: PathBuf,

    /// Give up a move that was cut off, so that the store takes writes in DB again
    #[arg(long)]
    cancel: bool,
}

impl Move {
    pub(crate) fn deletion(&self) -> Option<String> {
        (!self.cancel).then(|| format!("Move {} out of this database?", self.store.tenant))
    }

    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let tenant = &self.store.tenant;
        let destination = self.store.db.and(self.destination);
        let source = self.store.db.open()?;
        if self.cancel {
            cancel(&source, tenant, &destination.open()?)?;
            return out.answer(&json!({"cancelled": true}), "The store takes writes where it was.");
        }
        let destination = match source.existing_store(tenant) {
            Ok(_) => destination.open_or_create()?,
            // An earlier run may have finished just before it was cut off.
            Err(error) if error.kind() == ErrorKind::Moved => {
                destination.open().map_err(|_| error)?
            }
            Err(error) => return Err(error.into()),
        };
        let progress = progress::spinner("Moving".to_owned());
        let moved = match (&source, &destination) {
            (Place::Single(source), Place::Single(db)) => source.move_tenant(tenant, db),
            (Place::Single(source), Place::Cluster(cluster)) => cluster.take_in(tenant, source),
            (Place::Cluster(cluster), Place::Single(db)) => cluster.take_out(tenant, db),
            (Place::Cluster(_), Place::Cluster(_)) => Err(invalid(
                "both are clusters; move the store to a folder first, and on from there",
            )),
        }?;
        let incarnation = moved.incarnation;
        drop(progress);
        out.after_success(source.sweep_deleted())?;
        out.answer(&json!({"incarnation": incarnation}), format!("Moved {tenant}."))
    }
}

fn cancel(source: &Place, tenant: &TenantPath, destination: &Place) -> lodger::Result<()> {
    match (source, destination) {
        (Place::Single(source), Place::Single(db)) => source.cancel_move(tenant, db),
        (Place::Cluster(cluster), Place::Single(db)) => cluster.cancel_take_out(tenant, db),
        (_, Place::Cluster(_)) => {
            Err(invalid("this is a cluster; run the move again to finish it"))
        }
    }
}
