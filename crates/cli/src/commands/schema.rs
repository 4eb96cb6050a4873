//! `lodger schema`: infers, checks, shows and applies schemas.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use lodger::{Build, Effect, TenantPath};
use serde_json::json;

use crate::address::Db;
use crate::building::Throttle;
use crate::escape;
use crate::failure::{Result, reword};
use crate::output::{Form, Output, counted, progress};
use crate::place::Place;
use crate::proto::ImportPath;
use crate::source::SourceOptions;

/// Infer, check, show and apply schemas
#[derive(Subcommand)]
pub(crate) enum Schema {
    Infer(Infer),
    Check(Check),
    Show(Show),
    Apply(Apply),
}

impl Schema {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        match self {
            Self::Infer(command) => command.run(out),
            Self::Check(command) => command.run(out),
            Self::Show(command) => command.run(out),
            Self::Apply(command) => command.run(out),
        }
    }
}

/// Print a commented schema for a SQLite, CSV, TSV or JSON file
///
/// A SQLite file gets a message for each table, with its keys and indexes. Any other gets one, which is
/// named after the file, or by --table.
#[derive(Args)]
#[command(after_help = "Example:\n  lodger schema infer app.sqlite > app.proto")]
pub(crate) struct Infer {
    /// The file to read, which can be gzipped, or - for standard input
    file: PathBuf,

    #[command(flatten)]
    source: SourceOptions,
}

impl Infer {
    fn run(self, out: &mut Output) -> Result<()> {
        let spinner = progress::spinner("Reading every row".to_owned());
        let proto = lodger_import::infer_schema(self.source.open(&self.file)?)?;
        drop(spinner);
        match out.form {
            Form::Document => out.json_line(&json!({"proto": proto})),
            Form::Lines | Form::Table => out.line(&escape::lines(&proto)),
        }
    }
}

/// Compile a schema, check its keys and indexes, and list its record types
#[derive(Args)]
#[command(after_help = "Examples:
  lodger schema check proto/notes.proto -I vendor
  lodger schema check proto/notes.proto --against released/notes.proto")]
pub(crate) struct Check {
    /// The schema
    #[arg(value_name = "FILE.proto")]
    file: PathBuf,

    /// Also check that stores with this earlier version could be upgraded, and list what that removes or builds
    #[arg(long, value_name = "OLD.proto")]
    against: Option<PathBuf>,

    #[command(flatten)]
    imports: ImportPath,
}

impl Check {
    fn run(self, out: &mut Output) -> Result<()> {
        let schema = self.imports.compile(&self.file)?;
        let older = self.against.as_ref().map(|older| self.imports.compile(older)).transpose()?;
        let effects = older.map(|older| schema.effects_on(&older)).transpose()?;
        let id = schema.id();
        let types = schema.record_types().collect::<Vec<_>>();
        let verdict =
            if self.against.is_some() { "valid, and can follow the earlier one" } else { "valid" };
        let mut sentence =
            format!("The schema {id} is {verdict}. Record types: {}", types.join(", "));
        let mut answer = json!({"types": types, "schema": id});
        if let Some(effects) = effects {
            sentence.extend(effects.iter().map(|effect| format!("\nIt {effect}.")));
            answer["effects"] = json!(effects);
        }
        out.answer(&answer, sentence)
    }
}

/// Show a store's schema, or list all of a database's from the oldest to the newest
#[derive(Args)]
#[command(after_help = "Examples:\n  lodger schema show db\n  lodger schema show db user/42")]
pub(crate) struct Show {
    #[command(flatten)]
    db: Db,

    /// The store whose schema to show
    tenant: Option<TenantPath>,
}

impl Show {
    fn run(self, out: &mut Output) -> Result<()> {
        let db = self.db.open()?;
        if let Some(tenant) = &self.tenant {
            let schema = db.existing_store(tenant)?.schema();
            return out.answer(&schema, &schema);
        }
        let is_brief = out.form == Form::Table;
        let mut list = out.list("schemas");
        for schema in db.schemas()? {
            let types = Vec::from_iter(schema.record_types()).join(", ");
            let brief = json!({"family": schema.family(), "schema": schema.id(), "types": types});
            if is_brief { list.push(&brief) } else { list.push(&schema) }?;
        }
        list.end(&[]).map(drop)
    }
}

