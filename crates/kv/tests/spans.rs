//! What a `tracing` subscriber is told.
#![cfg(test)]

use std::sync::{Arc, Mutex};

use lodger_kv::Database;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

#[derive(Default)]
struct SpanNames(Mutex<Vec<&'static str>>);

impl Subscriber for SpanNames {
    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let mut names = self.0.lock().unwrap();
        names.push(span.metadata().name());
        Id::from_u64(names.len() as u64)
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn each_step_has_a_span() {
    let names = Arc::<SpanNames>::default();
    tracing::subscriber::with_default(Arc::clone(&names), || {
        let db = Database::temporary().unwrap();
        db.transact(|tx| tx.set("a", "")).unwrap();
        db.read(|tx| tx.get("a")).unwrap();
        db.flush().unwrap();
    });
    let expected = ["open", "transact", "commit", "commit_group", "read", "flush"];
    assert_eq!(*names.0.lock().unwrap(), expected);
}
