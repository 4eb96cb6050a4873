//! Making identifiers out of names that can be any text.

use std::collections::{HashMap, HashSet};

use heck::{ToSnakeCase, ToUpperCamelCase};
use lodger::unstable::import::loosely;

/// Gives out identifiers, of which no two are [alike](loosely).
#[derive(Default)]
pub(super) struct Scope(HashSet<String>);

impl Scope {
    /// Returns `name` in snake case. `kind` goes in front of one that doesn't start with a letter.
    pub(super) fn snake(&mut self, name: &str, kind: &str) -> String {
        let ascii = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_snake_case();
        let wanted = match ascii.chars().next() {
            Some(first) if first.is_ascii_alphabetic() => ascii,
            Some(_) => format!("{kind}_{ascii}"),
            None => kind.to_owned(),
        };
        let mut identifier = wanted.clone();
        let mut number = 1;
        while !self.0.insert(loosely(&identifier)) {
            number += 1;
            identifier = format!("{wanted}_{number}");
        }
        identifier
    }

    pub(super) fn camel(&mut self, name: &str) -> String {
        self.snake(name, "table").to_upper_camel_case()
    }
}

/// Returns the field for each column, and whether an import needs its `json_name` to find it.
pub(super) fn fields(columns: &[&str]) -> Vec<(String, bool)> {
    let mut alike: HashMap<String, usize> = HashMap::new();
    columns.iter().for_each(|name| *alike.entry(loosely(name)).or_default() += 1);
    // No field may have the name of another column, which an import would then take it for.
    let mut scope = Scope(alike.keys().cloned().collect());
    let field = |name: &&str| {
        let plain = Scope::default().snake(name, "field");
        let is_found = loosely(&plain) == loosely(name) && alike[&loosely(name)] == 1;
        if is_found { (plain, false) } else { (scope.snake(name, "field"), true) }
    };
    columns.iter().map(field).collect()
}
