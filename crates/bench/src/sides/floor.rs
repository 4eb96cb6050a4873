//! Raw fjall with its default settings: a record, two index entries and an entry in the feed, with
//! no transactions, checks or planning.

use anyhow::{Context, Result};
use fjall::{Database, Keyspace, KeyspaceCreateOptions, PersistMode, Slice};
use lodger::prost::Message;

use super::{PAGE, Setup, Store};
use crate::schema::Package;

pub(super) struct Floor {
    keyspace: Keyspace,
    db: Database,
    last_change: u64,
}

impl Floor {
    pub(super) fn open(setup: &Setup) -> Result<Self> {
        let db =
            Database::builder(setup.folder.join("fjall")).cache_size(setup.cache_bytes).open()?;
        let options = || KeyspaceCreateOptions::default().max_memtable_size(setup.cache_bytes / 2);
        Ok(Self { keyspace: db.keyspace("all", options)?, db, last_change: 0 })
    }

    /// Returns a record and the number of its last change.
    fn load(&self, name: &[u8]) -> Result<Option<(Package, u64)>> {
        let Some(stored) = self.keyspace.get([b"r", name].concat())? else { return Ok(None) };
        let (change, record) = stored.split_first_chunk().context("a record is too short")?;
        Ok(Some((Package::decode(record)?, u64::from_be_bytes(*change))))
    }

    fn scan(
        &self,
        section: &str,
        size: u64,
        row: impl Fn(u64, &[u8], Slice) -> Result<Package>,
    ) -> Result<Vec<Package>> {
        let range = section_key(section, size, "")..[b"s", section.as_bytes(), b"\x01"].concat();
        let rows = self.keyspace.range(range).take(PAGE).map(|entry| {
            let (key, version) = entry.into_inner()?;
            let (size, name) =
                key[section.len() + 2..].split_first_chunk().context("a key is too short")?;
            row(!u64::from_be_bytes(*size), name, version)
        });
        rows.collect()
    }
}

fn section_key(section: &str, size: u64, name: &str) -> Vec<u8> {
    [b"s", section.as_bytes(), b"\0", &(!size).to_be_bytes(), name.as_bytes()].concat()
}

fn entries(record: &Package, change: u64) -> [(Vec<u8>, &str); 3] {
    [
        (section_key(&record.section, record.size, &record.name), &record.version),
        ([&b"m"[..], &record.maintainer.to_be_bytes(), record.name.as_bytes()].concat(), ""),
        ([&b"c"[..], &change.to_be_bytes()].concat(), &record.name),
    ]
}

impl Store for Floor {
    fn save(&mut self, records: Vec<Package>) -> Result<()> {
        let mut batch = self.db.batch().durability(Some(PersistMode::Buffer));
        for record in &records {
            self.last_change += 1;
            let old = self.load(record.name.as_bytes())?;
            let new = entries(record, self.last_change);
            let old = old.as_ref().map(|(old, change)| entries(old, *change));
            for (at, entry) in new.into_iter().enumerate() {
                let old = old.as_ref().map(|old| &old[at]);
                if let Some((key, _)) = old.filter(|(key, _)| *key != entry.0) {
                    batch.remove(&self.keyspace, &key[..]);
                }
                if old != Some(&entry) {
                    batch.insert(&self.keyspace, entry.0, entry.1);
                }
            }
            let mut stored = Vec::with_capacity(8 + record.encoded_len());
            stored.extend(self.last_change.to_be_bytes());
            record.encode(&mut stored)?;
            batch.insert(&self.keyspace, [b"r", record.name.as_bytes()].concat(), stored);
        }
        Ok(batch.commit()?)
    }

    fn tidy(&mut self) -> Result<()> {
        self.keyspace.rotate_memtable_and_wait()?;
        Ok(self.keyspace.major_compact()?)
    }

    fn get(&self, name: &str) -> Result<Option<Package>> {
        Ok(self.load(name.as_bytes())?.map(|(record, _)| record))
    }

    fn page(&self, section: &str, size: u64) -> Result<Vec<Package>> {
        self.scan(section, size, |_, name, _| {
            Ok(self.load(name)?.context("a record is missing")?.0)
        })
    }

    fn covered_page(&self, section: &str, size: u64) -> Result<Vec<Package>> {
        self.scan(section, size, |size, name, version| {
            let name = str::from_utf8(name)?.into();
            let version = str::from_utf8(&version)?.into();
            Ok(Package { name, size, version, ..Package::default() })
        })
    }
}
