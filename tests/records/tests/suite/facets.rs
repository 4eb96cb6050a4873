//! Counts over all the hits of a search, beside a count by hand.

use std::collections::BTreeMap;

use lodger::{Budget, ErrorKind, Field, RecordStore, TextIndex, Value};
use serde_json::json;

use crate::damage::assert_fails;
use crate::evolution::{save, schema};

#[test]
fn they_count_each_hit_of_every_page_once_for_each_of_its_values() {
    let schema = schema(
        "message A { option (lodger.record).index = { name: 'words' kind: TEXT key: ['text'] };
         int32 id = 1 KEY; string text = 2; repeated string tags = 3; optional int32 stars = 4; }",
    );
    let store = RecordStore::open(&crate::database(), ["a"], schema).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let records = Vec::from_iter((0..900).map(|id| {
        let tags = Vec::from_iter((0..rng.u8(..4)).map(|_| rng.char('a'..='e').to_string()));
        json!({"id": id, "text": rng.choice(["tea", "coffee"]), "tags": tags, "stars": rng.choice([None, Some(0), Some(5)]).unwrap()})
    }));
    save(&store, "A", records.clone()).unwrap();
    let search = TextIndex::named("words")
        .group(Vec::<Value>::new())
        .matching("tea")
        .filter(Field::named("id").ge(100))
        .limit(3);
    let page = store.read(|tx| tx.search(search.clone().facet("tags").facet("stars"))).unwrap();
    assert_eq!((page.items.len(), page.facets.len()), (3, 2));
    for facet in page.facets {
        let mut expected = BTreeMap::new();
        for record in records[100..].iter().filter(|it| it["text"] == "tea") {
            let field = &record[&facet.field];
            let values = field.as_array().cloned().unwrap_or(vec![field.clone()]);
            let values = std::collections::BTreeSet::from_iter(
                values.iter().filter(|it| !it.is_null()).map(|it| it.to_string()),
            );
            values.into_iter().for_each(|value| *expected.entry(value).or_default() += 1);
        }
        assert!(facet.counts.is_sorted_by(|a, b| a.1 >= b.1));
        assert_eq!(
            BTreeMap::from_iter(
                facet.counts.iter().map(|(value, count)| (json!(value).to_string(), *count))
            ),
            expected
        );
    }
    assert_fails(
        store.read(|tx| tx.search(search.clone().facet("tag"))),
        ErrorKind::InvalidArgument,
        &["tags"],
    );
    let tight = search.facet("tags").budget(Budget::new().keys(50));
    assert_fails(store.read(|tx| tx.search(tight.clone())), ErrorKind::TooLarge, &["budget"]);
}
