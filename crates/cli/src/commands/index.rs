//! `lodger index`: lists, builds and disables indexes.

use clap::Subcommand;
use lodger::{Build, RecordStore};
use serde::Serialize;

use crate::address::Store;
use crate::building::Throttle;
use crate::failure::Result;
use crate::output::Output;

/// Show, build and disable a store's indexes
#[derive(Subcommand)]
pub(crate) enum Index {
    /// List the indexes, each as readable, write-only or disabled
    #[command(after_help = "Example:\n  lodger index status db user/42")]
    Status {
        #[command(flatten)]
        store: Store,
    },

    /// Build indexes until they are readable; a build that was cut off goes on where it was
    #[command(
        after_help = "Examples:\n  lodger index build db user/42\n  lodger index build db user/42 words --afresh"
    )]
    Build {
        #[command(flatten)]
        store: Store,

        /// The index, which may be disabled [default: all that are write-only]
        index: Option<String>,

        /// Discard what the index holds, and start again
        #[arg(long, requires = "index")]
        afresh: bool,

        #[command(flatten)]
        throttle: Throttle,
    },

    /// Stop keeping an index and discard what it holds, until it is built again
    #[command(after_help = "Example:\n  lodger index disable db user/42 words")]
    Disable {
        #[command(flatten)]
        store: Store,

        /// The index
        index: String,
    },
}

#[derive(Serialize)]
struct Row {
    name: String,
    kind: String,
    state: String,
    records: u64,
    built: u64,
    refused: u64,
    error: Option<String>,
}

impl Index {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let (Self::Status { store } | Self::Build { store, .. } | Self::Disable { store, .. }) =
            &self;
        let db = store.db.open()?;
        let store = store.open_in(&db)?;
        match self {
            Self::Status { .. } => {}
            Self::Build { index: Some(index), afresh: true, throttle, .. } => {
                throttle.run(&store, Build::afresh(index))?
            }
            Self::Build { index, throttle, .. } => {
                throttle.run(&store, index.map_or_else(Build::pending, Build::index))?
            }
            Self::Disable { index, .. } => {
                store.write(|tx| tx.disable_index(&index))?;
                out.after_success(db.sweep_deleted())?;
            }
        }
        list(&store, out)
    }
}

fn list(store: &RecordStore, out: &mut Output) -> Result<()> {
    let (indexes, mut list) = (store.read(|tx| tx.indexes())?, out.list("indexes"));
    for lodger::IndexStatus { name, kind, state, records, built, refused, error, .. } in indexes {
        list.push(&Row { name, kind, state: state.to_string(), records, built, refused, error })?;
    }
    list.end(&[]).map(drop)
}
