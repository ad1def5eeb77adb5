//! The SDK's own tracer provider, and the way from a span's end to the server.

mod encode;
mod queue;
mod sender;

use std::cell::Cell;
use std::io::Write;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{SpanId, TraceId, TracerProvider};
use opentelemetry::{Context, InstrumentationScope};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::*;
use untaken_vocabulary::payload;

use self::encode::Encoder;
use self::queue::Queue;
pub(crate) use self::queue::{Item, Payload, Priority};
use crate::settings::DEFAULT_ENDPOINT;
use crate::{Settings, replay};

/// Leaves room, within five seconds, for the process to end.
const EXIT_PATIENCE: Duration = Duration::from_millis(4500);

static PIPELINE: OnceLock<Pipeline> = OnceLock::new();

thread_local! {
    /// A processor is given only the span, so what goes with it is left here while it ends.
    static ENDING: Cell<Option<Item>> = const { Cell::new(None) };
}

pub(crate) struct Pipeline {
    pub(crate) tracer: SdkTracer,
    provider: SdkTracerProvider,
    queue: Arc<Queue>,
    encoder: Arc<Encoder>,
}

/// Sends what is left when it is dropped, and takes under five seconds over it. Keep it until `main` ends.
#[must_use = "telemetry is flushed when this is dropped; bind it with `let _untaken = …`"]
pub struct Guard(());

/// Starts the SDK with the environment's settings. See [`Settings`] for others.
pub fn init() -> Guard {
    start(Settings::default())
}

/// Waits until everything recorded so far has been sent. Returns false if the time ran out first.
pub fn flush(timeout: Duration) -> bool {
    replay::is_replaying() || pipeline().queue.flush(timeout)
}

pub(crate) fn start(settings: Settings) -> Guard {
    let mut unused = Some(settings);
    PIPELINE.get_or_init(|| Pipeline::new(unused.take().unwrap_or_default()));
    if unused.is_some() {
        warn(format_args!(
            "the SDK has started already, so these settings are ignored"
        ));
    }
    Guard(())
}

pub(crate) fn pipeline() -> &'static Pipeline {
    PIPELINE.get_or_init(|| Pipeline::new(Settings::default()))
}

pub(crate) fn warn(message: std::fmt::Arguments<'_>) {
    _ = writeln!(std::io::stderr(), "untaken: {message}");
}

impl Drop for Guard {
    fn drop(&mut self) {
        let pipeline = pipeline();
        std::thread::scope(|scope| {
            // The app's own processors get the same few seconds, and not a few more.
            scope.spawn(|| pipeline.provider.shutdown_with_timeout(EXIT_PATIENCE));
            if replay::is_replaying() {
                replay::export();
            } else if !flush(EXIT_PATIENCE) {
                warn(format_args!(
                    "{} spans were not delivered; is the server up?",
                    pipeline.queue.undelivered()
                ));
            }
        });
    }
}

impl Pipeline {
    fn new(mut settings: Settings) -> Self {
        let resource = settings
            .resource
            .take()
            .unwrap_or_else(|| Resource::builder().build());
        let encoder = Arc::new(Encoder::new(&resource));
        let destination = settings.destination();
        let is_sent = destination.as_ref().is_some_and(|it| it.is_url());
        let queue = Arc::new(Queue::new(is_sent || replay::is_replaying()));
        // A rollout is no production run, and must reach no backend.
        let builder = match destination.filter(|_| !replay::is_replaying()) {
            Some(_) if !is_sent => {
                // The value is not shown, since it may hold a password.
                warn(format_args!(
                    "the endpoint is not an http or https URL, so nothing is sent. \
                     Set UNTAKEN_ENDPOINT to the server's URL with its scheme, such as {DEFAULT_ENDPOINT}"
                ));
                settings.provider
            }
            Some(destination) => {
                sender::spawn(destination, queue.clone(), encoder.clone());
                settings.provider
            }
            None => SdkTracerProvider::builder(),
        };
        let provider = builder
            .with_resource(resource)
            .with_sampler(Sampler::AlwaysOn)
            .with_span_limits(SpanLimits::default())
            .with_id_generator(Ulids)
            .with_span_processor(Enqueue(queue.clone()))
            .build();
        let scope = InstrumentationScope::builder(payload::SCOPE)
            .with_version(env!("CARGO_PKG_VERSION"))
            .build();
        Self {
            tracer: provider.tracer_with_scope(scope),
            provider,
            queue,
            encoder,
        }
    }

    /// Ends the current span of `context`, and queues it as `item`.
    pub(crate) fn end(&self, context: &Context, item: Item) {
        ENDING.set(Some(item));
        opentelemetry::trace::TraceContextExt::span(context).end();
        // Still there if the app ended the span by itself, and then the payload travels alone.
        ENDING.take().into_iter().for_each(|item| self.push(item));
    }

    pub(crate) fn push(&self, item: Item) {
        self.queue.push(item);
    }

    /// Empties the queue into OTLP requests for logs and for traces.
    pub(crate) fn drain(&self) -> impl Iterator<Item = [Vec<u8>; 2]> {
        std::iter::from_fn(|| Some(self.queue.take()).filter(|batch| !batch.is_empty())).map(
            |mut batch| {
                [
                    self.encoder.logs(&mut batch),
                    self.encoder.spans(&mut batch),
                ]
                .map(Option::unwrap_or_default)
            },
        )
    }

    pub(crate) fn discard(&self) {
        while !self.queue.take().is_empty() {}
    }
}

#[derive(Debug)]
struct Enqueue(Arc<Queue>);

impl SpanProcessor for Enqueue {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        let ids = &span.span_context;
        let item = ENDING
            .take()
            .unwrap_or_else(|| Item::new(ids.trace_id(), ids.span_id(), SpanId::INVALID));
        self.0.push(Item {
            span: Some(span),
            ..item
        });
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }
}

#[derive(Debug)]
struct Ulids;

impl IdGenerator for Ulids {
    fn new_trace_id(&self) -> TraceId {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        u128::from(ulid::Ulid::from_parts(
            since_epoch.as_millis() as u64,
            rand::random(),
        ))
        .into()
    }

    fn new_span_id(&self) -> SpanId {
        rand::random_range(1..=u64::MAX).into()
    }
}
