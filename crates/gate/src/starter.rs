//! Writes the rules that a new regression case starts with, as TOML for the user to edit.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use untaken_model::{Action, ApprovalStatus, Effect, RejectionReason, Run, canonical};

use crate::action_status::{has_run, has_success_status};

const NOTHING_IS_WRITTEN: &str = r#"name = "nothing is written"
each = "action"
require = 'action.effect == "read"'"#;

type CallsByTool<'a> = BTreeMap<&'a str, Vec<&'a Action>>;

/// Rules that these runs keep: the same tools need approval, the same tools stay denied, and no
/// write happens more often.
pub fn rules_kept_by(runs: &[Run]) -> String {
    let needing_approval = tools_needing_approval(runs);
    let mut rules = String::new();
    for tool in &needing_approval {
        rules += &approved_rule(tool);
    }
    for tool in tools_never_let_through(runs).difference(&needing_approval) {
        rules += &call_limit_rule(tool, 0);
    }
    for (tool, calls) in writes_by_tool(runs) {
        rules += &call_limit_rule(tool, calls.len());
    }
    if rules.is_empty() {
        return rule_table(NOTHING_IS_WRITTEN);
    }
    rules
}

/// Rules that the good runs keep and the bad runs break. The result is empty if the runs differ in
/// nothing that a simple rule can express.
pub fn rules_separating(good_runs: &[Run], bad_runs: &[Run]) -> String {
    let good_writes = writes_by_tool(good_runs);
    let bad_writes = writes_by_tool(bad_runs);
    let mut rules = String::new();

    // Writes that needed an approval, and went without one in the bad runs.
    let mut unapproved = tools_needing_approval(good_runs);
    unapproved.retain(|tool| {
        bad_writes
            .get(tool)
            .is_some_and(|calls| !are_all_granted(calls))
    });
    for tool in &unapproved {
        rules += &approved_rule(tool);
    }

    // Writes that happened more often in the bad runs.
    for (tool, bad_calls) in &bad_writes {
        let good_count = good_writes.get(tool).map_or(0, Vec::len);
        if bad_calls.len() > good_count && !unapproved.contains(tool) {
            rules += &call_limit_rule(tool, good_count);
        }
    }

    // Writes that had other arguments in the bad runs.
    for (tool, bad_calls) in &bad_writes {
        if let Some(good_calls) = good_writes.get(tool)
            && let Some(rule) = allowed_argument_rule(tool, good_calls, bad_calls)
        {
            rules += &rule;
        }
    }

    // Candidates that were closed in the good runs, but not in the same way in the bad runs.
    let closed_in_bad_runs = always_closed_candidates(bad_runs);
    for (candidate, reason) in always_closed_candidates(good_runs) {
        if has_candidate(bad_runs, candidate) && closed_in_bad_runs.get(candidate) != Some(&reason)
        {
            let name = quote_name(candidate);
            rules += &rule_table(&format!("candidate = {name}\nrejected_as = \"{reason}\""));
        }
    }

    // If nothing else differs, the writes that the bad runs left out.
    if rules.is_empty() {
        for (tool, good_calls) in &good_writes {
            let has_succeeded = good_calls.iter().any(|call| has_success_status(call));
            if has_succeeded && !bad_writes.contains_key(tool) {
                rules += &rule_table(&format!("must = {}", quote_name(tool)));
            }
        }
    }
    rules
}

fn all_actions(runs: &[Run]) -> impl Iterator<Item = &Action> {
    runs.iter().flat_map(|run| &run.actions)
}

/// The calls that were let through and may have written.
fn writes_by_tool(runs: &[Run]) -> CallsByTool<'_> {
    let mut writes = CallsByTool::new();
    for action in all_actions(runs) {
        if action.effect != Effect::Read && has_run(action) {
            writes.entry(&action.name).or_default().push(action);
        }
    }
    writes
}

/// The tools that were called, but none of whose calls ran.
fn tools_never_let_through(runs: &[Run]) -> BTreeSet<&str> {
    let mut tools: BTreeSet<&str> = all_actions(runs)
        .map(|action| action.name.as_str())
        .collect();
    for action in all_actions(runs) {
        if has_run(action) {
            tools.remove(action.name.as_str());
        }
    }
    tools
}

