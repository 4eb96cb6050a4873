//! Two users' notes: save, look up, rank, search, and sync to a second device.

use std::collections::BTreeMap;

use lodger::{Database, RecordStore, Result, SyncToken};
use notes::Note;

#[allow(unreachable_pub, reason = "generated code is public")]
mod notes {
    lodger::include_schema!("notes");
}

fn main() -> Result<()> {
    // `Database::open("data")` would keep it in a folder.
    let db = Database::temporary()?;
    let ada = RecordStore::open(&db, ["user", "ada", "notes"], notes::schema())?;
    let ben = RecordStore::open(&db, ["user", "ben", "notes"], notes::schema())?;

    ada.write(|tx| {
        tx.save(&note(
            "n1",
            "Annual plan",
            "The annual plan needs a budget by March.",
            5,
            "money",
        ))?;
        tx.save(&note("n2", "Taxes", "Send last year's budget to the accountant.", 2, "money"))?;
        tx.save(&note("n3", "Offsite", "Plan a day of walking.", 4, "fun"))
    })?;
    ben.write(|tx| tx.save(&note("n1", "Groceries", "Bread and tea, on a budget.", 1, "money")))?;

    ada.read(|tx| {
        let first: Option<Note> = tx.load(("work", "n1"))?;
        println!("Ada's n1: {}", first.map_or("missing".into(), |note| note.title));

        for note in tx.query(Note::query().filter(Note::TAGS.contains("money")).limit(20))? {
            println!("Tagged money: {}", note.title);
        }

        let ahead = tx.rank(Note::TOP.group("work"), 3)?;
        let all = tx.aggregate(Note::PER_FOLDER.group("work"))?;
        println!("{ahead} of {all} notes have more than 3 stars");

        for hit in
            tx.search(Note::WORDS.matching("\"annual plan\" budg*").snippets(60).limit(10))?
        {
            println!("Found: {}", hit.snippet.map(|snippet| snippet.to_html()).unwrap_or_default());
        }
        Ok(())
    })?;
    println!("Ben has {} note of his own", ben.read(|tx| tx.count(Note::query()))?);

    let mut phone = Device::default();
    println!("Ada's phone gets {} changes", phone.sync(&ada)?);
    ada.write(|tx| {
        tx.delete::<Note>(("work", "n2"))?;
        tx.save(&note("n3", "Offsite in May", "Plan a day of walking.", 4, "fun"))
    })?;
    println!("After two edits it gets {} more", phone.sync(&ada)?);
    println!("It now has {:?}", phone.titles.values().collect::<Vec<_>>());
    Ok(())
}

fn note(id: &str, title: &str, body: &str, stars: u32, tag: &str) -> Note {
    let [id, title, body, tag] = [id, title, body, tag].map(String::from);
    Note { folder: "work".into(), id, title, body, stars, tags: vec![tag], ..Note::default() }
}

/// A copy of one user's titles. The token is all the bookkeeping that it needs.
#[derive(Default)]
struct Device {
    titles: BTreeMap<String, String>,
    token: Option<SyncToken>,
}

impl Device {
    /// Returns how many changes it received.
    fn sync(&mut self, store: &RecordStore) -> Result<usize> {
        let mut received = 0;
        loop {
            let batch = store.changes(self.token.as_ref())?;
            for change in batch.changes {
                match change.record {
                    Some(record) => {
                        self.titles.insert(change.key.to_string(), record.decode::<Note>()?.title)
                    }
                    None => self.titles.remove(&change.key.to_string()),
                };
                received += 1;
            }
            self.token = Some(batch.token);
            if !batch.more {
                return Ok(received);
            }
        }
    }
}
