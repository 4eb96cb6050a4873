//! SQLite's side of the comparisons of text search.

use anyhow::Result;
use rusqlite::Connection;

/// An FTS5 table that keeps no copy of the text, so that its size is that of the index alone.
pub(super) struct Fts5(Connection);

impl Fts5 {
    /// Indexes `texts`, with `batch` of them in each transaction.
    pub(super) fn load(tokenizer: &str, texts: &[String], batch: usize) -> Result<Self> {
        let mut db = Connection::open_in_memory()?;
        db.execute_batch(&format!(
            "CREATE VIRTUAL TABLE words USING fts5(text, content = '', tokenize = '{tokenizer}')"
        ))?;
        for (first, texts) in (0i64..).step_by(batch).zip(texts.chunks(batch)) {
            let tx = db.transaction()?;
            for row in (first..).zip(texts) {
                tx.prepare_cached("INSERT INTO words(rowid, text) VALUES (?, ?)")?.execute(row)?;
            }
            tx.commit()?;
        }
        Ok(Self(db))
    }

    pub(super) fn search(&self, query: &str) -> Result<Vec<u32>> {
        let mut select = self.0.prepare_cached("SELECT rowid FROM words(?) ORDER BY rowid")?;
        Ok(select.query_map([query], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// Returns the bytes in the rows of FTS5's tables, without SQLite's headers and free space.
    pub(super) fn payload_bytes(&self) -> Result<u64> {
        let sum = "SELECT sum(payload) FROM dbstat WHERE name LIKE 'words%'";
        Ok(self.0.query_row(sum, [], |row| row.get::<_, i64>(0))?.try_into()?)
    }
}
