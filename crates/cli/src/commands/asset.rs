//! `lodger asset`: puts a file into a store, and gets one out.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use lodger::{AnyRecord, Error, ErrorKind, RecordKey, Value};
use serde_json::json;

use crate::address::{Records, Store};
use crate::failure::{Result, invalid, unreadable, unwritable};
use crate::output::{Output, counted, progress};
use crate::proto::ImportPath;

/// Put a file into a store, or get one out
#[derive(Subcommand)]
pub(crate) enum Asset {
    Put(Put),
    Get(Get),
}

impl Asset {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        match self {
            Self::Put(command) => command.run(out),
            Self::Get(command) => command.run(out),
        }
    }
}

/// Store a file, and print the value for a record's lodger.Asset field
///
/// It is kept for a day, and from then on while a record refers to it.
#[derive(Args)]
#[command(after_help = "Example:\n  lodger asset put db user/42 scan.pdf")]
pub(crate) struct Put {
    #[command(flatten)]
    store: Store,

    /// The file, or - for standard input
    file: PathBuf,

    /// The schema; needed only to create or upgrade the store
    #[arg(long, value_name = "FILE.proto")]
    schema: Option<PathBuf>,

    #[command(flatten)]
    imports: ImportPath,
}

impl Put {
    pub(super) fn deletion(&self) -> lodger::Result<Option<String>> {
        let Some(file) = &self.schema else { return Ok(None) };
        super::schema::removal(&self.store.db, &self.imports.compile(file)?)
    }

    fn run(self, out: &mut Output) -> Result<()> {
        let (content, size) = self.open().map_err(|error| unreadable(&self.file, &error))?;
        if size.is_some_and(|size| size > lodger::limits::ASSET_BYTES) {
            let message = format!(
                "{} is over the limit of {} bytes for an asset",
                self.file.display(),
                lodger::limits::ASSET_BYTES
            );
            return Err(Error::new(ErrorKind::TooLarge, message).into());
        }
        let store = self.store.open_or_create(self.schema.as_deref(), &self.imports)?;
        let asset = store.put_asset(progress::bytes(size).wrap_read(content))?;
        out.answer(&json!({"asset": asset}), json!(asset))
    }

    fn open(&self) -> io::Result<(Box<dyn Read>, Option<u64>)> {
        if self.file == Path::new("-") {
            return Ok((Box::new(io::stdin()), None));
        }
        let file = File::open(&self.file)?;
        let about = file.metadata()?;
        if about.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        Ok((Box::new(file), about.is_file().then_some(about.len())))
    }
}

/// Write the asset in a record's field to a file, which appears only when it is whole
#[derive(Args)]
#[command(
    after_help = "Example:\n  lodger asset get db user/42 Attachment inbox a1 --field file --output scan.pdf"
)]
pub(crate) struct Get {
    #[command(flatten)]
    records: Records,

    /// The primary key, one argument a field, zone first
    #[arg(required = true, allow_negative_numbers = true)]
    key: Vec<String>,

    /// The field, or a dotted path to it
    #[arg(long)]
    field: String,

    /// Which one to take from a list, counting from 0
    #[arg(long, value_name = "N")]
    nth: Option<usize>,

    /// The file to write
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
}

impl Get {
    fn run(self, out: &mut Output) -> Result<()> {
        let store = self.records.store.open()?;
        let key = RecordKey::new(&self.records.type_name, &self.key);
        let record = store.load::<AnyRecord>(&key)?;
        let record =
            record.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no {key}")))?;
        let asset = self.choose(&record)?;
        self.write(store.open_asset(&asset)?).map_err(|error| {
            error.downcast().unwrap_or_else(|error| unwritable(&self.output, &error))
        })?;
        out.answer(&json!({"bytes": asset.size}), format!("Wrote {}.", counted(asset.size, "byte")))
    }

    fn choose(&self, record: &AnyRecord) -> lodger::Result<lodger::Asset> {
        let field = &self.field;
        let part = |name: &str| {
            let no_asset = |_| {
                invalid(format!(
                    "{} has no field {field:?} of the type lodger.Asset",
                    record.record_type()
                ))
            };
            record.values(&format!("{field}.{name}")).map_err(no_asset)
        };
        let asset = |parts| match parts {
            (Value::Bytes(sha256), Value::Int(size)) => {
                Some(lodger::Asset { sha256, size: size.try_into().ok()? })
            }
            _ => None,
        };
        let assets =
            Vec::from_iter(part("sha256")?.into_iter().zip(part("size")?).filter_map(asset));
        if assets.len() > 1 && self.nth.is_none() {
            return Err(invalid(format!(
                "{field:?} has {} assets; choose one with --nth",
                assets.len()
            )));
        }
        let missing = Error::new(
            ErrorKind::NotFound,
            format!("the record's {field:?} has {}", counted(assets.len() as u64, "asset")),
        );
        assets.into_iter().nth(self.nth.unwrap_or(0)).ok_or(missing)
    }

    fn write(&self, mut content: impl BufRead) -> io::Result<()> {
        // A pipe or a device can't be replaced.
        if self.output.metadata().is_ok_and(|about| !about.is_file()) {
            return io::copy(&mut content, &mut File::create(&self.output)?).map(drop);
        }
        let whole = std::path::absolute(&self.output)?;
        let mut draft = tempfile::NamedTempFile::with_prefix_in(
            "unfinished-asset-",
            whole.parent().unwrap_or(&whole),
        )?;
        io::copy(&mut content, &mut draft)?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(&self.output).map(drop)?)
    }
}
