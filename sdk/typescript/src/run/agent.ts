import type { SpanContext } from "@opentelemetry/api";
import type { Answered, Ask } from "../action/approval.js";
import type { Place } from "../context/place.js";
import type { DecisionRef } from "../decision/envelope.js";
import type { Policy } from "../policy/policy.js";
import type { Run } from "../tracing/step.js";
import type { Status } from "../vocabulary.js";
import { Plan } from "./plan.js";

/** What governs an agent's decisions and calls. A sub-agent inherits whatever it does not set. */
export interface Terms {
  policy?: Policy | undefined;
  /** Asks for an approval. Without it, a call that needs one throws `ApprovalRequired`. */
  ask?: Ask | undefined;
  /** Records what the policy would have done, and filters, changes, asks and stops nothing. */
  observeOnly?: boolean | undefined;
}

/** What a workflow, a sub-agent or the far side of a hop remembers from one step to the next. */
export class Agent {
  terms: Terms = {};
  plan = new Plan([]);
  status: Status | undefined;
  iteration = 0;
  /** Whether the app numbers the iterations. */
  isCounted = false;
  /** By selected name, the decisions that have not yet led to a success. */
  readonly decisions = new Map<string, DecisionRef>();
  /** By name, the span of the latest observation or success. */
  readonly results = new Map<string, string>();
  /** By tool, the span of the latest failure. */
  readonly failures = new Map<string, string>();
  /** The refs of the approvals that this agent, or one under it, paused for. */
  readonly waiting = new Set<string>();
  /** The answers that it was resumed with. */
  readonly answers: Answered[] = [];
  /** Marks for the next step. */
  consumed: string[] | undefined;
  recovers: string | undefined;

  constructor(
    readonly name: string,
    readonly run: Run & { readonly span: SpanContext },
    readonly span: SpanContext,
    readonly place: Place,
    readonly parent?: Agent,
  ) {}

  get runId(): string {
    return this.span.traceId;
  }

  /** This agent, then those above it. */
  get lineage(): Agent[] {
    return [this, ...(this.parent?.lineage ?? [])];
  }

  nextIteration(): number {
    return this.isCounted ? this.iteration : ++this.iteration;
  }

  takeConsumed(): string[] | undefined {
    const { consumed } = this;
    this.consumed = undefined;
    return consumed;
  }
}

export function overlay(base: Terms | undefined, own: Terms): Terms {
  return {
    policy: own.policy ?? base?.policy,
    ask: own.ask ?? base?.ask,
    observeOnly: own.observeOnly ?? base?.observeOnly,
  };
}
