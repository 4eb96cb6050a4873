//! What one process remembers never hides what another has done. Each handle stands for a process.

use std::io::Cursor;
use std::time::Duration;

use lodger::{Database, ErrorKind, Feed};
use lodger_cluster::{Cluster, Node, Reads, Work};
use lodger_tests::games::{self, Player};

use crate::{Device, eventually, failure, player, server, store};

#[test]
fn a_handle_follows_a_store_that_another_process_changes_deletes_and_makes_again() {
    let server = server();
    let [here, there] = [(); 2].map(|()| store(&Database::open(server.url()).unwrap(), "a"));
    let load = || here.load::<Player>(("", 1)).unwrap();
    assert_eq!(load(), None);
    there.save(&player(1)).unwrap();
    assert_eq!(load(), Some(player(1)));

    there.write(|tx| tx.set_quota(Some(1))).unwrap();
    assert_eq!(failure(here.save(&player(2))), Some(ErrorKind::QuotaExceeded));
    there.write(|tx| tx.set_quota(None)).unwrap();
    assert_eq!(here.write(|tx| Ok(tx.quota())).unwrap(), None);

    there.database().delete_tenant(["a"]).unwrap();
    assert_eq!(load(), None);
    there.save(&player(3)).unwrap();
    here.save(&player(4)).unwrap();
    assert_eq!(there.query(Player::query()).unwrap().items, [player(3), player(4)]);
    assert_eq!(here.verify().unwrap(), []);
}

#[test]
fn a_wait_for_changes_ends_with_the_commit_of_another_process() {
    let server = server();
    let [here, there] = [(); 2].map(|()| store(&Database::open(server.url()).unwrap(), "a"));
    let mut token = None;
    for id in 0..3 {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(100));
                there.save(&player(id)).unwrap();
            });
            let batch = here
                .wait_for_changes(&Feed::new(), token.as_ref(), Duration::from_secs(60))
                .unwrap();
            assert_eq!(batch.changes.len(), 1);
            token = Some(batch.token);
        });
    }
}

#[test]
fn tokens_survive_moves_and_restores_between_the_engines() {
    let (server, mut device) = (server(), Device::default());
    let homes = [Database::temporary().unwrap(), Database::open(server.url()).unwrap()];
    for (round, [from, to]) in (0..4).zip([[0, 1], [1, 0]].into_iter().cycle()) {
        let (old, new) = (store(&homes[from], "a"), &homes[to]);
        old.write(|tx| tx.save_all(&Vec::from_iter((round * 50..round * 50 + 80).map(player))))
            .unwrap();
        device.check_converges(&old);
        old.write(|tx| tx.delete::<Player>(("", round))).unwrap();
        homes[from].move_tenant(["a"], new).unwrap();
        assert_eq!(store(new, "a").changes(device.token.as_ref()).unwrap().changes.len(), 1);
        device.check_converges(&store(new, "a"));
    }
    let others =
        [Database::open(server.url() + "?schema=copy").unwrap(), Database::temporary().unwrap()];
    for (from, to) in [(&homes[0], &others[0]), (&others[0], &others[1])] {
        let mut backup = Vec::new();
        from.backup(&mut backup).unwrap();
        to.restore(Cursor::new(backup)).unwrap();
        device.check_converges(&store(to, "a"));
        assert_eq!(store(to, "a").verify().unwrap(), []);
    }
}

#[test]
fn a_cluster_reads_from_a_standby_and_outlives_a_server() {
    let (server, folder) = (server(), tempfile::tempdir().unwrap());
    let standby = server.start_standby();
    let cluster = Cluster::local(folder.path(), 2).unwrap();
    cluster.add_node(Node::new("server", server.url() + "?timeout=2")).unwrap();
    let reads = Reads::Standby("server".into(), Database::open(standby.url()).unwrap());
    let Reads::Standby(_, standby_db) = reads.clone() else { unreachable!() };
    let store = cluster.store_reading(["a"], games::schema(), reads).unwrap();
    store.save(&player(1)).unwrap();
    cluster.move_tenant(["a"], "server").and_then(|()| cluster.work(Work::new())).unwrap();
    store.save(&player(2)).unwrap();
    eventually(|| {
        store.load::<Player>(("", 2)).unwrap().is_some()
            && standby_db.stats().usage.bytes_read > 1000
    });

    server.crash();
    store.save(&player(3)).unwrap();
    assert_ne!(cluster.locate(["a"]).unwrap().home, "server");
    assert_eq!(store.query(Player::query()).unwrap().items.len(), 3);
}

#[test]
fn a_lone_load_sees_a_store_that_another_process_has_made_or_made_anew() {
    let server = server();
    let [ours, theirs] = [(); 2].map(|()| Database::open(server.url()).unwrap());
    let here = store(&ours, "a");
    for level in 1..3 {
        let saved = Player { level, ..player(1) };
        theirs.delete_tenant(["a"]).unwrap();
        store(&theirs, "a").save(&saved).unwrap();
        assert_eq!(here.load(("", 1)).unwrap(), Some(saved));
    }
}
