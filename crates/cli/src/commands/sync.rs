//! `lodger sync`: makes a local store a device of a server's.

use std::path::{Path, PathBuf};

use clap::Args;
use lodger::{ErrorKind, RecordStore};
use lodger_sync::{Client, State, Status};
use serde_json::{Value, json};

use crate::address::Store;
use crate::building;
use crate::failure::{Result, read};
use crate::output::{LOOK_FOR_INTERRUPT, Output, counted, progress};
use crate::proto::ImportPath;

/// Send a local store's edits to a server, and take the server's changes
#[derive(Args)]
#[command(after_help = "Example:
  lodger sync laptop user/ada https://sync.example.com --token-file ada.jwt --schema notes.proto")]
pub(crate) struct Sync {
    #[command(flatten)]
    store: Store,

    /// The server
    url: String,

    /// The file with the JWT, which is read again whenever the server refuses that
    #[arg(long, value_name = "FILE")]
    token_file: PathBuf,

    /// The schema; needed only to create or upgrade the local store
    #[arg(long, value_name = "FILE.proto")]
    schema: Option<PathBuf>,

    #[command(flatten)]
    imports: ImportPath,

    /// Pull only this zone; may be repeated
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    zone: Vec<String>,

    /// Also fetch the assets that the records refer to
    #[arg(long)]
    assets: bool,

    /// Go on, and report each time that something has changed and the store is in step again
    #[arg(long)]
    follow: bool,

    /// Trust the certificates in this PEM file, in place of the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,

    /// Allow http:// to another machine, for a network that is private
    #[arg(long)]
    allow_http: bool,
}

impl Sync {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let file = self.token_file.clone();
        read(&file)?;
        let client = Client::refreshing(&self.url, move || read_jwt(&file));
        let client = client.zones(&self.zone).fetch_assets(self.assets).allow_http(self.allow_http);
        let client = self
            .ca_file
            .as_deref()
            .map(read)
            .transpose()?
            .into_iter()
            .fold(client, Client::authority);
        let store = self.store.open_or_create(self.schema.as_deref(), &self.imports)?;
        if self.follow {
            return follow(&client, &store, out);
        }

        let spinner = progress::spinner("Syncing".to_owned());
        let status = client.sync_with(&store, |status| {
            spinner.set_message(format!(
                "Syncing: {} sent, {} received",
                status.pushed, status.pulled
            ));
        })?;
        drop(spinner);
        building::finish(&store, out)?;
        report(&status, None, out)
    }
}

fn follow(client: &Client, store: &RecordStore, out: &mut Output) -> Result<()> {
    let device = client.start(store)?;
    let mut status = device.status();
    let mut reported: Option<Status> = None;
    let mut told = None;
    loop {
        match (status.state, &status.error) {
            (State::Stopped, Some(error)) => return Err(error.clone().into()),
            (State::Retrying, Some(error)) if told.replace(error.to_string()) != told => {
                out.remark(format_args!("Trying again: {error}"))?;
            }
            (State::InStep, _) if reported.as_ref() != Some(&status) => {
                report(&status, reported.as_ref(), out)?;
                reported = Some(status.clone());
                told = None;
            }
            _ => {}
        }
        status = device.wait_for_change(&status, LOOK_FOR_INTERRUPT);
        out.check_interrupt()?;
    }
}

/// Prints what has happened since an `earlier` status.
fn report(status: &Status, earlier: Option<&Status>, out: &mut Output) -> Result<()> {
    let since = |count: fn(&Status) -> u64| count(status) - earlier.map_or(0, count);
    let [pushed, pulled, conflicts] =
        [since(|it| it.pushed), since(|it| it.pulled), since(|it| it.conflicts)];
    let mut answer = json!({"pushed": pushed, "pulled": pulled, "conflicts": conflicts});
    if status.unsent > 0 {
        answer["unsent"] = json!(status.unsent);
        out.remark(format_args!(
            "The server's schema is too old for edits of {}.",
            counted(status.unsent, "record")
        ))?;
    }
    let [sent, received] = [counted(pushed, "edit"), counted(pulled, "change")];
    out.answer(
        &answer,
        format_args!(
            "Sent {sent} and received {received}, with {}.",
            counted(conflicts, "conflict")
        ),
    )?;
    out.flush()
}

/// Takes a JWT by itself, or as `lodger token` prints it into a file.
fn read_jwt(file: &Path) -> lodger::Result<String> {
    let bytes = read(file)
        .map_err(|error| lodger::Error::new(ErrorKind::PermissionDenied, error.to_string()))?;
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}');
    let printed = serde_json::from_str::<Value>(text).unwrap_or_default();
    Ok(printed["token"].as_str().unwrap_or(text).to_owned())
}
