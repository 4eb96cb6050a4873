//! Async transactions, on a runtime with one thread, which any blocking call would hang.

use std::pin::pin;
use std::sync::mpsc;
use std::task::{Context, Poll, Waker};

use lodger_kv::{ErrorKind, Result, unblock};
use tokio::runtime::{Builder, Runtime};

use super::{Fixture, failure};

/// With one thread for blocking work, each call also shows that the one before left it clean.
fn runtime() -> Runtime {
    Builder::new_current_thread().max_blocking_threads(1).build().unwrap()
}

#[test]
fn the_runtime_goes_on_while_a_transaction_is_blocked() {
    let db = Fixture::new();
    let (release, released) = mpsc::channel();
    runtime().block_on(async {
        let watch = db.read_async(|tx| tx.watch_key("a")).await.unwrap();
        let other_task = tokio::spawn(async move { release.send(()).unwrap() });
        let write = db.transact_async(move |tx| {
            released.recv().unwrap();
            tx.set("a", "1")
        });
        write.await.unwrap();
        other_task.await.unwrap();
        watch.await.unwrap();
    });
}

#[test]
fn a_future_dropped_before_its_commit_writes_nothing() {
    let (db, runtime) = (Fixture::new(), runtime());
    let (start, started) = mpsc::channel();
    let (release, released) = mpsc::channel();
    let (report, reported) = mpsc::channel();
    let handle = db.db.clone();
    let task = runtime.spawn(unblock(move || -> Result<()> {
        let outcome = handle.transact(|tx| {
            start.send(()).unwrap();
            released.recv().unwrap();
            tx.set("a", "1")
        });
        report.send(failure(outcome)).unwrap();
        Ok(())
    }));
    runtime.block_on(tokio::task::yield_now());
    started.recv().unwrap();
    task.abort();
    assert!(runtime.block_on(task).unwrap_err().is_cancelled());
    release.send(()).unwrap();

    assert_eq!(reported.recv().unwrap(), Some(ErrorKind::Cancelled));
    assert_eq!(runtime.block_on(db.read_async(|tx| tx.get("a"))).unwrap(), None);
}

#[test]
fn a_panic_reaches_the_caller_and_commits_nothing() {
    let (db, runtime) = (Fixture::new(), runtime());
    let handle = db.db.clone();
    let task = runtime.spawn(async move {
        handle.transact_async(|tx| tx.set("a", "1").map(|()| panic!("in the closure"))).await
    });
    assert!(runtime.block_on(task).unwrap_err().is_panic());
    assert_eq!(runtime.block_on(db.read_async(|tx| tx.get("a"))).unwrap(), None);
}

#[test]
fn without_a_runtime_it_is_an_error() {
    let db = Fixture::new();
    let read = pin!(db.read_async(|tx| tx.get("a")));
    let outcome = read.poll(&mut Context::from_waker(Waker::noop()));
    assert_eq!(outcome.map(failure), Poll::Ready(Some(ErrorKind::InvalidArgument)));
}
