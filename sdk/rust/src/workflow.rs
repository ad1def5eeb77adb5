//! Runs and sub-agents.

use std::collections::{HashSet, VecDeque};
use std::fmt::Display;
use std::sync::{Arc, LazyLock};

use opentelemetry::Context;
use opentelemetry::trace::{Link, SpanContext, TraceContextExt, TraceId};
use parking_lot::Mutex;
use serde::Serialize;
use untaken_vocabulary::{SpanKind, attribute, payload};

use crate::approval::{Asker, Token};
use crate::delivery::Priority;
use crate::progress::Progress;
use crate::scope::{self, Agent, Frame, Here, Scope, within, within_async};
use crate::span::{Span, named, texts};
use crate::{Answer, BadToken, Policy, Request, Status, carrier, error, replay};

/// The job that a run does. Inside another run it is a sub-agent.
#[derive(Clone)]
#[must_use]
pub struct Workflow {
    name: String,
    plan: Vec<String>,
    principal: Option<String>,
    session: Option<String>,
    user: Option<String>,
    policy: Option<Arc<Policy>>,
    asker: Option<Asker>,
}

impl Workflow {
    /// A workflow with no plan and no policy.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            plan: Vec::new(),
            principal: None,
            session: None,
            user: None,
            policy: None,
            asker: None,
        }
    }

    /// The names of the actions that it intends, in order.
    pub fn plan(self, actions: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            plan: actions.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// On whose behalf it acts.
    pub fn principal(self, principal: impl Into<String>) -> Self {
        Self {
            principal: Some(principal.into()),
            ..self
        }
    }

    /// The conversation that it is a turn of. The id is stored as it is, so it must hold no personal data.
    pub fn session(self, id: impl Into<String>) -> Self {
        Self {
            session: Some(id.into()),
            ..self
        }
    }

    /// Whom it talks to.
    pub fn user(self, id: impl Into<String>) -> Self {
        Self {
            user: Some(id.into()),
            ..self
        }
    }

    /// The policy for each decision and tool that has none of its own.
    pub fn policy(self, policy: impl Into<Arc<Policy>>) -> Self {
        Self {
            policy: Some(policy.into()),
            ..self
        }
    }

    /// How to get an approval on the spot. Without this, a call that needs one pauses the run.
    pub fn ask(self, ask: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        Self {
            asker: Some(Arc::new(ask)),
            ..self
        }
    }

    /// Records `work` as one run. A replay starts again from `input`.
    pub fn run<I, T, E>(&self, input: &I, work: impl FnOnce() -> Result<T, E>) -> Result<T, E>
    where
        I: Serialize + ?Sized,
        T: Serialize,
        E: Display,
    {
        let part = self.begin(input);
        let result = within(&part.context, work);
        part.end(result)
    }

    /// As [`Workflow::run`].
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
        let part = self.begin(input);
        let result = within_async(&part.context, work).await;
        part.end(result)
    }

    /// Records the answer to a [`Request`], and `work` as the rest of the run that waited for it.
    pub fn resume<T: Serialize, E: Display + From<BadToken>>(
        &self,
        token: &str,
        answer: Answer,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let part = self.begin_again(token.parse()?, answer);
        let result = within(&part.context, work);
        part.end(result)
    }

    /// As [`Workflow::resume`].
    pub async fn resume_async<T: Serialize, E: Display + From<BadToken>>(
        &self,
        token: &str,
        answer: Answer,
        work: impl AsyncFnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let part = self.begin_again(token.parse()?, answer);
        let result = within_async(&part.context, work).await;
        part.end(result)
    }

    pub(crate) fn begin<I: Serialize + ?Sized>(&self, input: &I) -> Part {
        let (context, name) = (scope::current_context(), named(self.name.clone()));
        let (mut span, site, outer) = match Here::in_run(context.clone()) {
            Some(here) => {
                let site = here.scope.frame.next_site(&self.name);
                (
                    here.start(SpanKind::Run, name, &site),
                    site,
                    Some(here.scope),
                )
            }
            None => {
                let ambient = context.span().span_context().clone();
                let mut span = if ambient.is_sampled() && is_first_to_join(ambient.trace_id()) {
                    Span::start(SpanKind::Run, name, &context, None)
                } else {
                    let links = ambient
                        .is_valid()
                        .then(|| Link::with_context(ambient))
                        .into_iter()
                        .collect();
                    let apart = context.with_remote_span_context(SpanContext::NONE);
                    Span::start(SpanKind::Run, name.with_links(links), &apart, None)
                };
                span.set_text(attribute::SITE, &self.name);
                (span, self.name.clone(), None)
            }
        };
        span.set(attribute::PLAN, texts(&self.plan));
        span.confide_json(payload::INPUT, input);
        self.part(span, site, Progress::new(&self.plan), outer)
    }

    fn begin_again(&self, token: Token, answer: Answer) -> Part {
        let parent = Context::current().with_remote_span_context(token.run_span());
        let mut span = Span::start(SpanKind::Run, named(token.workflow.clone()), &parent, None);
        // Whichever agent asked, this part speaks for the whole run.
        span.set_text(
            attribute::SITE,
            token.site.split('/').next().unwrap_or_default(),
        );
        span.confide_json(payload::INPUT, &());
        let workflow = Self {
            name: token.workflow.clone(),
            ..self.clone()
        };
        let part = workflow.part(span, token.site.clone(), token.progress.clone(), None);
        token.answer(
            &Here {
                context: part.context.clone(),
                scope: part.scope.clone(),
                own_run: None,
            },
            answer,
        );
        part
    }

    fn part(&self, mut span: Span, site: String, progress: Progress, outer: Option<Scope>) -> Part {
        span.priority = Priority::Consequential(None);
        span.set_text(attribute::WORKFLOW, &self.name);
        span.set("session.id", self.session.clone());
        span.confide_line(attribute::PRINCIPAL, self.principal.as_deref());
        span.confide_line("user.id", self.user.as_deref());
        let frame = Arc::new(Frame::new(SpanKind::Run, site, span.ids.clone()));
        let (caller, choice) = outer.map(|outer| (outer.agent, outer.choice)).unzip();
        let agent = Agent {
            workflow: caller
                .as_ref()
                .map_or(&self.name, |caller| &caller.workflow)
                .clone(),
            run_span: span.run_span,
            policy: self
                .policy
                .clone()
                .or_else(|| caller.as_ref()?.policy.clone()),
            asker: self
                .asker
                .clone()
                .or_else(|| caller.as_ref()?.asker.clone()),
            progress: Mutex::new(progress),
            top: frame.clone(),
            caller,
        };
        let scope = Scope {
            agent: Arc::new(agent),
            frame,
            choice: choice.flatten(),
        };
        let context = carrier::with_run_id(&span.context).with_value(scope.clone());
        Part {
            span,
            context,
            scope,
            has_failed: false,
        }
    }
}

