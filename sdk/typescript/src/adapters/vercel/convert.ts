/** Converts the AI SDK's requests and replies to the form that is recorded, and back. */

import {
  textPart,
  type MessagePart,
  type ModelMessage,
  type ModelReply,
  type ModelRequest,
  type ToolDefinition,
} from "../../model/messages.js";
import { isFields, omitKeys } from "../../values/fields.js";
import { toRecordedArguments } from "../json-arguments.js";
import type { ContentPart, GenerateResult, ModelParams, StreamPart } from "./types.js";

type PromptPart = Exclude<ModelParams["prompt"][number]["content"], string>[number];

export function toToolDefinitions(params: ModelParams): ToolDefinition[] {
  return (params.tools ?? []).map((tool) => {
    if (tool.type !== "function") return { type: tool.id, name: tool.name, parameters: tool.args };
    return { type: "function", name: tool.name, description: tool.description, parameters: tool.inputSchema };
  });
}

export function toModelRequest(model: string, params: ModelParams): ModelRequest {
  const instructions: MessagePart[] = [];
  const messages: ModelMessage[] = [];
  for (const { role, content } of params.prompt) {
    if (role === "system") {
      instructions.push(textPart(content));
    } else {
      messages.push({ role, parts: content.map(toMessagePart) });
    }
  }
  // The headers are left out because they hold API keys.
  const parameters = omitKeys(params, "prompt", "tools", "headers", "abortSignal");
  return { model, instructions, messages, tools: toToolDefinitions(params), parameters };
}

export function toModelReply({ content, usage, finishReason, response }: Partial<GenerateResult>): ModelReply {
  return {
    id: response?.id,
    parts: content?.map(toMessagePart),
    finishReason: finishReason?.unified,
    inputTokens: usage?.inputTokens.total,
    outputTokens: usage?.outputTokens.total,
    cachedInputTokens: usage?.inputTokens.cacheRead,
    reasoningTokens: usage?.outputTokens.reasoning,
  };
}

/** The result without its HTTP request and response, which only repeat it. */
export function toRecordedOutput(result: GenerateResult): object {
  const response = result.response && omitKeys(result.response, "headers", "body");
  return { ...omitKeys(result, "request"), content: result.content.map(withBytesAsBase64), response };
}

export function fromRecordedOutput(output: unknown): GenerateResult {
  const result = output as GenerateResult;
  return { ...result, response: result.response && withParsedTimestamp(result.response) };
}

export function streamFromRecordedParts(parts: readonly unknown[]): ReadableStream<StreamPart> {
  return new ReadableStream({
    start(controller) {
      for (const part of parts as StreamPart[]) {
        controller.enqueue(part.type === "response-metadata" ? withParsedTimestamp(part) : part);
      }
      controller.close();
    },
  });
}

/** Collects a stream's parts for the record. Consecutive deltas of the same item are joined into one. */
export class StreamTranscript {
  readonly parts: StreamPart[] = [];

  add(part: StreamPart): void {
    if (part.type === "raw") return;
    const last = this.parts.at(-1);
    if (last && "delta" in last && "delta" in part && last.type === part.type && last.id === part.id) {
      this.parts[this.parts.length - 1] = { ...last, ...part, delta: last.delta + part.delta };
    } else {
      this.parts.push(withBytesAsBase64(part));
    }
  }

  toModelReply(): ModelReply {
    const content: ContentPart[] = [];
    const result: Partial<GenerateResult> = { content };
    for (const part of this.parts) {
      switch (part.type) {
        case "text-delta":
          content.push({ type: "text", text: part.delta });
          break;
        case "reasoning-delta":
          content.push({ type: "reasoning", text: part.delta });
          break;
        case "tool-call":
        case "tool-result":
          content.push(part);
          break;
        case "response-metadata":
          result.response = part;
          break;
        case "finish":
          result.usage = part.usage;
          result.finishReason = part.finishReason;
          break;
      }
    }
    return toModelReply(result);
  }
}

function toMessagePart(part: PromptPart | ContentPart): MessagePart {
  switch (part.type) {
    case "text":
    case "reasoning":
      return { type: part.type, content: part.text };
    case "tool-call":
      return {
        type: "tool_call",
        id: part.toolCallId,
        name: part.toolName,
        arguments: toRecordedArguments(part.input),
      };
    case "tool-result": {
      const id = part.toolCallId;
      // A result in a reply, from a tool that the provider ran, has `result`. One in a prompt has `output`.
      if (!("output" in part)) return { type: "tool_call_response", id, response: part.result };
      const { output } = part;
      const response = "value" in output ? output.value : output;
      if (output.type.startsWith("error")) return { type: "tool_call_response", id, response, is_error: true };
      return { type: "tool_call_response", id, response };
    }
    default:
      return withBytesAsBase64(part);
  }
}

/** The specification accepts a file as bytes or as base64, and only base64 can be recorded as JSON. */
function withBytesAsBase64<Part extends { type: string }>(part: Part): Part {
  if (!("data" in part)) return part;
  const { data } = part;
  if (data instanceof Uint8Array) return { ...part, data: Buffer.from(data).toString("base64") };
  // Since version 7, the bytes are nested in an object that says what kind of data it holds.
  if (isFields(data) && data.type === "data") return { ...part, data: withBytesAsBase64(data as { type: string }) };
  return part;
}

/** A recorded timestamp is text, but the framework expects a `Date`. */
function withParsedTimestamp<T extends { timestamp?: Date }>(metadata: T): T {
  return metadata.timestamp ? { ...metadata, timestamp: new Date(metadata.timestamp) } : metadata;
}
