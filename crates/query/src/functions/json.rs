//! Reads the JSON in text columns, with `datafusion-functions-json`.
//!
//! `args->>'amount'` is text. Where a statement uses it as a number or a truth value, it is converted,
//! and a value that is none, such as a masked one, becomes null. DataFusion's own conversion would take
//! its type from the other operand, so that `args->>'amount' > 100` would fail on `149.5`.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawAggregateExpr, RawBinaryExpr, RawWindowExpr,
};
use datafusion::logical_expr::{Expr, ExprSchemable, ScalarUDF, try_cast};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use datafusion_functions_json::udfs;

const AS_TEXT_NAME: &str = "json_as_text";

/// The aggregates that take only numbers.
const NUMERIC_AGGREGATES: [&str; 5] = ["sum", "avg", "median", "stddev", "var"];

/// The library's functions that we offer. The others give or take an Arrow union, which no form of
/// our output can hold.
pub(crate) fn functions() -> [Arc<ScalarUDF>; 10] {
    [
        udfs::json_as_text_udf(),
        udfs::json_contains_udf(),
        udfs::json_get_array_udf(),
        udfs::json_get_bool_udf(),
        udfs::json_get_float_udf(),
        udfs::json_get_int_udf(),
        udfs::json_get_json_udf(),
        udfs::json_get_str_udf(),
        udfs::json_length_udf(),
        udfs::json_object_keys_udf(),
    ]
}

pub(crate) fn register(state: &mut SessionState) -> Result<()> {
    for function in functions() {
        state.register_udf(function)?;
    }
    state.register_expr_planner(Arc::new(JsonPlanner))?;
    state.register_function_rewrite(Arc::new(JsonPlanner))
}

#[derive(Debug)]
struct JsonPlanner;

impl ExprPlanner for JsonPlanner {
    fn plan_binary_op(
        &self,
        mut binary: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{Arrow, Divide, LongArrow, Minus, Modulo, Multiply, Plus};

        match binary.op {
            // `->` gives text too. With JSON's quotes, `args->'currency' = 'EUR'` would be false.
            Arrow | LongArrow => {
                return Ok(PlannerResult::Planned(field(binary.left, binary.right)));
            }
            Plus | Minus | Multiply | Divide | Modulo => {
                convert(&mut binary.left, DataType::Float64);
                convert(&mut binary.right, DataType::Float64);
            }
            BinaryOperator::StringConcat => {}
            _ => {
                convert_to_match(&mut binary.left, &binary.right, schema);
                convert_to_match(&mut binary.right, &binary.left, schema);
            }
        }
        Ok(PlannerResult::Original(binary))
    }

    fn plan_aggregate(
        &self,
        mut call: RawAggregateExpr,
    ) -> Result<PlannerResult<RawAggregateExpr>> {
        convert_argument(call.func.name(), &mut call.args);
        Ok(PlannerResult::Original(call))
    }

    fn plan_window(&self, mut call: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        convert_argument(call.func_def.name(), &mut call.args);
        Ok(PlannerResult::Original(call))
    }
}

/// A planner is not asked about `BETWEEN` and `IN`.
impl FunctionRewrite for JsonPlanner {
    fn name(&self) -> &str {
        "convert_json_text"
    }

    fn rewrite(
        &self,
        mut expression: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> Result<Transformed<Expr>> {
        match &mut expression {
            Expr::Between(test) if is_json_text(&test.expr) => {
                convert_to_match(&mut test.expr, &test.low, schema);
            }
            Expr::InList(test) if is_json_text(&test.expr) && !test.list.is_empty() => {
                convert_to_match(&mut test.expr, &test.list[0], schema);
            }
            _ => return Ok(Transformed::no(expression)),
        }
        Ok(Transformed::yes(expression))
    }
}

/// `json->>key`. A chain of them is one call with a path, which parses the JSON once.
fn field(json: Expr, key: Expr) -> Expr {
    let mut arguments = match json {
        Expr::ScalarFunction(call) if call.name() == AS_TEXT_NAME => call.args,
        other => vec![other],
    };
    arguments.push(key);
    udfs::json_as_text_udf().call(arguments)
}

fn is_json_text(expression: &Expr) -> bool {
    matches!(expression, Expr::ScalarFunction(call) if call.name() == AS_TEXT_NAME)
}

fn convert(operand: &mut Expr, to_type: DataType) {
    if is_json_text(operand) {
        *operand = try_cast(operand.clone(), to_type);
    }
}

fn convert_to_match(operand: &mut Expr, other: &Expr, schema: &DFSchema) {
    if !is_json_text(operand) {
        return;
    }
    match other.get_type(schema) {
        Ok(DataType::Boolean) => convert(operand, DataType::Boolean),
        Ok(other_type) if other_type.is_numeric() => convert(operand, DataType::Float64),
        _ => {}
    }
}

fn convert_argument(aggregate_name: &str, arguments: &mut [Expr]) {
    if NUMERIC_AGGREGATES.contains(&aggregate_name)
        && let [argument] = arguments
    {
        convert(argument, DataType::Float64);
    }
}
