//! What becomes of a record that two devices have changed.

use lodger::ConflictReason::{self, BothChanged, Deleted};
use lodger_sync::Resolution;
use quickcheck::{Gen, QuickCheck};
use serde_json::{Value, json};

use crate::{Site, all, compile, conflicts, delete, edit, note, record};

/// Returns the note afterwards, and the reasons of the conflicts that the second device lists.
fn merged(
    site: &Site,
    devices: &[lodger::RecordStore; 2],
    id: i32,
    [base, first, second]: [Value; 3],
) -> (Value, Vec<ConflictReason>) {
    edit(&site.store, id, base);
    devices.iter().for_each(|device| drop(site.sync(device)));
    let earlier = conflicts(&devices[1], "id").len();
    for (device, fields) in devices.iter().zip([first, second]) {
        if fields.is_null() { delete(device, id) } else { edit(device, id, fields) }
    }
    [0, 1, 0].into_iter().for_each(|place| drop(site.sync(&devices[place])));
    assert!(devices.iter().all(|device| all(device) == all(&site.store)));
    (
        note(&site.store, id),
        conflicts(&devices[1], "id").into_iter().skip(earlier).map(|it| it.0).collect(),
    )
}

#[test]
fn each_rule_of_the_table() {
    let site = Site::new();
    let devices = site.devices([]);
    let part = |name: &str, size: i32| json!({"name": name, "size": size, "shade": ""});
    let cases = [
        // Base, first, second, what is kept, and whether that is a conflict.
        (json!([{}, {"title": "a"}, {"colour": "b"}, {"title": "a", "colour": "b"}]), None),
        (json!([{}, {"title": "a"}, {"title": "a"}, {"title": "a"}]), None),
        (
            json!([{}, {"title": "a", "colour": "c"}, {"title": "b"}, {"title": "b", "colour": "c"}]),
            Some(BothChanged),
        ),
        (json!([{"title": "x"}, {"title": "a"}, {"title": ""}, {"title": ""}]), Some(BothChanged)),
        (
            json!([{}, {"style": {"name": "a"}}, {"style": {"size": 2}}, {"style": part("a", 2)}]),
            None,
        ),
        (
            json!([{"style": {}}, {"style": {"size": 2}}, {"style": null}, {"style": null}]),
            Some(BothChanged),
        ),
        (
            json!([{"parts": {"k": {}, "gone": {}}}, {"parts": {"k": {"name": "a"}, "x": {}}}, {"parts": {"k": {"size": 2}, "gone": {}, "y": {}}},
                {"parts": {"k": part("a", 2), "x": part("", 0), "y": part("", 0)}}]),
            None,
        ),
        (json!([{}, {"room": "a"}, {"link": "b"}, {"room": null, "link": "b"}]), Some(BothChanged)),
        (
            json!([{}, {"steps": [{"size": 1}]}, {"steps": [{"size": 2}]}, {"steps": [part("", 2)]}]),
            Some(BothChanged),
        ),
        (
            json!([{"due": "2026-01-01T00:00:00Z"}, {"due": "2027-01-01T00:00:00Z"}, {"due": "2026-01-01T00:00:00.500Z"}, {"due": "2026-01-01T00:00:00.500Z"}]),
            Some(BothChanged),
        ),
        (json!([{"likes": 5}, {"likes": 6}, {"likes": 6}, {"likes": "7"}]), None),
        (
            json!([{"likes": 1}, {"likes": i64::MAX}, {"likes": 3}, {"likes": "3"}]),
            Some(BothChanged),
        ),
        (
            json!([{"tags": ["a", "b"]}, {"tags": ["b", "c"]}, {"tags": ["a", "d", "c"]}, {"tags": ["c", "d"]}]),
            None,
        ),
        (
            json!([{"body": "a\nb\nc"}, {"body": "A\nb\nc\nx"}, {"body": "a\nB\nc\ny"}, {"body": "A\nB\nc\nx\ny"}]),
            None,
        ),
        (
            json!([{"body": "a\nb"}, {"body": "x\nb"}, {"body": "y\nb"}, {"body": "y\nb"}]),
            Some(BothChanged),
        ),
        (json!([{}, null, null, {"id": null}]), None),
        (json!([{}, null, {"title": "b"}, {"id": null}]), Some(Deleted)),
        (json!([{}, {"title": "a"}, null, {"id": null}]), Some(Deleted)),
    ];
    for ((case, reason), id) in cases.into_iter().zip(0..) {
        let (note, reasons) =
            merged(&site, &devices, id, [0, 1, 2].map(|place| case[place].clone()));
        let is_kept =
            case[3].as_object().unwrap().iter().all(|(field, value)| note[field] == *value);
        assert!(
            is_kept && reasons == Vec::from_iter(reason),
            "{case} gives {note} and {reasons:?}"
        );
    }
    let titles = Vec::from_iter(conflicts(&devices[1], "title").into_iter().map(|it| it.1));
    assert_eq!(titles, ["a", "a", "", "", "", "", "", "", "b", "a"]);
    assert_eq!(conflicts(&devices[0], "title"), []);
}

