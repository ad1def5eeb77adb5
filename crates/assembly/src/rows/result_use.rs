//! Decides what became of each result: the `result_use` column of actions and observations.
//!
//! Finding no use does not prove that there was none. A result is reported as `no_use_seen` only if
//! a use would have been visible, and otherwise as `unknown`.

use foldhash::HashMap;
use untaken_dialects::conventions;
use untaken_model::{ActionKind, ResultUse, SpanId, Status};
use untaken_privacy::Raw;

use super::RunBuilder;

/// What a run's influences show about the use of its results.
pub(super) struct ResultUses {
    /// The results that a later step used or that a reply quoted.
    pub(super) seen_uses: HashMap<SpanId, ResultUse>,
    /// For a retrieval and the call around it, what to report if no use of its result is seen.
    pub(super) in_place_of_no_use: HashMap<SpanId, ResultUse>,
    /// The index of the last call whose raw arguments were not captured.
    pub(super) last_call_with_unseen_arguments: Option<usize>,
    /// Whether the run's SDK records which results each step consumed.
    pub(super) sdk_records_use: bool,
}

/// The result of an action or an observation.
pub(super) struct StepResult<'a> {
    pub(super) span_id: SpanId,
    pub(super) value: Raw<'a>,
    pub(super) is_from_sdk: bool,
    /// The index of the first call that could have used the result.
    pub(super) next_call_index: usize,
}

impl ResultUses {
    pub(super) fn classify(&self, result: StepResult<'_>) -> ResultUse {
        if let Some(&seen_use) = self.seen_uses.get(&result.span_id) {
            return seen_use;
        }
        let later_arguments_were_seen = self.sees_arguments_from(result.next_call_index);
        let is_whole = result.value.is_some()
            && !result.value.is_unclosed_json()
            && !conventions::is_withheld_result(result.value);
        let use_would_be_traced = is_whole && later_arguments_were_seen;
        let use_would_be_recorded = result.is_from_sdk && self.sdk_records_use;
        if use_would_be_traced || use_would_be_recorded {
            let replacement = self.in_place_of_no_use.get(&result.span_id);
            replacement.copied().unwrap_or(ResultUse::NoUseSeen)
        } else {
            ResultUse::Unknown
        }
    }

    /// Whether the raw arguments of this call and of every later one were captured.
    pub(super) fn sees_arguments_from(&self, first_call_index: usize) -> bool {
        self.last_call_with_unseen_arguments
            .is_none_or(|call_index| call_index < first_call_index)
    }
}

impl RunBuilder<'_, '_> {
    pub(super) fn set_result_use_of_actions(&mut self, result_uses: &ResultUses) {
        for (call_index, call) in self.shape.calls.iter().enumerate() {
            let result_use = result_uses.classify(StepResult {
                span_id: call.id,
                value: call.tool.result,
                is_from_sdk: call.sdk_attributes.is_some(),
                next_call_index: call_index + 1,
            });
            let action = &mut self.run.actions[call_index];
            let gave_result = !matches!(action.status, Status::Failed | Status::Skipped)
                && call.kind != ActionKind::Handoff
                && !call.failure.is_interrupt;
            // A later call can take a value even from an error message.
            if gave_result || result_use == ResultUse::Used {
                action.result_use = Some(result_use);
            }
        }
    }
}
