//! What `transact` runs again, when it gives up, and that nobody starves.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use lodger_kv::{Atomic, ErrorKind, Options, Result};

use super::{Fixture, failure, integer, relaxed};

/// Runs a transaction that loses its first `losses` attempts. Returns how many it made.
fn attempts(options: Options, losses: u32) -> (u32, Option<ErrorKind>) {
    let db = Fixture::with(options);
    let mut attempts = 0;
    let outcome = db.transact(|tx| {
        attempts += 1;
        tx.get("hot")?;
        if attempts <= losses {
            db.put("hot", "");
        }
        tx.atomic("done", Atomic::Add(1))
    });
    assert_eq!(integer(db.value("done")), i64::from(outcome.is_ok()));
    (attempts, failure(outcome))
}

#[test]
fn a_conflict_is_retried_up_to_the_limit() {
    assert_eq!(attempts(relaxed().max_retries(8), 8), (9, None));
    assert_eq!(attempts(relaxed().max_retries(8), 9), (9, Some(ErrorKind::Conflict)));
}

#[test]
fn no_conflict_is_retried_after_the_timeout() {
    assert_eq!(
        attempts(relaxed().retry_timeout(Duration::ZERO), 1),
        (1, Some(ErrorKind::Conflict))
    );
}

#[test]
fn no_other_failure_is_retried() {
    let db = Fixture::new();
    db.put("text", "not a number");
    let mut attempts = 0;
    let outcome = db.transact(|tx| {
        attempts += 1;
        tx.atomic("text", Atomic::Add(1))
    });
    assert_eq!((attempts, failure(outcome)), (1, Some(ErrorKind::InvalidArgument)));
}

#[test]
fn an_error_or_a_panic_in_the_closure_commits_nothing() {
    let db = Fixture::new();
    let refused: Result<(), Box<dyn std::error::Error>> = db.try_transact(|tx| {
        tx.set("a", "")?;
        Err("refused".into())
    });
    assert_eq!(refused.unwrap_err().to_string(), "refused");
    let panics = || db.transact(|tx| tx.set("a", "").map(|()| panic!("in the closure")));
    assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
    assert_eq!(db.value("a"), None);
}

#[test]
fn slow_readers_of_a_hot_key_do_not_starve() {
    let db = Fixture::with(relaxed().max_retries(30));
    let stop = AtomicBool::new(false);
    // It gives the others time to change the key, and goes on as soon as they have.
    let read_slowly = || {
        db.transact(|tx| {
            tx.get("hot")?;
            tx.watch_key("hot")?.wait(Duration::from_millis(100))?;
            tx.atomic("done", Atomic::Add(1))
        })
    };
    let outcomes = thread::scope(|scope| {
        scope.spawn(|| {
            while !stop.load(SeqCst) {
                db.transact(|tx| tx.atomic("hot", Atomic::Add(1))).unwrap();
            }
        });
        let outcomes = [(); 3].map(|()| scope.spawn(read_slowly)).map(|reader| reader.join());
        stop.store(true, SeqCst);
        outcomes
    });
    assert_eq!(outcomes.map(|outcome| failure(outcome.unwrap())), [None; 3]);
    assert_eq!(integer(db.value("done")), 3);
}

#[test]
fn a_crowd_on_one_key_all_get_through() {
    let db = Fixture::new();
    let increment = || {
        db.transact(|tx| {
            let count = integer(tx.get("count")?);
            thread::sleep(Duration::from_micros(200));
            tx.set("count", (count + 1).to_le_bytes())
        })
    };
    thread::scope(|scope| {
        for _ in 0..150 {
            scope.spawn(|| (0..5).for_each(|_| increment().unwrap()));
        }
    });
    assert_eq!(integer(db.value("count")), 750);
}

#[test]
fn a_loser_that_waits_for_its_rival_does_not_deadlock() {
    let db = Fixture::with(relaxed().max_retries(4));
    let outcome = db.transact(|tx| {
        tx.get("hot")?;
        thread::scope(|scope| drop(scope.spawn(|| db.put("hot", ""))));
        tx.set("done", "")
    });
    assert_eq!(failure(outcome), Some(ErrorKind::Conflict));
}
