//! Makes `IN (SELECT …)` treat nulls as standard SQL does.
//!
//! `x IN (SELECT …)` is null, and not false, if it finds no match and either side has a null.
//! DataFusion 55 follows that rule only in the simplest `NOT IN`. Wherever else the rule could change
//! an answer, the test is rewritten as a `CASE`.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, lit, when,
};

use super::selected_tests;

/// Where a part of a condition stands in its `WHERE` or `ON`.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    OnlyUnderAnd,
    UnderOr,
}

pub(super) fn fix_null_handling(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up_with_subqueries(rewrite_node).data()
}

fn rewrite_node(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    let has_conditions = matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
    let selected_from = match &node {
        LogicalPlan::Projection(projection) => Some(projection.input.schema().clone()),
        LogicalPlan::Aggregate(aggregate) => Some(aggregate.input.schema().clone()),
        _ => None,
    };
    node.map_expressions(|expression| {
        let name = names.save(&expression);
        let rewritten = if has_conditions {
            rewrite_condition(expression, Position::OnlyUnderAnd)?
        } else if let Some(schema) = &selected_from {
            selected_tests::rewrite_as_counts(expression, schema)?
        } else {
            rewrite_every_test(expression)?
        };
        Ok(rewritten.update_data(|expression| name.restore(expression)))
    })
}

/// Rewrites part of a `WHERE` or an `ON`. Null counts as false there, so some tests can stay.
fn rewrite_condition(part: Expr, position: Position) -> Result<Transformed<Expr>> {
    match &part {
        Expr::BinaryExpr(binary) if binary.op == Operator::And => {
            part.map_children(|operand| rewrite_condition(operand, position))
        }
        Expr::BinaryExpr(binary) if binary.op == Operator::Or => {
            part.map_children(|operand| rewrite_condition(operand, Position::UnderOr))
        }
        Expr::InSubquery(test) if is_correct_in_condition(test, position) => {
            Ok(Transformed::no(part))
        }
        Expr::Not(operand) if let Expr::InSubquery(test) = &**operand => {
            let opposite = Expr::InSubquery(InSubquery {
                negated: !test.negated,
                ..test.clone()
            });
            Ok(Transformed::yes(
                rewrite_condition(opposite, position)?.data,
            ))
        }
        _ => rewrite_every_test(part),
    }
}

fn is_correct_in_condition(test: &InSubquery, position: Position) -> bool {
    if !test.negated {
        return true;
    }
    let is_correlated = !test.subquery.outer_ref_columns.is_empty();
    position == Position::OnlyUnderAnd && !is_correlated && test.expr.any_column_refs()
}

fn rewrite_every_test(expression: Expr) -> Result<Transformed<Expr>> {
    expression.transform_up(|part| match part {
        Expr::InSubquery(test) => Ok(Transformed::yes(to_case_expression(&test)?)),
        other => Ok(Transformed::no(other)),
    })
}

/// `CASE WHEN <found> THEN true WHEN <a null is involved> THEN NULL ELSE false END`, with true and
/// false swapped for `NOT IN`.
fn to_case_expression(test: &InSubquery) -> Result<Expr> {
    let is_found = Expr::InSubquery(InSubquery {
        negated: false,
        ..test.clone()
    });

    let listed_value = Expr::from(Column::from(
        test.subquery.subquery.schema().qualified_field(0),
    ));
    let list_has_null = has_row_where(&test.subquery, listed_value.is_null())?;
    let list_has_rows = has_row_where(&test.subquery, lit(true))?;
    let is_unknown = list_has_null.or(test.expr.clone().is_null().and(list_has_rows));

    when(is_found, lit(!test.negated))
        .when(is_unknown, lit(ScalarValue::Boolean(None)))
        .otherwise(lit(test.negated))
}

fn has_row_where(subquery: &Subquery, condition: Expr) -> Result<Expr> {
    let first_row = LogicalPlanBuilder::from(subquery.subquery.clone())
        .filter(condition)?
        .limit(0, Some(1))?
        .build()?;
    let subquery = Subquery {
        subquery: Arc::new(first_row),
        ..subquery.clone()
    };
    Ok(Expr::Exists(Exists::new(subquery, false)))
}
