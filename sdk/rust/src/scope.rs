//! Where in a run the current code is. It travels in the OpenTelemetry context.

use std::collections::BTreeMap;
use std::sync::Arc;

use opentelemetry::Context;
use opentelemetry::trace::{SpanBuilder, SpanContext, SpanId, TraceContextExt};
use parking_lot::Mutex;
use untaken_vocabulary::{SpanKind, attribute};

use crate::approval::Asker;
use crate::progress::Progress;
use crate::span::Span;
use crate::workflow::Part;
use crate::{Note, Policy, Workflow, carrier, replay};

#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) agent: Arc<Agent>,
    pub(crate) frame: Arc<Frame>,
    /// The active choice.
    pub(crate) choice: Option<SpanId>,
}

/// A workflow, a sub-agent, or the far side of a hop.
pub(crate) struct Agent {
    pub(crate) workflow: String,
    pub(crate) run_span: SpanId,
    pub(crate) policy: Option<Arc<Policy>>,
    pub(crate) asker: Option<Asker>,
    pub(crate) progress: Mutex<Progress>,
    /// The frame of the agent itself.
    pub(crate) top: Arc<Frame>,
    /// The agent that called this one.
    pub(crate) caller: Option<Arc<Agent>>,
}

/// A step that other steps can be inside.
pub(crate) struct Frame {
    pub(crate) kind: SpanKind,
    pub(crate) site: String,
    pub(crate) span: SpanContext,
    /// How many sites of each name it has had.
    pub(crate) counts: Mutex<BTreeMap<String, u32>>,
    pub(crate) consumed: Mutex<Vec<SpanId>>,
    pub(crate) note: Mutex<Note>,
}

impl Frame {
    pub(crate) fn new(kind: SpanKind, site: String, span: SpanContext) -> Self {
        Self {
            kind,
            site,
            span,
            counts: Mutex::default(),
            consumed: Mutex::default(),
            note: Mutex::default(),
        }
    }

    pub(crate) fn next_site(&self, name: &str) -> String {
        let mut counts = self.counts.lock();
        let count = counts.entry(name.into()).or_default();
        *count += 1;
        format!("{}/{name}#{count}", self.site)
    }
}

/// A context that is inside a run.
pub(crate) struct Here {
    pub(crate) context: Context,
    pub(crate) scope: Scope,
    /// The run of a step that was outside any workflow.
    pub(crate) own_run: Option<Part>,
}

/// The thread's context, or that which the process was started in.
pub(crate) fn current_context() -> Context {
    let context = Context::current();
    if context.get::<Scope>().is_some() {
        context
    } else {
        carrier::inherited(&context).unwrap_or(context)
    }
}

pub(crate) fn current() -> Option<Scope> {
    current_context().get().cloned()
}

impl Here {
    pub(crate) fn in_run(context: Context) -> Option<Self> {
        Some(Self {
            scope: context.get::<Scope>()?.clone(),
            context,
            own_run: None,
        })
    }

    /// Outside any workflow, a step gets a run of its own.
    pub(crate) fn or_own_run(name: &str) -> Self {
        Self::in_run(current_context()).unwrap_or_else(|| {
            let part = Workflow::new(name).begin(&());
            Self {
                context: part.context.clone(),
                scope: part.scope.clone(),
                own_run: Some(part),
            }
        })
    }

    /// Under replay, the policy that was swapped in wins.
    pub(crate) fn policy(&self, own: Option<&Arc<Policy>>) -> Option<Arc<Policy>> {
        replay::policy().or_else(|| own.or(self.scope.agent.policy.as_ref()).cloned())
    }

    pub(crate) fn start(&self, kind: SpanKind, builder: SpanBuilder, site: &str) -> Span {
        let Scope { agent, frame, .. } = &self.scope;
        let mut span = if self.context.span().span_context().trace_id() == frame.span.trace_id() {
            Span::start(kind, builder, &self.context, Some(agent.run_span))
        } else {
            Span::start(
                kind,
                builder,
                &self.context.with_remote_span_context(frame.span.clone()),
                Some(agent.run_span),
            )
        };
        span.set_text(attribute::SITE, site);
        span
    }

    /// The frame of a step, and the context for the app's code inside it.
    pub(crate) fn inside(
        &self,
        kind: SpanKind,
        site: String,
        span: &Span,
    ) -> (Arc<Frame>, Context) {
        let frame = Arc::new(Frame::new(kind, site, span.ids.clone()));
        (
            frame.clone(),
            span.context.with_value(Scope {
                frame,
                ..self.scope.clone()
            }),
        )
    }
}

pub(crate) fn within<T>(context: &Context, work: impl FnOnce() -> T) -> T {
    let _attached = context.clone().attach();
    work()
}

pub(crate) async fn within_async<T>(context: &Context, work: impl AsyncFnOnce() -> T) -> T {
    opentelemetry::context::FutureExt::with_context(async { work().await }, context.clone()).await
}
