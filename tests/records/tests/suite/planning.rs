//! Which plan a query gets, how much that reads, and what is refused.

use std::sync::LazyLock;

use lodger::prost_types::Timestamp;
use lodger::{AnyRecord, ErrorKind, Field, Filter, Query, RecordStore, Row, Stored, limits};
use lodger_tests::common::Person;
use lodger_tests::library::book::{Copy, State};
use lodger_tests::library::{self, Book, Film, book};

const BOOKS: u64 = 4000;

fn at(seconds: u64) -> Option<Timestamp> {
    Some(Timestamp { seconds: seconds as i64, nanos: 0 })
}

fn book(id: u64) -> Book {
    Book {
        id,
        title: format!("Straße {}", id % 800),
        shelf: format!("s{}", id % 100),
        year: (id % 397) as i32,
        author: Some(Person { name: format!("a{}", id % 211), born: None }),
        copies: [id % 89, id % 83]
            .map(|n| Copy { branch: format!("b{n}"), count: (n % 7) as u32, remark: String::new() })
            .into(),
        tags: vec![format!("t{}", id % 200), format!("u{}", id % 300), "all".into()],
        ratings: [(format!("r{}", id % 150), (id % 5) as i32)].into(),
        state: if id.is_multiple_of(250) { State::Lent } else { State::Shelved }.into(),
        due: at(id),
        added: at(2 * id),
        barcode: Some(format!("B{id}")),
        blurb: format!("about w{}", id % 170),
        price: (!id.is_multiple_of(500)).then_some(id as f64 / 4.0),
        format: (id.is_multiple_of(2)).then_some(book::Format::Pages(id as u32)),
        cover: Vec::new(),
    }
}

static STORE: LazyLock<RecordStore> = LazyLock::new(|| {
    let store = RecordStore::open(&crate::database(), ["library"], library::schema()).unwrap();
    let film = |id: u64| Film {
        title: format!("Film {id}"),
        barcode: Some(format!("F{id}")),
        added: at(2 * id + 1),
        year: 1,
    };
    store
        .write(|tx| (0..BOOKS).try_for_each(|id| tx.save(&book(id)).and(tx.save(&film(id)))))
        .unwrap();
    store
});

/// Returns the rows, the keys that the engine read for them, and the plan.
fn run<R: Row + Clone>(query: Query<R>) -> (Vec<R>, u64, String) {
    STORE
        .read(|tx| Ok((tx.query(query.clone())?.items, tx.usage().keys_read, tx.explain(query)?)))
        .unwrap()
}

fn books(filter: Filter<Book>) -> Query<Book> {
    Book::query().filter(filter)
}

