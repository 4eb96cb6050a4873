//! Cutting lines of text into statements.
//!
//! A statement ends at a `;` outside quotes, or with its line. It goes on past the line after a `\`, and a
//! `SELECT` also does inside quotes, or if the next line is indented or starts one of its clauses.

use std::io;
use std::iter::{Peekable, Zip};
use std::ops::RangeFrom;

use crate::failure::invalid;

const CLAUSES: [&str; 8] = ["from", "where", "and", "or", "order", "limit", "offset", ")"];

/// Each comes with the number of its first line.
pub(super) struct Statements<L: Iterator> {
    lines: Peekable<Zip<RangeFrom<usize>, L>>,
    /// What has followed a `;` on its line.
    rest: Option<(usize, String)>,
}

/// A statement as far as it has been read.
#[derive(Default)]
struct Draft {
    text: String,
    quote: Option<char>,
}

pub(super) fn is_select(statement: &str) -> bool {
    starts_with_one_of(statement, &["select", "explain"])
}

fn starts_with_one_of(text: &str, words: &[&str]) -> bool {
    let first = text.split_whitespace().next().unwrap_or_default();
    words.iter().any(|word| first.eq_ignore_ascii_case(word))
}

impl<L: Iterator<Item = io::Result<String>>> Statements<L> {
    pub(super) fn new(lines: L) -> Self {
        Self { lines: (1..).zip(lines).peekable(), rest: None }
    }

    fn next_line(&mut self) -> Option<(usize, io::Result<String>)> {
        self.rest.take().map(|(number, text)| (number, Ok(text))).or_else(|| self.lines.next())
    }

    fn read_on(&mut self, mut number: usize, mut line: String) -> io::Result<String> {
        let mut draft = Draft::default();
        loop {
            if let Some(rest) = draft.add(&line) {
                self.rest = Some((number, rest.to_owned()));
                break;
            }
            let is_continued = draft.quote.is_none() && draft.text.ends_with('\\');
            if is_continued {
                draft.text.pop();
            } else if !(is_select(&draft.text)
                && (draft.quote.is_some() || self.select_goes_on(&draft.text)))
            {
                break;
            }
            let Some((next_number, next)) = self.lines.next() else { break };
            draft.text.push('\n');
            number = next_number;
            line = next?;
        }
        Ok(draft.text.trim().to_owned())
    }

    fn select_goes_on(&mut self, so_far: &str) -> bool {
        let Some((_, Ok(next))) = self.lines.peek() else { return false };
        if is_select(next) {
            return so_far.trim().eq_ignore_ascii_case("explain");
        }
        next.starts_with([' ', '\t'])
            || next.starts_with("--")
            || starts_with_one_of(next, &CLAUSES)
    }
}

impl Draft {
    /// Adds a line up to the end of the statement, and returns what follows that, if it is on this line.
    fn add<'l>(&mut self, line: &'l str) -> Option<&'l str> {
        // In SQL a backslash is an ordinary character, and `--` starts a comment rather than a flag.
        let is_sql = is_select(&self.text) || is_select(line);
        let mut is_escaped = false;
        for (at, c) in line.char_indices() {
            match self.quote {
                _ if is_escaped => {}
                Some(quote) if c == quote => self.quote = None,
                Some(_) => {}
                None if c == '\'' || c == '"' => self.quote = Some(c),
                None if c == ';' => return Some(&line[at + 1..]),
                None if is_sql && line[at..].starts_with("--") => break,
                None if !is_sql && c == '#' && line[..at].ends_with([' ', '\t']) => break,
                None => {}
            }
            is_escaped = !is_sql && !is_escaped && c == '\\' && self.quote != Some('\'');
            self.text.push(c);
        }
        None
    }
}

impl<L: Iterator<Item = io::Result<String>>> Iterator for Statements<L> {
    type Item = (usize, lodger::Result<String>);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (number, line) = self.next_line()?;
            let is_comment =
                |line: &String| ["--", "#"].iter().any(|mark| line.trim_start().starts_with(mark));
            if line.as_ref().is_ok_and(is_comment) {
                continue;
            }
            match line.and_then(|line| self.read_on(number, line)) {
                Ok(statement) if statement.is_empty() => {}
                read => {
                    return Some((
                        number,
                        read.map_err(|error| invalid(format!("can't read the script: {error}"))),
                    ));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(script: &str) -> Vec<String> {
        let statements = Statements::new(script.lines().map(|line| Ok(line.to_owned())));
        statements
            .map(|(line, text)| format!("{line}: {}", text.unwrap().replace('\n', "|")))
            .collect()
    }

    #[test]
    fn a_statement_ends_with_its_line_or_a_semicolon() {
        let script = "# it's a comment\nuse a; stats --json;\n\nget T 'a;b' c\\;d \\\n e\nselect * from T\nstats a#b # was: stats; exit";
        assert_eq!(
            cut(script),
            [
                "2: use a",
                "2: stats --json",
                "4: get T 'a;b' c\\;d | e",
                "6: select * from T",
                "7: stats a#b"
            ]
        );
    }

    #[test]
    fn a_select_goes_on_over_its_clauses() {
        let script = "EXPLAIN\nSELECT a, -- it's first;\n  b\nFROM T\nWHERE c = 'x;\ny\\'\nSELECT * FROM U;\n  exit";
        assert_eq!(
            cut(script),
            [
                "1: EXPLAIN|SELECT a, |  b|FROM T|WHERE c = 'x;|y\\'",
                "7: SELECT * FROM U",
                "8: exit"
            ]
        );
    }
}
