//! Exact replacements for CEL's arithmetic, comparisons and numeric conversions.

use std::cmp::Ordering;

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::{Context, ExecutionError, IdedExpr, Value};
use num_rational::BigRational;

use super::{from_rational, parse_number, parse_number_bytes, to_rational};

/// The size limit of a result. Without it, each product in a chain could double a number's length.
const MAX_RESULT_BITS: u64 = 4096;

struct ExactOperator {
    /// The name of the function that this operator replaces.
    cel_name: &'static str,
    /// The name under which the replacement is registered. Error messages show it.
    name: &'static str,
    operation: Operation,
}

#[derive(Clone, Copy)]
enum Operation {
    Arithmetic(ArithmeticFn),
    /// An arithmetic operation whose right operand must not be zero.
    Division(ArithmeticFn),
    Comparison(fn(Ordering) -> bool),
    Conversion(fn(BigRational) -> BigRational),
}

type ArithmeticFn = fn(BigRational, BigRational) -> BigRational;

const EXACT_OPERATORS: [ExactOperator; 12] = [
    ExactOperator {
        cel_name: operators::ADD,
        name: "+",
        operation: Operation::Arithmetic(|left, right| left + right),
    },
    ExactOperator {
        cel_name: operators::SUBSTRACT,
        name: "-",
        operation: Operation::Arithmetic(|left, right| left - right),
    },
    ExactOperator {
        cel_name: operators::MULTIPLY,
        name: "*",
        operation: Operation::Arithmetic(|left, right| left * right),
    },
    ExactOperator {
        cel_name: operators::DIVIDE,
        name: "/",
        operation: Operation::Division(|left, right| left / right),
    },
    ExactOperator {
        cel_name: operators::MODULO,
        name: "%",
        operation: Operation::Division(|left, right| left % right),
    },
    ExactOperator {
        cel_name: operators::LESS,
        name: "<",
        operation: Operation::Comparison(Ordering::is_lt),
    },
    ExactOperator {
        cel_name: operators::LESS_EQUALS,
        name: "<=",
        operation: Operation::Comparison(Ordering::is_le),
    },
    ExactOperator {
        cel_name: operators::GREATER,
        name: ">",
        operation: Operation::Comparison(Ordering::is_gt),
    },
    ExactOperator {
        cel_name: operators::GREATER_EQUALS,
        name: ">=",
        operation: Operation::Comparison(Ordering::is_ge),
    },
    ExactOperator {
        cel_name: operators::NEGATE,
        name: "minus",
        operation: Operation::Conversion(|number| -number),
    },
    ExactOperator {
        cel_name: "int",
        name: "int()",
        operation: Operation::Conversion(|number| number.trunc()),
    },
    ExactOperator {
        cel_name: "double",
        name: "double()",
        operation: Operation::Conversion(|number| number),
    },
];

#[derive(Debug, thiserror::Error)]
enum OperatorError {
    #[error("it needs a number")]
    NeedsNumber,
    #[error("it needs two numbers")]
    NeedsTwoNumbers,
    #[error("it needs two numbers or two texts")]
    NeedsComparableValues,
    #[error("it divides by zero")]
    DivisionByZero,
    #[error("its result is too long")]
    ResultTooLong,
}

/// Registers the functions that [`make_exact`] makes a tree call.
pub fn add_functions(context: &mut Context<'_, '_>) {
    for operator in EXACT_OPERATORS {
        let name = operator.name;
        let to_cel_error = move |error: OperatorError| ExecutionError::function_error(name, error);
        _ = match operator.operation {
            Operation::Arithmetic(apply) => {
                context.add_function(name, move |left: Value, right: Value| {
                    calculate(&left, &right, apply).map_err(to_cel_error)
                })
            }
            Operation::Division(apply) => context
                .add_function(name, move |left: Value, right: Value| {
                    divide(&left, &right, apply).map_err(to_cel_error)
                }),
            Operation::Comparison(accepts) => {
                context.add_function(name, move |left: Value, right: Value| {
                    compare(&left, &right, accepts).map_err(to_cel_error)
                })
            }
            Operation::Conversion(apply) => context.add_function(name, move |value: Value| {
                convert(&value, apply).map_err(to_cel_error)
            }),
        };
    }
}

