//! The service. It keeps nothing about devices. A real one would authenticate the user.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use lodger::kv::unblock;
use lodger::{
    AnyRecord, Batch, Database, Edit, Error, ErrorKind, RecordStore, Stored, SyncToken, Value,
};

use crate::protocol::{Pulled, Push, Pushed, PushedEdit, Tagged};
use crate::tasks::{self, Task};

type Reply<T> = Result<Json<T>, (StatusCode, String)>;

pub(crate) fn router(db: Database) -> Router {
    Router::new().route("/{user}/pull", post(pull)).route("/{user}/push", post(push)).with_state(db)
}

async fn pull(
    State(db): State<Database>,
    Path(user): Path<String>,
    Json(token): Json<Option<SyncToken>>,
) -> Reply<Pulled> {
    with_store(db, user, move |store| {
        let batch = match store.changes(token.as_ref()) {
            Err(error) if error.kind() == ErrorKind::TokenExpired => return Ok(Pulled::StartAgain),
            batch => batch?,
        };
        let mut changes = Vec::new();
        for change in batch.changes {
            if let [Value::String(id)] = change.key.values() {
                changes.push((id.clone(), tagged(change.record.as_ref())?));
            }
        }
        Ok(Pulled::Changes { changes, token: batch.token, more: batch.more })
    })
    .await
}

async fn push(
    State(db): State<Database>,
    Path(user): Path<String>,
    Json(push): Json<Push>,
) -> Reply<Pushed> {
    let edits = push.edits.into_iter().map(|edit| match edit {
        PushedEdit::Insert(task) => Edit::insert(&task),
        PushedEdit::Update(task, tag) => Edit::save(&task).if_unchanged(tag),
        PushedEdit::Delete(id, tag) => Edit::delete::<Task>(id).if_unchanged(tag),
    });
    let batch = Batch::new(edits).request_id(push.request_id);
    with_store(db, user, move |store| match store.apply(&batch) {
        Ok(applied) => Ok(Pushed::Tags(applied.versions)),
        Err(error) => match (error.kind(), error.item()) {
            (ErrorKind::RecordChanged | ErrorKind::AlreadyExists, Some(item)) => {
                Ok(Pushed::Conflict { item, theirs: tagged(error.current_record())? })
            }
            _ => Err(error),
        },
    })
    .await
}

fn tagged(record: Option<&Stored<AnyRecord>>) -> Result<Tagged, Error> {
    record.map(|stored| Ok((stored.decode()?, stored.version))).transpose()
}

async fn with_store<T: Send + 'static>(
    db: Database,
    user: String,
    work: impl FnOnce(RecordStore) -> Result<T, Error> + Send + 'static,
) -> Reply<T> {
    let outcome =
        unblock(move || work(RecordStore::open(&db, ["user", &user], tasks::schema())?)).await;
    outcome.map(Json).map_err(|error| match error.kind() {
        ErrorKind::InvalidToken | ErrorKind::InvalidArgument | ErrorKind::TooLarge => {
            (StatusCode::BAD_REQUEST, error.to_string())
        }
        _ => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    })
}
