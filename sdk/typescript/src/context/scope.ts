/** Where in a run the code is, and how that follows it through asynchronous calls. */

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
import type { DecisionRef, Envelope } from "../decision/envelope.js";
import type { Agent } from "../run/agent.js";
import { Step } from "../tracing/step.js";
import type { SpanKind } from "../vocabulary.js";
import { extract, scopeIn, withRunEntries, withoutRunEntries } from "./baggage.js";
import type { Place } from "./place.js";

export interface Scope {
  readonly agent: Agent;
  /** The nearest span of the SDK. */
  readonly span: Span;
  readonly place: Place;
  readonly choice?: DecisionRef | undefined;
  /** The action whose tool is running. */
  readonly action?: Action | undefined;
  /** The decision whose chooser is running. */
  readonly envelope?: Envelope | undefined;
  /** What a carrier brought, to be passed on. */
  readonly baggage?: Baggage | undefined;
}

/** Null means "in no run", and hides any run further out. */
const SCOPE = createContextKey("untaken scope");
const PROBE = ROOT_CONTEXT.setValue(SCOPE, null);

/** Used while the app has no context manager. Registering one would stop the app from registering its own. */
const fallback = new AsyncLocalStorage<Scope | null>();

const inherited = scopeIn(extract(process.env));

export function currentScope(): Scope | undefined {
  const active = context.active();
  let scope = active.getValue(SCOPE) as Scope | null | undefined;
  // The app's own instrumentation may have read a carrier into the context.
  if (scope === undefined) scope = scopeIn(active) ?? fallback.getStore();
  return scope === undefined ? inherited : (scope ?? undefined);
}

/** Runs `fn` in `scope`, or in no run. `span` is what the app's own spans nest under. */
export function enter<T>(scope: Scope | undefined, fn: () => T, span = scope?.span): T {
  if (!hasContextManager()) return fallback.run(scope ?? null, fn);
  const active = context.active();
  const baggage = scope ? withRunEntries(scope, scope.place.site) : withoutRunEntries(propagation.getBaggage(active));
  const next = propagation.setBaggage(active.setValue(SCOPE, scope ?? null), baggage);
  return context.with(span ? trace.setSpan(next, span) : next, fn);
}

/** The app's current span if it belongs under `scope`, or else the scope's own. An unsampled one would never arrive. */
export function parentSpan(scope: Scope, active: Context = context.active()): Span {
  const span = trace.getSpan(active);
  if (!span || span === scope.span) return scope.span;
  const { traceId, traceFlags } = span.spanContext();
  const isInRun = traceId === scope.agent.runId && (traceFlags & TraceFlags.SAMPLED) !== 0;
  return isInRun && currentScope()?.place === scope.place ? span : scope.span;
}

/** The context in which to start a span under `parent`, or at the root. */
export function contextUnder(parent: Span | undefined, active: Context = context.active()): Context {
  const allowed = isTracingSuppressed(active) ? unsuppressTracing(active) : active;
  if (trace.getSpan(allowed) === parent) return allowed;
  return parent ? trace.setSpan(allowed, parent) : trace.deleteSpan(allowed);
}

export function startStep(scope: Scope, kind: SpanKind, name: string, site: string): Step {
  const active = context.active();
  return new Step(kind, name, site, scope.agent.run, contextUnder(parentSpan(scope, active), active));
}

function hasContextManager(): boolean {
  // The test is made with the API's own calls, since it has none that asks directly.
  return context.active() !== ROOT_CONTEXT || context.with(PROBE, () => context.active() === PROBE);
}
