//! From the names and values of a filter to a [`Predicate`].

use std::cell::Cell;
use std::sync::Arc;

use lodger_schema::{Path, Target, Term, Value};

use crate::error::{Error, ErrorKind, Result};
use crate::format::version::Version;
use crate::kv::tuple::pack;
use crate::limits::{FILTER_CONDITIONS, FILTER_DEPTH};
use crate::query::Predicate;
use crate::record::expr::{Expr, Test, VERSION};
use crate::record::predicate::{Exists, ValueSet};
use crate::record::wire::{self, KeyFunctions};
use crate::schema::compiled::CompiledType;
use crate::store::Reader;

pub(crate) fn resolve(
    filter: &Expr,
    record_type: &CompiledType,
    reader: &Reader<'_>,
) -> Result<Predicate> {
    let functions = &reader.store.database().0.options.extensions.functions;
    Scope { record_type, reader, functions, conditions: &Cell::new(0), prefix: "", depth: 0 }
        .resolve(filter, true)
}

/// Where in a record a part of a filter applies.
#[derive(Clone, Copy)]
struct Scope<'a> {
    record_type: &'a CompiledType,
    #[cfg_attr(not(feature = "search"), expect(dead_code, reason = "only a text filter reads it"))]
    reader: &'a Reader<'a>,
    functions: &'a KeyFunctions,
    conditions: &'a Cell<usize>,
    /// The path that names are relative to.
    prefix: &'a str,
    /// How many steps of it lead to the innermost list element.
    depth: usize,
}

impl Scope<'_> {
    /// Returns the predicate for "`expr` is true", or else for "`expr` is false".
    fn resolve(self, expr: &Expr, truth: bool) -> Result<Predicate> {
        self.count(match expr {
            Expr::Test(_, Test::OneOf(values) | Test::NoneOf(values)) => values.len().max(1),
            Expr::Test(..) => 1,
            #[cfg(feature = "search")]
            Expr::Text(..) => 1,
            _ => 0,
        })?;
        match expr {
            Expr::All(parts) | Expr::Any(parts) => {
                let parts =
                    parts.iter().map(|part| self.resolve(part, truth)).collect::<Result<_>>()?;
                Ok(Predicate::join(parts, matches!(expr, Expr::All(_)) == truth))
            }
            Expr::Not(inner) => self.resolve(inner, !truth),
            Expr::Test(term, test) if term == VERSION => {
                ValueSet::of(test, truth, &version_operand).map(Predicate::Version)
            }
            Expr::Test(term, test) => self.test(term, test, truth),
            Expr::Within(name, inner) => {
                let path = self.path(name).map_err(Error::invalid)?;
                let inside =
                    Scope { prefix: path.as_str(), depth: path.list_steps().len(), ..self };
                if inside.depth == self.depth {
                    return inside.resolve(inner, truth);
                }
                Ok(as_stated(self.exists(&path, inside.depth, inside.resolve(inner, true)?), truth))
            }
            #[cfg(feature = "search")]
            Expr::Text(..) if !self.prefix.is_empty() => {
                Err(Error::invalid("a text match applies to a whole record"))
            }
            #[cfg(feature = "search")]
            Expr::Text(handle, query) => {
                let text = crate::query::text_match::resolve(
                    self.reader,
                    self.record_type,
                    handle,
                    query,
                )?;
                Ok(as_stated(Predicate::Text(text), truth))
            }
            Expr::Zone(zone) => match self
                .record_type
                .key_columns()
                .first()
                .filter(|_| self.record_type.def().has_zone)
            {
                Some(column) => {
                    self.test(&column.term.to_string(), &Test::OneOf(vec![zone.into()]), truth)
                }
                None if zone.is_empty() == truth => Ok(Predicate::TRUE),
                None => Ok(Predicate::FALSE),
            },
            Expr::TooDeep => Err(Error::new(
                ErrorKind::TooLarge,
                format!("the filter is nested more than {FILTER_DEPTH} deep"),
            )),
        }
    }

    fn test(self, term: &str, test: &Test, truth: bool) -> Result<Predicate> {
        if let ((None, names), Test::Null | Test::NotNull) = (Term::split(term), test)
            && let Some(is_set) = self.presence(
                &self.path(names[0]).map_err(Error::invalid)?,
                matches!(test, Test::NotNull),
            )
        {
            return Ok(as_stated(is_set, truth));
        }
        let term = Term::resolve_with(term, |name| self.path(name)).map_err(Error::invalid)?;
        wire::function::of(&term, self.functions)?;
        // "Some element is in the set" is never unknown, so its negation is "none is".
        let fans_out = term.paths.iter().any(|path| path.list_steps().len() > self.depth);
        let set = ValueSet::for_term(&term, test, truth || fans_out)?;
        Ok(as_stated(Predicate::is_in(term, self.depth, set, self.functions), truth || !fans_out))
    }

    /// Returns the null test of a list or a message, which have no value to compare.
    fn presence(self, path: &Path, is_set: bool) -> Option<Predicate> {
        let named = &path.steps()[..path.as_str().split('.').count()];
        let is_list = named.len() > self.depth && named.last().is_some_and(|step| step.repeated);
        if !is_list && matches!(path.target(), Target::Scalar(_)) {
            return None;
        }
        // Like any other test, it holds under a list if it does for some element.
        let elements = named[..named.len() - 1]
            .iter()
            .rposition(|step| step.repeated)
            .map_or(0, |list| list + 1);
        if elements <= self.depth {
            return Some(as_stated(self.exists(path, named.len(), Predicate::TRUE), is_set));
        }
        let inner = Scope { depth: elements, ..self }.presence(path, is_set)?;
        Some(self.exists(path, elements, inner))
    }

    /// Holds if `inner` does for something that the first `steps` of `path` lead to.
    fn exists(self, path: &Path, steps: usize, inner: Predicate) -> Predicate {
        let name = path.as_str().split('.').take(steps).collect::<Vec<_>>().join(".");
        let scalar = path.scalar().ok().filter(|_| steps == path.steps().len()).cloned();
        Predicate::Exists(Arc::new(Exists {
            name,
            steps: path.steps()[..steps].to_vec(),
            depth: self.depth,
            scalar,
            inner,
        }))
    }

    fn path(self, name: &str) -> Result<Path, String> {
        let dot = if self.prefix.is_empty() || name.is_empty() { "" } else { "." };
        Path::resolve(&self.record_type.def().message, &format!("{}{dot}{name}", self.prefix))
    }

    fn count(self, conditions: usize) -> Result<()> {
        self.conditions.update(|earlier| earlier + conditions);
        if self.conditions.get() > FILTER_CONDITIONS {
            let message =
                format!("the filter has more than {FILTER_CONDITIONS} conditions and values");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Ok(())
    }
}

fn as_stated(predicate: Predicate, truth: bool) -> Predicate {
    if truth { predicate } else { Predicate::Not(Box::new(predicate)) }
}

fn version_operand(value: Value) -> Result<Value> {
    match value {
        Value::String(tag) => Ok(pack(tag.parse::<Version>()?).into()),
        Value::Null => Ok(value),
        other => Err(Error::invalid(format!("{VERSION}: {other} is not a change tag"))),
    }
}
