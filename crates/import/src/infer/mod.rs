//! Writing a `.proto` for a file that has none.
//!
//! Every row is read. Each column gets the narrowest [`shape`] that holds all its values unchanged, and
//! [`proto`] writes those down. A SQLite file also declares its keys and indexes.

mod names;
mod proto;
mod shape;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use lodger::Result;
use lodger::unstable::import::{Json, loosely};

use self::proto::{Key, RecordType};
use self::shape::{Object, Shape};
use crate::convert::cells::name_by_place;
use crate::input::header::{self, ANY_SEPARATOR, TAB};
use crate::input::{Cell, Content, Input, ROWID, csv, json};
use crate::source::{Opened, Source};
use crate::{bad_row, formula};

/// The names that keys go by, the likeliest first.
const KEY_NAMES: [&str; 7] = [ROWID, "id", "uuid", "guid", "key", "slug", "name"];

/// So many values of a column are compared, to see whether it can be the key.
const VALUES_COMPARED: usize = 2_000_000;

/// Returns a commented `.proto` with which `source` can be imported.
///
/// A SQLite file gets a message for each table, or for the one that is [chosen](Source::table).
pub fn infer_schema(source: Source) -> Result<String> {
    let stem = source.stem();
    let table = source.table.clone();
    let (text, separators) = match source.into_opened()? {
        #[cfg(feature = "sqlite")]
        Opened::Sqlite(database) => {
            let (types, notes) = sqlite::infer(&database, table.as_deref())?;
            return Ok(proto::write(stem.as_deref(), &types, &notes));
        }
        Opened::Json(text) => (text, None),
        Opened::Csv(text) => (text, Some(ANY_SEPARATOR)),
        Opened::Tsv(text) => (text, Some(TAB)),
    };
    let input = match separators {
        Some(separators) => {
            let table = csv::Table::open(text, |start| Ok(header::by_shape(start, separators)))?;
            Input::Csv(Box::new(table.ok_or_else(no_columns)?))
        }
        None => Input::Json(json::Objects::new(text)),
    };
    let name = table.or(stem.clone()).unwrap_or("Record".to_owned());
    Ok(proto::write(stem.as_deref(), &[of_text(name, input)?], &[]))
}

fn of_text(name: String, input: Input) -> Result<RecordType> {
    let named = |(place, name): (usize, &String)| {
        if name.is_empty() { name_by_place(place) } else { name.clone() }
    };
    let headers = input.columns().to_vec();
    let names = Vec::from_iter(headers.iter().enumerate().map(named));
    let titles = if let Input::Csv(table) = &input { table.titles } else { 0 };
    let mut object = Object::with_columns(&names)?;
    let mut keys = Candidates::default();
    let mut bad_rows = 0;
    let mut first_fault = None;
    input.for_each(&mut |row| {
        let seen = row.content.and_then(|content| match content {
            Content::Cells(cells) => {
                for (name, cell) in names.iter().zip(&cells) {
                    let Cell::Written(text) = cell else { continue };
                    keys.add(name, formula::unguard(text));
                }
                object.add_cells(&cells);
                Ok(())
            }
            Content::Json => {
                let text = String::from_utf8_lossy(&row.text);
                let members = Json::parse(&text)?.members()?;
                for (name, value) in &members {
                    match value.clone().unwrapped() {
                        Json::String(text) => keys.add(name, &text),
                        Json::Number(digits) => keys.add(name, digits),
                        _ => {}
                    }
                }
                object.add_members(members, 0)
            }
        });
        if let Err(error) = seen {
            bad_rows += 1;
            first_fault.get_or_insert_with(|| row.place.blame(&error));
        }
        Ok(())
    })?;

    let is_spare = |name: &String, shape: &Shape| {
        matches!(shape, Shape::Unknown) && !headers.is_empty() && !headers.contains(name)
    };
    object.columns.retain(|column| !is_spare(&column.name, &column.shape));
    if let Some(fault) = first_fault.clone().filter(|_| bad_rows >= object.rows) {
        return Err(fault);
    }
    if object.columns.is_empty() {
        return Err(no_columns());
    }
    let mut comments = vec![format!("From {} rows.", object.rows)];
    comments.extend(
        (titles > 0).then(|| format!("{titles} more lie above the header, and are left out.")),
    );
    comments.extend(
        first_fault.map(|fault| format!("{bad_rows} more can't be read. The first is on {fault}")),
    );
    let key = keys.best(&object);
    if let Some(Shape::Number(number)) = key.map(|place| &mut object.columns[place].shape) {
        number.is_int64 = true;
    }
    let key = key.map_or(Key::Rowid, Key::Found);
    Ok(RecordType { name, comments, object, key, indexes: Vec::new() })
}

fn no_columns() -> lodger::Error {
    bad_row("the input has no columns or fields to make a schema from")
}

/// The columns that could be the key: the first, and those with the name of one.
#[derive(Default)]
struct Candidates {
    /// The hashes of each one's values, until one comes twice.
    columns: HashMap<String, Option<HashSet<u64>>>,
    hasher: RandomState,
}

impl Candidates {
    fn add(&mut self, name: &str, value: &str) {
        if !self.columns.contains_key(name) {
            let is_candidate = self.columns.is_empty() || KEY_NAMES.contains(&&*loosely(name));
            if !is_candidate {
                return;
            }
            self.columns.insert(name.to_owned(), Some(HashSet::new()));
        }
        let hash = self.hasher.hash_one(value);
        let is_repeat = |seen: &mut HashSet<u64>| {
            if seen.len() < VALUES_COMPARED { !seen.insert(hash) } else { seen.contains(&hash) }
        };
        self.columns.get_mut(name).and_then(|seen| seen.take_if(is_repeat));
    }

    /// Returns its place among the columns.
    fn best(&self, object: &Object) -> Option<usize> {
        let can_be_key = |(_, column): &(usize, &shape::Column)| {
            let is_unique =
                object.rows == 0 || matches!(self.columns.get(&column.name), Some(Some(_)));
            is_unique && column.filled == object.rows && column.shape.can_be_key()
        };
        let rank = |name: &str| KEY_NAMES.iter().position(|key| *key == loosely(name));
        // The first column is likelier than a name, but less so than an id.
        let likelihood = |name: &str| rank(name).map_or(2 * KEY_NAMES.len() - 3, |rank| 2 * rank);
        let candidates = object.columns.iter().enumerate().filter(can_be_key);
        candidates.min_by_key(|(_, column)| likelihood(&column.name)).map(|(place, _)| place)
    }
}
