//! A `SELECT` of one record type.

use std::str::FromStr;

use sqlparser::ast::Expr;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::syntax::{self, is_word, take_word};
use super::{SortKey, condition, operand, sort_keys};
use crate::error::{Error, Result};
use crate::typed::{Field, Query};

/// A query from SQL text, and what to do with it. It needs the feature `sql`.
///
/// ```text
/// [EXPLAIN] SELECT (* | count(*) | field, ...) FROM Type
///     [WHERE condition] [ORDER BY field [ASC | DESC], ...] [LIMIT n] [OFFSET n]
/// ```
///
/// ```
/// # use lodger::*;
/// # let (db, store, note) = lodger_notes::setting()?;
/// let select: Select = "SELECT title FROM Note WHERE stars >= 3 ORDER BY title LIMIT 10".parse()?;
/// assert_eq!(store.query(select.query)?.items.len(), 1);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Select {
    /// The query, with its fields, filter, order, limit and offset.
    pub query: Query,
    /// The record type, as it was written.
    pub record_type: String,
    /// The dotted paths that were asked for. There are none for `*` and `count(*)`.
    pub fields: Vec<String>,
    /// The `LIMIT`, if there is one.
    pub limit: Option<usize>,
    /// Whether it asks for the [number](crate::Reader::count) of records.
    pub counts: bool,
    /// Whether it asks for the [plan](crate::Reader::explain).
    pub explains: bool,
}

#[derive(Default)]
struct Clauses {
    explains: bool,
    counts: bool,
    fields: Vec<Expr>,
    record_type: String,
    condition: Option<Expr>,
    order: Vec<SortKey>,
    limit: Option<u64>,
    offset: Option<u64>,
}

impl FromStr for Select {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim_end().trim_end_matches(';');
        let Clauses { explains, counts, fields, record_type, condition, order, limit, offset } =
            syntax::parse(text, clauses)?;
        if counts && limit.or(offset).is_some() {
            return Err(Error::invalid("count(*) gives one row, and takes no LIMIT or OFFSET"));
        }
        let fields: Option<Vec<String>> = fields.iter().map(operand::path).collect();
        let fields =
            fields.ok_or_else(|| Error::invalid("SELECT takes *, count(*) or a list of fields"))?;
        let limit = limit.map(|rows| usize::try_from(rows).unwrap_or(usize::MAX));

        let mut query = Query::of([&record_type]).sorted_by(&order)?.skip(offset.unwrap_or(0));
        if let Some(condition) = &condition {
            query = query.filter(condition::filter(condition)?);
        }
        if !fields.is_empty() {
            query = query.select(fields.iter().cloned().map(Field::named));
        }
        let query = limit.into_iter().fold(query, Query::limit);
        Ok(Self { query, record_type, fields, limit, counts, explains })
    }
}

fn clauses(parser: &mut Parser<'_>) -> Result<Clauses, ParserError> {
    let mut clauses = Clauses { explains: take_word(parser, "explain"), ..Clauses::default() };
    expect_word(parser, "SELECT")?;
    let [first, second] = parser.peek_tokens();
    if is_word(&first, "count") && second == Token::LParen {
        parser.advance_token();
        [Token::LParen, Token::Mul, Token::RParen]
            .iter()
            .try_for_each(|it| parser.expect_token(it).map(drop))?;
        clauses.counts = true;
    } else if !parser.consume_token(&Token::Mul) {
        clauses.fields = parser.parse_comma_separated(Parser::parse_expr)?;
    }
    expect_word(parser, "FROM")?;
    clauses.record_type = parser.parse_identifier()?.value;
    while parser.consume_token(&Token::Period) {
        clauses.record_type =
            format!("{}.{}", clauses.record_type, parser.parse_identifier()?.value);
    }
    clauses.condition = take_word(parser, "where").then(|| parser.parse_expr()).transpose()?;
    if take_word(parser, "order") {
        expect_word(parser, "BY")?;
        clauses.order = sort_keys(parser)?;
    }
    clauses.limit = take_word(parser, "limit").then(|| parser.parse_literal_uint()).transpose()?;
    clauses.offset =
        take_word(parser, "offset").then(|| parser.parse_literal_uint()).transpose()?;
    Ok(clauses)
}

fn expect_word(parser: &mut Parser<'_>, word: &str) -> Result<(), ParserError> {
    if take_word(parser, word) { Ok(()) } else { parser.expected(word, parser.peek_token()) }
}
