//! A reader who may not see names gets them sealed. A condition on one would be false of every row, and say nothing of why.

use std::collections::BTreeSet;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::Expr;
use untaken_model::public_tables;
use untaken_model::table::Kind;

use crate::Error;

/// Selecting a sealed name, grouping by it and asking whether there is one are all allowed.
pub(crate) fn refuse_tests_of_names(plan: &LogicalPlan) -> Result<(), Error> {
    let columns = public_tables()
        .flat_map(|table| table.columns)
        .filter(|column| column.kind == Kind::Identity);
    let mut sealed: BTreeSet<String> = columns.map(|column| column.name.into()).collect();
    let mut is_tested = false;
    plan.clone().transform_up_with_subqueries(|node| {
        for expression in node.expressions() {
            let is_sealed = |operand: &Expr| matches!(operand, Expr::Column(column) if sealed.contains(&column.name));
            let any_operand = |test: &Expr, is_meant: &dyn Fn(&Expr) -> bool| {
                let mut is_found = false;
                _ = test.apply_children(|operand| {
                    is_found |= is_meant(operand);
                    Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
                });
                is_found
            };
            is_tested |= expression.exists(|test| {
                let reads_text = match test {
                    Expr::BinaryExpr(binary) => !(is_sealed(&binary.left) && is_sealed(&binary.right)),
                    Expr::ScalarFunction(function) => function.name() != "coalesce",
                    Expr::Like(_) | Expr::SimilarTo(_) | Expr::InList(_) | Expr::InSubquery(_) | Expr::Between(_) => {
                        true
                    }
                    _ => false,
                };
                Ok(reads_text && any_operand(test, &is_sealed))
            })?;
            if let Expr::Alias(alias) = &expression
                && is_sealed(&alias.expr)
            {
                sealed.insert(alias.name.clone());
            }
        }
        Ok(Transformed::no(node))
    })?;
    if is_tested {
        return Err(Error::Sql(
            "it tests an approver or a principal, which needs the scope `audit`, or the store's key".into(),
        ));
    }
    Ok(())
}
