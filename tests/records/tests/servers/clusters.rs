//! Clusters on real servers: passwords, and nodes that go back in time.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use lodger::{Database, ErrorKind, kv, unstable};
use lodger_cluster::{Cluster, Node, NodeStatus, Options, Work};
use lodger_servers::Postgres;
use lodger_tests::games::{self, Player};

use crate::{Device, failure, player, server};

fn without_password(server: &Postgres, schema: &str) -> String {
    format!("{}?schema={schema}", kv::unstable::without_password(&server.url()))
}

fn knowing(password: &'static str) -> Options {
    let source = move |_: &kv::Login| Ok(Some(password.to_owned()));
    Cluster::options().databases(Database::options().storage(|it| it.password(source)))
}

fn holds_password(folder: &Path) -> bool {
    let mut grep = Command::new("grep");
    grep.args(["-rqF", Postgres::PASSWORD]).arg(folder).status().unwrap().success()
}

fn save(cluster: &Cluster) -> lodger::Result<()> {
    cluster.store(["t"], games::schema())?.save(&player(1))
}

#[test]
fn a_password_comes_from_the_application_or_a_private_file() {
    let server = server();
    let url = without_password(&server, "lodger");
    let error = Database::open(&url).unwrap_err();
    assert!(error.kind() == ErrorKind::AccessDenied && error.to_string().contains("PGPASSWORD"));

    let port = server.port();
    let source = move |login: &kv::Login| {
        assert_eq!((&*login.host, login.port), ("127.0.0.1", port));
        assert_eq!((&*login.user, &*login.database), ("lodger", "postgres"));
        Ok(Some(Postgres::PASSWORD.to_owned()))
    };
    kv::Database::options().password(source).open(&url).unwrap();
    let broken = kv::Database::options().password(|_| Err(std::io::Error::other("sealed")));
    assert!(broken.open(&url).unwrap_err().to_string().contains("sealed"));

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("*:1:*:*:wrong\r\n*:{port}:*:lodger:{}\r\n", Postgres::PASSWORD))
        .unwrap();
    let url = format!("{url}&passfile={}", file.path().display());
    Database::open(&url).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    assert_eq!(failure(Database::open(&url)), Some(ErrorKind::AccessDenied));
}

#[test]
fn a_password_comes_from_the_environment() {
    const URL: &str = "LODGER_TEST_URL";
    if let Ok(url) = std::env::var(URL) {
        return drop(Database::open(url).unwrap());
    }
    let server = server();
    let opens_with = |password| {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["--exact", "clusters::a_password_comes_from_the_environment"]);
        child.env(URL, without_password(&server, "lodger")).env("PGPASSWORD", password);
        child.output().unwrap().status.success()
    };
    assert_eq!([Postgres::PASSWORD, "wrong"].map(opens_with), [true, false]);
}

#[test]
fn the_directory_stores_no_password_and_a_process_without_one_harms_nothing() {
    let (server, folder) = (server(), tempfile::tempdir().unwrap());
    let at = |schema: &str| format!("{}?schema={schema}", server.url());
    let cluster = Cluster::options().create(&folder).unwrap();
    ["a", "b"].iter().for_each(|name| cluster.add_node(Node::new(*name, at(name))).unwrap());
    cluster.change_node("b", |node| node.location = at("b") + "&pool_size=4").unwrap();
    save(&cluster).unwrap();
    let placed = cluster.locate(["t"]).unwrap();
    drop(cluster);
    assert!(!holds_password(folder.path()));

    let cluster = Cluster::open(&folder).unwrap();
    assert_eq!(failure(save(&cluster)), Some(ErrorKind::AccessDenied));
    assert_eq!(cluster.locate(["t"]).unwrap(), placed);
    drop(cluster);
    save(&knowing(Postgres::PASSWORD).open(&folder).unwrap()).unwrap();

    let split = tempfile::tempdir().unwrap();
    drop(Cluster::options().split_over([at("part")]).create(&split).unwrap());
    assert!(!holds_password(split.path()));
    knowing(Postgres::PASSWORD).open(&split).unwrap();
}

#[test]
fn a_password_from_format_1_stays_until_a_process_finds_it_elsewhere() {
    let (server, folder) = (server(), tempfile::tempdir().unwrap());
    let url = server.url();
    let cluster = Cluster::options().create(&folder).unwrap();
    cluster.add_node(Node::new("a", &url)).unwrap();
    // A node as format 1 wrote it: its whole URL as field 1, and its capacity as field 3.
    let stored = [&[0x0a, url.len() as u8], url.as_bytes(), &[0x18, 100]].concat();
    let key = kv::tuple::pack(("cluster", "node", "a"));
    unstable::keys_of(cluster.directory()).transact(|tx| tx.set(&key, &stored)).unwrap();
    drop(cluster);

    for (options, stays) in [
        (Cluster::options(), true),
        (knowing("another"), true),
        (knowing(Postgres::PASSWORD), false),
    ] {
        let cluster = options.open(&folder).unwrap();
        cluster.change_node("a", |node| node.capacity += 1).and_then(|()| save(&cluster)).unwrap();
        assert_eq!(cluster.nodes().unwrap()[0].location == url, stays);
        drop(cluster);
        assert_eq!(holds_password(folder.path()), stays);
    }
}

