/** OpenAI's Chat Completions API. */

import { textPart, type MessagePart, type ToolDefinition } from "../../model/messages.js";
import { omitKeys } from "../../values/fields.js";
import type { ModelTurn } from "../model-turn.js";
import { findSetting } from "../settings.js";
import { toToolCallPart, withTools, type ProviderApi, type RawCall } from "./provider-api.js";
import { synthesiseChatCompletion } from "./synthetic-replies.js";

interface Tool {
  type: string;
  function?: { name: string; description?: string; parameters?: unknown };
  custom?: { name: string };
}

/** A tool call in a reply of the Chat Completions API. */
export interface ChatCall {
  id: string;
  function?: { name: string; arguments: string };
  custom?: { name: string; input: string };
}

interface Message {
  role: string;
  content?: string | { type: string; text?: string }[] | null;
  tool_calls?: ChatCall[] | null;
  tool_call_id?: string;
}

interface Body {
  model: string;
  messages: Message[];
  tools?: Tool[];
  tool_choice?: string | (Tool & { allowed_tools?: { tools: Tool[] } }) | null;
}

interface Completion<Choice = { message: Message }> {
  id?: string | undefined;
  choices: (Choice & { index?: number; finish_reason?: string | null })[];
  usage?: {
    prompt_tokens?: number;
    completion_tokens?: number;
    prompt_tokens_details?: { cached_tokens?: number } | null;
    completion_tokens_details?: { reasoning_tokens?: number } | null;
  } | null;
}

interface ToolCallDelta {
  index: number;
  id?: string;
  function?: { name?: string; arguments?: string };
}

type Chunk = Completion<{ delta?: { content?: string | null; tool_calls?: ToolCallDelta[] | null } }>;

export function readChatCall(call: ChatCall): RawCall {
  const name = (call.function ?? call.custom)?.name ?? "";
  const args = call.function ? call.function.arguments : { input: call.custom?.input };
  return { id: call.id, name, arguments: args };
}

export const chatApi: ProviderApi<Body, Completion, Chunk> = {
  toModelRequest(body) {
    const instructionMessages = body.messages.filter(isInstruction);
    const otherMessages = body.messages.filter((message) => !isInstruction(message));
    return {
      model: body.model,
      instructions: instructionMessages.flatMap(toParts),
      messages: otherMessages.map((message) => ({ role: message.role, parts: toParts(message) })),
      tools: (body.tools ?? []).map(toToolDefinition),
      parameters: omitKeys(body, "model", "messages", "tools"),
    };
  },

  getHistory: (body) => body.messages,

  amendBody(body, turn) {
    const offeredTools = (body.tools ?? []).filter((tool) => isOffered(tool, turn));
    const tools = offeredTools.map((tool) => amendTool(tool, turn));
    return withTools(body, tools, amendToolChoice(body.tool_choice, turn));
  },

  toModelReply({ id, choices, usage }) {
    const [choice] = choices;
    return {
      id,
      parts: choice ? toParts(choice.message) : [],
      finishReason: choice?.finish_reason ?? undefined,
      inputTokens: usage?.prompt_tokens,
      outputTokens: usage?.completion_tokens,
      cachedInputTokens: usage?.prompt_tokens_details?.cached_tokens,
      reasoningTokens: usage?.completion_tokens_details?.reasoning_tokens,
    };
  },

  getCallObjects: (completion) => completion.choices.flatMap((choice) => choice.message.tool_calls ?? []),

  assembleStream(chunks) {
    // Only the first choice is recorded.
    const pieces = chunks.flatMap((chunk) => chunk.choices).filter((choice) => (choice.index ?? 0) === 0);
    const content = pieces.map((piece) => piece.delta?.content ?? "").join("");
    const toolCalls = assembleToolCalls(pieces.flatMap((piece) => piece.delta?.tool_calls ?? []));
    const finishReason = pieces.findLast((piece) => piece.finish_reason)?.finish_reason;
    return {
      id: chunks.find((chunk) => chunk.id)?.id,
      choices: [{ message: { role: "assistant", content, tool_calls: toolCalls }, finish_reason: finishReason }],
      usage: chunks.findLast((chunk) => chunk.usage)?.usage,
    };
  },

  applyOverrides(body, { model = body.model, instructions }) {
    if (instructions === undefined) return { ...body, model };
    const messages = body.messages.filter((message) => !isInstruction(message));
    if (instructions) {
      const role = body.messages.find(isInstruction)?.role ?? "system";
      messages.unshift({ role, content: instructions });
    }
    return { ...body, model, messages };
  },

  findHostedTool(body) {
    const hostedTool = body.tools?.find((tool) => !tool.function && !tool.custom);
    return hostedTool?.type ?? findSetting(body, ["web_search_options", "data_sources"]);
  },

  synthesiseReply: synthesiseChatCompletion,
};

function assembleToolCalls(deltas: readonly ToolCallDelta[]): ChatCall[] {
  const callsByIndex = new Map<number, Required<Omit<ChatCall, "custom">>>();
  for (const { index, id = "", function: functionDelta } of deltas) {
    const call = callsByIndex.get(index) ?? { id, function: { name: functionDelta?.name ?? "", arguments: "" } };
    call.function.arguments += functionDelta?.arguments ?? "";
    callsByIndex.set(index, call);
  }
  return [...callsByIndex.values()];
}

function isOffered(tool: Tool, turn: ModelTurn): boolean {
  return turn.offers(toToolDefinition(tool).name);
}

function amendTool({ function: definition, ...otherFields }: Tool, turn: ModelTurn): Tool {
  if (!definition) return { ...otherFields, function: definition };
  const parameters = turn.amendSchema(definition.name, definition.parameters);
  return { ...otherFields, function: { ...definition, parameters } };
}

/** `tool_choice` may name only tools that are offered. */
function amendToolChoice(choice: Body["tool_choice"], turn: ModelTurn): Body["tool_choice"] {
  if (!choice || typeof choice === "string") return choice;
  if (!choice.allowed_tools) return isOffered(choice, turn) ? choice : undefined;

  const tools = choice.allowed_tools.tools.filter((tool) => isOffered(tool, turn));
  return tools.length > 0 ? { ...choice, allowed_tools: { ...choice.allowed_tools, tools } } : "none";
}

/** A hosted tool has no name of its own, so it is named after its type. */
function toToolDefinition(tool: Tool): ToolDefinition {
  return { type: tool.type, name: tool.type, ...tool.custom, ...tool.function };
}

function isInstruction({ role }: Message): boolean {
  return role === "system" || role === "developer";
}

function toParts({ content, tool_calls: toolCalls, tool_call_id: answeredCallId }: Message): MessagePart[] {
  if (answeredCallId !== undefined) return [{ type: "tool_call_response", id: answeredCallId, response: content }];

  const contentParts = typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);
  const parts: MessagePart[] = [];
  for (const part of contentParts) {
    if (part.text === "") continue;
    parts.push(part.text === undefined ? part : textPart(part.text));
  }
  for (const call of toolCalls ?? []) parts.push(toToolCallPart(readChatCall(call)));
  return parts;
}
