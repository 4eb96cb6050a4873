//! Highlights and snippets.

use fastrand::Rng;
use lodger_search::{Analyzer, Highlight, Query, Token};

use crate::shelf::{BODY, TITLE, config};

fn html(query: &str, text: &str, max_chars: usize) -> String {
    let config = config(Analyzer::named("english").unwrap());
    config.snippet(&Query::parse(query), [(BODY, text)], max_chars).unwrap().to_html()
}

#[test]
fn highlights_cover_the_original_bytes() {
    assert_eq!(
        html("strasse cafe", "İİ Straße, Cafe\u{301}!", 99),
        "İİ <b>Straße</b>, <b>Cafe\u{301}</b>!"
    );
    assert_eq!(html("fin* runs", "ﬁnal running", 99), "<b>ﬁnal</b> <b>running</b>");
    assert_eq!(html("ガイ 京", "東京のｶﾞｲﾄﾞ", 99), "東<b>京</b>の<b>ｶﾞｲ</b>ﾄﾞ");
}

#[test]
fn only_what_makes_the_match_is_highlighted() {
    assert_eq!(html("\"x y\"", "x z x, y", 99), "x z <b>x, y</b>");
    assert_eq!(html("NEAR(x y, 1)", "x z z y z x", 99), "x z z <b>y</b> z <b>x</b>");
    assert_eq!(html("(x w) OR y OR -z", "x y z", 99), "x <b>y</b> z");
    assert_eq!(html("\"x y\" \"y z\"", "x y z", 99), "<b>x y z</b>");
}

#[test]
fn highlights_name_their_field_and_text() {
    let texts = [(BODY, "tea"), (TITLE, "tea"), (BODY, ""), (BODY, "green tea")];
    let found = config(Analyzer::default()).highlights(&Query::parse("body:tea"), texts).unwrap();
    let found = Vec::from_iter(
        found.into_iter().map(|Highlight { field, text, range, .. }| (field, text, range)),
    );
    assert_eq!(found, [(BODY, 0, 0..3), (BODY, 3, 6..9)]);
}

#[test]
fn html_is_escaped() {
    let expected = "&lt;<b>i&gt;&amp;x</b> &quot;y&#39;";
    assert_eq!(html("\"i x\"", "<i>&x \"y'", 99), expected);
}

#[test]
fn a_snippet_is_the_passage_with_most_of_the_query_cut_between_words() {
    let text =
        "tax tax tax and then a lot of other words before the annual tax plan was at last agreed";
    assert_eq!(html("tax plan", text, 30), "the annual <b>tax</b> <b>plan</b> was at");
    assert_eq!(html("agreed", text, 16), "at last <b>agreed</b>");
    assert_eq!(html("absent", text, 13), "tax tax tax");
    assert_eq!(html("annual", text, 3), "<b>ann</b>");

    let texts = [(TITLE, "plan"), (BODY, text)];
    let snippet = config(Analyzer::default()).snippet(&Query::parse("tax plan"), texts, 8).unwrap();
    assert_eq!((&*snippet.field, &text[snippet.range]), ("body", "tax plan"));
    assert_eq!(snippet.highlights, [0..3, 4..8]);
}

#[test]
fn snippets_keep_their_bounds_whatever_the_text_or_the_ranges_of_tokens() {
    let wild = Analyzer::custom("app.wild", 1, |text| {
        let mut rng = Rng::with_seed(text.len() as u64);
        let token = |c: char| Token::new(c, rng.u32(..9), rng.usize(..40)..rng.usize(..40));
        text.chars().map(token).collect()
    });
    let (mut rng, mut highlighted) = (Rng::with_seed(2), 0);
    let mut text = |most| -> String {
        let chars = ['a', 'b', 'ß', ' ', ' ', '\u{3000}', '.', '\u{301}', '京', 'ﷺ', 'ำ', '*', '"'];
        (0..rng.usize(..most)).map(|_| chars[rng.usize(..chars.len())]).collect()
    };
    for config in [config(Analyzer::default()), config(wild)] {
        for max_chars in (0..20).chain([usize::MAX]).cycle().take(5000) {
            let (query, text) = (Query::parse(&text(5)), text(40));
            let snippet = config.snippet(&query, [(BODY, &*text)], max_chars).unwrap();
            assert_eq!(snippet.text, text[snippet.range.clone()]);
            assert!(snippet.text.chars().count() <= max_chars);
            assert_eq!(snippet.to_html().matches("<b>").count(), snippet.highlights.len());
            highlighted += snippet.highlights.len();
        }
    }
    assert!(highlighted > 1000);
}
