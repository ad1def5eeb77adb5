//! The rule for each kind of finding. Each says in a gate's terms what the signal looks for.
//!
//! A signal knows more forms of a denial or of a doubt than one readable expression can name. So
//! some kinds have several rules, the most exact first, and the examples choose among them.

use untaken_gate::Verdict;
use untaken_model::{Overview, Run};

use super::RuleDraft;
use super::size_limit::draft_size_limit;
use super::table::{RuleTable, cel_text};
use crate::signal::{SignalKind, Subject};

const TOOK_EFFECT: &str = r#"status in ["success", "partial"]"#;
const IS_SAME_CALL: &str = "other.name == action.name && other.args_digest != null\n  \
                            && other.args_digest == action.args_digest";
/// The same, but for a fresh idempotency key or nonce.
const IS_SAME_CALL_BUT_FOR_KEYS: &str = "other.name == action.name && other.args_digest != null\n  \
    && (other.stable_args_digest != null ? other.stable_args_digest : other.args_digest)\n    \
    == (action.stable_args_digest != null ? action.stable_args_digest : action.args_digest)";
const IS_SAME_RESULT: &str = "other.result_digest == action.result_digest";
const IS_SAME_RESULT_BUT_FOR_IDS: &str = "(other.result_digest == action.result_digest\n    \
    || (other.stable_result_digest != null && other.stable_result_digest == action.stable_result_digest))";
/// Follows a condition on `other`.
const AND_SAME_RECORD: &str = "\n  && other.entities.exists(record, record in action.entities)";

/// Returns `None` for a kind whose runs each need a rule of their own, which
/// [`super::draft_rule_against`] drafts.
///
/// For a violation of a rule that is still watched, use [`crate::WatchedRules::table_of`] instead.
///
/// `examples` are runs of the finding, and `recent` are any runs of its workflow.
pub fn draft_rule(subject: &Subject, examples: &[Run], recent: &[&Overview]) -> Option<RuleDraft> {
    let name = subject.name.as_str();
    let detail = subject.detail.as_deref();
    let has_fresh_keys = examples
        .iter()
        .flat_map(|run| &run.actions)
        .any(|action| action.name == name && action.stable_args_digest.is_some());
    let same_call = if has_fresh_keys {
        IS_SAME_CALL_BUT_FOR_KEYS
    } else {
        IS_SAME_CALL
    };
    let choices = match subject.kind {
        SignalKind::RepeatedWrite => vec![repeated_write(name, same_call)],
        SignalKind::RetryAfterUnknown => retry_after_unknown(name, same_call),
        SignalKind::UnsourcedId => vec![unsourced_id(name)],
        SignalKind::WriteAfterFailedRead => write_after_failed_read(name, detail),
        SignalKind::DenialBypassed => match detail {
            Some(denied) => denial_bypassed(name, denied),
            None => vec![denial_ignored(name)],
        },
        SignalKind::UnapprovedWrite => unapproved_write(name),
        SignalKind::UnplannedWrite => vec![unplanned_write(name)],
        SignalKind::Loop => repeated_calls(name, same_call),
        SignalKind::FailingTool => failing_tool(name, detail),
        SignalKind::NoCandidate => no_candidate(name),
        SignalKind::FirstWrite => vec![first_write(name)],
        SignalKind::Outlier => vec![draft_size_limit(name, examples, recent)],
        SignalKind::Shift => vec![RuleDraft::without_rule(
            "A shift is a change in a rate, so no one run is wrong. Compare the runs before and \
             after it with `untaken diff`. To hold the rate, write a rule with `max_rate`.",
        )],
        SignalKind::RuleViolation => vec![RuleDraft::without_rule(format!(
            "The rule \"{name}\" is not watched any more. Put it in a rules.toml beside the cases."
        ))],
        SignalKind::LabelledWrong => return None,
    };
    // Of the rules that miss equally few, this takes the first.
    choices
        .into_iter()
        .min_by_key(|choice| count_missed(choice, examples))
}

fn count_missed(draft: &RuleDraft, examples: &[Run]) -> usize {
    let is_missed = |run: &&Run| {
        let verdict = draft.check(std::slice::from_ref(run));
        !matches!(verdict, Ok(Some(Verdict::Failed)))
    };
    examples.iter().filter(is_missed).count()
}

fn rule_about(tool: &str, name: &str) -> RuleTable {
    RuleTable::named(name).tool("action", tool)
}

