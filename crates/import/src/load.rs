//! Saving rows a batch at a time, and setting bad ones aside.
//!
//! A batch is one transaction, however many tenants it has. One that fails is halved. That finds a
//! record which the store refuses and saves all before it, and it also gets through records whose index
//! entries are too much for one transaction.
//!
//! Rows that refer to each other can't be parted like that. Their batch grows until it has the targets
//! too, and a row that the store refuses is left out inside its transaction.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use lodger::unstable::import::{has_references, save_counting, shared_database, violations};
use lodger::{AnyRecord, Error, ErrorKind, RecordStore, Result, TenantPath, Writer};

use crate::convert::cells::{base64, string};
use crate::convert::{Converted, Converter};
use crate::input::{Cell, Content, Input, Row};
use crate::{Imported, reword};

const BATCH_ROWS: usize = 1000;
const BATCH_BYTES: usize = 4 << 20;
/// How large a batch can grow while it waits for the targets of its references.
const WAITING_BYTES: usize = 32 << 20;
const STORES_KEPT: usize = 10_000;

type Open<'a> = &'a mut dyn FnMut(Option<&str>, &AnyRecord) -> Result<RecordStore>;

pub(crate) struct Loader<'a> {
    converter: Converter<'a>,
    open: Open<'a>,
    stores: HashMap<Option<String>, RecordStore>,
    rejects: Option<Rejects<'a>>,
    rows: Vec<Row>,
    bytes: usize,
    /// How many times the usual size the batch has to reach.
    growth: usize,
    /// The places in the batch of the rows that are refused.
    refused: BTreeMap<usize, Error>,
    pub(crate) done: Imported,
}

pub(crate) struct Rejects<'a> {
    out: Box<dyn Write + 'a>,
    report: Box<dyn FnMut(&Error) + 'a>,
    /// It is written before the first row.
    header: Option<Vec<u8>>,
    /// The name of each, and whether its field holds bytes.
    columns: Vec<(String, bool)>,
}

#[derive(Clone)]
struct Entry {
    /// In the batch.
    place: usize,
    record: AnyRecord,
    store: RecordStore,
}

impl<'a> Loader<'a> {
    pub(crate) fn new<'r: 'a>(
        converter: Converter<'a>,
        open: Open<'a>,
        rejects: Option<Rejects<'r>>,
    ) -> Self {
        let (stores, rows, refused, done) = Default::default();
        Self { converter, open, stores, rejects, rows, bytes: 0, growth: 1, refused, done }
    }

    /// Returns whether the batch is full.
    pub(crate) fn add(&mut self, row: Row) -> bool {
        self.bytes += row.bytes();
        self.rows.push(row);
        self.rows.len() >= BATCH_ROWS * self.growth
            || self.bytes >= WAITING_BYTES.min(BATCH_BYTES * self.growth)
    }

    pub(crate) fn load_batch(&mut self, is_last: bool) -> Result<()> {
        let rows = std::mem::take(&mut self.rows);
        let mut entries = Vec::with_capacity(rows.len());
        let mut converted = self.converter.convert_all(&rows).into_iter().enumerate();
        let stop = converted.try_for_each(|(place, converted)| {
            match converted.and_then(|converted| self.entry(place, converted)) {
                Ok(entry) => entries.push(entry),
                Err(error) => self.refuse(&rows, place, &error)?,
            }
            Ok(())
        });
        let may_wait = !is_last && stop.is_ok() && self.bytes < WAITING_BYTES;
        let saved = match entries.first() {
            Some(first) if has_references(&first.store) => {
                self.save_linked(&rows, &entries, may_wait)
            }
            _ => self.save(&rows, &entries).map(|()| true),
        };
        if matches!(saved, Ok(false)) {
            self.refused.clear();
            self.rows = rows;
            self.growth *= 2;
            return Ok(());
        }
        (self.bytes, self.growth) = (0, 1);
        let outcome = saved.and(stop);

        if let Some(rejects) = &mut self.rejects {
            self.done.rejected += self.refused.len() as u64;
            rejects.write(&rows, std::mem::take(&mut self.refused)).map_err(|error| {
                Error::new(ErrorKind::Storage, format!("can't write the rejected rows: {error}"))
            })?;
        }
        outcome
    }

