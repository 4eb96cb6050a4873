//! `cluster`, and the data commands on one.

use serde_json::{Value, json};

use crate::desk::{Desk, ids, lines, numbered};

fn with_nodes(names: &[&str]) -> Desk {
    let desk = Desk::new();
    desk.json("cluster init db", &[]);
    names.iter().for_each(|name| drop(desk.json("cluster node add db", &[name, name])));
    desk
}

fn live_nodes(desk: &Desk, tenant: &str) -> Vec<String> {
    let place = desk.json("cluster locate db", &[tenant]);
    let copies = place["copies"].as_array().unwrap();
    assert!(
        copies[0]["node"] == place["home"] && copies.iter().all(|it| it["status"] == "live"),
        "{place}"
    );
    copies.iter().map(|copy| copy["node"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_tenant_outlives_its_home_and_keeps_its_token() {
    let desk = with_nodes(&["a", "b", "c", "d"]);
    desk.import("t", "Item", numbered(30));
    let (first, before) = (desk.json("changes db t", &[]), live_nodes(&desk, "t"));
    assert_eq!(before.len(), 3);

    std::fs::remove_dir_all(desk.path(&before[0])).unwrap();
    desk.json("delete db t Item 3", &[]);
    desk.json("cluster node set db", &[&before[0], "--status", "down"]);
    assert_eq!(desk.json("cluster repair db", &[])["copies"], 1);
    let after = live_nodes(&desk, "t");
    assert!(after.len() == 3 && !after.contains(&before[0]), "{after:?}");
    let changes = desk.json("changes db t --since", &[first["token"].as_str().unwrap()]);
    assert_eq!(
        (&changes["changes"][0]["key"], &changes["changes"][1]),
        (&json!([3]), &Value::Null)
    );
    assert_eq!((desk.stored().len(), &desk.json("verify db", &[])["problems"]), (29, &json!([])));

    // A node can be read on its own, but not changed.
    assert_eq!(ids(&desk.json("query", &[&after[1], "t", "Item"])["records"]).len(), 29);
    desk.refusal("delete", &[&after[1], "t", "Item", "4"]).is("Moved", &["cluster"]);
    desk.refusal("tenants --delete t", &[&after[1]]).is("Moved", &["cluster"]);
}

#[test]
fn tenants_are_moved_drained_and_rebalanced() {
    let desk = with_nodes(&["a"]);
    ["t", "u", "v"].iter().for_each(|tenant| desk.import(tenant, "Item", numbered(5)));
    desk.json("cluster node add db b b --capacity 50 --label rack=2", &[]);
    assert_eq!(desk.json("cluster rebalance db", &[])["copies"], 3);
    desk.json("cluster move db t b", &[]);
    assert_eq!(live_nodes(&desk, "t"), ["b", "a"]);
    desk.json("cluster drain db a", &[]);
    let status = desk.json("cluster status db", &[]);
    let held = |node: usize| {
        ["status", "homes", "live_copies"].map(|it| status["nodes"][node][it].clone())
    };
    assert_eq!(json!([held(0), held(1)]), json!([["draining", 0, 0], ["active", 3, 3]]));
    assert_eq!(desk.json("tenants a", &[])["tenants"], json!([]));
    assert_eq!(desk.stored().len(), 5);
    assert_eq!(desk.json("cluster top db --limit 1", &[])["tenants"][0]["tenant"], "t");

    desk.refusal("cluster drain db b", &[]).is("Unavailable", &["no node has room"]);
    assert_eq!(desk.stored().len(), 5);
    desk.refusal("import db w Item in --schema shop.proto", &[])
        .is("Unavailable", &["no node has room"]);
}

#[test]
fn stores_come_in_by_move_and_restore_and_go_by_backup_and_deletion() {
    let desk = with_nodes(&["a", "b"]);
    desk.write("in", lines(numbered(5)));
    desk.json("import old t Item in --schema shop.proto", &[]);
    let token = desk.json("changes old t", &[])["token"].as_str().unwrap().to_owned();
    desk.json("move old t db", &[]);
    assert_eq!(desk.json("backup db file", &[])["stores"], 1);
    assert_eq!(desk.json("tenants db --delete t", &[])["deleted"], 1);
    desk.refusal("cluster locate db t", &[]).is("NotFound", &[]);
    assert_eq!(desk.json("maintain db", &[])["stores_swept"], 0);

    desk.json("restore file db", &[]);
    desk.json("restore file plain", &[]);
    assert_eq!(desk.json("delete plain t Item 1", &[])["deleted"], 1);
    assert_eq!((live_nodes(&desk, "t").len(), desk.stored().len()), (2, 5));
    assert_eq!(desk.json("changes db t --since", &[&token])["changes"], json!([]));
}

#[test]
fn a_tenant_moves_out_and_back_with_its_token() {
    let desk = with_nodes(&["a", "b", "c"]);
    desk.import("t", "Item", numbered(5));
    let first = desk.json("changes db t", &[]);
    let token = first["token"].as_str().unwrap();

    desk.json("move db t plain", &[]);
    desk.refusal("get db t Item 1", &[]).is("Moved", &[]);
    desk.json("delete plain t Item 3", &[]);
    assert_eq!(desk.json("changes plain t --since", &[token])["changes"][0]["key"], json!([3]));

    desk.json("move plain t db", &[]);
    assert_eq!(desk.stored(), [0, 1, 2, 4]);
    assert_eq!(desk.json("changes db t --since", &[token])["changes"][0]["key"], json!([3]));
}

#[test]
fn one_tenant_is_restored_after_all_its_copies_are_lost() {
    let desk = with_nodes(&["a"]);
    desk.import("t", "Item", numbered(5));
    desk.import("u", "Item", numbered(2));
    desk.json("backup db file", &[]);
    std::fs::remove_dir_all(desk.path("a")).unwrap();
    desk.json("cluster node set db a --status down", &[]);
    desk.json("cluster node add db b b", &[]);

    desk.refusal("restore file db --tenant t", &[]).is("AlreadyExists", &[]);
    assert_eq!(desk.json("restore file db --tenant t --overwrite", &[])["stores"], 1);
    assert_eq!(desk.stored(), [0, 1, 2, 3, 4]);
    assert_eq!(live_nodes(&desk, "t"), ["b"]);
    desk.refusal("get db u Item 0", &[]).is("Unavailable", &["\"a\" is down"]);
}

#[test]
fn a_lower_minimum_lets_one_of_two_copies_take_writes() {
    let desk = with_nodes(&["a", "b"]);
    desk.import("t", "Item", numbered(3));
    let copy = live_nodes(&desk, "t").remove(1);
    std::fs::remove_dir_all(desk.path(&copy)).unwrap();
    desk.refusal("delete db t Item 0", &[]).is("Unavailable", &["set it down"]);
    desk.json("cluster node set db", &[&copy, "--status", "down"]);
    desk.refusal("delete db t Item 0", &[]).is("Unavailable", &["lower the cluster's minimum"]);

    assert_eq!(desk.json("cluster set db --minimum 1", &[]), json!({"minimum": 1}));
    desk.json("delete db t Item 0", &[]);
    assert_eq!(desk.stored(), [1, 2]);
    assert_eq!(desk.json("cluster set db --minimum majority", &[]), json!({"minimum": null}));
}

#[test]
fn mistakes_are_refused() {
    let desk = with_nodes(&["a"]);
    desk.refusal("cluster init db", &[]).is("AlreadyExists", &[]);
    desk.refusal("cluster node add db a other", &[]).is("AlreadyExists", &["\"a\""]);
    desk.refusal("cluster node set db z --status down", &[]).is("NotFound", &["\"z\""]);
    desk.refusal("cluster status a", &[]).is("NotFound", &["no cluster"]);
    desk.refusal("cluster status nowhere", &[]).is("NotFound", &[]);
    desk.import("t", "Item", numbered(1));
    desk.json("cluster node set db a --status down", &[]);
    desk.refusal("get db t Item 0", &[]).is("Unavailable", &["\"a\" is down"]);
    desk.json("cluster node set db a --status read-only", &[]);
    desk.refusal("delete db t Item 0", &[]).is("Unavailable", &["\"a\" is read-only"]);
    assert_eq!(desk.stored(), [0]);
}
