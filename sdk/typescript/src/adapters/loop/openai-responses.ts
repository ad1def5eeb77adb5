/** OpenAI's Responses API. */

import { redactCredentials } from "../../model/credentials.js";
import { textPart, type MessagePart, type ModelMessage, type ToolDefinition } from "../../model/messages.js";
import { omitKeys } from "../../values/fields.js";
import type { ModelTurn } from "../model-turn.js";
import { findSetting } from "../settings.js";
import { toToolCallPart, withTools, type ProviderApi, type RawCall } from "./provider-api.js";
import { synthesiseResponse } from "./synthetic-replies.js";

interface Tool {
  type: string;
  name?: string;
  server_label?: string;
  description?: string;
  parameters?: unknown;
  /** The members of a namespace. */
  tools?: Tool[];
}

/** A tool call in the output of the Responses API. */
export interface ResponsesCall {
  call_id: string;
  name: string;
  arguments?: string;
  input?: string;
}

/** An item of a request's input or a response's output. */
interface Item extends Partial<ResponsesCall> {
  type?: string;
  role?: string;
  content?: string | { type: string; text?: string }[];
  output?: unknown;
  /** An item can add tools part-way through a conversation. */
  tools?: Tool[];
}

interface Body {
  model?: string;
  instructions?: string | null;
  input?: string | Item[];
  tools?: Tool[];
  tool_choice?: string | (Tool & { tools?: Tool[] }) | null;
}

interface Reply {
  id?: string;
  status?: string;
  output: Item[];
  tools?: Tool[];
  usage?: {
    input_tokens?: number;
    output_tokens?: number;
    input_tokens_details?: { cached_tokens?: number };
    output_tokens_details?: { reasoning_tokens?: number };
  } | null;
}

interface StreamEvent {
  type: string;
  response?: Reply;
  item?: Item;
}

/** Tools that OpenAI defines and the app runs. Their calls are not function calls, so they never reach `execute`. */
const UNCHECKED_TOOL_TYPE = /^(computer|(local_)?shell|apply_patch)/;

export function readResponsesCall(call: ResponsesCall): RawCall {
  return { id: call.call_id, name: call.name, arguments: call.arguments ?? { input: call.input } };
}

export const responsesApi: ProviderApi<Body, Reply, StreamEvent> = {
  toModelRequest(body) {
    const items = typeof body.input === "string" ? [{ role: "user", content: body.input }] : (body.input ?? []);
    return {
      model: body.model ?? "unknown",
      instructions: body.instructions ? [textPart(body.instructions)] : [],
      messages: items.map(toMessage),
      tools: (body.tools ?? []).map(toToolDefinition),
      parameters: omitKeys(body, "model", "instructions", "input", "tools"),
    };
  },

  getHistory: (body) => body.input,

  amendBody(body, turn) {
    const offeredTools = (body.tools ?? []).filter((tool) => turn.offers(nameOf(tool)));
    const tools = offeredTools.map((tool) => ({
      ...tool,
      parameters: turn.amendSchema(nameOf(tool), tool.parameters),
    }));
    return withTools(body, tools, amendToolChoice(body.tool_choice, turn));
  },

  toModelReply: ({ id, status, output, usage }) => ({
    id,
    parts: output.flatMap(toParts),
    finishReason: status,
    inputTokens: usage?.input_tokens,
    outputTokens: usage?.output_tokens,
    cachedInputTokens: usage?.input_tokens_details?.cached_tokens,
    reasoningTokens: usage?.output_tokens_details?.reasoning_tokens,
  }),

  getCallObjects: (reply) => reply.output.filter(isCall),

  assembleStream(events) {
    const output: Item[] = [];
    for (const { type, item } of events) {
      if (type === "response.output_item.done" && item) output.push(item);
    }
    const latestResponse = events.findLast((event) => event.response)?.response;
    return { ...latestResponse, output };
  },

  redactOutput(replyOrEvent) {
    if ("output" in replyOrEvent) return redactReply(replyOrEvent);
    const { response, item } = replyOrEvent;
    return { ...replyOrEvent, response: response && redactReply(response), item: item && redactTools(item) };
  },

  applyOverrides(body, { model = body.model, instructions }) {
    if (instructions === undefined) return { ...body, model };
    const input = Array.isArray(body.input) ? body.input.filter((item) => !isInstruction(item)) : body.input;
    return { ...body, model, input, instructions: instructions || undefined };
  },

  findHostedTool(body) {
    const hostedTool = allTools(body).find((tool) => tool.type !== "function" && tool.type !== "custom");
    // A stored prompt may bring tools of its own, and the provider would add to a stored conversation.
    return hostedTool?.type ?? findSetting(body, ["prompt", "conversation"]);
  },

  findUncheckedTool: (body) => allTools(body).find((tool) => UNCHECKED_TOOL_TYPE.test(tool.type))?.type,

  synthesiseReply: synthesiseResponse,
};

