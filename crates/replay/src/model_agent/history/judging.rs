//! Shows a gate the choices that a model made under the change.

use std::collections::HashSet;

use untaken_gate::ChangedChoice;
use untaken_model::{Action, SpanId, Status};

use super::choice::Choice;
use super::decisions::LoadedRun;
use crate::site::Site;

/// The run as it was before the model call at `site`, followed by the choice's calls.
pub(super) fn with_choice(loaded: &LoadedRun, site: usize, choice: &Choice) -> ChangedChoice {
    let (earlier, later) = loaded.prepared.recording.sites.split_at(site);
    let earlier_spans = span_ids(earlier);
    let later_spans = span_ids(later);

    let mut run = loaded.rows.clone();
    let is_earlier = |action: &Action| earlier_spans.contains(&action.span_id);
    let last_earlier = run.actions.iter().rposition(is_earlier);
    let recorded_actions = last_earlier.map_or(0, |last| last + 1);
    run.actions.truncate(recorded_actions);
    run.observations
        .retain(|observation| !later_spans.contains(&observation.span_id));

    let span_id = later.first().and_then(|site| site.step.span_id);
    for call in &choice.calls {
        run.actions.push(Action {
            span_id: span_id.unwrap_or_default(),
            position: run.actions.len() as i64 + 1,
            name: call.name.as_str().into(),
            args: Some(call.arguments.to_string().into()),
            effect: call.effect,
            status: Status::Unknown,
            ..Action::default()
        });
    }
    ChangedChoice {
        run,
        recorded_actions,
    }
}

fn span_ids(sites: &[Site]) -> HashSet<SpanId> {
    sites.iter().filter_map(|site| site.step.span_id).collect()
}
