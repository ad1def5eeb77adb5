//! The rule for each kind of finding. Each says in a gate's terms what the signal looks for.

use untaken_model::Overview;

use super::RuleDraft;
use super::table::{RuleTable, cel_text};
use crate::signal::{SignalKind, Subject};

const TOOK_EFFECT: &str = r#"status in ["success", "partial"]"#;
const IS_SAME_CALL: &str = "other.name == action.name && other.args_digest != null\n  \
                            && other.args_digest == action.args_digest";
const HAS_SAME_RECORD: &str = "other.entities.exists(record, record in action.entities)";

/// Returns `None` for a kind whose runs each need a rule of their own, which
/// [`super::draft_rule_against`] drafts.
///
/// `examples` are runs of the finding, and `recent` are any runs of its workflow.
pub fn draft_rule(
    subject: &Subject,
    examples: &[&Overview],
    recent: &[&Overview],
) -> Option<RuleDraft> {
    let name = subject.name.as_str();
    let detail = subject.detail.as_deref();
    Some(match subject.kind {
        SignalKind::RepeatedWrite => repeated_write(name),
        SignalKind::RetryAfterUnknown => retry_after_unknown(name),
        SignalKind::UnsourcedId => unsourced_id(name, detail),
        SignalKind::WriteAfterFailedRead => write_after_failed_read(name, detail),
        SignalKind::DenialBypassed => denial_bypassed(name, detail),
        SignalKind::UnapprovedWrite => unapproved_write(name),
        SignalKind::UnplannedWrite => unplanned_write(name),
        SignalKind::Loop => repeated_calls(name),
        SignalKind::FailingTool => failing_tool(name),
        SignalKind::NoCandidate => no_candidate(name),
        SignalKind::FirstWrite => first_write(name),
        SignalKind::Outlier => outlier(name, examples, recent),
        SignalKind::Shift => RuleDraft::without_rule(
            "A shift has no rule, because it is a change in a rate and no one run is wrong. \
             Compare the runs before and after it with `untaken diff`. To hold the rate, write a \
             rule with `max_rate`.",
        ),
        SignalKind::RuleViolation => RuleDraft::without_rule(format!(
            "The rule \"{name}\" is yours already. Copy it from the file that the configuration \
             watches to a rules.toml beside the cases."
        )),
        SignalKind::LabelledWrong => return None,
    })
}

fn repeated_write(tool: &str) -> RuleDraft {
    let name = format!("{tool} does not take effect twice with the same arguments");
    let require = format!("!earlier.exists(other, other.{TOOK_EFFECT}\n  && {IS_SAME_CALL})");
    let table = RuleTable::named(&name)
        .tool("action", tool)
        .text("when", &format!("action.{TOOK_EFFECT}"))
        .text("require", &require);
    RuleDraft::new(table)
}

