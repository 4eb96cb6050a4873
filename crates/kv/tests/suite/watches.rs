//! Watches fire for every write into their range, and for no other.

use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use lodger_kv::{Atomic, ErrorKind, Subspace, Watch};

use super::{Fixture, failure, integer};

fn fires(watch: &Watch) -> bool {
    watch.wait(Duration::from_secs(60)).unwrap()
}

fn is_quiet(watch: &Watch) -> bool {
    !watch.wait(Duration::from_millis(5)).unwrap()
}

#[test]
fn only_a_write_inside_the_range_fires_it() {
    let db = Fixture::new();
    db.put("c", "before");
    let range = db.read(|tx| tx.watch("b".."d")).unwrap();
    let key = db.read(|tx| tx.watch_key("c")).unwrap();
    db.put("a", "");
    db.put("d", "");
    assert!(is_quiet(&range));
    db.put("c\0", "");
    assert!(fires(&range) && is_quiet(&key));
    db.put("c", "after");
    assert!(fires(&key) && fires(&key));
}

#[test]
fn a_commit_between_the_snapshot_and_the_call_fires_it() {
    let db = Fixture::new();
    let tx = db.begin().unwrap();
    db.put("a", "");
    db.put("b", "");
    assert!(fires(&tx.watch_key("a").unwrap()));
    assert!(is_quiet(&tx.watch_key("c").unwrap()));
}

#[test]
fn every_kind_of_write_fires_it_and_a_refused_commit_does_not() {
    let db = Fixture::new();
    let feed = Subspace::new("feed");
    let ranges = [("a".."b").into(), ("b".."c").into(), ("d".."e").into(), feed.range()];
    let watches = ranges.map(|range| db.read(|tx| tx.watch(range)).unwrap());
    let write = || {
        let mut tx = db.begin().unwrap();
        tx.get("z").unwrap();
        tx.clear("a").unwrap();
        tx.atomic("b", Atomic::Add(1)).unwrap();
        tx.clear_range("c".."f").unwrap();
        let stamp = tx.next_stamp().unwrap();
        tx.set_stamped_key(&feed.pack_stamped((), stamp, ()), "").unwrap();
        tx
    };
    let loser = write();
    db.put("z", "");
    assert_eq!(failure(loser.commit()), Some(ErrorKind::Conflict));
    assert!(watches.iter().all(is_quiet));
    write().commit().unwrap();
    assert!(watches.iter().all(fires));
}

#[test]
fn two_threads_that_wait_for_each_other_never_miss_a_turn() {
    let db = Fixture::new();
    let play = |side: i64| {
        for turn in (side..2000).step_by(2) {
            loop {
                let (ball, watch) =
                    db.read(|tx| Ok((integer(tx.get("ball")?), tx.watch_key("ball")?))).unwrap();
                if ball == turn {
                    break;
                }
                assert!(fires(&watch), "turn {turn} was missed");
                assert_ne!(integer(db.value("ball")), ball, "it fired with nothing new to see");
            }
            db.put("ball", (turn + 1).to_le_bytes());
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| play(0));
        play(1);
    });
}

#[test]
fn as_a_future_it_wakes_its_task_with_no_runtime() {
    struct Task(mpsc::Sender<()>);
    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
        }
    }
    let (sender, woken) = mpsc::channel();
    let waker = Waker::from(Arc::new(Task(sender)));
    let db = Fixture::new();
    let mut watch: Pin<Box<dyn Future<Output = _> + Send>> =
        Box::pin(db.read(|tx| tx.watch_key("a")).unwrap());

    assert!(watch.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    assert!(watch.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    db.put("a", "");
    woken.recv_timeout(Duration::from_secs(60)).unwrap();
    assert!(matches!(watch.as_mut().poll(&mut Context::from_waker(&waker)), Poll::Ready(Ok(()))));
}

#[test]
fn it_does_not_keep_the_database_open_and_ends_when_it_closes() {
    let db = Fixture::new();
    let watch = db.read(|tx| tx.watch(..)).unwrap();
    let waiter = thread::spawn(move || watch.wait(Duration::MAX));
    db.reopen();
    assert_eq!(failure(waiter.join().unwrap()), Some(ErrorKind::Cancelled));
}
