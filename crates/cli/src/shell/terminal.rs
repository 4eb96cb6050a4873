//! The shell for a person: a prompt, line editing and history.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use lodger::{Error, ErrorKind};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use signal_hook::consts::SIGINT;

use super::Session;
use super::completion::Names;
use super::statements::Statements;
use crate::escape;
use crate::failure::{Failure, Result};
use crate::output::{Form, Output};

const HISTORY_LINES: usize = 1000;

struct Terminal {
    editor: Editor<Names, FileHistory>,
    history: Option<PathBuf>,
}

pub(super) fn run(session: &mut Session, out: &mut Output) -> Result<()> {
    let mut terminal = Terminal::open().map_err(unusable)?;
    // The first Ctrl-C asks a statement to stop, and a second ends the process.
    signal_hook::flag::register_conditional_default(SIGINT, Arc::clone(&out.interrupt))
        .and_then(|_| signal_hook::flag::register(SIGINT, Arc::clone(&out.interrupt)))
        .map_err(|error| unusable(error.into()))?;
    out.remark("Type `help` for the commands, and Ctrl-D to leave.")?;

    while !session.has_ended
        && let Some(text) = terminal.read(session)?
    {
        out.interrupt.store(false, Relaxed);
        for (_, statement) in Statements::new(text.lines().map(|line| Ok(line.to_owned()))) {
            match session.execute(&statement?, &mut |question| terminal.ask(question), out) {
                Ok(()) if !session.has_ended => continue,
                Ok(()) => {}
                Err(Failure::PipeClosed) => return Ok(()),
                Err(failure) => _ = failure.report(out.form == Form::Document),
            }
            break;
        }
    }
    Ok(())
}

impl Terminal {
    fn open() -> rustyline::Result<Self> {
        let config = Config::builder()
            .completion_type(CompletionType::List)
            .history_ignore_space(true)
            .max_history_size(HISTORY_LINES)?;
        let mut editor = Editor::with_config(config.build())?;
        let history = match std::env::var_os("LODGER_HISTORY") {
            Some(path) => (!path.is_empty()).then(|| path.into()),
            None => std::env::home_dir().map(|home| home.join(".lodger_history")),
        };
        // There is none at first, and the shell is of use without.
        history.iter().for_each(|path| drop(editor.load_history(path)));
        Ok(Self { editor, history })
    }

    /// Returns `None` when the user leaves.
    fn read(&mut self, session: &mut Session) -> Result<Option<String>> {
        let tenant = session.tenant.as_ref().map_or("lodger".to_owned(), ToString::to_string);
        let mode = if session.db.read_only { " (read-only)" } else { "" };
        self.editor.set_helper(Some(Names::of(session)));
        let read = self.editor.readline(&format!("{}{mode}> ", escape::line(&tenant)));
        self.editor.set_helper(None);
        match read {
            Ok(text) => {
                self.editor.add_history_entry(&text).map_err(unusable)?;
                self.history.iter().for_each(|path| drop(self.editor.append_history(path)));
                Ok(Some(text))
            }
            Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
            Err(ReadlineError::Eof) => Ok(None),
            Err(error) => Err(unusable(error)),
        }
    }

    fn ask(&mut self, question: &str) -> Result<bool> {
        match self.editor.readline(&format!("{} [y/N] ", escape::line(question))) {
            Ok(answer) => Ok(["y", "yes"].contains(&&*answer.trim().to_lowercase())),
            Err(ReadlineError::Interrupted | ReadlineError::Eof) => Ok(false),
            Err(error) => Err(unusable(error)),
        }
    }
}

fn unusable(error: ReadlineError) -> Failure {
    Error::new(ErrorKind::Storage, format!("can't use the terminal: {error}")).into()
}
