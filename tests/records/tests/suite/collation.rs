//! `collate`, in indexes, orders and conditions.

use lodger::{AnyRecord, ErrorKind, Field, Filter, Query, RecordStore};
use serde_json::json;

use crate::damage::assert_fails;
use crate::evolution::{save, schema};

const SORTED: [&str; 8] = ["", "Éclair", "eggs", "note 2", "note 10", "Öl", "pear", "Zebra"];

fn open(db: &lodger::Database, key: &str) -> RecordStore {
    let index = format!(r#"option (lodger.record).index = {{ name: "by_title" key: ["{key}"] }};"#);
    RecordStore::open(
        db,
        ["a"],
        schema(&format!("message A {{ {index} int32 id = 1 KEY; string title = 2; }}")),
    )
    .unwrap()
}

fn titles(store: &RecordStore, query: Query<AnyRecord>) -> Vec<String> {
    let (mut titles, mut after) = (Vec::new(), None);
    loop {
        let page = store.read(|tx| tx.query(query.clone().limit(3).after(after.clone()))).unwrap();
        titles.extend(page.items.iter().map(|it| json!(it)["title"].as_str().unwrap().to_owned()));
        after = page.next;
        if after.is_none() {
            return titles;
        }
    }
}

#[test]
fn text_is_sorted_and_compared_for_people_with_or_without_an_index() {
    let db = crate::database();
    save(&open(&db, "title"), "A", (0..8).map(|id| json!({"id": id, "title": SORTED[id * 3 % 8]})))
        .unwrap();
    let by = |order: &str| Query::of(["A"]).parse_order(order).unwrap();
    for key in ["title", "collate(title)", "collate(title, 'sv') desc", "collate(title, 'de') desc"]
    {
        let store = open(&db, key);
        assert_eq!(titles(&store, by("collate(title)")), SORTED);
        assert_eq!(titles(&store, by("COLLATE(title, 'sv') DESC"))[..3], ["Öl", "Zebra", "pear"]);
        assert_eq!(
            titles(&store, by("collate(title, 'en-u-kn-false')"))[3..5],
            ["note 10", "note 2"]
        );
        let between =
            Filter::parse("collate(title) > 'ed' AND collate(title) <= 'note 9'").unwrap();
        assert_eq!(titles(&store, by("collate(title)").filter(between)), SORTED[2..4]);
        assert_eq!(
            titles(&store, by("id").filter(Field::named("collate(title)").eq("O\u{308}l"))),
            ["Öl"]
        );
        for order in ["collate(title)", "collate(title, 'sv') desc"] {
            let plan = store.read(|tx| tx.explain(by(order))).unwrap();
            assert_eq!(plan.contains("by_title"), order == key, "{plan}");
        }
        assert_eq!(store.verify().unwrap(), []);
    }
}

#[test]
fn a_wrong_use_is_refused_with_its_cause() {
    let store = open(&crate::database(), "title");
    let cases = [
        ("collate(id) = 1", "one string field"),
        ("collate(title, 'sv!') = 'a'", "no locale"),
        ("collate(title) LIKE 'a%'", "prefix"),
    ];
    for (condition, cause) in cases {
        let count = Filter::parse(condition)
            .and_then(|it| store.read(|tx| tx.count(Query::of(["A"]).filter(it.clone()))));
        assert_fails(count, ErrorKind::InvalidArgument, &[cause]);
    }
}

#[test]
fn an_index_can_have_it_as_its_condition() {
    let index = r#"option (lodger.record).index = { name: "late" kind: COUNT where: ["collate(title, 'sv') > 'z'"] };"#;
    let schema = schema(&format!("message A {{ {index} string title = 1 KEY; }}"));
    let store = RecordStore::open(&crate::database(), ["a"], schema).unwrap();
    save(&store, "A", SORTED.map(|title| json!({"title": title}))).unwrap();
    let count = store.read(|tx| {
        tx.aggregate(lodger::Aggregate::named("late").group(Vec::<lodger::Value>::new()))
    });
    assert_eq!(json!(count.unwrap()), json!(2));
}
