//! Finds the periods in which each agent of a run was deciding or waiting.

use std::collections::HashMap;

use untaken_model::{Role, Run, SpanId, Time};
use untaken_wording::Story;

use crate::run::nanos_to_ms;

/// If activities overlap, the time counts for the one that comes first here.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    Deciding,
    WaitingForTool,
    WaitingForApproval,
}

impl Activity {
    pub(super) const ALL: [Self; 3] = [
        Self::Deciding,
        Self::WaitingForTool,
        Self::WaitingForApproval,
    ];

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Deciding => "deciding",
            Self::WaitingForTool => "waiting for tools",
            Self::WaitingForApproval => "waiting for approval",
        }
    }

    /// The CSS class that gives the activity its colour and pattern.
    pub(super) fn class(self) -> &'static str {
        match self {
            Self::Deciding => "s-decide",
            Self::WaitingForTool => "s-wait",
            Self::WaitingForApproval => "s-warn",
        }
    }
}

/// One period of one activity. Its times are counted from the start of the run.
pub(super) struct Bar<'r> {
    pub(super) agent: Option<&'r str>,
    pub(super) activity: Activity,
    pub(super) start_ms: f64,
    pub(super) end_ms: f64,
    /// The step that a click on the bar selects.
    pub(super) step: Option<SpanId>,
}

/// Returns the bars in the order of their start. Anything whose times are unknown has no bar.
pub(super) fn collect_bars<'r>(story: &Story<'r>) -> Vec<Bar<'r>> {
    let run = story.run;
    let Some(run_start) = run.overview.started_at else {
        return Vec::new();
    };
    let mut collector = BarCollector {
        run,
        run_start,
        bars: Vec::new(),
    };
    // A model call is not a decision if the tools that it was offered were not recorded, but it
    // took time all the same.
    if !run.has_choices() {
        collector.add_model_calls();
    } else {
        collector.add_decisions();
    }
    collector.add_actions();
    collector.add_approvals(story);

    let mut bars = collector.bars;
    bars.retain(|bar| bar.start_ms <= bar.end_ms);
    bars.sort_by(|left, right| left.start_ms.total_cmp(&right.start_ms));
    bars
}

struct BarCollector<'r> {
    run: &'r Run,
    run_start: Time,
    bars: Vec<Bar<'r>>,
}

impl<'r> BarCollector<'r> {
    fn offset_ms(&self, time: Time) -> f64 {
        nanos_to_ms(time.0.saturating_sub(self.run_start.0))
    }

    /// Anything that cannot be traced to an agent goes into the lane of the first action's agent.
    fn default_agent(&self) -> Option<&'r str> {
        self.run.actions.first()?.agent.as_deref()
    }

    fn add(
        &mut self,
        activity: Activity,
        agent: Option<&'r str>,
        start: Time,
        duration_ms: f64,
        step: Option<SpanId>,
    ) {
        let start_ms = self.offset_ms(start);
        let end_ms = start_ms + duration_ms;
        self.bars.push(Bar {
            agent,
            activity,
            start_ms,
            end_ms,
            step,
        });
    }

    fn add_decisions(&mut self) {
        let mut first_action_by_decision = HashMap::new();
        for action in &self.run.actions {
            if let Some(decision_id) = action.decision_id {
                first_action_by_decision
                    .entry(decision_id)
                    .or_insert(action.span_id);
            }
        }

        for decision in self
            .run
            .decisions
            .iter()
            .filter(|row| row.chooses_next_step())
        {
            if let Some(start) = decision.started_at
                && let Some(duration_ms) = decision.decision_ms
            {
                let agent = decision.agent.as_deref();
                let step = first_action_by_decision.get(&decision.decision_id).copied();
                self.add(Activity::Deciding, agent, start, duration_ms, step);
            }
        }
    }

    /// A model call belongs to the same agent as the actions that have the same parent span.
    fn add_model_calls(&mut self) {
        let mut agent_by_parent = HashMap::new();
        for action in &self.run.actions {
            if let Some(parent) = action.parent_span_id {
                agent_by_parent.insert(parent, action.agent.as_deref());
            }
        }

        for span in &self.run.spans {
            if span.role == Role::Model
                && let Some(start) = span.started_at
                && let Some(duration_ns) = span.duration_ns
            {
                let agent_of_siblings = span
                    .parent_span_id
                    .and_then(|parent| agent_by_parent.get(&parent).copied());
                let agent = agent_of_siblings.unwrap_or(self.default_agent());
                self.add(
                    Activity::Deciding,
                    agent,
                    start,
                    nanos_to_ms(duration_ns),
                    None,
                );
            }
        }
    }

    /// The wait for a tool starts with the action's upstream span, if it has one.
    fn add_actions(&mut self) {
        let mut upstream_start_by_action = HashMap::new();
        for span in &self.run.spans {
            if span.role == Role::Upstream
                && let Some(parent) = span.parent_span_id
                && let Some(start) = span.started_at
            {
                upstream_start_by_action.insert(parent, start);
            }
        }

        for action in &self.run.actions {
            let upstream_start = upstream_start_by_action.get(&action.span_id).copied();
            if let Some(start) = upstream_start.or(action.started_at)
                && let Some(duration_ms) = action.upstream_ms
            {
                let agent = action.agent.as_deref();
                let step = Some(action.span_id);
                self.add(Activity::WaitingForTool, agent, start, duration_ms, step);
            }
        }
    }

    fn add_approvals(&mut self, story: &Story<'r>) {
        for approval in &self.run.approvals {
            if let Some(requested_at) = approval.requested_at
                && let Some(answered_at) = approval.answered_at
            {
                let agent = match approval.action_span_id.and_then(|span| story.action(span)) {
                    Some(action) => action.agent.as_deref(),
                    None => self.default_agent(),
                };
                let duration_ms = self.offset_ms(answered_at) - self.offset_ms(requested_at);
                let step = Some(approval.action_span_id.unwrap_or(approval.span_id));
                self.add(
                    Activity::WaitingForApproval,
                    agent,
                    requested_at,
                    duration_ms,
                    step,
                );
            }
        }
    }
}
