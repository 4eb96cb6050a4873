//! What can be typed into a device.

use std::fs::File;
use std::time::{Duration, SystemTime};

use lodger::{Access, Error, ErrorKind, Reader, RecordStore, Result};
use lodger_sync::Client;

use crate::Outcome;
use crate::notes::{Attachment, Note};

pub(crate) const HELP: &str = "Type `add`, `like`, `bin` or `delete` and a title, `attach FILE TITLE`, \
`download FILE TITLE`, `move NOTEBOOK TITLE`, `share NOTEBOOK USER`, `revoke NOTEBOOK USER` or `dismiss`.";

/// A real bin would wait for a month.
const TIME_IN_BIN: Duration = Duration::from_secs(60);

pub(crate) struct Desk {
    pub(crate) client: Client,
    pub(crate) store: RecordStore,
    /// Where new notes go.
    pub(crate) notebook: String,
}

impl Desk {
    pub(crate) fn obey(&self, line: &str) -> Outcome {
        let Self { client, store, notebook } = self;
        let (command, rest) = line.split_once(' ').unwrap_or((line, ""));
        let (first, second) = rest.split_once(' ').unwrap_or((rest, ""));
        match command {
            "add" => {
                let (notebook, title) = (notebook.clone(), rest.to_owned());
                store.save(&Note { notebook, id: new_id(), title, ..Note::default() })?;
            }
            "like" => self.change(rest, |note| note.likes = note.likes.saturating_add(1))?,
            "bin" => self.change(rest, |note| {
                note.purge_at = Some((SystemTime::now() + TIME_IN_BIN).into())
            })?,
            // In these two, the attachments follow the note.
            "delete" => store.write(|tx| tx.delete::<Note>(key(find(tx, rest)?)).map(drop))?,
            "move" => store.write(|tx| tx.move_to_zone::<Note>(key(find(tx, second)?), first))?,
            "attach" => self.attach(first, second)?,
            "download" => self.download(first, second)?,
            "share" => client.share(store.path(), first, second, Access::Write)?,
            "revoke" => client.share(store.path(), first, second, Access::None)?,
            "dismiss" => store.write(|tx| {
                let conflicts: Vec<_> = tx.conflicts().collect::<Result<_>>()?;
                conflicts.iter().try_for_each(|conflict| tx.dismiss(conflict))
            })?,
            _ => return Err(HELP.into()),
        }
        Ok(())
    }

    fn change(&self, title: &str, edit: impl Fn(&mut Note)) -> Result<()> {
        self.store.write(|tx| {
            let mut note = find(tx, title)?;
            edit(&mut note);
            tx.save(&note)
        })
    }

    fn attach(&self, path: &str, title: &str) -> Outcome {
        let file = Some(self.store.put_asset(File::open(path)?)?);
        Ok(self.store.write(|tx| {
            let (notebook, note) = key(find(tx, title)?);
            tx.save(&Attachment { notebook, id: new_id(), note, file: file.clone() })
        })?)
    }

    fn download(&self, path: &str, title: &str) -> Outcome {
        let attachments = self.store.read(|tx| {
            tx.referrers(Attachment::ATTACHMENT_NOTE_REFERENCE, [key(find(tx, title)?)])
        })?;
        let asset =
            attachments.into_iter().flatten().find_map(|it| it.file).ok_or("It has no file.")?;
        self.client.fetch(&self.store, &asset)?;
        let bytes =
            std::io::copy(&mut self.store.open_asset(&asset)?, &mut File::create_new(path)?)?;
        println!("wrote {bytes} bytes");
        Ok(())
    }
}

fn find(tx: &Reader<'_>, title: &str) -> Result<Note> {
    let note = tx.first(Note::query().filter(Note::TITLE.eq(title)))?;
    note.ok_or_else(|| Error::new(ErrorKind::NotFound, "There is no such note."))
}

fn key(note: Note) -> (String, String) {
    (note.notebook, note.id)
}

fn new_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}
