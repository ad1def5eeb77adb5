import type { LanguageModel, ModelMessage, Tool, ToolExecutionOptions } from "ai";
import { describeRequest, pause, receiveAnswer, requestApproval, type Approval } from "../../action/approval.js";
import type { Clearance } from "../../action/clearance.js";
import type { Call } from "../../action/options.js";
import { declarationOf } from "../../action/tool.js";
import { isFields, type Fields } from "../../values/fields.js";
import { warn } from "../../warn.js";
import { Conversation } from "../conversation.js";
import type { AdapterOptions } from "../options.js";
import { findResumption, type Answered } from "./history.js";
import { middleware, reasonIn, type Origin } from "./middleware.js";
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
  readonly #approvals = new Map<string, Approval>();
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
        return {
          ...own,
          model: this.ai.wrapLanguageModel({ model, middleware: middleware(this.conversation, this.#origins) }),
        };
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
    const wantsApproval = typeof own === "function" ? await own.call(tool, input, context) : own === true;
    // Some servers reuse their call ids, so an answer is taken once.
    const approval = this.#approvals.get(id);
    this.#approvals.delete(id);

    if (terms.observeOnly) {
      const clearance = await conversation.clear(call);
      this.#clearances.set(id, { ...clearance, approval });
      if (wantsApproval && !approval) pause(scope, call, requestApproval(scope, call));
      return wantsApproval;
    }

    // An app whose tool asks for approval itself expects the framework's pause.
    const ask = wantsApproval || approval ? undefined : terms.ask;
    const required = wantsApproval ? { outcome: "approve" as const, checks: [], arguments: call.arguments } : undefined;
    const clearance = await conversation.clear(call, { ...terms, ask }, required);
    this.#clearances.set(id, clearance);
    if (approval) return true;
    if (clearance.pending) this.#nextId = pause(scope, clearance.call, clearance.pending).token;
    return clearance.pending !== undefined;
  }

  /** Records an answer. The framework does not show a refused call to its tool, so that action is recorded here too. */
  #receive({ call: part, granted, paused }: Answered, tool: Tool | undefined): void {
    const { conversation } = this;
    const { scope } = conversation;
    this.#origins.set(part.toolCallId, { decision: undefined, rationale: reasonIn(part.providerOptions) });
    const call = this.#toCall(part.toolCallId, part.toolName, part.input, tool);
    const pending = paused?.pending ?? describeRequest(scope, call);
    const approval = receiveAnswer(
      scope,
      pending,
      { granted, approver: this.options.approver },
      paused ? undefined : call,
    );
    if (granted) {
      this.#approvals.set(part.toolCallId, approval);
      return;
    }
    const version = conversation.terms.policy?.version;
    const ruling = { outcome: "approve" as const, version, checks: [], arguments: call.arguments };
    conversation.start({ call, ruling, approval }, undefined).skip();
  }

  #toCall(id: string, name: string, input: unknown, tool: Tool | undefined): Call {
    const args: Fields = isFields(input) ? input : { input };
    const proposal = { id, name, arguments: args, rationale: this.#origins.get(id)?.rationale };
    return this.conversation.toCall(proposal, this.conversation.unwrap(declarationOf(tool?.execute)));
  }
}
