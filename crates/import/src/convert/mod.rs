//! Turning rows into records, and finding their tenants.

pub(crate) mod cells;
mod numbers;
pub(crate) mod times;

use lodger::prost_types::Timestamp;
use lodger::unstable::import::{Dialect, Json, find_field, read_record, record_type};
use lodger::{AnyRecord, Result, Schema, Value};
use lodger_schema::{Path, RecordType, Scalar};

use self::cells::Columns;
pub use self::numbers::DecimalMark;
use self::numbers::Numbers;
pub use self::times::{DateOrder, Epoch};
use self::times::{Times, zone_named};
use crate::input::{Content, Input, ROWID, Row};
use crate::{bad_option, bad_row};

const IGNORE_UNKNOWN: &str = "--ignore-unknown leaves it out";

/// What the caller has said about the input.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    /// Without one, each row names its own.
    pub(crate) record_type: Option<String>,
    pub(crate) tenant_field: Option<String>,
    pub(crate) timezone: Option<String>,
    pub(crate) epoch: Option<Epoch>,
    pub(crate) date_order: Option<DateOrder>,
    pub(crate) decimal: Option<DecimalMark>,
    pub(crate) null: Vec<String>,
    pub(crate) list_separator: Option<String>,
    pub(crate) ignores_unknown: bool,
    pub(crate) allows_default_key: bool,
}

pub(crate) struct Converter<'a> {
    schema: &'a Schema,
    settings: &'a Settings,
    /// Set unless each row names its type.
    target: Option<Target<'a>>,
    columns: Option<Columns>,
    numbers: Numbers,
    /// Whether the point is presumed once a batch has shown no other mark.
    falls_back_to_point: bool,
    times: Times,
}

/// A record type, and the field that says whose a record is.
#[derive(Clone)]
struct Target<'a> {
    def: &'a RecordType,
    tenant: Option<Path>,
}

pub(crate) struct Converted {
    pub(crate) record: AnyRecord,
    /// The last segment of its tenant's path.
    pub(crate) tenant: Option<String>,
}

/// The reading of one record.
struct Reading<'a> {
    target: &'a Target<'a>,
    times: &'a mut Times,
    ignores_unknown: bool,
    has_key: bool,
    has_tenant: bool,
}

impl<'a> Converter<'a> {
    /// Checks the settings and the input's columns against the schema.
    pub(crate) fn new(
        schema: &'a Schema,
        settings: &'a Settings,
        input: &mut Input,
    ) -> Result<Self> {
        let target = settings.record_type.as_ref().map(|name| Target::new(schema, name, settings));
        let target = target.transpose()?;
        let own_columns = input.columns().len();
        if target.as_ref().is_some_and(|target| target.key_names() == [ROWID]) {
            input.number_rows();
        }
        let names = input.columns();
        let columns = target.as_ref().filter(|_| !names.is_empty()).map(|target| {
            Columns::new(names, names.len() - own_columns, &target.def.message, settings)
        });
        let columns = columns.transpose().map_err(|error| match &*input {
            Input::Csv(table) => table.header_place.blame(&error),
            _ => error,
        })?;

        // Where the comma is the decimal mark, spreadsheets separate by semicolons or tabs.
        let separator = if let Input::Csv(table) = input { table.separator() } else { b',' };
        let presumes_point = separator == b',';
        let zone = settings.timezone.as_deref().map(zone_named).transpose()?;
        Ok(Self {
            schema,
            settings,
            target,
            columns,
            numbers: Numbers { mark: settings.decimal, presumes_point },
            falls_back_to_point: separator != b';',
            times: Times { zone, epoch: settings.epoch, order: settings.date_order },
        })
    }

    /// What a later row shows of the file's decimal mark or order of dates also helps an earlier one.
    pub(crate) fn convert_all(&mut self, rows: &[Row]) -> Vec<Result<Converted>> {
        let known = (self.numbers, self.times.order);
        let mut converted = Vec::from_iter(rows.iter().map(|row| self.convert(row)));
        self.numbers.presumes_point = self.falls_back_to_point;
        if known != (self.numbers, self.times.order) {
            let failed = converted.iter_mut().zip(rows).filter(|(outcome, _)| outcome.is_err());
            failed.for_each(|(outcome, row)| *outcome = self.convert(row));
        }
        converted
    }

    /// Returns for each column whether its field holds bytes.
    pub(crate) fn bytes_columns(&self) -> Vec<bool> {
        self.columns.as_ref().map(Columns::hold_bytes).unwrap_or_default()
    }