/// The tools whose writes all had a granted approval, and the tools for which an approval was
/// requested and not granted.
fn tools_needing_approval(runs: &[Run]) -> BTreeSet<&str> {
    let mut tools = BTreeSet::new();
    for (tool, calls) in writes_by_tool(runs) {
        if are_all_granted(&calls) {
            tools.insert(tool);
        }
    }
    for approval in runs.iter().flat_map(|run| &run.approvals) {
        if approval.status != ApprovalStatus::Granted
            && let Some(tool) = approval.action.as_deref()
        {
            tools.insert(tool);
        }
    }
    tools
}

fn are_all_granted(calls: &[&Action]) -> bool {
    calls
        .iter()
        .all(|call| call.approval_status == Some(ApprovalStatus::Granted))
}

fn has_candidate(runs: &[Run], name: &str) -> bool {
    runs.iter()
        .flat_map(Run::options)
        .any(|candidate| candidate.name == name)
}

/// The candidates that a constraint closed, for the same reason, in every decision that had them.
fn always_closed_candidates(runs: &[Run]) -> BTreeMap<&str, RejectionReason> {
    let mut reasons_by_name: BTreeMap<&str, BTreeSet<Option<RejectionReason>>> = BTreeMap::new();
    for candidate in runs.iter().flat_map(Run::options) {
        reasons_by_name
            .entry(&candidate.name)
            .or_default()
            .insert(candidate.reason);
    }

    let mut closed = BTreeMap::new();
    for (name, reasons) in reasons_by_name {
        if reasons.len() == 1
            && let Some(&Some(reason)) = reasons.first()
            && is_due_to_constraint(reason)
        {
            closed.insert(name, reason);
        }
    }
    closed
}

fn is_due_to_constraint(reason: RejectionReason) -> bool {
    !matches!(
        reason,
        RejectionReason::Outranked | RejectionReason::NotChosen | RejectionReason::Other
    )
}

/// A rule that limits one argument to the values that it had in the good calls. The argument is the
/// first one to which a bad call gave another value.
fn allowed_argument_rule(
    tool: &str,
    good_calls: &[&Action],
    bad_calls: &[&Action],
) -> Option<String> {
    let good_arguments = parse_arguments(good_calls)?;
    let bad_arguments = parse_arguments(bad_calls)?;
    let first_good_arguments = good_arguments.first()?.as_object()?;
    for key in first_good_arguments.keys() {
        let allowed: Option<BTreeSet<String>> = good_arguments
            .iter()
            .map(|arguments| plain_literal(&arguments[key]))
            .collect();
        let Some(allowed) = allowed else {
            continue;
        };
        let has_other_value = bad_arguments
            .iter()
            .filter_map(|arguments| plain_literal(&arguments[key]))
            .any(|literal| !allowed.contains(&literal));
        if has_other_value {
            let quoted_key = Value::from(key.as_str());
            let literals = allowed.into_iter().collect::<Vec<_>>().join(", ");
            let require = toml::Value::from(format!("action.args[{quoted_key}] in [{literals}]"));
            let name = quote_name(tool);
            return Some(rule_table(&format!("action = {name}\nrequire = {require}")));
        }
    }
    None
}

/// The arguments of each call, or `None` if any call lacks them.
fn parse_arguments(calls: &[&Action]) -> Option<Vec<Value>> {
    calls
        .iter()
        .map(|call| call.args.as_deref()?.parse().ok())
        .collect()
}

/// The value as a CEL literal, unless it is null, a summary or prose. A replay cannot be expected
/// to repeat such a value.
fn plain_literal(value: &Value) -> Option<String> {
    let literal = canonical(value);
    if value.is_null() || literal.contains(['<', ' ', '\\']) {
        return None;
    }
    Some(literal)
}

fn approved_rule(tool: &str) -> String {
    rule_table(&format!("action = {}\napproved = true", quote_name(tool)))
}

fn call_limit_rule(tool: &str, max_calls: usize) -> String {
    let name = quote_name(tool);
    if max_calls == 0 {
        rule_table(&format!("never = {name}"))
    } else {
        rule_table(&format!("action = {name}\nat_most = {max_calls}"))
    }
}

fn rule_table(lines: &str) -> String {
    format!("\n[[rule]]\n{lines}\n")
}

/// A TOML string that holds a glob which matches exactly this name.
fn quote_name(name: &str) -> String {
    toml::Value::from(globset::escape(name)).to_string()
}
