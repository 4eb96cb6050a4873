//! The record types of a SQLite file: its declarations, checked against its rows.

use lodger::Result;
use lodger_schema::MAX_COLUMNS;

use super::proto::{Index, IndexColumn, Key, RecordType};
use super::shape::{Column, Object, Shape};
use crate::bad_row;
use crate::input::sqlite::{Database, Listed};
use crate::input::{Cell, Content};

struct Declared {
    type_name: String,
    is_required: bool,
    /// Its place in the primary key, counted from 1.
    key_place: i64,
}

/// Also returns a note on each thing that is left out.
pub(super) fn infer(
    database: &Database,
    only: Option<&str>,
) -> Result<(Vec<RecordType>, Vec<String>)> {
    let all = database.list()?;
    let mut text_indexes = Vec::new();
    let mut tables = Vec::new();
    let mut notes = Vec::new();
    for listed in all {
        match (&*listed.kind, full_text(database, &listed)?) {
            ("table", _) | (_, Some(None)) => tables.push(listed),
            (_, Some(Some(content))) if !content.is_empty() => text_indexes.push((content, listed)),
            _ => notes.push(format!(
                "Left out, unless --table names it: the {} {:?}.",
                listed.kind, listed.name
            )),
        }
    }
    if let Some(name) = only {
        tables = vec![database.named(name)?];
        notes.clear();
    }
    if tables.is_empty() {
        return Err(bad_row("the file has no tables"));
    }

    let mut types = Vec::new();
    for table in tables {
        let mut record_type = of_table(database, &table)?;
        let own =
            (table.kind == "virtual" && full_text(database, &table)?.is_some()).then_some(&table);
        let others =
            text_indexes.iter().filter(|(content, _)| content.eq_ignore_ascii_case(&table.name));
        for index in others.map(|(_, index)| index).chain(own) {
            add_text_index(&mut record_type, &index.name, &database.table(index.clone())?.columns);
        }
        types.push(record_type);
    }
    Ok((types, notes))
}

/// For a table of FTS, returns the one that holds its text, if that is another.
fn full_text(database: &Database, listed: &Listed) -> Result<Option<Option<String>>> {
    let sql = "select lower(sql) from sqlite_schema where name = ? and sql like 'create virtual%using fts_%'";
    let Some(declaration) =
        database.query(sql, [&listed.name], |row| row.get::<_, String>(0))?.pop()
    else {
        return Ok(None);
    };
    let mut options =
        declaration.split([',', '(', ')']).filter_map(|option| option.split_once('='));
    let content = options.find(|(name, _)| name.trim() == "content");
    Ok(Some(
        content.map(|(_, table)| table.trim().trim_matches(['\'', '"', '`', '[', ']']).to_owned()),
    ))
}

fn of_table(database: &Database, listed: &Listed) -> Result<RecordType> {
    let table = database.table(listed.clone())?;
    let mut object = Object::with_columns(&table.columns)?;
    let mut is_flag = vec![true; table.columns.len()];
    table.for_each(&mut |row| {
        if let Content::Cells(cells) = row.content? {
            object.add_cells(&cells);
            for (is_flag, cell) in is_flag.iter_mut().zip(&cells) {
                *is_flag &= matches!(cell, Cell::Null)
                    || matches!(cell, Cell::Number(it) if it == "0" || it == "1");
            }
        }
        Ok(())
    })?;

    let sql = "select upper(type), \"notnull\", pk from pragma_table_xinfo(?) where hidden <> 1 order by cid";
    let declared = database.query(sql, [&listed.name], |row| {
        Ok(Declared { type_name: row.get(0)?, is_required: row.get(1)?, key_place: row.get(2)? })
    })?;
    for ((column, declared), is_flag) in object.columns.iter_mut().zip(&declared).zip(is_flag) {
        apply(column, declared, is_flag);
    }
    let sql = "select \"from\", \"table\" from pragma_foreign_key_list(?)";
    for (from, to) in database.query(sql, [&listed.name], |row| {
        Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?))
    })? {
        let column = place_of(&object, &from).map(|place| &mut object.columns[place]);
        column.into_iter().for_each(|it| it.comments.push(format!("Refers to the table {to:?}.")));
    }

    let mut key =
        Vec::from_iter((0..declared.len()).filter(|&place| declared[place].key_place > 0));
    key.sort_by_key(|&place| declared[place].key_place);
    // SQLite lets any number of rows have a null in their key.
    let has_nulls = key.iter().any(|&place| object.columns[place].filled < object.rows);
    let mut record_type = RecordType {
        name: listed.name.clone(),
        comments: vec![format!("From the {} rows of {:?}.", object.rows, listed.name)],
        object,
        key: if (1..=MAX_COLUMNS).contains(&key.len()) && !has_nulls {
            Key::Declared(key)
        } else {
            Key::Rowid
        },
        indexes: Vec::new(),
    };
    record_type
        .comments
        .extend(has_nulls.then(|| "Its primary key has nulls, so it isn't used.".to_owned()));
    add_indexes(database, &mut record_type)?;
    Ok(record_type)
}

