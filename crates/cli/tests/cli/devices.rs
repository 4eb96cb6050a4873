//! `serve`, `token`, `sync` and `conflicts`.

use serde_json::{Value, json};

use crate::desk::{Desk, numbered};
use crate::running::sync;

const ANY_PORT: &str = "127.0.0.1:0";

fn counts(pushed: u64, pulled: u64, conflicts: u64) -> Value {
    json!({"pushed": pushed, "pulled": pulled, "conflicts": conflicts})
}

#[test]
fn two_devices_merge_their_edits_and_list_what_has_lost() {
    let desk = Desk::with_secret();
    let (server, url) = desk.serve("db", ANY_PORT);
    let step = |device| desk.json(&sync(device, &url), &[]);
    desk.edit("phone", [json!({"id": 1}), json!({"id": 2})]);
    assert_eq!([step("phone"), step("laptop")], [counts(2, 0, 0), counts(0, 2, 0)]);

    desk.edit("phone", [json!({"id": 1, "name": "a", "size": 7})]);
    desk.edit("laptop", [json!({"id": 1, "name": "b"})]);
    assert_eq!([step("phone"), step("laptop")], [counts(1, 0, 0), counts(1, 1, 1)]);
    let conflict = &desk.json("conflicts laptop user/ada --dismiss", &[])["conflicts"][0];
    assert_eq!(
        json!([
            conflict["key"],
            conflict["kept"]["name"],
            conflict["lost"]["name"],
            conflict["reason"]
        ]),
        json!([[1], "b", "a", "both_changed"])
    );
    assert_eq!(desk.json("conflicts laptop user/ada", &[]), json!({"conflicts": []}));

    assert!(server.terminate());
    let [ours, theirs] =
        ["db", "laptop"].map(|db| desk.piped(&format!("export {db} user/ada Item")));
    assert_eq!(ours, theirs);
    desk.refusal(&sync("phone", &url), &[]).is("Unavailable", &["can't reach the server"]);
}

#[test]
fn a_server_needs_authentication_and_a_jwt_reaches_only_its_user() {
    let desk = Desk::with_secret();
    desk.write("short", "hunter2");
    let output = desk.command("serve db --schema shop.proto", &[]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    desk.refusal("serve db --schema shop.proto --secret-file short", &[])
        .is("InvalidArgument", &["32"]);
    assert!(!desk.path("db").exists());

    let (_server, url) = desk.serve("db", ANY_PORT);
    desk.write("ada.jwt", desk.piped("token ada/x --secret-file secret"));
    desk.refusal(&sync("phone", &url), &[]).is("PermissionDenied", &["no access"]);
}

#[test]
fn sync_goes_on_after_kills_of_either_side() {
    let desk = Desk::with_secret();
    desk.edit("phone", numbered(4000));
    let (mut server, url) = desk.serve("db", ANY_PORT);
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..8 {
        let _devices = ["phone", "laptop"].map(|it| desk.start(&(sync(it, &url) + " --follow")));
        std::thread::sleep(std::time::Duration::from_millis(rng.u64(50..500)));
        if rng.bool() {
            drop(server);
            server = desk.serve("db", url.trim_start_matches("http://")).0;
        }
    }
    for device in ["phone", "laptop"] {
        desk.json(&sync(device, &url), &[]);
        assert_eq!(desk.json(&format!("conflicts {device} user/ada"), &[])["conflicts"], json!([]));
    }
    drop(server);
    let exports =
        ["db", "phone", "laptop"].map(|db| desk.piped(&format!("export {db} user/ada Item")));
    assert!(exports.iter().all(|it| it.lines().count() == 4000 && *it == exports[0]));
}
