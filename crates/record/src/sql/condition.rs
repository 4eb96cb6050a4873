//! From the syntax tree of a condition to a [`Filter`].

use lodger_schema::Value;
use sqlparser::ast::{BinaryOperator, Expr, InTarget, UnaryOperator};

use super::like;
use super::operand::{field, is_field, value};
use crate::error::{Error, Result};
use crate::typed::Filter;

pub(super) fn filter(expr: &Expr) -> Result<Filter> {
    let (test, negated) = match expr {
        Expr::Nested(inner) => return filter(inner),
        Expr::BinaryOp { op: op @ BinaryOperator::And, .. } => {
            return chain(expr, op).map(Filter::all);
        }
        Expr::BinaryOp { op: op @ BinaryOperator::Or, .. } => {
            return chain(expr, op).map(Filter::any);
        }
        Expr::BinaryOp { left, op, right } => return comparison(left, op, right),
        Expr::IsNull(subject) => return Ok(field(subject)?.is_null()),
        Expr::IsNotNull(subject) => return Ok(field(subject)?.is_not_null()),
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => (filter(expr)?, true),
        Expr::In { expr, target: InTarget::List(list), negated, .. } => {
            let values: Vec<Value> = list.iter().map(value).collect::<Result<_>>()?;
            (field(expr)?.is_in(values), *negated)
        }
        Expr::Between { expr, negated, low, high } => {
            (field(expr)?.range(value(low)?..=value(high)?), *negated)
        }
        Expr::Like { expr, negated, pattern, escape_char, any: false } => {
            let escape = escape_char.as_deref().map(value).transpose()?;
            (like::filter(field(expr)?, &value(pattern)?, escape)?, *negated)
        }
        _ if is_field(expr) => return Ok(field(expr)?.eq(true)),
        _ => match value(expr) {
            Ok(Value::Bool(holds)) => (Filter::default(), !holds),
            _ => {
                return Err(Error::invalid(
                    "expected a comparison, IN, BETWEEN, LIKE, IS [NOT] NULL or a boolean field",
                ));
            }
        },
    };
    Ok(if negated { !test } else { test })
}

/// Returns the terms of `a AND b AND c`. Its tree is as deep as it is long, so this must be a loop.
fn chain(mut expr: &Expr, operator: &BinaryOperator) -> Result<Vec<Filter>> {
    let mut later = Vec::new();
    while let Expr::BinaryOp { left, op, right } = expr
        && op == operator
    {
        later.push(&**right);
        expr = left;
    }
    std::iter::once(expr).chain(later.into_iter().rev()).map(filter).collect()
}

fn comparison(left: &Expr, operator: &BinaryOperator, right: &Expr) -> Result<Filter> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let is_mirrored = !is_field(left) && is_field(right);
    let (subject, operand) = if is_mirrored { (right, left) } else { (left, right) };
    let field = field(subject)?;
    let value = value(operand)?;
    Ok(match (operator, is_mirrored) {
        (Eq, _) => field.eq(value),
        (NotEq, _) => field.ne(value),
        (Lt, false) | (Gt, true) => field.lt(value),
        (LtEq, false) | (GtEq, true) => field.le(value),
        (Gt, false) | (Lt, true) => field.gt(value),
        (GtEq, false) | (LtEq, true) => field.ge(value),
        _ => return Err(Error::invalid(format!("the operator {operator} is not supported"))),
    })
}
