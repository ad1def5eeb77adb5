/** The SDK's own tracer provider. It borrows from the app's, and registers nothing globally. */

import { trace, type Tracer } from "@opentelemetry/api";
import { defaultResource, detectResources, envDetector, type Resource } from "@opentelemetry/resources";
import { AlwaysOnSampler, TracerProvider, type SpanProcessor } from "@opentelemetry/sdk-trace";
import { warn } from "../warn.js";
import { idGenerator } from "./ids.js";

export interface Tracing {
  /** Its spans also go to the app's processors. */
  readonly tracer: Tracer;
  /** Its spans do not. */
  readonly privateTracer: Tracer;
  readonly resource: Resource;
  readonly isShared: boolean;
}

/** OpenTelemetry 2 has no public way to reach these. A provider without them is simply not shared with. */
interface AppProvider {
  readonly _resource?: Resource;
  readonly _activeSpanProcessor?: SpanProcessor & { readonly _spanProcessors?: readonly unknown[] };
}

let built: { app: object; tracing: Tracing } | undefined;

/** Looks for the app's provider every time, as the app may register one after the SDK has started. */
export function tracing(): Tracing {
  const global = trace.getTracerProvider() as { getDelegate?(): object };
  const app = global.getDelegate?.() ?? global;
  if (built?.app !== app) built = { app, tracing: build(app) };
  return built.tracing;
}

function build({ _resource, _activeSpanProcessor: processor }: AppProvider): Tracing {
  const resource = _resource ?? defaultResource().merge(detectResources({ detectors: [envDetector] }));
  const tracerWith = (spanProcessors: SpanProcessor[]) =>
    new TracerProvider({ resource, idGenerator, spanProcessors, sampler: new AlwaysOnSampler() }).getTracer("untaken");
  const privateTracer = tracerWith([]);
  const isShared = processor !== undefined && processor._spanProcessors?.length !== 0;
  return { tracer: isShared ? tracerWith([lend(processor)]) : privateTracer, privateTracer, resource, isShared };
}

/** The app still flushes and shuts down its own processors. */
function lend(processor: SpanProcessor): SpanProcessor {
  const guard = (call: () => void) => {
    try {
      call();
    } catch (error) {
      warn("processor", `One of the app's span processors failed: ${String(error)}`);
    }
  };
  return {
    onStart: (span, parent) => guard(() => processor.onStart(span, parent)),
    onEnding: (span) => guard(() => processor.onEnding?.(span)),
    onEnd: (span) => guard(() => processor.onEnd(span)),
    forceFlush: () => Promise.resolve(),
    shutdown: () => Promise.resolve(),
  };
}
