//! `names`.

use serde_json::json;

use crate::desk::Desk;

#[test]
fn names_are_claimed_checked_and_released_in_a_database_and_in_a_cluster() {
    let desk = Desk::new();
    desk.refusal("names claim db", &["a b", "ann"]).is("InvalidArgument", &["U+0020"]);
    desk.refusal("names claim db", &["ada", ""]).is("InvalidArgument", &["1 to 255 bytes"]);
    desk.refusal("names check db ada", &[]).is("NotFound", &[]);
    desk.json("cluster init shop --part second", &[]);
    for db in ["db", "shop"] {
        let run = |verb: &str, rest: &[&str]| desk.json(&format!("names {verb} {db}"), rest);
        assert_eq!(run("claim", &["Ada", "ann"]), json!({"claimed": true}));
        assert_eq!(run("claim", &["ADA", "bob"]), json!({"claimed": false, "reason": "taken"}));
        assert_eq!(
            run("check", &["ａｄａ", "grace", "a b"]),
            json!({"available": [false, true, false]})
        );
        assert_eq!(run("lookup", &["ada"]), json!({"name": "Ada", "owner": "ann"}));
        assert_eq!(run("lookup", &["--owner", "ann"]), json!({"names": ["Ada"]}));
        assert_eq!(run("suggest", &["Ada King", "--limit", "1"]), json!({"names": ["adaking"]}));
        assert_eq!(run("release", &["ada", "bob"]), json!({"released": false}));
        assert_eq!(run("release", &["ada", "ann"]), json!({"released": true}));
        assert_eq!(run("claim", &["ada", "bob"])["reason"], "held");
        assert_eq!(run("rebuild", &[]), json!({"claimed": 0, "held": 1, "reserved": 0}));
    }
}

#[test]
fn stats_can_be_followed_with_the_rate_of_claims() {
    use std::io::{BufRead, BufReader};

    let desk = Desk::new();
    desk.json("names claim db ada ann", &[]);
    let mut follow = desk.command("names stats db --follow", &[]);
    let mut follow = follow.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(follow.stdout.take().unwrap()).lines().take(2);
    let readings: Vec<serde_json::Value> =
        lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    assert!(follow.wait().unwrap().success());
    let expected = json!({"claimed": 1, "held": 0, "reserved": 0, "claims_per_second": 0.0});
    assert_eq!(readings, [expected.clone(), expected]);
}
