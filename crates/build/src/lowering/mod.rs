//! Rewriting a `.proto` file into one that protox can read. Every line keeps its number.
//!
//! protox knows no editions. But edition 2023 only makes *features* of what proto2 and proto3 each fix,
//! so a file can be written in one of them, unless it takes something from both:
//!
//! | In edition 2023 | In proto3 | In proto2 |
//! |---|---|---|
//! | A field | `optional` | `optional` |
//! | `field_presence = IMPLICIT` | No label | |
//! | `field_presence = LEGACY_REQUIRED` | | `required` |
//! | A `default` | | The same |
//! | An enum | The same | |
//! | `enum_type = CLOSED` | | An enum |
//! | `repeated_field_encoding` | `packed` | `packed` |
//!
//! The other features change nothing that is stored, apart from `message_encoding`, which is refused.
//!
//! protox also fails on another tool's option whose value is `inf` or `nan`. That is left out, in any file.

mod statements;

use std::ops::Range;

use self::statements::{Setting, Statement};

/// Why a file can't be rewritten.
pub(crate) struct Refusal {
    pub(crate) line: usize,
    pub(crate) cause: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Proto2,
    Proto3,
}

/// What a file, and all that lies around a declaration, has set.
#[derive(Clone, Copy)]
struct Features<'s> {
    presence: &'s str,
    is_closed: bool,
    is_packed: bool,
}

