//! An import's options, and the way from its source to its stores.

use std::io::Write;

use lodger::unstable::import::record_type;
use lodger::{AnyRecord, Error, RecordStore, Result, Schema};

use crate::convert::{Converter, DateOrder, DecimalMark, Epoch, Settings};
use crate::input::header::{self, ANY_SEPARATOR, TAB};
use crate::input::{Input, csv, json};
use crate::load::{Loader, Rejects};
use crate::source::{Opened, Source};
use crate::{bad_option, reword};

/// Saves the rows of a [`Source`] as records, in place of any with the same keys.
///
/// It commits up to 1,000 at a time. A bad row stops it, with all before it saved and none after it.
#[derive(Default)]
#[must_use]
pub struct Import<'a> {
    settings: Settings,
    rejects: Option<Rejects<'a>>,
    on_progress: Option<OnProgress<'a>>,
}

type OnProgress<'a> = Box<dyn FnMut(&Imported) + 'a>;

/// What an import has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Imported {
    /// Records that were saved.
    pub saved: u64,
    /// Those among them that took the place of another, which may have come from the same input.
    pub replaced: u64,
    /// Rows that were [set aside](Import::rejects).
    pub rejected: u64,
    /// Rows above the header of a CSV file, which were left out.
    pub titles: u64,
    /// How much of a text has been read, before it was unzipped.
    pub bytes_read: u64,
}

impl<'a> Import<'a> {
    /// Imports records of the type with this short or full name.
    pub fn of(record_type: impl Into<String>) -> Self {
        Self::default().with(|it| it.record_type = Some(record_type.into()))
    }

    /// Imports JSON objects that each have a `type` and a `record`.
    pub fn of_all_types() -> Self {
        Self::default()
    }

    /// Gives the zone of times that have none, such as `UTC`, `Europe/Paris` or `+05:30`.
    pub fn timezone(self, name: impl Into<String>) -> Self {
        self.with(|it| it.timezone = Some(name.into()))
    }

    /// Says what a number in a time's place counts.
    pub fn epoch(self, epoch: Epoch) -> Self {
        self.with(|it| it.epoch = Some(epoch))
    }

    /// Gives the order of dates, which is otherwise learned from those that have just one meaning.
    pub fn date_order(self, order: DateOrder) -> Self {
        self.with(|it| it.date_order = Some(order))
    }

    /// Gives the decimal mark of a table, which is otherwise learned in the same way.
    pub fn decimal(self, mark: DecimalMark) -> Self {
        self.with(|it| it.decimal = Some(mark))
    }

    /// Adds a text that stands for no value in a table, such as `n/a`.
    pub fn null(self, text: impl Into<String>) -> Self {
        self.with(|it| it.null.push(text.into()))
    }

    /// Says what stands between the elements of a list in a cell, unless that is JSON.
    pub fn list_separator(self, separator: impl Into<String>) -> Self {
        self.with(|it| it.list_separator = Some(separator.into()).filter(|it| !it.is_empty()))
    }

    /// Leaves out the columns and fields that the schema lacks.
    pub fn ignore_unknown(self, ignores: bool) -> Self {
        self.with(|it| it.ignores_unknown = ignores)
    }

    /// Saves a record that has none of its key fields under their default values.
    pub fn default_key(self, allows: bool) -> Self {
        self.with(|it| it.allows_default_key = allows)
    }

    /// Names the field whose value [`run_with`](Self::run_with) gets as each record's tenant.
    pub fn tenant_field(self, name: impl Into<String>) -> Self {
        self.with(|it| it.tenant_field = Some(name.into()))
    }

    /// Goes on past bad rows. They are written to `rows` as they were, so they can be mended and
    /// imported again, and `report` gets the cause of each. Those of SQLite become JSON.
    pub fn rejects(self, rows: impl Write + 'a, report: impl FnMut(&Error) + 'a) -> Self {
        Self { rejects: Some(Rejects::new(Box::new(rows), Box::new(report))), ..self }
    }

    /// Has `report` called after each batch, also the one that fails.
    pub fn on_progress(self, report: impl FnMut(&Imported) + 'a) -> Self {
        Self { on_progress: Some(Box::new(report)), ..self }
    }

    /// Imports into one store.
    pub fn run(self, source: Source, store: &RecordStore) -> Result<Imported> {
        if self.settings.tenant_field.is_some() {
            return Err(bad_option("an import with a tenant field needs `run_with`"));
        }
        self.run_with(source, &store.schema(), |_, _| Ok(store.clone()))
    }

    /// Imports into the stores that `open` returns. It gets the value of the
    /// [tenant field](Self::tenant_field), and a record that is about to be saved there.
    pub fn run_with(
        self,
        source: Source,
        schema: &Schema,
        mut open: impl FnMut(Option<&str>, &AnyRecord) -> Result<RecordStore>,
    ) -> Result<Imported> {
        let Self { settings, mut rejects, mut on_progress } = self;
        let bytes_read = source.bytes_read.clone();
        let Some(mut input) = open_input(source, schema, &settings)? else {
            return Ok(Imported::default());
        };
        let converter = Converter::new(schema, &settings, &mut input)?;
        rejects.iter_mut().for_each(|rejects| rejects.describe(&input, &converter));

        let mut loader = Loader::new(converter, &mut open, rejects);
        if let Input::Csv(table) = &input {
            loader.done.titles = table.titles as u64;
        }
        let mut load = |loader: &mut Loader<'_>, is_last| {
            let outcome = loader.load_batch(is_last);
            loader.done.bytes_read = bytes_read.get();
            on_progress.iter_mut().for_each(|report| report(&loader.done));
            outcome
        };
        let read = input
            .for_each(&mut |row| if loader.add(row) { load(&mut loader, false) } else { Ok(()) });
        // The rows before an unreadable one come first.
        let outcome = load(&mut loader, true).and(read);

        let saved = loader.done.saved;
        let records = if saved == 1 { "record" } else { "records" };
        let with_count =
            |error| reword(&error, |cause| format!("{cause}; saved {saved} {records} before it"));
        outcome.map(|()| loader.done).map_err(with_count)
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }
}

/// Returns `None` if it is blank.
fn open_input(source: Source, schema: &Schema, settings: &Settings) -> Result<Option<Input>> {
    let table = source.table.clone();
    let message = || match &settings.record_type {
        Some(name) => Ok(&record_type(schema, name)?.message),
        None => Err(bad_option("the input is a table, so give the TYPE of its records")),
    };
    let (text, separators) = match (source.into_opened()?, table) {
        #[cfg(feature = "sqlite")]
        (Opened::Sqlite(database), table) => {
            let name = message()?.name();
            let listed =
                table.map_or_else(|| database.for_message(name), |it| database.named(&it))?;
            return Ok(Some(Input::Sqlite(database.table(listed)?)));
        }
        (_, Some(_)) => {
            return Err(bad_option("--table is for a SQLite file, and the input is text"));
        }
        (Opened::Json(text), _) => return Ok(Some(Input::Json(json::Objects::new(text)))),
        (Opened::Csv(text), _) => (text, ANY_SEPARATOR),
        (Opened::Tsv(text), _) => (text, TAB),
    };
    let table = csv::Table::open(text, |start| header::by_fields(start, separators, message()?))?;
    Ok(table.map(|table| Input::Csv(Box::new(table))))
}
