//! Finds the choosers that a replay must not run.

use std::collections::BTreeSet;

use untaken_assembly::fixture::{Fixture, FixtureTurn, RecordedStep, StepRequest};
use untaken_model::{Picker, SpanId};

/// Returns the sites of the choosers that say they use a model, but called none through the SDK.
/// A replay cannot answer for that model, so running such a chooser again would call it live.
pub(crate) fn opaque_choosers(fixture: &Fixture) -> Vec<String> {
    let mut sites = Vec::new();
    for (turn_index, turn) in fixture.turns.iter().enumerate() {
        let model_decisions = decisions_that_name_a_model(turn);
        for step in &turn.steps {
            let names_model = step.span_id.is_some_and(|id| model_decisions.contains(&id));
            if !is_chooser(step) || !names_model || has_model_call_inside(turn, step) {
                continue;
            }
            if fixture.turns.len() > 1 {
                sites.push(format!("{}:{}", turn_index + 1, step.site));
            } else {
                sites.push(step.site.clone());
            }
        }
    }
    sites
}

fn decisions_that_name_a_model(turn: &FixtureTurn) -> BTreeSet<SpanId> {
    turn.rows
        .iter()
        .flat_map(|run| &run.decisions)
        .filter(|decision| decision.model.is_some())
        .map(|decision| decision.decision_id)
        .collect()
}

fn is_chooser(step: &RecordedStep) -> bool {
    matches!(
        step.asked,
        StepRequest::Decision {
            picker: Picker::Chooser,
            ..
        }
    )
}

fn has_model_call_inside(turn: &FixtureTurn, outer: &RecordedStep) -> bool {
    let prefix = format!("{}/", outer.site);
    turn.steps
        .iter()
        .any(|step| matches!(step.asked, StepRequest::Model(_)) && step.site.starts_with(&prefix))
}
