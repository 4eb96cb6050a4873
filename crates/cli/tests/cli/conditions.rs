//! The SQL of `--where` and `--order-by`.

use crate::desk::{Desk, ids};

const QUERY: &str = "query db t Item --order-by id --where";

#[track_caller]
fn check(cases: &[(&str, &[i64])]) {
    let desk = Desk::with_five_items();
    for (condition, expected) in cases {
        assert_eq!(ids(&desk.json(QUERY, &[condition])["records"]), *expected, "{condition}");
    }
}

#[test]
fn comparisons_work_from_either_side() {
    check(&[
        ("size = 10", &[2, 3]),
        ("size <> 10 and size != 0", &[-1, 4]),
        ("size < 10", &[-1, 5]),
        ("size >= 10", &[2, 3, 4]),
        ("10 < size", &[4]),
        ("10 <= size", &[2, 3, 4]),
        ("0 > (size)", &[-1]),
        ("-5 >= size", &[-1]),
    ]);
}

#[test]
fn numbers_can_be_negative_fractional_or_wider_than_the_field() {
    check(&[
        ("size>-5 AND size<+1", &[5]),
        ("size > 1e6", &[4]),
        ("value IN (-2.25, .5)", &[-1, 5]),
        ("value < 1e300 AND value > 0", &[-1]),
        ("id > 99999999999999999999999", &[]),
        ("version > -1 AND version > 0", &[2]),
    ]);
}

#[test]
fn not_binds_tighter_than_and_and_that_tighter_than_or() {
    check(&[
        ("id = 5 OR user = 'ann' AND size = 10", &[2, 5]),
        ("(id = 5 OR user = 'ann') AND size = 10", &[2]),
        ("NOT user = 'ann' AND size = 10", &[3]),
        ("size BETWEEN -5 AND 0 AND id > 0", &[5]),
        ("size NOT BETWEEN 0 AND 10", &[-1, 4]),
        ("user NOT IN ('ann', 'bob')", &[5]),
    ]);
}

#[test]
fn null_meets_neither_a_comparison_nor_its_negation() {
    check(&[
        ("code IS NULL", &[-1, 3, 5]),
        ("code IS NOT NULL", &[2, 4]),
        ("NOT code = 'x'", &[4]),
        ("code NOT LIKE 'x%'", &[4]),
        ("code = NULL", &[]),
        ("code NOT IN ('x', NULL)", &[]),
    ]);
}

#[test]
fn like_matches_a_prefix_with_case_and_escapes() {
    check(&[
        ("name LIKE 'a%'", &[2, 3]),
        ("name NOT LIKE 'a%%'", &[-1, 4, 5]),
        ("name LIKE 'it''s'", &[4]),
        ("name LIKE 'it'", &[]),
        (r"name LIKE 'a\_%' ESCAPE '\'", &[2]),
        ("name LIKE 'a!%c' ESCAPE '!'", &[3]),
    ]);
}

#[test]
fn fields_can_be_keywords_paths_lists_booleans_and_calls() {
    check(&[
        ("user = 'bob' AND desc = ''", &[4]),
        ("date > '2026-03-01T12:30:00+01:00'", &[3]),
        ("label.key = 'k' AND label.in IN (7) AND \"label\".\"in\" = 7", &[3]),
        ("state = 'SOLD'", &[2]),
        ("tags = 'steel'", &[-1]),
        ("tags NOT IN ('steel')", &[2, 3, 4, 5]),
        ("on_sale", &[-1]),
        ("NOT on_sale AND id < 3", &[2]),
        ("on_sale = TRUE OR FALSE", &[-1]),
        ("FOLD(name) = 'ÉTÉ' OR fold(name) LIKE 'AX%'", &[-1, 5]),
    ]);
}

#[test]
fn version_compares_with_a_tag() {
    let desk = Desk::with_five_items();
    let condition =
        format!("version() > '{}'", desk.json("get db t Item 3", &[])["tag"].as_str().unwrap());
    assert_eq!(ids(&desk.json(QUERY, &[&condition])["records"]), [4, 5]);
}

#[test]
fn what_is_not_understood_is_refused_with_its_cause() {
    let desk = Desk::with_five_items();
    for (condition, cause) in [
        ("", "an expression"),
        ("id = 2 id = 3", "unexpected `id` at column 8"),
        ("id = 2; id = 3", "unexpected `;`"),
        ("id = 2)", "unexpected `)`"),
        ("name = 'open", "Unterminated"),
        ("name = \"Axe\"", "single quotes"),
        ("1 = 1", "expected a field"),
        ("size + 1 = 2", "expected a field"),
        ("size = 1e999", "out of range"),
        ("size = 1.5", "not an integer"),
        ("name", "not a string"),
        ("sise = 1", "size"),
        ("lower(name) = 'a'", "fold"),
        ("state = 'SLOD'", "SOLD"),
        ("name LIKE '%e'", "prefix"),
        ("name LIKE 'a_%'", "prefix"),
        ("name LIKE 'a!' ESCAPE '!'", "escape character"),
        ("name ILIKE 'a%'", "ILIKE"),
    ] {
        desk.refusal(QUERY, &[condition]).is("InvalidArgument", &[cause]);
    }
}

/// Each is near the most that an operating system passes as one argument.
#[test]
fn huge_conditions_get_an_answer_or_a_limit() {
    let desk = Desk::with_five_items();
    for (condition, limit) in [
        ("(".repeat(100_000), "64 deep"),
        ("(".repeat(50_000) + "on_sale" + &")".repeat(50_000), "64 deep"),
        ("NOT ".repeat(5000) + "on_sale", "64 deep"),
        ("fold(".repeat(20_000), "64 deep"),
        ("1+".repeat(60_000) + "1", "10000 operators"),
        ("a=".repeat(60_000) + "1", "10000 operators"),
    ] {
        desk.refusal(QUERY, &[&condition]).is("TooLarge", &[limit]);
    }
    for condition in ["a=".repeat(9999) + "1", "a.".repeat(60_000) + "a", "a()".repeat(40_000)] {
        desk.refusal(QUERY, &[&condition]).is("InvalidArgument", &[]);
    }
    let terms: Vec<String> = (4..5000).map(|id| format!("id={id}")).collect();
    let values: Vec<String> = (1..15_000).map(|id| format!("-{id}")).collect();
    assert_eq!(ids(&desk.json(QUERY, &[&terms.join(" OR ")])["records"]), [4, 5]);
    assert_eq!(
        ids(&desk.json(QUERY, &[&format!("id IN ({})", values.join(","))])["records"]),
        [-1]
    );
}

#[test]
fn an_order_has_terms_with_directions() {
    let desk = Desk::with_five_items();
    let sorted = |order| ids(&desk.json("query db t Item --order-by", &[order])["records"]);
    assert_eq!(sorted("size DESC, id desc"), [4, 3, 2, 5, -1]);
    assert_eq!(sorted("desc desc, id asc"), [3, 2, -1, 4, 5]);
    assert_eq!(sorted("fold(name)"), [3, 2, -1, 4, 5]);
    for order in ["", "id,", "id downwards", "1", "id desc nulls last"] {
        desk.refusal("query db t Item --order-by", &[order]).is("InvalidArgument", &["--order-by"]);
    }
}

#[test]
fn explain_names_the_index() {
    let plan = Desk::with_five_items().json("query db t Item --explain --where code='x'", &[]);
    assert!(plan["plan"].as_str().unwrap().contains("by_code"), "{plan}");
}
