//! The tables for packages, and the statements that depend on their form.

use crate::data::searches::PREFIX_LETTERS;
use crate::sides::{Indexes, PAGE};

#[derive(Clone, Copy)]
pub(super) struct Tables {
    pub(super) indexes: Indexes,
    /// Rows lie by name, with an index on the change number. Otherwise that number is the rowid,
    /// with an index on the name. FTS5 needs the second.
    pub(super) is_clustered: bool,
    /// The file has many tenants, whose number leads each index. They share one FTS5 table.
    pub(super) is_shared: bool,
}

/// In each statement, `?1` is the tenant. A file that isn't shared ignores it.
pub(super) struct Statements {
    pub(super) insert: String,
    pub(super) update: String,
    pub(super) delete: String,
    pub(super) bury: String,
    pub(super) unbury: String,
    pub(super) indexed_text: String,
    pub(super) get: String,
    pub(super) page: String,
    pub(super) covered_page: String,
    pub(super) changes: String,
}

impl Tables {
    pub(super) fn has_text(self) -> bool {
        self.indexes != Indexes::Plain
    }

    /// Whether each word in the text index starts with its tenant's number.
    pub(super) fn marks_words(self) -> bool {
        self.is_shared && self.indexes == Indexes::Text
    }

    pub(super) fn definition(self) -> String {
        let (column, tenant) = if self.is_shared { ("tenant INT,", "tenant,") } else { ("", "") };
        let (seq, name, options) = if self.is_clustered {
            ("INT", "PRIMARY KEY", "WITHOUT ROWID")
        } else {
            ("INTEGER PRIMARY KEY", "UNIQUE", "")
        };
        let mut sql = format!(
            "CREATE TABLE packages(seq {seq}, name TEXT, version TEXT, section TEXT, maintainer INT,
                size INT, installed_size INT, description TEXT, lists BLOB, {column}
                {name}({tenant} name)) {options};
            CREATE INDEX by_section ON packages({tenant} section, size DESC, name, version);
            CREATE INDEX by_maintainer ON packages({tenant} maintainer);
            CREATE TABLE deletions(seq INTEGER PRIMARY KEY, name TEXT, {column} UNIQUE({tenant} name));"
        );
        if self.is_clustered || self.is_shared {
            sql += &format!("CREATE INDEX by_change ON packages({tenant} seq);");
        }
        if self.is_shared {
            sql += "CREATE INDEX deletions_by_change ON deletions(tenant, seq);";
        }
        if self.indexes == Indexes::TextAndRank {
            sql += &format!("CREATE INDEX largest ON packages({tenant} size DESC);");
        }
        if self.has_text() {
            let prefix = match self.indexes {
                Indexes::Searched => format!(", prefix = {PREFIX_LETTERS}"),
                _ => String::new(),
            };
            sql += &format!(
                "CREATE VIRTUAL TABLE words USING fts5(description, content = packages,
                    content_rowid = seq, tokenize = 'unicode61 remove_diacritics 2'{prefix});"
            );
        }
        sql
    }

    pub(super) fn statements(self) -> Statements {
        let (value, its) = if self.is_shared { (", ?1", "tenant = ?1 AND") } else { ("", "") };
        let page = format!(
            "FROM packages WHERE {its} section = ?2 AND size <= ?3 ORDER BY size DESC, name LIMIT {PAGE}"
        );
        let its_tenant = if self.is_shared { ", tenant" } else { "" };
        Statements {
            insert: format!(
                "INSERT OR IGNORE INTO packages VALUES (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10{value})"
            ),
            // An index on a column that is set is rewritten even if the value stays, and an edit
            // never changes the maintainer.
            update: format!(
                "UPDATE packages SET seq = ?2, version = ?4, section = ?5, size = ?7, \
                installed_size = ?8, description = ?9, lists = ?10 \
                WHERE {its} name = ?3 AND maintainer = ?6"
            ),
            delete: format!("DELETE FROM packages WHERE {its} name = ?2"),
            bury: format!("INSERT INTO deletions VALUES (?2, ?3{value})"),
            unbury: format!("DELETE FROM deletions WHERE {its} name = ?2"),
            indexed_text: format!("SELECT seq, description FROM packages WHERE {its} name = ?2"),
            get: format!("SELECT * FROM packages WHERE {its} name = ?2"),
            page: format!("SELECT * {page}"),
            covered_page: format!("SELECT name, size, version {page}"),
            changes: format!(
                "SELECT * FROM packages WHERE {its} seq > ?2 UNION ALL \
                SELECT seq, name, '', '', 0, 0, NULL, '', x''{its_tenant} FROM deletions \
                WHERE {its} seq > ?2 ORDER BY seq LIMIT ?3"
            ),
        }
    }
}
