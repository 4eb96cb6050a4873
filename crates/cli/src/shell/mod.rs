//! `lodger shell`: keeps a database open, and runs [`statements`] from a [`terminal`] or a script.
//!
//! A statement is a [`select`], or one of the other commands in the shell's [`grammar`].

mod completion;
mod grammar;
mod select;
mod statements;
mod terminal;

use std::io::{self, BufRead, BufReader, IsTerminal};
use std::sync::Arc;
use std::time::Instant;

use clap::Args;
use encoding_rs_io::DecodeReaderBytesBuilder;
use lodger::{Error, ErrorKind, RecordStore, TenantPath};

use self::grammar::{Action, Line, Switch};
use self::statements::Statements;
use crate::address::{Db, existing_store};
use crate::commands::Command;
use crate::failure::{Failure, Result, invalid};
use crate::output::{Form, Output};
use crate::place::Place;

/// Look around in a database with SELECT and the other commands, or run a script of them from a pipe
#[derive(Args)]
#[command(after_help = "Examples:
  lodger shell db user/42 --read-only
  echo 'SELECT count(*) FROM Note' | lodger shell db user/42")]
pub(crate) struct Shell {
    #[command(flatten)]
    db: Db,

    /// The store to start in
    tenant: Option<TenantPath>,

    /// Delete without asking; a script can't delete otherwise
    #[arg(long)]
    yes: bool,
}

/// What lasts from one statement to the next.
struct Session {
    db: Db,
    /// `None` after a command that has opened the database by itself.
    place: Option<Arc<Place>>,
    tenant: Option<TenantPath>,
    asks: bool,
    is_timing: bool,
    has_ended: bool,
}

/// Puts a question to the user, and returns whether they agree.
type Ask<'a> = &'a mut dyn FnMut(&str) -> Result<bool>;

impl Shell {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let is_terminal = io::stdin().is_terminal();
        let mut session = Session {
            db: self.db,
            place: None,
            tenant: None,
            asks: !self.yes,
            is_timing: is_terminal,
            has_ended: false,
        };
        session.enter(self.tenant)?;
        if is_terminal { terminal::run(&mut session, out) } else { session.run_script(out) }
    }
}

impl Session {
    /// Stops at the first statement that fails.
    fn run_script(&mut self, out: &mut Output) -> Result<()> {
        let text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(io::stdin());
        let mut refuse = |_: &str| {
            Err(invalid("a script can delete only if the shell is started with --yes").into())
        };
        for (line, statement) in Statements::new(BufReader::new(text).lines()) {
            let outcome = statement
                .map_err(Failure::from)
                .and_then(|text| self.execute(&text, &mut refuse, out));
            outcome.map_err(|failure| failure.on_line(line))?;
            if self.has_ended {
                break;
            }
        }
        Ok(())
    }

    fn execute(&mut self, statement: &str, ask: Ask<'_>, out: &mut Output) -> Result<()> {
        self.place()?;
        if statements::is_select(statement) {
            let select = statement.parse()?;
            let store = self.store()?;
            return self.timed(out, |out| select::run(select, &store, out));
        }
        let Line { action, json, read_only } = match grammar::parse(statement, self) {
            Err(Failure::Usage(help)) if !help.use_stderr() => {
                return out.write(&help.to_string()).and(out.flush());
            }
            parsed => parsed?,
        };
        match action {
            Action::Use { tenant } => self.enter(tenant)?,
            Action::Timing { switch } => self.is_timing = switch == Switch::On,
            Action::Exit => self.has_ended = true,
            Action::Command(command) => {
                if command.has_own_options() || read_only != self.db.read_only {
                    self.place = None;
                }
                let form = out.form;
                out.form = if json { Form::Document } else { form };
                let outcome = self.run_command(*command, ask, out);
                out.form = form;
                outcome?;
            }
        }
        Ok(())
    }

    fn run_command(&self, command: Command, ask: Ask<'_>, out: &mut Output) -> Result<()> {
        if self.asks
            && !self.db.read_only
            && let Some(question) = command.deletion()?
            && !ask(&question)?
        {
            return Err(Error::new(ErrorKind::Cancelled, "nothing was deleted").into());
        }
        self.timed(out, |out| command.run(out))
    }

    fn timed(&self, out: &mut Output, work: impl FnOnce(&mut Output) -> Result<()>) -> Result<()> {
        let began = Instant::now();
        work(out).and(out.finish())?;
        if self.is_timing {
            out.remark(format_args!("Time: {:.1} ms", began.elapsed().as_secs_f64() * 1000.0))?;
        }
        Ok(())
    }

    /// A store that doesn't exist is refused, since its path is most likely mistyped.
    fn enter(&mut self, tenant: Option<TenantPath>) -> lodger::Result<()> {
        let place = self.place()?;
        tenant.iter().try_for_each(|tenant| existing_store(&place, tenant).map(drop))?;
        self.tenant = tenant;
        Ok(())
    }

    fn place(&mut self) -> lodger::Result<Arc<Place>> {
        let place = self.place.take().map_or_else(|| self.db.open().map(Arc::new), Ok)?;
        self.db.location.held = Arc::downgrade(&place);
        Ok(Arc::clone(self.place.insert(place)))
    }

    fn store(&mut self) -> lodger::Result<RecordStore> {
        let place = self.place()?;
        let unchosen = || invalid("choose a store first, with `use TENANT`; `tenants` lists them");
        existing_store(&place, self.tenant.as_ref().ok_or_else(unchosen)?)
    }
}
