//! `names --memcached` and `serve`, on real servers.
#![cfg(test)]

#[allow(dead_code, reason = "the other tests of the command use the rest")]
#[path = "cli/desk.rs"]
mod desk;
#[path = "cli/running.rs"]
mod running;

use lodger_servers::{Memcached, Postgres};
use serde_json::json;

use crate::desk::Desk;
use crate::running::sync;

#[test]
fn a_check_needs_one_of_the_named_nodes_and_a_rebuild_needs_all() {
    let (desk, mut nodes) = (Desk::new(), [(); 2].map(|()| Memcached::start()));
    let flag = ["--memcached", &nodes.each_ref().map(Memcached::address).join(",")];
    let (check, rebuild) = ("names check db ada grace", "names rebuild db");
    assert_eq!(desk.json("names claim db Ada ann", &flag), json!({"claimed": true}));
    assert_eq!(desk.json(rebuild, &flag)["claimed"], 1);

    nodes[0].kill();
    assert_eq!(desk.json(check, &flag), json!({"available": [false, true]}));
    desk.refusal(rebuild, &flag).is("Unavailable", &[&nodes[0].address()]);

    nodes[1].kill();
    desk.refusal(check, &flag).is("Unavailable", &["memcached"]);
}

#[test]
fn two_sync_servers_share_postgresql() {
    let (desk, postgres) = (Desk::with_secret(), Postgres::start("fsync = off"));
    let [(first, first_url), (_second, second_url)] =
        [(); 2].map(|()| desk.serve(&postgres.url(), "127.0.0.1:0"));
    let mut laptop = desk.start(&(sync("laptop", &second_url) + " --follow"));
    assert_eq!(laptop.next()["pulled"], 0);

    desk.edit("phone", [json!({"id": 1})]);
    assert_eq!(desk.json(&sync("phone", &first_url), &[])["pushed"], 1);
    assert_eq!(laptop.next()["pulled"], 1);

    assert!(first.terminate());
    desk.edit("phone", [json!({"id": 1, "name": "a"})]);
    let counts = desk.json(&sync("phone", &second_url), &[]);
    assert_eq!(counts, json!({"pushed": 1, "pulled": 0, "conflicts": 0}));
    assert_eq!(laptop.next()["pulled"], 1);
}
