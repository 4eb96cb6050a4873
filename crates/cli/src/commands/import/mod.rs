//! `lodger import`: saves the rows of a file as records.

mod destination;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use clap::error::ErrorKind::MissingRequiredArgument;
use lodger::{Error, ErrorKind};
use lodger_import::{DateOrder, DecimalMark, Epoch, Imported};
use serde_json::json;

use self::destination::Destination;
use crate::address::Store;
use crate::escape;
use crate::failure::{Failure, Result, invalid, reword};
use crate::output::{Output, counted, progress};
use crate::proto::ImportPath;
use crate::source::SourceOptions;

/// Save records from JSON, CSV, TSV or SQLite, in place of any with the same keys
///
/// A bad row stops the import, unless you give --rejects. All the rows before it are saved.
#[derive(Args)]
#[command(
    override_usage = "lodger import [OPTIONS] <DB> <TENANT> [TYPE] <FILE>",
    after_help = "Examples:
  lodger import db user/42 Note notes.csv --schema notes.proto
  lodger import db user Note app.sqlite --table notes --tenant-field owner --schema notes.proto
  lodger export db user/42 | lodger import other user/42 - --schema notes.proto"
)]
pub(crate) struct Import {
    #[command(flatten)]
    store: Store,

    /// The short or full name of a record type; without it, each line names its own, as export prints them
    #[arg(value_name = "TYPE")]
    type_or_file: PathBuf,

    /// The file to read, which can be gzipped, or - for standard input
    file: Option<PathBuf>,

    /// The schema; needed only to create or upgrade a store
    #[arg(long, value_name = "FILE.proto")]
    schema: Option<PathBuf>,

    #[command(flatten)]
    imports: ImportPath,

    #[command(flatten)]
    source: SourceOptions,

    /// Save each record in the store whose path is TENANT and then this field's value
    #[arg(long, value_name = "FIELD")]
    tenant_field: Option<String>,

    /// Try the import on temporary copies of the stores, and change none
    #[arg(long)]
    dry_run: bool,

    /// Go on past bad rows and write them to this file; the exit code is still 1
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,

    /// Leave out the columns and fields that the schema lacks
    #[arg(long)]
    ignore_unknown: bool,

    /// Save a record that has none of its key fields under their default values
    #[arg(long)]
    default_key: bool,

    #[command(flatten)]
    conventions: Conventions,
}

#[derive(Args)]
#[command(next_help_heading = "How values are written")]
struct Conventions {
    /// The zone of times that have none, such as UTC, Europe/Paris or +05:30
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,

    /// What a number in a time's place counts: s, ms, us or ns since 1970, or spreadsheet days
    #[arg(long, value_name = "UNIT")]
    epoch: Option<Epoch>,

    /// dmy if 03/04/2024 is 3 April, or mdy if it is 4 March
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,

    /// The decimal mark in a table: point or comma
    #[arg(long, value_name = "MARK")]
    decimal: Option<DecimalMark>,

    /// A cell with this text has no value; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    null: Vec<String>,

    /// What stands between the elements of a list in a cell, unless that is JSON
    #[arg(long, value_name = "TEXT")]
    list_separator: Option<String>,
}

impl Import {
    pub(super) fn deletion(&self) -> lodger::Result<Option<String>> {
        let Some(file) = &self.schema else { return Ok(None) };
        super::schema::removal(&self.store.db, &self.imports.compile(file)?)
    }

    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        if self.file.is_none() && self.file() != "-" && !self.file().exists() {
            let message = format!("{:?} is no file; give TYPE and FILE\n", self.file());
            return Err(Failure::Usage(clap::Error::raw(MissingRequiredArgument, message)));
        }
        let given = self.schema.as_ref().map(|file| self.imports.compile(file)).transpose()?;
        let is_spread = self.tenant_field.is_some();
        let mut destination = Destination::new(&self.store, given, is_spread, self.dry_run)?;
        let source = self.source.open(self.file())?;