    fn convert(&mut self, row: &Row) -> Result<Converted> {
        let text = match (row.content.as_ref().map_err(Clone::clone)?, &self.columns) {
            (Content::Cells(cells), Some(columns)) => {
                columns.to_json(cells, &mut self.numbers)?.into()
            }
            _ => String::from_utf8_lossy(&row.text),
        };
        let mut json = Json::parse(&text)?;
        let named;
        let target = match &self.target {
            Some(target)
                if is_labelled(&text) && find_field(&target.def.message, "record").is_none() =>
            {
                return Err(bad_row("the line is from an export of all types; leave TYPE out"));
            }
            Some(target) => target,
            None => {
                let name;
                (name, json) = unwrap(&json)?;
                named = Target::new(self.schema, &name, self.settings)?;
                &named
            }
        };

        let mut reading = Reading {
            target,
            times: &mut self.times,
            ignores_unknown: self.settings.ignores_unknown,
            has_key: self.settings.allows_default_key,
            has_tenant: false,
        };
        let record = read_record(self.schema, target.def.message.full_name(), &json, &mut reading)?;
        if !reading.has_key {
            let names = Vec::from_iter(target.key_names().iter().map(|name| format!("{name:?}")));
            return Err(bad_row(format!(
                "the record has no key, since {} has no value; --default-key saves it under the default",
                names.join(" or ")
            )));
        }
        let tenant = target.tenant.as_ref().map(|path| segment(&record, path, reading.has_tenant));
        Ok(Converted { tenant: tenant.transpose()?, record })
    }
}

impl<'a> Target<'a> {
    fn new(schema: &'a Schema, name: &str, settings: &Settings) -> Result<Self> {
        let def = record_type(schema, name)?;
        let Some(name) = &settings.tenant_field else { return Ok(Self { def, tenant: None }) };
        let field = find_field(&def.message, name);
        let path = Path::resolve(&def.message, field.as_ref().map_or(name, |field| field.name()));
        let path = path.map_err(|cause| bad_option(format!("--tenant-field: {cause}")))?;
        let is_name = |it: &Scalar| {
            matches!(it, Scalar::String | Scalar::Enum(_)) || it.integer_bits().is_some()
        };
        if path.fans_out() || !path.scalar().is_ok_and(is_name) {
            return Err(bad_option(format!(
                "--tenant-field: \"{path}\" isn't one string, integer or enum"
            )));
        }
        Ok(Self { def, tenant: Some(path) })
    }

    fn key_paths(&self) -> impl Iterator<Item = &Path> {
        self.def.primary_key.iter().flat_map(|column| &column.term.paths)
    }

    fn key_names(&self) -> Vec<&str> {
        self.key_paths().map(Path::as_str).collect()
    }
}

impl Dialect for Reading<'_> {
    fn time(&mut self, text: &str) -> Result<Timestamp, String> {
        self.times.read(text)
    }

    fn unknown_field(&mut self, cause: &dyn Fn() -> String) -> Result<(), String> {
        if self.ignores_unknown { Ok(()) } else { Err(format!("{} ({IGNORE_UNKNOWN})", cause())) }
    }

    fn value_at(&mut self, numbers: &[u32]) {
        let is_here = |path: &Path| path.steps().iter().map(|step| &step.number).eq(numbers);
        self.has_key = self.has_key || self.target.key_paths().any(is_here);
        self.has_tenant |= self.target.tenant.as_ref().is_some_and(is_here);
    }
}

fn is_labelled(line: &str) -> bool {
    line.starts_with("{\"type\":") && Json::parse(line).and_then(|line| unwrap(&line)).is_ok()
}

/// Takes apart a line of an export of all types.
fn unwrap<'j>(line: &Json<'j>) -> Result<(String, Json<'j>)> {
    let mut members = line.members()?;
    members.sort_by(|a, b| a.0.cmp(&b.0));
    match &members[..] {
        [_, (tenant, _), _] if tenant == "tenant" => Err(bad_row(
            "an export with --under can't be imported; export each store, or back them up",
        )),
        [(first, record), (second, Json::String(name))]
            if first == "record" && second == "type" =>
        {
            Ok((name.to_string(), record.clone()))
        }
        _ => Err(bad_row("with no TYPE given, a line must have just a \"type\" and a \"record\"")),
    }
}

fn segment(record: &AnyRecord, path: &Path, is_given: bool) -> Result<String> {
    match record.values(path.as_str())?.pop().filter(|_| is_given) {
        Some(Value::String(text)) if !text.is_empty() => Ok(text),
        Some(Value::Int(number)) => Ok(number.to_string()),
        _ => Err(bad_row(format!("the record has no tenant, since \"{path}\" has no value"))),
    }
}
