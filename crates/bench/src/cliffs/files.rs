//! What assets cost the records beside them, and what expiry costs while nothing is due.

use std::io::{self, Read};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use lodger::{Database, RecordStore};

use self::schema::Attachment;
use super::growth::{at_two_sizes, costs};
use super::{Site, compare};
use crate::footprint;
use crate::report::{bytes, figure};
use crate::schema::FullPackage;
use crate::sides::Store;
use crate::sides::ours::{self, Packages};
use crate::workloads::{BATCH, import};

#[allow(unreachable_pub, reason = "generated code is public")]
mod schema {
    lodger::include_schema!("files");
}

const PHOTO_BYTES: u64 = 2 << 20;

/// Content that doesn't compress.
struct Noise(fastrand::Rng);

impl Read for Noise {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.fill(out);
        Ok(out.len())
    }
}

fn attach(store: &RecordStore, id: u64, size: u64) -> Result<lodger::Asset> {
    let asset = store.put_asset(Noise(fastrand::Rng::with_seed(id)).take(size))?;
    store.save(&Attachment { id, file: Some(asset.clone()), purge_at: None })?;
    Ok(asset)
}

/// The database has its default options.
pub(super) fn large_asset(site: &Site) -> Result<()> {
    let store =
        RecordStore::open(&Database::open(site.folder.path())?, ["files"], schema::schema())?;
    let size = site.size(4 << 30) as u64;
    let report = |what: &str, began: Instant| {
        let rate = bytes((size as f64 / began.elapsed().as_secs_f64()) as u64);
        let memory = footprint::peak_memory().map_or("unknown".into(), bytes);
        println!(
            "  {what} {}: {rate} a second, and the process has peaked at {memory}",
            bytes(size)
        );
    };
    let began = Instant::now();
    let asset = attach(&store, 0, size)?;
    report("put", began);
    let began = Instant::now();
    ensure!(
        io::copy(&mut store.open_asset(&asset)?, &mut io::sink())? == size,
        "the asset is short"
    );
    report("read", began);
    Ok(())
}

pub(super) fn assets(site: &Site) -> Result<()> {
    let db = ours::database(&site.setup())?;
    let mut packages = Packages::<FullPackage>::new(ours::only_store(&db)?);
    let files = RecordStore::open(&db, ["files"], schema::schema())?;
    let count = site.size(300_000);
    import(&mut packages, &site.data, 0..count, 0)?;
    let before = costs(site, &mut packages, count)?;

    let written = || footprint::bytes_written().unwrap_or_default();
    let at_start = written();
    let photos = site.size(2000);
    for id in 0..photos {
        attach(&files, id as u64, PHOTO_BYTES)?;
        packages.save(vec![site.data.record(id % count, 1)])?;
    }
    let size = photos as u64 * PHOTO_BYTES;
    let ended = Instant::now();
    let mut seen = 0;
    while std::mem::replace(&mut seen, written()) != seen {
        std::thread::sleep(Duration::from_secs(2).mul_f64(site.scale.min(1.0)));
    }
    let times = figure((seen - at_start) as f64 / size as f64);
    println!(
        "  each byte was written {times} times, and all was quiet after {:.0?}",
        ended.elapsed()
    );
    println!("  disk: {}", bytes(footprint::disk(site.folder.path())));
    compare(
        ["with no assets", &format!("with {}", bytes(size))],
        &before,
        &costs(site, &mut packages, count)?,
    );
    Ok(())
}

pub(super) fn expiry(site: &Site) -> Result<()> {
    let db = ours::database(&site.setup())?;
    let purge_at = Some((SystemTime::now() + Duration::from_hours(24)).into());
    let record = Attachment { purge_at, ..Attachment::default() };
    at_two_sizes(site.size(1_000_000), |tenants| {
        for batch in Vec::from_iter(tenants).chunks(BATCH) {
            let open = |tenant: &usize| {
                RecordStore::open_lazily(&db, [tenant.to_string()], schema::schema())
            };
            let stores: Vec<_> = batch.iter().map(open).collect::<Result<_, _>>()?;
            db.transact(|tx| stores.iter().try_for_each(|store| tx.store(store)?.save(&record)))?;
        }
        Ok(vec![site.cost("maintain", || (), |()| Ok(db.maintain()?))?])
    })
}
