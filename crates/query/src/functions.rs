//! The SQL functions that we add to DataFusion's, and the changes that we make to those.

pub(crate) mod json;
mod percentile;

use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawAggregateExpr};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use untaken_privacy::Keys;

pub(crate) const PERCENTILE_NAME: &str = "percentile_ms";
pub(crate) const REVEAL_NAME: &str = "reveal";

/// These are removed. Each makes a value as large as its argument says, and the memory limit does
/// not count that value.
const UNMETERED_FUNCTIONS: [&str; 7] = [
    "repeat",
    "lpad",
    "rpad",
    "array_repeat",
    "array_resize",
    "range",
    "generate_series",
];

/// Adjusts a builder that has DataFusion's default functions.
pub(crate) fn customise(builder: &mut SessionStateBuilder) {
    builder
        .aggregate_functions()
        .get_or_insert_default()
        .push(percentile::function().into());
    builder
        .expr_planners()
        .get_or_insert_default()
        .insert(0, Arc::new(DropNeedlessOrderBy));
    if let Some(functions) = builder.scalar_functions() {
        functions.retain(|function| !UNMETERED_FUNCTIONS.contains(&function.name()));
    }
}

/// The function that decrypts a sealed name. It holds the tenant's keys, so it is built into the
/// views and never registered for a statement to call.
pub(crate) fn reveal(keys: Arc<Keys>) -> ScalarUDF {
    let reveal_column = move |arguments: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        let names: StringArray = columns[0]
            .as_string::<i32>()
            .iter()
            .map(|sealed| keys.reveal(sealed?))
            .collect();
        Ok(ColumnarValue::Array(Arc::new(names)))
    };
    create_udf(
        REVEAL_NAME,
        vec![DataType::Utf8],
        DataType::Utf8,
        Volatility::Immutable,
        Arc::new(reveal_column),
    )
}

/// Drops `ORDER BY` from a call such as `avg(x ORDER BY y)`, where it means nothing. DataFusion 55
/// would pass `y` as an argument, and panic.
#[derive(Debug)]
struct DropNeedlessOrderBy;

impl ExprPlanner for DropNeedlessOrderBy {
    fn plan_aggregate(
        &self,
        mut call: RawAggregateExpr,
    ) -> Result<PlannerResult<RawAggregateExpr>> {
        let depends_on_order = matches!(
            call.func.name(),
            "array_agg" | "string_agg" | "first_value" | "last_value" | "nth_value"
        );
        if !depends_on_order && !call.func.supports_within_group_clause() {
            call.order_by.clear();
        }
        Ok(PlannerResult::Original(call))
    }
}
