//! Conditional writes, batches, quotas and imports from an older system.

use lodger::prost_types::{Duration, FieldMask};
use lodger::{Batch, Database, Edit, ErrorKind, Feed, RecordStore, Stored, SyncToken, Version};
use lodger_tests::common::Person;
use lodger_tests::games::{self, Season};
use lodger_tests::library::{self, Book, book};

fn new_store() -> RecordStore {
    RecordStore::open(&crate::database(), ["a"], games::schema()).unwrap()
}

fn season(year: i64, motto: &str) -> Season {
    Season { year, motto: motto.into() }
}

fn load(store: &RecordStore, year: i64) -> Option<Stored<Season>> {
    store.read(|tx| tx.load(year)).unwrap()
}

fn apply(store: &RecordStore, edit: Edit) -> lodger::Result<Option<Version>> {
    store.apply(&Batch::new([edit])).map(|applied| applied.versions[0])
}

#[test]
fn a_stale_tag_is_refused_with_the_servers_record() {
    let store = new_store();
    let first = apply(&store, Edit::insert(&season(1, "first"))).unwrap().unwrap();
    let second =
        apply(&store, Edit::save(&season(1, "second")).if_unchanged(first)).unwrap().unwrap();
    assert_eq!(load(&store, 1).unwrap().version, second);
    let stale = [
        Edit::save(&season(1, "third")).if_unchanged(first),
        Edit::delete::<Season>(1).if_unchanged(first),
        Edit::insert(&season(1, "new")),
    ];
    for (edit, kind) in stale.into_iter().zip([
        ErrorKind::RecordChanged,
        ErrorKind::RecordChanged,
        ErrorKind::AlreadyExists,
    ]) {
        let error = apply(&store, edit).unwrap_err();
        let current = error.current_record().unwrap();
        assert_eq!(
            (error.kind(), current.version, current.decode().unwrap()),
            (kind, second, season(1, "second"))
        );
    }
    assert_eq!(apply(&store, Edit::delete::<Season>(1).if_unchanged(second)).unwrap(), None);
}

#[test]
fn after_a_purge_an_absent_client_expires_and_cannot_bring_a_record_back() {
    let db = crate::database_with(Database::options().keep_deletions(std::time::Duration::ZERO));
    let store = RecordStore::open(&db, ["a"], games::schema()).unwrap();
    let tag = apply(&store, Edit::save(&season(1, ""))).unwrap().unwrap();
    let absent = store.changes(None).unwrap().token;
    store.write(|tx| tx.delete::<Season>(1)).unwrap();
    let present = store.changes(Some(&absent)).unwrap().token;
    assert_eq!([(); 2].map(|()| db.maintain().unwrap().deletions_purged), [1, 0]);

    assert_eq!(store.changes(Some(&absent)).unwrap_err().kind(), ErrorKind::TokenExpired);
    let error = apply(&store, Edit::save(&season(1, "back")).if_unchanged(tag)).unwrap_err();
    assert!(
        error.kind() == ErrorKind::RecordChanged
            && error.current_record().is_none()
            && load(&store, 1).is_none()
    );
    for token in [present, store.changes(None).unwrap().token] {
        assert!(store.changes(Some(&token)).unwrap().changes.is_empty());
    }
}

#[test]
fn a_writer_applies_a_batch_together_with_its_other_work() {
    let store = new_store();
    let batch = Batch::new([Edit::insert(&season(1, "once"))]).request_id("r1");
    let apply = |is_refused: bool| {
        store.write(|tx| {
            let applied = tx.apply(&batch)?;
            tx.save(&season(2, "beside"))?;
            let refusal = lodger::Error::new(ErrorKind::PermissionDenied, "no");
            if is_refused { Err(refusal) } else { Ok(applied.is_repeat) }
        })
    };
    assert!(apply(true).is_err() && load(&store, 1).is_none());
    assert_eq!([apply(false).unwrap(), apply(false).unwrap()], [false, true]);
    assert_eq!(store.apply(&batch).unwrap().versions, [load(&store, 1).map(|it| it.version)]);
}

#[test]
fn a_batch_is_atomic_and_says_which_edit_failed() {
    let store = new_store();
    let error = store
        .apply(&Batch::new([
            Edit::save(&season(1, "")),
            Edit::delete::<Season>(2),
            Edit::insert(&season(1, "")),
        ]))
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.item(), load(&store, 1)),
        (ErrorKind::AlreadyExists, Some(2), None)
    );
}

