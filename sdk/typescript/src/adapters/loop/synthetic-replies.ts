/**
 * Makes up replies in each provider's form. A replay needs them when an experiment substitutes a reply, and when stock
 * instrumentation recorded only the reply's content.
 */

import type { ReplyContent } from "../../model/messages.js";
import { toArgumentsJson } from "../json-arguments.js";
import type { SyntheticReply } from "./provider-api.js";

const REPLY_ID = "replayed";

export function synthesiseChatCompletion({ text, calls }: ReplyContent, model: string): SyntheticReply {
  const message: Record<string, unknown> = { role: "assistant", content: text || null };
  if (calls.length > 0) {
    message.tool_calls = calls.map((call, index) => ({
      index,
      id: call.id,
      type: "function",
      function: { name: call.name, arguments: toArgumentsJson(call.arguments) },
    }));
  }
  const header = { id: REPLY_ID, created: 0, model };
  const choice = { index: 0, finish_reason: calls.length > 0 ? "tool_calls" : "stop" };
  return {
    reply: { ...header, object: "chat.completion", choices: [{ ...choice, message }] },
    chunks: [{ ...header, object: "chat.completion.chunk", choices: [{ ...choice, delta: message }] }],
  };
}

export function synthesiseResponse({ text, calls }: ReplyContent, model: string): SyntheticReply {
  const outputText = { type: "output_text", text, annotations: [] };
  const messageItem = { type: "message", role: "assistant", status: "completed", content: [outputText] };
  const callItems = calls.map((call) => ({
    type: "function_call",
    call_id: call.id,
    name: call.name,
    arguments: toArgumentsJson(call.arguments),
  }));
  const output = text ? [messageItem, ...callItems] : callItems;
  const response = { id: REPLY_ID, object: "response", model, status: "completed", output, output_text: text };

  const chunks: object[] = [{ type: "response.created", response: { ...response, output: [], output_text: "" } }];
  for (const [index, item] of output.entries()) {
    const addEvent = (type: string, fields: object) => chunks.push({ type, output_index: index, ...fields });
    if ("arguments" in item) {
      addEvent("response.output_item.added", { item: { ...item, arguments: "" } });
      addEvent("response.function_call_arguments.delta", { delta: item.arguments });
    } else {
      addEvent("response.output_item.added", { item: { ...item, content: [] } });
      addEvent("response.content_part.added", { content_index: 0, part: { ...outputText, text: "" } });
      addEvent("response.output_text.delta", { content_index: 0, delta: text });
    }
    addEvent("response.output_item.done", { item });
  }
  chunks.push({ type: "response.completed", response });
  return { reply: response, chunks };
}

export function synthesiseAnthropicMessage({ text, calls }: ReplyContent, model: string): SyntheticReply {
  const toolUses = calls.map((call) => ({ type: "tool_use", id: call.id, name: call.name, input: call.arguments }));
  const content = text ? [{ type: "text", text }, ...toolUses] : toolUses;
  const stop = { stop_reason: calls.length > 0 ? "tool_use" : "end_turn", stop_sequence: null };
  const usage = { input_tokens: 0, output_tokens: 0 };
  const message = { id: REPLY_ID, type: "message", role: "assistant", model, content, ...stop, usage };

  const chunks: object[] = [{ type: "message_start", message: { ...message, content: [], stop_reason: null } }];
  for (const [index, block] of content.entries()) {
    if ("input" in block) {
      const delta = { type: "input_json_delta", partial_json: toArgumentsJson(block.input) };
      chunks.push({ type: "content_block_start", index, content_block: { ...block, input: {} } });
      chunks.push({ type: "content_block_delta", index, delta });
    } else {
      chunks.push({ type: "content_block_start", index, content_block: { ...block, text: "" } });
      chunks.push({ type: "content_block_delta", index, delta: { type: "text_delta", text } });
    }
    chunks.push({ type: "content_block_stop", index });
  }
  chunks.push({ type: "message_delta", delta: stop, usage });
  chunks.push({ type: "message_stop" });
  return { reply: message, chunks };
}
