//! What the child tells its parent, a line at a time. A line is one write, so a kill can't cut it.

use std::io::{self, Write};
use std::str::FromStr;

use anyhow::{Error, Result, bail};

use crate::Step;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Report {
    /// A commit has returned.
    Committed { version: u64, step: Step },
    /// The database has promised that everything up to this version is on disk.
    Durable { version: u64 },
}

impl Report {
    pub(crate) fn send(self) -> Result<()> {
        let line = match self {
            Self::Committed { version, step } => {
                format!("committed {version} {} {}\n", step.writer, step.number)
            }
            Self::Durable { version } => format!("durable {version}\n"),
        };
        Ok(io::stdout().write_all(line.as_bytes())?)
    }
}

impl FromStr for Report {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        Ok(match line.split(' ').collect::<Vec<_>>()[..] {
            ["committed", version, writer, number] => Self::Committed {
                version: version.parse()?,
                step: Step { writer: writer.parse()?, number: number.parse()? },
            },
            ["durable", version] => Self::Durable { version: version.parse()? },
            _ => bail!("the child said {line:?}"),
        })
    }
}
