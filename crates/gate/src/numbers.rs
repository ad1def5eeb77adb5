//! Exact numbers in CEL.
//!
//! CEL keeps integers and floats apart, drops the remainder when it divides integers, and rounds
//! floats. In a rule, a number is exactly the decimal that was written: `150 / 100` is 1.5, and
//! `0.1 + 0.2 == 0.3`.
//!
//! Each number has exactly one representation as a CEL value, so that CEL's own `==` works:
//!
//! - A whole number that fits in an `i64` is an integer.
//! - A number that is not whole is a float, if the float prints as exactly that number.
//! - Every other number is bytes that spell it, such as `b'1/3'`.
//!
//! To use exact numbers, pass the source through [`quote_long_literals`] and the parsed tree
//! through [`make_exact`], and evaluate the tree in a context that has had [`add_functions`].

mod operators;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;

use cel::Value;
use num_rational::BigRational;
use regex::{Captures, Regex};
use serde_json::Value as Json;
use untaken_privacy::big_int;

pub use self::operators::{add_functions, make_exact};

// Limits on a number that is parsed, which keep the cost of arithmetic small.
const MAX_DIGITS: usize = 4096;
const MAX_EXPONENT: u32 = 400;

/// Parses a decimal, with or without an exponent, or a fraction such as `1/3`.
fn parse_number(text: &str) -> Option<BigRational> {
    let text = text.trim();
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole_digits, decimal_digits) = mantissa.split_once('.').unwrap_or((mantissa, ""));

    // Drop the decimal point, and lower the exponent to make up for it: 1.25e1 becomes 125e-1.
    let decimal_places = i32::try_from(decimal_digits.len()).ok()?;
    let exponent = exponent.parse::<i32>().ok()?.checked_sub(decimal_places)?;
    if exponent.unsigned_abs() > MAX_EXPONENT || mantissa.len() > MAX_DIGITS {
        return None;
    }
    let digits: BigRational = format!("{whole_digits}{decimal_digits}").parse().ok()?;
    Some(digits * power_of_ten(exponent))
}

fn parse_number_bytes(bytes: &[u8]) -> Option<BigRational> {
    parse_number(str::from_utf8(bytes).ok()?)
}

fn power_of_ten(exponent: i32) -> BigRational {
    BigRational::from_integer(10.into()).pow(exponent)
}

/// The number that a CEL value stands for. A float stands for the decimal that it prints as.
fn to_rational(value: &Value) -> Option<BigRational> {
    match value {
        Value::Int(integer) => Some(BigRational::from_integer((*integer).into())),
        Value::UInt(integer) => Some(BigRational::from_integer((*integer).into())),
        Value::Float(float) => parse_number(&format!("{float:e}")),
        Value::Bytes(bytes) => parse_number_bytes(bytes),
        _ => None,
    }
}

/// The one CEL value that represents the number.
fn from_rational(number: &BigRational) -> Value {
    if number.is_integer() {
        if let Ok(integer) = i64::try_from(number.numer()) {
            return Value::Int(integer);
        }
    } else {
        let float = Value::Float(nearest_float(number));
        if to_rational(&float).as_ref() == Some(number) {
            return float;
        }
    }
    Value::Bytes(number.to_string().into_bytes().into())
}

fn nearest_float(number: &BigRational) -> f64 {
    const DECIMAL_PLACES: i32 = 60;
    let digits = (number * power_of_ten(DECIMAL_PLACES)).to_integer();
    format!("{digits}e-{DECIMAL_PLACES}")
        .parse()
        .unwrap_or(f64::NAN)
}

/// Converts a float to an exact CEL number. A float that is a whole number becomes an integer.
pub(crate) fn from_float(float: f64) -> Value {
    let value = Value::Float(float);
    if float.fract() == 0.0
        && let Some(number) = to_rational(&value)
    {
        return from_rational(&number);
    }
    value
}

/// Converts JSON to a CEL value with exact numbers. If the JSON came from [`big_int::parse`],
/// integers of more than 64 bits keep all their digits.
pub fn from_json(json: Json) -> Value {
    if let Some(number) = big_int::digits(&json).and_then(parse_number) {
        return from_rational(&number);
    }
    match json {
        Json::Null => Value::Null,
        Json::Bool(boolean) => boolean.into(),
        Json::Number(number) => from_json_number(&number),
        Json::String(text) => text.into(),
        Json::Array(items) => {
            let items: Vec<Value> = items.into_iter().map(from_json).collect();
            items.into()
        }
        Json::Object(fields) => {
            let fields: HashMap<String, Value> = fields
                .into_iter()
                .map(|(key, value)| (key, from_json(value)))
                .collect();
            fields.into()
        }
    }
}

fn from_json_number(number: &serde_json::Number) -> Value {
    if let Some(integer) = number.as_i64() {
        return Value::Int(integer);
    }
    match parse_number(&number.to_string()) {
        Some(rational) => from_rational(&rational),
        None => Value::Null,
    }
}

/// Removes the rounding error from a sum of costs, so that three costs of 0.1 add up to 0.3.
pub(crate) fn round_cost(sum: f64) -> f64 {
    format!("{sum:.12e}").parse().unwrap_or(sum)
}

/// Rewrites each number that has more digits than CEL's parser keeps as a bytes literal. For
/// example, `100000000000000000000` becomes `b'100000000000000000000'`.
pub fn quote_long_literals(source: &str) -> Cow<'_, str> {
    /// Captures a long number. It also matches strings, so that digits inside them are skipped.
    #[expect(
        clippy::expect_used,
        reason = "the pattern is a constant, and the tests compile it"
    )]
    static STRING_OR_LONG_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?-u:\b)([0-9]{19,}|[0-9.]{17,})(?-u:\b)"#,
        )
        .expect("a pattern")
    });
    STRING_OR_LONG_NUMBER.replace_all(source, |captures: &Captures<'_>| match captures.get(1) {
        Some(number) if number.as_str().parse::<i64>().is_err() => {
            format!("b'{}'", number.as_str())
        }
        _ => captures[0].to_owned(),
    })
}

/// True if a bytes literal stands for a number, as those from [`quote_long_literals`] do.
pub(crate) fn spells_number(bytes: &[u8]) -> bool {
    parse_number_bytes(bytes).is_some()
}
