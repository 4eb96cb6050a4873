//! `asset` and `share`, and references and expiry as the command shows them.

use serde_json::json;

use crate::desk::Desk;

const ALBUMS: &str = include_str!("../../../../tests/notes/proto/albums.proto");

#[test]
fn a_file_goes_in_reaches_another_users_device_and_comes_out() {
    let desk = Desk::with_secret();
    desk.write("shop.proto", ALBUMS);
    desk.write("sea.jpg", vec![7; 1_500_000]);
    desk.refusal("asset put db user/ada sea.jpg", &[]).is("NotFound", &["--schema"]);
    desk.refusal("asset put db user/ada . --schema shop.proto", &[]).is("Storage", &["directory"]);
    let asset =
        desk.json("asset put db user/ada sea.jpg --schema shop.proto", &[])["asset"].clone();
    desk.write("photo.json", json!({"space": "trip", "id": 1, "file": asset}).to_string());
    desk.json("import db user/ada Photo photo.json", &[]);
    assert_eq!(desk.json("stats db", &[])["sizes"][3]["bytes"], 1_500_000);

    assert_eq!(
        desk.command("share db user/ada trip grace", &[]).output().unwrap().status.code(),
        Some(2)
    );
    let shares = json!({"shares": [{"zone": "trip", "subject": "grace", "access": "read"}]});
    assert_eq!(
        [
            desk.json("share db user/ada trip grace --read", &[]),
            desk.json("share db user/ada", &[])
        ],
        [shares.clone(), shares]
    );
    let (_server, url) = desk.serve("db", "127.0.0.1:0");
    desk.write("grace.jwt", desk.piped("token grace --secret-file secret"));
    let sync =
        format!("sync hers user/ada {url} --token-file grace.jwt --schema shop.proto --zone trip");
    let get = "asset get hers user/ada Photo trip 1 --output copy.jpg --field";
    desk.json(&sync, &[]);
    desk.refusal(get, &["file"]).is("NotFound", &["fetch"]);
    desk.json(&sync, &["--assets"]);
    desk.refusal(get, &["title"]).is("InvalidArgument", &["lodger.Asset"]);
    assert_eq!(desk.json(get, &["file"]), json!({"bytes": 1_500_000}));
    assert!(std::fs::read(desk.path("copy.jpg")).unwrap() == vec![7; 1_500_000]);

    assert_eq!(desk.json("share db user/ada trip grace --revoke", &[]), json!({"shares": []}));
    desk.refusal(&sync, &[]).is("PermissionDenied", &["no longer shared"]);
    assert_eq!(desk.json("export hers user/ada", &[]), json!([]));
}

#[test]
fn an_import_brings_targets_in_any_order_and_an_export_comes_back() {
    let desk = Desk::new();
    desk.write("shop.proto", ALBUMS);
    let albums = (1..=2500)
        .map(|id| json!({"id": id, "parent": id % 2500 + 1, "purge_at": "2020-01-01T00:00:00Z"}));
    desk.write("albums.jsonl", crate::desk::lines(albums));
    desk.write("photo.json", json!({"id": 1, "album": 9999}).to_string());
    assert_eq!(desk.json("import db t Album albums.jsonl --schema shop.proto", &[])["saved"], 2500);
    desk.refusal("import db t Photo photo.json", &[]).is("ReferenceViolation", &["9999"]);
    let photos = [(1, 1, "a"), (2, 9999, "b"), (3, 1, "a")]
        .map(|(id, album, slug)| json!({"id": id, "album": album, "slug": slug}));
    desk.write("photos.jsonl", crate::desk::lines(photos));
    desk.command("import db t Photo photos.jsonl --rejects bad.jsonl", &[]).output().unwrap();
    assert_eq!(std::fs::read_to_string(desk.path("bad.jsonl")).unwrap().lines().count(), 2);
    desk.write("all.jsonl", desk.piped("export db t"));
    assert_eq!(desk.json("import db u all.jsonl --schema shop.proto", &[])["saved"], 2501);
    assert_eq!(desk.json("verify db", &[])["problems"], json!([]));
    desk.json("maintain db", &[]);
    assert_eq!(desk.json("export db u", &[]), json!([]));
}