        let bar = progress::bytes(source.size());
        let mut saved = 0;
        let mut import = self.options().on_progress(|done| {
            saved = done.saved;
            bar.set_position(done.bytes_read);
            bar.set_message(format!("({saved} saved)"));
        });
        if let Some(path) = &self.rejects {
            import = import.rejects(self.create_rejects(path)?, |error| {
                let cause = escape::line(&error.to_string());
                bar.suspend(|| drop(writeln!(io::stderr(), "rejected {cause}")));
            });
        }
        let schema = destination.schema.clone();
        let outcome =
            import.run_with(source, &schema, |tenant, record| destination.open(tenant, record));
        drop(bar);

        let is_success = outcome.as_ref().is_ok_and(|done| done.rejected == 0);
        let tenants = destination.finish(saved > 0, is_success, out)?;
        let in_dry_run =
            |error| reword(&error, |cause| format!("{cause}, in a dry run that changed nothing"));
        self.report(if self.dry_run { outcome.map_err(in_dry_run) } else { outcome }?, tenants, out)
    }

    fn file(&self) -> &Path {
        self.file.as_ref().unwrap_or(&self.type_or_file)
    }

    fn options<'a>(&self) -> lodger_import::Import<'a> {
        use lodger_import::Import;
        let Conventions { timezone, epoch, date_order, decimal, null, list_separator } =
            &self.conventions;
        let type_name = self.file.is_some().then(|| self.type_or_file.to_string_lossy());
        let import = type_name.map_or_else(Import::of_all_types, Import::of);
        let import = import.ignore_unknown(self.ignore_unknown).default_key(self.default_key);
        let import = self.tenant_field.iter().fold(import, Import::tenant_field);
        let import = timezone.iter().fold(import, Import::timezone);
        let import = epoch.iter().copied().fold(import, Import::epoch);
        let import = date_order.iter().copied().fold(import, Import::date_order);
        let import = decimal.iter().copied().fold(import, Import::decimal);
        let import = null.iter().fold(import, Import::null);
        list_separator.iter().fold(import, Import::list_separator)
    }

    fn create_rejects(&self, path: &Path) -> lodger::Result<impl Write + use<>> {
        let input = if self.file() == "-" { Path::new("/dev/stdin") } else { self.file() };
        let mut inputs = std::iter::once(input).chain(self.schema.as_deref());
        if path
            .canonicalize()
            .is_ok_and(|path| inputs.any(|it| it.canonicalize().is_ok_and(|it| it == path)))
        {
            return Err(invalid(format!(
                "--rejects would overwrite {}, which is being read",
                path.display()
            )));
        }
        let unwritable = |error| {
            Error::new(ErrorKind::Storage, format!("can't write {}: {error}", path.display()))
        };
        File::create(path).map(BufWriter::new).map_err(unwritable)
    }

    fn report(&self, done: Imported, tenants: u64, out: &mut Output) -> Result<()> {
        let Imported { saved, replaced, rejected, titles, .. } = done;
        let mut answer = json!({"saved": saved, "replaced": replaced});
        let verb = if self.dry_run { "Would save" } else { "Saved" };
        let mut sentence = format!("{verb} {}", counted(saved, "record"));
        if self.tenant_field.is_some() {
            answer["tenants"] = json!(tenants);
            sentence += &format!(" in {}", counted(tenants, "store"));
        }
        if replaced > 0 {
            sentence += &format!(", {replaced} of them in place of one with the same key");
        }
        if self.rejects.is_some() {
            answer["rejected"] = json!(rejected);
        }
        if self.dry_run {
            answer["dry_run"] = json!(true);
        }
        if titles > 0 {
            out.remark(format_args!("Left out {} above the header.", counted(titles, "row")))?;
        }
        out.answer(&answer, sentence + ".")?;

        let Some(path) = self.rejects.as_ref().filter(|_| rejected > 0) else { return Ok(()) };
        let message = format!("rejected {}, now in {}", counted(rejected, "row"), path.display());
        Err(Error::new(ErrorKind::InvalidRecord, message).into())
    }
}
