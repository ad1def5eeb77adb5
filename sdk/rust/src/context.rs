//! Reads the current context, and runs code in a given one.

use opentelemetry::context::FutureExt;
use opentelemetry::trace::TraceContextExt;

use crate::propagation;
use crate::run_context::RunContext;

/// The current place in a run, to pass to another thread or task of this process.
///
/// ```
/// # fn search() {}
/// // Wrong: a new thread is in no run, so `search` is recorded as a run of its own.
/// std::thread::spawn(|| search());
///
/// // Right.
/// let context = untaken_sdk::Context::current();
/// std::thread::spawn(move || context.run(search));
/// ```
#[derive(Clone, Debug)]
pub struct Context(pub(crate) opentelemetry::Context);

impl Context {
    /// Captures the context of the calling code.
    pub fn current() -> Self {
        Self(current_context())
    }

    /// Runs `work` in this context.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        run_in(&self.0, work)
    }

    /// Makes `future` run in this context, as in `tokio::spawn(Context::current().bind(task))`.
    pub fn bind<F: Future>(self, future: F) -> impl Future<Output = F::Output> {
        future.with_context(self.0)
    }
}

/// Returns the current run's id in hex, as it appears in the SQL tables.
pub fn run_id() -> Option<String> {
    let run = current_run()?;
    Some(run.frame.span_context.trace_id().to_string())
}

/// Returns the thread's OpenTelemetry context. A thread that is in no run and no trace gets the
/// context that this process inherited from its parent, if the parent was in a run.
pub(crate) fn current_context() -> opentelemetry::Context {
    let context = opentelemetry::Context::current();
    if context.get::<RunContext>().is_some() || context.has_active_span() {
        return context;
    }
    propagation::inherited_context().unwrap_or(context)
}

pub(crate) fn current_run() -> Option<RunContext> {
    current_context().get::<RunContext>().cloned()
}

pub(crate) fn run_in<T>(context: &opentelemetry::Context, work: impl FnOnce() -> T) -> T {
    let _attached = context.clone().attach();
    work()
}

pub(crate) async fn run_in_async<T>(
    context: &opentelemetry::Context,
    work: impl AsyncFnOnce() -> T,
) -> T {
    // `work` is called inside the block so that any code before its first `.await` also runs in
    // the context.
    let future = async { work().await };
    future.with_context(context.clone()).await
}
