/** A paused run as text: ids, names and counters, and no raw value. */

import { deflateRawSync, inflateRawSync } from "node:zlib";
import { isSpanContextValid, TraceFlags, type SpanContext } from "@opentelemetry/api";
import type { Pending } from "../action/approval.js";
import { Place } from "../context/place.js";
import { Clock } from "../tracing/clock.js";
import { Agent } from "./agent.js";
import { Plan } from "./plan.js";

const PREFIX = "untaken-js-1.";
const MAX_BYTES = 4 * 1024 * 1024;

interface Saved {
  readonly run: { traceId: string; spanId: string };
  readonly workflow: string;
  readonly site: string;
  readonly counts: [string, number][];
  readonly plan: readonly string[];
  readonly taken: boolean[];
  readonly iteration: number;
  readonly isCounted: boolean;
  readonly decisions: [string, string][];
  readonly results: [string, string][];
  readonly failures: [string, string][];
  readonly consumed?: string[] | undefined;
  readonly recovers?: string | undefined;
  readonly hadPolicy: boolean;
  readonly pending: Pending;
}

export interface Paused {
  readonly workflow: string;
  readonly site: string;
  readonly run: Agent["run"];
  readonly pending: Pending;
  readonly hadPolicy: boolean;
  /** The agent as it was, to go on under a new span. */
  restore(span: SpanContext): Agent;
}

export function writeToken(agent: Agent, pending: Pending): string {
  const saved: Saved = {
    run: { traceId: agent.runId, spanId: agent.run.span.spanId },
    workflow: agent.name,
    site: agent.place.site,
    counts: agent.place.counts,
    plan: agent.plan.names,
    taken: agent.plan.taken,
    iteration: agent.iteration,
    isCounted: agent.isCounted,
    decisions: [...agent.decisions].map(([name, { id }]) => [name, id]),
    results: [...agent.results],
    failures: [...agent.failures],
    consumed: agent.consumed,
    recovers: agent.recovers,
    hadPolicy: agent.terms.policy !== undefined,
    pending,
  };
  return PREFIX + deflateRawSync(JSON.stringify(saved)).toString("base64url");
}

/** Nothing, if the text is not a whole token of this version. */
export function readToken(token: string): Paused | undefined {
  try {
    if (!token.startsWith(PREFIX)) return undefined;
    const packed = Buffer.from(token.slice(PREFIX.length), "base64url");
    const saved = JSON.parse(inflateRawSync(packed, { maxOutputLength: MAX_BYTES }).toString()) as Saved;
    const { workflow, site, pending, hadPolicy } = saved;
    const run = { clock: new Clock(), span: { ...saved.run, traceFlags: TraceFlags.SAMPLED, isRemote: true } };
    const texts = [workflow, site, pending.ref, pending.tool, pending.site, pending.salt, pending.digest];
    if (!isSpanContextValid(run.span) || texts.some((text) => typeof text !== "string")) return undefined;
    const restore = (span: SpanContext) => restoreAgent(saved, run, span);
    // Tokens pass through browsers and databases. A damaged one must fail here, before a span is open.
    restore(run.span);
    return { workflow, site, run, pending, hadPolicy, restore };
  } catch {
    return undefined;
  }
}

function restoreAgent(saved: Saved, run: Agent["run"], span: SpanContext): Agent {
  const agent = new Agent(saved.workflow, run, span, new Place(saved.site, saved.counts));
  agent.plan = new Plan([...saved.plan], [...saved.taken]);
  agent.iteration = saved.iteration;
  agent.isCounted = saved.isCounted;
  agent.consumed = saved.consumed;
  agent.recovers = saved.recovers;
  for (const [name, id] of saved.decisions) agent.decisions.set(name, { id });
  for (const [name, id] of saved.results) agent.results.set(name, id);
  for (const [name, id] of saved.failures) agent.failures.set(name, id);
  return agent;
}
