/** Tracks where in a run the current code is, and follows that through asynchronous calls. */

import { AsyncLocalStorage } from "node:async_hooks";
import {
  context,
  createContextKey,
  propagation,
  ROOT_CONTEXT,
  trace,
  TraceFlags,
  type Baggage,
  type Context,
  type Span,
} from "@opentelemetry/api";
import { isTracingSuppressed, unsuppressTracing } from "@opentelemetry/core";
import type { Action } from "../action/action.js";
import type { DecisionRef } from "../decision/decision-ref.js";
import type { OpenDecision } from "../decision/open-decision.js";
import type { AgentState } from "../run/agent-state.js";
import { SpanRecorder } from "../tracing/span-recorder.js";
import type { SpanKind } from "../vocabulary.js";
import { baggageWithoutRun, baggageWithRun, remoteRunContext } from "./baggage.js";
import { readCarrier } from "./carrier.js";
import type { SiteCounter } from "./site-counter.js";

/** The ambient state of the current run. */
export interface RunContext {
  readonly agent: AgentState;
  /** The nearest enclosing span that the SDK started. */
  readonly span: Span;
  /** Hands out the sites of the steps that start here. */
  readonly sites: SiteCounter;
  /** The decision whose `Choice.activate` is running. */
  readonly activeChoice?: DecisionRef | undefined;
  /** The action whose tool is running. */
  readonly action?: Action | undefined;
  /** The decision whose chooser or model call is running. */
  readonly decision?: OpenDecision | undefined;
  /** The baggage that arrived with a carrier. It is passed on to the next hop. */
  readonly baggage?: Baggage | undefined;
}

/** Null means "explicitly in no run", and hides any run further out. Undefined means that nothing was stored. */
type StoredRunContext = RunContext | null | undefined;

const RUN_CONTEXT_KEY = createContextKey("untaken scope");
const PROBE_CONTEXT = ROOT_CONTEXT.setValue(RUN_CONTEXT_KEY, null);

/**
 * Holds the run context while the app has no OpenTelemetry context manager. The SDK does not register a manager,
 * because that would stop the app from registering its own.
 */
const fallbackStorage = new AsyncLocalStorage<RunContext | null>();

/** The run that this process or thread was started in, if its parent used `environ()`. */
const inheritedRunContext = remoteRunContext(readCarrier(process.env));

export function currentRunContext(): RunContext | undefined {
  const active = context.active();
  let stored = active.getValue(RUN_CONTEXT_KEY) as StoredRunContext;
  if (stored === undefined) {
    // The app's own instrumentation may have read a carrier into the OpenTelemetry context.
    stored = remoteRunContext(active) ?? fallbackStorage.getStore();
  }
  if (stored === null) return undefined;
  return stored ?? inheritedRunContext;
}

/** Runs `fn` in `runContext`, or in no run if that is undefined. The app's own spans will nest under `activeSpan`. */
export function withRunContext<T>(runContext: RunContext | undefined, fn: () => T, activeSpan = runContext?.span): T {
  if (!hasContextManager()) return fallbackStorage.run(runContext ?? null, fn);

  const active = context.active();
  const baggage = runContext
    ? baggageWithRun(runContext, runContext.sites.parentSite)
    : baggageWithoutRun(propagation.getBaggage(active));

  let inner = active.setValue(RUN_CONTEXT_KEY, runContext ?? null);
  inner = propagation.setBaggage(inner, baggage);
  if (activeSpan) inner = trace.setSpan(inner, activeSpan);
  return context.with(inner, fn);
}

/**
 * The span that a new step should be a child of. That is the app's current span if it lies inside `runContext`, and
 * otherwise the context's own span. An unsampled span is never used, because it would not reach the server.
 */
export function parentSpanFor(runContext: RunContext, active: Context = context.active()): Span {
  const appSpan = trace.getSpan(active);
  if (!appSpan || appSpan === runContext.span) return runContext.span;

  const { traceId, traceFlags } = appSpan.spanContext();
  const isSampled = (traceFlags & TraceFlags.SAMPLED) !== 0;
  if (traceId !== runContext.agent.runId || !isSampled) return runContext.span;

  const isUnderSameSite = currentRunContext()?.sites === runContext.sites;
  return isUnderSameSite ? appSpan : runContext.span;
}

/** The OpenTelemetry context in which to start a child of `parent`, or a root span if there is no parent. */
export function otelContextUnder(parent: Span | undefined, active: Context = context.active()): Context {
  const unsuppressed = isTracingSuppressed(active) ? unsuppressTracing(active) : active;
  if (trace.getSpan(unsuppressed) === parent) return unsuppressed;
  return parent ? trace.setSpan(unsuppressed, parent) : trace.deleteSpan(unsuppressed);
}

export function startSpan(runContext: RunContext, kind: SpanKind, name: string, site: string): SpanRecorder {
  const active = context.active();
  const parent = parentSpanFor(runContext, active);
  return new SpanRecorder(kind, name, site, runContext.agent.run, otelContextUnder(parent, active));
}

/** The OpenTelemetry API has no way to ask this, so this sets a context and checks whether it can be read back. */
function hasContextManager(): boolean {
  if (context.active() !== ROOT_CONTEXT) return true;
  return context.with(PROBE_CONTEXT, () => context.active() === PROBE_CONTEXT);
}
