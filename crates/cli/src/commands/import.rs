//! `lodger import`: saves the records of a file, a batch to a commit.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use clap::Args;
use indicatif::ProgressBar;
use lodger::{Database, Error, ErrorKind, RecordStore, Schema};
use serde_json::json;

use crate::address::{Records, Store};
use crate::building;
use crate::failure::{Result, reword, unreadable};
use crate::input::{Entry, Input, on_line};
use crate::output::{Output, counted, progress};
use crate::proto::ImportPath;

const BATCH_RECORDS: usize = 1000;
const BATCH_BYTES: usize = 4 << 20;

/// Save records from JSON Lines or a JSON array, in place of any with the same keys
///
/// A bad record stops the import. All the records before it are saved.
#[derive(Args)]
#[command(after_help = "Examples:
  lodger import db user/42 Note notes.jsonl --schema notes.proto
  zcat more.jsonl.gz | lodger import db user/42 Note -")]
pub(crate) struct Import {
    #[command(flatten)]
    records: Records,

    /// The file to read, or - for standard input
    file: PathBuf,

    /// The schema; needed only to create or upgrade the store
    #[arg(long, value_name = "FILE.proto")]
    schema: Option<PathBuf>,

    #[command(flatten)]
    imports: ImportPath,
}

impl Import {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let saved = self.import(out)?;
        out.answer(&json!({"saved": saved}), format_args!("Saved {}.", counted(saved, "record")))
    }

    fn import(&self, out: &mut Output) -> Result<u64> {
        let (mut store, schema) = self.find_store()?;
        let (bytes, progress) = self.open_file()?;
        let mut input =
            Input::new(progress.wrap_read(bytes), schema.clone(), &self.records.type_name)?;
        let mut saved = 0;
        let mut load = || {
            let mut batch = Batch::read(&mut input);
            let store = match &store {
                Some(store) => store,
                None => store.insert(self.create(schema.clone(), &batch)?),
            };
            loop {
                save(store, &batch.entries, &mut saved)?;
                progress.set_message(format!("({saved} saved)"));
                match batch.end {
                    Some(end) => return end,
                    None => batch = Batch::read(&mut input),
                }
            }
        };
        let outcome = load();
        drop(progress);

        // The first save has upgraded the store. With none, only an import that has succeeded does.
        if let Some(store) =
            store.filter(|_| self.schema.is_some() && (saved > 0 || outcome.is_ok()))
        {
            store.read(|_| Ok(()))?;
            building::finish(&store, out)?;
        }
        let before =
            |cause: &dyn Display| format!("{cause}; saved {} before it", counted(saved, "record"));
        Ok(outcome.map(|()| saved).map_err(|error| reword(&error, |cause| before(&cause)))?)
    }

    /// Returns the schema to read with, and the store unless its database is yet to be created.
    fn find_store(&self) -> lodger::Result<(Option<RecordStore>, Schema)> {
        let Store { db, tenant } = &self.records.store;
        let is_missing = |error: &Error| error.kind() == ErrorKind::NotFound;
        let Some(file) = &self.schema else {
            return match self.records.store.open() {
                Ok(store) => Ok((Some(store.clone()), store.schema())),
                Err(error) if is_missing(&error) => Err(reword(&error, |cause| {
                    format!("{cause}; to create it, give --schema FILE.proto")
                })),
                Err(error) => Err(error),
            };
        };
        let schema = self.imports.compile(file)?;
        match db.open() {
            Ok(db) => Ok((Some(db.store_lazily(tenant, schema.clone())?), schema)),
            Err(error) if is_missing(&error) => Ok((None, schema)),
            Err(error) => Err(error),
        }
    }

    /// Creates the database, once a rehearsal shows that the import won't fail with nothing saved.
    fn create(&self, schema: Schema, batch: &Batch) -> lodger::Result<RecordStore> {
        let Store { db, tenant } = &self.records.store;
        let first = &batch.entries[..batch.entries.len().min(1)];
        if let ([], Some(Err(error))) = (first, &batch.end) {
            return Err(error.clone());
        }
        // Having no room for temporary files is no reason to refuse the import.
        if let Ok(stage) = Database::temporary() {
            save(&RecordStore::open(&stage, tenant, schema.clone())?, first, &mut 0)?;
        }
        db.open_or_create()?.store(tenant, schema)
    }

    fn open_file(&self) -> lodger::Result<(Box<dyn Read>, ProgressBar)> {
        if self.file.as_os_str() == "-" {
            return Ok((Box::new(io::stdin()), progress::bytes(None)));
        }
        let file = File::open(&self.file).map_err(|error| unreadable(&self.file, &error))?;
        let size = file.metadata().ok().filter(|about| about.is_file()).map(|about| about.len());
        Ok((Box::new(file), progress::bytes(size)))
    }
}

/// The records for one transaction.
struct Batch {
    entries: Vec<Entry>,
    /// How the input ended after them, if it did.
    end: Option<lodger::Result<()>>,
}

impl Batch {
    fn read(input: &mut Input) -> Self {
        let mut entries = Vec::new();
        let mut bytes = 0;
        while entries.len() < BATCH_RECORDS && bytes < BATCH_BYTES {
            match input.read() {
                Ok(Some(entry)) => {
                    bytes += entry.record.encoded().len();
                    entries.push(entry);
                }
                end => return Self { entries, end: Some(end.map(drop)) },
            }
        }
        Self { entries, end: None }
    }
}

/// Saves records in order up to the first that is refused, and counts those that are committed.
///
/// A transaction that fails is halved. That finds a bad record and saves all before it, and it also
/// gets through records whose index entries are too much for one transaction.
fn save(store: &RecordStore, entries: &[Entry], saved: &mut u64) -> lodger::Result<()> {
    let Some(first) = entries.first() else { return Ok(()) };
    match store.write(|tx| tx.save_all(entries.iter().map(|entry| &entry.record))) {
        Ok(()) => {
            *saved += entries.len() as u64;
            Ok(())
        }
        Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
            let doubtful = counted(entries.len() as u64, "record");
            Err(reword(&error, |cause| {
                format!("line {}: the commit of {doubtful} is in doubt: {cause}", first.line)
            }))
        }
        Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
        Err(error) if entries.len() == 1 => Err(on_line(first.line, &error)),
        Err(_) => {
            let (front, back) = entries.split_at(entries.len() / 2);
            save(store, front, saved)?;
            save(store, back, saved)
        }
    }
}
