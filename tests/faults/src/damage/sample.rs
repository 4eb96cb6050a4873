//! A cleanly closed database with several tenants, and all that is true of it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use fastrand::Rng;
use lodger::{Database, Durability, Feed, RecordStore, Stored, SyncToken};
use tempfile::TempDir;

use super::Image;
use crate::schema::{self, Item};
use crate::workload::item;

const TENANTS: u32 = 8;
const JOURNAL: &str = "data/0.jnl";

pub(super) const DELETED: &str = "deleted";
pub(super) const MOVED: &str = "moved";

/// Where a database's keys lie.
#[derive(Clone, Copy, Debug)]
pub(super) enum Shape {
    Journal,
    Compacted,
    /// In tables of several ages, and two journals that have only the last commits.
    Layered,
}

pub(super) struct Sample {
    pub(super) image: Image,
    pub(super) tenants: BTreeMap<String, Tenant>,
    /// Every version of a record that has been saved, with its tenant.
    pub(super) history: Vec<(String, Item)>,
}

pub(super) struct Tenant {
    pub(super) contents: Contents,
    /// Of a device that is up to date.
    pub(super) token: SyncToken,
}

#[derive(Debug, PartialEq)]
pub(super) struct Contents {
    pub(super) items: Vec<Stored<Item>>,
    most_ever: Option<i64>,
    quota: Option<u64>,
    /// How many a new device would get.
    changes: usize,
}

struct Author<'a> {
    folder: &'a Path,
    write_buffer: u64,
    rng: &'a mut Rng,
    history: Vec<(String, Item)>,
}

impl Sample {
    pub(super) fn new(shape: Shape, rng: &mut Rng) -> Result<Self> {
        let folder = TempDir::with_prefix("lodger-sample-")?;
        let write_buffer = if matches!(shape, Shape::Layered) { 256 << 10 } else { 32 << 20 };
        let mut author = Author { folder: folder.path(), write_buffer, rng, history: Vec::new() };
        author.write(100)?;
        author.see_off()?;
        let flushed = author.write(40)?;
        let split = author.write(60)?;
        author.write(3)?;

        let db = author.open()?;
        let mut tenants = BTreeMap::new();
        for path in db.tenants() {
            let store = RecordStore::open_existing(&db, &path?)?;
            let token = store.read(|tx| tx.end_of(&Feed::new()))?;
            tenants.insert(
                store.path().to_string(),
                Tenant { contents: Contents::of(&store)?, token },
            );
        }
        if matches!(shape, Shape::Compacted) {
            db.compact()?;
        }
        drop(db);

        let mut image = Image::read(folder.path())?;
        if matches!(shape, Shape::Layered) {
            // This is what rotations leave, without writing 64 MB for each.
            *image.file("data/1.jnl") = image.file(JOURNAL).split_off(split);
            image.file(JOURNAL).drain(..flushed);
        }
        Ok(Self { image, tenants, history: author.history })
    }
}

impl Contents {
    pub(super) fn of(store: &RecordStore) -> lodger::Result<Self> {
        let items = store.iter(Item::query().stored()).collect::<lodger::Result<_>>()?;
        store.read(|tx| {
            let changes = tx.changes(&Feed::new().limit(10_000), None)?.changes.len();
            Ok(Self {
                items,
                most_ever: tx.aggregate(Item::MOST_EVER)?,
                quota: tx.quota(),
                changes,
            })
        })
    }
}

impl Author<'_> {
    fn open(&self) -> Result<Database> {
        let options = Database::options().durability(Durability::Relaxed);
        Ok(options.storage(|kv| kv.write_buffer_bytes(self.write_buffer)).open(self.folder)?)
    }

    /// Makes some commits, and returns the length of the journal after them.
    fn write(&mut self, commits: u32) -> Result<usize> {
        let db = self.open()?;
        for _ in 0..commits {
            // Some tenants fill many blocks, and some share one.
            let tenant = format!("t{}", self.rng.u32(..TENANTS).min(self.rng.u32(..TENANTS)));
            self.commit(&db, &tenant)?;
        }
        drop(db);
        // An open cuts off the zeros that a new journal ends in.
        self.open()?;
        Ok(fs::metadata(self.folder.join(JOURNAL)).context("no journal")?.len() as usize)
    }

    /// Makes a tenant that is deleted, and one that moves away. Only the first is swept.
    fn see_off(&mut self) -> Result<()> {
        let db = self.open()?;
        [DELETED, MOVED].repeat(4).iter().try_for_each(|tenant| self.commit(&db, tenant))?;
        db.delete_tenant([DELETED])?;
        db.maintain()?;
        db.move_tenant([MOVED], &Database::temporary()?)?;
        Ok(RecordStore::open_existing(&db, ["t0"])?.write(|tx| tx.set_quota(Some(1 << 30)))?)
    }

    fn commit(&mut self, db: &Database, tenant: &str) -> Result<()> {
        let store = RecordStore::open(db, [tenant], schema::schema())?;
        Ok(store.write(|tx| {
            for _ in 0..self.rng.usize(1..12) {
                let item = item(0, self.rng);
                if self.rng.u8(..4) == 0 {
                    tx.delete::<Item>((&item.shelf, item.id))?;
                } else {
                    tx.save(&item)?;
                    self.history.push((tenant.to_owned(), item));
                }
            }
            Ok(())
        })?)
    }
}
