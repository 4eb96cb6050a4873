//! Saving rows a batch at a time, and setting bad ones aside.
//!
//! A batch is one transaction, however many tenants it has. One that fails is halved. That finds a
//! record which the store refuses and saves all before it, and it also gets through records whose index
//! entries are too much for one transaction.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use lodger::unstable::import::{save_counting, shared_database};
use lodger::{AnyRecord, Error, ErrorKind, RecordStore, Result, TenantPath};

use crate::convert::cells::{base64, string};
use crate::convert::{Converted, Converter};
use crate::input::{Cell, Content, Input, Row};
use crate::{Imported, reword};

const BATCH_ROWS: usize = 1000;
const BATCH_BYTES: usize = 4 << 20;
const STORES_KEPT: usize = 10_000;

type Open<'a> = &'a mut dyn FnMut(Option<&str>, &AnyRecord) -> Result<RecordStore>;

pub(crate) struct Loader<'a> {
    converter: Converter<'a>,
    open: Open<'a>,
    stores: HashMap<Option<String>, RecordStore>,
    rejects: Option<Rejects<'a>>,
    rows: Vec<Row>,
    bytes: usize,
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
        Self { converter, open, stores, rejects, rows, bytes: 0, refused, done }
    }

    /// Returns whether the batch is full.
    pub(crate) fn add(&mut self, row: Row) -> bool {
        self.bytes += row.bytes();
        self.rows.push(row);
        self.rows.len() == BATCH_ROWS || self.bytes >= BATCH_BYTES
    }

    pub(crate) fn load_batch(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.rows);
        self.bytes = 0;
        let mut entries = Vec::with_capacity(rows.len());
        let mut converted = self.converter.convert_all(&rows).into_iter().enumerate();
        let stop = converted.try_for_each(|(place, converted)| {
            match converted.and_then(|converted| self.entry(place, converted)) {
                Ok(entry) => entries.push(entry),
                Err(error) => self.refuse(&rows, place, &error)?,
            }
            Ok(())
        });
        let outcome = self.save(&rows, &entries).and(stop);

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
        use ErrorKind::*;
        let error = rows[place].place.blame(error);
        let is_the_rows_fault = matches!(
            error.kind(),
            InvalidRecord | InvalidArgument | TooLarge | UniqueViolation | QuotaExceeded
        );
        if self.rejects.is_none() || !is_the_rows_fault {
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
        match commit(entries) {
            Ok(replaced) => {
                self.done.saved += entries.len() as u64;
                self.done.replaced += replaced;
                Ok(())
            }
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                let (from, count) = (rows[first.place].place, entries.len());
                Err(reword(&error, |cause| {
                    format!("{from}: the commit of {count} from here is in doubt: {cause}")
                }))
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
}

fn is_one_store(entries: &[Entry]) -> bool {
    entries.array_windows().all(|[a, b]| a.store.path() == b.store.path())
}

/// Returns how many records have replaced others.
fn commit(entries: &[Entry]) -> Result<u64> {
    let mut by_store: BTreeMap<&TenantPath, (&RecordStore, Vec<&AnyRecord>)> = BTreeMap::new();
    for Entry { record, store, .. } in entries {
        by_store.entry(store.path()).or_insert((store, Vec::new())).1.push(record);
    }
    match &Vec::from_iter(by_store.into_values())[..] {
        [] => Ok(0),
        [(store, records)] => store.write(|tx| save_counting(tx, records)),
        several @ [(first, _), ..] => first.database().transact(|tx| {
            several
                .iter()
                .map(|(store, records)| save_counting(&mut tx.store(store)?, records))
                .sum()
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
