//! Refuses conditions on sealed names.
//!
//! A caller who may not see approvers and principals gets them encrypted. A condition on one would
//! be false for every row, and nothing would tell the caller why.

use std::collections::BTreeSet;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::Expr;
use untaken_model::public_tables;
use untaken_model::table::Kind;

use crate::QueryError;

/// Selecting a sealed name, grouping by it and asking whether it is null are all allowed.
pub(super) fn refuse_conditions_on_names(plan: &LogicalPlan) -> Result<(), QueryError> {
    let mut sealed = SealedColumns::of_public_tables();
    let mut reads_a_name = false;
    // From the bottom up, so that an alias is known before the nodes that use it.
    plan.clone().transform_up_with_subqueries(|node| {
        for expression in node.expressions() {
            reads_a_name |= expression.exists(|part| sealed.is_text_read_by(part))?;
            sealed.add_if_alias(&expression);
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

    fn contains(&self, expression: &Expr) -> bool {
        matches!(expression, Expr::Column(column) if self.names.contains(&column.name))
    }

    fn add_if_alias(&mut self, expression: &Expr) {
        if let Expr::Alias(alias) = expression
            && self.contains(&alias.expr)
        {
            self.names.insert(alias.name.clone());
        }
    }

    /// True if the expression depends on the text of a sealed name that is one of its own operands.
    fn is_text_read_by(&self, expression: &Expr) -> Result<bool> {
        let reads_text = match expression {
            // Two sealed names may be compared with each other.
            Expr::BinaryExpr(binary) => {
                !(self.contains(&binary.left) && self.contains(&binary.right))
            }
            Expr::ScalarFunction(function) => function.name() != "coalesce",
            Expr::Like(_)
            | Expr::SimilarTo(_)
            | Expr::InList(_)
            | Expr::InSubquery(_)
            | Expr::Between(_) => true,
            _ => false,
        };
        if !reads_text {
            return Ok(false);
        }

        let mut has_sealed_operand = false;
        expression.apply_children(|operand| {
            has_sealed_operand |= self.contains(operand);
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(has_sealed_operand)
    }
}