    fn entry(&mut self, place: usize, Converted { record, tenant }: Converted) -> Result<Entry> {
        if let Some(store) = self.stores.get(&tenant) {
            return Ok(Entry { place, record, store: store.clone() });
        }
        if self.stores.len() == STORES_KEPT {
            self.stores.clear();
        }
        let store = (self.open)(tenant.as_deref(), &record)?;
        self.stores.insert(tenant, store.clone());
        Ok(Entry { place, record, store })
    }

    /// Fails unless the import goes on past the row.
    fn refuse(&mut self, rows: &[Row], place: usize, error: &Error) -> Result<()> {
        let error = rows[place].place.blame(error);
        if self.rejects.is_none() || !is_the_rows_fault(&error) {
            return Err(error);
        }
        self.refused.insert(place, error);
        Ok(())
    }

    fn save(&mut self, rows: &[Row], entries: &[Entry]) -> Result<()> {
        let Some(first) = entries.first() else { return Ok(()) };
        if shared_database(&first.store).is_none() && !is_one_store(entries) {
            let mut runs = entries.chunk_by(|a, b| a.store.path() == b.store.path());
            return runs.try_for_each(|run| self.save(rows, run));
        }
        match commit(entries, |tx, entries| {
            save_counting(tx, &Vec::from_iter(entries.iter().map(|it| &it.record)))
        })
        .map(|counts| counts.iter().sum::<u64>())
        {
            Ok(replaced) => {
                self.done.saved += entries.len() as u64;
                self.done.replaced += replaced;
                Ok(())
            }
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                Err(in_doubt(&error, &rows[first.place], entries.len()))
            }
            Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
            Err(error) if entries.len() == 1 => self.refuse(rows, first.place, &error),
            Err(_) => {
                let (front, back) = entries.split_at(entries.len() / 2);
                self.save(rows, front)?;
                self.save(rows, back)
            }
        }
    }

    /// Returns `false` if it has saved nothing, and waits for more rows.
    fn save_linked(&mut self, rows: &[Row], entries: &[Entry], may_wait: bool) -> Result<bool> {
        if entries.first().is_some_and(|first| shared_database(&first.store).is_none())
            && !is_one_store(entries)
        {
            let mut runs = entries.chunk_by(|a, b| a.store.path() == b.store.path());
            return runs.try_fold(true, |_, run| self.save_linked(rows, run, false));
        }
        let mut left = entries.to_vec();
        while let Some(first) = left.first() {
            let save = |tx: &mut Writer<'_>, entries: &[&Entry]| {
                save_each(tx, rows, entries, self.rejects.is_some())
            };
            let error = match commit(&left, save) {
                Ok(outcomes) => return self.count(rows, outcomes.concat()).map(|()| true),
                Err(error) => error,
            };
            let Some(violations) = violations(&error) else {
                return match error.kind() {
                    ErrorKind::OutcomeUnknown => {
                        Err(in_doubt(&error, &rows[first.place], left.len()))
                    }
                    ErrorKind::TooLarge | ErrorKind::Expired => {
                        self.save(rows, &left).map(|()| true)
                    }
                    _ => Err(error),
                };
            };
            if may_wait {
                return Ok(false);
            }
            let culprits = HashMap::<_, _>::from_iter(
                violations.culprits.iter().map(|it| (it.key.to_string(), &it.error)),
            );
            let count = left.len();
            for entry in std::mem::take(&mut left) {
                match culprits
                    .get(&entry.record.key()?.to_string())
                    .filter(|_| *entry.store.path() == violations.tenant)
                {
                    Some(error) => self.refuse(rows, entry.place, error)?,
                    None => left.push(entry),
                }
            }
            if left.len() == count {
                return Err(error);
            }
        }
        Ok(true)
    }

    fn count(&mut self, rows: &[Row], outcomes: Vec<Saved>) -> Result<()> {
        for (place, outcome) in outcomes {
            match outcome {
                Ok(replaced) => {
                    self.done.saved += 1;
                    self.done.replaced += replaced;
                }
                Err(error) => self.refuse(rows, place, &error)?,
            }
        }
        Ok(())
    }
}

