//! `x IN (SELECT …)` is null, and not false, if it finds no match and either side has a null. DataFusion 55 follows that
//! rule in the plainest `NOT IN` alone, so it is spelt out wherever else it could change an answer.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    BinaryExpr, Expr, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, lit, when,
};

pub(crate) fn with_nulls(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mend_node = |node: LogicalPlan| {
        let (names, is_filter) = (
            NamePreserver::new(&node),
            matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Join(_)),
        );
        node.map_expressions(|expression| {
            let name = names.save(&expression);
            let mended = if is_filter {
                condition(expression, true)
            } else {
                anywhere(expression)
            };
            Ok(mended?.update_data(|it| name.restore(it)))
        })
    };
    plan.transform_up_with_subqueries(mend_node).data()
}

/// Part of a `WHERE` or an `ON`, in which null counts as false. `is_required` if only `AND` stands above it.
fn condition(part: Expr, is_required: bool) -> Result<Transformed<Expr>> {
    let is_plain =
        |it: &InSubquery| it.subquery.outer_ref_columns.is_empty() && it.expr.any_column_refs();
    match &part {
        Expr::BinaryExpr(BinaryExpr {
            op: Operator::And, ..
        }) => part.map_children(|it| condition(it, is_required)),
        Expr::BinaryExpr(BinaryExpr {
            op: Operator::Or, ..
        }) => part.map_children(|it| condition(it, false)),
        Expr::InSubquery(it) if !it.negated || is_required && is_plain(it) => {
            Ok(Transformed::no(part))
        }
        Expr::Not(it) if let Expr::InSubquery(test) = &**it => {
            let turned = InSubquery {
                negated: !test.negated,
                ..test.clone()
            };
            condition(Expr::InSubquery(turned), is_required).map(|it| Transformed::yes(it.data))
        }
        _ => anywhere(part),
    }
}

fn anywhere(expression: Expr) -> Result<Transformed<Expr>> {
    expression.transform_up(|it| match it {
        Expr::InSubquery(test) => spelt_out(test).map(Transformed::yes),
        other => Ok(Transformed::no(other)),
    })
}

fn spelt_out(test: InSubquery) -> Result<Expr> {
    let InSubquery {
        expr,
        subquery,
        negated,
    } = &test;
    let has = |row: Expr| -> Result<Expr> {
        let rows = LogicalPlanBuilder::from(subquery.subquery.clone())
            .filter(row)?
            .limit(0, Some(1))?
            .build()?;
        Ok(Expr::Exists(Exists::new(
            Subquery {
                subquery: Arc::new(rows),
                ..subquery.clone()
            },
            false,
        )))
    };
    let listed = Expr::from(Column::from(subquery.subquery.schema().qualified_field(0)));
    let is_unknown = has(listed.is_null())?.or(expr.clone().is_null().and(has(lit(true))?));
    let is_found = Expr::InSubquery(InSubquery {
        negated: false,
        ..test.clone()
    });
    when(is_found, lit(!negated))
        .when(is_unknown, lit(ScalarValue::Boolean(None)))
        .otherwise(lit(*negated))
}
