//! A user's statement, from its text to its rows.

use std::collections::HashMap;
use std::sync::Weak;

use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::Column;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawAggregateExpr};
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::{DataFrame, Expr, SQLOptions, SessionContext};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use crate::stoppable::{self, Interest};
use crate::{Error, Rows};

const MAX_BYTES: usize = 1 << 20;
/// Each operator or keyword can deepen the plan, and DataFusion overflows its stack on a deep one. Values and names
/// cannot, so a long `IN` list is fine.
const MAX_OPERATORS: usize = 1000;

pub(crate) async fn plan(context: &SessionContext, statement: &str) -> Result<DataFrame, Error> {
    check_size(statement)?;
    let state = context.state();
    let plan = state.create_logical_plan(statement).await?;
    let read_only = SQLOptions::new()
        .with_allow_ddl(false)
        .with_allow_dml(false)
        .with_allow_statements(false);
    read_only
        .verify_plan(&plan)
        .map_err(|_| Error::Sql("only statements that read are allowed".into()))?;
    with_distinct_names(DataFrame::new(state, crate::not_in::with_nulls(plan)?))
}

pub(crate) async fn start(frame: DataFrame, interest: Weak<Interest>) -> Result<Rows, Error> {
    let (mut state, plan) = frame.into_parts();
    let plan = stoppable::joins(state.optimize(&plan)?, interest)?;
    if reads_one_stream(&plan) {
        // The work is in making those rows, and passing them between threads would take longer than the rest.
        state.config_mut().options_mut().execution.target_partitions = 1;
    }
    let plan = state
        .query_planner()
        .create_physical_plan(&plan, &state)
        .await?;
    Ok(execute_stream(
        stoppable::operators(plan)?,
        state.task_ctx(),
    )?)
}

/// Such as the aggregates, or the tallies of a table's files.
fn reads_one_stream(plan: &LogicalPlan) -> bool {
    match (plan, &plan.inputs()[..]) {
        (LogicalPlan::TableScan(scan), _) => {
            source_as_provider(&scan.source).is_ok_and(|it| it.is::<StreamingTable>())
        }
        (_, [only]) => reads_one_stream(only),
        _ => false,
    }
}

fn check_size(statement: &str) -> Result<(), Error> {
    if statement.len() > MAX_BYTES {
        return Err(Error::Sql(
            "the statement is over the limit of 1 MiB".into(),
        ));
    }
    let is_operator = |token: &&Token| match token {
        Token::Word(word) => word.keyword != Keyword::NoKeyword,
        Token::Number(..)
        | Token::SingleQuotedString(_)
        | Token::Whitespace(_)
        | Token::Comma
        | Token::RParen => false,
        _ => true,
    };
    // The parser words a statement that does not tokenise better than this could.
    match Tokenizer::new(&GenericDialect, statement)
        .tokenize()
        .unwrap_or_default()
        .iter()
        .filter(is_operator)
        .count()
    {
        ..=MAX_OPERATORS => Ok(()),
        _ => Err(Error::Sql(format!(
            "the statement has over {MAX_OPERATORS} operators and keywords; use IN for a long list"
        ))),
    }
}

/// Drops `ORDER BY` from a call such as `avg(x ORDER BY y)`, where it means nothing. DataFusion 55 would pass `y` as an
/// argument, and panic.
#[derive(Debug)]
pub(crate) struct NeedlessOrder;

impl ExprPlanner for NeedlessOrder {
    fn plan_aggregate(
        &self,
        mut call: RawAggregateExpr,
    ) -> datafusion::error::Result<PlannerResult<RawAggregateExpr>> {
        let follows_order = matches!(
            call.func.name(),
            "array_agg" | "string_agg" | "first_value" | "last_value" | "nth_value"
        );
        if !follows_order && !call.func.supports_within_group_clause() {
            call.order_by.clear();
        }
        Ok(PlannerResult::Original(call))
    }
}

/// `a.name` and `b.name` would be one key in JSON, so such columns keep their table's name.
fn with_distinct_names(rows: DataFrame) -> Result<DataFrame, Error> {
    let columns = rows.schema().columns();
    let mut uses: HashMap<&str, usize> = HashMap::new();
    columns
        .iter()
        .for_each(|column| *uses.entry(&column.name).or_default() += 1);
    if uses.len() == columns.len() {
        return Ok(rows);
    }
    let named = |it: &Column| {
        Expr::Column(it.clone()).alias(if uses[it.name.as_str()] > 1 {
            it.flat_name()
        } else {
            it.name.clone()
        })
    };
    Ok(rows.select(columns.iter().map(named).collect::<Vec<_>>())?)
}