/// The model has a slot for each line of the base, and each line is changed by one side at most.
#[test]
fn changes_to_different_lines_are_all_kept() {
    fn property(plan: Vec<u8>) -> bool {
        thread_local!(static SITE: (Site, [lodger::RecordStore; 2]) = {
            let site = Site::new();
            let devices = site.devices([]);
            (site, devices)
        });
        let text = |sides: [bool; 2]| {
            let lines = plan.iter().enumerate().flat_map(|(line, step)| match step % 3 {
                _ if !sides[usize::from(step / 3 % 2)] => vec![format!("{line}")],
                0 => vec![format!("{line}")],
                1 => vec![format!("{line} edited"), format!("{line} added")],
                _ => vec![],
            });
            json!({"body": Vec::from_iter(lines.chain(["end".to_owned()])).join("\n")})
        };
        let (note, reasons) = SITE.with(|(site, devices)| {
            merged(site, devices, 1, [[false; 2], [true, false], [false, true]].map(text))
        });
        note["body"] == text([true; 2])["body"] && reasons.is_empty()
    }
    QuickCheck::new()
        .rng(Gen::from_size_and_seed(12, 20))
        .tests(40)
        .quickcheck(property as fn(_) -> _);
}

#[test]
fn a_resolver_has_the_last_word_and_a_conflict_stays_until_it_is_dismissed() {
    let site = Site::new();
    let [phone, laptop] = site.devices([json!({"id": 1}), json!({"id": 2})]);
    for (device, title) in [(&phone, "a"), (&laptop, "b")] {
        [1, 2].into_iter().for_each(|id| edit(device, id, json!({"title": title})));
    }
    site.sync(&phone);
    let joined = record(&laptop, "Note", &json!({"id": 1, "title": "a and b"}));
    let client =
        site.client().resolve(move |merge| match json!([merge.base, merge.ours, merge.theirs]) {
            sides if sides[0]["id"] == 1 && merge.is_conflict && sides[1]["title"] == "b" => {
                Resolution::keep(&joined)
            }
            _ => Resolution::default(),
        });
    assert_eq!(client.sync(&laptop).unwrap().conflicts, 1);
    assert_eq!([1, 2].map(|id| note(&site.store, id)["title"].clone()), ["a and b", "b"]);

    site.sync(&laptop);
    let conflict = laptop.read(|tx| tx.conflicts().next().transpose()).unwrap().unwrap();
    assert_eq!(
        json!([conflict.kept, conflict.lost])
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["title"])
            .collect::<Vec<_>>(),
        ["b", "a"]
    );
    laptop.write(|tx| tx.dismiss(&conflict)).unwrap();
    assert_eq!(conflicts(&laptop, "title"), []);
}

#[test]
fn a_rule_is_part_of_the_schema_and_must_fit_its_field() {
    let proto = |field: &str| {
        format!(
            "syntax = 'proto3'; import 'lodger/options.proto'; message A {{ int32 id = 1 [(lodger.primary_key) = true]; {field} }}"
        )
    };
    assert_ne!(
        compile(&proto("int32 n = 2;")),
        compile(&proto("int32 n = 2 [(lodger.merge) = COUNTER];"))
    );
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.proto");
    for (rule, need) in [("SET", "repeated"), ("COUNTER", "integer"), ("TEXT", "string")] {
        std::fs::write(&file, proto(&format!("bool b = 2 [(lodger.merge) = {rule}];"))).unwrap();
        let error = lodger_build::Builder::new()
            .encode(&[&file], &[folder.path()])
            .unwrap_err()
            .to_string();
        assert!(error.contains("a.proto:1") && error.contains(need), "{error}");
    }
}
