//! Just enough of protobuf's grammar to find statements and their options. What it doesn't understand
//! it passes over, and leaves to the compiler's own errors.

use std::ops::Range;

use crate::sources::MAX_NESTING;

/// A word, a number, a string or one other character. Comments are none.
#[derive(Clone, Copy)]
pub(super) struct Token<'s> {
    pub(super) text: &'s str,
    pub(super) start: usize,
}

pub(super) struct Statement<'s> {
    /// Up to its options or its block.
    pub(super) head: Vec<Token<'s>>,
    /// Those in brackets, or the one that an `option` statement sets.
    pub(super) options: Vec<Setting<'s>>,
    pub(super) block: Option<Vec<Statement<'s>>>,
    /// From the end of its head to the end of its options.
    pub(super) tail: Range<usize>,
    pub(super) span: Range<usize>,
}

/// One option: a name, `=` and a value.
pub(super) struct Setting<'s> {
    pub(super) name: String,
    pub(super) value: Vec<Token<'s>>,
    pub(super) span: Range<usize>,
}

impl Token<'_> {
    pub(super) fn span(self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }
}

impl Statement<'_> {
    pub(super) fn word(&self, place: usize) -> &str {
        self.head.get(place).map_or("", |token| token.text)
    }
}

pub(super) fn parse(source: &str) -> Vec<Statement<'_>> {
    block(&mut &tokens(source)[..], 0)
}

fn tokens(source: &str) -> Vec<Token<'_>> {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    let mut rest = source.trim_start();
    while let Some(first) = rest.chars().next() {
        let mut is_escaped = false;
        let closes = |c: char| {
            let was_escaped = is_escaped;
            is_escaped = c == '\\' && !was_escaped;
            c == first && !was_escaped
        };
        let len = match first {
            '/' if rest.starts_with("//") => rest.find('\n'),
            '/' if rest.starts_with("/*") => rest[2..].find("*/").map(|at| at + 4),
            '"' | '\'' => rest[1..].find(closes).map(|at| at + 2),
            _ if is_in_word(first) => rest.find(|c| !is_in_word(c)),
            _ => Some(first.len_utf8()),
        };
        let (text, after) = rest.split_at(len.unwrap_or(rest.len()));
        if first != '/' || text == "/" {
            tokens.push(Token { text, start: source.len() - rest.len() });
        }
        rest = after.trim_start();
    }
    tokens
}

fn block<'s>(rest: &mut &[Token<'s>], depth: usize) -> Vec<Statement<'s>> {
    let mut statements = Vec::new();
    while let Some(first) = rest.first().copied() {
        let is_option = first.text == "option";
        let head = until(rest, if is_option { &[";", "}"] } else { &[";", "[", "{", "}"] });
        let head_end = head.last().map_or(first.start, |last| last.span().end);
        let mut statement = Statement {
            head: head.to_vec(),
            options: Vec::from_iter(head.get(1..).filter(|_| is_option).and_then(setting)),
            block: None,
            tail: head_end..head_end,
            span: first.start..head_end,
        };
        if skip(rest, "[") {
            while let Some(option) = setting(until(rest, &[",", "]"])) {
                statement.options.push(option);
                skip(rest, ",");
            }
            statement.tail.end = rest.split_off_first().map_or(head_end, |last| last.span().end);
        }
        let Some(end) = rest.split_off_first().filter(|end| end.text != "}") else { break };
        statement.span.end = end.span().end;
        statement.block = (end.text == "{" && depth < MAX_NESTING).then(|| block(rest, depth + 1));
        statements.push(statement);
    }
    statements
}

/// Takes the tokens before the first of `ends` that isn't inside brackets.
fn until<'t, 's>(rest: &mut &'t [Token<'s>], ends: &[&str]) -> &'t [Token<'s>] {
    let mut depth = 0;
    let is_end = |token: &Token<'_>| {
        let is_end = depth <= 0 && ends.contains(&token.text);
        depth +=
            i64::from(matches!(token.text, "{" | "[")) - i64::from(matches!(token.text, "}" | "]"));
        is_end
    };
    let len = rest.iter().position(is_end).unwrap_or(rest.len());
    rest.split_off(..len).unwrap_or_default()
}

fn setting<'s>(tokens: &[Token<'s>]) -> Option<Setting<'s>> {
    let equals = tokens.iter().position(|token| token.text == "=")?;
    Some(Setting {
        name: tokens[..equals].iter().map(|token| token.text).collect(),
        value: tokens[equals + 1..].to_vec(),
        span: tokens[0].start..tokens.last()?.span().end,
    })
}

fn skip(rest: &mut &[Token<'_>], text: &str) -> bool {
    rest.first().is_some_and(|first| first.text == text) && rest.split_off_first().is_some()
}
