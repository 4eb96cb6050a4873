//! Lodger, through its public typed API.

use std::marker::PhantomData;

use anyhow::{Context, Result};
use lodger::{Database, Feed, Query, Record, RecordStore, TextIndex, Value};

use super::{Board, Indexes, PAGE, Setup, Store, Tenants};
use crate::data::searches::Search;
use crate::schema::{self, FullPackage, Package, Player, TextPackage};

pub(crate) const DEFAULT_CACHE_BYTES: u64 = 64 << 20;

pub(crate) fn database(setup: &Setup) -> Result<Database> {
    let mut options =
        Database::options().durability(setup.durability).cache_bytes(setup.cache_bytes);
    if setup.cache_bytes < DEFAULT_CACHE_BYTES {
        // Or the write buffer would hold what the cache can't.
        options = options.storage(|kv| kv.write_buffer_bytes(setup.cache_bytes / 2));
    }
    Ok(options.open(setup.folder.join("lodger"))?)
}

pub(crate) fn tenant(db: &Database, tenant: usize) -> Result<RecordStore> {
    Ok(RecordStore::open(db, ["user", &tenant.to_string()], schema::schema())?)
}

pub(crate) fn only_store(db: &Database) -> Result<RecordStore> {
    tenant(db, 0)
}

/// One of the record types that have a package's fields, and differ in their indexes.
pub(crate) trait Shape: Record<Key = String> + 'static {
    const WORDS: Option<TextIndex<Self, ()>>;

    fn from_package(package: Package) -> Self;

    fn into_package(self) -> Package;

    fn page(section: &str, size: u64, is_covered: bool) -> Query<Self>;
}

macro_rules! shape {
    ($shape:ident, $by_section:ident, $words:expr) => {
        impl Shape for $shape {
            const WORDS: Option<TextIndex<Self, ()>> = $words;

            fn from_package(package: Package) -> Self {
                shape!(package => Self)
            }

            fn into_package(self) -> Package {
                shape!(self => Package)
            }

            fn page(section: &str, size: u64, is_covered: bool) -> Query<Self> {
                let query = Self::$by_section.eq(section).range(..=size).limit(PAGE);
                if is_covered { query.select([Self::SIZE]).select([Self::VERSION]) } else { query }
            }
        }
    };
    ($from:ident => $to:ident) => {
        $to {
            name: $from.name,
            version: $from.version,
            section: $from.section,
            maintainer: $from.maintainer,
            size: $from.size,
            installed_size: $from.installed_size,
            description: $from.description,
            depends: $from.depends,
            tags: $from.tags,
        }
    };
}

shape!(Package, BY_SECTION, None);
shape!(TextPackage, TEXT_BY_SECTION, Some(TextPackage::TEXT_WORDS));
shape!(FullPackage, FULL_BY_SECTION, Some(FullPackage::FULL_WORDS));

pub(crate) struct Packages<S> {
    store: RecordStore,
    shape: PhantomData<S>,
}

impl<S: Shape> Packages<S> {
    pub(crate) fn alone(setup: &Setup) -> Result<Self> {
        Ok(Self::new(only_store(&database(setup)?)?))
    }

    pub(crate) fn new(store: RecordStore) -> Self {
        Self { store, shape: PhantomData }
    }

    fn query(&self, query: Query<S>) -> Result<Vec<Package>> {
        Ok(self.store.query(query)?.into_iter().map(S::into_package).collect())
    }
}

impl<S: Shape> Store for Packages<S> {
    fn save(&mut self, records: Vec<Package>) -> Result<()> {
        let records: Vec<S> = records.into_iter().map(S::from_package).collect();
        Ok(self.store.write(|tx| tx.save_all(&records))?)
    }

    fn tidy(&mut self) -> Result<()> {
        Ok(self.store.database().compact()?)
    }

    fn delete(&mut self, name: &str) -> Result<()> {
        Ok(self.store.write(|tx| tx.delete::<S>(name).map(drop))?)
    }

    fn get(&self, name: &str) -> Result<Option<Package>> {
        Ok(self.store.load::<S>(name)?.map(S::into_package))
    }

    fn page(&self, section: &str, size: u64) -> Result<Vec<Package>> {
        self.query(S::page(section, size, false))
    }

    fn covered_page(&self, section: &str, size: u64) -> Result<Vec<Package>> {
        self.query(S::page(section, size, true))
    }

    fn search(&self, search: &Search) -> Result<Vec<Package>> {
        let words = S::WORDS.context("these records have no text index")?;
        let hits =
            self.store.read(|tx| tx.search(words.matching(search.syntax.as_str()).limit(PAGE)))?;
        Ok(hits.into_iter().map(|hit| hit.record.into_package()).collect())
    }

    fn token(&self) -> Result<String> {
        Ok(self.store.read(|tx| tx.end_of(&Feed::new()))?.to_string())
    }

    fn changes(&self, token: &str, limit: usize) -> Result<Vec<Package>> {
        let feed = Feed::new().limit(limit);
        let batch = self.store.read(|tx| tx.changes(&feed, Some(&token.into())))?;
        let changes =
            batch.changes.iter().map(|change| match (&change.record, change.key.values()) {
                (Some(record), _) => Ok(record.decode::<S>()?.into_package()),
                (None, [Value::String(name)]) => {
                    Ok(Package { name: name.clone(), ..Package::default() })
                }
                (None, _) => anyhow::bail!("{} is no package's key", change.key),
            });
        changes.collect()
    }
}

pub(super) fn packages(store: RecordStore, indexes: Indexes) -> Box<dyn Store> {
    match indexes {
        Indexes::Plain => Box::new(Packages::<Package>::new(store)),
        Indexes::Text | Indexes::Searched => Box::new(Packages::<TextPackage>::new(store)),
        Indexes::TextAndRank => Box::new(Packages::<FullPackage>::new(store)),
    }
}

pub(super) struct Users {
    pub(super) db: Database,
    pub(super) indexes: Indexes,
}

impl Tenants for Users {
    fn open(&self, number: usize) -> Result<Box<dyn Store>> {
        Ok(packages(tenant(&self.db, number)?, self.indexes))
    }

    fn tidy(&self) -> Result<()> {
        Ok(self.db.compact()?)
    }
}

impl Board for RecordStore {
    fn save(&mut self, players: &[Player]) -> Result<()> {
        Ok(self.write(|tx| players.iter().try_for_each(|player| tx.save(player)))?)
    }

    fn rank(&self, score: u32) -> Result<u64> {
        Ok(self.read(|tx| tx.rank(Player::BOARD, score))?)
    }

    fn at_position(&self, position: u64) -> Result<Option<Player>> {
        Ok(self.read(|tx| tx.at_position(Player::BOARD, position))?)
    }
}
