//! Owners that die, stop or refuse, and guests that stall.

pub(crate) mod other;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use lodger_kv::{Atomic, Bytes, Database, ErrorKind, Result, Subspace};
use tempfile::tempdir;

use self::other::Other;

const LONG: Duration = Duration::from_secs(60);

fn value(db: &Database, key: &str) -> Option<Bytes> {
    db.read(|tx| tx.get(key)).unwrap()
}

fn integer(value: &[u8]) -> i64 {
    i64::from_le_bytes(value.try_into().unwrap())
}

fn kind<T>(outcome: Result<T>) -> Option<ErrorKind> {
    outcome.err().map(|error| error.kind())
}

/// `KILLS` and `SEED` make a campaign of it.
#[test]
fn of_four_processes_that_die_at_random_none_loses_or_repeats_a_commit() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let mut rng = fastrand::Rng::with_seed(setting("SEED", 1));
    let folder = tempdir().unwrap();
    let start = |name: u64| {
        let mut other = Other::start(folder.path(), "");
        other.tell(&format!("count {name}"));
        (name.to_string(), other, Vec::new())
    };
    let mut running = Vec::from_iter((0..4).map(start));
    let mut acknowledged = Vec::new();
    let kills = setting("KILLS", 40);
    for name in 4..kills + 8 {
        // Each of them gets on, so none has been left behind by the last takeover.
        for (_, other, said) in &mut running {
            said.extend((0..rng.u8(2..20)).map(|_| other.answer()));
        }
        // The oldest is the likeliest to be the owner.
        let place = if rng.bool() { 0 } else { rng.usize(..running.len()) };
        let (ended, other, mut said) = running.remove(place);
        said.extend(other.end(rng.u8(..4) > 0));
        assert_eq!(said.remove(0), "open");
        acknowledged.push((ended, said));
        running.extend((name < kills + 4).then(|| start(name)));
    }

    let db = Database::open(&folder).unwrap();
    let tx = db.begin().unwrap();
    let mut versions = BTreeSet::new();
    let mut steps = 0;
    for (name, said) in acknowledged {
        let rows = tx.range(&Subspace::new(("step", &name))).rows().unwrap();
        assert!(rows.iter().all(|(_, times)| integer(times) == 1), "{name} has committed twice");
        assert!((said.len()..=said.len() + 1).contains(&rows.len()), "{name}: {:?}", said.last());
        for line in said {
            let version =
                line.split_once(' ').and_then(|(_, version)| version.parse().ok()).expect(&line);
            assert!(versions.insert(version) && tx.includes_commit("total", version).unwrap());
        }
        steps += rows.len() as i64;
    }
    assert_eq!(integer(&value(&db, "total").unwrap()), steps);
    println!("{kills} processes ended, and {steps} commits each happened once");
}

#[test]
fn a_guest_takes_over_with_its_watches_and_then_has_guests_of_its_own() {
    for kills in [false, true] {
        let folder = tempdir().unwrap();
        let mut owner = Other::open(folder.path(), "");
        let db = Database::open(&folder).unwrap();
        assert_eq!(kind(Database::open(&folder)), Some(ErrorKind::Locked));
        let [first, second] = ["a", "b"].map(|key| db.read(|tx| tx.watch_key(key)).unwrap());
        assert_eq!(owner.ask("set a"), "Ok(())");
        assert!(first.wait(LONG).unwrap() && !second.wait(Duration::ZERO).unwrap());

        owner.end(kills);
        assert!(second.wait(LONG).unwrap());
        assert!(value(&db, "a").is_some());
        let watch = db.read(|tx| tx.watch_key("b")).unwrap();
        assert_eq!(Other::open(folder.path(), "").ask("set b"), "Ok(())");
        assert!(watch.wait(LONG).unwrap() && !db.is_remote());
        drop(db);
        assert!(!folder.path().join("lodger.socket").exists());
    }
}

#[test]
fn a_task_that_a_guest_wakes_can_close_the_database() {
    struct Closer(Mutex<Option<Database>>);
    impl Wake for Closer {
        fn wake(self: Arc<Self>) {
            self.0.lock().unwrap().take();
        }
    }
    let folder = tempdir().unwrap();
    let db = Database::open(&folder).unwrap();
    let mut guest = Other::open(folder.path(), "");
    let mut watch = db.read(|tx| tx.watch_key("a")).unwrap();
    let waker = Waker::from(Arc::new(Closer(Mutex::new(Some(db)))));
    assert!(Pin::new(&mut watch).poll(&mut Context::from_waker(&waker)).is_pending());
    assert_eq!([guest.ask("set a"), guest.ask("set b")], ["Ok(())"; 2]);
    assert!(value(&Database::open(&folder).unwrap(), "b").is_some());
}

