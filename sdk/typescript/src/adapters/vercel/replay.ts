/** Handles the AI SDK's model calls under replay: overrides for live calls, and replies rebuilt from the record. */

import { types } from "node:util";
import { toReplyContent } from "../../model/messages.js";
import { stopAsUnsupported } from "../../replay/current-rollout.js";
import type { ModelOverrides, RecordedError, StepResult } from "../../replay/protocol.js";
import { rebuildError } from "../../replay/recorded-errors.js";
import { isFields } from "../../values/fields.js";
import { toArgumentsJson } from "../json-arguments.js";
import { hasSetting } from "../settings.js";
import { fromRecordedOutput, streamFromRecordedParts } from "./convert.js";
import type { Ai } from "./module.js";
import type { ContentPart, GenerateResult, Model, ModelParams, StreamPart } from "./types.js";

/** The provider options that bring tools of their own, or add to a conversation that the provider stores. */
const HOSTING_OPTIONS = ["mcpServers", "container", "prompt", "conversation", "searchParameters"];

/** The name of any tool or option that would make the provider itself run a tool or store something. */
export function findHostedTool({ tools, providerOptions = {} }: ModelParams): string | undefined {
  const providerTool = tools?.find((tool) => tool.type === "provider");
  const isSetForAnyProvider = (name: string) =>
    Object.values(providerOptions).some((options) => hasSetting(options, name));
  return providerTool?.name ?? HOSTING_OPTIONS.find(isSetForAnyProvider);
}

/**
 * Swaps the model by overriding `modelId`, which a provider's own model reads for each request. A model that wraps
 * another would ignore the override, so the rollout stops instead.
 */
export function overrideModel(model: Model, { model: modelId }: ModelOverrides): Model {
  if (modelId === undefined) return model;
  const isWrapper = types.isProxy(model) || Object.getPrototypeOf(model) === Object.prototype;
  if (isWrapper) stopAsUnsupported(`${model.modelId} cannot be swapped, since it is not a provider's own model`);
  return Object.create(model, { modelId: { value: modelId } }) as Model;
}

export function overridePrompt(params: ModelParams, { instructions, edits }: ModelOverrides): ModelParams {
  if (instructions === undefined) return edits.apply(params);
  const prompt: ModelParams["prompt"] = params.prompt.filter((message) => message.role !== "system");
  if (instructions) prompt.unshift({ role: "system", content: instructions });
  return edits.apply({ ...params, prompt });
}

export function resultFromRecord({ value, messages }: StepResult): GenerateResult {
  return isFields(value) ? fromRecordedOutput(value) : synthesiseResult(messages);
}

export function streamFromRecord({ value, messages }: StepResult): ReadableStream<StreamPart> {
  if (Array.isArray(value)) return streamFromRecordedParts(value);

  const { content, usage, finishReason } = synthesiseResult(messages);
  const parts: StreamPart[] = [{ type: "stream-start", warnings: [] }];
  for (const part of content) {
    if (part.type === "text") {
      const id = "text";
      parts.push({ type: "text-start", id }, { type: "text-delta", id, delta: part.text }, { type: "text-end", id });
    } else {
      parts.push(part as StreamPart);
    }
  }
  parts.push({ type: "finish", usage, finishReason });
  return streamFromRecordedParts(parts);
}

/** A rebuilt API error is always retryable. The record does not say whether the original was, and most are. */
export function rebuildModelError(ai: Ai, recorded: RecordedError): Error {
  if (!recorded.type?.endsWith("APICallError")) return rebuildError(recorded);
  return new ai.APICallError({
    message: recorded.message,
    url: "",
    requestBodyValues: {},
    isRetryable: true,
    responseHeaders: { "retry-after-ms": "0" },
  });
}

/** Makes up a result for a reply of which only the messages are known. */
function synthesiseResult(messages: StepResult["messages"]): GenerateResult {
  const { text, calls } = toReplyContent(messages);
  const content: ContentPart[] = text ? [{ type: "text", text }] : [];
  for (const call of calls) {
    content.push({
      type: "tool-call",
      toolCallId: call.id,
      toolName: call.name,
      input: toArgumentsJson(call.arguments),
    });
  }
  return {
    content,
    finishReason: { unified: calls.length > 0 ? "tool-calls" : "stop", raw: undefined },
    usage: {
      inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
      outputTokens: { total: 0, text: 0, reasoning: 0 },
    },
    warnings: [],
  };
}
