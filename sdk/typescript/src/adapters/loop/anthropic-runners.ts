/** Adapts the Anthropic client's helpers that run tools by themselves. */

import { getField, getNestedField, isFields } from "../../values/fields.js";
import { copyWith, wrapMethod } from "../patch.js";
import { splitReason } from "../reason.js";
import { reportUnsupportedCall } from "../unsupported.js";
import type { ToolUse } from "./anthropic-messages.js";
import type { ClientAdapter } from "./client-adapter.js";
import { stopIfReplayingRunner } from "./replay.js";

interface RunnableTool {
  type?: string;
  name?: string;
  input_schema?: unknown;
  parse?: (input: unknown) => unknown;
  run?: (input: unknown, ...rest: unknown[]) => unknown;
}

interface RunnerParams {
  tools?: RunnableTool[];
}

type ParamsUpdate = RunnerParams | ((current: RunnerParams) => RunnerParams);

/** A runner passes its own tools back through `setMessagesParams`, and they must not be guarded twice. */
const guardedTools = new WeakSet<RunnableTool>();

export function adaptToolRunners(client: object, adapter: ClientAdapter): void {
  const messages = getNestedField(client, "beta.messages");
  let isCreatingGuardedRunner = false;

  wrapMethod(messages, "toolRunner", (toolRunner, params: RunnerParams, ...rest: unknown[]) => {
    stopIfReplayingRunner("toolRunner");
    // If Anthropic stores the conversation as a thread, later requests omit the tools, so the adapter cannot add the
    // reason parameter to them. Threads are therefore off by default while reasons are asked for.
    const supportsThreads = Boolean(getField(messages, "thread"));
    const defaults = supportsThreads && adapter.asksForReasons ? { thread: false } : {};
    isCreatingGuardedRunner = true;
    try {
      const runner = toolRunner({ ...defaults, ...guardParams(params, adapter) }, ...rest);
      guardToolsAddedLater(runner, adapter);
      return runner;
    } finally {
      isCreatingGuardedRunner = false;
    }
  });

  // A runner's constructor calls this method, which reveals a runner that the app has constructed directly.
  wrapMethod(messages, "_toolRunnerThread", (original, ...args: unknown[]) => {
    if (!isCreatingGuardedRunner) reportUncheckedHelper("new BetaToolRunner()", adapter);
    return original(...args);
  });
  wrapMethod(messages, "thread", (thread, ...args: unknown[]) => watchThread(thread(...args), adapter));
  reportWhenCalled(getNestedField(client, "beta.sessions.events"), "toolRunner", "a session's toolRunner", adapter);
  reportWhenCalled(getNestedField(client, "beta.environments.work"), "worker", "an environment's worker", adapter);
}

function reportUncheckedHelper(description: string, adapter: ClientAdapter): void {
  const remedy = "Use client.beta.messages.toolRunner, or wrap each tool in tool() and use the plain client.";
  reportUnsupportedCall(adapter.options, `${description} runs tools where they cannot be intercepted`, remedy);
}

function reportWhenCalled(target: unknown, methodName: string, description: string, adapter: ClientAdapter): void {
  wrapMethod(target, methodName, (original, ...args: unknown[]) => {
    reportUncheckedHelper(description, adapter);
    return original(...args);
  });
}

/** Makes a thread, and every fork of it, report the use of its `toolRunner`. Returns the same thread. */
function watchThread(thread: unknown, adapter: ClientAdapter): unknown {
  reportWhenCalled(thread, "toolRunner", "a thread's toolRunner", adapter);
  wrapMethod(thread, "fork", (fork, ...args: unknown[]) => watchThread(fork(...args), adapter));
  return thread;
}

function guardToolsAddedLater(runner: unknown, adapter: ClientAdapter): void {
  wrapMethod(runner, "addTools", (addTools, ...tools: RunnableTool[]) => {
    return addTools(...tools.map((tool) => guardTool(tool, adapter)));
  });
  wrapMethod(runner, "setMessagesParams", (setMessagesParams, update: ParamsUpdate, ...rest: unknown[]) => {
    const guardedUpdate = (current: RunnerParams) => {
      const params = typeof update === "function" ? update(current) : update;
      return guardParams(params, adapter);
    };
    return setMessagesParams(guardedUpdate, ...rest);
  });
}

function guardParams(params: RunnerParams, adapter: ClientAdapter): RunnerParams {
  if (!params.tools) return params;
  return { ...params, tools: params.tools.map((tool) => guardTool(tool, adapter)) };
}

/**
 * A copy of the tool whose calls are checked. The check comes after the tool's parser, which may change the arguments.
 */
function guardTool(tool: RunnableTool, adapter: ClientAdapter): RunnableTool {
  const { name } = tool;
  const runTool = tool.run?.bind(tool);
  if (!runTool || guardedTools.has(tool)) return tool;
  if (name === undefined) {
    reportUncheckedHelper(`the toolset ${tool.type ?? ""}`, adapter);
    return tool;
  }
  const reasonKey = tool.input_schema ? adapter.reasonKeyFor(tool.input_schema) : undefined;

  const parse = (input: unknown) => {
    const args = isFields(input) ? splitReason(input, reasonKey).args : input;
    return tool.parse ? tool.parse(args) : args;
  };

  const run = (input: unknown, context: unknown, ...rest: unknown[]) => {
    const toolUse = (getField(context, "toolUse") ?? getField(context, "toolUseBlock") ?? {}) as Partial<ToolUse>;
    const rationale = isFields(toolUse.input) ? splitReason(toolUse.input, reasonKey).rationale : undefined;
    // Checks need an object, so any other input is wrapped in one, and is unwrapped again for the tool.
    const proposed = { id: toolUse.id ?? "", name, arguments: isFields(input) ? input : { input }, rationale };
    return adapter.executeForRunner(toolUse, proposed, (args) => {
      return runTool(isFields(input) ? args : args.input, context, ...rest);
    });
  };

  const guardedTool = copyWith(tool, { parse, run });
  guardedTools.add(guardedTool);
  return guardedTool;
}
