/** Adapts the OpenAI client's helpers that parse a call's arguments, or run the call, by themselves. */

import { getField, getNestedField, isFields, type Fields } from "../../values/fields.js";
import { parseArguments } from "../json-arguments.js";
import { copyWith, wrapMethod } from "../patch.js";
import { splitReasonFromJson } from "../reason.js";
import { reportUnsupportedCall } from "../unsupported.js";
import type { ClientAdapter } from "./client-adapter.js";
import type { ChatCall } from "./openai-chat.js";
import { stopIfReplayingRunner } from "./replay.js";

type Parser = (json: string) => unknown;
type Callback = (input: unknown, ...rest: unknown[]) => unknown;

interface FunctionDefinition {
  name?: string;
  parameters?: unknown;
  parse?: Parser;
  function?: Callback;
}

/** The Responses API has `parameters` at the top level. Helpers such as `zodFunction` add the `$` members. */
interface Tool {
  parameters?: unknown;
  function?: FunctionDefinition;
  $parseRaw?: Parser;
  $callback?: Callback;
}

interface Body {
  tools?: Tool[];
}

interface Runner {
  messages?: { role: string; tool_calls?: ChatCall[] }[];
}

/** What the guarded parser passes, through the runner, to the guarded callback. */
interface ParsedCall {
  /** The arguments exactly as the model wrote them. */
  readonly modelJson: string;
  readonly rationale: string | undefined;
  /** What the app's callback expects: the result of the app's parser, or JSON text if there is no parser. */
  readonly input: unknown;
}

/** `parse` and `stream` validate a call against the app's own schema, so the reason has to be taken out first. */
export function adaptParsers(resource: unknown, adapter: ClientAdapter): void {
  for (const methodName of ["parse", "stream"]) {
    wrapMethod(resource, methodName, (original, body: Body, ...rest: unknown[]) => {
      if (!body.tools?.some((tool) => tool.$parseRaw)) return original(body, ...rest);
      const tools = body.tools.map((tool) => withParserIgnoringReason(tool, adapter));
      return original({ ...body, tools }, ...rest);
    });
  }
}

function withParserIgnoringReason(tool: Tool, adapter: ClientAdapter): Tool {
  const parse = tool.$parseRaw?.bind(tool);
  const reasonKey = adapter.reasonKeyFor((tool.function ?? tool).parameters);
  if (!parse || !reasonKey) return tool;
  return copyWith(tool, { $parseRaw: (json: string) => parse(splitReasonFromJson(json, reasonKey).json) });
}

export function adaptToolRunners(client: object, adapter: ClientAdapter): void {
  wrapMethod(getNestedField(client, "chat.completions"), "runTools", (runTools, body: Body, ...rest: unknown[]) => {
    stopIfReplayingRunner("runTools");
    const tools = body.tools?.map((tool) => guardTool(tool, adapter));
    return runTools({ ...body, tools }, ...rest);
  });
  wrapMethod(getNestedField(client, "beta.agents.sessions"), "stream", (stream, ...args: unknown[]) => {
    if (args.some((argument) => getField(argument, "toolHandlers"))) {
      const remedy = "Wrap each handler in tool(), and use the plain client.";
      reportUnsupportedCall(adapter.options, "toolHandlers runs tools where they cannot be intercepted", remedy);
    }
    return stream(...args);
  });
}

/** A copy of the tool whose calls are checked. */
function guardTool(tool: Tool, adapter: ClientAdapter): Tool {
  const definition = tool.function;
  if (!definition) return tool;
  if (tool.$callback) {
    const guarded = guardParserAndCallback(definition, tool.$parseRaw, tool.$callback, adapter);
    return copyWith(tool, { $parseRaw: guarded.parse, $callback: guarded.callback });
  }
  if (!definition.function) return tool;

  const namedDefinition = { ...definition, name: definition.name || definition.function.name };
  const appParser = definition.parse?.bind(definition);
  const guarded = guardParserAndCallback(namedDefinition, appParser, definition.function.bind(definition), adapter);
  return { ...tool, function: { ...namedDefinition, parse: guarded.parse, function: guarded.callback as Callback } };
}

/**
 * The runner calls a tool's parser and then its callback. The check comes in between, as a parser may change values.
 */
function guardParserAndCallback(
  { name = "", parameters }: FunctionDefinition,
  appParser: Parser | undefined,
  appCallback: Callback,
  adapter: ClientAdapter,
) {
  const reasonKey = adapter.reasonKeyFor(parameters);
  const startedCalls = new WeakSet<ChatCall>();

  async function parse(modelJson: string): Promise<ParsedCall> {
    const { json, rationale } = splitReasonFromJson(modelJson, reasonKey);
    return { modelJson, rationale, input: appParser ? await appParser(json) : json };
  }

  /** The runner does not say which call it is running, so this takes the first matching call that has not started. */
  function claimCall(runner: Runner, modelJson: string): ChatCall | undefined {
    const latestReply = runner.messages?.findLast((message) => message.role === "assistant");
    for (const call of latestReply?.tool_calls ?? []) {
      if (call.function?.name !== name || call.function.arguments !== modelJson || startedCalls.has(call)) continue;
      startedCalls.add(call);
      return call;
    }
    return undefined;
  }

  function callback({ modelJson, rationale, input }: ParsedCall, runner: Runner, ...rest: unknown[]) {
    const call = claimCall(runner, modelJson);
    const parsedInput = appParser ? input : parseArguments(input as string);
    // Checks need an object, so any other input is wrapped in one.
    const args = isFields(parsedInput) ? parsedInput : { input };

    function toCallbackInput(authorizedArguments: Fields): unknown {
      if (!isFields(parsedInput)) return authorizedArguments.input;
      if (appParser) return authorizedArguments;
      return authorizedArguments === args ? input : JSON.stringify(authorizedArguments);
    }

    const proposed = { id: call?.id ?? "", name, arguments: args, rationale };
    return adapter.executeForRunner(call ?? {}, proposed, (authorizedArguments) => {
      return appCallback(toCallbackInput(authorizedArguments), runner, ...rest);
    });
  }

  return { parse, callback };
}
