/** The run as W3C trace context and baggage. */

import {
  context,
  defaultTextMapSetter,
  propagation,
  ROOT_CONTEXT,
  trace,
  TraceFlags,
  type Baggage,
  type Context,
  type Span,
  type TextMapGetter,
} from "@opentelemetry/api";
import { CompositePropagator, W3CBaggagePropagator, W3CTraceContextPropagator } from "@opentelemetry/core";
import { Agent } from "../run/agent.js";
import { Clock } from "../tracing/clock.js";
import { field, keysOf } from "../values/fields.js";
import { LazyBaggage } from "./lazy-baggage.js";
import { Place } from "./place.js";
import type { Scope } from "./scope.js";

const RUN_ID = "untaken.run_id";
const SITE = "untaken.site";
const DECISION = "untaken.decision";

const propagator = new CompositePropagator({
  propagators: [new W3CTraceContextPropagator(), new W3CBaggagePropagator()],
});

/** Reads `Headers`, a `Map` or an object, with keys in any case, and values as text, bytes or lists of them. */
const getter: TextMapGetter<object> = {
  keys: keysOf,
  get(carrier, key) {
    const get = field(carrier, "get");
    const value: unknown =
      typeof get === "function"
        ? get.call(carrier, key)
        : (field(carrier, key) ?? field(carrier, keysOf(carrier).find((name) => name.toLowerCase() === key) ?? key));
    const text = (item: unknown) => (item instanceof Uint8Array ? Buffer.from(item).toString() : item);
    const texts = [value].flat().map(text);
    return texts.every((item) => typeof item === "string") ? texts.join(",") : undefined;
  },
};

export function extract(carrier: object): Context {
  return propagator.extract(ROOT_CONTEXT, carrier, getter);
}

export function encode(span: Span, baggage: Baggage): Record<string, string> {
  const carrier = {};
  propagator.inject(propagation.setBaggage(trace.setSpan(ROOT_CONTEXT, span), baggage), carrier, defaultTextMapSetter);
  return carrier;
}

/** The current baggage, with the entries of the run at `site`. */
export function withRunEntries(scope: Scope, site: string): Baggage {
  const current = propagation.getBaggage(context.active());
  return new LazyBaggage(() => merge(scope, site, current));
}

function merge(scope: Scope, site: string, current: Baggage | undefined): Baggage {
  // The run's entries come first, as a propagator leaves out what is past its limit.
  const entries: Record<string, { value: string }> = {
    [RUN_ID]: { value: scope.agent.runId },
    [SITE]: { value: site },
  };
  if (scope.choice) entries[DECISION] = { value: scope.choice.id };
  for (const baggage of [current, scope.baggage]) {
    for (const [key, entry] of baggage?.getAllEntries() ?? []) if (key !== DECISION) entries[key] ??= entry;
  }
  return propagation.createBaggage(entries);
}

/** A request's own `baggage` header with a carrier's. The run's entries come first, and replace any that it had. */
export function joinHeaders(own: string, carried: string): string {
  const split = (header: string) => header.split(",").flatMap((entry) => entry.trim() || []);
  const isOfRun = (entry: string) => [RUN_ID, SITE, DECISION].includes(entry.replace(/=.*/s, "").trim());
  const others = [...split(own), ...split(carried)].filter((entry) => !isOfRun(entry));
  return [...split(carried).filter(isOfRun), ...new Set(others)].join(",");
}

export function withoutRunEntries(baggage = propagation.createBaggage()): Baggage {
  return baggage.removeEntries(RUN_ID, SITE, DECISION);
}

/** One scope for each arrival, so that its counters last from one step to the next. */
const arrivals = new WeakMap<Baggage, Scope>();

/** The far side of a hop, if the context holds a run. */
export function scopeIn(arrived: Context): Scope | undefined {
  const baggage = propagation.getBaggage(arrived);
  const remote = baggage && trace.getSpanContext(arrived);
  if (!remote || baggage.getEntry(RUN_ID)?.value !== remote.traceId) return undefined;
  let scope = arrivals.get(baggage);
  if (!scope) {
    // A hop in between may have cleared the flag, but a run is always recorded.
    const span = { ...remote, traceFlags: remote.traceFlags | TraceFlags.SAMPLED };
    const place = new Place(baggage.getEntry(SITE)?.value ?? "hop");
    const agent = new Agent(place.site.replace(/\/.*/s, ""), { clock: new Clock(), span }, span, place);
    const decision = baggage.getEntry(DECISION)?.value ?? "";
    const choice = /^[\da-f]{16}$/.test(decision) ? { id: decision } : undefined;
    scope = { agent, span: trace.wrapSpanContext(span), place, choice, baggage };
    arrivals.set(baggage, scope);
  }
  return scope;
}
