//! The tables of a SQLite file, which is only read.

use std::io::{self, Read};
use std::path::Path;
use std::rc::Rc;

use lodger::unstable::import::loosely;
use lodger::{Error, ErrorKind, Result};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use tempfile::TempDir;

use super::{Cell, Content, Each, Place, ROWID, Row};
use crate::{bad_option, unreadable};

#[derive(Clone)]
pub(crate) struct Database(Rc<File>);

struct File {
    connection: Connection,
    _copy: Option<TempDir>,
}

/// A table or a view, other than SQLite's own.
#[derive(Clone)]
pub(crate) struct Listed {
    pub(crate) name: String,
    /// `table`, `view` or `virtual`.
    pub(crate) kind: String,
    has_rowid: bool,
}

pub(crate) struct Table {
    database: Database,
    listed: Listed,
    pub(crate) columns: Vec<String>,
    numbers_rows: bool,
}

impl Database {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Self::connect(path, None)
    }

    /// SQLite can't read a stream.
    pub(crate) fn copy_of(mut bytes: impl Read) -> Result<Self> {
        let folder = tempfile::tempdir().map_err(unreadable)?;
        let path = folder.path().join("input");
        let mut copy = std::fs::File::create(&path).map_err(unreadable)?;
        io::copy(&mut bytes, &mut copy).map_err(unreadable)?;
        Self::connect(&path, Some(folder))
    }

    fn connect(path: &Path, copy: Option<TempDir>) -> Result<Self> {
        // SQLite would take a name that starts with `file:` for a URL.
        let path = std::path::absolute(path).map_err(unreadable)?;
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
            .map_err(unreadable)?;
        Ok(Self(Rc::new(File { connection, _copy: copy })))
    }

    pub(crate) fn query<T>(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.0.connection.prepare(sql).map_err(unreadable)?;
        statement.query_map(parameters, read).and_then(Iterator::collect).map_err(unreadable)
    }

    pub(crate) fn list(&self) -> Result<Vec<Listed>> {
        let sql = "select name, type, not wr and type <> 'view' from pragma_table_list
            where schema = 'main' and type <> 'shadow' and name not glob 'sqlite_*' order by name";
        self.query(sql, [], |row| {
            Ok(Listed { name: row.get(0)?, kind: row.get(1)?, has_rowid: row.get(2)? })
        })
    }

    pub(crate) fn named(&self, name: &str) -> Result<Listed> {
        let all = self.list()?;
        let found = all.iter().find(|listed| listed.name.eq_ignore_ascii_case(name));
        found.cloned().ok_or_else(|| {
            let known = all.iter().map(|listed| &listed.name);
            Error::new(
                ErrorKind::NotFound,
                lodger_schema::unknown("the file", "table", name, known),
            )
        })
    }

    /// Returns the table with the name of a message, or else the only one.
    pub(crate) fn for_message(&self, message: &str) -> Result<Listed> {
        let all = self.list()?;
        let alike = Vec::from_iter(all.iter().filter(|it| loosely(&it.name) == loosely(message)));
        let tables = Vec::from_iter(all.iter().filter(|it| it.kind == "table"));
        if let ([only], _) | ([], [only]) = (&alike[..], &tables[..]) {
            return Ok((*only).clone());
        }
        let names = Vec::from_iter(all.iter().map(|listed| &listed.name));
        Err(bad_option(format!("choose one of the file's tables with --table: {names:?}")))
    }

    pub(crate) fn table(&self, listed: Listed) -> Result<Table> {
        let sql = format!("select * from {}", identifier(&listed.name));
        let statement = self.0.connection.prepare(&sql).map_err(unreadable)?;
        let columns = statement.column_names().map(str::to_owned).collect();
        Ok(Table { database: self.clone(), listed, columns, numbers_rows: false })
    }
}

impl Table {
    pub(super) fn number_rows(&mut self) {
        self.numbers_rows = !self.columns.iter().any(|name| loosely(name) == ROWID);
        if self.numbers_rows {
            self.columns.insert(0, ROWID.to_owned());
        }
    }

    /// One statement reads all rows, so they are of one moment even while the file is in use.
    pub(crate) fn for_each(self, each: Each<'_>) -> Result<()> {
        let number = if self.listed.has_rowid { "_rowid_" } else { "null" };
        let sql = format!("select {number}, * from {}", identifier(&self.listed.name));
        let mut statement = self.database.0.connection.prepare(&sql).map_err(unreadable)?;
        let width = statement.column_count();
        let mut rows = statement.query([]).map_err(unreadable)?;
        let mut count = 0;
        while let Some(row) = rows.next().map_err(unreadable)? {
            count += 1;
            let number = row.get(0).unwrap_or(count);
            let mut cells =
                Vec::from_iter(self.numbers_rows.then(|| cell(ValueRef::Integer(number))));
            for column in 1..width {
                cells.push(cell(row.get_ref(column).map_err(unreadable)?));
            }
            let content = Ok(Content::Cells(cells));
            each(Row { place: Place::Row(number), text: Vec::new(), content })?;
        }
        Ok(())
    }
}

fn cell(value: ValueRef<'_>) -> Cell {
    match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(number) => Cell::Number(number.to_string()),
        ValueRef::Real(number) if number.is_infinite() => Cell::Text(number.to_string()),
        // The fewest digits that name a large float make another integer.
        ValueRef::Real(number) if number.fract() == 0.0 && number.abs() < 1e20 => {
            Cell::Number(format!("{number:.1}"))
        }
        ValueRef::Real(number) => Cell::Number(format!("{number:?}")),
        ValueRef::Text(bytes) if let Ok(text) = str::from_utf8(bytes) => {
            Cell::Text(text.to_owned())
        }
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Cell::Blob(bytes.to_vec()),
    }
}

fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