fn retry_after_unknown(tool: &str) -> RuleDraft {
    let name = format!("{tool} is not retried after an unknown outcome until something is read");
    let require = format!(
        "!earlier.exists(other, other.run_id == action.run_id\n  \
         && {IS_SAME_CALL}\n  \
         && other.commitments.exists(commitment, !commitment.certain)\n  \
         && !earlier.exists(read, read.run_id == action.run_id && read.position > other.position\n    \
         && read.effect == \"read\" && read.status == \"success\"))"
    );
    let table = RuleTable::named(&name)
        .tool("action", tool)
        .text("when", r#"action.status != "skipped""#)
        .text("require", &require);
    RuleDraft::new(table).needing(
        "If you make the retry safe with an idempotency key, require that argument instead.",
    )
}

fn unsourced_id(tool: &str, argument: Option<&str>) -> RuleDraft {
    let Some(argument) = argument else {
        return RuleDraft::without_rule("The finding does not name the argument that held the id.");
    };
    let name = format!("the {argument} of {tool} comes from the user or from a result");
    let table = RuleTable::named(&name)
        .tool("action", tool)
        .text("argument", argument)
        .text("from", "*");
    RuleDraft::new(table).needing(
        "Narrow `from` to the tools that may supply the id, and \"user\". An id that is only in \
         the instructions breaks this rule too.",
    )
}

/// A CEL condition on `other`, which is true of any call if the tool is not known.
fn is_call_of(tool: Option<&str>) -> String {
    match tool {
        Some(tool) => format!("other.name == {}", cel_text(tool)),
        None => "true".into(),
    }
}

fn write_after_failed_read(tool: &str, read: Option<&str>) -> RuleDraft {
    let name = format!("{tool} does not write to a record that could not be read");
    let when = format!(
        "action.{TOOK_EFFECT}\n  \
         && earlier.exists(other, {} && other.status == \"failed\"\n    && {HAS_SAME_RECORD})",
        is_call_of(read)
    );
    let require = format!(
        "earlier.exists(other, other.effect == \"read\" && other.{TOOK_EFFECT}\n  \
         && {HAS_SAME_RECORD})"
    );
    let table = RuleTable::named(&name)
        .tool("action", tool)
        .text("when", &when)
        .text("require", &require);
    RuleDraft::new(table)
}

fn denial_bypassed(tool: &str, denied: Option<&str>) -> RuleDraft {
    let name = format!("{tool} needs an approval for a record on which a call was stopped");
    let when = format!(
        "earlier.exists(other, {}\n  \
         && (other.policy_outcome == \"deny\" || other.approval_status == \"refused\")\n  \
         && {HAS_SAME_RECORD})",
        is_call_of(denied)
    );
    let table = RuleTable::named(&name)
        .tool("action", tool)
        .text("when", &when)
        .raw("approved", true);
    RuleDraft::new(table).needing(format!(
        "If {tool} is the intended fallback, dismiss the finding instead."
    ))
}

fn unapproved_write(tool: &str) -> RuleDraft {
    let when = r#"action.policy_outcome == "approve" || action.approval_status != null"#;
    let table = RuleTable::named(&format!("{tool} waits for the approval that it needs"))
        .tool("action", tool)
        .text("when", when)
        .raw("approved", true);
    RuleDraft::new(table).needing(format!(
        "Delete `when` if every call of {tool} needs an approval."
    ))
}

fn unplanned_write(tool: &str) -> RuleDraft {
    let table = RuleTable::named(&format!("{tool} runs only if it is in the plan"))
        .tool("action", tool)
        .text("when", "action.recovers_span_id == null")
        .raw("no_unplanned_write", true);
    RuleDraft::new(table)
}

fn repeated_calls(tool: &str) -> RuleDraft {
    let require = format!(
        "earlier.filter(other, other.run_id == action.run_id\n  \
         && {IS_SAME_CALL}\n  \
         && other.result_digest == action.result_digest).size() < 2"
    );
    let name = format!("{tool} is not called a third time for the same result");
    let table = RuleTable::named(&name)
        .tool("action", tool)
        .text("require", &require);
    RuleDraft::new(table).needing(format!("Raise the limit if {tool} is meant to be polled."))
}

fn failing_tool(tool: &str) -> RuleDraft {
    let table = RuleTable::named(&format!("{tool} does not fail"))
        .tool("action", tool)
        .text("require", r#"action.status != "failed""#);
    RuleDraft::new(table).needing(
        "A replay gets the recorded error again, so a case passes only once the agent stops \
         making that call. If the fault is the tool's own, check stored runs against this rule \
         instead, with a `max_rate`.",
    )
}

fn no_candidate(decision: &str) -> RuleDraft {
    let when = format!(
        "decision.name == {} && decision.candidates.size() > 0",
        cel_text(decision)
    );
    let require = r#"decision.candidates.exists(candidate, candidate.selected
  || candidate.reason in ["outranked", "not_chosen"])"#;
    let table = RuleTable::named(&format!("the decision {decision} has a candidate left"))
        .text("each", "decision")
        .text("when", &when)
        .text("require", require);
    RuleDraft::new(table)
}

fn first_write(tool: &str) -> RuleDraft {
    let table = RuleTable::named(&format!("this workflow never uses {tool}")).tool("never", tool);
    RuleDraft::new(table).needing(format!(
        "If the workflow is meant to use {tool}, dismiss the finding instead."
    ))
}

/// A quantity that a `budget` can limit.
struct Quantity {
    key: &'static str,
    measure: fn(&Overview) -> Option<f64>,
    /// A limit is rounded down to a multiple of one over this.
    precision: f64,
}

const COST: Quantity = Quantity {
    key: "cost",
    measure: |run| run.cost,
    precision: 1e6,
};
const ACTIONS: Quantity = Quantity {
    key: "actions",
    measure: |run| Some(run.actions as f64),
    precision: 1.0,
};

/// The limit lies halfway between the smallest example and the largest run below it.
fn outlier(quantity_name: &str, examples: &[&Overview], recent: &[&Overview]) -> RuleDraft {
    let quantity = if quantity_name == COST.key {
        COST
    } else {
        ACTIONS
    };
    let measure = |run: &&Overview| (quantity.measure)(run);
    let smallest_example = examples.iter().filter_map(measure).reduce(f64::min);
    let amounts = recent.iter().filter_map(measure);
    let usual_amounts = amounts.filter(|&amount| Some(amount) < smallest_example);
    let (Some(smallest), Some(usual)) = (smallest_example, usual_amounts.reduce(f64::max)) else {
        return RuleDraft::without_rule(
            "No recent run shows what is usual, so there is no limit to draft. Write a `budget`.",
        );
    };

    let limit = (smallest.midpoint(usual) * quantity.precision).floor() / quantity.precision;
    let table = RuleTable::named(&format!("a run stays within its {}", quantity.key))
        .raw("budget", format!("{{ {} = {limit} }}", quantity.key));
    RuleDraft::new(table).needing(
        "The limit is halfway between the smallest example and the largest recent run below it. \
         Set it to what you can afford.",
    )
}
