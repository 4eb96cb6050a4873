//! One large tenant, with the quickstart's schema.

use anyhow::Context;
use fastrand::Rng;
use lodger::{Database, RecordStore};
pub(crate) use notes::Note;

use crate::{footprint, report};

#[allow(unreachable_pub, reason = "generated code is public")]
mod notes {
    lodger::include_schema!("notes");
}

pub(crate) const PATH: [&str; 1] = ["tenant"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many records the tenant has
    #[arg(long, default_value_t = 1_000_000)]
    pub(crate) records: u32,

    /// How many threads save one record after another, each with a synced commit
    #[arg(long, default_value_t = 2)]
    pub(crate) writers: u32,
}

pub(crate) fn note(id: u32, rng: &mut Rng) -> Note {
    let mut words = |count| {
        (0..count)
            .map(|_| format!("w{}", rng.u32(..200) * rng.u32(..200)))
            .collect::<Vec<_>>()
            .join(" ")
    };
    Note {
        folder: format!("f{}", id % 10),
        id: format!("n{id}"),
        slug: Some(format!("s{id}")),
        tags: vec![words(1)],
        title: words(3),
        body: words(12),
        stars: rng.u32(..1000),
        edited: rng.i64(0..1 << 40),
    }
}

pub(crate) fn filled(db: &Database, args: &Args) -> lodger::Result<RecordStore> {
    let store = RecordStore::open(db, PATH, notes::schema())?;
    let mut rng = Rng::with_seed(1);
    let began = std::time::Instant::now();
    for first in (0..args.records).step_by(1000) {
        let ids = first..args.records.min(first + 1000);
        store.write(|tx| ids.clone().try_for_each(|id| tx.save(&note(id, &mut rng))))?;
    }
    println!("saving the records in bulk: {:.1?}", began.elapsed());
    Ok(store)
}

pub(crate) fn peak_memory() -> anyhow::Result<String> {
    footprint::peak_memory().map(report::bytes).context("memory is measured only on Linux")
}
