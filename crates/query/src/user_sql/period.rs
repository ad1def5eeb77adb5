//! Finds the period that a statement reads, so that its snapshot need not list other segments.
//!
//! The statement is planned once on tables that have no rows, and its conditions on times are read
//! from the plan. Whatever is not understood here counts as reading all time.

mod empty_tables;

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{BinaryExpr, Join, JoinType, LogicalPlan, Operator, TableScan};
use datafusion::prelude::Expr;
use untaken_model::table::{Row, Table};
use untaken_model::{Overview, Run, Time};
use untaken_store::{ALL_TIME, RUN_ID, RunsNeeded};

use self::empty_tables::{EmptyTable, EmptyTables};
use super::planning;
use crate::QueryError;
use crate::tables::{LINKED_COLUMNS, new_context};

/// The two ends of a period are separate conditions on a segment: that it has a time from the start
/// on, and that it has one before the end. So the start may be the later of the two.
type Period = Range<Time>;

const NO_TIME: Period = ALL_TIME.end..ALL_TIME.start;

/// The state in which [`find`] plans. It has fixed the value of `now()`.
pub(super) fn new_state() -> Result<SessionState> {
    Ok(new_context(Arc::new(EmptyTables))?.state())
}

/// A statement that does not plan needs everything, and gets its error when it is planned again.
pub(super) async fn find(state: SessionState, statement: String) -> RunsNeeded {
    // Planning takes time, and every column of times has one of these in its name.
    let lowercase = statement.to_lowercase();
    if !lowercase.contains("_at") && !lowercase.contains("hour") {
        return RunsNeeded::ALL;
    }
    try_find(state, &statement).await.unwrap_or(RunsNeeded::ALL)
}

async fn try_find(state: SessionState, statement: &str) -> Result<RunsNeeded, QueryError> {
    let plan = planning::plan(state, statement)
        .await?
        .into_optimized_plan()?;
    let mut needed = RunsNeeded {
        period: NO_TIME,
        has_links: false,
    };
    add_scans(&plan, None, &mut needed)?;
    Ok(needed)
}

/// Only those rows of a plan matter whose column holds the id of a run in the period.
#[derive(Clone)]
struct RunLimit {
    column: usize,
    period: Period,
}

fn add_scans(plan: &LogicalPlan, limit: Option<RunLimit>, needed: &mut RunsNeeded) -> Result<()> {
    if let LogicalPlan::TableScan(scan) = plan {
        add_scan(scan, limit, needed);
        return Ok(());
    }
    plan.apply_subqueries(|subquery| {
        add_scans(subquery, None, needed)?;
        Ok(TreeNodeRecursion::Continue)
    })?;

    for (index, input) in plan.inputs().into_iter().enumerate() {
        let mut input_limit = None;
        if let Some(RunLimit { column, period }) = limit.clone()
            && let Some(source) = source_of_column(plan, column)
            && source.input == index
        {
            let column = source.column;
            input_limit = Some(RunLimit { column, period });
        } else if let LogicalPlan::Join(join) = plan {
            input_limit = limit_from_other_side(join, index);
        }
        add_scans(input, input_limit, needed)?;
    }
    Ok(())
}

fn add_scan(scan: &TableScan, limit: Option<RunLimit>, needed: &mut RunsNeeded) {
    let Some(table) = stored_table(scan) else {
        return;
    };
    let mut period = period_of_scan(scan);
    if let Some(limit) = limit
        && is_run_id(scan, limit.column)
    {
        period = both(period, limit.period);
    }
    needed.period = either(needed.period.clone(), period);

    let mut fields = scan.projected_schema.fields().iter();
    needed.has_links |= table.name == Overview::TABLE.name
        && fields.any(|field| LINKED_COLUMNS.contains(&field.name().as_str()));
}

/// All the rows of a run are in one segment. So if a join on the run's id drops this input's rows that
/// have no match, the input is needed only for the other input's period.
fn limit_from_other_side(join: &Join, input: usize) -> Option<RunLimit> {
    let is_left = input == 0;
    let drops_unmatched_rows = match join.join_type {
        JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi => true,
        JoinType::Left => !is_left,
        JoinType::Right => is_left,
        _ => false,
    };
    if !drops_unmatched_rows {
        return None;
    }
    join.on.iter().find_map(|(left_key, right_key)| {
        let left = column_index(&join.left, left_key)?;
        let right = column_index(&join.right, right_key)?;
        let (column, period) = if is_left {
            (left, period_of_runs(&join.right, right)?)
        } else {
            (right, period_of_runs(&join.left, left)?)
        };
        Some(RunLimit { column, period })
    })
}

