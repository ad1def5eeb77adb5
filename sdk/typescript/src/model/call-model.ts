/** The public function that records a model call which the app makes without an adapter. */

import { isDeepStrictEqual } from "node:util";
import { promiseIfAsync, runWithCallbacks } from "../awaitable.js";
import type { PromptEdits } from "../replay/edits.js";
import type { ModelOverrides, StepResult } from "../replay/protocol.js";
import { inCurrentOrNewRun } from "../run/run-part.js";
import { warnOnce } from "../warn.js";
import { textPart, toReplyContent, type ModelReply, type ToolDefinition, type Usage } from "./messages.js";
import { OpenModelCall } from "./open-model-call.js";

/** Describes a model call for the record. The SDK does not send any of this to the model. */
export interface CallModelOptions<Result> {
  /** What the model is sent: one message from the user, or a list of messages. */
  prompt?: string | readonly object[] | undefined;
  /** The system prompt. */
  instructions?: string | undefined;
  /** The tools that the model is offered. */
  tools?: readonly ToolDefinition[] | undefined;
  /** Any other settings that affect the reply, such as the temperature. Credentials in them are redacted. */
  parameters?: object | undefined;
  /** Your own label for this version of the prompt. */
  promptVersion?: string | undefined;
  /** The name of this step within the run. Defaults to `model`. */
  name?: string | undefined;
  /** Finds the reply's text and token counts in the result. A result that is a string is taken to be the text. */
  reply?: ((result: Result) => Usage & { text?: string | undefined; id?: string | undefined }) | undefined;
}

/** The settings to call the model with. They differ from the ones that you passed only if a replay has changed them. */
export interface ModelSettings {
  readonly model: string;
  readonly instructions: string | undefined;
  readonly prompt: string | readonly object[] | undefined;
  readonly tools: readonly ToolDefinition[] | undefined;
}

/**
 * Runs `fn`, records it as one call of `model`, and returns its result. Take the model, the instructions, the prompt
 * and the tools from the parameter of `fn`, so that a replay can try different ones.
 */
export function callModel<R>(
  model: string,
  options: CallModelOptions<NoInfer<Awaited<R>>>,
  fn: (settings: ModelSettings) => R,
): R {
  const { prompt, instructions, tools, parameters, name } = options;
  const request = {
    model,
    messages: typeof prompt === "string" ? [{ role: "user", parts: [textPart(prompt)] }] : prompt,
    instructions: instructions === undefined ? undefined : [textPart(instructions)],
    tools,
    parameters,
  };

  return inCurrentOrNewRun(name ?? model, (runContext) => {
    const modelCall = new OpenModelCall(runContext, request, options.promptVersion, name);
    const handlers = {
      live: (overrides: ModelOverrides) => callLive(modelCall, fn, { model, instructions, prompt, tools }, overrides),
      fromRecord: (recorded: StepResult) => resultFromRecord(modelCall, recorded) as R,
    };
    return runWithCallbacks(
      () => promiseIfAsync(fn, modelCall.send(handlers)),
      (result) => modelCall.succeed(result, extractReply(result, options)),
      (error) => modelCall.fail(error),
    );
  });
}

function callLive<R>(
  modelCall: OpenModelCall,
  fn: (settings: ModelSettings) => R,
  settings: ModelSettings,
  overrides: ModelOverrides,
): R {
  const hasOverrides = (overrides.model ?? overrides.instructions) !== undefined || !overrides.edits.isEmpty;
  if (hasOverrides && fn.length === 0) {
    const why =
      "this callModel cannot be changed, since its function does not take { model, instructions, prompt, tools }";
    modelCall.boundary.stopAsUnsupported(why);
  }
  const overridden = {
    ...settings,
    model: overrides.model ?? settings.model,
    instructions: overrides.instructions ?? settings.instructions,
  };
  return fn(overrides.edits.isEmpty ? overridden : editSettings(overridden, overrides.edits));
}

/**
 * The edits count as applied only once the app has read all that they changed. If it takes its prompt from elsewhere,
 * the model gets the request unchanged, and the part that was taken out would seem not to matter.
 */
function editSettings(settings: ModelSettings, edits: PromptEdits): ModelSettings {
  const edited = edits.apply(settings);
  const { appliedCount } = edits;
  edits.appliedCount = 0;

  const editableKeys = ["instructions", "prompt", "tools"] as const;
  const unreadChanges = new Set<unknown>(editableKeys.filter((key) => !isDeepStrictEqual(edited[key], settings[key])));
  return new Proxy(edited, {
    get(target, key): unknown {
      unreadChanges.delete(key);
      if (unreadChanges.size === 0) edits.appliedCount = appliedCount;
      return Reflect.get(target, key);
    },
  });
}

/** If the replay has only the reply's messages, and no recorded result, the result is their text. */
function resultFromRecord(modelCall: OpenModelCall, { value, messages }: StepResult): unknown {
  if (value !== null || !messages) return value;
  const { text, calls } = toReplyContent(messages);
  if (calls.length > 0)
    modelCall.boundary.stopAsUnsupported("only an adapter can turn a tool call into a model's reply");
  return text;
}

function extractReply<Result>(result: Result, { reply }: CallModelOptions<Result>): ModelReply {
  try {
    const defaultText = typeof result === "string" ? result : undefined;
    const { text = defaultText, ...idAndUsage } = reply?.(result) ?? {};
    return { ...idAndUsage, parts: text === undefined ? undefined : [textPart(text)] };
  } catch (error) {
    warnOnce("reply function", `The reply function of a model call threw: ${String(error)}`);
    return {};
  }
}
