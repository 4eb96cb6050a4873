//! A device in the terminal. It reads and writes a store of its own, and one line keeps that in step.

use lodger::{Database, RecordStore};
use lodger_sync::Client;

use crate::commands::{self, Desk};
use crate::notes::{self, Attachment, Note};
use crate::{OWNER, Outcome};

pub(crate) fn run(folder: &str, link: &str) -> Outcome {
    let (url, jwt) = link.split_once('#').ok_or("give the whole link that the server prints")?;
    let store = RecordStore::open(&Database::open(folder)?, ["user", OWNER], notes::schema())?;
    work(Desk { client: Client::new(url, jwt), store, notebook: String::new() })
}

/// Opens the first notebook that another user has shared with this one.
pub(crate) fn join(folder: &str, link: &str) -> Outcome {
    let (url, jwt) = link.split_once('#').ok_or("give the whole link that the server prints")?;
    let client = Client::new(url, jwt);
    let store = RecordStore::open(&Database::open(folder)?, ["user", OWNER], notes::schema())?;
    let Some(share) = client.shared_with_me()?.into_iter().next() else {
        // It deletes a notebook whose share has been revoked.
        client.sync(&store)?;
        return Err("nothing is shared with you".into());
    };
    work(Desk { client: client.zones([&share.zone]), store, notebook: share.zone })
}

fn work(desk: Desk) -> Outcome {
    let _sync = desk.client.start(&desk.store)?;
    let shown = desk.store.clone();
    std::thread::spawn(move || show(&shown));
    eprintln!("{}", commands::HELP);
    for line in std::io::stdin().lines() {
        desk.obey(&line?).unwrap_or_else(|error| eprintln!("{error}"));
    }
    Ok(())
}

/// Prints the notes and the conflicts whenever they change, here or elsewhere.
fn show(store: &RecordStore) -> Outcome {
    let screens = store.live(|tx| {
        let notes = tx.query(Note::query().order_by(Note::TITLE).limit(100))?.items;
        let keys = notes.iter().map(|note| (&*note.notebook, &*note.id));
        let attachments = tx.referrers(Attachment::ATTACHMENT_NOTE_REFERENCE, keys)?;
        Ok((notes, attachments, tx.conflicts().collect::<Result<Vec<_>, _>>()?))
    });
    for screen in screens {
        let (notes, attachments, conflicts) = screen?;
        let notes = notes.iter().zip(attachments).map(|(note, attachments)| {
            let files = " +file".repeat(attachments.len());
            let bin = if note.purge_at.is_some() { " in the bin" } else { "" };
            format!("{} ({}){files}{bin}", note.title.escape_debug(), note.likes)
        });
        println!("notes: {}", Vec::from_iter(notes).join(", "));
        for conflict in conflicts {
            println!("not kept: {:?}, {:?} {}", conflict.lost, conflict.reason, conflict.message);
        }
    }
    Ok(())
}
