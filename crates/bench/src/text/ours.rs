//! Lodger's side of the comparisons of text search.

use anyhow::Result;
use lodger_kv::{Database, Subspace};
use lodger_search::{Analyzer, Config, Field, Index, Order, Query};

/// A text index alone in a temporary database.
pub(super) struct Ours {
    db: Database,
    config: Config,
}

impl Ours {
    /// Indexes `texts`, with `batch` of them in each transaction and upkeep whenever it is due.
    pub(super) fn load(analyzer: Analyzer, texts: &[String], batch: usize) -> Result<Self> {
        let config = Config::new(analyzer, vec![Field { name: "text".into(), weight: 1.0 }]);
        let ours = Self { db: Database::temporary()?, config };
        let index = ours.index();
        for (first, texts) in (0u32..).step_by(batch).zip(texts.chunks(batch)) {
            let mut tx = ours.db.begin()?;
            let mut is_due = false;
            for (number, text) in (first..).zip(texts) {
                let document = ours.config.analyze([(0, text.as_str())])?;
                is_due |= index.put(&mut tx, &number.to_be_bytes(), false, &document)?;
            }
            tx.commit()?;
            while is_due {
                is_due = ours.db.try_transact(|tx| index.upkeep(tx))?;
            }
        }
        Ok(ours)
    }

    pub(super) fn search(&self, query: &str) -> Result<Vec<u32>> {
        self.page(&Query::parse(query), Order::Key, usize::MAX)
    }

    pub(super) fn page(&self, query: &Query, order: Order, limit: usize) -> Result<Vec<u32>> {
        let index = self.index();
        let page = self.db.try_read(|tx| index.search(tx, query, order, None, limit))?;
        page.hits.iter().map(|hit| Ok(u32::from_be_bytes(hit.key[..].try_into()?))).collect()
    }

    /// Returns the bytes of all keys and values, before the engine compresses them.
    pub(super) fn payload_bytes(&self) -> Result<u64> {
        Ok(self.db.read(|tx| {
            tx.range(..).map(|row| row.map(|(key, value)| (key.len() + value.len()) as u64)).sum()
        })?)
    }

    fn index(&self) -> Index<'_> {
        // About as long as the prefix of an index in a tenant's store.
        Index::new(&self.config, Subspace::new((100_000, 1, 1)), 0)
    }
}
