//! Exact numbers in CEL. CEL keeps integers and floats apart, divides integers with no remainder and rounds floats. Here
//! a number is the decimal that was written: `150 / 100` is 1.5, and `0.1 + 0.2 == 0.3`.
//!
//! Each number has one form, so CEL's own equality holds: an integer if it fits one, else a float whose shortest digits
//! are exactly it, else bytes that spell its fraction.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::LazyLock;

use cel::common::ast::{EntryExpr, Expr, LiteralValue, operators as op};
use cel::{Context, ExecutionError, IdedExpr, Value};
use num_rational::BigRational;
use regex::{Captures, Regex};
use untaken_privacy::long;

/// A chain of products could otherwise double a number's length at each step.
const MAX_BITS: u64 = 4096;
const MAX_EXPONENT: u32 = 400;

type Outcome = Result<Value, ExecutionError>;
type Arithmetic = fn(BigRational, BigRational) -> Option<BigRational>;
type Comparison = fn(Ordering) -> bool;

/// CEL's name for each, ours, and what it does.
const ARITHMETIC: [(&str, &str, Arithmetic); 5] = [
    (op::ADD, "+", |left, right| Some(left + right)),
    (op::SUBSTRACT, "-", |left, right| Some(left - right)),
    (op::MULTIPLY, "*", |left, right| Some(left * right)),
    (op::DIVIDE, "/", |left, right| {
        (right != BigRational::default()).then(|| left / right)
    }),
    (op::MODULO, "%", |left, right| {
        (right != BigRational::default()).then(|| left % right)
    }),
];
const COMPARISONS: [(&str, &str, Comparison); 4] = [
    (op::LESS, "<", Ordering::is_lt),
    (op::LESS_EQUALS, "<=", Ordering::is_le),
    (op::GREATER, ">", Ordering::is_gt),
    (op::GREATER_EQUALS, ">=", Ordering::is_ge),
];
type Conversion = fn(BigRational) -> BigRational;
const CONVERSIONS: [(&str, &str, Conversion); 3] = [
    (op::NEGATE, "minus", |number| -number),
    ("int", "int()", |number| number.trunc()),
    ("double", "double()", |number| number),
];

/// A decimal, with or without an exponent, or a fraction.
fn parse(text: &str) -> Option<BigRational> {
    let (digits, exponent) = text
        .trim()
        .split_once(['e', 'E'])
        .unwrap_or((text.trim(), "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let exponent = exponent
        .parse::<i32>()
        .ok()?
        .checked_sub(fraction.len().try_into().ok()?)?;
    if exponent.unsigned_abs() > MAX_EXPONENT || digits.len() > MAX_BITS as usize {
        return None;
    }
    Some(
        format!("{whole}{fraction}").parse::<BigRational>().ok()?
            * BigRational::from_integer(10.into()).pow(exponent),
    )
}

fn exact(value: &Value) -> Option<BigRational> {
    match value {
        Value::Int(integer) => Some(BigRational::from_integer((*integer).into())),
        Value::UInt(integer) => Some(BigRational::from_integer((*integer).into())),
        Value::Float(float) => parse(&format!("{float:e}")),
        Value::Bytes(fraction) => parse(str::from_utf8(fraction).ok()?),
        _ => None,
    }
}

fn nearest_float(number: &BigRational) -> f64 {
    const PLACES: i32 = 60;
    let scaled = number * BigRational::from_integer(10.into()).pow(PLACES);
    format!("{}e-{PLACES}", scaled.to_integer())
        .parse()
        .unwrap_or(f64::NAN)
}

fn to_value(number: &BigRational) -> Value {
    if number.is_integer() {
        return i64::try_from(number.numer()).map_or_else(
            |_| Value::Bytes(number.to_string().into_bytes().into()),
            Value::Int,
        );
    }
    let float = Value::Float(nearest_float(number));
    if exact(&float).as_ref() == Some(number) {
        float
    } else {
        Value::Bytes(number.to_string().into_bytes().into())
    }
}

pub(crate) fn of_float(float: f64) -> Value {
    let is_whole = float.fract() == 0.0;
    exact(&Value::Float(float))
        .filter(|_| is_whole)
        .map_or(Value::Float(float), |number| to_value(&number))
}

/// `json` may hold the marks of [`long::parse`].
pub fn from_json(json: serde_json::Value) -> Value {
    use serde_json::Value as Json;
    if let Some(number) = long::digits(&json).and_then(parse) {
        return to_value(&number);
    }
    match json {
        Json::Null => Value::Null,
        Json::Bool(boolean) => boolean.into(),
        Json::Number(number) => match number.as_i64() {
            Some(integer) => Value::Int(integer),
            None => parse(&number.to_string()).map_or(Value::Null, |number| to_value(&number)),
        },
        Json::String(text) => text.into(),
        Json::Array(items) => Vec::from_iter(items.into_iter().map(from_json)).into(),
        Json::Object(fields) => std::collections::HashMap::<_, _>::from_iter(
            fields
                .into_iter()
                .map(|(key, value)| (key, from_json(value))),
        )
        .into(),
    }
}

/// The same source, in which each literal with more digits than CEL's parser keeps is bytes that spell it.
pub fn with_long_literals(source: &str) -> Cow<'_, str> {
    #[expect(
        clippy::expect_used,
        reason = "the pattern is a constant, and the tests compile it"
    )]
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?-u:\b)([0-9]{19,}|[0-9.]{17,})(?-u:\b)"#,
        )
        .expect("a pattern")
    });
    TOKEN.replace_all(source, |found: &Captures<'_>| match found.get(1) {
        Some(digits) if digits.as_str().parse::<i64>().is_err() => {
            format!("b'{}'", digits.as_str())
        }
        _ => found[0].to_owned(),
    })
}

