//! `lodger get`: prints one record.

use clap::Args;
use lodger::{AnyRecord, Error, ErrorKind, RecordKey, Stored, Version};
use serde::Serialize;

use crate::address::Records;
use crate::failure::Result;
use crate::output::{Form, Output, rfc3339};

/// Print the record with a primary key, and when it was created and modified
#[derive(Args)]
#[command(after_help = "Example:\n  lodger get db user/42 Note inbox 17")]
pub(crate) struct Get {
    #[command(flatten)]
    records: Records,

    /// The primary key, one argument a field, zone first
    #[arg(required = true, allow_negative_numbers = true)]
    key: Vec<String>,
}

#[derive(Serialize)]
struct Tagged<'a> {
    record: AnyRecord,
    tag: Version,
    created: &'a str,
    modified: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    modified_by: Option<String>,
}

impl Get {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let key = RecordKey::new(self.records.type_name, self.key);
        let found = self.records.store.open()?.read(|tx| tx.load::<Stored<AnyRecord>>(&key))?;
        let Stored { record, version, created, modified, modified_by, .. } =
            found.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no {key}")))?;
        let [created, modified] = &[created, modified].map(rfc3339);
        match out.form {
            Form::Document => {
                out.object(&Tagged { record, tag: version, created, modified, modified_by })
            }
            Form::Lines => out.object(&record),
            Form::Table => {
                out.object(&record)?;
                let by = modified_by.map(|user| format!(" by {user:?}")).unwrap_or_default();
                out.line(&format!("Created {created}, modified {modified}{by}, tag {version}"))
            }
        }
    }
}
