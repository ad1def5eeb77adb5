import type { SpanContext } from "@opentelemetry/api";
import type { AnsweredApproval } from "../action/approval-types.js";
import type { SiteCounter } from "../context/site-counter.js";
import type { DecisionRef } from "../decision/decision-ref.js";
import type { RunTrace } from "../tracing/span-recorder.js";
import type { Status } from "../vocabulary.js";
import type { ResolvedRunOptions } from "./options.js";
import { Plan } from "./plan.js";

/** What an agent remembers between its steps. An agent is a workflow, a sub-agent or the receiving side of a hop. */
export class AgentState {
  options: ResolvedRunOptions = {};
  plan = new Plan([]);
  /** The status that the app has set with `outcome()`. */
  status: Status | undefined;

  iteration = 0;
  /** True once the app has called `iteration()`. Decisions then stop advancing the number themselves. */
  appNumbersIterations = false;

  /** For each candidate name, the decision that selected it and has not yet led to a successful action. */
  readonly decisionsBySelection = new Map<string, DecisionRef>();
  /** For each observation source and tool name, the span of the latest observation or successful action. */
  readonly latestResultSpanIds = new Map<string, string>();
  /** For each tool name, the span of the latest action that failed or was skipped. */
  readonly latestFailureSpanIds = new Map<string, string>();

  /** The refs of the approvals that this agent, or one of its sub-agents, has paused for. */
  readonly pendingApprovalRefs = new Set<string>();
  /** The answers that this agent was resumed with. */
  readonly answeredApprovals: AnsweredApproval[] = [];

  /** The spans that `consume()` has marked as used by the next decision or action. */
  consumedSpanIds: string[] | undefined;
  /** The span of the failure that the next action recovers from, as set by `recover()`. */
  recoversSpanId: string | undefined;

  constructor(
    readonly name: string,
    readonly run: Required<RunTrace>,
    /** This agent's own span. For a sub-agent it differs from `run.span`. */
    readonly span: SpanContext,
    readonly sites: SiteCounter,
    readonly parent?: AgentState,
  ) {}

  get runId(): string {
    return this.span.traceId;
  }

  /** This agent, its parent, and so on up to the outermost workflow. */
  get selfAndAncestors(): AgentState[] {
    const agents: AgentState[] = [this];
    for (let ancestor = this.parent; ancestor; ancestor = ancestor.parent) agents.push(ancestor);
    return agents;
  }

  /**
   * The span id of the latest result with this name, from this agent or else from its nearest ancestor that has one.
   */
  findLatestResult(name: string): string | undefined {
    return this.latestResultSpanIds.get(name) ?? this.parent?.findLatestResult(name);
  }

  /** The span id of a tool's latest failure, from this agent or else from its nearest ancestor that has one. */
  findLatestFailure(tool: string): string | undefined {
    return this.latestFailureSpanIds.get(tool) ?? this.parent?.findLatestFailure(tool);
  }

  /** Takes the iteration number for a new decision. */
  nextIteration(): number {
    if (!this.appNumbersIterations) this.iteration += 1;
    return this.iteration;
  }

  /** Returns `consumedSpanIds` and clears it. */
  takeConsumedSpanIds(): string[] | undefined {
    const spanIds = this.consumedSpanIds;
    this.consumedSpanIds = undefined;
    return spanIds;
  }
}
