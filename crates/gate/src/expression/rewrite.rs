//! The changes that the type checker makes to a parsed expression: it inserts guards against
//! summaries, and counts the iterations of loops.

use std::mem::take;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, Expr, ListExpr, LiteralValue, operators};

use super::guards::{EQUALS_RECORDED, FAIL_IF_MASKED, Guard};

/// A variable that uses up one unit of work each time it is read, and is true until none is left.
pub(super) const WORK_VARIABLE: &str = "@tick";

/// Reading this variable costs as much work as a loop over it, since an operator such as `in` may
/// go through all of it.
pub(super) const EARLIER: &str = "earlier";
/// The same list, where it is measured or indexed, or where a loop counts the work.
pub(super) const UNCOUNTED_EARLIER: &str = "@earlier";

const SEARCH_FUNCTIONS: [&str; 4] = ["contains", "matches", "startsWith", "endsWith"];

/// The text fields in which a part may have been replaced with a summary.
const MASKABLE_FIELDS: [&str; 8] = [
    ".error_message",
    ".result_summary",
    ".rationale",
    ".state_summary",
    ".text",
    ".session",
    ".thread",
    ".user_id",
];

/// The text of a variable followed by fields, such as `action.args.amount`. `None` for any other
/// kind of tree.
pub(super) fn path_text(tree: &IdedExpr) -> Option<String> {
    match &tree.expr {
        Expr::Ident(name) => Some(name.clone()),
        // `select.test` marks the argument of `has()`.
        Expr::Select(select) if !select.test => {
            let parent = path_text(&select.operand)?;
            Some(format!("{parent}.{}", select.field))
        }
        _ => None,
    }
}

/// Rewrites `value` to `guard(value)`.
pub(super) fn insert_guard(value: &mut IdedExpr, guard: Guard) {
    *value = call_node(guard.function_name(), vec![take(value)]);
}

/// Rewrites `a == b` to `@equals(a, b)`, and `a != b` to its negation, if both are recorded values.
pub(super) fn guard_equality(call: &mut CallExpr) {
    let is_recorded = |operand: &IdedExpr| matches!(&operand.expr, Expr::Call(guard) if guard.func_name == Guard::Comparable.function_name());
    if !call.args.iter().all(is_recorded) {
        return;
    }
    if call.func_name == operators::NOT_EQUALS {
        call.args = vec![call_node(EQUALS_RECORDED, take(&mut call.args))];
        call.func_name = operators::LOGICAL_NOT.into();
    } else {
        call.func_name = EQUALS_RECORDED.into();
    }
}

/// Rewrites a search such as `text.contains(x)` to `text.contains(x) || @masked(text)`, if the text
/// can be partly masked. A match still counts. But a search that finds nothing in a masked text
/// fails, because the match may be in the masked part.
pub(super) fn guard_text_search(call: &mut CallExpr) {
    if !SEARCH_FUNCTIONS.contains(&call.func_name.as_str()) {
        return;
    }
    let Some(searched_text) = call.target.as_deref() else {
        return;
    };
    let Some(path) = path_text(searched_text) else {
        return;
    };
    if !MASKABLE_FIELDS.iter().any(|field| path.ends_with(field)) {
        return;
    }
    let search = node(Expr::Call(call.clone()));
    let mask_check = call_node(FAIL_IF_MASKED, vec![searched_text.clone()]);
    *call = CallExpr {
        func_name: operators::LOGICAL_OR.into(),
        target: None,
        args: vec![search, mask_check],
    };
}

/// Makes each iteration of the loop use up one unit of work.
///
/// The evaluator builds a list in linear time only if the loop keeps the outline that the `map` or
/// `filter` macro gave it. For those loops, the count therefore goes inside the loop's step.
pub(super) fn count_iterations(comprehension: &mut ComprehensionExpr) {
    // `map` and `filter` cannot be left early, so they must not start once the work is used up.
    let no_items = node(Expr::List(ListExpr::new(Vec::new())));
    charge_work_or(&mut comprehension.iter_range, no_items);

    if let Expr::Call(step) = &mut comprehension.loop_step.expr {
        match (step.func_name.as_str(), step.args.as_mut_slice()) {
            // `condition ? result + [item] : result`
            (operators::CONDITIONAL, [condition, ..]) => {
                charge_work(condition);
                return;
            }
            // `result + [item]`
            (operators::ADD, [_, appended]) => {
                if let Expr::List(list) = &mut appended.expr {
                    for item in &mut list.elements {
                        charge_work(item);
                    }
                    return;
                }
            }
            _ => {}
        }
    }
    charge_work(&mut comprehension.loop_cond);
}

/// Rewrites `tree` to `@tick ? tree : false`, so that it is skipped once the work is used up.
fn charge_work(tree: &mut IdedExpr) {
    let otherwise = node(Expr::Literal(LiteralValue::Boolean(false.into())));
    charge_work_or(tree, otherwise);
}

fn charge_work_or(tree: &mut IdedExpr, otherwise: IdedExpr) {
    let has_work_left = node(Expr::Ident(WORK_VARIABLE.into()));
    *tree = call_node(
        operators::CONDITIONAL,
        vec![has_work_left, take(tree), otherwise],
    );
}

/// The tree as it was before [`count_iterations`] made it use up work.
pub(super) fn without_charge(tree: &IdedExpr) -> &IdedExpr {
    if let Expr::Call(call) = &tree.expr
        && let [condition, charged, _] = call.args.as_slice()
        && matches!(&condition.expr, Expr::Ident(name) if name == WORK_VARIABLE)
    {
        return charged;
    }
    tree
}

/// The operands of a checked node that is not a loop.
pub(super) fn children_mut(tree: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut tree.expr {
        Expr::Call(call) => {
            let target = call.target.as_deref_mut();
            target.into_iter().chain(&mut call.args).collect()
        }
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Select(select) => vec![&mut select.operand],
        _ => Vec::new(),
    }
}

pub(super) fn call_node(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::Call(CallExpr {
        func_name: function.into(),
        target: None,
        args,
    }))
}

/// An inserted node has no position in the source, so it needs no id of its own.
pub(super) fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}
