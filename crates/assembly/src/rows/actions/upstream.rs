//! Works out how long each action spent in the tool itself.
//!
//! An action's span can also cover deciding on the call and waiting for approval. If the action
//! contains upstream spans, their total is the tool's time. Otherwise the time spent in its
//! decision and approval spans is subtracted from the action's duration.

use foldhash::HashMap;
use untaken_model::Role;

use crate::rows::RunBuilder;
use crate::rows::times::{duration_ns, to_milliseconds};

/// The total durations of the spans inside one action.
#[derive(Default)]
struct InnerDurations {
    /// `None` if the action has no upstream span.
    upstream_ns: Option<i64>,
    deciding_ns: i64,
}

impl RunBuilder<'_, '_> {
    /// On entry, each action's `upstream_ms` is the duration of its whole span.
    pub(super) fn set_upstream_times(&mut self) {
        for (call_index, inner) in self.inner_durations_by_call() {
            let action = &mut self.run.actions[call_index];
            if let Some(upstream_ns) = inner.upstream_ns {
                action.upstream_ms = Some(to_milliseconds(upstream_ns));
                continue;
            }
            if let Some(total_ms) = action.upstream_ms {
                let remaining_ms = total_ms - to_milliseconds(inner.deciding_ns);
                action.upstream_ms = Some(remaining_ms.max(0.0));
            }
            action.infer("upstream_ms");
        }
    }

    fn inner_durations_by_call(&self) -> HashMap<usize, InnerDurations> {
        let mut durations: HashMap<usize, InnerDurations> = HashMap::default();
        for (span_index, span) in self.shape.spans.iter().enumerate() {
            if !matches!(span.role, Role::Upstream | Role::Decision | Role::Approval) {
                continue;
            }
            let Some(call_index) = self.call_around(span_index) else {
                continue;
            };
            let inner = durations.entry(call_index).or_default();
            let total_ns = if span.role == Role::Upstream {
                inner.upstream_ns.get_or_insert(0)
            } else {
                &mut inner.deciding_ns
            };
            *total_ns = total_ns.saturating_add(duration_ns(span).unwrap_or(0));
        }
        durations
    }
}
