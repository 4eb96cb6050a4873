//! A parser for search boxes, which has no errors.
//!
//! ```text
//! any     = all ("OR" all)*
//! all     = ("AND"? operand)*
//! operand = ("-" | "NOT" | name ":") operand | "(" any ")" | near | phrase
//! near    = ("NEAR(" | "ONEAR(") phrase* ("," number)? ")"
//! phrase  = (word | quoted) "*"?
//! ```
//!
//! The end of the text closes whatever is open, a stray bracket is skipped, and an operator that
//! lacks an operand is a word: someone may be looking for `Portland OR`. Nothing is read twice.

use super::{Node, Phrase, Query};
use crate::limits;

const DEFAULT_DISTANCE: u32 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Typing {
    Done,
    GoesOn,
}

pub(super) fn parse(text: &str, typing: Typing) -> Query {
    // Quotes and operators come on top of the words, which are counted when the query is used.
    if text.len() > 4 * limits::QUERY_BYTES {
        return Query::leaf(Node::Refused("bytes in a query", limits::QUERY_BYTES));
    }
    Parser { rest: text, brackets: 0, typing, exclusions: 0 }.any(0)
}

/// Phones and word processors curl quotes as they are typed.
pub(super) fn is_quote(c: char) -> bool {
    matches!(c, '"' | '“' | '”' | '„')
}

pub(super) fn is_field_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && name.chars().all(is_in_name)
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.')
}

fn ends_word(c: char) -> bool {
    c.is_whitespace() || is_quote(c) || matches!(c, '(' | ')' | '*')
}

fn starts_operand(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_whitespace() && !matches!(c, ')' | '*'))
}

struct Parser<'a> {
    rest: &'a str,
    /// How many brackets are open.
    brackets: usize,
    typing: Typing,
    /// How many the parser is inside of.
    exclusions: usize,
}

impl<'a> Parser<'a> {
    fn any(&mut self, depth: usize) -> Query {
        let mut alternatives = Vec::new();
        let mut all = Vec::new();
        loop {
            self.rest = self.rest.trim_start();
            if self.rest.is_empty() || (self.brackets > 0 && self.eat(")")) {
                alternatives.push(Query::all(all));
                return Query::any(alternatives);
            } else if self.eat(")") || self.eat("*") {
                continue;
            } else if !all.is_empty() && self.eat_operator("OR") {
                alternatives.push(Query::all(all.drain(..)));
            } else if !all.is_empty() {
                self.eat_operator("AND");
            }
            all.push(self.operand(depth));
        }
    }

    fn operand(&mut self, depth: usize) -> Query {
        // An operator and its brackets are two steps here, but one level of the query.
        if depth > 2 * limits::QUERY_DEPTH {
            self.rest = "";
            return Query::too_deep();
        }
        if self.eat_minus() || (self.typing == Typing::Done && self.eat_operator("NOT")) {
            self.exclusions += 1;
            let inner = self.operand(depth + 1);
            self.exclusions -= 1;
            !inner
        } else if self.eat("(") {
            self.brackets += 1;
            let inner = self.any(depth + 1);
            self.brackets -= 1;
            inner
        } else if self.eat("NEAR(") {
            self.near(false)
        } else if self.eat("ONEAR(") {
            self.near(true)
        } else if let Some(name) = self.eat_field() {
            self.operand(depth + 1).in_field(name)
        } else {
            Query::leaf(Node::Phrase(self.phrase(ends_word)))
        }
    }

    fn near(&mut self, ordered: bool) -> Query {
        let mut phrases = Vec::new();
        let mut distance = DEFAULT_DISTANCE;
        loop {
            self.rest = self.rest.trim_start();
            if self.rest.is_empty() || self.eat(")") {
                return Query::proximity(phrases, distance, ordered);
            } else if self.eat(",") {
                distance = self.eat_distance().unwrap_or(distance);
            } else if !self.eat("(") && !self.eat("*") {
                phrases.push(self.phrase(|c| ends_word(c) || c == ','));
            }
        }
    }

    fn phrase(&mut self, ends_word: fn(char) -> bool) -> Phrase {
        let (mut text, is_closed) = match self.rest.strip_prefix(is_quote) {
            Some(rest) => {
                self.rest = rest;
                self.quoted()
            }
            None => (self.take_until(ends_word).to_owned(), !self.rest.is_empty()),
        };
        if !is_closed && let Some(bare) = text.trim_end().strip_suffix('*') {
            text.truncate(bare.len());
            return Phrase { text, prefix: true };
        }
        let goes_on = self.typing == Typing::GoesOn && self.exclusions == 0 && !is_closed;
        let prefix = self.eat("*") || (goes_on && !text.ends_with(char::is_whitespace));
        Phrase { text, prefix }
    }

    /// Reads past the closing quote, and returns whether there was one. A quote that is written twice stands for itself.
    fn quoted(&mut self) -> (String, bool) {
        let mut text = String::new();
        loop {
            text.push_str(self.take_until(is_quote));
            let mut chars = self.rest.chars();
            let Some(quote) = chars.next() else { return (text, false) };
            self.rest = chars.as_str();
            let Some(rest) = self.rest.strip_prefix(quote) else { return (text, true) };
            self.rest = rest;
            text.push(quote);
        }
    }

    fn take_until(&mut self, end: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(end).unwrap_or(self.rest.len()));
        taken
    }

    fn eat(&mut self, start: &str) -> bool {
        self.go_to(self.rest.strip_prefix(start))
    }

    fn eat_minus(&mut self) -> bool {
        // `--force` and a dash between words exclude nothing.
        let rest = self.rest.strip_prefix('-');
        let is_sign =
            |rest: &str| self.typing == Typing::GoesOn && rest.starts_with(char::is_numeric);
        self.go_to(
            rest.filter(|rest| starts_operand(rest) && !rest.starts_with('-') && !is_sign(rest)),
        )
    }

    fn eat_operator(&mut self, name: &str) -> bool {
        let rest = self.rest.strip_prefix(name).filter(|rest| rest.starts_with(ends_word));
        self.go_to(rest.map(str::trim_start).filter(|rest| starts_operand(rest)))
    }

    fn eat_field(&mut self) -> Option<&'a str> {
        let (name, rest) = self.rest.split_at(self.rest.find(|c| !is_in_name(c))?);
        // `std::vec` and `https://` name no field.
        let rest = rest.strip_prefix(':').filter(|rest| !rest.starts_with([':', '/']));
        self.go_to(rest.filter(|rest| is_field_name(name) && starts_operand(rest))).then_some(name)
    }

    fn eat_distance(&mut self) -> Option<u32> {
        let text = self.rest.trim_start();
        let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let digits = &text[..text.len() - rest.len()];
        let rest = rest.trim_start();
        let is_last = !digits.is_empty() && (rest.is_empty() || rest.starts_with(')'));
        self.go_to(is_last.then_some(rest)).then(|| digits.parse().unwrap_or(u32::MAX))
    }

    fn go_to(&mut self, rest: Option<&'a str>) -> bool {
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }
}
