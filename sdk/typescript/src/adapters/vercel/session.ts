import type { LanguageModel, ModelMessage, Tool, ToolExecutionOptions } from "ai";
import {
  askFor,
  describeRequest,
  pause,
  receiveAnswer,
  requestApproval,
  type Approval,
} from "../../action/approval.js";
import type { Clearance } from "../../action/clearance.js";
import type { Call } from "../../action/options.js";
import { declarationOf } from "../../action/tool.js";
import { refuse } from "../../replay/current.js";
import { isReplaying } from "../../replay/protocol.js";
import { isFields, type Fields } from "../../values/fields.js";
import { warn } from "../../warn.js";
import { Conversation } from "../conversation.js";
import type { AdapterOptions } from "../options.js";
import { findResumption, type Answered } from "./history.js";
import { middleware, reasonIn, type Origin } from "./middleware.js";
import { toModelError } from "./replayed.js";
import { runTool } from "./stream-tool.js";
import type { Ai, Model, Settings } from "./types.js";

export interface VercelOptions extends AdapterOptions {
  /** Who gave the approval responses that the messages end with. */
  approver?: string | undefined;
}

type NeedsApproval = Extract<Tool["needsApproval"], (...args: never[]) => unknown>;

/** One call of `generateText`, `streamText` or an agent. */
export class Session {
  readonly conversation: Conversation;
  readonly #answers: readonly Answered[];
  /** By call id, from when a call is proposed until it runs. */
  readonly #origins = new Map<string, Origin>();
  readonly #clearances = new Map<string, Clearance>();
  readonly #grants = new Map<string, Answered>();
  #nextId: string | undefined;

  constructor(
    private readonly ai: Ai,
    private readonly options: VercelOptions,
    { prompt, messages }: { prompt?: string | ModelMessage[] | undefined; messages?: ModelMessage[] | undefined },
  ) {
    const input = messages ?? prompt;
    const { answers = [], siblings = [] } = (Array.isArray(input) ? findResumption(input) : undefined) ?? {};
    this.#answers = answers;
    const paused = answers.findLast((answer) => answer.paused)?.paused;
    this.conversation = paused ? Conversation.resume(options, paused) : Conversation.open(options, input);
    const { place, plan } = this.conversation.scope.agent;
    for (const { name, succeeded } of paused ? siblings : []) {
      place.next(name);
      if (succeeded) plan.take(name);
    }
  }

