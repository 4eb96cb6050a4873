//! The two sides of a comparison: a field, and a value.
//!
//! Errors never print an expression, because printing recurses as deep as the tree.

use lodger_schema::Value;
use sqlparser::ast::{
    self, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator,
};

use crate::error::{Error, Result};
use crate::typed::Field;

/// Every whole number with this many digits is exact as a double.
const EXACT_DIGITS: usize = 15;

pub(super) fn is_field(expr: &Expr) -> bool {
    matches!(bare(expr), Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Function(_))
}

/// Reads a dotted path, or a call such as `fold(title)`.
pub(super) fn field(expr: &Expr) -> Result<Field> {
    let name = match bare(expr) {
        Expr::Function(function) => call(function),
        other => path(other),
    };
    name.map(Field::named).ok_or_else(|| match value(expr) {
        Ok(value) => Error::invalid(format!("expected a field, but found {value}")),
        Err(_) => Error::invalid(
            "expected a field, fold(field), collate(field) or version(), but found an expression",
        ),
    })
}

pub(super) fn value(expr: &Expr) -> Result<Value> {
    let (sign, unsigned) = match bare(expr) {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => ("-", bare(expr)),
        Expr::UnaryOp { op: UnaryOperator::Plus, expr } => ("+", bare(expr)),
        other => ("", other),
    };
    let literal = if let Expr::Value(literal) = unsigned { Some(&literal.value) } else { None };
    match (sign, literal) {
        (_, Some(ast::Value::Number(digits, _))) => number(&format!("{sign}{digits}")),
        ("", Some(ast::Value::SingleQuotedString(text))) => Ok(text.into()),
        ("", Some(ast::Value::Boolean(truth))) => Ok((*truth).into()),
        ("", Some(ast::Value::Null)) => Ok(Value::Null),
        _ => Err(Error::invalid(match path(unsigned) {
            Some(name) => {
                format!("expected a value, but found the name {name}; put text in single quotes")
            }
            None => "expected a number, 'text', TRUE or FALSE, but found an expression".to_owned(),
        })),
    }
}

fn number(text: &str) -> Result<Value> {
    if let Ok(integer) = text.parse::<i128>() {
        return Ok(integer.into());
    }
    let is_exact = |float: f64| {
        text.len() <= EXACT_DIGITS && (1.0..10f64.powi(EXACT_DIGITS as i32)).contains(&float.abs())
    };
    match text.parse::<f64>() {
        // An integer suits fields of both kinds, so `size > 1e6` works.
        Ok(float) if float.fract() == 0.0 && is_exact(float) => Ok((float as i128).into()),
        Ok(float) if float.is_finite() => Ok(float.into()),
        _ => Err(Error::invalid(format!("the number {} is out of range", Value::from(text)))),
    }
}

fn bare(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

pub(super) fn path(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(name) => Some(name.value.clone()),
        Expr::CompoundIdentifier(names) => {
            Some(names.iter().map(|name| &*name.value).collect::<Vec<_>>().join("."))
        }
        _ => None,
    }
}

fn call(function: &Function) -> Option<String> {
    let (FunctionArguments::List(list), FunctionArguments::None) =
        (&function.args, &function.parameters)
    else {
        return None;
    };
    let paths = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => {
            path(expr).or_else(|| Some(format!("'{}'", value(expr).ok()?.as_str()?)))
        }
        _ => None,
    });
    let paths: Vec<String> = paths.collect::<Option<_>>()?;
    Some(format!("{}({})", function.name.to_string().to_ascii_lowercase(), paths.join(", ")))
}
