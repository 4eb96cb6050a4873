//! Narrowing `sqlparser` to the language of conditions.
//!
//! The tokens are vetted before they are parsed. SQL's hundreds of other keywords become plain names,
//! so that a field can be called `user` or `date`. And the operators are counted: the parser limits
//! its own recursion, but builds a chain in a loop, and that tree is later dropped by recursion.

use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::error::{Error, ErrorKind, Result};

const MOST_OPERATORS: usize = 10_000;

/// Brackets, `NOT` and the right side of an operator are each a level.
const MOST_LEVELS: usize = 64;

const KEYWORDS: [Keyword; 10] = {
    use Keyword::*;
    [AND, OR, NOT, IN, BETWEEN, IS, LIKE, NULL, TRUE, FALSE]
};

#[derive(Debug)]
struct Conditions;

impl Dialect for Conditions {
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    /// Otherwise a `NOT` whose operand is wrong would be tried again as a name, hiding the error.
    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        keyword != Keyword::NoKeyword
    }
}

/// Parses all of `text` by `rule`.
pub(super) fn parse<T>(
    text: &str,
    rule: impl FnOnce(&mut Parser<'_>) -> Result<T, ParserError>,
) -> Result<T> {
    let tokens = Tokenizer::new(&Conditions, text).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| Error::invalid(error.to_string()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    vet(&mut tokens)?;

    let mut parser = Parser::new(&Conditions)
        .with_recursion_limit(MOST_LEVELS)
        .with_tokens_with_locations(tokens);
    let parsed = rule(&mut parser).map_err(|error| match error {
        ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => {
            Error::invalid(cause)
        }
        ParserError::RecursionLimitExceeded => {
            Error::new(ErrorKind::TooLarge, format!("it is nested more than {MOST_LEVELS} deep"))
        }
    })?;
    match parser.peek_token_ref() {
        end if end.token == Token::EOF => Ok(parsed),
        rest => Err(unexpected(rest)),
    }
}

fn vet(tokens: &mut [TokenWithSpan]) -> Result<()> {
    use Token::*;
    let mut operators = 0;
    let mut previous = &EOF;
    for token in tokens {
        match &mut token.token {
            Word(word) => {
                let is_keyword = match previous {
                    Period => false,
                    SingleQuotedString(_) if word.keyword == Keyword::ESCAPE => true,
                    _ => KEYWORDS.contains(&word.keyword),
                };
                if is_keyword { operators += 1 } else { word.keyword = Keyword::NoKeyword }
            }
            Eq | DoubleEq | Neq | Lt | LtEq | Gt | GtEq => operators += 1,
            // A sign is no operator, so that a list can hold any number of negative values.
            Plus | Minus if !matches!(previous, Comma | LParen) => operators += 1,
            Mul if is_all(previous) => operators += 1,
            Plus | Minus | Comma | Period | LParen | RParen => {}
            Number(_, false) | SingleQuotedString(_) => {}
            _ => return Err(unexpected(token)),
        }
        previous = &token.token;
    }
    if operators > MOST_OPERATORS {
        let message = format!("it has more than {MOST_OPERATORS} operators; list values with IN");
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    Ok(())
}

/// Whether a `*` after this token can mean "all".
fn is_all(previous: &Token) -> bool {
    *previous == Token::LParen || is_word(previous, "select")
}

/// Takes `word` if it is next. It needn't be a keyword, since `desc` is a likely name for a field.
pub(super) fn take_word(parser: &mut Parser<'_>, word: &str) -> bool {
    let is_next = is_word(&parser.peek_token_ref().token, word);
    if is_next {
        parser.advance_token();
    }
    is_next
}

pub(super) fn is_word(token: &Token, word: &str) -> bool {
    matches!(token, Token::Word(it) if it.quote_style.is_none() && it.value.eq_ignore_ascii_case(word))
}

fn unexpected(token: &TokenWithSpan) -> Error {
    Error::invalid(format!("unexpected `{token}` at column {}", token.span.start.column))
}
