//! `names --memcached`, on real nodes.
#![cfg(test)]

#[allow(dead_code, reason = "the other tests of the command use the rest")]
#[path = "cli/desk.rs"]
mod desk;

use lodger_servers::Memcached;
use serde_json::json;

use crate::desk::Desk;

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
