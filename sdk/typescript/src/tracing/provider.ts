/**
 * The SDK's own OpenTelemetry tracers. They use the resource and the span processors of the app's tracer provider, if
 * there is one. Nothing is registered globally.
 */

import { trace, type Tracer } from "@opentelemetry/api";
import { defaultResource, detectResources, envDetector, type Resource } from "@opentelemetry/resources";
import { AlwaysOnSampler, TracerProvider, type SpanProcessor } from "@opentelemetry/sdk-trace";
import { warnOnce } from "../warn.js";
import { idGenerator } from "./ids.js";

export interface Tracing {
  /** Starts spans that also go to the app's span processors. */
  readonly tracer: Tracer;
  /** Starts spans that the app's span processors do not see. */
  readonly privateTracer: Tracer;
  readonly resource: Resource;
  /** Whether the app has any span processors to receive the spans of `tracer`. */
  readonly isSharedWithApp: boolean;
}

/**
 * Private fields of the app's provider, which OpenTelemetry 2 has no public way to reach. If a provider does not have
 * them, the SDK's spans are simply not shared with it.
 */
interface AppProvider {
  readonly _resource?: Resource;
  readonly _activeSpanProcessor?: SpanProcessor & { readonly _spanProcessors?: readonly unknown[] };
}

let cached: { appProvider: object; tracing: Tracing } | undefined;

/** Looks up the app's provider on every call, because the app may register one after the SDK has started. */
export function getTracing(): Tracing {
  const globalProvider = trace.getTracerProvider() as { getDelegate?(): object };
  const appProvider = globalProvider.getDelegate?.() ?? globalProvider;
  if (cached?.appProvider !== appProvider) cached = { appProvider, tracing: createTracing(appProvider) };
  return cached.tracing;
}

function createTracing(appProvider: AppProvider): Tracing {
  const resource = appProvider._resource ?? resourceFromEnvironment();
  const privateTracer = createTracer(resource, []);

  const appProcessor = appProvider._activeSpanProcessor;
  if (appProcessor === undefined || appProcessor._spanProcessors?.length === 0) {
    return { tracer: privateTracer, privateTracer, resource, isSharedWithApp: false };
  }
  const tracer = createTracer(resource, [forwardTo(appProcessor)]);
  return { tracer, privateTracer, resource, isSharedWithApp: true };
}

function resourceFromEnvironment(): Resource {
  return defaultResource().merge(detectResources({ detectors: [envDetector] }));
}

function createTracer(resource: Resource, spanProcessors: SpanProcessor[]): Tracer {
  const provider = new TracerProvider({ resource, idGenerator, spanProcessors, sampler: new AlwaysOnSampler() });
  return provider.getTracer("untaken");
}

/** Passes spans on to the app's processor. Flushing that processor and shutting it down are left to the app. */
function forwardTo(appProcessor: SpanProcessor): SpanProcessor {
  return {
    onStart: (span, parent) => warnIfThrows(() => appProcessor.onStart(span, parent)),
    onEnding: (span) => warnIfThrows(() => appProcessor.onEnding?.(span)),
    onEnd: (span) => warnIfThrows(() => appProcessor.onEnd(span)),
    forceFlush: () => Promise.resolve(),
    shutdown: () => Promise.resolve(),
  };
}

function warnIfThrows(callProcessor: () => void): void {
  try {
    callProcessor();
  } catch (error) {
    warnOnce("processor", `One of the app's span processors failed: ${String(error)}`);
  }
}