#[test]
fn indexed_plans_read_in_proportion_to_their_result() {
    let time = |seconds| at(seconds).unwrap();
    type Case = (Query<Book>, &'static str, fn(&Book) -> bool);
    let cases: [Case; 19] = [
        (books(Book::ID.eq(7)), "look up library.Book by primary key", |book| book.id == 7),
        (books(Book::ID.range(10..20)), "by primary key: id >= 10 and id < 20", |book| {
            (10..20).contains(&book.id)
        }),
        (books(Book::SHELF.eq("s1") & Book::YEAR.gt(300)), "by_shelf", |book| {
            book.shelf == "s1" && book.year > 300
        }),
        (books(Book::SHELF.starts_with("s99")), "by_shelf", |book| book.shelf == "s99"),
        (books(Book::YEAR.is_in([5, 300, 9000])), "year in (5, 300, 9000)", |book| {
            [5, 300].contains(&book.year)
        }),
        (books(Book::YEAR.is_in([5, 300])).order_by_desc(Book::ID), "merging 2", |book| {
            [5, 300].contains(&book.year)
        }),
        (books(Book::YEAR.eq(5) | Book::TAGS.contains("t9")), "union\n", |book| {
            book.year == 5 || book.id % 200 == 9
        }),
        (books(Book::YEAR.lt(2) | Book::PRICE.gt(995.0)), "one after another", |book| {
            book.year < 2 || book.price > Some(995.0)
        }),
        (books(Book::TAGS.contains("all") & Book::TAGS.contains("u7")), "intersection", |book| {
            book.id % 300 == 7
        }),
        (books(Book::TAGS.any(Field::element().range("t198"..="t199"))), "once", |book| {
            book.id % 200 >= 198
        }),
        (books(Book::AUTHOR.field(Person::NAME).eq("a3")), "by_author", |book| book.id % 211 == 3),
        (books(Book::COPIES.any(Copy::BRANCH.eq("b85") & Copy::COUNT.ge(1))), "by_copy", |book| {
            book.id % 89 == 85
        }),
        (books(Book::RATINGS.at("r7", Field::element().gt(1))), "by_rating", |book| {
            book.id % 150 == 7
        }),
        (books(Book::TITLE.folded().eq("STRASSE 5")), "by_title", |book| book.id % 800 == 5),
        (books(Book::STATE.eq(State::Lent) & Book::DUE.lt(time(1000))), "on_loan", |book| {
            book.id % 250 == 0 && book.id < 1000
        }),
        (books(Book::BARCODE.folded().eq("b17")), "look up index", |book| book.id == 17),
        (books(Book::PRICE.is_null()), "price is null", |book| book.price.is_none()),
        (books(Book::BLURBS.matches("w3") & Book::TAGS.contains("all")), "search", |book| {
            book.id % 170 == 3
        }),
        (Book::query().order_by_desc(Book::PAGES).limit(5), "in reverse", |book| {
            book.id % 2 == 0 && book.id >= BOOKS - 10
        }),
    ];
    for (query, step, is_wanted) in cases {
        let (mut rows, keys, plan) = run(query.forbid_full_scan());
        rows.sort_by_key(|book| book.id);
        assert_eq!(rows, (0..BOOKS).map(book).filter(is_wanted).collect::<Vec<_>>(), "{plan}");
        assert!(!rows.is_empty() && plan.contains(step), "{plan}");
        // On a server, a few hundred keys cost less than the round trip of a seek.
        let per_seek = if std::env::var("LODGER_ENGINE").is_ok() { 1024 } else { 16 };
        let per_row = if plan.contains("intersection") { per_seek } else { 2 };
        assert!(
            keys <= per_row * rows.len() as u64 + 8 || (step == "search" && keys < BOOKS / 8),
            "{keys} keys for {} rows:\n{plan}",
            rows.len()
        );
    }
}

#[test]
fn a_covering_index_loads_no_records() {
    let (rows, keys, plan) = run(books(Book::SHELF.eq("s1"))
        .order_by_desc(Book::YEAR)
        .select([Book::TITLE])
        .select([Book::YEAR]));
    assert_eq!(
        plan,
        "take library.Book from the index alone (covering)\n  scan index \"by_shelf\": shelf = \"s1\""
    );
    assert!(rows.len() == 40 && keys <= 42);
    assert!(rows.iter().all(|row| *row
        == Book {
            id: row.id,
            title: book(row.id).title,
            year: book(row.id).year,
            ..Book::default()
        }));
    let (count, keys) = STORE
        .read(|tx| Ok((tx.count(books(Book::SHELF.eq("s1")))?, tx.usage().keys_read)))
        .unwrap();
    assert!(count == 40 && keys <= 42);
}

#[test]
fn a_page_takes_as_many_requests_for_twenty_rows_as_for_two() {
    let requests = |rows| {
        STORE
            .read(|tx| {
                tx.query(books(Book::SHELF.eq("s1")).limit(rows)).map(|_| tx.usage().requests)
            })
            .unwrap()
    };
    // The first transaction on a new store has to find it.
    STORE.read(|_| Ok(())).unwrap();
    assert_eq!((requests(2), requests(20)), (3, 3));
}

#[test]
fn explain_shows_each_step_under_the_one_that_it_feeds() {
    let filter = ((Book::TAGS.contains("t1") & Book::YEAR.eq(4))
        | Book::AUTHOR.has(Person::NAME.eq("a1")))
        & Book::SHELF.ne("s2");
    let expected = "sort in memory by title desc
  filter library.Book: shelf not in (\"s2\")
    load library.Book
      union
        scan index \"by_author\": author.name = \"a1\"
        intersection
          scan index \"book_tags_value\": tags = \"t1\"
          scan index \"book_year_value\": year = 4";
    assert_eq!(run(books(filter).order_by_desc(Book::TITLE)).2, expected);
}

#[test]
fn several_types_come_in_order_through_a_shared_index_or_a_sort() {
    let types = |rows: &[AnyRecord]| rows.iter().map(AnyRecord::is::<Book>).collect::<Vec<_>>();
    let both = Query::of(["Book", "Film"]).filter(Field::named("added").ge("1970-01-01T00:00:11Z"));
    let (rows, keys, plan) = run(both.clone().order_by(Field::named("added")).limit(4));
    assert!(
        types(&rows) == [false, true, false, true] && keys < 16 && !plan.contains("sort"),
        "{keys} keys: {plan}"
    );

    let (rows, _, plan) = run(both
        .clone()
        .order_by(Field::named("year"))
        .order_by(Field::named("added"))
        .skip(9)
        .limit(3));
    assert!(types(&rows) == [true, false, false] && plan.starts_with("sort"), "{plan}");
    assert_eq!(STORE.read(|tx| tx.count(both)).unwrap(), 2 * BOOKS - 11);
}

#[test]
fn a_shared_unique_index_spans_types_and_ignores_case() {
    let error = STORE
        .write(|tx| {
            tx.save(&Film { title: "New".into(), barcode: Some("b17".into()), ..Film::default() })
        })
        .unwrap_err();
    assert!(
        error.kind() == ErrorKind::UniqueViolation
            && error.to_string().contains("library.Book (17)"),
        "{error}"
    );
}

#[test]
fn a_filter_can_test_versions() {
    let seventh: Stored<Book> = STORE.read(|tx| tx.load(7)).unwrap().unwrap();
    let (rows, ..) = run(books(Field::version().le(seventh.version)).stored());
    assert_eq!((rows.len(), rows.last()), (8, Some(&seventh)));
}

#[test]
fn a_text_match_returns_the_whole_text() {
    assert_eq!(
        run(books(Book::BLURBS.matches("w3")).select([Book::BLURB]).limit(1)).0[0].blurb,
        "about w3"
    );
}

#[test]
fn a_named_index_is_used_only_if_it_has_every_match() {
    assert!(
        run(books(Book::SHELF.eq("s1") & Book::YEAR.eq(1)).using("book_year_value"))
            .2
            .contains("book_year_value")
    );
    for index in ["on_loan", "book_tags_value", "best_state"] {
        let error = STORE.read(|tx| tx.query(books(Book::YEAR.eq(1)).using(index))).unwrap_err();
        assert!(error.to_string().contains("can't answer this query"), "{error}");
    }
}

#[test]
fn mistakes_get_errors_that_name_them() {
    let field = Field::named;
    let deep = (0..100_000).fold(field("year").eq(1), |inner, _| !inner);
    let cases: [(Query, ErrorKind, &str); 11] = [
        (Query::of(["Bok"]), ErrorKind::InvalidArgument, "did you mean \"Book\""),
        (
            Query::of(["Book"]).filter(field("yaer").eq(1)),
            ErrorKind::InvalidArgument,
            "did you mean \"year\"",
        ),
        (
            Query::of(["Book"]).filter(field("year").eq("soon")),
            ErrorKind::InvalidArgument,
            "year: \"soon\" is not an integer",
        ),
        (
            Query::of(["Book"]).filter(field("state").eq("LEND")),
            ErrorKind::InvalidArgument,
            "did you mean \"LENT\"",
        ),
        (
            Query::of(["Book"]).filter(field("year").starts_with(1)),
            ErrorKind::InvalidArgument,
            "prefixes",
        ),
        (
            Query::of(["Book"]).filter(field("author").eq("x")),
            ErrorKind::InvalidArgument,
            "such as \"author.name\"",
        ),
        (
            Query::of(["Book"]).order_by(field("tags")),
            ErrorKind::InvalidArgument,
            "can't sort by \"tags\"",
        ),
        (
            Query::of(["Book"]).using("by_shelve"),
            ErrorKind::InvalidArgument,
            "did you mean \"by_shelf\"",
        ),
        (Query::of(["Book"]).filter(deep), ErrorKind::TooLarge, "nested more than 64"),
        (
            Query::of(["Book"]).filter(field("id").is_in(0..=limits::FILTER_CONDITIONS as u64)),
            ErrorKind::TooLarge,
            "conditions",
        ),
        (
            Query::of(["Book"]).filter(field("blurb").eq("x")).forbid_full_scan(),
            ErrorKind::IndexNeeded,
            "key: [\"blurb\"]",
        ),
    ];
    for (query, kind, words) in cases {
        let error = STORE.read(|tx| tx.query(query)).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_long_chain_is_not_a_deep_filter() {
    let pairs =
        (0..3000).map(|id| Book::SHELF.eq(format!("s{}", id % 100)) & Book::YEAR.eq(id % 397));
    assert_eq!(run(books(Filter::any(pairs))).0.len(), 3000);
    assert_eq!(run(books(Filter::any((0..20_000).map(|id| Book::ID.eq(2 * id))))).0.len(), 2000);
}