pub(crate) fn is_literal(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).ok().and_then(parse).is_some()
}

/// Puts the functions of [`add_functions`] in place of CEL's own.
pub fn make_exact(tree: &mut IdedExpr) {
    match &mut tree.expr {
        Expr::Literal(literal) => {
            let number = match literal {
                LiteralValue::Double(float) => exact(&Value::Float(*float.inner())),
                LiteralValue::Bytes(digits) => str::from_utf8(digits.inner()).ok().and_then(parse),
                _ => None,
            };
            match number.as_ref().map(to_value) {
                Some(Value::Int(integer)) => *literal = LiteralValue::Int(integer.into()),
                Some(Value::Float(float)) => *literal = LiteralValue::Double(float.into()),
                Some(Value::Bytes(fraction)) => {
                    *literal = LiteralValue::Bytes(fraction.to_vec().into())
                }
                _ => {}
            }
        }
        Expr::Call(call) => {
            let joins = |operand: &IdedExpr| {
                matches!(
                    operand.expr,
                    Expr::List(_) | Expr::Literal(LiteralValue::String(_))
                )
            };
            let names = ARITHMETIC
                .iter()
                .map(|row| (row.0, row.1))
                .chain(COMPARISONS.iter().map(|row| (row.0, row.1)));
            let mut names = names.chain(CONVERSIONS.iter().map(|row| (row.0, row.1)));
            if let Some((_, own)) = names.find(|(name, _)| *name == call.func_name)
                && call.target.is_none()
                && !(call.func_name == op::ADD && call.args.iter().any(joins))
            {
                call.func_name = own.into();
            }
            call.target
                .as_deref_mut()
                .into_iter()
                .chain(&mut call.args)
                .for_each(make_exact);
        }
        Expr::Comprehension(each) => {
            [
                &mut each.iter_range,
                &mut each.loop_cond,
                &mut each.loop_step,
                &mut each.result,
            ]
            .into_iter()
            .for_each(make_exact);
        }
        Expr::List(list) => list.elements.iter_mut().for_each(make_exact),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    make_exact(&mut entry.value);
                }
            }
        }
        Expr::Select(select) => make_exact(&mut select.operand),
        _ => {}
    }
}

pub fn add_functions(context: &mut Context<'_, '_>) {
    for (_, name, work_out) in ARITHMETIC {
        _ = context.add_function(name, move |left: Value, right: Value| -> Outcome {
            let (left, right) = exact(&left)
                .zip(exact(&right))
                .ok_or_else(|| failure(name, "it needs two numbers"))?;
            let result =
                work_out(left, right).ok_or_else(|| failure(name, "it divides by zero"))?;
            if result.numer().bits() + result.denom().bits() > MAX_BITS {
                return Err(failure(name, "its result is too long"));
            }
            Ok(to_value(&result))
        });
    }
    for (_, name, holds) in COMPARISONS {
        _ = context.add_function(name, move |left: Value, right: Value| -> Outcome {
            let order = match (&left, &right) {
                (Value::Int(left), Value::Int(right)) => Some(left.cmp(right)),
                (Value::Float(left), Value::Float(right)) => left.partial_cmp(right),
                (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
                _ => exact(&left)
                    .zip(exact(&right))
                    .map(|(left, right)| left.cmp(&right)),
            };
            order
                .map(|order| holds(order).into())
                .ok_or_else(|| failure(name, "it needs two numbers or two texts"))
        });
    }
    for (_, name, convert) in CONVERSIONS {
        _ = context.add_function(name, move |value: Value| -> Outcome {
            let number = if let Value::String(text) = &value {
                parse(text)
            } else {
                exact(&value)
            };
            number
                .map(|number| to_value(&convert(number)))
                .ok_or_else(|| failure(name, "it needs a number"))
        });
    }
}

fn failure(name: &str, why: &str) -> ExecutionError {
    ExecutionError::function_error(name, why)
}
