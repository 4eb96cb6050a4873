//! A change of the Unicode tables, which only a test inside the crate can stage.

use lodger_schema::{COLLATE, FOLD};

use crate::format::ids::IndexId;
use crate::kv::tuple::pack;
use crate::{Field, Query};

/// No test can link other Unicode tables, so this one plants the header and a key that they leave.
#[test]
fn an_index_is_built_again_if_its_keys_were_folded_by_other_tables() {
    let db = crate::fuzz::database();
    let store =
        crate::fuzz::store(&db, "library", "Book", &[r#"{"id": 1, "barcode": "Été"}"#.into()]);
    let index_ids =
        || store.read(|tx| Ok(Vec::from_iter(tx.state.kept_indexes().map(|it| it.id)))).unwrap();
    let before: Vec<IndexId> = index_ids();
    let plant = store.write(|tx| {
        let space = tx.state.keys.index(tx.program_schema().index_named("barcodes")?.1.id);
        let (key, value) = tx.kv().range(&space).next().unwrap()?;
        tx.kv_mut()?.clear(key)?;
        tx.kv_mut()?.set([space.prefix(), &pack("Été")].concat(), value)?;
        tx.change_header(|header| {
            drop(header.schema.function_versions.insert(FOLD.into(), "other".into()))
        })
    });
    plant.unwrap();

    let query = || Query::of(["Book"]).filter(Field::named("fold(barcode)").eq("ÉTÉ"));
    let count = |query: Query| db.read(|snapshot| snapshot.store(&store)?.count(query)).unwrap();
    assert_eq!([count(query()), count(query().using("barcodes"))], [1, 1]);
    assert_eq!(index_ids().iter().filter(|id| !before.contains(id)).count(), 2);
    assert_eq!(store.verify().unwrap(), []);
}

#[test]
fn an_index_is_built_again_if_its_keys_were_collated_by_another_version() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.proto");
    let index = r#"option (lodger.record).index = { name: "titles" key: ["collate(title)"] };"#;
    let fields = "string title = 1 [(lodger.primary_key) = true];";
    std::fs::write(
        &file,
        format!(
            "syntax = 'proto3'; import 'lodger/options.proto'; message A {{ {index} {fields} }}"
        ),
    )
    .unwrap();
    let schema = crate::Schema::decode(
        &lodger_build::Builder::new().encode(&[&file], &[folder.path()]).unwrap(),
    )
    .unwrap();
    let store = crate::RecordStore::open(&crate::fuzz::database(), ["a"], schema.clone()).unwrap();
    store.save(&crate::AnyRecord::from_json(&schema, "A", r#"{"title": "Öl"}"#).unwrap()).unwrap();
    let plant = store.write(|tx| {
        let space = tx.state.keys.index(tx.program_schema().index_named("titles")?.1.id);
        tx.kv_mut()?.clear_range(&space)?;
        tx.change_header(|header| {
            *header.schema.function_versions.get_mut(COLLATE).unwrap() = "other".into()
        })
    });
    plant.unwrap();
    let query = Query::of(["A"]).filter(Field::named("collate(title)").gt("o")).using("titles");
    assert_eq!(
        (store.read(|tx| tx.count(query.clone())).unwrap(), store.verify().unwrap()),
        (1, vec![])
    );
}
