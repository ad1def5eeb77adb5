/** Replies that no provider sent: a replay's substitutions, and those known only from stock instrumentation. */

import type { Said } from "../../model/messages.js";

const ID = "replayed";

export function composeChat({ text, calls }: Said, model: string) {
  const toolCalls = calls.map(({ id, name, arguments: args }, index) => ({
    index,
    id,
    type: "function",
    function: { name, arguments: toJson(args) },
  }));
  const message = { role: "assistant", content: text || null, ...(calls.length > 0 && { tool_calls: toolCalls }) };
  const head = { id: ID, created: 0, model };
  const choice = { index: 0, finish_reason: calls.length > 0 ? "tool_calls" : "stop" };
  return {
    reply: { ...head, object: "chat.completion", choices: [{ ...choice, message }] },
    chunks: [{ ...head, object: "chat.completion.chunk", choices: [{ ...choice, delta: message }] }],
  };
}

export function composeResponse({ text, calls }: Said, model: string) {
  const part = { type: "output_text", text, annotations: [] };
  const message = { type: "message", role: "assistant", status: "completed", content: [part] };
  const called = calls.map(({ id, name, arguments: args }) => ({
    type: "function_call",
    call_id: id,
    name,
    arguments: toJson(args),
  }));
  const output = text ? [message, ...called] : called;
  const response = { id: ID, object: "response", model, status: "completed", output, output_text: text };
  const events = output.flatMap((item, index) => {
    const event = (type: string, fields: object) => ({ type: `response.${type}`, output_index: index, ...fields });
    const growth =
      "arguments" in item
        ? [
            event("output_item.added", { item: { ...item, arguments: "" } }),
            event("function_call_arguments.delta", { delta: item.arguments }),
          ]
        : [
            event("output_item.added", { item: { ...item, content: [] } }),
            event("content_part.added", { content_index: 0, part: { ...part, text: "" } }),
            event("output_text.delta", { content_index: 0, delta: text }),
          ];
    return [...growth, event("output_item.done", { item })];
  });
  const created = { type: "response.created", response: { ...response, output: [], output_text: "" } };
  return { reply: response, chunks: [created, ...events, { type: "response.completed", response }] };
}

export function composeMessage({ text, calls }: Said, model: string) {
  const used = calls.map(({ id, name, arguments: input }) => ({ type: "tool_use", id, name, input }));
  const content = text ? [{ type: "text", text }, ...used] : used;
  const ending = { stop_reason: calls.length > 0 ? "tool_use" : "end_turn", stop_sequence: null };
  const usage = { input_tokens: 0, output_tokens: 0 };
  const message = { id: ID, type: "message", role: "assistant", model, content, ...ending, usage };
  const events = content.flatMap((block, index) => {
    const [empty, delta] =
      "input" in block
        ? [{ input: {} }, { type: "input_json_delta", partial_json: toJson(block.input) }]
        : [{ text: "" }, { type: "text_delta", text }];
    return [
      { type: "content_block_start", index, content_block: { ...block, ...empty } },
      { type: "content_block_delta", index, delta },
      { type: "content_block_stop", index },
    ];
  });
  const chunks = [
    { type: "message_start", message: { ...message, content: [], stop_reason: null } },
    ...events,
    { type: "message_delta", delta: ending, usage },
    { type: "message_stop" },
  ];
  return { reply: message, chunks };
}

/** Arguments that were not JSON are recorded as the text that the model wrote. */
export function toJson(args: unknown): string {
  return typeof args === "string" ? args : JSON.stringify(args ?? {});
}