#[test]
fn a_snapshot_outlives_its_owner_only_if_nothing_has_been_committed_since() {
    let folder = tempdir().unwrap();
    let mut owner = Other::open(folder.path(), "");
    let db = Database::open(&folder).unwrap();
    let mut overtaken = db.begin().unwrap();
    owner.ask("set a");
    let mut latest = db.begin().unwrap();
    owner.end(true);

    assert_eq!(kind(overtaken.get("a")), Some(ErrorKind::Unavailable));
    assert!(latest.get("a").unwrap().is_some());
    overtaken.set("b", "").unwrap();
    latest.set("c", "").unwrap();
    assert_eq!([overtaken.commit(), latest.commit()].map(kind), [Some(ErrorKind::Conflict), None]);
    assert_eq!(["b", "c"].map(|key| value(&db, key).is_some()), [false, true]);
}

#[test]
fn a_stopped_owner_is_a_timeout_and_not_a_hang() {
    let folder = tempdir().unwrap();
    let owner = Other::open(folder.path(), "");
    let db = Database::options().owner_timeout(Duration::from_secs(1)).open(&folder).unwrap();
    let mut tx = db.begin().unwrap();
    tx.atomic("count", Atomic::Add(1)).unwrap();
    owner.stop();
    let error = db.read(|tx| tx.get("a")).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unavailable && error.to_string().contains("not answered for 1s"),
        "{error}"
    );
    assert_eq!(kind(tx.commit()), Some(ErrorKind::OutcomeUnknown));

    owner.resume();
    let watch =
        db.read(|tx| Ok(tx.get("count")?.is_none().then_some(tx.watch_key("count")?))).unwrap();
    assert!(watch.is_none_or(|watch| watch.wait(LONG).unwrap()));
    assert_eq!(integer(&value(&db, "count").unwrap()), 1);
}

#[test]
fn an_owner_keeps_no_later_writes_for_a_guest_that_lags() {
    let folder = tempdir().unwrap();
    let mut owner = Other::open(folder.path(), "");
    let db = Database::open(&folder).unwrap();
    let mut tx = db.begin().unwrap();
    owner.ask("fill");
    assert_eq!(tx.get("filler").unwrap(), None);
    owner.ask("set elsewhere");

    let mut unrelated = db.begin().unwrap();
    unrelated.get("a").unwrap();
    tx.set("b", "").unwrap();
    let error = tx.commit().unwrap_err();
    assert!(error.to_string().contains("too much was committed"), "{error}");
    unrelated.set("b", "").unwrap();
    unrelated.commit().unwrap();
}

#[test]
fn a_stopped_guest_holds_up_neither_commits_nor_a_close() {
    let folder = tempdir().unwrap();
    let db = Database::open(&folder).unwrap();
    let mut guest = Other::open(folder.path(), "");
    assert_eq!(guest.ask("begin"), "Ok(())");
    guest.stop();
    db.transact(|tx| tx.set("a", "")).and_then(|()| db.compact()).unwrap();
    drop(db);
    let db = Database::open(&folder).unwrap();
    guest.resume();
    assert_eq!(guest.ask("set b"), "Ok(())");
    assert!(value(&db, "b").is_some());
}

#[test]
fn a_slow_guest_does_not_starve_beside_a_quick_owner() {
    let folder = tempdir().unwrap();
    let mut owner = Other::open(folder.path(), "");
    let db = Database::options().max_retries(10).open(&folder).unwrap();
    let watch = db.read(|tx| tx.watch_key("hot")).unwrap();
    owner.tell("spin");
    watch.wait(LONG).unwrap();
    let read_slowly = db.transact(|tx| {
        tx.get("hot")?;
        tx.watch_key("hot")?.wait(Duration::from_millis(100))?;
        tx.set("done", "")
    });
    assert_eq!(kind(read_slowly), None);
}

