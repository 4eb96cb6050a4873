//! CSV as spreadsheets and other programs save it.

use std::io::Write;

use lodger_import::{DateOrder, DecimalMark, Import};
use serde_json::json;

use crate::{all, assert_refused, column, every, source, store};

const CLEAN: &str =
    "id,string,double,on_sale\n1,\"Ærø, \"\"x\"\"\",1234.5,true\n2, b ,-0.25,false\n";

fn of() -> Import<'static> {
    Import::of("Every")
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_way_of_saving_a_table_gives_the_same_records() {
    let records = |bytes: &[u8]| {
        let store = store(every());
        of().run(source(bytes), &store).unwrap();
        all(&store, "Every")
    };
    let clean = records(CLEAN.as_bytes());
    assert_eq!(
        json!([clean[0]["string"], clean[1]["string"], clean[0]["double"]]),
        json!(["Ærø, \"x\"", " b ", 1234.5])
    );
    let german = "\u{feff}Stock list;;;\r\n;;;\r\n ID ;String;DOUBLE;On sale;\r\n1;\"Ærø, \"\"x\"\"\";1.234,5;TRUE;\r\n;;;;\r\n2,0; b ;−0,25;no;";
    let tabs =
        "id\tstring\tdouble\tonSale\n1\tÆrø, \"x\"\t1\u{a0}234.5\t1\n \n2\t b \t-2.5E-1\t0\n";
    let padded = "id, string, double, on_sale\n1, \"Ærø, \"\"x\"\"\", \"1,234.5\", true\n2, \" b \", -0.25, false\n";
    for form in [
        german.into(),
        tabs.into(),
        padded.into(),
        format!("\u{feff}{tabs}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("sep=,\n{}", CLEAN.replace('\n', "\r")).into_bytes(),
        [gzip(&CLEAN[..30]), gzip(&CLEAN[30..])].concat(),
    ] {
        assert_eq!(records(&form), clean, "{}", String::from_utf8_lossy(&form));
    }
}

#[test]
fn an_ambiguous_number_needs_a_flag_or_a_neighbour() {
    let doubles = |import, text: &str| column(import, text, "double");
    assert_refused(
        doubles(of(), "id,double\n1,\"1,234\""),
        &["line 2", "1234 or 1.234", "--decimal"],
    );
    assert_refused(doubles(of(), "id;double\n1;1.234"), &["--decimal"]);
    assert_refused(doubles(of(), "id\tint32\n1\t1.000"), &["--decimal"]);
    assert_eq!(doubles(of(), "id\tdouble\n1\t1.234").unwrap(), json!([1.234]));
    assert_eq!(doubles(of(), "id\tdouble\n1\t1.234\n2\t0,5").unwrap(), json!([1234.0, 0.5]));
    assert_refused(doubles(of(), "id,int32\n1,\"1,000\""), &["--decimal"]);
    assert_eq!(doubles(of(), "id,double\n1,1.234").unwrap(), json!([1.234]));
    assert_eq!(doubles(of(), "id;double\n1;1,234\n2;0,5").unwrap(), json!([1.234, 0.5]));
    assert_eq!(doubles(of(), "id;double\n1;1,234\n2;0.5").unwrap(), json!([1234.0, 0.5]));
    assert_eq!(
        doubles(of().decimal(DecimalMark::Comma), "id,double\n1,1.234").unwrap(),
        json!([1234.0])
    );
    assert_refused(doubles(of(), "id,double\n1,1.234\n2,\"0,5\""), &["line 3", "decimal point"]);
    for odd in ["1,2,3", "12 34", "(5)", "5-", "--5", "5%", "n/a"] {
        assert_refused(doubles(of(), &format!("id;double\n1;{odd}")), &["not a number"]);
    }
    assert_eq!(
        column(of().null("n/a"), "id,maybe_double\n1,n/a\n2,0", "maybe_double").unwrap(),
        json!([null, 0.0])
    );
}

#[test]
fn so_does_an_ambiguous_date() {
    let days = |import: Import<'_>, dates: &str| {
        let rows =
            String::from_iter(dates.split(' ').zip(1..).map(|(date, id)| format!("{id},{date}\n")));
        column(import.timezone("UTC"), format!("id,timestamp\n{rows}"), "timestamp")
            .map(|it| it[0].clone())
    };
    assert_refused(
        days(of(), "03/04/2024 05/05/2024"),
        &["2024-04-03 or 2024-03-04", "--date-order"],
    );
    assert_eq!(days(of(), "03/04/2024 25/12/2024").unwrap(), "2024-04-03T00:00:00Z");
    assert_eq!(days(of(), "03/04/2024 12/25/2024").unwrap(), "2024-03-04T00:00:00Z");
    assert_eq!(days(of(), "03.04.2024").unwrap(), "2024-04-03T00:00:00Z");
    assert_eq!(
        days(of().date_order(DateOrder::MonthFirst), "3/4/2024").unwrap(),
        "2024-03-04T00:00:00Z"
    );
    assert_refused(days(of(), "25/12/2024 12/25/2024"), &["line 3", "another order"]);
}

