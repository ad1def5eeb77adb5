//! Finds the run in which a decision, action, model call or observation is recorded.

use std::sync::Arc;

use opentelemetry::Context;
use opentelemetry::trace::SpanBuilder;
use untaken_vocabulary::SpanKind;
use untaken_vocabulary::policy::Policy;

use crate::context::current_context;
use crate::replay;
use crate::run_context::{Frame, RunContext};
use crate::span::SpanRecorder;
use crate::workflow::{RunPart, Workflow};

/// The place in a run where a step starts.
///
/// Dropping this ends the implicit run, if there is one. A struct that also holds the step's span
/// must therefore declare the span first, so that the step ends before its run.
pub(crate) struct StepParent {
    pub(crate) context: Context,
    pub(crate) run: RunContext,
    /// The run that was started just for this step, because the step is outside any workflow.
    implicit_run: Option<RunPart>,
}

/// The inside of a step, where the app's code for that step runs.
pub(crate) struct StepScope {
    pub(crate) frame: Arc<Frame>,
    /// The context in which the step's span and frame are current.
    pub(crate) context: Context,
}

impl StepParent {
    /// Uses the current run. Outside any workflow, starts an implicit run named after the step.
    pub(crate) fn current_or_new_run(step_name: &str) -> Self {
        let context = current_context();
        if let Some(run) = context.get::<RunContext>().cloned() {
            return Self {
                context,
                run,
                implicit_run: None,
            };
        }
        let implicit_run = Workflow::new(step_name).start(&());
        Self {
            context: implicit_run.context.clone(),
            run: implicit_run.run.clone(),
            implicit_run: Some(implicit_run),
        }
    }

    /// Returns the policy for a step. A policy that a replay swapped in comes first, then the
    /// step's own policy, then the workflow's.
    pub(crate) fn policy(&self, step_policy: Option<&Arc<Policy>>) -> Option<Arc<Policy>> {
        if let Some(policy) = replay::policy_override() {
            return Some(policy);
        }
        let workflow_policy = self.run.agent.options.policy.as_ref();
        step_policy.or(workflow_policy).cloned()
    }

    pub(crate) fn next_site(&self, step_name: &str) -> String {
        self.run.frame.next_site(step_name)
    }

    pub(crate) fn start_span(
        &self,
        kind: SpanKind,
        builder: SpanBuilder,
        site: &str,
    ) -> SpanRecorder {
        self.run.start_span(&self.context, kind, builder, site)
    }

    /// Creates the scope for the app's code inside the step that `span` records.
    pub(crate) fn new_scope(&self, kind: SpanKind, site: String, span: &SpanRecorder) -> StepScope {
        let frame = Arc::new(Frame::new(kind, site, span.span_context.clone()));
        let context = span.context.with_value(RunContext {
            agent: self.run.agent.clone(),
            frame: frame.clone(),
            active_choice: self.run.active_choice,
        });
        StepScope { frame, context }
    }

    /// Reports that the step failed. An implicit run fails along with its only step.
    pub(crate) fn mark_step_failed(&mut self) {
        if let Some(implicit_run) = &mut self.implicit_run {
            implicit_run.has_failed = true;
        }
    }
}

impl StepScope {
    pub(crate) fn site(&self) -> &str {
        &self.frame.site
    }
}