struct Rewrite<'s> {
    source: &'s str,
    /// What an edition is rewritten to.
    syntax: Option<Syntax>,
    edits: Vec<(Range<usize>, String)>,
    /// The first thing that only proto2 can say and where it is, and the same for proto3.
    needs: [Option<(usize, &'static str)>; 2],
}

pub(crate) fn lower(source: &str) -> Result<String, Refusal> {
    let file = statements::parse(source);
    let attempt = |syntax| {
        let mut rewrite = Rewrite { source, syntax, edits: Vec::new(), needs: [None; 2] };
        let features = Features { presence: "EXPLICIT", is_closed: false, is_packed: true };
        rewrite.block("", &file, features).map(|()| rewrite)
    };
    let Some(edition) = file.first().filter(|first| first.word(0) == "edition") else {
        return Ok(attempt(None)?.finish());
    };
    if edition.word(2).trim_matches(['"', '\'']) != "2023" {
        let cause =
            "of protobuf's editions only 2023 is supported; use that, or syntax = \"proto3\"";
        return Err(refusal(source, edition.span.start, cause));
    }
    let in_proto3 = attempt(Some(Syntax::Proto3))?;
    match in_proto3.needs {
        [None, _] => Ok(in_proto3.finish()),
        [Some(_), None] => Ok(attempt(Some(Syntax::Proto2))?.finish()),
        [Some((at, old)), Some((other, new))] => {
            let other = line_of(source, other);
            let cause = format!(
                "an edition is compiled as proto2 or as proto3, and neither has both {old} and {new} \
                 (line {other}); move one of them to another file"
            );
            Err(refusal(source, at, &cause))
        }
    }
}

impl<'s> Rewrite<'s> {
    /// `kind` is the word that the block's own statement starts with.
    fn block(
        &mut self,
        kind: &str,
        block: &[Statement<'s>],
        around: Features<'s>,
    ) -> Result<(), Refusal> {
        let own = block.iter().filter(|statement| statement.word(0) == "option");
        let features = self.features(around, own.flat_map(|statement| &statement.options))?;
        if let ("enum", Some(first)) = (kind, block.first()) {
            if features.is_closed {
                self.need(Syntax::Proto2, first, "a closed enum");
            } else {
                self.need(Syntax::Proto3, first, "an open enum");
            }
        }
        for statement in block {
            match (statement.word(0), &statement.block, self.syntax) {
                (kind, Some(inner), _) => self.block(kind, inner, features)?,
                ("option", ..) if statement.options.iter().any(|it| self.is_dropped(it)) => {
                    self.edits.push((statement.span.clone(), String::new()));
                }
                ("option" | "", ..) => {}
                (_, _, Some(syntax)) => self.declaration(kind, statement, features, syntax)?,
                (_, _, None) => self.set_options(statement, None),
            }
        }
        Ok(())
    }

    fn declaration(
        &mut self,
        kind: &str,
        statement: &Statement<'s>,
        around: Features<'s>,
        syntax: Syntax,
    ) -> Result<(), Refusal> {
        let features = self.features(around, &statement.options)?;
        let start = statement.span.start;
        let mut packing = None;
        match (kind, statement.word(0), statement.word(1)) {
            ("", "edition", _) => {
                let version = if syntax == Syntax::Proto2 { 2 } else { 3 };
                self.edits.push((statement.span.clone(), format!("syntax = \"proto{version}\";")));
            }
            ("", "import", file)
                if file.contains("google/protobuf/") && file.contains("_features.proto") =>
            {
                self.edits.push((statement.span.clone(), String::new()));
            }
            (_, "reserved", first)
                if first.starts_with(|c: char| c.is_alphabetic() || c == '_') =>
            {
                let names = statement.head[1..].iter().filter(|token| token.text != ",");
                self.edits.extend(names.map(|name| (name.span(), format!("\"{}\"", name.text))));
            }
            (_, "reserved" | "extensions" | "optional" | "required", _) | (_, "map", "<") => {}
            (_, "repeated", "string" | "bytes") => {}
            (_, "repeated", _) => {
                packing = Some(features.is_packed).filter(|&it| it != (syntax == Syntax::Proto3));
            }
            ("message", ..) if features.presence == "IMPLICIT" => {
                self.need(Syntax::Proto3, statement, "a field with implicit presence");
            }
            ("message", ..) if features.presence == "LEGACY_REQUIRED" => {
                self.need(Syntax::Proto2, statement, "a required field");
                self.edits.push((start..start, "required ".to_owned()));
            }
            ("extend", ..) if syntax == Syntax::Proto3 => {}
            ("message" | "extend", ..) => self.edits.push((start..start, "optional ".to_owned())),
            _ => {}
        }
        if statement.options.iter().any(|option| option.name == "default") {
            self.need(Syntax::Proto2, statement, "a default value");
        }
        self.set_options(statement, packing.map(|is_packed| format!("packed = {is_packed}")));
        Ok(())
    }

    fn features<'o>(
        &self,
        mut features: Features<'s>,
        options: impl IntoIterator<Item = &'o Setting<'s>>,
    ) -> Result<Features<'s>, Refusal>
    where
        's: 'o,
    {
        for option in options.into_iter().filter(|_| self.syntax.is_some()) {
            let words = Vec::from_iter(option.value.iter().map(|token| token.text));
            let pairs = match (option.name.split_once('.'), &words[..]) {
                (Some(("features", name)), &[value]) if !name.starts_with('(') => {
                    vec![(name, value)]
                }
                // All of them at once: `features = { enum_type: CLOSED }`.
                (None, _) if option.name == "features" => {
                    let pairs = words.array_windows().filter(|[_, colon, _]| *colon == ":");
                    pairs.map(|&[name, _, value]| (name, value)).collect()
                }
                _ => Vec::new(),
            };
            for pair in pairs {
                match pair {
                    ("field_presence", value @ ("EXPLICIT" | "IMPLICIT" | "LEGACY_REQUIRED")) => {
                        features.presence = value;
                    }
                    ("enum_type", value @ ("OPEN" | "CLOSED")) => {
                        features.is_closed = value == "CLOSED"
                    }
                    ("repeated_field_encoding", value @ ("PACKED" | "EXPANDED")) => {
                        features.is_packed = value == "PACKED";
                    }
                    ("message_encoding", "LENGTH_PREFIXED")
                    | ("utf8_validation" | "json_format", _) => {}
                    (name, value) => {
                        let cause =
                            format!("the edition's feature {name} = {value} is not supported");
                        return Err(refusal(self.source, option.span.start, &cause));
                    }
                }
            }
        }
        Ok(features)
    }

    fn is_dropped(&self, option: &Setting<'_>) -> bool {
        let is_feature = self.syntax.is_some() && option.name.split('.').next() == Some("features");
        let is_foreign = option.name.starts_with('(') && !option.name.starts_with("(lodger.");
        let value = String::from_iter(option.value.iter().map(|token| token.text));
        is_feature
            || is_foreign && matches!(value.trim_start_matches('-'), "inf" | "infinity" | "nan")
    }

    fn set_options(&mut self, statement: &Statement<'_>, added: Option<String>) {
        if added.is_none() && !statement.options.iter().any(|option| self.is_dropped(option)) {
            return;
        }
        let kept = statement.options.iter().filter(|option| !self.is_dropped(option));
        let options = Vec::from_iter(
            kept.map(|option| &self.source[option.span.clone()]).chain(added.as_deref()),
        );
        let text =
            if options.is_empty() { String::new() } else { format!(" [{}]", options.join(", ")) };
        self.edits.push((statement.tail.clone(), text));
    }

    fn need(&mut self, syntax: Syntax, statement: &Statement<'_>, what: &'static str) {
        self.needs[syntax as usize].get_or_insert((statement.span.start, what));
    }

    fn finish(self) -> String {
        let mut text = String::with_capacity(self.source.len());
        let mut done = 0;
        for (old, new) in self.edits {
            let Some(unchanged) = self.source.get(done..old.start) else { continue };
            let lost_lines = self.source[old.clone()]
                .matches('\n')
                .count()
                .saturating_sub(new.matches('\n').count());
            text.extend([unchanged, &new, &"\n".repeat(lost_lines)]);
            done = old.end;
        }
        text + &self.source[done..]
    }
}

fn line_of(source: &str, at: usize) -> usize {
    source[..at].matches('\n').count() + 1
}

fn refusal(source: &str, at: usize, cause: &str) -> Refusal {
    Refusal { line: line_of(source, at), cause: cause.to_owned() }
}