#[test]
fn a_repeated_batch_is_harmless_even_after_a_move() {
    let (store, other) = (
        new_store(),
        crate::database_with(Database::options().keep_deletions(std::time::Duration::ZERO)),
    );
    let batch =
        Batch::new([Edit::insert(&season(1, "once")), Edit::delete::<Season>(2)]).request_id("r1");
    let first = store.apply(&batch).unwrap();
    store.write(|tx| tx.save(&season(1, "later"))).unwrap();
    store.database().move_tenant(["a"], &other).unwrap();

    let store = RecordStore::open_existing(&other, ["a"]).unwrap();
    let again = store.apply(&batch).unwrap();
    assert_eq!((first.is_repeat, again.is_repeat, &again.versions), (false, true, &first.versions));
    assert_eq!(load(&store, 1).unwrap().motto, "later");
    let different = Batch::new([Edit::save(&season(3, ""))]).request_id("r1");
    assert_eq!(store.apply(&different).unwrap_err().kind(), ErrorKind::InvalidArgument);
    other.maintain().unwrap();
    assert!(!store.apply(&different).unwrap().is_repeat);
}

#[test]
fn a_field_mask_saves_only_its_fields() {
    let store = RecordStore::open(&crate::database(), ["a"], library::schema()).unwrap();
    let person = |name: &str, born| Some(Person { name: name.into(), born });
    let old = Book {
        title: "Old".into(),
        year: 1,
        tags: vec!["a".into()],
        author: person("Ann", Some(1)),
        format: Some(book::Format::Pages(3)),
        ..Book::default()
    };
    let new = Book {
        title: "New".into(),
        tags: vec!["b".into()],
        author: person("Bo", None),
        format: Some(book::Format::Length(Duration::default())),
        ..Book::default()
    };
    let only = |paths: &[&str]| {
        apply(
            &store,
            Edit::save(&new)
                .only(FieldMask { paths: paths.iter().map(|path| path.to_string()).collect() }),
        )
    };
    assert_eq!(only(&["title"]).unwrap_err().kind(), ErrorKind::NotFound);

    store.write(|tx| tx.save(&old)).unwrap();
    only(&["year", "tags", "author.name", "length"]).unwrap();
    let expected = Book { title: "Old".into(), author: person("Bo", Some(1)), ..new.clone() };
    assert_eq!(
        (store.read(|tx| tx.load(0)).unwrap(), store.verify().unwrap()),
        (Some(expected), vec![])
    );
    assert!(only(&["titel"]).unwrap_err().to_string().contains("did you mean"));
    assert!(only(&["copies.count"]).unwrap_err().to_string().contains("inside one"));
}

#[test]
fn a_quota_refuses_growth_and_always_allows_shrinking() {
    let store = new_store();
    let save = |year, bytes| {
        store.write(|tx| tx.save(&season(year, &"x".repeat(bytes)))).map_err(|error| error.kind())
    };
    store.write(|tx| tx.set_quota(Some(100))).unwrap();
    assert_eq!(
        [save(1, 46), save(2, 46), save(3, 0), save(1, 47)],
        [Ok(()), Ok(()), Err(ErrorKind::QuotaExceeded), Err(ErrorKind::QuotaExceeded)]
    );
    store.write(|tx| tx.set_quota(Some(1))).unwrap();
    save(1, 6).unwrap();
    store.write(|tx| tx.delete::<Season>(2)).unwrap();
    let sizes = store.read(|tx| tx.sizes()).unwrap();
    assert_eq!(
        sizes.iter().map(|size| (&*size.record_type, size.records, size.bytes)).collect::<Vec<_>>(),
        [("games.Player", 0, 0), ("games.Season", 1, 10)]
    );
}

#[test]
fn writers_under_a_quota_do_not_conflict() {
    let store = new_store();
    store.write(|tx| tx.set_quota(Some(1000))).unwrap();
    store
        .write(|tx| tx.save(&season(1, "")).and(store.write(|rival| rival.save(&season(2, "")))))
        .unwrap();
    assert_eq!(store.database().stats().conflicts, 0);
}

fn years(store: &RecordStore, token: Option<&SyncToken>) -> Vec<String> {
    let changes = store.changes(token).unwrap().changes;
    changes
        .iter()
        .map(|change| {
            format!(
                "{}{}",
                change.key.values()[0],
                if change.record.is_some() { "" } else { " gone" }
            )
        })
        .collect()
}