/// SQLite stores any value in any column, so a declared type counts only where the values agree.
fn apply(column: &mut Column, declared: &Declared, is_flag: bool) {
    let says = |words: &[&str]| words.iter().any(|word| declared.type_name.contains(word));
    let is_time = says(&["DATE", "TIME"]);
    column.is_nullable = Some(!declared.is_required);
    column.shape = match std::mem::take(&mut column.shape) {
        _ if is_flag && says(&["BOOL"]) => Shape::Bool,
        Shape::Unknown if says(&["INT"]) => Shape::INTEGER,
        Shape::Unknown if says(&["BLOB"]) => Shape::Bytes,
        Shape::Unknown if says(&["REAL", "FLOA", "DOUB", "NUM", "DEC"]) => Shape::DOUBLE,
        Shape::Unknown if is_time => Shape::LocalTime,
        Shape::Unknown if says(&["CHAR", "CLOB", "TEXT"]) => Shape::Text,
        seen => seen,
    };
    if is_time && matches!(column.shape, Shape::Number(_)) {
        column.comments.push(
            "Times as numbers. As a google.protobuf.Timestamp, they need --epoch.".to_owned(),
        );
    }
}

fn add_indexes(database: &Database, record_type: &mut RecordType) -> Result<()> {
    let sql = "select name, \"unique\", partial, origin = 'u' from pragma_index_list(?) where origin <> 'pk' order by name";
    let indexes: Vec<(String, bool, bool, bool)> =
        database.query(sql, [&record_type.name], |row| row.try_into())?;
    for (name, is_unique, is_partial, is_unnamed) in indexes {
        let sql = "select name, \"desc\", upper(coll) = 'NOCASE' from pragma_index_xinfo(?) where key order by seqno";
        let columns: Vec<(Option<String>, bool, bool)> =
            database.query(sql, [&name], |row| row.try_into())?;
        let object = &record_type.object;
        let key =
            Option::<Vec<_>>::from_iter(columns.iter().map(|(name, is_descending, is_nocase)| {
                let place = place_of(object, name.as_ref()?)?;
                let ignores_case = *is_nocase && matches!(object.columns[place].shape, Shape::Text);
                Some(IndexColumn { place, ignores_case, is_descending: *is_descending })
            }));
        let Some(key) = key.filter(|key| !is_partial && key.len() <= MAX_COLUMNS) else {
            record_type.comments.push(format!(
                "The index {name:?} is left out, since it has a condition, an expression or too many columns."
            ));
            continue;
        };
        if is_unique && key.iter().any(|column| column.ignores_case) {
            record_type
                .comments
                .push("Unlike NOCASE, fold() also takes É and é for the same.".to_owned());
        }
        let fields = Vec::from_iter(key.iter().map(|column| &*object.columns[column.place].name));
        let name = if is_unnamed {
            format!("{}_{}_unique", record_type.name, fields.join("_"))
        } else {
            name
        };
        record_type.indexes.push(Index {
            name,
            kind: if is_unique { "UNIQUE" } else { "VALUE" },
            key,
        });
    }
    Ok(())
}

fn add_text_index(record_type: &mut RecordType, name: &str, columns: &[String]) {
    let object = &record_type.object;
    let places = columns.iter().filter_map(|name| place_of(object, name));
    let texts =
        places.filter(|&place| matches!(object.columns[place].shape, Shape::Text | Shape::Unknown));
    let column = |place| IndexColumn { place, ignores_case: false, is_descending: false };
    let key = Vec::from_iter(texts.take(MAX_COLUMNS).map(column));
    if !key.is_empty() {
        record_type.comments.push(format!(
            "The index {name:?} has all text columns of that FTS table, and doesn't stem."
        ));
        record_type.indexes.push(Index { name: name.to_owned(), kind: "TEXT", key });
    }
}

fn place_of(object: &Object, name: &str) -> Option<usize> {
    object.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name))
}
