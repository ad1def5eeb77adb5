/** Starts the outermost span of a run, either in the app's current trace or in a new one. */

import { isSpanContextValid, trace, TraceFlags, type Span } from "@opentelemetry/api";
import { otelContextUnder } from "../context/run-context.js";
import type { Clock } from "../tracing/clock.js";
import { SpanRecorder } from "../tracing/span-recorder.js";

const TRACES_PER_GENERATION = 10_000;

// The ids of the traces that already hold a run. To bound memory, a full set becomes the older generation, and the
// generation before that is forgotten.
let claimedTraceIds = new Set<string>();
let olderClaimedTraceIds = new Set<string>();

/**
 * A trace is one run, so only the first workflow under an app's span joins that span's trace. A later workflow, or one
 * under an unsampled span, starts a new trace with a link to the app's span.
 */
export function startRootStep(name: string, clock: Clock): SpanRecorder {
  const activeSpan = trace.getActiveSpan();
  const appSpan = activeSpan && isSpanContextValid(activeSpan.spanContext()) ? activeSpan : undefined;

  if (appSpan) {
    const hasJoinedAppTrace = tryClaimTrace(appSpan);
    if (hasJoinedAppTrace) return new SpanRecorder("run", name, name, { clock }, otelContextUnder(appSpan));
  }

  const links = appSpan ? [{ context: appSpan.spanContext() }] : undefined;
  const recorder = new SpanRecorder("run", name, name, { clock }, otelContextUnder(undefined), links);
  tryClaimTrace(recorder.span);
  return recorder;
}

/** Marks the span's trace as holding a run. Returns false if the trace is unsampled or already holds one. */
function tryClaimTrace(span: Span): boolean {
  const { traceId, traceFlags } = span.spanContext();
  const isSampled = (traceFlags & TraceFlags.SAMPLED) !== 0;
  if (!isSampled || claimedTraceIds.has(traceId)) return false;

  if (claimedTraceIds.size >= TRACES_PER_GENERATION) {
    olderClaimedTraceIds = claimedTraceIds;
    claimedTraceIds = new Set();
  }
  claimedTraceIds.add(traceId);
  return !olderClaimedTraceIds.has(traceId);
}
