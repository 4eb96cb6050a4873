//! The server: sync, one rule of its own, and the web page.

use std::time::Duration;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::get;
use lodger::{Database, Error, ErrorKind};
use lodger_sync::{Auth, Server};

use crate::notes::{self, Note};
use crate::{FRIEND, OWNER, Outcome};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/web/dist/page.js");

pub(crate) fn run(folder: &str, address: &str) -> Outcome {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|error| error.to_string())?;

    let server = Server::new(Database::open(folder)?, notes::schema(), Auth::secret(secret)?);
    let server = server.validate(|_user, _tx, edit| {
        let record = edit.new.as_ref().filter(|record| record.is::<Note>());
        let note: Option<Note> = record.map(|record| record.decode()).transpose()?;
        if note.is_some_and(|note| note.title.chars().count() > 80) {
            return Err(Error::new(ErrorKind::InvalidRecord, "a title can have 80 characters"));
        }
        Ok(())
    });

    let unbuilt =
        "document.body.textContent = 'Run `npm ci && npm run build` in examples/notes/web.'";
    let script = async move || {
        ([(CONTENT_TYPE, "text/javascript")], std::fs::read(SCRIPT).unwrap_or(unbuilt.into()))
    };
    let page = Router::new()
        .route("/", get(Html(include_str!("../web/index.html"))))
        .route("/page.js", get(script));
    let running = server.build()?.listen(address)?.merge(page).spawn()?;

    // A browser doesn't send what follows the `#`.
    let link = |user| {
        lodger_sync::sign(secret, user, Duration::from_hours(24))
            .map(|jwt| format!("{}/#{jwt}", running.url()))
    };
    println!("{}\n{FRIEND}: {}", link(OWNER)?, link(FRIEND)?);
    eprintln!("Open the first link, or give it to a device. Enter stops the server.");
    std::io::stdin().read_line(&mut String::new())?;
    Ok(())
}