/// A row's place in its batch, and whether it has replaced a record, or why it was refused.
type Saved = (usize, Result<u64>);

/// Goes on past a refused row if it `skips` those. Otherwise it fails, and names the row.
fn save_each(
    tx: &mut Writer<'_>,
    rows: &[Row],
    entries: &[&Entry],
    skips: bool,
) -> Result<Vec<Saved>> {
    let save = |entry: &&Entry| match save_counting(tx, &[&entry.record]) {
        Err(error)
            if !skips || !is_the_rows_fault(&error) || error.kind() == ErrorKind::TooLarge =>
        {
            Err(rows[entry.place].place.blame(&error))
        }
        outcome => Ok((entry.place, outcome)),
    };
    entries.iter().map(save).collect()
}

fn is_the_rows_fault(error: &Error) -> bool {
    use ErrorKind::*;
    matches!(
        error.kind(),
        InvalidRecord
            | InvalidArgument
            | TooLarge
            | UniqueViolation
            | QuotaExceeded
            | ReferenceViolation
    )
}

fn in_doubt(error: &Error, first: &Row, count: usize) -> Error {
    reword(error, |cause| {
        format!("{}: the commit of {count} from here is in doubt: {cause}", first.place)
    })
}

fn is_one_store(entries: &[Entry]) -> bool {
    entries.array_windows().all(|[a, b]| a.store.path() == b.store.path())
}

/// Has `save` write the entries of each store in one transaction, and returns what it does for each.
fn commit<T>(
    entries: &[Entry],
    save: impl Fn(&mut Writer<'_>, &[&Entry]) -> Result<T>,
) -> Result<Vec<T>> {
    let mut by_store: BTreeMap<&TenantPath, Vec<&Entry>> = BTreeMap::new();
    for entry in entries {
        by_store.entry(entry.store.path()).or_default().push(entry);
    }
    match &Vec::from_iter(by_store.into_values())[..] {
        [] => Ok(Vec::new()),
        [only] => Ok(vec![only[0].store.write(|tx| save(tx, only))?]),
        several @ [first, ..] => first[0].store.database().transact(|tx| {
            several.iter().map(|entries| save(&mut tx.store(&entries[0].store)?, entries)).collect()
        }),
    }
}

impl<'a> Rejects<'a> {
    pub(crate) fn new(out: Box<dyn Write + 'a>, report: Box<dyn FnMut(&Error) + 'a>) -> Self {
        Self { out, report, header: None, columns: Vec::new() }
    }

    pub(crate) fn describe(&mut self, input: &Input, converter: &Converter<'_>) {
        self.columns = input.columns().iter().cloned().zip(converter.bytes_columns()).collect();
        if let Input::Csv(table) = input {
            self.header = Some(table.header_text());
        }
    }

    fn write(&mut self, rows: &[Row], refused: BTreeMap<usize, Error>) -> io::Result<()> {
        for (place, error) in refused {
            (self.report)(&error);
            let text = match &rows[place] {
                Row { text, content: Ok(Content::Cells(cells)), .. } if text.is_empty() => {
                    &self.to_json(cells).into_bytes()
                }
                Row { text, .. } => text,
            };
            for line in self.header.take().iter().chain([text]) {
                self.out.write_all(line)?;
                self.out.write_all(b"\n")?;
            }
        }
        self.out.flush()
    }

    fn to_json(&self, cells: &[Cell]) -> String {
        let members = self.columns.iter().zip(cells).map(|((name, is_bytes), cell)| {
            let value = match cell {
                Cell::Null => "null".to_owned(),
                Cell::Number(text) | Cell::Text(text) if *is_bytes => base64(text.as_bytes()),
                Cell::Blob(bytes) if *is_bytes => base64(bytes),
                Cell::Number(digits) => digits.clone(),
                Cell::Written(text) | Cell::Text(text) => string(text),
                Cell::Blob(bytes) if let Ok(text) = str::from_utf8(bytes) => string(text),
                // No field takes this, so it can't come back as other text.
                Cell::Blob(bytes) => format!("{{\"blob\":{}}}", base64(bytes)),
            };
            format!("{}:{value}", string(name))
        });
        format!("{{{}}}", Vec::from_iter(members).join(","))
    }
}
