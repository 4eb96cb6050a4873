//! The protocol as an outside client speaks it.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use lodger::unstable::sync::messages::*;
use lodger_sync::{Auth, Client, Limits, Server};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, Kind, MessageDescriptor, Value as Field};
use serde_json::{Value, json};

use crate::{
    SECRET, Site, agent, database, device, edit, eventually, jwt, note, record, save_all, schema,
};

fn url(site: &Site, method: &str) -> String {
    format!("{}/lodger.sync.v1.SyncService/{method}", site.running.url())
}

pub(crate) fn call(site: &Site, jwt: &str, method: &str, request: Value) -> (u16, Value) {
    let post = agent().post(url(site, method)).content_type("application/json");
    let response =
        post.header("authorization", format!("Bearer {jwt}")).send(request.to_string()).unwrap();
    (
        response.status().as_u16(),
        serde_json::from_reader(response.into_body().into_reader()).unwrap(),
    )
}

/// Returns the frames of a `Watch`.
pub(crate) fn watch(site: &Site, jwt: &str, request: Value) -> impl Iterator<Item = Value> + use<> {
    let request = request.to_string();
    let frame = [&[0][..], &(request.len() as u32).to_be_bytes(), request.as_bytes()].concat();
    let post = agent().post(url(site, "Watch")).content_type("application/connect+json");
    let mut stream = post
        .header("authorization", format!("Bearer {jwt}"))
        .send(frame)
        .unwrap()
        .into_body()
        .into_reader();
    std::iter::from_fn(move || {
        let mut start = [0; 5];
        stream.read_exact(&mut start).ok()?;
        serde_json::from_reader(
            stream.by_ref().take(u32::from_be_bytes(start[1..].try_into().unwrap()).into()),
        )
        .ok()
    })
}

pub(crate) fn push_of(site: &Site, id: &str, edit: Value) -> Value {
    let mut edit = edit;
    edit["type"] = json!(edit["type"].as_str().unwrap_or("app.Note"));
    if edit["record"].is_object() {
        edit["record"] = json!(BASE64_STANDARD.encode(
            record(&site.store, edit["type"].as_str().unwrap(), &edit["record"]).encoded()
        ));
    }
    json!({"tenant": "user/ada", "id": BASE64_STANDARD.encode(format!("{id:16}")), "edits": [edit]})
}

#[test]
fn the_messages_in_rust_have_every_field_of_the_proto() {
    fn full(descriptor: &MessageDescriptor) -> DynamicMessage {
        let mut message = DynamicMessage::new(descriptor.clone());
        for field in descriptor.fields() {
            let value = match field.kind() {
                Kind::Message(inner) => Field::Message(full(&inner)),
                Kind::Enum(values) => Field::EnumNumber(values.values().last().unwrap().number()),
                Kind::String => Field::String(field.name().into()),
                Kind::Bytes => Field::Bytes(vec![0xff].into()),
                Kind::Bool => Field::Bool(true),
                Kind::Int64 => Field::I64(1),
                Kind::Uint64 => Field::U64(1),
                Kind::Int32 => Field::I32(1),
                _ => Field::U32(7),
            };
            message.set_field(
                &field,
                if field.is_list() { Field::List(vec![value; 2]) } else { value },
            );
        }
        message
    }
    fn check<M: Message + Default + std::fmt::Debug>(pool: &DescriptorPool, name: &str) {
        let descriptor = pool.get_message_by_name(&format!("lodger.sync.v1.{name}")).unwrap();
        let encoded = full(&descriptor).encode_to_vec();
        let ours = M::decode(&*encoded).unwrap();
        assert_eq!(ours.encode_to_vec(), encoded, "{name}");
        assert!(
            descriptor
                .fields()
                .all(|field| format!("{ours:?}").contains(&format!(" {}: ", field.name()))),
            "{ours:?}"
        );
    }
    let pool =
        DescriptorPool::decode(&include_bytes!(concat!(env!("OUT_DIR"), "/sync.bin"))[..]).unwrap();
    check::<PullRequest>(&pool, "PullRequest");
    check::<PullResponse>(&pool, "PullResponse");
    check::<PushRequest>(&pool, "PushRequest");
    check::<PushResponse>(&pool, "PushResponse");
    check::<UploadRequest>(&pool, "UploadRequest");
    check::<UploadResponse>(&pool, "UploadResponse");
    check::<DownloadRequest>(&pool, "DownloadRequest");
    check::<DownloadResponse>(&pool, "DownloadResponse");
    check::<ShareRequest>(&pool, "ShareRequest");
    check::<ShareResponse>(&pool, "ShareResponse");
    check::<ListSharesRequest>(&pool, "ListSharesRequest");
    check::<ListSharesResponse>(&pool, "ListSharesResponse");
    check::<WatchRequest>(&pool, "WatchRequest");
    check::<WatchResponse>(&pool, "WatchResponse");
}

