//! The commands as the shell takes them: the same definitions, with `DB` and `TENANT` filled in.

use clap::builder::{Resettable, StringValueParser, TypedValueParser};
use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use lodger::TenantPath;

use super::Session;
use crate::commands::Command;
use crate::failure::{Failure, Result, invalid};

/// They run for good, need the folder closed, or make no sense here.
const LEFT_OUT: [&str; 4] = ["shell", "serve", "salvage", "completions"];

const QUERIES: &str = "\
Queries:
  SELECT * FROM Note WHERE stars >= 3 AND title LIKE 'Re:%' ORDER BY stars DESC LIMIT 10
  SELECT id, title FROM Note
  SELECT count(*) FROM Note WHERE slug IS NULL
  EXPLAIN SELECT * FROM Note WHERE folder = 'work'

`help COMMAND` has a command's arguments. Tab completes names.";

#[derive(Parser)]
#[command(name = "", bin_name = "", no_binary_name = true, about = None, long_about = None)]
#[command(help_template = "Commands:\n{subcommands}{after-help}", after_help = QUERIES)]
pub(super) struct Line {
    #[command(subcommand)]
    pub(super) action: Action,

    /// Print one JSON document
    #[arg(long, global = true, display_order = 100)]
    pub(super) json: bool,

    #[arg(long, global = true, hide = true)]
    pub(super) read_only: bool,
}

#[derive(Subcommand)]
pub(super) enum Action {
    /// Choose the store that later statements work on, or none
    Use {
        /// The store's path, such as user/42
        #[arg(id = "store", value_name = "TENANT")]
        tenant: Option<TenantPath>,
    },
    /// Show how long each statement takes, or not
    Timing {
        #[arg(value_enum, default_value = "on")]
        switch: Switch,
    },
    /// Leave the shell, as Ctrl-D does
    #[command(alias = "quit")]
    Exit,
    #[command(flatten)]
    Command(Box<Command>),
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Switch {
    On,
    Off,
}

pub(super) fn parse(statement: &str, session: &Session) -> Result<Line> {
    let words = shlex::split(statement).ok_or_else(|| invalid("a quote isn't closed"))?;
    check(&words)?;
    let matches = definition(session).try_get_matches_from(words).map_err(Failure::Usage)?;
    Line::from_arg_matches(&matches).map_err(Failure::Usage)
}

pub(super) fn definition(session: &Session) -> clap::Command {
    let line = Line::command()
        .mut_arg("read_only", |flag| flag.default_value(session.db.read_only.to_string()));
    line.mut_subcommands(|command| {
        let is_left_out = LEFT_OUT.contains(&command.get_name());
        fill_in(command, session).hide(is_left_out)
    })
}

fn fill_in(command: clap::Command, session: &Session) -> clap::Command {
    let command = command.mut_args(|arg| match arg.get_id().as_str() {
        "location" if arg.get_value_names().is_some_and(|names| names == ["DB"]) => {
            let location = session.db.location.clone();
            let parser = StringValueParser::new().try_map(move |given| {
                given.is_empty().then(|| location.clone()).ok_or("the shell has one database")
            });
            arg.long("db").hide(true).required(false).default_value("").value_parser(parser)
        }
        "tenant" if arg.is_positional() => fill_in_tenant(arg, session),
        _ => arg,
    });
    // These spell `DB` and `TENANT` out.
    let command = command.override_usage(Resettable::Reset).after_help(Resettable::Reset);
    command.mut_subcommands(|command| fill_in(command, session))
}

/// Another store can still be named: as before if that was optional, and otherwise by `--tenant`.
fn fill_in_tenant(arg: Arg, session: &Session) -> Arg {
    let arg = if arg.is_required_set() { arg.long("tenant") } else { arg };
    match &session.tenant {
        Some(tenant) => arg
            .required(false)
            .required_unless_present(Resettable::Reset)
            .default_value(tenant.to_string()),
        None => arg.help("The store, unless one has been chosen with `use`"),
    }
}

/// Gives advice where the parser would only be puzzled.
fn check(words: &[String]) -> lodger::Result<()> {
    let lowered = Vec::from_iter(words.iter().take(2).map(|word| word.to_lowercase()));
    let start = Vec::from_iter(lowered.iter().map(String::as_str));
    let advice = match start[..] {
        ["delete", "from"] => "to delete, write: delete TYPE --where \"CONDITION\"".to_owned(),
        ["insert" | "update", ..] => "to save records, write: import TYPE FILE".to_owned(),
        ["import", ..] | ["schema", "infer"] | ["asset", "put"]
            if words.iter().any(|word| word == "-") =>
        {
            "the shell reads its own statements from standard input; name a file".to_owned()
        }
        [name, ..] if LEFT_OUT.contains(&name) => format!("run `lodger {name}` outside the shell"),
        _ => return Ok(()),
    };
    Err(invalid(advice))
}