  /** The app's settings, with the model and the tools going through the adapter. */
  prepare<S extends object>(given: S): S {
    const settings = given as Settings;
    const { prepareStep = settings.experimental_prepareStep, _internal: internal } = settings;
    const tools = Object.entries(settings.tools ?? {}).map(([name, tool]) => [name, this.#guard(name, tool)]);
    for (const answer of this.#answers) this.#receive(answer, settings.tools?.[answer.call.toolName]);
    const changes: Settings = {
      tools: settings.tools && (Object.fromEntries(tools) as Settings["tools"]),
      // Wrapping here, and not once, also covers a model that the app swaps in for one step.
      prepareStep: async (step) => {
        const own = await prepareStep?.(step);
        const model = this.#resolve(own?.model ?? step.model);
        const recorder = middleware(this.conversation, this.#origins, (fault) => toModelError(this.ai, fault));
        return { ...own, model: this.ai.wrapLanguageModel({ model, middleware: recorder }) };
      },
    };
    if (!this.conversation.terms.observeOnly) {
      // An approval's id is the one thing that every transport brings back with the answer, so it holds the token.
      changes._internal = {
        ...internal,
        generateId: () => this.#takeId() ?? (internal?.generateId ?? this.ai.generateId)(),
      };
    }
    return { ...given, ...changes };
  }

  #takeId(): string | undefined {
    const id = this.#nextId;
    this.#nextId = undefined;
    return id;
  }

  #resolve(model: LanguageModel): Model {
    if (typeof model === "string") return (globalThis.AI_SDK_DEFAULT_PROVIDER ?? this.ai.gateway).languageModel(model);
    if (model.specificationVersion === "v3") return model;
    // The framework adapts an older model only as part of a provider.
    const fallbackProvider = { languageModel: () => model } as never;
    return this.ai.customProvider({ fallbackProvider }).languageModel(model.modelId);
  }

  #guard(name: string, tool: Tool): Tool {
    if (!tool.execute) {
      if (isReplaying && this.options.tools?.[name]?.effect !== "read") {
        const execute = () => refuse(`${name} has no execute, so whatever runs it cannot be intercepted`);
        return { ...tool, needsApproval: false, execute };
      }
      if (tool.type !== "provider" && this.conversation.terms.policy) {
        warn(`execute ${name}`, `${name} has no execute, so its calls are not checked. Wrap what runs it in tool().`);
      }
      return tool;
    }
    const execute = (this.conversation.unwrap(declarationOf(tool.execute))?.fn ?? tool.execute) as NonNullable<
      Tool["execute"]
    >;
    return {
      ...tool,
      needsApproval: (input: unknown, context: Parameters<NeedsApproval>[1]) => this.#clear(name, tool, input, context),
      execute: (input: unknown, context: ToolExecutionOptions) => {
        const { toolCallId } = context;
        const clearance = this.#clearances.get(toolCallId);
        if (!clearance) throw new Error(`${name} was called without being checked`);
        const action = this.conversation.start(clearance, this.#origins.get(toolCallId)?.decision);
        return runTool(action, (args) => execute.call(tool, isFields(input) ? args : args.input, context));
      },
    };
  }

  /** The framework asks this of every call before it runs any, and again of an approved call when it resumes. */
  async #clear(name: string, tool: Tool, input: unknown, context: Parameters<NeedsApproval>[1]): Promise<boolean> {
    const { conversation } = this;
    const { scope, terms } = conversation;
    const id = context.toolCallId;
    const call = this.#toCall(id, name, input, tool);
    const own = tool.needsApproval;
    const isOwn = typeof own === "function" ? await own.call(tool, input, context) : own === true;
    // In a stream the decision is still open, and a token must name it.
    const decision = this.#origins.get(id)?.decision;
    if (decision) scope.agent.decisions.set(name, decision);

    // Some servers reuse their call ids, so a grant is taken once.
    const grant = this.#grants.get(id);
    this.#grants.delete(id);
    // The messages may come from a browser. The framework refuses a grant for a call that would not have paused.
    if (grant && !isOwn && (terms.ask || terms.observeOnly)) return false;
    const approval = grant && this.#record(grant, call);

    if (terms.observeOnly) {
      const clearance = await conversation.clear(call);
      const pending = isOwn && !grant ? requestApproval(scope, call) : undefined;
      // Only a replay answers here.
      const answer = pending && (await askFor(scope, call, pending, undefined));
      const isAnswered = answer !== undefined && answer.status !== "requested";
      this.#clearances.set(id, { ...clearance, approval: isAnswered ? answer : approval });
      if (pending && !isAnswered) pause(scope, call, pending);
      return isOwn && !isAnswered;
    }

    // An app whose tool asks for approval itself expects the framework's pause.
    const required = isOwn ? { outcome: "approve" as const, checks: [], arguments: call.arguments } : undefined;
    const clearance = await conversation.clear(call, isOwn ? { ...terms, ask: undefined } : terms, required);
    this.#clearances.set(id, clearance);
    if (grant) return clearance.ruling?.outcome === "approve" || clearance.ruling?.outcome === "deny";
    if (clearance.pending) this.#nextId = pause(scope, clearance.call, clearance.pending).token;
    return clearance.pending !== undefined;
  }

  /** A grant waits until the framework has verified it. A refused call never reaches its tool, so it ends here. */
  #receive(answer: Answered, tool: Tool | undefined): void {
    const { toolCallId: id, toolName, input, providerOptions } = answer.call;
    this.#origins.set(id, { decision: undefined, rationale: reasonIn(providerOptions) });
    if (answer.granted) {
      this.#grants.set(id, answer);
      return;
    }
    const call = this.#toCall(id, toolName, input, tool);
    const version = this.conversation.terms.policy?.version;
    const ruling = { outcome: "approve" as const, version, checks: [], arguments: call.arguments };
    this.conversation.start({ call, ruling, approval: this.#record(answer, call) }, undefined).skip();
  }

  #record({ granted, paused }: Answered, call: Call): Approval {
    const { scope } = this.conversation;
    const answer = { granted, approver: this.options.approver };
    if (paused) return receiveAnswer(scope, paused.pending, answer);
    return receiveAnswer(scope, describeRequest(scope, call), answer, call);
  }

  #toCall(id: string, name: string, input: unknown, tool: Tool | undefined): Call {
    const args: Fields = isFields(input) ? input : { input };
    const proposal = { id, name, arguments: args, rationale: this.#origins.get(id)?.rationale };
    return this.conversation.toCall(proposal, this.conversation.unwrap(declarationOf(tool?.execute)));
  }
}