#[test]
fn json_pushes_pulls_and_watches() {
    let site = Site::new();
    let ada = jwt("ada");
    let mut frames = watch(&site, &ada, json!({"tenant": "user/ada", "zones": [""]}));
    assert_eq!(frames.next().unwrap(), json!({"changed": true}));

    let create = push_of(&site, "1", json!({"record": {"id": 1, "title": "a", "colour": "red"}}));
    let created = call(&site, &ada, "Push", create.clone()).1;
    assert_eq!(
        (&created["applied"], &call(&site, &ada, "Push", create).1),
        (&json!(true), &created)
    );
    assert_eq!(frames.next().unwrap(), json!({"changed": true}));
    let pulled = call(&site, &ada, "Pull", json!({"tenant": "user/ada", "later_field": 1})).1;
    let change = &pulled["changes"][0];
    assert_eq!((&change["tag"], &change["type"]), (&created["tags"][0], &json!("app.Note")));

    let patch = json!({"key": change["key"], "tag": change["tag"], "record": {"title": "b"}, "fields": [{"numbers": [3]}]});
    assert_eq!(call(&site, &ada, "Push", push_of(&site, "2", patch.clone())).1["applied"], true);
    assert_eq!([&note(&site.store, 1)["title"], &note(&site.store, 1)["colour"]], ["b", "red"]);
    assert_eq!(
        call(&site, &ada, "Push", push_of(&site, "3", patch)).1["rejections"][0]["reason"],
        "CHANGED"
    );

    drop(site);
    assert_eq!(frames.last().unwrap(), json!({}));
}

#[test]
fn a_rejected_push_that_comes_again_stays_rejected() {
    let site = Site::new();
    edit(&site.store, 1, json!({"slug": "a"}));
    let push = push_of(&site, "1", json!({"record": {"id": 2, "slug": "a"}}));
    let rejection = &call(&site, &jwt("ada"), "Push", push.clone()).1["rejections"][0];
    assert_eq!(
        rejection["message"],
        "the unique index \"note_slug_unique\" has that value already"
    );
    edit(&site.store, 1, json!({"slug": "b"}));
    assert_eq!(call(&site, &jwt("ada"), "Push", push).1["applied"], false);
}

#[test]
fn malformed_requests_get_an_error_or_a_rejection_and_change_nothing() {
    let site = Site::new();
    edit(&site.store, 1, json!({}));
    let ada = jwt("ada");
    let change = call(&site, &ada, "Pull", json!({"tenant": "user/ada"})).1["changes"][0].clone();
    let (key, tag) = (&change["key"], &change["tag"]);
    for edit in [
        json!({"record": "/////w=="}),
        json!({"key": "/w=="}),
        json!({"key": key, "tag": "AQ=="}),
        json!({"key": key, "tag": tag, "record": {"id": 2}}),
        json!({"key": key, "tag": tag, "record": {"id": 2}, "fields": [{"numbers": [2]}]}),
        json!({"key": key, "tag": tag, "record": {"title": "x"}, "fields": [{"numbers": [3, 1]}]}),
        json!({"key": key, "tag": tag, "record": {}, "fields": [{}]}),
        json!({"key": key, "tag": tag, "lost": "AQ=="}),
    ] {
        let answer =
            call(&site, &ada, "Push", push_of(&site, &fastrand::u32(..).to_string(), edit.clone()))
                .1;
        assert_eq!(answer["rejections"][0]["reason"], "INVALID", "{edit}: {answer}");
    }
    for (method, request) in [
        ("Pull", json!([])),
        ("Pull", json!({"tenant": "user/ada", "token": "AQID"})),
        ("Pull", json!({"tenant": "user/ada", "history": "AQID"})),
        ("Push", json!({"tenant": "user/ada", "edits": [{}]})),
    ] {
        assert_eq!(call(&site, &ada, method, request).1["code"], "invalid_argument");
    }
    assert_eq!(
        call(&site, &ada, "Push", json!({"tenant": "user/ada", "edits": vec![json!({}); 300_000]}))
            .1["code"],
        "out_of_range"
    );
    assert_eq!(
        (site.store.changes(None).unwrap().changes.len(), site.store.verify().unwrap()),
        (1, vec![])
    );
    assert_eq!(
        agent()
            .post(url(&site, "Pull"))
            .header("authorization", format!("Bearer {ada}"))
            .send("")
            .unwrap()
            .status(),
        415
    );
}

