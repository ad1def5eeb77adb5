//! Lets a select list or an aggregate hold `IN (SELECT …)` and `EXISTS`.
//!
//! DataFusion 55 runs those only in a condition. It does run a subquery that gives one value, so each
//! test is rewritten as a count of the subquery's rows.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, ident, lit, scalar_subquery, when};

/// Keeps the subquery's column apart from an outer one of the same table and name.
const LISTED_VALUE: &str = "untaken_listed_value";

/// `schema` has the columns that `expression` may refer to.
pub(super) fn rewrite_as_counts(expression: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    expression.transform_up(|part| match part {
        Expr::InSubquery(test) => Ok(Transformed::yes(count_matches(&test, schema)?)),
        Expr::Exists(test) => {
            let has_rows = has_rows(LogicalPlanBuilder::from(test.subquery.subquery))?;
            Ok(Transformed::yes(if test.negated {
                !has_rows
            } else {
                has_rows
            }))
        }
        other => Ok(Transformed::no(other)),
    })
}

/// As in standard SQL, the answer is null if there is no match and either side has a null.
fn count_matches(test: &InSubquery, schema: &DFSchema) -> Result<Expr> {
    let list = LogicalPlanBuilder::from(test.subquery.subquery.clone());
    let first_column = Expr::from(Column::from(list.schema().qualified_field(0)));
    let list = list.project([first_column.alias(LISTED_VALUE)])?;
    let listed_value = ident(LISTED_VALUE);
    let sought_value = to_outer_references((*test.expr).clone(), schema)?;

    let is_found = has_rows(list.clone().filter(listed_value.clone().eq(sought_value))?)?;
    let list_has_null = has_rows(list.clone().filter(listed_value.is_null())?)?;
    let is_unknown = list_has_null.or(test.expr.clone().is_null().and(has_rows(list)?));

    when(is_found, lit(!test.negated))
        .when(is_unknown, lit(ScalarValue::Boolean(None)))
        .otherwise(lit(test.negated))
}

fn has_rows(rows: LogicalPlanBuilder) -> Result<Expr> {
    let row_count = rows.aggregate(Vec::<Expr>::new(), [count(lit(1))])?;
    Ok(scalar_subquery(Arc::new(row_count.build()?)).gt(lit(0)))
}

fn to_outer_references(expression: Expr, schema: &DFSchema) -> Result<Expr> {
    let rewritten = expression.transform_up(|part| {
        let Expr::Column(column) = part else {
            return Ok(Transformed::no(part));
        };
        let (_, field) = schema.qualified_field_from_column(&column)?;
        let reference = Expr::OuterReferenceColumn(field.clone(), column);
        Ok(Transformed::yes(reference))
    })?;
    Ok(rewritten.data)
}
