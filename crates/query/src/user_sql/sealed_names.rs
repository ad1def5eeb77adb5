//! Refuses conditions on sealed names.
//!
//! A caller who may not see approvers and principals gets them encrypted. A condition on one would
//! be false for every row, and nothing would tell the caller why.

use std::collections::BTreeSet;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Alias, Cast, InSubquery, SetComparison, TryCast};
use datafusion::logical_expr::{LogicalPlan, Subquery, Union};
use datafusion::prelude::Expr;
use untaken_model::public_tables;
use untaken_model::table::Kind;

use crate::QueryError;

const COALESCE: &str = "coalesce";
/// The aggregates whose result holds none of their input.
const COUNTS: [&str; 3] = ["count", "approx_distinct", "grouping"];

/// Selecting a sealed name, grouping by it and asking whether it is null are all allowed.
pub(super) fn refuse_conditions_on_names(plan: &LogicalPlan) -> Result<(), QueryError> {
    let mut sealed = SealedColumns::of_public_tables();
    let mut reads_a_name = false;
    // From the bottom up, so that an alias is known before the nodes that use it.
    plan.clone().transform_up_with_subqueries(|node| {
        for expression in node.expressions() {
            reads_a_name |= expression.exists(|part| sealed.is_text_read_by(part))?;
            sealed.add_if_name(&expression);
        }
        if let LogicalPlan::Union(union) = &node {
            sealed.add_columns_of_union(union);
        }
        Ok(Transformed::no(node))
    })?;

    if reads_a_name {
        return Err(QueryError::Sql(
            "it tests an approver or a principal, which needs the scope `audit`, or the store's key".into(),
        ));
    }
    Ok(())
}

/// The columns that hold sealed names, and the aliases that the statement gives them.
struct SealedColumns {
    names: BTreeSet<String>,
}

impl SealedColumns {
    fn of_public_tables() -> Self {
        let names = public_tables()
            .flat_map(|table| table.columns)
            .filter(|column| column.kind == Kind::Identity)
            .map(|column| column.name.into())
            .collect();
        Self { names }
    }

    /// True if the expression's value is a sealed name, or is made of them.
    fn is_name(&self, expression: &Expr) -> bool {
        let any_is_name = |operands: &[Expr]| operands.iter().any(|operand| self.is_name(operand));
        match expression {
            Expr::Column(column) | Expr::OuterReferenceColumn(_, column) => {
                self.names.contains(&column.name)
            }
            Expr::Alias(Alias { expr, .. })
            | Expr::Cast(Cast { expr, .. })
            | Expr::TryCast(TryCast { expr, .. }) => self.is_name(expr),
            Expr::Case(case) => {
                let results = case.when_then_expr.iter().map(|(_, result)| result);
                results
                    .chain(&case.else_expr)
                    .any(|result| self.is_name(result))
            }
            Expr::ScalarFunction(call) => call.name() == COALESCE && any_is_name(&call.args),
            Expr::AggregateFunction(call) => {
                !COUNTS.contains(&call.func.name()) && any_is_name(&call.params.args)
            }
            Expr::WindowFunction(call) => {
                !COUNTS.contains(&call.fun.name()) && any_is_name(&call.params.args)
            }
            Expr::Unnest(unnest) => self.is_name(&unnest.expr),
            Expr::ScalarSubquery(subquery) => self.gives_names(subquery),
            _ => false,
        }
    }

    fn gives_names(&self, subquery: &Subquery) -> bool {
        let fields = subquery.subquery.schema().fields();
        fields.iter().any(|field| self.names.contains(field.name()))
    }

    /// Notes the column under which later nodes see the expression, if it is a sealed name.
    fn add_if_name(&mut self, expression: &Expr) {
        if self.is_name(expression) {
            let (_table, column_name) = expression.qualified_name();
            self.names.insert(column_name);
        }
    }

    /// A union's columns have the names of its first input's, whichever input has a sealed name.
    fn add_columns_of_union(&mut self, union: &Union) {
        for input in &union.inputs {
            for (given, output) in input.schema().fields().iter().zip(union.schema.fields()) {
                if self.names.contains(given.name()) {
                    self.names.insert(output.name().clone());
                }
            }
        }
    }

    /// True if the expression depends on the text of a sealed name that is one of its own operands.
    /// Two sealed names may be compared with each other.
    fn is_text_read_by(&self, expression: &Expr) -> Result<bool> {
        let reads_text = match expression {
            Expr::BinaryExpr(binary) => self.is_name(&binary.left) != self.is_name(&binary.right),
            Expr::Case(case) => case.expr.as_ref().is_some_and(|tested| {
                let mut values = case.when_then_expr.iter().map(|(value, _)| value);
                values.any(|value| self.is_name(value) != self.is_name(tested))
            }),
            Expr::InSubquery(InSubquery { expr, subquery, .. })
            | Expr::SetComparison(SetComparison { expr, subquery, .. }) => {
                self.is_name(expr) != self.gives_names(subquery)
            }
            Expr::ScalarFunction(call) if call.name() == COALESCE => false,
            Expr::ScalarFunction(_)
            | Expr::Like(_)
            | Expr::SimilarTo(_)
            | Expr::InList(_)
            | Expr::Between(_) => self.has_name_as_operand(expression)?,
            _ => false,
        };
        Ok(reads_text)
    }

    fn has_name_as_operand(&self, expression: &Expr) -> Result<bool> {
        let mut has_name = false;
        expression.apply_children(|operand| {
            has_name |= self.is_name(operand);
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(has_name)
    }
}
