use std::path::PathBuf;

use clap::Args;
use lodger::{ErrorKind, RecordStore};
use lodger_cluster::Work;
use serde_json::json;

use crate::address::{Db, Store};
use crate::failure::Result;
use crate::output::{Output, progress};
use crate::place::Place;

/// Move a store to another database, with its sync tokens and change tags
///
/// If it is cut off, run it again.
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
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let (tenant, destination) = (&self.store.tenant, Db::at(self.destination));
        let source = self
            .store
            .db
            .open()?
            .single("use cluster move inside it, and backup to take a tenant out")?;
        if self.cancel {
            source.cancel_move(
                tenant,
                &destination.open()?.single("run the move again to finish it")?,
            )?;
            return out.answer(&json!({"cancelled": true}), "The store takes writes where it was.");
        }
        let destination = match RecordStore::open_existing(&source, tenant) {
            Ok(_) => destination.open_or_create()?,
            // An earlier run may have finished just before it was cut off.
            Err(error) if error.kind() == ErrorKind::Moved => {
                destination.open().map_err(|_| error)?
            }
            Err(error) => return Err(error.into()),
        };
        let progress = progress::spinner("Moving".to_owned());
        let moved = match destination {
            Place::Single(destination) => source.move_tenant(tenant, &destination)?,
            Place::Cluster(cluster) => cluster
                .take_in(tenant, &source)
                .and_then(|moved| cluster.work(Work::new()).map(|_| moved))?,
        };
        let incarnation = moved.incarnation;
        drop(progress);
        out.answer(&json!({"incarnation": incarnation}), format!("Moved {tenant}."))
    }
}
