/** Adapts one call of `generateText`, `streamText` or an agent, which may take many steps. */

import type { LanguageModel, ModelMessage } from "ai";
import { runWithCallbacks } from "../../awaitable.js";
import { withRunContext } from "../../context/run-context.js";
import { stopAsUnsupported } from "../../replay/current-rollout.js";
import { isReplaying, type RecordedError } from "../../replay/protocol.js";
import type { RunPart } from "../../run/run-part.js";
import { getField } from "../../values/fields.js";
import { warnOnce } from "../../warn.js";
import { AdapterRun } from "../adapter-run.js";
import { copyWith } from "../patch.js";
import { CallGuard } from "./call-guard.js";
import { findResumption, type ApprovalResponse, type SiblingCall } from "./history.js";
import { createMiddleware } from "./middleware.js";
import type { Ai, MajorVersion } from "./module.js";
import type { VercelOptions } from "./options.js";
import { rebuildModelError } from "./replay.js";
import { guardToolApproval } from "./tool-approval.js";
import type { CallContext, Model, Settings, Tool, ToolFunction, Tools } from "./types.js";

export interface GenerationInput {
  prompt?: string | ModelMessage[] | undefined;
  messages?: ModelMessage[] | undefined;
}

export class Generation {
  readonly #adapterRun: AdapterRun;
  readonly #callGuard: CallGuard;
  readonly #approvalResponses: readonly ApprovalResponse[];

  /** If the messages end with an answer to one of this adapter's approval requests, the paused run is resumed. */
  constructor(
    private readonly ai: Ai,
    private readonly majorVersion: MajorVersion,
    private readonly options: VercelOptions,
    { prompt, messages }: GenerationInput,
  ) {
    const input = messages ?? prompt;
    const resumption = Array.isArray(input) ? findResumption(input) : undefined;
    this.#approvalResponses = resumption?.responses ?? [];

    // The last token was written last, so it has the most recent state.
    const token = this.#approvalResponses.findLast((response) => response.token)?.token;
    this.#adapterRun = token ? AdapterRun.resume(options, token) : AdapterRun.start(options, input);
    this.#callGuard = new CallGuard(this.#adapterRun, options.approver);
    if (token) this.#catchUpWithSiblings(resumption?.siblings ?? []);
  }

  /** The part of a run that this generation must end. Undefined if its steps belong to the app's own workflow. */
  get ownRunPart(): RunPart | undefined {
    return this.#adapterRun.ownRunPart;
  }

  /** Calls `generate`, and ends the run with its result. */
  runGenerate<Result extends { text: string }>(generate: () => Promise<Result>): Promise<Result> {
    if (!this.ownRunPart) return generate();
    return this.ownRunPart.runToEnd(generate, (result) => result.text);
  }

  /** Calls `start` inside the run. The run ends here only if starting fails. Otherwise the stream's end ends it. */
  startStream<Result>(start: () => Result): Result {
    const runPart = this.ownRunPart;
    if (!runPart) return start();
    return runWithCallbacks(
      () => withRunContext(runPart.runContext, start),
      () => undefined,
      (error) => runPart.fail(error),
    );
  }