/// Returns `None` unless the column holds ids of runs, straight from a stored table.
fn period_of_runs(plan: &LogicalPlan, column: usize) -> Option<Period> {
    if let LogicalPlan::TableScan(scan) = plan {
        stored_table(scan)?;
        return is_run_id(scan, column).then(|| period_of_scan(scan));
    }
    let source = source_of_column(plan, column)?;
    period_of_runs(plan.inputs()[source.input], source.column)
}

struct InputColumn {
    input: usize,
    column: usize,
}

/// Returns `None` unless the column is copied from an input, each of whose rows affects only the
/// output rows that have its value.
fn source_of_column(plan: &LogicalPlan, column: usize) -> Option<InputColumn> {
    let from_first_input = |column| InputColumn { input: 0, column };
    match plan {
        LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => Some(from_first_input(column)),
        LogicalPlan::Projection(projection) => {
            column_index(&projection.input, projection.expr.get(column)?).map(from_first_input)
        }
        LogicalPlan::Join(join) => {
            let left_width = join.left.schema().fields().len();
            match (join.join_type, column.checked_sub(left_width)) {
                (JoinType::Inner | JoinType::Left | JoinType::LeftSemi, None) => {
                    Some(from_first_input(column))
                }
                (JoinType::Inner, Some(column)) => Some(InputColumn { input: 1, column }),
                _ => None,
            }
        }
        _ => None,
    }
}

fn column_index(plan: &LogicalPlan, expression: &Expr) -> Option<usize> {
    match expression {
        Expr::Alias(alias) => column_index(plan, &alias.expr),
        Expr::Column(column) => plan.schema().maybe_index_of_column(column),
        _ => None,
    }
}

fn is_run_id(scan: &TableScan, column: usize) -> bool {
    let field = scan.projected_schema.fields().get(column);
    field.is_some_and(|field| field.name() == RUN_ID)
}

/// Returns `None` for a table whose rows are not in segments.
fn stored_table(scan: &TableScan) -> Option<&'static Table> {
    let provider = source_as_provider(&scan.source).ok()?;
    let name = provider.downcast_ref::<EmptyTable>()?.name;
    Run::TABLES.iter().find(|table| table.name == name)
}

fn period_of_scan(scan: &TableScan) -> Period {
    let periods = scan
        .filters
        .iter()
        .map(|filter| period_of_condition(scan, filter));
    periods.fold(ALL_TIME, both)
}

fn period_of_condition(scan: &TableScan, condition: &Expr) -> Period {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else {
        return ALL_TIME;
    };
    match op {
        Operator::And => both(
            period_of_condition(scan, left),
            period_of_condition(scan, right),
        ),
        Operator::Or => either(
            period_of_condition(scan, left),
            period_of_condition(scan, right),
        ),
        _ if is_time_column(scan, left) => period_of_comparison(*op, right).unwrap_or(ALL_TIME),
        _ if is_time_column(scan, right) => op
            .swap()
            .and_then(|op| period_of_comparison(op, left))
            .unwrap_or(ALL_TIME),
        _ => ALL_TIME,
    }
}

/// A segment's range of times covers every such column.
fn is_time_column(scan: &TableScan, expression: &Expr) -> bool {
    let is_time =
        |data_type: &DataType| matches!(data_type, DataType::Timestamp(TimeUnit::Nanosecond, _));
    match expression {
        Expr::Column(column) => {
            let schema = scan.source.schema();
            let field = schema.field_with_name(&column.name);
            field.is_ok_and(|field| is_time(field.data_type()))
        }
        // A cast of a stored time to another zone, or to none, keeps its value.
        Expr::Cast(cast) => {
            is_time(cast.field.data_type())
                && matches!(*cast.expr, Expr::Column(_))
                && is_time_column(scan, &cast.expr)
        }
        _ => false,
    }
}

/// For a column of times on the left of the operator.
fn period_of_comparison(operator: Operator, value: &Expr) -> Option<Period> {
    let Expr::Literal(ScalarValue::TimestampNanosecond(Some(time), _zone), _) = value else {
        return None;
    };
    let just_after = Time(time.saturating_add(1));
    match operator {
        Operator::Gt | Operator::GtEq => Some(Time(*time)..ALL_TIME.end),
        Operator::Lt | Operator::LtEq => Some(ALL_TIME.start..just_after),
        Operator::Eq => Some(Time(*time)..just_after),
        _ => None,
    }
}

fn both(left: Period, right: Period) -> Period {
    left.start.max(right.start)..left.end.min(right.end)
}

fn either(left: Period, right: Period) -> Period {
    left.start.min(right.start)..left.end.max(right.end)
}