#[test]
fn each_limit_refuses_its_own_user_alone() {
    let mut limits = Limits::default();
    (
        limits.calls_per_second,
        limits.streams_per_user,
        limits.stores_per_user,
        limits.request_bytes,
    ) = (4, 1, 2, 5000);
    let site = Site::with(database(), true, |server| server.limits(limits));
    let pull =
        |user: &str| call(&site, &jwt(user), "Pull", json!({"tenant": format!("user/{user}")})).0;
    assert!((0..1000).any(|_| pull("eve") == 429) && pull("bob") == 200);

    let open = || watch(&site, &jwt("bob"), json!({"tenant": "user/bob"})).peekable();
    let mut first = open();
    assert_eq!(first.peek().unwrap()["changed"], true);
    assert_eq!(open().peek().unwrap()["error"]["code"], "resource_exhausted");
    drop(first);
    eventually(|| site.metric("streams") == 0);

    let create = |name: &str| {
        let mut push = push_of(&site, "1", json!({"record": {}}));
        push["tenant"] = json!(format!("user/ada/{name}"));
        call(&site, &jwt("ada"), "Push", push).0
    };
    assert_eq!(["a", "b/c", "d", "a"].map(create), [200, 200, 403, 200]);

    // It is small until it is unzipped.
    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut bomb, &[b' '; 100_000]).unwrap();
    let post = agent()
        .post(url(&site, "Pull"))
        .content_type("application/json")
        .header("content-encoding", "gzip");
    let response = post
        .header("authorization", format!("Bearer {}", jwt("ada")))
        .send(bomb.finish().unwrap())
        .unwrap();
    assert!(response.into_body().read_to_string().unwrap().contains("out_of_range"));
}

#[test]
fn responses_are_compressed_and_only_allowed_origins_may_call() {
    let site = Site::with(database(), true, |server| server.allow_origin("https://app.example"));
    save_all(&site.store, (0..100).map(|id| json!({"id": id})));
    let post = agent()
        .post(url(&site, "Pull"))
        .content_type("application/json")
        .header("accept-encoding", "br, gzip");
    let response = post
        .header("authorization", format!("Bearer {}", jwt("ada")))
        .send(r#"{"tenant": "user/ada"}"#)
        .unwrap();
    assert_eq!(response.headers()["content-encoding"], "gzip");

    let is_allowed = |origin: &str| {
        let preflight = agent()
            .options(url(&site, "Push"))
            .header("origin", origin)
            .header("access-control-request-method", "POST");
        preflight.call().unwrap().headers().contains_key("access-control-allow-origin")
    };
    assert_eq!(["https://app.example", "https://other.example"].map(is_allowed), [true, false]);
    assert_eq!(agent().get(format!("{}/health", site.running.url())).call().unwrap().status(), 200);
}

#[test]
fn tls_is_checked_and_plain_http_stays_on_this_machine() {
    let [ours, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let service =
        Server::new(database(), schema(true), Auth::secret(SECRET).unwrap()).build().unwrap();
    let listener = service.listen("127.0.0.1:0").unwrap();
    let running = listener
        .tls(ours.cert.pem().as_bytes(), ours.signing_key.serialize_pem().as_bytes())
        .unwrap()
        .spawn()
        .unwrap();
    let phone = device(true);
    edit(&phone, 1, json!({}));
    let client = Client::new(running.url(), jwt("ada"));
    assert!(
        client
            .clone()
            .authority(other.cert.pem())
            .sync(&phone)
            .unwrap_err()
            .to_string()
            .contains("certificate")
    );
    assert_eq!(client.authority(ours.cert.pem()).sync(&phone).unwrap().pushed, 1);

    // It is refused before any connection.
    let error = Client::new("http://sync.invalid", jwt("ada")).sync(&phone).unwrap_err();
    assert!(error.to_string().contains("use https://"), "{error}");
}

#[test]
fn an_edit_of_some_fields_with_no_key_is_not_taken_for_one_of_another_record() {
    let site = Site::new();
    let push = push_of(&site, "1", json!({"record": {"title": "x"}, "fields": [{"numbers": [3]}]}));
    assert_eq!(call(&site, &jwt("ada"), "Push", push).1["rejections"][0]["reason"], "INVALID");
}

#[test]
fn a_push_of_a_type_that_was_too_new_stays_rejected_after_an_upgrade() {
    let old = Site::with(database(), false, |server| server);
    edit(&old.store, 1, json!({}));
    let push = push_of(&Site::new(), "1", json!({"type": "app.Task", "record": {"id": 1}}));
    let rejection = &call(&old, &jwt("ada"), "Push", push.clone()).1["rejections"][0];
    assert_eq!(rejection["reason"], "TOO_NEW");
    let new = Site::with(old.db.clone(), true, |server| server);
    assert_eq!(call(&new, &jwt("ada"), "Push", push).1["applied"], false);
}
