//! Delivers spans and payloads to the server.
//!
//! The SDK has a tracer provider of its own. When a span ends, the provider passes it to a
//! processor that puts it in the [`ExportQueue`]. The exporter's thread takes batches from that
//! queue, encodes them as OTLP and posts them.

mod encode;
mod exporter;
mod http_client;
mod ids;
mod item;
mod queue;

use std::cell::Cell;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use opentelemetry::trace::{SpanId, TraceContextExt, TracerProvider};
use opentelemetry::{Context, InstrumentationScope};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{
    Sampler, SdkTracer, SdkTracerProvider, Span, SpanData, SpanLimits, SpanProcessor,
};
use untaken_vocabulary::payload;

use self::encode::Encoder;
use self::exporter::Exporter;
use self::ids::UlidGenerator;
pub(crate) use self::item::{ExportItem, PayloadRecord, Priority};
use self::queue::ExportQueue;
use crate::environment::is_replaying;
use crate::settings::{DEFAULT_ENDPOINT, Settings};
use crate::warning::warn;

static PIPELINE: OnceLock<Pipeline> = OnceLock::new();

thread_local! {
    /// The payload and priority of the span that this thread is ending. OpenTelemetry passes a
    /// processor nothing but the span, so [`Pipeline::end_span`] hands over the rest through here.
    static ENDING_ITEM: Cell<Option<ExportItem>> = const { Cell::new(None) };
}

/// The process's one tracer provider, with the queue that its spans go to.
pub(crate) struct Pipeline {
    pub(crate) tracer: SdkTracer,
    provider: SdkTracerProvider,
    queue: Arc<ExportQueue>,
    encoder: Arc<Encoder>,
}

/// One batch as the bodies of two OTLP requests. A body is empty if there is nothing for it.
pub(crate) struct EncodedBatch {
    pub(crate) logs: Vec<u8>,
    pub(crate) traces: Vec<u8>,
}

/// Starts the pipeline with these settings, or warns if it is already running.
pub(crate) fn start_pipeline(settings: Settings) {
    let mut were_settings_used = false;
    PIPELINE.get_or_init(|| {
        were_settings_used = true;
        Pipeline::new(settings)
    });
    if !were_settings_used {
        warn("the SDK has started already, so these settings are ignored");
    }
}

/// Returns the pipeline. If the app has not started it, this starts it with default settings.
pub(crate) fn pipeline() -> &'static Pipeline {
    PIPELINE.get_or_init(|| Pipeline::new(Settings::default()))
}

impl Pipeline {
    fn new(settings: Settings) -> Self {
        let destination = settings.destination();
        let resource = settings
            .resource
            .unwrap_or_else(|| Resource::builder().build());
        let encoder = Arc::new(Encoder::new(&resource));

        // The app's processors get no spans if the SDK is disabled. Nor do they under replay,
        // because a rollout is not a production run and must not reach any backend.
        let provider_builder = if destination.is_none() || is_replaying() {
            SdkTracerProvider::builder()
        } else {
            settings.provider_builder
        };

        let queue = match destination {
            // There is no exporter under replay. The queue is emptied after each rollout instead.
            _ if is_replaying() => Arc::new(ExportQueue::enabled()),
            Some(destination) if destination.has_valid_url() => {
                let queue = Arc::new(ExportQueue::enabled());
                Exporter::new(destination, queue.clone(), encoder.clone()).spawn();
                queue
            }
            Some(_) => {
                // The warning leaves out the endpoint, which may hold a password.
                warn(format_args!(
                    "the endpoint is not an http or https URL, so nothing is sent. \
                     Set UNTAKEN_ENDPOINT to the server's URL with its scheme, \
                     such as {DEFAULT_ENDPOINT}"
                ));
                Arc::new(ExportQueue::disabled())
            }
            None => Arc::new(ExportQueue::disabled()),
        };

        let provider = provider_builder
            .with_resource(resource)
            .with_sampler(Sampler::AlwaysOn)
            .with_span_limits(SpanLimits::default())
            .with_id_generator(UlidGenerator)
            .with_span_processor(QueueingProcessor {
                queue: queue.clone(),
            })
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

    /// Ends the current span of `context`, and queues it as part of `item`.
    pub(crate) fn end_span(&self, context: &Context, item: ExportItem) {
        ENDING_ITEM.set(Some(item));
        context.span().end();
        // If the app had already ended the span, the processor was not called and the item is
        // still there. The payload is then queued without its span.
        if let Some(item) = ENDING_ITEM.take() {
            self.push(item);
        }
    }

    pub(crate) fn push(&self, item: ExportItem) {
        self.queue.push(item);
    }

    /// Takes the next batch out of the queue. Returns `None` if the queue is empty.
    pub(crate) fn take_encoded_batch(&self) -> Option<EncodedBatch> {
        let mut batch = self.queue.take_batch();
        if batch.is_empty() {
            return None;
        }
        Some(EncodedBatch {
            logs: self.encoder.encode_payloads(&mut batch).unwrap_or_default(),
            traces: self.encoder.encode_spans(&mut batch).unwrap_or_default(),
        })
    }

    pub(crate) fn discard_queued_items(&self) {
        loop {
            let batch = self.queue.take_batch();
            if batch.is_empty() {
                return;
            }
        }
    }

    /// Waits until everything is delivered. Returns false if the time ran out first.
    pub(crate) fn flush(&self, timeout: Duration) -> bool {
        self.queue.flush(timeout)
    }

    pub(crate) fn undelivered_count(&self) -> u64 {
        self.queue.undelivered_count()
    }

    pub(crate) fn shut_down_processors(&self, timeout: Duration) {
        _ = self.provider.shutdown_with_timeout(timeout);
    }
}

/// Puts each span that ends into the queue.
#[derive(Debug)]
struct QueueingProcessor {
    queue: Arc<ExportQueue>,
}

impl SpanProcessor for QueueingProcessor {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        // There is no item if the app ended the span itself, and the run's span is then unknown.
        let mut item = ENDING_ITEM
            .take()
            .unwrap_or_else(|| ExportItem::new(&span.span_context, SpanId::INVALID));
        item.span = Some(span);
        self.queue.push(item);
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }
}
