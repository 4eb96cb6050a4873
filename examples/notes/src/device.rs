//! A device in the terminal. It reads and writes a store of its own, and one line keeps that in step.

use lodger::{Database, RecordStore, Writer};
use lodger_sync::Client;

use crate::notes::{self, Note};
use crate::{Outcome, USER};

pub(crate) fn run(folder: &str, link: &str) -> Outcome {
    let (url, jwt) = link.split_once('#').ok_or("give the whole link that the server prints")?;
    let store = RecordStore::open(&Database::open(folder)?, ["user", USER], notes::schema())?;
    let _sync = Client::new(url, jwt).start(&store)?;

    let shown = store.clone();
    std::thread::spawn(move || show(&shown));
    eprintln!("Type `add TITLE`, `like TITLE`, `delete TITLE` or `dismiss`. It works offline too.");
    for line in std::io::stdin().lines() {
        let line = line?;
        let (command, title) = line.split_once(' ').unwrap_or((&line, ""));
        store.write(|tx| obey(tx, command, title))?;
    }
    Ok(())
}

fn obey(tx: &mut Writer<'_>, command: &str, title: &str) -> lodger::Result<()> {
    match (command, tx.first(Note::query().filter(Note::TITLE.eq(title)))?) {
        ("add", _) => {
            let id = format!("{:032x}", fastrand::u128(..));
            tx.save(&Note { id, title: title.to_owned(), likes: 0 })
        }
        ("like", Some(note)) => tx.save(&Note { likes: note.likes.saturating_add(1), ..note }),
        ("delete", Some(note)) => tx.delete::<Note>(&*note.id).map(drop),
        ("dismiss", _) => {
            let conflicts: Vec<_> = tx.conflicts().collect::<Result<_, _>>()?;
            conflicts.iter().try_for_each(|conflict| tx.dismiss(conflict))
        }
        _ => {
            eprintln!("There is no such command or note.");
            Ok(())
        }
    }
}

/// Prints the notes and the conflicts whenever they change, here or elsewhere.
fn show(store: &RecordStore) -> Outcome {
    let screens = store.live(|tx| {
        let notes = tx.query(Note::query().order_by(Note::TITLE).limit(100))?.items;
        Ok((notes, tx.conflicts().collect::<Result<Vec<_>, _>>()?))
    });
    for screen in screens {
        let (notes, conflicts) = screen?;
        let notes =
            notes.iter().map(|note| format!("{} ({})", note.title.escape_debug(), note.likes));
        println!("notes: {}", Vec::from_iter(notes).join(", "));
        for conflict in conflicts {
            println!("not kept: {:?}, {:?} {}", conflict.lost, conflict.reason, conflict.message);
        }
    }
    Ok(())
}
