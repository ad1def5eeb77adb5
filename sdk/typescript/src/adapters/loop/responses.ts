/** OpenAI's Responses API. */

import { text, type Message, type Part } from "../../model/messages.js";
import { without } from "../../values/fields.js";
import { composeResponse } from "./compose.js";
import { callPart, settingIn, withTools, type Dialect, type RawCall } from "./dialect.js";

interface Tool {
  type: string;
  name?: string;
  server_label?: string;
  description?: string;
  parameters?: unknown;
}

export interface ResponsesCall {
  call_id: string;
  name: string;
  arguments?: string;
  input?: string;
}

interface Item extends Partial<ResponsesCall> {
  type?: string;
  role?: string;
  content?: string | { type: string; text?: string }[];
  output?: unknown;
}

interface Body {
  model?: string;
  instructions?: string | null;
  input?: string | Item[];
  tools?: Tool[];
  tool_choice?: string | Tool;
}

interface Response {
  id?: string;
  status?: string;
  output: Item[];
  usage?: {
    input_tokens?: number;
    output_tokens?: number;
    input_tokens_details?: { cached_tokens?: number };
    output_tokens_details?: { reasoning_tokens?: number };
  } | null;
}

interface Event {
  type: string;
  response?: Response;
  item?: Item;
}

export function readResponsesCall(call: ResponsesCall): RawCall {
  return { id: call.call_id, name: call.name, arguments: call.arguments ?? { input: call.input } };
}

export const responses: Dialect<Body, Response, Event> = {
  // A hosted tool's other keys can hold credentials.
  tools: ({ tools = [] }) =>
    tools.map((tool) => ({
      type: tool.type,
      name: nameOf(tool),
      description: tool.description,
      parameters: tool.parameters,
    })),

  amend(body, turn) {
    const tools = (body.tools ?? [])
      .filter((tool) => turn.offers(nameOf(tool)))
      .map((tool) => ({ ...tool, parameters: turn.schema(nameOf(tool), tool.parameters) }));
    return withTools(body, tools, typeof body.tool_choice === "object" && !turn.offers(nameOf(body.tool_choice)));
  },

  request: (body) => ({
    model: body.model ?? "unknown",
    instructions: body.instructions ? [text(body.instructions)] : [],
    messages: (typeof body.input === "string" ? [{ role: "user", content: body.input }] : (body.input ?? [])).map(
      toMessage,
    ),
    tools: responses.tools(body),
    parameters: without(body, "model", "instructions", "input", "tools"),
  }),

  history: (body) => body.input,

  reply: ({ id, status, output, usage }) => ({
    id,
    parts: output.flatMap(partsOf),
    finishReason: status,
    inputTokens: usage?.input_tokens,
    outputTokens: usage?.output_tokens,
    cachedInputTokens: usage?.input_tokens_details?.cached_tokens,
    reasoningTokens: usage?.output_tokens_details?.reasoning_tokens,
  }),

  calls: ({ output }) => output.filter(isCall),

  fold: (events) => ({
    ...events.findLast(({ response }) => response)?.response,
    output: events.flatMap(({ type, item }) => (type === "response.output_item.done" && item ? item : [])),
  }),

  swap(body, { model = body.model, instructions }) {
    if (instructions === undefined) return { ...body, model };
    const isInstruction = ({ role }: Item) => role === "system" || role === "developer";
    const input = Array.isArray(body.input) ? body.input.filter((item) => !isInstruction(item)) : body.input;
    return { ...body, model, input, instructions: instructions || undefined };
  },

  // A stored prompt may bring tools, and a stored conversation would be added to.
  hosted: (body) =>
    body.tools?.find(({ type }) => type !== "function" && type !== "custom")?.type ??
    settingIn(body, "prompt", "conversation"),

  unchecked: ({ tools }) => tools?.find(({ type }) => /^(computer|(local_)?shell|apply_patch)/.test(type))?.type,

  compose: composeResponse,
};

function nameOf(tool: Tool): string {
  return tool.name ?? tool.server_label ?? tool.type;
}

function isCall(item: Item): item is Item & ResponsesCall {
  return item.type === "function_call" || item.type === "custom_tool_call";
}

function toMessage(item: Item): Message {
  return { role: item.role ?? (item.type?.endsWith("_output") ? "tool" : "assistant"), parts: partsOf(item) };
}

function partsOf(item: Item): Part[] {
  if (isCall(item)) return [callPart(readResponsesCall(item))];
  const { type = "message", call_id: id, content = [] } = item;
  if (id !== undefined && type.endsWith("_output")) return [{ type: "tool_call_response", id, response: item.output }];
  if (type !== "message") return [{ ...item, type }];
  return typeof content === "string"
    ? [text(content)]
    : content.map((it) => (it.text === undefined ? it : text(it.text)));
}
