import { rankCandidates, type Candidate, type RankedCandidate } from "../decision/candidates.js";
import type { DecisionRef } from "../decision/decision-ref.js";
import { OpenDecision } from "../decision/open-decision.js";
import { isToolCallPart, type ModelReply, type ModelRequest, type ToolDefinition } from "../model/messages.js";
import { OpenModelCall } from "../model/open-model-call.js";
import type { BoundaryHandlers } from "../replay/boundary.js";
import { isReplaying } from "../replay/protocol.js";
import { Stopped } from "../replay/rollout.js";
import { TOOL_DECISION_NAME, type AdapterRun } from "./adapter-run.js";
import { addReasonToExample, addReasonToSchema, chooseReasonKey } from "./reason.js";

/** One model call in a tool loop. It is recorded as a decision among the tools, with the model call inside it. */
export class ModelTurn {
  readonly #candidates: RankedCandidate<Candidate>[];
  /** The tools that the policy rules out, which the model is not offered. */
  readonly #closedTools = new Set<string>();
  readonly #reasonKeysByTool = new Map<string, string>();
  #decision: OpenDecision | undefined;
  #modelCall: OpenModelCall | undefined;

  /** `tools` are the tools in the app's request. */
  constructor(
    private readonly adapterRun: AdapterRun,
    tools: readonly ToolDefinition[],
    asksForReasons = adapterRun.asksForReasons,
  ) {
    const { policy, observeOnly } = adapterRun.runOptions;
    const candidates = tools.map((tool) => adapterRun.toCandidate(tool.name));
    this.#candidates = rankCandidates(TOOL_DECISION_NAME, candidates, policy);
    for (const { name, exclusion } of this.#candidates) {
      if (exclusion && !observeOnly) this.#closedTools.add(name);
    }

    if (!asksForReasons) return;
    for (const tool of tools) {
      if (tool.type !== "function") continue;
      const reasonKey = chooseReasonKey(tool.parameters ?? {});
      if (reasonKey) this.#reasonKeysByTool.set(tool.name, reasonKey);
    }
  }

  /** Undefined before `send`, and for a request that has no tools. */
  get decisionRef(): DecisionRef | undefined {
    return this.#decision?.ref;
  }

  /** Whether the app's request has to be changed. If not, the app's own object should be sent. */
  get amendsRequest(): boolean {
    return this.#closedTools.size > 0 || this.#reasonKeysByTool.size > 0;
  }

  offers(toolName: string): boolean {
    return !this.#closedTools.has(toolName);
  }

  reasonKeyOf(toolName: string): string | undefined {
    return this.#reasonKeysByTool.get(toolName);
  }

  /** A tool's schema as the model should see it. */
  amendSchema<Schema>(toolName: string, schema: Schema): Schema {
    const reasonKey = this.reasonKeyOf(toolName);
    return reasonKey ? (addReasonToSchema(schema ?? {}, reasonKey) as Schema) : schema;
  }

  /** An example of a tool's arguments, changed to fit the amended schema. */
  amendExample<Input>(toolName: string, input: Input): Input {
    const reasonKey = this.reasonKeyOf(toolName);
    return reasonKey ? addReasonToExample(input, reasonKey) : input;
  }

  /**
   * Starts the decision and the model call, and sends the amended request.
   *
   * @param hostedTool Names anything in the request that the provider would run itself. A replay cannot allow that.
   */
  send<T>(request: ModelRequest, hostedTool: string | undefined, handlers: BoundaryHandlers<T>): T {
    const { runContext, runOptions, options } = this.adapterRun;
    if (this.#candidates.length > 0) {
      this.#decision = new OpenDecision(runContext, TOOL_DECISION_NAME, "model", {}, this.#candidates);
      this.#decision.recordPolicy(runOptions.policy?.version, runOptions.observeOnly);
    }
    const modelContext = this.#decision?.createInnerContext() ?? runContext;
    const modelCall = new OpenModelCall(modelContext, request, options.promptVersion);
    this.#modelCall = modelCall;

    if (isReplaying && hostedTool !== undefined) {
      const why = `a live call would let the provider run ${hostedTool}`;
      return modelCall.send({ ...handlers, live: () => modelCall.boundary.stopAsUnsupported(why) });
    }
    return modelCall.send(handlers);
  }

  /** Records the reply. The tools that the model called become the decision's selection. */
  succeed(output: unknown, reply: ModelReply): void {
    this.#modelCall?.succeed(output, reply);
    const calledTools = new Set(reply.parts?.filter(isToolCallPart).map((call) => call.name));
    for (const candidate of this.#candidates) {
      candidate.selected = calledTools.has(candidate.name) && this.offers(candidate.name);
    }

    const decision = this.#decision;
    if (!decision || decision.isEnded) return;
    decision.end();
    try {
      decision.boundary.notify(() => decision.buildReplayQuestion());
    } catch (error) {
      // This may be the middle of a stream, so a stop is not thrown here. The next step will throw it.
      if (!(error instanceof Stopped)) throw error;
    }
  }

  fail(error: unknown, partialOutput?: unknown): void {
    this.#modelCall?.fail(error, partialOutput);
    this.#decision?.fail(error);
  }
}
