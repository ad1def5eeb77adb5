//! Starts runs and sub-agents, and resumes runs that paused for an approval.

mod joined_traces;
mod run_part;

use std::fmt::Display;
use std::sync::Arc;

use opentelemetry::Context;
use opentelemetry::trace::{Link, SpanBuilder, SpanContext, TraceContextExt};
use parking_lot::Mutex;
use serde::Serialize;
use untaken_vocabulary::policy::Policy;
use untaken_vocabulary::{SpanKind, attribute, payload};

use self::joined_traces::try_join_trace;
pub(crate) use self::run_part::RunPart;
use crate::approval::{Answer, Request};
use crate::context::{current_context, run_in, run_in_async};
use crate::delivery::Priority;
use crate::progress::Progress;
use crate::resume_token::{BadToken, ResumeToken};
use crate::run_context::{AgentState, Frame, RunContext, RunOptions, workflow_of_site};
use crate::span::SpanRecorder;

/// The job that a run does. A workflow that starts inside another run is a sub-agent of that run.
#[derive(Clone)]
#[must_use]
pub struct Workflow {
    name: String,
    plan: Vec<String>,
    principal: Option<String>,
    session: Option<String>,
    user: Option<String>,
    options: RunOptions,
}

impl Workflow {
    /// Creates a workflow with no plan and no policy.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            plan: Vec::new(),
            principal: None,
            session: None,
            user: None,
            options: RunOptions::default(),
        }
    }

    /// Sets the names of the actions that the workflow intends to take, in order.
    pub fn plan(self, actions: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            plan: actions.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Sets on whose behalf the workflow acts.
    pub fn principal(self, principal: impl Into<String>) -> Self {
        Self {
            principal: Some(principal.into()),
            ..self
        }
    }

    /// Sets the conversation that the run is a turn of. The id is stored unchanged, so it must not
    /// hold personal data.
    pub fn session(self, id: impl Into<String>) -> Self {
        Self {
            session: Some(id.into()),
            ..self
        }
    }

    /// Sets the user that the agent talks to.
    pub fn user(self, id: impl Into<String>) -> Self {
        Self {
            user: Some(id.into()),
            ..self
        }
    }

    /// Sets the policy for every decision and tool that has no policy of its own.
    pub fn policy(self, policy: impl Into<Arc<Policy>>) -> Self {
        let options = RunOptions {
            policy: Some(policy.into()),
            ..self.options
        };
        Self { options, ..self }
    }

    /// Sets a function that answers requests for approval while the run waits. Without one, a call
    /// that needs an approval pauses the run.
    pub fn ask(self, ask: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        let options = RunOptions {
            approval_callback: Some(Arc::new(ask)),
            ..self.options
        };
        Self { options, ..self }
    }

    /// Runs `work` and records it as one run. A replay starts the workflow again from `input`.
    pub fn run<I, T, E>(&self, input: &I, work: impl FnOnce() -> Result<T, E>) -> Result<T, E>
    where
        I: Serialize + ?Sized,
        T: Serialize,
        E: Display,
    {
        let part = self.start(input);
        let result = run_in(&part.context, work);
        part.finish(result)
    }

    /// The async form of [`Workflow::run`].
    pub async fn run_async<I, T, E>(
        &self,
        input: &I,
        work: impl AsyncFnOnce() -> Result<T, E>,
    ) -> Result<T, E>
    where
        I: Serialize + ?Sized,
        T: Serialize,
        E: Display,
    {
        let part = self.start(input);
        let result = run_in_async(&part.context, work).await;
        part.finish(result)
    }

    /// Records the answer to a [`Request`], and then runs `work` as the rest of the paused run.
    pub fn resume<T: Serialize, E: Display + From<BadToken>>(
        &self,
        token: &str,
        answer: Answer,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let token = ResumeToken::decode(token)?;
        let part = self.start_resumed(token, answer);
        let result = run_in(&part.context, work);
        part.finish(result)
    }

    /// The async form of [`Workflow::resume`].
    pub async fn resume_async<T: Serialize, E: Display + From<BadToken>>(
        &self,
        token: &str,
        answer: Answer,
        work: impl AsyncFnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let token = ResumeToken::decode(token)?;
        let part = self.start_resumed(token, answer);
        let result = run_in_async(&part.context, work).await;
        part.finish(result)
    }

    /// Starts a new run, or a sub-agent if the calling code is already in a run.
    pub(crate) fn start<I: Serialize + ?Sized>(&self, input: &I) -> RunPart {
        let context = current_context();
        let calling_run = context.get::<RunContext>();
        let site = match calling_run {
            Some(run) => run.frame.next_site(&self.name),
            None => self.name.clone(),
        };
        let builder = SpanBuilder::from_name(self.name.clone());
        let mut span = match calling_run {
            Some(run) => run.start_span(&context, SpanKind::Run, builder, &site),
            None => start_outermost_span(&context, builder, &site),
        };
        span.set_list(attribute::PLAN, &self.plan);
        span.set_payload_json(payload::INPUT, input);
        self.start_agent(span, site, Progress::new(&self.plan), calling_run)
    }

    /// Starts the next part of a paused run, under the span of its first part.
    fn start_resumed(&self, token: ResumeToken, answer: Answer) -> RunPart {
        let parent = Context::current().with_remote_span_context(token.run_span_context());
        let builder = SpanBuilder::from_name(token.workflow.clone());
        let mut span = SpanRecorder::start(SpanKind::Run, builder, &parent, None);
        // This span stands for the whole run, even if it was a sub-agent that paused.
        span.set_text(attribute::SITE, workflow_of_site(&token.site));
        span.set_payload_json(payload::INPUT, &());

        let workflow = Self {
            name: token.workflow,
            ..self.clone()
        };
        let part = workflow.start_agent(span, token.site, token.progress, None);
        let run = &part.run;
        *run.frame.site_counts.lock() = token.counts;

        // When the app repeats the call, it must find both its decision and the answer.
        let pending = token.approval;
        if let Some(decision) = pending.decision_span() {
            run.progress().mark_selected(&pending.tool, decision);
        }
        let approval = pending.record_answer(run, &part.context, answer);
        run.progress().unused_approval = Some(approval);
        part
    }

    /// Describes the workflow on its span, and creates the state that its steps will share.
    fn start_agent(
        &self,
        mut span: SpanRecorder,
        site: String,
        progress: Progress,
        calling_run: Option<&RunContext>,
    ) -> RunPart {
        self.describe(&mut span);

        let frame = Arc::new(Frame::new(SpanKind::Run, site, span.span_context.clone()));
        let mut agent = AgentState {
            workflow: self.name.clone(),
            run_span: span.run_span,
            options: self.options.clone(),
            progress: Mutex::new(progress),
            root_frame: frame.clone(),
            caller: None,
        };
        let mut active_choice = None;
        if let Some(calling_run) = calling_run {
            let caller = &calling_run.agent;
            agent.workflow.clone_from(&caller.workflow);
            agent.options.inherit_from(&caller.options);
            agent.caller = Some(caller.clone());
            active_choice = calling_run.active_choice;
        }
        let run = RunContext {
            agent: Arc::new(agent),
            frame,
            active_choice,
        };
        RunPart::new(span, run)
    }

    fn describe(&self, span: &mut SpanRecorder) {
        span.priority = Priority::Consequential { decision: None };
        span.set_text(attribute::WORKFLOW, &self.name);
        if let Some(session) = &self.session {
            span.set_text("session.id", session);
        }
        if let Some(principal) = &self.principal {
            span.set_payload_line(attribute::PRINCIPAL, principal);
        }
        if let Some(user) = &self.user {
            span.set_payload_line("user.id", user);
        }
    }
}

/// Starts the span of a run that is not inside another run.
///
/// The run joins the app's current trace if that trace is sampled and no other run has joined it.
/// Otherwise the run starts a trace of its own, with a link to the app's current span.
fn start_outermost_span(context: &Context, mut builder: SpanBuilder, site: &str) -> SpanRecorder {
    let app_span = context.span().span_context().clone();
    let mut has_joined = false;
    if app_span.is_sampled() {
        has_joined = try_join_trace(app_span.trace_id());
    }

    let mut span = if has_joined {
        SpanRecorder::start(SpanKind::Run, builder, context, None)
    } else {
        if app_span.is_valid() {
            builder = builder.with_links(vec![Link::with_context(app_span)]);
        }
        let without_parent = context.with_remote_span_context(SpanContext::NONE);
        SpanRecorder::start(SpanKind::Run, builder, &without_parent, None)
    };
    span.set_text(attribute::SITE, site);
    span
}
