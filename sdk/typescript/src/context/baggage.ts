/** The W3C baggage entries that carry a run across a hop to another process, thread or service. */

import {
  context,
  propagation,
  trace,
  TraceFlags,
  type Baggage,
  type BaggageEntry,
  type Context,
  type SpanContext,
} from "@opentelemetry/api";
import { AgentState } from "../run/agent-state.js";
import { Clock } from "../tracing/clock.js";
import { LazyBaggage } from "./lazy-baggage.js";
import type { RunContext } from "./run-context.js";
import { SiteCounter } from "./site-counter.js";

const RUN_ID_KEY = "untaken.run_id";
const SITE_KEY = "untaken.site";
const DECISION_KEY = "untaken.decision";
const RUN_KEYS = [RUN_ID_KEY, SITE_KEY, DECISION_KEY];

const SPAN_ID_PATTERN = /^[\da-f]{16}$/;

/** Each incoming baggage gets one run context, so that its site counters carry over from one step to the next. */
const remoteRunContexts = new WeakMap<Baggage, RunContext>();

/** The current baggage, plus this run's entries. Steps on the receiving side of a hop get their sites under `site`. */
export function baggageWithRun(runContext: RunContext, site: string): Baggage {
  const currentBaggage = propagation.getBaggage(context.active());
  return new LazyBaggage(() => buildBaggage(runContext, site, currentBaggage));
}

function buildBaggage(runContext: RunContext, site: string, currentBaggage: Baggage | undefined): Baggage {
  // The run's entries come first, because a propagator leaves out the entries that are past its size limit.
  const entries: Record<string, BaggageEntry> = {
    [RUN_ID_KEY]: { value: runContext.agent.runId },
    [SITE_KEY]: { value: site },
  };
  if (runContext.activeChoice) entries[DECISION_KEY] = { value: runContext.activeChoice.id };

  for (const baggage of [currentBaggage, runContext.baggage]) {
    if (!baggage) continue;
    for (const [key, entry] of baggage.getAllEntries()) {
      // An inherited decision entry would be out of date: only the active choice counts.
      if (key === DECISION_KEY) continue;
      entries[key] ??= entry;
    }
  }
  return propagation.createBaggage(entries);
}

export function baggageWithoutRun(baggage = propagation.createBaggage()): Baggage {
  return baggage.removeEntries(...RUN_KEYS);
}

/**
 * Merges the `baggage` header that a request already has with the header of a carrier. The carrier's run entries come
 * first, and replace any run entries in the request.
 */
export function mergeBaggageHeaders(requestHeader: string, carrierHeader: string): string {
  const requestEntries = splitBaggageHeader(requestHeader);
  const carrierEntries = splitBaggageHeader(carrierHeader);

  const runEntries = carrierEntries.filter(isRunEntry);
  const otherEntries = [...requestEntries, ...carrierEntries].filter((entry) => !isRunEntry(entry));
  return [...runEntries, ...new Set(otherEntries)].join(",");
}

function splitBaggageHeader(header: string): string[] {
  const entries = header.split(",").map((entry) => entry.trim());
  return entries.filter((entry) => entry !== "");
}

/** `entry` has the form `key=value`. */
function isRunEntry(entry: string): boolean {
  const [key = ""] = entry.split("=");
  return RUN_KEYS.includes(key.trim());
}

/** The run context for the receiving side of a hop, or undefined if the incoming context does not hold a run. */
export function remoteRunContext(incoming: Context): RunContext | undefined {
  const baggage = propagation.getBaggage(incoming);
  if (!baggage) return undefined;
  const remoteSpan = trace.getSpanContext(incoming);
  if (!remoteSpan || baggage.getEntry(RUN_ID_KEY)?.value !== remoteSpan.traceId) return undefined;

  let runContext = remoteRunContexts.get(baggage);
  if (!runContext) {
    runContext = createRemoteRunContext(remoteSpan, baggage);
    remoteRunContexts.set(baggage, runContext);
  }
  return runContext;
}

function createRemoteRunContext(remoteSpan: SpanContext, baggage: Baggage): RunContext {
  // A service in between may have cleared the sampled flag, but a run is always recorded.
  const span = { ...remoteSpan, traceFlags: remoteSpan.traceFlags | TraceFlags.SAMPLED };

  const parentSite = baggage.getEntry(SITE_KEY)?.value ?? "hop";
  const sites = new SiteCounter(parentSite);
  const [workflowName = ""] = parentSite.split("/");
  const agent = new AgentState(workflowName, { clock: new Clock(), span }, span, sites);

  const decisionId = baggage.getEntry(DECISION_KEY)?.value ?? "";
  const activeChoice = SPAN_ID_PATTERN.test(decisionId) ? { id: decisionId } : undefined;
  return { agent, span: trace.wrapSpanContext(span), sites, activeChoice, baggage };
}
