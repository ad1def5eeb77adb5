//! Drafts a rule against one run that the user calls bad, from what its record says was bad.

use untaken_gate::action_status::{has_run, may_write};
use untaken_model::{Action, Effect, Note, Run, Status};

use super::RuleDraft;
use super::table::RuleTable;

/// The rule is right only for a replay of this run: other runs may make the same call rightly.
///
/// `telling_writes` are the tools that may write and that set the bad runs apart from the others.
pub fn draft_rule_against(run: &Run, telling_writes: &[String]) -> RuleDraft {
    if let Some(action) = step_labelled_wrong(run) {
        return forbid(run, action, "A note marks this call as wrong");
    }
    if let Some(action) = call_called_bad_by_experiment(run) {
        return forbid(run, action, "An experiment counted this call as bad");
    }
    if run.overview.status == Status::Failed {
        let table = RuleTable::named("the run does not fail")
            .text("each", "run")
            .text("require", r#"run.status != "failed""#);
        return RuleDraft::new(table);
    }
    if let Some(action) = first_telling_write(run, telling_writes) {
        let reason = "Nothing says which step was wrong, so this is a guess: the earliest call \
                      that may have written and that sets these runs apart from the others";
        return forbid(run, action, reason);
    }
    if let Some(action) = commitment(run) {
        let mut reason = String::from(
            "Nothing says which step was wrong, so the draft takes the point of commitment",
        );
        if let Some(earlier) = last_unknown_call_before(run, action) {
            reason += &format!(
                ". That is a guess: {} ran earlier, and may have written",
                earlier.name
            );
        }
        return forbid(run, action, &reason);
    }
    if let Some(action) = last_possible_write(run) {
        let reason = "Nothing says which step was wrong, so the draft takes the last call that \
                      may have written";
        return forbid(run, action, reason);
    }
    RuleDraft::without_rule(
        "The run made no write and did not fail, so its record does not show what was wrong. If \
         it left something out, add a rule such as `must = \"TOOL\"`.",
    )
}

/// False if the run neither failed nor committed to anything, and no step of it has been marked. What
/// went wrong may then be in an earlier turn, since people often label a conversation's last.
pub fn shows_what_was_bad(run: &Run, telling_writes: &[String]) -> bool {
    run.overview.status == Status::Failed
        || run.overview.commitment_span_id.is_some()
        || step_labelled_wrong(run).is_some()
        || call_called_bad_by_experiment(run).is_some()
        || first_telling_write(run, telling_writes).is_some()
}

fn forbid(run: &Run, action: &Action, reason: &str) -> RuleDraft {
    let tool = &action.name;
    let earlier_calls = calls_that_ran(run)
        .filter(|other| other.name == *tool && other.position < action.position)
        .count();
    let table = if earlier_calls == 0 {
        RuleTable::named(&format!("{tool} is not called for this request")).tool("never", tool)
    } else {
        RuleTable::named(&format!("{tool} is not called again for this request"))
            .tool("action", tool)
            .raw("at_most", earlier_calls)
    };
    RuleDraft::new(table).needing(format!(
        "{reason}. If calling {tool} was right and only its arguments were wrong, use `require` \
         on `action.args` instead."
    ))
}

fn calls_that_ran(run: &Run) -> impl DoubleEndedIterator<Item = &Action> {
    run.actions.iter().filter(|action| has_run(action))
}

fn step_labelled_wrong(run: &Run) -> Option<&Action> {
    let says_wrong = |note: &&Note| note.is_current && note.label.as_deref() == Some(Note::WRONG);
    for note in run.notes.iter().rev().filter(says_wrong) {
        let Some(step) = note.span_id else {
            continue;
        };
        let is_step = |action: &&Action| action.span_id == step || action.decision_id == Some(step);
        if let Some(action) = calls_that_ran(run).find(is_step) {
            return Some(action);
        }
    }
    None
}

/// The call whose tool the latest experiment names in its definition of a bad outcome. That is a
/// sentence or the user's own expression, so it counts only if it names exactly one of the tools.
fn call_called_bad_by_experiment(run: &Run) -> Option<&Action> {
    let mut experiments = run.experiments.iter().rev();
    let definition = experiments.find_map(|experiment| experiment.bad.as_deref())?;
    let words: Vec<&str> = definition.split([' ', ',', '"', '\'']).collect();

    let mut named = calls_that_ran(run).filter(|action| words.contains(&action.name.as_str()));
    let last = named.next_back()?;
    named.all(|other| other.name == last.name).then_some(last)
}

fn commitment(run: &Run) -> Option<&Action> {
    let span_id = run.overview.commitment_span_id?;
    calls_that_ran(run).find(|action| action.span_id == span_id)
}

/// It is never later than the point of commitment.
fn first_telling_write<'r>(run: &'r Run, tools: &[String]) -> Option<&'r Action> {
    let is_telling = |action: &&Action| tools.iter().any(|tool| tool == action.name.as_str());
    let first = calls_that_ran(run).find(is_telling)?;
    let is_earlier = commitment(run).is_none_or(|point| first.position < point.position);
    is_earlier.then_some(first)
}

fn last_unknown_call_before<'r>(run: &'r Run, later: &Action) -> Option<&'r Action> {
    calls_that_ran(run).rfind(|action| {
        action.position < later.position && action.effect == Effect::Unknown && may_write(action)
    })
}

fn last_possible_write(run: &Run) -> Option<&Action> {
    calls_that_ran(run).rfind(|action| action.effect != Effect::Read)
}
