//! Commands beside a process that has the folder open, and `--read-only`.

use serde_json::json;

use crate::desk::{Desk, SCHEMA, numbered};
use crate::running::sync;

const READS: [&str; 13] = [
    "get db t Item 1",
    "query db t Item --order-by name",
    "export db t",
    "rank db t largest --at 0",
    "aggregate db t total",
    "search db t words same",
    "changes db t",
    "conflicts db t",
    "tenants db",
    "stats db",
    "schema show db",
    "index status db t",
    "verify db",
];

const WRITES: [&str; 11] = [
    "import db t Item in",
    "import db new Item in --schema shop.proto",
    "schema apply db t --schema newer.proto",
    "index disable db t words",
    "delete db t Item 1",
    "restore file db --overwrite",
    "names claim db ada user/1",
    "move db other elsewhere",
    "tenants db --delete t",
    "maintain db",
    "compact db",
];

fn desk() -> Desk {
    let desk = Desk::with_secret();
    ["other", "t"].into_iter().for_each(|tenant| desk.import(tenant, "Item", numbered(30)));
    desk.write("in", r#"{"id": 77}"#);
    desk.write(
        "newer.proto",
        SCHEMA.replace("uint32 version = 14;", "uint32 version = 14; bool more = 15;"),
    );
    desk
}

#[test]
fn every_command_works_beside_a_server() {
    let desk = desk();
    let alone = READS.map(|command| desk.json(command, &[]));
    let (server, url) = desk.serve("db", "127.0.0.1:0");
    assert_eq!(READS.map(|command| desk.json(command, &[])), alone);
    desk.json("backup db file", &[]);
    WRITES.iter().for_each(|command| drop(desk.json(command, &[])));
    desk.refusal("salvage db saved", &[]).is("Locked", &[]);

    desk.import("user/ada", "Item", numbered(3));
    assert_eq!(desk.json(&sync("phone", &url), &[])["pulled"], 3);
    assert!(server.terminate());
    assert_eq!(desk.json("verify db", &[])["problems"], json!([]));
}

#[test]
fn a_new_server_takes_the_folder_over_from_the_old_one() {
    let desk = Desk::with_secret();
    let (old, _) = desk.serve("db", "127.0.0.1:0");
    let (_new, url) = desk.serve("db", "127.0.0.1:0");
    desk.edit("phone", numbered(2));
    desk.json(&sync("phone", &url), &[]);
    assert!(old.terminate());
    assert_eq!(desk.json(&sync("laptop", &url), &[])["pulled"], 2);
}

#[test]
fn read_only_refuses_every_write_but_not_those_of_its_guests() {
    let desk = desk();
    let before = READS.map(|command| desk.json(command, &[]));
    desk.json("backup db file --read-only", &[]);
    desk.json("import db t Item in --dry-run --read-only", &[]);
    desk.json("import elsewhere x Item in --schema shop.proto", &[]);
    for command in WRITES.into_iter().chain(["salvage db saved"]) {
        desk.refusal(command, &["--read-only"]).is("PermissionDenied", &["read-only"]);
    }
    assert_eq!(READS.map(|command| desk.json(command, &["--read-only"])), before);

    let mut follower = desk.start("--read-only changes db t --follow");
    follower.next();
    desk.json("import db t Item in", &[]);
    assert_eq!(follower.next()["changes"][0]["key"], json!([77]));
}

#[test]
fn a_cluster_can_be_read_but_not_changed_read_only() {
    let desk = Desk::new();
    desk.json("cluster init db --copies 1", &[]);
    desk.json("cluster node add db a node-a", &[]);
    desk.import("t", "Item", numbered(3));
    for command in ["get db t Item 1", "cluster status db", "cluster top db", "verify db"] {
        desk.json(command, &["--read-only"]);
    }
    for command in ["delete db t Item 1", "cluster node set db a --status down"] {
        desk.refusal(command, &["--read-only"]).is("PermissionDenied", &["read-only"]);
    }
    assert_eq!(desk.stored(), [0, 1, 2]);
}