fn dump(server: &Postgres, schema: &str) {
    server.run("pg_dump", ["-Fc", "-f", "dump", "-n", schema, "-d", &server.url()]);
}

fn restore(server: &Postgres) {
    server.run("pg_restore", ["--clean", "-1", "-d", &server.url(), "dump"]);
}

fn cluster_on(server: &Postgres, folder: &Path, nodes: &[&str]) -> Cluster {
    let cluster = Cluster::options().repair_in_background(false).create(folder).unwrap();
    let node = |name: &&str| Node::new(*name, format!("{}?schema={name}", server.url()));
    nodes.iter().map(node).for_each(|node| cluster.add_node(node).unwrap());
    cluster
}

#[test]
fn a_home_that_goes_back_in_time_gives_way_to_its_copies() {
    for reads_first in [true, false] {
        let (server, folder) = (server(), tempfile::tempdir().unwrap());
        let cluster = cluster_on(&server, folder.path(), &["a", "b", "c"]);
        let store = cluster.store(["t"], games::schema()).unwrap();
        store.save(&player(1)).unwrap();
        let home = cluster.locate(["t"]).unwrap().home;
        dump(&server, &home);
        store.save(&player(2)).unwrap();
        let mut device = Device::default();
        device.catch_up(&store).unwrap();
        restore(&server);

        assert!(!reads_first || store.load::<Player>(("", 2)).unwrap().is_some());
        store.save(&player(3)).unwrap();
        assert_ne!(cluster.locate(["t"]).unwrap().home, home);
        device.check_converges(&store);
        assert_eq!(device.records.len(), 3);
        cluster.work(Work::new()).unwrap();
        assert_eq!(cluster.verify(["t"]).unwrap(), []);
    }
}

#[test]
fn a_token_that_a_lone_copy_has_lost_stays_expired_on_other_nodes() {
    let (server, folder) = (server(), tempfile::tempdir().unwrap());
    let cluster = cluster_on(&server, folder.path(), &["a"]);
    let store = cluster.store(["t"], games::schema()).unwrap();
    let [mut early, mut late] = [(); 2].map(|()| Device::default());
    store.save(&player(1)).and_then(|()| early.catch_up(&store)).unwrap();
    dump(&server, "a");
    store.save(&player(2)).and_then(|()| late.catch_up(&store)).unwrap();
    restore(&server);
    store.save(&player(3)).unwrap();
    assert_eq!(failure(late.catch_up(&store)), Some(ErrorKind::TokenExpired));

    cluster.add_node(Node::new("b", server.url() + "?schema=b")).unwrap();
    cluster.change_node("a", |node| node.status = NodeStatus::Draining).unwrap();
    cluster.work(Work::new()).and_then(|_| store.save(&player(4))).unwrap();
    assert_eq!(cluster.locate(["t"]).unwrap().home, "b");
    assert_eq!(failure(late.catch_up(&store)), Some(ErrorKind::TokenExpired));
    early.check_converges(&store);
}

#[test]
fn a_takeover_does_not_prefer_a_home_that_has_gone_back_in_time_and_on_from_there() {
    let (server, folder) = (server(), tempfile::tempdir().unwrap());
    let cluster = cluster_on(&server, folder.path(), &["a", "b", "c"]);
    let store = cluster.store(["t"], games::schema()).unwrap();
    store.save(&player(1)).unwrap();
    let copies = cluster.locate(["t"]).unwrap().copies;
    dump(&server, &copies[0].node);
    store.save(&player(2)).unwrap();
    restore(&server);

    let rename = |from: &str, to: &str| {
        for copy in &copies[1..] {
            server.sql(&format!("ALTER SCHEMA {0}{from} RENAME TO {0}{to}", copy.node));
        }
    };
    rename("", "_away");
    assert_eq!(failure(store.save(&player(3))), Some(ErrorKind::OutcomeUnknown));
    rename("_away", "");
    cluster.move_tenant(["t"], &copies[1].node).and_then(|()| cluster.work(Work::new())).unwrap();
    assert_eq!(store.load(("", 2)).unwrap(), Some(player(2)));
    assert_eq!(cluster.verify(["t"]).unwrap(), []);
}
