//! What becomes of sync tokens, through deletions, purges, moves and restores.

use std::collections::HashMap;
use std::error::Error;
use std::io::Cursor;
use std::time::Duration;

use lodger::{Database, Feed, RecordStore, SyncToken};
use lodger_notes::{Note, notes};

const PATH: [&str; 1] = ["ada"];

/// A note is named `ZONE/ID`.
#[derive(goldenscript::Command)]
enum Command {
    Save(Vec<String>),
    Delete(Vec<String>),
    DeleteZone(String),
    DeleteTenant,
    /// Reads one batch with the device's token, and keeps the new one.
    Pull {
        device: String,
        #[arg(key)]
        limit: Option<usize>,
        #[arg(key)]
        zone: Option<String>,
    },
    /// Makes a device start again.
    Forget(String),
    /// Purges every deletion.
    Purge,
    Backup,
    Restore,
    Move,
}

struct History {
    db: Database,
    tokens: HashMap<String, SyncToken>,
    backup: Vec<u8>,
}

fn database() -> Database {
    crate::database_with(Database::options().keep_deletions(Duration::ZERO))
}

impl goldenscript::Runner for History {
    type Command = Command;

    fn run(
        &mut self,
        command: &Command,
        _: &goldenscript::Context,
    ) -> Result<String, Box<dyn Error>> {
        let store = RecordStore::open(&self.db, PATH, notes::schema())?;
        match command {
            Command::Save(names) => {
                for (folder, id) in names.iter().map(|name| name.split_once('/').unwrap()) {
                    store.save(&Note {
                        folder: folder.into(),
                        id: id.into(),
                        ..Note::default()
                    })?;
                }
            }
            Command::Delete(names) => {
                for key in names.iter().map(|name| name.split_once('/').unwrap()) {
                    store.write(|tx| tx.delete::<Note>(key))?;
                }
            }
            Command::DeleteZone(zone) => assert!(store.delete_zone(zone)?),
            Command::DeleteTenant => assert!(self.db.delete_tenant(PATH)?),
            Command::Pull { device, limit, zone } => {
                let feed = zone.iter().fold(Feed::new().limit(limit.unwrap_or(100)), Feed::zone);
                return Ok(format!("{device}: {}", self.pull(&store, device, &feed)));
            }
            Command::Forget(device) => drop(self.tokens.remove(device)),
            Command::Purge => {
                return Ok(format!("purged {}", self.db.maintain()?.deletions_purged));
            }
            Command::Backup => {
                self.backup.clear();
                store.backup(&mut self.backup)?;
            }
            Command::Restore => drop(self.db.restore_overwriting(Cursor::new(&self.backup))?),
            Command::Move => {
                let destination = database();
                self.db.move_tenant(PATH, &destination)?;
                self.db = destination;
            }
        }
        Ok(String::new())
    }
}

impl History {
    fn pull(&mut self, store: &RecordStore, device: &str, feed: &Feed) -> String {
        let batch = match store.read(|tx| tx.changes(feed, self.tokens.get(device))) {
            Ok(batch) => batch,
            Err(error) => return format!("{error:?}"),
        };
        self.tokens.insert(device.to_owned(), batch.token);
        let mut words = Vec::from_iter(batch.changes.iter().map(|change| {
            let key = Vec::from_iter(change.key.values().iter().map(ToString::to_string));
            let sign = if change.record.is_some() { '+' } else { '-' };
            format!("{sign}{}", key.join("/").replace('"', ""))
        }));
        words.push(if batch.more { "(more)" } else { "(in step)" }.to_owned());
        words.join(" ")
    }
}

#[test]
fn tokens_fare_as_the_scripts_say() {
    for name in ["tokens/paging", "tokens/purges", "tokens/restores", "tokens/zones"] {
        super::run(History { db: database(), tokens: HashMap::new(), backup: Vec::new() }, name);
    }
}