/// Upgrade a store, or all stores of the schema's family, and build their new indexes
///
/// A store with a newer version stays as it is, unless you give --revert.
#[derive(Args)]
#[command(after_help = "Examples:
  lodger schema apply db user/42 --schema notes.proto
  lodger schema apply db --all --schema notes.proto")]
pub(crate) struct Apply {
    #[command(flatten)]
    db: Db,

    /// The store to upgrade
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    tenant: Option<TenantPath>,

    /// Upgrade every store whose schema is of the same family
    #[arg(long)]
    all: bool,

    /// The schema
    #[arg(long, value_name = "FILE.proto")]
    schema: PathBuf,

    /// Go back to this schema even if a store has a newer one; records keep their newer fields, and those of a removed type come back
    #[arg(long)]
    revert: bool,

    #[command(flatten)]
    throttle: Throttle,

    #[command(flatten)]
    imports: ImportPath,
}

/// Returns what to ask a person, if `schema` removes anything that the newest of its family has.
pub(super) fn removal(db: &Db, schema: &lodger::Schema) -> lodger::Result<Option<String>> {
    let newest = db.open()?.schemas()?.into_iter().rfind(|it| it.family() == schema.family());
    // If it can't follow that one, the command itself says why.
    let effects = newest.and_then(|newest| schema.effects_on(&newest).ok()).unwrap_or_default();
    let removals = effects.iter().filter(|effect| !matches!(effect, Effect::BuildsIndex(_)));
    let list = removals.map(Effect::to_string).reduce(|all, next| format!("{all}, and {next}"));
    Ok(list.map(|list| format!("Apply a schema that {list}?")))
}

impl Apply {
    pub(super) fn deletion(&self) -> lodger::Result<Option<String>> {
        removal(&self.db, &self.imports.compile(&self.schema)?)
    }

    fn run(self, out: &mut Output) -> Result<()> {
        let schema = self.imports.compile(&self.schema)?;
        let db = self.db.open()?;
        let Some(tenant) = self.tenant.as_ref().filter(|_| !self.all) else {
            return self.run_on_all(&db, &schema, out);
        };
        let before = db.existing_store(tenant)?.schema();
        let after = self.apply(&db, tenant, &schema)?;
        let sentence = if after == schema {
            format!("The store has the schema {}, with its indexes built.", after.id())
        } else {
            format!("The store keeps its newer schema {}; to go back, give --revert.", after.id())
        };
        out.answer(&json!({"schema": after.id(), "changed": after != before}), sentence)
    }

    fn run_on_all(&self, db: &Place, schema: &lodger::Schema, out: &mut Output) -> Result<()> {
        let mut changed = 0;
        let mut outcome = Ok(());
        for tenant in db.one_or_all(None) {
            let tenant = tenant?;
            let applied = db.existing_store(&tenant).and_then(|store| {
                let before = store.schema();
                Ok(before.family() == schema.family() && self.apply(db, &tenant, schema)? != before)
            });
            changed += u64::from(matches!(applied, Ok(true)));
            let place = |cause: &dyn std::fmt::Display| {
                format!("the store {:?}: {cause}", tenant.to_string())
            };
            outcome = outcome
                .and(applied.map(drop).map_err(|error| reword(&error, |cause| place(&cause))));
        }
        outcome?;
        let sentence = format!("Gave {} the schema {}.", counted(changed, "store"), schema.id());
        out.answer(&json!({"schema": schema.id(), "stores": changed}), sentence)
    }

    /// Returns the store's schema afterwards.
    fn apply(
        &self,
        db: &Place,
        tenant: &TenantPath,
        schema: &lodger::Schema,
    ) -> lodger::Result<lodger::Schema> {
        let store = db.store(tenant, schema.clone())?;
        if self.revert {
            store.revert()?;
        }
        self.throttle.run(&store, Build::pending())?;
        store.read(|tx| Ok(tx.schema()))
    }
}
