//! What Tab offers: commands and their flags, and the tenants, types, fields and indexes of the database.

use std::sync::Arc;

use lodger::TenantPath;
use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};
use serde::Deserialize;

use super::statements::is_select;
use super::{Session, grammar};
use crate::escape;
use crate::place::Place;

const KEYWORDS: [&str; 14] = [
    "SELECT", "FROM", "WHERE", "ORDER BY", "LIMIT", "OFFSET", "AND", "BETWEEN", "LIKE", "NOT",
    "NULL", "ASC", "DESC", "count(*)",
];

/// So many tenants are looked at for one press of Tab.
const TENANTS_SEARCHED: usize = 100_000;

pub(super) struct Names {
    commands: clap::Command,
    place: Option<Arc<Place>>,
    tenant: Option<TenantPath>,
}

/// The part of a schema's JSON that has names.
#[derive(Default, Deserialize)]
struct Outline {
    types: Vec<RecordType>,
}

#[derive(Deserialize)]
struct RecordType {
    name: String,
    fields: Vec<Named>,
    indexes: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

impl Names {
    pub(super) fn of(session: &mut Session) -> Self {
        let place = session.place().ok();
        Self { commands: grammar::definition(session), place, tenant: session.tenant.clone() }
    }

    /// Returns all that could stand for `partial`, which follows `before` in `line`.
    fn candidates(&self, line: &str, before: &[&str], partial: &str) -> Vec<String> {
        let command = before
            .iter()
            .try_fold(&self.commands, |command, word| command.find_subcommand(word).ok_or(command));
        let (Ok(command) | Err(command)) = command;
        let previous = before.last().map(|word| word.to_lowercase()).unwrap_or_default();
        let next_argument =
            command.get_positionals().next().filter(|_| previous == command.get_name());
        let value_name =
            next_argument.and_then(|arg| arg.get_value_names()?.first()).map(|name| name.as_str());

        match (&*previous, value_name) {
            ("from", _) | (_, Some("TYPE")) => {
                self.outline().types.iter().map(|it| it.short_name().to_owned()).collect()
            }
            _ if before.first().is_some_and(|word| is_select(word)) => {
                let keywords =
                    KEYWORDS.iter().filter(|_| !partial.is_empty()).map(ToString::to_string);
                let fields = self.fields(line);
                let is_field = fields.iter().any(|field| field.starts_with(partial));
                if is_field { fields } else { keywords.collect() }
            }
            _ if partial.starts_with('-') => {
                let flags = command.get_arguments().filter(|arg| !arg.is_hide_set());
                flags.filter_map(|arg| Some(format!("--{}", arg.get_long()?))).collect()
            }
            ("--tenant" | "--delete" | "--delete-under", _) | (_, Some("TENANT" | "PREFIX")) => {
                self.tenants(partial)
            }
            (_, Some("INDEX")) => self
                .outline()
                .types
                .into_iter()
                .flat_map(|it| it.indexes)
                .map(|it| it.name)
                .collect(),
            _ if command.has_subcommands() => {
                let commands = command
                    .get_subcommands()
                    .filter(|it| !it.is_hide_set())
                    .map(clap::Command::get_name);
                let others =
                    ["help", "SELECT", "EXPLAIN"].into_iter().filter(|_| before.is_empty());
                commands.chain(others).map(str::to_owned).collect()
            }
            _ if before.iter().any(|word| ["--where", "--order-by"].contains(word)) => {
                self.fields(line)
            }
            _ => Vec::new(),
        }
    }

    fn outline(&self) -> Outline {
        let read = || {
            let store = self.place.as_ref()?.existing_store(self.tenant.as_ref()?).ok()?;
            serde_json::to_value(store.schema()).and_then(serde_json::from_value).ok()
        };
        read().unwrap_or_default()
    }

    /// Returns those of the type that the line names, or else of all.
    fn fields(&self, line: &str) -> Vec<String> {
        let mut types = self.outline().types;
        let is_named = |it: &RecordType| {
            line.split(is_separator).any(|word| word == it.name || word == it.short_name())
        };
        if types.iter().any(is_named) {
            types.retain(is_named);
        }
        types.into_iter().flat_map(|it| it.fields).map(|field| field.name).collect()
    }

    fn tenants(&self, partial: &str) -> Vec<String> {
        let parent = partial
            .rsplit_once('/')
            .map_or(Ok(TenantPath::default()), |(parent, _)| parent.parse());
        let (Some(place), Ok(parent)) = (&self.place, parent) else { return Vec::new() };
        let paths = place.tenants_under(&parent).take(TENANTS_SEARCHED).map_while(Result::ok);
        paths.map(|path| path.to_string()).collect()
    }
}

impl RecordType {
    fn short_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || "(),;'\"=<>!".contains(c)
}

impl Completer for Names {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let statement = line[..cursor].rsplit(';').next().unwrap_or_default();
        let partial = statement.rsplit(is_separator).next().unwrap_or_default();
        let before = statement[..statement.len() - partial.len()].split(is_separator);
        let before = Vec::from_iter(before.filter(|word| !word.is_empty()));

        let mut names = self.candidates(line, &before, partial);
        // A path is a user's text, and must not command the terminal.
        names.retain(|name| escape::line(name) == *name);
        if names.iter().any(|name| name.starts_with(partial)) {
            names.retain(|name| name.starts_with(partial));
        } else {
            names.retain(|name| name.to_lowercase().starts_with(&partial.to_lowercase()));
        }
        names.sort();
        names.dedup();
        let typed = |name: String| match shlex::try_quote(&name) {
            Ok(quoted) if !KEYWORDS.contains(&&*name) => quoted.into_owned(),
            _ => name,
        };
        Ok((cursor - partial.len(), names.into_iter().map(typed).collect()))
    }
}

impl Validator for Names {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        Ok(if context.input().ends_with('\\') {
            ValidationResult::Incomplete
        } else {
            ValidationResult::Valid(None)
        })
    }
}

impl Hinter for Names {
    type Hint = String;
}

impl Highlighter for Names {}

impl Helper for Names {}