/** The label comes first, because a `tool_choice` for an MCP server's tool has both the label and a name. */
function nameOf(tool: Tool): string {
  return tool.server_label ?? tool.name ?? tool.type;
}

/** A hosted tool's other keys are left out, because they can hold credentials. */
function toToolDefinition(tool: Tool): ToolDefinition {
  return { type: tool.type, name: nameOf(tool), description: tool.description, parameters: tool.parameters };
}

/** `tool_choice` may name only tools that are offered. */
function amendToolChoice(choice: Body["tool_choice"], turn: ModelTurn): Body["tool_choice"] {
  if (!choice || typeof choice === "string") return choice;
  if (!choice.tools) return turn.offers(nameOf(choice)) ? choice : undefined;

  const tools = choice.tools.filter((tool) => turn.offers(nameOf(tool)));
  return tools.length > 0 ? { ...choice, tools } : "none";
}

/** The request's own tools and those that its input adds, with each namespace replaced by its members. */
function allTools({ tools, input }: Body): Tool[] {
  // An item that lists an MCP server's tools does not add them.
  const items = Array.isArray(input) ? input.filter((item) => item.type !== "mcp_list_tools") : [];
  const toolsAndNamespaces = [...(tools ?? []), ...items.flatMap((item) => item.tools ?? [])];
  return toolsAndNamespaces.flatMap((tool) => (tool.type === "namespace" ? (tool.tools ?? []) : [tool]));
}

function redactTools<Holder extends { tools?: Tool[] }>(holder: Holder): Holder {
  return holder.tools ? { ...holder, tools: redactCredentials(holder.tools) } : holder;
}

function redactReply(reply: Reply): Reply {
  const output = Array.isArray(reply.output) ? reply.output.map(redactTools) : reply.output;
  return { ...redactTools(reply), output };
}

function isInstruction({ role }: Item): boolean {
  return role === "system" || role === "developer";
}

function isCall(item: Item): item is Item & ResponsesCall {
  return item.type === "function_call" || item.type === "custom_tool_call";
}

function toMessage(item: Item): ModelMessage {
  const defaultRole = item.type?.endsWith("_output") ? "tool" : "assistant";
  return { role: item.role ?? defaultRole, parts: toParts(item) };
}

function toParts(item: Item): MessagePart[] {
  if (isCall(item)) return [toToolCallPart(readResponsesCall(item))];

  const { type = "message", call_id: id, content = [] } = item;
  if (id !== undefined && type.endsWith("_output")) return [{ type: "tool_call_response", id, response: item.output }];
  if (type !== "message") {
    // A `toJSON` method may reveal tools that the item's own fields do not show.
    return ["toJSON" in item ? redactCredentials(item as MessagePart) : { ...redactTools(item), type }];
  }
  if (typeof content === "string") return [textPart(content)];
  return content.map((part) => (part.text === undefined ? part : textPart(part.text)));
}