fn calculate(left: &Value, right: &Value, apply: ArithmeticFn) -> Result<Value, OperatorError> {
    let left = to_rational(left).ok_or(OperatorError::NeedsTwoNumbers)?;
    let right = to_rational(right).ok_or(OperatorError::NeedsTwoNumbers)?;
    to_bounded_value(&apply(left, right))
}

fn divide(left: &Value, right: &Value, apply: ArithmeticFn) -> Result<Value, OperatorError> {
    let left = to_rational(left).ok_or(OperatorError::NeedsTwoNumbers)?;
    let right = to_rational(right).ok_or(OperatorError::NeedsTwoNumbers)?;
    let zero = BigRational::default();
    if right == zero {
        return Err(OperatorError::DivisionByZero);
    }
    to_bounded_value(&apply(left, right))
}

fn to_bounded_value(result: &BigRational) -> Result<Value, OperatorError> {
    if result.numer().bits() + result.denom().bits() > MAX_RESULT_BITS {
        return Err(OperatorError::ResultTooLong);
    }
    Ok(from_rational(result))
}

fn compare(
    left: &Value,
    right: &Value,
    accepts: fn(Ordering) -> bool,
) -> Result<Value, OperatorError> {
    let order = order_of(left, right).ok_or(OperatorError::NeedsComparableValues)?;
    Ok(Value::Bool(accepts(order)))
}

fn order_of(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Int(left), Value::Int(right)) => Some(left.cmp(right)),
        (Value::Float(left), Value::Float(right)) => left.partial_cmp(right),
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        _ => {
            let left = to_rational(left)?;
            let right = to_rational(right)?;
            Some(left.cmp(&right))
        }
    }
}

/// Applies a conversion to a number, or to a text that spells a number.
fn convert(value: &Value, apply: fn(BigRational) -> BigRational) -> Result<Value, OperatorError> {
    let number = match value {
        Value::String(text) => parse_number(text),
        _ => to_rational(value),
    };
    let number = number.ok_or(OperatorError::NeedsNumber)?;
    Ok(from_rational(&apply(number)))
}

/// Rewrites a tree so that its literals are exact numbers and its operators are the functions of
/// [`add_functions`].
pub fn make_exact(tree: &mut IdedExpr) {
    match &mut tree.expr {
        Expr::Literal(literal) => make_literal_exact(literal),
        Expr::Call(call) => {
            if let Some(name) = exact_operator_name(call) {
                call.func_name = name.into();
            }
            if let Some(target) = &mut call.target {
                make_exact(target);
            }
            for argument in &mut call.args {
                make_exact(argument);
            }
        }
        Expr::Comprehension(comprehension) => {
            make_exact(&mut comprehension.iter_range);
            make_exact(&mut comprehension.loop_cond);
            make_exact(&mut comprehension.loop_step);
            make_exact(&mut comprehension.result);
        }
        Expr::List(list) => {
            for item in &mut list.elements {
                make_exact(item);
            }
        }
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

fn make_literal_exact(literal: &mut LiteralValue) {
    let number = match literal {
        LiteralValue::Double(float) => to_rational(&Value::Float(*float.inner())),
        LiteralValue::Bytes(bytes) => parse_number_bytes(bytes.inner()),
        _ => None,
    };
    let Some(number) = number else {
        return;
    };
    match from_rational(&number) {
        Value::Int(integer) => *literal = LiteralValue::Int(integer.into()),
        Value::Float(float) => *literal = LiteralValue::Double(float.into()),
        Value::Bytes(bytes) => *literal = LiteralValue::Bytes(bytes.to_vec().into()),
        _ => {}
    }
}

/// The name of the exact operator that replaces this call's function, if there is one.
fn exact_operator_name(call: &CallExpr) -> Option<&'static str> {
    let is_method_call = call.target.is_some();
    // A `+` with a list or a text as an operand concatenates, and stays CEL's own.
    let is_concatenation =
        call.func_name == operators::ADD && call.args.iter().any(is_list_or_text_literal);
    if is_method_call || is_concatenation {
        return None;
    }
    let operator = EXACT_OPERATORS
        .iter()
        .find(|operator| operator.cel_name == call.func_name)?;
    Some(operator.name)
}

fn is_list_or_text_literal(tree: &IdedExpr) -> bool {
    matches!(
        tree.expr,
        Expr::List(_) | Expr::Literal(LiteralValue::String(_))
    )
}