/// A run is a trace, so a worker that handles many tickets under one span must not put them all in it.
fn is_first_to_join(trace: TraceId) -> bool {
    const REMEMBERED: usize = 10_000;
    static JOINED: LazyLock<Mutex<(HashSet<TraceId>, VecDeque<TraceId>)>> =
        LazyLock::new(Mutex::default);
    let (joined, in_order) = &mut *JOINED.lock();
    if !joined.insert(trace) {
        return false;
    }
    in_order.push_back(trace);
    if in_order.len() > REMEMBERED {
        in_order.pop_front().map(|oldest| joined.remove(&oldest));
    }
    true
}

/// One stretch of a run, in one process. It ends when it is dropped.
pub(crate) struct Part {
    span: Span,
    pub(crate) context: Context,
    pub(crate) scope: Scope,
    pub(crate) has_failed: bool,
}

impl Part {
    fn end<T: Serialize, E: Display>(mut self, result: Result<T, E>) -> Result<T, E> {
        match &result {
            Ok(output) => self.span.confide_json(payload::OUTPUT, output),
            Err(_) if self.scope.agent.progress.lock().is_paused => {}
            Err(error) => {
                self.span.fail(error::type_name::<E>(), &error.to_string());
                self.has_failed = true;
            }
        }
        result
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        let progress = self.scope.agent.progress.lock();
        let failed = (self.has_failed || std::thread::panicking()).then_some(Status::Failed);
        let status = progress
            .outcome
            .or(progress.is_paused.then_some(Status::AwaitingApproval))
            .or(failed);
        status
            .into_iter()
            .for_each(|status| self.span.set_member(attribute::RESULT_STATUS, status));
        if self.scope.agent.caller.is_none() {
            replay::run_ended(status.unwrap_or(Status::Success));
        }
    }
}
