//! Filters, orders and whole queries from SQL text, which `sqlparser` parses.

mod condition;
mod like;
mod operand;
mod select;
mod syntax;

use sqlparser::ast::Expr;
use sqlparser::parser::{Parser, ParserError};

pub use self::select::Select;
use crate::error::Result;
use crate::typed::{Field, Filter, Query};

/// One term of an order.
struct SortKey {
    term: Expr,
    descends: bool,
}

impl<M> Filter<M> {
    /// Reads a SQL condition. Its names are checked when the query runs. It needs the feature `sql`.
    ///
    /// ```
    /// # use lodger::*;
    /// # use lodger_notes::{Note, notes};
    /// # let (db, store, note) = lodger_notes::setting()?;
    /// let wanted = Filter::parse("folder = 'work' AND stars BETWEEN 1 AND 5")?;
    /// let query = Note::query().filter(wanted).parse_order("stars desc, title")?;
    /// assert_eq!(store.query(query)?.items, [note]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn parse(condition: &str) -> Result<Self> {
        let expr = syntax::parse(condition, |parser| parser.parse_expr())?;
        Ok(condition::filter(&expr)?.retyped())
    }
}

impl<R> Query<R> {
    /// Sorts by a list such as `stars desc, title`, after any field given before. It needs the feature `sql`.
    pub fn parse_order(self, order: &str) -> Result<Self> {
        self.sorted_by(&syntax::parse(order, sort_keys)?)
    }

    fn sorted_by(mut self, keys: &[SortKey]) -> Result<Self> {
        for key in keys {
            let Field { name, .. } = operand::field(&key.term)?;
            self.request.order.push((name, key.descends));
        }
        Ok(self)
    }
}

fn sort_keys(parser: &mut Parser<'_>) -> Result<Vec<SortKey>, ParserError> {
    parser.parse_comma_separated(|parser| {
        let term = parser.parse_expr()?;
        let descends = !syntax::take_word(parser, "asc") && syntax::take_word(parser, "desc");
        Ok(SortKey { term, descends })
    })
}