  /** A copy of the app's settings in which the model and the tools go through the adapter. */
  adaptSettings<S extends object>(appSettings: S): S {
    const settings = appSettings as Settings;
    const { tools, toolApproval, _internal: internal } = settings;
    const findTool = (name: string) => getField(tools, name) as Tool | undefined;
    for (const response of this.#approvalResponses) {
      this.#callGuard.receiveResponse(response, findTool(response.call.toolName));
    }

    const changes: Settings = {
      tools: tools && mapTools(tools, (name, tool) => this.#guardTool(name, tool, tools)),
      prepareStep: this.#adaptPrepareStep(settings),
    };
    if (toolApproval) {
      changes.toolApproval = guardToolApproval(toolApproval, {
        isGuarded: (name) => findTool(name)?.execute !== undefined,
        review: (call, appVerdict) => this.#callGuard.review({ ...call, tool: findTool(call.name) }, appVerdict),
      });
    }
    if (!this.#adapterRun.runOptions.observeOnly) {
      // The resume token is used as the approval's id, which is the one thing that every transport sends back.
      const generateOtherId = internal?.generateId ?? this.ai.generateId;
      changes._internal = { ...internal, generateId: () => this.#callGuard.takeResumeToken() ?? generateOtherId() };
    }
    return { ...appSettings, ...changes };
  }

  /** Adds these calls to the restored site counts and plan. They ran after the token was written, so it lacks them. */
  #catchUpWithSiblings(siblings: readonly SiblingCall[]): void {
    const { sites, plan } = this.#adapterRun.runContext.agent;
    for (const { name, succeeded } of siblings) {
      sites.next(name);
      if (succeeded) plan.take(name);
    }
  }

  /** The model is wrapped at every step, and not just once, because the app's own `prepareStep` may switch models. */
  #adaptPrepareStep(settings: Settings): Settings["prepareStep"] {
    const legacyPrepareStep = this.majorVersion === 6 ? settings.experimental_prepareStep : undefined;
    const appPrepareStep = settings.prepareStep ?? legacyPrepareStep;
    const rebuildError = (recorded: RecordedError) => rebuildModelError(this.ai, recorded);

    return async (step) => {
      const appChanges = await appPrepareStep?.(step);
      const model = this.#resolveModel(appChanges?.model ?? step.model);
      const middleware = createMiddleware(this.#adapterRun, this.#callGuard.originsByCallId, rebuildError);
      return { ...appChanges, model: this.ai.wrapLanguageModel({ model, middleware }) };
    };
  }

  #resolveModel(model: LanguageModel): Model {
    if (typeof model === "string") {
      const provider = globalThis.AI_SDK_DEFAULT_PROVIDER ?? this.ai.gateway;
      return provider.languageModel(model) as Model;
    }
    if (this.majorVersion > 6 || model.specificationVersion === "v3") return model as Model;

    // Version 6 upgrades a model of an older specification only when that model comes from a provider.
    const fallbackProvider = { languageModel: () => model } as never;
    return this.ai.customProvider({ fallbackProvider }).languageModel(model.modelId);
  }

  /** A copy of the tool whose calls are checked. `appTools` are all the tools, as the app passed them. */
  #guardTool(name: string, tool: Tool, appTools: Tools): Tool {
    const guarded = tool.execute ? this.#guardExecute(name, tool, tool.execute) : this.#handleNoExecute(name, tool);
    const toolCaller = tool.experimental_toolCaller;
    const bind = toolCaller?.bind?.bind(toolCaller);
    if (!bind) return guarded;

    // The framework replaces a tool that calls other tools with the result of `bind`, so that must be guarded too.
    // The tools that it calls get back the app's own `needsApproval`, which the framework handles by itself.
    const restoreNeedsApproval = (calleeName: string, callee: Tool) =>
      copyWith(callee, { needsApproval: appTools[calleeName]?.needsApproval });
    const guardedBind = (callees: Tools) => {
      const boundTool = bind(mapTools(callees, restoreNeedsApproval));
      return this.#guardTool(name, boundTool, appTools);
    };
    return copyWith(guarded, { experimental_toolCaller: { ...toolCaller, bind: guardedBind } });
  }

  #guardExecute(name: string, tool: Tool, appExecute: ToolFunction): Tool {
    const execute = (this.#adapterRun.unwrapTool(appExecute)?.fn ?? appExecute) as ToolFunction;
    const appNeedsApproval = tool.needsApproval;

    return copyWith(tool, {
      needsApproval: async (input: unknown, context: CallContext) => {
        const appWantsApproval =
          typeof appNeedsApproval === "function" ? await appNeedsApproval.call(tool, input, context) : appNeedsApproval;
        const call = { id: context.toolCallId, name, input, tool };
        return this.#callGuard.review(call, appWantsApproval ? "ask" : "run");
      },
      execute: (input: unknown, context: CallContext) => {
        const call = { id: context.toolCallId, name, input, tool };
        return this.#callGuard.run(call, (authorizedInput) => execute.call(tool, authorizedInput, context));
      },
    });
  }

  /** A tool with no `execute` is run by the app or by the provider, where the adapter cannot check it. */
  #handleNoExecute(name: string, tool: Tool): Tool {
    if (isReplaying && this.options.tools?.[name]?.effect !== "read") {
      const execute = () => stopAsUnsupported(`${name} has no execute, so whatever runs it cannot be intercepted`);
      return copyWith(tool, { needsApproval: false, execute });
    }
    const isRunByApp = tool.type !== "provider" && !tool.experimental_toolCaller;
    if (isRunByApp && this.#adapterRun.runOptions.policy) {
      warnOnce(`execute ${name}`, `${name} has no execute, so its calls are not checked. Wrap what runs it in tool().`);
    }
    return tool;
  }
}

function mapTools(tools: Tools, change: (name: string, tool: Tool) => Tool): Tools {
  return Object.fromEntries(Object.entries(tools).map(([name, tool]) => [name, change(name, tool)]));
}
