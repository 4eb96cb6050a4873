//! `--where` and `--order-by`: SQL text, parsed by `sqlparser`, as a [`Query`].

mod condition;
mod like;
mod operand;
mod syntax;

use lodger::{Query, Result};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::failure::reword;

/// Returns a query for the records of one type that meet `condition`, or for all of them.
pub(crate) fn select(record_type: &str, condition: Option<&str>) -> Result<Query> {
    let query = Query::of([record_type]);
    let Some(text) = condition else { return Ok(query) };
    let filter = syntax::parse(text, |parser| parser.parse_expr())
        .and_then(|expr| condition::filter(&expr))
        .map_err(|error| reword(&error, |cause| format!("--where: {cause}")))?;
    Ok(query.filter(filter))
}

/// Sorts `query` by a list such as `a desc, b`.
pub(crate) fn order_by(query: Query, order: &str) -> Result<Query> {
    let sort = || {
        let terms = syntax::parse(order, |parser| {
            parser.parse_comma_separated(|parser| Ok((parser.parse_expr()?, descends(parser))))
        })?;
        terms.iter().try_fold(query, |query, (term, descends)| {
            let field = operand::field(term)?;
            Ok(if *descends { query.order_by_desc(field) } else { query.order_by(field) })
        })
    };
    sort().map_err(|error| reword(&error, |cause| format!("--order-by: {cause}")))
}

/// Takes a direction if one is next. They aren't keywords, since `desc` is a likely name for a field.
fn descends(parser: &mut Parser<'_>) -> bool {
    let next = parser.peek_token().token;
    let is = |name| matches!(&next, Token::Word(word) if word.value.eq_ignore_ascii_case(name));
    if is("asc") || is("desc") {
        parser.advance_token();
    }
    is("desc")
}