#[test]
fn a_row_that_is_no_record_is_refused_with_its_line() {
    for (rows, cause) in [
        ("3,a,1,2", "this row has 4"),
        ("3,a", "this row has 2"),
        ("3,\"a,1\n4,b,1", "never closed"),
        ("3,\"a\"b,1", "isn't doubled"),
        ("id,string,double", "repeats the header"),
        ("id,string,double,bool", "this row has 4"),
        (",Total,3", "sums up"),
        (",a,1", "no key"),
    ] {
        let text = format!("id,string,double\n1,\"two\r\nlines\",1\n2,x,2\n\n{rows}\n");
        assert_refused(column(of(), text, "id"), &["line 6: ", cause, "saved 2 records"]);
    }
}

#[test]
fn columns_are_checked_before_any_row() {
    assert_refused(
        column(of(), "id,strnig\n1,", "id"),
        &["line 1", "did you mean \"string\"", "--ignore-unknown"],
    );
    assert_refused(column(of(), "id,on_sale,On Sale\n", "id"), &["both name the field"]);
    assert_refused(column(of(), ",id\n0,1", "id"), &["column 1 has no name", "--ignore-unknown"]);
    assert_refused(column(of(), "1,2\n3,4", "id"), &["header that names fields of app.Every"]);
    assert_refused(column(of(), "PK\x03\x04", "id"), &["save the sheet as CSV"]);
    assert_eq!(column(of().ignore_unknown(true), ",id,extra\n0,1,x", "id").unwrap(), json!([1]));
}

#[test]
fn lists_are_json_or_have_a_separator() {
    assert_eq!(column(of(), "id,tags\n1,\"[\"\"a\"\"]\"\n2,", "tags").unwrap(), json!([["a"], []]));
    assert_refused(column(of(), "id,tags\n1,a|b", "tags"), &["--list-separator"]);
    assert_eq!(
        column(of().list_separator("|"), "id,floats\n1,1 | 2.5", "floats").unwrap(),
        json!([[1.0, 2.5]])
    );
}

#[test]
fn text_that_is_not_in_its_encoding_is_never_replaced() {
    let latin = b"id,string\n1,caf\xe9";
    assert_refused(column(of(), latin, "string"), &["line 2", "caf", "--encoding"]);
    let store = store(every());
    of().run(source(latin).encoding("windows-1252"), &store).unwrap();
    assert_eq!(all(&store, "Every")[0]["string"], "café");

    let unpaired = "\u{feff}id,string\n1,a".encode_utf16().chain([0xd800, 0x62]);
    assert_refused(
        column(of(), Vec::from_iter(unpaired.flat_map(u16::to_be_bytes)), "id"),
        &["UTF-16"],
    );
    let whole = gzip(CLEAN);
    assert_refused(column(of(), &whole[..whole.len() - 12], "id"), &["can't read the input"]);
}
