//! What the examples in the manual and the API docs take for granted.

use lodger::{Database, RecordStore, Result};
pub use notes::Note;

#[allow(missing_docs, reason = "the schema has no comments")]
pub mod notes {
    lodger::include_schema!("notes");
}

/// Returns a database, its one store, and the one note in that.
pub fn setting() -> Result<(Database, RecordStore, Note)> {
    let db = Database::temporary()?;
    let store = RecordStore::open(&db, ["example"], notes::schema())?;
    let [folder, id, title] = ["work", "n1", "Annual plan"].map(String::from);
    let note = Note { folder, id, title, stars: 3, ..Note::default() };
    store.save(&note).map(|()| (db, store, note))
}
