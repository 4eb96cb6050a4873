use clap::Args;
use lodger::{AnyRecord, Error, ErrorKind, RecordKey, Stored, Version};
use serde::Serialize;

use crate::address::Store;
use crate::failure::Result;
use crate::output::{Form, Output};

/// Print the record with a primary key
#[derive(Args)]
#[command(after_help = "Example:\n  lodger get db user/42 Note inbox 17")]
pub(crate) struct Get {
    #[command(flatten)]
    store: Store,

    /// The short or full name of the record's message
    #[arg(value_name = "TYPE")]
    record_type: String,

    /// The primary key, one argument a field, zone first
    #[arg(required = true, allow_negative_numbers = true)]
    key: Vec<String>,
}

#[derive(Serialize)]
struct Tagged {
    record: AnyRecord,
    tag: Version,
}

impl Get {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let key = RecordKey::new(self.record_type, self.key);
        let found = self.store.open()?.read(|tx| tx.load::<Stored<AnyRecord>>(&key))?;
        let Stored { record, version, .. } =
            found.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no {key}")))?;
        match out.form {
            Form::Document => out.object(&Tagged { record, tag: version }),
            Form::Table | Form::Lines => out.object(&record),
        }
    }
}