#[test]
fn read_only_binds_the_caller_and_not_its_guests() {
    let folder = tempdir().unwrap();
    let read_only = || Database::options().read_only(true).open(&folder);
    assert_eq!(kind(read_only()), Some(ErrorKind::NotFound));
    let writer = Other::open(folder.path(), "");
    let db = read_only().unwrap();
    let refusals = || [db.transact(|tx| tx.set("a", "")), db.compact()].map(kind);
    assert_eq!(refusals(), [Some(ErrorKind::PermissionDenied); 2]);

    writer.close();
    assert_eq!(value(&db, "a"), None);
    assert_eq!(Other::open(folder.path(), "").ask("set b"), "Ok(())");
    assert_eq!(refusals(), [Some(ErrorKind::PermissionDenied); 2]);
    assert!(value(&db, "b").is_some() && !db.is_remote());
}

#[test]
fn an_exclusive_process_neither_has_guests_nor_is_one() {
    let folder = tempdir().unwrap();
    let exclusive = Other::open(folder.path(), "exclusive");
    assert_eq!(kind(Database::open(&folder)), Some(ErrorKind::Locked));
    exclusive.close();
    let _db = Database::open(&folder).unwrap();
    assert_eq!(Other::start(folder.path(), "exclusive").answer(), "Locked");
}

#[test]
fn a_long_path_works_and_the_socket_has_the_rights_of_the_data() {
    let parent = tempdir().unwrap();
    let folder = parent.path().join("long ".repeat(40));
    let rights = || folder.join("lodger.socket").metadata().unwrap().permissions().mode() & 0o777;
    for (data, socket) in [(0o700, 0o600), (0o755, 0o600), (0o770, 0o660)] {
        drop(Database::open(&folder).unwrap());
        fs::set_permissions(folder.join("data"), fs::Permissions::from_mode(data)).unwrap();
        let _db = Database::open(&folder).unwrap();
        assert_eq!((Other::open(&folder, "").ask("set a"), rights()), ("Ok(())".into(), socket));
    }
}

#[test]
fn an_owner_with_another_protocol_is_named() {
    let folder = tempdir().unwrap();
    drop(Database::open(&folder).unwrap());
    let lock = File::open(folder.path().join("lodger.lock")).unwrap();
    lock.lock().unwrap();
    let listener = UnixListener::bind(folder.path().join("lodger.socket")).unwrap();
    let greet = std::thread::spawn(move || {
        listener.accept().unwrap().0.write_all(b"\x09\0\0\0\x63\x059.9.9\0\xff")
    });
    let error = Database::open(&folder).unwrap_err();
    assert!(
        error.kind() == ErrorKind::UnsupportedFormat && error.to_string().contains("9.9.9"),
        "{error}"
    );
    greet.join().unwrap().unwrap();
}

#[test]
fn noise_on_the_socket_does_the_owner_no_harm() {
    let folder = tempdir().unwrap();
    let db = Database::open(&folder).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        // It starts as a call with a new snapshot, so that most of it is looked at.
        let mut message = vec![0, 1, 7, 0, 0, 0];
        message.extend((0..rng.usize(..24)).map(|_| rng.u8(..5)));
        let mut socket = UnixStream::connect(folder.path().join("lodger.socket")).unwrap();
        socket.write_all(&[&(message.len() as u32).to_le_bytes()[..], &message].concat()).unwrap();
        socket.shutdown(std::net::Shutdown::Write).unwrap();
        drop(std::io::copy(&mut socket, &mut std::io::sink()));
    }
    assert_eq!(Other::open(folder.path(), "").ask("set a"), "Ok(())");
    assert!(value(&db, "a").is_some());
}

#[test]
fn a_guest_reads_more_than_fits_one_answer_and_looks_after_the_files() {
    let folder = tempdir().unwrap();
    let _owner = Other::open(folder.path(), "");
    let db = Database::open(&folder).unwrap();
    let keys = Vec::from_iter((0..5000).map(|number| format!("key {number}")));
    db.transact(|tx| keys.iter().try_for_each(|key| tx.set(key, key.repeat(200)))).unwrap();
    let values = db.read(|tx| tx.get_many(&keys)).unwrap();
    assert!(
        keys.iter().zip(values).all(|(key, value)| *value.unwrap() == *key.repeat(200).as_bytes())
    );

    db.flush().and_then(|()| db.compact()).unwrap();
    assert!(db.disk_bytes().unwrap() > 0 && db.verify_files().unwrap().is_empty());
    let table = fs::read_dir(folder.path().join("data/keyspaces/1/tables"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    File::options().write(true).open(table.path()).unwrap().write_all(b"harm").unwrap();
    assert_eq!(db.verify_files().unwrap()[0].file, table.path());
}
