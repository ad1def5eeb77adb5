/** Saves a paused run as text, and reads it back. A token holds ids, names and counters, but no raw value. */

import { deflateRawSync, inflateRawSync } from "node:zlib";
import { isSpanContextValid, TraceFlags, type SpanContext } from "@opentelemetry/api";
import type { PendingApproval } from "../action/approval-types.js";
import { SiteCounter } from "../context/site-counter.js";
import { Clock } from "../tracing/clock.js";
import type { RunTrace } from "../tracing/span-recorder.js";
import { AgentState } from "./agent-state.js";
import { Plan } from "./plan.js";

const PREFIX = "untaken-js-1.";
const MAX_JSON_BYTES = 4 * 1024 * 1024;

/** The JSON inside a token. Apps store tokens, so these keys cannot change without a new prefix. */
interface TokenJson {
  readonly run: { traceId: string; spanId: string };
  readonly workflow: string;
  readonly site: string;
  readonly counts: [name: string, count: number][];
  readonly plan: readonly string[];
  readonly taken: boolean[];
  readonly iteration: number;
  readonly isCounted: boolean;
  readonly decisions: [name: string, spanId: string][];
  readonly results: [name: string, spanId: string][];
  readonly failures: [name: string, spanId: string][];
  readonly consumed?: string[] | undefined;
  readonly recovers?: string | undefined;
  readonly hadPolicy: boolean;
  readonly pending: PendingApproval;
}

/** A decoded token. Its text is the prefix, followed by the JSON, deflated and in base64url. */
export class ResumeToken {
  readonly workflow: string;
  readonly site: string;
  readonly run: Required<RunTrace>;
  readonly pendingApproval: PendingApproval;
  readonly hadPolicy: boolean;

  private constructor(private readonly json: TokenJson) {
    this.workflow = json.workflow;
    this.site = json.site;
    this.run = { clock: new Clock(), span: { ...json.run, traceFlags: TraceFlags.SAMPLED, isRemote: true } };
    this.pendingApproval = json.pending;
    this.hadPolicy = json.hadPolicy;
  }

  static encode(agent: AgentState, pendingApproval: PendingApproval): string {
    const json: TokenJson = {
      run: { traceId: agent.runId, spanId: agent.run.span.spanId },
      workflow: agent.name,
      site: agent.sites.parentSite,
      counts: agent.sites.counts,
      plan: agent.plan.names,
      taken: agent.plan.taken,
      iteration: agent.iteration,
      isCounted: agent.appNumbersIterations,
      decisions: [...agent.decisionsBySelection].map(([name, decision]) => [name, decision.id]),
      results: [...agent.latestResultSpanIds],
      failures: [...agent.latestFailureSpanIds],
      consumed: agent.consumedSpanIds,
      recovers: agent.recoversSpanId,
      hadPolicy: agent.options.policy !== undefined,
      pending: pendingApproval,
    };
    return PREFIX + deflateRawSync(JSON.stringify(json)).toString("base64url");
  }

  /** Returns undefined if the text is not an intact token of this version. */
  static decode(text: string): ResumeToken | undefined {
    try {
      if (!text.startsWith(PREFIX)) return undefined;
      const compressed = Buffer.from(text.slice(PREFIX.length), "base64url");
      const jsonText = inflateRawSync(compressed, { maxOutputLength: MAX_JSON_BYTES }).toString();
      const token = new ResumeToken(JSON.parse(jsonText) as TokenJson);
      if (!token.#hasValidIdsAndNames()) return undefined;

      // Tokens pass through browsers and databases. A trial restore makes a damaged one fail now, before a span is
      // open.
      token.restoreAgent(token.run.span);
      return token;
    } catch {
      return undefined;
    }
  }

  /** The agent's state as it was at the pause, to continue under the new span `span`. */
  restoreAgent(span: SpanContext): AgentState {
    const { json } = this;
    const agent = new AgentState(json.workflow, this.run, span, new SiteCounter(json.site, json.counts));
    agent.plan = new Plan([...json.plan], [...json.taken]);
    agent.iteration = json.iteration;
    agent.appNumbersIterations = json.isCounted;
    agent.consumedSpanIds = json.consumed;
    agent.recoversSpanId = json.recovers;
    for (const [name, spanId] of json.decisions) agent.decisionsBySelection.set(name, { id: spanId });
    for (const [name, spanId] of json.results) agent.latestResultSpanIds.set(name, spanId);
    for (const [name, spanId] of json.failures) agent.latestFailureSpanIds.set(name, spanId);
    return agent;
  }

  #hasValidIdsAndNames(): boolean {
    const { ref, tool, site, salt, digest } = this.pendingApproval;
    const textFields = [this.workflow, this.site, ref, tool, site, salt, digest];
    return isSpanContextValid(this.run.span) && textFields.every((value) => typeof value === "string");
  }
}