#[test]
fn imported_changes_sort_by_their_counters_before_all_others() {
    let store = new_store();
    store.write(|tx| tx.save(&season(9, "native"))).unwrap();
    let before_import = store.changes(None).unwrap().token;
    let saves = [(3, u64::MAX - 1), (1, 5), (2, 5), (9, 1), (1, 2), (0, 0)]
        .map(|(year, counter)| Edit::save(&season(year, "old")).at_counter(counter));
    store
        .apply(&Batch::new(saves.into_iter().chain([Edit::delete::<Season>(4).at_counter(7)])))
        .unwrap();
    assert_eq!(years(&store, None), ["0", "1", "2", "3", "9"]);
    assert_eq!((&*load(&store, 9).unwrap().motto, store.verify().unwrap()), ("native", vec![]));
    assert_eq!(store.changes(Some(&before_import)).unwrap_err().kind(), ErrorKind::TokenExpired);

    let converted = store.read(|tx| tx.token_at_counter(&Feed::new(), 5)).unwrap();
    let other = crate::database();
    store.database().move_tenant(["a"], &other).unwrap();
    assert_eq!(
        years(&RecordStore::open_existing(&other, ["a"]).unwrap(), Some(&converted)),
        ["4 gone", "3", "9"]
    );
}

#[test]
fn importing_in_order_keeps_tokens_valid() {
    let store = new_store();
    apply(&store, Edit::save(&season(1, "")).at_counter(10)).unwrap();
    let token = store.changes(None).unwrap().token;
    apply(&store, Edit::save(&season(2, "")).at_counter(10)).unwrap();
    assert_eq!(years(&store, Some(&token)), ["2"]);
}

#[test]
fn a_batch_parsed_again_from_json_is_the_same_request() {
    let store = RecordStore::open(&crate::database(), ["a"], library::schema()).unwrap();
    let json = r#"{"ratings": {"a": 1, "b": 2, "c": 3, "d": 4, "e": 5, "f": 6, "g": 7, "h": 8}}"#;
    let parsed = || lodger::AnyRecord::from_json(&store.schema(), "Book", json).unwrap();
    let is_repeat =
        |()| store.apply(&Batch::new([Edit::insert(&parsed())]).request_id("r")).unwrap().is_repeat;
    assert_eq!([(); 3].map(is_repeat), [false, true, true]);
}

#[test]
fn a_quota_holds_however_many_save_at_once() {
    let store = new_store();
    store.write(|tx| tx.set_quota(Some(1000))).unwrap();
    // All have checked the quota before any commits.
    let barrier = std::sync::Barrier::new(8);
    let save = |year: i64| {
        let mut is_first = true;
        store.write(|tx| {
            let league = "x".repeat(300);
            match year % 2 {
                0 => tx.save(&season(year, &league)),
                _ => tx.save(&games::Player { id: year as u32, bio: league, ..Default::default() }),
            }?;
            if std::mem::take(&mut is_first) {
                barrier.wait();
            }
            Ok(())
        })
    };
    let outcomes = std::thread::scope(|scope| {
        [1, 2, 3, 4, 5, 6, 7, 8]
            .map(|year| scope.spawn(move || save(year)))
            .map(|it| it.join().unwrap())
    });
    let refusals =
        Vec::from_iter(outcomes.into_iter().filter_map(|it| it.err().map(|error| error.kind())));
    assert_eq!(refusals, [ErrorKind::QuotaExceeded; 5]);
}

#[test]
fn a_quota_can_be_lifted_or_lowered_in_a_transaction_that_saves() {
    let store = new_store();
    store.write(|tx| tx.set_quota(Some(20))).unwrap();
    let write = store.write(|tx| {
        tx.save(&season(1, "short"))?;
        tx.set_quota(None)?;
        tx.save(&season(2, &"long".repeat(20)))?;
        tx.set_quota(Some(1))
    });
    assert!(write.is_ok() && load(&store, 2).is_some());
}

#[test]
fn an_insert_and_a_save_are_different_requests() {
    let store = new_store();
    let edits = [Edit::insert(&season(1, "")), Edit::save(&season(1, ""))];
    let apply =
        |edit: usize, id: &str| store.apply(&Batch::new([edits[edit].clone()]).request_id(id));
    for (first, id) in [(0, "a"), (1, "b")] {
        assert_eq!([(); 2].map(|()| apply(first, id).unwrap().is_repeat), [false, true]);
        assert_eq!(apply(1 - first, id).unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
}