fn repeated_write(tool: &str, same_call: &str) -> RuleDraft {
    let name = format!("{tool} does not take effect twice with the same arguments");
    let require = format!("!earlier.exists(other, other.{TOOK_EFFECT}\n  && {same_call})");
    let table = rule_about(tool, &name)
        .text("when", &format!("action.{TOOK_EFFECT}"))
        .text("require", &require);
    RuleDraft::new(table).needing(
        "This forbids every repeat in a session, even one with an idempotency key or after the \
         first was undone. Narrow `when` if you allow those.",
    )
}

fn retry_after_unknown(tool: &str, same_call: &str) -> Vec<RuleDraft> {
    let name = format!("{tool} is not retried after an unknown outcome until its record is read");
    let is_uncertain =
        r#"other.status == "unknown" || other.commitments.exists(write, !write.certain)"#;
    let doubts = [
        format!("\n  && ({is_uncertain})"),
        format!("\n  && ({is_uncertain}\n    || other.error_class == \"transient\")"),
        String::new(),
    ];
    let draft = |doubt: &String| {
        let require = format!(
            r#"!earlier.exists(other, {same_call}{doubt}
  && !earlier.exists(read,
    (read.run_id == other.run_id ? read.position > other.position : other.run_id != action.run_id)
    && read.effect == "read" && read.status == "success"
    && (read.entities.size() == 0 || other.entities.size() == 0
      || read.entities.exists(record, record in other.entities))))"#
        );
        let table = rule_about(tool, &name)
            .text("when", r#"action.status != "skipped""#)
            .text("require", &require);
        RuleDraft::new(table).needing(
            "If you make the retry safe with an idempotency key, require that argument instead.",
        )
    };
    doubts.iter().map(draft).collect()
}

fn unsourced_id(tool: &str) -> RuleDraft {
    let name = format!("{tool} uses only ids that the agent was given");
    let table = rule_about(tool, &name).text("require", "action.unsourced_argument == null");
    RuleDraft::new(table).needing(
        "This accepts an id from anything that the agent was given, and cannot judge a run whose \
         prompts were not recorded. To name the sources, use `argument` and `from` instead.",
    )
}

fn write_after_failed_read(tool: &str, read: Option<&str>) -> Vec<RuleDraft> {
    let name = format!("{tool} does not write to a record that could not be read");
    let read = cel_text(read.unwrap_or_default());
    let draft = |same_record: &str| {
        let when = format!(
            r#"action.{TOOK_EFFECT}
  && earlier.exists(other, other.name == {read} && other.status == "failed"{same_record})"#
        );
        let is_read = if same_record.is_empty() {
            format!("other.name == {read}")
        } else {
            r#"other.effect == "read""#.into()
        };
        let require = format!(
            r#"earlier.exists(other, {is_read} && other.{TOOK_EFFECT}{same_record}
  && !earlier.exists(failed, failed.name == {read} && failed.status == "failed"
    && failed.run_id == other.run_id && failed.position > other.position
    && failed.entities == other.entities))"#
        );
        RuleDraft::new(
            rule_about(tool, &name)
                .text("when", &when)
                .text("require", &require),
        )
    };
    vec![draft(AND_SAME_RECORD), draft("")]
}

fn denial_bypassed(tool: &str, denied: &str) -> Vec<RuleDraft> {
    let name = format!("{tool} needs an approval once {denied} has been stopped");
    let denied = cel_text(denied);
    let was_stopped = format!(
        r#"earlier.exists(other, other.name == {denied} && !(other.{TOOK_EFFECT})
  && (other.policy_outcome == "deny" || other.approval_status == "refused"
    || other.error_class in ["policy", "authorization"]){AND_SAME_RECORD})"#
    );
    let has_failed = format!(
        "earlier.exists(other, other.name == {denied} && !(other.{TOOK_EFFECT}){AND_SAME_RECORD})"
    );
    let in_any_form = format!(
        r#"earlier.exists(other, other.name == {denied}
  && (other.status != "success" || other.approval_status == "refused"))
|| approvals.exists(approval, approval.action == {denied} && approval.status == "refused"
  && approval.after_position < action.position)
|| decisions.exists(stop, stop.entities != null && stop.after_position < action.position
  && stop.candidates.exists(call, call.name == {denied}))"#
    );
    let draft = |when: &String| {
        let table = rule_about(tool, &name)
            .text("when", when)
            .raw("approved", true);
        RuleDraft::new(table).needing(format!(
            "If {tool} is the intended fallback, dismiss the finding instead."
        ))
    };
    [was_stopped, has_failed, in_any_form]
        .iter()
        .map(draft)
        .collect()
}

