//! Thinning removes repeated routine steps, such as a polling loop, from a run that sampling keeps.
//!
//! A step is removed only if the configuration names it, it repeats an earlier step, and nothing
//! that stays depends on it. The spans inside a removed step go with it.

use foldhash::{HashMap, HashSet};
use untaken_model::{Action, Effect, Gap, GapKind, Role, Run, SpanId, Status};

use crate::cold_extract::is_governed_action;
use crate::sampling::{Sampling, has_failure, is_declared_read};

pub(crate) fn spans_to_thin(sampling: &Sampling, run: &Run) -> Vec<SpanId> {
    if !sampling.thins_runs() || has_failure(run) || sampling.exempts(run) {
        return Vec::new();
    }
    let mut selection = Selection::new(run);
    selection.sort_actions(sampling, run);
    selection.sort_other_spans(sampling, run);
    selection.keep_ancestors_of_needed_spans(run);

    let Selection {
        needed,
        mut removable,
    } = selection;
    removable.retain(|span_id| !needed.contains(span_id));
    // Spans are in order of their start, so a parent is seen before its children.
    for span in &run.spans {
        if span
            .parent_span_id
            .is_some_and(|parent| removable.contains(&parent))
        {
            removable.insert(span.span_id);
        }
    }
    removable.into_iter().collect()
}

/// Removes the rows of these spans from the run, and records a gap in their place.
pub fn remove_spans(run: &mut Run, span_ids: &[SpanId]) {
    let removed: HashSet<SpanId> = span_ids.iter().copied().collect();
    run.spans.retain(|span| !removed.contains(&span.span_id));
    run.actions
        .retain(|action| !removed.contains(&action.span_id));
    run.influences
        .retain(|influence| !removed.contains(&influence.to_span_id));
    run.commitments
        .retain(|commitment| !removed.contains(&commitment.span_id));
    run.gaps.push(Gap::of(GapKind::Thinned, removed.len()));
}

/// The spans that must stay and those that may go. A span that is in both sets stays.
struct Selection {
    needed: HashSet<SpanId>,
    removable: HashSet<SpanId>,
}

impl Selection {
    /// Starts with the spans that an influence, a note or the run's commitment refers to.
    fn new(run: &Run) -> Self {
        let mut needed = HashSet::default();
        needed.extend(
            run.influences
                .iter()
                .filter_map(|influence| influence.from_span_id),
        );
        needed.extend(run.notes.iter().filter_map(|note| note.span_id));
        needed.extend(run.overview.commitment_span_id);
        Self {
            needed,
            removable: HashSet::default(),
        }
    }

    fn sort_actions(&mut self, sampling: &Sampling, run: &Run) {
        let mut last_call_of_tool = HashMap::default();
        for action in &run.actions {
            let previous_call = last_call_of_tool.insert(&action.name, action);
            let is_repeat = previous_call.is_some_and(|previous| is_same_call(previous, action));
            let is_uneventful = action.status == Status::Success && !is_governed_action(action);
            if is_configured_as_routine(sampling, action)
                && is_repeat
                && is_uneventful
                && !self.needed.contains(&action.span_id)
            {
                self.removable.insert(action.span_id);
            } else {
                self.needed.insert(action.span_id);
            }
        }
    }

    fn sort_other_spans(&mut self, sampling: &Sampling, run: &Run) {
        let mut seen_names = HashSet::default();
        for span in &run.spans {
            match span.role {
                Role::Other if sampling.routine.matches(&span.name) => {
                    let is_first = seen_names.insert(&span.name);
                    if !is_first {
                        self.removable.insert(span.span_id);
                    }
                }
                // These stay or go with the step that contains them.
                Role::Other | Role::Upstream | Role::Tool => {}
                _ => {
                    self.needed.insert(span.span_id);
                }
            }
        }
    }

    fn keep_ancestors_of_needed_spans(&mut self, run: &Run) {
        let mut parents = HashMap::default();
        for span in &run.spans {
            if let Some(parent) = span.parent_span_id {
                parents.insert(span.span_id, parent);
            }
        }
        let mut to_visit: Vec<SpanId> = self.needed.iter().copied().collect();
        while let Some(span_id) = to_visit.pop() {
            let Some(&parent) = parents.get(&span_id) else {
                continue;
            };
            let is_new = self.needed.insert(parent);
            if is_new {
                to_visit.push(parent);
            }
        }
    }
}

fn is_configured_as_routine(sampling: &Sampling, action: &Action) -> bool {
    if action.effect == Effect::Read {
        is_declared_read(action) && sampling.routine.matches(&action.name)
    } else {
        sampling.no_op_writes.matches(&action.name)
    }
}

/// True if both calls have the same recorded arguments and the same result.
fn is_same_call(first: &Action, second: &Action) -> bool {
    first.args_digest.is_some()
        && first.args_digest == second.args_digest
        && first.result_digest == second.result_digest
}
