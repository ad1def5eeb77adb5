//! The ambient state of the current run.
//!
//! A [`RunContext`] is stored as a value in the OpenTelemetry context, so it follows calls and
//! `.await` in the same way as the current span.

use std::collections::BTreeMap;
use std::sync::Arc;

use opentelemetry::Context;
use opentelemetry::trace::{SpanBuilder, SpanContext, SpanId, TraceContextExt};
use parking_lot::{Mutex, MutexGuard};
use untaken_vocabulary::policy::Policy;
use untaken_vocabulary::{SpanKind, attribute};

use crate::approval::ApprovalCallback;
use crate::note::Note;
use crate::progress::Progress;
use crate::span::SpanRecorder;

/// Says which agent the running code belongs to, and which step it is inside.
#[derive(Clone)]
pub(crate) struct RunContext {
    pub(crate) agent: Arc<AgentState>,
    /// The innermost step that is running, or else the agent's root frame.
    pub(crate) frame: Arc<Frame>,
    /// The span of the decision whose `Choice::context` the code runs in, if there is one.
    pub(crate) active_choice: Option<SpanId>,
}

impl RunContext {
    pub(crate) fn progress(&self) -> MutexGuard<'_, Progress> {
        self.agent.progress.lock()
    }

    /// Starts the span of a step of this run.
    ///
    /// Its parent is the current span of `context` if that span is in the run's trace. Otherwise
    /// its parent is the span of the enclosing frame.
    pub(crate) fn start_span(
        &self,
        context: &Context,
        kind: SpanKind,
        builder: SpanBuilder,
        site: &str,
    ) -> SpanRecorder {
        let run_span = Some(self.agent.run_span);
        let mut span = if self.is_in_same_trace(context) {
            SpanRecorder::start(kind, builder, context, run_span)
        } else {
            let parent = context.with_remote_span_context(self.frame.span_context.clone());
            SpanRecorder::start(kind, builder, &parent, run_span)
        };
        span.set_text(attribute::SITE, site);
        span
    }

    /// Returns true if the current span of `context` is in this run's trace.
    pub(crate) fn is_in_same_trace(&self, context: &Context) -> bool {
        context.span().span_context().trace_id() == self.frame.span_context.trace_id()
    }
}

/// The settings in force for a run.
#[derive(Clone, Default)]
pub(crate) struct RunOptions {
    pub(crate) policy: Option<Arc<Policy>>,
    pub(crate) approval_callback: Option<ApprovalCallback>,
}

impl RunOptions {
    /// Takes each setting that is missing here from the calling agent's options.
    pub(crate) fn inherit_from(&mut self, caller: &Self) {
        if self.policy.is_none() {
            self.policy = caller.policy.clone();
        }
        if self.approval_callback.is_none() {
            self.approval_callback = caller.approval_callback.clone();
        }
    }
}

/// The state that all steps of one agent share. An agent is a workflow, a sub-agent, or the code
/// that continues a run after receiving a `Carrier`.
pub(crate) struct AgentState {
    /// The name of the run's outermost workflow.
    pub(crate) workflow: String,
    pub(crate) run_span: SpanId,
    pub(crate) options: RunOptions,
    pub(crate) progress: Mutex<Progress>,
    /// The frame of the code that is directly in the agent, and not inside one of its steps.
    pub(crate) root_frame: Arc<Frame>,
    /// For a sub-agent, the agent that called it.
    pub(crate) caller: Option<Arc<AgentState>>,
}

impl AgentState {
    /// Returns this agent, then its caller, and so on up to the outermost agent.
    pub(crate) fn self_and_callers(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |agent| agent.caller.as_deref())
    }
}

/// An agent or a step while it runs, as the parent of the steps inside it.
pub(crate) struct Frame {
    pub(crate) kind: SpanKind,
    pub(crate) site: String,
    pub(crate) span_context: SpanContext,
    /// How many steps of each name have started inside this frame.
    pub(crate) site_counts: Mutex<BTreeMap<String, u32>>,
    /// For a decision or an action, the spans whose results it has used.
    pub(crate) consumed: Mutex<Vec<SpanId>>,
    /// For an action, the details that the tool's code has added.
    pub(crate) note: Mutex<Note>,
}

impl Frame {
    pub(crate) fn new(kind: SpanKind, site: String, span_context: SpanContext) -> Self {
        Self {
            kind,
            site,
            span_context,
            site_counts: Mutex::default(),
            consumed: Mutex::default(),
            note: Mutex::default(),
        }
    }

    /// Allocates the site of a new step inside this frame. For example, the second step named
    /// `search` in the workflow `support` gets `support/search#2`.
    pub(crate) fn next_site(&self, name: &str) -> String {
        let mut site_counts = self.site_counts.lock();
        let count = site_counts.entry(name.into()).or_default();
        *count += 1;
        format!("{}/{name}#{count}", self.site)
    }
}

/// Returns the first part of a site, which is the name of the outermost workflow.
pub(crate) fn workflow_of_site(site: &str) -> &str {
    site.split('/').next().unwrap_or_default()
}