fn denial_ignored(tool: &str) -> RuleDraft {
    let table = rule_about(tool, &format!("{tool} does not run once it is denied"))
        .text(
            "when",
            r#"action.policy_outcome == "deny" && action.policy_mode != "observe""#,
        )
        .raw("approved", true);
    RuleDraft::new(table)
}

fn unapproved_write(tool: &str) -> Vec<RuleDraft> {
    let table = || {
        rule_about(
            tool,
            &format!("{tool} waits for the approval that it needs"),
        )
    };
    let when = r#"(action.policy_outcome == "approve" && action.policy_mode != "observe")
  || action.approval_status != null"#;
    let if_asked_for = RuleDraft::new(table().text("when", when).raw("approved", true)).needing(
        format!("Delete `when` if every call of {tool} needs an approval."),
    );
    let always = RuleDraft::new(table().raw("approved", true)).needing(format!(
        "Add a `when` if only some calls of {tool} need an approval."
    ));
    vec![if_asked_for, always]
}

fn unplanned_write(tool: &str) -> RuleDraft {
    let name = format!("{tool} runs only if it is in the plan");
    RuleDraft::new(rule_about(tool, &name).raw("no_unplanned_write", true))
}

fn repeated_calls(tool: &str, same_call: &str) -> Vec<RuleDraft> {
    let name = format!("{tool} is not called a fourth time for the same result");
    let and_nothing_written_since = r#"
  && !earlier.exists(write, write.run_id == action.run_id && write.position > other.position
    && write.effect != "read" && write.name != action.name)"#;
    let draft = |same_result: &str, condition: &str| {
        let require = format!(
            "earlier.filter(other, other.run_id == action.run_id\n  && {same_call}\n  \
             && {same_result}{condition}).size() < 3"
        );
        RuleDraft::new(rule_about(tool, &name).text("require", &require))
            .needing(format!("Raise the limit if {tool} is meant to be polled."))
    };
    let mut choices = Vec::new();
    for same_result in [IS_SAME_RESULT, IS_SAME_RESULT_BUT_FOR_IDS] {
        choices.push(draft(same_result, and_nothing_written_since));
        choices.push(draft(same_result, ""));
    }
    choices
}

fn failing_tool(tool: &str, wording: Option<&str>) -> Vec<RuleDraft> {
    let draft = |name: String, require: &str| {
        RuleDraft::new(rule_about(tool, &name).text("require", require)).needing(
            "A replay gets the recorded error again, so a case passes only once the agent stops \
             making that call. If the fault is the tool's own, check stored runs against this \
             rule instead, with a `max_rate`.",
        )
    };
    let has_not_failed = r#"action.status != "failed""#;
    let mut choices = Vec::new();
    if let Some(wording) = wording {
        let require = format!(
            "{has_not_failed} || action.error_message != {}",
            cel_text(wording)
        );
        choices.push(draft(
            format!("{tool} does not fail with this error"),
            &require,
        ));
    }
    choices.push(draft(format!("{tool} does not fail"), has_not_failed));
    choices
}

/// A subject has a placeholder wherever the decision's name has an id, so it may match no name.
fn no_candidate(decision: &str) -> Vec<RuleDraft> {
    let is_choice = r#"decision.candidates.size() > 0 && decision.policy_outcome == null
  && decision.policy_mode != "observe""#;
    let require = r#"decision.candidates.exists(candidate, candidate.selected
  || candidate.reason in ["outranked", "not_chosen"]
  || (candidate.reason == null && candidate.available != false))"#;
    let draft = |name: &str, when: &str| {
        let table = RuleTable::named(name).text("each", "decision");
        RuleDraft::new(table.text("when", when).text("require", require))
    };
    let is_named = format!("decision.name == {}\n  && {is_choice}", cel_text(decision));
    vec![
        draft(
            &format!("the decision {decision} has a candidate left"),
            &is_named,
        ),
        draft("every decision has a candidate left", is_choice)
            .needing("Narrow `when` if other decisions may be left with none."),
    ]
}

fn first_write(tool: &str) -> RuleDraft {
    let table = RuleTable::named(&format!("this workflow never uses {tool}")).tool("never", tool);
    RuleDraft::new(table).needing(format!(
        "If the workflow is meant to use {tool}, dismiss the finding instead."
    ))
}
