//! An index of titles and bodies, in a database of its own.

use lodger_kv::{Database, Subspace, Transaction};
use lodger_search::{Analyzer, Cache, Config, Document, Field, Index, Order, Query, Result};

pub(crate) const TITLE: usize = 0;
pub(crate) const BODY: usize = 1;

pub(crate) fn config(analyzer: Analyzer) -> Config {
    let fields = [("title", 2.0), ("body", 1.0)];
    Config::new(analyzer, fields.map(|(name, weight)| Field { name: name.into(), weight }).into())
}

pub(crate) fn subspace() -> Subspace {
    Subspace::new("shelf")
}

pub(crate) struct Shelf {
    pub(crate) db: Database,
    pub(crate) config: Config,
}

impl Shelf {
    pub(crate) fn new(analyzer: Analyzer) -> Self {
        fastrand::seed(1);
        let db = lodger_servers::chosen_url().map_or_else(Database::temporary, Database::open);
        Self { db: db.unwrap(), config: config(analyzer) }
    }

    /// Makes a shelf whose searches read everything from the database.
    pub(crate) fn uncached() -> Self {
        Self::with_cache(&Cache::new(0))
    }

    pub(crate) fn with_cache(cache: &Cache) -> Self {
        let Self { db, config } = Self::new(Analyzer::default());
        Self { db, config: config.with_cache(cache) }
    }

    pub(crate) fn index(&self) -> Index<'_> {
        Index::new(&self.config, subspace(), 0)
    }

    pub(crate) fn body(&self, text: &str) -> Document {
        self.config.analyze([(BODY, text)]).unwrap()
    }

    pub(crate) fn put(&self, tx: &mut Transaction, key: &str, text: &str) -> bool {
        self.index().put(tx, key.as_bytes(), false, &self.body(text)).unwrap()
    }

    pub(crate) fn save(&self, key: &str, text: &str) {
        self.db.transact(|tx| Ok(self.put(tx, key, text))).unwrap();
    }

    /// Saves documents with the keys `00000` and up in one commit, and folds them.
    pub(crate) fn fill(&self, numbers: std::ops::Range<u32>, text: impl Fn(u32) -> String) {
        let mut tx = self.db.begin().unwrap();
        for number in numbers {
            self.put(&mut tx, &format!("{number:05}"), &text(number));
        }
        tx.commit().unwrap();
        self.settle();
    }

    pub(crate) fn settle(&self) {
        while self.db.try_transact(|tx| self.index().upkeep(tx)).unwrap() {}
    }

    pub(crate) fn find_in(&self, tx: &Transaction, query: &Query) -> Result<Vec<String>> {
        let page = self.index().search(tx, query, Order::Relevance, None, usize::MAX)?;
        Ok(page.hits.iter().map(|hit| String::from_utf8_lossy(&hit.key).into_owned()).collect())
    }

    /// Returns the keys of all hits, best first.
    pub(crate) fn find(&self, query: &str) -> Vec<String> {
        self.try_find(&Query::parse(query)).unwrap()
    }

    pub(crate) fn try_find(&self, query: &Query) -> Result<Vec<String>> {
        self.db.try_read(|tx| self.find_in(tx, query))
    }

    pub(crate) fn rows(&self) -> Vec<(Vec<u8>, Vec<u8>)> {
        let rows = |tx: &Transaction| {
            tx.range(..).map(|row| row.map(|(key, value)| (key.to_vec(), value.to_vec()))).collect()
        };
        self.db.read(rows).unwrap()
    }
}

pub(crate) const NONE: [&str; 0] = [];
